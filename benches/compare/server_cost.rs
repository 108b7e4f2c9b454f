//! What one drain of a large cluster asks of the API server, beside `kubectl drain`.

use std::path::Path;

use safeops_lab::{Action, Lab, Options, Scope, is_ready, json, wait_until};

const NODES: usize = 100;
const DEPLOYMENTS: usize = 300;
const REPLICAS: u32 = 10;

pub(crate) fn run(plugin: &Path) {
    let lab = Lab::start(Options::default());
    let scope = lab.exact_scope("shop");
    fill(&scope);
    println!(
        "\n### Cost to the server\n\n| Command | Pods moved | Requests | Received |\n|---|---|---|---|"
    );
    for (title, program, node, flags) in [
        ("`kubectl drain`", None, "n0", ""),
        ("`drain --dry-run`", Some(plugin), "n1", "--dry-run"),
        ("`drain`", Some(plugin), "n1", ""),
    ] {
        let proxy = lab.admin().proxy(|_| Action::Pass);
        let pods = scope.pods_on(node).len();
        let command = program.map_or_else(
            || lab.kubectl().kubeconfig(&proxy.kubeconfig),
            |program| proxy.cmd(program),
        );
        command.args(format!("drain {node} {flags}").split_whitespace()).run().expect_code(0);
        let requests = proxy.requests().len();
        let megabytes = proxy.bytes_received() as f64 / 1e6;
        let moved = pods - scope.pods_on(node).len();
        println!("| {title} | {moved} | {requests} | {megabytes:.2} MB |");
    }
}

fn fill(scope: &Scope<'_>) {
    for number in 0..NODES {
        scope.run(scope.node(&format!("n{number}")));
    }
    let apps: Vec<_> = (0..DEPLOYMENTS).map(|number| format!("app{number}")).collect();
    // The Deployments are made in batches, so that no wait exceeds the lab's time limit.
    for batch in apps.chunks(20) {
        let created: Vec<_> =
            batch.iter().map(|app| scope.create(scope.deployment(app, REPLICAS))).collect();
        for deployment in &created {
            scope.settle(deployment);
        }
        for app in batch {
            scope.create(scope.pdb(app, json!({"maxUnavailable": 1})));
        }
    }
    let all = DEPLOYMENTS * REPLICAS as usize;
    wait_until("every pod is ready", || {
        scope.list("Pod").iter().filter(|pod| is_ready(pod)).count() == all
    });
}

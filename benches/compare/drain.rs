//! Real drains beside `kubectl drain`, with pods that take a second to start and a second to stop.

use std::path::Path;
use std::time::Duration;

use safeops_lab::{Behaviour, Lab, Options, Scope, Value, is_ready, json, name_of, wait_until};

use crate::table::{Figures, Table, Target};

/// What is drained, and the flags that only the plugin gets.
struct Work {
    title: &'static str,
    /// Runs the workloads, and returns them with the arguments that name the nodes.
    set_up: fn(&Scope<'_>) -> (Vec<Value>, String),
    /// Whether each workload has a Service, and so settles.
    has_services: bool,
    flags: &'static str,
    targets: &'static [Target],
}

const FULL_NODE: Work = Work {
    title: "110 pods, 22 Deployments",
    set_up: full_node,
    has_services: false,
    flags: "",
    targets: &[Target::TimesFaster(4.0), Target::LessMemory],
};
const PACED: Work = Work { title: "10 replicas, `maxUnavailable: 1`", set_up: paced, ..FULL_NODE };
const POOL: Work = Work {
    title: "10 nodes, one at a time",
    set_up: pool,
    has_services: true,
    flags: "",
    targets: &[],
};

const WORK: [Work; 6] = [
    Work {
        has_services: true,
        targets: &[Target::TimesFaster(2.0), Target::LessMemory],
        ..FULL_NODE
    },
    FULL_NODE,
    Work { has_services: true, targets: &[], ..PACED },
    PACED,
    POOL,
    Work { title: "10 nodes, `--max-unavailable 5`", flags: "--max-unavailable 5", ..POOL },
];

pub(crate) fn run(plugin: &Path) {
    let table = Table::start_with(
        "Drain",
        "kubectl drain",
        &["Unavailable: safeops", "Unavailable: kubectl"],
    );
    for work in &WORK {
        let (ours, our_downtime) = measure(work, Some(plugin));
        let (theirs, their_downtime) = measure(work, None);
        table.row_with(
            &format!(
                "{}, {}",
                work.title,
                if work.has_services { "with Services" } else { "no Service" }
            ),
            ours,
            Some(theirs),
            work.targets,
            &[our_downtime, their_downtime],
        );
    }
}

/// The figures of the plugin, or else of kubectl, and the median of the seconds that workloads
/// spent with no ready pod, summed over the workloads.
fn measure(work: &Work, plugin: Option<&Path>) -> (Figures, String) {
    let mut downtimes = Vec::new();
    let figures = Figures::of_runs(1, || {
        let lab = Lab::start(Options::default());
        let scope = lab.exact_scope("shop");
        let (workloads, nodes) = (work.set_up)(&scope);
        if work.has_services {
            for workload in &workloads {
                scope.run(scope.service(name_of(workload)));
            }
        }
        let second = Duration::from_secs(1);
        scope.behave(Behaviour::delays(second, second));
        let before = scope.list("Pod").len();
        let pods = scope.record("Pod");

        let command = plugin.map_or_else(|| lab.kubectl(), |plugin| lab.cmd(plugin));
        let flags = plugin.map_or("", |_| work.flags);
        let measured = command.args(format!("drain {nodes} {flags}").split_whitespace()).measure();
        assert_eq!(measured.output.code, 0, "{}", measured.output);
        wait_until("every pod is back", || {
            scope.list("Pod").iter().filter(|pod| is_ready(pod)).count() == before
        });
        downtimes.push(
            workloads.iter().map(|workload| pods.downtime(name_of(workload))).sum::<Duration>(),
        );
        measured
    });
    downtimes.sort();
    (figures, format!("{:.1} s", downtimes[downtimes.len() / 2].as_secs_f64()))
}

fn full_node(scope: &Scope<'_>) -> (Vec<Value>, String) {
    let [a, ..] = scope.nodes(["a", "b", "c"]);
    let workloads = (0..22).map(|number| scope.deployment(&format!("app{number}"), 5));
    (scope.run_all_on(workloads.collect(), &a), a)
}

fn paced(scope: &Scope<'_>) -> (Vec<Value>, String) {
    let [a, ..] = scope.nodes(["a", "b", "c"]);
    let web = scope.run_on(scope.deployment("web", 10), &a);
    scope.run(scope.pdb("web", json!({"maxUnavailable": 1})));
    (vec![web], a)
}

/// Ten old nodes with 100 pods, ten of them single replicas, and three new nodes.
fn pool(scope: &Scope<'_>) -> (Vec<Value>, String) {
    for number in 0..10 {
        let mut node = scope.node(&format!("old{number}"));
        node["metadata"]["labels"]["pool"] = json!("old");
        scope.run(node);
    }
    let replicated = (0..18).map(|number| scope.deployment(&format!("app{number}"), 5));
    let single = (0..10).map(|number| scope.deployment(&format!("single{number}"), 1));
    let created: Vec<Value> =
        replicated.chain(single).map(|workload| scope.create(workload)).collect();
    let workloads = created.iter().map(|workload| scope.settle(workload)).collect();
    for number in 0..18 {
        scope.run(scope.pdb(&format!("app{number}"), json!({"maxUnavailable": 1})));
    }
    scope.nodes(["new0", "new1", "new2"]);
    (workloads, "-l pool=old".into())
}

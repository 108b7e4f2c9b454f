//! How soon `protect` answers a cordon, and what it costs while nothing happens.

use std::collections::BTreeMap;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use safeops_lab::{
    AuditEvent, Lab, Options, Scope, User, Value, is_ready, json, name_of, wait_for, wait_until,
};

use crate::table::require;

/// On average.
const PODS_A_NODE: usize = 10;
const CORDONS: usize = 5;
/// Long enough for one renewal of the Job.
const QUIET_TIME: Duration = Duration::from_secs(70);
const MOST_DELAY: Duration = Duration::from_secs(1);
const MOST_MIB: f64 = 150.0;

/// What was seen of one run from outside.
struct Observation {
    /// From the start until the command was run.
    startup: Duration,
    /// From each cordon to the first detach, in ascending order.
    delays: Vec<Duration>,
    /// The requests while nothing happened, other than the renewals of watches.
    quiet_requests: Vec<AuditEvent>,
}

pub(crate) fn run(plugin: &Path) {
    println!("\n### Protect\n");
    println!(
        "| Cluster | Until protected | Cordon to surge: median, worst | Memory | Most lists of a kind \
         | Requests in 70 quiet seconds |\n|{}",
        "---|".repeat(6)
    );
    for nodes in [10, 1000] {
        measure(plugin, nodes);
    }
}

fn measure(plugin: &Path, nodes: usize) {
    let lab = Lab::start(Options::default());
    let scope = lab.exact_scope("shop");
    populate(&scope, nodes);
    let user = lab.admin();
    let gate = lab.file("gate", "");
    let script = "echo started >\"$0\"; while [ -e \"$0\" ]; do sleep 0.2; done";
    let protect = user.cmd(plugin).args(["protect", "--all", "--", "sh", "-c", script]).arg(&gate);
    let (measured, seen) = std::thread::scope(|threads| {
        let run = threads.spawn(|| protect.timeout(Duration::from_secs(1800)).measure());
        let seen = observe(&scope, &user, &gate);
        std::fs::remove_file(&gate).expect("our own file");
        (run.join().expect("the run is measured"), seen)
    });
    assert_eq!(measured.output.code, 0, "{}", measured.output);

    let most_lists = most_lists_of_a_kind(&user.requests());
    let median = seen.delays[CORDONS / 2];
    let worst = seen.delays[CORDONS - 1];
    println!(
        "| {nodes} nodes, {} pods | {:.1} s | {} ms, {} ms | {:.0} MiB | {most_lists} | {} |",
        nodes * PODS_A_NODE,
        seen.startup.as_secs_f64(),
        median.as_millis(),
        worst.as_millis(),
        measured.peak_mib,
        seen.quiet_requests.len(),
    );
    let is_renewal = |request: &AuditEvent| request.verb == "patch" && request.resource == "jobs";
    require(worst < MOST_DELAY, "under a second from the cordon to the first surge");
    require(most_lists == 1, "one list of each kind");
    require(seen.quiet_requests.iter().all(is_renewal), "only renewals while nothing happens");
    require(measured.peak_mib < MOST_MIB, "under 150 MiB");
}

/// For each ten nodes there are five single replicas, and 19 Deployments of five.
fn populate(scope: &Scope<'_>, nodes: usize) {
    for number in 0..nodes {
        scope.create(scope.node(&format!("n{number:04}")));
    }
    for batch in 0..nodes / 10 {
        let mut created = Vec::new();
        for number in 0..24 {
            let (name, replicas) = if number < 5 { ("single", 1) } else { ("app", 5) };
            let mut deployment = scope.deployment(&format!("{name}-{batch}-{number}"), replicas);
            // The scheduler then spreads the pods evenly.
            deployment["spec"]["template"]["spec"]["containers"][0]["resources"] =
                json!({"requests": {"cpu": "250m"}});
            created.push(scope.create(deployment));
        }
        for deployment in &created {
            scope.settle(deployment);
        }
    }
}

/// Waits for the command to start, lets nothing happen for a time, and then cordons some nodes.
fn observe(scope: &Scope<'_>, user: &User<'_>, gate: &Path) -> Observation {
    let started = Instant::now();
    wait_until("the command runs", || std::fs::metadata(gate).is_ok_and(|file| file.len() > 0));
    let startup = started.elapsed();

    let earlier_requests = user.requests().len();
    sleep(QUIET_TIME);
    let mut quiet_requests = user.requests().split_off(earlier_requests);
    quiet_requests.retain(|request| request.verb != "watch");

    let mut delays: Vec<Duration> =
        (0..CORDONS).map(|number| time_surge(scope, &format!("single-0-{number}"))).collect();
    delays.sort();
    Observation { startup, delays, quiet_requests }
}

/// Cordons the node of a single replica. Returns how long it took until a pod there was detached.
fn time_surge(scope: &Scope<'_>, app: &str) -> Duration {
    let pod = wait_for("the replica is ready", || scope.pods(app).into_iter().find(is_ready));
    let node = pod["spec"]["nodeName"].as_str().expect("a scheduled pod");
    let is_detached =
        |pod: &Value| pod["metadata"]["annotations"]["kubectl-safeops/detached"].is_string();
    let pods = scope.record("Pod");
    let cordoned_at = Instant::now();
    scope.set_cordon(node, true);
    wait_until("the pod has gone", || scope.try_get("Pod", name_of(&pod)).is_none());
    let detach = pods.events().into_iter().find(|event| is_detached(&event.object));
    sleep(Duration::from_secs(2));
    scope.set_cordon(node, false);
    detach.expect("a detach").at - cordoned_at
}

/// Further pages of one list do not count, nor the Events that explain a slow replacement.
fn most_lists_of_a_kind(requests: &[AuditEvent]) -> usize {
    let mut lists: BTreeMap<&str, usize> = BTreeMap::new();
    for request in requests.iter().filter(|request| request.verb == "list") {
        if !request.uri.contains("continue=") && request.resource != "events" {
            *lists.entry(&request.resource).or_default() += 1;
        }
    }
    lists.into_values().max().unwrap_or(0)
}

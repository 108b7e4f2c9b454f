//! A roll beside the shell loop that it replaces, and how its cost grows with the pool.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use safeops_lab::{
    Action, BOOT_TIME, Behaviour, Binaries, Cmd, LEASE, Lab, Options, POWER, Scope, Value,
    is_ready, json, name_of, wait_until,
};

use crate::dump::save;
use crate::growth;
use crate::table::{Figures, Table, Target, require};

const NODES: usize = 12;
const DEPLOYMENTS: usize = 24;
const REPLICAS: usize = 4;
const AT_ONCE: usize = NODES / 4;
/// A pod takes this long to start, and as long to stop.
const POD: Duration = Duration::from_secs(1);
const REBOOT: Duration = Duration::from_secs(2);
const MOST_MOVES: f64 = 1.3;
const PODS_A_NODE: usize = 5;
/// The most that a cost may grow for ten times the nodes.
const MOST_GROWTH: f64 = 13.0;

/// The shell loop that a roll replaces. Its arguments are kubectl, and the annotation that reboots a node.
const LOOP: &str = r#"set -e
boot() { "$1" get "$2" -o 'jsonpath={.status.nodeInfo.bootID}'; }
for node in $("$1" get nodes -o name); do
  "$1" drain "$node"
  before=$(boot "$1" "$node")
  "$1" annotate "$node" "$2"
  while [ "$(boot "$1" "$node")" = "$before" ]; do sleep 0.1; done
  "$1" uncordon "$node"
done"#;

pub(crate) fn run(plugin: &Path) {
    let columns = ["Floor", "Moves a pod: safeops", "Moves a pod: loop"];
    let table = Table::start_with("Roll", "shell loop", &columns);
    let kubectl = Binaries::get().path("kubectl");
    let reboot = format!("{POWER}=reboot");
    let (ours, our_moves) = measure(|lab| {
        let line = "roll -l kubernetes.io/os=linux --max-unavailable 25% --";
        let roll = lab.cmd(plugin).args(line.split(' '));
        roll.arg(&kubectl).args(["annotate", "node/{node}", &reboot])
    });
    let (theirs, their_moves) =
        measure(|lab| lab.cmd("sh").args(["-c", LOOP, "sh"]).arg(&kubectl).arg(&reboot));
    // Each wave's pods must stop, and their replacements start meanwhile.
    let floor = (POD + REBOOT) * NODES.div_ceil(AT_ONCE) as u32;
    let cells =
        [format!("{} s", floor.as_secs()), format!("{our_moves:.2}"), format!("{their_moves:.2}")];
    let title = "12 nodes, `--max-unavailable 25%`";
    table.row_with(title, ours, Some(theirs), &[Target::TimesFaster(3.0)], &cells);
    require(our_moves <= MOST_MOVES, "at most 1.3 moves a pod");
    default_wait(plugin);
    plan(plugin);
}

/// A node whose kubelet has a real one's Lease.
fn machine(scope: &Scope<'_>, name: &str) -> Value {
    let mut node = scope.node(name);
    node["metadata"]["annotations"][LEASE] = json!("40");
    node["metadata"]["annotations"][BOOT_TIME] = json!(format!("{}s", REBOOT.as_secs()));
    node
}

/// What the wait for the kubelet's Lease adds to a command that reboots nothing.
fn default_wait(plugin: &Path) {
    let lab = Lab::start(Options::default());
    let scope = lab.exact_scope("shop");
    scope.run(machine(&scope, "leased"));
    scope.run(scope.node("unleased"));
    let roll = |node: &str| {
        Figures::of(1, 0, || {
            // Each run starts at another point between two renewals.
            std::thread::sleep(Duration::from_millis(fastrand::u64(..10_000)));
            lab.cmd(plugin).args(["roll", node, "--", "true"])
        })
    };
    let table = Table::start("The default wait", "with no Lease");
    table.row("One empty node, and `true`", roll("leased"), Some(roll("unleased")), &[]);
}

/// A twentieth of a cluster is rolled at once, in a small cluster and in one ten times its size.
pub(crate) fn wide(plugin: &Path) {
    println!("\n### A wide roll\n");
    println!(
        "| Work | Time | Memory | CPU time | Received | Lists of all pods |\n|{}",
        "---|".repeat(6)
    );
    let [small, large] = [100, 1000].map(|nodes| measure_wide(plugin, nodes));
    let cpu = large.cpu.div_duration_f64(small.cpu);
    let bytes = large.megabytes / small.megabytes;
    println!("| Growth | | | {cpu:.1}× | {bytes:.1}× | |");
    require(cpu <= MOST_GROWTH && bytes <= MOST_GROWTH, "at most 13 times the CPU time and bytes");
}

/// What one wide roll has cost the plugin.
struct Cost {
    cpu: Duration,
    /// How much it received from the API server.
    megabytes: f64,
}

/// Rolls a twentieth of a new cluster of this size, and prints the row of the table.
fn measure_wide(plugin: &Path, nodes: usize) -> Cost {
    let lab = Lab::start(Options::default());
    let scope = lab.exact_scope("shop");
    let pool = nodes / 20;
    for number in 0..nodes {
        let mut node = scope.node(&format!("n{number:04}"));
        node["metadata"]["labels"]["pool"] = json!(if number < pool { "old" } else { "new" });
        scope.create(node);
    }
    // In batches, so that no wait outlasts the lab's timeout.
    let numbers: Vec<usize> = (0..nodes).collect();
    for batch in numbers.chunks(20) {
        let app = |number: &usize| {
            let mut app = scope.deployment(&format!("app{number}"), PODS_A_NODE as u32);
            // The scheduler then spreads the pods evenly.
            app["spec"]["template"]["spec"]["containers"][0]["resources"] =
                json!({"requests": {"cpu": "500m"}});
            scope.create(app)
        };
        let apps: Vec<Value> = batch.iter().map(app).collect();
        for app in apps {
            scope.settle(&app);
            scope.create(scope.pdb(name_of(&app), json!({"maxUnavailable": 1})));
        }
    }
    let user = lab.admin();
    let proxy = user.proxy(|_| Action::Pass);
    let roll = proxy.cmd(plugin).args("roll -l pool=old --max-unavailable 100% -- true".split(' '));
    let measured = roll.timeout(Duration::from_secs(900)).measure();
    assert_eq!(measured.output.code, 0, "{}", measured.output);
    let lists = user.requests().into_iter().filter(|request| {
        let is_part = request.uri.contains("nodeName") || request.uri.contains("continue=");
        request.verb == "list" && request.resource == "pods" && !is_part
    });
    let megabytes = proxy.bytes_received() as f64 / 1e6;
    println!(
        "| {pool} of {nodes} nodes | {:.1} s | {:.0} MiB | {:.2} s | {megabytes:.1} MB | {} |",
        measured.wall.as_secs_f64(),
        measured.peak_mib,
        measured.cpu.as_secs_f64(),
        lists.count(),
    );
    Cost { cpu: measured.cpu, megabytes }
}

/// Times the command on a new pool. Also returns how often it moved each pod, in the median run.
fn measure(command: impl Fn(&Lab) -> Cmd) -> (Figures, f64) {
    let total = DEPLOYMENTS * REPLICAS;
    let mut moves = Vec::new();
    // One run can be a tenth off, which is more than the margin to the target.
    let figures = Figures::of_runs(3, || {
        let lab = Lab::start(Options::default());
        let scope = lab.exact_scope("shop");
        for number in 0..NODES {
            scope.run(machine(&scope, &format!("n{number:02}")));
        }
        let app = |number| scope.create(scope.deployment(&format!("app{number}"), REPLICAS as u32));
        let apps: Vec<Value> = (0..DEPLOYMENTS).map(app).collect();
        for app in apps {
            scope.settle(&app);
            scope.run(scope.pdb(name_of(&app), json!({"maxUnavailable": 1})));
        }
        scope.behave(Behaviour::delays(POD, POD));
        let pods = scope.record("Pod");
        let measured = command(&lab).timeout(Duration::from_secs(600)).measure();
        assert_eq!(measured.output.code, 0, "{}", measured.output);
        wait_until("every pod is back", || {
            scope.list("Pod").iter().filter(|pod| is_ready(pod)).count() == total
        });
        let gone = pods.events().into_iter().filter(|event| event.deleted);
        let moved: BTreeSet<_> = gone.map(|event| name_of(&event.object).to_owned()).collect();
        moves.push(moved.len());
        measured
    });
    moves.sort();
    (figures, moves[moves.len() / 2] as f64 / total as f64)
}

/// How the time to plan a roll from a dump grows with the pool.
fn plan(plugin: &Path) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let dump = folder.path().join("dump.json");
    let table = Table::start_with("Growth of a roll's plan", "jq empty", &["Growth"]);
    for width in ["1", "25%"] {
        let measure = |nodes: usize| {
            save(&dump, growth::pool(nodes).into_iter()).expect("room for the dump");
            let line = ["roll", "-l", "pool=old", "--max-unavailable", width, "-f"];
            let plan = || Cmd::new(plugin).args(line).arg(&dump);
            (Figures::of(5, 0, plan), Figures::of(5, 0, || Cmd::new("jq").arg("empty").arg(&dump)))
        };
        let title = |nodes: &str| format!("`--max-unavailable {width}`, {nodes} nodes");
        let (small, jq) = measure(100);
        table.row_with(&title("100"), small, Some(jq), &[], &[String::new()]);
        let (large, jq) = measure(1000);
        let growth = [format!("{:.1}×", large.wall.div_duration_f64(small.wall))];
        table.row_with(
            &title("1,000"),
            large,
            Some(jq),
            &[Target::Within(small.wall * 13)],
            &growth,
        );
    }
}

//! How the drain's checks grow with the cluster, in the shapes that give them the most to compare.

use std::path::Path;

use safeops_lab::{Cmd, Value, json};

use crate::dump::{Deployment, Spreading, node, object, save};
use crate::table::{Figures, Table, Target};

const NAMESPACE: &str = "shop";
const PODS_A_NODE: usize = 10;

/// A title, the objects for a number of nodes, and the arguments.
type Shape = (&'static str, fn(usize) -> Vec<Value>, &'static [&'static str]);

const SHAPES: [Shape; 3] = [
    ("`-l` of a pool", pool, &["-l", "pool=old"]),
    ("`--all --surge`", single_replicas, &["--all", "--surge"]),
    ("`--all`, spread over hosts", spread_over_hosts, &["--all"]),
];

pub(crate) fn run(plugin: &Path) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let dump = folder.path().join("dump.json");
    let table = Table::start_with("Growth of the drain's checks", "jq empty", &["Growth"]);
    for (title, objects, args) in SHAPES {
        let measure = |nodes: usize| {
            save(&dump, objects(nodes).into_iter()).expect("room for the dump");
            let check = || Cmd::new(plugin).arg("drain").args(args).arg("-f").arg(&dump);
            (Figures::of(5, 0, check), Figures::of(5, 0, || Cmd::new("jq").arg("empty").arg(&dump)))
        };
        let (small, jq) = measure(100);
        table.row_with(&format!("{title}, 100 nodes"), small, Some(jq), &[], &[String::new()]);
        let (large, jq) = measure(1000);
        let growth = [format!("{:.1}×", large.wall.div_duration_f64(small.wall))];
        let target = [Target::Within(small.wall * 13)];
        table.row_with(&format!("{title}, 1,000 nodes"), large, Some(jq), &target, &growth);
    }
}

/// Old nodes with Deployments of five replicas that keep apart, and as many empty new ones.
pub(crate) fn pool(nodes: usize) -> Vec<Value> {
    let in_pool = |number: usize| {
        let mut node = node(number);
        node["metadata"]["labels"]["pool"] = json!(if number < nodes { "old" } else { "new" });
        node
    };
    let deployments = (0..nodes * PODS_A_NODE / 5).flat_map(|number| {
        let namespace = NAMESPACE.into();
        let budget = json!({"maxUnavailable": 1});
        let spreading = Spreading::AntiAffinity;
        Deployment { number, namespace, replicas: 5, spreading, budget }.objects(nodes)
    });
    (0..2 * nodes).map(in_pool).chain(deployments).collect()
}

/// Each has a Service, a NetworkPolicy, and a budget that only a surge gets past.
fn single_replicas(nodes: usize) -> Vec<Value> {
    let workloads = (0..nodes * PODS_A_NODE).flat_map(|number| {
        let name = format!("app-{number}");
        let mut service = object("v1", "Service", NAMESPACE, &name, &json!({}));
        service["spec"] = json!({"selector": {"app": name}});
        let mut policy =
            object("networking.k8s.io/v1", "NetworkPolicy", NAMESPACE, &name, &json!({}));
        policy["spec"] = json!({"podSelector": {"matchLabels": {"app": name}}});
        let namespace = NAMESPACE.into();
        let budget = json!({"minAvailable": 1});
        let deployment =
            Deployment { number, namespace, replicas: 1, spreading: Spreading::None, budget };
        deployment.objects(nodes).into_iter().chain([service, policy])
    });
    (0..nodes).map(node).chain(workloads).collect()
}

/// One Deployment has two replicas on every node, and a spread constraint that leaves them no other.
fn spread_over_hosts(nodes: usize) -> Vec<Value> {
    let deployment = Deployment {
        number: 0,
        namespace: NAMESPACE.into(),
        replicas: 2 * nodes,
        spreading: Spreading::OverHosts,
        budget: json!({"maxUnavailable": 2}),
    };
    (0..nodes).map(node).chain(deployment.objects(nodes)).collect()
}

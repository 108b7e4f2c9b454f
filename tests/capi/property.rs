//! Random management clusters, judged before and after their fix by a model of the autoscaler that
//! shares no code with the product.

use std::collections::BTreeSet;

use fastrand::Rng;
use safeops_lab::{Value, json};

use crate::build::{self, MAX_SIZE};
use crate::support::*;

const CLUSTERS: [(&str, &str); 4] = [("a", "blue"), ("a", "green"), ("b", "blue"), ("b", "red")];
const PAIRS: [&str; 9] = [
    "namespace=a",
    "namespace=b",
    "clusterName=blue",
    "clusterName=green",
    "clusterName=red",
    "clusterName=",
    "pool=x",
    "clustername=blue",
    "broken",
];

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn random_clusters(random: &mut Rng) -> Vec<Value> {
    let mut objects = Vec::new();
    for (namespace, name) in CLUSTERS {
        objects.push(build::cluster(namespace, name));
        let mut group = build::group(namespace, name, &format!("{name}-md"), 2);
        for object in group.iter_mut().take(random.usize(..3)) {
            object["metadata"]["labels"]["pool"] = json!("x");
        }
        if random.u8(..10) == 0 {
            group[0]["metadata"]["annotations"][MAX_SIZE] = json!("many");
        }
        objects.extend(group);
    }
    objects
        .push(build::node("a", random.choice(["blue-md-0", "green-md-0", "unmanaged"]).unwrap()));

    for name in ["one", "two"] {
        let namespace = random.choice(["a", "b"]).unwrap();
        let account = random.choice([name, "shared"]).unwrap();
        let secrets = [
            None,
            Some("blue-kubeconfig"),
            Some("green-kubeconfig"),
            Some("red-kubeconfig"),
            Some("opaque"),
        ];
        let spec = |random: &mut Rng| {
            let pairs: Vec<_> =
                (0..random.usize(..3)).filter_map(|_| random.choice(PAIRS)).collect();
            format!("clusterapi:{}", pairs.join(","))
        };
        let specs: Vec<String> = (0..random.usize(..3)).map(|_| spec(random)).collect();
        let specs: Vec<&str> = specs.iter().map(String::as_str).collect();
        let mut autoscaler =
            build::autoscaler(namespace, name, random.choice(secrets).unwrap(), &specs);
        autoscaler["spec"]["template"]["spec"]["serviceAccountName"] = json!(account);
        objects.push(autoscaler);
        match random.u8(..3) {
            0 => objects.push(build::administrator(namespace, account)),
            1 => objects.extend(build::role(namespace, account)),
            _ => {}
        }
    }
    objects
}

/// The cluster that one autoscaler watches, and the clusters whose groups it discovers.
struct Model {
    /// `None` for an opaque Secret, or a host that is no Cluster: then every group counts as foreign.
    cluster: Option<(String, String)>,
    own: BTreeSet<String>,
    foreign: BTreeSet<String>,
}

/// What the discovery flags of the last Deployment of this name select.
fn model(objects: &[Value], name: &str) -> Model {
    let deployment = objects
        .iter()
        .rfind(|object| object["kind"] == "Deployment" && object["metadata"]["name"] == name)
        .unwrap();
    let pod = &deployment["spec"]["template"]["spec"];
    let home = text(&deployment["metadata"]["namespace"]);
    let cluster = match pod["volumes"].as_array().and_then(|volumes| volumes.last()) {
        Some(volume) => {
            let named = CLUSTERS
                .iter()
                .filter(|(_, name)| volume["secret"]["secretName"] == format!("{name}-kubeconfig"));
            named.max_by_key(|(namespace, _)| *namespace == home)
        }
        None => {
            let node = objects.iter().find(|object| object["kind"] == "Node").unwrap();
            CLUSTERS.iter().find(|(_, name)| text(&node["metadata"]["name"]).starts_with(name))
        }
    };

    let args = pod["containers"][0]["args"].as_array().unwrap().iter();
    let specs =
        args.filter_map(|arg| text(arg).strip_prefix("--node-group-auto-discovery=clusterapi:"));
    let specs: Vec<Vec<(&str, &str)>> = specs
        .map(|spec| spec.split(',').filter_map(|pair| pair.split_once('=')).collect())
        .collect();
    let last = |spec: &[(&str, &str)], key: &str| {
        spec.iter()
            .rfind(|pair| pair.0 == key)
            .map(|pair| pair.1.to_owned())
            .filter(|value| !value.is_empty())
    };
    let listed = specs.iter().find_map(|spec| last(spec, "namespace"));

    let cluster = cluster.map(|(namespace, name)| (namespace.to_string(), name.to_string()));
    let mut model = Model { cluster, own: BTreeSet::new(), foreign: BTreeSet::new() };
    for group in objects.iter().filter(|object| object["kind"] == "MachineDeployment") {
        let namespace = text(&group["metadata"]["namespace"]);
        let name = text(&group["spec"]["clusterName"]);
        let selects = |spec: &Vec<(&str, &str)>| {
            let mut labels =
                spec.iter().filter(|pair| !["namespace", "clusterName"].contains(&pair.0));
            last(spec, "namespace").is_none_or(|wanted| wanted == namespace)
                && last(spec, "clusterName").is_none_or(|wanted| wanted == name)
                && labels.all(|(key, value)| group["metadata"]["labels"][key] == *value)
        };
        if listed.as_ref().is_none_or(|wanted| wanted == namespace)
            && (specs.is_empty() || specs.iter().any(selects))
        {
            let is_own = model.cluster == Some((namespace.into(), name.into()));
            let clusters = if is_own { &mut model.own } else { &mut model.foreign };
            clusters.insert(format!("{namespace}/{name}"));
        }
    }
    model
}

#[test]
fn no_fix_lets_an_autoscaler_resize_another_cluster() {
    let mut rescoped = 0;
    let mut granted = 0;
    for seed in 0..300 {
        let world = random_clusters(&mut Rng::with_seed(seed));
        let printed = fix(&world);
        let fixed = [&world[..], &printed].concat();
        let order = kinds(&printed);
        assert!(order.is_sorted_by_key(|kind| *kind != "Deployment"), "seed {seed}: {order:?}");

        for deployment in world.iter().filter(|object| object["kind"] == "Deployment") {
            let metadata = &deployment["metadata"];
            let pod = &deployment["spec"]["template"]["spec"];
            let name = text(&metadata["name"]);
            let before = model(&world, name);
            let after = model(&fixed, name);
            assert!(
                after.foreign.is_subset(&before.foreign),
                "seed {seed}: {name} reaches further"
            );
            if before.cluster == after.cluster {
                assert!(before.own.is_subset(&after.own), "seed {seed}: {name} lost a group");
            }

            let account = json!([{"kind": "ServiceAccount", "name": pod["serviceAccountName"], "namespace": metadata["namespace"]}]);
            let is_granted = printed.iter().any(|object| object["subjects"] == account);
            let is_changed = printed.iter().any(|object| object["metadata"]["name"] == name);
            let is_unblocked = printed.iter().any(|object| {
                let cluster = format!(
                    "{}/{}",
                    text(&object["metadata"]["namespace"]),
                    text(&object["spec"]["clusterName"])
                );
                after.foreign.contains(&cluster) || after.own.contains(&cluster)
            });
            if is_granted || is_changed || is_unblocked {
                assert_eq!(after.foreign, BTreeSet::new(), "seed {seed}: {name} is armed");
            }
            rescoped += usize::from(is_changed && !before.foreign.is_empty());
            granted += usize::from(is_granted);
        }
    }
    assert!(rescoped > 100 && granted > 100, "too few cases: {rescoped} and {granted}");
}

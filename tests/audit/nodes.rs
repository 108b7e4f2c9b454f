//! Dumps with nodes: the drain of each, and `--lose`.

use crate::support::*;

/// A ready node with 4 CPUs. Its zone is the first letter of its name.
fn node(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {"zone": name[..1]}},
        "status": {
            "allocatable": {"cpu": 4, "memory": "16Gi", "pods": 110},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

/// A StatefulSet with a ready pod on each of these nodes.
fn running(name: &str, nodes: &[&str], spec: Value) -> Vec<Value> {
    let set = workload("StatefulSet", name, nodes.len());
    let set =
        with(set, json!({"spec": {"podManagementPolicy": "Parallel", "template": {"spec": spec}}}));
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "controller": true});
    let pods = nodes.iter().enumerate().map(|(ordinal, node)| {
        let spec = set["spec"]["template"]["spec"].clone();
        with(
            object("v1", "Pod", &format!("{name}-{ordinal}"), spec),
            json!({
                "metadata": {"labels": {"app": name}, "ownerReferences": [owner]},
                "spec": {"nodeName": node},
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
            }),
        )
    });
    pods.chain([set.clone()]).collect()
}

fn cluster(workloads: &[Vec<Value>]) -> Vec<Value> {
    ["a1", "a2", "b1", "c1"].map(node).into_iter().chain(workloads.concat()).collect()
}

fn container(image: &str, cpu: &str) -> Value {
    let resources = json!({"requests": {"cpu": cpu, "memory": "1Gi"}});
    json!({"containers": [{"name": "app", "image": image, "resources": resources}]})
}

#[test]
fn a_loss_takes_replicas_quorums_and_room_whatever_the_budgets_say() {
    let spread = json!({"topologySpreadConstraints": [{
        "maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "spread"}},
    }]});
    let objects = cluster(&[
        running("cart", &["a1", "a2"], json!({})),
        vec![pdb("cart", json!({"maxUnavailable": 1}))],
        running("etcd", &["a1", "a2", "b1"], container("etcd:3.5", "0")),
        running("big", &["a1", "b1", "c1"], container("app:1", "3")),
        // A cordoned zone would still count, and keep its replacement Pending.
        running("spread", &["a1", "b1", "c1"], spread),
    ]);
    let errors = |flags: &str| {
        let report = offline(&objects, &format!("{flags} -o json")).json();
        let mut errors = faults(&report);
        errors.retain(|fault| fault.starts_with("error"));
        (errors, report)
    };
    let (of_a, report) = errors("--lose zone=a");
    assert_eq!(
        of_a,
        ["error no-ready-replica cart", "error no-room big", "error quorum-lost etcd"]
    );
    let message = text(&finding(&report, "no-room")["message"]);
    assert!(
        message.contains("zone=a") && message.contains("short of 3 CPU and 1Gi of memory"),
        "{message}"
    );
    assert_eq!(errors("--lose zone").0, of_a);
    assert_eq!(errors("--lose zone=b").0, [""; 0]);
    assert_eq!(errors("").0, [""; 0]);
    assert_eq!(errors("--lose zone -n other").0, [""; 0]);
    assert!(
        offline(&objects, "--lose zone=d")
            .expect_code(2)
            .stderr
            .contains("no node has the label zone=d")
    );
}

#[test]
fn no_flag_of_a_drain_is_asked_for_and_a_cost_is_a_note() {
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    let objects =
        cluster(&[running("web", &["a1", "b1"], scratch), running("solo", &["c1"], json!({}))]);
    let report = offline(&objects, "--strict -o json");
    assert_eq!(
        findings(&report.json()),
        ["info local-data web", "info single-replica solo", "unknown budget-unknown"]
    );

    let objects = [objects, vec![pdb("solo", json!({"minAvailable": 1}))]].concat();
    let report = offline(&objects, "-o json").expect_code(1).json();
    assert_eq!(faults(&report), ["error budget-never-allows solo"]);
    let blocked = json!({"name": "c1", "drainable": false, "blockedBy": ["budget-never-allows"], "context": null});
    let nodes = elements(&report["nodes"]).iter();
    assert_eq!(nodes.filter(|node| node["drainable"] == false).collect::<Vec<_>>(), [&blocked]);
}

#[test]
fn an_argo_rollout_of_one_replica_is_reported_once() {
    let owned_by = |api_version: &str, kind: &str, name: &str| {
        let owner =
            json!({"apiVersion": api_version, "kind": kind, "name": name, "controller": true});
        json!({"metadata": {"ownerReferences": [owner]}})
    };
    let argo = "argoproj.io/v1alpha1";
    let rollout = with(workload("Rollout", "web", 1), json!({"apiVersion": argo}));
    let replica_set =
        with(workload("ReplicaSet", "web", 1), json!({"metadata": {"name": "web-7d"}}));
    let replica_set = with(replica_set, owned_by(argo, "Rollout", "web"));
    let pod = running("web", &["a1"], json!({})).remove(0);
    let pod = with(pod, owned_by("apps/v1", "ReplicaSet", "web-7d"));

    // A dump of a cluster has the Rollout only if it was asked for.
    for objects in [vec![rollout, replica_set.clone(), pod.clone()], vec![replica_set, pod]] {
        let report = offline(&cluster(&[objects]), "-o json").json();
        assert_eq!(findings(&report), ["info single-replica web", "unknown budget-unknown"]);
        assert_eq!(finding(&report, "single-replica")["object"]["kind"], "Rollout");
    }
}

#[test]
fn drain_all_takes_a_selector_and_names_every_object() {
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    let nodes = |number: usize| if number < 7 { ["a1", "b1"] } else { ["a2", "b1"] };
    let workloads: Vec<Vec<Value>> = (0..9)
        .map(|number| running(&format!("app{number}"), &nodes(number), scratch.clone()))
        .collect();
    let objects = stream(&cluster(&workloads));
    let drain = |flags: &str| {
        Cmd::new(PLUGIN)
            .args(["drain", "--all", "-f", "-"])
            .args(flags.split(' '))
            .stdin(&objects)
            .run()
    };
    let report = drain("-l zone=a -o json").expect_code(1).json();
    let drained: Vec<&str> =
        elements(&report["nodes"]).iter().map(|node| text(&node["name"])).collect();
    assert_eq!(drained, ["a1", "a2"]);
    let shown = drain("-l zone=a").stdout;
    let names: Vec<String> =
        (0..9).map(|number| format!("shop/app{number} (stdin:{})", 7 + 3 * number)).collect();
    let names = names.join(", ");
    assert!(shown.contains(&format!("objects: StatefulSet {names}\n  nodes: a1, a2\n")), "{shown}");
    drain("-l zone=a --allow emptydir-data").expect_code(0);
    drain("-l zone=d").expect_code(2);
    drain("a1").expect_code(2);
}

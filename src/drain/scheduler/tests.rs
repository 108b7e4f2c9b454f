//! Tests of placement, on small clusters.

use serde_json::{Value, json};

use super::*;
use crate::drain::sample::{self, node, object, pod, with};

const ZONE: &str = "zone";
const HOST: &str = "kubernetes.io/hostname";

fn place<'a>(cluster: &'a Snapshot, drained: &[&str], old_stays: bool) -> Vec<Placement> {
    let nodes: Vec<&Node> = drained.iter().map(|name| cluster.node(name).unwrap()).collect();
    let leaving: Vec<&Pod> = drained.iter().flat_map(|name| cluster.pods.on(name)).collect();
    let like = |old: &&'a Pod| Replacement {
        old,
        owner: None,
        labels: old.labels.clone(),
        spec: old.spec.clone(),
    };
    let replacements: Vec<_> = leaving.iter().map(like).collect();
    let replacements: Vec<_> = replacements.iter().collect();
    let surged = if old_stays { &leaving[..] } else { &[] };
    let input =
        SchedulingInput { nodes: &nodes, leaving: &leaving, surged, replacements: &replacements };
    Scheduler::new(cluster).place(&input)
}

fn describe(placements: Vec<Placement>) -> String {
    let words = placements.into_iter().map(|placement| match placement {
        Placement::Fits(_) => "fits".into(),
        Placement::Returns(node) => format!("returns to {node}"),
        Placement::NoRoom(why) => why,
        Placement::MayNotStart(why) => format!("may not start: {why}"),
        Placement::Preempts(preemption) => {
            let victims = preemption
                .victims
                .iter()
                .map(|victim| (victim.pod.name.as_str(), victim.room == Room::OtherNode));
            format!("preempts {:?} on {}", victims.collect::<Vec<_>>(), preemption.node)
        }
        Placement::Unknown(why) => format!("unknown: {why}"),
    });
    words.collect::<Vec<_>>().join(" | ")
}

/// The verdicts on the pods of node `a`. Nodes `a` and `b` are plain unless the objects replace
/// them.
fn drain(objects: impl IntoIterator<Item = Value>) -> String {
    let cluster = sample::cluster([node("a"), node("b")].into_iter().chain(objects));
    describe(place(&cluster, &["a"], false))
}

fn asks(requests: Value) -> Value {
    json!({"containers": [{"resources": {"requests": requests}}]})
}

fn cpu(cores: f64) -> Value {
    asks(json!({"cpu": cores}))
}

fn zoned(name: &str, zone: &str) -> Value {
    with(node(name), json!({"metadata": {"labels": {ZONE: zone}}}))
}

fn tainted(name: &str, key: &str, effect: &str) -> Value {
    with(node(name), json!({"spec": {"taints": [{"key": key, "effect": effect}]}}))
}

fn term(kind: &str, app: &str, key: &str, more: Value) -> Value {
    let term =
        with(json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}), more);
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

fn apart(app: &str, key: &str) -> Value {
    term("podAntiAffinity", app, key, json!({}))
}

fn near(app: &str, key: &str) -> Value {
    term("podAffinity", app, key, json!({}))
}

fn spread(key: &str, more: Value) -> Value {
    let constraint = json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}}});
    json!({"topologySpreadConstraints": [with(constraint, more)]})
}

fn web(nodes: &[&str], spec: &Value) -> Vec<Value> {
    nodes
        .iter()
        .enumerate()
        .map(|(number, node)| pod(&format!("web-{number}"), node, spec.clone()))
        .collect()
}

fn claim(name: &str, mode: &str, volume: Value) -> [Value; 2] {
    let spec = json!({"volumeName": name, "accessModes": [mode]});
    [
        object("v1", "PersistentVolumeClaim", name, spec),
        object("v1", "PersistentVolume", name, volume),
    ]
}

fn mounts(claim: &str) -> Value {
    json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]})
}

#[test]
fn no_room_says_why_for_each_group_of_nodes() {
    let objects = [
        node("c"),
        tainted("d", "team", "NoSchedule"),
        pod("big-1", "a", cpu(3.0)),
        pod("x-1", "b", cpu(2.5)),
        pod("x-2", "c", cpu(2.5)),
    ];
    assert_eq!(drain(objects.clone()), "2 lack 1.5 CPU, 1 has taint team");
    let fuller = objects.into_iter().chain([pod("x-3", "c", cpu(1.0))]);
    assert_eq!(drain(fuller), "2 lack 1.5 CPU or more, 1 has taint team");
    let alone = sample::cluster([node("a"), pod("x-1", "a", json!({}))]);
    assert_eq!(describe(place(&alone, &["a"], false)), "there is no other node");
}

#[test]
fn the_least_shortfall_of_a_group_is_true_of_each_of_its_nodes() {
    use super::filter_failure::{FilterFailure, FilterFailures};
    let lacks = |cpu: &str, memory: &str| {
        let amounts = [("cpu", cpu), ("memory", memory)];
        let parsed = amounts.map(|(name, amount)| (name.into(), amount.parse().unwrap()));
        FilterFailure::Lacks(parsed.into_iter().collect())
    };
    let failures: FilterFailures = [lacks("1", "8Gi"), lacks("2", "1Gi")].into_iter().collect();
    assert_eq!(failures.to_string(), "2 lack 1 CPU and 1Gi memory or more");
}

#[test]
fn a_node_must_be_open_to_the_pod() {
    let tolerant = json!({"tolerations": [{"key": "team", "operator": "Exists"}]});
    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    let full = json!({"status": {"allocatable": {"pods": 0}}});
    let required = |term| {
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution":
            {"nodeSelectorTerms": [term]}}}})
    };
    let named = |name| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
    let unselected = "1 does not match its node selector or affinity";
    for (node_b, spec, expected) in [
        (node("b"), json!({}), "fits"),
        (with(node("b"), down), json!({}), "1 is not ready"),
        (with(node("b"), json!({"spec": {"unschedulable": true}})), json!({}), "1 is cordoned"),
        (with(node("b"), full), json!({}), "1 lacks room for 1 pod"),
        (tainted("b", "team", "NoExecute"), json!({}), "1 has taint team"),
        (tainted("b", "team", "NoExecute"), tolerant, "fits"),
        (tainted("b", "team", "PreferNoSchedule"), json!({}), "fits"),
        (tainted("b", "karpenter.sh/disrupted", "NoSchedule"), json!({}), "1 is being removed"),
        (zoned("b", "x"), json!({"nodeSelector": {ZONE: "x"}}), "fits"),
        (zoned("b", "y"), json!({"nodeSelector": {ZONE: "x"}}), unselected),
        (node("b"), required(named("b")), "fits"),
        (node("b"), required(named("a")), unselected),
        (node("b"), required(json!({})), unselected),
        (node("b"), asks(json!({"a.io/gpu": 1})), "1 lacks 1 a.io/gpu"),
        (node("b"), asks(json!({"a.io/gpu": 0})), "fits"),
        (node("b"), asks(json!({"cpu": 5, "memory": "9Gi"})), "1 lacks 1 CPU and 1Gi memory"),
        (node("b"), json!({"tolerations": [{"operator": "Exists"}]}), "returns to a"),
    ] {
        assert_eq!(
            drain([node_b.clone(), pod("web-1", "a", spec.clone())]),
            expected,
            "{node_b} {spec}"
        );
    }
}

#[test]
fn a_node_must_declare_each_feature_that_the_pod_requires() {
    const RESTART: &str = "RestartAllContainersOnContainerExits";
    const USERS: &str = "UserNamespacesHostNetworkSupport";
    const MOUNTS: &str = "VolumeBindMountOptions";
    const OTHER: &str = "ExtendWebSocketsToKubelet";
    let rule = |action| json!([{"restartPolicyRules": [{"action": action}]}]);
    let restarts = json!({"containers": rule("RestartAllContainers")});
    let mount = json!({"name": "data", "readOnly": true, "bindMountOptions": ["noexec"]});
    let no_exec = json!({"containers": [{"volumeMounts": [mount]}]});
    let own_users = json!({"hostNetwork": true, "hostUsers": false});
    let declaring = |name, features: &[&str]| {
        with(node(name), json!({"status": {"declaredFeatures": features}}))
    };
    for (spec, declared, missing) in [
        (restarts.clone(), &[RESTART][..], None),
        (restarts.clone(), &[OTHER], Some(RESTART)),
        (restarts.clone(), &[], Some(RESTART)),
        (json!({"initContainers": rule("RestartAllContainers")}), &[], Some(RESTART)),
        (json!({"containers": rule("Restart")}), &[], None),
        (own_users.clone(), &[USERS], None),
        (with(own_users, restarts.clone()), &[RESTART], Some(USERS)),
        (json!({"hostUsers": false}), &[], None),
        (json!({"hostNetwork": true}), &[], None),
        (no_exec.clone(), &[MOUNTS], None),
        (no_exec, &[RESTART, USERS], Some(MOUNTS)),
    ] {
        let expected = match missing {
            Some(feature) => format!("1 does not declare the feature {feature}"),
            None => "fits".into(),
        };
        let nodes = [declaring("a", &[RESTART, USERS, MOUNTS]), declaring("b", declared)];
        let objects = nodes.into_iter().chain([pod("web-1", "a", spec.clone())]);
        assert_eq!(drain(objects), expected, "{spec} on {declared:?}");
    }
    // No node of an older cluster declares anything, and its scheduler does not ask.
    assert_eq!(drain([pod("web-1", "a", restarts)]), "fits");
}

#[test]
fn room_is_used_up_pod_by_pod() {
    assert_eq!(drain(web(&["a"; 3], &cpu(1.5))), "fits | fits | 1 lacks 0.5 CPU");
    let finished = with(pod("x-1", "b", cpu(4.0)), json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(drain([finished, pod("web-1", "a", cpu(4.0))]), "fits");
    let cluster = sample::cluster(
        [node("a"), node("b"), node("c")].into_iter().chain(web(&["a", "b"], &cpu(3.0))),
    );
    assert_eq!(describe(place(&cluster, &["a", "b"], false)), "fits | 1 lacks 2 CPU");
}

#[test]
fn a_packing_that_only_fits_by_luck_is_unknown() {
    let objects = [
        node("c"),
        pod("x-1", "c", cpu(3.0)),
        pod("big-1", "a", cpu(4.0)),
        pod("small-1", "a", cpu(1.0)),
    ];
    let verdicts = drain(objects);
    assert!(
        verdicts.starts_with("unknown: room is short") && verdicts.ends_with("| fits"),
        "{verdicts}"
    );
}

#[test]
fn host_ports_clash_by_protocol_and_address() {
    let port = |more| json!({"containers": [{"ports": [with(json!({"hostPort": 80}), more)]}]});
    let taken = "1 has host port 80 in use";
    for (own, other, expected) in [
        (json!({}), json!({"protocol": "TCP"}), taken),
        (json!({}), json!({"protocol": "UDP"}), "fits"),
        (json!({}), json!({"hostIP": "10.0.0.1"}), taken),
        (json!({"hostIP": "10.0.0.2"}), json!({"hostIP": "10.0.0.1"}), "fits"),
    ] {
        assert_eq!(drain([pod("web-1", "a", port(own)), pod("x-1", "b", port(other))]), expected);
    }
}

#[test]
fn anti_affinity_binds_both_pods() {
    let barred = "1 is barred by pod anti-affinity on kubernetes.io/hostname";
    let plain = || json!({});
    assert_eq!(drain(web(&["a", "b"], &apart("web", HOST))), barred);
    assert_eq!(drain([pod("web-1", "a", plain()), pod("x-1", "b", apart("web", HOST))]), barred);
    assert!(
        drain([pod("web-1", "a", plain()), pod("x-1", "a", apart("web", HOST))]).contains(barred)
    );

    let in_other_namespace =
        || with(pod("web-2", "b", plain()), json!({"metadata": {"namespace": "other"}}));
    let everywhere = term("podAntiAffinity", "web", HOST, json!({"namespaceSelector": {}}));
    assert_eq!(drain([pod("web-1", "a", apart("web", HOST)), in_other_namespace()]), "fits");
    assert_eq!(drain([pod("web-1", "a", everywhere), in_other_namespace()]), barred);
}

#[test]
fn a_surged_pod_still_holds_its_zone() {
    let objects = [zoned("a", "x"), zoned("b", "x"), pod("web-1", "a", apart("web", ZONE))];
    let cluster = sample::cluster(objects);
    assert_eq!(describe(place(&cluster, &["a"], false)), "fits");
    assert_eq!(describe(place(&cluster, &["a"], true)), "1 is barred by pod anti-affinity on zone");
}

#[test]
fn affinity_follows_a_pod_that_moves() {
    let follower = || pod("app-1", "a", near("db", HOST));
    assert_eq!(drain([follower(), pod("db-1", "a", json!({}))]), "fits | fits");
    assert_eq!(drain([follower()]), "1 does not meet its pod affinity by kubernetes.io/hostname");
    assert_eq!(drain(web(&["a", "a"], &near("web", HOST))), "fits | fits");
}

#[test]
fn a_cordoned_node_still_counts_for_spread() {
    let skewed = "2 would break its spread over kubernetes.io/hostname";
    for (more, expected) in [
        (json!({}), skewed),
        (json!({"maxSkew": 2}), "fits"),
        (json!({"whenUnsatisfiable": "ScheduleAnyway"}), "fits"),
        (json!({"nodeTaintsPolicy": "Honor"}), "fits"),
        (json!({"nodeTaintsPolicy": "Honor", "minDomains": 3}), skewed),
        (json!({"topologyKey": "rack"}), "2 have no label rack"),
    ] {
        let pods = web(&["a", "b", "c"], &spread(HOST, more.clone()));
        assert_eq!(drain(pods.into_iter().chain([node("c")])), expected, "{more}");
    }
}

#[test]
fn volumes_tie_a_pod_down() {
    let user = || pod("db-1", "a", mounts("data"));
    let in_zone = json!({"nodeAffinity": {"required": {"nodeSelectorTerms":
        [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["x"]}]}]}}});
    for (zone, expected) in [("x", "fits"), ("y", "1 cannot reach its volume")] {
        let objects = claim("data", "ReadWriteOnce", in_zone.clone());
        assert_eq!(drain(objects.into_iter().chain([zoned("b", zone), user()])), expected);
    }

    let csi = |name| {
        claim(name, "ReadWriteOnce", json!({"csi": {"driver": "ebs", "volumeHandle": name}}))
    };
    for (count, expected) in [(2, "fits"), (1, "1 can attach no more volumes of ebs")] {
        let drivers = json!({"drivers": [{"name": "ebs", "allocatable": {"count": count}}]});
        let limit = object("storage.k8s.io/v1", "CSINode", "b", drivers);
        let rest = [limit, user(), pod("x-1", "b", mounts("other"))];
        assert_eq!(drain(csi("data").into_iter().chain(csi("other")).chain(rest)), expected);
    }

    let exclusive = claim("data", "ReadWriteOncePod", json!({}));
    let cluster = sample::cluster(exclusive.into_iter().chain([node("a"), node("b"), user()]));
    assert_eq!(describe(place(&cluster, &["a"], false)), "fits");
    assert_eq!(
        describe(place(&cluster, &["a"], true)),
        "pod db-1 holds the ReadWriteOncePod claim data"
    );
}

#[test]
fn what_cannot_be_foreseen_is_unknown() {
    let urgent = with(cpu(3.0), json!({"priority": 10}));
    let karpenter =
        || with(node("b"), json!({"metadata": {"labels": {"karpenter.sh/nodepool": "x"}}}));
    let filler = || pod("x-1", "b", cpu(3.0));
    for (spec, other, expected) in [
        (json!({"schedulerName": "volcano"}), filler(), "the scheduler volcano"),
        (json!({"resourceClaims": [{"name": "gpu"}]}), filler(), "resource claim gpu"),
        (json!({"schedulingGroup": {"podGroupName": "a"}}), filler(), "its PodGroup"),
        (mounts("data"), filler(), "the input holds no PersistentVolumeClaim"),
        (cpu(5.0), karpenter(), "Karpenter may add a node"),
        (json!({}), with(node("b"), json!({"status": null})), "1 has no status"),
    ] {
        let verdict = drain([pod("web-1", "a", spec), other]);
        assert!(verdict.starts_with("unknown: ") && verdict.contains(expected), "{verdict}");
    }

    let never_preempts = with(urgent, json!({"preemptionPolicy": "Never"}));
    assert_eq!(drain([pod("web-1", "a", never_preempts), filler()]), "1 lacks 2 CPU");
    let pinned = pod("web-1", "a", json!({"nodeSelector": {HOST: "a"}}));
    assert_eq!(drain([pinned, karpenter()]), "1 does not match its node selector or affinity");
}

/// Whether some run of a greedy scheduler places every pod, and whether every run does.
fn every_run(free: &mut [u32], pods: &[u32]) -> (bool, bool) {
    if pods.is_empty() {
        return (true, true);
    }
    let mut some = false;
    let mut all = true;
    for (index, &size) in pods.iter().enumerate() {
        let rest = [&pods[..index], &pods[index + 1..]].concat();
        all &= free.iter().any(|room| *room >= size);
        for node in 0..free.len() {
            if free[node] >= size {
                free[node] -= size;
                let (some_of_rest, all_of_rest) = every_run(free, &rest);
                some |= some_of_rest;
                all &= all_of_rest;
                free[node] += size;
            }
        }
    }
    (some, all)
}

#[test]
fn verdicts_agree_with_an_exhaustive_search() {
    let mut seen = std::collections::BTreeSet::new();
    for seed in 0..300 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut free: Vec<u32> = (0..rng.usize(1..4)).map(|_| rng.u32(2..9)).collect();
        let sizes: Vec<u32> = (0..rng.usize(1..6)).map(|_| rng.u32(1..5)).collect();
        let nodes = free.iter().enumerate().map(|(number, cores)| {
            with(node(&format!("n{number}")), json!({"status": {"allocatable": {"cpu": cores}}}))
        });
        let pods = sizes
            .iter()
            .enumerate()
            .map(|(number, size)| pod(&format!("p{number}-1"), "a", cpu((*size).into())));
        let placements =
            place(&sample::cluster(nodes.chain(pods).chain([node("a")])), &["a"], false);

        let some = !placements.iter().any(|placement| matches!(placement, Placement::NoRoom(_)));
        let all = placements.iter().all(|placement| matches!(placement, Placement::Fits(_)));
        assert_eq!((some, all), every_run(&mut free, &sizes), "{sizes:?} on {free:?}");
        seen.insert((some, all));
    }
    assert_eq!(seen.len(), 3);
}

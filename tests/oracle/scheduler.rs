//! Placement against the real scheduler.

use kubectl_safeops::drain::{
    DryRuns, Node, Placement, Pod, Replacements, Scheduler, SchedulingInput,
};
use safeops_lab::{Lab, Options, SCOPE_LABEL, Scope, Value, json, name_of, wait_for, wait_until};

use crate::random::{APPS, Random};

#[test]
fn the_real_scheduler_agrees() {
    let seeds = crate::seeds(24);
    // Its pods are bound whatever the taints, and must stay.
    let lab = Lab::start(Options { taint_eviction: false, ..Options::default() });
    let outcomes = crate::compare(seeds.clone(), |seed| case(&lab, seed));
    if seeds.count() >= 24 {
        let count = |name| outcomes.get(name).copied().unwrap_or(0);
        assert!(count("fits") > 5 && count("no room") > 5, "{outcomes:?}");
        assert!(count("unknown") * 5 < count("fits") + count("no room"), "{outcomes:?}");
    }
}

/// Judges the drain of some nodes of a random cluster, drains them, and compares what stays
/// pending.
fn case(lab: &Lab, seed: u64) -> Result<Vec<&'static str>, String> {
    let scope = lab.scope("fit");
    let mut random = Random::new(seed, &scope);
    let (drained, moving) = build(&scope, &mut random);
    let placements = judge(&scope, &drained, &moving);

    for node in &drained {
        scope.set_cordon(node, true);
    }
    for pod in &moving {
        remove(&scope, name_of(pod));
    }
    let mut order: Vec<&Value> = moving.iter().collect();
    random.rng.shuffle(&mut order);
    let pending = schedule(&scope, order);

    let verdicts = || moving.iter().zip(&placements);
    let of_app = |app: &str, pod: &Value| pod["metadata"]["labels"]["app"] == app;
    let no_room =
        placements.iter().filter(|placement| matches!(placement, Placement::NoRoom(_))).count();
    // Replicas stand in for each other, so only their numbers can be compared.
    let false_safe = APPS.iter().any(|app| {
        let not_fitting = verdicts().filter(|(pod, placement)| {
            of_app(app, pod) && !matches!(placement, Placement::Fits(_))
        });
        pending.iter().filter(|pod| of_app(app, pod)).count() > not_fitting.count()
    });
    if false_safe || pending.len() < no_room {
        let ours: Vec<_> =
            verdicts().map(|(pod, placement)| format!("{}: {placement:?}", name_of(pod))).collect();
        let real = scope.list("Pod").into_iter().map(|pod| {
            let node = &pod["spec"]["nodeName"];
            let message = unschedulable(&pod);
            format!("{} on {node} {message:?}", name_of(&pod))
        });
        return Err(format!("we said {ours:#?}, but {:#?}", real.collect::<Vec<_>>()));
    }
    let names = placements.iter().map(|placement| match placement {
        Placement::Fits(_) => "fits",
        Placement::NoRoom(_) => "no room",
        _ => "unknown",
    });
    Ok(names.collect())
}

/// Returns the nodes to drain, and their pods as a controller would create them anew.
pub(crate) fn build(scope: &Scope<'_>, random: &mut Random<'_>) -> (Vec<String>, Vec<Value>) {
    let mut nodes = Vec::new();
    for number in 0..random.rng.usize(3..7) {
        nodes.push(name_of(&scope.create(random.node(&format!("n{number}")))).to_owned());
        scope.create(random.attach_limit(&nodes[number]));
    }
    let drained = nodes[..random.pick(&[1, 1, 1, 2])].to_vec();
    let mut moving = Vec::new();
    for app in &APPS[..random.rng.usize(1..=APPS.len())] {
        let template = random.template(app);
        let has_disks = random.one_in(4);
        for replica in 0..random.rng.usize(1..5) {
            let name = format!("{app}-{replica}");
            let mut pod = scope.object("v1", "Pod", &name, template["spec"].clone());
            pod["metadata"]["labels"] = template["metadata"]["labels"].clone();
            if has_disks {
                for object in random.storage(&name) {
                    scope.create(object);
                }
                pod["spec"]["volumes"] =
                    json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
            }
            let node = if random.one_in(4) { nodes[0].clone() } else { random.pick(&nodes) };
            if drained.contains(&node) {
                moving.push(pod.clone());
            }
            pod["spec"]["nodeName"] = json!(node);
            if !has_disks && !drained.contains(&node) && random.one_in(4) {
                create_with_ephemeral_volume(scope, random, pod);
            } else {
                scope.create(pod);
            }
        }
    }
    if random.one_in(2) {
        let node = random.pick(&nodes[drained.len()..]);
        nominate(scope, random, &node);
    }
    if random.one_in(3) {
        scope.create(random.limit_range());
        wait_until("admission applies the LimitRange", || {
            let path = scope.lab().path("Pod", scope.namespace(), "?dryRun=All");
            let pod = scope.pod("probe", "");
            let admitted = scope.lab().request("POST", &path.replace("/?", "?"), Some(&pod)).body;
            admitted["metadata"]["annotations"]["kubernetes.io/limit-ranger"].is_string()
        });
    }
    wait_until("the claims are bound", || {
        scope.list("PersistentVolumeClaim").iter().all(|claim| claim["status"]["phase"] == "Bound")
    });
    (drained, moving)
}

/// The lab provisions nothing, so the claim is made here as its controller would.
fn create_with_ephemeral_volume(scope: &Scope<'_>, random: &mut Random<'_>, mut pod: Value) {
    let [volume, mut claim] = random.storage(&format!("{}-scratch", name_of(&pod)));
    let template = json!({"volumeClaimTemplate": {"spec": claim["spec"]}});
    pod["spec"]["volumes"] = json!([{"name": "scratch", "ephemeral": template}]);
    let pod = scope.create(pod);
    claim["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod",
        "name": name_of(&pod), "uid": pod["metadata"]["uid"], "controller": true}]);
    scope.create(volume);
    scope.create(claim);
}

/// Creates a pending pod for which the scheduler keeps room on the node.
fn nominate(scope: &Scope<'_>, random: &mut Random<'_>, node: &str) {
    scope.create(random.priority_class());
    let pod = random.pending_pod();
    wait_until("admission knows the class", || scope.lab().try_create(&pod).is_success());
    wait_until("the scheduler gives up", || {
        unschedulable(&scope.get("Pod", "nominated")).is_some()
    });
    scope.patch_status("Pod", "nominated", json!({"nominatedNodeName": node}));
}

/// The scope's objects. Each pod that moves gets a ReplicaSet, from whose template the product
/// builds the replacement.
pub(crate) fn dump(scope: &Scope<'_>, moving: &[Value]) -> Vec<Value> {
    let kinds =
        ["Node", "Pod", "PersistentVolumeClaim", "PersistentVolume", "CSINode", "LimitRange"];
    let mut objects: Vec<Value> = kinds.iter().flat_map(|kind| scope.list(kind)).collect();
    for new in moving {
        let has_disks = new["spec"]["volumes"].is_array();
        let owner = if has_disks {
            name_of(new)
        } else {
            new["metadata"]["labels"]["app"].as_str().unwrap()
        };
        let is_old =
            |object: &&mut Value| object["kind"] == "Pod" && name_of(object) == name_of(new);
        objects.iter_mut().find(is_old).unwrap()["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "controller": true}]);
        objects.push(scope.object("apps/v1", "ReplicaSet", owner, json!({"template": new})));
    }
    objects
}

/// The model's placement of each pod that moves.
fn judge(scope: &Scope<'_>, drained: &[String], moving: &[Value]) -> Vec<Placement> {
    let cluster = crate::read(dump(scope, moving));
    let nodes: Vec<&Node> = drained.iter().map(|name| cluster.node(name).unwrap()).collect();
    let old = |new| cluster.pods.all().iter().find(|pod| pod.name == name_of(new)).unwrap();
    let leaving: Vec<&Pod> = moving.iter().map(old).collect();
    let replace = |old| Replacements::new(&cluster).for_pod(old, &DryRuns::default()).unwrap();
    let replacements: Vec<_> = leaving.iter().copied().map(replace).collect();
    Scheduler::new(&cluster).place(&SchedulingInput {
        nodes: &nodes,
        leaving: &leaving,
        surged: &[],
        replacements: &replacements.iter().collect::<Vec<_>>(),
    })
}

/// Returns the pods that the scheduler cannot place. One that it refuses is created anew for as
/// long as others are being placed, which spares the wait for its own retries.
pub(crate) fn schedule<'a>(scope: &Scope<'_>, mut waiting: Vec<&'a Value>) -> Vec<&'a Value> {
    catch_up(scope);
    loop {
        let before = waiting.len();
        waiting.retain(|pod| !is_placed(scope, pod));
        if waiting.len() == before || waiting.is_empty() {
            return waiting;
        }
    }
}

/// Creates the pod, anew if it is pending, and returns whether the scheduler binds it.
fn is_placed(scope: &Scope<'_>, pod: &Value) -> bool {
    if let Some(earlier) = scope.try_get("Pod", name_of(pod)) {
        // A precondition keeps a pod that is bound at this very moment.
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"resourceVersion": earlier["metadata"]["resourceVersion"]}});
        let path = scope.lab().path("Pod", scope.namespace(), name_of(pod));
        if earlier["spec"]["nodeName"].is_string() {
            return true;
        } else if !scope.lab().request("DELETE", &path, Some(&options)).is_success() {
            return is_placed(scope, pod);
        }
    }
    scope.create(pod.clone());
    wait_for("the scheduler answers", || {
        let live = scope.get("Pod", name_of(pod));
        let bound = live["spec"]["nodeName"].is_string();
        (bound || unschedulable(&live).is_some()).then_some(bound)
    })
}

/// Waits until the scheduler knows of the cordons. It hears of nodes in order, so it does once it
/// uses a new node.
fn catch_up(scope: &Scope<'_>) {
    let mut node = scope.node("marker");
    node["metadata"]["labels"][SCOPE_LABEL] = json!(name_of(&node));
    let mut pod = scope.pod("marker", "");
    pod["metadata"]["namespace"] = json!("default");
    pod["metadata"]["name"] = json!(name_of(&node));
    pod["spec"]["nodeSelector"][SCOPE_LABEL] = json!(name_of(&node));
    let name = name_of(&scope.create(node)).to_owned();
    scope.create(pod);
    wait_until("the marker is bound", || {
        scope.lab().get("Pod", "default", &name)["spec"]["nodeName"] == *name
    });
}

pub(crate) fn remove(scope: &Scope<'_>, pod: &str) {
    let path = scope.lab().path("Pod", scope.namespace(), pod);
    assert!(
        scope.lab().request("DELETE", &path, Some(&json!({"gracePeriodSeconds": 0}))).is_success()
    );
}

/// The scheduler's reason for refusing the pod, if it has refused.
fn unschedulable(pod: &Value) -> Option<&str> {
    let mut conditions = pod["status"]["conditions"].as_array()?.iter();
    conditions.find(|condition| condition["reason"] == "Unschedulable")?["message"].as_str()
}

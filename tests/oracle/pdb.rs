//! Budget arithmetic against the real disruption controller, and verdicts against the Eviction API.

use std::time::{Duration, Instant};

use fastrand::Rng;
use kubectl_safeops::drain::{Health, PdbState, Pdbs, Snapshot, Terms};
use safeops_lab::{Lab, Scope, TIMEOUT, Value, json, name_of};

#[test]
fn the_real_controller_agrees() {
    let seeds = crate::seeds(16);
    let outcomes = crate::compare(seeds.clone(), case);
    if seeds.count() >= 16 {
        assert!(outcomes["evicted"] > 10 && outcomes["refused"] > 10, "{outcomes:?}");
    }
}

/// Puts three random PDBs over random workloads, and compares each with the real controller.
fn case(seed: u64) -> Result<Vec<&'static str>, String> {
    let scope = Lab::shared().scope("sums");
    let rng = &mut Rng::with_seed(seed);
    build(&scope, rng);
    let mut outcomes = Vec::new();
    // One cluster serves several budgets, one after another.
    for round in 0..3 {
        let pdb = scope.run(scope.pdb(&format!("budget-{round}"), spec(rng)));
        // The controller may have written the first status before it heard of every pod.
        let deadline = Instant::now() + TIMEOUT / 4;
        let cluster = loop {
            let cluster = without_status(&scope);
            match same_numbers(&cluster, &scope.get("PodDisruptionBudget", name_of(&pdb))) {
                Ok(()) => break cluster,
                Err(how) if Instant::now() > deadline => return Err(how),
                Err(_) => std::thread::sleep(Duration::from_millis(100)),
            }
        };
        outcomes.push("budgets");
        outcomes.extend(
            same_answers(&scope, &cluster).map_err(|how| format!("{how} under {}", pdb["spec"]))?,
        );
        scope.delete("PodDisruptionBudget", name_of(&pdb));
    }
    Ok(outcomes)
}

/// Creates two random workloads, and marks some of their pods not ready.
fn build(scope: &Scope<'_>, rng: &mut Rng) {
    let [node] = scope.nodes(["a"]);
    let workloads = ["x", "y"].map(|app| {
        let replicas = rng.u32(1..6);
        let mut set = scope.deployment(app, replicas);
        scope.create(match rng.u32(..10) {
            0 => scope.pod(app, &node),
            1 => scope.job(app),
            2 => scope.daemon_set(app),
            3 | 4 => scope.stateful_set(app, replicas),
            5 => {
                set["kind"] = json!("ReplicaSet");
                set
            }
            _ => set,
        })
    });
    for workload in &workloads {
        scope.settle(workload);
    }
    for pod in &scope.list("Pod") {
        if rng.u32(..5) == 0 {
            scope.set_ready(name_of(pod), false);
        }
    }
}

/// A random spec of a PDB.
fn spec(rng: &mut Rng) -> Value {
    let selector = [
        json!({}),
        json!({"matchLabels": {"app": "x"}}),
        json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["x"]}]}),
        json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["x", "y"]}]}),
    ];
    let share = [json!(rng.u32(0..5)), json!(format!("{}%", rng.u32(0..=100)))];
    let mut spec = json!({"selector": rng.choice(selector)});
    if rng.u32(..20) > 0 {
        spec[rng.choice(["minAvailable", "maxUnavailable"]).unwrap()] = json!(rng.choice(share));
    }
    if rng.u32(..4) == 0 {
        spec["unhealthyPodEvictionPolicy"] = json!("AlwaysAllow");
    }
    spec
}

/// The scope's objects, with the PDBs' statuses removed so that the model must compute them.
fn without_status(scope: &Scope<'_>) -> Snapshot {
    let kinds = ["Node", "Pod", "Deployment", "ReplicaSet", "StatefulSet", "PodDisruptionBudget"];
    let mut objects: Vec<Value> = kinds.iter().flat_map(|kind| scope.list(kind)).collect();
    for pdb in objects.iter_mut().filter(|object| object["kind"] == "PodDisruptionBudget") {
        pdb["status"].take();
    }
    crate::read(objects)
}

/// Compares the model's counts for the snapshot's one PDB with the `live` PDB's status.
fn same_numbers(cluster: &Snapshot, live: &Value) -> Result<(), String> {
    let status = |field: &str| live["status"][field].as_i64().unwrap_or(0);
    let ours = Pdbs::new(cluster).status(cluster.pdbs.seen().next().unwrap());
    let ours = (ours.current_healthy, ours.terms.clone().ok());
    let terms =
        Terms { expected_pods: status("expectedPods"), desired_healthy: status("desiredHealthy") };
    let agrees = match ours {
        (_, None) => terms.expected_pods == 0 && status("disruptionsAllowed") == 0,
        ours => ours == (status("currentHealthy"), Some(terms)),
    };
    if !agrees {
        return Err(format!("we have {ours:?} for {}: {}", live["spec"], live["status"]));
    }
    Ok(())
}

/// Compares the model's verdict on each pod with a dry run of the pod's eviction.
fn same_answers(scope: &Scope<'_>, cluster: &Snapshot) -> Result<Vec<&'static str>, String> {
    let pdbs = Pdbs::new(cluster);
    let compare = |pod| {
        let allows = pdbs.most_specific(pod).is_none_or(|pdb| {
            let status = pdbs.status(pdb);
            let desired = status.terms.as_ref().map_or(i64::MAX, |terms| terms.desired_healthy);
            PdbState::new(status.current_healthy, desired, pdb.always_allows_unready())
                .allows(Health::of(pod))
        });
        let path = scope.lab().path("Pod", scope.namespace(), &pod.name);
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}});
        let reply =
            scope.lab().request("POST", &format!("{path}/eviction?dryRun=All"), Some(&eviction));
        match (allows, reply.status) {
            (true, 201) => Ok("evicted"),
            (false, 429) => Ok("refused"),
            _ => Err(format!("{}: we said {allows}, the server {}", pod.name, reply.body)),
        }
    };
    cluster.pods.all().iter().map(compare).collect()
}

//! `audit --lose` against the real scheduler, once the nodes and their pods have been deleted.

use safeops_lab::{Cmd, Lab, Options, Value, json, name_of};

use crate::random::{APPS, Random};
use crate::scheduler::{build, dump, remove, schedule};

#[test]
fn the_real_scheduler_agrees_on_a_loss() {
    let seeds = crate::seeds(24);
    let lab = Lab::start(Options { taint_eviction: false, ..Options::default() });
    let outcomes = crate::compare(seeds.clone(), |seed| case(&lab, seed));
    if seeds.count() >= 24 {
        let count = |name| outcomes.get(name).copied().unwrap_or(0);
        assert!(count("fits") > 5 && count("no room") > 5, "{outcomes:?}");
        assert!(count("unknown") * 3 < count("fits") + count("no room"), "{outcomes:?}");
    }
}

/// Audits the loss of some nodes of a random cluster, deletes them, and compares what stays
/// pending.
fn case(lab: &Lab, seed: u64) -> Result<Vec<&'static str>, String> {
    let scope = lab.scope("lose");
    let mut random = Random::new(seed, &scope);
    let (lost, moving) = build(&scope, &mut random);
    for node in &lost {
        scope.patch("Node", node, json!({"metadata": {"labels": {"rack": "1"}}}));
    }
    let objects: String =
        dump(&scope, &moving).iter().map(|object| format!("{object}\n")).collect();
    let audit = ["audit", "-f", "-", "--lose", "rack=1", "-o", "json"];
    let report =
        Cmd::new(env!("CARGO_BIN_EXE_kubectl-safeops")).args(audit).stdin(objects).run().json();

    for pod in &moving {
        remove(&scope, name_of(pod));
    }
    for node in &lost {
        scope.delete("Node", node);
    }
    let mut order: Vec<&Value> = moving.iter().collect();
    random.rng.shuffle(&mut order);
    let pending = schedule(&scope, order);

    let findings = report["findings"].as_array().unwrap().iter();
    let findings =
        findings.filter(|finding| finding["message"].as_str().unwrap().contains("rack=1"));
    let findings: Vec<_> = findings.filter(|finding| finding["id"] != "no-ready-replica").collect();
    // The names of an app's pods and of their owners start with its own.
    let is_of = |app: &str, name: &Value| name.as_str().unwrap().starts_with(app);
    let mut outcomes = Vec::new();
    let mut no_room = 0;
    let mut false_safe = false;
    for app in
        APPS.iter().filter(|app| moving.iter().any(|pod| is_of(app, &pod["metadata"]["name"])))
    {
        let of_app = || findings.iter().filter(|finding| is_of(app, &finding["object"]["name"]));
        let stranded = of_app().filter(|finding| finding["id"] == "no-room");
        let stranded: usize =
            stranded.map(|finding| finding["related"].as_array().unwrap().len()).sum();
        let is_unknown = of_app().any(|finding| finding["id"] != "no-room");
        let really_pending =
            pending.iter().filter(|pod| is_of(app, &pod["metadata"]["name"])).count();
        false_safe |= really_pending > stranded && !is_unknown;
        no_room += stranded;
        outcomes.push(match (stranded, is_unknown) {
            (_, true) => "unknown",
            (0, _) => "fits",
            _ => "no room",
        });
    }
    if false_safe || pending.len() < no_room {
        let pending: Vec<_> = pending.into_iter().map(name_of).collect();
        return Err(format!("{pending:?} are pending, but we said {findings:#?}"));
    }
    Ok(outcomes)
}

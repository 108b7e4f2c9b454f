//! Work is not lost unasked.

use crate::support::*;

const FAILS: &[&str] = &["error job-fails export"];

/// The Job `export` with this in its spec, and one pod on node-a.
fn job(spec: Value) -> Dump {
    let job = dump("budget-shields-a-job").remove("PodDisruptionBudget/export");
    job.patch("Job/export", json!({"spec": spec}))
}

/// Dates the dump to five minutes after `RECENTLY`, and lets the pod have started at this time.
fn started(dump: Dump, pod: &str, time: &str) -> Dump {
    let ready =
        json!({"type": "Ready", "status": "True", "lastHeartbeatTime": "2025-03-10T08:00:00Z"});
    dump.patch("Node/node-a", json!({"status": {"conditions": [ready]}}))
        .patch(pod, json!({"status": {"startTime": time}}))
}

fn on_disruption(action: &str) -> Value {
    json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]})
}

fn on_exit(action: &str, operator: &str, values: &[u32]) -> Value {
    json!({"action": action, "onExitCodes": {"operator": operator, "values": values}})
}

#[test]
fn a_job_fails_when_its_evicted_pods_outnumber_its_retries() {
    let failed = |status: Value| job(json!({})).patch("Job/export", json!({"status": status}));
    job(json!({"backoffLimit": 0}))
        .finds(FAILS)
        .acts("export-a", "blocked")
        .says("--wait-for-completion");
    job(json!({"backoffLimit": 1})).finds(&[]);
    job(json!({"backoffLimit": 1})).copy("Pod/export-a", "export-b", json!({})).finds(FAILS);
    failed(json!({"failed": 5})).finds(&[]);
    failed(json!({"failed": 6})).finds(FAILS);
    failed(json!({"failed": 5, "uncountedTerminatedPods": {"failed": ["a-uid"]}})).finds(FAILS);

    let index_failed = |times: &str| {
        let annotations = json!({"batch.kubernetes.io/job-index-failure-count": times});
        job(json!({"backoffLimitPerIndex": 2}))
            .patch("Job/export", json!({"status": {"failed": 9}}))
            .patch("Pod/export-a", json!({"metadata": {"annotations": annotations}}))
    };
    index_failed("1").finds(&[]);
    index_failed("2").finds(FAILS).says("backoffLimitPerIndex");
}

#[test]
fn the_first_rule_of_a_pod_failure_policy_that_matches_decides() {
    let never_true = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "False"}]});
    for (limit, rules, fails) in [
        (0, json!([on_disruption("Ignore")]), false),
        (0, json!([on_disruption("Count")]), true),
        (0, json!([never_true]), true),
        (6, json!([on_disruption("FailJob")]), true),
        (6, json!([on_exit("FailJob", "NotIn", &[1]), on_disruption("Ignore")]), true),
        (6, json!([on_disruption("Ignore"), on_exit("FailJob", "NotIn", &[1])]), false),
        (6, json!([on_exit("FailJob", "In", &[42])]), false),
        (0, json!([on_exit("Ignore", "In", &[137, 143])]), false),
        (0, json!([on_exit("Ignore", "In", &[143])]), true),
    ] {
        job(json!({"backoffLimit": limit, "podFailurePolicy": {"rules": rules}})).finds(if fails {
            FAILS
        } else {
            &[]
        });
    }
    // Only an eviction sets the condition.
    job(json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [on_disruption("Ignore")]}}))
        .drain("node-a --disable-eviction")
        .finds(FAILS);
}

#[test]
fn a_job_that_is_not_evicted_does_not_fail() {
    let last_try = json!({"spec": {"backoffLimit": 0}});
    dump("budget-shields-a-job")
        .patch("Job/export", last_try)
        .finds(&["warning budget-shields-work export"]);
    job(json!({"backoffLimit": 0}))
        .patch("Pod/export-a", json!({"status": {"phase": "Succeeded"}}))
        .finds(&[]);
}

#[test]
fn a_long_run_is_a_warning_that_says_how_long() {
    started(job(json!({})), "Pod/export-a", RECENTLY).finds(&[]);
    started(job(json!({})), "Pod/export-a", LONG_AGO)
        .finds(&["warning work-lost export"])
        .says("export-a has run for 216h")
        .says("--wait-for-completion");
    started(job(json!({"backoffLimit": 0})), "Pod/export-a", LONG_AGO).finds(FAILS).says("216h");

    let step = |time| started(dump("workflow-step-loses-its-work"), "Pod/train-fit", time);
    step(RECENTLY).finds(&[]).says("loses the work");
    step(LONG_AGO).finds(&["warning work-lost train-fit"]).says("train-fit has run for 216h");
}

#[test]
fn wait_for_completion_awaits_the_pods_that_run_once_or_that_match() {
    let last_try = job(json!({"backoffLimit": 0}));
    for flag in ["", "=true", "=task=export"] {
        let verdict = last_try.drain(&format!("node-a --wait-for-completion{flag}"));
        verdict.finds(&[]).acts("export-a", "wait");
    }
    for flag in ["=false", "=task=other"] {
        last_try.drain(&format!("node-a --wait-for-completion{flag}")).finds(FAILS);
    }
    let bare = last_try.patch("Pod/export-a", json!({"metadata": {"ownerReferences": null}}));
    bare.finds(&["error unmanaged-pods export-a"]).says("--wait-for-completion");
    bare.drain("node-a --wait-for-completion").finds(&[]).acts("export-a", "wait");

    let replicas = dump("paced-drain-outlasts-timeout");
    replicas.drain("node-a --wait-for-completion").finds(&[]).acts("broker-0", "evict");
    replicas.drain("node-a --wait-for-completion=app=broker").finds(&["warning pod-stuck"]);
}

//! Which result each kind of pod gets from the filters.

use serde_json::{Value, json};

use super::*;
use crate::cluster::Gap;
use crate::drain::ids;
use crate::drain::policy::Guards;
use crate::drain::snapshot::{Controller, Interner, Listing, MIRROR};
use crate::k8s::decode;
use crate::report::Allowance;

const NOON: &str = "2026-01-01T12:00:00Z";

/// Classifies a running pod of a ReplicaSet, changed by the merge patch.
fn classified(patch: &Value, options: &Options) -> FilterResult {
    let mut pod = json!({
        "metadata": {"namespace": "shop", "name": "p", "ownerReferences": owner("apps/v1", "ReplicaSet")},
        "status": {"phase": "Running", "startTime": "2026-01-01T11:00:00Z"},
    });
    json_patch::merge(&mut pod, patch);
    let pod = Interner::default().pod(decode(pod.to_string().as_bytes()).unwrap());
    // DaemonSets are unreadable in `shop`, and there are none elsewhere.
    let mut daemon_sets = Listing::new(Ok(()));
    daemon_sets.cover(Some("shop".into()), Err(Gap::NotInInput { kind: "DaemonSet".into() }));
    let workloads = Workloads {
        built_in: [(Controller::DaemonSet, daemon_sets)].into(),
        ..Workloads::default()
    };
    let guards = Guards::new(options, Duration::ZERO);
    classify(&pod, &workloads, &guards.filters, NOON.parse().unwrap())
}

fn owner(api_version: &str, kind: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": "owner", "controller": true}])
}

#[test]
fn a_label_keeps_no_pod_that_the_out_of_service_taint_deletes() {
    let options = Options { out_of_service: true, ..Options::default() };
    for label in ["skip", "wait-completed"] {
        let mut pod = json!({"metadata": {"labels": {CLUSTER_API: label}}});
        assert_eq!(classified(&pod, &options), FilterResult::Evict(vec![]));
        pod["spec"] = json!({"tolerations": [{"operator": "Exists"}]});
        assert_eq!(classified(&pod, &options), classified(&pod, &Options::default()));
    }
}

#[test]
fn each_kind_of_pod_has_a_class_without_flags_and_with_all() {
    use FilterResult::*;
    let all_flags = Options {
        force: true,
        ignore_daemonsets: true,
        delete_emptydir_data: true,
        skip_terminating_after: Some(Duration::from_secs(60)),
        ..Options::default()
    };
    let evict = || Evict(vec![]);
    let daemon = owner("apps/v1", "DaemonSet");
    let scratch = json!({"volumes": [{"name": "tmp", "emptyDir": {"medium": "Memory"}}]});
    let marked = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
    let labelled = |value: &str| json!({"metadata": {"labels": {CLUSTER_API: value}}});
    let rows = [
        ("replica", json!({}), evict(), evict()),
        (
            "unreadable DaemonSet",
            json!({"metadata": {"ownerReferences": daemon}}),
            Blocked(vec![Blocker::DaemonSet]),
            Skip(SkipReason::DaemonSet),
        ),
        (
            "orphan",
            json!({"metadata": {"namespace": "old", "ownerReferences": daemon}}),
            Blocked(vec![Blocker::Orphan]),
            evict(),
        ),
        (
            "another group's DaemonSet",
            json!({"metadata": {"ownerReferences": owner("apps.kruise.io/v1", "DaemonSet")}}),
            evict(),
            evict(),
        ),
        ("mirror", marked(MIRROR, ""), Skip(SkipReason::Mirror), Skip(SkipReason::Mirror)),
        (
            "bare with scratch",
            json!({"metadata": {"ownerReferences": null}, "spec": scratch}),
            Blocked(vec![Blocker::EmptyDir, Blocker::Unmanaged]),
            evict(),
        ),
        (
            "finished",
            json!({"metadata": {"ownerReferences": null}, "spec": scratch, "status": {"phase": "Failed"}}),
            evict(),
            evict(),
        ),
        (
            "just terminating",
            json!({"metadata": {"deletionTimestamp": "2026-01-01T11:59:30Z"}}),
            evict(),
            evict(),
        ),
        (
            "long terminating",
            json!({"metadata": {"deletionTimestamp": "2026-01-01T11:58:00Z"}}),
            evict(),
            Skip(SkipReason::LongTerminating),
        ),
        (
            "protected",
            marked(DO_NOT_DISRUPT, "true"),
            Blocked(vec![Blocker::Protected]),
            Blocked(vec![Blocker::Protected]),
        ),
        (
            "still protected",
            marked(DO_NOT_DISRUPT, "90m"),
            Blocked(vec![Blocker::Protected]),
            Blocked(vec![Blocker::Protected]),
        ),
        ("no longer protected", marked(DO_NOT_DISRUPT, "30m"), evict(), evict()),
        ("unprotected", marked(DO_NOT_DISRUPT, "false"), evict(), evict()),
        ("on completion", marked(SAFE_TO_EVICT, "on-completion"), Wait, Wait),
        ("wait-completed", labelled("wait-completed"), Wait, Wait),
        ("skip", labelled("skip"), Skip(SkipReason::Marked), Skip(SkipReason::Marked)),
    ];
    for (name, pod, plain, flagged) in rows {
        assert_eq!(classified(&pod, &Options::default()), plain, "{name}");
        assert_eq!(classified(&pod, &all_flags), flagged, "{name}, with flags");
    }
}

#[test]
fn an_allowance_overrules_an_objection_for_the_pod_or_workload_that_it_names() {
    let pod = json!({"metadata": {"annotations": {DO_NOT_DISRUPT: "true"}}});
    for (object, overruled) in [("shop/p", true), ("shop/owner", true), ("shop/other", false)] {
        let mut options = Options::default();
        options
            .policy
            .allow
            .push(Allowance { id: ids::DO_NOT_DISRUPT, object: Some(object.into()) });
        assert_eq!(
            classified(&pod, &options) == FilterResult::Evict(vec![Blocker::Protected]),
            overruled,
            "{object}"
        );
    }
}

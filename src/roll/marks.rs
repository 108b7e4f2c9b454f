//! The *marks* that a roll puts on a node beside its record: a taint, two annotations and a label.
//! They follow from the record and are written in the same patch, so a run that is killed leaves no
//! mark that its record does not know of.
//!
//! A *record* is the annotation in which a roll keeps a node's progress on the Node.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::options::Wait;
use super::record::{self, RollRecord};
use crate::drain::write_record;
use crate::k8s::Str;

/// The service controller, the AWS Load Balancer Controller and MetalLB respect this label.
pub(crate) const EXCLUDED_FROM_BALANCERS: &str =
    "node.kubernetes.io/exclude-from-external-load-balancers";

/// Karpenter and the cluster autoscaler delete an empty node, cordoned or not, unless it has these.
const KEPT_BY_AUTOSCALERS: [&str; 2] =
    ["karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"];

/// A label or annotation that the roll sets to "true" for a time.
struct Mark {
    /// "labels" or "annotations".
    section: &'static str,
    key: &'static str,
    is_wanted: bool,
}

/// The merge patch that gives the node this record and the marks that go with it. With no record,
/// the patch removes both.
///
/// `added` has the marks that the roll has set so far, each with its earlier value. It comes from the
/// node's present record, and the new record gets it as it will be after the patch.
pub(crate) fn patch(
    node: &Value,
    mut added: BTreeMap<Str, Option<Str>>,
    record: Option<&mut RollRecord>,
) -> Value {
    let mut metadata = json!({"resourceVersion": node["metadata"]["resourceVersion"]});
    for Mark { section, key, is_wanted } in marks_for(node, record.as_deref()) {
        let present = node["metadata"][section][key].as_str();
        if is_wanted && matches!(present, None | Some("false")) {
            added.entry(key.into()).or_insert(present.map(Str::from));
            metadata[section][key] = json!("true");
        } else if !is_wanted && let Some(earlier_value) = added.remove(key) {
            metadata[section][key] = json!(earlier_value);
        }
    }

    // A merge patch replaces the whole list of taints.
    let mut taints = node["spec"]["taints"].as_array().cloned().unwrap_or_default();
    taints.retain(|taint| taint["key"] != record::KEY);
    metadata["annotations"][record::KEY] = Value::Null;
    if let Some(record) = record {
        record.added = added;
        metadata["annotations"][record::KEY] = json!(write_record(record));
        if record.wants_taint() {
            taints.push(json!({"key": record::KEY, "effect": "PreferNoSchedule"}));
        }
    }
    let taints = if taints.is_empty() { Value::Null } else { Value::Array(taints) };
    json!({"metadata": metadata, "spec": {"taints": taints}})
}

/// Each label and annotation that a roll can set, and whether a node with this record should have it.
fn marks_for(node: &Value, record: Option<&RollRecord>) -> [Mark; 3] {
    let is_cordoned = node["spec"]["unschedulable"] == true;
    let must_be_kept = record.is_some_and(|record| {
        let is_run_alive = record.renewed.is_some();
        record.phase.is_under_way()
            && matches!(record.wait, Some(Wait::Ready | Wait::Reboot))
            && (is_cordoned || is_run_alive)
    });
    let is_excluded = record.is_some_and(|record| record.excluded);
    let [karpenter, cluster_autoscaler] = KEPT_BY_AUTOSCALERS;
    [
        Mark { section: "annotations", key: karpenter, is_wanted: must_be_kept },
        Mark { section: "annotations", key: cluster_autoscaler, is_wanted: must_be_kept },
        Mark { section: "labels", key: EXCLUDED_FROM_BALANCERS, is_wanted: is_excluded },
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::roll::record::Phase;

    #[test]
    fn what_was_there_before_stays_and_what_the_roll_added_goes() {
        let [karpenter, autoscaler] = KEPT_BY_AUTOSCALERS;
        for (labels, annotations) in [
            (json!({}), json!({})),
            (json!({EXCLUDED_FROM_BALANCERS: ""}), json!({karpenter: "true", autoscaler: "false"})),
        ] {
            let metadata = json!({"labels": labels, "annotations": annotations});
            let before = json!({"metadata": metadata, "spec": {"unschedulable": true}});
            let mut record = RollRecord {
                phase: Phase::Running,
                wait: Some(Wait::Ready),
                excluded: true,
                ..RollRecord::default()
            };
            let mut node = before.clone();
            // The second write must not take the roll's own marks for the owner's.
            for _ in 0..2 {
                let change = patch(&node, record.added.clone(), Some(&mut record));
                json_patch::merge(&mut node, &change);
            }
            let during = &node["metadata"];
            assert!(KEPT_BY_AUTOSCALERS.iter().all(|key| during["annotations"][key] == "true"));
            assert!(during["labels"][EXCLUDED_FROM_BALANCERS].is_string());
            let change = patch(&node, record.added, None);
            json_patch::merge(&mut node, &change);
            assert_eq!(node, before);
        }
    }

    #[test]
    fn a_node_that_is_to_be_replaced_is_not_kept_from_its_autoscaler() {
        let wait = Some(Wait::Replacement);
        let mut record = RollRecord { phase: Phase::Running, wait, ..RollRecord::default() };
        patch(&json!({"spec": {"unschedulable": true}}), BTreeMap::new(), Some(&mut record));
        assert!(record.added.is_empty());
    }
}

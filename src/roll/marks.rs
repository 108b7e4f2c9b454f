//! What a roll puts on a node beside its record: a taint, two annotations and a label. They follow
//! from the record and are written with it, so a run that is killed leaves none that is not recorded.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::options::Wait;
use super::record::{KEY, RollRecord};
use crate::drain::snapshot::record;
use crate::k8s::Str;

/// The service controller, the AWS Load Balancer Controller and MetalLB heed this label.
pub const EXCLUDED_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// Karpenter and the cluster autoscaler delete an empty node, cordoned or not, unless it has these.
const KEPT_BY_AUTOSCALERS: [&str; 2] =
    ["karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/scale-down-disabled"];

/// The merge patch that gives the node this record, and its marks. `added` is what the node's present
/// record says that the roll has added. The new record gets the same for after the patch.
pub fn patch(
    node: &Value,
    mut added: BTreeMap<Str, Option<Str>>,
    record: Option<&mut RollRecord>,
) -> Value {
    let is_cordoned = node["spec"]["unschedulable"] == true;
    let is_kept = record.as_ref().is_some_and(|record| {
        record.phase.is_under_way()
            && record.wait.is_some_and(|wait| wait != Wait::Replacement)
            && (is_cordoned || record.renewed.is_some())
    });
    let is_excluded = record.as_ref().is_some_and(|record| record.excluded);
    let annotations = KEPT_BY_AUTOSCALERS.map(|key| ("annotations", key, is_kept));
    let label = ("labels", EXCLUDED_FROM_BALANCERS, is_excluded);

    let mut metadata = json!({"resourceVersion": node["metadata"]["resourceVersion"]});
    for (section, key, is_wanted) in annotations.into_iter().chain([label]) {
        let present = node["metadata"][section][key].as_str();
        if is_wanted && matches!(present, None | Some("false")) {
            added.entry(key.into()).or_insert(present.map(Str::from));
            metadata[section][key] = json!("true");
        } else if !is_wanted && let Some(before) = added.remove(key) {
            metadata[section][key] = json!(before);
        }
    }

    let others = node["spec"]["taints"].as_array().into_iter().flatten();
    let mut taints = Vec::from_iter(others.filter(|taint| taint["key"] != KEY).cloned());
    metadata["annotations"][KEY] = Value::Null;
    if let Some(record) = record {
        record.added = added;
        metadata["annotations"][KEY] = json!(record::write(record));
        if record.repels_pods() {
            taints.push(json!({"key": KEY, "effect": "PreferNoSchedule"}));
        }
    }
    json!({"metadata": metadata, "spec": {"taints": (!taints.is_empty()).then_some(taints)}})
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

//! The selector for a workload's temporary PDB. A pod that two PDBs select cannot be evicted at all,
//! so the selector must leave out the pods of every other workload.

use crate::drain::snapshot::record::HASH;
use crate::k8s::{Operator, Requirement, Selector, StringMap};

/// Narrows a workload's selector until it matches none of the `foreign` pods, and still all of its
/// `own`. `None` where no label tells them apart.
pub(crate) fn narrow(
    mut selector: Selector,
    own: &[&StringMap],
    foreign: &[&StringMap],
) -> Option<Selector> {
    for labels in foreign {
        if selector.matches(labels) {
            selector.0.push(requirement_against(labels, own)?);
        }
    }
    Some(selector)
}

/// A requirement that all of `own` meet and `foreign` does not. A surge removes the template's hash
/// from a pod, so that label tells nothing.
fn requirement_against(foreign: &StringMap, own: &[&StringMap]) -> Option<Requirement> {
    let candidates: Vec<_> = foreign.iter().filter(|(key, _)| *key != HASH).collect();
    for &(key, _) in &candidates {
        if own.iter().all(|labels| !labels.contains(key)) {
            let operator = Operator::DoesNotExist;
            return Some(Requirement { key: key.clone(), operator, values: Vec::new() });
        }
    }
    for &(key, value) in &candidates {
        if own.iter().all(|labels| labels.get(key) != Some(value)) {
            let values = vec![value.clone()];
            return Some(Requirement { key: key.clone(), operator: Operator::NotIn, values });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(text: &str) -> StringMap {
        text.split(',').filter_map(|pair| pair.split_once('=')).collect()
    }

    #[test]
    fn the_pods_of_other_workloads_are_left_out() {
        for (own, foreign, expected) in [
            ("app=web", "app=db", Some("app=web")),
            ("app=web", "app=web,track=canary", Some("app=web,!track")),
            ("app=web,track=stable", "app=web,track=canary", Some("app=web,track!=canary")),
            ("app=web,v=1", "app=web,job-name=migrate,v=2", Some("app=web,!job-name")),
            ("app=web,pod-template-hash=a", "app=web,pod-template-hash=b", None),
            ("app=web,tier=front", "app=web", None),
        ] {
            let narrowed = narrow("app=web".parse().unwrap(), &[&labels(own)], &[&labels(foreign)]);
            let shown = narrowed.map(|selector| selector.to_string());
            assert_eq!(shown.as_deref(), expected, "{own} beside {foreign}");
        }
    }
}

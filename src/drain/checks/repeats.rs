//! One fact about a workload is one finding.

use rustc_hash::FxHashMap;

use super::CheckContext;
use crate::drain::ids;
use crate::k8s::ObjectRef;
use crate::report::{Finding, FindingId};

/// A finding on a workload, and the findings that already say what it would.
const SAID_BY: [(&FindingId, &[&FindingId]); 3] = [
    (ids::NOT_SURGED, &[ids::SINGLE_REPLICA]),
    (ids::SINGLE_REPLICA, &[ids::SURGE_BLOCKED, ids::WEBHOOK_BACKEND]),
    (ids::ALL_REPLICAS_ON_NODE, &[ids::LAST_REPLICA, ids::QUORUM_LOST]),
];

/// Makes each finding that repeats another, and is no worse, a consequence of that one. A finding that
/// `--allow` names hides nothing.
pub(super) fn fold(context: &mut CheckContext<'_, '_>) {
    for (repeat, causes) in SAID_BY {
        let is_cause = |finding: &Finding| {
            causes.contains(&finding.id) && !context.planner.options.policy.accepts(finding)
        };
        if !context.findings.iter().any(is_cause) {
            continue;
        }
        let all = std::mem::take(&mut context.findings);
        let mut positions: FxHashMap<ObjectRef, usize> = FxHashMap::default();
        for (position, finding) in all.iter().enumerate() {
            if let Some(object) = &finding.object
                && is_cause(finding)
            {
                positions.insert(object.clone(), position);
            }
        }
        for (workload, objects) in &context.dependents {
            if let Some(&position) = objects.iter().find_map(|object| positions.get(object)) {
                positions.entry(workload.object()).or_insert(position);
            }
        }
        let mut all = Vec::from_iter(all.into_iter().map(Some));
        for position in 0..all.len() {
            let Some(finding) = all[position].take_if(|finding| finding.id == repeat) else {
                continue;
            };
            let cause = finding.object.as_ref().and_then(|object| positions.get(object));
            match cause.and_then(|cause| all[*cause].as_mut()) {
                Some(cause) if cause.severity <= finding.severity => {
                    cause.consequences.push(finding);
                }
                _ => all[position] = Some(finding),
            }
        }
        context.findings.extend(all.into_iter().flatten());
    }
}

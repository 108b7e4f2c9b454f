//! Autoscalers that get in each other's way.

use std::collections::BTreeMap;

use crate::capi::autoscaler::Assessments;
use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::checks::context::about;
use crate::capi::ids;
use crate::capi::snapshot::scalable::Scalable;
use crate::report::{Finding, Severity};
use crate::words;

pub fn check(assessments: &Assessments<'_>) -> Vec<Finding> {
    let mut findings = shared_groups(assessments);
    findings.extend(shared_leases(assessments));
    findings
}

/// One finding for each set of autoscalers, however many node groups they share.
fn shared_groups(assessments: &Assessments<'_>) -> Vec<Finding> {
    let mut discoverers: BTreeMap<_, (&Scalable, Vec<usize>)> = BTreeMap::new();
    for (position, assessment) in assessments.all.iter().enumerate() {
        for group in assessment
            .node_groups()
            .into_iter()
            .flatten()
            .filter(|_| !assessment.autoscaler.is_stopped())
        {
            let key =
                (&assessment.inventory.api_group, &group.cluster, group.kind, &group.meta.name);
            discoverers.entry(key).or_insert((group, Vec::new())).1.push(position);
        }
    }
    let mut conflicts: BTreeMap<Vec<usize>, Vec<&Scalable>> = BTreeMap::new();
    for (group, conflicting) in
        discoverers.into_values().filter(|(_, conflicting)| conflicting.len() > 1)
    {
        conflicts.entry(conflicting).or_default().push(group);
    }

    let finding = |(conflicting, groups): (Vec<usize>, Vec<&Scalable>)| {
        let conflicting: Vec<&Assessment<'_>> =
            conflicting.into_iter().map(|own| &assessments.all[own]).collect();
        // Of autoscalers on one Lease only one runs, which the other check reports.
        let lease = conflicting[0].lease_id();
        if !conflicting.iter().any(|assessment| assessment.picked)
            || (lease.is_some()
                && conflicting.iter().all(|assessment| assessment.lease_id() == lease))
        {
            return None;
        }
        let message = format!(
            "Autoscalers {} each resize {}, and undo each other's decisions.",
            words::list(conflicting.iter().map(|assessment| assessment.key())),
            words::list(groups.iter().map(|group| group.object())),
        );
        let misscoped: Vec<_> = (conflicting.iter())
            .filter(|assessment| groups.iter().any(|group| assessment.own.excludes(&group.cluster)))
            .collect();
        let hint = match misscoped.is_empty() {
            true => {
                "Remove all but one, or divide the node groups between them with label filters."
                    .into()
            }
            false => format!(
                "Correct the scope of {}.",
                words::list(misscoped.iter().map(|assessment| assessment.key()))
            ),
        };
        let fixes = misscoped
            .iter()
            .filter(|assessment| assessment.picked)
            .flat_map(|assessment| assessments.fixes(assessment));
        let finding = Finding::new(ids::SHARED_GROUP, Severity::Error, message)
            .related(conflicting.iter().map(|it| it.autoscaler.object()))
            .related(groups[1..].iter().map(|group| group.object()));
        Some(finding.on(groups[0].object()).hint(hint).fix(fixes))
    };
    conflicts.into_iter().filter_map(finding).collect()
}

fn shared_leases(assessments: &Assessments<'_>) -> Vec<Finding> {
    let mut holders: BTreeMap<_, Vec<&Assessment<'_>>> = BTreeMap::new();
    for assessment in &assessments.all {
        if let Some(lease) = assessment.lease_id() {
            holders.entry(lease).or_default().push(assessment);
        }
    }
    let finding = |((cluster, namespace, name), conflicting): (_, Vec<&Assessment<'_>>)| {
        let subject = conflicting
            .iter()
            .rfind(|assessment| assessment.picked)
            .filter(|_| conflicting.len() > 1)?;
        let message = format!(
            "Autoscalers {} share Lease {namespace}/{name} in {cluster}. Only one of them runs, and which one is chance.",
            words::list(conflicting.iter().map(|assessment| assessment.key())),
        );
        let leaving: Vec<_> = (conflicting.iter())
            .filter(|assessment| {
                assessment.correction.lease.is_some()
                    || assessment.correction.new_kubeconfig.is_some()
            })
            .filter(|assessment| assessment.correction.change.is_some())
            .collect();
        let mut finding = about(subject, ids::SHARED_LEASE, Severity::Error, message).related(
            conflicting
                .iter()
                .map(|it| it.autoscaler.object())
                .filter(|it| *it != subject.autoscaler.object()),
        );
        if leaving.len() + 1 < conflicting.len() {
            finding = finding.hint(
                "Remove all but one. A Lease of its own (--leader-elect-resource-name) is safe only for an autoscaler whose node groups are no other's.",
            );
        }
        Some(finding.fix(leaving.iter().flat_map(|assessment| assessments.fixes(assessment))))
    };
    holders.into_iter().filter_map(finding).collect()
}

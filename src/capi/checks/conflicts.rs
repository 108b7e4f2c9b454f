//! Findings on autoscalers that share a node group or a Lease.

use std::collections::BTreeMap;

use super::context::{CheckContext, autoscaler_finding};
use crate::capi::autoscaler::{Assessment, LeaseId, group_by_lease};
use crate::capi::ids;
use crate::capi::snapshot::Scalable;
use crate::report::{Finding, Severity};
use crate::words;

pub(crate) fn check(context: &CheckContext<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (indexes, groups) in shared_groups(context.assessments) {
        let rivals: Vec<_> = indexes.into_iter().map(|index| &context.assessments[index]).collect();
        findings.extend(shared_groups_finding(context, &rivals, &groups));
    }
    for (lease, competitors) in group_by_lease(context.assessments) {
        if competitors.len() > 1 {
            findings.extend(shared_lease_finding(context, &lease, &competitors));
        }
    }
    findings
}

/// The node groups that several running autoscalers resize, by the indexes of those autoscalers.
fn shared_groups<'a>(assessments: &[Assessment<'a>]) -> BTreeMap<Vec<usize>, Vec<&'a Scalable>> {
    let mut resizers_by_group = BTreeMap::new();
    for assessment in assessments {
        if assessment.autoscaler.is_scaled_to_zero() {
            continue;
        }
        for group in assessment.node_groups().unwrap_or_default() {
            let key = (&assessment.inventory.api_group, &group.cluster, group.key());
            let (_, resizers) = resizers_by_group.entry(key).or_insert((group, Vec::new()));
            resizers.push(assessment.index);
        }
    }
    let mut shared: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (group, resizers) in resizers_by_group.into_values() {
        if resizers.len() > 1 {
            shared.entry(resizers).or_default().push(group);
        }
    }
    shared
}

/// One finding for a set of autoscalers, however many node groups they share.
fn shared_groups_finding<'a>(
    context: &CheckContext<'a>,
    rivals: &[&Assessment<'a>],
    groups: &[&Scalable],
) -> Option<Finding> {
    // Of autoscalers on one Lease only one runs, and the finding on the Lease says so.
    let lease = rivals[0].lease_id();
    let share_lease = lease.is_some() && rivals.iter().all(|rival| rival.lease_id() == lease);
    if share_lease || !rivals.iter().any(|rival| rival.is_selected) {
        return None;
    }
    let message = format!(
        "Autoscalers {} each resize {}, and undo each other's decisions.",
        list_names(rivals),
        words::list(groups.iter().map(|group| group.object())),
    );
    let mut misscoped = rivals.to_vec();
    misscoped.retain(|rival| groups.iter().any(|group| rival.is_foreign(group)));
    let hint = if misscoped.is_empty() {
        "Remove all but one, or divide the node groups between them with label filters.".into()
    } else {
        format!("Correct the scope of {}.", list_names(&misscoped))
    };

    let mut finding = Finding::new(ids::SHARED_GROUP, Severity::Error, message)
        .on(groups[0].object())
        .related(rivals.iter().map(|rival| rival.autoscaler.object()))
        .related(groups[1..].iter().map(|group| group.object()))
        .hint(hint);
    for rival in misscoped {
        if rival.is_selected {
            finding = finding.fix(context.corrections.fixes(rival));
        }
    }
    Some(finding)
}

/// The finding is put on the last selected autoscaler. `None` if none of them is selected.
fn shared_lease_finding<'a>(
    context: &CheckContext<'a>,
    lease: &LeaseId<'_>,
    competitors: &[&Assessment<'a>],
) -> Option<Finding> {
    let subject = competitors.iter().rfind(|competitor| competitor.is_selected)?;
    let LeaseId { cluster, namespace, name } = lease;
    let message = format!(
        "Autoscalers {} share Lease {namespace}/{name} in {cluster}. Only one of them runs, and which one is chance.",
        list_names(competitors),
    );
    let mut finding = autoscaler_finding(subject, ids::SHARED_LEASE, Severity::Error, message);
    let mut staying = 0;
    for competitor in competitors {
        if competitor.index != subject.index {
            finding = finding.related([competitor.autoscaler.object()]);
        }
        let correction = context.corrections.get(competitor);
        let gets_other_lease =
            correction.lease.is_some() || correction.new_workload_cluster.is_some();
        if gets_other_lease && correction.change.is_some() {
            finding = finding.fix(context.corrections.fixes(competitor));
        } else {
            staying += 1;
        }
    }
    if staying > 1 {
        finding = finding.hint(
            "Remove all but one. A Lease of its own (--leader-elect-resource-name) is safe only for an autoscaler whose node groups are no other's.",
        );
    }
    Some(finding)
}

fn list_names(assessments: &[&Assessment<'_>]) -> String {
    words::list(assessments.iter().map(|assessment| assessment.name()))
}

//! Findings on the node groups of other clusters, whose machines an autoscaler deletes.

use std::time::Duration;

use super::context::{CheckContext, autoscaler_finding, generate_command, point_at_flag};
use crate::capi::autoscaler::{Assessment, WorkloadCluster};
use crate::capi::ids;
use crate::capi::snapshot::{Flag, GroupKind, Scalable};
use crate::k8s::{ObjectRef, duration};
use crate::report::{Command, Finding, Severity};
use crate::words;

/// Past this many clusters, the rest are counted and not described.
const MAX_DESCRIBED_CLUSTERS: usize = 5;

/// The steps of the RBAC profile without which an autoscaler never starts its main loop.
const STARTUP_STEPS: [&str; 3] = ["management/cache", "workload/cache", "workload/leader-election"];

pub(crate) fn check<'a>(context: &CheckContext<'a>, assessment: &Assessment<'a>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if matches!(assessment.workload_cluster, WorkloadCluster::Unknown(_)) {
        findings.extend(check_several_clusters(assessment));
        return findings;
    }
    let foreign: Vec<&Scalable> = assessment.foreign_groups().collect();
    if !foreign.is_empty() {
        findings.extend(check_marked_machines(assessment, &foreign));
        let finding = deletions_finding(context, assessment, &foreign);
        findings.push(context.with_correction(assessment, finding));
    } else if let Some(finding) = check_paused_groups(assessment) {
        findings.push(context.with_correction(assessment, finding));
    } else {
        findings.extend(check_unread_classes(assessment));
    }
    findings
}

/// Splits groups that are sorted by cluster into one slice for each cluster.
fn split_by_cluster<'g, 'a>(groups: &'g [&'a Scalable]) -> Vec<&'g [&'a Scalable]> {
    groups.chunk_by(|left, right| left.cluster == right.cluster).collect()
}

/// An autoscaler watches one cluster, so even an unidentified one cannot own the groups of two.
fn check_several_clusters(assessment: &Assessment<'_>) -> Option<Finding> {
    let groups: Vec<&Scalable> = assessment.managed_groups().collect();
    let clusters = split_by_cluster(&groups);
    if clusters.len() < 2 {
        return None;
    }
    let message = format!(
        "It will delete machines that are not its own. It takes node groups of clusters {}, and can watch the nodes of only one. After {} it deletes the machines of the others, down to each group's minimum.",
        words::list(clusters.iter().map(|groups| &groups[0].cluster)),
        describe_duration(assessment.autoscaler.provision_time()),
    );
    let finding = autoscaler_finding(assessment, ids::FOREIGN_GROUPS, Severity::Error, message)
        .related(groups.iter().map(|group| group.object()))
        .hint("Name its own cluster with --workload-cluster to get the fix. To stop it now:")
        .command(assessment.autoscaler.stop_command());
    Some(point_at_flag(finding, assessment, Flag::Discovery))
}

/// Warns of foreign groups that only their `paused` annotation hides from the autoscaler.
fn check_paused_groups(assessment: &Assessment<'_>) -> Option<Finding> {
    let groups: Vec<&Scalable> = assessment.paused_foreign_groups().collect();
    if groups.is_empty() {
        return None;
    }
    let message = format!(
        "It watches the nodes of {}, and its discovery matches {}. Only the paused annotation keeps it from deleting those machines.",
        assessment.workload_cluster,
        words::list(groups.iter().map(|group| format!("{group} of cluster {}", group.cluster)))
    );
    let finding = autoscaler_finding(assessment, ids::FOREIGN_GROUPS, Severity::Warning, message)
        .related(groups.iter().map(|group| group.object()));
    Some(point_at_flag(finding, assessment, Flag::Discovery))
}

/// Reports foreign groups that are yet to be made, and may get size annotations from a
/// ClusterClass that was not read.
fn check_unread_classes(assessment: &Assessment<'_>) -> Option<Finding> {
    let mut clusters = Vec::new();
    for matched in &assessment.matches {
        let group = matched.group;
        let class_is_unread =
            group.topology.as_ref().is_some_and(|entry| entry.class_metadata.is_none());
        if group.is_planned && class_is_unread && assessment.is_foreign(group) {
            clusters.push(&group.cluster);
        }
    }
    clusters.dedup();
    if clusters.is_empty() {
        return None;
    }
    let message = format!(
        "Its discovery matches the node groups that the topology of cluster {} will make. Whether they get size annotations is unknown, as the ClusterClass was not read.",
        words::list(&clusters)
    );
    let finding = autoscaler_finding(assessment, ids::UNCHECKED, Severity::Unknown, message)
        .related(clusters.iter().map(|cluster| cluster.object()))
        .hint("Add the ClusterClass to the input, or run the check with the right to list it.");
    Some(finding)
}

/// The finding that says which machines of other clusters go, and how to stop that.
fn deletions_finding(
    context: &CheckContext<'_>,
    assessment: &Assessment<'_>,
    foreign: &[&Scalable],
) -> Finding {
    let message = describe_deletions(assessment, foreign);
    let finding = autoscaler_finding(assessment, ids::FOREIGN_GROUPS, Severity::Error, message)
        .related(foreign.iter().map(|group| group.object()));
    let mut finding = point_at_flag(finding, assessment, Flag::Discovery);
    let is_running = !assessment.autoscaler.is_scaled_to_zero();
    if is_running {
        finding = finding.hint("To stop it now:").command(assessment.autoscaler.stop_command());
    }

    let has_no_cluster_to_scale = assessment.workload_cluster == WorkloadCluster::Host
        && context.corrections.get(assessment).new_workload_cluster.is_none();
    if has_no_cluster_to_scale {
        let action = if is_running { "Stop it now, and run" } else { "Run" };
        let hint = format!(
            "This cluster has no node groups of its own. {action} one autoscaler for each workload cluster instead:"
        );
        let generate = generate_command(assessment.inventory, &foreign[0].cluster);
        finding = finding.hint(hint).command(generate);
    }
    finding
}

fn describe_deletions(assessment: &Assessment<'_>, foreign: &[&Scalable]) -> String {
    let clusters = split_by_cluster(foreign);
    let other_clusters = match clusters.len() {
        1 => "another cluster".into(),
        count => format!("{count} other clusters"),
    };
    let mut lines = vec![format!(
        "It will delete machines that are not its own, whatever runs there. It watches the nodes of {}, and also takes {} of {other_clusters}, whose machines it finds no node for.",
        assessment.workload_cluster,
        words::count(foreign.len(), "node group"),
    )];
    let (described, rest) = clusters.split_at(clusters.len().min(MAX_DESCRIBED_CLUSTERS));
    for groups in described {
        lines.push(describe_cluster_loss(assessment, groups));
    }
    if !rest.is_empty() {
        let machines = describe_total_loss(assessment, &rest.concat());
        lines.push(format!("- {} lose {machines}.", words::count(rest.len(), "more cluster")));
    }
    if let Some(reason) = reason_for_inaction(assessment) {
        lines.push(format!("For now it is held back only because {reason}."));
    }
    lines.join("\n")
}

/// One line on what the groups of one cluster lose, and when.
fn describe_cluster_loss(assessment: &Assessment<'_>, groups: &[&Scalable]) -> String {
    let cluster = &groups[0].cluster;
    let outcomes = words::list(groups.iter().map(|group| match machines_lost(assessment, group) {
        Ok(lost) => format!("{group} goes from {} to {}", group.size(), group.size() - lost),
        Err(reason) => format!("{group} {reason}"),
    }));
    if groups.iter().all(|group| machines_lost(assessment, group).is_err()) {
        return format!("- Cluster {cluster} loses no machine yet: {outcomes}.");
    }
    let default_time = assessment.autoscaler.provision_time();
    let soonest = groups.iter().map(|group| group.provision_time.unwrap_or(default_time)).min();
    let time = describe_duration(soonest.unwrap_or(default_time));
    let machines = describe_total_loss(assessment, groups);
    format!("- Cluster {cluster} loses {machines} after {time}: {outcomes}.")
}

/// `15 minutes` for whole minutes below two hours, and otherwise as Go prints a duration.
fn describe_duration(time: Duration) -> String {
    match (time.as_secs() / 60, time.as_secs() % 60) {
        (minutes @ 1..120, 0) => words::count(minutes as usize, "minute"),
        _ => duration::format(time),
    }
}

/// `11 machines`: how many these groups lose together.
fn describe_total_loss(assessment: &Assessment<'_>, groups: &[&Scalable]) -> String {
    let losses = groups.iter().filter_map(|group| machines_lost(assessment, group).ok());
    words::count(losses.fold(0, u64::saturating_add) as usize, "machine")
}

/// How many machines a foreign group loses. The error says why it loses none, and reads after the
/// group's name.
fn machines_lost(assessment: &Assessment<'_>, group: &Scalable) -> Result<u64, &'static str> {
    let autoscaler = assessment.autoscaler;
    let ignores_minimum = autoscaler.flags.boolean(Flag::ForceDelete) == Some(true);
    let minimum = match &group.bounds {
        Ok(bounds) if !ignores_minimum => bounds.min,
        _ => 0,
    };
    let is_pool_without_machines = group.kind == GroupKind::Pool
        && group.machine_count == 0
        && !group.is_planned
        && assessment.inventory.has_machines;
    let sets = &group.machine_sets;

    if group.is_planned && group.size() <= minimum {
        Err("will start at its minimum, and lose what it grows by")
    } else if is_pool_without_machines && !assessment.version.is_at_least(37) {
        Err("has no Machine objects to delete, but can still be resized")
    } else if !sets.is_empty() && !sets.iter().any(|set| autoscaler.discovery.matches(set)) {
        Err("is spared while its MachineSets lack the discovery labels")
    } else if group.size() <= minimum {
        Err("is at its minimum, and loses what it grows by")
    } else {
        Ok(group.size() - minimum)
    }
}

/// What keeps the autoscaler from deleting machines today, if anything does.
fn reason_for_inaction(assessment: &Assessment<'_>) -> Option<&'static str> {
    let lacks_startup_permission = assessment
        .permissions
        .blocking()
        .any(|need| STARTUP_STEPS.iter().any(|step| need.purpose.is_in(step)));
    if assessment.autoscaler.is_scaled_to_zero() {
        Some("it is scaled to zero")
    } else if assessment.exits_on_start() {
        Some("it exits on start")
    } else if assessment.is_too_new() {
        Some("it is too new for its cluster")
    } else if assessment.has_invalid_group() {
        Some("an invalid size annotation empties its list of node groups")
    } else if lacks_startup_permission {
        Some("it lacks permissions")
    } else {
        None
    }
}

/// Reports machines of foreign groups that already carry the delete-machine annotation.
fn check_marked_machines(assessment: &Assessment<'_>, foreign: &[&Scalable]) -> Option<Finding> {
    let mut affected = foreign.to_vec();
    affected.retain(|group| !group.marked_machines.is_empty());
    if affected.is_empty() {
        return None;
    }
    let annotation = &assessment.inventory.keys.delete_machine;
    let machine_kind = assessment.inventory.kind("Machine");
    let message =
        format!("Machines of another cluster are already marked for deletion, with {annotation}.");
    let mut finding =
        autoscaler_finding(assessment, ids::MACHINES_MARKED, Severity::Error, message);

    let mut action = "Unmark";
    if !assessment.autoscaler.is_scaled_to_zero() {
        action = "Stop the autoscaler now. Once it is stopped, unmark";
        finding = finding.command(assessment.autoscaler.stop_command());
    }
    for groups in split_by_cluster(&affected) {
        let cluster = &groups[0].cluster;
        let names: Vec<_> = groups.iter().flat_map(|group| &group.marked_machines).collect();
        finding.message += &format!("\n- Cluster {cluster}: {}.", words::list(&names));
        let machines =
            names.iter().map(|name| ObjectRef::of(&machine_kind, &cluster.namespace, name));
        let unmark = Command::kubectl(["annotate", &machine_kind.resource()])
            .args(&names)
            .arg(format!("{annotation}-"))
            .namespace(&cluster.namespace);
        finding = finding.related(machines).command(unmark);
    }
    Some(finding.hint(format!(
        "{action} the machines that you want to keep, and restore the replicas of their groups:"
    )))
}

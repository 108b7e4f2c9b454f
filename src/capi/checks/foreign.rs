//! Foreign node groups, and what becomes of their machines.

use crate::capi::autoscaler::Assessments;
use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::clients::WorkloadCluster;
use crate::capi::autoscaler::compatibility::Compatibility;
use crate::capi::checks::context::{about, at_flag, corrected};
use crate::capi::checks::groups::generate_command;
use crate::capi::ids;
use crate::capi::snapshot::installation::Flag;
use crate::capi::snapshot::scalable::{GroupKind, Scalable};
use crate::k8s::{ObjectRef, duration};
use crate::report::{Command, Finding, Severity};
use crate::words;

/// Past this many clusters, the rest are counted and not described.
const DESCRIBED: usize = 5;

pub fn check<'a>(assessments: &Assessments<'a>, assessment: &Assessment<'a>) -> Vec<Finding> {
    if matches!(assessment.own, WorkloadCluster::Unknown(_)) {
        return several_clusters(assessment).into_iter().collect();
    }
    let foreign: Vec<&Scalable> = assessment.foreign().collect();
    let mut findings = Vec::from_iter(marked(assessment, &foreign));
    let reach =
        if foreign.is_empty() { paused(assessment) } else { Some(deletions(assessment, &foreign)) };
    findings.extend(reach.map(|finding| corrected(assessments, assessment, finding)));
    if findings.is_empty() {
        findings.extend(unread_classes(assessment));
    }
    findings
}

fn paused(assessment: &Assessment<'_>) -> Option<Finding> {
    let groups: Vec<&Scalable> = assessment.paused_foreign().collect();
    let names = groups.iter().map(|group| format!("{group} of cluster {}", group.cluster));
    let message = format!(
        "It watches the nodes of {}, and its discovery matches {}. Only the paused annotation keeps it from deleting those machines.",
        assessment.own,
        words::list(names)
    );
    let finding = about(assessment, ids::FOREIGN_GROUPS, Severity::Warning, message)
        .related(groups.iter().map(|group| group.object()));
    (!groups.is_empty()).then(|| at_flag(finding, assessment, Flag::Discovery))
}

/// Foreign groups that are yet to be made, and may get size annotations from their class.
fn unread_classes(assessment: &Assessment<'_>) -> Option<Finding> {
    let is_in_doubt = |group: &&Scalable| {
        group.is_planned
            && assessment.own.excludes(&group.cluster)
            && group.topology.as_ref().is_some_and(|entry| entry.class_metadata.is_none())
    };
    let groups: Vec<_> =
        assessment.matches.iter().map(|found| found.group).filter(is_in_doubt).collect();
    let clusters: Vec<_> = by_cluster(&groups).iter().map(|groups| &groups[0].cluster).collect();
    let message = format!(
        "Its discovery matches the node groups that the topology of cluster {} will make. Whether they get size annotations is unknown, as the ClusterClass was not read.",
        words::list(&clusters)
    );
    let finding = about(assessment, ids::UNCHECKED, Severity::Unknown, message)
        .related(clusters.iter().map(|cluster| cluster.object()))
        .hint("Add the ClusterClass to the input, or run the check with the right to list it.");
    (!clusters.is_empty()).then_some(finding)
}

fn by_cluster<'g, 'a>(groups: &'g [&'a Scalable]) -> Vec<&'g [&'a Scalable]> {
    groups.chunk_by(|a, b| a.cluster == b.cluster).collect()
}

fn deletions(assessment: &Assessment<'_>, foreign: &[&Scalable]) -> Finding {
    let clusters = by_cluster(foreign);
    let mut lines = vec![format!(
        "It will delete machines that are not its own, whatever runs there. It watches the nodes of {}, and also takes {} of {}, whose machines it finds no node for.",
        assessment.own,
        words::count(foreign.len(), "node group"),
        if clusters.len() == 1 {
            "another cluster".into()
        } else {
            format!("{} other clusters", clusters.len())
        },
    )];
    lines.extend(
        clusters.iter().take(DESCRIBED).map(|groups| deletions_in_cluster(assessment, groups)),
    );
    if let Some(rest) = clusters.get(DESCRIBED..).filter(|rest| !rest.is_empty()) {
        let machines = total_deleted(assessment, &rest.concat());
        lines.push(format!("- {} lose {machines}.", words::count(rest.len(), "more cluster")));
    }
    lines.extend(
        why_inactive(assessment).map(|why| format!("For now it is held back only because {why}.")),
    );

    let finding = about(assessment, ids::FOREIGN_GROUPS, Severity::Error, lines.join("\n"));
    let mut finding = at_flag(finding, assessment, Flag::Discovery)
        .related(foreign.iter().map(|group| group.object()));
    let runs = !assessment.autoscaler.is_stopped();
    finding.commands.extend(runs.then(|| assessment.autoscaler.stop_command()));
    if assessment.own == WorkloadCluster::Host && assessment.correction.new_kubeconfig.is_none() {
        let action = if runs { "Stop it now, and run" } else { "Run" };
        let hint = format!(
            "This cluster has no node groups of its own. {action} one autoscaler for each workload cluster instead:"
        );
        return finding
            .hint(hint)
            .command(generate_command(assessment.inventory, &foreign[0].cluster));
    }
    if runs { finding.hint("To stop it now:") } else { finding }
}

fn deletions_in_cluster(assessment: &Assessment<'_>, groups: &[&Scalable]) -> String {
    let usual = assessment.autoscaler.provision_time();
    let soonest = groups.iter().map(|group| group.provision_time.unwrap_or(usual)).min();
    let outcomes = groups.iter().map(|group| match machines_deleted(assessment, group) {
        Ok(lost) => format!("{group} goes from {} to {}", size(group), size(group) - lost),
        Err(reason) => format!("{group} {reason}"),
    });
    let (cluster, outcomes) = (&groups[0].cluster, words::list(outcomes));
    if groups.iter().all(|group| machines_deleted(assessment, group).is_err()) {
        return format!("- Cluster {cluster} loses no machine yet: {outcomes}.");
    }
    let (machines, after) = (total_deleted(assessment, groups), in_words(soonest.unwrap_or(usual)));
    format!("- Cluster {cluster} loses {machines} after {after}: {outcomes}.")
}

fn in_words(time: std::time::Duration) -> String {
    match (time.as_secs() / 60, time.as_secs() % 60) {
        (minutes @ 1..120, 0) => words::count(minutes as usize, "minute"),
        _ => duration::format(time),
    }
}

fn size(group: &Scalable) -> u64 {
    group.replicas.unwrap_or(group.machines as u64)
}

fn total_deleted(assessment: &Assessment<'_>, groups: &[&Scalable]) -> String {
    let lost = groups.iter().filter_map(|group| machines_deleted(assessment, group).ok());
    words::count(lost.fold(0, u64::saturating_add) as usize, "machine")
}

/// How many machines go, or why none does.
fn machines_deleted(assessment: &Assessment<'_>, group: &Scalable) -> Result<u64, &'static str> {
    let autoscaler = assessment.autoscaler;
    let forced = autoscaler.flags.switch(Flag::ForceDelete) == Some(true);
    let floor = group.bounds.as_ref().map_or(0, |bounds| if forced { 0 } else { bounds.min });
    let without_machines = group.kind == GroupKind::Pool && group.machines == 0;
    if group.is_planned && size(group) <= floor {
        Err("will start at its minimum, and lose what it grows by")
    } else if without_machines
        && !group.is_planned
        && assessment.inventory.has_machines
        && !assessment.release.since(37)
    {
        Err("has no Machine objects to delete, but can still be resized")
    } else if !group.sets.is_empty()
        && !group.sets.iter().any(|set| autoscaler.discovery.matches(set))
    {
        Err("is spared while its MachineSets lack the discovery labels")
    } else {
        Some(size(group).saturating_sub(floor))
            .filter(|lost| *lost > 0)
            .ok_or("is at its minimum, and loses what it grows by")
    }
}

/// What keeps it from acting today.
fn why_inactive(assessment: &Assessment<'_>) -> Option<&'static str> {
    if assessment.autoscaler.is_stopped() {
        Some("it is scaled to zero")
    } else if assessment.exits() {
        Some("it exits on start")
    } else if matches!(assessment.compatibility(), Compatibility::TooNew(..)) {
        Some("it is too new for its cluster")
    } else if assessment.has_invalid_group() {
        Some("an invalid size annotation empties its list of node groups")
    } else {
        let steps = ["management/cache", "workload/cache", "workload/leader-election"];
        let mut needs = assessment.permissions.blocking();
        needs
            .any(|need| steps.iter().any(|step| need.purpose.is_in(step)))
            .then_some("it lacks permissions")
    }
}

fn marked(assessment: &Assessment<'_>, foreign: &[&Scalable]) -> Option<Finding> {
    let affected: Vec<&Scalable> =
        foreign.iter().copied().filter(|own| !own.marked.is_empty()).collect();
    if affected.is_empty() {
        return None;
    }
    let key = &assessment.inventory.keys.delete_machine;
    let mut lines =
        vec![format!("Machines of another cluster are already marked for deletion, with {key}.")];
    let runs = !assessment.autoscaler.is_stopped();
    let mut commands = Vec::from_iter(runs.then(|| assessment.autoscaler.stop_command()));
    let (kind, mut machines) = (assessment.inventory.kind("Machine"), Vec::new());
    for groups in by_cluster(&affected) {
        let (cluster, names) = (&groups[0].cluster, groups.iter().flat_map(|group| &group.marked));
        lines.push(format!("- Cluster {cluster}: {}.", words::list(names.clone())));
        machines.extend(names.clone().map(|name| ObjectRef::of(&kind, &cluster.namespace, name)));
        let annotate = Command::kubectl(["annotate", &kind.resource()]).args(names);
        commands.push(annotate.arg(format!("{key}-")).namespace(&cluster.namespace));
    }
    let action =
        if runs { "Stop the autoscaler now. Once it is stopped, unmark" } else { "Unmark" };
    let hint = format!(
        "{action} the machines that you want to keep, and restore the replicas of their groups:"
    );
    let finding = about(assessment, ids::MACHINES_MARKED, Severity::Error, lines.join("\n"));
    Some(Finding { commands, ..finding.hint(hint).related(machines) })
}

/// An autoscaler watches one cluster, so even an unidentified one cannot own the groups of two.
fn several_clusters(assessment: &Assessment<'_>) -> Option<Finding> {
    let groups: Vec<&Scalable> = assessment.managed().collect();
    let clusters = by_cluster(&groups);
    (clusters.len() > 1).then(|| {
        let message = format!(
            "It will delete machines that are not its own. It takes node groups of clusters {}, and can watch the nodes of only one. After {} it deletes the machines of the others, down to each group's minimum.",
            words::list(clusters.iter().map(|groups| &groups[0].cluster)),
            in_words(assessment.autoscaler.provision_time()),
        );
        let finding = about(assessment, ids::FOREIGN_GROUPS, Severity::Error, message);
        at_flag(finding, assessment, Flag::Discovery)
            .related(groups.iter().map(|group| group.object()))
            .hint("Name its own cluster with --workload-cluster to get the fix. To stop it now:")
            .command(assessment.autoscaler.stop_command())
    })
}

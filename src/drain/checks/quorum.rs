//! Quorums: groups of pods that work only while more than half of them are ready.

use super::found::Findings;
use super::{CheckContext, Question};
use crate::drain::ids;
use crate::drain::operators::Peers;
use crate::drain::options::Removal;
use crate::drain::plan::{PeerGroup, WorkloadPlan, majority};
use crate::drain::snapshot::Pod;
use crate::k8s::ObjectRef;
use crate::report::{Finding, Severity};
use crate::words;

/// The numbers that decide whether a quorum holds.
pub(crate) struct QuorumCounts<'q> {
    pub members: usize,
    /// How many members are ready at the worst moment.
    pub fewest_ready: usize,
    /// How many are ready once every replacement that has room is.
    pub ready_afterwards: usize,
    pub subject: QuorumSubject<'q>,
}

/// What a finding on a quorum is about, with the objects that its message names.
pub(crate) enum QuorumSubject<'q> {
    /// The workload whose pods are the members.
    Workload { unreplaced: &'q [&'q Pod] },
    /// An operator's members, each of which has a Deployment of its own.
    Peers { leaving: &'q [&'q Pod] },
    /// A PodDisruptionBudget that, with this setting, lets a drain take the workload's members.
    Pdb { setting: &'q str, workload: &'q ObjectRef },
}

/// The rule on quorums. The caller puts the finding on its object.
pub(crate) fn quorum_lost(counts: &QuorumCounts<'_>, question: Question<'_>) -> Option<Finding> {
    let QuorumCounts { members, fewest_ready, ready_afterwards, .. } = *counts;
    let needed = majority(members);
    if fewest_ready >= needed {
        return None;
    }
    let finding = |severity, message: String| Finding::new(ids::QUORUM_LOST, severity, message);
    if let Question::Loss(nodes) = question {
        let message = format!(
            "{nodes}, it keeps {fewest_ready} of {members} members, and its quorum needs {needed}."
        );
        let hint = "Spread the members over at least three values of that label.";
        return Some(finding(Severity::Error, message).hint(hint));
    }
    // A lone member has the finding on a single replica.
    if members < 2 {
        return None;
    }
    let stays_down = ready_afterwards < needed;
    let severity = if stays_down { Severity::Error } else { Severity::Warning };
    let (message, hint) = match counts.subject {
        QuorumSubject::Workload { unreplaced } if stays_down => (
            format!(
                "Its quorum needs {needed} of {members} members, and {} will have no ready \
                 replacement. It would stay down.",
                words::list(unreplaced.iter().map(|pod| &pod.name))
            ),
            "Make room first.",
        ),
        QuorumSubject::Workload { .. } if members == 2 => (
            "Its quorum needs both of its 2 members, so it is down until a replacement is ready."
                .into(),
            "With three members it can spare one.",
        ),
        QuorumSubject::Workload { .. } => (
            format!(
                "Its quorum needs {needed} of {members} members, and the drain leaves \
                 {fewest_ready} ready. It is down until the replacements are."
            ),
            "Repair the members that are down, and move one at a time.",
        ),
        QuorumSubject::Peers { leaving } => (
            format!(
                "Without {}, only {} of {members} members would be ready{}, and their quorum needs \
                 {needed}.",
                words::list(leaving.iter().map(|pod| pod.key())),
                if stays_down { ready_afterwards } else { fewest_ready },
                if stays_down { "" } else { " until their replacements are ready" },
            ),
            "Repair the members that are down, and drain one member's node at a time.",
        ),
        QuorumSubject::Pdb { setting, workload } => (
            format!(
                "With {setting} this PDB lets a drain leave {fewest_ready} of the {members} members \
                 of {workload} ready, and their quorum needs {needed}."
            ),
            if members == 2 {
                "With three members it can spare one."
            } else {
                "The PDB must require more than half of the members."
            },
        ),
    };
    Some(finding(severity, message).hint(hint))
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut on_peers: Vec<Finding> =
        context.plan.peers.iter().filter_map(|peers| quorum_of_peers(context, peers)).collect();
    // The groups of peers come in no order.
    on_peers.sort_by(|one, other| one.object.cmp(&other.object));
    let mut findings = Findings::default();
    findings.add_all(on_peers);
    for workload in context.plan.workloads.iter().filter(|workload| workload.quorum_members > 0) {
        findings.add_all(quorum_of_workload(workload, context.question));
    }
    findings
}

/// The policy keeps a workload's quorum by pacing its pods, unless `--allow` tells it not to or a
/// majority is every member.
fn quorum_of_workload(workload: &WorkloadPlan<'_>, question: Question<'_>) -> Option<Finding> {
    let members = workload.quorum_members;
    let mut unreplaced = Vec::new();
    let fewest_ready = if matches!(question, Question::Loss(_)) {
        // A workload that loses no ready member has no finding, and one that loses all has another.
        if workload.ready_elsewhere() == workload.ready || workload.ready_elsewhere() == 0 {
            return None;
        }
        workload.ready_elsewhere()
    } else {
        // A drain does not take a quorum that is lost already.
        if workload.ready < majority(members) {
            return None;
        }
        let lost = workload.pods.iter().filter(|pod_plan| !pod_plan.is_replaced());
        unreplaced.extend(lost.map(|pod_plan| pod_plan.pod).filter(|pod| pod.is_ready()));
        workload.fewest_ready
    };
    let counts = QuorumCounts {
        members,
        fewest_ready,
        ready_afterwards: workload.ready - unreplaced.len(),
        subject: QuorumSubject::Workload { unreplaced: &unreplaced },
    };
    let finding = quorum_lost(&counts, question)?.on(workload.workload_ref.object());
    Some(finding.related(unreplaced.iter().map(|pod| pod.object())))
}

/// The policy paces pods within one workload, so only a PodDisruptionBudget paces these members.
fn quorum_of_peers(context: &CheckContext<'_, '_>, peers: &PeerGroup<'_>) -> Option<Finding> {
    if !matches!(peers.operator.peers, Some(Peers::Deployments { has_quorum: true, .. })) {
        return None;
    }
    let leaving: Vec<&Pod> =
        peers.leaving.iter().map(|peer| peer.pod).filter(|pod| pod.is_ready()).collect();
    let first = leaving.first()?;
    let is_loss = matches!(context.question, Question::Loss(_));
    let is_paced = !is_loss
        && context.planner.options.removal == Removal::Evict
        && !context.planner.pdbs.covering(first).is_empty();
    let counts = QuorumCounts {
        members: peers.members.len(),
        fewest_ready: if is_paced { peers.ready_afterwards() } else { peers.ready_elsewhere() },
        ready_afterwards: peers.ready_afterwards(),
        subject: QuorumSubject::Peers { leaving: &leaving },
    };
    let finding = quorum_lost(&counts, context.question)?.on(first.object());
    Some(finding.related(leaving.iter().map(|pod| pod.object())))
}

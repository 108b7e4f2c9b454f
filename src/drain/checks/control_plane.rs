//! Whether most control-plane nodes stay in service, as their etcd needs.

use super::found::Findings;
use super::{CheckContext, Question};
use crate::drain::plan::majority;
use crate::drain::snapshot::{Node, Pod, Snapshot};
use crate::drain::{etcd, ids};
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Finding, Severity};
use crate::words;

/// The cluster's control-plane nodes, by what becomes of them.
#[derive(Default)]
struct ControlPlane<'a> {
    total: usize,
    /// The nodes that are drained or lost.
    taken: Vec<&'a Node>,
    /// The other nodes that are not ready.
    down: Vec<&'a Node>,
    /// The other nodes that are not ready or are cordoned. It includes `down`.
    out_of_service: Vec<&'a Node>,
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let CheckContext { cluster, plan, question, .. } = *context;
    let mut findings = Findings::default();
    if !plan.nodes.iter().any(|node| node.is_control_plane()) {
        return findings;
    }
    if let Err(gap) = &cluster.other_nodes {
        findings.unchecked.gap("that most control-plane nodes stay in service", gap);
        return findings;
    }
    let mut finding = majority_lost(&ControlPlane::count(cluster, &plan.nodes), question);
    let is_error = finding.as_ref().is_some_and(|finding| finding.severity == Severity::Error);
    if !is_error && !matches!(question, Question::Loss(_)) {
        finding = etcd_majority_lost(cluster, &plan.nodes).or(finding);
    }
    findings.add_all(finding);
    findings
}

impl<'a> ControlPlane<'a> {
    fn count(cluster: &'a Snapshot, taken: &[&Node]) -> Self {
        let mut counts = Self::default();
        for node in cluster.nodes.iter().filter(|node| node.is_control_plane()) {
            counts.total += 1;
            if is_among(&node.metadata.name, taken) {
                counts.taken.push(node);
            } else if !node.is_ready() {
                counts.down.push(node);
                counts.out_of_service.push(node);
            } else if node.spec.unschedulable {
                counts.out_of_service.push(node);
            }
        }
        counts
    }

    /// How many nodes remain without the taken ones and these `others`.
    fn left_without(&self, others: &[&Node]) -> usize {
        self.total - self.taken.len() - others.len()
    }
}

/// The rule on the control plane: more than half of its nodes must remain.
fn majority_lost(nodes: &ControlPlane<'_>, question: Question<'_>) -> Option<Finding> {
    let total = nodes.total;
    let lacks_majority_without = |others: &[&Node]| nodes.left_without(others) < majority(total);
    let finding = |severity, message: String| {
        Finding::new(ids::CONTROL_PLANE_MAJORITY, severity, message)
            .related(nodes.taken.iter().map(|node| node.object()))
    };
    if let Question::Loss(lost) = question {
        if !lacks_majority_without(&nodes.down) {
            return None;
        }
        let left = nodes.left_without(&nodes.down);
        let message =
            format!("{lost}, {left} of {total} control-plane nodes remain, which is no majority.");
        let hint = "Spread the control-plane nodes over at least three values of that label.";
        return Some(finding(Severity::Error, message).hint(hint));
    }
    // Fewer than three nodes can spare none, and must still be drained now and then.
    if total < 3 || !lacks_majority_without(&nodes.out_of_service) {
        return None;
    }
    let with_others = |others: &[&Node], state: &str| {
        format!(
            "With {} already {state}, the {total} control-plane nodes would have no majority in service.",
            names(others)
        )
    };
    let mut finding = if lacks_majority_without(&[]) {
        let message = format!(
            "This would cordon and empty {} of the {total} control-plane nodes: {}.",
            nodes.taken.len(),
            names(&nodes.taken)
        );
        finding(Severity::Error, message)
    } else if lacks_majority_without(&nodes.down) {
        finding(Severity::Error, with_others(&nodes.down, "down"))
    } else {
        // A cordoned node may be about to restart, but its etcd still runs.
        finding(Severity::Warning, with_others(&nodes.out_of_service, "cordoned or down"))
    };
    if let [node] = nodes.taken[..] {
        finding = finding.on(node.object());
    }
    Some(finding.hint("Drain one control-plane node at a time, and uncordon it before the next."))
}

/// Counts etcd's ready members, since one can be down on a node that is ready.
fn etcd_majority_lost(cluster: &Snapshot, drained: &[&Node]) -> Option<Finding> {
    let hosts = cluster.nodes.iter().map(|node| {
        let members = cluster.pods.on(&node.metadata.name).filter(|pod| etcd::is_member(pod));
        etcd::Host {
            name: &node.metadata.name,
            labels: &node.metadata.labels,
            is_control_plane: node.is_control_plane(),
            is_ready: node.is_ready(),
            is_member_ready: members.map(Pod::is_ready).reduce(|all, ready| all && ready),
        }
    });
    let etcd::LostMajority { total, leaving, down } =
        etcd::lost_majority(hosts, |name| is_among(name, drained))?;
    let message = format!(
        "etcd would have {} of its {total} members if {} restarted, and so no majority. It has no ready member on {}.",
        total - leaving.len() - down.len(),
        words::list(&leaving),
        words::list(&down),
    );
    let node_object = |name: &Str| ObjectRef::of(&Kind::NODE, "", name);
    let finding = Finding::new(ids::CONTROL_PLANE_MAJORITY, Severity::Error, message)
        .related(down.into_iter().map(node_object))
        .hint("Repair etcd first. The node of a member that is down can be drained.");
    Some(match leaving[..] {
        [node] => finding.on(node_object(node)),
        _ => finding,
    })
}

fn is_among(name: &Str, nodes: &[&Node]) -> bool {
    nodes.iter().any(|node| node.metadata.name == *name)
}

fn names(nodes: &[&Node]) -> String {
    words::list(nodes.iter().map(|node| &node.metadata.name))
}

//! Whether most control-plane nodes stay in service, as their etcd needs.

use super::CheckContext;
use crate::drain::snapshot::{Node, Pod, Snapshot, Software};
use crate::drain::{ids, plan};
use crate::k8s::Kind;
use crate::report::{Finding, Severity};
use crate::words;

pub(super) fn check(context: &mut CheckContext<'_, '_>) {
    let plan = context.plan;
    if plan.nodes.iter().any(|node| node.is_control_plane()) {
        match &context.cluster.other_nodes {
            Ok(()) => {
                let finding = match majority(&context.cluster.nodes, &plan.nodes) {
                    Some(finding) if finding.severity == Severity::Error => Some(finding),
                    lesser => ready_members(context.cluster, &plan.nodes).or(lesser),
                };
                context.findings.extend(finding);
            }
            Err(gap) => context.unchecked.gap("that most control-plane nodes stay in service", gap),
        }
    }
}

/// The static pod that runs the cluster's own etcd on this node.
fn etcd_member<'a>(cluster: &'a Snapshot, node: &Node) -> Option<&'a Pod> {
    let is_static =
        |pod: &Pod| pod.controller.as_deref().is_some_and(|owner| owner.kind == Kind::NODE.name);
    let members = cluster.pods.on(&node.metadata.name).filter(|pod| {
        is_static(pod) && !pod.is_finished() && pod.spec.software == Some(Software::Etcd)
    });
    // A node may run a second etcd, for Events. The one that is not ready decides.
    members.min_by_key(|pod| pod.is_ready())
}

/// A member can be down on a node that is Ready. Taking a node whose member is down costs nothing.
fn ready_members(cluster: &Snapshot, targets: &[&Node]) -> Option<Finding> {
    let mut leaving = Vec::new();
    let mut down = Vec::new();
    let mut total = 0;
    for node in cluster.nodes.iter().filter(|node| node.is_control_plane()) {
        let Some(member) = etcd_member(cluster, node) else { continue };
        total += 1;
        if !member.is_ready() || !node.is_ready() {
            down.push(member);
        } else if targets.iter().any(|target| target.metadata.name == node.metadata.name) {
            leaving.push(node);
        }
    }
    let left = total - down.len() - leaving.len();
    if total < 3 || leaving.is_empty() || left >= plan::majority(total) {
        return None;
    }
    let message = format!(
        "etcd would have {left} of its {total} members if {} restarted, and so no majority. Not ready now: {}.",
        words::list(leaving.iter().map(|node| &node.metadata.name)),
        words::list(down.iter().map(|pod| pod.key())),
    );
    let finding = Finding::new(ids::CONTROL_PLANE_MAJORITY, Severity::Error, message)
        .related(down.iter().map(|pod| pod.object()))
        .hint("Repair etcd first. The node of a member that is down can be drained.");
    Some(match leaving.as_slice() {
        [node] => finding.on(node.object()),
        _ => finding,
    })
}

fn majority(nodes: &[Node], targets: &[&Node]) -> Option<Finding> {
    let all: Vec<&Node> = nodes.iter().filter(|node| node.is_control_plane()).collect();
    let is_target =
        |node: &Node| targets.iter().any(|target| target.metadata.name == node.metadata.name);
    let (drained, others): (Vec<&Node>, Vec<&Node>) = all.iter().partition(|node| is_target(node));
    let out: Vec<&Node> =
        others.into_iter().filter(|node| node.spec.unschedulable || !node.is_ready()).collect();
    let down: Vec<&Node> = out.iter().copied().filter(|node| !node.is_ready()).collect();
    let names = |nodes: &[&Node]| words::list(nodes.iter().map(|node| &node.metadata.name));
    let total = all.len();
    let loses_majority =
        |others: &[&Node]| total - drained.len() - others.len() < plan::majority(total);
    let (severity, message) = if total < 3 {
        return None;
    } else if loses_majority(&[]) {
        let (count, drained) = (drained.len(), names(&drained));
        let message = format!(
            "This would cordon and empty {count} of the {total} control-plane nodes: {drained}."
        );
        (Severity::Error, message)
    } else if loses_majority(&out) {
        // A cordoned node may be about to restart, but its etcd still runs.
        let (severity, others, state) = match loses_majority(&down) {
            true => (Severity::Error, &down, "down"),
            false => (Severity::Warning, &out, "cordoned or down"),
        };
        let others = names(others);
        (
            severity,
            format!(
                "With {others} already {state}, the {total} control-plane nodes would have no majority in service."
            ),
        )
    } else {
        return None;
    };
    let hint = "Drain one control-plane node at a time, and uncordon it before the next.";
    let finding = Finding::new(ids::CONTROL_PLANE_MAJORITY, severity, message)
        .related(drained.iter().map(|node| node.object()))
        .hint(hint);
    Some(match drained.as_slice() {
        [node] => finding.on(node.object()),
        _ => finding,
    })
}

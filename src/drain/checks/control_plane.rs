//! Whether most control-plane nodes stay in service, as their etcd needs.

use super::CheckContext;
use crate::drain::snapshot::{Node, Pod, Snapshot};
use crate::drain::{etcd, ids, plan};
use crate::k8s::{Kind, ObjectRef, Str};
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

fn ready_members(cluster: &Snapshot, targets: &[&Node]) -> Option<Finding> {
    let nodes = cluster.nodes.iter().map(|node| {
        let pods = cluster.pods.on(&node.metadata.name).filter(|pod| etcd::is_member(pod));
        etcd::Host {
            name: &node.metadata.name,
            labels: &node.metadata.labels,
            is_control_plane: node.is_control_plane(),
            is_ready: node.is_ready(),
            is_member_ready: pods.map(Pod::is_ready).min(),
        }
    });
    let is_target = |name: &Str| targets.iter().any(|node| node.metadata.name == *name);
    let etcd::LostMajority { total, leaving, down } = etcd::lost_majority(nodes, is_target)?;
    let message = format!(
        "etcd would have {} of its {total} members if {} restarted, and so no majority. It has no ready member on {}.",
        total - leaving.len() - down.len(),
        words::list(&leaving),
        words::list(&down),
    );
    let object = |name: &Str| ObjectRef::of(&Kind::NODE, "", name);
    let finding = Finding::new(ids::CONTROL_PLANE_MAJORITY, Severity::Error, message)
        .related(down.into_iter().map(object))
        .hint("Repair etcd first. The node of a member that is down can be drained.");
    Some(match leaving.as_slice() {
        [node] => finding.on(object(node)),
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

//! Nodes that are not ready, whose kubelet confirms the end of no pod, and `--out-of-service`.

use rustc_hash::FxHashMap;

use super::CheckContext;
use super::found::Findings;
use crate::drain::ids;
use crate::drain::plan::Plan;
use crate::drain::policy::filters::{FilterResult, SkipReason};
use crate::drain::snapshot::{Controller, Node, Pod, WorkloadRef};
use crate::k8s::Str;
use crate::report::{Finding, Severity};
use crate::words;

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    let nodes = &context.plan.nodes;
    if context.planner.options.out_of_service {
        findings.add_all(nodes.iter().map(|node| out_of_service(node).on(node.object())));
        return findings;
    }
    if !nodes.iter().any(|node| is_down(node)) {
        return findings;
    }
    let mut by_node = pods_that_must_end(context.plan);
    for node in nodes.iter().filter(|node| is_down(node) && !node.is_out_of_service()) {
        let pods = by_node.remove(&node.metadata.name).unwrap_or_default();
        findings.add_all(not_ready(context, node, &pods).map(|finding| finding.on(node.object())));
    }
    findings
}

/// A node from a manifest has no conditions, and is not taken to be down.
fn is_down(node: &Node) -> bool {
    !node.status.conditions.is_empty() && !node.is_ready()
}

/// By node, the unfinished pods that the drain does not leave in place. A pod that is skipped for
/// having long been Terminating is among them, since not to wait for it does not bring it back.
fn pods_that_must_end<'a>(plan: &Plan<'a>) -> FxHashMap<&'a Str, Vec<&'a Pod>> {
    let mut by_node: FxHashMap<&Str, Vec<&Pod>> = FxHashMap::default();
    for (pod, filter) in &plan.pods {
        let stays =
            matches!(filter, FilterResult::Skip(reason) if *reason != SkipReason::LongTerminating);
        if !stays && !pod.is_finished() {
            by_node.entry(&pod.node).or_default().push(pod);
        }
    }
    by_node
}

/// What `--out-of-service` would do to the node. It is refused while the node's kubelet reports.
fn out_of_service(node: &Node) -> Finding {
    if node.is_unreachable() {
        let message = "Its pods will be deleted and their volumes detached by force. If its machine \
            is still running, two pods may write to one volume and corrupt it.";
        return Finding::new(ids::OUT_OF_SERVICE, Severity::Warning, message)
            .hint("Make sure that it is powered off.");
    }
    let message = "Its kubelet still reports, so its machine is running. --out-of-service is for \
        one that is off.";
    let finding = Finding::new(ids::OUT_OF_SERVICE, Severity::Error, message);
    Finding { is_final: true, ..finding }.hint("Drain it without that flag.")
}

/// Returns the finding on a node that is down, on which the evicted `pods` would stay Terminating.
fn not_ready(context: &CheckContext<'_, '_>, node: &Node, pods: &[&Pod]) -> Option<Finding> {
    let blocking: Vec<&Pod> =
        pods.iter().copied().filter(|pod| blocks_own_replacement(context, pod)).collect();
    if node.is_unreachable() && !blocking.is_empty() {
        let message = format!(
            "No replacement would start: the kubelet is unreachable, so {} would stay Terminating.",
            words::list(blocking.iter().map(|pod| pod.key()))
        );
        let hint = "If the machine is off, --out-of-service moves them. If it may be running, \
            power it off first.";
        let finding = Finding::new(ids::NODE_NOT_READY, Severity::Error, message).hint(hint);
        return Some(finding.related(blocking.iter().map(|pod| pod.object())));
    }
    let options = context.planner.options;
    let awaits_deletion =
        options.skip_terminating_after.is_none() && options.grace_period != Some(0);
    if !awaits_deletion || pods.is_empty() {
        return None;
    }
    let message = "It is not Ready. Until its kubelet answers, evicted pods stay Terminating and \
        the drain waits.";
    let hint =
        "--skip-wait-for-delete-timeout=1 stops waiting for a pod once its grace period is over.";
    Some(Finding::new(ids::NODE_NOT_READY, Severity::Warning, message).hint(hint))
}

/// Whether no replacement starts while the pod is Terminating. A StatefulSet replaces no pod that
/// still exists, and a volume that one node at a time can use stays attached.
fn blocks_own_replacement(context: &CheckContext<'_, '_>, pod: &Pod) -> bool {
    let cluster = context.cluster;
    // With a grace period of 0, the server removes the pod without its kubelet.
    let keeps_name = WorkloadRef::of(pod, &cluster.workloads).is(Controller::StatefulSet)
        && context.planner.options.grace_period != Some(0);
    let is_known_to_be_shared = |claim: &Str| matches!(cluster.claims.get(&pod.namespace, claim), Ok(Some(claim)) if claim.is_shared());
    keeps_name || (pod.controller.is_some() && !pod.spec.claims().all(is_known_to_be_shared))
}

//! Which pods leave a node: kubectl's filters in kubectl's order, and the ecosystem's markers.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another.

mod blocker;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use super::exceptions::Exceptions;
use crate::drain::operators::{self, Role};
use crate::drain::options::{Completion, Options};
use crate::drain::snapshot::record::HASH;
use crate::drain::snapshot::{Lookup, NodeBinding, Pod, Taint, WorkloadRef, Workloads};
use crate::k8s::{ObjectRef, Selector, Str, duration};
pub(crate) use blocker::{Blocker, DO_NOT_DISRUPT};

/// The cluster autoscaler's annotation on a pod. With `on-completion`, the pod is to finish first.
pub(crate) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// Cluster API's label on a pod, with the value `skip` or `wait-completed`.
const CLUSTER_API: &str = "cluster.x-k8s.io/drain";

/// What a drain does with one pod of its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FilterResult {
    /// The pod is evicted. The list has the blockers that `--allow` overruled.
    Evict(Vec<Blocker>),
    /// The drain waits for the pod to finish.
    Wait,
    Skip(SkipReason),
    /// The pod must leave, but these blockers forbid its eviction.
    Blocked(Vec<Blocker>),
}

/// Why a pod stays on a drained node. [`SkipReason::reason`] has the words for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipReason {
    NotSelected,
    LongTerminating,
    DaemonSet,
    Mirror,
    Marked,
    PerNode,
    OfPod,
}

/// The flags that choose pods, and the blockers that `--allow` overrules.
#[derive(Clone, Debug)]
pub struct PodFilters {
    force: bool,
    ignore_daemonsets: bool,
    delete_emptydir_data: bool,
    out_of_service: bool,
    selector: Selector,
    only_pods: Option<BTreeSet<Str>>,
    completion: Completion,
    skip_terminating_after: Option<Duration>,
    /// The exceptions from each of [`Blocker::ALL`].
    exceptions: [Exceptions; 5],
}

impl PodFilters {
    pub(super) fn new(options: &Options, exceptions: [Exceptions; 5]) -> Self {
        Self {
            force: options.force,
            out_of_service: options.out_of_service,
            ignore_daemonsets: options.ignore_daemonsets,
            delete_emptydir_data: options.delete_emptydir_data,
            selector: options.pod_selector.clone(),
            only_pods: options.only_pods.clone(),
            completion: options.completion.clone(),
            skip_terminating_after: options.skip_terminating_after,
            exceptions,
        }
    }

    /// Whether a marker on the pod, or `--wait-for-completion`, asks to let the pod finish.
    fn awaits_completion(&self, pod: &Pod, workloads: &Workloads) -> bool {
        if pod.labels.get(CLUSTER_API) == Some("wait-completed")
            || pod.annotations.get(SAFE_TO_EVICT) == Some("on-completion")
        {
            return true;
        }
        match &self.completion {
            Completion::Marked => false,
            Completion::RunOnce => operators::will_finish(pod, workloads),
            Completion::Matching(selector) => selects(selector, pod),
        }
    }

    /// Whether the pod's grace period ended longer ago than `--skip-wait-for-delete-timeout`.
    fn is_long_terminating(&self, pod: &Pod, now: Timestamp) -> bool {
        let Some(limit) = self.skip_terminating_after else { return false };
        pod.deletion.is_some_and(|end| now.duration_since(end).as_secs_f64() > limit.as_secs_f64())
    }

    /// Whether `--allow` overrules the blocker for this pod.
    fn overrules(&self, blocker: Blocker, pod: &Pod, workloads: &Workloads) -> bool {
        matches!(self.exceptions[blocker as usize], Exceptions::All)
            || self.exception(blocker, pod, workloads).is_some()
    }

    /// The pod or its workload, if `--allow` overrules the blocker for that object by name.
    pub fn exception(
        &self,
        blocker: Blocker,
        pod: &Pod,
        workloads: &Workloads,
    ) -> Option<ObjectRef> {
        let exceptions = &self.exceptions[blocker as usize];
        if !matches!(exceptions, Exceptions::Named(names) if !names.is_empty()) {
            return None;
        }
        let objects = [pod.object(), WorkloadRef::of(pod, workloads).object()];
        objects.into_iter().find(|object| exceptions.include(object))
    }
}

/// Whether a pod belongs to a DaemonSet.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DaemonSetOwner {
    /// The pod is no DaemonSet's, or it has finished.
    None,
    /// The DaemonSet exists, or cannot be read.
    Present,
    Deleted,
}

/// Decides whether the pod is evicted, awaited, left alone or blocked. The first rule that applies
/// decides.
pub(crate) fn classify(
    pod: &Pod,
    workloads: &Workloads,
    filters: &PodFilters,
    now: Timestamp,
) -> FilterResult {
    // The out-of-service taint deletes a pod whatever a flag or a label asks for.
    let may_stay = !filters.out_of_service || pod.spec.tolerates(&Taint::OUT_OF_SERVICE);
    let is_left_out = filters.only_pods.as_ref().is_some_and(|uids| !uids.contains(&pod.uid));
    if may_stay && (is_left_out || !selects(&filters.selector, pod)) {
        return FilterResult::Skip(SkipReason::NotSelected);
    }
    if may_stay && filters.is_long_terminating(pod, now) {
        return FilterResult::Skip(SkipReason::LongTerminating);
    }
    let is_overruled = |blocker| filters.overrules(blocker, pod, workloads);
    let daemon_set = daemon_set_owner(pod, workloads);
    if daemon_set == DaemonSetOwner::Present {
        return if filters.ignore_daemonsets || is_overruled(Blocker::DaemonSet) {
            FilterResult::Skip(SkipReason::DaemonSet)
        } else {
            FilterResult::Blocked(vec![Blocker::DaemonSet])
        };
    }
    if let Some(reason) = why_tied_to_node(pod) {
        return FilterResult::Skip(reason);
    }
    if may_stay && pod.labels.get(CLUSTER_API) == Some("skip") {
        return FilterResult::Skip(SkipReason::Marked);
    }
    if may_stay && pod.is_active() && filters.awaits_completion(pod, workloads) {
        return FilterResult::Wait;
    }

    let mut overruled = Vec::new();
    let mut standing = Vec::new();
    for blocker in blockers(pod, daemon_set, filters, now) {
        if is_overruled(blocker) {
            overruled.push(blocker);
        } else {
            standing.push(blocker);
        }
    }
    if standing.is_empty() {
        FilterResult::Evict(overruled)
    } else {
        FilterResult::Blocked(standing)
    }
}

fn daemon_set_owner(pod: &Pod, workloads: &Workloads) -> DaemonSetOwner {
    let Some(owner) = pod.controller.as_deref() else { return DaemonSetOwner::None };
    if pod.is_finished() || pod.node_binding() != Some(NodeBinding::DaemonSet) {
        return DaemonSetOwner::None;
    }
    match workloads.get(&pod.namespace, owner) {
        Lookup::Gone => DaemonSetOwner::Deleted,
        _ => DaemonSetOwner::Present,
    }
}

/// Why evicting a pod that is no DaemonSet's would not move it, if that is so.
fn why_tied_to_node(pod: &Pod) -> Option<SkipReason> {
    if pod.node_binding() == Some(NodeBinding::Mirror) {
        Some(SkipReason::Mirror)
    } else if pod.is_finished() {
        None
    } else if operators::role(pod) == Role::OfPod {
        Some(SkipReason::OfPod)
    } else if is_recreated_on_node(pod) {
        Some(SkipReason::PerNode)
    } else {
        None
    }
}

/// The objections to evicting the pod that none of kubectl's flags has lifted.
fn blockers(
    pod: &Pod,
    daemon_set: DaemonSetOwner,
    filters: &PodFilters,
    now: Timestamp,
) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    if pod.is_finished() {
        return blockers;
    }
    if daemon_set == DaemonSetOwner::Deleted && !filters.force {
        blockers.push(Blocker::Orphan);
    }
    let has_empty_dir = pod.spec.volumes.iter().any(|volume| volume.empty_dir.is_some());
    if has_empty_dir && !filters.delete_emptydir_data {
        blockers.push(Blocker::EmptyDir);
    }
    // A detached pod has no controller, but its Deployment has been asked for a replacement.
    if pod.controller.is_none() && pod.detached().is_none() && !filters.force {
        blockers.push(Blocker::Unmanaged);
    }
    if is_protected(pod, now) {
        blockers.push(Blocker::Protected);
    }
    blockers
}

/// Whether a selector of the user's matches the pod's labels as they were before a surge.
fn selects(selector: &Selector, pod: &Pod) -> bool {
    let Some(detached) = pod.detached() else { return selector.matches(&pod.labels) };
    let mut labels = (*pod.labels).clone();
    labels.insert(HASH, detached.hash);
    selector.matches(&labels)
}

/// Whether the pod's controller would put it straight back on the cordoned node, as OpenKruise's
/// DaemonSet does.
fn is_recreated_on_node(pod: &Pod) -> bool {
    if operators::role(pod) == Role::PutBack {
        return true;
    }
    pod.node_binding() == Some(NodeBinding::CustomController) && !operators::runs_once(pod)
}

/// Whether [`DO_NOT_DISRUPT`] protects the pod now. Its value is `true`, or a duration that counts
/// from the pod's start.
fn is_protected(pod: &Pod, now: Timestamp) -> bool {
    let Some(value) = pod.annotations.get(DO_NOT_DISRUPT) else { return false };
    if !pod.is_active() {
        return false;
    }
    if value == "true" {
        return true;
    }
    let Ok(protected_for) = duration::parse(value) else { return false };
    pod.started
        .is_none_or(|start| now.duration_since(start).as_secs_f64() < protected_for.as_secs_f64())
}

impl SkipReason {
    /// The words for the plan and the JSON report.
    pub fn reason(self) -> &'static str {
        match self {
            Self::NotSelected => "not matched by --pod-selector",
            Self::LongTerminating => "terminating for longer than --skip-wait-for-delete-timeout",
            Self::DaemonSet => "managed by a DaemonSet",
            Self::Mirror => "mirror of a static pod",
            Self::PerNode => "one of a controller's pods on each node",
            Self::OfPod => "goes with the pod that owns it",
            Self::Marked => "labelled cluster.x-k8s.io/drain=skip",
        }
    }
}

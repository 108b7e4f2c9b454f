//! Which pods leave a node: kubectl's filters in kubectl's order, and the ecosystem's markers.

mod blocker;
#[cfg(test)]
mod tests;

use std::time::Duration;

use jiff::Timestamp;

use super::exceptions::Scope;
use crate::drain::operators::{self, Role};
use crate::drain::options::{Completion, Options};
use crate::drain::snapshot::record::HASH;
use crate::drain::snapshot::{Lookup, NodeBinding, Pod, Taint, WorkloadRef, Workloads};
use crate::k8s::{ObjectRef, Selector, duration};
pub use blocker::{Blocker, DO_NOT_DISRUPT};

pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const CLUSTER_API: &str = "cluster.x-k8s.io/drain";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FilterResult {
    /// With the objections that `--allow` overruled.
    Evict(Vec<Blocker>),
    /// It is to finish first.
    Wait,
    Skip(SkipReason),
    Blocked(Vec<Blocker>),
}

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
    completion: Completion,
    skip_terminating_after: Option<Duration>,
    /// Where each blocker stands, in the order of the enum.
    blockers: [Scope; 5],
}

impl PodFilters {
    pub fn new(options: &Options) -> Self {
        use Blocker::{DaemonSet, EmptyDir, Orphan, Protected, Unmanaged};
        Self {
            force: options.force,
            out_of_service: options.out_of_service,
            ignore_daemonsets: options.ignore_daemonsets,
            delete_emptydir_data: options.delete_emptydir_data,
            selector: options.pod_selector.clone(),
            completion: options.completion.clone(),
            skip_terminating_after: options.skip_terminating_after,
            blockers: [DaemonSet, Orphan, EmptyDir, Unmanaged, Protected]
                .map(|blocker| Scope::unless_allowed(blocker.id(), &options.policy)),
        }
    }

    /// Whether `--wait-for-completion` asks to await the pod.
    fn awaits(&self, pod: &Pod, workloads: &Workloads) -> bool {
        match &self.completion {
            Completion::Marked => false,
            Completion::RunOnce => operators::will_finish(pod, workloads),
            Completion::Matching(selector) => selects(selector, pod),
        }
    }

    fn overrules(&self, blocker: Blocker, pod: &Pod, workloads: &Workloads) -> bool {
        matches!(self.blockers[blocker as usize], Scope::Nothing)
            || self.exception(blocker, pod, workloads).is_some()
    }

    /// The pod or its workload, if `--allow` overrules the blocker for it by name.
    pub fn exception(
        &self,
        blocker: Blocker,
        pod: &Pod,
        workloads: &Workloads,
    ) -> Option<ObjectRef> {
        let scope = &self.blockers[blocker as usize];
        if !matches!(scope, Scope::AllBut(exceptions) if !exceptions.is_empty()) {
            return None;
        }
        let objects = [pod.object(), WorkloadRef::of(pod, workloads).object()];
        objects.into_iter().find(|object| !scope.covers(object))
    }
}

pub fn classify(
    pod: &Pod,
    workloads: &Workloads,
    filters: &PodFilters,
    now: Timestamp,
) -> FilterResult {
    // The out-of-service taint deletes a pod whatever a flag or a label asks for.
    let may_stay = !filters.out_of_service || pod.spec.tolerates(&Taint::OUT_OF_SERVICE);
    if may_stay && !selects(&filters.selector, pod) {
        return FilterResult::Skip(SkipReason::NotSelected);
    }
    if let (Some(deletion), Some(limit)) = (pod.deletion, filters.skip_terminating_after)
        && may_stay
        && now.duration_since(deletion).as_secs_f64() > limit.as_secs_f64()
    {
        return FilterResult::Skip(SkipReason::LongTerminating);
    }
    let allowed = |blocker| filters.overrules(blocker, pod, workloads);
    let running = !pod.is_finished();
    let daemon_set = (pod.controller.as_deref())
        .filter(|_| running && pod.node_binding() == Some(NodeBinding::DaemonSet))
        .map(|owner| workloads.get(&pod.namespace, owner));
    let orphan = matches!(daemon_set, Some(Lookup::Gone));
    if daemon_set.is_some() && !orphan {
        return if filters.ignore_daemonsets || allowed(Blocker::DaemonSet) {
            FilterResult::Skip(SkipReason::DaemonSet)
        } else {
            FilterResult::Blocked(vec![Blocker::DaemonSet])
        };
    }
    if pod.node_binding() == Some(NodeBinding::Mirror) {
        return FilterResult::Skip(SkipReason::Mirror);
    }
    if running && operators::role(pod) == Role::OfPod {
        return FilterResult::Skip(SkipReason::OfPod);
    }
    if running && is_put_back(pod) {
        return FilterResult::Skip(SkipReason::PerNode);
    }
    let marker = pod.labels.get(CLUSTER_API);
    if may_stay && marker == Some("skip") {
        return FilterResult::Skip(SkipReason::Marked);
    }
    let finishes_first = marker == Some("wait-completed")
        || pod.annotations.get(SAFE_TO_EVICT) == Some("on-completion")
        || filters.awaits(pod, workloads);
    if may_stay && finishes_first && pod.is_active() {
        return FilterResult::Wait;
    }

    let has_empty_dir = pod.spec.volumes.iter().any(|volume| volume.empty_dir.is_some());
    // A detached pod's Deployment has already been asked for a replacement.
    let unmanaged = pod.controller.is_none() && pod.detached().is_none();
    let blockers = [
        (Blocker::Orphan, orphan && !filters.force),
        (Blocker::EmptyDir, has_empty_dir && !filters.delete_emptydir_data),
        (Blocker::Unmanaged, unmanaged && !filters.force),
        (Blocker::Protected, is_protected(pod, now)),
    ];
    let (overruled, standing): (Vec<_>, Vec<_>) = (blockers.into_iter())
        .filter_map(|(blocker, raised)| (raised && running).then_some(blocker))
        .partition(|blocker| allowed(*blocker));
    if standing.is_empty() {
        FilterResult::Evict(overruled)
    } else {
        FilterResult::Blocked(standing)
    }
}

/// Whether a selector of the user's matches the pod's labels as they were before a surge.
fn selects(selector: &Selector, pod: &Pod) -> bool {
    let Some(detached) = pod.detached() else { return selector.matches(&pod.labels) };
    let mut labels = (*pod.labels).clone();
    labels.insert(HASH, detached.hash);
    selector.matches(&labels)
}

/// A controller such as OpenKruise's DaemonSet puts its pod straight back on a cordoned node.
fn is_put_back(pod: &Pod) -> bool {
    if operators::role(pod) == Role::PutBack {
        return true;
    }
    pod.node_binding() == Some(NodeBinding::CustomController) && !operators::runs_once(pod)
}

/// The marker is `true`, or how long the pod is protected from its start.
fn is_protected(pod: &Pod, now: Timestamp) -> bool {
    let lasts = |limit: Duration| {
        pod.started
            .is_none_or(|start| now.duration_since(start).as_secs_f64() < limit.as_secs_f64())
    };
    let marker = pod.annotations.get(DO_NOT_DISRUPT).filter(|_| pod.is_active());
    marker.is_some_and(|value| value == "true" || duration::parse(value).is_ok_and(lasts))
}

impl SkipReason {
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

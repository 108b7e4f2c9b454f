//! A pod's status, and what it says of a pod that is not ready or does not go.
//!
//! A withdrawn pod is marked not ready, and then settles: it runs on until the proxies have dropped
//! it.

use std::time::Duration;

use jiff::Timestamp;

use super::record::WITHDRAWN;
use super::{Condition, Phase, Pod, PodSpec, Resources, Snapshot};
use crate::k8s::{Str, duration};

objects! {
    /// A pod's status as the API writes it.
    pub(super) struct WirePodStatus {
        pub phase: Phase,
        pub start_time: Option<Timestamp>,
        pub nominated_node_name: Str,
        pub extended_resource_claim_status: ExtendedResourceClaim,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        /// The state of a resize. Since 1.33 the condition `PodResizePending` has the state.
        resize: Str,
    }

    /// The extended resources that a pod got by dynamic resource allocation.
    pub(super) struct ExtendedResourceClaim {
        pub request_mappings: Vec<RequestMapping>,
    }

    /// One extended resource that a device serves.
    pub(super) struct RequestMapping {
        pub resource_name: Str,
    }

    struct ContainerStatus {
        name: Str,
        resources: Option<Resources>,
        state: ContainerState,
    }

    struct ContainerState {
        waiting: Waiting,
    }

    struct Waiting {
        reason: Str,
    }
}

/// Why a pod is not ready, and since when.
#[derive(Clone, Debug)]
pub struct NotReady {
    /// `Unschedulable`, or one of the kubelet's reasons. `None` for a pod that may just be
    /// starting.
    pub failure: Option<&'static str>,
    pub since: Option<Timestamp>,
    /// Whether a drain has marked the pod not ready. The kubelet will mark it ready again.
    pub is_withdrawn: bool,
}

/// The reason in the `PodScheduled` condition of a pod that no node takes.
pub(crate) const UNSCHEDULABLE: &str = "Unschedulable";

/// The reasons of a waiting container that say that the kubelet has tried to start it, and failed.
const CONTAINER_FAILURES: [&str; 8] = [
    "CrashLoopBackOff",
    "ImagePullBackOff",
    "ErrImagePull",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
    "RunContainerError",
];

/// A state that has lasted this long is taken to be permanent. A new node joins sooner, and a
/// rollout's default deadline is shorter.
const LONG: Duration = Duration::from_secs(15 * 60);

impl WirePodStatus {
    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses.iter().chain(&self.init_container_statuses)
    }

    fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    pub(crate) fn ready_since(&self) -> Option<Timestamp> {
        let ready = self.condition("Ready").filter(|ready| ready.status == "True")?;
        Some(ready.last_transition_time.unwrap_or_default())
    }

    /// Why the pod is not ready, unless it is ready or has finished.
    pub(crate) fn not_ready(&self, created: Option<Timestamp>) -> Option<NotReady> {
        if self.ready_since().is_some() || matches!(self.phase, Phase::Succeeded | Phase::Failed) {
            return None;
        }
        let unschedulable =
            self.condition("PodScheduled").filter(|scheduled| scheduled.reason == UNSCHEDULABLE);
        let failure =
            if unschedulable.is_some() { Some(UNSCHEDULABLE) } else { self.container_failure() };
        let condition = unschedulable.or(self.condition("Ready"));
        Some(NotReady {
            failure,
            since: condition.and_then(|condition| condition.last_transition_time).or(created),
            is_withdrawn: condition.is_some_and(|condition| condition.reason == WITHDRAWN),
        })
    }

    fn container_failure(&self) -> Option<&'static str> {
        CONTAINER_FAILURES.into_iter().find(|reason| {
            self.containers().any(|container| container.state.waiting.reason == *reason)
        })
    }

    /// Sets the requests to what the scheduler counts during a resize: the larger of what was asked
    /// and what was given, or just what was given if the resize is infeasible.
    pub(crate) fn apply_resize(&self, spec: &mut PodSpec) {
        let is_infeasible = self.resize == "Infeasible"
            || self
                .condition("PodResizePending")
                .is_some_and(|pending| pending.reason == "Infeasible");
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            let status = self.containers().find(|status| status.name == container.name);
            match status.and_then(|status| status.resources.as_ref()) {
                Some(given) if is_infeasible => {
                    container.resources.requests = given.requests.clone()
                }
                Some(given) => container.resources.requests.raise_to(&given.requests),
                None => {}
            }
        }
    }
}

impl Pod {
    /// Why the pod has failed to start, in the scheduler's or the kubelet's word.
    pub fn failure(&self) -> Option<&'static str> {
        self.not_ready.as_ref()?.failure
    }

    /// Whether the pod is unready only because a drain has taken it out of its Services.
    pub fn is_withdrawn(&self) -> bool {
        self.is_active() && self.not_ready.as_ref().is_some_and(|not_ready| not_ready.is_withdrawn)
    }
}

impl Snapshot {
    /// The time since a moment, in whole minutes or hours, if that is at least [`LONG`].
    fn long_ago(&self, time: Timestamp) -> Option<Duration> {
        let age = Duration::try_from(self.taken.duration_since(time)).ok()?;
        if age < LONG {
            return None;
        }
        let unit = if age.as_secs() < 2 * 3600 { 60 } else { 3600 };
        Some(Duration::from_secs(age.as_secs() / unit * unit))
    }

    /// How long the pod has run, if that is at least 15 minutes.
    pub fn long_run(&self, pod: &Pod) -> Option<Duration> {
        if pod.phase == Phase::Pending {
            return None;
        }
        self.long_ago(pod.started?)
    }

    /// Whether the pod has not been ready for at least 15 minutes.
    pub fn is_long_unready(&self, pod: &Pod) -> bool {
        pod.not_ready.as_ref().and_then(|not_ready| self.long_ago(not_ready.since?)).is_some()
    }

    /// Describes why a pod has long not been ready, as in "has been unschedulable for 3h". It is
    /// `None` for any other pod.
    pub fn lasting_failure(&self, pod: &Pod) -> Option<String> {
        let NotReady { failure, since, .. } = pod.not_ready.as_deref()?;
        let age = duration::format(self.long_ago((*since)?)?);
        Some(match *failure {
            Some(UNSCHEDULABLE) => format!("has been unschedulable for {age}"),
            Some(reason) => format!("has not been ready for {age} ({reason})"),
            None => format!("has not been ready for {age}"),
        })
    }

    /// How long a terminating pod has outlived its grace period, if that is at least 15 minutes.
    pub fn stuck_terminating(&self, pod: &Pod) -> Option<Duration> {
        self.long_ago(pod.deletion?)
    }

    /// Whether the pod's requests count against its node. Those of a terminating pod do not, since
    /// a replacement can wait for that room, unless the pod is stuck or its grace period is far
    /// from over.
    pub fn occupies_node(&self, pod: &Pod) -> bool {
        let is_far = |end| self.taken.duration_since(end).unsigned_abs() >= LONG;
        !pod.is_finished() && pod.deletion.is_none_or(is_far)
    }
}

//! A pod's status, and what it says of a pod that is not ready or does not go.

use std::time::Duration;

use jiff::Timestamp;

use super::record::WITHDRAWN;
use super::{Condition, Phase, Pod, PodSpec, Resources, Snapshot};
use crate::k8s::{Str, duration};

objects! {
    pub(super) struct WirePodStatus {
        pub phase: Phase,
        pub start_time: Option<Timestamp>,
        pub nominated_node_name: Str,
        pub extended_resource_claim_status: ExtendedResourceClaim,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        /// Before 1.33, in place of a condition.
        resize: Str,
    }

    pub(super) struct ExtendedResourceClaim {
        pub request_mappings: Vec<RequestMapping>,
    }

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
    /// `Unschedulable`, or one of the kubelet's reasons. `None` for a pod that may just be starting.
    pub failure: Option<&'static str>,
    pub since: Option<Timestamp>,
    /// A drain has marked it so, and the kubelet will set it back.
    pub is_withdrawn: bool,
}

pub const UNSCHEDULABLE: &str = "Unschedulable";

/// The reasons for a waiting container that mean it has been tried, and has failed.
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

/// What has not changed in this time is taken to stay as it is. It is longer than a new node takes
/// to join, and than a rollout's default deadline.
const LONG: Duration = Duration::from_secs(15 * 60);

impl WirePodStatus {
    fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.container_statuses.iter().chain(&self.init_container_statuses)
    }

    fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn ready_since(&self) -> Option<Timestamp> {
        let ready = self.condition("Ready").filter(|ready| ready.status == "True")?;
        Some(ready.last_transition_time.unwrap_or_default())
    }

    pub fn not_ready(&self, created: Option<Timestamp>) -> Option<NotReady> {
        if self.ready_since().is_some() || matches!(self.phase, Phase::Succeeded | Phase::Failed) {
            return None;
        }
        let unschedulable = self.condition("PodScheduled").filter(|it| it.reason == UNSCHEDULABLE);
        let is_reported =
            |reason: &&str| self.containers().any(|it| it.state.waiting.reason == *reason);
        let condition = unschedulable.or(self.condition("Ready"));
        Some(NotReady {
            failure: (unschedulable.map(|_| UNSCHEDULABLE))
                .or(CONTAINER_FAILURES.into_iter().find(is_reported)),
            since: condition.and_then(|it| it.last_transition_time).or(created),
            is_withdrawn: condition.is_some_and(|it| it.reason == WITHDRAWN),
        })
    }

    /// During a resize the scheduler counts the larger of what was asked and what was given, or
    /// just the latter if the resize is infeasible.
    pub fn apply_resize(&self, spec: &mut PodSpec) {
        let is_infeasible = self.resize == "Infeasible"
            || self.condition("PodResizePending").is_some_and(|it| it.reason == "Infeasible");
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
    /// Why it has failed to start, in the scheduler's or the kubelet's word.
    pub fn failure(&self) -> Option<&'static str> {
        self.not_ready.as_ref()?.failure
    }

    /// Whether it would be ready, but that a drain has taken it out of its Services.
    pub fn is_withdrawn(&self) -> bool {
        self.is_active() && self.not_ready.as_ref().is_some_and(|it| it.is_withdrawn)
    }
}

impl Snapshot {
    /// How long ago that was, in whole minutes or hours, if it was long ago.
    fn long_ago(&self, time: Timestamp) -> Option<Duration> {
        let age = Duration::try_from(self.taken.duration_since(time)).ok()?;
        let unit = if age.as_secs() < 2 * 3600 { 60 } else { 3600 };
        (age >= LONG).then(|| Duration::from_secs(age.as_secs() / unit * unit))
    }

    /// How long the pod has run, if that is long.
    pub fn long_run(&self, pod: &Pod) -> Option<Duration> {
        if pod.phase == Phase::Pending {
            return None;
        }
        self.long_ago(pod.started?)
    }

    pub fn is_long_unready(&self, pod: &Pod) -> bool {
        pod.not_ready.as_ref().and_then(|it| self.long_ago(it.since?)).is_some()
    }

    /// For a pod that has long not been ready, a phrase such as "has been unschedulable for 3h".
    pub fn lasting_failure(&self, pod: &Pod) -> Option<String> {
        let NotReady { failure, since, .. } = pod.not_ready.as_deref()?;
        let age = duration::format(self.long_ago((*since)?)?);
        Some(match *failure {
            Some(UNSCHEDULABLE) => format!("has been unschedulable for {age}"),
            Some(reason) => format!("has not been ready for {age} ({reason})"),
            None => format!("has not been ready for {age}"),
        })
    }

    /// How long a terminating pod has outlived its grace period, if that is long.
    pub fn stuck_terminating(&self, pod: &Pod) -> Option<Duration> {
        self.long_ago(pod.deletion?)
    }

    /// Whether the pod keeps its share of its node. A terminating pod does not, unless it is stuck
    /// or has long to go: a replacement waits for its room, and then gets it.
    pub fn occupies_node(&self, pod: &Pod) -> bool {
        let is_far = |end| self.taken.duration_since(end).unsigned_abs() >= LONG;
        !pod.is_finished() && pod.deletion.is_none_or(is_far)
    }
}

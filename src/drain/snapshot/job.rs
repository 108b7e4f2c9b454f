//! How a Job counts a pod that a drain removes, as the Job controller would.

use serde_json::Value;

use super::{Pod, WireWorkload};

/// On a pod of an Indexed Job: how often its index has failed before.
pub(crate) const INDEX_FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";

/// The exit codes of a container that SIGKILL or SIGTERM ends.
const SIGNAL_EXIT_CODES: [u64; 2] = [137, 143];

const DEFAULT_BACKOFF_LIMIT: u32 = 6;

/// What decides whether a Job survives the loss of some pods.
#[derive(Clone, Debug)]
pub struct Retries {
    /// For a pod with the condition `DisruptionTarget`, which an eviction sets.
    on_eviction: FailureAction,
    /// For a pod that is deleted, and so lacks that condition.
    on_deletion: FailureAction,
    /// How many more pods may fail. `None` for any number.
    left: Option<u32>,
    /// The Job's `backoffLimitPerIndex`.
    per_index: Option<u32>,
}

/// What a `podFailurePolicy` makes of a failed pod, the mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum FailureAction {
    Ignore,
    Count,
    Fail,
}

/// The setting by which a Job fails and is not retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobFailure {
    PodFailurePolicy,
    BackoffLimit { left: u32 },
    BackoffLimitPerIndex,
}

impl Retries {
    pub fn of(job: &WireWorkload) -> Self {
        let spec = &job.spec;
        // With a limit for each index, `backoffLimit` has no default.
        let limit = match spec.backoff_limit_per_index {
            Some(_) => spec.backoff_limit,
            None => spec.backoff_limit.or(Some(DEFAULT_BACKOFF_LIMIT)),
        };
        let failed = job.status.as_ref().map_or(0, |status| {
            status.failed.saturating_add(status.uncounted_terminated_pods.failed.len() as u32)
        });
        let policy = spec.pod_failure_policy.as_ref().unwrap_or(&Value::Null);
        Self {
            on_eviction: worst_action_on_signal(policy, Some("DisruptionTarget")),
            on_deletion: worst_action_on_signal(policy, None),
            left: limit.map(|limit| limit.saturating_sub(failed)),
            per_index: spec.backoff_limit_per_index,
        }
    }

    /// The setting that fails the Job if these pods are evicted.
    pub fn after_evicting(&self, pods: &[&Pod]) -> Option<JobFailure> {
        self.failure_after(self.on_eviction, pods)
    }

    /// The setting that fails the Job if these pods are deleted without an eviction.
    pub fn after_deleting(&self, pods: &[&Pod]) -> Option<JobFailure> {
        self.failure_after(self.on_deletion, pods)
    }

    fn failure_after(&self, action: FailureAction, pods: &[&Pod]) -> Option<JobFailure> {
        if pods.is_empty() || action == FailureAction::Ignore {
            return None;
        }
        if action == FailureAction::Fail {
            return Some(JobFailure::PodFailurePolicy);
        }
        if let Some(left) = self.left
            && pods.len() > left as usize
        {
            return Some(JobFailure::BackoffLimit { left });
        }
        let limit = self.per_index?;
        let is_last_try = pods.iter().any(|pod| index_failures(pod) >= limit);
        is_last_try.then_some(JobFailure::BackoffLimitPerIndex)
    }
}

fn index_failures(pod: &Pod) -> u32 {
    pod.annotations.get(INDEX_FAILURES).and_then(|count| count.parse().ok()).unwrap_or(0)
}

/// What a `podFailurePolicy` does with a pod that has this condition and is ended by a signal. The
/// first rule that matches decides. Which signal ends the containers cannot be known, so the worse
/// outcome counts.
fn worst_action_on_signal(policy: &Value, condition: Option<&str>) -> FailureAction {
    let action = |exit_code: u64| {
        let rule = array(&policy["rules"]).iter().find(|rule| matches(rule, condition, exit_code));
        match rule.and_then(|rule| rule["action"].as_str()) {
            Some("Ignore") => FailureAction::Ignore,
            Some("FailJob" | "FailIndex") => FailureAction::Fail,
            _ => FailureAction::Count,
        }
    };
    let [killed, terminated] = SIGNAL_EXIT_CODES.map(action);
    killed.max(terminated)
}

/// Whether a rule of a `podFailurePolicy` matches a pod with this condition and exit code.
fn matches(rule: &Value, condition: Option<&str>, exit_code: u64) -> bool {
    let is_listed = array(&rule["onExitCodes"]["values"]).contains(&exit_code.into());
    match rule["onExitCodes"]["operator"].as_str() {
        Some("In") => is_listed,
        Some("NotIn") => !is_listed,
        _ => array(&rule["onPodConditions"]).iter().any(|pattern| {
            condition.is_some_and(|condition| pattern["type"] == condition)
                && pattern["status"].as_str().unwrap_or("True") == "True"
        }),
    }
}

fn array(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

//! What a drain protects, given its mode, its time limits and `--allow`.
//!
//! A surge starts a pod's replacement before the pod is evicted. A withdrawn pod is marked not
//! ready, and then settles: it runs on until the proxies have dropped it.

use std::time::Duration;

use super::exceptions::Exceptions;
use super::filters::{Blocker, PodFilters};
use crate::drain::ids;
use crate::drain::options::{Mode, Options, Surging};
use crate::drain::snapshot::WorkloadRef;
use crate::k8s::ObjectRef;

/// The protections that are in force in one drain. Nothing else in the drain reads `--allow` in order
/// to choose an action.
#[derive(Clone, Debug)]
pub struct Guards {
    pub mode: Mode,
    pub surging: Surging,
    pub filters: PodFilters,
    /// How long a pod is out of its Services before its eviction. With zero, no pod is withdrawn.
    pub settle: Duration,
    /// Whether a flag asked for settling, which `--timeout` then never cuts short.
    is_settle_asked: bool,
    timeout: Option<Duration>,
    ready_timeout: Duration,
    may_lose_last_replica: Exceptions,
    may_lack_replacements: Exceptions,
    may_keep_volumes: Exceptions,
    may_return_to_node: Exceptions,
    may_skip_surge: Exceptions,
    may_fail_job: Exceptions,
}

impl Guards {
    pub fn new(options: &Options, proxy_sync_period: Duration) -> Self {
        let allowed = |id| Exceptions::allowed(id, &options.policy);
        let allowed_or_best_effort = |id| match options.mode {
            Mode::BestEffort => Exceptions::All,
            Mode::Ordinary => allowed(id),
        };
        let blocker_exceptions = Blocker::ALL.map(|blocker| allowed(blocker.id()));
        Self {
            mode: options.mode,
            filters: PodFilters::new(options, blocker_exceptions),
            surging: options.surging(),
            settle: options.settle(proxy_sync_period),
            is_settle_asked: options.asks_to_settle(),
            timeout: options.timeout,
            ready_timeout: options.ready_timeout,
            may_lose_last_replica: allowed_or_best_effort(ids::LAST_REPLICA),
            may_lack_replacements: allowed_or_best_effort(ids::REPLACEMENT_NOT_READY),
            may_keep_volumes: allowed_or_best_effort(ids::VOLUME_ATTACHED),
            may_return_to_node: allowed(ids::POD_RETURNS),
            may_skip_surge: allowed(ids::SURGE_BLOCKED),
            may_fail_job: allowed_or_best_effort(ids::JOB_FAILS),
        }
    }

    /// How many ready pods the workload keeps at all times. `expected` is how many it has or is
    /// about to have, and `quorum` how many it needs in order to work at all.
    pub fn min_ready(&self, workload: &WorkloadRef, expected: usize, quorum: usize) -> usize {
        if self.may_lose_last_replica.include(&workload.object()) {
            return 0;
        }
        let has_several_replicas = workload.replica_controller().is_some() && expected > 1;
        if has_several_replicas { quorum.max(1) } else { quorum }
    }

    /// Whether a node counts as drained only once the workload's replacements are ready.
    pub fn awaits_replacements(&self, workload: &WorkloadRef) -> bool {
        workload.replica_controller().is_some()
            && !self.may_lack_replacements.include(&workload.object())
    }

    /// Whether an eviction that would fail this Job for good is withheld.
    pub fn protects_job(&self, job: &WorkloadRef) -> bool {
        !self.may_fail_job.include(&job.object())
    }

    /// Whether the node counts as drained only once its volumes have detached.
    pub fn awaits_volumes(&self, node: &ObjectRef) -> bool {
        !self.may_keep_volumes.include(node)
    }

    /// Whether the drain fails if a replacement of this workload lands on a cordoned node.
    pub fn refuses_returning_pods(&self, workload: &WorkloadRef) -> bool {
        !self.may_return_to_node.include(&workload.object())
    }

    /// Whether the workload may be surged at all. A user who accepts the loss of its last replica, or
    /// a replacement that never comes, does not wait for a surge that they did not ask for.
    pub fn may_surge(&self, workload: &WorkloadRef) -> bool {
        match self.surging {
            Surging::Off => false,
            Surging::ByDefault => {
                self.awaits_replacements(workload)
                    && !self.may_lose_last_replica.include(&workload.object())
            }
            Surging::Asked => true,
        }
    }

    /// Whether `--timeout` has room for a surge that nobody asked for, given how long the new pod
    /// takes to start and the old one to stop. A surge does one after the other, and an eviction both
    /// at once. Where even the eviction would time out, giving up the surge gains nothing.
    pub fn has_time_to_surge(&self, startup: Duration, stop: Duration) -> bool {
        let Some(timeout) = self.timeout else { return true };
        let surge_fits = startup.saturating_add(stop) < timeout;
        let eviction_fits = startup.max(stop) < timeout;
        surge_fits || !eviction_fits
    }

    /// How long a surge's replacement must have been ready, given its `minReadySeconds`. A surge that
    /// nobody asked for spends at most half of its time limit on that.
    pub fn min_ready_time(&self, min_ready_seconds: Duration) -> Duration {
        if self.surging == Surging::Asked {
            return min_ready_seconds;
        }
        let limit = self.ready_timeout.min(self.timeout.unwrap_or(Duration::MAX));
        min_ready_seconds.min(limit / 2)
    }

    /// Whether this many pods can settle one after another in what is left of `--timeout`. Settling
    /// that nobody asked for gets half of that time at most, so that the drain still finishes.
    pub fn has_time_to_settle(&self, time_left: Option<Duration>, pods: u32) -> bool {
        self.is_settle_asked
            || time_left.is_none_or(|left| self.settle.saturating_mul(pods) <= left / 2)
    }

    /// Whether the drain stops if something prevents the workload's surge.
    pub fn requires_surge(&self, workload: &WorkloadRef) -> bool {
        !self.may_skip_surge.include(&workload.object())
    }
}

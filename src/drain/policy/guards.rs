//! What a drain protects, given its mode and `--allow`.

use std::time::Duration;

use super::exceptions::Scope;
use super::filters::PodFilters;
use crate::drain::ids;
use crate::drain::options::{Mode, Options, Surging};
use crate::drain::snapshot::WorkloadRef;
use crate::k8s::ObjectRef;

/// Nothing else in the drain reads `--allow` in order to choose an action.
#[derive(Clone, Debug)]
pub struct Guards {
    pub mode: Mode,
    pub surging: Surging,
    pub filters: PodFilters,
    /// How long a pod is out of its Services before its eviction. Zero means no such step.
    pub settle: Duration,
    is_settle_asked: bool,
    timeout: Option<Duration>,
    ready_timeout: Duration,
    hold_last_replica: Scope,
    await_replacements: Scope,
    await_volumes: Scope,
    refuse_returning_pods: Scope,
    require_surge: Scope,
    protect_jobs: Scope,
}

impl Guards {
    pub fn new(options: &Options, proxy_sync_period: Duration) -> Self {
        let unless_allowed = |id| Scope::unless_allowed(id, &options.policy);
        let unless_best_effort = |id| match options.mode {
            Mode::BestEffort => Scope::Nothing,
            Mode::Ordinary => unless_allowed(id),
        };
        Self {
            mode: options.mode,
            filters: PodFilters::new(options),
            surging: options.surging(),
            settle: options.settle(proxy_sync_period),
            is_settle_asked: options.asks_to_settle(),
            timeout: options.timeout,
            ready_timeout: options.ready_timeout,
            hold_last_replica: unless_best_effort(ids::LAST_REPLICA),
            await_replacements: unless_best_effort(ids::REPLACEMENT_NOT_READY),
            await_volumes: unless_best_effort(ids::VOLUME_ATTACHED),
            refuse_returning_pods: unless_allowed(ids::POD_RETURNS),
            require_surge: unless_allowed(ids::SURGE_BLOCKED),
            protect_jobs: unless_best_effort(ids::JOB_FAILS),
        }
    }

    /// How many ready pods the workload keeps at all times. `expected` is how many it has or is
    /// about to have, and `quorum` how many it needs in order to work at all.
    pub fn min_ready(&self, workload: &WorkloadRef, expected: usize, quorum: usize) -> usize {
        if !self.hold_last_replica.covers(&workload.object()) {
            return 0;
        }
        quorum.max(usize::from(workload.replica_controller().is_some() && expected > 1))
    }

    pub fn awaits_replacements(&self, workload: &WorkloadRef) -> bool {
        workload.replica_controller().is_some()
            && self.await_replacements.covers(&workload.object())
    }

    /// Whether an eviction that would fail this Job for good is withheld.
    pub fn protects_job(&self, job: &WorkloadRef) -> bool {
        self.protect_jobs.covers(&job.object())
    }

    pub fn awaits_volumes(&self, node: &ObjectRef) -> bool {
        self.await_volumes.covers(node)
    }

    pub fn refuses_returning_pods(&self, workload: &WorkloadRef) -> bool {
        self.refuse_returning_pods.covers(&workload.object())
    }

    /// Whether the workload may be surged at all. Whoever accepts its loss, or a replacement that
    /// never comes, does not wait for a surge that they did not ask for.
    pub fn may_surge(&self, workload: &WorkloadRef) -> bool {
        match self.surging {
            Surging::Off => false,
            Surging::ByDefault => {
                self.awaits_replacements(workload)
                    && self.hold_last_replica.covers(&workload.object())
            }
            Surging::Asked => true,
        }
    }

    /// Whether `--timeout` has room for a surge that nobody asked for. In a surge the old pod stops only
    /// once the new one has started, whereas after an eviction the two happen at once.
    pub fn has_time_to_surge(&self, startup: Duration, stop: Duration) -> bool {
        self.timeout
            .is_none_or(|limit| startup.saturating_add(stop) < limit || startup.max(stop) >= limit)
    }

    /// How long a surge's replacement must have been ready, given its `minReadySeconds`. A surge that
    /// nobody asked for spends at most half of its limit on that.
    pub fn min_ready_time(&self, min_ready_seconds: Duration) -> Duration {
        if self.surging == Surging::Asked {
            return min_ready_seconds;
        }
        let limit = self.timeout.map_or(self.ready_timeout, |limit| limit.min(self.ready_timeout));
        min_ready_seconds.min(limit / 2)
    }

    /// Whether this many pods can settle one after another in what is left of `--timeout`. Settling
    /// that nobody asked for gets half of it at most, so that the drain still finishes in time.
    pub fn has_time_to_settle(&self, time_left: Option<Duration>, pods: u32) -> bool {
        self.is_settle_asked
            || time_left.is_none_or(|left| self.settle.saturating_mul(pods) <= left / 2)
    }

    /// Whether a surge that something prevents stops the drain.
    pub fn requires_surge(&self, workload: &WorkloadRef) -> bool {
        self.require_surge.covers(&workload.object())
    }
}

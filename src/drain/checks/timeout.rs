//! Waits that are sure to add up to more than `--timeout` or `--ready-timeout`.
//!
//! Only what a manifest promises is counted: the initial delays of probes, preStop sleeps and
//! a surge's `minReadySeconds`. So is a settle time that a flag asks for, which is never cut short.
//!
//! A surge starts a pod's replacement before the pod is evicted. A withdrawn pod is marked not
//! ready, and then settles: it runs on until the proxies have dropped it. A node's turn is its
//! position in the order of the drain. A node's pods leave in waves, one after another. A workload
//! is awaited if the drain ends only once its replacements are ready.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::CheckContext;
use super::found::Findings;
use super::termination::pre_stop_sleep;
use crate::drain::ids;
use crate::drain::options::{Mode, Options};
use crate::drain::plan::{Planner, PodPlan, WorkloadPlan};
use crate::drain::policy::Wave;
use crate::drain::snapshot::{Controller, KindFields};
use crate::k8s::{Str, duration};
use crate::report::{Finding, Severity};
use crate::words;

/// The least time that each step in the move of one pod takes.
struct StepTimes {
    /// From the creation of the replacement until it counts as ready.
    startup: Duration,
    /// From the pod's withdrawal from its Services until its eviction.
    settle: Duration,
    /// From the eviction until the pod is gone.
    stop: Duration,
}

/// The least time in which a batch of pods leaves and is replaced. A batch is the ready pods that
/// one workload has in one wave of one node.
struct BatchTime<'p, 'a> {
    workload: &'p WorkloadPlan<'a>,
    pods: usize,
    /// How many times in a row the drain waits for replacements.
    rounds: u32,
    steps: StepTimes,
    until_last_eviction: Duration,
    total: Duration,
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let CheckContext { planner, plan, .. } = *context;
    let options = planner.options;
    let mut findings = Findings::default();
    if options.mode == Mode::BestEffort || options.out_of_service {
        return findings;
    }
    let withdrawn = plan.simulation.withdrawn();
    // For each node by its turn, the slowest batch of each wave.
    let mut slowest: BTreeMap<usize, BTreeMap<Wave, BatchTime<'_, '_>>> = BTreeMap::new();
    for workload in &plan.workloads {
        if !planner.guards.awaits_replacements(&workload.workload_ref) {
            continue;
        }
        let mut slow_start = None;
        for ((turn, wave), pods) in batches(workload) {
            let Some(batch) = BatchTime::new(planner, workload, &pods, &withdrawn) else {
                continue;
            };
            slow_start = slow_start.or_else(|| outlasts_ready_timeout(&batch, options));
            let waves = slowest.entry(turn).or_default();
            if waves.get(&wave).is_none_or(|so_far| so_far.total < batch.total) {
                waves.insert(wave, batch);
            }
        }
        findings.add_all(slow_start);
    }
    let Some(timeout) = options.timeout else { return findings };
    let for_each_node = slowest.into_iter().filter_map(|(turn, waves)| {
        let waves: Vec<BatchTime<'_, '_>> = waves.into_values().collect();
        outlasts_timeout(&plan.nodes[turn].metadata.name, &waves, timeout)
    });
    findings.add_all(for_each_node.min_by_key(|finding| finding.severity));
    findings
}

/// The workload's ready pods whose replacements are awaited, by their node's turn and their wave.
fn batches<'p, 'a>(
    workload: &'p WorkloadPlan<'a>,
) -> BTreeMap<(usize, Wave), Vec<&'p PodPlan<'a>>> {
    let mut batches: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pod_plan in &workload.pods {
        if pod_plan.pod.is_ready() && pod_plan.replacement.is_some() && !pod_plan.lacks_room() {
            batches.entry((pod_plan.turn, pod_plan.wave)).or_default().push(pod_plan);
        }
    }
    batches
}

impl StepTimes {
    /// The times of the batch's fastest pod. `withdrawn` has the UIDs of the pods that settle.
    fn new(
        planner: &Planner<'_>,
        pods: &[&PodPlan<'_>],
        withdrawn: &FxHashSet<&Str>,
    ) -> Option<Self> {
        let replacements = pods.iter().filter_map(|pod_plan| pod_plan.replacement.as_ref());
        let startup = replacements.map(|replacement| replacement.spec.startup_seconds()).min()?;
        let settles = planner.options.asks_to_settle()
            && pods.iter().all(|pod_plan| withdrawn.contains(&pod_plan.pod.uid));
        Some(Self {
            startup: Duration::from_secs(startup),
            settle: if settles { planner.guards.settle } else { Duration::ZERO },
            stop: pods
                .iter()
                .map(|pod_plan| pre_stop_sleep(pod_plan.pod, planner.options))
                .min()?,
        })
    }
}

impl<'p, 'a> BatchTime<'p, 'a> {
    fn new(
        planner: &Planner<'a>,
        workload: &'p WorkloadPlan<'a>,
        pods: &[&PodPlan<'a>],
        withdrawn: &FxHashSet<&Str>,
    ) -> Option<Self> {
        let mut steps = StepTimes::new(planner, pods, withdrawn)?;
        let is_surged = pods.iter().all(|pod_plan| workload.surges(pod_plan.pod));
        if is_surged && let Some(controller) = workload.controller {
            let min_ready = Duration::from_secs(controller.min_ready_seconds.into());
            steps.startup = steps.startup.saturating_add(planner.guards.min_ready_time(min_ready));
        }
        let StepTimes { startup, settle, stop } = steps;

        // These are the length of one round, and the times before and after the eviction in the last.
        let (round, before_eviction, after_eviction) = if is_surged {
            // A surge evicts a pod only once its replacement is ready.
            (startup.saturating_add(settle), startup.saturating_add(settle), stop)
        } else if workload.workload_ref.is(Controller::StatefulSet) {
            // A StatefulSet creates a pod only once the old one of that name has gone.
            let until_replaced = stop.saturating_add(startup);
            (until_replaced.saturating_add(settle), settle, until_replaced)
        } else {
            // A Deployment's replacement may start while the old pod settles.
            (startup, settle, startup.saturating_sub(settle).max(stop))
        };
        // A surge has no spare replica, and so takes one pod in each round.
        let spare = workload.ready_replicas().saturating_sub(workload.fewest_ready);
        let mut rounds = pods.len().div_ceil(spare.max(1)) as u32;
        let until_last_eviction = round.saturating_mul(rounds - 1).saturating_add(before_eviction);
        let mut total = until_last_eviction.saturating_add(after_eviction);

        // An ordered StatefulSet starts one replacement at a time, however many pods were evicted.
        let detail = workload.controller.map(|controller| &controller.detail);
        if matches!(detail, Some(KindFields::StatefulSet { ordered: true, .. })) {
            rounds = pods.len() as u32;
            total = total.max(startup.saturating_mul(rounds));
        }
        Some(Self { workload, pods: pods.len(), rounds, steps, until_last_eviction, total })
    }
}

fn outlasts_ready_timeout(batch: &BatchTime<'_, '_>, options: &Options) -> Option<Finding> {
    if batch.steps.startup < options.ready_timeout {
        return None;
    }
    let message = format!(
        "A replacement cannot be ready for {}, and --ready-timeout is {}.",
        duration::format(batch.steps.startup),
        duration::format(options.ready_timeout)
    );
    let finding = Finding::new(ids::TIMEOUT_TOO_SHORT, Severity::Warning, message);
    Some(finding.on(batch.workload.workload_ref.object()).hint("Raise --ready-timeout."))
}

/// Returns a finding if the node's waves together take longer than `timeout`. `waves` has the
/// slowest batch of each of the node's waves, in their order.
fn outlasts_timeout(node: &str, waves: &[BatchTime<'_, '_>], timeout: Duration) -> Option<Finding> {
    let total =
        waves.iter().map(|batch| batch.total).fold(Duration::ZERO, Duration::saturating_add);
    // A single preStop sleep that is too long has a finding of its own.
    if total < timeout || waves.iter().any(|batch| batch.steps.stop >= timeout) {
        return None;
    }
    let last = waves.last()?;
    let until_last_eviction = total - last.total + last.until_last_eviction;
    let (severity, outcome) = if until_last_eviction >= timeout {
        (Severity::Error, "would stop halfway")
    } else {
        (Severity::Warning, "would stop before the last replacement is ready")
    };
    let slowest = waves.iter().max_by_key(|batch| batch.total)?;
    let time = duration::format(slowest.total);
    let of_slowest = if slowest.rounds == 1 {
        format!("Moving it takes at least {time}")
    } else {
        let pods = words::count(slowest.pods, "pod");
        format!("Its {pods} move in {} rounds, which take {time}", slowest.rounds)
    };
    let message = format!(
        "The drain {outcome}: {node} takes at least {}, and --timeout is {}. {of_slowest}.",
        duration::format(total),
        duration::format(timeout)
    );
    let finding = Finding::new(ids::TIMEOUT_TOO_SHORT, severity, message);
    Some(finding.on(slowest.workload.workload_ref.object()).hint("Raise --timeout."))
}

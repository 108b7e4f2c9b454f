//! Waits that are sure to add up to more than their limit.
//!
//! Only what a manifest promises is counted: the initial delays of probes, preStop sleeps and
//! a surge's `minReadySeconds`. So is a settle time that a flag asks for, which is never cut short.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::CheckContext;
use super::termination::pre_stop_sleep;
use crate::drain::ids;
use crate::drain::options::{Mode, Options};
use crate::drain::plan::{Planner, PodPlan, WorkloadPlan};
use crate::drain::policy::Wave;
use crate::drain::snapshot::{Controller, KindFields};
use crate::k8s::{Str, duration};
use crate::report::{Finding, Severity};
use crate::words;

/// The least time in which the ready pods of one workload leave one node and are replaced.
struct Pace<'p, 'a> {
    workload_plan: &'p WorkloadPlan<'a>,
    pods: usize,
    /// How many times in a row the drain waits for replacements.
    rounds: u32,
    /// The time that a replacement takes to get ready.
    startup: Duration,
    /// The time that a pod takes to stop.
    stop: Duration,
    until_last_eviction: Duration,
    total: Duration,
}

impl<'p, 'a> Pace<'p, 'a> {
    fn new(
        workload_plan: &'p WorkloadPlan<'a>,
        pods: &[&PodPlan<'a>],
        context: &CheckContext<'_, 'a>,
        withdrawn: &FxHashSet<&Str>,
    ) -> Option<Self> {
        let Planner { options, guards, .. } = context.planner;
        let replacements = pods.iter().filter_map(|pod_plan| pod_plan.replacement.as_ref());
        let seconds = replacements.map(|replacement| replacement.spec.startup_seconds()).min()?;
        let mut startup = Duration::from_secs(seconds);
        let is_surged = pods.iter().all(|pod_plan| workload_plan.surges(pod_plan.pod));
        if let (true, Some(workload)) = (is_surged, workload_plan.workload) {
            let asked = Duration::from_secs(workload.min_ready_seconds.into());
            startup = startup.saturating_add(guards.min_ready_time(asked));
        }
        let settles = options.asks_to_settle()
            && pods.iter().all(|pod_plan| withdrawn.contains(&pod_plan.pod.uid));
        let settle = if settles { guards.settle } else { Duration::ZERO };
        let stop = pods.iter().map(|pod_plan| pre_stop_sleep(pod_plan.pod, options)).min()?;
        // A surge spares no pod, and takes one at a time.
        let spare = workload_plan.ready_replicas().saturating_sub(workload_plan.fewest_ready);
        let mut rounds = pods.len().div_ceil(spare.max(1)) as u32;
        // A StatefulSet creates a pod only once the old one of that name has gone.
        let is_named = workload_plan.workload_ref.is(Controller::StatefulSet);
        let until_replaced = if is_named { startup.saturating_add(stop) } else { startup };
        // A surge evicts a pod only once it is replaced. Otherwise a Deployment's replacement may start
        // while its pod settles.
        let (round, before_eviction, after_eviction) = if is_surged {
            (startup.saturating_add(settle), startup.saturating_add(settle), stop)
        } else if is_named {
            (until_replaced.saturating_add(settle), settle, until_replaced)
        } else {
            (until_replaced, settle, until_replaced.saturating_sub(settle).max(stop))
        };
        let until_last_eviction = round.saturating_mul(rounds - 1).saturating_add(before_eviction);
        let mut total = until_last_eviction.saturating_add(after_eviction);
        let detail = workload_plan.workload.map(|workload| &workload.detail);
        if matches!(detail, Some(KindFields::StatefulSet { ordered: true, .. })) {
            rounds = pods.len() as u32;
            total = total.max(startup.saturating_mul(rounds));
        }
        let pods = pods.len();
        Some(Self { workload_plan, pods, rounds, startup, stop, until_last_eviction, total })
    }
}

pub(super) fn check(context: &mut CheckContext<'_, '_>) {
    let options = context.planner.options;
    if options.mode == Mode::BestEffort || options.out_of_service {
        return;
    }
    let withdrawn = context.plan.simulation.withdrawn();
    // For each node, the slowest workload of each wave.
    let mut nodes: BTreeMap<usize, BTreeMap<Wave, Pace<'_, '_>>> = BTreeMap::new();
    for workload_plan in &context.plan.workloads {
        if !context.planner.guards.awaits_replacements(&workload_plan.workload_ref) {
            continue;
        }
        let mut batches: BTreeMap<(usize, Wave), Vec<&PodPlan<'_>>> = BTreeMap::new();
        for pod_plan in &workload_plan.pods {
            if pod_plan.pod.is_ready() && pod_plan.replacement.is_some() && !pod_plan.lacks_room() {
                batches.entry((pod_plan.turn, pod_plan.wave)).or_default().push(pod_plan);
            }
        }
        let mut slow_start = None;
        for ((turn, wave), pods) in batches {
            let Some(pace) = Pace::new(workload_plan, &pods, context, &withdrawn) else { continue };
            slow_start = slow_start.or_else(|| outlasts_ready_timeout(&pace, options));
            let waves = nodes.entry(turn).or_default();
            if waves.get(&wave).is_none_or(|slowest| slowest.total < pace.total) {
                waves.insert(wave, pace);
            }
        }
        context.findings.extend(slow_start);
    }
    let Some(timeout) = options.timeout else { return };
    let findings = nodes.into_iter().filter_map(|(turn, waves)| {
        let node = &context.plan.nodes[turn].metadata.name;
        outlasts_timeout(node, &Vec::from_iter(waves.into_values()), timeout)
    });
    let worst = findings.min_by_key(|finding| finding.severity);
    context.findings.extend(worst);
}

fn outlasts_ready_timeout(pace: &Pace<'_, '_>, options: &Options) -> Option<Finding> {
    if pace.startup < options.ready_timeout {
        return None;
    }
    let message = format!(
        "A replacement cannot be ready for {}, and --ready-timeout is {}.",
        duration::format(pace.startup),
        duration::format(options.ready_timeout)
    );
    let finding = Finding::new(ids::TIMEOUT_TOO_SHORT, Severity::Warning, message);
    Some(finding.on(pace.workload_plan.workload_ref.object()).hint("Raise --ready-timeout."))
}

/// `waves` has the slowest workload of each of the node's waves, in their order.
fn outlasts_timeout(node: &str, waves: &[Pace<'_, '_>], timeout: Duration) -> Option<Finding> {
    let total = waves.iter().map(|pace| pace.total).fold(Duration::ZERO, Duration::saturating_add);
    // A single sleep that is too long has a finding of its own.
    if total < timeout || waves.iter().any(|pace| pace.stop >= timeout) {
        return None;
    }
    let last = waves.last()?;
    let last_eviction = total - last.total + last.until_last_eviction;
    let (severity, outcome) = if last_eviction >= timeout {
        (Severity::Error, "would stop halfway")
    } else {
        (Severity::Warning, "would stop before the last replacement is ready")
    };
    let slowest = waves.iter().max_by_key(|pace| pace.total)?;
    let own = match slowest.rounds {
        1 => format!("Moving it takes at least {}", duration::format(slowest.total)),
        rounds => format!(
            "Its {} move in {rounds} rounds, which take {}",
            words::count(slowest.pods, "pod"),
            duration::format(slowest.total)
        ),
    };
    let message = format!(
        "The drain {outcome}: {node} takes at least {}, and --timeout is {}. {own}.",
        duration::format(total),
        duration::format(timeout)
    );
    let finding = Finding::new(ids::TIMEOUT_TOO_SHORT, severity, message);
    Some(finding.on(slowest.workload_plan.workload_ref.object()).hint("Raise --timeout."))
}

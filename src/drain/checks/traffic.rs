//! Requests that are lost although the drain takes pods out of their Services first. These are notes,
//! and only for a drain that takes that step.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::termination::DEFAULT_GRACE;
use super::{CheckContext, change};
use crate::drain::ids::traffic as ids;
use crate::drain::plan::WorkloadPlan;
use crate::drain::snapshot::{Pod, Service, Workload, WorkloadRef};
use crate::k8s::{FieldPath, ObjectRef, Str, duration};
use crate::report::{Finding, Fix, Severity};
use crate::words;

/// Longer than a balancer with the usual health checks takes to drop a target.
const HOOK_SECONDS: u64 = 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    LastEndpoint,
    NotReadyAddresses,
    NoReadinessProbe,
    /// A balancer sends to the pod, or to its node, until a health check fails.
    NoPreStopHook,
    ClientsOnNode,
    NoTime,
}

/// What one cause concerns.
#[derive(Default)]
struct Affected<'p> {
    workloads: BTreeMap<&'p WorkloadRef, Option<&'p Workload>>,
    /// By namespace and name.
    services: BTreeSet<(&'p Str, &'p Str)>,
}

pub(super) fn check(context: &mut CheckContext<'_, '_>) {
    let CheckContext { cluster, planner, plan, .. } = *context;
    if planner.guards.settle.is_zero() {
        return;
    }
    let withdrawn = plan.simulation.withdrawn();
    let mut by_cause: BTreeMap<Cause, Affected<'_>> = BTreeMap::new();
    for workload in &plan.workloads {
        for pod in workload.pods().filter(|pod| pod.is_ready()) {
            if let Err(gap) = cluster.services.within(&pod.namespace)
                && planner.options.asks_to_settle()
            {
                context.unchecked.gap("which pods to take out of their Services", gap);
            }
            for service in planner.services.selecting(pod) {
                let is_withdrawn = withdrawn.contains(&pod.uid);
                for cause in causes(context, workload, pod, service, is_withdrawn) {
                    let affected = by_cause.entry(cause).or_default();
                    affected.workloads.insert(&workload.workload_ref, workload.workload);
                    affected.services.insert((&pod.namespace, &service.metadata.name));
                }
            }
        }
    }
    for (cause, affected) in &by_cause {
        let finding = finding(context, *cause, affected);
        context.findings.push(finding);
    }
}

/// Why requests to this Service are lost when this pod leaves.
fn causes(
    context: &CheckContext<'_, '_>,
    workload: &WorkloadPlan<'_>,
    pod: &Pod,
    service: &Service,
    is_withdrawn: bool,
) -> Vec<Cause> {
    let CheckContext { planner, plan, .. } = *context;
    // The finding on a single replica says that it is down, and so all of this.
    if workload.has_gap() && !workload.surges(pod) {
        return Vec::new();
    }
    if service.spec.publish_not_ready_addresses {
        let is_for_peers =
            service.is_headless() && !planner.services.respecting_readiness(pod).is_empty();
        return if is_for_peers { Vec::new() } else { vec![Cause::NotReadyAddresses] };
    }
    let mut causes = Vec::new();
    let template = workload.workload.map(|found| &found.template);
    if !pod.spec.has_probe() && template.is_some_and(|template| !template.has_probe()) {
        causes.push(Cause::NoReadinessProbe);
    }
    let is_last_on_node = service.is_local() && !is_withdrawn;
    let is_balanced = planner.services.direct_balancers(pod) > 0
        || (is_last_on_node && service.is_external_local());
    if is_balanced && !pod.spec.has_pre_stop_hook() {
        causes.push(Cause::NoPreStopHook);
    }
    if is_last_on_node && service.is_internal_local() {
        causes.push(Cause::ClientsOnNode);
    }
    if is_withdrawn {
        return causes;
    }
    let services = planner.services.selecting(pod);
    let could_settle = planner.why_not_settled(pod, &plan.forbidden).is_none()
        && !services.iter().any(|other| other.is_local());
    let is_alone = planner.services.ready_endpoints(service, None) <= 1 && !workload.surges(pod);
    if !is_alone && could_settle && !has_time(context, pod) {
        causes.push(Cause::NoTime);
    } else if is_alone || could_settle {
        causes.push(Cause::LastEndpoint);
    }
    causes
}

/// Whether `--timeout` lets the pod settle in turn with all the others of its PDB.
fn has_time(context: &CheckContext<'_, '_>, pod: &Pod) -> bool {
    let pdb = context.plan.simulation.pdbs.iter().find(|outcome| outcome.pdb.covers(pod));
    let in_turn =
        pdb.map_or(1, |outcome| outcome.pods.iter().filter(|other| other.node == pod.node).count());
    let timeout = context.planner.options.timeout;
    context.planner.guards.has_time_to_settle(timeout, in_turn.try_into().unwrap_or(u32::MAX))
}

fn finding(context: &CheckContext<'_, '_>, cause: Cause, affected: &Affected<'_>) -> Finding {
    let services = affected.services.iter();
    let names =
        words::list(services.clone().map(|(namespace, name)| format!("{namespace}/{name}")));
    let workloads = words::list(affected.workloads.keys());
    let note = |id, message: String| Finding::new(id, Severity::Info, message);
    let finding = match cause {
        Cause::LastEndpoint => note(
            ids::LAST_ENDPOINT,
            format!(
                "Requests will be lost, as a Service has no other ready endpoint when these are evicted: {workloads}."
            ),
        )
        .hint("A second replica would take them over."),
        Cause::NotReadyAddresses => note(
            ids::NOT_READY_ADDRESSES,
            format!(
                "These Services have publishNotReadyAddresses, so they send requests to a pod until it is gone: {names}."
            ),
        )
        .hint("Send clients through a Service without it."),
        Cause::NoReadinessProbe => note(
            ids::NO_READINESS_PROBE,
            format!(
                "These have no readiness probe, so a replacement may get requests before it listens: {workloads}."
            ),
        )
        .hint("Give the container that serves a readinessProbe."),
        Cause::NoPreStopHook => note(
            ids::NO_PRE_STOP_HOOK,
            format!(
                "Requests will be lost unless these go on serving after SIGTERM, as their load balancer drops a pod only some seconds after its eviction: {workloads}."
            ),
        )
        .hint(format!(
            "A preStop sleep of {HOOK_SECONDS}s covers that time, from Kubernetes 1.30 on. Changing the template rolls the workload."
        ))
        .fix(affected.workloads.values().flatten().map(|workload| pre_stop_sleep(workload))),
        Cause::ClientsOnNode => note(
            ids::LOCAL_CLIENTS,
            format!(
                "These Services have internalTrafficPolicy: Local, so clients that stay on the node lose them: {names}."
            ),
        )
        .hint("A DaemonSet would keep a pod on the node throughout the drain."),
        Cause::NoTime => note(
            ids::NO_TIME_TO_SETTLE,
            format!(
                "Requests may be lost, as --timeout leaves too little time to take each pod of these out of its Services first: {workloads}."
            ),
        )
        .hint(format!(
            "Raise --timeout, or pass --settle={} to settle them all the same.",
            duration::format(context.planner.guards.settle)
        )),
    };
    let services = services.map(|(namespace, name)| ObjectRef::new("Service", namespace, name));
    finding.related(affected.workloads.keys().map(|workload| workload.object()).chain(services))
}

/// Gives each container the hook, and the pod as long to stop after it as it had before.
fn pre_stop_sleep(workload: &Workload) -> Fix {
    let spec = FieldPath::of("spec.template.spec");
    let mut edits = change(workload);
    for (index, container) in workload.template.containers.iter().enumerate() {
        let hook = spec.key("containers").named(index, &container.name).key("lifecycle");
        edits = edits.set(hook.key("preStop"), json!({"sleep": {"seconds": HOOK_SECONDS}}));
    }
    let grace =
        workload.template.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE.as_secs());
    let grace = grace.saturating_add(HOOK_SECONDS);
    Fix::Change(edits.set(spec.key("terminationGracePeriodSeconds"), grace))
}

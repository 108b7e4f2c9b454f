//! Requests that are lost although the drain settles pods. These findings are notes, and only for a
//! drain that takes that step.
//!
//! A withdrawn pod is marked not ready, and then settles: it runs on until the proxies have dropped
//! it. A surge starts a pod's replacement before the pod is evicted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;

use super::CheckContext;
use super::fixes::change_to;
use super::found::Findings;
use super::termination::DEFAULT_GRACE;
use crate::drain::ids::traffic as ids;
use crate::drain::plan::WorkloadPlan;
use crate::drain::snapshot::{Pod, Service, Workload, WorkloadRef};
use crate::k8s::{FieldPath, ObjectRef, duration};
use crate::report::{Finding, Fix, Severity};
use crate::words;

/// Longer than a load balancer with the usual health checks takes to drop a target.
const HOOK_SECONDS: u64 = 20;

/// Why requests to a Service are lost when a pod leaves.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RequestLoss {
    /// The Service has no other ready endpoint.
    LastEndpoint,
    /// The Service has `publishNotReadyAddresses`, so a pod that is not ready stays in it.
    NotReadyAddresses,
    /// The replacement gets requests before it listens.
    NoReadinessProbe,
    /// A load balancer sends to the pod, or to its node, until a health check fails.
    NoPreStopHook,
    /// Clients on the node reach only that node's endpoints.
    ClientsOnNode,
    /// `--timeout` leaves no time to settle the pod.
    NoTime,
}

/// The workloads and Services that lose requests in one way.
#[derive(Default)]
struct Affected<'p> {
    workloads: BTreeMap<&'p WorkloadRef, Option<&'p Workload>>,
    services: BTreeSet<ObjectRef>,
}

/// A ready pod that leaves one of its Services.
struct Endpoint<'p, 'a> {
    workload: &'p WorkloadPlan<'a>,
    pod: &'p Pod,
    service: &'p Service,
    /// Whether the plan settles the pod.
    is_withdrawn: bool,
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let CheckContext { cluster, planner, plan, .. } = *context;
    let mut findings = Findings::default();
    if planner.guards.settle.is_zero() {
        return findings;
    }
    let withdrawn = plan.simulation.withdrawn();
    let mut by_loss: BTreeMap<RequestLoss, Affected<'_>> = BTreeMap::new();
    for workload in &plan.workloads {
        for pod in workload.pods().filter(|pod| pod.is_ready()) {
            if let Err(gap) = cluster.services.within(&pod.namespace)
                && planner.options.asks_to_settle()
            {
                findings.unchecked.gap("which pods to take out of their Services", gap);
            }
            let is_withdrawn = withdrawn.contains(&pod.uid);
            for service in planner.services.selecting(pod) {
                for loss in losses(context, &Endpoint { workload, pod, service, is_withdrawn }) {
                    let affected = by_loss.entry(loss).or_default();
                    affected.workloads.insert(&workload.workload_ref, workload.controller);
                    let name = &service.metadata.name;
                    affected.services.insert(ObjectRef::new("Service", &pod.namespace, name));
                }
            }
        }
    }
    for (loss, affected) in by_loss {
        findings.add(note_on(loss, affected, planner.guards.settle));
    }
    findings
}

/// Returns every way in which the Service loses requests when the pod leaves.
fn losses(context: &CheckContext<'_, '_>, endpoint: &Endpoint<'_, '_>) -> Vec<RequestLoss> {
    let Endpoint { workload, pod, service, is_withdrawn } = *endpoint;
    let services = &context.planner.services;
    // The finding on a single replica already says that the workload is down.
    if workload.has_downtime() && !workload.surges(pod) {
        return Vec::new();
    }
    if service.spec.publish_not_ready_addresses {
        // A headless Service beside an ordinary one is for the pods to find each other.
        let is_for_peers = service.is_headless() && !services.respecting_readiness(pod).is_empty();
        return if is_for_peers { Vec::new() } else { vec![RequestLoss::NotReadyAddresses] };
    }
    let mut losses = Vec::new();
    let template_lacks_probe = workload.controller.is_some_and(|found| !found.template.has_probe());
    if template_lacks_probe && !pod.spec.has_probe() {
        losses.push(RequestLoss::NoReadinessProbe);
    }
    // Under a Local traffic policy, the plan settles every pod but the last of its node.
    let is_last_on_node = service.is_local() && !is_withdrawn;
    // A direct balancer sends to pod IPs and not through kube-proxy, so settling does not reach it.
    // Like the balancer of a Local Service, it drops a target only when its health checks fail.
    let is_dropped_late =
        services.direct_balancers(pod) > 0 || (is_last_on_node && service.is_external_local());
    if is_dropped_late && !pod.spec.has_pre_stop_hook() {
        losses.push(RequestLoss::NoPreStopHook);
    }
    if is_last_on_node && service.is_internal_local() {
        losses.push(RequestLoss::ClientsOnNode);
    }
    if !is_withdrawn {
        losses.extend(loss_from_not_settling(context, endpoint));
    }
    losses
}

/// Returns how the Service loses requests because the plan evicts this pod without settling it.
///
/// The policy skips a pod that could settle for one of two reasons: no other endpoint is ready to take
/// its requests, or `--timeout` leaves no time. Any other reason has a finding of its own.
fn loss_from_not_settling(
    context: &CheckContext<'_, '_>,
    endpoint: &Endpoint<'_, '_>,
) -> Option<RequestLoss> {
    let Endpoint { workload, pod, service, .. } = *endpoint;
    let CheckContext { planner, plan, .. } = *context;
    if planner.services.ready_endpoints(service, None) <= 1 && !workload.surges(pod) {
        return Some(RequestLoss::LastEndpoint);
    }
    // The caller has already judged the pods of Services with a Local traffic policy.
    let could_settle = planner.why_not_settled(pod, &plan.forbidden).is_none()
        && !planner.services.selecting(pod).iter().any(|service| service.is_local());
    if !could_settle {
        None
    } else if has_time_to_settle(context, pod) {
        Some(RequestLoss::LastEndpoint)
    } else {
        Some(RequestLoss::NoTime)
    }
}

/// Whether `--timeout` is long enough if the pods of this pod's PDB on its node settle one after
/// another, as they must where the PDB allows one disruption.
fn has_time_to_settle(context: &CheckContext<'_, '_>, pod: &Pod) -> bool {
    let pdb = context.plan.simulation.pdbs.iter().find(|outcome| outcome.pdb.covers(pod));
    let one_after_another =
        pdb.map_or(1, |outcome| outcome.pods.iter().filter(|other| other.node == pod.node).count());
    let timeout = context.planner.options.timeout;
    context
        .planner
        .guards
        .has_time_to_settle(timeout, one_after_another.try_into().unwrap_or(u32::MAX))
}

/// Returns the note on one way of losing requests. `settle` is the drain's settle time.
fn note_on(loss: RequestLoss, affected: Affected<'_>, settle: Duration) -> Finding {
    let services = words::list(affected.services.iter().map(ObjectRef::key));
    let workloads = words::list(affected.workloads.keys());
    let note = |id, message: String| Finding::new(id, Severity::Info, message);
    let finding = match loss {
        RequestLoss::LastEndpoint => {
            let message = format!(
                "Requests will be lost, as a Service has no other ready endpoint when these are \
                 evicted: {workloads}."
            );
            note(ids::LAST_ENDPOINT, message).hint("A second replica would take them over.")
        }
        RequestLoss::NotReadyAddresses => {
            let message = format!(
                "These Services have publishNotReadyAddresses, so they send requests to a pod until \
                 it is gone: {services}."
            );
            note(ids::NOT_READY_ADDRESSES, message)
                .hint("Send clients through a Service without it.")
        }
        RequestLoss::NoReadinessProbe => {
            let message = format!(
                "These have no readiness probe, so a replacement may get requests before it \
                 listens: {workloads}."
            );
            let hint = "Give the container that serves a readinessProbe.";
            note(ids::NO_READINESS_PROBE, message).hint(hint)
        }
        RequestLoss::NoPreStopHook => {
            let message = format!(
                "Requests will be lost unless these go on serving after SIGTERM, as their load \
                 balancer drops a pod only some seconds after its eviction: {workloads}."
            );
            let hint = format!(
                "A preStop sleep of {HOOK_SECONDS}s covers that time, from Kubernetes 1.30 on. \
                 Changing the template rolls the workload."
            );
            // In the middle of a rollout, the template may have the hook that the old pod lacks.
            let known = affected.workloads.values().flatten();
            let lacking = known.filter(|workload| !workload.template.has_pre_stop_hook());
            let fixes = lacking.map(|workload| add_pre_stop_sleep(workload));
            note(ids::NO_PRE_STOP_HOOK, message).hint(hint).fix(fixes)
        }
        RequestLoss::ClientsOnNode => {
            let message = format!(
                "These Services have internalTrafficPolicy: Local, so clients that stay on the node \
                 lose them: {services}."
            );
            let hint = "A DaemonSet would keep a pod on the node throughout the drain.";
            note(ids::LOCAL_CLIENTS, message).hint(hint)
        }
        RequestLoss::NoTime => {
            let message = format!(
                "Requests may be lost, as --timeout leaves too little time to take each pod of these \
                 out of its Services first: {workloads}."
            );
            let settle = duration::format(settle);
            let hint =
                format!("Raise --timeout, or pass --settle={settle} to settle them all the same.");
            note(ids::NO_TIME_TO_SETTLE, message).hint(hint)
        }
    };
    finding
        .related(affected.workloads.keys().map(|workload| workload.object()))
        .related(affected.services)
}

/// Returns the fix that adds a preStop sleep to each container. The sleep counts against the grace
/// period, so the fix lengthens that by as much.
fn add_pre_stop_sleep(workload: &Workload) -> Fix {
    let spec = FieldPath::of("spec.template.spec");
    let mut change = change_to(workload);
    for (index, container) in workload.template.containers.iter().enumerate() {
        let lifecycle = spec.key("containers").named(index, &container.name).key("lifecycle");
        change = change.set(lifecycle.key("preStop"), json!({"sleep": {"seconds": HOOK_SECONDS}}));
    }
    let grace =
        workload.template.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE.as_secs());
    let longer_grace = grace.saturating_add(HOOK_SECONDS);
    Fix::Change(change.set(spec.key("terminationGracePeriodSeconds"), longer_grace))
}

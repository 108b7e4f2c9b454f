//! Admission webhooks whose serving pods would all leave.
//!
//! A backend is the Service behind some webhooks, with its pods. A backend's replacement must pass
//! every fail-closed webhook that checks it. So a backend that checks its own pods never comes back,
//! and nor do backends that check each other's.
//!
//! A surge starts a pod's replacement before the pod is evicted.

use rustc_hash::{FxHashMap, FxHashSet};

use super::found::{Findings, Found};
use super::webhooks::{Call, likeliest_call};
use super::{CheckContext, Question};
use crate::drain::ids;
use crate::drain::plan::{PodPlan, Surge, WorkloadPlan};
use crate::drain::snapshot::{Backend, Interception, PodRequest, Snapshot};
use crate::k8s::{ObjectRef, Str};
use crate::report::{Finding, Severity};
use crate::words;

/// A backend whose serving pods are all evicted.
struct LeavingBackend<'p, 'a> {
    backend: &'p Backend<'a>,
    pods: Vec<EvictedPod<'p, 'a>>,
    /// Whether the drain keeps one of the pods until a replacement is ready.
    is_one_held: bool,
}

/// A pod that is evicted before its replacement is ready, with its workload.
#[derive(Clone, Copy)]
struct EvictedPod<'p, 'a> {
    workload: &'p WorkloadPlan<'a>,
    pod_plan: &'p PodPlan<'a>,
}

/// One step of a cycle of backends that need each other.
struct CycleStep<'a> {
    /// The index of a backend among those that leave.
    backend: usize,
    /// The call that this backend gets for the replacement of the backend before it in the cycle.
    call: Call<'a>,
}

/// A fail-closed webhook that is part of a deadlock.
pub(crate) struct DeadlockedWebhook<'a> {
    pub call: Call<'a>,
    /// The pods or workloads that serve it, as a sentence lists them.
    pub served_by: String,
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    let leaving = leaving_backends(context);
    let mut reported = FxHashSet::default();
    for (index, backend) in leaving.iter().enumerate() {
        if reported.contains(&index) {
            continue;
        }
        let cycle = find_cycle(context.cluster, &leaving, index, Interception::Certain)
            .or_else(|| find_cycle(context.cluster, &leaving, index, Interception::Possible));
        let Some(cycle) = cycle else {
            let finding = outage(backend, context.question);
            findings.add_all(finding.and_then(|finding| on_evicted_pods(finding, &backend.pods)));
            continue;
        };
        let mut pods = Vec::new();
        let mut webhooks = Vec::new();
        for CycleStep { backend, call } in cycle {
            reported.insert(backend);
            pods.extend(&leaving[backend].pods);
            webhooks.push(DeadlockedWebhook { call, served_by: leaving[backend].pod_names() });
        }
        findings.add_all(deadlock(&webhooks).and_then(|finding| on_evicted_pods(finding, &pods)));
    }
    findings
}

/// Adds the serving pods and their workloads to a finding on a webhook, and says how to keep one up.
fn on_evicted_pods(finding: Finding, pods: &[EvictedPod<'_, '_>]) -> Option<Found> {
    let workload = pods.first()?.workload;
    let hint = if workload.surge == Surge::Possible {
        "--surge starts its replacement first.".into()
    } else {
        format!("Run a replica of {} on another node first.", workload.workload_ref)
    };
    let finding = finding.related(pods.iter().map(|pod| pod.pod_plan.pod.object())).hint(hint);
    Some(Found::harming(finding, pods.iter().map(|pod| &pod.workload.workload_ref)))
}

fn leaving_backends<'p, 'a>(context: &CheckContext<'p, 'a>) -> Vec<LeavingBackend<'p, 'a>> {
    let CheckContext { planner, plan, .. } = *context;
    if planner.backends.iter().next().is_none() {
        return Vec::new();
    }
    let mut evicted: FxHashMap<&Str, EvictedPod<'p, 'a>> = FxHashMap::default();
    for workload in &plan.workloads {
        for pod_plan in workload.pods.iter().filter(|pod_plan| !workload.surges(pod_plan.pod)) {
            evicted.insert(&pod_plan.pod.uid, EvictedPod { workload, pod_plan });
        }
    }
    let mut leaving = Vec::new();
    for backend in planner.backends.iter() {
        // This is `None` as soon as one serving pod stays.
        let pods: Option<Vec<_>> =
            backend.serving().map(|pod| evicted.get(&pod.uid).copied()).collect();
        if let Some(pods) = pods
            && !pods.is_empty()
        {
            let is_one_held =
                pods.iter().any(|pod| pod.workload.replicas(&planner.guards).min_ready > 0);
            leaving.push(LeavingBackend { backend, pods, is_one_held });
        }
    }
    leaving
}

impl<'a> LeavingBackend<'_, 'a> {
    fn pod_names(&self) -> String {
        words::list(self.pods.iter().map(|pod| pod.pod_plan.pod.key()))
    }

    /// The call to this backend that would keep `other` from coming back, if it goes down and such a
    /// call is at least as certain as `certainty`.
    fn call_that_blocks(
        &self,
        other: &Self,
        cluster: &Snapshot,
        certainty: Interception,
    ) -> Option<Call<'a>> {
        if self.is_one_held {
            return None;
        }
        let mut calls = Vec::new();
        for EvictedPod { pod_plan, .. } in &other.pods {
            let Some(replacement) = &pod_plan.replacement else { continue };
            let namespace = &pod_plan.pod.namespace;
            // One replacement that needs no call is enough to bring the other backend back.
            let request = PodRequest::Create;
            calls.push(likeliest_call(
                cluster,
                self.backend,
                request,
                namespace,
                &replacement.labels,
            )?);
        }
        let least_certain = calls.into_iter().max_by_key(|call| call.interception)?;
        (least_certain.interception <= certainty).then_some(least_certain)
    }
}

/// Searches depth first for a chain of backends that leads from `start` back to it, in which each is
/// needed for the replacement of the one before. The cycle begins with `start`.
fn find_cycle<'a>(
    cluster: &Snapshot,
    leaving: &[LeavingBackend<'_, 'a>],
    start: usize,
    certainty: Interception,
) -> Option<Vec<CycleStep<'a>>> {
    let step = |from: usize, to: usize| {
        let call = leaving[to].call_that_blocks(&leaving[from], cluster, certainty)?;
        Some(CycleStep { backend: to, call })
    };
    let mut is_visited = vec![false; leaving.len()];
    is_visited[start] = true;
    let mut path: Vec<CycleStep<'a>> = Vec::new();
    loop {
        let from = path.last().map_or(start, |last| last.backend);
        if let Some(back_to_start) = step(from, start) {
            path.insert(0, back_to_start);
            return Some(path);
        }
        let mut unvisited = (0..leaving.len()).filter(|to| !is_visited[*to]);
        if let Some(next) = unvisited.find_map(|to| step(from, to)) {
            is_visited[next.backend] = true;
            path.push(next);
        } else {
            path.pop()?;
        }
    }
}

fn served_only_by(webhook: &str, servers: &str) -> String {
    format!("The webhook {webhook} is served only by {servers}.")
}

/// The finding on webhooks that check their own or each other's pods. It is on the first of them.
pub(crate) fn deadlock(webhooks: &[DeadlockedWebhook<'_>]) -> Option<Finding> {
    let (first, others) = webhooks.split_first()?;
    let calls = webhooks.iter().map(|webhook| &webhook.call);
    let least_certain = calls.max_by_key(|call| call.interception)?;
    let mut sentences: Vec<String> = webhooks
        .iter()
        .map(|webhook| served_only_by(&webhook.call.webhook.name, &webhook.served_by))
        .collect();
    let is_certain = least_certain.interception == Interception::Certain;
    sentences.push(if !is_certain {
        format!(
            "Once it is down, a fail-closed webhook may refuse the pods that would bring it back. {}",
            least_certain.why_uncertain()
        )
    } else if others.is_empty() {
        "It fails closed and checks its own pods, so once it is down no replacement can be \
         created, for it or for others."
            .into()
    } else {
        "They fail closed and check each other's pods, so once they are down none of them can be \
         replaced."
            .into()
    });
    let severity = if is_certain { Severity::Error } else { Severity::Unknown };
    let finding = Finding::new(ids::WEBHOOK_BACKEND, severity, sentences.join(" "));
    Some(finding.on(first.call.object()).related(others.iter().map(|other| other.call.object())))
}

/// The finding on a backend that is in no deadlock, by its strictest webhook.
fn outage(leaving: &LeavingBackend<'_, '_>, question: Question<'_>) -> Option<Finding> {
    let webhooks = leaving.backend.webhooks.iter();
    let (configuration, webhook) = webhooks.min_by_key(|(_, webhook)| !webhook.fails_closed())?;
    let (severity, consequence) = if !webhook.fails_closed() {
        if !question.wants_notes() {
            return None;
        }
        (Severity::Info, "It fails open, so requests pass unchecked while it is down.")
    } else if leaving.pods.iter().all(|pod| pod.pod_plan.replacement.is_none()) {
        let consequence = "It fails closed and nothing replaces its pods, so the requests that it \
            checks would be refused from then on.";
        (Severity::Error, consequence)
    } else if leaving.is_one_held {
        let consequence =
            "It fails closed. They leave last, and one is held until a replacement is ready.";
        (Severity::Warning, consequence)
    } else {
        let consequence = "It fails closed, so the requests that it checks are refused until its \
            replacement is ready. It leaves last.";
        (Severity::Warning, consequence)
    };
    let message = format!("{} {consequence}", served_only_by(&webhook.name, &leaving.pod_names()));
    let object = ObjectRef::new(&configuration.kind, "", &configuration.metadata.name);
    Some(Finding::new(ids::WEBHOOK_BACKEND, severity, message).on(object))
}

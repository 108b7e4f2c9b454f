//! Fail-closed admission webhooks that are down now, and so refuse an eviction or a replacement.

use super::CheckContext;
use super::found::{Findings, Found};
use crate::drain::ids;
use crate::drain::options::Removal;
use crate::drain::plan::{PodPlan, WorkloadPlan};
use crate::drain::snapshot::{
    Admission, Backend, Interception, PodRequest, Snapshot, Webhook, WebhookConfiguration,
};
use crate::k8s::{ObjectRef, Str, StringMap};
use crate::report::{Command, Finding, Severity};
use crate::words;

/// What this check could not check, where it cannot.
const SUBJECT: &str = "whether an admission webhook is down, or loses its backends";

/// A call that the server makes, or may make, to a fail-closed webhook for a request about a pod.
pub(crate) struct Call<'a> {
    /// How certain it is that the call is made.
    pub interception: Interception,
    pub configuration: &'a WebhookConfiguration,
    pub webhook: &'a Webhook,
}

/// One kind of the drain's requests, and the workloads for which it calls a given backend.
struct InterceptedRequests<'p, 'a> {
    request: PodRequest,
    /// The most certain of the calls.
    call: Call<'a>,
    workloads: Vec<&'p WorkloadPlan<'a>>,
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let CheckContext { cluster, planner, plan, .. } = *context;
    let mut findings = Findings::default();
    if let Err(gap) = &cluster.webhooks
        && !plan.workloads.is_empty()
    {
        findings.unchecked.gap(SUBJECT, gap);
    }
    let removal = match planner.options.removal {
        Removal::Evict => PodRequest::Evict,
        Removal::Delete => PodRequest::Delete,
    };
    for backend in planner.backends.iter().filter(|backend| backend.serving().next().is_none()) {
        let intercepted = [removal, PodRequest::Create]
            .into_iter()
            .filter_map(|request| intercepted_requests(context, backend, request))
            .min_by_key(|intercepted| intercepted.call.interception);
        if let Err(gap) = backend.service {
            // With its Service unread, any leaving pod of its namespace may be one of its pods.
            let mut namespaces =
                plan.workloads.iter().map(|workload| &workload.workload_ref.namespace);
            if intercepted.is_some() || namespaces.any(|namespace| namespace == backend.namespace) {
                findings.unchecked.gap(SUBJECT, gap);
            }
        } else if let Some(intercepted) = intercepted {
            findings.add(webhook_down(cluster, backend, &intercepted));
        }
    }
    findings
}

/// Of the backend's fail-closed webhooks, the one that is likeliest to be called for a request about
/// a pod with these labels.
pub(crate) fn likeliest_call<'a>(
    cluster: &Snapshot,
    backend: &Backend<'a>,
    request: PodRequest,
    namespace: &Str,
    labels: &StringMap,
) -> Option<Call<'a>> {
    let namespace_labels = cluster.namespace(namespace).ok().flatten().map(|meta| &meta.labels);
    let fail_closed = backend.webhooks.iter().filter(|(_, webhook)| webhook.fails_closed());
    let calls = fail_closed.map(|(configuration, webhook)| Call {
        interception: webhook.intercepts(request, namespace, namespace_labels, labels),
        configuration,
        webhook,
    });
    calls
        .filter(|call| call.interception != Interception::None)
        .min_by_key(|call| call.interception)
}

impl Call<'_> {
    /// The configuration that holds the webhook.
    pub(crate) fn object(&self) -> ObjectRef {
        ObjectRef::new(&self.configuration.kind, "", &self.configuration.metadata.name)
    }

    /// A sentence on why it is not known whether the call is made.
    pub(crate) fn why_uncertain(&self) -> &'static str {
        if self.webhook.match_conditions.is_empty() {
            "That depends on the namespace's labels, which could not be read."
        } else {
            "That depends on its matchConditions, which could not be evaluated."
        }
    }
}

/// Finds the drain's requests of one kind that call a webhook of the backend. It is `None` if none
/// does.
fn intercepted_requests<'p, 'a>(
    context: &CheckContext<'p, 'a>,
    backend: &Backend<'a>,
    request: PodRequest,
) -> Option<InterceptedRequests<'p, 'a>> {
    let mut calls = Vec::new();
    let mut workloads = Vec::new();
    for workload in &context.plan.workloads {
        let call = workload.pods.iter().find_map(|pod_plan| {
            let labels = labels_in_request(context, pod_plan, request)?;
            likeliest_call(context.cluster, backend, request, &pod_plan.pod.namespace, labels)
        });
        if let Some(call) = call {
            calls.push(call);
            workloads.push(workload);
        }
    }
    let call = calls.into_iter().min_by_key(|call| call.interception)?;
    Some(InterceptedRequests { request, call, workloads })
}

/// The labels of the pod that the request is about: the leaving pod, or its replacement. `None` if
/// no such request is made, or if a dry run has shown that it calls no webhook that is down.
fn labels_in_request<'p>(
    context: &CheckContext<'_, '_>,
    pod_plan: &'p PodPlan<'_>,
    request: PodRequest,
) -> Option<&'p StringMap> {
    if request != PodRequest::Create {
        return Some(&pod_plan.pod.labels);
    }
    let replacement = pod_plan.replacement.as_ref()?;
    match replacement.owner.and_then(|owner| context.dry_runs.admission(owner)) {
        Some(Admission::Admitted(_) | Admission::OverQuota(_)) => None,
        _ => Some(&replacement.labels),
    }
}

fn webhook_down(
    cluster: &Snapshot,
    backend: &Backend<'_>,
    intercepted: &InterceptedRequests<'_, '_>,
) -> Found {
    let InterceptedRequests { request, call, workloads } = intercepted;
    let is_starting =
        backend.pods.iter().any(|pod| pod.failure().is_none() && !cluster.is_long_unready(pod));
    let is_certain = call.interception == Interception::Certain;
    let severity = if !is_certain {
        Severity::Unknown
    } else if is_starting {
        Severity::Warning
    } else if *request == PodRequest::Create {
        workloads
            .iter()
            .map(|workload| workload.severity_of_loss())
            .min()
            .unwrap_or(Severity::Error)
    } else {
        Severity::Error
    };
    let requests = match request {
        PodRequest::Create => "replacements",
        PodRequest::Evict => "evictions",
        PodRequest::Delete => "deletions",
    };
    let harmed = || workloads.iter().map(|workload| &workload.workload_ref);
    let mut message = format!(
        "The webhook {} fails closed, and its Service {}/{} {}, so the server {} the {requests} of {}.",
        call.webhook.name,
        backend.namespace,
        backend.name,
        service_state(backend, is_starting),
        if is_certain { "refuses" } else { "may refuse" },
        words::list(harmed()),
    );
    if !is_certain {
        message += &format!(" {}", call.why_uncertain());
    }
    let finding = Finding::new(ids::WEBHOOK_DOWN, severity, message)
        .on(call.object())
        .related(harmed().map(|workload| workload.object()))
        .hint("Repair the webhook first, or remove it if it is left over. To see its pods:")
        .command(Command::kubectl(["get", "pods"]).namespace(backend.namespace));
    let prevents_creation = *request == PodRequest::Create && severity == Severity::Error;
    Found { prevents_creation, ..Found::harming(finding, harmed()) }
}

/// Says why the backend's Service does not answer. It reads after the Service's name.
fn service_state(backend: &Backend<'_>, is_starting: bool) -> String {
    if matches!(backend.service, Ok(None)) {
        "does not exist".into()
    } else if is_starting {
        "has no ready pod yet".into()
    } else if let Some(failure) = backend.pods.iter().find_map(|pod| pod.failure()) {
        format!("has no ready pod ({failure})")
    } else {
        "has no ready pod".into()
    }
}

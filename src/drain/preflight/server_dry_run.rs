//! The drain's own writes, sent as dry runs: cordons, detaches and evictions.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another.

use serde_json::json;

use super::is_rbac_denial;
use crate::cluster::{ApiError, Client, Request};
use crate::concurrent::{join_all, try_join_all};
use crate::drain::checks::Checked;
use crate::drain::ids;
use crate::drain::operators;
use crate::drain::options::DryRun;
use crate::drain::plan::{Plan, Planner, Surge, WorkloadPlan, surge};
use crate::drain::snapshot::{Node, OnEviction, OwnerKind, Pod, PodRequest, WorkloadRef};
use crate::drain::writes::eviction::{self, EvictionResponse, Precondition};
use crate::drain::writes::pod;
use crate::k8s::Kind;
use crate::report::{Finding, Severity};

/// A check of many nodes stops after this many evictions, as each goes through the cluster's webhooks.
const MOST_DRY_RUNS: usize = 500;
/// How the admission plugin OwnerReferencesPermissionEnforcement words its refusal.
const OWNER_REFERENCE_GUARD: &str = "cannot set an ownerRef on a resource you can't delete";
/// What is left unchecked where no eviction is sent.
const SUBJECT: &str = "that admission lets the evictions through";

/// What came of the dry runs of one plan's evictions.
#[derive(Default)]
pub(crate) struct EvictionDryRuns {
    pub findings: Vec<Finding>,
    sent: usize,
    /// Whether the caller may not evict some pod. That has a finding of its own, with the grant.
    is_forbidden: bool,
}

/// Dry-runs the evictions of node after node, while the caller may and they are not too many.
#[derive(Default)]
pub(crate) struct EvictionSampler {
    sent: usize,
    is_forbidden: bool,
}

/// Why the server would not let a pod be detached from its ReplicaSet.
pub(crate) enum DetachRefusal {
    /// The caller may not patch the pod.
    Forbidden,
    /// The caller may not delete the pod, and so may not change its owner references.
    OwnerReferences,
    /// Admission refuses, in these words.
    Denied(String),
}

/// An error for each of the plan's nodes that the server would not cordon.
pub(crate) async fn cordons(client: &Client, plan: &Plan<'_>) -> Vec<Finding> {
    let schedulable = plan.nodes.iter().filter(|node| !node.spec.unschedulable);
    let refusals = join_all(schedulable.map(|node| cordon_refusal(client, node))).await;
    refusals.into_iter().flatten().collect()
}

async fn cordon_refusal(client: &Client, node: &Node) -> Option<Finding> {
    let path = Kind::NODE.object_path("", &node.metadata.name);
    let cordon = Request::merge_patch(&path, &json!({"spec": {"unschedulable": true}}));
    let error = client.read(&cordon.dry_run()).await.err()?;
    let message = format!("The cordon would fail: {error}");
    let finding = Finding::new(ids::DRAIN_STOPPED, Severity::Error, message).on(node.object());
    Some(Finding { is_final: true, ..finding })
}

/// The planned surges whose detach the server refuses, and why.
pub(crate) async fn detaches(
    client: &Client,
    planner: &Planner<'_>,
    plan: &Plan<'_>,
) -> Result<Vec<(WorkloadRef, DetachRefusal)>, ApiError> {
    let surged = plan.workloads.iter().filter(|workload| workload.surge == Surge::Planned);
    let answers = surged.clone().map(|workload| detach_refusal(client, planner, workload));
    let mut refusals = Vec::new();
    for (workload, refusal) in surged.zip(try_join_all(answers).await?) {
        if let Some(refusal) = refusal {
            refusals.push((workload.workload_ref.clone(), refusal));
        }
    }
    Ok(refusals)
}

/// Tries one pod of the workload.
async fn detach_refusal(
    client: &Client,
    planner: &Planner<'_>,
    workload: &WorkloadPlan<'_>,
) -> Result<Option<DetachRefusal>, ApiError> {
    let request = workload.pods().find_map(|leaving| {
        let record = surge::record_for(leaving, &planner.cluster.workloads, workload.ready)?;
        Some(pod::detach(leaving, &record, planner.options))
    });
    let Some(request) = request else { return Ok(None) };
    match client.read(&request.dry_run()).await {
        Ok(_) => Ok(None),
        // The pod has changed since it was read. The drain reads it again before it writes.
        Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(None),
        Err(error) if is_rbac_denial(&error) => Ok(Some(DetachRefusal::Forbidden)),
        Err(ApiError::Refused(status)) if status.message.contains(OWNER_REFERENCE_GUARD) => {
            Ok(Some(DetachRefusal::OwnerReferences))
        }
        Err(ApiError::Refused(status)) if status.code != 401 => {
            Ok(Some(DetachRefusal::Denied(status.message)))
        }
        Err(error) => Err(error),
    }
}

/// What admission says to the plan's evictions, as at most one finding for each workload. One pod
/// speaks for its workload, unless a webhook may tell pods apart or `--dry-run=server` asks for all.
pub(crate) async fn evictions(
    client: &Client,
    planner: &Planner<'_>,
    plan: &Plan<'_>,
) -> EvictionDryRuns {
    let configurations = planner.cluster.webhooks.iter().flatten();
    let mut webhooks = configurations.flat_map(|configuration| &configuration.webhooks);
    let tries_each_pod = planner.options.dry_run == DryRun::Server
        || webhooks.any(|webhook| webhook.has_rule_for(PodRequest::Evict));
    let most_pods = if tries_each_pod { usize::MAX } else { 1 };
    let for_each_workload = plan
        .workloads
        .iter()
        .map(|workload| evictions_of_workload(client, planner, workload, most_pods));
    let mut all = EvictionDryRuns::default();
    for EvictionDryRuns { findings, sent, is_forbidden } in join_all(for_each_workload).await {
        all.findings.extend(findings.into_iter().min_by_key(|finding| finding.severity));
        all.sent += sent;
        all.is_forbidden |= is_forbidden;
    }
    all
}

async fn evictions_of_workload(
    client: &Client,
    planner: &Planner<'_>,
    workload: &WorkloadPlan<'_>,
    most_pods: usize,
) -> EvictionDryRuns {
    let options = planner.options;
    let mut dry_runs = EvictionDryRuns::default();
    let evicted = workload.pods().filter(|pod| pod.is_active() && !options.leaves_to_taint(pod));
    for pod in evicted.take(most_pods) {
        let request = eviction::request(pod, Precondition::Uid, options).dry_run();
        let response = EvictionResponse::from(client.send(&request).await);
        dry_runs.sent += 1;
        if matches!(&response, EvictionResponse::Failed(error) if is_rbac_denial(error)) {
            dry_runs.is_forbidden = true;
        } else {
            dry_runs.findings.extend(eviction_refused(planner, workload, pod, response));
        }
    }
    dry_runs
}

impl EvictionSampler {
    /// Adds to `checked` what the server says to the evictions of one node, or why it was not asked.
    /// A check of many nodes has no use for notes, so it adds none.
    pub(crate) async fn dry_run(
        &mut self,
        client: &Client,
        planner: &Planner<'_>,
        plan: &Plan<'_>,
        checked: &mut Checked,
    ) {
        if plan.workloads.is_empty() {
            return;
        }
        if self.sent >= MOST_DRY_RUNS && !self.is_forbidden {
            let reason = format!("only the first {MOST_DRY_RUNS} get a dry run");
            return checked.unchecked.because(SUBJECT, reason, None);
        }
        if !self.is_forbidden {
            let EvictionDryRuns { findings, sent, is_forbidden } =
                evictions(client, planner, plan).await;
            self.sent += sent;
            self.is_forbidden = is_forbidden;
            checked
                .findings
                .extend(findings.into_iter().filter(|found| found.severity != Severity::Info));
        }
        if self.is_forbidden {
            checked.unchecked.because(SUBJECT, "you may not dry-run an eviction".into(), None);
        }
    }
}

/// The finding on the server's response to one eviction, unless a check has said the same.
fn eviction_refused(
    planner: &Planner<'_>,
    workload: &WorkloadPlan<'_>,
    pod: &Pod,
    response: EvictionResponse,
) -> Option<Finding> {
    let name = &pod.name;
    let finding = |severity, message: String| {
        Finding::new(ids::EVICTION_REFUSED, severity, message).on(workload.workload_ref.object())
    };
    let would_wait =
        |severity, cause| (severity, format!("The drain would wait for {name}: {cause}"));
    let known_pdbs = planner.pdbs.covering(pod).len();
    let (severity, message) = match response {
        EvictionResponse::Accepted
        | EvictionResponse::Gone
        | EvictionResponse::Changed
        | EvictionResponse::OnlyWhileReady
        | EvictionResponse::NamespaceTerminating => return None,
        EvictionResponse::Pdb { cause, .. }
            if planner.options.dry_run == DryRun::Server && known_pdbs == 0 =>
        {
            would_wait(Severity::Warning, cause)
        }
        // The checks have judged the PDBs and their overlaps, or have said that they could not.
        EvictionResponse::Pdb { .. } => return None,
        EvictionResponse::Failed(_) if known_pdbs > 1 => return None,
        EvictionResponse::Denied { cause, .. } if operators::denies_for_good(pod, &cause) => {
            // The check on virtual machines reports a machine that it can see must not be evicted.
            let machine = planner.cluster.virtual_machine(pod).ok().flatten();
            if machine.is_some_and(|machine| machine.on_eviction() == OnEviction::Denied) {
                return None;
            }
            let message = format!("The eviction of {name} would be denied for good: {cause}");
            return Some(finding(Severity::Error, message));
        }
        EvictionResponse::Denied { cause, .. } if operators::moves_on_eviction(pod) => {
            would_wait(Severity::Info, cause)
        }
        // The status 429 asks for another try, and an operator may be moving the pod meanwhile.
        EvictionResponse::Denied { code, cause } if code == 429 || has_operator(workload) => {
            would_wait(Severity::Warning, cause)
        }
        EvictionResponse::Denied { cause, .. } => {
            (Severity::Error, format!("The eviction of {name} would be denied: {cause}"))
        }
        EvictionResponse::Failed(error) => {
            (Severity::Error, format!("The eviction of {name} would fail: {error}"))
        }
        EvictionResponse::Busy(error) => {
            (Severity::Unknown, format!("Could not dry-run the eviction of {name}: {error}"))
        }
    };
    let finding = finding(severity, message).related([pod.object()]);
    if severity != Severity::Error {
        return Some(finding);
    }
    let hint = "Have the denial lifted first. If something moves the pod once its eviction is \
        requested, this waits for that:";
    Some(finding.hint(hint).offer_allow())
}

/// Whether a custom resource controls the pods, or their workload. The API group of a custom
/// resource always has a dot.
fn has_operator(workload: &WorkloadPlan<'_>) -> bool {
    let owner = workload.controller.and_then(|workload| workload.owner.as_deref());
    matches!(workload.workload_ref.owner_kind, OwnerKind::Custom(_))
        || owner.is_some_and(|owner| owner.group().contains('.'))
}

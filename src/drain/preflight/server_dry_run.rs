//! The drain's own writes, sent as dry runs.

use futures::future::{join_all, try_join_all};
use serde_json::json;

use super::is_rbac_denial;
use crate::cluster::{ApiError, Client, Request};
use crate::drain::findings::Unchecked;
use crate::drain::ids;
use crate::drain::operators;
use crate::drain::options::DryRun;
use crate::drain::plan::{Plan, Planner, Surge, WorkloadPlan, surge};
use crate::drain::snapshot::{OnEviction, OwnerKind, Pod, PodRequest, WorkloadRef};
use crate::drain::writes::eviction::{self, EvictionResponse, Precondition};
use crate::drain::writes::pod;
use crate::k8s::Kind;
use crate::report::{Finding, Severity};

/// With `--all`, as each dry run goes through the cluster's webhooks.
const MOST_DRY_RUNS: usize = 500;
/// How the admission plugin OwnerReferencesPermissionEnforcement refuses.
const OWNER_REFERENCE_GUARD: &str = "cannot set an ownerRef on a resource you can't delete";
const WHAT: &str = "that admission lets the evictions through";

#[derive(Default)]
pub struct Evictions {
    pub findings: Vec<Finding>,
    sent: usize,
    /// The caller may not evict some pod. That has a finding of its own, with the grant.
    is_forbidden: bool,
}

/// Dry-runs the evictions of node after node, while the caller may and they are not too many.
#[derive(Default)]
pub struct EachNode {
    sent: usize,
    is_forbidden: bool,
}

pub async fn cordons(client: &Client, plan: &Plan<'_>) -> Vec<Finding> {
    let cordons = plan.nodes.iter().filter(|node| !node.spec.unschedulable).map(async |node| {
        let path = Kind::NODE.object_path("", &node.metadata.name);
        let cordon = Request::merge_patch(&path, &json!({"spec": {"unschedulable": true}}));
        let message =
            format!("The cordon would fail: {}", client.read(&cordon.dry_run()).await.err()?);
        let finding = Finding::new(ids::DRAIN_STOPPED, Severity::Error, message);
        Some(Finding { is_final: true, ..finding }.on(node.object()))
    });
    join_all(cordons).await.into_iter().flatten().collect()
}

/// Why the server would not let a pod be detached.
pub enum DetachRefusal {
    /// The caller may not patch it.
    Forbidden,
    /// The caller may not delete it, and so may not change its owner references.
    OwnerReferences,
    /// In the words of admission.
    Denied(String),
}

/// The planned surges whose detach the server refuses, and why.
pub async fn detaches(
    client: &Client,
    planner: &Planner<'_>,
    plan: &Plan<'_>,
) -> Result<Vec<(WorkloadRef, DetachRefusal)>, ApiError> {
    let planned = plan.workloads.iter().filter(|it| it.surge == Surge::Planned);
    let attempts = planned.map(async |workload| {
        let detach = |it| {
            Some(pod::detach(
                it,
                &surge::record_for(it, &planner.cluster.workloads, workload.ready)?,
            ))
        };
        let Some(request) = workload.pods().find_map(detach) else { return Ok(None) };
        let refusal = match client.read(&request.dry_run()).await {
            // A pod that has changed is read again.
            Err(error) if matches!(error.code(), Some(404 | 409)) => return Ok(None),
            Err(error) if is_rbac_denial(&error) => DetachRefusal::Forbidden,
            Err(ApiError::Refused(status)) if status.message.contains(OWNER_REFERENCE_GUARD) => {
                DetachRefusal::OwnerReferences
            }
            Err(ApiError::Refused(status)) if status.code != 401 => {
                DetachRefusal::Denied(status.message)
            }
            answer => return answer.map(|_| None),
        };
        Ok(Some((workload.workload_ref.clone(), refusal)))
    });
    Ok(try_join_all(attempts).await?.into_iter().flatten().collect())
}

/// What admission says to the evictions. One pod speaks for its workload, unless a webhook may tell
/// pods apart or `--dry-run=server` asks for all.
pub async fn evictions(client: &Client, planner: &Planner<'_>, plan: &Plan<'_>) -> Evictions {
    let mut webhooks = planner.cluster.webhooks.iter().flatten().flat_map(|it| &it.webhooks);
    let each_pod = planner.options.dry_run == DryRun::Server
        || webhooks.any(|it| it.has_rule_for(PodRequest::Evict));
    let attempts = plan.workloads.iter().map(async |workload| {
        let mut responses = Vec::new();
        let active =
            workload.pods().filter(|pod| pod.is_active() && !planner.options.leaves_to_taint(pod));
        for pod in active.take(if each_pod { usize::MAX } else { 1 }) {
            let request = eviction::request(pod, Precondition::Uid, planner.options).dry_run();
            responses.push((pod, EvictionResponse::from(client.send(&request).await)));
        }
        (workload, responses)
    });
    let mut evictions = Evictions::default();
    for (workload, responses) in join_all(attempts).await {
        evictions.sent += responses.len();
        evictions.is_forbidden |= (responses.iter())
            .any(|(_, it)| matches!(it, EvictionResponse::Failed(error) if is_rbac_denial(error)));
        let findings = responses
            .into_iter()
            .filter_map(|(pod, response)| refusal(planner, workload, pod, response));
        let worst = findings.min_by_key(|finding| finding.severity);
        evictions.findings.extend(worst.map(|it| it.on(workload.workload_ref.object())));
    }
    evictions
}

impl EachNode {
    pub async fn check(
        &mut self,
        client: &Client,
        planner: &Planner<'_>,
        plan: &Plan<'_>,
    ) -> Vec<Finding> {
        let (findings, unchecked) = self.check_apart(client, planner, plan).await;
        findings.into_iter().chain(unchecked.findings()).collect()
    }

    /// [`Self::check`], with what could not be checked kept apart from the findings.
    pub async fn check_apart(
        &mut self,
        client: &Client,
        planner: &Planner<'_>,
        plan: &Plan<'_>,
    ) -> (Vec<Finding>, Unchecked) {
        let mut findings = Vec::new();
        let is_spent = self.sent >= MOST_DRY_RUNS;
        if !self.is_forbidden && !is_spent {
            let evictions = evictions(client, planner, plan).await;
            (self.sent, self.is_forbidden) = (self.sent + evictions.sent, evictions.is_forbidden);
            findings = evictions.findings;
        }
        let mut unchecked = Unchecked::default();
        if !plan.workloads.is_empty() && self.is_forbidden {
            unchecked.because(WHAT, "you may not dry-run an eviction".into(), None);
        } else if !plan.workloads.is_empty() && is_spent {
            unchecked.because(WHAT, format!("only the first {MOST_DRY_RUNS} get a dry run"), None);
        }
        (findings, unchecked)
    }
}

fn refusal(
    planner: &Planner<'_>,
    workload: &WorkloadPlan<'_>,
    pod: &Pod,
    response: EvictionResponse,
) -> Option<Finding> {
    let name = &pod.name;
    let would_wait =
        |severity, cause| (severity, format!("The drain would wait for {name}: {cause}"));
    let (severity, message) = match response {
        EvictionResponse::Accepted
        | EvictionResponse::Gone
        | EvictionResponse::Changed
        | EvictionResponse::OnlyWhileReady
        | EvictionResponse::NamespaceTerminating => return None,
        // The checks have judged the PDBs, or have said that they could not.
        EvictionResponse::Pdb { cause, .. } => {
            let is_news =
                planner.options.dry_run == DryRun::Server && planner.pdbs.covering(pod).is_empty();
            is_news.then(|| would_wait(Severity::Warning, cause))?
        }
        EvictionResponse::Failed(error) if is_rbac_denial(&error) => return None,
        EvictionResponse::Failed(_) if planner.pdbs.covering(pod).len() > 1 => return None,
        EvictionResponse::Denied { cause, .. } if operators::denies_for_good(pod, &cause) => {
            let machine = planner.cluster.virtual_machine(pod).ok().flatten();
            if machine.is_some_and(|it| it.on_eviction() == OnEviction::Denied) {
                return None;
            }
            let message = format!("The eviction of {name} would be denied for good: {cause}");
            return Some(Finding::new(ids::EVICTION_REFUSED, Severity::Error, message));
        }
        EvictionResponse::Denied { cause, .. } if operators::moves_on_eviction(pod) => {
            would_wait(Severity::Info, cause)
        }
        // 429 asks for another try, and an operator may be moving the pod meanwhile.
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
    let finding = Finding::new(ids::EVICTION_REFUSED, severity, message).related([pod.object()]);
    Some(match severity {
        Severity::Error => finding
            .on(workload.workload_ref.object())
            .hint(
                "Have the denial lifted first. If something moves the pod once its eviction is \
                 requested, this waits for that:",
            )
            .offer_allow(),
        _ => finding,
    })
}

/// Whether a custom resource controls the pods, or their workload.
fn has_operator(workload: &WorkloadPlan<'_>) -> bool {
    let above = workload.workload.and_then(|it| it.owner.as_deref());
    matches!(workload.workload_ref.owner_kind, OwnerKind::Custom(_))
        || above.is_some_and(|owner| owner.group().contains('.'))
}

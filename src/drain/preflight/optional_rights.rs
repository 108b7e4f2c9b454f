//! The rights that only surge and settling need. A drain goes on without them, and one note says so.
//!
//! A surge starts a pod's replacement before the pod is evicted. A withdrawn pod is marked not
//! ready, and then settles: it runs on until the proxies have dropped it.

use std::collections::BTreeSet;

use super::permissions::{self, Steps};
use crate::authz::{AccessDecision, Need, Reviewer};
use crate::cluster::{ApiError, Client, Gap};
use crate::drain::ids;
use crate::drain::plan::{NotSettled, Plan, Planner, WorkloadPlan};
use crate::drain::snapshot::{Controller, ForbiddenWrites, Pod};
use crate::k8s::Str;
use crate::report::{FailurePolicy, Finding, Severity};

/// The optional rights that any number of plans would use, and those of them that the caller lacks.
#[derive(Default)]
pub(crate) struct OptionalRights {
    /// The steps of the profile `safeops-drain` that the plans would take.
    wanted: Steps,
    /// The wanted steps that no access review has covered yet.
    unreviewed: Steps,
    missing: Vec<Need>,
    /// The reasons that an authorizer other than RBAC gave for a refusal.
    explicit_denials: BTreeSet<String>,
    /// The namespaces in which a pod would settle if the caller had every right.
    settling: BTreeSet<Str>,
}

impl OptionalRights {
    /// Notes a step that is to be reviewed, unless it was already.
    pub(crate) fn want(&mut self, step: &'static str, namespace: &Str) {
        if self.wanted.add(step, namespace) {
            self.unreviewed.add(step, namespace);
        }
    }

    /// Notes the steps that the plan takes, or would take if the caller could read enough.
    pub(crate) fn want_for_plan<'a>(&mut self, planner: &Planner<'a>, plan: &Plan<'a>) {
        let withdrawn = plan.simulation.withdrawn();
        for workload in &plan.workloads {
            if might_surge(planner, workload) {
                self.want("surge-check", &workload.workload_ref.namespace);
                self.want("surge", &workload.workload_ref.namespace);
            }
            for pod in workload.pods().filter(|pod| pod.is_ready()) {
                let settles = withdrawn.contains(&pod.uid) || might_settle(planner, plan, pod);
                if settles {
                    self.want("settle", &pod.namespace);
                    self.settling.insert(pod.namespace.clone());
                }
                if (settles || workload.surges(pod)) && may_need_pdb(planner, pod) {
                    self.want("reserve", &pod.namespace);
                }
            }
        }
    }

    /// Asks the server about the steps that are new, and adds what it refuses to `forbidden`.
    pub(crate) async fn review(
        &mut self,
        client: &Client,
        forbidden: &mut ForbiddenWrites,
    ) -> Result<(), ApiError> {
        let needs = std::mem::take(&mut self.unreviewed).needs();
        let permissions = needs.iter().map(|need| &need.permission);
        let answers = Reviewer::for_caller(client).ask(permissions).await?;
        for need in needs {
            match answers.get(&need.permission) {
                Some(AccessDecision::Denied) => {}
                Some(AccessDecision::ExplicitDeny(reason)) => {
                    self.explicit_denials.insert(reason.clone());
                }
                Some(AccessDecision::Allowed | AccessDecision::Unknown(_)) | None => continue,
            }
            let namespace = need.permission.namespace().map(Str::from);
            match need.purpose.step.as_str() {
                "settle" => forbidden.withdrawal.extend(namespace),
                "reserve" => forbidden.reservation.extend(namespace),
                _ => {}
            }
            self.missing.push(need);
        }
        Ok(())
    }

    /// The one note on all that is missing, with the grant.
    pub(crate) async fn note(
        &self,
        client: &Client,
        policy: &FailurePolicy,
    ) -> Result<Option<Finding>, ApiError> {
        // Only a pod that settles needs a reservation in its PDB. A surge works without that right,
        // and merely evicts in another way.
        let matters = |need: &&Need| {
            need.purpose.step != "reserve"
                || need.permission.namespace().is_some_and(|name| self.settling.contains(name))
        };
        let missing: Vec<&Need> = self.missing.iter().filter(matters).collect();
        if missing.is_empty() {
            return Ok(None);
        }
        let denials = self.explicit_denials.iter().map(String::as_str).collect();
        let finding = permissions::forbidden(client, &missing, &denials, "drain", policy).await?;
        Ok(Some(Finding {
            id: ids::traffic::SETTLE_FORBIDDEN,
            severity: Severity::Info,
            ..finding
        }))
    }
}

/// Whether only objects that the caller may not list keep a single replica from being surged.
fn might_surge(planner: &Planner<'_>, workload: &WorkloadPlan<'_>) -> bool {
    workload.workload_ref.is(Controller::Deployment)
        && workload.has_downtime()
        && planner.guards.may_surge(&workload.workload_ref)
        && planner.surge_rules.lacks_right_to_judge(workload)
}

/// Whether the pod's removal needs the consent of a PDB, or of one that cannot be listed.
fn may_need_pdb(planner: &Planner<'_>, pod: &Pod) -> bool {
    let are_pdbs_unknown = planner.cluster.pdbs.within(&pod.namespace).is_err();
    planner.options.respects_pdbs(pod)
        && (are_pdbs_unknown || !planner.pdbs.covering(pod).is_empty())
}

/// Whether only objects that the caller may not list keep the pod from settling.
fn might_settle<'a>(planner: &Planner<'a>, plan: &Plan<'a>, pod: &Pod) -> bool {
    if planner.guards.settle.is_zero() {
        return false;
    }
    let services = planner.cluster.services.within(&pod.namespace);
    let are_services_unknown = matches!(services, Err(Gap::Forbidden { .. }));
    match planner.why_not_settled(pod, &plan.forbidden) {
        None => are_services_unknown,
        Some(NotSettled::UnknownPdb) => {
            are_services_unknown || !planner.services.respecting_readiness(pod).is_empty()
        }
        Some(_) => false,
    }
}

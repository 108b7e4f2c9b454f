//! The rights that only surge and settling need. A drain goes on without them, and one note says so.

use std::collections::BTreeSet;

use super::permissions::{self, Steps};
use crate::authz::{AccessDecision, Need, Reviewer};
use crate::cluster::{ApiError, Client, Gap};
use crate::drain::ids;
use crate::drain::plan::{NotSettled, Plan, Planner};
use crate::drain::snapshot::{Controller, ForbiddenWrites, Pod};
use crate::k8s::Str;
use crate::report::{Finding, Severity};

/// What the caller has been found to lack, over any number of plans.
#[derive(Default)]
pub struct OptionalRights {
    wanted: Steps,
    /// The wanted steps that no access review has covered yet.
    unreviewed: Steps,
    missing: Vec<Need>,
    explicit_denials: BTreeSet<String>,
    /// The namespaces in which a pod would settle if the caller had every right.
    settling: BTreeSet<Str>,
}

impl OptionalRights {
    pub fn want(&mut self, step: &'static str, namespace: &Str) {
        if self.wanted.insert(step, namespace) {
            self.unreviewed.insert(step, namespace);
        }
    }

    /// Notes the steps that the plan takes, or would take if the caller could read enough.
    pub fn want_for<'a>(&mut self, planner: &Planner<'a>, plan: &Plan<'a>) {
        let withdrawn = plan.simulation.withdrawn();
        for workload in &plan.workloads {
            let reference = &workload.workload_ref;
            if reference.is(Controller::Deployment)
                && workload.has_gap()
                && planner.guards.may_surge(reference)
                && planner.surge_rules.lacks_right_to_judge(workload)
            {
                self.want("surge-check", &reference.namespace);
                self.want("surge", &reference.namespace);
            }
            for pod in workload.pods().filter(|pod| pod.is_ready()) {
                let settles = withdrawn.contains(&pod.uid) || might_settle(planner, plan, pod);
                if settles {
                    self.want("settle", &pod.namespace);
                    self.settling.insert(pod.namespace.clone());
                }
                let may_have_pdb = planner.cluster.pdbs.within(&pod.namespace).is_err()
                    || !planner.pdbs.covering(pod).is_empty();
                if (settles || workload.surges(pod))
                    && may_have_pdb
                    && planner.options.respects_pdbs(pod)
                {
                    self.want("reserve", &pod.namespace);
                }
            }
        }
    }

    /// Asks the server about the steps that are new, and adds what it refuses to `forbidden`.
    pub async fn review(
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
    pub async fn note(&self, client: &Client) -> Result<Option<Finding>, ApiError> {
        // A surge reserves nothing. It only evicts in another way where it could not give a place back.
        let matters = |need: &&Need| {
            need.purpose.step != "reserve"
                || need.permission.namespace().is_some_and(|name| self.settling.contains(name))
        };
        let missing: Vec<&Need> = self.missing.iter().filter(matters).collect();
        if missing.is_empty() {
            return Ok(None);
        }
        let denials = self.explicit_denials.iter().map(String::as_str).collect();
        let finding = permissions::forbidden(client, &missing, &denials).await?;
        Ok(Some(Finding {
            id: ids::traffic::SETTLE_FORBIDDEN,
            severity: Severity::Info,
            ..finding
        }))
    }
}

/// Whether only objects that the caller may not list keep the pod from settling.
fn might_settle<'a>(planner: &Planner<'a>, plan: &Plan<'a>, pod: &Pod) -> bool {
    if planner.guards.settle.is_zero() {
        return false;
    }
    let services = planner.cluster.services.within(&pod.namespace);
    let hides_services = matches!(services, Err(Gap::Forbidden { .. }));
    match planner.why_not_settled(pod, &plan.forbidden) {
        None => hides_services,
        Some(NotSettled::UnknownPdb) => {
            hides_services || !planner.services.respecting_readiness(pod).is_empty()
        }
        Some(_) => false,
    }
}

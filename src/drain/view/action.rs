//! What a plan does to each pod and why, as the report's table and its JSON key `pods` say it.
//!
//! A surge starts a pod's replacement before the pod is evicted.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use crate::drain::checks::{Checked, PdbEffect};
use crate::drain::plan::{Plan, Planner, PodPlan, WorkloadPlan};
use crate::drain::policy::filters::FilterResult;
use crate::drain::snapshot::Pod;
use crate::k8s::{ObjectRef, Str};
use crate::report::{FindingId, Severity};
use crate::words;

/// What a drain does to a pod. The one that most needs the user's attention sorts last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Action {
    Skip,
    Evict,
    Surge,
    Wait,
    Blocked,
}

/// One pod of a plan, with what the drain does to it and a few words on why.
pub(crate) struct PodAction<'a> {
    pub pod: &'a Pod,
    pub action: Action,
    pub reason: Str,
}

/// How the reason starts for a pod that a PDB paces. The PDB's name follows.
const PACED_BY: &str = "paced by PDB ";
/// How the reason starts for a pod that needs flags. The flags follow.
const NEEDS: &str = "needs ";
/// How many columns the table has for a reason.
const WIDEST_SUMMARY: usize = 21;

/// The errors that stop a drain, indexed so as to tell which pods they block.
#[derive(Default)]
struct BlockingErrors<'c> {
    ids: FxHashSet<&'static str>,
    /// The id of the first error on each object.
    by_object: FxHashMap<&'c ObjectRef, &'static FindingId>,
}

/// The facts about a workload that decide the action of each of its leaving pods.
struct WorkloadFacts<'p, 'a> {
    workload: &'p WorkloadPlan<'a>,
    /// The id of an error on the workload, or on an object that it depends on.
    error: Option<&'static FindingId>,
    has_downtime: bool,
    /// Whether the drain holds some of its pods until a replacement is ready.
    holds_last: bool,
}

impl PodAction<'_> {
    /// The reason, or fewer words where that would not fit the table.
    pub(crate) fn summary(&self) -> &str {
        if self.reason.len() <= WIDEST_SUMMARY {
            &self.reason
        } else if self.reason.starts_with(PACED_BY) {
            "paced by its PDB"
        } else if self.reason.starts_with(NEEDS) {
            "needs a flag"
        } else {
            &self.reason
        }
    }
}

impl Action {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Evict => "evict",
            Self::Surge => "surge",
            Self::Wait => "wait",
            Self::Blocked => "blocked",
        }
    }
}

/// The action of each pod on the plan's nodes, in the order of [`Plan::pods`].
pub(crate) fn pod_actions<'a>(
    planner: &Planner<'a>,
    plan: &Plan<'a>,
    checked: &Checked,
) -> Vec<PodAction<'a>> {
    let errors = BlockingErrors::new(planner, checked);
    let mut leaving: FxHashMap<&Str, (Action, Str)> = FxHashMap::default();
    for workload in &plan.workloads {
        let facts = WorkloadFacts {
            workload,
            error: errors.on_workload(workload, checked),
            has_downtime: workload.has_downtime(),
            holds_last: workload.ready_elsewhere() < workload.replicas(&planner.guards).min_ready,
        };
        for pod_plan in &workload.pods {
            let pdb_effect = checked.pdb_effects.get(&pod_plan.pod.uid).copied();
            let action = action_of_leaving_pod(planner, &facts, pod_plan, pdb_effect, &errors);
            leaving.insert(&pod_plan.pod.uid, action);
        }
    }
    let mut actions = Vec::new();
    for (pod, filter) in &plan.pods {
        let (action, reason) = match filter {
            FilterResult::Skip(why) => (Action::Skip, Str::new_static(why.reason())),
            FilterResult::Wait => (Action::Wait, Str::new_static("finishes first")),
            FilterResult::Blocked(blockers) => {
                let flags = words::list(blockers.iter().map(|blocker| blocker.flag()));
                (Action::Blocked, format!("{NEEDS}{flags}").into())
            }
            FilterResult::Evict(_) => {
                leaving.remove(&pod.uid).unwrap_or((Action::Evict, Str::default()))
            }
        };
        actions.push(PodAction { pod, action, reason });
    }
    actions
}

impl<'c> BlockingErrors<'c> {
    fn new(planner: &Planner<'_>, checked: &'c Checked) -> Self {
        let mut errors = Self::default();
        for finding in &checked.findings {
            if finding.severity != Severity::Error || !planner.options.policy.fails(finding) {
                continue;
            }
            errors.ids.insert(finding.id.name);
            if let Some(object) = &finding.object {
                errors.by_object.entry(object).or_insert(finding.id);
            }
        }
        errors
    }

    fn on_workload(
        &self,
        workload: &WorkloadPlan<'_>,
        checked: &Checked,
    ) -> Option<&'static FindingId> {
        let own = workload.workload_ref.object();
        let depended_on = checked.depends_on.get(&workload.workload_ref).into_iter().flatten();
        [&own].into_iter().chain(depended_on).find_map(|object| self.by_object.get(object).copied())
    }
}

/// The action and its reason. Where a finding decides the action, the reason is that finding's id.
fn action_of_leaving_pod(
    planner: &Planner<'_>,
    facts: &WorkloadFacts<'_, '_>,
    pod_plan: &PodPlan<'_>,
    pdb_effect: Option<PdbEffect>,
    errors: &BlockingErrors<'_>,
) -> (Action, Str) {
    if let Some(PdbEffect::Blocked(id)) = pdb_effect
        && errors.ids.contains(id.name)
    {
        return (Action::Blocked, Str::new_static(id.name));
    }
    if let Some(id) = facts.error {
        return (Action::Blocked, Str::new_static(id.name));
    }
    if facts.workload.surges(pod_plan.pod) {
        return (Action::Surge, Str::new_static("replaced first"));
    }
    // A PDB whose error is allowed no longer stops the drain from starting, but the pod still waits.
    if let Some(PdbEffect::Blocked(id) | PdbEffect::Delayed(id)) = pdb_effect {
        return (Action::Wait, Str::new_static(id.name));
    }
    if facts.holds_last && facts.workload.quorum > 1 && pod_plan.pod.is_ready() {
        return (Action::Wait, Str::new_static("paced for its quorum"));
    }
    (Action::Evict, how_evicted(planner, facts, pod_plan))
}

/// The reason for a pod that nothing blocks or delays: what becomes of it.
fn how_evicted(
    planner: &Planner<'_>,
    facts: &WorkloadFacts<'_, '_>,
    pod_plan: &PodPlan<'_>,
) -> Str {
    let pod = pod_plan.pod;
    let reason = if pod.is_finished() {
        "finished"
    } else if planner.options.leaves_to_taint(pod) {
        "deleted by the taint"
    } else if pod.deletion.is_some() {
        "already terminating"
    } else if pod_plan.replacement.is_none() {
        "not replaced"
    } else if pod_plan.lacks_room() {
        "no room elsewhere"
    } else if facts.has_downtime {
        "down until replaced"
    } else if let Some(pdb) = planner.pdbs.covering(pod).first()
        && planner.options.respects_pdbs(pod)
    {
        return format!("{PACED_BY}{}", pdb.metadata.name).into();
    } else if facts.holds_last {
        "last replica held"
    } else {
        "replaced elsewhere"
    };
    Str::new_static(reason)
}

/// An entry of the JSON report's `pods`.
pub(crate) fn pod_json(
    namespace: &str,
    name: &str,
    node: &str,
    action: Action,
    reason: &str,
) -> Value {
    json!({
        "namespace": namespace,
        "name": name,
        "node": node,
        "action": action.name(),
        "reason": reason,
    })
}

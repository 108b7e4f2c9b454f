//! Names `protect` in the hints of an audit and of `drain --all`, on the findings that it helps with.

use rustc_hash::FxHashMap;

use crate::drain::ids;
use crate::drain::plan::{Plan, Planner, Surge, WorkloadPlan};
use crate::drain::snapshot::{Pod, WorkloadRef};
use crate::k8s::ObjectRef;
use crate::report::Finding;

const KEEPS_IT_UP: &str = "During a managed upgrade, `kubectl safeops protect` keeps it up.";
const SURGE_KEEPS_IT_UP: &str =
    "During a managed upgrade, `kubectl safeops protect --surge` keeps it up.";
const SURGE_GETS_PAST: &str =
    "During a managed upgrade, `kubectl safeops protect --surge` gets its pods past it.";

/// The sentence to add to each finding, by the finding's id and object.
#[derive(Default)]
pub(crate) struct ProtectHints(FxHashMap<(&'static str, ObjectRef), &'static str>);

impl ProtectHints {
    /// Notes the workloads and PDBs in the plan for one node that `protect` would help.
    pub(crate) fn collect<'a>(&mut self, planner: &Planner<'a>, plan: &Plan<'a>) {
        for workload in &plan.workloads {
            if let Some((id, hint)) = hint_on_workload(planner, workload) {
                self.0.insert((id, workload.workload_ref.object()), hint);
            }
        }
        let can_be_surged = |pod: &&Pod| {
            let workload = plan.workload(&WorkloadRef::of(pod, &planner.cluster.workloads));
            workload.is_some_and(|workload| workload.surge == Surge::Possible)
        };
        for outcome in &plan.simulation.pdbs {
            if outcome.needs_one_more_pod() && outcome.pods.iter().all(can_be_surged) {
                self.0.insert((ids::pdb::NEVER_ALLOWS.name, outcome.pdb.object()), SURGE_GETS_PAST);
            }
        }
    }

    pub(crate) fn add_to(&self, findings: &mut [Finding]) {
        for finding in findings {
            let Some(object) = finding.object.clone() else { continue };
            let Some(sentence) = self.0.get(&(finding.id.name, object)) else { continue };
            // A hint may lead up to a command or a fix, so the sentence goes before it.
            finding.hint = Some(match &finding.hint {
                Some(hint) => format!("{sentence}\n{hint}"),
                None => sentence.to_string(),
            });
        }
    }
}

/// The id of the finding that a temporary PDB would settle for this workload, and the hint for it.
fn hint_on_workload<'a>(
    planner: &Planner<'a>,
    workload: &WorkloadPlan<'a>,
) -> Option<(&'static str, &'static str)> {
    let is_single = workload.has_downtime();
    if !is_single && workload.ready_elsewhere() > 0 {
        return None;
    }
    if workload.pods().any(|pod| !planner.pdbs.covering(pod).is_empty()) {
        return None;
    }
    if !is_single {
        let is_paced = workload.replicas(&planner.guards).min_ready > 0;
        return is_paced.then_some((ids::ALL_REPLICAS_ON_NODE.name, KEEPS_IT_UP));
    }
    match workload.surge {
        Surge::Planned => Some((ids::SINGLE_REPLICA.name, KEEPS_IT_UP)),
        Surge::Possible => Some((ids::SINGLE_REPLICA.name, SURGE_KEEPS_IT_UP)),
        Surge::Needless | Surge::Unfit(_) | Surge::Blocked(..) => None,
    }
}

//! What a plan does to each pod, and why.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use crate::drain::checks::{Checked, PdbEffect};
use crate::drain::plan::{Plan, Planner, PodPlan};
use crate::drain::policy::filters::FilterResult;
use crate::drain::snapshot::Pod;
use crate::k8s::{ObjectRef, Str};
use crate::report::{FindingId, Severity};
use crate::words;

/// Ordered by how much each needs the user's attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Skip,
    Evict,
    Surge,
    Wait,
    Blocked,
}

pub struct PodAction<'a> {
    pub pod: &'a Pod,
    pub action: Action,
    pub reason: Str,
}

/// How the reasons start that go on with a name or a list, and what a table says in their place.
const PACED: (&str, &str) = ("paced by PDB ", "paced by its PDB");
const NEEDS: (&str, &str) = ("needs ", "needs a flag");

/// The room that a table has for a reason.
const WIDEST_SUMMARY: usize = 21;

impl PodAction<'_> {
    /// Its reason, or fewer words where that would not fit a table.
    pub fn summary(&self) -> &str {
        let shorter = [PACED, NEEDS].into_iter().find(|(start, _)| self.reason.starts_with(start));
        match shorter {
            Some((_, summary)) if self.reason.len() > WIDEST_SUMMARY => summary,
            _ => &self.reason,
        }
    }
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Skip => "skip",
            Self::Evict => "evict",
            Self::Surge => "surge",
            Self::Wait => "wait",
            Self::Blocked => "blocked",
        }
    }
}

/// One for each pod on the plan's nodes.
pub fn pod_actions<'a>(
    planner: &Planner<'a>,
    plan: &Plan<'a>,
    checked: &Checked,
) -> Vec<PodAction<'a>> {
    let policy = &planner.options.policy;
    let errors =
        checked.findings.iter().filter(|it| it.severity == Severity::Error && policy.fails(it));
    let error_ids: FxHashSet<&str> = errors.clone().map(|it| it.id.name).collect();
    let error_on: FxHashMap<&ObjectRef, &FindingId> =
        errors.rev().filter_map(|it| Some((it.object.as_ref()?, it.id))).collect();
    let mut leaving: FxHashMap<&Str, (Action, Str)> = FxHashMap::default();
    for workload in &plan.workloads {
        let own = workload.workload_ref.object();
        let others = checked.depends_on.get(&workload.workload_ref).into_iter().flatten();
        let error = [&own].into_iter().chain(others).find_map(|object| error_on.get(object));
        let holds_last = workload.ready_elsewhere() < workload.replicas(&planner.guards).min_ready;
        let has_gap = workload.has_gap();
        for it in &workload.pods {
            let action = match (checked.pdb_effects.get(&it.pod.uid), error) {
                (Some(PdbEffect::Blocked(id)), _) if error_ids.contains(id.name) => {
                    (Action::Blocked, id.name.into())
                }
                (_, Some(id)) => (Action::Blocked, id.name.into()),
                _ if workload.surges(it.pod) => (Action::Surge, Str::new_static("replaced first")),
                (Some(PdbEffect::Blocked(id) | PdbEffect::Delayed(id)), _) => {
                    (Action::Wait, id.name.into())
                }
                (None, None) if holds_last && workload.quorum > 1 && it.pod.is_ready() => {
                    (Action::Wait, Str::new_static("paced for its quorum"))
                }
                (None, None) => (Action::Evict, how_evicted(planner, it, has_gap, holds_last)),
            };
            leaving.insert(&it.pod.uid, action);
        }
    }
    let action = |(pod, filter): &(&'a Pod, FilterResult)| {
        let (action, reason) = match filter {
            FilterResult::Skip(reason) => (Action::Skip, Str::new_static(reason.reason())),
            FilterResult::Wait => (Action::Wait, "finishes first".into()),
            FilterResult::Blocked(blockers) => (
                Action::Blocked,
                format!("{}{}", NEEDS.0, words::list(blockers.iter().map(|it| it.flag()))).into(),
            ),
            FilterResult::Evict(_) => {
                leaving.remove(&pod.uid).unwrap_or((Action::Evict, Str::default()))
            }
        };
        PodAction { pod, action, reason }
    };
    plan.pods.iter().map(action).collect()
}

fn how_evicted(planner: &Planner<'_>, it: &PodPlan<'_>, has_gap: bool, holds_last: bool) -> Str {
    Str::new_static(match planner.pdbs.covering(it.pod).first() {
        _ if it.pod.is_finished() => "finished",
        _ if planner.options.leaves_to_taint(it.pod) => "deleted by the taint",
        _ if it.pod.deletion.is_some() => "already terminating",
        _ if it.replacement.is_none() => "not replaced",
        _ if it.lacks_room() => "no room elsewhere",
        _ if has_gap => "down until replaced",
        Some(pdb) if planner.options.respects_pdbs(it.pod) => {
            return format!("{}{}", PACED.0, pdb.metadata.name).into();
        }
        _ if holds_last => "last replica held",
        _ => "replaced elsewhere",
    })
}

/// An entry of the report's `pods`.
pub fn pod_json(namespace: &str, name: &str, node: &str, action: Action, reason: &str) -> Value {
    json!({"namespace": namespace, "name": name, "node": node, "action": action.name(), "reason": reason})
}

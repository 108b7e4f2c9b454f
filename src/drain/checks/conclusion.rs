//! The one pass over the results of all checks. It applies `--allow`, and nests each finding under
//! its cause, so that one cause is one finding.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::found::{Cause, Findings, Found, ListEntry, ObjectList, finding_on_entries};
use crate::drain::findings::Unchecked;
use crate::drain::snapshot::WorkloadRef;
use crate::k8s::{ObjectRef, Str};
use crate::report::{FailurePolicy, Finding, FindingId, Severity};

/// What the checks make of a plan.
#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    /// What could not be checked, until [`Self::report_unchecked`] makes findings of it.
    pub unchecked: Unchecked,
    /// For each workload, the other objects whose findings concern it.
    pub depends_on: BTreeMap<WorkloadRef, Vec<ObjectRef>>,
    /// By the pod's UID.
    pub pdb_effects: FxHashMap<Str, PdbEffect>,
}

/// What a pod's PodDisruptionBudget does to its eviction beyond pacing it, with the id of the finding
/// that says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PdbEffect {
    Delayed(&'static FindingId),
    Blocked(&'static FindingId),
}

impl Checked {
    /// Moves what could not be checked into the findings.
    pub fn report_unchecked(&mut self) {
        self.findings.extend(std::mem::take(&mut self.unchecked).findings());
    }

    /// Records which workloads and pods a finding that is reported bears on.
    fn index(&mut self, found: &Found) {
        let Finding { id, object, .. } = &found.finding;
        for workload in &found.harmed {
            self.depends_on.entry(workload.clone()).or_default().extend(object.clone());
        }
        for pod in &found.delayed_pods {
            let effect = self.pdb_effects.entry(pod.clone()).or_insert(PdbEffect::Delayed(id));
            if found.severity() == Severity::Error && matches!(effect, PdbEffect::Delayed(_)) {
                *effect = PdbEffect::Blocked(id);
            }
        }
    }
}

/// Joins the results of the checks. A finding that follows from another is kept among that one's
/// `consequences`, and is reported only if the cause is accepted later by an annotation.
pub(crate) fn conclude(results: Vec<Findings>, policy: &FailurePolicy) -> Checked {
    let mut checked = Checked::default();
    let mut all = Vec::new();
    for Findings { found, lists, unchecked } in results {
        all.extend(found);
        for list in &lists {
            all.extend(split_by_allowance(list, policy).into_iter().map(Found::from));
        }
        checked.unchecked.append(unchecked, None);
    }

    let mut roots = Vec::new();
    let mut consequences = vec![Vec::new(); all.len()];
    for (index, cause) in find_causes(&all, policy).into_iter().enumerate() {
        match cause {
            Some(cause) => consequences[cause].push(index),
            None => {
                checked.index(&all[index]);
                roots.push(index);
            }
        }
    }
    let mut unplaced: Vec<Option<Finding>> =
        all.into_iter().map(|found| Some(found.finding)).collect();
    for root in roots {
        checked.findings.extend(take_with_consequences(root, &mut unplaced, &consequences));
    }
    // Findings that name each other as their cause have no root, and must not be lost.
    checked.findings.extend(unplaced.into_iter().flatten());
    checked
}

/// One finding for each object that `--allow` names, and then one for all the rest.
fn split_by_allowance(list: &ObjectList, policy: &FailurePolicy) -> Vec<Finding> {
    let id = list.finding.id;
    let is_allowed_by_name =
        |entry: &&ListEntry| !policy.allows(id, None) && policy.allows(id, Some(&entry.object));
    let (named, rest): (Vec<&ListEntry>, Vec<&ListEntry>) =
        list.entries.iter().partition(is_allowed_by_name);
    let mut findings: Vec<Finding> =
        named.into_iter().map(|entry| finding_on_entries(&list.finding, &[entry])).collect();
    if !rest.is_empty() {
        findings.push(finding_on_entries(&list.finding, &rest));
    }
    findings
}

/// For each finding, the index of the finding that it follows from, if any. A cause must be at least
/// as severe, and one that `--allow` accepts hides nothing.
fn find_causes(all: &[Found], policy: &FailurePolicy) -> Vec<Option<usize>> {
    let mut by_object: FxHashMap<ObjectRef, Vec<usize>> = FxHashMap::default();
    for (index, found) in all.iter().enumerate() {
        if policy.accepts(&found.finding) {
            continue;
        }
        let harmed = found.harmed.iter().map(WorkloadRef::object);
        for object in found.finding.object.clone().into_iter().chain(harmed) {
            by_object.entry(object).or_default().push(index);
        }
    }
    let find = |consequence: &Found, cause: Cause, workload: &ObjectRef| {
        let candidates = by_object.get(workload)?.iter().copied().filter(|index| {
            is_of_kind(&all[*index], cause) && all[*index].severity() <= consequence.severity()
        });
        // The choice among several must not depend on the order of the checks.
        candidates.min_by_key(|index| {
            let finding = &all[*index].finding;
            (finding.severity, finding.id.name, &finding.object)
        })
    };
    all.iter()
        .map(|found| {
            found.causes.iter().find_map(|(cause, workload)| find(found, *cause, workload))
        })
        .collect()
}

fn is_of_kind(found: &Found, cause: Cause) -> bool {
    match cause {
        Cause::ReplacementNotCreated => found.prevents_creation,
        Cause::Finding(id) => found.finding.id == id,
    }
}

/// Takes one finding out of `unplaced`, and with it, nested, all that follow from it.
fn take_with_consequences(
    index: usize,
    unplaced: &mut [Option<Finding>],
    consequences: &[Vec<usize>],
) -> Option<Finding> {
    let mut finding = unplaced[index].take()?;
    for &consequence in &consequences[index] {
        finding.consequences.extend(take_with_consequences(consequence, unplaced, consequences));
    }
    Some(finding)
}

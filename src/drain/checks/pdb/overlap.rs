//! Pods under several PodDisruptionBudgets (PDBs), which the server never evicts, and the selectors
//! that leave each pod under one.
//!
//! A pod's *keeper* is the one of its PDBs that the fix leaves it to: one that an operator would
//! restore, or else the one that selects the fewest pods. Every other PDB *cedes* the pod. A PDB's
//! *attainable* pods are those that are ready once all have started.

use std::collections::BTreeMap;

use serde_json::Value;

use super::cure::{SelectedWorkload, protection_given_up};
use super::{pod_count, pod_names, setting};
use crate::drain::checks::fixes::selector_json;
use crate::drain::ids;
use crate::drain::pdb::{PdbStatus, Pdbs};
use crate::drain::snapshot::{Pdb, Pod};
use crate::k8s::{FieldPath, ObjectRef, Operator, Requirement, Selector};
use crate::report::{Command, Finding, Fix, RiskyFix, Severity};
use crate::words;

/// Several PDBs, and the pods that exactly those PDBs select.
pub(crate) struct Overlap<'a> {
    pdbs: Vec<&'a Pdb>,
    pub pods: Vec<&'a Pod>,
}

/// Finds the workloads of some pods: in a cluster by their owners, and in manifests by templates.
pub(crate) type WorkloadsOf<'f> = &'f dyn Fn(&[&Pod]) -> Vec<SelectedWorkload>;

/// One PDB's pods, split into those that it keeps and those that it cedes.
///
/// This covers every overlap that the PDB is in, and not only the one that is reported. The PDB has
/// one selector, so the findings on all its overlaps must agree on the new one.
struct Split<'a> {
    pdb: &'a Pdb,
    kept: Vec<&'a Pod>,
    /// By keeper: that PDB, and the pods that are ceded to it.
    ceded: BTreeMap<ObjectRef, (&'a Pdb, Vec<&'a Pod>)>,
}

/// A protection that a fix would give up.
struct Weakening {
    /// What the fix does. It reads after "a fix that".
    effect: String,
    /// What to do instead.
    hint: String,
}

/// The fix for one overlap, as it is put together PDB by PDB.
#[derive(Default)]
struct Separation<'a> {
    fixes: Vec<Fix>,
    /// The lines of the hint on what becomes of each PDB.
    lines: Vec<String>,
    /// The PDBs that are left with no pod.
    emptied: Vec<&'a str>,
    weakenings: Vec<Weakening>,
}

/// Returns the overlaps among these pods. Pods with the same set of two or more PDBs form one.
pub(crate) fn find_all<'a>(index: &Pdbs<'a>, pods: &[&'a Pod]) -> Vec<Overlap<'a>> {
    let mut overlaps: BTreeMap<Vec<ObjectRef>, Overlap<'a>> = BTreeMap::new();
    for pod in pods {
        let pdbs = index.covering(pod);
        if pdbs.len() > 1 {
            let key = pdbs.iter().map(|pdb| pdb.object()).collect();
            overlaps.entry(key).or_insert(Overlap { pdbs, pods: Vec::new() }).pods.push(pod);
        }
    }
    overlaps.into_values().collect()
}

impl<'a> Overlap<'a> {
    /// Returns the error on this overlap. Its fix takes the pods out of every PDB but their keeper,
    /// and is withheld if any pod would then be protected less.
    pub(crate) fn finding(
        &self,
        index: &Pdbs<'a>,
        workloads_of: WorkloadsOf<'_>,
    ) -> Option<Finding> {
        let keeper = index.most_specific(self.pods.first()?)?;
        let others: Vec<&Pdb> =
            self.pdbs.iter().copied().filter(|pdb| !std::ptr::eq(*pdb, keeper)).collect();
        let message = format!(
            "The drain would fail. The PodDisruptionBudgets {} {} select {}, and the server evicts \
             no pod that has more than one.",
            words::list(self.pdbs.iter().map(|pdb| &pdb.metadata.name)),
            if self.pdbs.len() == 2 { "both" } else { "all" },
            pod_names(&self.pods),
        );
        let finding = Finding::new(ids::pdb::OVERLAP, Severity::Error, message)
            .on(others.first()?.object())
            .related(self.pdbs.iter().map(|pdb| pdb.object()));
        let mut separation = Separation::default();
        for other in others {
            separation.narrow(&Split::new(index, other), index, workloads_of);
        }
        Some(separation.add_to(finding, keeper))
    }
}

impl<'a> Separation<'a> {
    /// Adds the change that makes one PDB select only the pods that it keeps.
    fn narrow(&mut self, split: &Split<'a>, index: &Pdbs<'a>, workloads_of: WorkloadsOf<'_>) {
        let name = &split.pdb.metadata.name;
        self.weakenings.extend(split.weaker_keeper(index, workloads_of));
        let selector_field = FieldPath::of("spec.selector");
        let change = setting::change_to(split.pdb);
        if split.kept.is_empty() {
            // A PDB with no selector selects no pod. One with an empty selector selects them all.
            self.fixes.push(Fix::Change(change.set(selector_field, Value::Null)));
            self.emptied.push(name);
        } else if let Some(selector) = split.selector_of_kept_pods() {
            self.fixes.push(Fix::Change(change.set(selector_field, selector_json(&selector))));
            self.lines.push(format!("{name} keeps its other pods."));
            self.lower_if_it_would_hang(split, index, workloads_of);
        } else {
            self.lines.push(format!(
                "No label tells these pods from the others of {name}. Give them a label of their \
                 own, and exclude that label in the selector of {name}."
            ));
        }
    }

    /// Adds a lower setting for a PDB that allows an eviction now, but would allow none with fewer
    /// pods. For example, `minAvailable: 5` becomes 2 when three of its six pods are ceded.
    fn lower_if_it_would_hang(
        &mut self,
        split: &Split<'a>,
        index: &Pdbs<'a>,
        workloads_of: WorkloadsOf<'_>,
    ) {
        let Split { pdb, kept, .. } = split;
        let narrowed = index.status_over(pdb, kept.clone());
        let allows_eviction = |status: &PdbStatus<'_>| most_down(status).map(|most| most > 0);
        // A manifest does not tell how many pods a DaemonSet has, and one made-up pod stands for them.
        let is_uncounted = kept.iter().any(|pod| pod.stays_on_node() && pod.node.is_empty());
        if is_uncounted
            || allows_eviction(&index.status(pdb)) != Some(true)
            || allows_eviction(&narrowed) != Some(false)
        {
            return;
        }
        let name = &pdb.metadata.name;
        let attainable = narrowed.attainable;
        let lowered = setting::require(pdb, narrowed.terms.ok(), attainable - 1);
        let pods = pod_count(attainable);
        self.lines.push(format!("With {pods} left, it needs {} to allow a drain.", lowered.text));
        if let Some(given_up) =
            protection_given_up(lowered.required, attainable, &workloads_of(kept))
        {
            self.weakenings.push(Weakening {
                effect: format!("leaves {name} with {pods} and {}, which {given_up}", lowered.text),
                hint: format!(
                    "Give each workload under {name} a PDB of its own, and delete {name}."
                ),
            });
        }
        self.fixes.push(lowered.fix);
    }

    /// Gives the finding its hint and its fix, which is a withheld one if it weakens anything.
    fn add_to(self, mut finding: Finding, keeper: &Pdb) -> Finding {
        let Self { fixes, mut lines, emptied, weakenings } = self;
        if let Some(Weakening { hint, .. }) = weakenings.first() {
            let effects: Vec<&str> =
                weakenings.iter().map(|weakening| weakening.effect.as_str()).collect();
            let effect = effects.join(", and ");
            let risky_fix = RiskyFix { id: ids::pdb::WEAKENED, effect, fixes };
            return finding.hint(hint.clone()).risky_fix(risky_fix);
        }
        let first_line = format!(
            "Leave these pods to {}, which still protects them with {}.",
            keeper.metadata.name,
            setting::describe(keeper),
        );
        lines.insert(0, first_line);
        if !emptied.is_empty() {
            let names = words::list(&emptied);
            lines.push(format!("Then no pod is left to {names}, which you can delete:"));
            let delete = Command::kubectl(["delete", "poddisruptionbudget"]);
            finding = finding.command(delete.namespace(&keeper.metadata.namespace).args(emptied));
        }
        finding.hint(lines.join("\n")).fix(fixes)
    }
}

impl<'a> Split<'a> {
    fn new(index: &Pdbs<'a>, pdb: &'a Pdb) -> Self {
        let mut split = Self { pdb, kept: Vec::new(), ceded: BTreeMap::new() };
        for &pod in &index.status(pdb).pods {
            match index.most_specific(pod) {
                Some(keeper) if !std::ptr::eq(keeper, pdb) => {
                    split.ceded.entry(keeper.object()).or_insert((keeper, Vec::new())).1.push(pod);
                }
                _ => split.kept.push(pod),
            }
        }
        split
    }

    /// Returns the weakening, if some keeper protects its ceded pods less than this PDB does.
    fn weaker_keeper(&self, index: &Pdbs<'a>, workloads_of: WorkloadsOf<'_>) -> Option<Weakening> {
        let stricter = &self.pdb.metadata.name;
        self.ceded.values().find_map(|(keeper, pods)| {
            let workloads = workloads_of(pods);
            let given_up =
                protection_lost(&index.status(self.pdb), &index.status(keeper), &workloads)?;
            let keeper = &keeper.metadata.name;
            Some(Weakening {
                effect: format!("leaves {} to {keeper}, which {given_up}", pod_names(pods)),
                hint: format!("Delete {keeper}, or make it as strict as {stricter} first."),
            })
        })
    }

    /// Returns the PDB's selector, narrowed to exclude the ceded pods. It is `None` if no label tells
    /// those from the kept ones.
    ///
    /// Each keeper's pods are excluded by the opposite of a requirement in that keeper's selector.
    /// Any other label of theirs might be missing from their replacements.
    fn selector_of_kept_pods(&self) -> Option<Selector> {
        let mut exclusions: Vec<Requirement> = Vec::new();
        for (keeper, _) in self.ceded.values() {
            let matches_no_kept_pod = |requirement: &&Requirement| {
                self.kept.iter().all(|pod| !requirement.matches(&pod.labels))
            };
            let requirement = keeper.spec.selector.as_ref()?.0.iter().find(matches_no_kept_pod)?;
            add_exclusion(&mut exclusions, opposite(requirement)?);
        }
        let mut selector = self.pdb.spec.selector.clone().unwrap_or_default();
        selector.0.extend(exclusions);
        Some(selector)
    }
}

/// How many of a PDB's attainable pods may be down at once. `None` if it cannot be computed.
fn most_down(status: &PdbStatus<'_>) -> Option<i64> {
    Some(status.attainable - status.terms.as_ref().ok()?.desired_healthy)
}

/// Says what the pods of `workloads` lose when they go from the PDB `before` to the PDB `after`, if
/// they lose anything. The text reads after "which".
fn protection_lost(
    before: &PdbStatus<'_>,
    after: &PdbStatus<'_>,
    workloads: &[SelectedWorkload],
) -> Option<String> {
    let down_after = most_down(after)?;
    let given_up = |status: &PdbStatus<'_>, down: i64| {
        protection_given_up(status.attainable - down, status.attainable, workloads)
    };
    // A PDB that cannot be computed allows no eviction.
    let down_before = most_down(before).unwrap_or(0);
    if given_up(before, down_before).is_none()
        && let Some(given_up) = given_up(after, down_after)
    {
        return Some(given_up);
    }
    // Any PDB that a drain can pass lets one pod go, so that much is no weakening.
    let down_before = down_before.max(1);
    (down_after > down_before)
        .then(|| format!("lets {down_after} pods be down at once instead of {down_before}"))
}

/// Returns the requirement that matches exactly the labels which this one does not.
fn opposite(requirement: &Requirement) -> Option<Requirement> {
    let operator = match requirement.operator {
        Operator::In => Operator::NotIn,
        Operator::NotIn => Operator::In,
        Operator::Exists => Operator::DoesNotExist,
        Operator::DoesNotExist => Operator::Exists,
        Operator::Gt | Operator::Lt => return None,
    };
    Some(Requirement { operator, ..requirement.clone() })
}

/// Adds a requirement to the list. All `NotIn` values of one key go into one requirement.
fn add_exclusion(exclusions: &mut Vec<Requirement>, exclusion: Requirement) {
    let is_same_list = |other: &&mut Requirement| {
        other.key == exclusion.key
            && [other.operator, exclusion.operator] == [Operator::NotIn, Operator::NotIn]
    };
    if let Some(list) = exclusions.iter_mut().find(is_same_list) {
        list.values.extend(exclusion.values);
        list.values.sort();
        list.values.dedup();
    } else if !exclusions.contains(&exclusion) {
        exclusions.push(exclusion);
    }
}

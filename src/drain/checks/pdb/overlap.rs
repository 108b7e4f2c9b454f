//! Pods under several PodDisruptionBudgets (PDBs), which the server never evicts, and the selectors
//! that leave each pod under one.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::cure::{SelectedWorkload, protection_given_up};
use super::{pod_names, setting};
use crate::drain::checks::fixes::selector_json;
use crate::drain::ids;
use crate::drain::pdb::Pdbs;
use crate::drain::snapshot::{Pdb, Pod};
use crate::k8s::{FieldPath, ObjectRef, Operator, Requirement, Selector, Str};
use crate::report::{Command, Finding, Fix, RiskyFix, Severity};
use crate::words;

/// Several PDBs, and the pods that exactly those PDBs select.
pub struct Overlap<'a> {
    pdbs: Vec<&'a Pdb>,
    pub pods: Vec<&'a Pod>,
}

/// What a PDB selects once it has left to other PDBs the pods that those keep.
enum Remainder {
    /// It keeps some pods, which this selector matches.
    Pods(Selector),
    Nothing,
    /// It keeps some pods, but no label tells them from the rest.
    Inseparable,
}

/// Groups those of the pods that have several PDBs by their PDBs.
pub fn find_all<'a>(index: &Pdbs<'a>, pods: &[&'a Pod]) -> Vec<Overlap<'a>> {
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
    /// The error, with a fix that leaves the pods to their most specific PDB. `workloads` are those
    /// of the pods.
    pub fn finding(&self, index: &Pdbs<'a>, workloads: &[SelectedWorkload]) -> Option<Finding> {
        let kept = index.most_specific(self.pods.first()?)?;
        let others: Vec<&Pdb> =
            self.pdbs.iter().copied().filter(|pdb| !std::ptr::eq(*pdb, kept)).collect();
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
        let finding = with_narrowed_selectors(finding, index, kept, &others);

        let given_up_under = |pdb: &'a Pdb| {
            let status = index.status(pdb);
            let required = status.terms.as_ref().ok()?.desired_healthy;
            protection_given_up(required, status.attainable, workloads)
        };
        if let Some(given_up) = given_up_under(kept)
            && let Some(stricter) = others.iter().find(|other| given_up_under(other).is_none())
        {
            return Some(withhold_fix(finding, kept, stricter, &given_up));
        }
        Some(finding)
    }
}

/// Adds the fixes that take the shared pods out of the `others`, and the hint on what each keeps.
fn with_narrowed_selectors<'a>(
    mut finding: Finding,
    index: &Pdbs<'a>,
    kept: &Pdb,
    others: &[&'a Pdb],
) -> Finding {
    let mut hint = format!(
        "Leave these pods to {}, which still protects them with {}.",
        kept.metadata.name,
        setting::describe(kept),
    );
    let mut emptied = Vec::new();
    for other in others {
        let name = &other.metadata.name;
        let selector = match remainder(index, other) {
            Remainder::Pods(selector) => {
                hint += &format!("\n{name} keeps its other pods.");
                selector_json(&selector)
            }
            Remainder::Nothing => {
                emptied.push(name);
                Value::Null
            }
            Remainder::Inseparable => {
                hint += &format!(
                    "\nNo label tells them from the other pods of {name}: add one, and exclude it."
                );
                continue;
            }
        };
        let change = setting::change_to(other).set(FieldPath::of("spec.selector"), selector);
        finding.fixes.push(Fix::Change(change));
    }
    if !emptied.is_empty() {
        hint +=
            &format!("\nThen no pod is left to {}, which you can delete:", words::list(&emptied));
        let delete = Command::kubectl(["delete", "poddisruptionbudget"]);
        finding = finding.command(delete.namespace(&kept.metadata.namespace).args(emptied));
    }
    finding.hint(hint)
}

/// For a fix that would leave the pods to a PDB, `kept`, that protects them less than `stricter`.
fn withhold_fix(mut finding: Finding, kept: &Pdb, stricter: &Pdb, given_up: &str) -> Finding {
    let kept = &kept.metadata.name;
    let risky_fix = RiskyFix {
        id: ids::pdb::WEAKENED,
        effect: format!("leaves these pods to {kept}, which {given_up}"),
        fixes: std::mem::take(&mut finding.fixes),
    };
    finding.commands.clear();
    let hint = format!("Delete {kept}, or make it as strict as {} first.", stricter.metadata.name);
    finding.hint(hint).risky_fix(risky_fix)
}

fn remainder<'a>(index: &Pdbs<'a>, pdb: &'a Pdb) -> Remainder {
    let mut kept_pods = Vec::new();
    let mut ceded = Vec::new();
    for pod in &index.status(pdb).pods {
        match index.most_specific(pod) {
            Some(other) if !std::ptr::eq(other, pdb) => ceded.push((*pod, other)),
            _ => kept_pods.push(*pod),
        }
    }
    if kept_pods.is_empty() {
        return Remainder::Nothing;
    }
    let mut excluded: BTreeMap<&Str, BTreeSet<&str>> = BTreeMap::new();
    for (pod, other) in ceded {
        let Some((key, value)) = distinguishing_label(pod, other, &kept_pods) else {
            return Remainder::Inseparable;
        };
        excluded.entry(key).or_default().insert(value);
    }
    let mut selector = pdb.spec.selector.clone().unwrap_or_default();
    for (key, values) in excluded {
        let values = values.into_iter().map(Str::from).collect();
        selector.0.push(Requirement { key: key.clone(), operator: Operator::NotIn, values });
    }
    Remainder::Pods(selector)
}

/// A label of the pod that none of the `others` has. It must be one that the pod's own `pdb` selects
/// by, since only such a label is sure to be on the pod's replacements too.
fn distinguishing_label<'a>(
    pod: &'a Pod,
    pdb: &'a Pdb,
    others: &[&Pod],
) -> Option<(&'a Str, &'a str)> {
    for Requirement { key, .. } in &pdb.spec.selector.as_ref()?.0 {
        if let Some(value) = pod.labels.get(key)
            && others.iter().all(|other| other.labels.get(key) != Some(value))
        {
            return Some((key, value));
        }
    }
    None
}

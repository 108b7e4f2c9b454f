//! Notes on how many replicas a workload declares: one, or several with no PodDisruptionBudget (PDB).
//!
//! A stand-in is one made-up pod that represents all replicas of a workload.

use super::StandIns;
use super::pdbs::{ADDED_LABELS, may_select};
use crate::drain::checks::Question;
use crate::drain::checks::fixes::new_pdb;
use crate::drain::checks::single_replica::{ReplicaCounts, no_ready_replica};
use crate::drain::snapshot::{Pdb, Pod, PodIndex, Scale, Template};
use crate::drain::{ids, operators};
use crate::report::{Finding, RiskyFix, Severity};

pub(super) fn single_replicas(stand_ins: &StandIns<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for pod in &stand_ins.evicted {
        let Some(template) = stand_ins.input.templates.behind(pod) else { continue };
        let Some(replicas) = template.replicas() else { continue };
        // An operator may run each of its replicas as a Deployment of its own.
        if operators::of(pod).is_some_and(|operator| operator.has_deployment_per_pod()) {
            continue;
        }
        let count = replicas.count as usize;
        let counts = ReplicaCounts { desired: Some(count), serving: count, elsewhere: 0 };
        if let Some(finding) = no_ready_replica(&counts, Question::Audit) {
            let finding = finding.on(template.object.clone());
            findings.push(finding.field(replicas.object.clone(), replicas.field.clone()));
        }
    }
    findings
}

/// A note for each workload of several replicas that no PDB selects. Other drainers await no
/// replacement, so only a PDB keeps them from taking every replica.
///
/// The fix creates the PDB. It is withheld unless the cluster's own PDBs were read, because the
/// server evicts no pod that has two.
pub(super) fn without_pdb(stand_ins: &StandIns<'_>) -> Vec<Finding> {
    let templates = stand_ins.input.templates;
    if !templates.gaps.is_empty() {
        return Vec::new();
    }
    // These PDBs may select a workload although they do not select its stand-in.
    let all = || stand_ins.cluster.pdbs.seen();
    let by_added_label: Vec<&Pdb> = all().filter(|pdb| selects_by_added_label(pdb)).collect();
    let misplaced: Vec<&Pdb> =
        all().filter(|pdb| may_be_for_other_namespace(stand_ins, pdb)).collect();
    let neighbours = Neighbours::new(stand_ins);
    let mut findings = Vec::new();
    for pod in &stand_ins.evicted {
        let Some(template) = templates.behind(pod) else { continue };
        let has_several = template.replicas().is_some_and(|replicas| replicas.count > 1);
        // An operator decides on the PDBs of its own workloads.
        if !has_several || template.has_owner || operators::of(pod).is_some() {
            continue;
        }
        let in_namespace =
            by_added_label.iter().filter(|pdb| pdb.metadata.namespace == pod.namespace);
        let may_have_pdb = may_have_pdb_today(stand_ins, template, pod)
            || !stand_ins.pdbs.covering(pod).is_empty()
            || in_namespace.chain(&misplaced).any(|pdb| may_select(pdb, template));
        if may_have_pdb {
            continue;
        }
        let message = "With no PodDisruptionBudget, another tool's drain can evict every replica \
            of a workload before any replacement is ready.";
        let mut finding = Finding::new(ids::pdb::MISSING, Severity::Info, message)
            .on(template.object.clone())
            .hint("A PDB with maxUnavailable: 1 lets one replica go at a time.");
        let is_name_free =
            matches!(stand_ins.cluster.pdbs.get(&pod.namespace, &pod.name), Ok(None));
        if is_name_free && neighbours.selects_only_own_pods(template, pod) {
            let fixes = vec![new_pdb(&pod.namespace, &pod.name, &template.selector)];
            finding = if stand_ins.input.are_files_alone() {
                let effect = "adds it, and so blocks every eviction if the cluster has one already";
                finding.risky_fix(RiskyFix { id: ids::pdb::ADDED, effect: effect.into(), fixes })
            } else {
                finding.fix(fixes)
            };
        }
        findings.push(finding);
    }
    findings
}

/// Whether a PDB in a file selects nothing where it stands, and so may be applied to another
/// namespace. That is so where only one of a PDB and its workload names a namespace.
fn may_be_for_other_namespace<'r>(stand_ins: &StandIns<'r>, pdb: &'r Pdb) -> bool {
    pdb.metadata.uid.is_empty() && stand_ins.pdbs.status(pdb).pods.is_empty()
}

fn selects_by_added_label(pdb: &Pdb) -> bool {
    let Some(selector) = &pdb.spec.selector else { return false };
    ADDED_LABELS.iter().any(|label| selector.mentions(label))
}

/// Whether a PDB selects one of the workload's running pods, by a label that its template lacks, or
/// the cluster's PDBs are not known. `stand_in` is the workload's.
fn may_have_pdb_today(stand_ins: &StandIns<'_>, template: &Template, stand_in: &Pod) -> bool {
    let Some(cluster) = stand_ins.input.cluster else { return false };
    if cluster.pdbs.within(&stand_in.namespace).is_err() {
        return true;
    }
    if template.selector.is_empty() {
        return false;
    }
    let running = stand_ins.running.matching(Some(&stand_in.namespace), &template.selector);
    running.into_iter().any(|pod| !stand_ins.pdbs.covering(pod).is_empty())
}

/// The pods and workloads that a new PDB might select by mistake.
struct Neighbours<'s, 'r> {
    stand_ins: &'s StandIns<'r>,
    declared: PodIndex<'r>,
    /// The workloads that have no stand-in, such as Jobs.
    without_stand_in: Vec<&'r Template>,
}

impl<'s, 'r> Neighbours<'s, 'r> {
    fn new(stand_ins: &'s StandIns<'r>) -> Self {
        let has_no_stand_in = |template: &&Template| match &template.scale {
            Scale::Replicas(replicas) => replicas.count == 0,
            Scale::EachNode => false,
            Scale::RunsOnce | Scale::Unknown => true,
        };
        Self {
            stand_ins,
            declared: PodIndex::new(&stand_ins.cluster.pods),
            without_stand_in: stand_ins
                .input
                .templates
                .all
                .values()
                .filter(has_no_stand_in)
                .collect(),
        }
    }

    /// Whether the workload's selector matches no other workload's pods. A PDB that did could overlap
    /// with another, or could not be computed, and either would block every eviction.
    fn selects_only_own_pods(&self, template: &Template, stand_in: &Pod) -> bool {
        let selector = &template.selector;
        if selector.is_empty() {
            return false;
        }
        let namespace = Some(&stand_in.namespace);
        let is_own = |pod: &&Pod| {
            self.stand_ins.input.templates.workload_of(pod).as_ref() == Some(&template.object)
        };
        let selects_other_template = self.without_stand_in.iter().any(|other| {
            other.object.namespace == template.object.namespace && selector.matches(&other.labels)
        });
        !selects_other_template
            && self.declared.matching(namespace, selector).len() == 1
            && self.stand_ins.running.matching(namespace, selector).iter().all(is_own)
    }
}

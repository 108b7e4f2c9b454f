//! The fix for a PDB that blocks a drain. It keeps a pod ready and a quorum whole, or it is withheld.

use super::relax::{Relaxed, pods, relax};
use crate::drain::ids;
use crate::drain::pdb::{Pdbs, Terms};
use crate::drain::plan::majority;
use crate::drain::snapshot::{
    IntOrPercent, Lookup, Pdb, Pod, ReplicaField, Replication, Snapshot, Software, Template,
    WorkloadRef,
};
use crate::k8s::ObjectRef;
use crate::report::{Finding, Fix, RiskyFix};
use crate::words;

/// A workload whose pods a PDB selects.
pub struct Covered {
    object: ObjectRef,
    replicas: i64,
    replication: Replication,
    raisable: Option<Box<ReplicaField>>,
}

/// A PDB that requires more ready pods than a drain leaves.
pub struct TooStrict<'a> {
    pub pdb: &'a Pdb,
    /// None where the PDB cannot rely on a scale.
    pub terms: Option<Terms>,
    pub attainable: i64,
    /// The most that it may require if the drain is to finish.
    pub keep: i64,
    pub covered: &'a [Covered],
}

impl Covered {
    pub fn of_template(template: &Template) -> Self {
        let replicas = template.replicas();
        Self {
            object: template.object.clone(),
            replicas: replicas.map_or(0, |replicas| replicas.count.into()),
            replication: template.replication,
            raisable: replicas.and_then(|replicas| replicas.raisable.clone()),
        }
    }

    pub fn of_pods(cluster: &Snapshot, pdbs: &Pdbs<'_>, pods: &[&Pod]) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        let mut workloads =
            Vec::from_iter(pods.iter().map(|pod| (WorkloadRef::of(pod, &cluster.workloads), *pod)));
        workloads.retain(|(_, pod)| pod.is_active());
        workloads.sort_by_cached_key(|(workload, _)| workload.object());
        for members in workloads.chunk_by(|one, other| one.0 == other.0) {
            let (reference, pod) = &members[0];
            let mut covered = Self {
                object: reference.object(),
                replicas: members.len() as i64,
                replication: Replication::Unknown,
                raisable: None,
            };
            if let Lookup::Found(workload) = reference.workload(&cluster.workloads) {
                covered.replicas = workload.replicas.into();
                covered.replication = workload.replication();
                covered.raisable = match pdbs.hpa(reference) {
                    Some(hpa) => hpa.replica_field(),
                    None => workload.replica_field(),
                };
            } else if pod.spec.software.is_some_and(Software::may_need_quorum) {
                covered.replication = Replication::Quorum;
            }
            all.push(covered);
        }
        all
    }
}

/// What is lost under a PDB that keeps only so many pods ready. It reads after "which".
pub fn loss(kept: i64, attainable: i64, covered: &[Covered]) -> Option<String> {
    if kept < 1 {
        return Some("protects no pod: all of them could be evicted at once".into());
    }
    let mut quorums = quorums(covered).into_iter();
    let opened = quorums.find(|quorum| quorum.members - (attainable - kept) < quorum.majority())?;
    Some(format!("lets a drain take the quorum of {}", opened.workloads))
}

/// Pods that work only while a majority of them is ready.
struct Quorum {
    /// Their workloads, as a sentence lists them.
    workloads: String,
    members: i64,
}

impl Quorum {
    fn majority(&self) -> i64 {
        majority(self.members.try_into().unwrap_or(0)) as i64
    }
}

/// Workloads of one member each are taken to form one quorum, as a PDB selects them together.
fn quorums(covered: &[Covered]) -> Vec<Quorum> {
    let mut quorums = Vec::new();
    let mut single_members = Vec::new();
    for workload in covered.iter().filter(|workload| workload.replication == Replication::Quorum) {
        if workload.replicas == 1 {
            single_members.push(&workload.object);
        } else {
            let workloads = workload.object.to_string();
            quorums.push(Quorum { workloads, members: workload.replicas });
        }
    }
    if !single_members.is_empty() {
        let members = single_members.len() as i64;
        quorums.push(Quorum { workloads: words::list(single_members), members });
    }
    quorums
}

impl TooStrict<'_> {
    /// Gives the finding its fix and its hint.
    pub fn cure(&self, mut finding: Finding) -> Finding {
        let relaxed = relax(self.pdb, self.terms, self.attainable, self.keep);
        let Some(loss) = loss(relaxed.kept, self.attainable, self.covered) else {
            return finding.hint(relaxed.effect(self.attainable)).fix([relaxed.fix]);
        };
        if let Some(quorum) = quorums(self.covered).iter().find(|quorum| quorum.members > 1) {
            finding.message += &format!(
                " The quorum of {} needs {} of {}.",
                quorum.workloads,
                quorum.majority(),
                pods(quorum.members)
            );
        }
        let finding = match self.by_one_more_replica() {
            Some((hint, fixes)) => finding.hint(hint).fix(fixes),
            None => finding.hint("No setting of this PDB both protects its pods and lets them be drained. It takes more ready replicas."),
        };
        finding.risky_fix(RiskyFix {
            id: ids::pdb::WEAKENED,
            effect: format!("sets {}, which {loss}", relaxed.setting),
            fixes: vec![relaxed.fix],
        })
    }

    /// A second replica or a third member, with a PDB that requires as many pods as it does now.
    fn by_one_more_replica(&self) -> Option<(String, Vec<Fix>)> {
        let [workload] = self.covered else { return None };
        let ReplicaField { change, path } = *workload.raisable.clone()?;
        self.terms?;
        let present = workload.replicas;
        if present != self.attainable || self.keep != present - 1 {
            return None;
        }
        let mut hint = match (workload.replication, present) {
            (Replication::Stateless, 1) => {
                String::from("With a second replica, a drain leaves one ready.")
            }
            // A single member may have no peers configured, and each new one would start a store of its own.
            (Replication::Quorum, 2) => "With a third member, a drain leaves the quorum whole. \
                The new member may have to be added to the others' list of peers."
                .into(),
            _ => return None,
        };
        let raised = present + 1;
        let mut fixes = vec![Fix::Change(change.set(path, raised))];
        if self.required_of(raised) > present {
            let terms = Terms { expected_pods: raised, desired_healthy: raised };
            let Relaxed { fix, setting, .. } = relax(self.pdb, Some(terms), raised, present);
            hint += &format!(" With {setting}, the PDB still requires {}.", pods(present));
            fixes.push(fix);
        }
        Some((hint, fixes))
    }

    /// How many pods the PDB would require of so many replicas.
    fn required_of(&self, replicas: i64) -> i64 {
        let of = |share: IntOrPercent| share.of(replicas);
        match self.pdb.spec.max_unavailable {
            Some(most) => replicas - of(most),
            None => self.pdb.spec.min_available.map_or(0, of),
        }
    }
}

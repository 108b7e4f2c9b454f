//! The fix for a PodDisruptionBudget (PDB) that blocks a drain.
//!
//! The least fix relaxes the PDB. That is withheld if the PDB would then keep no pod ready, or would
//! let a drain take a quorum, even one that is only possible. The fix then adds a replica instead,
//! where that is safe.
//!
//! A PDB's attainable pods are those that are ready once all have started.

use std::collections::BTreeMap;

use super::pod_count;
use super::setting::{self, NewSetting};
use crate::drain::ids;
use crate::drain::pdb::{Pdbs, Terms};
use crate::drain::plan::majority;
use crate::drain::snapshot::{
    Controller, Listing, Pdb, Pod, ReplicaField, Replication, Service, Snapshot, Software,
    Template, WorkloadRef,
};
use crate::k8s::{Kind, ObjectRef, StringMap};
use crate::report::{Finding, Fix, RiskyFix};
use crate::words;

/// A workload whose pods a PDB selects, as far as that bears on the PDB's fix.
pub(crate) struct SelectedWorkload {
    object: ObjectRef,
    replicas: i64,
    replication: Replication,
    /// Whether its pods may need a majority, although nothing proves it: they have lasting names,
    /// data of their own, or a headless Service through which to find each other.
    may_be_quorum: bool,
    /// The field through which a fix may add a replica.
    replica_field: Option<Box<ReplicaField>>,
}

/// The numbers from which the fix for a PDB that requires too many pods is worked out.
pub(crate) struct Cure<'a> {
    pub pdb: &'a Pdb,
    /// `None` where the owners of its pods have no scale.
    pub terms: Option<Terms>,
    /// How many ready pods the PDB can count on.
    pub attainable: i64,
    /// The most that it may require if the drain is to finish.
    pub most_required: i64,
    pub workloads: &'a [SelectedWorkload],
}

/// Pods that work only while a majority of them is ready, or that may.
struct Quorum {
    /// Their workloads, as a sentence lists them.
    workloads: String,
    members: i64,
    /// Whether their image or their ports show that they elect by majority.
    is_certain: bool,
}

impl SelectedWorkload {
    /// The workload as its template declares it. `services` are those of the cluster or the input.
    pub(crate) fn from_template(template: &Template, services: &Listing<Service>) -> Self {
        let replicas = template.replicas();
        let count = replicas.map_or(0, |replicas| replicas.count);
        let namespace = template.object.namespace.as_deref().unwrap_or_default();
        // A Deployment that runs several replicas now shows that its autoscaler may keep two.
        let runs_above_minimum =
            template.object.kind == Kind::DEPLOYMENT.name && count == 1 && template.stated > 1;
        Self {
            object: template.object.clone(),
            replicas: count.into(),
            replication: if runs_above_minimum {
                Replication::Stateless
            } else {
                template.replication
            },
            may_be_quorum: template.may_be_quorum
                || has_headless_service(services, namespace, &template.labels),
            replica_field: replicas.and_then(|replicas| replicas.raisable.clone()),
        }
    }

    /// The workloads of the active ones among these pods.
    pub(crate) fn all_of_pods(cluster: &Snapshot, pdbs: &Pdbs<'_>, pods: &[&Pod]) -> Vec<Self> {
        let mut by_workload: BTreeMap<WorkloadRef, Vec<&Pod>> = BTreeMap::new();
        for pod in pods.iter().filter(|pod| pod.is_active()) {
            by_workload.entry(WorkloadRef::of(pod, &cluster.workloads)).or_default().push(pod);
        }
        by_workload
            .iter()
            .map(|(reference, pods)| Self::from_pods(cluster, pdbs, reference, pods))
            .collect()
    }

    /// Describes a workload by its running `pods`, of which there is at least one.
    fn from_pods(
        cluster: &Snapshot,
        pdbs: &Pdbs<'_>,
        reference: &WorkloadRef,
        pods: &[&Pod],
    ) -> Self {
        let pod = pods[0];
        let is_replica = !reference.is(Controller::DaemonSet) && !reference.is(Controller::Job);
        let shows_membership = reference.is(Controller::StatefulSet)
            || pod.spec.may_be_quorum_member()
            || has_headless_service(&cluster.services, &pod.namespace, &pod.labels);
        let mut selected = Self {
            object: reference.object(),
            replicas: pods.len() as i64,
            replication: Replication::Unknown,
            may_be_quorum: is_replica && shows_membership,
            replica_field: None,
        };
        if let Some(workload) = reference.workload(&cluster.workloads).found() {
            selected.replicas = workload.replicas.into();
            selected.replication = workload.replication();
            selected.replica_field = match pdbs.hpa(reference) {
                Some(hpa) => hpa.replica_field(),
                None => workload.replica_field(),
            };
        } else if pod.spec.software.is_some_and(Software::may_need_quorum) {
            selected.replication = Replication::Quorum;
        }
        selected
    }
}

fn has_headless_service(services: &Listing<Service>, namespace: &str, labels: &StringMap) -> bool {
    let mut services = services.within(namespace).into_iter().flatten();
    services.any(|service| service.is_headless() && service.selects(labels))
}

/// What is given up under a PDB that requires only `required` of its `attainable` pods, if anything
/// is. The text reads after "which".
pub(crate) fn protection_given_up(
    required: i64,
    attainable: i64,
    workloads: &[SelectedWorkload],
) -> Option<String> {
    if required < 1 {
        return Some("protects no pod: all of them could be evicted at once".into());
    }
    let most_down = attainable - required;
    let mut quorums = quorums_among(workloads).into_iter();
    let lost = quorums.find(|quorum| quorum.members - most_down < quorum.majority())?;
    let condition = if lost.is_certain { "" } else { ", if it has one" };
    Some(format!("lets a drain take the quorum of {}{condition}", lost.workloads))
}

/// Each workload of several members is a quorum of its own. The workloads of one member each are
/// taken to form one quorum, since a PDB selects them together.
fn quorums_among(workloads: &[SelectedWorkload]) -> Vec<Quorum> {
    let is_certain = |workload: &SelectedWorkload| workload.replication == Replication::Quorum;
    let mut quorums = Vec::new();
    let mut single_members = Vec::new();
    for workload in
        workloads.iter().filter(|workload| is_certain(workload) || workload.may_be_quorum)
    {
        if workload.replicas == 1 {
            single_members.push(workload);
        } else if workload.replicas > 1 {
            quorums.push(Quorum {
                workloads: workload.object.to_string(),
                members: workload.replicas,
                is_certain: is_certain(workload),
            });
        }
    }
    if single_members.iter().any(|workload| is_certain(workload)) {
        single_members.retain(|workload| is_certain(workload));
    }
    // One pod that merely has data of its own forms no quorum.
    if let [first, others @ ..] = &single_members[..]
        && (is_certain(first) || !others.is_empty())
    {
        quorums.push(Quorum {
            workloads: words::list(single_members.iter().map(|workload| &workload.object)),
            members: single_members.len() as i64,
            is_certain: is_certain(first),
        });
    }
    quorums
}

impl Quorum {
    fn majority(&self) -> i64 {
        majority(self.members.try_into().unwrap_or(0)) as i64
    }

    /// A sentence on how many pods the quorum needs.
    fn describe(&self) -> String {
        let needs = format!("needs {} of {}", self.majority(), pod_count(self.members));
        if self.is_certain {
            format!("The quorum of {} {needs}.", self.workloads)
        } else {
            format!("If the pods of {} form a quorum, it {needs}.", self.workloads)
        }
    }
}

impl Cure<'_> {
    /// Gives the finding its fix and its hint.
    pub(crate) fn add_to(&self, mut finding: Finding) -> Finding {
        let relaxed = setting::require(self.pdb, self.terms, self.most_required);
        let kept = relaxed.required.min(self.attainable);
        let Some(given_up) = protection_given_up(kept, self.attainable, self.workloads) else {
            let pods = pod_count(self.attainable);
            let hint = format!("With {}, it still keeps {kept} of {pods} ready.", relaxed.text);
            return finding.hint(hint).fix([relaxed.fix]);
        };
        if let Some(quorum) = quorums_among(self.workloads).iter().find(|quorum| quorum.members > 1)
        {
            finding.message += &format!(" {}", quorum.describe());
        }
        let finding = match self.one_more_replica() {
            Some((hint, fixes)) => finding.hint(hint).fix(fixes),
            None => finding.hint(
                "No setting of this PDB both protects its pods and lets them be drained. It takes \
                 more ready replicas.",
            ),
        };
        finding.risky_fix(RiskyFix {
            id: ids::pdb::WEAKENED,
            effect: format!("sets {}, which {given_up}", relaxed.text),
            fixes: vec![relaxed.fix],
        })
    }

    /// The hint and the fixes for a second replica or a third member, under a PDB that then requires
    /// as many pods as the workload has now.
    fn one_more_replica(&self) -> Option<(String, Vec<Fix>)> {
        let [workload] = self.workloads else { return None };
        let ReplicaField { change, path } = *workload.replica_field.clone()?;
        let present = workload.replicas;
        let is_one_short = present == self.attainable && self.most_required == present - 1;
        if self.terms.is_none() || !is_one_short {
            return None;
        }
        let mut hint = String::from(why_one_more_is_safe(workload)?);
        let raised = present + 1;
        let mut fixes = vec![Fix::Change(change.set(path, raised))];
        if setting::required_of(self.pdb, raised) > present {
            let terms = Terms { expected_pods: raised, desired_healthy: raised };
            let NewSetting { fix, text, .. } = setting::require(self.pdb, Some(terms), present);
            hint += &format!(" With {text}, the PDB still requires {}.", pod_count(present));
            fixes.push(fix);
        }
        Some((hint, fixes))
    }
}

/// The hint for a workload that can safely get one more replica. A single member of a store cannot:
/// it may have no peers configured, and a second pod would start a store of its own.
fn why_one_more_is_safe(workload: &SelectedWorkload) -> Option<&'static str> {
    let is_stateful_set = workload.object.kind == Kind::STATEFUL_SET.name;
    match (workload.replication, workload.replicas) {
        (Replication::Stateless, 1) => Some("With a second replica, a drain leaves one ready."),
        (Replication::Quorum, 2) => Some(
            "With a third member, a drain leaves the quorum whole. The new member may have to be \
             added to the others' list of peers.",
        ),
        (replication, 2) if is_stateful_set || replication == Replication::Stateless => Some(
            "With a third replica, a drain leaves two ready. If the replicas have a list of peers, \
             add the new one to it.",
        ),
        _ => None,
    }
}

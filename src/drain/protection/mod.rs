//! For `protect`: how each workload can be kept up beside another drainer. That is read from the plan
//! for our own drain of each node. Where our drain would hold a pod or surge it, a PDB makes the other
//! drainer wait.

mod pdb_selector;

use std::collections::{BTreeMap, BTreeSet};

use super::options::Options;
use super::plan::{PdbRelease, Plan, Planner, Surge, WorkloadPlan};
use super::policy::filters::FilterResult;
use super::scheduler::Placement;
use super::snapshot::{DryRuns, OwnerKind, Pod, PodIndex, Snapshot, WorkloadRef, Workloads};
use super::{checks, ids, operators};
use crate::cluster::Gap;
use crate::k8s::{ObjectRef, Selector, Str};
use crate::report::Finding;

/// The name for [`Snapshot::node_autoscaler`] in a cluster that has none, since an upgrade may bring
/// nodes of its own.
pub const UPGRADE: &str = "the upgrade";

/// What can be done for one workload, and how it stood when that was worked out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assessment {
    /// See [`workload_key`].
    pub key: ObjectRef,
    /// The workload as findings name it.
    pub object: ObjectRef,
    pub protection: Protection,
    pub pdb: PdbSlot,
    pub ready: usize,
    /// `spec.replicas`, or `ready` where that is not known.
    pub desired: usize,
    /// One of its pods is detached.
    pub is_surging: bool,
    /// A pod that is starting counts as a replica, but only for some minutes.
    pub has_starting_pod: bool,
    /// Why its replacements find no node unless the upgrade adds one.
    pub lack_of_room: Option<String>,
}

/// What happens to a workload when its node is drained. A workload on several nodes gets the last of
/// their variants.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    /// The watched nodes have no pod that it depends on.
    Needless,
    /// Its own PDB decides, in a way that cannot be foreseen.
    LeftToOwner,
    /// A PDB keeps this many of its pods ready, and lets the others go.
    Paced { min_ready: usize },
    /// A PDB holds its pod until a surge has made the replacement ready.
    Surged,
    /// Its own PDB allows no eviction, and no surge gets its pod past that.
    Blocked,
    /// It goes down, for this reason.
    Impossible(String),
}

/// Whether a workload can get a temporary PDB.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PdbSlot {
    /// It has no PDB, and one with this selector would cover just its pods.
    Free(Selector),
    /// It has the PDB of this name.
    Taken(Str),
    /// It cannot, for this reason.
    Unusable(String),
}

/// The plan for one node, and what the drain's checks make of it.
struct NodePlan<'p, 'a> {
    planner: &'p Planner<'a>,
    plan: &'p Plan<'a>,
    findings: &'p [Finding],
}

impl Protection {
    /// How many ready pods the workload is promised.
    pub fn min_ready(&self) -> usize {
        match self {
            Self::Paced { min_ready } => *min_ready,
            Self::Surged | Self::Blocked => 1,
            Self::Needless | Self::LeftToOwner | Self::Impossible(_) => 0,
        }
    }
}

/// The pod's workload, as far as the pod alone tells. A watch and an assessment that both name a
/// workload so agree, whichever of them has seen its ReplicaSet.
pub fn workload_key(pod: &Pod) -> ObjectRef {
    WorkloadRef::of(pod, &Workloads::default()).object()
}

/// Whether the pod's controller keeps it running, unlike a Job, and can move it, unlike a DaemonSet.
pub fn is_replica(pod: &Pod) -> bool {
    let workload = WorkloadRef::of(pod, &Workloads::default());
    match workload.owner_kind {
        OwnerKind::Custom(_) => !operators::runs_once(pod) && !pod.stays_on_node(),
        _ => workload.replica_controller().is_some(),
    }
}

/// By node, the UIDs of the pods whose replacements a drain of these nodes starts first.
pub fn pods_to_surge(
    cluster: &Snapshot,
    options: &Options,
    nodes: &[Str],
    dry_runs: &DryRuns,
) -> BTreeMap<Str, BTreeSet<Str>> {
    let mut surged: BTreeMap<Str, BTreeSet<Str>> = BTreeMap::new();
    let planner = Planner::new(cluster, options, nodes);
    for workload in planner.plan(nodes, dry_runs).workloads {
        for pod in workload.pods().filter(|pod| pod.is_active() && workload.surges(pod)) {
            surged.entry(pod.node.clone()).or_default().insert(pod.uid.clone());
        }
    }
    surged
}

/// One for each workload with a replica on these nodes, in order. The snapshot must hold no temporary
/// PDB.
pub fn assess(
    cluster: &Snapshot,
    options: &Options,
    nodes: &[Str],
    dry_runs: &DryRuns,
) -> Vec<Assessment> {
    let planner = &Planner::new(cluster, options, nodes);
    let pods = PodIndex::new(&cluster.pods);
    let mut assessments: BTreeMap<ObjectRef, Assessment> = BTreeMap::new();
    for node in nodes {
        let plan = planner.plan(std::slice::from_ref(node), dry_runs);
        let findings = checks::run(planner, &plan, dry_runs).findings;
        let node_plan = NodePlan { planner, plan: &plan, findings: &findings };
        for workload in &plan.workloads {
            let Some(pod) = workload.pods().find(|pod| pod.is_active() && is_replica(pod)) else {
                continue;
            };
            let assessment = assessments.entry(workload_key(pod)).or_insert_with(|| {
                Assessment::new(pod, workload, pdb_slot(planner, &pods, workload))
            });
            let protection = node_plan.protection(workload, &assessment.pdb);
            if protection > assessment.protection {
                assessment.protection = protection;
            }
            assessment.is_surging |= is_surging(workload);
            if let Some(reason) = lack_of_room(workload) {
                assessment.lack_of_room = Some(reason.clone());
            }
        }
    }
    let mut assessments: Vec<Assessment> = assessments.into_values().collect();
    assessments.sort_by_cached_key(|assessment| assessment.object.key());
    assessments
}

impl Assessment {
    fn new(pod: &Pod, workload: &WorkloadPlan<'_>, pdb: PdbSlot) -> Self {
        Self {
            key: workload_key(pod),
            object: workload.workload_ref.object(),
            protection: Protection::Needless,
            pdb,
            ready: workload.ready,
            desired: workload.controller.map_or(workload.ready, |found| found.replicas as usize),
            is_surging: false,
            has_starting_pod: workload.starting > 0,
            lack_of_room: None,
        }
    }
}

fn is_surging(workload: &WorkloadPlan<'_>) -> bool {
    workload.pods().any(|pod| pod.is_active() && pod.detached().is_some())
}

fn placements<'w>(workload: &'w WorkloadPlan<'_>) -> impl Iterator<Item = &'w Placement> {
    workload.pods.iter().filter_map(|pod_plan| pod_plan.placement.as_ref())
}

fn lack_of_room<'w>(workload: &'w WorkloadPlan<'_>) -> Option<&'w String> {
    placements(workload).find_map(|placement| match placement {
        Placement::Unknown(reason) if reason.contains(UPGRADE) => Some(reason),
        _ => None,
    })
}

fn pdb_slot<'a>(
    planner: &Planner<'a>,
    pods: &PodIndex<'a>,
    workload: &WorkloadPlan<'a>,
) -> PdbSlot {
    let own_pdb = |pod: &Pod| Some(planner.pdbs.covering(pod).first()?.metadata.name.clone());
    if let Some(name) = workload.pods().filter(|pod| pod.is_active()).find_map(own_pdb) {
        return PdbSlot::Taken(name);
    }
    let reference = &workload.workload_ref;
    if let Err(gap) = planner.cluster.pdbs.within(&reference.namespace)
        && matches!(gap, Gap::Forbidden { .. })
    {
        return PdbSlot::Unusable(gap.to_string());
    }
    let Some(controller) = workload.controller else {
        return PdbSlot::Unusable(match reference.replica_controller() {
            Some(_) => format!("its {} was not found", reference.kind()),
            None => format!("a {} is not a built-in controller", reference.kind()),
        });
    };
    // The selector of a ReplicationController reads as empty.
    let mut selector = controller.selector.clone();
    if selector.is_empty() {
        selector = Selector::from(&*controller.template_labels);
    }

    let mut own = vec![&*controller.template_labels];
    let mut foreign = Vec::new();
    for pod in pods.matching(Some(&reference.namespace), &selector) {
        if !pod.is_active() {
            continue;
        }
        if WorkloadRef::of(pod, &planner.cluster.workloads) != *reference {
            foreign.push(&*pod.labels);
        } else if let Some(name) = own_pdb(pod) {
            return PdbSlot::Taken(name);
        } else {
            own.push(&*pod.labels);
        }
    }
    match pdb_selector::narrow(selector, &own, &foreign) {
        Some(selector) if !selector.is_empty() => PdbSlot::Free(selector),
        _ => PdbSlot::Unusable("no label tells its pods from those of another workload".into()),
    }
}

impl<'a> NodePlan<'_, 'a> {
    fn protection(&self, workload: &WorkloadPlan<'a>, pdb: &PdbSlot) -> Protection {
        if workload.ready == 0 {
            return Protection::Needless;
        }
        match pdb {
            PdbSlot::Free(_) => self.with_temporary_pdb(workload),
            PdbSlot::Taken(name) => self.with_own_pdb(workload, name),
            PdbSlot::Unusable(reason) => Protection::Impossible(reason.clone()),
        }
    }

    fn with_temporary_pdb(&self, workload: &WorkloadPlan<'a>) -> Protection {
        let object = workload.workload_ref.object();
        if self.planner.options.policy.allows(ids::LAST_REPLICA, Some(&object)) {
            return Protection::Impossible("--allow last-replica lets its last pod go".into());
        }
        if is_surging(workload) {
            return Protection::Surged;
        }
        if self.would_hold_for_good(&object) {
            let reason = "no replacement can become ready while its last pods are held";
            return Protection::Impossible(reason.into());
        }
        let min_ready = workload.replicas(&self.planner.guards).min_ready;
        if min_ready > 0 {
            return Protection::Paced { min_ready };
        }
        if !workload.has_downtime() {
            return Protection::Needless;
        }
        match self.obstacle_to_surge(workload) {
            None => Protection::Surged,
            Some(obstacle) => {
                Protection::Impossible(format!("it has one ready replica; {obstacle}"))
            }
        }
    }

    fn with_own_pdb(&self, workload: &WorkloadPlan<'a>, name: &str) -> Protection {
        if is_surging(workload) {
            return Protection::Surged;
        }
        let outcomes = &self.plan.simulation.pdbs;
        let outcome = outcomes.iter().find(|outcome| {
            let metadata = &outcome.pdb.metadata;
            metadata.namespace == workload.workload_ref.namespace && metadata.name == name
        });
        let Some(outcome) = outcome else { return Protection::LeftToOwner };
        let Some(desired_healthy) = outcome.desired_healthy else { return Protection::LeftToOwner };
        let is_released = !matches!(outcome.release, None | Some(PdbRelease::Stays(_)));
        let has_operator = workload.workload_ref.replica_controller().is_none()
            || workload.pods().any(|pod| self.plan.peers.group_of(pod).is_some());
        let allows_no_eviction = desired_healthy >= outcome.attainable;

        if allows_no_eviction && self.obstacle_to_surge(workload).is_none() {
            Protection::Surged
        } else if is_released || has_operator {
            Protection::LeftToOwner
        } else if allows_no_eviction {
            Protection::Blocked
        } else if desired_healthy == 0 || workload.has_downtime() {
            Protection::Impossible(format!("its own PDB {name} lets its last ready pod go"))
        } else {
            Protection::Paced { min_ready: 1 }
        }
    }

    /// Whether our own drain would wait in vain for a replacement of this workload.
    fn would_hold_for_good(&self, workload: &ObjectRef) -> bool {
        let consequences = self.findings.iter().flat_map(|finding| &finding.consequences);
        self.findings.iter().chain(consequences).any(|finding| {
            finding.id == ids::LAST_REPLICA && finding.object.as_ref() == Some(workload)
        })
    }

    /// Why the workload's replacement is not started first, if it is not.
    fn obstacle_to_surge(&self, workload: &WorkloadPlan<'a>) -> Option<String> {
        let is_marked = |pod: &Pod| {
            self.plan.pods.iter().any(|(planned, filter)| {
                planned.uid == pod.uid && matches!(filter, FilterResult::Blocked(_))
            })
        };
        let may_return =
            placements(workload).any(|placement| matches!(placement, Placement::Returns(_)));
        let obstacle = match &workload.surge {
            Surge::Unfit(reason) | Surge::Blocked(reason, _) => reason,
            Surge::Needless => "no other node can take its replacement",
            Surge::Possible => "only --surge starts its replacement first",
            Surge::Planned if may_return => "its replacement can land on the same node",
            Surge::Planned if workload.pods().any(is_marked) => "its pod is marked do-not-disrupt",
            Surge::Planned => return None,
        };
        Some(obstacle.into())
    }
}

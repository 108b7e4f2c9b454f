//! The cluster as the simulation of a drain sees and changes it, built from a plan.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another. A pod settles when
//! it runs on outside its Services for a while before its eviction. A node's turn is its position
//! in the order of the drain. A node's pods leave in waves, one after another. A PDB's attainable
//! pods are those that are ready once all have started. Of a pod's several PDBs, the most specific
//! is the one that a fix would keep: see `Pdbs::most_specific`.

use rustc_hash::FxHashMap;

use super::replacement::ordinal;
use super::{PdbOutcome, Plan, Planner, PodPlan, PodPosition, WhyLost, WorkloadPlan};
use crate::drain::pdb::{Pdbs, StatusError};
use crate::drain::policy::filters::FilterResult;
use crate::drain::policy::{
    DrainState, EvictionStage, Health, PdbState, PodId, PodState, ServiceState,
};
use crate::drain::services::endpoint_sets;
use crate::drain::snapshot::{KindFields, Pdb, Pod, Service};
use crate::k8s::Str;

/// The policy's state, and what else the simulation needs in order to act for the controllers.
#[derive(Default)]
pub(crate) struct SimulatedCluster<'a> {
    /// The policy's state, in which no node's turn has come yet.
    pub state: DrainState,
    /// For each node, its pods in the order of eviction.
    pub nodes: Vec<Vec<PodId>>,
    /// The pods by [`PodId`], which counts up in the order of eviction.
    pub pods: Vec<SimulatedPod<'a>>,
    /// For each workload, how many of its unready pods become ready if the drain waits for them.
    pub starting: Vec<usize>,
    /// The counts of each PDB, under the same index as in `state`.
    pub pdbs: Vec<PdbCounts<'a>>,
}

/// A leaving pod, as the simulated controllers see it.
#[derive(Clone, Copy)]
pub(crate) struct SimulatedPod<'a> {
    pub pod: &'a Pod,
    /// The pod's ordinal, if its StatefulSet creates pods in order.
    pub ordinal: Option<u32>,
}

/// The numbers that the disruption controller keeps for one PDB, as the simulation changes them.
pub(crate) struct PdbCounts<'a> {
    pub outcome: PdbOutcome<'a>,
    pub current_healthy: i64,
    pub desired_healthy: i64,
    /// How many of its pods are unready or missing, and do not leave.
    pub starting: i64,
    /// Its pods that are unready, and leave.
    pub unready: Vec<PodId>,
    /// Whether the replacement of one of its leaving pods finds no node.
    is_short_of_room: bool,
}

/// Builds a [`SimulatedCluster`] pod by pod, and gives each PDB and set of endpoints one index.
struct Builder<'p, 'a> {
    planner: &'p Planner<'a>,
    plan: &'p Plan<'a>,
    cluster: SimulatedCluster<'a>,
    pdb_indexes: FxHashMap<*const Pdb, usize>,
    /// By the Service and, for the endpoints of a single node, by that node's name.
    endpoint_indexes: FxHashMap<(*const Service, Option<&'a Str>), usize>,
}

impl<'a> SimulatedCluster<'a> {
    /// Builds the cluster as it is before the first eviction. `order` lists the plan's leaving pods
    /// in the order of eviction.
    pub(super) fn new(planner: &Planner<'a>, plan: &Plan<'a>, order: &[PodPosition]) -> Self {
        let mut cluster = Self { nodes: vec![Vec::new(); plan.nodes.len()], ..Self::default() };
        for workload in &plan.workloads {
            cluster.state.workloads.push(workload.replicas(&planner.guards));
            // The pods that an unfinished drain has evicted are on their way back.
            cluster
                .starting
                .push(workload.starting.max(workload.ready_before_drain - workload.ready));
        }
        let mut builder = Builder {
            planner,
            plan,
            cluster,
            pdb_indexes: FxHashMap::default(),
            endpoint_indexes: FxHashMap::default(),
        };
        for &position in order {
            builder.add_pod(position);
        }
        let mut cluster = builder.cluster;
        for counts in &mut cluster.pdbs {
            if counts.is_short_of_room {
                counts.discount_unscheduled_pods(&planner.pdbs);
            }
        }
        cluster
    }
}

impl<'a> Builder<'_, 'a> {
    fn add_pod(&mut self, position: PodPosition) {
        let plan = self.plan;
        let pod_plan = plan.pod_at(position);
        let pod = pod_plan.pod;
        let id = self.cluster.pods.len();
        let pdb = self.pdb_index(pod);
        if let Some(pdb) = pdb {
            self.cluster.pdbs[pdb].add_leaving_pod(id, pod_plan);
        }
        let services = self.endpoint_indexes(pod);
        let may_settle =
            !services.is_empty() && self.planner.why_not_settled(pod, &plan.forbidden).is_none();
        self.cluster.state.pods.push(PodState {
            workload: position.workload,
            pdb,
            has_pdb_place: false,
            services,
            may_settle,
            time_left: self.planner.options.timeout,
            // A pod that needs a flag has a finding of its own, so the flag is assumed here.
            filter: FilterResult::Evict(Vec::new()),
            wave: pod_plan.wave,
            health: Health::of(pod),
            is_replaced: pod_plan.is_replaced(),
            detached: pod.detached().map(|record| record.ready),
            stage: EvictionStage::Queued,
            is_removal_unconfirmed: false,
        });
        self.cluster.nodes[pod_plan.turn].push(id);
        let ordinal = creation_order(&plan.workloads[position.workload], pod);
        self.cluster.pods.push(SimulatedPod { pod, ordinal });
    }

    /// The index of the PDB that must consent to the pod's eviction. A new PDB is added first.
    fn pdb_index(&mut self, pod: &'a Pod) -> Option<usize> {
        if !self.planner.options.respects_pdbs(pod) || !pod.is_active() {
            return None;
        }
        let pdb = self.planner.pdbs.most_specific(pod)?;
        let next = self.cluster.pdbs.len();
        let index = *self.pdb_indexes.entry(pdb).or_insert(next);
        if index == next {
            self.cluster.pdbs.push(PdbCounts::new(pdb, &self.planner.pdbs));
            self.cluster.state.pdbs.push(PdbState::default());
        }
        Some(index)
    }

    /// The indexes of the sets of endpoints that the pod would leave when it is marked not ready.
    /// A drain that settles no pod tracks none.
    fn endpoint_indexes(&mut self, pod: &'a Pod) -> Vec<usize> {
        if self.planner.guards.settle.is_zero() || !pod.is_ready() {
            return Vec::new();
        }
        let services = &self.planner.services;
        let states = &mut self.cluster.state.services;
        let mut indexes = Vec::new();
        for (service, node) in endpoint_sets(services.respecting_readiness(pod), pod) {
            let index = *self.endpoint_indexes.entry((service, node)).or_insert(states.len());
            if index == states.len() {
                let ready = services.ready_endpoints(service, node);
                states.push(ServiceState { is_of_node: node.is_some(), ready, joining: 0 });
            }
            indexes.push(index);
        }
        indexes
    }
}

/// The ordinal of an active pod whose StatefulSet creates pods in order.
fn creation_order(workload: &WorkloadPlan<'_>, pod: &Pod) -> Option<u32> {
    match workload.controller?.detail {
        KindFields::StatefulSet { ordered: true, .. } if pod.is_active() => ordinal(pod),
        _ => None,
    }
}

impl<'a> PdbCounts<'a> {
    fn new(pdb: &'a Pdb, pdbs: &Pdbs<'a>) -> Self {
        let status = pdbs.status(pdb);
        let desired_healthy = match &status.terms {
            Ok(terms) => terms.desired_healthy,
            // A PDB that its controller cannot compute allows no eviction.
            Err(StatusError::SyncFailed(_)) => status.attainable,
            // A PDB that cannot be judged here stops no simulated eviction. A check reports it.
            Err(StatusError::Unknown(_)) => i64::from(i32::MIN),
        };
        Self {
            outcome: PdbOutcome {
                pdb,
                pods: Vec::new(),
                lost: Vec::new(),
                desired_healthy: status.terms.as_ref().ok().map(|terms| terms.desired_healthy),
                attainable: status.attainable,
                awaits_unready: false,
                never_recovers: None,
                most_required: None,
                release: None,
            },
            current_healthy: status.current_healthy,
            desired_healthy,
            starting: status.attainable - status.current_healthy,
            unready: Vec::new(),
            is_short_of_room: false,
        }
    }

    fn add_leaving_pod(&mut self, id: PodId, pod_plan: &PodPlan<'a>) {
        let pod = pod_plan.pod;
        self.is_short_of_room |= pod_plan.lacks_room();
        if Health::of(pod) != Health::NotRunning {
            self.outcome.pods.push(pod);
            if !pod_plan.is_replaced() {
                let why =
                    if pod_plan.lacks_room() { WhyLost::NoRoom } else { WhyLost::NoReplacement };
                self.outcome.lost.push((pod, why));
            }
        }
        if self.starting <= 0 {
            return;
        }
        if !pod.is_ready() {
            self.starting -= 1;
            if pod_plan.is_replaced() {
                self.unready.push(id);
            } else {
                self.outcome.attainable -= 1;
            }
        } else if self.outcome.pdb.lists_as_disrupted(pod) {
            // A killed run has left the pod in `disruptedPods`. The drain uses that entry or removes
            // it, so the pod counts as healthy.
            self.starting -= 1;
            self.current_healthy += 1;
        }
    }

    /// Stops counting on the PDB's pods that already wait for a node. They have no more room than a
    /// replacement that found none.
    fn discount_unscheduled_pods(&mut self, pdbs: &Pdbs<'a>) {
        if self.starting == 0 {
            return;
        }
        let status = pdbs.status(self.outcome.pdb);
        let unscheduled = status.pods.iter().filter(|pod| pod.is_active() && pod.node.is_empty());
        let unscheduled = (unscheduled.count() as i64).min(self.starting);
        self.starting -= unscheduled;
        self.outcome.attainable -= unscheduled;
    }

    /// What the Eviction API makes of the present counts.
    pub(crate) fn state(&self) -> PdbState {
        let always_allows_unready = self.outcome.pdb.always_allows_unready();
        PdbState::new(self.current_healthy, self.desired_healthy, always_allows_unready)
    }
}

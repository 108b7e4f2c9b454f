//! A plan's pods as the policy sees them before the first eviction.

use rustc_hash::FxHashMap;

use super::replacement::ordinal;
use super::{Loss, PdbOutcome, Plan, PodPlan, Position};
use crate::drain::options::Options;
use crate::drain::pdb::{Pdbs, StatusError};
use crate::drain::policy::filters::FilterResult;
use crate::drain::policy::{
    DrainState, EvictionStage, Guards, Health, PdbState, PodId, PodState, ServiceState,
};
use crate::drain::services::{Services, endpoint_sets};
use crate::drain::snapshot::{KindFields, Pdb, Pod, Service};
use crate::k8s::Str;

/// The policy's state, and what the simulation needs besides in order to play the controllers.
#[derive(Default)]
pub struct InitialState<'a> {
    /// No node's turn has come yet.
    pub state: DrainState,
    pub nodes: Vec<Vec<PodId>>,
    /// By [`PodId`], which is the order of eviction. Each comes with its ordinal if its StatefulSet creates pods in order.
    pub pods: Vec<(&'a Pod, Option<u32>)>,
    /// For each workload, its pods that become ready in time.
    pub starting: Vec<usize>,
    pub pdbs: Vec<PdbCounts<'a>>,
}

pub struct PdbCounts<'a> {
    pub outcome: PdbOutcome<'a>,
    pub current_healthy: i64,
    pub desired_healthy: i64,
    /// Its pods that are not ready, or are missing, and do not leave.
    pub starting: i64,
    /// Its pods that are not ready, and leave.
    pub unready: Vec<PodId>,
}

impl<'a> InitialState<'a> {
    pub fn new(
        plan: &Plan<'a>,
        order: &[Position],
        options: &Options,
        guards: &Guards,
        pdbs: &Pdbs<'a>,
        services: &Services<'a>,
        may_settle: impl Fn(&Pod) -> bool,
    ) -> Self {
        let mut initial = Self { nodes: vec![Vec::new(); plan.nodes.len()], ..Self::default() };
        initial.state.workloads = plan.workloads.iter().map(|it| it.replicas(guards)).collect();
        // What an unfinished drain has evicted is on its way back.
        initial.starting =
            plan.workloads.iter().map(|it| it.starting.max(it.once_ready - it.ready)).collect();
        let mut pdb_ids: FxHashMap<*const Pdb, usize> = FxHashMap::default();
        let mut service_ids: FxHashMap<(*const Service, Option<&Str>), usize> =
            FxHashMap::default();
        let mut short_of_room = Vec::new();
        for &(workload, pod) in order {
            let (owner, it) =
                (plan.workloads[workload].workload, &plan.workloads[workload].pods[pod]);
            let is_guarded = options.respects_pdbs(it.pod) && it.pod.is_active();
            let pdb = is_guarded
                .then(|| pdbs.most_specific(it.pod))
                .flatten()
                .map(|pdb| *pdb_ids.entry(pdb).or_insert_with(|| initial.add_pdb(pdb, pdbs)));
            if let Some(pdb) = pdb {
                initial.pdbs[pdb].add(initial.pods.len(), it);
                short_of_room.extend(it.lacks_room().then_some(pdb));
            }
            let is_withdrawn = !guards.settle.is_zero() && it.pod.is_ready();
            let own = if is_withdrawn { services.respecting_readiness(it.pod) } else { Vec::new() };
            let may_settle = !own.is_empty() && may_settle(it.pod);
            let own = endpoint_sets(own, it.pod).into_iter().map(|(service, node)| {
                *service_ids.entry((service, node)).or_insert_with(|| {
                    let ready = services.ready_endpoints(service, node);
                    let is_of_node = node.is_some();
                    initial.state.services.push(ServiceState { is_of_node, ready, joining: 0 });
                    initial.state.services.len() - 1
                })
            });
            let pod = PodState {
                workload,
                pdb,
                has_pdb_place: false,
                services: own.collect(),
                may_settle,
                time_left: options.timeout,
                // What needs a flag is a finding of its own, and is played as if it had the flag.
                filter: FilterResult::Evict(Vec::new()),
                wave: it.wave,
                health: Health::of(it.pod),
                is_replaced: it.is_replaced(),
                detached: it.pod.detached().map(|record| record.ready),
                stage: EvictionStage::Queued,
                is_removal_unconfirmed: false,
            };
            let is_ordered = owner.is_some_and(|it| {
                matches!(it.detail, KindFields::StatefulSet { ordered: true, .. })
            });
            initial.nodes[it.turn].push(initial.pods.len());
            initial
                .pods
                .push((it.pod, ordinal(it.pod).filter(|_| is_ordered && it.pod.is_active())));
            initial.state.pods.push(pod);
        }
        short_of_room.sort_unstable();
        short_of_room.dedup();
        for pdb in short_of_room {
            // A pod that already waits for a node has no more room than these replacements.
            let counts = &mut initial.pdbs[pdb];
            if counts.starting == 0 {
                continue;
            }
            let status = pdbs.status(counts.outcome.pdb);
            let unscheduled =
                status.pods.iter().filter(|pod| pod.is_active() && pod.node.is_empty());
            let unscheduled = (unscheduled.count() as i64).min(counts.starting);
            counts.starting -= unscheduled;
            counts.outcome.attainable -= unscheduled;
        }
        initial
    }

    fn add_pdb(&mut self, pdb: &'a Pdb, pdbs: &Pdbs<'a>) -> usize {
        let status = pdbs.status(pdb);
        let desired_healthy = match &status.terms {
            Ok(terms) => terms.desired_healthy,
            Err(StatusError::SyncFailed(_)) => status.attainable,
            // The server will say. The check reports that it could not.
            Err(StatusError::Unknown(_)) => i64::from(i32::MIN),
        };
        let (pods, lost, attainable) = (Vec::new(), Vec::new(), status.attainable);
        self.pdbs.push(PdbCounts {
            outcome: PdbOutcome {
                pdb,
                pods,
                lost,
                desired_healthy: status.terms.as_ref().ok().map(|it| it.desired_healthy),
                attainable,
                awaits_unready: false,
                most_desired: None,
                hold: None,
            },
            current_healthy: status.current_healthy,
            desired_healthy,
            unready: Vec::new(),
            starting: attainable - status.current_healthy,
        });
        self.state.pdbs.push(PdbState::default());
        self.pdbs.len() - 1
    }
}

impl<'a> PdbCounts<'a> {
    fn add(&mut self, id: PodId, it: &PodPlan<'a>) {
        let (pod, is_replaced) = (it.pod, it.is_replaced());
        if Health::of(pod) != Health::NotRunning {
            self.outcome.pods.push(pod);
            let loss = if it.lacks_room() { Loss::NoRoom } else { Loss::NoReplacement };
            self.outcome.lost.extend((!is_replaced).then_some((pod, loss)));
        }
        // A killed run has left this pod a place, which the drain uses or gives back.
        if pod.is_ready() && self.outcome.pdb.lists_as_disrupted(pod) && self.starting > 0 {
            self.starting -= 1;
            self.current_healthy += 1;
        }
        if !pod.is_ready() && self.starting > 0 {
            self.starting -= 1;
            self.unready.extend(is_replaced.then_some(id));
            self.outcome.attainable -= i64::from(!is_replaced);
        }
    }

    pub fn state(&self) -> PdbState {
        let always = self.outcome.pdb.always_allows_unready();
        PdbState::new(self.current_healthy, self.desired_healthy, always)
    }
}

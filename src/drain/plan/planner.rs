//! Makes plans: which pods leave, in which order, where they go, and how that ends.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::fewest_ready::fewest_ready;
use super::initial_state::InitialState;
use super::pdb_release::Holds;
use super::peers::{LeavingPeer, PeerGroups, PeerIndex};
use super::replacement::Replacements;
use super::simulation::simulate;
use super::surge::{self, SurgeRules};
use super::{Plan, PodPlan, Position, Simulation, Surge, WorkloadPlan, majority};
use crate::drain::options::{Options, Surging};
use crate::drain::pdb::Pdbs;
use crate::drain::policy::filters::{Blocker, FilterResult, classify};
use crate::drain::policy::{self, Guards, LeavingPod, WaitReason, Wave};
use crate::drain::scheduler::{Placement, Scheduler, SchedulingInput};
use crate::drain::services::Services;
use crate::drain::snapshot::record::NodeRecord;
use crate::drain::snapshot::{
    Backends, Controller, DryRuns, Node, OwnerKind, Pod, Snapshot, Software, Workload, WorkloadRef,
};
use crate::k8s::Str;

/// Indexes a cluster once, for any number of plans.
pub struct Planner<'a> {
    pub cluster: &'a Snapshot,
    pub options: &'a Options,
    pub guards: Guards,
    pub pdbs: Pdbs<'a>,
    pub services: Services<'a>,
    pub backends: Backends<'a>,
    pub surge_rules: SurgeRules<'a>,
    pub scheduler: Scheduler<'a>,
    replacements: Replacements<'a>,
    counts: FxHashMap<WorkloadRef, PodCounts>,
    pub(super) peers: PeerIndex<'a>,
}

#[derive(Clone, Copy, Default)]
struct PodCounts {
    active: u32,
    ready: u32,
    starting: u32,
}

impl<'a> Planner<'a> {
    /// `targets` are all the nodes that it will be asked about.
    pub fn new(cluster: &'a Snapshot, options: &'a Options, targets: &[Str]) -> Self {
        let leaving = targets.iter().flat_map(|node| cluster.pods.on(node));
        let namespaces: BTreeSet<&Str> = leaving.map(|pod| &pod.namespace).collect();
        let mut counts: FxHashMap<WorkloadRef, PodCounts> = FxHashMap::default();
        let pods = namespaces.iter().flat_map(|namespace| cluster.pods.within(namespace));
        for pod in pods.clone().filter(|pod| pod.is_active()) {
            let counts = counts.entry(WorkloadRef::of(pod, &cluster.workloads)).or_default();
            counts.active += 1;
            counts.ready += u32::from(pod.is_ready());
            counts.starting += u32::from(policy::is_starting(pod, cluster.now));
        }
        Self {
            cluster,
            options,
            guards: Guards::new(options, cluster.proxy_sync_period),
            pdbs: Pdbs::new(cluster),
            services: Services::new(cluster),
            backends: Backends::new(cluster),
            surge_rules: SurgeRules::new(cluster),
            scheduler: Scheduler::new(cluster),
            replacements: Replacements::new(cluster),
            counts,
            peers: PeerIndex::new(pods),
        }
    }

    /// Those with the fewest pods first, as their pods may move twice. Those with a pod that must finish
    /// come after the idle ones, and those with primaries last.
    pub fn rolling_order(&self, targets: &[Str]) -> Vec<Str> {
        let mut nodes = Vec::from_iter(targets.iter().filter_map(|name| self.cluster.node(name)));
        if self.options.nodes_at_once.get() > 1 {
            nodes.sort_by_cached_key(|node| self.cluster.pods.on(&node.metadata.name).count());
        }
        nodes.sort_by_cached_key(|node| {
            let mut pods = self.classified(std::iter::once(&node.metadata.name));
            pods.any(|(_, filter)| filter == FilterResult::Wait)
        });
        self.peers.put_primaries_last(self.cluster, &mut nodes);
        nodes.into_iter().map(|node| node.metadata.name.clone()).collect()
    }

    /// The nodes keep their order, unless the drain gets further in another.
    pub fn plan(&self, targets: &[Str], dry_runs: &DryRuns) -> Plan<'a> {
        let mut nodes = Vec::from_iter(targets.iter().filter_map(|name| self.cluster.node(name)));
        self.peers.put_primaries_last(self.cluster, &mut nodes);
        let plan = self.plan_in_order(nodes, dry_runs);
        let failures =
            |plan: &Plan<'_>| plan.simulation.stuck.len() + plan.simulation.never_created.len();
        if failures(&plan) == 0 {
            return plan;
        }
        // A pod that nothing replaces holds its place in a PDB, and its ordinal, for good.
        let lost = plan.leaving().filter(|it| it.pod.is_ready() && !it.is_replaced());
        let last: FxHashSet<&Str> = lost.map(|it| &it.pod.node).collect();
        let mut nodes = plan.nodes.clone();
        if nodes.is_sorted_by_key(|node| last.contains(&node.metadata.name)) {
            return plan;
        }
        nodes.sort_by_key(|node| last.contains(&node.metadata.name));
        let reordered = self.plan_in_order(nodes, dry_runs);
        if failures(&reordered) < failures(&plan) { reordered } else { plan }
    }

    fn plan_in_order(&self, nodes: Vec<&'a Node>, dry_runs: &DryRuns) -> Plan<'a> {
        let pods: Vec<_> = self.classified(nodes.iter().map(|node| &node.metadata.name)).collect();
        let workloads = self.workloads(&nodes, &pods, dry_runs);
        let (peers, simulation) = (PeerGroups::default(), Simulation::default());
        let forbidden = dry_runs.forbidden.clone();
        let mut plan = Plan { nodes, pods, workloads, peers, simulation, forbidden };
        self.assign_waves(&mut plan);
        for ((workload, pod), placement) in self.place(&plan, |_| false) {
            plan.workloads[workload].pods[pod].placement = Some(placement);
        }
        self.simulate(&mut plan);
        let place_surged = |plan: &Plan<'a>| self.place(plan, |it| it.surge == Surge::Possible);
        surge::decide(&mut plan, &self.surge_rules, &self.guards, dry_runs, place_surged);
        if plan.surge_is_planned() {
            self.simulate(&mut plan);
        }
        self.find_holds(&mut plan);
        let fewest = fewest_ready(&plan, self.options, &self.guards, &self.pdbs);
        plan.workloads.iter_mut().zip(fewest).for_each(|(it, fewest)| it.fewest_ready = fewest);
        plan
    }

    fn simulate(&self, plan: &mut Plan<'a>) {
        if plan.leaving().any(PodPlan::lacks_room) || plan.surge_is_planned() {
            self.assign_waves(plan);
        }
        let order = eviction_order(plan);
        let may_settle = |pod: &Pod| self.why_not_settled(pod, &plan.forbidden).is_none();
        let Self { options, guards, pdbs, services, .. } = self;
        let initial = InitialState::new(plan, &order, options, guards, pdbs, services, may_settle);
        plan.simulation = simulate(initial, &self.guards);
    }

    fn find_holds(&self, plan: &mut Plan<'a>) {
        let peer = |it: &PodPlan<'a>| LeavingPeer {
            pod: it.pod,
            turn: it.turn,
            is_replaced: it.is_replaced(),
        };
        plan.peers = self.peers.groups(plan.leaving().map(peer));
        let Self { cluster, pdbs, backends, options, .. } = self;
        let drained = plan.nodes.iter().map(|node| &node.metadata.name).collect();
        let cordoning = options.cordoning;
        let holds = Holds { cluster, pdbs, backends, peers: &plan.peers, cordoning, drained };
        let stuck = plan.simulation.stuck.iter().filter(|(_, reason)| *reason == WaitReason::Pdb);
        let stuck: FxHashSet<&Str> = stuck.map(|(pod, _)| &pod.uid).collect();
        for outcome in &mut plan.simulation.pdbs {
            if outcome.pods.iter().any(|pod| stuck.contains(&pod.uid)) {
                outcome.hold = holds.of(outcome.pdb, &outcome.pods);
            }
        }
    }

    /// One leaving pod for each controller that would create a replacement.
    pub fn owners(&self, targets: &[Str]) -> Vec<(&'a Workload, &'a Pod)> {
        let no_dry_runs = DryRuns::default();
        let owners: BTreeMap<_, _> = (self.classified(targets.iter()))
            .filter(|(_, filter)| leaves(filter))
            .filter_map(|(pod, _)| Some((self.replacements.of(pod, &no_dry_runs)?.owner?, pod)))
            .map(|(owner, pod)| ((&owner.namespace, &owner.name, owner.controller), (owner, pod)))
            .collect();
        owners.into_values().collect()
    }

    pub fn is_surge_asked(&self) -> bool {
        self.guards.surging == Surging::Asked
    }

    pub(super) fn classified<'n>(
        &self,
        nodes: impl Iterator<Item = &'n Str>,
    ) -> impl Iterator<Item = (&'a Pod, FilterResult)> {
        let (cluster, filters) = (self.cluster, &self.guards.filters);
        let pods = nodes.flat_map(move |node| cluster.pods.on(node));
        pods.map(move |pod| (pod, classify(pod, &cluster.workloads, filters, cluster.now)))
    }

    pub(super) fn workloads(
        &self,
        nodes: &[&Node],
        pods: &[(&'a Pod, FilterResult)],
        dry_runs: &DryRuns,
    ) -> Vec<WorkloadPlan<'a>> {
        let turns: FxHashMap<&Str, usize> =
            nodes.iter().enumerate().map(|(turn, node)| (&node.metadata.name, turn)).collect();
        let mut leaving: BTreeMap<WorkloadRef, Vec<PodPlan<'a>>> = BTreeMap::new();
        for (pod, _) in pods.iter().filter(|(_, filter)| leaves(filter)) {
            let workload_ref = WorkloadRef::of(pod, &self.cluster.workloads);
            leaving.entry(workload_ref).or_default().push(PodPlan {
                pod,
                turn: turns.get(&pod.node).copied().unwrap_or_default(),
                wave: Wave::Ordinary,
                replacement: self.replacements.of(pod, dry_runs),
                placement: None,
            });
        }
        let cordoned = nodes.iter().filter(|node| node.spec.unschedulable);
        let recorded: FxHashMap<WorkloadRef, usize> = cordoned
            .filter_map(|node| NodeRecord::on(&node.metadata).ok()?)
            .flat_map(|record| record.awaited)
            .filter_map(|awaited| Some((WorkloadRef::recorded(&awaited)?, awaited.ready)))
            .collect();
        let plan = |(workload_ref, pods): (WorkloadRef, Vec<PodPlan<'a>>)| {
            let counts = self.counts.get(&workload_ref).copied().unwrap_or_default();
            let ready = counts.ready as usize;
            let workload = workload_ref.workload(&self.cluster.workloads).found();
            let desired = workload.map_or(usize::MAX, |workload| workload.replicas as usize);
            let once_ready = recorded.get(&workload_ref).map_or(0, |once| desired.min(*once));
            let members = workload.map_or(counts.active, |it| it.replicas) as usize;
            let quorum_members = if has_quorum(&workload_ref, &pods) { members } else { 0 };
            WorkloadPlan {
                workload_ref,
                workload,
                ready,
                once_ready: once_ready.max(ready),
                starting: counts.starting as usize,
                quorum_members,
                // Fewer than three can spare none, so holding one would only hang the drain.
                quorum: if quorum_members >= 3 { majority(quorum_members) } else { 0 },
                fewest_ready: 0,
                pods,
                surge: Surge::Needless,
            }
        };
        leaving.into_iter().map(plan).collect()
    }

    fn assign_waves(&self, plan: &mut Plan<'a>) {
        let mut by_node = vec![Vec::new(); plan.nodes.len()];
        positions(plan).for_each(|(position, pod)| by_node[pod.turn].push(position));
        for positions in by_node {
            let leaving = positions.iter().map(|&(workload, pod)| {
                let it = &plan.workloads[workload].pods[pod];
                let spec = it.replacement.as_ref().map_or(&it.pod.spec, |next| &next.spec);
                LeavingPod { pod: it.pod, spec, lacks_room: it.lacks_room() }
            });
            let waves = policy::waves(&leaving.collect::<Vec<_>>(), self.cluster, &self.backends);
            for ((workload, pod), wave) in positions.into_iter().zip(waves) {
                plan.workloads[workload].pods[pod].wave = wave;
            }
        }
    }

    /// Where each replacement goes. They get the room in the order of eviction.
    fn place(
        &self,
        plan: &Plan<'a>,
        old_stays: impl Fn(&WorkloadPlan<'a>) -> bool,
    ) -> Vec<(Position, Placement)> {
        let replaced = eviction_order(plan).into_iter().filter_map(|position @ (workload, pod)| {
            Some((position, plan.workloads[workload].pods[pod].replacement.as_ref()?))
        });
        let (positions, replacements): (Vec<_>, Vec<_>) = replaced.unzip();
        let leaving: Vec<&Pod> = plan.leaving().map(|it| it.pod).collect();
        let surged = plan.workloads.iter().filter(|it| old_stays(it));
        let surged: Vec<&Pod> =
            surged.flat_map(|it| it.replacements()).map(|(old, _)| old).collect();
        let input = SchedulingInput {
            nodes: &plan.nodes,
            leaving: &leaving,
            surged: &surged,
            replacements: &replacements,
        };
        positions.into_iter().zip(self.scheduler.place(&input)).collect()
    }
}

/// A Deployment of such an image runs proxies or clients, since members need identities.
fn has_quorum(workload: &WorkloadRef, pods: &[PodPlan<'_>]) -> bool {
    let is_member = |it: &PodPlan<'_>| {
        matches!(it.pod.spec.software, Some(Software::Etcd | Software::ZooKeeper))
            && it.replacement.is_some()
    };
    (workload.is(Controller::StatefulSet) || matches!(workload.owner_kind, OwnerKind::Custom(_)))
        && pods.iter().any(is_member)
}

fn leaves(filter: &FilterResult) -> bool {
    match filter {
        FilterResult::Evict(_) => true,
        FilterResult::Blocked(blockers) => !blockers.contains(&Blocker::DaemonSet),
        FilterResult::Wait | FilterResult::Skip(_) => false,
    }
}

fn positions<'p, 'a>(plan: &'p Plan<'a>) -> impl Iterator<Item = (Position, &'p PodPlan<'a>)> {
    plan.workloads.iter().enumerate().flat_map(|(workload, it)| {
        it.pods.iter().enumerate().map(move |(pod, it)| ((workload, pod), it))
    })
}

fn eviction_order(plan: &Plan<'_>) -> Vec<Position> {
    let elsewhere: Vec<bool> = plan.workloads.iter().map(|it| it.ready_elsewhere() > 0).collect();
    let mut pods: Vec<_> = positions(plan).collect();
    pods.sort_by_cached_key(|((workload, _), it)| {
        (it.turn, policy::eviction_order(it.pod, it.wave, elsewhere[*workload]))
    });
    pods.into_iter().map(|(position, _)| position).collect()
}

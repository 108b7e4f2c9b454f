//! Makes plans: which pods leave, in which order, where their replacements go, and how that ends.
//!
//! A surge starts a pod's replacement before the pod is evicted. A node's turn is its position in
//! the order of the drain. A node's pods leave in waves, one after another. A pod is stuck if the
//! simulated drain would make it wait for ever. A node's record is the annotation in which a drain
//! notes its cordon and what it awaits.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::pdb_recovery::why_never_recovers;
use super::pdb_release::ReleaseForecast;
use super::peers::{PeerGroups, PeerIndex};
use super::replacement::Replacements;
use super::surge_rules::SurgeRules;
use super::{Plan, PodPlan, PodPosition, Simulation, Surge, WorkloadPlan, majority};
use crate::drain::options::{Options, Surging};
use crate::drain::pdb::Pdbs;
use crate::drain::policy::filters::{Blocker, FilterResult, classify};
use crate::drain::policy::{self, Guards, LeavingPod, Wave};
use crate::drain::scheduler::{Placement, Scheduler, SchedulingInput};
use crate::drain::services::Services;
use crate::drain::snapshot::record::NodeRecord;
use crate::drain::snapshot::{
    Backends, Controller, DryRuns, Node, OwnerKind, Pod, Snapshot, Software, Workload, WorkloadRef,
};
use crate::k8s::Str;

/// A snapshot with its indexes, built once for any number of plans.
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

/// How many pods one workload has in the whole cluster.
#[derive(Clone, Copy, Default)]
struct PodCounts {
    active: u32,
    ready: u32,
    starting: u32,
}

impl<'a> Planner<'a> {
    /// Indexes the snapshot. `targets` names every node that the planner will be asked about.
    pub fn new(cluster: &'a Snapshot, options: &'a Options, targets: &[Str]) -> Self {
        let on_targets = targets.iter().flat_map(|node| cluster.pods.on(node));
        let namespaces: BTreeSet<&Str> = on_targets.map(|pod| &pod.namespace).collect();
        let pods = namespaces.iter().flat_map(|namespace| cluster.pods.within(namespace));
        let mut counts: FxHashMap<WorkloadRef, PodCounts> = FxHashMap::default();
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

    pub fn is_surge_asked(&self) -> bool {
        self.guards.surging == Surging::Asked
    }

    /// The order in which to drain nodes that are cordoned one after another.
    ///
    /// Where several go at once, the nodes with the fewest pods go first, because the pods of an
    /// early node may have to move twice. Nodes with a pod that must finish come after the idle
    /// ones, and nodes with a database's primary come last.
    pub fn rolling_order(&self, targets: &[Str]) -> Vec<Str> {
        let mut nodes = self.nodes_named(targets);
        if self.options.nodes_at_once.get() > 1 {
            nodes.sort_by_cached_key(|node| self.cluster.pods.on(&node.metadata.name).count());
        }
        nodes.sort_by_cached_key(|node| {
            self.filter_pods(&[node]).iter().any(|(_, filter)| *filter == FilterResult::Wait)
        });
        self.peers.put_primaries_last(self.cluster, &mut nodes);
        nodes.into_iter().map(|node| node.metadata.name.clone()).collect()
    }

    /// Each controller that would create a replacement, with one of its leaving pods.
    pub fn owners(&self, targets: &[Str]) -> Vec<(&'a Workload, &'a Pod)> {
        let no_dry_runs = DryRuns::default();
        let mut owners = BTreeMap::new();
        for node in self.nodes_named(targets) {
            for (pod, filter) in self.filter_pods(&[node]) {
                if leaves(&filter)
                    && let Some(replacement) = self.replacements.for_pod(pod, &no_dry_runs)
                    && let Some(owner) = replacement.owner
                {
                    owners.insert((&owner.namespace, &owner.name, owner.controller), (owner, pod));
                }
            }
        }
        owners.into_values().collect()
    }

    /// Plans one drain of these nodes. They keep their order, unless the drain gets further in
    /// another.
    pub fn plan(&self, targets: &[Str], dry_runs: &DryRuns) -> Plan<'a> {
        let mut nodes = self.nodes_named(targets);
        self.peers.put_primaries_last(self.cluster, &mut nodes);
        let plan = self.plan_in_order(nodes, dry_runs);
        if count_failures(&plan) == 0 {
            return plan;
        }
        let Some(nodes) = with_lasting_losses_last(&plan) else { return plan };
        let reordered = self.plan_in_order(nodes, dry_runs);
        if count_failures(&reordered) < count_failures(&plan) { reordered } else { plan }
    }

    fn nodes_named(&self, names: &[Str]) -> Vec<&'a Node> {
        names.iter().filter_map(|name| self.cluster.node(name)).collect()
    }

    fn plan_in_order(&self, nodes: Vec<&'a Node>, dry_runs: &DryRuns) -> Plan<'a> {
        let pods = self.filter_pods(&nodes);
        let mut plan = self.unplaced_plan(nodes, pods, dry_runs);
        self.assign_waves(&mut plan);
        for (position, placement) in self.place(&plan, &[]) {
            plan.pod_at_mut(position).placement = Some(placement);
        }
        self.simulate(&mut plan);
        self.decide_surges(&mut plan, dry_runs);
        if plan.surge_is_planned() {
            self.simulate(&mut plan);
        }
        plan.peers = self.peers.groups(plan.leaving());
        self.foretell_pdb_waits(&mut plan);
        self.name_exhausted_pdbs(&mut plan);
        self.count_fewest_ready(&mut plan);
        plan
    }

    /// Every pod on the nodes, with what the drain's filters make of it.
    pub(super) fn filter_pods(&self, nodes: &[&Node]) -> Vec<(&'a Pod, FilterResult)> {
        let cluster = self.cluster;
        let mut pods = Vec::new();
        for pod in nodes.iter().flat_map(|node| cluster.pods.on(&node.metadata.name)) {
            pods.push((pod, classify(pod, &cluster.workloads, &self.guards.filters, cluster.now)));
        }
        pods
    }

    /// A plan with its workloads and their replacements, and as yet no placement or simulation.
    pub(super) fn unplaced_plan(
        &self,
        nodes: Vec<&'a Node>,
        pods: Vec<(&'a Pod, FilterResult)>,
        dry_runs: &DryRuns,
    ) -> Plan<'a> {
        let turns: FxHashMap<&Str, usize> =
            nodes.iter().enumerate().map(|(turn, node)| (&node.metadata.name, turn)).collect();
        let mut by_workload: BTreeMap<WorkloadRef, Vec<PodPlan<'a>>> = BTreeMap::new();
        for (pod, _) in pods.iter().filter(|(_, filter)| leaves(filter)) {
            let workload_ref = WorkloadRef::of(pod, &self.cluster.workloads);
            by_workload.entry(workload_ref).or_default().push(PodPlan {
                pod,
                turn: turns.get(&pod.node).copied().unwrap_or_default(),
                wave: Wave::Ordinary,
                replacement: self.replacements.for_pod(pod, dry_runs),
                placement: None,
            });
        }
        let recorded = recorded_ready_counts(&nodes);
        let mut workloads = Vec::new();
        for (workload_ref, leaving) in by_workload {
            let recorded_ready = recorded.get(&workload_ref).copied().unwrap_or(0);
            workloads.push(self.workload_plan(workload_ref, leaving, recorded_ready));
        }
        Plan {
            nodes,
            pods,
            workloads,
            peers: PeerGroups::default(),
            simulation: Simulation::default(),
            forbidden: dry_runs.forbidden.clone(),
        }
    }

    /// Counts the pods of one workload with leaving `pods`. `recorded_ready` is how many ready pods
    /// an unfinished drain found the workload with, or 0.
    fn workload_plan(
        &self,
        workload_ref: WorkloadRef,
        pods: Vec<PodPlan<'a>>,
        recorded_ready: usize,
    ) -> WorkloadPlan<'a> {
        let counts = self.counts.get(&workload_ref).copied().unwrap_or_default();
        let ready = counts.ready as usize;
        let controller = workload_ref.workload(&self.cluster.workloads).found();
        let desired = controller.map(|controller| controller.replicas as usize);
        let quorum_members = if needs_quorum(&workload_ref, &pods) {
            desired.unwrap_or(counts.active as usize)
        } else {
            0
        };
        WorkloadPlan {
            workload_ref,
            controller,
            ready,
            ready_before_drain: recorded_ready.min(desired.unwrap_or(usize::MAX)).max(ready),
            starting: counts.starting as usize,
            quorum_members,
            // Fewer than three members can spare none, so to keep their quorum would hang the drain.
            quorum: if quorum_members >= 3 { majority(quorum_members) } else { 0 },
            fewest_ready: 0,
            pods,
            surge: Surge::Needless,
            exhausted_pdb: None,
        }
    }

    fn assign_waves(&self, plan: &mut Plan<'a>) {
        let mut by_node = vec![Vec::new(); plan.nodes.len()];
        for position in plan.positions() {
            by_node[plan.pod_at(position).turn].push(position);
        }
        for positions in by_node {
            let leaving: Vec<LeavingPod<'_>> =
                positions.iter().map(|position| leaving_pod(plan.pod_at(*position))).collect();
            let waves = policy::waves(&leaving, self.cluster, &self.backends);
            for (position, wave) in positions.into_iter().zip(waves) {
                plan.pod_at_mut(position).wave = wave;
            }
        }
    }

    /// Asks the scheduler where each replacement goes. They get the room in the order of eviction.
    /// The `surged` pods keep running meanwhile.
    pub(super) fn place(&self, plan: &Plan<'a>, surged: &[&Pod]) -> Vec<(PodPosition, Placement)> {
        let mut positions = Vec::new();
        let mut replacements = Vec::new();
        for position in eviction_order(plan) {
            if let Some(replacement) = &plan.pod_at(position).replacement {
                positions.push(position);
                replacements.push(replacement);
            }
        }
        let leaving: Vec<&Pod> = plan.leaving().map(|pod_plan| pod_plan.pod).collect();
        let input = SchedulingInput {
            nodes: &plan.nodes,
            leaving: &leaving,
            surged,
            replacements: &replacements,
        };
        positions.into_iter().zip(self.scheduler.place(&input)).collect()
    }

    fn simulate(&self, plan: &mut Plan<'a>) {
        // A pod's wave depends on whether its replacement has room, and a surge can find it some.
        if plan.leaving().any(PodPlan::lacks_room) || plan.surge_is_planned() {
            self.assign_waves(plan);
        }
        plan.simulation = self.simulate_evictions(plan, &eviction_order(plan));
    }

    /// For each PDB that an eviction waits for, works out whether the wait ends: by its operator,
    /// by its pods' completion, or by its unready pods' becoming ready.
    fn foretell_pdb_waits(&self, plan: &mut Plan<'a>) {
        let forecast = ReleaseForecast {
            cluster: self.cluster,
            pdbs: &self.pdbs,
            backends: &self.backends,
            peers: &plan.peers,
            cordoning: self.options.cordoning,
            drained: plan.nodes.iter().map(|node| &node.metadata.name).collect(),
        };
        let stuck = plan.simulation.stuck_on_pdb();
        for outcome in &mut plan.simulation.pdbs {
            if outcome.pods.iter().any(|pod| stuck.contains(&pod.uid)) {
                outcome.release = forecast.release(outcome.pdb, &outcome.pods);
            }
            if outcome.awaits_unready {
                let status = self.pdbs.status(outcome.pdb);
                outcome.never_recovers = why_never_recovers(self.cluster, &status, outcome);
            }
        }
    }

    /// Fills in [`WorkloadPlan::exhausted_pdb`].
    fn name_exhausted_pdbs(&self, plan: &mut Plan<'a>) {
        for outcome in plan.simulation.pdbs.iter().filter(|outcome| outcome.hangs_drain()) {
            for pod in outcome.ready_pods_without_room() {
                let workload_ref = WorkloadRef::of(pod, &self.cluster.workloads);
                if let Some(index) = plan.workload_index(&workload_ref) {
                    plan.workloads[index].exhausted_pdb = Some(outcome.pdb);
                }
            }
        }
    }
}

/// How many pods would wait for ever, or would never be created again.
fn count_failures(plan: &Plan<'_>) -> usize {
    plan.simulation.stuck.len() + plan.simulation.stalled.len()
}

/// The plan's nodes, with those at the end that have a ready pod which nothing replaces. Such a pod
/// lowers its PDB's `disruptionsAllowed` permanently, and keeps later pods of its StatefulSet from being
/// created. `None` if the nodes are in that order already.
fn with_lasting_losses_last<'a>(plan: &Plan<'a>) -> Option<Vec<&'a Node>> {
    let lost = plan.leaving().filter(|pod_plan| pod_plan.pod.is_ready() && !pod_plan.is_replaced());
    let losing: FxHashSet<&Str> = lost.map(|pod_plan| &pod_plan.pod.node).collect();
    let loses_pod = |node: &&Node| losing.contains(&node.metadata.name);
    if plan.nodes.iter().is_sorted_by_key(loses_pod) {
        return None;
    }
    let (last, mut nodes): (Vec<&Node>, Vec<&Node>) =
        plan.nodes.iter().copied().partition(loses_pod);
    nodes.extend(last);
    Some(nodes)
}

/// How many ready pods each workload had when an unfinished drain of these nodes began.
fn recorded_ready_counts(nodes: &[&Node]) -> FxHashMap<WorkloadRef, usize> {
    let mut counts = FxHashMap::default();
    for node in nodes.iter().filter(|node| node.spec.unschedulable) {
        let Ok(Some(record)) = NodeRecord::on(&node.metadata) else { continue };
        for awaited in record.awaited {
            if let Some(workload_ref) = WorkloadRef::recorded(&awaited) {
                counts.insert(workload_ref, awaited.ready);
            }
        }
    }
    counts
}

/// Whether the pods are members of etcd or ZooKeeper. Members need lasting names, so a Deployment of
/// such an image runs proxies or clients.
fn needs_quorum(workload: &WorkloadRef, pods: &[PodPlan<'_>]) -> bool {
    let has_lasting_names =
        workload.is(Controller::StatefulSet) || matches!(workload.owner_kind, OwnerKind::Custom(_));
    let is_member = |pod_plan: &PodPlan<'_>| {
        pod_plan.pod.spec.software.is_some_and(Software::always_needs_quorum)
            && pod_plan.replacement.is_some()
    };
    has_lasting_names && pods.iter().any(is_member)
}

/// Whether the pod is evicted, or would be with the flag that it needs. The flag for a DaemonSet's
/// pod leaves that pod in place.
fn leaves(filter: &FilterResult) -> bool {
    match filter {
        FilterResult::Evict(_) => true,
        FilterResult::Blocked(blockers) => !blockers.contains(&Blocker::DaemonSet),
        FilterResult::Wait | FilterResult::Skip(_) => false,
    }
}

/// The pod as the policy's rule on waves sees it.
fn leaving_pod<'p>(pod_plan: &'p PodPlan<'_>) -> LeavingPod<'p> {
    let spec = match &pod_plan.replacement {
        Some(replacement) => &replacement.spec,
        None => &pod_plan.pod.spec,
    };
    LeavingPod { pod: pod_plan.pod, spec, lacks_room: pod_plan.lacks_room() }
}

/// The leaving pods node by node, and within a node in the policy's order.
fn eviction_order(plan: &Plan<'_>) -> Vec<PodPosition> {
    let is_ready_elsewhere: Vec<bool> =
        plan.workloads.iter().map(|workload| workload.ready_elsewhere() > 0).collect();
    let mut positions = plan.positions();
    positions.sort_by_cached_key(|position| {
        let PodPlan { pod, turn, wave, .. } = *plan.pod_at(*position);
        (turn, policy::eviction_order(pod, wave, is_ready_elsewhere[position.workload]))
    });
    positions
}

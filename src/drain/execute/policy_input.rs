//! Turns a running drain into the [`DrainState`] that the policy decides from.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it. A PDB's gate lets one request at a time
//! ask that PDB.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cache::Listed;
use super::evictions::{EvictionState, PodEviction, Reservation};
use super::nodes::Stage;
use super::pdb_gates::GateKey;
use super::run_view::RunView;
use crate::drain::policy::{
    self, DrainState, EvictionStage, Health, PdbState, PodState, Replicas, ServiceState, SurgeRule,
};
use crate::drain::services::endpoint_sets;
use crate::drain::snapshot::{Service, WorkloadRef};
use crate::k8s::Str;

/// For this long after it became ready, a pod is expected to appear in its EndpointSlices.
const LONGEST_JOINING: Duration = Duration::from_secs(5);

/// The state for the policy, and the way back from its pods to the run's.
pub(crate) struct PolicyInput<'r> {
    pub state: DrainState,
    /// The eviction behind each of `state.pods`, at the same index.
    pub evictions: Vec<&'r PodEviction>,
}

/// A Service of the snapshot, identified by its address.
type ServiceId = *const Service;

/// A [`PolicyInput`] in the making. Each workload, PDB and set of endpoints is added once, and the
/// maps hold its index in the state.
struct Builder<'v, 'r, 'a> {
    view: &'v RunView<'r, 'a>,
    state: DrainState,
    workloads: FxHashMap<&'r WorkloadRef, usize>,
    pdbs: FxHashMap<&'r GateKey, usize>,
    /// By Service, and for the endpoints of a `Local` Service on one node, by that node too.
    endpoint_sets: FxHashMap<(ServiceId, Option<&'r Str>), usize>,
    /// The pods of the draining nodes that each Service selects.
    selected_pods: FxHashMap<ServiceId, Vec<&'r PodEviction>>,
}

impl<'r> PolicyInput<'r> {
    /// Covers every draining node, but the policy may move only the pods of `movable_nodes`.
    pub(crate) fn new(view: &RunView<'r, '_>, movable_nodes: &[usize]) -> Self {
        let mut builder = Builder::new(view);
        let mut evictions = Vec::new();
        for (node, _) in view.nodes.draining() {
            let may_move = movable_nodes.contains(&node);
            let mut ids = Vec::new();
            for eviction in view.evictions.on_node(node) {
                if eviction.state == EvictionState::Spared {
                    continue;
                }
                let pod = builder.pod_state(eviction, may_move);
                ids.push(builder.state.pods.len());
                builder.state.pods.push(pod);
                evictions.push(eviction);
            }
            builder.state.nodes.push(ids);
        }
        Self { state: builder.state, evictions }
    }
}

impl<'v, 'r, 'a> Builder<'v, 'r, 'a> {
    fn new(view: &'v RunView<'r, 'a>) -> Self {
        let mut selected_pods: FxHashMap<ServiceId, Vec<_>> = FxHashMap::default();
        if !view.planner.guards.settle.is_zero() {
            for eviction in view.nodes.draining().flat_map(|(node, _)| view.evictions.on_node(node))
            {
                for service in view.planner.services.selecting(&eviction.pod) {
                    selected_pods.entry(service).or_default().push(eviction);
                }
            }
        }
        Self {
            view,
            state: DrainState::default(),
            workloads: FxHashMap::default(),
            pdbs: FxHashMap::default(),
            endpoint_sets: FxHashMap::default(),
            selected_pods,
        }
    }

    fn pod_state(&mut self, eviction: &'r PodEviction, may_move: bool) -> PodState {
        let settle = self.view.planner.guards.settle;
        let workload = self.workload_index(&eviction.workload);
        let services = self.services_to_leave(eviction);
        let mut stage = eviction.stage(settle, self.view.now.instant);
        if !may_move || services.is_none() {
            stage = without_decision(stage);
        }
        let mut service_indexes = Vec::new();
        for (service, node) in endpoint_sets(services.unwrap_or_default(), &eviction.pod) {
            service_indexes.push(self.endpoint_set_index(service, node));
        }
        // A PDB that only a refusal has shown may cover pods of other workloads that settle too.
        let has_unknown_pdb = matches!(eviction.gate, Some(GateKey::Workload(_)));
        PodState {
            workload,
            pdb: self.pdb_index(eviction),
            has_pdb_place: eviction.reservation == Reservation::Held,
            services: service_indexes,
            may_settle: eviction.may_be_withdrawn(settle) && !has_unknown_pdb,
            time_left: self.time_left(eviction),
            filter: eviction.filter.clone(),
            wave: eviction.wave,
            health: eviction.health,
            is_replaced: eviction.is_replaced,
            detached: ready_before_surge(eviction, &self.state.workloads[workload]),
            stage,
            is_removal_unconfirmed: eviction.is_removal_unconfirmed,
        }
    }

    fn workload_index(&mut self, workload: &'r WorkloadRef) -> usize {
        if let Some(&index) = self.workloads.get(workload) {
            return index;
        }
        let index = self.state.workloads.len();
        let replicas = self.replicas(workload);
        self.state.workloads.push(replicas);
        self.workloads.insert(workload, index);
        index
    }

    fn replicas(&self, workload: &WorkloadRef) -> Replicas {
        let Some(recovery) = self.view.recovery.get(workload) else { return Replicas::default() };
        let counts = self.view.counts(workload);
        let expected = policy::expected_replicas(
            recovery.peak,
            recovery.desired,
            counts.ready,
            counts.starting,
        );
        Replicas {
            ready: counts.untouched,
            in_other_drains: counts.in_other_drains,
            available: counts.available,
            desired: recovery.desired,
            expected,
            min_ready: self.view.planner.guards.min_ready(workload, expected, recovery.quorum),
            goal: self.view.goal(workload, &counts),
            surge: recovery.surge,
            one_at_a_time: recovery.one_at_a_time,
        }
    }

    /// The server, and not the policy, judges a PDB. So to the policy a PDB allows one disruption
    /// while its gate is open and no pod occupies that gate, and otherwise none.
    fn pdb_index(&mut self, eviction: &'r PodEviction) -> Option<usize> {
        let key = eviction.gate.as_ref()?;
        let view = self.view;
        let index = *self.pdbs.entry(key).or_insert_with(|| {
            let pdb = eviction.pdb_in(view.cache);
            let is_open = view.evictions.gates().is_open(key, pdb, view.now.instant);
            let disruptions_allowed = i64::from(is_open);
            self.state.pdbs.push(PdbState { disruptions_allowed, allows_unready: true });
            self.state.pdbs.len() - 1
        });
        if eviction.charged_gate().is_some() && eviction.occupies_gate() {
            self.state.pdbs[index].disruptions_allowed = 0;
        }
        Some(index)
    }

    /// What is left of `--timeout` for the pod to settle in. Nothing is left if the pods of its PDB
    /// have so far moved at a pace at which the rest would not finish.
    fn time_left(&self, eviction: &PodEviction) -> Option<Duration> {
        let view = self.view;
        let timeout = view.planner.options.timeout?;
        let Stage::Draining { since } = view.nodes[eviction.node].stage else { return None };
        let elapsed = view.now.instant - since;
        let left = timeout.saturating_sub(elapsed);
        if eviction.gate.is_none() || eviction.reservation == Reservation::Held {
            return Some(left);
        }
        let mut begun = 0;
        let mut waiting = 0;
        let pods = view.evictions.on_node(eviction.node);
        for other in pods.filter(|other| other.gate == eviction.gate) {
            if other.may_be_going() {
                begun += 1;
            } else {
                waiting += 1;
            }
        }
        let time_per_pod = elapsed.checked_div(begun).unwrap_or_default();
        Some(if time_per_pod.saturating_mul(waiting) > left { Duration::ZERO } else { left })
    }

    /// The Services that the pod must leave before its eviction, or `None` until their EndpointSlices
    /// have been listed.
    fn services_to_leave(&self, eviction: &PodEviction) -> Option<Vec<&'a Service>> {
        let planner = self.view.planner;
        let mut services = Vec::new();
        let is_serving = !eviction.is_evicted() && eviction.health == Health::Ready;
        if planner.guards.settle.is_zero() || !is_serving {
            return Some(services);
        }
        for service in planner.services.respecting_readiness(&eviction.pod) {
            match self.view.endpoints(service) {
                Listed::NotYet => return None,
                Listed::Yes(Some(_)) => services.push(service),
                Listed::Yes(None) | Listed::Unreadable => {}
            }
        }
        Some(services)
    }

    fn endpoint_set_index(&mut self, service: &Service, node: Option<&'r Str>) -> usize {
        let key = (service as ServiceId, node);
        if let Some(&index) = self.endpoint_sets.get(&key) {
            return index;
        }
        let index = self.state.services.len();
        let endpoints = self.endpoint_set(service, node);
        self.state.services.push(endpoints);
        self.endpoint_sets.insert(key, index);
        index
    }

    /// The Service's endpoints on this node, or with `None`, on any node.
    fn endpoint_set(&self, service: &Service, node: Option<&Str>) -> ServiceState {
        let Listed::Yes(Some(mut ready)) = self.view.endpoints(service) else {
            return ServiceState::default();
        };
        let our_pods =
            self.selected_pods.get(&(service as ServiceId)).map_or(&[][..], Vec::as_slice);
        let joining = self.count_joining(service, our_pods, &ready);
        // The slices lag behind our own requests, so our pods count as their evictions have them.
        for eviction in our_pods {
            if eviction.health == Health::Ready && !eviction.may_be_going() {
                ready.insert(&eviction.pod.uid);
            } else {
                ready.remove(&eviction.pod.uid);
            }
        }
        let Some(node) = node else {
            return ServiceState { is_of_node: false, ready: ready.len(), joining };
        };
        let pods = self.view.cache.pods_on(node);
        let ready_on_node = pods.filter(|observed| ready.contains(&observed.pod.uid)).count();
        ServiceState { is_of_node: true, ready: ready_on_node, joining: 0 }
    }

    /// How many replicas of the workloads of `our_pods` have just become ready, and are not yet among
    /// the Service's `ready` endpoints.
    fn count_joining(
        &self,
        service: &Service,
        our_pods: &[&PodEviction],
        ready: &FxHashSet<&Str>,
    ) -> usize {
        let view = self.view;
        let workloads: BTreeSet<&WorkloadRef> =
            our_pods.iter().map(|eviction| &eviction.workload).collect();
        let mut joining = 0;
        for replica in workloads.into_iter().flat_map(|workload| view.cache.replicas(workload)) {
            let pod = &replica.observed.pod;
            if replica.ready_at.is_some_and(|since| view.now.instant < since + LONGEST_JOINING)
                && service.selects(&pod.labels)
                && !ready.contains(&pod.uid)
                && view.evictions.get(&pod.uid).is_none()
            {
                joining += 1;
            }
        }
        joining
    }
}

/// The stage that counts as `stage` does, but in which the policy makes no decision on the pod.
fn without_decision(stage: EvictionStage) -> EvictionStage {
    match stage {
        EvictionStage::Queued => EvictionStage::BackingOff,
        EvictionStage::Withdrawn => EvictionStage::Withdrawing,
        other => other,
    }
}

/// How many ready pods the Deployment had before this pod was detached, if the pod awaits a replacement.
/// A pod that was detached only to save time awaits nothing, unless its workload now needs a surge.
fn ready_before_surge(eviction: &PodEviction, replicas: &Replicas) -> Option<usize> {
    let needs_surge = match replicas.surge {
        SurgeRule::Never => false,
        SurgeRule::IfSingle => replicas.expected <= 1,
        SurgeRule::Always => true,
    };
    if eviction.is_replaced_while_settling && !needs_surge {
        return None;
    }
    Some(eviction.pod.detached()?.ready)
}

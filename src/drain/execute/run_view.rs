//! The executor's parts read together: how each workload stands, and the state that the policy is given.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::cache::{Cache, Listed};
use super::evictions::{EvictionState, Evictions, PodEviction, Reservation};
use super::nodes::{NodeHealth, Nodes, Stage};
use super::other_drains::OtherDrains;
use super::pdb_gates::GateKey;
use super::recovery::Recovery;
use crate::drain::plan::Planner;
use crate::drain::policy::{
    self, DrainState, EvictionStage, Health, PdbState, PodState, Replicas, ServiceState, SurgeRule,
    WaitReason,
};
use crate::drain::services::endpoint_sets;
use crate::drain::snapshot::{Pod, Service, WorkloadRef};
use crate::k8s::Str;

/// How long after it became ready a pod is expected in its EndpointSlices.
const JOINING: Duration = Duration::from_secs(5);

pub struct RunState<'r, 'a> {
    pub planner: &'r Planner<'a>,
    pub cache: &'r Cache,
    pub nodes: &'r Nodes,
    pub evictions: &'r Evictions,
    pub recovery: &'r Recovery,
    pub other_drains: &'r OtherDrains,
    pub now: Instant,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PodCounts {
    /// Those that serve, less those whose eviction has been accepted.
    pub ready: usize,
    /// Those of them that their controller holds.
    pub ready_replicas: usize,
    /// Ready pods that the drain has begun to take, and that nothing replaces.
    pub lost: usize,
    /// Those of `ready_replicas` that are not among the `lost`.
    pub kept: usize,
    untouched: usize,
    in_other_drains: usize,
    available: usize,
    pub starting: usize,
}

impl<'r> RunState<'r, '_> {
    pub fn counts(&self, workload: &WorkloadRef) -> PodCounts {
        let is_lost =
            |it: &&PodEviction| it.health == Health::Ready && !it.is_replaced && it.may_be_going();
        let mut counts = PodCounts {
            lost: self.evictions.of(workload).filter(is_lost).count(),
            ..PodCounts::default()
        };
        let own = self.nodes.draining().filter(|(_, node)| node.awaited.contains(workload));
        let own: Vec<&Str> = own.map(|(_, node)| &node.name).collect();
        let min_ready_time =
            self.recovery.get(workload).map_or(Duration::ZERO, |it| it.min_ready_time);
        let min_ready_time = self.planner.guards.min_ready_time(min_ready_time);
        let is_surging = self.evictions.of(workload).any(|it| it.is_surged && !it.is_over());
        let deleted = self.nodes.all().iter().filter(|it| it.health == NodeHealth::Deleted);
        let deleted: Vec<&Str> = deleted.map(|it| &it.name).collect();
        let clock = Timestamp::now();
        for (seen, ready_at) in self.cache.replicas(workload) {
            // The pods of our nodes are also in a watch of their own, which the evictions follow.
            let eviction =
                self.evictions.get(&seen.pod.uid).filter(|it| it.state != EvictionState::Spared);
            let pod = eviction.map_or(&seen.pod, |it| &it.pod);
            if eviction.is_some_and(PodEviction::is_evicted) {
                continue;
            }
            if !(pod.is_ready() && seen.pod.is_ready()) {
                counts.starting +=
                    usize::from(!seen.pod.is_withdrawn() && policy::is_starting(&seen.pod, clock));
                continue;
            }
            // It turned ready only after its eviction was sent.
            if eviction.is_some_and(|it| it.may_be_going() && it.health != Health::Ready) {
                continue;
            }
            let is_attached = pod.detached().is_none();
            counts.ready += 1;
            counts.ready_replicas += usize::from(is_attached);
            counts.kept += usize::from(is_attached && !eviction.as_ref().is_some_and(is_lost));
            // The pods of a deleted node stay Ready until they are garbage collected.
            if eviction.is_some_and(PodEviction::may_be_going) || deleted.contains(&&pod.node) {
                continue;
            }
            if self.other_drains.may_take(pod, workload, &own, self.now) {
                counts.in_other_drains += 1;
            } else {
                counts.untouched += 1;
            }
            let has_lasted = ready_at.is_some_and(|since| since + min_ready_time <= self.now);
            counts.available +=
                usize::from(is_surging && is_attached && has_lasted && self.is_served(pod));
        }
        counts
    }

    /// Whether every Service that selects the pod sends it requests, as far as can be told.
    fn is_served(&self, pod: &Pod) -> bool {
        self.planner.services.selecting(pod).into_iter().all(|service| {
            match self.endpoints(service) {
                Listed::NotYet => false,
                Listed::Unreadable => true,
                Listed::Yes(ready) => ready.is_none_or(|ready| ready.contains(&pod.uid)),
            }
        })
    }

    fn endpoints(&self, service: &Service) -> Listed<Option<FxHashSet<&'r Str>>> {
        self.cache.endpoints(&service.metadata.namespace, &service.metadata.name)
    }

    /// How many pods of the workload must be ready before a node counts as drained.
    pub fn goal(&self, workload: &WorkloadRef, counts: &PodCounts) -> usize {
        let recovery = self
            .recovery
            .get(workload)
            .filter(|_| self.planner.guards.awaits_replacements(workload));
        recovery.map_or(0, |it| it.goal(counts.lost))
    }

    pub fn has_recovered(&self, workload: &WorkloadRef) -> bool {
        let counts = self.counts(workload);
        // What it has lost since then is another drain's to await.
        let is_handed_over = self.recovery.get(workload).is_some_and(|it| it.has_reached_goal)
            && counts.ready > 0
            && !self.other_drains.nodes_of(workload).is_empty();
        counts.ready >= self.goal(workload, &counts) || is_handed_over
    }

    /// The workloads with pods that leave the node, or left it in an earlier run.
    pub fn workloads_of(&self, node: usize) -> BTreeSet<&'r WorkloadRef> {
        self.evictions
            .on(node)
            .map(|it| &it.workload)
            .chain(&self.nodes.all()[node].awaited)
            .collect()
    }

    /// A pod of the workload that the policy holds on this node until another is ready.
    pub fn held(&self, node: usize, workload: &WorkloadRef) -> Option<&'r PodEviction> {
        use WaitReason::{MinReady, OtherDrain, Surge};
        self.evictions.of(workload).find(|it| {
            it.node == node
                && matches!(it.state, EvictionState::Queued | EvictionState::Settling)
                && matches!(it.wait, Some(Surge | MinReady | OtherDrain))
        })
    }

    /// Whether the node waits for a replacement in this workload.
    pub fn lacks_replacement(&self, node: usize, workload: &WorkloadRef) -> bool {
        self.held(node, workload).is_some()
            || (self.nodes.all()[node].awaited.contains(workload) && !self.has_recovered(workload))
    }

    /// The state for the policy, with the eviction behind each pod. Only the pods of `nodes` may move.
    pub fn drain_state(&self, nodes: &[usize]) -> (DrainState, Vec<&'r PodEviction>) {
        let mut state = DrainState::default();
        let mut evictions = Vec::new();
        let mut workloads: FxHashMap<&WorkloadRef, usize> = FxHashMap::default();
        let mut gates: FxHashMap<&GateKey, usize> = FxHashMap::default();
        let mut services: FxHashMap<(*const Service, Option<&Str>), usize> = FxHashMap::default();
        let settle = self.planner.guards.settle;
        for (node, _) in self.nodes.draining() {
            let mut ids = Vec::new();
            for it in self.evictions.on(node).filter(|it| it.state != EvictionState::Spared) {
                let workload = *workloads
                    .entry(&it.workload)
                    .or_insert_with(|| push(&mut state.workloads, self.replicas(&it.workload)));
                let pdb = it.gate.as_ref().map(|key| {
                    let is_open =
                        self.evictions.gates().is_open(key, it.pdb_in(self.cache), self.now);
                    let pdb =
                        PdbState { disruptions_allowed: is_open.into(), allows_unready: true };
                    *gates.entry(key).or_insert_with(|| push(&mut state.pdbs, pdb))
                });
                if let Some(pdb) = pdb.filter(|_| it.charged_gate().is_some() && it.occupies_gate())
                {
                    state.pdbs[pdb].disruptions_allowed = 0;
                }
                let own = self.services_to_leave(it);
                let mut progress = it.progress(settle, self.now);
                if own.is_none() || !nodes.contains(&node) {
                    progress = match progress {
                        EvictionStage::Queued => EvictionStage::BackingOff,
                        EvictionStage::Withdrawn => EvictionStage::Withdrawing,
                        progress => progress,
                    };
                }
                let own = endpoint_sets(own.unwrap_or_default(), &it.pod);
                let own = own.into_iter().map(|(service, node)| {
                    *services
                        .entry((service, node))
                        .or_insert_with(|| push(&mut state.services, self.service(service, node)))
                });
                // A pod that was detached only to save time does not await its replacement.
                let replicas = &state.workloads[workload];
                let is_surge = !it.is_replaced_while_settling
                    || match replicas.surge {
                        SurgeRule::Never => false,
                        SurgeRule::IfSingle => replicas.expected <= 1,
                        SurgeRule::Always => true,
                    };
                let detached = if is_surge { it.pod.detached() } else { None };
                // Pods of two workloads may share a PDB that only a refusal has shown.
                let has_unknown_pdb = matches!(it.gate, Some(GateKey::Workload(_)));
                let pod = PodState {
                    workload,
                    pdb,
                    has_pdb_place: it.reservation == Reservation::Held,
                    services: own.collect(),
                    may_settle: it.may_be_withdrawn(settle) && !has_unknown_pdb,
                    time_left: self.time_left(it),
                    filter: it.filter.clone(),
                    wave: it.wave,
                    health: it.health,
                    is_replaced: it.is_replaced,
                    detached: detached.map(|record| record.ready),
                    progress,
                    in_doubt: it.in_doubt,
                };
                ids.push(push(&mut state.pods, pod));
                evictions.push(it);
            }
            state.nodes.push(ids);
        }
        (state, evictions)
    }

    /// What is left of `--timeout` for the pod to settle in. That is nothing where the pods of its PDB
    /// have so far moved at a pace at which the rest would not finish.
    fn time_left(&self, eviction: &PodEviction) -> Option<Duration> {
        let limit = self.planner.options.timeout?;
        let Stage::Draining { since } = self.nodes.all()[eviction.node].stage else { return None };
        let elapsed = self.now - since;
        let left = limit.saturating_sub(elapsed);
        if eviction.gate.is_none() || eviction.reservation == Reservation::Held {
            return Some(left);
        }
        let in_turn = self.evictions.on(eviction.node).filter(|other| other.gate == eviction.gate);
        let begun = in_turn.clone().filter(|other| other.may_be_going()).count() as u32;
        let waiting = in_turn.count() as u32 - begun;
        let needed = elapsed.checked_div(begun).unwrap_or_default().saturating_mul(waiting);
        Some(if needed > left { Duration::ZERO } else { left })
    }

    fn replicas(&self, workload: &WorkloadRef) -> Replicas {
        let (Some(recovery), counts) = (self.recovery.get(workload), self.counts(workload)) else {
            return Replicas::default();
        };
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
            min_ready: self.planner.guards.min_ready(workload, expected, recovery.quorum),
            goal: self.goal(workload, &counts),
            surge: recovery.surge,
            one_at_a_time: recovery.one_at_a_time,
        }
    }

    /// The Services that send the pod requests, where the drain settles pods; `None` until that is known.
    fn services_to_leave(&self, eviction: &PodEviction) -> Option<Vec<&Service>> {
        let is_due = !eviction.is_evicted() && eviction.health == Health::Ready;
        if self.planner.guards.settle.is_zero() || !is_due {
            return Some(Vec::new());
        }
        let mut services = Vec::new();
        for service in self.planner.services.respecting_readiness(&eviction.pod) {
            match self.endpoints(service) {
                Listed::NotYet => return None,
                Listed::Yes(Some(_)) => services.push(service),
                Listed::Yes(None) | Listed::Unreadable => {}
            }
        }
        Some(services)
    }

    /// The Service's endpoints on this node, or with `None`, on any.
    fn service(&self, service: &Service, node: Option<&Str>) -> ServiceState {
        let Listed::Yes(Some(mut ready)) = self.endpoints(service) else {
            return ServiceState::default();
        };
        let selected = |it: &&PodEviction| {
            it.pod.namespace == service.metadata.namespace && service.selects(&it.pod.labels)
        };
        let leaving: Vec<_> = self
            .nodes
            .draining()
            .flat_map(|(node, _)| self.evictions.on(node))
            .filter(selected)
            .collect();
        let workloads: BTreeSet<&WorkloadRef> = leaving.iter().map(|it| &it.workload).collect();
        let joining = workloads.into_iter().flat_map(|it| self.cache.replicas(it)).filter(
            |(seen, ready_at)| {
                ready_at.is_some_and(|since| self.now < since + JOINING)
                    && service.selects(&seen.pod.labels)
                    && !ready.contains(&seen.pod.uid)
                    && self.evictions.get(&seen.pod.uid).is_none()
            },
        );
        let joining = joining.count();
        // The policy counts our own pods as their evictions have them, whatever the slices say yet.
        for it in leaving {
            if it.health == Health::Ready && !it.may_be_going() {
                ready.insert(&it.pod.uid);
            } else {
                ready.remove(&it.pod.uid);
            }
        }
        let Some(node) = node else {
            return ServiceState { is_of_node: false, ready: ready.len(), joining };
        };
        let on_node = self.cache.pods_on(node).filter(|seen| ready.contains(&seen.pod.uid));
        ServiceState { is_of_node: true, ready: on_node.count(), joining: 0 }
    }
}

/// Returns the item's position.
fn push<T>(items: &mut Vec<T>, item: T) -> usize {
    items.push(item);
    items.len() - 1
}

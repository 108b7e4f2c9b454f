//! Whether each node is being drained, and when its pods are to be surged or their surges rolled back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::messages::{NodeOutcome, SurgeRequest};
use crate::cluster::WatchEvent;
use crate::k8s::Str;
use crate::protect::events::Event;
use crate::protect::objects::{Node, NodeClaim};

/// The pause after a surge that has left a pod on its node. It doubles with each further one.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A pod's detach can be seen before its node's cordon, so a rollback waits this long.
const ROLLBACK_DELAY: Duration = Duration::from_secs(2);

/// The nodes of the cluster, and those that it has had during the run.
pub(crate) struct Nodes {
    all: BTreeMap<Str, TrackedNode>,
    /// The nodes that were cordoned before the run. It is `None` once the nodes have been listed.
    cordoned_before: Option<BTreeSet<Str>>,
    /// The nodes that Karpenter means to replace.
    drifted: BTreeSet<Str>,
}

/// What a node means to the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum NodeState {
    /// The run's arguments do not name it.
    #[default]
    Unselected,
    InService,
    /// It is cordoned, or tainted for removal.
    Draining,
    /// It has been cordoned or tainted since before the run.
    LeftAlone,
    Deleted,
}

/// A node's new state, with what to tell of it.
pub(crate) struct Transition {
    pub node: Str,
    pub event: Option<Event>,
}

#[derive(Default)]
struct TrackedNode {
    state: NodeState,
    was_selected: bool,
    was_drained: bool,
    /// A surge or a rollback is under way.
    is_busy: bool,
    /// This run has asked for a surge there.
    was_surged: bool,
    /// How many surges have ended since it last changed its state.
    surges_ended: u32,
    next_surge: Option<Instant>,
    /// Since when it has had a detached pod while it is in service.
    stray_pod_since: Option<Instant>,
}

impl NodeState {
    /// Whether the workloads on such a node are protected.
    pub(crate) fn is_watched(self) -> bool {
        matches!(self, Self::InService | Self::Draining)
    }
}

impl Nodes {
    pub(crate) fn new(cordoned_before: BTreeSet<Str>) -> Self {
        Self {
            all: BTreeMap::new(),
            cordoned_before: Some(cordoned_before),
            drifted: BTreeSet::new(),
        }
    }

    pub(crate) fn state(&self, name: &str) -> NodeState {
        self.all.get(name).map(|node| node.state).unwrap_or_default()
    }

    pub(crate) fn is_drifted(&self, name: &str) -> bool {
        self.drifted.contains(name)
    }

    pub(crate) fn count_watched(&self) -> usize {
        self.all.values().filter(|node| node.state.is_watched()).count()
    }

    pub(crate) fn is_any_busy(&self) -> bool {
        self.all.values().any(|node| node.is_busy)
    }

    pub(crate) fn was_surged(&self, name: &str) -> bool {
        self.all.get(name).is_some_and(|node| node.was_surged)
    }

    /// Takes in what the watch reports, and returns the nodes whose state has changed.
    pub(crate) fn apply(&mut self, event: WatchEvent<Node>) -> Vec<Transition> {
        let mut transitions = Vec::new();
        match event {
            WatchEvent::Applied(node) => transitions.extend(self.observe(&node)),
            WatchEvent::Deleted(node) => {
                transitions.extend(self.set_state(&node.name, NodeState::Deleted));
            }
            WatchEvent::Replaced(nodes) => {
                let mut gone: BTreeSet<Str> = self.all.keys().cloned().collect();
                for node in &nodes {
                    gone.remove(&node.name);
                    transitions.extend(self.observe(node));
                }
                for name in gone {
                    transitions.extend(self.set_state(&name, NodeState::Deleted));
                }
                self.cordoned_before = None;
            }
            WatchEvent::Stale(_) => {}
        }
        transitions
    }

    /// Returns the nodes that have become drifted, or have ceased to be.
    pub(crate) fn apply_claims(&mut self, event: WatchEvent<NodeClaim>) -> BTreeSet<Str> {
        let before = self.drifted.clone();
        match event {
            WatchEvent::Applied(claim) if claim.is_drifted => {
                self.drifted.insert(claim.node);
            }
            WatchEvent::Applied(claim) | WatchEvent::Deleted(claim) => {
                self.drifted.remove(&claim.node);
            }
            WatchEvent::Replaced(claims) => {
                let drifted = claims.into_iter().filter(|claim| claim.is_drifted);
                self.drifted = drifted.map(|claim| claim.node).collect();
            }
            WatchEvent::Stale(_) => {}
        }
        before.symmetric_difference(&self.drifted).cloned().collect()
    }

    fn observe(&mut self, node: &Node) -> Option<Transition> {
        let is_old_cordon = match &self.cordoned_before {
            Some(cordoned) => cordoned.contains(&node.name),
            None => self.state(&node.name) == NodeState::LeftAlone,
        };
        let state = if !node.is_selected {
            NodeState::Unselected
        } else if !node.is_draining {
            NodeState::InService
        } else if is_old_cordon {
            NodeState::LeftAlone
        } else {
            NodeState::Draining
        };
        self.set_state(&node.name, state)
    }

    fn set_state(&mut self, name: &Str, state: NodeState) -> Option<Transition> {
        let is_first_list = self.cordoned_before.is_some();
        let node = self.all.entry(name.clone()).or_default();
        let before = std::mem::replace(&mut node.state, state);
        if before == state {
            return None;
        }
        node.was_selected |= state.is_watched() || state == NodeState::LeftAlone;
        node.was_drained |= state == NodeState::Draining;
        node.surges_ended = 0;
        node.next_surge = None;
        let event = match (before, state) {
            (_, NodeState::Draining) => Some(Event::NodeDraining(name.clone())),
            (NodeState::Draining | NodeState::LeftAlone, NodeState::InService) => {
                Some(Event::NodeBackInService(name.clone()))
            }
            (_, NodeState::InService) if !is_first_list => Some(Event::NodeJoined(name.clone())),
            (_, NodeState::Deleted) if before.is_watched() => {
                Some(Event::NodeDeleted(name.clone()))
            }
            _ => None,
        };
        Some(Transition { node: name.clone(), event })
    }

    /// The request to surge these pods of a node, unless the node is busy or must pause.
    pub(crate) fn start_surge(
        &mut self,
        name: &Str,
        pods: BTreeSet<Str>,
        now: Instant,
    ) -> Option<SurgeRequest> {
        let node = self.all.get_mut(name)?;
        if node.is_busy || node.next_surge.is_some_and(|time| now < time) {
            return None;
        }
        node.is_busy = true;
        node.was_surged = true;
        Some(SurgeRequest { node: name.clone(), pods, is_retry: node.surges_ended > 0 })
    }

    pub(crate) fn end_surge(&mut self, name: &str, now: Instant) {
        let Some(node) = self.all.get_mut(name) else { return };
        node.is_busy = false;
        if node.state == NodeState::Draining {
            let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(node.surges_ended));
            node.next_surge = Some(now + pause.min(LONGEST_PAUSE));
            node.surges_ended += 1;
        }
    }

    /// Given the nodes that have a detached pod, returns those whose surges are now to be rolled back:
    /// no drain needs them, and no executor is left to do it.
    pub(crate) fn start_rollbacks(
        &mut self,
        with_detached_pod: &BTreeSet<&Str>,
        now: Instant,
    ) -> Vec<Str> {
        let mut started = Vec::new();
        for (name, node) in &mut self.all {
            if node.state != NodeState::InService
                || node.is_busy
                || !with_detached_pod.contains(name)
            {
                node.stray_pod_since = None;
            } else if now - *node.stray_pod_since.get_or_insert(now) >= ROLLBACK_DELAY {
                node.is_busy = true;
                started.push(name.clone());
            }
        }
        started
    }

    pub(crate) fn end_rollback(&mut self, name: &str) {
        if let Some(node) = self.all.get_mut(name) {
            node.is_busy = false;
            node.stray_pod_since = None;
        }
    }

    pub(crate) fn outcomes(&self) -> Vec<NodeOutcome> {
        let mut outcomes = Vec::new();
        for (name, node) in self.all.iter().filter(|(_, node)| node.was_selected) {
            outcomes.push(NodeOutcome {
                name: name.clone(),
                was_drained: node.was_drained,
                is_left_alone: node.state == NodeState::LeftAlone,
            });
        }
        outcomes
    }
}

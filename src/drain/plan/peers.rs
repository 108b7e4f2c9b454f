//! Peers: an operator's pods that stand in for each other, whichever workloads they belong to.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::PodPlan;
use crate::drain::operators::{self, Operator};
use crate::drain::snapshot::{Node, Pod, Snapshot};
use crate::k8s::Str;

/// What the pods of one group of peers have in common.
#[derive(PartialEq, Eq, Hash)]
struct GroupKey<'a> {
    namespace: &'a Str,
    operator: *const Operator,
    /// The group's name in the pods' labels, such as that of a database cluster.
    name: &'a str,
}

/// The active pods of every group of peers.
pub(crate) struct PeerIndex<'a>(FxHashMap<GroupKey<'a>, Rc<Vec<&'a Pod>>>);

/// The groups of peers that a plan takes a pod from.
#[derive(Default)]
pub struct PeerGroups<'a>(FxHashMap<GroupKey<'a>, PeerGroup<'a>>);

/// One group of peers, and the members that a plan takes from it.
pub struct PeerGroup<'a> {
    pub operator: &'static Operator,
    /// The active pods of the group, on any node.
    pub members: Rc<Vec<&'a Pod>>,
    /// How many of the members are ready.
    pub ready: usize,
    pub leaving: Vec<LeavingPeer<'a>>,
}

/// A member of a [`PeerGroup`] that leaves its node.
#[derive(Clone, Copy)]
pub struct LeavingPeer<'a> {
    pub pod: &'a Pod,
    /// The index of its node in the plan.
    pub turn: usize,
    pub is_replaced: bool,
}

impl<'a> GroupKey<'a> {
    /// Identifies the pod's group of peers. It is `None` if no known operator runs the pod, or if
    /// it has no peers.
    fn for_pod(pod: &'a Pod) -> Option<Self> {
        let operator = operators::of(pod)?;
        Some(Self { namespace: &pod.namespace, operator, name: operator.peers_name(pod)? })
    }
}

impl<'a> PeerIndex<'a> {
    pub(crate) fn new(pods: impl Iterator<Item = &'a Pod>) -> Self {
        let mut groups: FxHashMap<GroupKey<'a>, Rc<Vec<&'a Pod>>> = FxHashMap::default();
        for pod in pods.filter(|pod| pod.is_active()) {
            if let Some(key) = GroupKey::for_pod(pod) {
                Rc::make_mut(groups.entry(key).or_default()).push(pod);
            }
        }
        Self(groups)
    }

    /// Sorts the `leaving` pods that have peers into their groups.
    pub(crate) fn groups<'p>(
        &self,
        leaving: impl Iterator<Item = &'p PodPlan<'a>>,
    ) -> PeerGroups<'a>
    where
        'a: 'p,
    {
        let mut groups = PeerGroups::default();
        for pod_plan in leaving.filter(|pod_plan| pod_plan.pod.is_active()) {
            let pod = pod_plan.pod;
            let Some(operator) = operators::of(pod) else { continue };
            let Some(key) = GroupKey::for_pod(pod) else { continue };
            let group = groups.0.entry(key).or_insert_with_key(|key| {
                let members = self.0.get(key).cloned().unwrap_or_default();
                let ready = members.iter().filter(|member| member.is_ready()).count();
                PeerGroup { operator, members, ready, leaving: Vec::new() }
            });
            let is_replaced = pod_plan.is_replaced();
            group.leaving.push(LeavingPeer { pod, turn: pod_plan.turn, is_replaced });
        }
        groups
    }

    /// Moves a node to the end if it has a primary whose ready standbys are all on `nodes`. An
    /// operator promotes no standby on a cordoned node, so a standby must move first.
    pub(crate) fn put_primaries_last(&self, cluster: &'a Snapshot, nodes: &mut [&'a Node]) {
        if self.0.is_empty() || nodes.len() < 2 {
            return;
        }
        let drained: FxHashSet<&Str> = nodes.iter().map(|node| &node.metadata.name).collect();
        let has_no_standby_elsewhere = |primary: &'a Pod| {
            let members = GroupKey::for_pod(primary).and_then(|key| self.0.get(&key));
            members.is_some_and(|members| {
                members.iter().all(|member| drained.contains(&member.node) || !member.is_ready())
            })
        };
        nodes.sort_by_cached_key(|node| {
            let mut pods = cluster.pods.on(&node.metadata.name);
            pods.any(|pod| operators::is_primary(pod) && has_no_standby_elsewhere(pod))
        });
    }
}

impl<'a> PeerGroups<'a> {
    pub fn group_of(&self, pod: &'a Pod) -> Option<&PeerGroup<'a>> {
        self.0.get(&GroupKey::for_pod(pod)?)
    }

    /// The pod's group, if its operator runs each replica as a Deployment of its own. The group, and
    /// not the Deployment, is then what must keep a ready pod.
    pub fn sibling_deployments(&self, pod: &'a Pod) -> Option<&PeerGroup<'a>> {
        self.group_of(pod).filter(|group| group.operator.has_deployment_per_pod())
    }

    /// The groups, in no order.
    pub fn iter(&self) -> impl Iterator<Item = &PeerGroup<'a>> {
        self.0.values()
    }
}

impl<'a> PeerGroup<'a> {
    /// The pod's entry among the members that leave, if it is one of them.
    pub fn leaving_peer(&self, pod: &Pod) -> Option<&LeavingPeer<'a>> {
        self.leaving.iter().find(|peer| peer.pod.uid == pod.uid)
    }

    /// How many ready members do not leave.
    pub fn ready_elsewhere(&self) -> usize {
        self.ready.saturating_sub(self.leaving.iter().filter(|peer| peer.pod.is_ready()).count())
    }

    /// How many ready members leave with no replacement.
    pub fn lost(&self) -> usize {
        self.leaving.iter().filter(|peer| peer.pod.is_ready() && !peer.is_replaced).count()
    }

    /// How many members are ready once the drain is over.
    pub fn ready_afterwards(&self) -> usize {
        self.ready.saturating_sub(self.lost())
    }
}

//! Keeps two drains of different nodes from taking a workload's last replicas together.
//!
//! A drain records its workloads on the node with the cordon, and evicts only once its watch has
//! shown that record. So of two drains at least one sees the other, and counts on none of the other's
//! pods. If both do, each acknowledges that in its record, with the pods that it has not touched. The
//! run whose name sorts first may then count on those, and the other waits for a replacement.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::objects::CordonedNode;
use crate::drain::snapshot::record::{Acknowledged, NodeRecord};
use crate::drain::snapshot::{Pod, WorkloadRef};
use crate::k8s::Str;

/// A run that has not acknowledged ours within this time has ended, and its last eviction has been
/// answered.
const LONGEST_SILENCE: Duration = Duration::from_secs(45);

/// The drains that other runs have recorded on cordoned nodes, and what this run has told them.
pub(crate) struct OtherDrains {
    /// The name of our own run.
    run: Str,
    /// By the name of the other drain's node.
    drains: FxHashMap<Str, OtherDrain>,
    /// By the index of our own node.
    sent: FxHashMap<usize, SentAcknowledgement>,
}

struct OtherDrain {
    record: NodeRecord,
    /// The workloads whose pods the other drain evicts.
    workloads: BTreeSet<WorkloadRef>,
    /// Since when the other drain could have acknowledged ours.
    first_seen: Instant,
}

#[derive(Default)]
struct SentAcknowledgement {
    acknowledged: Acknowledged,
    is_answered: bool,
}

impl OtherDrains {
    pub(crate) fn new(run: Str) -> Self {
        Self { run, drains: FxHashMap::default(), sent: FxHashMap::default() }
    }

    /// Takes in the cordoned nodes that this run is not draining now.
    pub(crate) fn observe<'n>(
        &mut self,
        nodes: impl Iterator<Item = &'n CordonedNode>,
        now: Instant,
    ) {
        let earlier_drains = std::mem::take(&mut self.drains);
        for node in nodes {
            let Some(record) = &node.record else { continue };
            if record.run == self.run || record.awaited.is_empty() {
                continue;
            }
            let first_seen = match earlier_drains.get(&node.name) {
                Some(earlier) if earlier.record.run == record.run => earlier.first_seen,
                _ => now,
            };
            let workloads = record.awaited.iter().filter_map(WorkloadRef::recorded).collect();
            let drain = OtherDrain { record: record.clone(), workloads, first_seen };
            self.drains.insert(node.name.clone(), drain);
        }
    }

    /// Gives the other drains their whole time again, as they can acknowledge a record of ours only
    /// once it is written.
    pub(crate) fn on_cordon(&mut self, now: Instant) {
        for drain in self.drains.values_mut() {
            drain.first_seen = now;
        }
    }

    /// Whether another drain may be evicting this pod. `our_nodes` are those from which this run
    /// evicts pods of the same workload.
    pub(crate) fn may_evict<'n>(
        &self,
        pod: &Pod,
        workload: &WorkloadRef,
        mut our_nodes: impl Iterator<Item = &'n Str>,
        now: Instant,
    ) -> bool {
        let Some(drain) = self.drains.get(&pod.node) else { return false };
        if !drain.workloads.contains(workload) {
            return false;
        }
        if let Some(acknowledged) = &drain.record.acknowledged
            && acknowledged.runs.contains(&self.run)
            && our_nodes.all(|node| acknowledged.nodes.contains(node))
        {
            let is_left_to_us = self.run < drain.record.run && acknowledged.pods.contains(&pod.uid);
            return !is_left_to_us;
        }
        now - drain.first_seen < LONGEST_SILENCE
    }

    /// What to add to the record of our node with this index, if there is anything new to say.
    ///
    /// `awaited` are that node's workloads. Given some of them, `untouched_pods` returns the UIDs of
    /// their ready pods on the node whose eviction has not begun.
    pub(crate) fn acknowledgement(
        &mut self,
        node: usize,
        awaited: &BTreeSet<WorkloadRef>,
        untouched_pods: impl FnOnce(&BTreeSet<&WorkloadRef>) -> BTreeSet<Str>,
    ) -> Option<Acknowledged> {
        let mut acknowledged = Acknowledged::default();
        let mut shared_workloads = BTreeSet::new();
        for (other_node, drain) in &self.drains {
            if !drain.workloads.is_disjoint(awaited) {
                shared_workloads.extend(drain.workloads.intersection(awaited));
                acknowledged.nodes.insert(other_node.clone());
                acknowledged.runs.insert(drain.record.run.clone());
            }
        }
        if shared_workloads.is_empty() {
            return None;
        }
        acknowledged.pods = untouched_pods(&shared_workloads);
        if let Some(sent) = self.sent.get(&node)
            && (!sent.is_answered || says_nothing_new(&acknowledged, &sent.acknowledged))
        {
            return None;
        }
        let sent = SentAcknowledgement { acknowledged: acknowledged.clone(), is_answered: false };
        self.sent.insert(node, sent);
        Some(acknowledged)
    }

    /// Notes that the server has answered the write of this node's acknowledgement.
    pub(crate) fn on_answer(&mut self, node: usize) {
        self.sent.entry(node).or_default().is_answered = true;
    }

    /// The nodes from which other drains evict pods of this workload.
    pub(crate) fn nodes_of(&self, workload: &WorkloadRef) -> BTreeSet<&Str> {
        self.drains
            .iter()
            .filter(|(_, drain)| drain.workloads.contains(workload))
            .map(|(node, _)| node)
            .collect()
    }
}

fn says_nothing_new(next: &Acknowledged, sent: &Acknowledged) -> bool {
    next.nodes.is_subset(&sent.nodes)
        && next.runs.is_subset(&sent.runs)
        && next.pods.is_subset(&sent.pods)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drain::snapshot::record::Cordon;
    use crate::drain::snapshot::{Controller, Interner, OwnerKind};
    use crate::k8s::decode;

    #[test]
    fn an_acknowledgement_of_an_earlier_run_holds_nobody_up() {
        let json = br#"{"metadata": {"name": "web-1", "uid": "1"}, "spec": {"nodeName": "n1"}}"#;
        let pod = Interner::default().pod(decode(json).unwrap());
        let start = Instant::now();
        let owner_kind = OwnerKind::BuiltIn(Controller::Deployment);
        let web = WorkloadRef::new(owner_kind, &"shop".into(), "web");
        let acknowledged = Some(Acknowledged {
            nodes: ["n2".into()].into(),
            runs: ["b".into()].into(),
            pods: ["1".into()].into(),
        });
        let record = NodeRecord { acknowledged, ..NodeRecord::new(Cordon::Ours, "a".into()) };
        let our_nodes = [Str::from("n2")];
        for (run, expected) in [("b", true), ("c", false)] {
            let workloads = [web.clone()].into();
            let drain = OtherDrain { record: record.clone(), workloads, first_seen: start };
            let mut drains = OtherDrains::new(run.into());
            drains.drains.insert("n1".into(), drain);
            let now = start + LONGEST_SILENCE;
            assert_eq!(drains.may_evict(&pod, &web, our_nodes.iter(), now), expected);
        }
    }
}

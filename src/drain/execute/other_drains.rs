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

/// A run that has not acknowledged ours by then has ended, and its last eviction has been answered.
pub const SILENCE: Duration = Duration::from_secs(45);

pub struct OtherDrains {
    run: Str,
    /// By node.
    drains: FxHashMap<Str, OtherDrain>,
    /// By our node's place in the run.
    sent: FxHashMap<usize, Sent>,
}

struct OtherDrain {
    record: NodeRecord,
    workloads: BTreeSet<WorkloadRef>,
    first_seen: Instant,
}

#[derive(Default)]
struct Sent {
    acknowledged: Acknowledged,
    is_answered: bool,
}

impl OtherDrains {
    pub fn new(run: Str) -> Self {
        Self { run, drains: FxHashMap::default(), sent: FxHashMap::default() }
    }

    /// `nodes` are the cordoned nodes that this run is not draining now.
    pub fn observe<'n>(&mut self, nodes: impl Iterator<Item = &'n CordonedNode>, now: Instant) {
        let earlier = std::mem::take(&mut self.drains);
        for node in nodes {
            let is_other =
                |record: &&NodeRecord| record.run != self.run && !record.awaited.is_empty();
            let Some(record) = node.record.as_ref().filter(is_other) else { continue };
            let known = earlier.get(&node.name).filter(|it| it.record.run == record.run);
            let drain = OtherDrain {
                record: record.clone(),
                workloads: record.awaited.iter().filter_map(WorkloadRef::recorded).collect(),
                first_seen: known.map_or(now, |it| it.first_seen),
            };
            self.drains.insert(node.name.clone(), drain);
        }
    }

    /// They can answer a record of ours only once it is there.
    pub fn on_cordon(&mut self, now: Instant) {
        self.drains.values_mut().for_each(|drain| drain.first_seen = now);
    }

    /// Whether another drain may be evicting this pod, while we evict its peers from `own` nodes.
    pub fn may_take(&self, pod: &Pod, workload: &WorkloadRef, own: &[&Str], now: Instant) -> bool {
        let drain = self.drains.get(&pod.node).filter(|it| it.workloads.contains(workload));
        drain.is_some_and(|drain| {
            let acknowledged =
                drain.record.acknowledged.as_ref().filter(|it| it.runs.contains(&self.run));
            match acknowledged.filter(|it| own.iter().all(|node| it.nodes.contains(*node))) {
                Some(acknowledged) => {
                    !(self.run < drain.record.run && acknowledged.pods.contains(&pod.uid))
                }
                _ => now - drain.first_seen < SILENCE,
            }
        })
    }

    /// What to write on our node, if it says more than what is there. `untouched` gives the UIDs of
    /// that node's ready pods whose eviction has not begun.
    pub fn acknowledgement(
        &mut self,
        node: usize,
        workloads: &BTreeSet<WorkloadRef>,
        untouched: impl FnOnce(&BTreeSet<&WorkloadRef>) -> BTreeSet<Str>,
    ) -> Option<Acknowledged> {
        let sharing = self.drains.iter().filter(|(_, it)| !it.workloads.is_disjoint(workloads));
        let shared =
            sharing.clone().flat_map(|(_, it)| it.workloads.intersection(workloads)).collect();
        let (nodes, runs): (BTreeSet<Str>, BTreeSet<Str>) =
            sharing.map(|(name, it)| (name.clone(), it.record.run.clone())).unzip();
        if nodes.is_empty() {
            return None;
        }
        let acknowledged = Acknowledged { nodes, runs, pods: untouched(&shared) };
        let is_news = self.sent.get(&node).is_none_or(|sent| {
            let Acknowledged { nodes, runs, pods } = &sent.acknowledged;
            sent.is_answered
                && !(acknowledged.nodes.is_subset(nodes)
                    && acknowledged.runs.is_subset(runs)
                    && acknowledged.pods.is_subset(pods))
        });
        is_news.then(|| {
            self.sent.insert(node, Sent { acknowledged: acknowledged.clone(), is_answered: false });
            acknowledged
        })
    }

    pub fn on_answer(&mut self, node: usize) {
        self.sent.entry(node).or_default().is_answered = true;
    }

    /// The nodes on which other drains have pods of this workload.
    pub fn nodes_of(&self, workload: &WorkloadRef) -> BTreeSet<&Str> {
        self.drains
            .iter()
            .filter(|(_, it)| it.workloads.contains(workload))
            .map(|(node, _)| node)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drain::snapshot::record::Cordon;
    use crate::drain::snapshot::{Controller, Interner, OwnerKind};
    use crate::k8s::decode;

    #[test]
    fn an_acknowledgement_of_an_earlier_run_holds_nobody_up() {
        let pod = br#"{"metadata": {"name": "web-1", "uid": "1"}, "spec": {"nodeName": "n1"}}"#;
        let (pod, start) = (Interner::default().pod(decode(pod).unwrap()), Instant::now());
        let owner_kind = OwnerKind::BuiltIn(Controller::Deployment);
        let web = WorkloadRef::new(owner_kind, &"shop".into(), "web");
        let acknowledged = Some(Acknowledged {
            nodes: ["n2".into()].into(),
            runs: ["b".into()].into(),
            pods: ["1".into()].into(),
        });
        let record = NodeRecord { acknowledged, ..NodeRecord::new(Cordon::Ours, "a".into()) };
        for (run, holds) in [("b", true), ("c", false)] {
            let mut drains = OtherDrains::new(run.into());
            let (record, workloads) = (record.clone(), [web.clone()].into());
            drains.drains.insert("n1".into(), OtherDrain { record, workloads, first_seen: start });
            assert_eq!(drains.may_take(&pod, &web, &[&"n2".into()], start + SILENCE), holds);
        }
    }
}

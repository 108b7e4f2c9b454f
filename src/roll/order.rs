//! Picks the nodes that can be out of service together: the drain's checks must find nothing more for
//! them together than for each alone. Nodes that share few workloads and PDBs are tried first, since
//! their drains do not wait for one another.
//!
//! A node's *turn* lasts from its drain until it is back in service.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::options::Options;
use super::room::Departures;
use crate::cluster::Source;
use crate::drain::{self, Disruption, Error, Gathered, Preflight, Snapshot};
use crate::k8s::{ObjectRef, Str};
use crate::manifest::Manifests;

/// Each pick is among this many nodes at the head of the queue.
pub(crate) const LOOKAHEAD: usize = 16;
/// After this many nodes that do not fit, the cluster is taken to have no more to spare.
const MAX_MISFITS: usize = 4;

/// A running roll's request to select, from its candidates, the nodes that may start now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Selection {
    pub out_of_service: Vec<NodeOutOfService>,
    /// Whether a further node in flight has been deleted, and is not replaced yet.
    pub awaits_replacement: bool,
    /// The names of the nodes to choose from, best first.
    pub candidates: Vec<Str>,
    /// The most nodes to select.
    pub slots: usize,
}

/// A node that the roll has out of service.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NodeOutOfService {
    pub name: Str,
    /// The workloads that had a ready pod there before its drain.
    pub workloads: BTreeSet<ObjectRef>,
}

/// Picks nodes from a queue by planning their drains together on one snapshot.
pub(crate) struct Picker<'p, 'a> {
    preflight: &'p mut Preflight<'a>,
    /// For each node, what a drain of that node alone would cost.
    disruption_alone: FxHashMap<Str, Disruption>,
    /// The room of a deleted node is missing from the snapshot. While one is awaited, a pod with no
    /// room may be due to that, so no node is picked that would leave such a pod.
    awaits_replacement: bool,
}

impl Selection {
    pub(crate) fn has_no_node_out(&self) -> bool {
        self.out_of_service.is_empty() && !self.awaits_replacement
    }

    /// Whether this is only what is left of `earlier` after `begun` of its candidates have started.
    /// The answer to it is then known: no further node.
    pub(crate) fn is_remainder_of(&self, earlier: &Self, begun: usize) -> bool {
        self.slots + begun == earlier.slots
            && self.out_of_service.len() == earlier.out_of_service.len() + begun
            && self.candidates.iter().all(|name| earlier.candidates.contains(name))
    }
}

/// Changes the snapshot so that the nodes for which `is_out` holds look Ready and schedulable.
pub(crate) fn assume_in_service(cluster: &mut Snapshot, is_out: impl Fn(&Str) -> bool) {
    for node in cluster.nodes.iter_mut() {
        if is_out(&node.metadata.name) {
            node.assume_in_service();
        }
    }
}

/// Answers a [`Selection`] from a new snapshot. The nodes that are out of service are judged as if
/// their drains were still to come, beside those of the candidates.
pub(crate) async fn select(
    source: &Source,
    options: &Options,
    departures: &Departures,
    selection: Selection,
) -> Result<Vec<Str>, Error> {
    let has_no_node_out = selection.has_no_node_out();
    let Selection { out_of_service, awaits_replacement, candidates, slots } = selection;
    let concurrent_nodes: Vec<Str> = out_of_service.iter().map(|node| node.name.clone()).collect();
    let options = options.for_drain_of([concurrent_nodes.as_slice(), &candidates].concat());

    // Evicted pods with no replacement yet are added to the snapshot, so that each needs its room.
    let unplaced = departures.unplaced_pods(source, &concurrent_nodes).await?;
    let files = if unplaced.is_empty() { None } else { Some(Manifests::from_objects(unplaced)) };
    let source = &Source { files, server: source.server.clone() };
    let Gathered::Snapshot(mut cluster, nodes) = drain::gather(source, &options).await? else {
        return Ok(Vec::new());
    };
    assume_in_service(&mut cluster, |node| concurrent_nodes.contains(node));

    let mut preflight = Preflight::new(source, &cluster, &options, &nodes).await?;
    let mut disruption_alone = FxHashMap::default();
    for node in &nodes {
        let disruption = preflight.disruption(std::slice::from_ref(node)).await?;
        disruption_alone.insert(node.clone(), disruption);
    }
    for node in out_of_service {
        disruption_alone.entry(node.name).or_default().touched.extend(node.workloads);
    }

    let mut queue = VecDeque::new();
    for (index, node) in candidates.into_iter().enumerate() {
        let can_be_drained = disruption_alone.get(&node).is_some_and(|alone| !alone.is_blocked);
        // With no other node out, even a blocked node gets its turn, whose check reports the cause.
        if can_be_drained || (has_no_node_out && index == 0) {
            queue.push_back(node);
        }
    }
    let mut picker = Picker { preflight: &mut preflight, disruption_alone, awaits_replacement };
    picker.pick(concurrent_nodes, &mut queue, slots).await
}

impl<'p, 'a> Picker<'p, 'a> {
    pub(crate) fn new(
        preflight: &'p mut Preflight<'a>,
        disruption_alone: FxHashMap<Str, Disruption>,
    ) -> Self {
        Self { preflight, disruption_alone, awaits_replacement: false }
    }

    /// Takes up to `slots` nodes from the queue that can be out of service beside `concurrent_nodes`
    /// and beside each other. They are tried in batches that double after a success and halve after
    /// a failure, so that a wide wave costs few plans.
    pub(crate) async fn pick(
        &mut self,
        concurrent_nodes: Vec<Str>,
        queue: &mut VecDeque<Str>,
        slots: usize,
    ) -> Result<Vec<Str>, Error> {
        let first_picked = concurrent_nodes.len();
        let full_size = first_picked.saturating_add(slots);
        let mut wave = concurrent_nodes;
        let mut batch_size = 1;
        let mut misfits = Vec::new();
        while wave.len() < full_size && misfits.len() < MAX_MISFITS && !queue.is_empty() {
            let batch_start = wave.len();
            self.move_least_entangled(queue, &mut wave, batch_size.min(full_size - batch_start));
            if self.can_go_together(&wave).await? {
                batch_size *= 2;
                continue;
            }
            let batch = wave.split_off(batch_start);
            batch_size = (batch.len() / 2).max(1);
            if batch.len() == 1 {
                misfits.extend(batch);
            } else {
                put_back(batch, queue);
            }
        }
        put_back(misfits, queue);
        Ok(wave.split_off(first_picked))
    }

    /// Moves `count` nodes from near the head of the queue to the wave. Each is the one that shares
    /// the fewest workloads and PDBs with the wave as it is by then.
    fn move_least_entangled(&self, queue: &mut VecDeque<Str>, wave: &mut Vec<Str>, count: usize) {
        let mut nodes_by_object: FxHashMap<&ObjectRef, usize> = FxHashMap::default();
        for object in wave.iter().flat_map(|node| self.workloads_and_pdbs(node)) {
            *nodes_by_object.entry(object).or_default() += 1;
        }
        for _ in 0..count {
            let shared_count = |node: &Str| -> usize {
                self.workloads_and_pdbs(node).filter_map(|object| nodes_by_object.get(object)).sum()
            };
            let indexes = 0..queue.len().min(LOOKAHEAD);
            let best = indexes.min_by_key(|index| shared_count(&queue[*index]));
            let Some(node) = best.and_then(|index| queue.remove(index)) else { return };
            for object in self.workloads_and_pdbs(&node) {
                *nodes_by_object.entry(object).or_default() += 1;
            }
            wave.push(node);
        }
    }

    /// The workloads and PDBs that have a ready pod on the node.
    fn workloads_and_pdbs<'s>(
        &'s self,
        node: &Str,
    ) -> impl Iterator<Item = &'s ObjectRef> + use<'s> {
        self.disruption_alone.get(node).into_iter().flat_map(|alone| &alone.touched)
    }

    async fn can_go_together(&mut self, nodes: &[Str]) -> Result<bool, Error> {
        if nodes.len() == 1 && !self.awaits_replacement {
            return Ok(true);
        }
        let together = self.preflight.disruption(nodes).await?;
        if self.awaits_replacement && together.loses_pods() {
            return Ok(false);
        }
        let alone: Vec<_> =
            nodes.iter().filter_map(|node| self.disruption_alone.get(node)).collect();
        Ok(together.adds_nothing_to(&alone))
    }
}

/// Returns the nodes to the head of the queue, in their order.
fn put_back(nodes: Vec<Str>, queue: &mut VecDeque<Str>) {
    for node in nodes.into_iter().rev() {
        queue.push_front(node);
    }
}

//! Picks the nodes that go together. Those that share few workloads and PDBs come first, since they
//! do not wait for one another.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::options::Options;
use super::room::Departures;
use crate::cluster::Source;
use crate::drain::Error;
use crate::drain::preflight::together::Disruption;
use crate::drain::preflight::{self, Gathered, Preflight};
use crate::drain::snapshot::Snapshot;
use crate::k8s::{ObjectRef, Str};
use crate::manifest::Manifests;

/// Each pick is among this many nodes at the head of the queue.
pub const LOOKAHEAD: usize = 16;
/// After this many nodes that do not fit, the cluster is taken to have no more to spare.
const MOST_MISFITS: usize = 4;

/// A question of a running roll: which of these nodes may start?
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// The nodes that the roll has out of service, each with the workloads that it had.
    pub out: Vec<(Str, BTreeSet<ObjectRef>)>,
    /// Whether another has been deleted, and its replacement is awaited.
    pub lacks_node: bool,
    pub candidates: Vec<Str>,
    pub slots: usize,
}

pub struct Picker<'p, 'a> {
    preflight: &'p mut Preflight<'a>,
    alone: FxHashMap<Str, Disruption>,
    /// The room of a deleted node is not in the snapshot, so no loss can be shown to be a node's own.
    lacks_node: bool,
}

/// Judges the cluster as it would be with these nodes back.
pub fn assume_in_service(cluster: &mut Snapshot, is_out: impl Fn(&Str) -> bool) {
    let out = cluster.nodes.iter_mut().filter(|node| is_out(&node.metadata.name));
    out.for_each(|node| node.assume_in_service());
}

pub async fn select(
    source: &Source,
    options: &Options,
    departures: &Departures,
    selection: Selection,
) -> Result<Vec<Str>, Error> {
    let Selection { out, lacks_node, candidates, slots } = selection;
    let company: Vec<Str> = out.iter().map(|(node, _)| node.clone()).collect();
    let options = options.drain_of([&company[..], &candidates].concat());
    // The evicted pods are judged as if they were still to leave, so that each needs its room.
    let unplaced = departures.unplaced(source, &company).await?;
    let files = (!unplaced.is_empty()).then(|| Manifests::from_objects(unplaced));
    let source = &Source { files, server: source.server.clone() };
    let Gathered::Snapshot(mut cluster, nodes) = preflight::gather(source, &options).await? else {
        return Ok(Vec::new());
    };
    assume_in_service(&mut cluster, |node| company.contains(node));
    let mut preflight = Preflight::new(source, &cluster, &options, &nodes).await?;
    let mut alone = FxHashMap::default();
    for node in nodes.chunks(1) {
        alone.insert(node[0].clone(), preflight.disruption(node).await?);
    }
    for (node, workloads) in out {
        alone.entry(node).or_default().touched.extend(workloads);
    }
    // With no company, a node that cannot be drained gets its turn, which finds that out.
    let is_first = company.is_empty() && !lacks_node;
    let may_start = |(place, node): &(usize, Str)| {
        (is_first && *place == 0) || alone.get(node).is_some_and(|it| !it.is_blocked)
    };
    let mut queue = candidates.into_iter().enumerate().filter(may_start).map(|it| it.1).collect();
    Picker { preflight: &mut preflight, alone, lacks_node }.fill(company, &mut queue, slots).await
}

impl<'p, 'a> Picker<'p, 'a> {
    pub fn new(preflight: &'p mut Preflight<'a>, alone: FxHashMap<Str, Disruption>) -> Self {
        Self { preflight, alone, lacks_node: false }
    }

    /// Takes up to `slots` nodes from the queue that can go with `company` and with each other.
    /// They are tried in batches that double, so that a wide wave costs few plans.
    pub async fn fill(
        &mut self,
        mut company: Vec<Str>,
        queue: &mut VecDeque<Str>,
        slots: usize,
    ) -> Result<Vec<Str>, Error> {
        let (first, mut batch, mut misfits) = (company.len(), 1, Vec::new());
        while company.len() - first < slots && misfits.len() < MOST_MISFITS && !queue.is_empty() {
            let settled = company.len();
            self.take(&mut company, queue, batch.min(slots - (settled - first)));
            if self.go_together(&company).await? {
                batch *= 2;
                continue;
            }
            let tried = company.split_off(settled);
            batch = (tried.len() / 2).max(1);
            match tried.len() {
                1 => misfits.extend(tried),
                _ => tried.into_iter().rev().for_each(|node| queue.push_front(node)),
            }
        }
        misfits.into_iter().rev().for_each(|node| queue.push_front(node));
        Ok(company.split_off(first))
    }

    fn take(&self, company: &mut Vec<Str>, queue: &mut VecDeque<Str>, count: usize) {
        let touched = |node: &Str| self.alone.get(node).into_iter().flat_map(|it| &it.touched);
        let mut users: FxHashMap<&ObjectRef, usize> = FxHashMap::default();
        company.iter().flat_map(touched).for_each(|it| *users.entry(it).or_default() += 1);
        for _ in 0..count {
            let shared = |node: &Str| touched(node).filter_map(|it| users.get(it)).sum::<usize>();
            let head = queue.iter().take(if users.is_empty() { 1 } else { LOOKAHEAD }).enumerate();
            let best = head.min_by_key(|(_, node)| shared(node)).map(|(place, _)| place);
            let Some(node) = best.and_then(|place| queue.remove(place)) else { return };
            touched(&node).for_each(|it| *users.entry(it).or_default() += 1);
            company.push(node);
        }
    }

    async fn go_together(&mut self, nodes: &[Str]) -> Result<bool, Error> {
        if nodes.len() == 1 && !self.lacks_node {
            return Ok(true);
        }
        let together = self.preflight.disruption(nodes).await?;
        let alone: Vec<&Disruption> = nodes.iter().filter_map(|it| self.alone.get(it)).collect();
        Ok(together.adds_nothing_to(&alone) && !(self.lacks_node && together.loses_pods()))
    }
}

//! Which nodes a roll has, and how far each has come, from the records on the nodes.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use super::error::Error;
use super::ids;
use super::objects::Node;
use super::options::{Options, Wait};
use super::record::{self, Phase, RollRecord};
use crate::cluster::Source;
use crate::drain::execute::new_run;
use crate::drain::snapshot::gather::{self, Targets};
use crate::k8s::{Kind, ListOptions, Str};

pub struct Pool {
    /// What a node that has not begun records, for this run.
    pub record: RollRecord,
    pub nodes: Vec<Node>,
    /// Whether an earlier run has recorded every node.
    pub is_resumed: bool,
    /// How many nodes have been deleted whose replacements are still to be found.
    pub unreplaced: usize,
}

/// One group is finished before the next begins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// A node that was deleted before this run.
    Unknown,
    /// These go one at a time.
    ControlPlane,
    /// With the value of `--by`.
    Workers(Option<Str>),
}

impl Group {
    pub fn of(node: &Node, options: &Options) -> Self {
        match node.is_control_plane {
            true => Self::ControlPlane,
            false => {
                Self::Workers(options.by.as_ref().and_then(|it| node.labels.get(it)).map(Str::from))
            }
        }
    }
}

pub fn is_selected(node: &Node, targets: &Targets) -> bool {
    match targets {
        Targets::Named(names) => names.contains(&node.name),
        Targets::Selected(selector) => selector.matches(&node.labels),
        _ => false,
    }
}

fn selector_of(targets: &Targets) -> Option<Str> {
    match targets {
        Targets::Selected(selector) => Some(selector.to_string().into()),
        _ => None,
    }
}

/// Whether the node is one of these, or was when its roll began.
fn is_meant(node: &Node, targets: &Targets) -> bool {
    let selector = node.record().and_then(|record| record.selector.as_ref());
    is_selected(node, targets) || (selector.is_some() && selector == selector_of(targets).as_ref())
}

/// All nodes of each roll that holds one of these.
pub async fn nodes_of_rolls(source: &Source, targets: &Targets) -> Result<Vec<Node>, Error> {
    let mut nodes = read_nodes(source).await?;
    let mut rolls = BTreeSet::new();
    for node in nodes.iter().filter(|node| is_meant(node, targets)) {
        rolls.extend(node.record.clone()?.map(|record| record.roll));
    }
    if rolls.is_empty() {
        // It refuses a name or a selector that finds no node.
        gather::targets(source, targets).await?;
    }
    nodes.retain(|node| node.record().is_some_and(|record| rolls.contains(&record.roll)));
    Ok(nodes)
}

/// Every node of the cluster, by name.
pub async fn read_nodes(source: &Source) -> Result<Vec<Node>, Error> {
    let mut nodes = Vec::new();
    let mut keep = |json: &[u8]| Node::decode(json).map(|node| nodes.push(node));
    let listed = source.each_json(&Kind::NODE, &ListOptions::all(), &mut keep).await?;
    listed.map_err(gather::Error::Unreadable)?;
    nodes.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(nodes)
}

impl Pool {
    pub async fn read(source: &Source, options: &Options) -> Result<Self, Error> {
        let mut pool = Self::of(read_nodes(source).await?, options)?;
        if !pool.is_resumed {
            // It refuses a name or a selector that finds no node.
            let names = gather::targets(source, &options.drain.targets).await?;
            if let Targets::Named(_) = options.drain.targets {
                pool.nodes.sort_by_cached_key(|node| names.iter().position(|it| *it == node.name));
            }
        }
        pool.validate(options)?;
        Ok(pool)
    }

    pub fn of(mut nodes: Vec<Node>, options: &Options) -> Result<Self, Error> {
        let is_selected = |node: &Node| is_selected(node, &options.drain.targets);
        // A check with no command asks about whichever roll holds the pool.
        let is_ours = |node: &Node, it: &RollRecord| match options.command {
            Some(_) if !options.resumes_any => it.hash == record::hash(&it.roll, options),
            _ => is_meant(node, &options.drain.targets),
        };
        let earlier = nodes.iter().find_map(|node| node.record().filter(|it| is_ours(node, it)));
        if earlier.is_none() && options.resumes_any {
            return Err(Error::NothingToResume);
        }
        let started = match earlier {
            Some(record) => record.started,
            None => Some(record::now()),
        };
        let user = earlier.and_then(|record| record.user.clone());
        let selector = selector_of(&options.drain.targets).or_else(|| earlier?.selector.clone());
        let roll = earlier.map_or_else(new_run, |it| it.roll.clone());
        let reason = options.drain.reason.clone().or_else(|| earlier?.reason.clone());
        let own = |node: &Node| node.record().filter(|it| it.roll == roll).cloned();

        let mut held = Vec::new();
        for node in nodes.iter().filter(|node| is_selected(node)) {
            held.extend(node.record.clone()?.filter(|it| it.roll != roll).map(|it| (node, it)));
        }
        if let Some((_, other)) = held.first() {
            let nodes = held.iter().map(|(node, _)| node.name.clone()).collect();
            return Err(Error::HeldByAnother { nodes, reason: other.reason.clone() });
        }

        let records: Vec<RollRecord> = nodes.iter().filter_map(own).collect();
        let is_resumed = records.iter().any(|it| it.phase != Phase::Selected);
        // A named node has lost its record if it has registered again. Once all others are done, it
        // may be that the roll has removed it.
        let takes_unrecorded = !is_resumed
            || (matches!(options.drain.targets, Targets::Named(_))
                && !options.resumes_any
                && records.iter().any(|record| record.phase != Phase::Done));
        nodes.retain(|node| own(node).is_some() || (takes_unrecorded && is_selected(node)));
        let recorded = records.iter().map(|it| it.size).min().filter(|_| is_resumed);
        let size = recorded.unwrap_or_default().max(nodes.len());
        // A node that someone else has deleted looks like one that the command has.
        let is_awaited = options.wait == Wait::Replacement
            && !options.drain.policy.allows(ids::NODE_NOT_BACK, None);
        let unreplaced = if is_awaited { size - nodes.len() } else { 0 };
        let record = RollRecord {
            hash: record::hash(&roll, options),
            roll,
            run: new_run(),
            size,
            phase: Phase::Pending,
            reason,
            wait: Some(options.wait),
            user,
            started,
            selector,
            ..RollRecord::default()
        };
        Ok(Self { record, nodes, is_resumed, unreplaced })
    }

    fn validate(&self, options: &Options) -> Result<(), Error> {
        let those = |lacks: &dyn Fn(&Node) -> bool| {
            let names = self.to_come().filter(|node| lacks(node)).map(|node| node.name.clone());
            Some(Vec::from_iter(names)).filter(|names| !names.is_empty())
        };
        if let Some(label) = &options.by
            && let Some(nodes) = those(&|node| !node.labels.contains(label))
        {
            return Err(Error::NoLabel { label: label.clone(), nodes });
        }
        let uses_address = options.command.as_ref().is_some_and(|it| it.uses_address());
        match those(&|node| uses_address && node.address.is_none()) {
            Some(nodes) => Err(Error::NoAddress(nodes)),
            None => Ok(()),
        }
    }

    /// The nodes that may still get the command.
    pub fn to_come(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| !matches!(node.phase(), Some(Phase::Waiting | Phase::Done)))
    }

    /// Whether an earlier run has left nodes in the middle of their maintenance.
    pub fn has_nodes_under_way(&self) -> bool {
        let is_under_way = |node: &Node| {
            node.phase() == Some(Phase::Waiting)
                || (node.is_cordoned && node.phase().is_some_and(Phase::is_under_way))
        };
        self.unreplaced > 0 || self.nodes.iter().any(is_under_way)
    }

    pub fn width(&self, options: &Options) -> NonZeroUsize {
        options.max_unavailable.of(self.record.size)
    }

    /// What this run stores on a node before any begins.
    pub fn record_for(&self, node: &Node) -> RollRecord {
        let RollRecord { hash, run, size, reason, wait, selector, .. } = self.record.clone();
        match node.record().filter(|it| it.phase != Phase::Selected) {
            Some(earlier) => {
                let stop = None;
                RollRecord { hash, run, size, reason, wait, selector, stop, ..earlier.clone() }
            }
            None => self.record.clone(),
        }
    }
}

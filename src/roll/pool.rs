//! Finds the nodes of a roll, and tells a new roll from one to resume by the records on those nodes.
//!
//! A node's *turn* lasts from its drain until it is back in service. A *record* is the annotation
//! in which a roll keeps a node's progress on the Node.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use super::error::Error;
use super::objects::Node;
use super::options::{Options, Wait};
use super::record::{self, Phase, RollRecord};
use super::{fixed_target, ids};
use crate::cluster::Source;
use crate::drain::{self, GatherError, Targets};
use crate::k8s::{Kind, ListOptions, Str};

/// The nodes of one roll, as a run finds them when it starts.
pub(crate) struct Pool {
    /// The record that this run gives a node whose turn has not begun.
    pub record: RollRecord,
    pub nodes: Vec<Node>,
    /// Whether an earlier run has given every node its record.
    pub is_resumed: bool,
    /// How many nodes have been deleted whose replacements are still to be found.
    pub missing_replacements: usize,
}

/// A part of the pool. One group is finished before the next begins, in the order of the variants.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Group {
    /// The nodes that were deleted before this run, whose labels are not known.
    Deleted,
    /// These nodes go one at a time.
    ControlPlane,
    /// The other nodes that have this value of the label of `--by`.
    Workers(Option<Str>),
}

impl Group {
    pub(crate) fn of_node(node: &Node, options: &Options) -> Self {
        if node.is_control_plane {
            return Self::ControlPlane;
        }
        let value = options.group_label.as_ref().and_then(|label| node.labels.get(label));
        Self::Workers(value.map(Str::from))
    }
}

/// Whether the user's names or selector cover the node as it is now.
pub(crate) fn is_selected(node: &Node, targets: &Targets) -> bool {
    match targets {
        Targets::Named(names) => names.contains(&node.name),
        Targets::Selected(selector) => selector.matches(&node.labels),
        _ => false,
    }
}

/// Like [`is_selected`], but also true if the node's roll began with this same selector. A roll's
/// command may have changed the labels since.
fn is_or_was_selected(node: &Node, targets: &Targets) -> bool {
    let recorded = node.record().and_then(|record| record.selector.as_ref());
    is_selected(node, targets)
        || (recorded.is_some() && recorded == selector_text(targets).as_ref())
}

fn selector_text(targets: &Targets) -> Option<Str> {
    match targets {
        Targets::Selected(selector) => Some(selector.to_string().into()),
        _ => None,
    }
}

/// Fails if a name, or the selector, finds no node. Returns the names in the user's order.
async fn require_nodes(source: &Source, targets: &Targets) -> Result<Vec<Str>, Error> {
    Ok(drain::find_targets(source, targets).await?)
}

/// All nodes of each roll that holds one of the targets.
pub(crate) async fn nodes_of_rolls(source: &Source, targets: &Targets) -> Result<Vec<Node>, Error> {
    let mut nodes = read_nodes(source).await?;
    let mut rolls = BTreeSet::new();
    for node in nodes.iter().filter(|node| is_or_was_selected(node, targets)) {
        if let Some(record) = node.record.clone()? {
            rolls.insert(record.roll);
        }
    }
    if rolls.is_empty() {
        require_nodes(source, targets).await?;
    }
    nodes.retain(|node| node.record().is_some_and(|record| rolls.contains(&record.roll)));
    Ok(nodes)
}

/// Every node of the cluster, sorted by name.
pub(crate) async fn read_nodes(source: &Source) -> Result<Vec<Node>, Error> {
    let mut nodes = Vec::new();
    let mut add = |json: &[u8]| Node::decode(json).map(|node| nodes.push(node));
    let listed = source.each_json(&Kind::NODE, &ListOptions::all(), &mut add).await?;
    listed.map_err(GatherError::Unreadable)?;
    nodes.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(nodes)
}

impl Pool {
    /// Reads the pool that the options describe, and refuses one that they cannot be used on.
    pub(crate) async fn read(source: &Source, options: &Options) -> Result<Self, Error> {
        let cluster = read_nodes(source).await?;
        let mut pool = Self::from_cluster_nodes(cluster.clone(), options)?;
        if !pool.is_resumed {
            let names = require_nodes(source, &options.drain.targets).await?;
            if let Targets::Named(_) = options.drain.targets {
                pool.nodes
                    .sort_by_cached_key(|node| names.iter().position(|name| *name == node.name));
            }
        }
        pool.require_labels_and_addresses(options)?;
        if let Some(command) = &options.command {
            fixed_target::refuse(command, &cluster, &pool.nodes)?;
        }
        Ok(pool)
    }

    /// Picks the pool out of all nodes of the cluster.
    pub(crate) fn from_cluster_nodes(
        mut nodes: Vec<Node>,
        options: &Options,
    ) -> Result<Self, Error> {
        let targets = &options.drain.targets;
        let earlier = find_record_to_resume(&nodes, options);
        if earlier.is_none() && options.resumes_any {
            return Err(Error::NothingToResume);
        }
        let mut record = record_for_run(earlier, options);
        refuse_nodes_of_other_rolls(&nodes, targets, &record.roll)?;

        let records: Vec<&RollRecord> =
            nodes.iter().filter_map(Node::record).filter(|own| own.roll == record.roll).collect();
        let is_resumed = records.iter().any(|own| own.phase != Phase::Selected);
        let recorded_size =
            if is_resumed { records.iter().map(|own| own.size).min().unwrap_or(0) } else { 0 };
        // A named node with no record has registered again, and is rolled. Once all other nodes are
        // done, though, it may be the roll's own clean-up that has removed the record.
        let takes_named_nodes_back = matches!(targets, Targets::Named(_))
            && !options.resumes_any
            && records.iter().any(|own| own.phase != Phase::Done);
        let takes_unrecorded_nodes = !is_resumed || takes_named_nodes_back;
        nodes.retain(|node| {
            node.is_in_roll(&record.roll) || (takes_unrecorded_nodes && is_selected(node, targets))
        });
        record.size = recorded_size.max(nodes.len());

        // Nothing tells a node that someone else has deleted from one that the command has deleted.
        let awaits_replacements = options.wait == Wait::Replacement
            && !options.drain.policy.allows(ids::NODE_NOT_BACK, None);
        let missing_replacements = if awaits_replacements { record.size - nodes.len() } else { 0 };
        Ok(Self { record, nodes, is_resumed, missing_replacements })
    }

    /// Fails if a node lacks the label of `--by`, or an address that the command uses.
    fn require_labels_and_addresses(&self, options: &Options) -> Result<(), Error> {
        if let Some(label) = &options.group_label {
            let nodes = self.names_to_come_where(|node| !node.labels.contains(label));
            if !nodes.is_empty() {
                return Err(Error::NoLabel { label: label.clone(), nodes });
            }
        }
        if options.command.as_ref().is_some_and(|command| command.uses_address()) {
            let nodes = self.names_to_come_where(|node| node.address.is_none());
            if !nodes.is_empty() {
                return Err(Error::NoAddress(nodes));
            }
        }
        Ok(())
    }

    fn names_to_come_where(&self, condition: impl Fn(&Node) -> bool) -> Vec<Str> {
        self.nodes_to_come().filter(|node| condition(node)).map(|node| node.name.clone()).collect()
    }

    /// The nodes that may still get the command.
    pub(crate) fn nodes_to_come(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| !matches!(node.phase(), Some(Phase::Waiting | Phase::Done)))
    }

    /// Whether an earlier run has left nodes in the middle of their maintenance.
    pub(crate) fn has_half_done_nodes(&self) -> bool {
        let is_half_done = |node: &Node| {
            node.phase() == Some(Phase::Waiting) || (node.is_cordoned && node.is_under_way())
        };
        self.missing_replacements > 0 || self.nodes.iter().any(is_half_done)
    }

    /// The most nodes that may be out of service at once.
    pub(crate) fn width(&self, options: &Options) -> NonZeroUsize {
        options.max_unavailable.resolve(self.record.size)
    }

    /// The record by which this run takes a node over. How far the node has come stays as it is.
    pub(crate) fn record_for(&self, node: &Node) -> RollRecord {
        let new = self.record.clone();
        match node.record() {
            Some(earlier) if earlier.phase != Phase::Selected => RollRecord {
                hash: new.hash,
                run: new.run,
                size: new.size,
                reason: new.reason,
                wait: new.wait,
                selector: new.selector,
                stop: None,
                ..earlier.clone()
            },
            _ => new,
        }
    }

    /// Stands in for the record that went with a deleted node. That node's taints are not known, so
    /// its replacement may have those of any node of the pool.
    pub(crate) fn record_of_deleted_node(&self) -> RollRecord {
        let mut taints = BTreeSet::new();
        for node in &self.nodes {
            let recorded = node.record().and_then(|record| record.taints.as_ref());
            taints.extend(recorded.unwrap_or(&node.taints).iter().cloned());
        }
        RollRecord { phase: Phase::Waiting, taints: Some(taints), ..self.record.clone() }
    }
}

/// A record of the roll that this command line goes on with. That is a roll with the same line. With
/// `--resume`, or with no command as in a dry run, it is whichever roll holds the pool.
fn find_record_to_resume<'n>(nodes: &'n [Node], options: &Options) -> Option<&'n RollRecord> {
    let needs_same_line = options.command.is_some() && !options.resumes_any;
    nodes.iter().find_map(|node| {
        let record = node.record()?;
        let is_match = if needs_same_line {
            record.hash == record::hash(&record.roll, options)
        } else {
            is_or_was_selected(node, &options.drain.targets)
        };
        is_match.then_some(record)
    })
}

/// The record for a pending node of a new run, except for the pool's size. A run that resumes a roll
/// keeps from the `earlier` record whatever the command line does not give.
fn record_for_run(earlier: Option<&RollRecord>, options: &Options) -> RollRecord {
    let roll = earlier.cloned().unwrap_or_else(|| RollRecord {
        roll: drain::new_run(),
        started: Some(record::now()),
        ..RollRecord::default()
    });
    RollRecord {
        hash: record::hash(&roll.roll, options),
        roll: roll.roll,
        run: drain::new_run(),
        phase: Phase::Pending,
        reason: options.drain.reason.clone().or(roll.reason),
        wait: Some(options.wait),
        user: roll.user,
        started: roll.started,
        selector: selector_text(&options.drain.targets).or(roll.selector),
        ..RollRecord::default()
    }
}

/// Fails if a selected node has the record of another roll, or one that cannot be read.
fn refuse_nodes_of_other_rolls(nodes: &[Node], targets: &Targets, roll: &Str) -> Result<(), Error> {
    let mut held = Vec::new();
    let mut reason = None;
    for node in nodes.iter().filter(|node| is_selected(node, targets)) {
        if let Some(record) = node.record.clone()?
            && record.roll != *roll
        {
            held.push(node.name.clone());
            reason = reason.or(record.reason);
        }
    }
    if held.is_empty() { Ok(()) } else { Err(Error::HeldByAnother { nodes: held, reason }) }
}

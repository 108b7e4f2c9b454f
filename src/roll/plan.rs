//! Plans a roll before any write: which nodes can be drained, in which order, and which of them
//! together. The nodes that go together are a *wave*.
//!
//! A node's *turn* lasts from its drain until it is back in service. *Precedence* puts the nodes of
//! primaries and of running Jobs after the others.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::FxHashMap;

use super::error::Error;
use super::ids;
use super::objects::{Node, Pod, node_ref};
use super::options::{OnBlocked, Options};
use super::order::{self, Picker};
use super::pool::{Group, Pool};
use super::precedence::Precedence;
use crate::cluster::Source;
use crate::drain::{self, EachAlone, Gathered, Preflight, Service, Snapshot};
use crate::k8s::{Kind, ListOptions, Str};
use crate::report::{Finding, Severity};
use crate::words;

/// What a roll would do with the pods as they are placed now.
#[derive(Clone, Default)]
pub(crate) struct Plan {
    pub findings: Vec<Finding>,
    /// The names of the nodes in each wave.
    pub waves: Vec<Vec<Str>>,
    /// The nodes that cannot be drained.
    pub blocked: Vec<Str>,
    /// Whether the roll must not start.
    pub is_refused: bool,
}

/// The names of the nodes to roll. One queue is finished before the next begins.
type Queues = BTreeMap<QueueKey, VecDeque<Str>>;

/// What decides the queue of a node. The queues go in the order of their keys.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QueueKey {
    group: Group,
    /// A node that is out of service already takes no further slot, so it goes first.
    is_in_service: bool,
    /// A node with a primary goes after the nodes of that primary's siblings.
    has_primary: bool,
}

/// Checks the drain of each node that is still to come, and arranges those that pass in waves.
pub(crate) async fn make(source: &Source, pool: &Pool, options: &Options) -> Result<Plan, Error> {
    let names = pool.nodes_to_come().map(|node| node.name.clone()).collect();
    let mut drain_options = options.for_drain_of(names);
    drain_options.nodes_at_once = pool.width(options);
    let width = drain_options.nodes_at_once.get();
    let (mut cluster, names) = match drain::gather(source, &drain_options).await? {
        Gathered::Snapshot(cluster, names) => (cluster, names),
        Gathered::Forbidden(report) => {
            let findings = report.findings;
            return Ok(Plan { findings, is_refused: true, ..Plan::default() });
        }
    };
    let nodes_by_name: FxHashMap<&Str, &Node> =
        pool.nodes.iter().map(|node| (&node.name, node)).collect();
    order::assume_in_service(&mut cluster, |name| {
        nodes_by_name.get(name).is_some_and(|node| node.is_under_way())
    });

    let mut preflight = Preflight::new(source, &cluster, &drain_options, &names).await?;
    let precedence = read_precedence(source, &cluster).await?;
    let to_come: BTreeSet<&Str> = names.iter().collect();
    let rank = |name: &Str| precedence.rank(name, |other| to_come.contains(other));
    let mut ordered = preflight.planner.rolling_order(&names);
    ordered.sort_by_cached_key(rank);
    let EachAlone { rights, findings, disruptions } = preflight.each_alone(&ordered).await?;

    let mut plan = Plan { findings: rights, ..Plan::default() };
    let mut queues = Queues::new();
    for (name, disruption) in ordered.iter().zip(&disruptions) {
        match nodes_by_name.get(name) {
            Some(node) if !disruption.is_blocked => {
                let key = QueueKey {
                    group: Group::of_node(node, options),
                    is_in_service: !node.is_unavailable(),
                    has_primary: rank(name).primaries > 0,
                };
                queues.entry(key).or_default().push_back(name.clone());
            }
            _ => plan.blocked.push(name.clone()),
        }
    }
    let staying_out = nodes_that_stay_out(pool, &queues);
    if staying_out.len() >= width {
        plan.findings.push(no_free_slot(&staying_out, width));
    }
    // The findings so far concern the whole roll. Those on single nodes refuse it only by --on-blocked.
    plan.is_refused = plan.findings.iter().any(|finding| drain_options.policy.fails(finding))
        || (options.on_blocked == OnBlocked::Stop && !plan.blocked.is_empty());
    plan.findings.extend(findings);

    let picker = Picker::new(&mut preflight, ordered.into_iter().zip(disruptions).collect());
    plan.waves = arrange_in_waves(picker, queues, width, staying_out.len()).await?;
    Ok(plan)
}

async fn read_precedence(source: &Source, cluster: &Snapshot) -> Result<Precedence, Error> {
    let services = source.list::<Service>(&Kind::SERVICE, &ListOptions::all()).await?;
    let pods: Vec<Pod> = cluster.pods.all().iter().map(Pod::from_snapshot).collect();
    let pods: Vec<&Pod> = pods.iter().collect();
    Ok(Precedence::new(&pods, services.iter().flatten()))
}

/// Splits the queued nodes into waves of at most `width` nodes, less the `taken_slots` of those
/// nodes of the pool that stay out of service throughout.
async fn arrange_in_waves(
    mut picker: Picker<'_, '_>,
    queues: Queues,
    width: usize,
    taken_slots: usize,
) -> Result<Vec<Vec<Str>>, Error> {
    let mut waves = Vec::new();
    for (key, mut queue) in queues {
        let slots = match key.group {
            Group::Workers(_) if key.is_in_service => width.saturating_sub(taken_slots).max(1),
            Group::Workers(_) => width,
            Group::ControlPlane | Group::Deleted => 1,
        };
        while !queue.is_empty() {
            waves.push(picker.pick(Vec::new(), &mut queue, slots).await?);
        }
    }
    Ok(waves)
}

/// The nodes that will still take a slot when the first node that is in service has its turn. A
/// cordon that is not the roll's stays, and a node that is down comes back only in its own turn.
fn nodes_that_stay_out<'p>(pool: &'p Pool, queues: &Queues) -> Vec<&'p Node> {
    let Some(first_in_service) = queues.keys().find(|key| key.is_in_service) else {
        return Vec::new();
    };
    let rolled_earlier: BTreeSet<&Str> =
        queues.range(..first_in_service).flat_map(|(_, queue)| queue).collect();
    let comes_back = |node: &Node| {
        let has_its_turn_earlier = rolled_earlier.contains(&node.name) || node.is_under_way();
        has_its_turn_earlier && (!node.is_cordoned || node.has_cordon_of_roll())
    };
    pool.nodes.iter().filter(|node| node.is_unavailable() && !comes_back(node)).collect()
}

/// The error for a pool in which these nodes use up `--max-unavailable`.
fn no_free_slot(staying_out: &[&Node], width: usize) -> Finding {
    let names = words::list(staying_out.iter().map(|node| &node.name));
    let message = format!(
        "No node in service could start. \
         Nodes that are cordoned or down use up --max-unavailable {width}: {names}."
    );
    let needed_width = staying_out.len() + 1;
    Finding::new(ids::MAX_UNAVAILABLE_REACHED, Severity::Error, message)
        .related(staying_out.iter().map(|node| node_ref(&node.name)))
        .hint(format!("Uncordon or repair them, or pass --max-unavailable {needed_width}."))
}

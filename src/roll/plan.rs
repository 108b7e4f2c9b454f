//! The plan of a roll: can each node be drained, and which can go together?

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::num::NonZeroUsize;

use rustc_hash::FxHashMap;

use super::error::Error;
use super::ids;
use super::objects::{Node, Pod};
use super::options::{OnBlocked, Options};
use super::order::{self, Picker};
use super::pool::{Group, Pool};
use super::precedence::Precedence;
use super::record::Phase;
use crate::cluster::Source;
use crate::drain::preflight::together::EachAlone;
use crate::drain::preflight::{self, Gathered, Preflight};
use crate::drain::snapshot::Service;
use crate::k8s::{Kind, ListOptions, ObjectRef, Str};
use crate::report::{Finding, Severity};
use crate::words;

/// The nodes to roll, by their group, by whether they are in service, and by whether they have a
/// primary whose siblings go first.
type Queues = BTreeMap<(Group, bool, bool), VecDeque<Str>>;

#[derive(Clone, Default)]
pub struct Plan {
    pub findings: Vec<Finding>,
    /// As the pods are placed now.
    pub waves: Vec<Vec<Str>>,
    /// The nodes that cannot be drained.
    pub blocked: Vec<Str>,
    /// Whether the roll must not start.
    pub is_refused: bool,
}

pub async fn make(source: &Source, pool: &Pool, options: &Options) -> Result<Plan, Error> {
    let mut drain = options.drain_of(pool.to_come().map(|node| node.name.clone()).collect());
    drain.nodes_at_once = pool.width(options);
    let (mut cluster, nodes) = match preflight::gather(source, &drain).await? {
        Gathered::Snapshot(cluster, nodes) => (cluster, nodes),
        Gathered::Forbidden(report) => {
            let findings = report.findings;
            return Ok(Plan { findings, is_refused: true, ..Plan::default() });
        }
    };
    let by_name: FxHashMap<&Str, &Node> = pool.nodes.iter().map(|it| (&it.name, it)).collect();
    let phase = |node: &Str| by_name.get(node)?.phase();
    order::assume_in_service(&mut cluster, |node| phase(node).is_some_and(Phase::is_under_way));
    let mut preflight = Preflight::new(source, &cluster, &drain, &nodes).await?;
    let services = source.list::<Service>(&Kind::SERVICE, &ListOptions::all()).await?;
    let pods = Vec::from_iter(cluster.pods.all().iter().map(Pod::of));
    let precedence = Precedence::of(&Vec::from_iter(&pods), services.iter().flatten());
    drop(pods);
    let to_come = BTreeSet::from_iter(&nodes);
    let rank = |node: &Str| precedence.rank(node, |other| to_come.contains(other));
    let mut nodes = preflight.planner.rolling_order(&nodes);
    nodes.sort_by_cached_key(rank);
    let EachAlone { rights, findings, disruptions } = preflight.each_alone(&nodes).await?;

    let mut plan = Plan { findings: rights, ..Plan::default() };
    // A node that is out of service already takes no further slot, so it goes first.
    let mut queues = Queues::new();
    for (name, disruption) in nodes.iter().zip(&disruptions) {
        match by_name.get(name).filter(|_| !disruption.is_blocked) {
            Some(node) => {
                let has_primary = rank(name).primaries > 0;
                let key = (Group::of(node, options), !node.is_unavailable(), has_primary);
                queues.entry(key).or_default().push_back(name.clone());
            }
            None => plan.blocked.push(name.clone()),
        }
    }
    let out = staying_out(pool, &queues);
    plan.findings.extend(no_slot(&out, drain.nodes_at_once.get()));
    plan.is_refused = plan.findings.iter().any(|it| drain.policy.fails(it));
    plan.findings.extend(findings);
    plan.is_refused |= options.on_blocked == OnBlocked::Stop && !plan.blocked.is_empty();

    let mut picker = Picker::new(&mut preflight, nodes.into_iter().zip(disruptions).collect());
    let spare = drain.nodes_at_once.get().saturating_sub(out.len());
    for ((group, is_in_service, _), mut queue) in queues {
        let slots = match group {
            Group::Workers(_) if is_in_service => spare.try_into().unwrap_or(NonZeroUsize::MIN),
            Group::Workers(_) => drain.nodes_at_once,
            Group::ControlPlane | Group::Unknown => NonZeroUsize::MIN,
        };
        while !queue.is_empty() {
            plan.waves.push(picker.fill(Vec::new(), &mut queue, slots.get()).await?);
        }
    }
    Ok(plan)
}

/// The nodes that hold a slot when the first that is in service has its turn. A cordon that is not
/// the roll's stays, and a node that is down is back only after a turn of its own.
fn staying_out<'p>(pool: &'p Pool, queues: &Queues) -> Vec<&'p Node> {
    let Some(first) = queues.keys().find(|(_, is_in_service, _)| *is_in_service) else {
        return Vec::new();
    };
    let earlier: BTreeSet<&Str> = queues.range(..first).flat_map(|(_, queue)| queue).collect();
    let comes_back = |node: &Node| {
        (earlier.contains(&node.name) || node.phase().is_some_and(Phase::is_under_way))
            && (!node.is_cordoned || node.has_cordon_of_roll())
    };
    pool.nodes.iter().filter(|node| node.is_unavailable() && !comes_back(node)).collect()
}

fn no_slot(out: &[&Node], width: usize) -> Option<Finding> {
    (out.len() >= width).then(|| {
        let message = format!(
            "No node in service could start. Nodes that are cordoned or down use up --max-unavailable {width}: {}.",
            words::list(out.iter().map(|node| &node.name))
        );
        Finding::new(ids::MAX_UNAVAILABLE_REACHED, Severity::Error, message)
            .related(out.iter().map(|node| ObjectRef::of(&Kind::NODE, "", &node.name)))
            .hint(format!("Uncordon or repair them, or pass --max-unavailable {}.", out.len() + 1))
    })
}

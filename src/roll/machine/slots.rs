//! Which nodes may start, by the width of the roll and the order of its groups.

use std::collections::BTreeSet;

use super::member::{Member, Stage};
use crate::k8s::{ObjectRef, Str};
use crate::roll::cache::Cache;
use crate::roll::objects::Node;
use crate::roll::order::{LOOKAHEAD, Selection};
use crate::roll::pool::Group;
use crate::roll::precedence::Precedence;
use crate::words;

pub enum Next {
    /// The nodes in flight must get further, or none is left.
    Nothing,
    /// This one, with no other in flight.
    Begin(usize),
    Select(Selection),
    /// None is in flight and none may start, for want of this.
    Held(String),
}

fn is_unavailable(member: &Member, cache: &Cache) -> bool {
    member.observed(cache).is_some_and(Node::is_unavailable)
}

/// How many nodes may start. Those that are out of service already take no further slot.
fn free(members: &[Member], cache: &Cache, width: usize, are_out_already: bool) -> usize {
    let counts =
        |it: &&Member| it.is_in_flight() || (!are_out_already && is_unavailable(it, cache));
    width.saturating_sub(members.iter().filter(counts).count())
}

pub fn may_start(members: &[Member], place: usize, cache: &Cache, width: usize) -> bool {
    cache.staleness().is_none()
        && free(members, cache, width, is_unavailable(&members[place], cache)) > 0
}

pub fn next(members: &[Member], cache: &Cache, precedence: &Precedence, width: usize) -> Next {
    let flying = Vec::from_iter(members.iter().filter(|it| it.is_in_flight()));
    let pending = || members.iter().filter(|it| it.stage == Stage::Pending && !it.is_in_flight());
    let Some(group) = pending().map(|it| &it.group).min() else { return Next::Nothing };
    let mut queue = Vec::from_iter(pending().filter(|it| it.group == *group));
    let to_come: BTreeSet<&Str> = queue.iter().map(|member| &member.node).collect();
    let rank = |member: &Member| precedence.rank(&member.node, |node| to_come.contains(node));
    queue.sort_by_cached_key(|member| rank(member));
    let refused = queue.iter().copied().find(|it| it.was_refused);
    let goes_alone = *group == Group::ControlPlane
        || refused.is_some()
        || flying.iter().any(|it| it.was_refused && it.heading() == Stage::Draining);
    let are_out_already = queue.iter().any(|it| is_unavailable(it, cache));
    if are_out_already {
        queue.retain(|it| is_unavailable(it, cache));
        // An empty one is back soonest, and brings room.
        queue.sort_by_cached_key(|it| cache.pods_on(&it.node).any(|pod| pod.is_replica()));
    }
    let slots = free(members, cache, width, are_out_already);

    if flying.is_empty() {
        let first =
            refused.filter(|it| is_unavailable(it, cache) == are_out_already).unwrap_or(queue[0]);
        let out = members.iter().filter(|it| is_unavailable(it, cache)).map(|it| &it.node);
        match cache.staleness() {
            Some(server) => return Next::Held(server),
            None if slots == 0 => {
                return Next::Held(format!("{} to be Ready and uncordoned", words::list(out)));
            }
            None if goes_alone || slots == 1 || queue.len() == 1 => {
                return Next::Begin(first.place);
            }
            None => {}
        }
    } else if goes_alone
        || slots == 0
        || cache.staleness().is_some()
        || flying.iter().any(|it| it.group != *group)
    {
        return Next::Nothing;
    }

    let short: BTreeSet<&ObjectRef> =
        flying.iter().flat_map(|it| short_workloads(it, cache)).collect();
    queue.retain(|it| {
        short.is_empty() || !cache.pods_on(&it.node).any(|pod| short.contains(&pod.workload))
    });
    // A primary waits for the nodes of its siblings, and a busy node for the idle ones.
    let in_flight: BTreeSet<&Str> = flying.iter().map(|member| &member.node).collect();
    let least = queue.iter().map(|member| rank(member).primaries).min().unwrap_or_default();
    queue.retain(|member| {
        let awaited = precedence.rank(&member.node, |node| in_flight.contains(node)).primaries;
        awaited == 0 && (least > 0 || rank(member).primaries == 0)
    });
    if queue.iter().filter(|member| !rank(member).is_busy).count() >= slots {
        queue.retain(|member| !rank(member).is_busy);
    }
    let is_out =
        |it: &&&Member| !matches!(it.heading(), Stage::Recovering | Stage::Soaking | Stage::Done);
    let (out, deleted): (Vec<&Member>, Vec<_>) =
        flying.iter().filter(is_out).partition(|it| it.observed(cache).is_some());
    let workloads = |it: &Member| it.record.workloads.iter().map(|it| it.object.clone()).collect();
    let candidates = queue.iter().take(slots + LOOKAHEAD).map(|it| it.node.clone());
    let selection = Selection {
        out: out.into_iter().map(|it| (it.node.clone(), workloads(it))).collect(),
        lacks_node: !deleted.is_empty(),
        candidates: candidates.collect(),
        slots,
    };
    if selection.candidates.is_empty() { Next::Nothing } else { Next::Select(selection) }
}

/// The workloads with a replica that comes back only with this node.
fn short_workloads<'m>(member: &'m Member, cache: &Cache) -> impl Iterator<Item = &'m ObjectRef> {
    let unscheduled = (member.record.workloads.iter())
        .filter(|it| cache.ready(&it.object) < it.ready && cache.has_unscheduled_pod(&it.object));
    unscheduled.chain(&member.returning).map(|it| &it.object)
}

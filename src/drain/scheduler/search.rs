//! Places the pods several times, to tell what is sure from what is luck.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::attempt::Attempt;
use super::node_info::NodeId;
use super::problem::Problem;

/// What all attempts together showed.
pub(crate) struct Outcome<'a, 's> {
    /// The attempt that placed most.
    pub best: Attempt<'a, 's>,
    /// For each pod that `best` placed, whether it can count on room.
    pub certain: Vec<bool>,
}

/// How a pod picks among the nodes that would take it.
#[derive(Clone, Copy)]
enum Pick {
    /// The node with the most room, as the scheduler picks by default.
    Emptiest,
    Fullest,
    Random,
    /// The node where the pod is most in the way of the pod at this position.
    Crowding(usize),
}

/// The order of the pods in one attempt, and how each picks its node.
struct Strategy {
    order: Vec<usize>,
    pick: Pick,
}

/// A pod picks among this many nodes, the emptiest that would take it.
const WINDOW: usize = 8;

/// The number of rounds is this divided by pods times nodes, since a large cluster forgives more.
const EFFORT: usize = 100_000;

/// Places the pods once if none competes for room, and otherwise by many strategies.
pub(crate) fn run<'a, 's>(problem: &'a Problem<'a, 's>) -> Outcome<'a, 's> {
    let pods = &problem.pods;
    let to_place: Vec<usize> =
        (0..pods.len()).filter(|pod| pods[*pod].foregone.is_none()).collect();
    // The seed is fixed, so that the same cluster always gets the same answer.
    let mut rng = fastrand::Rng::with_seed(0);
    let mut contest = Contest { empty: Attempt::new(problem), by_class: FxHashMap::default() };
    if !to_place.iter().any(|pod| contest.includes(*pod)) {
        let best = place_all(problem, to_place, Pick::Emptiest, 1, &mut rng);
        return Outcome { best, certain: vec![true; pods.len()] };
    }

    // Replicas stand in for each other, so what counts is how many of a controller are placed.
    let controllers = controllers(problem);
    let mut fewest_placed = vec![usize::MAX; pods.len()];
    let strategies = strategies(&mut contest, &to_place, &controllers, &mut rng);
    let mut best = contest.empty;
    let mut most_placed = 0;
    for Strategy { order, pick } in strategies {
        let attempt = place_all(problem, order, pick, WINDOW, &mut rng);
        let mut placed = vec![0; pods.len()];
        for &pod in to_place.iter().filter(|pod| attempt.node_of(**pod).is_some()) {
            placed[controllers[pod]] += 1;
        }
        for (fewest, count) in fewest_placed.iter_mut().zip(&placed) {
            *fewest = (*fewest).min(*count);
        }
        let total: usize = placed.iter().sum();
        if total > most_placed {
            most_placed = total;
            best = attempt;
        }
    }

    // Each controller can count on as many pods as its worst attempt placed.
    let mut certain = vec![false; pods.len()];
    for (pod, &controller) in controllers.iter().enumerate() {
        if best.node_of(pod).is_some() && fewest_placed[controller] > 0 {
            fewest_placed[controller] -= 1;
            certain[pod] = true;
        }
    }
    Outcome { best, certain }
}

/// Tells which pods compete for room.
struct Contest<'a, 's> {
    /// An attempt in which no pod is placed yet.
    empty: Attempt<'a, 's>,
    by_class: FxHashMap<usize, bool>,
}

impl Contest<'_, '_> {
    /// Whether the other replacements can decide if this pod gets a node. They cannot if the pod
    /// has a node to spare for each of them, or has no node at all.
    fn includes(&mut self, pod: usize) -> bool {
        let problem = self.empty.problem;
        if problem.depends_on_others(pod) {
            return true;
        }
        let pod_count = problem.pods.len();
        *self.by_class.entry(problem.pods[pod].class).or_insert_with(|| {
            let open_nodes = self.empty.open_to(pod).take(pod_count).count();
            (1..pod_count).contains(&open_nodes)
        })
    }
}

/// The attempts to make: three plain ones, one against each of the hardest pods, and random ones.
fn strategies(
    contest: &mut Contest<'_, '_>,
    to_place: &[usize],
    controllers: &[usize],
    rng: &mut fastrand::Rng,
) -> Vec<Strategy> {
    let empty = &contest.empty;
    let problem = empty.problem;
    let mut hardest_first = to_place.to_vec();
    hardest_first.sort_by_cached_key(|&pod| {
        let room = empty.open_to(pod).take(WINDOW).map(|node| empty.copies(pod, node));
        (room.sum::<f64>() * 100.0) as u64
    });
    let easiest_first = hardest_first.iter().rev().copied().collect();
    let mut strategies = vec![
        Strategy { order: to_place.to_vec(), pick: Pick::Emptiest },
        Strategy { order: hardest_first.clone(), pick: Pick::Fullest },
        Strategy { order: easiest_first, pick: Pick::Emptiest },
    ];

    let size = to_place.len() * problem.scheduler.nodes.all().len();
    let rounds = (EFFORT / size.max(1)).clamp(2, 64);
    for &target in hardest_first.iter().filter(|pod| contest.includes(**pod)).take(rounds) {
        // The target comes last, just after the other pods of its controller.
        let mut order = hardest_first.clone();
        order.sort_by_key(|&pod| (controllers[pod] == controllers[target], pod == target));
        strategies.push(Strategy { order, pick: Pick::Crowding(target) });
    }

    // A pod whose verdict is foregone, such as one that may return, can still take another's room.
    let mut every_pod = to_place.to_vec();
    every_pod.extend((0..problem.pods.len()).filter(|pod| problem.pods[*pod].foregone.is_some()));
    for round in 0..2 * rounds {
        let mut order = every_pod.clone();
        rng.shuffle(&mut order);
        let pick = if round % 4 == 0 { Pick::Fullest } else { Pick::Random };
        strategies.push(Strategy { order, pick });
    }
    strategies
}

/// For each pod, the first pod that has the same controller.
fn controllers(problem: &Problem<'_, '_>) -> Vec<usize> {
    let mut first = FxHashMap::default();
    let pods = problem.pods.iter().map(|pod| pod.replacement.old).enumerate();
    pods.map(|(index, old)| match &old.controller {
        Some(controller) => *first.entry((&old.namespace, controller)).or_insert(index),
        None => index,
    })
    .collect()
}

/// Makes one attempt. The `waiting` pods are placed in their order, each on one of the first
/// `window` nodes that would take it.
fn place_all<'a, 's>(
    problem: &'a Problem<'a, 's>,
    mut waiting: Vec<usize>,
    pick: Pick,
    window: usize,
    rng: &mut fastrand::Rng,
) -> Attempt<'a, 's> {
    // A pod of higher priority gets its room even when it comes later, if it preempts.
    waiting.sort_by_key(|pod| {
        let pod = &problem.pods[*pod];
        let preempts = pod.replacement.spec.preemption_policy != "Never";
        Reverse(if preempts { pod.priority } else { pod.priority.min(0) })
    });
    let mut attempt = Attempt::new(problem);
    loop {
        let mut progressed = false;
        // Classes of pod that no node took in this round. Their other pods wait for the next.
        let mut refused = FxHashSet::default();
        waiting.retain(|&pod| {
            let class = problem.pods[pod].class;
            let window = if refused.contains(&class) { 0 } else { window };
            let open: Vec<NodeId> = attempt.open_to(pod).take(window).collect();
            let Some(node) = pick.among(&open, pod, &attempt, rng) else {
                refused.insert(class);
                // Another pod's arrival may yet satisfy its affinity or its spread.
                return problem.depends_on_others(pod);
            };
            attempt.put(pod, node);
            progressed = true;
            false
        });
        if !progressed {
            return attempt;
        }
    }
}

impl Pick {
    /// Picks one of the `open` nodes for the pod.
    fn among(
        self,
        open: &[NodeId],
        pod: usize,
        attempt: &Attempt<'_, '_>,
        rng: &mut fastrand::Rng,
    ) -> Option<NodeId> {
        let lowest = |score: &dyn Fn(NodeId) -> f64| {
            let scored = open.iter().map(|node| (score(*node), *node));
            scored.min_by(|(left, _), (right, _)| left.total_cmp(right)).map(|(_, node)| node)
        };
        if open.len() < 2 {
            return open.first().copied();
        }
        match self {
            Self::Emptiest => lowest(&|node| -attempt.copies(pod, node)),
            Self::Fullest => lowest(&|node| attempt.copies(pod, node)),
            Self::Random => rng.choice(open).copied(),
            Self::Crowding(target) => {
                let wanted: Vec<NodeId> = attempt.open_to(target).take(WINDOW).collect();
                lowest(&|node| {
                    if wanted.contains(&node) {
                        attempt.copies(target, node)
                    } else {
                        f64::INFINITY
                    }
                })
            }
        }
    }
}

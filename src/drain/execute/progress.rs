//! A line for each node, and for each workload of a node that is being drained.

use super::diagnosis::{attached_volumes, obstacle, replacements};
use super::evictions::{EvictionState, PodEviction};
use super::nodes::Stage;
use super::run_view::RunState;
use crate::drain::events::{Activity, ProgressLine};
use crate::drain::ids;
use crate::drain::policy::WaitReason;
use crate::drain::snapshot::WorkloadRef;
use crate::words;

pub fn lines(state: &RunState<'_, '_>) -> Vec<ProgressLine> {
    let (mut lines, stale) = (Vec::new(), state.cache.stale());
    for (index, node) in state.nodes.all().iter().enumerate().filter(|(_, node)| !node.is_closed) {
        let activity = match (
            node.stage,
            stale.and_then(|it| it.cause.as_ref()),
            attached_volumes(state, node),
        ) {
            (Stage::Drained, ..) => Activity::Done,
            (Stage::Failed, ..) => Activity::Failed,
            (Stage::Untouched | Stage::Cordoned, ..) => Activity::Moving("awaits its turn".into()),
            (Stage::Cordoning, ..) => Activity::Moving("cordoning".into()),
            (_, Some(cause), _) => Activity::Waiting(format!("the server: {cause}")),
            (_, _, Some(volumes)) => Activity::Waiting(format!("to detach: {volumes}")),
            _ => Activity::Moving("draining".into()),
        };
        lines.push(line(format!("node/{}", node.name), state.evictions.on(index), activity));
        for workload in node.is_draining().then(|| state.workloads_of(index)).into_iter().flatten()
        {
            let pods: Vec<_> = state.evictions.of(workload).filter(|it| it.node == index).collect();
            // A count from a watch that is not current could be false.
            let activity = if stale.is_some() {
                Activity::Moving("reading its pods".into())
            } else {
                self::activity(state, index, workload, &pods)
            };
            lines.push(line(format!("  {}", workload.key()), pods.into_iter(), activity));
        }
    }
    lines
}

fn line<'e>(
    label: String,
    pods: impl Iterator<Item = &'e PodEviction> + Clone,
    activity: Activity,
) -> ProgressLine {
    ProgressLine {
        label,
        done: pods.clone().filter(|it| it.is_over()).count(),
        total: pods.count(),
        activity,
    }
}

fn activity(
    state: &RunState<'_, '_>,
    node: usize,
    workload: &WorkloadRef,
    pods: &[&PodEviction],
) -> Activity {
    let obstacle = pods
        .iter()
        .filter_map(|it| obstacle(state, it))
        .min_by_key(|it| it.id != ids::EVICTION_REFUSED);
    let any = |test: fn(&PodEviction) -> bool| pods.iter().any(|it| test(it));
    let waiting =
        |what: &str| Activity::Waiting(format!("{what}: {}", replacements(state, workload)));
    match (obstacle, state.held(node, workload).and_then(|it| it.wait)) {
        (Some(obstacle), _) if obstacle.id == ids::EVICTION_REFUSED => {
            Activity::Waiting(obstacle.cause)
        }
        (_, Some(WaitReason::Surge)) => waiting("surging"),
        (_, Some(WaitReason::OtherDrain)) => Activity::Waiting(format!(
            "another drain, of {}",
            words::list(state.other_drains.nodes_of(workload))
        )),
        (_, Some(_)) => waiting("last replica held"),
        _ if any(|it| it.state == EvictionState::Settling && it.timer.is_running()) => {
            Activity::Moving("out of its Services, settling".into())
        }
        (Some(obstacle), None) => Activity::Waiting(obstacle.cause),
        _ if state.lacks_replacement(node, workload) => {
            let counts = state.counts(workload);
            waiting(&format!("{} of {} ready", counts.ready, state.goal(workload, &counts)))
        }
        _ if !any(|it| !it.is_over()) => Activity::Done,
        _ if any(|it| {
            matches!(it.wait, Some(WaitReason::EarlierWave | WaitReason::ReplacedPodsFirst))
        }) =>
        {
            Activity::Moving("goes after the others".into())
        }
        _ => Activity::Moving("evicting".into()),
    }
}

//! The progress of a run: a line for each node, and for each workload of a node that is draining.
//!
//! A surge starts a pod's replacement before the pod is evicted. A pod settles when it runs on
//! outside its Services for a while before its eviction. An open node is one whose outcome the run
//! has not handed over yet.

use super::diagnosis;
use super::evictions::{EvictionState, PodEviction};
use super::nodes::{NodeDrain, Stage};
use super::run_view::RunView;
use crate::drain::events::{Activity, ProgressLine};
use crate::drain::ids;
use crate::drain::policy::WaitReason;
use crate::drain::snapshot::WorkloadRef;
use crate::words;

/// Each node's line is followed by those of its workloads, whose labels are indented.
pub(crate) fn lines(view: &RunView<'_, '_>) -> Vec<ProgressLine> {
    let mut lines = Vec::new();
    let is_stale = view.cache.stale().is_some();
    for (index, node) in view.nodes.open() {
        let pods: Vec<_> = view.evictions.on_node(index).collect();
        lines.push(line(format!("node/{}", node.name), &pods, node_activity(view, node)));
        if !node.is_draining() {
            continue;
        }
        for workload in view.workloads_of(index) {
            let pods: Vec<_> = view
                .evictions
                .of_workload(workload)
                .filter(|eviction| eviction.node == index)
                .collect();
            // A count from a watch that is not current could be false.
            let activity = if is_stale {
                Activity::Moving("reading its pods".into())
            } else {
                workload_activity(view, index, workload, &pods)
            };
            lines.push(line(format!("  {}", workload.key()), &pods, activity));
        }
    }
    lines
}

fn line(label: String, pods: &[&PodEviction], activity: Activity) -> ProgressLine {
    let done = pods.iter().filter(|eviction| eviction.is_over()).count();
    ProgressLine { label, done, total: pods.len(), activity }
}

fn node_activity(view: &RunView<'_, '_>, node: &NodeDrain) -> Activity {
    match node.stage {
        Stage::Drained => Activity::Done,
        Stage::Failed => Activity::Failed,
        Stage::Untouched | Stage::Cordoned => Activity::Moving("awaits its turn".into()),
        Stage::Cordoning => Activity::Moving("cordoning".into()),
        Stage::Draining { .. } => {
            if let Some(cause) = view.cache.stale().and_then(|stale| stale.cause.as_ref()) {
                Activity::Waiting(format!("the server: {cause}"))
            } else if let Some(volumes) = diagnosis::attached_volumes(view, node) {
                Activity::Waiting(format!("to detach: {volumes}"))
            } else {
                Activity::Moving("draining".into())
            }
        }
    }
}

/// The most telling thing that can be said of `pods`, which are the workload's pods on one node.
fn workload_activity(
    view: &RunView<'_, '_>,
    node: usize,
    workload: &WorkloadRef,
    pods: &[&PodEviction],
) -> Activity {
    let obstacles: Vec<_> =
        pods.iter().filter_map(|eviction| diagnosis::obstacle(view, eviction)).collect();
    if let Some(refusal) = obstacles.iter().find(|obstacle| obstacle.id == ids::EVICTION_REFUSED) {
        return Activity::Waiting(refusal.cause.clone());
    }

    let awaiting_replacements = |what: &str| {
        Activity::Waiting(format!("{what}: {}", diagnosis::describe_replacements(view, workload)))
    };
    match view.pod_awaiting_replacement(node, workload).and_then(|eviction| eviction.wait) {
        Some(WaitReason::Surge) => return awaiting_replacements("surging"),
        Some(WaitReason::OtherDrain) => {
            let nodes = words::list(view.other_drains.nodes_of(workload));
            return Activity::Waiting(format!("another drain, of {nodes}"));
        }
        Some(_) => return awaiting_replacements("last replica held"),
        None => {}
    }

    let is_settling = |eviction: &&PodEviction| {
        eviction.state == EvictionState::Settling && eviction.timer.is_running()
    };
    let goes_later = |eviction: &&PodEviction| {
        matches!(eviction.wait, Some(WaitReason::EarlierWave | WaitReason::ReplacedPodsFirst))
    };
    if pods.iter().any(is_settling) {
        Activity::Moving("out of its Services, settling".into())
    } else if let Some(obstacle) = obstacles.first() {
        Activity::Waiting(obstacle.cause.clone())
    } else if view.lacks_replacement(node, workload) {
        let counts = view.counts(workload);
        let goal = view.goal(workload, &counts);
        awaiting_replacements(&format!("{} of {goal} ready", counts.ready))
    } else if pods.iter().all(|eviction| eviction.is_over()) {
        Activity::Done
    } else if pods.iter().any(goes_later) {
        Activity::Moving("goes after the others".into())
    } else {
        Activity::Moving("evicting".into())
    }
}

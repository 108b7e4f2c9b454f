//! An executor that nodes join while it runs, and leave as each is done.
//!
//! Each check has a snapshot of its own. The executor reads only the newest, which covers all of its
//! nodes. So when nodes join, the executor is paused, and resumed with the planner of their check.
//!
//! An open node is one whose outcome the run has not handed over yet.

use std::collections::BTreeSet;

use super::closing::Closing;
use super::{Executor, Run};
use crate::drain::execute::evictions::EvictionState;
use crate::drain::execute::messages::{Output, Time};
use crate::drain::execute::nodes::Stage;
use crate::drain::plan::{Plan, Planner};
use crate::drain::snapshot::WorkloadRef;

impl<'r, 'a> Executor<'r, 'a> {
    /// Goes on with `run`, and adds the plan's nodes to it. The planner's snapshot must cover all of
    /// the run's nodes.
    pub(crate) fn resume(run: Run, planner: &'r Planner<'a>, plan: &Plan<'a>, now: Time) -> Self {
        let mut executor = Self { planner, now, run };
        executor.add_plan(plan);
        executor
    }

    /// Lets go of the planner, so that its snapshot can be dropped.
    pub(crate) fn pause(self) -> Run {
        self.run
    }

    /// Whether any node's outcome is still to be handed over.
    pub(crate) fn has_open_nodes(&self) -> bool {
        self.run.nodes.open().next().is_some()
    }

    /// Closes the nodes that are drained or have failed, while the others go on.
    pub(crate) fn close_ended(&mut self) -> Option<Closing> {
        let mut ended = self.run.nodes.open_indexes();
        ended.retain(|node| self.has_ended(*node));
        if ended.is_empty() {
            return None;
        }
        let closing = self.closing(&ended);
        for node in ended {
            self.forget_node(node);
        }
        self.forget_idle_workloads();
        Some(closing)
    }

    /// Whether the node is drained or has failed, and no write to a pod of it is in flight.
    fn has_ended(&self, node: usize) -> bool {
        let mut pods = self.run.evictions.on_node(node);
        matches!(self.run.nodes[node].stage, Stage::Drained | Stage::Failed)
            && !pods.any(|eviction| matches!(eviction.state, EvictionState::Requested(_)))
    }

    fn forget_node(&mut self, node: usize) {
        self.run.nodes.close(node);
        self.stop_watching_pods_on(node);
        // A failed node's evictions are kept, so that no other node counts on a pod that may be going.
        // Beside another drainer a PDB guards each pod, and the same node may join again.
        if self.run.nodes[node].stage == Stage::Failed && !self.planner.options.has_other_drainer {
            return;
        }
        for eviction in self.run.evictions.remove_node(node) {
            self.run.planned.forget_pod(&eviction.pod.uid);
            self.run.job_pods.remove(&eviction.pod.uid);
            if eviction.is_lost() {
                self.run.recovery.forget_lost_pod(&eviction.workload);
            }
        }
    }

    /// Forgets the workloads that no open node has, and stops their watches. If a later node has such
    /// a workload too, that node's check supplies it afresh.
    fn forget_idle_workloads(&mut self) {
        let view = self.view();
        let mut in_use: BTreeSet<WorkloadRef> = BTreeSet::new();
        for (index, node) in self.run.nodes.open() {
            in_use.extend(view.workloads_of(index).into_iter().cloned());
            in_use.extend(node.planned_workloads.iter().cloned());
        }
        self.run.recovery.keep_only(&in_use);
        self.run.planned.keep_only(&in_use);
        for watch in self.run.cache.keep_only(&in_use) {
            self.run.outputs.push(Output::StopWatch(watch));
        }
    }
}

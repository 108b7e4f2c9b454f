//! An executor that nodes join while it runs, and leave as each is done.
//!
//! Each check has a snapshot of its own. The executor reads only the newest, which covers all of its
//! nodes, so it is paused for a moment while the one before is dropped.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::closing::Closing;
use super::{Executor, PlannedPod};
use crate::drain::execute::cache::Cache;
use crate::drain::execute::evictions::{EvictionState, Evictions};
use crate::drain::execute::messages::Output;
use crate::drain::execute::nodes::{Nodes, Stage};
use crate::drain::execute::other_drains::OtherDrains;
use crate::drain::execute::recovery::Recovery;
use crate::drain::execute::watches::Watch;
use crate::drain::plan::{Plan, Planner, Surge};
use crate::drain::policy::Health;
use crate::drain::snapshot::{ForbiddenWrites, WorkloadRef};
use crate::k8s::Str;
use crate::report::Finding;

/// All that an [`Executor`] holds but its planner.
pub struct Paused {
    run: Str,
    planned: FxHashMap<Str, PlannedPod>,
    may_return: bool,
    surges: FxHashMap<WorkloadRef, Surge>,
    replaced_while_settling: FxHashSet<WorkloadRef>,
    forbidden: ForbiddenWrites,
    tolerated: FxHashSet<Str>,
    cache: Cache,
    nodes: Nodes,
    evictions: Evictions,
    recovery: Recovery,
    other_drains: OtherDrains,
    outputs: Vec<Output>,
    findings: Vec<Finding>,
}

impl Paused {
    /// One that has no node yet.
    pub fn new(run: Str, nodes: Nodes) -> Self {
        Self {
            other_drains: OtherDrains::new(run.clone()),
            run,
            nodes,
            planned: FxHashMap::default(),
            may_return: false,
            surges: FxHashMap::default(),
            replaced_while_settling: FxHashSet::default(),
            forbidden: ForbiddenWrites::default(),
            tolerated: FxHashSet::default(),
            cache: Cache::default(),
            evictions: Evictions::default(),
            recovery: Recovery::default(),
            outputs: Vec::new(),
            findings: Vec::new(),
        }
    }

    /// Goes on, with the plan's nodes besides. The planner's snapshot must cover all of the nodes.
    pub fn resume<'r, 'a>(
        self,
        planner: &'r Planner<'a>,
        plan: &Plan<'a>,
        now: Instant,
    ) -> Executor<'r, 'a> {
        let mut executor = Executor {
            planner,
            now,
            run: self.run,
            planned: self.planned,
            may_return: self.may_return,
            surges: self.surges,
            replaced_while_settling: self.replaced_while_settling,
            forbidden: self.forbidden,
            tolerated: self.tolerated,
            cache: self.cache,
            nodes: self.nodes,
            evictions: self.evictions,
            recovery: self.recovery,
            other_drains: self.other_drains,
            outputs: self.outputs,
            findings: self.findings,
        };
        executor.add_plan(plan);
        executor
    }
}

impl Executor<'_, '_> {
    pub fn pause(self) -> Paused {
        Paused {
            run: self.run,
            planned: self.planned,
            may_return: self.may_return,
            surges: self.surges,
            replaced_while_settling: self.replaced_while_settling,
            forbidden: self.forbidden,
            tolerated: self.tolerated,
            cache: self.cache,
            nodes: self.nodes,
            evictions: self.evictions,
            recovery: self.recovery,
            other_drains: self.other_drains,
            outputs: self.outputs,
            findings: self.findings,
        }
    }

    /// Whether any node's outcome is still to be handed over.
    pub fn has_open_nodes(&self) -> bool {
        self.nodes.all().iter().any(|node| !node.is_closed)
    }

    /// Closes the nodes that are drained or have failed, while the others go on.
    pub fn close_ended(&mut self) -> Option<Closing> {
        let has_ended = |index: &usize| {
            let node = &self.nodes.all()[*index];
            !node.is_closed
                && matches!(node.stage, Stage::Drained | Stage::Failed)
                && !self
                    .evictions
                    .on(*index)
                    .any(|eviction| matches!(eviction.state, EvictionState::Requested(_)))
        };
        let ended = Vec::from_iter((0..self.nodes.all().len()).filter(has_ended));
        if ended.is_empty() {
            return None;
        }
        let closing = self.closing(&ended);
        for index in ended {
            self.forget_node(index);
        }
        self.forget_idle_workloads();
        Some(closing)
    }

    fn forget_node(&mut self, index: usize) {
        self.nodes.close(index);
        let node = &self.nodes.all()[index];
        let watch = Watch::PodsOn(node.name.clone());
        if self.cache.close(&watch) {
            self.outputs.push(Output::StopWatch(watch));
        }
        // The pods that a failed node has begun to lose must still not be counted on.
        if node.stage == Stage::Failed {
            return;
        }
        for eviction in self.evictions.remove_node(index) {
            self.planned.remove(&eviction.pod.uid);
            if eviction.health == Health::Ready && !eviction.is_replaced && eviction.may_be_going()
            {
                self.recovery.forget_lost_pod(&eviction.workload);
            }
        }
    }

    /// A workload that a later node has too is then taken as that node's check finds it.
    fn forget_idle_workloads(&mut self) {
        let state = self.state();
        let open = (0..self.nodes.all().len()).filter(|index| !self.nodes.all()[*index].is_closed);
        let mut moving: BTreeSet<WorkloadRef> = BTreeSet::new();
        for index in open {
            moving.extend(state.workloads_of(index).into_iter().cloned());
            moving.extend(self.nodes.all()[index].planned_workloads.iter().cloned());
        }
        self.recovery.keep_only(&moving);
        self.surges.retain(|workload, _| moving.contains(workload));
        self.replaced_while_settling.retain(|workload| moving.contains(workload));
        self.outputs.extend(self.cache.keep_only(&moving).into_iter().map(Output::StopWatch));
    }
}

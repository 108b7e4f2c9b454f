//! Joins the parts of a running drain: it takes in what happened, and says what to do next.
//!
//! A pod settles when it runs on outside its Services for a while before its eviction. An open node
//! is one whose outcome the run has not handed over yet. The check is the simulation that runs
//! before the drain.

mod arrivals;
mod closing;
mod jobs;
mod joining;
mod node_steps;
mod plan_facts;
mod pod_steps;
mod replies;
mod start;
mod waits;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cache::Cache;
use super::evictions::Evictions;
use super::messages::{Input, Output, Time};
use super::nodes::{Nodes, Stage};
use super::other_drains::OtherDrains;
use super::recovery::Recovery;
use super::run_view::RunView;
use super::watches::Watch;
use super::{SERVER_WARM_UP, diagnosis};
use crate::drain::events::Event;
use crate::drain::ids;
use crate::drain::options::Mode;
use crate::drain::plan::{Plan, Planner};
use crate::drain::snapshot::WorkloadRef;
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Finding, Severity};
pub(crate) use closing::{Closing, NodeCleanup, NodeClosing};
use jobs::JobPod;
use plan_facts::PlanFacts;

/// A drain in progress, as a state machine. Its driver calls [`Executor::step`] until the drain is
/// over, and then [`Executor::close`].
pub(crate) struct Executor<'r, 'a> {
    /// The options, and the indexes of the snapshot that the latest check was made on.
    planner: &'r Planner<'a>,
    /// The time of the current step.
    now: Time,
    run: Run,
}

/// All that an executor remembers. It borrows from no snapshot, so it can pass from one planner to
/// the next as nodes join.
pub(crate) struct Run {
    /// The name that tells this run's records from those of other runs.
    name: Str,
    planned: PlanFacts,
    cache: Cache,
    nodes: Nodes,
    evictions: Evictions,
    recovery: Recovery,
    other_drains: OtherDrains,
    /// The UIDs of the pods that came back to a cordoned node, and that `--allow` lets stay.
    tolerated_pods: FxHashSet<Str>,
    /// By UID, the pods of Jobs that reached a node after its check.
    job_pods: FxHashMap<Str, JobPod>,
    /// The workloads that `--timeout` kept from settling, although the check expected them to.
    unsettled_workloads: BTreeSet<WorkloadRef>,
    /// What the current step is going to return.
    outputs: Vec<Output>,
    findings: Vec<Finding>,
}

impl Run {
    /// A run that no plan has been added to yet.
    pub(crate) fn new(name: Str, nodes: Nodes) -> Self {
        Self {
            other_drains: OtherDrains::new(name.clone()),
            name,
            nodes,
            planned: PlanFacts::default(),
            cache: Cache::default(),
            evictions: Evictions::default(),
            recovery: Recovery::default(),
            tolerated_pods: FxHashSet::default(),
            job_pods: FxHashMap::default(),
            unsettled_workloads: BTreeSet::new(),
            outputs: Vec::new(),
            findings: Vec::new(),
        }
    }
}

impl<'r, 'a> Executor<'r, 'a> {
    /// Starts a run with this name, which drains the plan's nodes.
    pub(crate) fn new(name: Str, planner: &'r Planner<'a>, plan: &Plan<'a>, now: Time) -> Self {
        Self::resume(Run::new(name, Nodes::new(planner.options)), planner, plan, now)
    }

    /// Takes in what has happened since the last step, and returns what to do.
    pub(crate) fn step(
        &mut self,
        inputs: impl IntoIterator<Item = Input>,
        now: Time,
    ) -> Vec<Output> {
        self.take_in(inputs, now);
        self.start_due_nodes();
        let movable_nodes = self.observe_nodes();
        self.move_pods(&movable_nodes);
        self.conclude_nodes(&movable_nodes);
        self.start_due_nodes();
        std::mem::take(&mut self.run.outputs)
    }

    /// The step of a run that is stopping: it takes in the last replies, and starts nothing.
    pub(crate) fn wind_down(
        &mut self,
        inputs: impl IntoIterator<Item = Input>,
        now: Time,
    ) -> Vec<Output> {
        self.take_in(inputs, now);
        std::mem::take(&mut self.run.outputs)
    }

    /// Whether no node is under way, and none will start.
    pub(crate) fn is_over(&self) -> bool {
        self.run.nodes.is_over()
    }

    pub(crate) fn has_writes_in_flight(&self) -> bool {
        self.run.evictions.has_writes_in_flight()
            || self.run.nodes.open().any(|(_, node)| node.stage == Stage::Cordoning)
    }

    pub(crate) fn view(&self) -> RunView<'_, 'a> {
        let Run { cache, nodes, evictions, recovery, other_drains, .. } = &self.run;
        let planner = self.planner;
        RunView { planner, cache, nodes, evictions, recovery, other_drains, now: self.now }
    }

    fn take_in(&mut self, inputs: impl IntoIterator<Item = Input>, now: Time) {
        self.now = now;
        for input in inputs {
            self.on_input(input);
        }
    }

    fn is_best_effort(&self) -> bool {
        self.planner.guards.mode == Mode::BestEffort
    }

    /// Whether the server was out of reach a moment ago.
    fn is_server_restarting(&self) -> bool {
        let last_error = self.run.cache.last_watch_error();
        last_error.is_some_and(|time| self.now.instant - time < SERVER_WARM_UP)
    }

    fn tell(&mut self, event: Event) {
        self.run.outputs.push(Output::Tell(event));
    }

    /// Starts the watch, unless it is running.
    fn watch(&mut self, watch: Watch) {
        if self.run.cache.open(&watch, self.now.instant) {
            self.run.outputs.push(Output::StartWatch(watch));
        }
    }

    fn stop_watching_pods_on(&mut self, node: usize) {
        let watch = Watch::PodsOn(self.run.nodes[node].name.clone());
        if self.run.cache.close(&watch) {
            self.run.outputs.push(Output::StopWatch(watch));
        }
    }

    /// The error that says why the node's drain has stopped.
    fn stop_finding(&self, node: usize, message: String) -> Finding {
        let node = ObjectRef::of(&Kind::NODE, "", &self.run.nodes[node].name);
        Finding::new(ids::DRAIN_STOPPED, Severity::Error, message).on(node)
    }

    /// Fails the node's drain for a cause that is the node's, and not that of one pod or workload.
    fn stop_node(&mut self, node: usize, message: String, hint: Option<String>) {
        let finding = Finding { hint, ..self.stop_finding(node, message) };
        self.run.findings.push(finding);
        self.fail_node(node);
    }

    /// Fails the node's drain, with a finding for each thing that it was waiting for.
    fn fail_node(&mut self, node: usize) {
        let findings = diagnosis::findings(&self.view(), node);
        self.run.findings.extend(findings);
        self.run.nodes.fail(node);
    }
}

//! Joins the parts of a running drain: it takes in what happened, and says what to do next.

mod closing;
mod joining;
mod node_steps;
mod pod_steps;
mod start;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tokio::time::Instant;

use super::cache::Cache;
use super::evictions::{EvictionState, Evictions, ResponseContext};
use super::messages::{Input, Output, PodWrite, Presence};
use super::nodes::{Nodes, Stage};
use super::other_drains::OtherDrains;
use super::recovery::Recovery;
use super::run_view::RunState;
use super::watches::Watch;
use super::{WARM_UP, diagnosis};
use crate::drain::events::Event;
use crate::drain::ids;
use crate::drain::options::Mode;
use crate::drain::plan::{Planner, Surge};
use crate::drain::snapshot::{ForbiddenWrites, PodSpec, WorkloadRef};
use crate::drain::writes::cordon::Placed;
use crate::drain::writes::eviction::EvictionResponse;
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Finding, Severity};
pub use closing::{Closing, NodeCleanup, NodeClosing};
pub use joining::Paused;

pub struct Executor<'r, 'a> {
    run: Str,
    planner: &'r Planner<'a>,
    /// By UID, each pod that the plan saw on its nodes.
    planned: FxHashMap<Str, PlannedPod>,
    /// Whether a replacement may ignore the cordon, and so land on a node that is drained.
    may_return: bool,
    /// What the check found for each workload that it saw.
    surges: FxHashMap<WorkloadRef, Surge>,
    /// The workloads whose replacements start while their pods settle.
    replaced_while_settling: FxHashSet<WorkloadRef>,
    forbidden: ForbiddenWrites,
    /// Pods that came back and were allowed to.
    tolerated: FxHashSet<Str>,
    cache: Cache,
    nodes: Nodes,
    evictions: Evictions,
    recovery: Recovery,
    other_drains: OtherDrains,
    now: Instant,
    outputs: Vec<Output>,
    findings: Vec<Finding>,
}

/// What only the plan can tell of a pod.
#[derive(Default)]
struct PlannedPod {
    replacement: Option<Arc<PodSpec>>,
    is_replaced: bool,
    lacks_room: bool,
    /// Its replacement ignores the cordon.
    returns: bool,
    has_replica_elsewhere: bool,
    /// Its PDB will never let it go.
    is_held_for_good: bool,
}

impl<'r, 'a> Executor<'r, 'a> {
    /// Takes in what has happened since the last step, and returns what to do.
    pub fn step(&mut self, inputs: impl IntoIterator<Item = Input>, now: Instant) -> Vec<Output> {
        self.take_in(inputs, now);
        self.take_turns();
        let movable = self.observe_nodes();
        self.move_pods(&movable);
        self.conclude_nodes(&movable);
        self.take_turns();
        std::mem::take(&mut self.outputs)
    }

    /// The same for a run that is stopping: it starts nothing.
    pub fn wind_down(
        &mut self,
        inputs: impl IntoIterator<Item = Input>,
        now: Instant,
    ) -> Vec<Output> {
        self.take_in(inputs, now);
        std::mem::take(&mut self.outputs)
    }

    pub fn is_over(&self) -> bool {
        self.nodes.is_over()
    }

    pub fn has_writes_in_flight(&self) -> bool {
        self.evictions.has_writes_in_flight()
            || self.nodes.all().iter().any(|it| it.stage == Stage::Cordoning)
    }

    pub fn state(&self) -> RunState<'_, 'a> {
        let Self { planner, cache, nodes, evictions, recovery, other_drains, now, .. } = self;
        RunState { planner, cache, nodes, evictions, recovery, other_drains, now: *now }
    }

    fn take_in(&mut self, inputs: impl IntoIterator<Item = Input>, now: Instant) {
        self.now = now;
        for input in inputs {
            match input {
                Input::Cache(watch, event) => {
                    self.cache.apply(&watch, event, &self.planner.cluster.workloads, now);
                }
                Input::Cordoned { node, result: Ok(cordoned) } => {
                    let event = if cordoned.was_cordoned {
                        Event::AlreadyCordoned
                    } else {
                        Event::Cordoned
                    };
                    if cordoned.placed != Placed::NodeDeleted {
                        let name = self.nodes.all()[node].name.clone();
                        self.tell(event(name.clone()));
                        let tainted =
                            self.planner.options.out_of_service.then_some(Event::Tainted(name));
                        self.outputs.extend(tainted.map(Output::Tell));
                    }
                    self.nodes.on_cordon(node, cordoned, now);
                    self.other_drains.on_cordon(now);
                }
                Input::Cordoned { node, result: Err(error) } => {
                    self.findings
                        .push(self.stopped(node, format!("It could not be cordoned: {error}")));
                    self.nodes.fail(node);
                }
                Input::Acknowledged { node } => self.other_drains.on_answer(node),
                Input::Node { node, presence } => {
                    self.nodes.on_read(node, presence.as_ref().ok().copied(), now);
                    if matches!(presence, Ok(Presence::Schedulable))
                        && self.nodes.all()[node].is_draining()
                    {
                        self.stop(
                            node,
                            "Someone uncordoned it, so pods would flow back.".into(),
                            None,
                        );
                    }
                }
                Input::Pods { node, pods } => self.on_verification(node, pods),
                Input::Written { uid, response } => self.on_response(&uid, response),
            }
        }
    }

    fn on_response(&mut self, uid: &Str, response: EvictionResponse) {
        let Some(eviction) = self.evictions.get(uid) else { return };
        let (node, is_best_effort) = (eviction.node, self.is_best_effort());
        let context = ResponseContext {
            pdb: eviction.pdb_in(&self.cache),
            is_restarting: self.is_restarting(),
            gives_up_on_pdb: is_best_effort
                && self.planned.get(uid).is_some_and(|it| it.is_held_for_good),
        };
        // Nobody asked for a surge that the check did not plan, so its refusal stops nothing.
        let is_unplanned_surge = !self.planner.is_surge_asked()
            && matches!(eviction.state, EvictionState::Requested(PodWrite::Detach(_)))
            && self.surges.get(&eviction.workload) != Some(&Surge::Planned);
        if is_unplanned_surge
            && matches!(response, EvictionResponse::Denied { .. } | EvictionResponse::Failed(_))
        {
            self.recovery.forbid_surge(&eviction.workload);
            return self.evictions.give_up_write(uid);
        }
        let event = self.evictions.on_response(uid, response, &context, self.now);
        self.outputs.extend(event.map(Output::Tell));
        let is_abandoned = self
            .evictions
            .get(uid)
            .is_some_and(|it| matches!(it.state, EvictionState::Abandoned(_)));
        if is_abandoned && !is_best_effort && self.nodes.all()[node].is_draining() {
            self.fail(node);
        }
    }

    fn is_best_effort(&self) -> bool {
        self.planner.guards.mode == Mode::BestEffort
    }

    /// Whether the server was out of reach a moment ago.
    fn is_restarting(&self) -> bool {
        self.cache.last_watch_error().is_some_and(|time| self.now - time < WARM_UP)
    }

    fn tell(&mut self, event: Event) {
        self.outputs.push(Output::Tell(event));
    }

    fn watch(&mut self, watch: Watch) {
        if self.cache.open(&watch, self.now) {
            self.outputs.push(Output::StartWatch(watch));
        }
    }

    fn stopped(&self, node: usize, message: String) -> Finding {
        let node = ObjectRef::of(&Kind::NODE, "", &self.nodes.all()[node].name);
        Finding::new(ids::DRAIN_STOPPED, Severity::Error, message).on(node)
    }

    /// Ends a node's drain for a cause of its own.
    fn stop(&mut self, node: usize, message: String, hint: Option<String>) {
        self.findings.push(Finding { hint, ..self.stopped(node, message) });
        self.fail(node);
    }

    /// Ends a node's drain, with what it was waiting for.
    fn fail(&mut self, node: usize) {
        let findings = diagnosis::findings(&self.state(), node);
        self.findings.extend(findings);
        self.nodes.fail(node);
    }
}

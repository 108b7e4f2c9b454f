//! Takes in each watch event, and each reply to a request.
//!
//! A surge starts a pod's replacement before the pod is evicted. The check is the simulation that
//! runs before the drain.

use super::Executor;
use crate::cluster::ApiError;
use crate::drain::events::Event;
use crate::drain::execute::evictions::{EvictionState, PodEviction, ResponseContext};
use crate::drain::execute::messages::{Cordoned, Input, PodWrite, Presence};
use crate::drain::execute::{LONGEST_OUTAGE, SERVER_WARM_UP};
use crate::drain::plan::Surge;
use crate::drain::snapshot::Pod;
use crate::drain::writes::cordon::Placed;
use crate::drain::writes::eviction::EvictionResponse;
use crate::k8s::Str;

/// A list of a node's pods that has failed is sent again after the pause that follows this many
/// failures of other requests.
const LIST_BACKOFF_STEP: u32 = 3;

impl Executor<'_, '_> {
    pub(super) fn on_input(&mut self, input: Input) {
        match input {
            Input::Watched(watch, event) => {
                let workloads = &self.planner.cluster.workloads;
                self.run.cache.apply(&watch, event, workloads, self.now.instant);
            }
            Input::Cordoned { node, result: Ok(cordoned) } => self.on_cordon(node, cordoned),
            Input::Cordoned { node, result: Err(error) } => {
                let finding = self.stop_finding(node, format!("It could not be cordoned: {error}"));
                self.run.findings.push(finding);
                self.run.nodes.fail(node);
            }
            Input::Acknowledged { node } => self.run.other_drains.on_answer(node),
            Input::Node { node, presence } => self.on_node_read(node, presence.ok()),
            Input::Pods { node, pods: Ok(pods) } => self.on_pod_list(node, &pods),
            Input::Pods { node, pods: Err(error) } => self.on_failed_pod_list(node, &error),
            Input::Job { uid, retries } => self.on_job_read(uid, retries),
            Input::Written { uid, response } => self.on_write_response(&uid, response),
        }
    }

    fn on_cordon(&mut self, node: usize, cordoned: Cordoned) {
        if cordoned.placed != Placed::NodeDeleted {
            let name = self.run.nodes[node].name.clone();
            if cordoned.was_cordoned {
                self.tell(Event::AlreadyCordoned(name.clone()));
            } else {
                self.tell(Event::Cordoned(name.clone()));
            }
            if self.planner.options.out_of_service {
                self.tell(Event::Tainted(name));
            }
        }
        self.run.nodes.on_cordon(node, cordoned, self.now.instant);
        self.run.other_drains.on_cordon(self.now.instant);
    }

    /// `presence` is `None` if the read failed.
    fn on_node_read(&mut self, node: usize, presence: Option<Presence>) {
        self.run.nodes.on_read(node, presence, self.now.instant);
        if presence == Some(Presence::Schedulable) && self.run.nodes[node].is_draining() {
            self.stop_node(node, "Someone uncordoned it, so pods would flow back.".into(), None);
        }
    }

    fn on_pod_list(&mut self, node: usize, pods: &[Pod]) {
        let is_empty = !pods.iter().any(|pod| self.must_leave(pod));
        self.run.nodes.on_pod_list(node, is_empty, self.now.instant);
    }

    /// Has the list sent again, or stops the node if its pods have been unreadable for too long.
    fn on_failed_pod_list(&mut self, node: usize, error: &ApiError) {
        let now = self.now.instant;
        self.run.nodes.on_failed_pod_list(node, now + error.backoff(LIST_BACKOFF_STEP));
        let may_pass = error.is_transient() || self.is_server_restarting();
        let timeout = if may_pass { LONGEST_OUTAGE } else { SERVER_WARM_UP };
        let drain = &self.run.nodes[node];
        if drain.is_draining() && drain.empty_since.is_some_and(|since| now - since >= timeout) {
            self.stop_node(node, format!("It can no longer be read: {error}"), error.hint());
        }
    }

    fn on_write_response(&mut self, uid: &Str, response: EvictionResponse) {
        let Some(eviction) = self.run.evictions.get(uid) else { return };
        let node = eviction.node;
        let is_refused =
            matches!(response, EvictionResponse::Denied { .. } | EvictionResponse::Failed(_));
        if is_refused && self.is_optional_surge(eviction) {
            self.run.recovery.forbid_surge(&eviction.workload);
            self.run.evictions.give_up_write(uid);
            return;
        }

        let is_held_for_good = self.run.planned.pod(uid).is_some_and(|pod| pod.is_held_for_good);
        let context = ResponseContext {
            pdb: eviction.pdb_in(&self.run.cache),
            is_server_restarting: self.is_server_restarting(),
            gives_up_on_pdb: self.is_best_effort() && is_held_for_good,
        };
        let event = self.run.evictions.on_response(uid, response, &context, self.now.instant);
        if let Some(event) = event {
            self.tell(event);
        }

        let state = self.run.evictions.get(uid).map(|eviction| &eviction.state);
        let is_abandoned = matches!(state, Some(EvictionState::Abandoned(_)));
        if is_abandoned && !self.is_best_effort() && self.run.nodes[node].is_draining() {
            self.fail_node(node);
        }
    }

    /// Whether the pod's write in flight starts a surge that neither the user asked for nor the check
    /// promised. If the server refuses such a surge, the pod is evicted as it is.
    fn is_optional_surge(&self, eviction: &PodEviction) -> bool {
        !self.planner.is_surge_asked()
            && matches!(eviction.state, EvictionState::Requested(PodWrite::Detach(_)))
            && self.run.planned.surge(&eviction.workload) != Some(&Surge::Planned)
    }
}

//! The end of a run: which surges are rolled back, and what becomes of each node.
//!
//! A surge starts a pod's replacement before the pod is evicted. A pod settles when it runs on
//! outside its Services for a while before its eviction. An open node is one whose outcome the run
//! has not handed over yet.

use std::time::Duration;

use super::Executor;
use crate::drain::execute::evictions::EvictionState;
use crate::drain::execute::nodes::Stage;
use crate::drain::ids;
use crate::drain::snapshot::{Pod, WorkloadRef};
use crate::drain::writes::reservation::ReservedPlace;
use crate::k8s::{Str, duration};
use crate::report::{Finding, Severity};
use crate::words;

/// How long a healthy pod may well take to stop or to start.
const ORDINARY_WAIT: Duration = Duration::from_secs(15);

/// What is left to do for some nodes whose drain has ended, and what to report of them.
pub(crate) struct Closing {
    /// The places in PDBs that pods which stay may still have.
    pub reserved: Vec<ReservedPlace>,
    /// The pods that may be detached, and have not been evicted.
    pub surged: Vec<Pod>,
    /// How long the replacements of the `surged` pods settle before they go.
    pub settle: Duration,
    pub nodes: Vec<NodeClosing>,
    pub findings: Vec<Finding>,
}

/// One node whose drain has ended.
pub(crate) struct NodeClosing {
    /// The node's index in the run.
    pub index: usize,
    pub name: Str,
    pub cleanup: NodeCleanup,
    /// The node was schedulable until this run.
    pub is_newly_cordoned: bool,
    /// The pods that have left, as `NS/NAME`.
    pub moved: Vec<String>,
    /// The pods that should have left and have not, as `NS/NAME`.
    pub remaining: Vec<String>,
}

/// What becomes of a node's cordon and record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeCleanup {
    /// The cordon stays, and the record no longer lists what was awaited.
    Drained,
    /// Nothing was evicted, so the node is left as it was found.
    PutBack,
    /// Both stay, or pods would flow back onto a node that is about to be drained again.
    KeepCordon,
}

impl Executor<'_, '_> {
    /// Ends the run. A node that is still being drained counts as interrupted.
    pub(crate) fn close(mut self) -> Closing {
        let open = self.run.nodes.open_indexes();
        for &node in &open {
            if self.run.nodes[node].is_draining() {
                self.interrupt_node(node);
            }
        }
        self.closing(&open)
    }

    /// Stops a node's drain. If that has only just begun, a pod that is still stopping or starting is
    /// no fault, and is not reported as one.
    fn interrupt_node(&mut self, node: usize) {
        let has_just_begun = match self.run.nodes[node].stage {
            Stage::Draining { since } => self.now.instant.duration_since(since) < ORDINARY_WAIT,
            _ => true,
        };
        let earlier_findings = self.run.findings.len();
        self.stop_node(node, "The drain was interrupted.".into(), None);
        if has_just_begun {
            let waits = [ids::POD_STUCK, ids::REPLACEMENT_NOT_READY, ids::LAST_REPLICA];
            let mut findings = self.run.findings.split_off(earlier_findings);
            findings.retain(|finding| !waits.contains(&finding.id));
            self.run.findings.extend(findings);
        }
    }

    /// The closing of these nodes, which takes all findings so far with it.
    pub(super) fn closing(&mut self, nodes: &[usize]) -> Closing {
        let mut closing = Closing {
            reserved: Vec::new(),
            surged: Vec::new(),
            nodes: nodes.iter().map(|node| self.node_closing(*node)).collect(),
            settle: self.planner.guards.settle,
            findings: std::mem::take(&mut self.run.findings),
        };
        closing.findings.extend(self.take_unsettled_note());
        let pods = nodes.iter().flat_map(|node| self.run.evictions.on_node(*node));
        for eviction in pods.filter(|eviction| !eviction.is_evicted()) {
            if eviction.is_surged {
                closing.surged.push(eviction.pod.clone());
            }
            if let Some(pdb) = eviction.reserved_in() {
                closing
                    .reserved
                    .push(ReservedPlace { pod: eviction.pod.clone(), pdb: pdb.clone() });
            }
        }
        closing
    }

    fn node_closing(&self, index: usize) -> NodeClosing {
        let mut moved = Vec::new();
        let mut remaining = Vec::new();
        let mut has_lost_pods = false;
        for eviction in self.run.evictions.on_node(index) {
            has_lost_pods |= eviction.is_requested && eviction.may_be_going();
            match eviction.state {
                EvictionState::Spared => {}
                EvictionState::Gone => moved.push(eviction.pod.key()),
                _ => remaining.push(eviction.pod.key()),
            }
        }
        let options = self.planner.options;
        let always_keeps_cordon =
            options.keep_cordon || options.out_of_service || self.is_best_effort();
        let node = &self.run.nodes[index];
        let cleanup = if node.stage == Stage::Drained {
            NodeCleanup::Drained
        } else if always_keeps_cordon || has_lost_pods {
            NodeCleanup::KeepCordon
        } else {
            NodeCleanup::PutBack
        };
        let is_newly_cordoned = node.is_newly_cordoned();
        NodeClosing { index, name: node.name.clone(), cleanup, is_newly_cordoned, moved, remaining }
    }

    /// One note on all the workloads that `--timeout` has kept from settling since the last closing.
    fn take_unsettled_note(&mut self) -> Option<Finding> {
        let workloads = std::mem::take(&mut self.run.unsettled_workloads);
        if workloads.is_empty() {
            return None;
        }
        let message = format!(
            "Requests may have been lost, as --timeout left too little time to take each pod of \
             these out of its Services first: {}.",
            words::list(&workloads)
        );
        let hint = format!(
            "Next time raise --timeout, or pass --settle={} to settle them all the same.",
            duration::format(self.planner.guards.settle)
        );
        let note = Finding::new(ids::traffic::NO_TIME_TO_SETTLE, Severity::Info, message);
        Some(note.hint(hint).related(workloads.iter().map(WorkloadRef::object)))
    }
}

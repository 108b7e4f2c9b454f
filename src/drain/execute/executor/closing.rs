//! The end of a run: which surges are rolled back, and what becomes of each node.

use std::time::Duration;

use super::Executor;
use crate::drain::execute::evictions::EvictionState;
use crate::drain::execute::nodes::Stage;
use crate::drain::snapshot::Pod;
use crate::k8s::Str;
use crate::report::Finding;

pub struct Closing {
    /// The pods that stay and may have a place in a PDB, each with the name of that PDB.
    pub reserved: Vec<(Pod, Str)>,
    /// The pods that may be detached, and have not been evicted.
    pub surged: Vec<Pod>,
    /// How long the replacements of those pods settle before they go.
    pub settle: Duration,
    pub nodes: Vec<NodeClosing>,
    pub findings: Vec<Finding>,
}

pub struct NodeClosing {
    /// Its place in the run.
    pub index: usize,
    pub name: Str,
    pub cleanup: NodeCleanup,
    /// It was schedulable until this run.
    pub is_newly_cordoned: bool,
    /// As `NS/NAME`.
    pub moved: Vec<String>,
    pub remaining: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeCleanup {
    /// Its record no longer lists what was awaited.
    Drained,
    /// Nothing was evicted, so it is left as it was found.
    PutBack,
    /// Pods would flow back onto a node that is about to be drained again.
    KeepCordon,
}

impl Executor<'_, '_> {
    /// A node that is still being drained counts as interrupted.
    pub fn close(mut self) -> Closing {
        for node in Vec::from_iter(self.nodes.draining().map(|(node, _)| node)) {
            self.stop(node, "The drain was interrupted.".into(), None);
        }
        let open = (0..self.nodes.all().len()).filter(|index| !self.nodes.all()[*index].is_closed);
        self.closing(&Vec::from_iter(open))
    }

    /// For these nodes, with all findings so far.
    pub(super) fn closing(&mut self, nodes: &[usize]) -> Closing {
        let keeps_cordon = self.planner.options.keep_cordon
            || self.planner.options.out_of_service
            || self.is_best_effort();
        let mut closing = Closing {
            reserved: Vec::new(),
            surged: Vec::new(),
            nodes: Vec::new(),
            settle: self.planner.guards.settle,
            findings: std::mem::take(&mut self.findings),
        };
        for &index in nodes {
            let node = &self.nodes.all()[index];
            let pods = self.evictions.on(index);
            let surged = pods.clone().filter(|it| it.is_surged && !it.is_evicted());
            closing.surged.extend(surged.map(|it| it.pod.clone()));
            for eviction in pods.clone().filter(|eviction| !eviction.is_evicted()) {
                if let Some(pdb) = eviction.reserved_in() {
                    closing.reserved.push((eviction.pod.clone(), pdb.clone()));
                }
            }
            let has_lost_pods = pods.clone().any(|it| it.is_requested && it.may_be_going());
            let names = |moved: bool| {
                let leaving = pods.clone().filter(|it| it.state != EvictionState::Spared);
                leaving.filter(|it| it.is_over() == moved).map(|it| it.pod.key()).collect()
            };
            closing.nodes.push(NodeClosing {
                index,
                name: node.name.clone(),
                cleanup: match node.stage {
                    Stage::Drained => NodeCleanup::Drained,
                    _ if keeps_cordon || has_lost_pods => NodeCleanup::KeepCordon,
                    _ => NodeCleanup::PutBack,
                },
                is_newly_cordoned: node.is_newly_cordoned(),
                moved: names(true),
                remaining: names(false),
            });
        }
        closing
    }
}

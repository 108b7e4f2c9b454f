//! How a run stands: which pods are held on the nodes that are being drained, and what for.

use std::collections::BTreeMap;

use super::nodes::NodeState;
use super::workload::Workload;
use super::{Machine, Phase};
use crate::k8s::{ObjectRef, Str};
use crate::protect::events::{Hold, NodeProgress, Progress};
use crate::words;

impl Machine {
    pub(crate) fn progress(&self) -> Progress {
        let mut holds: BTreeMap<&Str, Vec<Hold>> = BTreeMap::new();
        for (key, workload) in &self.workloads {
            for node in &workload.counts.watched_nodes {
                if self.nodes.state(node) == NodeState::Draining {
                    holds.entry(node).or_default().extend(self.hold(key, workload, node));
                }
            }
        }
        let to_progress = |(name, holds): (&Str, _)| NodeProgress { name: name.clone(), holds };
        Progress {
            nodes: holds.into_iter().map(to_progress).collect(),
            watched_nodes: self.nodes.count_watched(),
            protected_workloads: self.count_protected(),
            awaited: self.awaited(),
        }
    }

    /// `None` unless the workload has a ready pod on the node, and its PDB allows no eviction.
    fn hold(&self, key: &ObjectRef, workload: &Workload, node: &Str) -> Option<Hold> {
        let counts = &workload.counts;
        let pdb_name = counts.own_pdb.as_ref().unwrap_or(&workload.pdb_name);
        let pdb = self.store.pdb(key.namespace.as_deref()?, pdb_name)?;
        if pdb.allows_eviction || !counts.pods_to_move.contains_key(node) {
            return None;
        }
        let has_replacement = counts.unscheduled + counts.starting > 0;
        let awaited = if has_replacement || workload.is_recovering() {
            counts.awaited_replacement()
        } else if workload.needs_surge() {
            "its surge".into()
        } else if counts.own_pdb.is_some() {
            format!("its PDB {pdb_name} to allow an eviction")
        } else {
            counts.awaited_replacement()
        };
        Some(Hold { workload: key.key(), awaited })
    }

    fn awaited(&self) -> Option<String> {
        if let Some(error) = self.watch_errors.values().next() {
            return Some(format!("the API server: {error}"));
        }
        match self.phase {
            Phase::Listing | Phase::Assessing | Phase::Placing => {
                Some("the temporary PDBs to be in place".into())
            }
            Phase::Finishing if self.pod_watch.is_in_doubt() => Some("the API server".into()),
            Phase::Finishing => {
                let workloads = words::list(self.moving_workloads().map(ObjectRef::key));
                Some(format!("the pods of {workloads} to move"))
            }
            Phase::Stopping => Some("the surges to be rolled back".into()),
            Phase::CleaningUp => Some("the temporary PDBs to be removed".into()),
            Phase::Recovering => {
                let workloads = words::list(self.recovering_workloads().map(ObjectRef::key));
                Some(format!("the replacements of {workloads}"))
            }
            Phase::Protecting | Phase::Over => None,
        }
    }
}

//! What the checks judged in one context, apart from their findings.

use super::options::Check;
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::NodeVerdict;
use crate::words;

/// How the audit went in one context, or in the only source.
pub(super) struct ContextOutcome {
    /// The context's name, in a fleet.
    pub context: Option<Str>,
    pub is_reached: bool,
    /// One outcome for each of [`Check::ALL`].
    pub checks: Vec<CheckOutcome>,
    /// How many findings the baseline hid.
    pub in_baseline: usize,
}

/// How one check went.
pub(super) struct CheckOutcome {
    pub check: Check,
    /// Why the check did not run, as a sentence. It is `None` for a check that ran.
    pub why_skipped: Option<String>,
    /// The objects that the check judged.
    pub subjects: Vec<ObjectRef>,
    pub nodes: Vec<NodeVerdict>,
    /// Sentences on what the check left out or assumed.
    pub limits: Vec<String>,
}

impl CheckOutcome {
    pub(super) fn judged(check: Check, subjects: Vec<ObjectRef>) -> Self {
        Self { check, why_skipped: None, subjects, nodes: Vec::new(), limits: Vec::new() }
    }

    pub(super) fn skipped(check: Check, reason: &str) -> Self {
        Self { why_skipped: Some(reason.into()), ..Self::judged(check, Vec::new()) }
    }

    pub(super) fn ran(&self) -> bool {
        self.why_skipped.is_none()
    }

    /// Takes in the outcome of the same check on another unit of a repository.
    pub(super) fn merge(&mut self, other: Self) {
        if other.ran() {
            self.why_skipped = None;
        }
        self.subjects.extend(other.subjects);
        self.subjects.sort();
        self.subjects.dedup();
        for limit in other.limits {
            if !self.limits.contains(&limit) {
                self.limits.push(limit);
            }
        }
        // A node is as drainable as it is with the unit that is worst for it.
        for node in other.nodes {
            match self.nodes.iter_mut().find(|known| known.name == node.name) {
                Some(known) if node.drainability < known.drainability => *known = node,
                Some(_) => {}
                None => self.nodes.push(node),
            }
        }
    }

    /// What the check judged, such as "3 workloads and 1 PDB".
    pub(super) fn describe_subjects(&self) -> String {
        let noun = match self.check {
            Check::Drain | Check::Scc => "workload",
            Check::Rbac => "service account",
            Check::Capi => "autoscaler",
        };
        let pdbs = self.subjects.iter().filter(|subject| subject.kind == Kind::PDB.name).count();
        let mut counts = vec![words::count(self.subjects.len() - pdbs, noun)];
        for (count, noun) in [(pdbs, "PDB"), (self.nodes.len(), "node")] {
            if count > 0 {
                counts.push(words::count(count, noun));
            }
        }
        words::list(counts)
    }
}

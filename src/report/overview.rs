//! The verdict on each node, and the checks that ran, for a report on a whole cluster.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{FailurePolicy, Finding, Severity};
use crate::k8s::Str;

/// Whether one node could be drained alone, and why not.
#[derive(Clone, Debug)]
pub struct NodeVerdict {
    pub name: Str,
    /// The node's kubeconfig context, where a report covers several.
    pub context: Option<Str>,
    pub drainability: Drainability,
    /// The ids of the findings that decide the drainability.
    pub why: BTreeSet<&'static str>,
}

/// How a drain of one node would go. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Drainability {
    Blocked,
    WithWarnings,
    PartlyChecked,
    Yes,
}

/// One of `audit`'s checks on one context: an entry of the JSON report's `checks`.
#[derive(Clone, Debug, serde::Serialize)]
pub struct CheckRun {
    pub name: &'static str,
    pub context: Option<Str>,
    pub ran: bool,
    /// Why the check did not run, or what it left out if it did.
    pub reason: Option<String>,
}

impl Drainability {
    fn with_finding(finding: &Finding, policy: &FailurePolicy) -> Self {
        if policy.fails(finding) {
            return Self::Blocked;
        }
        match finding.severity {
            Severity::Error | Severity::Warning => Self::WithWarnings,
            Severity::Unknown => Self::PartlyChecked,
            Severity::Info => Self::Yes,
        }
    }
}

impl NodeVerdict {
    /// `findings` are those on a drain of this node alone.
    pub fn new(name: Str, findings: &[Finding], policy: &FailurePolicy) -> Self {
        let mut worst = Drainability::Yes;
        let mut why = BTreeSet::new();
        for finding in findings {
            let drainability = Drainability::with_finding(finding, policy);
            if drainability < worst {
                worst = drainability;
                why.clear();
            }
            if drainability == worst && worst != Drainability::Yes {
                why.insert(finding.id.name);
            }
        }
        Self { name, context: None, drainability: worst, why }
    }

    pub fn is_blocked(&self) -> bool {
        self.drainability == Drainability::Blocked
    }

    /// An entry of the JSON report's `nodes`.
    pub fn json(&self) -> Value {
        let blocked_by = if self.is_blocked() { json!(self.why) } else { json!([]) };
        json!({"name": self.name, "drainable": !self.is_blocked(), "blockedBy": blocked_by})
    }
}

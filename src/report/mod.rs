//! What a subcommand concludes: findings, their remediation, and the exit status.

mod body;
mod command;
mod detail;
mod finding;
mod fix;
mod overview;

use std::rc::Rc;

use crate::k8s::{ObjectRef, Str};
pub(crate) use body::{Block, Cell, Table, Tone, Tree};
pub(crate) use command::{Advice, Arg, Command, Connection};
pub(crate) use detail::{Detail, PlainDetail};
pub(crate) use finding::findings;
pub(crate) use finding::{
    Allowance, FieldRef, FieldRole, Finding, FindingId, RiskyFix, Severity, UnitId,
};
pub(crate) use fix::{Change, Edit, Fix, Sequence, edit};
pub(crate) use overview::{CheckRun, Drainability, NodeVerdict};

/// The exit status of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Ok = 0,
    /// An error finding, or a drain that did not finish.
    Failed = 1,
    CouldNotRun = 2,
    Interrupted = 130,
}

/// Everything that one run of a subcommand found.
#[derive(Clone, Debug)]
pub struct Report {
    pub command: &'static str,
    /// The first line of the text, which is chosen after `--allow` and `--strict` are applied.
    pub verdict: Conclusion,
    /// The kubeconfig context that was judged.
    pub context: Option<Str>,
    /// What was judged, with or without a finding.
    pub subjects: Vec<ObjectRef>,
    /// Whether each node could be drained, where each was judged alone.
    pub nodes: Vec<NodeVerdict>,
    /// The checks that `audit` ran or left out.
    pub checks: Vec<CheckRun>,
    pub detail: Rc<dyn Detail>,
    pub findings: Vec<Finding>,
    /// The last words of the text.
    pub epilogue: Vec<Advice>,
    /// The command failed at its work, which no `--allow` changes.
    pub unfinished: bool,
    /// Why the check does not apply here, which is neither a pass nor a failure. Any findings still
    /// hold.
    pub not_applicable: Option<String>,
    pub layout: Layout,
}

/// How the text sets out the findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    EachFinding,
    /// For a report on a whole cluster. Findings that say the same are one paragraph, which names
    /// their objects and nodes.
    ByCause,
}

/// The first line of a report, for a run that passes and for one that fails.
#[derive(Clone, Debug)]
pub struct Conclusion {
    pub ok: String,
    pub failed: String,
}

impl Report {
    pub fn new(command: &'static str, ok: impl Into<String>, failed: impl Into<String>) -> Self {
        Self {
            command,
            verdict: Conclusion { ok: ok.into(), failed: failed.into() },
            context: None,
            subjects: Vec::new(),
            nodes: Vec::new(),
            checks: Vec::new(),
            detail: Rc::new(PlainDetail::default()),
            findings: Vec::new(),
            epilogue: Vec::new(),
            unfinished: false,
            not_applicable: None,
            layout: Layout::EachFinding,
        }
    }

    pub fn with_detail(self, detail: impl Detail + 'static) -> Self {
        Self { detail: Rc::new(detail), ..self }
    }

    /// Lowers every error, for a command that goes on regardless.
    pub fn downgrade_errors(&mut self, verdict: &str) {
        if self.findings.iter().any(|finding| finding.is_final) {
            return;
        }
        for finding in &mut self.findings {
            if finding.severity == Severity::Error {
                finding.severity = Severity::Warning;
            }
        }
        self.verdict = Conclusion { ok: verdict.into(), failed: verdict.into() };
    }

    /// Applies `--allow` to severities and to risky fixes, and puts the worst findings first.
    pub fn apply_allowances(&mut self, policy: &FailurePolicy) {
        for finding in &mut self.findings {
            if finding.severity == Severity::Error && policy.accepts(finding) {
                finding.severity = Severity::Warning;
            }
            let Some(risky_fix) = finding.risky_fix.take() else { continue };
            if policy.allows(risky_fix.id, finding.object.as_ref()) {
                finding.take_risky_fix(*risky_fix);
            } else {
                finding.describe_risky_fix(&risky_fix);
            }
        }
        self.findings.sort_by_key(|finding| finding.severity);
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Whether a run that passes still has a warning, or a check that could not be made.
    pub fn needs_attention(&self) -> bool {
        self.count(Severity::Warning) + self.count(Severity::Unknown) > 0
    }

    pub fn exit(&self, policy: &FailurePolicy) -> Exit {
        if self.unfinished || self.findings.iter().any(|finding| policy.fails(finding)) {
            Exit::Failed
        } else {
            Exit::Ok
        }
    }
}

/// Which findings fail a run, as `--allow` and `--strict` say.
#[derive(Clone, Debug, Default)]
pub struct FailurePolicy {
    pub allow: Vec<Allowance>,
    pub strict: bool,
}

impl FailurePolicy {
    pub fn allows(&self, id: &FindingId, object: Option<&ObjectRef>) -> bool {
        self.allow.iter().any(|allowance| allowance.covers(id, object))
    }

    /// Whether `--allow`, or an annotation on its object, accepts the finding.
    pub fn accepts(&self, finding: &Finding) -> bool {
        !finding.is_final
            && (finding.is_accepted || self.allows(finding.id, finding.object.as_ref()))
    }

    /// What the user allowed by name never fails a run, even a strict one.
    pub fn fails(&self, finding: &Finding) -> bool {
        let counts = match finding.severity {
            Severity::Error => true,
            Severity::Warning | Severity::Unknown => self.strict,
            Severity::Info => false,
        };
        counts && !self.accepts(finding)
    }
}

//! What a subcommand concludes: findings, their remediation, and the exit status.

mod body;
mod command;
mod detail;
mod finding;
mod fix;

use std::rc::Rc;

use crate::k8s::{ObjectRef, Str};
pub use body::{Block, Cell, Table, Tone, Tree};
pub use command::{Advice, Arg, Command, Connection};
pub use detail::{Detail, PlainDetail};
pub(crate) use finding::findings;
pub use finding::{Allowance, FieldRef, FieldRole, Finding, FindingId, RiskyFix, Severity};
pub use fix::{Change, Edit, Fix, Sequence, edit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Ok = 0,
    /// An error finding, or a drain that did not finish.
    Failed = 1,
    CouldNotRun = 2,
    Interrupted = 130,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub command: &'static str,
    /// The first line of the text, chosen once `--allow` and `--strict` have had their say.
    pub verdict: Conclusion,
    /// The kubeconfig context that was judged.
    pub context: Option<Str>,
    /// What was judged, with or without a finding.
    pub subjects: Vec<ObjectRef>,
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
        self.findings.iter_mut().for_each(|it| it.severity = it.severity.max(Severity::Warning));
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

    pub fn exit(&self, policy: &FailurePolicy) -> Exit {
        if self.unfinished || self.findings.iter().any(|finding| policy.fails(finding)) {
            Exit::Failed
        } else {
            Exit::Ok
        }
    }
}

/// `--allow` and `--strict`.
#[derive(Clone, Debug, Default)]
pub struct FailurePolicy {
    pub allow: Vec<Allowance>,
    pub strict: bool,
}

impl FailurePolicy {
    pub fn allows(&self, id: &FindingId, object: Option<&ObjectRef>) -> bool {
        self.allow.iter().any(|allowance| allowance.covers(id, object))
    }

    /// By `--allow`, or by its object's annotation.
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

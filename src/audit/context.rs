//! The audit of one context: each unit's checks, then the annotations, the baseline and the fixes.

use super::checks::{self, CheckResult};
use super::error::Error;
use super::options::{Check, Options};
use super::outcome::{CheckOutcome, ContextOutcome};
use super::{COMMAND, ids};
use crate::cluster::{Client, Source};
use crate::fix::Remediation;
use crate::k8s::{ObjectRef, Str};
use crate::report::{Command, Finding, Report, Severity};
use crate::repository::{Repository, Unit};

/// The findings of one context, or of the only source, with their fixes.
pub(super) struct ContextAudit {
    pub outcome: ContextOutcome,
    pub findings: Vec<Finding>,
    /// The objects that were judged, but for those whose findings the baseline hides.
    pub subjects: Vec<ObjectRef>,
    /// The fixes of each unit.
    pub remediations: Vec<Remediation>,
}

impl ContextAudit {
    /// Audits each unit of a repository. `context` is given only in a fleet.
    pub(super) async fn run(
        repository: &Repository,
        context: Option<&Str>,
        options: &Options,
    ) -> Result<Self, Error> {
        let server = repository.units().first().and_then(|unit| unit.source.server.as_ref());
        let server = server.map(|server| server.listing_once(options.namespace.as_deref()));
        let mut audits = Vec::new();
        for unit in repository.units() {
            let cached = server
                .clone()
                .map(|server| Source { files: unit.source.files.clone(), server: Some(server) });
            let source = cached.as_ref().unwrap_or(&unit.source);
            audits.push(Self::of_unit(repository, unit, source, context, options).await);
        }
        let (audits, failures) = repository.set_failures_aside(audits)?;
        let mut merged = Self::of_findings(context, failures);
        for (_, audit) in audits {
            merged.merge(audit);
        }
        Ok(merged)
    }

    /// `source` is the unit's own, with a server that lists each kind once for all checks.
    async fn of_unit(
        repository: &Repository,
        unit: &Unit,
        source: &Source,
        context: Option<&Str>,
        options: &Options,
    ) -> Result<Self, Error> {
        let mut report = Report::new(COMMAND, "", "");
        let mut outcomes = Vec::new();
        for CheckResult { outcome, findings } in
            checks::run(source, context.is_some(), options).await?
        {
            for mut finding in findings {
                attribute(&mut finding, outcome.check, context);
                report.findings.push(finding);
            }
            // A subject names no context, so a fleet's report has none.
            if context.is_none() {
                report.subjects.extend_from_slice(&outcome.subjects);
            }
            outcomes.push(outcome);
        }
        report.subjects.sort();
        report.subjects.dedup();
        repository.complete(unit, source, &mut report, &options.policy).await;

        // The baseline tells one environment's finding from another's by the files that it is in.
        if repository.units().len() > 1 && !options.baseline.is_empty() {
            unit.locate(&mut report.findings);
        }
        let current_context = source.server.as_ref().and_then(Client::context);
        let in_baseline =
            options.baseline.remove_known(&mut report, current_context, &options.policy);
        let resolved = unit.resolve(source, report, &options.policy, &options.connection).await?;
        let mut audit = Self::of_findings(context, resolved.report.findings);
        audit.outcome.checks = outcomes;
        audit.outcome.in_baseline = in_baseline;
        audit.subjects = resolved.report.subjects;
        audit.remediations.push(resolved.remediation);
        Ok(audit)
    }

    /// The audit of a context that could not be opened or judged. No baseline hides its finding.
    pub(super) fn unreachable(context: &Str, error: &Error) -> Self {
        let message = format!("It could not be audited: {error}");
        let mut finding = Finding::new(ids::CONTEXT_UNREACHABLE, Severity::Error, message);
        finding.hint = error.hint();
        finding.context = Some(context.clone());
        let mut audit = Self::of_findings(Some(context), vec![finding]);
        let skipped = |check| CheckOutcome::skipped(check, "The context could not be audited.");
        audit.outcome.checks = Check::ALL.map(skipped).into();
        audit.outcome.is_reached = false;
        audit
    }

    /// An audit that has these findings, and no check's outcome yet.
    fn of_findings(context: Option<&Str>, findings: Vec<Finding>) -> Self {
        let outcome = ContextOutcome {
            context: context.cloned(),
            is_reached: true,
            checks: Vec::new(),
            in_baseline: 0,
        };
        Self { outcome, findings, subjects: Vec::new(), remediations: Vec::new() }
    }

    /// Takes in the audit of one more unit.
    fn merge(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.subjects.extend(other.subjects);
        self.remediations.extend(other.remediations);
        self.outcome.in_baseline += other.outcome.in_baseline;
        if self.outcome.checks.is_empty() {
            self.outcome.checks = other.outcome.checks;
            return;
        }
        for (outcome, other) in self.outcome.checks.iter_mut().zip(other.outcome.checks) {
            outcome.merge(other);
        }
    }
}

/// Marks a finding with the check and the context that it comes from, and aims its commands at that
/// context.
fn attribute(finding: &mut Finding, check: Check, context: Option<&Str>) {
    finding.check.get_or_insert(check.name());
    finding.context = context.cloned();
    let flag = context.map(|name| format!("--context={name}"));
    for command in &mut finding.commands {
        if !matches!(command, Command::Rerun(_)) {
            *command = command.clone().args(&flag);
        }
    }
    for consequence in &mut finding.consequences {
        attribute(consequence, check, context);
    }
}

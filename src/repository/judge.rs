//! Runs a check on each unit of a repository, and joins the reports.

use std::fmt::Display;
use std::path::Path;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::summary::RepositoryDetail;
use super::unit::Unit;
use super::{Repository, findings, ids, paths, releases};
use crate::cluster::{self, Source};
use crate::fix::{self, ResolvedReport};
use crate::manifest;
use crate::report::{
    Conclusion, Connection, FailurePolicy, Finding, Layout, Report, Severity, UnitId,
};

/// The report of one subcommand on one unit.
struct UnitReport {
    id: UnitId,
    /// Whether the unit holds anything that the subcommand judges.
    applies: bool,
    resolved: ResolvedReport,
}

impl Repository {
    /// The report of `check` on every unit. `applies` tells of a unit's report whether the unit
    /// holds anything to judge; the findings of the others are dropped, unless no unit does.
    pub(crate) async fn check<E: Display + From<cluster::Error>>(
        &self,
        policy: &FailurePolicy,
        connection: &Connection,
        check: impl AsyncFn(&Source) -> Result<Report, E>,
        applies: &dyn Fn(&Source, &Report) -> bool,
    ) -> Result<ResolvedReport, E> {
        let mut outcomes = Vec::new();
        for unit in &self.units {
            outcomes.push(check(&unit.source).await);
        }
        let (outcomes, failures) = self.set_failures_aside(outcomes)?;
        let applies_to_any = outcomes.iter().any(|(unit, report)| applies(&unit.source, report));
        let mut reports = Vec::new();
        for (unit, mut report) in outcomes {
            let applies = applies(&unit.source, &report);
            if !applies && (applies_to_any || !reports.is_empty()) {
                report.findings.clear();
                report.subjects.clear();
            }
            self.complete(unit, &unit.source, &mut report, policy).await;
            let resolved = unit.resolve(&unit.source, report, policy, connection).await?;
            reports.push(UnitReport { id: unit.id.clone(), applies, resolved });
        }
        Ok(self.join(reports, failures))
    }

    /// Pairs each unit with the outcome of its check, which `outcomes` has in the same order. A unit
    /// whose check failed becomes a finding. If the check failed on all, its first error is returned.
    #[expect(clippy::type_complexity, reason = "an alias would hide the two lists")]
    pub(crate) fn set_failures_aside<T, E: Display>(
        &self,
        outcomes: Vec<Result<T, E>>,
    ) -> Result<(Vec<(&Unit, T)>, Vec<Finding>), E> {
        let is_every_failure = outcomes.iter().all(Result::is_err);
        let mut successes = Vec::new();
        let mut failures = Vec::new();
        for (unit, outcome) in self.units.iter().zip(outcomes) {
            match outcome {
                Ok(success) => successes.push((unit, success)),
                Err(error) if is_every_failure => return Err(error),
                Err(error) => {
                    let message = format!("Some of the input was not judged: {error}.");
                    let mut finding =
                        findings::on_input(ids::NOT_JUDGED, Severity::Unknown, message);
                    finding.units.push(unit.id.clone());
                    failures.push(finding);
                }
            }
        }
        Ok((successes, failures))
    }

    /// Adds the findings on a unit's own objects to the report on it, respects the allow annotation,
    /// and marks every finding as that unit's. `source` is the unit's own, or a copy of it.
    pub(crate) async fn complete(
        &self,
        unit: &Unit,
        source: &Source,
        report: &mut Report,
        policy: &FailurePolicy,
    ) {
        if let Some(files) = &source.files {
            let mut fields = files.take_mistyped_fields();
            let mut seen = FxHashSet::default();
            fields.retain(|field| seen.insert((field.object.clone(), field.error.field.clone())));
            report.findings.extend(fields.iter().map(findings::mistyped));
            let is_judged = |folder: &Path| self.reads_folder(folder);
            report.findings.extend(releases::unjudged_releases(files, &self.roots, &is_judged));
        }
        fix::accept_annotated(source, report, policy).await;
        if self.inventory.is_some() {
            for finding in &mut report.findings {
                finding.units = vec![unit.id_for(finding)];
            }
        }
    }

    /// Whether a folder, given by its canonical path, is one that `-f` and `-R` lead to.
    fn reads_folder(&self, folder: &Path) -> bool {
        let given = self.options.paths.iter().filter(|path| manifest::is_folder(path));
        given
            .map(|path| paths::canonical(path))
            .any(|given| folder == given || (self.options.recursive && folder.starts_with(given)))
    }

    /// The findings on the files, kustomizations and charts that are broken or were not judged.
    pub(crate) fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// Keeps one of the findings and subjects that several units have alike.
    pub(crate) fn merge_repeats(&self, report: &mut Report) {
        if self.inventory.is_none() {
            return;
        }
        let mut merged: Vec<Finding> = Vec::new();
        let mut positions: FxHashMap<_, Vec<usize>> = FxHashMap::default();
        for finding in std::mem::take(&mut report.findings) {
            let namesakes = positions.entry((finding.id.name, finding.object.clone())).or_default();
            match namesakes.iter().find(|&&position| is_repeat(&merged[position], &finding)) {
                Some(&position) => merged[position].units.extend(finding.units),
                None => {
                    namesakes.push(merged.len());
                    merged.push(finding);
                }
            }
        }
        report.findings = merged;
        report.subjects.sort();
        report.subjects.dedup();
    }

    /// One report of those on the units. `reports` is not empty.
    fn join(&self, mut reports: Vec<UnitReport>, failures: Vec<Finding>) -> ResolvedReport {
        let is_shown = |report: &&UnitReport| report.applies;
        let mut shown: Vec<&UnitReport> = reports.iter().filter(is_shown).collect();
        if shown.is_empty() {
            shown.extend(reports.first());
        }
        let of_units: Vec<_> = shown
            .iter()
            .map(|unit| (unit.id.clone(), unit.resolved.report.detail.clone()))
            .collect();
        let has_several = of_units.len() > 1;

        let main = reports.iter().position(|report| report.applies).unwrap_or(0);
        let mut joined = reports.remove(main).resolved;
        for UnitReport { resolved, applies, .. } in reports {
            append(&mut joined.report, resolved.report, applies);
            joined.remediation.append(resolved.remediation);
        }
        let report = &mut joined.report;
        report.findings.extend(self.findings.iter().cloned().chain(failures));
        report.apply_allowances(&joined.policy);
        self.merge_repeats(report);

        let has_input_finding = report.findings.iter().any(|finding| finding.check.is_some());
        if has_several || has_input_finding {
            report.verdict = verdict(report);
        }
        if has_several || (has_input_finding && self.inventory.is_some()) {
            report.layout = Layout::ByCause;
        }
        if self.inventory.is_some() {
            report.detail =
                Rc::new(RepositoryDetail { inventory: self.inventory.clone(), of_units });
        }
        joined
    }
}

impl Unit {
    /// Resolves a report on this unit, with its findings at the files of the repository. `source` is
    /// the unit's own, or a copy of it.
    pub(crate) async fn resolve(
        &self,
        source: &Source,
        report: Report,
        policy: &FailurePolicy,
        connection: &Connection,
    ) -> Result<ResolvedReport, cluster::Error> {
        let mut resolved =
            ResolvedReport::new(source, report, policy.clone(), connection.clone()).await?;
        self.move_to_sources(&mut resolved.report.findings);
        for object_fix in resolved.remediation.iter_mut() {
            object_fix.patch_target = self.patch_target(&object_fix.target);
        }
        Ok(resolved)
    }
}

/// Adds the report on another unit. Its last words count only if the check `applies` to that unit.
fn append(report: &mut Report, other: Report, applies: bool) {
    report.findings.extend(other.findings);
    report.subjects.extend(other.subjects);
    if !applies {
        return;
    }
    for advice in other.epilogue {
        if !report.epilogue.contains(&advice) {
            report.epilogue.push(advice);
        }
    }
}

/// Whether two findings of one id and object say the same of the same lines.
fn is_repeat(finding: &Finding, other: &Finding) -> bool {
    let is_same_unit = finding.units.last().is_some_and(|unit| other.units.contains(unit));
    !is_same_unit
        && finding.context == other.context
        && finding.severity == other.severity
        && finding.message == other.message
        && finding.location == other.location
        && finding.fields == other.fields
        && finding.fixes == other.fixes
}

/// The first line of a report that no one unit's verdict is true of.
fn verdict(report: &Report) -> Conclusion {
    let ok = if report.count(Severity::Unknown) > 0 {
        "No error was found, but not everything could be checked."
    } else if report.count(Severity::Warning) > 0 {
        "No error was found, but something needs attention."
    } else {
        "No fault was found."
    };
    let failed = if report.count(Severity::Error) > 0 {
        "The check fails."
    } else {
        "The check fails, as --strict counts warnings and unknowns."
    };
    Conclusion { ok: ok.into(), failed: failed.into() }
}

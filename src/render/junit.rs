//! The report of `-o junit`. A test case fails if its finding fails the run.

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use rustc_hash::FxHashSet;

use super::{escape_controls, text};
use crate::fix::ResolvedReport;
use crate::k8s::ObjectRef;
use crate::report::{Finding, Severity};

pub(crate) fn report(resolved: &ResolvedReport) -> String {
    let report = &resolved.report;
    let mut suite = TestSuite::new(report.command);
    suite.add_test_cases(report.findings.iter().map(|finding| case_of_finding(resolved, finding)));
    suite.add_test_cases(
        passed_subjects(resolved)
            .into_iter()
            .map(|subject| case(report.command, &subject.to_string(), TestCaseStatus::success())),
    );
    // CI systems take a file with no test case for a broken one.
    if suite.test_cases.is_empty() || (report.unfinished && suite.failures == 0) {
        let status = match (report.unfinished, &report.not_applicable) {
            (true, _) => TestCaseStatus::non_success(NonSuccessKind::Failure),
            (false, Some(_)) => TestCaseStatus::skipped(),
            (false, None) => TestCaseStatus::success(),
        };
        suite.add_test_case(case(report.command, resolved.verdict(), status));
    }
    let mut all = quick_junit::Report::new("kubectl-safeops");
    all.add_test_suite(suite);
    all.to_string().unwrap_or_default()
}

/// XML cannot hold the two noncharacters at the end of the first plane, even escaped.
fn for_xml(text: &str) -> String {
    escape_controls(text, &['\n']).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn case(class: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(for_xml(name), status);
    case.set_classname(class);
    case
}

fn case_of_finding(resolved: &ResolvedReport, finding: &Finding) -> TestCase {
    let mut status = match finding.severity {
        _ if resolved.policy.fails(finding) => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Severity::Unknown => TestCaseStatus::skipped(),
        _ => TestCaseStatus::success(),
    };
    let id = finding.id.name;
    let explanation = for_xml(&text::explanation(resolved, finding));
    status.set_type(finding.severity.name());
    status.set_message(explanation.lines().next().unwrap_or_default());
    status.set_description(&explanation);

    let is_pass = matches!(status, TestCaseStatus::Success { .. });
    let title = finding.title();
    let name = if title.is_empty() { id.into() } else { format!("{title} [{id}]") };
    let mut case = case(id, &name, status);
    if is_pass {
        case.set_system_out(format!("{}: {explanation}", finding.severity.name()));
    }
    if let Some(location) = &finding.location {
        case.extra.insert("file".into(), for_xml(&location.file).into());
        case.extra.insert("line".into(), location.line.to_string().into());
    }
    case
}

/// The subjects that no finding concerns. A failure or an unknown that names no subject may concern
/// any, and then there are none.
fn passed_subjects(resolved: &ResolvedReport) -> Vec<&ObjectRef> {
    let report = &resolved.report;
    if report.unfinished {
        return Vec::new();
    }
    let subjects: FxHashSet<_> = report.subjects.iter().collect();
    let mut concerned = FxHashSet::default();
    for finding in &report.findings {
        let mut named = finding.object.iter().chain(&finding.related);
        concerned.extend(named.clone());
        let rules_out_a_pass =
            resolved.policy.fails(finding) || finding.severity == Severity::Unknown;
        if rules_out_a_pass && !named.any(|object| subjects.contains(object)) {
            return Vec::new();
        }
    }
    report.subjects.iter().filter(|subject| !concerned.contains(subject)).collect()
}

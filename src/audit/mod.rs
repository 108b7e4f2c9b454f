//! `audit`: every check on some manifests, a cluster or a fleet, as one report. It holds no rule.

mod baseline;
mod checks;
mod error;
pub mod ids;
mod options;
mod summary;

use std::sync::Arc;

use futures::StreamExt;

use crate::cluster::{Client, Source};
use crate::fix::{self, Remediation, ResolvedReport};
use crate::k8s::{ObjectRef, Str};
use crate::report::{Command, Finding, Layout, Report, Severity};
pub use baseline::{Baseline, Error as BaselineError};
use checks::Run;
pub use error::Error;
pub use options::{Check, Options};
use summary::{Audited, Summary};

const COMMAND: &str = "audit";

/// Each holds a cluster's objects in memory while it is judged.
const CONTEXTS_AT_ONCE: usize = 32;

/// One context's findings, with the objects that their fixes change.
struct Part {
    audited: Audited,
    findings: Vec<Finding>,
    subjects: Vec<ObjectRef>,
    remediation: Remediation,
}

pub async fn check(source: &Source, options: &Options) -> Result<ResolvedReport, Error> {
    let mut resolved = join(vec![part(source, None, options).await?], options);
    resolved.report.context = source.server.as_ref().and_then(Client::context).map(Str::from);
    Ok(resolved)
}

/// A context that cannot be opened or judged is an error finding. Each has a thread, so that the
/// work on a large cluster lets no request to another time out.
pub async fn fleet<Open>(
    contexts: &[Str],
    opener: impl Fn(&Str) -> Open,
    options: Arc<Options>,
) -> ResolvedReport
where
    Open: AsyncFnOnce() -> Result<Source, Error> + Send + 'static,
{
    let of_context = async |context: &Str| {
        let (open, name, shared) = (opener(context), context.clone(), options.clone());
        let work = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let part = runtime.block_on(async { part(&open().await?, Some(&name), &shared).await });
            runtime.shutdown_background();
            part
        };
        let done = tokio::task::spawn_blocking(work).await.map_err(std::io::Error::from);
        done.unwrap_or_else(|error| Err(error.into()))
            .unwrap_or_else(|error| failure(context, &error))
    };
    let parts = futures::stream::iter(contexts).map(of_context).buffer_unordered(CONTEXTS_AT_ONCE);
    let mut parts: Vec<Part> = parts.collect().await;
    parts.sort_by(|a, b| a.audited.context.cmp(&b.audited.context));
    join(parts, &options)
}

async fn part(source: &Source, context: Option<&Str>, options: &Options) -> Result<Part, Error> {
    let namespace = options.namespace.as_deref();
    let listing_once = source.server.as_ref().map(|server| Source {
        files: source.files.clone(),
        server: Some(server.listing_once(namespace)),
    });
    let source = listing_once.as_ref().unwrap_or(source);
    let mut runs = checks::run(source, context.is_some(), options).await?;

    let mut report = collect(&mut runs, context);
    fix::accept_annotated(source, &mut report, &options.policy).await;
    let in_use = source.server.as_ref().and_then(Client::context);
    let known = options.baseline.remove_known(&mut report, in_use, &options.policy);
    let audited = Audited { context: context.cloned(), runs, known, is_reached: true };
    let (policy, connection) = (options.policy.clone(), options.connection.clone());
    let ResolvedReport { report, remediation, .. } =
        ResolvedReport::new(source, report, policy, connection).await?;
    Ok(Part { audited, findings: report.findings, subjects: report.subjects, remediation })
}

/// No baseline hides this finding, as nothing is known of the cluster.
fn failure(context: &Str, error: &Error) -> Part {
    let message = format!("It could not be audited: {error}");
    let mut finding = Finding::new(ids::CONTEXT_UNREACHABLE, Severity::Error, message);
    finding.hint = error.hint();
    finding.context = Some(context.clone());
    let runs = Check::ALL.map(|check| Run::skipped(check, "The context could not be audited."));
    let audited =
        Audited { context: Some(context.clone()), runs: runs.into(), known: 0, is_reached: false };
    Part {
        audited,
        findings: vec![finding],
        subjects: Vec::new(),
        remediation: Remediation::default(),
    }
}

fn collect(runs: &mut [Run], context: Option<&Str>) -> Report {
    let mut report = Report::new(COMMAND, "", "");
    for run in runs {
        run.findings.iter_mut().for_each(|finding| place(finding, run.check, context));
        report.findings.append(&mut run.findings);
        // A subject names no context.
        report.subjects.extend(run.subjects.drain(..).filter(|_| context.is_none()));
    }
    report.subjects.sort();
    report.subjects.dedup();
    report
}

/// Says where a finding comes from, and aims its commands at that context.
fn place(finding: &mut Finding, check: Check, context: Option<&Str>) {
    (finding.check, finding.context) = (Some(check.name()), context.cloned());
    let flag = context.map(|name| format!("--context={name}"));
    for command in finding.commands.iter_mut().filter(|it| !matches!(it, Command::Rerun(_))) {
        *command = command.clone().args(&flag);
    }
    finding.consequences.iter_mut().for_each(|it| place(it, check, context));
}

fn join(parts: Vec<Part>, options: &Options) -> ResolvedReport {
    let mut report = Report { layout: Layout::ByCause, ..Report::new(COMMAND, "", "") };
    let (mut all, mut remediation) = (Vec::new(), Remediation::default());
    for part in parts {
        report.findings.extend(part.findings);
        report.subjects.extend(part.subjects);
        remediation.append(part.remediation);
        all.push(part.audited);
    }
    report.apply_allowances(&options.policy);
    let summary = Summary::new(all, &report.findings);
    report.verdict = summary.verdict();
    report.checks = summary.checks();
    report.nodes = summary.nodes();
    report.epilogue = summary.epilogue();
    report.not_applicable = summary.ran_nothing().then(|| report.verdict.ok.clone());
    let (policy, connection) = (options.policy.clone(), options.connection.clone());
    ResolvedReport { report: report.with_detail(summary), remediation, policy, connection }
}

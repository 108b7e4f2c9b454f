//! `audit`: every check on a repository, a cluster or a fleet, as one report. It holds no rule.

mod baseline;
mod checks;
mod context;
mod error;
pub(crate) mod ids;
mod left_out;
mod options;
mod outcome;
mod summary;

use std::sync::Arc;

use crate::cluster::{Client, Source};
use crate::concurrent::join_limited;
use crate::fix::{Remediation, ResolvedReport};
use crate::k8s::Str;
use crate::report::{Layout, Report};
use crate::repository::Repository;
pub(crate) use baseline::{Baseline, Error as BaselineError};
use context::ContextAudit;
pub(crate) use error::Error;
pub(crate) use options::{Check, Options};
use summary::Summary;

const COMMAND: &str = "audit";

/// How many contexts are audited at a time. Each holds its cluster's objects in memory meanwhile.
const CONTEXTS_AT_ONCE: usize = 32;

/// Audits files, one cluster, or files laid over a cluster.
pub(crate) async fn check(
    repository: &Repository,
    options: &Options,
) -> Result<ResolvedReport, Error> {
    let audit = ContextAudit::run(repository, None, options).await?;
    let mut resolved = join(vec![audit], repository, options);
    let server = repository.units().first().and_then(|unit| unit.source.server.as_ref());
    resolved.report.context = server.and_then(Client::context).map(Str::from);
    Ok(resolved)
}

/// Audits several contexts. `opener` gives the function that opens one, with the objects of
/// `repository` laid over it. A context that cannot be opened or judged is an error finding.
pub(crate) async fn fleet<Open>(
    contexts: &[Str],
    repository: &Repository,
    opener: impl Fn(&Str) -> Open,
    options: Arc<Options>,
) -> ResolvedReport
where
    Open: AsyncFnOnce() -> Result<Source, Error> + Send + 'static,
{
    let audit_one = async |context: &Str| {
        let outcome = audit_on_own_thread(context.clone(), opener(context), options.clone()).await;
        outcome.unwrap_or_else(|error| ContextAudit::unreachable(context, &error))
    };
    let mut audits = join_limited(CONTEXTS_AT_ONCE, contexts.iter().map(audit_one)).await;
    audits.sort_by(|one, other| one.outcome.context.cmp(&other.outcome.context));
    join(audits, repository, &options)
}

/// Each context has a thread, so that the work on a large cluster lets no request to another time out.
async fn audit_on_own_thread(
    context: Str,
    open: impl AsyncFnOnce() -> Result<Source, Error> + Send + 'static,
    options: Arc<Options>,
) -> Result<ContextAudit, Error> {
    let work = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let audit = runtime.block_on(async {
            let repository = Repository::of_source(open().await?);
            ContextAudit::run(&repository, Some(&context), &options).await
        });
        runtime.shutdown_background();
        audit
    };
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::from)?
}

/// One report of the contexts' findings and of those on the repository's files.
fn join(audits: Vec<ContextAudit>, repository: &Repository, options: &Options) -> ResolvedReport {
    let mut report = Report { layout: Layout::ByCause, ..Report::new(COMMAND, "", "") };
    report.findings.extend_from_slice(repository.findings());
    let mut outcomes = Vec::new();
    let mut remediations = Vec::new();
    for audit in audits {
        report.findings.extend(audit.findings);
        report.subjects.extend(audit.subjects);
        remediations.extend(audit.remediations);
        outcomes.push(audit.outcome);
    }
    let mut remediation = Remediation::default();
    for of_unit in remediations {
        remediation.append(of_unit);
    }
    report.apply_allowances(&options.policy);
    repository.merge_repeats(&mut report);

    let summary = Summary::new(outcomes, repository.inventory().cloned(), &report.findings);
    report.verdict = summary.verdict();
    report.checks = summary.checks();
    report.nodes = summary.nodes();
    report.epilogue.extend(summary.limits());
    if summary.ran_nothing() {
        report.not_applicable = Some(report.verdict.ok.clone());
    }
    ResolvedReport {
        report: report.with_detail(summary),
        remediation,
        policy: options.policy.clone(),
        connection: options.connection.clone(),
    }
}

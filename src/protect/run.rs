//! A run that is meant: check it, ask, and protect the workloads until it ends.

use std::cell::RefCell;

use futures::FutureExt;
use tokio::time::Instant;

use super::check::{self, Checked};
use super::driver::Driver;
use super::error::Error;
use super::events::Observer;
use super::machine::{Machine, Settings};
use super::options::Options;
use super::record::{self, RunRecord};
use super::{cluster, rights, view};
use crate::cluster::{Client, Source};
use crate::drain::new_run;
use crate::k8s::Str;
use crate::report::{Exit, Finding, Report};
use crate::subprocess::run_folder::{self, RunFolder};

/// Whoever decides whether the run goes ahead.
pub(crate) trait Prompt {
    type Error: From<Error>;

    /// Shows the report of a check that lets the run start, and asks whether to protect these nodes.
    async fn confirm(&self, report: &Report, nodes: &[Str]) -> Result<bool, Self::Error>;
    /// Called just before the first write. The future ends when the run is to wind down.
    fn interrupted(&self) -> impl Future<Output = ()>;
}

/// How a run ended.
pub(crate) enum Ending {
    /// The check found an error.
    Refused(Report),
    Declined(Report),
    Finished {
        report: Report,
        /// What the check found, and has been shown.
        foreseen: Vec<Finding>,
        is_interrupted: bool,
    },
}

/// Keeps the workloads on the watched nodes up until the command has ended and the time of `--until`
/// has come, or until a signal.
pub(crate) async fn protect<P: Prompt>(
    source: &Source,
    client: &Client,
    options: &Options,
    prompt: &P,
    observer: &impl Observer,
) -> Result<Ending, P::Error> {
    check::find_program(options)?;
    if let Some(forbidden) = rights::check(client, &options.policy).await.map_err(Error::from)? {
        return Ok(Ending::Refused(view::not_started(view::forbidden(forbidden))));
    }
    let client = cluster::caching_client(client);
    let cached = Source { files: None, server: Some(client.clone()) };
    let run = Run { cached: &cached, uncached: source, client: &client, options };
    client.while_cache_is_current(Box::pin(run.check_and_protect(prompt, observer))).await
}

struct Run<'r> {
    cached: &'r Source,
    uncached: &'r Source,
    client: &'r Client,
    options: &'r Options,
}

impl Run<'_> {
    async fn check_and_protect<P: Prompt>(
        &self,
        prompt: &P,
        observer: &impl Observer,
    ) -> Result<Ending, P::Error> {
        let checked = check::check_nodes(self.cached, self.options).await?;
        if checked.report.exit(&self.options.policy) != Exit::Ok {
            return Ok(Ending::Refused(view::not_started(checked.report)));
        }
        if !prompt.confirm(&checked.report, &checked.nodes).await? {
            return Ok(Ending::Declined(Report { unfinished: true, ..checked.report }));
        }
        Ok(self.protect(checked, prompt.interrupted(), observer).await?)
    }

    async fn protect(
        &self,
        checked: Checked,
        interrupt: impl Future<Output = ()>,
        observer: &impl Observer,
    ) -> Result<Ending, Error> {
        let Self { cached, uncached, client, options } = *self;
        let record = RunRecord {
            run: new_run(),
            pool: record::pool_digest(&options.targets),
            left_alone: checked.left_alone,
        };
        let mut folder = None;
        if options.command.is_some() {
            let created = RunFolder::create(&record.run, client.kubeconfig());
            folder = Some(created.map_err(Error::RunFolder)?);
        }
        let settings = Settings {
            record: record.clone(),
            ready_timeout: options.ready_timeout,
            policy: options.policy.clone(),
        };
        let driver = Driver {
            source: cached,
            uncached,
            client,
            options,
            record: &record,
            folder: folder.as_ref(),
            dry_runs: RefCell::new(checked.dry_runs),
            has_node_claims: checked.has_node_claims,
            observer,
        };
        let interrupt = interrupt.shared();
        let machine = Machine::new(settings, Instant::now());
        let (outcome, command) = driver.drive(machine, interrupt.clone()).await;
        run_folder::remove(&record.run);

        let is_command_skipped = options.command.is_some() && command.is_none();
        let mut report = view::outcome(outcome, command);
        report.unfinished |= is_command_skipped;
        Ok(Ending::Finished {
            report,
            foreseen: checked.report.findings,
            is_interrupted: interrupt.now_or_never().is_some(),
        })
    }
}

//! `--apply`: show the remediation, dry-run it, confirm, apply it, and check again.

mod error;
mod managed_fields;
mod object_write;
mod rollout;

use std::time::Duration;

use super::{Answer, Observer, Prompt, Remediation, ResolvedReport};
use crate::cluster::{Client, Source};
use crate::report::{Exit, Sequence};
use crate::words;
pub(crate) use error::Error;
use object_write::Write;

/// In milliseconds. Authorizers and controllers hear of a change a moment after it is stored.
const PAUSES_BEFORE_RECHECK: [u64; 3] = [200, 800, 2000];

/// The flags that `--apply` follows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    /// `--yes`: nothing is asked.
    pub is_confirmed: bool,
    /// Zero is no limit.
    pub rollout_timeout: Duration,
}

/// How `--apply` ended, if it did not fail.
pub(crate) enum Outcome {
    NothingToApply(ResolvedReport),
    Declined(ResolvedReport),
    Interrupted,
    /// Holds the report of the check that followed.
    Applied(ResolvedReport),
}

/// Applies the fixes of the report that `check` makes of `source`.
pub(crate) async fn run<E: From<Error>>(
    source: &Source,
    server: &Client,
    options: Options,
    ui: &(impl Observer + Prompt),
    check: impl AsyncFn(&Source) -> Result<ResolvedReport, E>,
) -> Result<Outcome, E> {
    let resolved = check(source).await?;
    let writes = plan(server, &resolved.remediation).await?;
    if writes.is_empty() {
        return Ok(Outcome::NothingToApply(resolved));
    }
    ui.findings(&resolved);
    for write in &writes {
        ui.diff(&write.diff());
    }
    dry_run(server, &writes).await?;
    let changes = words::count(writes.len(), "change");
    ui.step(&format!("\nThe server accepts the {changes} in a dry run."));
    if !options.is_confirmed {
        match ui.confirm(&format!("Apply to {}?", server.address())).await {
            Answer::Yes => {}
            Answer::No => return Ok(Outcome::Declined(resolved)),
            Answer::Interrupted => return Ok(Outcome::Interrupted),
        }
    }
    send(server, &writes, options, ui).await?;
    ui.step("Checking again.\n");
    recheck(&source_after(source, &writes), check).await.map(Outcome::Applied)
}

async fn plan(server: &Client, remediation: &Remediation) -> Result<Vec<Write>, Error> {
    let mut writes = Vec::new();
    for object_fix in remediation.in_order() {
        writes.extend(Write::plan(server, object_fix).await?);
    }
    Ok(writes)
}

async fn dry_run(server: &Client, writes: &[Write]) -> Result<(), Error> {
    for write in writes {
        match write.dry_run(server).await {
            // The server looks up a binding's role, which a dry run has not created.
            Err(error)
                if error.code() == Some(404) && writes.iter().any(|role| write.binds(role)) => {}
            Err(error) => return Err(Error::DryRun(write.target.clone(), error.into())),
            Ok(()) => {}
        }
    }
    Ok(())
}

async fn send(
    server: &Client,
    writes: &[Write],
    options: Options,
    ui: &impl Observer,
) -> Result<(), Error> {
    let partway = |cause: Error, done: usize| {
        let mut applied: Vec<_> = writes.iter().map(|write| write.target.clone()).collect();
        Error::Partway { cause: cause.into(), left: applied.split_off(done), applied }
    };
    for (done, write) in writes.iter().enumerate() {
        let target = &write.target;
        let written = write.send(server).await.map_err(|error| partway(error, done))?;
        ui.step(&format!("{target} {}", write.outcome()));
        if let Err(error) = write.return_fields(server, written).await {
            ui.warning(&format!(
                "the changed fields of {target} could not be given back to their manager, whose \
                 next server-side apply may need --force-conflicts: {error}"
            ));
        }
        if write.sequence == Sequence::RollOutFirst {
            ui.step(&format!("Waiting until the old pods of {target} are gone."));
            let waited = rollout::wait(server, write, options.rollout_timeout).await;
            waited.map_err(|error| partway(error, done + 1))?;
        }
    }
    Ok(())
}

/// The source with the corrected objects laid over its files. Otherwise the files would hide what
/// was just corrected on the server.
fn source_after(source: &Source, writes: &[Write]) -> Source {
    let in_files =
        |write: &&Write| source.is_from_file(&write.kind, write.namespace(), &write.target.name);
    let corrected = writes.iter().filter(in_files).map(|write| write.printed.clone());
    Source {
        files: source.files.clone().map(|files| files.with(corrected)),
        server: source.server.clone(),
    }
}

/// Checks until the report is clean, or the pauses are used up.
async fn recheck<E>(
    source: &Source,
    check: impl AsyncFn(&Source) -> Result<ResolvedReport, E>,
) -> Result<ResolvedReport, E> {
    let mut pauses = PAUSES_BEFORE_RECHECK.into_iter().map(Duration::from_millis);
    loop {
        tokio::time::sleep(pauses.next().unwrap_or_default()).await;
        let resolved = check(source).await?;
        let is_cured = !resolved.remediation.has_objects() && resolved.exit() == Exit::Ok;
        if is_cured || pauses.len() == 0 {
            return Ok(resolved);
        }
    }
}

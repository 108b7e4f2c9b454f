//! The use case of `--dry-run` and `-f`, which plans a roll and reports what would block it.

use super::command::Host;
use super::error::Error;
use super::options::Options;
use super::pool::Pool;
use super::{plan, view};
use crate::cluster::Source;
use crate::report::Report;

/// Judges the roll that the options describe. Nothing is written, and no command is run.
pub(crate) async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    let pool = Pool::read(source, options).await?;
    if source.server.is_some() {
        require_programs(&pool, options)?;
    }
    let plan = plan::make(source, &pool, options).await?;
    Ok(view::plan_report(&pool, options, plan))
}

/// Fails if this machine lacks the program of the command, or that of `--check`.
pub(super) fn require_programs(pool: &Pool, options: &Options) -> Result<(), Error> {
    if let Some(command) = &options.command
        && !pool.nodes_to_come().all(|node| command.exists_for(&node.host()))
    {
        return Err(Error::NoProgram(command.program().into()));
    }
    match &options.check {
        Some(check) if !check.exists_for(&Host::default()) => {
            Err(Error::NoProgram(check.program().into()))
        }
        _ => Ok(()),
    }
}

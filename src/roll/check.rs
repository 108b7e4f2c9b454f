//! `--dry-run` and `-f`.

use super::command::Host;
use super::error::Error;
use super::options::Options;
use super::pool::Pool;
use super::{plan, view};
use crate::cluster::Source;
use crate::report::Report;

/// Judges the roll that the options describe. Nothing is written, and no command is run.
pub async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    let pool = Pool::read(source, options).await?;
    if source.server.is_some() {
        find_programs(&pool, options)?;
    }
    Ok(view::plan(&pool, options, plan::make(source, &pool, options).await?))
}

pub(super) fn find_programs(pool: &Pool, options: &Options) -> Result<(), Error> {
    if let Some(command) = &options.command
        && !pool.to_come().all(|node| command.exists_for(&node.host()))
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

//! `drain`: picks the use case, and shows how it ended.

mod args;
pub mod event_printer;
pub mod flags;
mod prompt;
pub mod use_case;

use std::cell::RefCell;

use super::global::Output;
use super::{Error, Session};
use crate::cluster::{Client, Source};
use crate::drain::events::Observer;
use crate::drain::options::{DryRun, Mode, Options};
use crate::drain::run::{self, Ending};
use crate::drain::snapshot::gather;
use crate::drain::view::outcome::{self, NextCommands};
use crate::drain::{self, preflight, undo};
use crate::report::{Command, Exit, Report};
pub use args::Args;
use event_printer::EventPrinter;
use prompt::TerminalPrompt;
use use_case::UseCase;

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let (global, options) = (&session.global, args.options(&session.policy));
    let use_case = UseCase::of(global, &options, args.undo)?;
    if args.all && use_case != UseCase::Check {
        return Err(
            Error::new("--all only judges nodes, and never drains them").hint("Add --dry-run.")
        );
    }
    if options.surge == Some(true) && (options.out_of_service || options.mode == Mode::BestEffort) {
        let error = Error::new(
            "--surge waits for replacements, so it does not go with --best-effort or --out-of-service",
        );
        return Err(error.hint("Leave one of them out."));
    }
    let writes = use_case == UseCase::Act;
    if options.out_of_service && writes && !global.yes && !session.ui.is_interactive() {
        let error = Error::new(
            "--out-of-service corrupts the volumes of a machine that still runs, and there is no terminal to ask",
        );
        return Err(error.hint("If the machine is off, add --yes."));
    }
    let mut source = session.source().await?;
    if let Some(client) = &mut source.server {
        client.page_size = args.flags.chunk_size;
    }
    match &source.server {
        Some(client) if args.undo => undo(&options, session, &source, client).await,
        Some(client) if writes => drain(&options, session, &source, client).await,
        _ => check(&options, session, &source).await,
    }
}

async fn check(options: &Options, session: &Session, source: &Source) -> Result<Exit, Error> {
    let events = RefCell::default();
    let check = async |source: &Source| {
        let (report, steps) = preflight::dry_run(source, options).await?;
        events.replace(steps);
        Ok(report)
    };
    let exit = session.conclude(source, check).await?;
    if exit == Exit::Ok && options.dry_run != DryRun::None && session.global.output == Output::Text
    {
        let mut printer = EventPrinter::new(session, options);
        events.take().iter().for_each(|event| printer.event(event));
    }
    Ok(exit)
}

async fn drain(
    options: &Options,
    session: &Session,
    source: &Source,
    client: &Client,
) -> Result<Exit, Error> {
    let (prompt, mut printer) =
        (TerminalPrompt { session, source }, EventPrinter::new(session, options));
    let is_for_program = session.global.output != Output::Text;
    let (check, outcome, surge) =
        match run::drain(source, client, options, &prompt, &mut printer).await? {
            Ending::Executed { check, outcome, surge } => (check, outcome, surge),
            Ending::Refused(report) => return session.show(source, report).await,
            Ending::Declined(report) => {
                session.ui.status("Nothing was changed.");
                let report = Report { unfinished: true, ..report };
                return if is_for_program {
                    session.show(source, report).await
                } else {
                    Ok(Exit::Failed)
                };
            }
        };
    let interrupted = outcome.interrupted;
    let next_commands = NextCommands {
        resume: Command::rerun((surge != options.surge).then_some("--surge")),
        undo: Command::safeops(["drain"]).args(options.targets.words()).arg("--undo"),
    };
    let report = outcome::report(outcome, next_commands);
    let exit = if is_for_program {
        session.show(source, outcome::with_check(report, check)).await?
    } else if report.unfinished || !report.findings.is_empty() {
        session.ui.result("");
        session.show(source, report).await?
    } else {
        Exit::Ok
    };
    Ok(if interrupted && exit != Exit::Ok { Exit::Interrupted } else { exit })
}

async fn undo(
    options: &Options,
    session: &Session,
    source: &Source,
    client: &Client,
) -> Result<Exit, Error> {
    let report =
        undo::undo(source, client, options, &mut EventPrinter::new(session, options)).await?;
    if !report.findings.is_empty() || session.global.output != Output::Text {
        session.show(source, report).await
    } else {
        Ok(Exit::Ok)
    }
}

impl From<drain::Error> for Error {
    fn from(error: drain::Error) -> Self {
        if let drain::Error::Gather(gather::Error::Source(error)) = error {
            return error.into();
        }
        let advice = error.advice();
        advice.commands.into_iter().fold(Self::new(error).hint(advice.text), Self::command)
    }
}

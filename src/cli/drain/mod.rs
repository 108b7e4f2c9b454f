//! `drain`: picks the use case, and shows how it ended.

mod args;
pub(crate) mod event_printer;
pub(crate) mod flags;
mod prompt;
pub(crate) mod use_case;

use std::cell::RefCell;

use super::global::Output;
use super::{Error, Session};
use crate::cluster::{Client, Source};
use crate::drain::{self, DryRun, Ending, GatherError, Mode, NextCommands, Observer, Options};
use crate::report::{Command, Exit, Report};
pub(crate) use args::Args;
use event_printer::EventPrinter;
use prompt::TerminalPrompt;
use use_case::UseCase;

pub(crate) async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let options = args.options(&session.policy);
    let use_case = UseCase::choose(&session.global, options.dry_run, args.undo)?;
    refuse_unusable_flags(&args, &options, use_case, session)?;
    let mut source = session.source().await?;
    if let Some(client) = &mut source.server {
        client.page_size = args.flags.chunk_size;
    }
    match (&source.server, use_case) {
        (Some(client), UseCase::Undo) => undo(&options, session, &source, client).await,
        (Some(client), UseCase::Act) => drain(&options, session, &source, client).await,
        _ => check(&options, session, &source).await,
    }
}

/// Refuses the flags that contradict each other, or that need a confirmation which nobody can give.
fn refuse_unusable_flags(
    args: &Args,
    options: &Options,
    use_case: UseCase,
    session: &Session,
) -> Result<(), Error> {
    if args.all && use_case != UseCase::Check {
        let message = "--all only judges nodes, and never drains them";
        return Err(Error::new(message).hint("Add --dry-run."));
    }
    if options.surge == Some(true) && (options.out_of_service || options.mode == Mode::BestEffort) {
        let message = "--surge waits for replacements, so it does not go with --best-effort or \
            --out-of-service";
        return Err(Error::new(message).hint("Leave one of them out."));
    }
    let can_confirm = session.global.yes || session.ui.is_interactive();
    if options.out_of_service && use_case == UseCase::Act && !can_confirm {
        let message = "--out-of-service corrupts the volumes of a machine that still runs, and \
            there is no terminal to ask";
        return Err(Error::new(message).hint("If the machine is off, add --yes."));
    }
    Ok(())
}

/// Shows the report of the check. A `--dry-run` that passes then prints the lines that the drain would.
async fn check(options: &Options, session: &Session, source: &Source) -> Result<Exit, Error> {
    // With `--apply` the check runs twice, and the events of the last run are the ones to print.
    let last_events = RefCell::default();
    let check = async |source: &Source| {
        let (report, events) = drain::dry_run(source, options).await?;
        last_events.replace(events);
        Ok(report)
    };
    let exit = session.conclude(source, check).await?;
    if exit == Exit::Ok && options.dry_run != DryRun::None && session.global.output == Output::Text
    {
        let mut printer = EventPrinter::new(session, options);
        for event in &last_events.take() {
            printer.event(event);
        }
    }
    Ok(exit)
}

async fn drain(
    options: &Options,
    session: &Session,
    source: &Source,
    client: &Client,
) -> Result<Exit, Error> {
    let prompt = TerminalPrompt { session, source };
    let mut printer = EventPrinter::new(session, options);
    match drain::drain(source, client, options, &prompt, &mut printer).await? {
        Ending::Refused(report) => session.show(source, report).await,
        Ending::Declined(report) => {
            session.ui.status("Nothing was changed.");
            // As text, the report was shown before the question.
            if session.global.output == Output::Text {
                return Ok(Exit::Failed);
            }
            session.show(source, Report { unfinished: true, ..report }).await
        }
        Ending::Executed { check, outcome, surge } => {
            let was_interrupted = outcome.interrupted;
            let flag_chosen_at_prompt = if surge == options.surge { None } else { Some("--surge") };
            let next_commands = NextCommands {
                resume: Command::rerun(flag_chosen_at_prompt),
                undo: Command::safeops(["drain"]).args(options.targets.words()).arg("--undo"),
            };
            let report = drain::outcome_report(outcome, next_commands);
            let exit = show_outcome(report, check, session, source).await?;
            Ok(if was_interrupted && exit != Exit::Ok { Exit::Interrupted } else { exit })
        }
    }
}

/// A program gets the outcome and the check in one report. A user has seen the check and each step
/// already, and gets a report only if there is more to say.
async fn show_outcome(
    report: Report,
    check: Report,
    session: &Session,
    source: &Source,
) -> Result<Exit, Error> {
    if session.global.output != Output::Text {
        session.show(source, drain::outcome_with_check(report, check)).await
    } else if report.unfinished || !report.findings.is_empty() {
        session.ui.result("");
        session.show(source, report).await
    } else {
        Ok(Exit::Ok)
    }
}

async fn undo(
    options: &Options,
    session: &Session,
    source: &Source,
    client: &Client,
) -> Result<Exit, Error> {
    let report =
        drain::undo(source, client, options, &mut EventPrinter::new(session, options)).await?;
    if !report.findings.is_empty() || session.global.output != Output::Text {
        session.show(source, report).await
    } else {
        Ok(Exit::Ok)
    }
}

impl From<drain::Error> for Error {
    fn from(error: drain::Error) -> Self {
        if let drain::Error::Gather(GatherError::Source(error)) = error {
            return error.into();
        }
        let advice = error.advice();
        advice.commands.into_iter().fold(Self::new(error).hint(advice.text), Self::command)
    }
}

//! `roll`: picks the use case, and shows how it ended.

mod args;
mod event_printer;
mod guards;

use super::drain::use_case::UseCase;
use super::global::Output;
use super::{Error, Session};
use crate::cluster::{Client, Source};
use crate::k8s::Str;
use crate::report::{Exit, Report};
use crate::roll::{self, Ending, Options, Prompt};
use crate::subprocess::process_group::ProcessGroups;
use crate::ui::Stream;
use crate::words;
pub(crate) use args::Args;
use event_printer::EventPrinter;

/// Runs the subcommand, and returns its exit status.
pub(crate) async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let options = args.options(&session.policy)?;
    let use_case = UseCase::choose(&session.global, options.drain.dry_run, args.undo)?;
    guards::check_line(&args, &options, use_case, &session.global)?;
    let mut source = session.source().await?;
    if let Some(client) = &mut source.server {
        client.page_size = args.flags.chunk_size;
    }
    let pool = &options.drain.targets;
    match (&source.server, use_case) {
        _ if args.status || (args.stop && use_case == UseCase::Check) => {
            let report = roll::status(&source, args.has_pool().then_some(pool)).await?;
            session.show(&source, report).await
        }
        (Some(client), _) if args.stop => {
            session.show(&source, roll::stop(&source, client, pool).await?).await
        }
        (Some(client), UseCase::Act) => carry_out(&options, session, &source, client).await,
        (Some(client), UseCase::Undo) => {
            let mut printer =
                super::drain::event_printer::EventPrinter::new(session, &options.drain);
            let show_wait = |text: &str| session.ui.status(text);
            let report = roll::undo(&source, client, &options, &mut printer, &show_wait).await?;
            session.show(&source, report).await
        }
        _ => {
            session.conclude(&source, async |source| Ok(roll::check(source, &options).await?)).await
        }
    }
}

/// Carries a real roll out, and shows its report.
async fn carry_out(
    options: &Options,
    session: &Session,
    source: &Source,
    client: &Client,
) -> Result<Exit, Error> {
    let prompt = TerminalPrompt { session, source, client, options };
    let printer = EventPrinter::new(session);
    let is_for_program = session.global.output != Output::Text;
    match roll::roll(source, client, options, &prompt, &printer).await? {
        Ending::Refused(report) => session.show(source, report).await,
        Ending::Declined(report) => {
            session.ui.status("Nothing was changed.");
            if is_for_program { session.show(source, report).await } else { Ok(Exit::Failed) }
        }
        Ending::Executed { mut report, foreseen, is_interrupted } => {
            if is_for_program {
                // A person has seen the plan's findings already, but a program reads only this report.
                report.findings.extend(foreseen);
            } else {
                session.ui.result("");
            }
            let exit = session.show(source, report).await?;
            Ok(if is_interrupted { Exit::Interrupted } else { exit })
        }
    }
}

/// Shows a roll's plan on stderr, and asks on a terminal whether to go ahead.
struct TerminalPrompt<'a> {
    session: &'a Session,
    source: &'a Source,
    client: &'a Client,
    options: &'a Options,
}

impl Prompt for TerminalPrompt<'_> {
    type Error = Error;

    async fn show_plan(&self, report: &Report) -> Result<(), Error> {
        self.session.preview(self.source, report.clone(), Stream::Stderr).await?;
        self.session.ui.status("");
        Ok(())
    }

    fn show_resumption(&self, done: usize, total: usize) {
        let total = words::count(total, "node");
        self.session.ui.status(&format!("Resuming the roll, with {done} of {total} done."));
    }

    fn show_wait(&self, text: &str) {
        self.session.ui.status(text);
    }

    async fn confirm(&self, nodes: &[&Str]) -> Result<bool, Error> {
        let Session { ui, global, .. } = self.session;
        if let Some(end) = self.options.until {
            let end = end.to_zoned(jiff::tz::TimeZone::system());
            ui.status(&format!("No node starts after {}.", end.strftime("%a %Y-%m-%d %H:%M %Z")));
        }
        if global.yes || !ui.is_interactive() {
            return Ok(true);
        }
        let program = self.options.command.as_ref().map_or("", |command| command.program());
        let context = self.client.context().map_or_else(|| self.client.address(), String::from);
        ui.status(&format!("Context: {context}"));
        ui.status(&format!("Nodes:   {}", words::list(nodes)));
        ui.status(&format!("Program: {program}, which runs on this machine once for each node"));
        Ok(ui.confirm(&format!("Roll {}?", words::count(nodes.len(), "node"))).await?)
    }

    fn interrupted(&self, commands: &ProcessGroups) -> impl Future<Output = ()> {
        self.session.interrupt.pass_on_to(commands);
        let guard = self.session.guard_interrupts();
        async move { guard.interrupted().await }
    }
}

impl From<roll::Error> for Error {
    fn from(error: roll::Error) -> Self {
        if let roll::Error::Drain(error) = error {
            return error.into();
        }
        let advice = error.advice();
        advice.commands.into_iter().fold(Self::new(error).hint(advice.text), Self::command)
    }
}

//! `protect`: picks the use case, and shows how it ended.

mod args;
mod event_printer;

use super::drain::use_case::UseCase;
use super::global::{Global, Output};
use super::{Error, Session};
use crate::cluster::{Client, Source};
use crate::k8s::Str;
use crate::protect::{self, Ending, Options, Prompt};
use crate::report::{Exit, Finding, Report};
use crate::ui::Stream;
use crate::words;
pub(crate) use args::Args;
use event_printer::EventPrinter;

pub(crate) async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let options = args.options(session);
    let use_case = UseCase::choose(&session.global, options.dry_run, args.undo)?;
    refuse_contradictions(&args, &options, use_case, &session.global)?;
    let source = session.source().await?;
    let printer = EventPrinter::new(session, &options);
    match (&source.server, use_case) {
        (Some(client), UseCase::Act) => {
            let prompt = TerminalPrompt { session, source: &source, client, options: &options };
            let ending = protect::protect(&source, client, &options, &prompt, &printer).await?;
            show_ending(session, &source, ending).await
        }
        (Some(client), UseCase::Undo) => {
            session.show(&source, protect::undo(&source, client, &options, &printer).await?).await
        }
        _ => {
            let check = async |source: &Source| Ok(protect::check(source, &options).await?);
            session.conclude(&source, check).await
        }
    }
}

/// Refuses a line that cannot be meant, before the cluster is contacted.
fn refuse_contradictions(
    args: &Args,
    options: &Options,
    use_case: UseCase,
    global: &Global,
) -> Result<(), Error> {
    if !args.nodes.is_empty() && (args.selector.is_some() || args.all) {
        let error = Error::new("the nodes are either named, or picked by -l or --all");
        return Err(error.hint("If those words are the command, put -- before them."));
    }
    let Some(command) = &options.command else { return Ok(()) };
    if command.returns_early() && options.until.is_none() {
        let cause = "the command only starts the upgrade, so the protection would end too soon";
        return Err(Error::new(cause)
            .hint("Put --until 6h before the --, or however long the upgrade may take."));
    }
    let says_it_only_checks = options.is_dry_run() || global.offline || !global.files.is_empty();
    if use_case == UseCase::Check && !says_it_only_checks {
        let flag = if global.apply { "--apply" } else { "this -o" };
        let cause = format!("with {flag} the nodes are only checked, so the command would not run");
        return Err(Error::new(cause)
            .hint("To run it, use -o text or -o json alone. To check, leave the command out."));
    }
    Ok(())
}

async fn show_ending(session: &Session, source: &Source, ending: Ending) -> Result<Exit, Error> {
    let is_text = session.global.output == Output::Text;
    match ending {
        Ending::Refused(report) => session.show(source, report).await,
        Ending::Declined(report) => {
            session.ui.status("Nothing was changed.");
            if is_text { Ok(Exit::Failed) } else { session.show(source, report).await }
        }
        Ending::Finished { mut report, foreseen, is_interrupted } => {
            // The text has shown the check's findings already, and a program needs each once.
            let is_foreseen = |finding: &Finding| {
                foreseen.iter().any(|seen| seen.id == finding.id && seen.object == finding.object)
            };
            report.findings.retain(|finding| !is_foreseen(finding));
            if is_text {
                session.ui.result("");
            } else {
                report.findings.extend(foreseen);
            }
            let exit = session.show(source, report).await?;
            Ok(if is_interrupted && exit != Exit::Ok { Exit::Interrupted } else { exit })
        }
    }
}

struct TerminalPrompt<'a> {
    session: &'a Session,
    source: &'a Source,
    client: &'a Client,
    options: &'a Options,
}

impl Prompt for TerminalPrompt<'_> {
    type Error = Error;

    async fn confirm(&self, report: &Report, nodes: &[Str]) -> Result<bool, Error> {
        let Session { ui, global, .. } = self.session;
        self.session.preview(self.source, report.clone(), Stream::Stderr).await?;
        ui.status("");
        if let Some(end) = self.options.until {
            let end = end.to_zoned(jiff::tz::TimeZone::system());
            let end = end.strftime("%a %Y-%m-%d %H:%M %Z");
            let bound = if self.options.command.is_some() { "at least until" } else { "until" };
            ui.status(&format!("The protection lasts {bound} {end}."));
        }
        if global.yes || !ui.is_interactive() {
            return Ok(true);
        }
        let context = self.client.context().map_or_else(|| self.client.address(), String::from);
        ui.status(&format!("Context: {context}"));
        ui.status(&format!("Nodes:   {}", words::list(nodes)));
        if let Some(command) = &self.options.command {
            ui.status(&format!("Program: {}, which runs once on this machine", command.program()));
        }
        Ok(ui.confirm(&format!("Protect {}?", words::count(nodes.len(), "node"))).await?)
    }

    fn interrupted(&self) -> impl Future<Output = ()> {
        let guard = self.session.guard_interrupts();
        async move { guard.interrupted().await }
    }
}

impl From<protect::Error> for Error {
    fn from(error: protect::Error) -> Self {
        match error {
            protect::Error::Drain(error) => error.into(),
            protect::Error::NoProgram(_) => Self::new(error)
                .hint("The command runs with no shell. For a pipe or &&, use sh -c '...'."),
            protect::Error::RunFolder(_) => {
                Self::new(error).hint("Set TMPDIR to a folder that you can write to.")
            }
        }
    }
}

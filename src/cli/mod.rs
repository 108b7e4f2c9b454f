//! Arguments and wiring; one file a subcommand.

mod audit;
mod can_i_profile;
mod capi_scope;
pub mod catalog;
mod command_line;
pub mod complete;
mod completion;
mod connection;
mod drain;
mod error;
mod explain;
mod global;
mod help;
mod interrupt;
mod lasting_waits;
mod protect;
mod repository;
mod roll;
mod scc_fit;
mod session;
mod slips;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::report::Exit;
use crate::ui::Ui;
use command_line::CommandLine;
pub use error::Error;
use global::Global;
pub use interrupt::InterruptGuard;
pub use session::Session;

const EXAMPLES: &str = "\
Examples:
  # What would break in this cluster? It changes nothing
  kubectl safeops audit

  # Drain a node, if the drain will finish and everything will come back
  kubectl safeops drain node-1 --ignore-daemonsets";

/// Finds an outage before it happens, and prints the YAML that prevents it
#[derive(Parser)]
#[command(name = "kubectl-safeops", bin_name = "kubectl safeops", version)]
#[command(args_override_self = true, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    Drain(Box<drain::Args>),
    Roll(Box<roll::Args>),
    Protect(Box<protect::Args>),
    Audit(audit::Args),
    CanIProfile(Box<can_i_profile::Args>),
    /// Check which machines a Cluster API autoscaler can delete
    CapiScope(capi_scope::Args),
    /// Check that OpenShift will admit your pods
    SccFit(scc_fit::Args),
    Explain(explain::Args),
    Completion(completion::Args),
}

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|word| word == complete::COMMAND) {
        complete::run(&Ui::detect(false));
        return ExitCode::SUCCESS;
    }
    #[cfg(unix)]
    if std::env::args_os().nth(1).is_some_and(|word| word == crate::roll::NEW_SESSION) {
        let error = crate::roll::become_program();
        Ui::detect(false).error(&format!("the command could not be run: {error}"), None);
        // A shell exits with 127 where it cannot run a command.
        return ExitCode::from(127);
    }
    let line = CommandLine::read(Cli::command(), std::env::args_os().skip(1));
    let program = std::env::args_os().next().unwrap_or_default();
    let words = [&program].into_iter().chain(line.words());
    let words: Vec<_> = words.cloned().collect();
    // Rendering the help takes time, so only a line that asks for it or is refused pays for that.
    let matches = Cli::command()
        .try_get_matches_from(&words)
        .or_else(|_| help::lay_out(Cli::command()).try_get_matches_from(&words))
        .unwrap_or_else(|error| slips::add_tip(error, &words).exit());
    let Cli { command, global } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let session = Session::start(global, line.without_connection());
    let exit = run(command, &session)
        .await
        .unwrap_or_else(|error| error.show(&session.ui, &session.connection));
    session.end(exit)
}

async fn run(command: Command, session: &Session) -> Result<Exit, Error> {
    match command {
        Command::Drain(args) => drain::run(*args, session).await,
        Command::Roll(args) => roll::run(*args, session).await,
        Command::Protect(args) => protect::run(*args, session).await,
        Command::CanIProfile(args) => can_i_profile::run(*args, session).await,
        Command::CapiScope(args) => capi_scope::run(args, session).await,
        Command::SccFit(args) => scc_fit::run(args, session).await,
        Command::Audit(args) => audit::run(args, session).await,
        Command::Explain(args) => explain::run(args, session),
        Command::Completion(args) => completion::run(args, session),
    }
}

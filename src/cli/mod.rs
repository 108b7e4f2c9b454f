//! Arguments and wiring; one file a subcommand.

mod apply;
pub mod catalog;
mod error;
mod global;
mod interrupt;
mod originals;
mod session;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::report::Exit;
pub use error::Error;
use global::Global;
pub use interrupt::Claim;
pub use session::Session;

/// Finds an outage before it happens, and prints the YAML that prevents it
#[derive(Parser)]
#[command(name = "kubectl-safeops", bin_name = "kubectl safeops", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {}

#[allow(unreachable_code, unused_variables)]
#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let session = Session::start(global);
    let exit = run(command, &session).await.unwrap_or_else(|error| error.show(&session.ui));
    session.end(exit)
}

/// Each subcommand is `pub async fn run(args: Args, session: &Session) -> Result<Exit, Error>`.
async fn run(command: Command, _session: &Session) -> Result<Exit, Error> {
    match command {}
}

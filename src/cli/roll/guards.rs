//! Lines that cannot be meant. Each is refused before the cluster is contacted.

use super::Args;
use crate::cli::Error;
use crate::cli::drain::use_case::UseCase;
use crate::cli::global::{Global, Output};
use crate::drain::options::DryRun;
use crate::drain::snapshot::gather::Targets;
use crate::roll::command::NodeCommand;
use crate::roll::options::{Options, Wait};
use crate::roll::own_machine;

pub fn check_line(
    args: &Args,
    options: &Options,
    use_case: UseCase,
    global: &Global,
) -> Result<(), Error> {
    if args.has_nodes_and_selector() {
        let error = Error::new("the pool is either -l or names of nodes, and both are given");
        return Err(error.hint("If those words are the command, put -- before them."));
    }
    let prints_other = global.apply || !matches!(global.output, Output::Text | Output::Json);
    if (args.status || args.stop) && prints_other {
        return Err(Error::new("--status and --stop fix nothing, so they print only text or json"));
    }
    if args.stop && (global.offline || !global.files.is_empty()) {
        return Err(Error::new("--stop changes a cluster, so it does not go with -f or --offline"));
    }
    // These may be added to the line of the roll, whose other arguments then say nothing.
    if args.status || args.stop || use_case == UseCase::Undo {
        return Ok(());
    }
    match &options.command {
        Some(command) => check_command(command)?,
        None if use_case == UseCase::Act => {
            return Err(Error::new("there is no command to run on the nodes").hint(
                "Put it after --, as in: -- ssh {address} sudo reboot\n--dry-run needs no command.",
            ));
        }
        None => {}
    }
    let says_it_only_checks =
        options.drain.dry_run != DryRun::None || global.offline || !global.files.is_empty();
    if use_case == UseCase::Check && options.command.is_some() && !says_it_only_checks {
        let flag = if global.apply { "--apply" } else { "this -o" };
        let cause = format!("with {flag} the roll is only checked, so the command would not run");
        return Err(Error::new(cause)
            .hint("To roll, use -o text or -o json alone. To check, leave the command out."));
    }
    if !options.drain.pod_selector.is_empty() {
        let cause = "--pod-selector would leave pods on a node while the command runs there";
        return Err(Error::new(cause).hint("A roll drains each node whole, so leave it out."));
    }
    if options.wait == Wait::Replacement && matches!(options.drain.targets, Targets::Named(_)) {
        let cause = "--wait replacement awaits a new node that matches -l, and there is no -l";
        return Err(
            Error::new(cause).hint("Select the pool by a label that its new nodes get too.")
        );
    }
    Ok(())
}

fn check_command(command: &NodeCommand) -> Result<(), Error> {
    if let Some((typed, meant)) = command.misspelt_placeholder() {
        let error = Error::new(format!("the command has {typed}, which would not be filled in"));
        return Err(error.hint(format!("Did you mean {meant}?")));
    }
    if let Some(program) = own_machine::changed_by(command) {
        let cause = format!("the command would run {program} on this machine, and not on a node");
        return Err(Error::new(cause).hint(
            "Send it to the node, as in: -- ssh {address} sudo reboot\n\
             If this machine is meant, put the command in a script.",
        ));
    }
    Ok(())
}

//! Refuses a command line of `roll` that cannot be meant, before the cluster is contacted.

use super::Args;
use crate::cli::Error;
use crate::cli::drain::use_case::UseCase;
use crate::cli::global::{Global, Output};
use crate::drain::{DryRun, Targets};
use crate::roll::{self, NodeCommand, Options, Wait};

/// Fails if the arguments contradict each other, or the command would reboot or upgrade this machine.
pub(crate) fn check_line(
    args: &Args,
    options: &Options,
    use_case: UseCase,
    global: &Global,
) -> Result<(), Error> {
    if args.has_nodes_and_selector() {
        let error = Error::new("the pool is either -l or names of nodes, and both are given");
        return Err(error.hint("If those words are the command, put -- before them."));
    }
    if args.status || args.stop {
        return check_status_or_stop(args, global);
    }
    // A user may add --undo to the roll's own line, whose other arguments then have no effect.
    if use_case == UseCase::Undo {
        return Ok(());
    }
    check_roll(options, use_case, global)
}

fn check_status_or_stop(args: &Args, global: &Global) -> Result<(), Error> {
    if global.apply || !matches!(global.output, Output::Text | Output::Json) {
        return Err(Error::new("--status and --stop fix nothing, so they print only text or json"));
    }
    if args.stop && (global.offline || !global.files.is_empty()) {
        return Err(Error::new("--stop changes a cluster, so it does not go with -f or --offline"));
    }
    Ok(())
}

/// The rules for a line that carries a roll out, or plans one.
fn check_roll(options: &Options, use_case: UseCase, global: &Global) -> Result<(), Error> {
    match &options.command {
        Some(command) => check_command(command)?,
        None if use_case == UseCase::Act => {
            return Err(Error::new("there is no command to run on the nodes").hint(
                "Put it after --, as in: -- ssh {address} sudo reboot\n--dry-run needs no command.",
            ));
        }
        None => {}
    }
    let asks_for_plan_only =
        options.drain.dry_run != DryRun::None || global.offline || !global.files.is_empty();
    if use_case == UseCase::Check && options.command.is_some() && !asks_for_plan_only {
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
    if let [word] = command.words()
        && word.contains(' ')
        && !word.starts_with(['.', '/'])
    {
        return Err(Error::new("the command is in one pair of quotes, and no shell splits it")
            .hint("Remove the quotes. For a pipe or &&, use sh -c '...'."));
    }
    if let Some(slip) = command.misspelt_placeholder() {
        let cause = format!("the command has {}, which would not be filled in", slip.typed);
        return Err(Error::new(cause).hint(format!("Did you mean {}?", slip.meant)));
    }
    if let Some(program) = roll::program_that_changes_this_machine(command) {
        let cause = format!("the command would run {program} on this machine, and not on a node");
        return Err(Error::new(cause).hint(
            "Send it to the node, as in: -- ssh {address} sudo reboot\n\
             If this machine is meant, put the command in a script.",
        ));
    }
    Ok(())
}

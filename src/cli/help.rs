//! Which flags and examples `-h` and `--help` show. clap lays them out.

use clap::{Arg, Command};

use super::connection;

const WIDTH: usize = 80;
const SHORT_EXAMPLES: usize = 2;

/// The flags that `-h` shows for each subcommand, in this order.
const COMMON: &[(&str, &str)] = &[
    (
        "drain",
        "selector ignore-daemonsets delete-emptydir-data force dry-run surge max-unavailable \
         timeout undo all output apply allow yes",
    ),
    (
        "roll",
        "selector ignore-daemonsets max-unavailable wait by on-blocked dry-run status stop undo yes",
    ),
    ("protect", "selector all surge until dry-run undo output allow yes"),
    (
        "audit",
        "namespace filename recursive live contexts only lose baseline output write apply allow strict",
    ),
    (
        "can-i-profile",
        "all-namespaces namespace serviceaccount from-log least list filename output apply strict",
    ),
    ("capi-scope", "namespace workload-cluster generate filename live output apply strict"),
    (
        "scc-fit",
        "filename recursive namespace all-namespaces openshift-version rewrite write output apply \
         strict",
    ),
    ("explain", ""),
    ("completion", "install"),
];

/// The subcommands that make no report, to which the shared flags mean nothing.
const WITHOUT_REPORT: [&str; 2] = ["explain", "completion"];

/// Shortens each `-h`, and lists the connection flags only in the plugin's own `--help`.
pub(super) fn lay_out(root: Command) -> Command {
    let mut root = root.max_term_width(WIDTH);
    // A subcommand has the shared flags only once the root is built.
    root.build();
    let examples = examples(&root);
    root.mut_subcommands(lay_out_subcommand)
        .mut_args(|flag| flag.hide_short_help(true))
        .after_help(format!("{examples}\n\nEach command has -h. --help lists the flags of all."))
        .after_long_help(examples)
}

fn lay_out_subcommand(command: Command) -> Command {
    let Some(&(name, common)) = COMMON.iter().find(|(name, _)| *name == command.get_name()) else {
        return command;
    };
    if WITHOUT_REPORT.contains(&name) {
        return command.mut_args(|flag| if flag.is_global_set() { flag.hide(true) } else { flag });
    }
    let examples = examples(&command);
    let first_examples: Vec<_> = examples.split("\n\n").take(SHORT_EXAMPLES).collect();
    let first_examples = first_examples.join("\n\n");
    command
        .mut_args(|flag| place_flag(flag, common))
        .after_help(format!("{first_examples}\n\n--help shows more flags and examples."))
        .after_long_help(format!(
            "{examples}\n\nFor --context and the other connection flags: kubectl safeops --help"
        ))
}

/// Puts a common flag under "Options", and leaves any other out of `-h`.
fn place_flag(flag: Arg, common: &str) -> Arg {
    if flag.is_positional() {
        return flag;
    }
    if let Some(order) = common.split(' ').position(|long| flag.get_long() == Some(long)) {
        return flag.help_heading(None).display_order(order);
    }
    match flag.get_help_heading() {
        Some(connection::HEADING) => flag.hide(true),
        Some(_) => flag.hide_short_help(true),
        None => flag.hide_short_help(true).help_heading("More options"),
    }
}

/// A command's `after_help` holds its examples, with an empty line between two.
fn examples(command: &Command) -> String {
    command.get_after_help().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_subcommand_names_common_flags_that_it_has() {
        let mut root = crate::cli::Cli::command();
        root.build();
        for command in root.get_subcommands().filter(|command| command.get_name() != "help") {
            let name = command.get_name();
            let (_, common) = COMMON.iter().find(|(listed, _)| *listed == name).expect(name);
            for long in common.split_whitespace() {
                let mut flags = command.get_arguments();
                assert!(flags.any(|flag| flag.get_long() == Some(long)), "{name} --{long}");
            }
        }
    }
}

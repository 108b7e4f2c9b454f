//! Which flags and examples `-h` and `--help` show. clap lays them out.

use clap::{Arg, ArgAction, Command};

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
    let short_end = format!("{examples}\n\nEach command has -h. --help lists the flags of all.");
    let root = root.mut_subcommands(lay_out_subcommand).mut_args(|flag| flag.hide_short_help(true));
    with_compact_help(root, &short_end, &examples)
}

fn lay_out_subcommand(command: Command) -> Command {
    let Some(&(name, common)) = COMMON.iter().find(|(name, _)| *name == command.get_name()) else {
        return command;
    };
    let examples = examples(&command);
    if WITHOUT_REPORT.contains(&name) {
        return with_compact_help(command.mut_args(hide_unless_own), &examples, &examples);
    }
    let first_examples: Vec<_> = examples.split("\n\n").take(SHORT_EXAMPLES).collect();
    let first_examples = first_examples.join("\n\n");
    with_compact_help(
        command.mut_args(|flag| place_flag(flag, common)),
        &format!("{first_examples}\n\n--help shows more flags and examples."),
        &format!(
            "{examples}\n\nFor --context and the other connection flags: kubectl safeops --help"
        ),
    )
}

/// Gives `-h` and `--help` their flags, followed by `short_end` and `long_end`.
///
/// clap's own `--help` spends three or more lines on each flag. So both lists are rendered here in
/// the compact layout of `-h`.
fn with_compact_help(command: Command, short_end: &str, long_end: &str) -> Command {
    let short_list = compact_list(command.clone());
    let long_list = compact_list(command.clone().mut_args(for_long_help));
    command
        .help_template("{about-with-newline}\n{usage-heading} {usage}{after-help}")
        .after_help(format!("{short_list}\n{short_end}"))
        .after_long_help(format!("{long_list}\n{long_end}"))
}

/// The subcommands and flags that clap would show under `-h`, with their styles.
fn compact_list(command: Command) -> String {
    command.help_template("{all-args}").render_help().ansi().to_string()
}

/// Makes the compact layout show `flag`, and what each of its values means.
fn for_long_help(flag: Arg) -> Arg {
    // The long list has every flag that `-h` leaves out, except `--help` itself.
    let is_left_out = is_help(&flag);
    let flag = flag.hide_short_help(is_left_out);
    let values = flag.get_possible_values();
    if values.iter().all(|value| value.get_help().is_none()) {
        return flag;
    }
    let mut lines = vec![flag.get_help().map(ToString::to_string).unwrap_or_default()];
    for value in values.iter().filter(|value| !value.is_hide_set()) {
        let name = value.get_name();
        let is_default = flag.get_default_values().iter().any(|default| default == name);
        let mark = if is_default { " (default)" } else { "" };
        let meaning = value.get_help().map(ToString::to_string).unwrap_or_default();
        lines.push(format!("- {name}{mark}: {meaning}"));
    }
    flag.help(lines.join("\n")).hide_possible_values(true).hide_default_value(true)
}

/// Hides the shared flags and `--help`, which leaves only a subcommand's own.
fn hide_unless_own(flag: Arg) -> Arg {
    if flag.is_global_set() || is_help(&flag) { flag.hide(true) } else { flag }
}

fn is_help(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Help)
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

/// A command's `after_help` holds its examples, with an empty line between two, until
/// `with_compact_help` replaces it.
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

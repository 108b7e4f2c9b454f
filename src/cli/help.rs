//! The layout of `-h` and `--help`, for every subcommand. The words are the arguments' own.

use clap::builder::Styles;
use clap::{Arg, ArgAction, Command};

use super::connection;

const WIDTH: usize = 80;
/// Where the description of a flag starts.
const COLUMN: usize = 30;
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

/// The flags of a report mean nothing to these.
const WITHOUT_REPORT: [&str; 2] = ["explain", "completion"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Length {
    Short,
    Long,
}

/// Each command's `after_help` holds its examples, with an empty line between two.
pub(super) fn lay_out(root: Command) -> Command {
    // Only a built command has its global flags, and knows which flags take a value.
    let mut built = root.clone();
    built.build();
    let head = "{about-with-newline}\n{usage-heading} {usage}";
    let root = root.mut_subcommands(|command| {
        let Some(full) = built.find_subcommand(command.get_name()) else { return command };
        command
            .help_template(format!("{head}{{after-help}}"))
            .after_help(subcommand(full, Length::Short))
            .after_long_help(subcommand(full, Length::Long))
    });
    let examples = examples(&built, Length::Long);
    let shared = groups(flags(&built).filter(|flag| flag.is_global_set()));
    root.help_template(format!("{head}\n\n{}\n{{subcommands}}{{after-help}}", bold("Commands:")))
        .max_term_width(WIDTH)
        .after_help(format!("{examples}\n\nEach command has -h. --help lists the flags of all."))
        .after_long_help(format!("{}\n\n{examples}", shared.join("\n\n")))
}

fn subcommand(command: &Command, length: Length) -> String {
    let name = command.get_name();
    let common = COMMON.iter().find(|(own, _)| *own == name).map_or("", |(_, flags)| flags);
    let common = common.split(' ');
    let common = common.filter_map(|long| flags(command).find(|it| it.get_long() == Some(long)));
    let common = Vec::from_iter(common);

    let mut parts = Vec::from_iter(section("Arguments", command.get_positionals(), length));
    parts.extend(section("Options", common.iter().copied(), length));
    if WITHOUT_REPORT.contains(&name) {
        parts.push(examples(command, length));
        return parts.join("\n\n");
    }
    if length == Length::Long {
        let connects = |flag: &Arg| flag.get_help_heading() == Some(connection::HEADING);
        parts.extend(groups(flags(command).filter(|it| !common.contains(it) && !connects(it))));
    }
    parts.push(examples(command, length));
    parts.push(String::from(match length {
        Length::Short => "--help shows more flags and examples.",
        Length::Long => "For --context and the other connection flags: kubectl safeops --help",
    }));
    parts.join("\n\n")
}

fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    let is_help = |flag: &Arg| matches!(flag.get_action(), ArgAction::Help);
    let shown = command.get_arguments().filter(move |it| !it.is_hide_set() && !is_help(it));
    shown.filter(|it| !it.is_positional())
}

/// A section for each heading, in the order of their first flags.
fn groups<'a>(flags: impl Iterator<Item = &'a Arg>) -> Vec<String> {
    let heading = |flag: &'a Arg| flag.get_help_heading().unwrap_or("More options");
    let mut flags = Vec::from_iter(flags);
    let headings = Vec::from_iter(flags.iter().map(|it| heading(it)));
    flags.sort_by_key(|flag| headings.iter().position(|it| *it == heading(flag)));
    let groups = flags.chunk_by(|one, next| heading(one) == heading(next));
    Vec::from_iter(groups.flat_map(|it| section(heading(it[0]), it.iter().copied(), Length::Long)))
}

fn section<'a>(title: &str, args: impl Iterator<Item = &'a Arg>, length: Length) -> Option<String> {
    let entries = Vec::from_iter(args.map(|arg| entry(arg, length)));
    (!entries.is_empty()).then(|| format!("{}\n{}", bold(&format!("{title}:")), entries.join("\n")))
}

fn entry(arg: &Arg, length: Length) -> String {
    let (name, margin) = (spelling(arg), " ".repeat(COLUMN));
    let lines = description(arg, length).join(&format!("\n{margin}"));
    match (COLUMN - 4).checked_sub(name.len()) {
        Some(gap) => format!("  {}{}  {lines}", bold(&name), " ".repeat(gap)),
        None => format!("  {}\n{margin}{lines}", bold(&name)),
    }
}

/// As in `-l, --selector SELECTOR`.
fn spelling(arg: &Arg) -> String {
    let value = arg.get_value_names().unwrap_or_default().join(" ");
    let Some(long) = arg.get_long() else {
        return if arg.is_last_set() { format!("-- {value}") } else { value };
    };
    let short = arg.get_short().map_or("    ".into(), |short| format!("-{short}, "));
    let is_optional = arg.get_num_args().is_some_and(|count| count.min_values() == 0);
    match (is_switch(arg), is_optional, arg.is_require_equals_set()) {
        (true, ..) => format!("{short}--{long}"),
        (_, true, true) => format!("{short}--{long}[={value}]"),
        (_, true, false) => format!("{short}--{long} [{value}]"),
        _ => format!("{short}--{long} {value}"),
    }
}

/// Some of kubectl's switches also take `=true`.
fn is_switch(arg: &Arg) -> bool {
    !arg.get_action().takes_values() || arg.get_value_names().is_some_and(|it| it == ["BOOL"])
}

fn description(arg: &Arg, length: Length) -> Vec<String> {
    let help = arg.get_long_help().filter(|_| length == Length::Long).or(arg.get_help());
    let mut text = help.map(ToString::to_string).unwrap_or_default();
    let mut values = if is_switch(arg) { Vec::new() } else { arg.get_possible_values() };
    values.retain(|value| !value.is_hide_set());
    let is_explained = length == Length::Long && values.iter().any(|it| it.get_help().is_some());
    if !values.is_empty() && !is_explained {
        text += &format!(" [{}]", Vec::from_iter(values.iter().map(|it| it.get_name())).join(", "));
    }
    if let ([default], false, Length::Long) = (arg.get_default_values(), is_switch(arg), length) {
        text += &format!(" [default: {}]", default.display());
    }
    let options =
        textwrap::Options::new(WIDTH - COLUMN).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let mut lines = Vec::from_iter(textwrap::wrap(&text, &options).into_iter().map(String::from));
    for value in values.iter().filter(|_| is_explained) {
        let help = value.get_help().map(ToString::to_string).unwrap_or_default();
        let item = format!("- {}: {help}", value.get_name());
        let wrapped = textwrap::wrap(&item, options.clone().subsequent_indent("  "));
        lines.extend(wrapped.into_iter().map(String::from));
    }
    lines
}

fn examples(command: &Command, length: Length) -> String {
    let all = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let most = if length == Length::Short { SHORT_EXAMPLES } else { usize::MAX };
    let shown = Vec::from_iter(all.split("\n\n").take(most)).join("\n\n");
    shown.replacen("Examples:", &bold("Examples:"), 1)
}

/// clap drops the style where stdout is no terminal.
fn bold(text: &str) -> String {
    let style = *Styles::styled().get_literal();
    format!("{style}{text}{style:#}")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_subcommand_names_common_flags_that_it_has() {
        let mut root = crate::cli::Cli::command();
        root.build();
        for command in root.get_subcommands().filter(|it| it.get_name() != "help") {
            let name = command.get_name();
            let (_, common) = COMMON.iter().find(|(own, _)| *own == name).expect(name);
            for long in common.split_whitespace() {
                assert!(flags(command).any(|it| it.get_long() == Some(long)), "{name} --{long}");
            }
        }
    }
}

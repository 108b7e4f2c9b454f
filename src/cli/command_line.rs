//! The command line as kubectl's flag parser reads it, spelled so that clap reads the same.

use std::collections::VecDeque;
use std::ffi::OsString;

use clap::{Arg, ArgAction, Command, Id};

use super::connection;

/// The subcommands that run a command of the user's.
const RUN_COMMANDS: &[&str] = &["roll", "protect"];

/// The words of a command line, grouped by flag.
pub(super) struct CommandLine {
    /// The subcommand is moved to the front. Otherwise clap would let an `-f` after the subcommand
    /// replace an `-f` before it.
    items: Vec<Item>,
    connection_flags: Vec<Id>,
}

/// A flag with its value, `--` with all that follows it, or any other word.
struct Item {
    flag: Option<Id>,
    words: Vec<OsString>,
}

impl CommandLine {
    /// `given` are the arguments without the program's name.
    pub(super) fn read(mut root: Command, given: impl IntoIterator<Item = OsString>) -> Self {
        root.build();
        let mut line = Self { items: Vec::new(), connection_flags: Vec::new() };
        if let Some(group) = root.get_groups().find(|group| group.get_id() == connection::GROUP) {
            line.connection_flags = group.get_args().cloned().collect();
        }
        let mut given: VecDeque<_> = given.into_iter().collect();
        let mut subcommand = None;
        while let Some(word) = given.pop_front() {
            let text = &with_dashes(word.to_str().unwrap_or_default());
            let mut flags = subcommand.unwrap_or(&root).get_arguments();
            if let Some((flag, value)) = flags.find_map(|flag| Some((flag, value_in(text, flag)?)))
            {
                line.add_flag(flag, text, value, &mut given);
            } else if subcommand.is_none() && root.find_subcommand(text).is_some() {
                subcommand = root.find_subcommand(text);
                line.items.insert(0, Item { flag: None, words: vec![word] });
            } else if word == "--" {
                let words = [word].into_iter().chain(given.drain(..)).collect();
                line.items.push(Item { flag: None, words });
            } else {
                line.items.push(Item { flag: None, words: vec![word] });
            }
        }
        line
    }

    /// Adds a flag in clap's spelling. `attached` is what follows the flag's name in `word`. A value
    /// that stands in the next word is taken from `rest`.
    fn add_flag(&mut self, flag: &Arg, word: &str, attached: &str, rest: &mut VecDeque<OsString>) {
        let name = &word[..word.len() - attached.len()];
        let value = match attached {
            "" => None,
            _ => Some(attached.strip_prefix('=').unwrap_or(attached)),
        };
        let is_switch = matches!(flag.get_action(), ArgAction::SetTrue);
        let is_boolean = flag.get_value_names().is_some_and(|names| names == ["BOOL"]);
        let needs_value = flag.get_num_args().is_some_and(|count| count.min_values() > 0);
        let is_level = flag.get_id() == "verbose";
        let is_bare = is_switch || (is_level && attached.parse::<i32>().is_err());

        let words = match value {
            // Several short flags in one word, as in -Rf or -vy.
            Some(more) if is_bare && !attached.starts_with('=') => {
                rest.push_front(format!("-{more}").into());
                vec![name.into()]
            }
            Some(value) if is_switch && let Some(is_on) = boolean(value) => {
                if !is_on {
                    return self.unset(flag);
                }
                vec![name.into()]
            }
            Some(value) if is_boolean && let Some(is_on) = boolean(value) => {
                vec![format!("{name}={is_on}").into()]
            }
            Some(level) if is_level => vec![format!("{name}={level}").into()],
            None if is_level && let Some(level) = rest.pop_front_if(|next| is_number(next)) => {
                vec![format!("{name}={}", level.display()).into()]
            }
            None if needs_value => [word.into()].into_iter().chain(rest.pop_front()).collect(),
            _ => vec![OsString::from(word)],
        };
        // A script with an unset variable passes `--context=`, which kubectl reads as no flag.
        let is_empty = value == Some("") || words.get(1).is_some_and(|value| value.is_empty());
        let id = flag.get_id();
        if is_empty && (id == "namespace" || self.connection_flags.contains(id)) {
            return self.unset(flag);
        }
        self.items.push(Item { flag: Some(id.clone()), words });
    }

    /// Drops the earlier values of a flag whose last value, which wins, is false or empty.
    fn unset(&mut self, flag: &Arg) {
        if !matches!(flag.get_action(), ArgAction::Append) {
            self.items.retain(|item| item.flag.as_ref() != Some(flag.get_id()));
        }
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &OsString> {
        self.items.iter().flat_map(|item| &item.words)
    }

    /// The arguments for a suggested rerun. The connection flags may hold a secret, so they are left
    /// out. The commands that follow `--` and `--check` may hold one too, and become placeholders.
    pub(super) fn without_connection(&self) -> Vec<String> {
        let runs_commands = self
            .words()
            .next()
            .is_some_and(|subcommand| RUN_COMMANDS.iter().any(|name| subcommand == name));
        let mut arguments = Vec::new();
        for item in &self.items {
            match &item.flag {
                Some(flag) if self.connection_flags.contains(flag) => {}
                Some(flag) if runs_commands && flag == "check" => {
                    arguments.extend(["--check".into(), "CHECK".into()]);
                }
                None if runs_commands && item.words.len() > 1 => {
                    arguments.extend(["--".into(), "COMMAND".into()]);
                }
                _ => arguments.extend(item.words.iter().map(|word| word.display().to_string())),
            }
        }
        arguments
    }
}

/// kubectl reads `_` in a flag's name as `-`.
fn with_dashes(word: &str) -> String {
    let end = if word.starts_with("--") { word.find('=').unwrap_or(word.len()) } else { 0 };
    word[..end].replace('_', "-") + &word[end..]
}

/// What follows the flag's name in `word`, if `word` is that flag.
fn value_in<'a>(word: &'a str, flag: &Arg) -> Option<&'a str> {
    let Some(long) = word.strip_prefix("--") else {
        return word.strip_prefix('-')?.strip_prefix(flag.get_short()?);
    };
    let names = flag.get_long().into_iter().chain(flag.get_all_aliases().unwrap_or_default());
    let mut rests = names.filter_map(|name| long.strip_prefix(name));
    rests.find(|rest| rest.is_empty() || rest.starts_with('='))
}

/// Reads a boolean in any of Go's spellings.
fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

fn is_number(word: &OsString) -> bool {
    word.to_str().is_some_and(|text| text.parse::<i32>().is_ok())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn read(given: &str) -> CommandLine {
        CommandLine::read(crate::cli::Cli::command(), given.split(' ').map(Into::into))
    }

    #[test]
    fn kubectls_spellings_become_claps() {
        for (given, expected) in [
            ("-f a --context drain scc-fit -f b", "scc-fit -f a --context drain -f b"),
            ("drain -v 6 a", "drain -v=6 a"),
            ("drain --v 6 -v7 -v a", "drain --v=6 -v=7 -v a"),
            ("drain -v -1 -v=-2 -v-3 a", "drain -v=-1 -v=-2 -v=-3 a"),
            (
                "drain --dry_run --pod_selector=a_b --cache_dir --c_d",
                "drain --dry-run --pod-selector=a_b --cache-dir --c_d",
            ),
            ("drain -vy a -vn shop", "drain -v -y a -v -n shop"),
            ("drain --strict=T -Rf x", "drain --strict -R -f x"),
            ("drain --strict a --strict=False -R=0", "drain a"),
            ("drain --strict=maybe", "drain --strict=maybe"),
            ("drain --insecure-skip-tls-verify=F", "drain --insecure-skip-tls-verify=false"),
            ("drain --kubeconfig=x --kubeconfig= -n  a", "drain a"),
            ("drain --as-group=x --as-group=", "drain --as-group=x"),
            ("drain -l  -- -v 6", "drain -l  -- -v 6"),
        ] {
            let line = read(given);
            let words: Vec<_> = line.words().map(|word| word.to_str().unwrap()).collect();
            assert_eq!(words.join(" "), expected);
        }
    }

    #[test]
    fn a_rerun_repeats_no_command_of_a_roll() {
        for check in ["--check=hunter2", "--check hunter2"] {
            let line = read(&format!("roll a {check} -y -- sshpass -p hunter2"));
            assert_eq!(line.without_connection().join(" "), "roll a --check CHECK -y -- COMMAND");
        }
    }

    #[test]
    fn a_rerun_repeats_no_connection_flag() {
        let given = "--token hunter2 drain a -ys https://me:hunter2@x --as-group=g --force \
                     --insecure-skip-tls-verify b --password=hunter2 -n shop -- --context c";
        let kept = read(given).without_connection();
        assert_eq!(kept.join(" "), "drain a -y --force b -n shop -- --context c");
    }
}

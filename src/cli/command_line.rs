//! The command line as kubectl's flag parser reads it, spelled so that clap reads the same.

use std::collections::VecDeque;
use std::ffi::OsString;

use clap::{Arg, ArgAction, Command, Id};

use super::connection;

pub(super) struct CommandLine {
    /// The subcommand is first. Else clap would let an `-f` after it replace one before it.
    items: Vec<Item>,
    connection_flags: Vec<Id>,
}

/// A flag with its value, or any other word.
struct Item {
    flag: Option<Id>,
    words: Vec<OsString>,
}

impl CommandLine {
    /// `given` lacks the program's name.
    pub(super) fn read(mut root: Command, given: impl IntoIterator<Item = OsString>) -> Self {
        root.build();
        let group = root.get_groups().find(|group| group.get_id() == connection::GROUP);
        let connection_flags = group.into_iter().flat_map(|it| it.get_args()).cloned().collect();
        let mut line = Self { items: Vec::new(), connection_flags };
        let (mut given, mut subcommand) = (VecDeque::from_iter(given), None);
        while let Some(word) = given.pop_front() {
            let text = &with_dashes(word.to_str().unwrap_or_default());
            let mut flags = subcommand.unwrap_or(&root).get_arguments();
            if let Some((flag, value)) = flags.find_map(|flag| Some((flag, value_in(text, flag)?)))
            {
                line.add_flag(flag, text, value, &mut given);
            } else if subcommand.is_none() && root.find_subcommand(text).is_some() {
                subcommand = root.find_subcommand(text);
                line.items.insert(0, Item { flag: None, words: vec![word] });
            } else {
                let rest = given.drain(..if word == "--" { given.len() } else { 0 });
                line.items
                    .push(Item { flag: None, words: [word].into_iter().chain(rest).collect() });
            }
        }
        line
    }

    /// `attached` is what follows the flag's name in `word`.
    fn add_flag(&mut self, flag: &Arg, word: &str, attached: &str, rest: &mut VecDeque<OsString>) {
        let name = &word[..word.len() - attached.len()];
        let value = (!attached.is_empty()).then(|| attached.strip_prefix('=').unwrap_or(attached));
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
        // As a script passes an unset variable.
        let is_empty = value == Some("") || words.get(1).is_some_and(|value| value.is_empty());
        let id = flag.get_id();
        if is_empty && (id == "namespace" || self.connection_flags.contains(id)) {
            return self.unset(flag);
        }
        self.items.push(Item { flag: Some(id.clone()), words });
    }

    /// The last value wins, and this one is as good as none.
    fn unset(&mut self, flag: &Arg) {
        if !matches!(flag.get_action(), ArgAction::Append) {
            self.items.retain(|item| item.flag.as_ref() != Some(flag.get_id()));
        }
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &OsString> {
        self.items.iter().flat_map(|item| &item.words)
    }

    /// For a suggested rerun. The connection flags may hold a secret, and are added apart. So may
    /// the commands that a roll runs, which the user must fill in again.
    pub(super) fn without_connection(&self) -> Vec<String> {
        let connects = |id: &Id| self.connection_flags.contains(id);
        let kept = self.items.iter().filter(|item| !item.flag.as_ref().is_some_and(connects));
        let is_roll = self.words().next().is_some_and(|subcommand| subcommand == "roll");
        let shown = |item: &Item| match &item.flag {
            Some(flag) if is_roll && flag == "check" => vec!["--check".into(), "CHECK".into()],
            None if is_roll && item.words.len() > 1 => vec!["--".into(), "COMMAND".into()],
            _ => Vec::from_iter(item.words.iter().map(|word| word.to_string_lossy().into_owned())),
        };
        kept.flat_map(shown).collect()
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

/// Go's spellings.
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
            let words = Vec::from_iter(line.words().map(|word| word.to_str().unwrap()));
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

//! The autoscaler's command line: reading it as its flag parser does, and changing it.

use std::ops::Range;

use crate::k8s::{CommandLine, Container, Environment, Expanded};

/// A flag of the autoscaler that some check reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flag {
    CloudProvider,
    Kubeconfig,
    CloudConfig,
    Authoritative,
    Discovery,
    Namespace,
    LeaderElect,
    LeaseName,
    WriteStatus,
    StatusName,
    ProvisionTime,
    ForceDelete,
}

/// The flags on one container's command line. A position counts words in `command`, then in `args`.
#[derive(Debug)]
pub(crate) struct Flags {
    uses: Vec<FlagUse>,
    /// Whether the flags stand inside a shell script, and not in words of their own.
    pub are_in_script: bool,
    /// The source of a whole word that cannot be seen, and so could be any flag.
    hidden_word_source: Option<String>,
}

/// One use of a flag on the command line.
#[derive(Debug)]
struct FlagUse {
    flag: Flag,
    value: Expanded,
    /// The positions of the one or two words that hold the flag and its value.
    positions: Range<usize>,
}

/// The words that take the place of every use of a flag. With no words, the flag is removed.
#[derive(Debug)]
pub(crate) struct FlagChange {
    pub flag: Flag,
    pub words: Vec<String>,
}

const NAMES: [(Flag, &str); 12] = [
    (Flag::CloudProvider, "cloud-provider"),
    (Flag::Kubeconfig, "kubeconfig"),
    (Flag::CloudConfig, "cloud-config"),
    (Flag::Authoritative, "clusterapi-cloud-config-authoritative"),
    (Flag::Discovery, "node-group-auto-discovery"),
    (Flag::Namespace, "namespace"),
    (Flag::LeaderElect, "leader-elect"),
    (Flag::LeaseName, "leader-elect-resource-name"),
    (Flag::WriteStatus, "write-status-configmap"),
    (Flag::StatusName, "status-config-map-name"),
    (Flag::ProvisionTime, "max-node-provision-time"),
    (Flag::ForceDelete, "force-delete-unregistered-nodes"),
];

impl Flag {
    /// The flag's name, without the leading dashes.
    pub(crate) fn name(self) -> &'static str {
        NAMES.iter().find(|(flag, _)| *flag == self).map_or("", |(_, name)| name)
    }

    /// The autoscaler takes an underscore in a flag's name for a dash.
    fn from_name(name: &str) -> Option<Self> {
        let name = name.replace('_', "-");
        NAMES.iter().find(|(_, known)| *known == name).map(|(flag, _)| *flag)
    }

    fn is_boolean(self) -> bool {
        matches!(
            self,
            Self::Authoritative | Self::LeaderElect | Self::WriteStatus | Self::ForceDelete
        )
    }

    pub(crate) fn turn_on(self) -> FlagChange {
        FlagChange { flag: self, words: vec![format!("--{}", self.name())] }
    }

    pub(crate) fn set(self, value: &str) -> FlagChange {
        FlagChange { flag: self, words: vec![format!("--{}={value}", self.name())] }
    }

    pub(crate) fn remove(self) -> FlagChange {
        FlagChange { flag: self, words: Vec::new() }
    }
}

impl Flags {
    /// Reads a container's flags, with the variables in them expanded.
    pub(crate) fn read(container: &Container, environment: &Environment) -> Self {
        let CommandLine { words, scripted } = environment.command_line(container);
        Self { are_in_script: scripted, ..Self::parse(&words) }
    }

    fn parse(words: &[Expanded]) -> Self {
        let mut flags = Self { uses: Vec::new(), are_in_script: false, hidden_word_source: None };
        let mut words = words.iter().enumerate();
        while let Some((position, word)) = words.next() {
            // `--` ends the autoscaler's flags. Before the first of them, it belongs to a wrapper
            // such as tini.
            if word.text == "--" && !flags.uses.is_empty() {
                break;
            }
            let Some(text) = word.text.strip_prefix("--") else {
                if word.text.starts_with('$') && flags.hidden_word_source.is_none() {
                    flags.hidden_word_source = word.hidden.clone();
                }
                continue;
            };
            let (name, inline_value) = match text.split_once('=') {
                Some((name, value)) => (name, Some(value)),
                None => (text, None),
            };
            let Some(flag) = Flag::from_name(name) else { continue };

            let mut positions = position..position + 1;
            let value = if inline_value.is_some() || flag.is_boolean() {
                let text = inline_value.unwrap_or("true");
                Expanded { text: text.into(), hidden: word.hidden.clone() }
            } else if let Some((_, next_word)) = words.next() {
                positions.end += 1;
                next_word.clone()
            } else {
                Expanded::default()
            };
            flags.uses.push(FlagUse { flag, value, positions });
        }
        flags
    }

    fn uses_of(&self, flag: Flag) -> impl Iterator<Item = &FlagUse> {
        self.uses.iter().filter(move |flag_use| flag_use.flag == flag)
    }

    /// The value of each use of a flag.
    pub(crate) fn values(&self, flag: Flag) -> impl Iterator<Item = &Expanded> {
        self.uses_of(flag).map(|flag_use| &flag_use.value)
    }

    /// The position of each use of a flag.
    pub(crate) fn positions(&self, flag: Flag) -> impl Iterator<Item = usize> {
        self.uses_of(flag).map(|flag_use| flag_use.positions.start)
    }

    /// The last value of a flag, unless that is empty.
    pub(crate) fn get(&self, flag: Flag) -> Option<&str> {
        self.values(flag).last().map(|value| value.text.as_str()).filter(|text| !text.is_empty())
    }

    pub(crate) fn has(&self, flag: Flag) -> bool {
        self.get(flag).is_some()
    }

    /// The last value of a flag, as Go reads a boolean.
    pub(crate) fn boolean(&self, flag: Flag) -> Option<bool> {
        self.get(flag).map(|text| ["1", "t", "T", "true", "True", "TRUE"].contains(&text))
    }

    /// A clause that says which part of the command line cannot be seen, and where it comes from.
    pub(crate) fn describe_hidden(&self) -> Option<String> {
        for FlagUse { flag, value, .. } in &self.uses {
            if let Some(source) = &value.hidden {
                return Some(format!("the value of --{} comes from {source}", flag.name()));
            }
        }
        let source = self.hidden_word_source.as_ref()?;
        Some(format!("an argument comes from {source}"))
    }

    /// The container's `command` and `args` with the changes made, and every other word as it was.
    /// A changed flag takes the place of its first use, and a new one follows the last known flag.
    pub(crate) fn rewrite(
        &self,
        container: &Container,
        changes: &[FlagChange],
    ) -> [Vec<String>; 2] {
        // A position holds a list of words, so that no change moves the positions after it.
        let mut words_at: Vec<Vec<String>> =
            container.words().map(|word| vec![word.clone()]).collect();
        for change in changes {
            for flag_use in self.uses_of(change.flag) {
                words_at[flag_use.positions.clone()].fill(Vec::new());
            }
        }
        for change in changes {
            if let Some(anchor) = self.uses_of(change.flag).next().or(self.uses.last()) {
                words_at[anchor.positions.end - 1].extend(change.words.iter().cloned());
            }
        }
        let (command, args) = words_at.split_at(container.command.len());
        [command.concat(), args.concat()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn container(command: &[&str], args: &[&str]) -> Container {
        let to_strings = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        Container { command: to_strings(command), args: to_strings(args), ..Container::default() }
    }

    fn read(container: &Container) -> Flags {
        Flags::read(container, &Environment::default())
    }

    #[test]
    fn every_spelling_of_a_flag_gives_its_last_value() {
        for words in [
            &["ca", "--cloud-provider=clusterapi"][..],
            &["ca", "--cloud_provider", "clusterapi"],
            &["ca", "--cloud-provider=aws", "--v", "4", "--cloud-provider=clusterapi"],
            &["ca", "--cloud-provider=clusterapi", "--", "--cloud-provider=aws"],
            &["tini", "--", "ca", "--leader-elect", "--cloud-provider=clusterapi"],
            &["/bin/sh", "-ec", "exec ca \\\n --cloud-provider='clusterapi'"],
            &["bash", "-c", "ca \"$@\"", "ca", "--cloud-provider=clusterapi"],
        ] {
            let flags = read(&container(words, &[]));
            assert_eq!(flags.get(Flag::CloudProvider), Some("clusterapi"), "{words:?}");
        }
    }

    #[test]
    fn a_switch_takes_no_separate_value() {
        let switch = |words| read(&container(words, &[])).boolean(Flag::LeaderElect);
        assert_eq!(switch(&["--leader-elect", "false"]), Some(true));
        assert_eq!(switch(&["--leader-elect=false"]), Some(false));
    }

    #[test]
    fn a_rewritten_line_has_the_new_value_and_keeps_the_others() {
        let pieces =
            ["--namespace", "--namespace=a", "--kubeconfig=k", "--leader-elect", "x", "--v=4"];
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..5_000 {
            let mut words = vec!["--cloud-provider=clusterapi"];
            words.extend((0..random.usize(..6)).filter_map(|_| random.choice(pieces)));
            let (command, args) = words.split_at(random.usize(..=words.len()));
            let before = container(command, args);
            let [command, args] = read(&before).rewrite(&before, &[Flag::Namespace.set("new")]);
            let after = read(&Container { command, args, ..Container::default() });
            let values: Vec<_> = after.values(Flag::Namespace).map(|value| &value.text).collect();
            assert_eq!(values, ["new"], "{words:?}");
            for flag in [Flag::CloudProvider, Flag::Kubeconfig, Flag::LeaderElect] {
                assert_eq!(after.get(flag), read(&before).get(flag), "{words:?}");
            }
        }
    }
}

//! The autoscaler's command line: reading it as its flag parser does, and changing it.

use std::ops::Range;

use crate::k8s::{CommandLine, Container, Environment, Expanded};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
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

#[derive(Debug)]
pub struct Flags {
    given: Vec<Given>,
    /// Whether they stand inside a shell script and not in words of their own.
    pub scripted: bool,
    /// The source of a whole word that cannot be seen, and so could be any flag.
    hidden_word: Option<String>,
}

#[derive(Debug)]
struct Given {
    flag: Flag,
    value: Expanded,
    /// Its place in `command` followed by `args`.
    words: Range<usize>,
}

/// The words that take the place of every use of a flag.
pub type Replacement = (Flag, Vec<String>);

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
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(flag, _)| *flag == self).map_or("", |(_, name)| name)
    }

    fn is_switch(self) -> bool {
        matches!(
            self,
            Self::Authoritative | Self::LeaderElect | Self::WriteStatus | Self::ForceDelete
        )
    }

    pub fn on(self) -> Replacement {
        (self, vec![format!("--{}", self.name())])
    }

    pub fn set(self, value: &str) -> Replacement {
        (self, vec![format!("--{}={value}", self.name())])
    }
}

impl Flags {
    pub fn of(container: &Container, environment: &Environment) -> Self {
        let CommandLine { words, scripted } = environment.command_line(container);
        Self { scripted, ..Self::parse(&words) }
    }

    fn parse(words: &[Expanded]) -> Self {
        let mut flags = Self { given: Vec::new(), scripted: false, hidden_word: None };
        // Before the first flag, `--` ends those of a wrapper such as tini.
        let mut words = words.iter().enumerate();
        while let Some((start, word)) = words.next() {
            if word.text == "--" && !flags.given.is_empty() {
                break;
            }
            let Some(text) = word.text.strip_prefix("--") else {
                if word.text.starts_with('$') {
                    flags.hidden_word = flags.hidden_word.or(word.hidden.clone());
                }
                continue;
            };
            let (name, inline) =
                text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
            let name = name.replace('_', "-");
            let Some(&(flag, _)) = NAMES.iter().find(|(_, known)| *known == name) else { continue };
            let (last, value) = match inline.or(flag.is_switch().then_some("true")) {
                Some(text) => (start, Expanded { text: text.into(), hidden: word.hidden.clone() }),
                None => words
                    .next()
                    .map_or((start, Expanded::default()), |(index, value)| (index, value.clone())),
            };
            flags.given.push(Given { flag, value, words: start..last + 1 });
        }
        flags
    }

    pub fn all(&self, flag: Flag) -> impl Iterator<Item = &Expanded> {
        self.given.iter().filter(move |given| given.flag == flag).map(|given| &given.value)
    }

    /// The place of each use in `command` followed by `args`.
    pub fn positions(&self, flag: Flag) -> impl Iterator<Item = usize> {
        self.given.iter().filter(move |given| given.flag == flag).map(|given| given.words.start)
    }

    /// The last value, unless that is empty.
    pub fn get(&self, flag: Flag) -> Option<&str> {
        self.all(flag).last().map(|value| value.text.as_str()).filter(|text| !text.is_empty())
    }

    pub fn switch(&self, flag: Flag) -> Option<bool> {
        self.get(flag).map(|text| ["1", "t", "T", "true", "True", "TRUE"].contains(&text))
    }

    /// What of the command line cannot be seen, and where it comes from.
    pub fn hidden(&self) -> Option<String> {
        let value = self.given.iter().find_map(|given| {
            let source = given.value.hidden.as_ref()?;
            Some(format!("the value of --{} comes from {source}", given.flag.name()))
        });
        value.or_else(|| Some(format!("an argument comes from {}", self.hidden_word.as_ref()?)))
    }

    /// `command` and `args`, with every other word as it was. A new flag goes after the last of
    /// those that were read.
    pub fn rewrite(&self, container: &Container, changes: &[Replacement]) -> [Vec<String>; 2] {
        let mut slots: Vec<Vec<String>> =
            container.words().map(|word| vec![word.clone()]).collect();
        let uses = |flag: Flag| self.given.iter().filter(move |given| given.flag == flag);
        for (flag, _) in changes {
            uses(*flag)
                .flat_map(|given| given.words.clone())
                .for_each(|index| slots[index].clear());
        }
        for (flag, words) in changes {
            if let Some(given) = uses(*flag).next().or(self.given.last()) {
                slots[given.words.end - 1].extend(words.iter().cloned());
            }
        }
        let (command, args) = slots.split_at(container.command.len());
        [command.concat(), args.concat()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn container(command: &[&str], args: &[&str]) -> Container {
        let own = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        Container { command: own(command), args: own(args), ..Container::default() }
    }

    fn read(container: &Container) -> Flags {
        Flags::of(container, &Environment::default())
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
        let switch = |words| read(&container(words, &[])).switch(Flag::LeaderElect);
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
            let values: Vec<_> = after.all(Flag::Namespace).map(|value| &value.text).collect();
            assert_eq!(values, ["new"], "{words:?}");
            for flag in [Flag::CloudProvider, Flag::Kubeconfig, Flag::LeaderElect] {
                assert_eq!(after.get(flag), read(&before).get(flag), "{words:?}");
            }
        }
    }
}

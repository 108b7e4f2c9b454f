//! The flags and variables on which a component's needs depend.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::setting::{Gives, Setting, Values, is_flag, spelled};
use crate::k8s::{Environment, Expanded};

/// Every profile has these settings: the words of the command line that are no flags, without
/// their folders; the workload's kind; and its namespace.
pub(crate) const IMPLICIT: [&str; 3] = ["command", "kind", POD_NAMESPACE];
pub(crate) const POD_NAMESPACE: &str = "pod-namespace";

static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\(([^)]*)\)").expect("a valid pattern"));

/// The value of each setting in one container.
#[derive(Clone, Debug, Default)]
pub struct Settings(BTreeMap<String, Values>);

/// Tests on settings. Each is `NAME`, for a setting that is set and not false, or `NAME=VALUE`.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    /// All must hold.
    pub when: Vec<String>,
    /// None may hold.
    pub unless: Vec<String>,
}

impl Settings {
    pub(super) fn defaults(declared: &BTreeMap<String, Setting>) -> Self {
        let values =
            |setting: &Setting| Values { items: setting.default_items(), ..Values::default() };
        Self(declared.iter().map(|(name, setting)| (name.clone(), values(setting))).collect())
    }

    /// Reads the `declared` settings from a container's command line and environment. `kind` and
    /// `namespace` are those of its workload.
    pub fn read(
        declared: &BTreeMap<String, Setting>,
        words: &[Expanded],
        environment: &Environment,
        kind: &str,
        namespace: &str,
    ) -> Self {
        let positional = words.iter().filter(|word| !word.text.starts_with('-'));
        let command = positional.filter_map(|word| word.text.rsplit('/').next()).map(String::from);
        let implicit = [command.collect(), vec![kind.into()], vec![namespace.into()]]
            .map(|items| Values { items, ..Values::default() });
        let values = declared
            .iter()
            .map(|(name, setting)| (name.clone(), setting.read(name, words, environment)));
        let mut settings = Self(values.collect());
        settings.hide_behind_files(declared);
        settings.0.extend(IMPLICIT.map(String::from).into_iter().zip(implicit));
        settings
    }

    /// Marks as hidden each flag that a configuration file may set, since no such file is read.
    fn hide_behind_files(&mut self, declared: &BTreeMap<String, Setting>) {
        let files: Vec<_> = self.files(declared).collect();
        for (file, gives) in files {
            for (name, values) in &mut self.0 {
                let file_decides = gives == Gives::Overrides || !values.is_given;
                if is_flag(name) && name != file && file_decides {
                    values.hidden.get_or_insert_with(|| format!("the file of {}", spelled(file)));
                }
            }
        }
    }

    /// The settings in use that name a file of flags.
    fn files<'d>(
        &self,
        declared: &'d BTreeMap<String, Setting>,
    ) -> impl Iterator<Item = (&'d str, Gives)> {
        let giving =
            declared.iter().filter_map(|(name, setting)| Some((name.as_str(), setting.gives?)));
        giving.filter(|(name, gives)| *gives != Gives::Connection && !self.values(name).is_empty())
    }

    /// Whether a setting gives the component another API server or identity than its pod's.
    pub fn has_own_connection(&self, declared: &BTreeMap<String, Setting>) -> bool {
        declared.iter().any(|(name, setting)| {
            setting.gives == Some(Gives::Connection) && !self.values(name).is_empty()
        })
    }

    /// Each reason why the component may have needs that its profile does not give.
    pub fn uncovered(&self, declared: &BTreeMap<String, Setting>) -> Vec<String> {
        let mut reasons = Vec::new();
        for (name, _) in self.files(declared) {
            reasons.push(format!("the file of {} is not read", spelled(name)));
        }
        for (name, setting) in declared.iter().filter(|(_, setting)| !setting.known.is_empty()) {
            for value in self.values(name) {
                if !setting.known.iter().any(|known| known.eq_ignore_ascii_case(value)) {
                    reasons.push(format!("its profile does not know {}={value}", spelled(name)));
                }
            }
        }
        reasons
    }

    pub fn is_all_seen(&self) -> bool {
        self.0.values().all(|values| values.hidden.is_none())
    }

    pub(super) fn values(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], |values| &values.items)
    }

    /// The first of these settings that cannot be seen, in words.
    pub(super) fn hidden<'a>(&self, mut names: impl Iterator<Item = &'a str>) -> Option<String> {
        names.find_map(|name| {
            let source = self.0.get(name)?.hidden.as_ref()?;
            Some(format!("{}, which may come from {source}", spelled(name)))
        })
    }

    /// The text once for each value of each `$(NAME)` in it, so not at all if one has none.
    pub(super) fn expand(&self, text: &str) -> Vec<String> {
        let found = REFERENCE.captures(text).filter(|found| self.0.contains_key(&found[1]));
        let Some(found) = found else { return vec![text.into()] };
        let (head, tail) = text.split_once(&found[0]).unwrap_or_default();
        let tails = self.expand(tail);
        let values = self.values(&found[1]).iter();
        values
            .flat_map(|value| tails.iter().map(move |tail| format!("{head}{value}{tail}")))
            .collect()
    }

    /// Whether every `when` holds, and no `unless`.
    pub fn meet(&self, conditions: &Conditions) -> bool {
        let holds = |condition: &String| match condition.split_once('=') {
            Some((name, wanted)) => {
                self.values(name).iter().any(|value| value.eq_ignore_ascii_case(wanted))
            }
            None => self.values(condition).iter().any(|value| value != "false"),
        };
        conditions.when.iter().all(holds) && !conditions.unless.iter().any(holds)
    }
}

impl Conditions {
    /// The names of the settings that the conditions test.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.when.iter().chain(&self.unless).filter_map(|condition| condition.split('=').next())
    }
}

/// The settings that the text refers to.
pub(super) fn references(text: &str) -> impl Iterator<Item = &str> {
    REFERENCE.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str()))
}

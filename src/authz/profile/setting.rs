//! One flag or variable of a profile, and how its value is read from a container.

use serde::{Deserialize, Deserializer};

use crate::k8s::{Environment, Expanded};

/// Where a setting is read. Its name is that of its flag, or in capitals that of its variable.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setting {
    /// The variable that stands in for the flag.
    env: Option<String>,
    default: DefaultValue,
    /// Each use of the flag adds to its values. Otherwise the last one counts.
    repeated: bool,
    /// Only the values that hold this text count, as what follows it.
    after: Option<String>,
    /// The values whose needs the profile has. Empty for any.
    pub(super) known: Vec<String>,
    pub(super) gives: Option<Gives>,
}

/// What a setting brings in from outside the pod's spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Gives {
    /// A file with the flags that are not given.
    Defaults,
    /// A file with any flags, which wins over those that are given.
    Overrides,
    /// Another API server or identity than the pod's own.
    Connection,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(untagged, expecting = "true, false, a string or a list of strings")]
enum DefaultValue {
    #[default]
    Unset,
    /// Such a flag takes no separate value.
    Switch(bool),
    Values(#[serde(deserialize_with = "one_or_more")] Vec<String>),
}

/// What one setting is set to in one container.
#[derive(Clone, Debug, Default)]
pub(super) struct Values {
    pub(super) items: Vec<String>,
    /// Where the real value is, if it cannot be seen. The items are then the default.
    pub(super) hidden: Option<String>,
    pub(super) is_given: bool,
}

impl Setting {
    pub(super) fn default_items(&self) -> Vec<String> {
        match &self.default {
            DefaultValue::Unset => Vec::new(),
            DefaultValue::Switch(on) => vec![on.to_string()],
            DefaultValue::Values(items) => items.clone(),
        }
    }

    /// The values of the setting of this name in a container with this command line and
    /// environment.
    pub(super) fn read(&self, name: &str, words: &[Expanded], environment: &Environment) -> Values {
        let given = self.given_values(name, words, environment);
        let hidden = if given.is_empty() && is_flag(name) {
            // A whole word that cannot be seen may be any flag.
            let mut variables = words.iter().filter(|word| word.text.starts_with('$'));
            variables.find_map(|word| word.hidden.clone())
        } else {
            given.iter().find_map(|value| value.hidden.clone())
        };
        if given.is_empty() || hidden.is_some() {
            return Values { items: self.default_items(), hidden, is_given: false };
        }
        let parts = given.iter().flat_map(|value| value.text.split([',', '\n']));
        let items = parts.filter_map(|part| self.parse_item(part)).collect();
        Values { items, hidden: None, is_given: true }
    }

    fn is_switch(&self) -> bool {
        matches!(self.default, DefaultValue::Switch(_))
    }

    /// The flag's values or, where the flag is absent, the variable's.
    fn given_values(
        &self,
        name: &str,
        words: &[Expanded],
        environment: &Environment,
    ) -> Vec<Expanded> {
        let mut given = Vec::new();
        let mut variable = self.env.as_deref();
        if is_flag(name) {
            given = flag_values(name, self.is_switch(), words);
        } else if variable.is_none() {
            variable = Some(name);
        }
        if !self.repeated {
            given.drain(..given.len().saturating_sub(1));
        }
        if given.is_empty()
            && let Some(variable) = variable
        {
            given.extend(environment.get(variable).cloned());
        }
        given
    }

    /// One comma-separated part of a value as conditions compare it. None if the part does not
    /// count.
    fn parse_item(&self, part: &str) -> Option<String> {
        let item = match &self.after {
            Some(mark) => part.split_once(mark)?.1.trim(),
            None => part.trim(),
        };
        let item = if self.is_switch() { spell_bool(item) } else { item };
        if item.is_empty() { None } else { Some(item.to_owned()) }
    }
}

/// Whether a setting's name is that of a flag. A variable's name is in capitals.
pub(super) fn is_flag(name: &str) -> bool {
    name.contains(char::is_lowercase)
}

/// A setting's name as the user writes it: `--flag` or `VARIABLE`.
pub(super) fn spelled(name: &str) -> String {
    if is_flag(name) { format!("--{name}") } else { name.into() }
}

/// The value at each use of a flag on a command line. Go's flag parsers differ in dashes, letter
/// case and underscores, so none of those counts.
pub fn flag_values(name: &str, is_switch: bool, words: &[Expanded]) -> Vec<Expanded> {
    let value = |(index, word): (usize, &Expanded)| {
        let flag = word.text.strip_prefix('-')?.trim_start_matches('-');
        let (written, inline) =
            flag.split_once('=').map_or((flag, None), |(written, value)| (written, Some(value)));
        if !written.replace('_', "-").eq_ignore_ascii_case(&name.replace('_', "-")) {
            return None;
        }
        match inline.or(is_switch.then_some("true")) {
            Some(text) => Some(Expanded { text: text.into(), hidden: word.hidden.clone() }),
            None => words.get(index + 1).cloned(),
        }
    };
    words.iter().enumerate().filter_map(value).collect()
}

/// `true` or `false`, as Go's `ParseBool` reads the text.
fn spell_bool(text: &str) -> &'static str {
    if ["1", "t", "true"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        "true"
    } else {
        "false"
    }
}

/// Reads a string, or a list of strings.
pub(super) fn one_or_more<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a string or a list of strings")]
    enum Strings {
        One(String),
        More(Vec<String>),
    }
    Ok(match Strings::deserialize(deserializer)? {
        Strings::One(text) => vec![text],
        Strings::More(all) => all,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_is_read_in_each_spelling() {
        for (setting, line, expected) in [
            ("{}", "app --my-flag=a --my_flag b", "b"),
            ("{}", "app -My-Flag=a,b", "a b"),
            ("{}", "app --my-flags=a --not-my-flag=b", ""),
            ("{default: a}", "app", "a"),
            ("{default: a}", "app --my-flag=", ""),
            ("{repeated: true, default: [c]}", "app --my-flag a --my-flag=b", "a b"),
            ("{default: false}", "app --my-flag false", "true"),
            ("{default: true}", "app --my-flag=0", "false"),
            ("{after: \"ns=\"}", "app --my-flag=x:name=a,ns=b", "b"),
        ] {
            let setting: Setting = crate::manifest::read_typed(setting).unwrap();
            let words: Vec<_> =
                line.split(' ').map(|word| Expanded { text: word.into(), hidden: None }).collect();
            let values = setting.read("my-flag", &words, &Environment::default());
            assert_eq!(values.items.join(" "), expected, "{line}");
        }
    }
}

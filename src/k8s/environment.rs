//! A container's variables, and their expansion in its command line.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rustc_hash::FxHashMap;

use super::container::{ConfigMap, Container, EnvFromSource, EnvVarSource, KeySelector};
use super::{Meta, Str};

/// The ConfigMaps that could be read, by namespace and name. `None` is known not to exist.
pub type ConfigMaps = FxHashMap<(Str, Str), Option<ConfigMap>>;

/// Text with its variables replaced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Expanded {
    pub text: String,
    /// The source of a part whose value cannot be seen. That part is left as it was written.
    pub hidden: Option<String>,
}

/// What the downward API can tell of a pod before it runs.
#[derive(Clone, Copy, Debug)]
pub struct PodFields<'a> {
    pub namespace: &'a str,
    pub service_account: &'a str,
    pub metadata: &'a Meta,
}

/// A container's `command` and `args`, with their variables replaced.
#[derive(Debug, Default)]
pub struct CommandLine {
    pub words: Vec<Expanded>,
    /// Whether the words were found inside the script of `sh -c`.
    pub scripted: bool,
}

/// A container's variables, as far as they can be known before it runs.
#[derive(Debug, Default)]
pub struct Environment {
    variables: BTreeMap<String, Expanded>,
    /// The prefix and the source of each `envFrom` that cannot be seen.
    hidden_sets: Vec<(String, String)>,
}

static KUBELET: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\$|\$\(([^)]*)\)").expect("a valid pattern"));
static SHELL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{([^}]*)\}|\$(\w+)|(`|\$\()").expect("a valid pattern"));

impl Expanded {
    fn plain(text: &str) -> Self {
        Self { text: text.into(), hidden: None }
    }
}

impl Environment {
    pub fn of(pod: PodFields<'_>, container: &Container, maps: &ConfigMaps) -> Self {
        let mut environment = Self::default();
        for set in &container.env_from {
            environment.add_set(pod, set, maps);
        }
        for variable in &container.env {
            let value =
                match variable.value_from.as_ref().map(|source| value_from(pod, source, maps)) {
                    None => environment.expand(&variable.value),
                    Some(Ok(Some(value))) => Expanded::plain(value),
                    Some(Ok(None)) => continue,
                    Some(Err(source)) => {
                        Expanded { text: format!("$({})", variable.name), hidden: Some(source) }
                    }
                };
            environment.variables.insert(variable.name.clone(), value);
        }
        environment
    }

    /// Adds the variables of one `envFrom`.
    fn add_set(&mut self, pod: PodFields<'_>, set: &EnvFromSource, maps: &ConfigMaps) {
        if let Some(reference) = &set.config_map_ref {
            match config_map_data(pod, reference, maps) {
                Ok(data) => {
                    for (key, value) in data.into_iter().flatten() {
                        self.variables
                            .insert(format!("{}{key}", set.prefix), Expanded::plain(value));
                    }
                }
                Err(source) => self.hidden_sets.push((set.prefix.clone(), source)),
            }
        }
        if let Some(secret) = &set.secret_ref {
            self.hidden_sets.push((set.prefix.clone(), format!("Secret {}", secret.name)));
        }
    }

    /// A variable that is set and not empty.
    pub fn get(&self, name: &str) -> Option<&Expanded> {
        self.variables.get(name).filter(|value| !value.text.is_empty())
    }

    pub fn command_line(&self, container: &Container) -> CommandLine {
        let words: Vec<Expanded> = container.words().map(|word| self.expand(word)).collect();
        match script_words(&words, self) {
            Some(words) => CommandLine { words, scripted: true },
            None => CommandLine { words, scripted: false },
        }
    }

    /// As the kubelet does: `$(NAME)` is replaced if it is set, and `$$` is one `$`.
    fn expand(&self, text: &str) -> Expanded {
        if !text.contains('$') {
            return Expanded::plain(text);
        }
        let mut hidden = None;
        let text = KUBELET.replace_all(text, |found: &Captures<'_>| match found.get(1) {
            None => "$".into(),
            Some(name) => self.value(name.as_str(), &mut hidden).unwrap_or(&found[0]).to_owned(),
        });
        Expanded { text: text.into(), hidden }
    }

    /// `$NAME` and `${NAME}` in a word of a script. The script itself may set any other variable.
    fn expand_in_script(&self, word: &str) -> Expanded {
        let mut hidden = None;
        let text = SHELL.replace_all(word, |found: &Captures<'_>| {
            let name = found.get(1).or(found.get(2));
            let value = name.and_then(|name| self.value(name.as_str(), &mut hidden));
            if value.is_none() {
                hidden.get_or_insert_with(|| "the script that starts it".into());
            }
            value.unwrap_or(&found[0]).to_owned()
        });
        Expanded { text: text.into(), hidden }
    }

    /// A variable's value. Where its source cannot be seen, the first such source is put in `hidden`.
    fn value(&self, name: &str, hidden: &mut Option<String>) -> Option<&str> {
        let value = self.variables.get(name);
        if hidden.is_none() {
            *hidden = match value {
                Some(value) => value.hidden.clone(),
                None => self.hidden_set_of(name),
            };
        }
        value.map(|value| value.text.as_str())
    }

    /// The source of the first `envFrom` that cannot be seen and that may set this variable.
    fn hidden_set_of(&self, name: &str) -> Option<String> {
        let (_, source) = self.hidden_sets.iter().find(|(prefix, _)| name.starts_with(prefix))?;
        Some(source.clone())
    }
}

/// The words of `sh -c SCRIPT ARGUMENT...`.
fn script_words(words: &[Expanded], environment: &Environment) -> Option<Vec<Expanded>> {
    let is_dash_c =
        |text: &str| text.starts_with('-') && !text.starts_with("--") && text.contains('c');
    let position = words.iter().position(|word| is_dash_c(&word.text))?;
    if !words[..position].iter().any(|word| word.text.ends_with("sh")) {
        return None;
    }
    let (script, arguments) = words[position + 1..].split_first()?;
    let text = script.text.replace("\\\n", " ");
    let split =
        shlex::split(&text).unwrap_or_else(|| text.split_whitespace().map(String::from).collect());
    let expand = |word: &String| match word.as_str() {
        "$@" | "${@}" => arguments.to_vec(),
        word => vec![environment.expand_in_script(word.trim_end_matches(';'))],
    };
    Some(split.iter().flat_map(expand).collect())
}

/// The value of a `valueFrom`, or `None` where it leaves the variable unset. The error names a
/// source that cannot be seen.
fn value_from<'a>(
    pod: PodFields<'a>,
    source: &EnvVarSource,
    maps: &'a ConfigMaps,
) -> Result<Option<&'a str>, String> {
    if let Some(reference) = &source.config_map_key_ref {
        let data = config_map_data(pod, reference, maps)?;
        return Ok(data.and_then(|data| data.get(&reference.key)).map(String::as_str));
    }
    if let Some(secret) = &source.secret_key_ref {
        return Err(format!("Secret {}", secret.name));
    }
    let path = source.field_ref.as_ref().map_or("", |field| &field.field_path);
    let key = |map: &str| path.strip_prefix(map)?.strip_prefix("['")?.strip_suffix("']");
    let value = match (path, key("metadata.labels"), key("metadata.annotations")) {
        ("metadata.namespace", ..) => pod.namespace,
        ("spec.serviceAccountName", ..) => pod.service_account,
        (_, Some(key), _) => pod.metadata.labels.get(key).unwrap_or_default(),
        (_, _, Some(key)) => pod.metadata.annotations.get(key).unwrap_or_default(),
        _ => return Err("the running pod".into()),
    };
    Ok(Some(value))
}

/// `None` for an optional ConfigMap that does not exist. The error names one that cannot be seen.
fn config_map_data<'a>(
    pod: PodFields<'_>,
    reference: &KeySelector,
    maps: &'a ConfigMaps,
) -> Result<Option<&'a BTreeMap<String, String>>, String> {
    match maps.get(&(pod.namespace.into(), reference.name.clone())) {
        Some(Some(map)) => Ok(Some(&map.data)),
        Some(None) if reference.optional => Ok(None),
        _ => Err(format!("ConfigMap {}", reference.name)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_expand_once_and_unknown_ones_stay() {
        let variables = [("A", "1"), ("B", "$(A)")];
        let variables = variables.map(|(name, value)| (name.into(), Expanded::plain(value))).into();
        let environment = Environment { variables, hidden_sets: Vec::new() };
        for (text, expanded) in [
            ("x$(A)y$(A)", "x1y1"),
            ("$(B)", "$(A)"),
            ("$$(A)", "$(A)"),
            ("$$$(A)", "$1"),
            ("$(C) $(A $A $", "$(C) $(A $A $"),
        ] {
            assert_eq!(environment.expand(text), Expanded::plain(expanded), "{text}");
        }
    }
}

//! The kubeconfig files, read as kubectl reads them: YAML becomes JSON, what is null or empty is
//! absent, and an entry that is not in use cannot be at fault.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{ConnectError, Options};
use crate::k8s::decode;
use crate::manifest;

/// The fields that name a file, relative to the kubeconfig.
pub(super) const FILE_FIELDS: [&str; 4] =
    ["certificate-authority", "client-certificate", "client-key", "tokenFile"];
const BASE64_FIELDS: [&str; 3] =
    ["certificate-authority-data", "client-certificate-data", "client-key-data"];

/// The user's kubeconfig files, merged. The type has no `Debug`, as it holds credentials.
#[derive(Default)]
pub struct Kubeconfig {
    pub current_context: Option<String>,
    pub contexts: Entries,
    pub clusters: Entries,
    pub users: Entries,
}

/// The contexts, clusters or users by name, each with the file that it came from. Of two with one
/// name, the first counts.
#[derive(Default)]
pub struct Entries(BTreeMap<String, (PathBuf, Value)>);

/// The file of `--kubeconfig`, else those of `KUBECONFIG`, else `~/.kube/config`.
pub(super) fn paths(options: &Options) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
    };
    paths.retain(|path| path.try_exists().unwrap_or(true));
    options.kubeconfig.clone().map_or(paths, |path| vec![path])
}

/// The user's kubeconfig files, merged.
pub fn load(options: &Options) -> Result<Kubeconfig, ConnectError> {
    let mut merged = Kubeconfig::default();
    for path in paths(options) {
        merged.add(&path)?;
    }
    Ok(merged)
}

impl Kubeconfig {
    fn add(&mut self, path: &Path) -> Result<(), ConnectError> {
        let file = path.display().to_string();
        let text = manifest::whole_text(path)
            .map_err(|source| ConnectError::Unreadable { file: file.clone(), source })?;
        let mut config = manifest::first_document(&text)
            .map_err(|line| ConnectError::Invalid { file: file.clone(), line })?;
        drop_empty(&mut config);

        let mistyped =
            |field: &str| ConnectError::Field { file: file.clone(), field: field.into() };
        if !(config.is_object() || config.is_null()) {
            return Err(ConnectError::Invalid { file, line: 1 });
        }
        let current = Option::<String>::deserialize(&config["current-context"]);
        let current = current.map_err(|_| mistyped("current-context"))?;
        self.current_context = self.current_context.take().or(current);
        for (entries, list, body) in [
            (&mut self.contexts, "contexts", "context"),
            (&mut self.clusters, "clusters", "cluster"),
            (&mut self.users, "users", "user"),
        ] {
            let listed = Option::<Vec<Value>>::deserialize(&config[list]);
            for entry in listed.map_err(|_| mistyped(list))?.unwrap_or_default() {
                let name = entry["name"].as_str().unwrap_or_default().into();
                entries.0.entry(name).or_insert_with(|| (path.into(), entry[body].clone()));
            }
        }
        Ok(())
    }
}

impl Entries {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys().filter(|name| !name.is_empty())
    }

    /// Decodes the entry of this name, or with `None` the entry that has no name, if there is one.
    /// `what` is the word for an entry in messages.
    pub(super) fn get<T: DeserializeOwned + Default>(
        &self,
        what: &'static str,
        name: Option<&String>,
    ) -> Result<T, ConnectError> {
        let name = name.cloned().unwrap_or_default();
        let Some((path, entry)) = self.0.get(&name) else {
            if name.is_empty() {
                return Ok(T::default());
            }
            return Err(ConnectError::NoSuch {
                what,
                name,
                known: self.names().cloned().collect(),
            });
        };
        let mut fields = entry.as_object().cloned().unwrap_or_default();
        prepare(&mut fields, path.parent().unwrap_or(path));
        // The decoder's own message would quote the value.
        decode(Value::Object(fields).to_string().as_bytes()).map_err(|error| ConnectError::Field {
            file: path.display().to_string(),
            field: format!("{} of {what} {name}", error.field),
        })
    }
}

/// Removes each field that is null or empty, which kubectl reads as absent. An extension's body
/// belongs to another program and stays whole. So does a list, where an empty argument counts.
fn drop_empty(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null() && field != "");
            for (key, field) in fields {
                if key != "extension" {
                    drop_empty(field);
                }
            }
        }
        Value::Array(elements) => {
            for element in elements {
                drop_empty(element);
            }
        }
        _ => {}
    }
}

/// Makes an entry's fields what kube expects.
fn prepare(fields: &mut Map<String, Value>, folder: &Path) {
    let anchor = |file: &mut String| *file = folder.join(&file).to_string_lossy().into();
    for (key, value) in fields {
        match (key.as_str(), value) {
            (key, Value::String(file)) if FILE_FIELDS.contains(&key) => anchor(file),
            (key, Value::String(data)) if BASE64_FIELDS.contains(&key) => {
                data.retain(|character| !character.is_ascii_whitespace());
            }
            ("extensions", Value::Array(extensions)) => {
                extensions
                    .retain(|entry| entry["name"].is_string() && !entry["extension"].is_null());
            }
            // A bare name is looked up in PATH.
            ("exec", Value::Object(plugin)) => {
                if let Some(Value::String(command)) = plugin.get_mut("command")
                    && command.contains(std::path::is_separator)
                {
                    anchor(command);
                }
            }
            _ => {}
        }
    }
}

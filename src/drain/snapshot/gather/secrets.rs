//! Reads which Secrets exist, and the names of the keys that pods need. It asks the server only
//! for their metadata.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::reader::Reader;
use crate::cluster::{self, Client, Request};
use crate::concurrent::try_join_all;
use crate::drain::snapshot::{Listing, PodSpec, SecretKeys};
use crate::k8s::{Kind, ListOptions, PartialObjectMeta, Str, decode};

/// By the namespace and name of a Secret, the keys without which a container cannot start.
type RequiredKeys<'a> = BTreeMap<(&'a Str, &'a Str), BTreeSet<&'a Str>>;

/// Lists the Secrets of the reader's namespaces. `specs` are pod specs with their namespaces, and
/// only a Secret from which one of them requires a key has its keys kept.
pub(super) async fn read(
    reader: &Reader<'_>,
    specs: &[(&Str, &PodSpec)],
) -> Result<Listing<SecretKeys>, cluster::Error> {
    let required = required_keys(specs);
    let source = reader.source;
    let narrow = |json: &[u8]| {
        let PartialObjectMeta { metadata } = decode(json)?;
        let mut keys = SecretKeys::AtLeast(BTreeSet::new());
        if required.contains_key(&(&metadata.namespace, &metadata.name)) {
            keys = SecretKeys::shown_by(&decode(json)?);
        }
        // With a server, only a file's Secret comes with its data.
        if source.server.is_some() {
            keys = keys.once_applied();
        }
        Ok((metadata.namespace, metadata.name, keys))
    };
    let mut secrets = reader.read(Kind::SECRET, ListOptions::all().metadata(), narrow).await?;
    let Some(server) = &source.server else { return Ok(secrets) };

    let mut in_doubt = Vec::new();
    for (&(namespace, name), keys) in &required {
        let Ok(Some(known)) = secrets.get(namespace, name) else { continue };
        let is_in_doubt = keys.iter().any(|key| known.has(key).is_none());
        if is_in_doubt && !source.is_from_file(&Kind::SECRET, namespace, name) {
            in_doubt.push((namespace, name));
        }
    }
    let reads = in_doubt.iter().map(|(namespace, name)| read_table_row(server, namespace, name));
    for (&(namespace, name), row) in in_doubt.iter().zip(try_join_all(reads).await?) {
        if let Some(keys) = row {
            secrets.insert(namespace.clone(), name.clone(), keys);
        }
    }
    Ok(secrets)
}

fn required_keys<'a>(specs: &[(&'a Str, &'a PodSpec)]) -> RequiredKeys<'a> {
    let mut required = RequiredKeys::new();
    for &(namespace, spec) in specs {
        for (name, keys) in spec.required_secret_keys() {
            required.entry((namespace, name)).or_default().extend(keys);
        }
    }
    required
}

/// Reads a Secret's row of the table that `kubectl get secrets` prints, which has its metadata and
/// the number of its keys. `None` if the server gives no such row.
async fn read_table_row(
    server: &Client,
    namespace: &str,
    name: &str,
) -> Result<Option<SecretKeys>, cluster::Error> {
    let request = Request::table_row(&Kind::SECRET, namespace, name);
    match server.read_as::<Value>(&request).await {
        Ok(table) => Ok(keys_in_table(&table)),
        Err(error) if matches!(error.code(), Some(403 | 404 | 406)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn keys_in_table(table: &Value) -> Option<SecretKeys> {
    let columns = table["columnDefinitions"].as_array()?;
    let data_column = columns.iter().position(|column| column["name"] == "Data")?;
    let row = &table["rows"][0];
    let count = row["cells"][data_column].as_u64()?;
    Some(SecretKeys::counted(&row["object"], count))
}

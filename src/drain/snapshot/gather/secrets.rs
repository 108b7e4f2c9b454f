//! Reads which Secrets exist, and the names of the keys that pods need. It asks for a Secret's
//! data only where the metadata does not name a required key, and keeps no value.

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
    let reads = in_doubt.iter().map(|(namespace, name)| read_keys(server, namespace, name));
    for (&(namespace, name), read) in in_doubt.iter().zip(try_join_all(reads).await?) {
        if let Some(keys) = read {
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

/// Reads one Secret with its data, and keeps only the names of its keys. `None` if the Secret has
/// gone since it was listed, or the server refuses.
async fn read_keys(
    server: &Client,
    namespace: &str,
    name: &str,
) -> Result<Option<SecretKeys>, cluster::Error> {
    // A `Value` takes any JSON, so no error can quote a value of the Secret.
    match server.read_as::<Value>(&Request::secret_with_data(namespace, name)).await {
        Ok(list) => Ok(list["items"].get(0).map(SecretKeys::of_stored)),
        Err(error) if error.code() == Some(403) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

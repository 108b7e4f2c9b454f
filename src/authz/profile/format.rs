//! The profile file: its schema and what makes one invalid.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, de};

use super::needs::{Entry, Profile, Watch};
use super::setting::{Setting, one_or_more};
use super::settings::{Conditions, IMPLICIT};
use super::version::Version;
use crate::manifest::{TypedError, read_typed};

const NEWEST_SCHEMA: u64 = 2;

/// Why a text is not a valid profile. The message names the line and column.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct FormatError(#[from] TypedError);

/// A profile's version alone. It is read first, so that a newer format is reported as such, and not
/// by its first unknown key.
#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    expecting = "a profile, with the keys schemaVersion, name and needs"
)]
struct Header {
    schema_version: SchemaVersion,
}

struct SchemaVersion(u64);

/// A profile as its file spells it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "schemaVersion")]
    _schema_version: SchemaVersion,
    name: String,
    #[serde(default)]
    description: String,
    version: Option<Version>,
    source: Option<String>,
    namespace: Option<String>,
    since: Option<Version>,
    #[serde(default)]
    images: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    when: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    unless: Vec<String>,
    #[serde(default)]
    settings: BTreeMap<String, Setting>,
    #[serde(default)]
    watches: Vec<WatchItem>,
    needs: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WatchItem {
    namespace: String,
    #[serde(default, deserialize_with = "one_or_more")]
    when: Vec<String>,
    #[serde(default, deserialize_with = "one_or_more")]
    unless: Vec<String>,
}

impl Profile {
    pub fn parse(text: &str) -> Result<Self, FormatError> {
        let Header { schema_version } = read_typed(text)?;
        let File {
            name,
            description,
            version,
            source,
            namespace,
            since,
            images,
            when,
            unless,
            settings,
            watches,
            needs,
            ..
        } = read_typed(text)?;
        let watch = |WatchItem { namespace, when, unless }| Watch {
            namespace,
            conditions: Conditions { when, unless },
        };
        let profile = Self {
            name,
            description,
            version,
            source,
            namespace,
            since,
            images,
            conditions: Conditions { when, unless },
            settings,
            watches: watches.into_iter().map(watch).collect(),
            entries: needs,
        };
        profile
            .validate(schema_version)
            .map_err(|problem| FormatError(de::Error::custom(problem)))?;
        Ok(profile)
    }

    /// Refuses a profile that has no need, uses keys of a later version, or refers to an undeclared
    /// setting.
    fn validate(&self, SchemaVersion(schema_version): SchemaVersion) -> Result<(), String> {
        if self.entries.is_empty() {
            return Err("`needs` is empty, so there is nothing to check".into());
        }
        let tested = self
            .entries
            .iter()
            .flat_map(|entry| entry.conditions.names().chain(entry.listed_in.as_deref()));
        let mut used_settings: Vec<&str> = tested
            .chain(self.conditions.names())
            .chain(self.watches.iter().flat_map(Watch::settings))
            .collect();
        if schema_version == 1 {
            let needs_version_2 =
                |entry: &Entry| entry.namespace.is_some() || entry.depends_on.is_some();
            let is_plain = used_settings.is_empty()
                && self.since.is_none()
                && self.images.is_empty()
                && self.settings.is_empty()
                && self.watches.is_empty();
            if !is_plain || self.entries.iter().any(needs_version_2) {
                return Err("images, settings and conditions take `schemaVersion: 2`".into());
            }
            return Ok(());
        }
        used_settings.extend(self.entries.iter().flat_map(Entry::references));
        match used_settings
            .iter()
            .find(|name| !self.settings.contains_key(**name) && !IMPLICIT.contains(name))
        {
            Some(name) => Err(format!("{name:?} is used, but is not among the `settings`")),
            None => Ok(()),
        }
    }
}

impl<'de> Deserialize<'de> for SchemaVersion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Supported;
        impl de::Visitor<'_> for Supported {
            type Value = SchemaVersion;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "a number from 1 to {NEWEST_SCHEMA}")
            }

            fn visit_u64<E: de::Error>(self, version: u64) -> Result<SchemaVersion, E> {
                if (1..=NEWEST_SCHEMA).contains(&version) {
                    return Ok(SchemaVersion(version));
                }
                Err(E::custom(format!(
                    "this release reads versions 1 to {NEWEST_SCHEMA} of the format, not {version}"
                )))
            }
        }
        deserializer.deserialize_u64(Supported)
    }
}

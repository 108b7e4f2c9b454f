//! What a server serves. Each discovery document is read at most once.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList, APIResourceList};

use super::{ApiError, Client};
use crate::concurrent::try_join_all;
use crate::k8s::{Kind, Scope, Str, decode};

/// An aggregated API that is down answers 503 for minutes, so it is not waited for.
const RESOURCE_LIST_ATTEMPTS: u32 = 2;

/// The versions of each named group, the preferred one first.
pub type Groups = BTreeMap<Str, Vec<Str>>;

/// The server's discovery documents: its groups, versions and resources.
#[derive(Clone, Copy)]
pub struct Discovery<'a> {
    client: &'a Client,
}

/// A resource that is no subresource.
#[derive(Clone, Debug)]
pub struct ApiResource {
    pub kind: Kind,
    pub short_names: Vec<String>,
}

impl<'a> Discovery<'a> {
    pub fn of(client: &'a Client) -> Self {
        Self { client }
    }

    pub async fn groups(self) -> Result<Groups, ApiError> {
        let list: APIGroupList = self.read("/apis", Client::READ_ATTEMPTS).await?;
        let versions = |APIGroup { name, mut versions, preferred_version, .. }| {
            versions.sort_by_key(|served| Some(served) != preferred_version.as_ref());
            (name.into(), versions.into_iter().map(|served| served.version.into()).collect())
        };
        Ok(list.groups.into_iter().map(versions).collect())
    }

    /// The resources of one version of a group. There are none where the server does not serve it.
    pub async fn resources(self, group: &str, version: &str) -> Result<Vec<ApiResource>, ApiError> {
        // The group and the version may come from an object's text, so they must not alter the path.
        let path = match group {
            "" if is_name(version) => format!("/api/{version}"),
            _ if is_name(group) && is_name(version) => format!("/apis/{group}/{version}"),
            _ => return Ok(Vec::new()),
        };
        let list: APIResourceList = match self.read(&path, RESOURCE_LIST_ATTEMPTS).await {
            Err(error) if error.code() == Some(404) => return Ok(Vec::new()),
            answer => answer?,
        };
        let parents = list.resources.into_iter().filter(|resource| !resource.name.contains('/'));
        let resources = parents.map(|resource| ApiResource {
            kind: Kind {
                group: group.into(),
                version: version.into(),
                name: resource.kind.into(),
                plural: resource.name.into(),
                scope: Scope::of(resource.namespaced),
            },
            short_names: resource.short_names.unwrap_or_default(),
        });
        Ok(resources.collect())
    }

    /// The resources of every version of a group.
    pub async fn group_resources(self, group: &str) -> Result<Vec<ApiResource>, ApiError> {
        let versions = match group {
            "" => vec!["v1".into()],
            _ => self.groups().await?.remove(group).unwrap_or_default(),
        };
        let lists = versions.iter().map(|version| self.resources(group, version));
        Ok(try_join_all(lists).await?.concat())
    }

    /// The kind that an `apiVersion` and a `kind` name, if the server serves it.
    pub async fn kind(self, api_version: &str, name: &str) -> Result<Option<Kind>, ApiError> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resources = self.resources(group, version).await?;
        Ok(resources.into_iter().map(|resource| resource.kind).find(|kind| kind.name == name))
    }

    async fn read<T: serde::de::DeserializeOwned>(
        self,
        path: &str,
        attempts: u32,
    ) -> Result<T, ApiError> {
        let json = self.client.read_cached(path, attempts).await?;
        decode(&json).map_err(|source| ApiError::Malformed { path: path.into(), source })
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || ".-".contains(character))
}

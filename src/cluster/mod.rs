//! Objects from a server, from files, or from files laid over a server, behind one interface.
//!
//! Callers name a [`Kind`] and a narrow serde struct of their own. Such a struct needs no `Option`
//! for the sake of `null`: a null field is read as absent.

mod api_error;
mod client;
pub mod connect;
mod discovery;
mod list_cache;
mod request;
mod retry;
mod scopes;
mod watch;
mod watch_cache;
mod watch_event;

use std::collections::BTreeSet;

use bytes::Bytes;
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;

use crate::concurrent::try_join_all;
use crate::k8s::{ConfigMaps, DecodeError, Kind, ListOptions, PartialObjectMeta, Str, decode};
use crate::manifest::{InputError, Manifests};
pub use api_error::{ApiError, Status};
pub use client::Client;
pub use discovery::{ApiResource, Discovery, Groups};
pub use request::Request;
pub use retry::{retry, retry_with};
pub use scopes::ResourceScopes;
pub use watch_event::WatchEvent;

/// Where a run's objects come from. With both, an object of the files replaces the server's.
pub struct Source {
    pub files: Option<Manifests>,
    pub server: Option<Client>,
}

/// Why objects that a check needs are not there. The check is then unknown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Gap {
    #[error("you may not {verb} {resource}{}", in_namespace(.namespace))]
    Forbidden { verb: &'static str, resource: String, namespace: Option<Str> },
    #[error("the server does not serve {resource}")]
    NotServed { resource: String },
    #[error("the input holds no {kind}")]
    NotInInput { kind: Str },
}

/// Objects, or the reason that a check on them is unknown.
pub type Known<T> = Result<T, Gap>;

/// A failure that ends the run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Input(#[from] InputError),
}

fn in_namespace(namespace: &Option<Str>) -> String {
    namespace.as_ref().map(|namespace| format!(" in namespace {namespace}")).unwrap_or_default()
}

/// With no server, a kind is known only if the files hold an object of it.
fn known_offline(files_with_kind: Option<&Manifests>, kind: &Kind) -> Known<()> {
    match files_with_kind {
        Some(_) => Ok(()),
        None => Err(Gap::NotInInput { kind: kind.name.clone() }),
    }
}

impl Source {
    /// The namespace of the context or of the files, or else `default`.
    pub fn default_namespace(&self) -> &str {
        let of_files = self.files.as_ref().map(Manifests::default_namespace);
        self.server.as_ref().map(Client::default_namespace).or(of_files).unwrap_or("default")
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        query: &ListOptions,
    ) -> Result<Known<Vec<T>>, Error> {
        let mut items = Vec::new();
        let listed = self.each(kind, query, |item| items.push(item)).await?;
        Ok(listed.map(|()| items))
    }

    /// Hands over one object at a time, so that the caller keeps only what it needs. The server is
    /// read page by page.
    pub async fn each<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        query: &ListOptions,
        mut take: impl FnMut(T),
    ) -> Result<Known<()>, Error> {
        self.each_json(kind, query, &mut |json| decode(json).map(&mut take)).await
    }

    /// [`Self::each`], for a caller that decodes an object in several ways.
    pub async fn each_json(
        &self,
        kind: &Kind,
        query: &ListOptions,
        take: &mut dyn FnMut(&[u8]) -> Result<(), DecodeError>,
    ) -> Result<Known<()>, Error> {
        let files = self.files.as_ref().filter(|files| files.holds(kind));
        if let Some(files) = files {
            files.each(kind, query, take)?;
        }
        let Some(server) = &self.server else {
            return Ok(known_offline(files, kind));
        };
        let in_files: FxHashSet<(&str, &str)> =
            files.iter().flat_map(|files| files.names(kind)).collect();
        let mut take_unless_in_files = |json: &[u8]| {
            if !in_files.is_empty() {
                let PartialObjectMeta { metadata } = decode(json)?;
                if in_files.contains(&(metadata.namespace.as_str(), metadata.name.as_str())) {
                    return Ok(());
                }
            }
            take(json)
        };
        let Err(error) = server.list_through_caches(kind, query, &mut take_unless_in_files).await
        else {
            return Ok(Ok(()));
        };
        let resource = kind.resource();
        match error.code() {
            Some(403) => Ok(Err(Gap::Forbidden {
                verb: "list",
                resource,
                namespace: query.namespace.clone(),
            })),
            Some(404) if files.is_some() => Ok(Ok(())),
            Some(404) => Ok(Err(Gap::NotServed { resource })),
            _ => Err(error.into()),
        }
    }

    /// `Ok(Ok(None))` means that the object is known not to exist.
    pub async fn get<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Known<Option<T>>, Error> {
        let mut found = None;
        let mut take = |json: &[u8]| decode(json).map(|item| found = Some(item));
        let known = self.get_json(kind, namespace, name, &mut take).await?;
        Ok(known.map(|()| found))
    }

    /// Those of these ConfigMaps, by namespace and name, that can be read.
    pub async fn config_maps(&self, names: BTreeSet<(Str, Str)>) -> Result<ConfigMaps, Error> {
        let kind = Kind::CONFIG_MAP;
        let reads = names.iter().map(|(namespace, name)| self.get(&kind, namespace, name));
        let maps = try_join_all(reads).await?;
        Ok(names.into_iter().zip(maps).filter_map(|(key, map)| Some((key, map.ok()?))).collect())
    }

    /// Whether [`Self::get`] would answer from the files and not from the server.
    pub fn is_from_file(&self, kind: &Kind, namespace: &str, name: &str) -> bool {
        self.files.as_ref().is_some_and(|files| files.contains(kind, namespace, name))
    }

    /// [`Self::get`], undecoded. `take` is not called for an object that does not exist.
    pub async fn get_json(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        take: &mut dyn FnMut(&[u8]) -> Result<(), DecodeError>,
    ) -> Result<Known<()>, Error> {
        let files = self.files.as_ref().filter(|files| files.holds(kind));
        if let Some(files) = files
            && files.contains(kind, namespace, name)
        {
            return Ok(Ok(files.get(kind, namespace, name, take)?));
        }
        let Some(server) = &self.server else {
            return Ok(known_offline(files, kind));
        };
        let path = kind.object_path(namespace, name);
        if let Some(cache) = &server.list_cache
            && let Some(taken) = cache.get(kind, namespace, name, take)
        {
            return Ok(Ok(taken.map_err(|source| ApiError::Malformed { path, source })?));
        }
        let reply: Result<Bytes, _> = server.read(&Request::object(kind, &path)).await;
        match reply {
            Ok(json) => Ok(Ok(take(&json).map_err(|source| ApiError::Malformed { path, source })?)),
            Err(error) if error.code() == Some(404) => Ok(Ok(())),
            Err(error) if error.code() == Some(403) => {
                let namespace = if namespace.is_empty() { None } else { Some(namespace.into()) };
                Ok(Err(Gap::Forbidden { verb: "get", resource: kind.resource(), namespace }))
            }
            Err(error) => Err(error.into()),
        }
    }
}

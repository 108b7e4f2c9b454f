//! Lists a kind in just the namespaces that a check needs.

use std::cell::RefCell;
use std::collections::BTreeSet;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde::de::DeserializeOwned;

use super::FEW_NAMESPACES;
use crate::cluster::{self, Gap, Known, Source};
use crate::concurrent::try_join_all;
use crate::drain::snapshot::{Listing, Pod};
use crate::k8s::{DecodeError, Kind, ListOptions, Meta, PartialObjectMeta, Scope, Str, decode};

/// Lists kinds in some namespaces. With no namespace it reads nothing, not even a cluster-scoped
/// kind, since no pod then needs the kind.
#[derive(Clone)]
pub(crate) struct Reader<'a> {
    pub source: &'a Source,
    pub namespaces: BTreeSet<&'a Str>,
}

type Reading<'a, T> = LocalBoxFuture<'a, Result<Listing<T>, cluster::Error>>;

/// An object with its namespace and name.
pub(crate) type Keyed<T> = (Str, Str, T);

impl<'a> Reader<'a> {
    /// A reader of the namespaces of these pods.
    pub(crate) fn of(source: &'a Source, pods: impl IntoIterator<Item = &'a Pod>) -> Self {
        Self { source, namespaces: pods.into_iter().map(|pod| &pod.namespace).collect() }
    }

    /// Lists whole objects. `meta` returns an object's metadata.
    pub(crate) fn whole<T: DeserializeOwned + 'a>(
        &self,
        kind: Kind,
        meta: fn(&T) -> &Meta,
    ) -> Reading<'a, T> {
        self.read(kind, ListOptions::all(), move |json| {
            let item = decode(json)?;
            Ok((meta(&item).namespace.clone(), meta(&item).name.clone(), item))
        })
    }

    /// Lists only the objects' metadata, and keeps what `narrow` makes of it.
    pub(crate) fn metadata<T: 'a>(&self, kind: Kind, narrow: fn(Meta) -> T) -> Reading<'a, T> {
        self.read(kind, ListOptions::all().metadata(), move |json| {
            let PartialObjectMeta { metadata } = decode(json)?;
            Ok((metadata.namespace.clone(), metadata.name.clone(), narrow(metadata)))
        })
    }

    /// Lists a kind, and keeps what `narrow` makes of each object's JSON.
    pub(crate) fn read<'r, T: 'r>(
        &self,
        kind: Kind,
        query: ListOptions,
        narrow: impl Fn(&[u8]) -> Result<Keyed<T>, DecodeError> + 'r,
    ) -> Reading<'r, T>
    where
        'a: 'r,
    {
        let reader = self.clone();
        async move {
            let listing = RefCell::new(Listing::unread(&kind));
            let keep = |json: &[u8]| {
                let (namespace, name, item) = narrow(json)?;
                if kind.scope == Scope::Cluster || reader.namespaces.contains(&namespace) {
                    listing.borrow_mut().insert(namespace, name, item);
                }
                Ok(())
            };
            let cover = |namespace, known| listing.borrow_mut().cover(namespace, known);
            reader.list(&kind, &query, &keep, &cover).await?;
            Ok(listing.into_inner())
        }
        .boxed_local()
    }

    /// Gives each object to `keep`, and what was read to `cover`, as for [`Listing::cover`]. A few
    /// namespaces are listed one by one. More are listed in one request, unless the caller may not
    /// list the whole cluster.
    async fn list(
        &self,
        kind: &Kind,
        query: &ListOptions,
        keep: &dyn Fn(&[u8]) -> Result<(), DecodeError>,
        cover: &dyn Fn(Option<Str>, Known<()>),
    ) -> Result<(), cluster::Error> {
        let wanted = &self.namespaces;
        let is_namespaced = kind.scope == Scope::Namespaced;
        let list_in = async |namespace: Option<Str>| {
            let query = ListOptions { namespace: namespace.clone(), ..query.clone() };
            let known = self.source.each_json(kind, &query, &mut |json| keep(json)).await?;
            if namespace.is_none() && is_namespaced && known.is_ok() {
                // Objects of other namespaces were dropped, so those namespaces stay unknown.
                for &namespace in wanted {
                    cover(Some(namespace.clone()), Ok(()));
                }
            } else {
                cover(namespace, known.clone());
            }
            Ok::<_, cluster::Error>(known)
        };
        let mut one_by_one = wanted.is_empty() || (is_namespaced && wanted.len() <= FEW_NAMESPACES);
        if !one_by_one {
            let of_cluster = list_in(None).await?;
            one_by_one = is_namespaced && matches!(of_cluster, Err(Gap::Forbidden { .. }));
        }
        if one_by_one {
            try_join_all(wanted.iter().map(|&namespace| list_in(Some(namespace.clone())))).await?;
        }
        Ok(())
    }
}

//! Lists that are read once, and then serve every check that asks for their kind.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use tokio::sync::OnceCell;

use super::{ApiError, Status};
use crate::k8s::{
    DecodeError, Kind, ListContent, ListOptions, PartialObjectMeta, Scope, Str, decode,
};
use crate::manifest::{BlockStore, Slot};

/// The lists that a run has read, kept as compressed JSON.
pub(super) struct ListCache {
    /// The namespace that the run is confined to. With `None`, a query for one namespace is answered
    /// from the list of all namespaces, if the user may read that.
    namespace: Option<Str>,
    lists: RefCell<FxHashMap<Key, Rc<OnceCell<Answer>>>>,
}

/// The kind, namespace and content of one list.
type Key = (Kind, Option<Str>, ListContent);

/// The objects, or a 403 or 404, which hold for the whole run. Other errors are not kept.
type Answer = Result<Objects, Status>;

/// A function that is given each object's JSON in turn.
pub(super) type Take<'a> = &'a mut dyn FnMut(&[u8]) -> Result<(), DecodeError>;

#[derive(Default)]
struct Objects {
    store: BlockStore,
    /// By namespace and name.
    slots: BTreeMap<Str, BTreeMap<Str, Slot>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    metadata: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Name {
    namespace: Str,
    name: Str,
}

impl ListCache {
    pub(super) fn new(namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(Str::from), lists: RefCell::default() }
    }

    /// Hands over the objects that `query` picks. `ask` lists the kind on the server, and is called
    /// only where no kept list has the answer.
    pub(super) async fn list(
        &self,
        ask: impl AsyncFn(&ListOptions, Take<'_>) -> Result<(), ApiError>,
        kind: &Kind,
        query: &ListOptions,
        take: Take<'_>,
    ) -> Result<(), ApiError> {
        if query.fields.is_some() {
            return ask(query, take).await;
        }
        // The data of ConfigMaps and Secrets is large, and few queries want it.
        let holds_data = [Kind::CONFIG_MAP, Kind::SECRET].contains(kind);
        let detail = if holds_data { query.detail } else { ListContent::Whole };
        let namespace = match kind.scope {
            Scope::Namespaced => query.namespace.clone(),
            Scope::Cluster => None,
        };
        let widest = if self.namespace.is_some() { namespace.clone() } else { None };
        let mut list = self.entry((kind.clone(), widest.clone(), detail));
        let widest_answer = list.get_or_try_init(|| read(&ask, widest, detail)).await?;
        if widest_answer.as_ref().is_err_and(|status| status.code == 403) {
            list = self.entry((kind.clone(), namespace.clone(), detail));
        }
        let answer = list.get_or_try_init(|| read(&ask, namespace.clone(), detail)).await?;
        let objects = answer.as_ref().map_err(|status| ApiError::Refused(status.clone()))?;
        objects.each(namespace.as_ref(), query, take).map_err(|source| ApiError::Malformed {
            path: kind.collection_path(namespace.as_deref()),
            source,
        })
    }

    /// `None` if no list that would hold the object has been read.
    pub(super) fn get(
        &self,
        kind: &Kind,
        namespace: &str,
        name: &str,
        take: Take<'_>,
    ) -> Option<Result<(), DecodeError>> {
        let namespace = if kind.scope == Scope::Namespaced { namespace } else { "" };
        let lists = self.lists.borrow();
        let objects = [None, Some(namespace.into())].into_iter().find_map(|scope| {
            lists.get(&(kind.clone(), scope, ListContent::Whole))?.get()?.as_ref().ok()
        })?;
        let slot = objects.slots.get(namespace).and_then(|names| names.get(name));
        Some(slot.map_or(Ok(()), |slot| objects.store.with(*slot, take)))
    }

    fn entry(&self, key: Key) -> Rc<OnceCell<Answer>> {
        self.lists.borrow_mut().entry(key).or_default().clone()
    }
}

async fn read(
    ask: &impl AsyncFn(&ListOptions, Take<'_>) -> Result<(), ApiError>,
    namespace: Option<Str>,
    detail: ListContent,
) -> Result<Answer, ApiError> {
    let mut objects = Objects::default();
    let mut keep = |json: &[u8]| {
        let Name { namespace, name } = decode::<Named>(json)?.metadata;
        objects.slots.entry(namespace).or_default().insert(name, objects.store.put(json));
        Ok(())
    };
    let query = ListOptions { namespace, detail, ..ListOptions::all() };
    match ask(&query, &mut keep).await {
        Ok(()) => Ok(Ok(objects)),
        Err(ApiError::Refused(status)) if [403, 404].contains(&status.code) => Ok(Err(status)),
        Err(error) => Err(error),
    }
}

impl Objects {
    fn each(
        &self,
        namespace: Option<&Str>,
        query: &ListOptions,
        take: Take<'_>,
    ) -> Result<(), DecodeError> {
        let mut if_selected = |json: &[u8]| {
            let is_selected = query.labels.is_empty()
                || query.labels.matches(&decode::<PartialObjectMeta>(json)?.metadata.labels);
            if is_selected { take(json) } else { Ok(()) }
        };
        let namespaces = match namespace {
            Some(one) => self.slots.range::<Str, _>(one..=one),
            None => self.slots.range::<Str, _>(..),
        };
        for slot in namespaces.flat_map(|(_, names)| names.values()) {
            self.store.with(*slot, &mut if_selected)?;
        }
        Ok(())
    }
}

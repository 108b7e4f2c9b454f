//! Objects of one kind, and the namespaces in which they could not be read.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::cluster::{Gap, Known};
use crate::k8s::{Kind, Str};

/// Objects of one kind, by namespace and name. A caller may see some namespaces and not others, so
/// every look-up can be unknown. Cluster-scoped objects are in the namespace `""`.
#[derive(Clone, Debug)]
pub struct Listing<T> {
    namespaces: FxHashMap<Str, Known<BTreeMap<Str, T>>>,
    elsewhere: Known<()>,
}

impl<T> Listing<T> {
    /// An empty listing. `elsewhere` is the answer for each namespace that nothing is recorded of:
    /// `Ok` if such a namespace is known to be empty.
    pub fn new(elsewhere: Known<()>) -> Self {
        Self { namespaces: FxHashMap::default(), elsewhere }
    }

    /// A listing of a kind that is known to have no object.
    pub fn empty() -> Self {
        Self::new(Ok(()))
    }

    pub fn insert(&mut self, namespace: Str, name: Str, item: T) {
        if let Ok(items) = self.namespaces.entry(namespace).or_insert_with(|| Ok(BTreeMap::new())) {
            items.insert(name, item);
        }
    }

    /// A listing of a kind that was not asked for, since no check needs the kind.
    pub fn unread(kind: &Kind) -> Self {
        Self::new(Err(Gap::NotInInput { kind: kind.name.clone() }))
    }

    /// Records whether all of a namespace was read, or with `None`, all of the cluster.
    pub fn cover(&mut self, namespace: Option<Str>, known: Known<()>) {
        match (namespace, known) {
            (None, known) => {
                // A list that was cut short proves nothing about what it lacks.
                if known.is_err() {
                    self.namespaces.clear();
                }
                self.elsewhere = known;
            }
            (Some(namespace), Ok(())) => {
                self.namespaces.entry(namespace).or_insert_with(|| Ok(BTreeMap::new()));
            }
            (Some(namespace), Err(gap)) => {
                self.namespaces.insert(namespace, Err(gap));
            }
        }
    }

    /// Drops what is recorded of a namespace, so that it can be read another way.
    pub fn forget(&mut self, namespace: &str) {
        self.namespaces.remove(namespace);
    }

    /// Drops the objects for which `keep` is false, as if they did not exist.
    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        for items in self.namespaces.values_mut().flatten() {
            items.retain(|_, item| keep(item));
        }
    }

    fn items(&self, namespace: &str) -> Result<Option<&BTreeMap<Str, T>>, &Gap> {
        match self.namespaces.get(namespace) {
            Some(known) => known.as_ref().map(Some),
            None => self.elsewhere.as_ref().map(|()| None),
        }
    }

    /// The object of this name. `Ok(None)` means that the object is known not to exist.
    pub fn get(&self, namespace: &str, name: &str) -> Result<Option<&T>, &Gap> {
        Ok(self.items(namespace)?.and_then(|items| items.get(name)))
    }

    /// The objects of a namespace, in order of name.
    pub fn within(&self, namespace: &str) -> Result<impl Iterator<Item = &T> + use<'_, T>, &Gap> {
        Ok(self.items(namespace)?.into_iter().flat_map(BTreeMap::values))
    }

    /// Every object that was read, in no order. Unreadable namespaces are left out.
    pub fn seen(&self) -> impl Iterator<Item = &T> {
        self.namespaces.values().flatten().flat_map(BTreeMap::values)
    }
}

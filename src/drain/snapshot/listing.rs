//! Objects of one kind, and the namespaces in which they could not be read.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::cluster::{Gap, Known};
use crate::k8s::{Kind, Str};

/// Objects of one kind, by namespace and name. A caller may see some namespaces and not others, so
/// every look-up can be unknown. Cluster-scoped objects are in the namespace `""`.
#[derive(Clone, Debug)]
pub struct Listing<T> {
    /// Every object that was ever inserted. Only those whose position `index` has are in the listing.
    objects: Vec<T>,
    index: Index,
}

/// Where each object of a [`Listing`] is. It is not generic, so its maps are compiled only once.
#[derive(Clone, Debug)]
struct Index {
    namespaces: FxHashMap<Str, Known<Positions>>,
    elsewhere: Known<()>,
}

/// By name, the position of each object of one namespace.
type Positions = BTreeMap<Str, usize>;

impl<T> Listing<T> {
    /// An empty listing. `elsewhere` is the answer for each namespace that nothing is recorded of:
    /// `Ok` if such a namespace is known to be empty.
    pub fn new(elsewhere: Known<()>) -> Self {
        Self { objects: Vec::new(), index: Index { namespaces: FxHashMap::default(), elsewhere } }
    }

    /// A listing of a kind that is known to have no object.
    pub fn empty() -> Self {
        Self::new(Ok(()))
    }

    /// A listing of a kind that was not asked for, since no check needs the kind.
    pub fn unread(kind: &Kind) -> Self {
        Self::new(Err(Gap::NotInInput { kind: kind.name.clone() }))
    }

    pub fn insert(&mut self, namespace: Str, name: Str, object: T) {
        self.index.insert(namespace, name, self.objects.len());
        self.objects.push(object);
    }

    /// Records whether all of a namespace was read, or with `None`, all of the cluster.
    pub fn cover(&mut self, namespace: Option<Str>, known: Known<()>) {
        self.index.cover(namespace, known);
    }

    /// Forgets what is recorded of a namespace, so that it can be read another way.
    pub fn forget(&mut self, namespace: &str) {
        self.index.namespaces.remove(namespace);
    }

    /// Leaves out the objects for which `keep` is false, as if they did not exist.
    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) {
        for positions in self.index.namespaces.values_mut().flatten() {
            positions.retain(|_, position| keep(&self.objects[*position]));
        }
    }

    /// The object of this name. `Ok(None)` means that the object is known not to exist.
    pub fn get(&self, namespace: &str, name: &str) -> Result<Option<&T>, &Gap> {
        let position = self.index.positions(namespace)?.get(name);
        Ok(position.map(|position| &self.objects[*position]))
    }

    /// The objects of a namespace, in order of name.
    pub fn within(&self, namespace: &str) -> Result<impl Iterator<Item = &T> + use<'_, T>, &Gap> {
        Ok(self.index.positions(namespace)?.values().map(|position| &self.objects[*position]))
    }

    /// Every object that was read, in no order. Unreadable namespaces are left out.
    pub fn seen(&self) -> impl Iterator<Item = &T> {
        let positions = self.index.namespaces.values().flatten().flat_map(Positions::values);
        positions.map(|position| &self.objects[*position])
    }
}

impl Index {
    fn insert(&mut self, namespace: Str, name: Str, position: usize) {
        if let Ok(positions) = self.namespaces.entry(namespace).or_insert(Ok(Positions::new())) {
            positions.insert(name, position);
        }
    }

    fn cover(&mut self, namespace: Option<Str>, known: Known<()>) {
        match (namespace, known) {
            (None, known) => {
                // A list that was cut short proves nothing about what it lacks.
                if known.is_err() {
                    self.namespaces.clear();
                }
                self.elsewhere = known;
            }
            (Some(namespace), Ok(())) => {
                self.namespaces.entry(namespace).or_insert(Ok(Positions::new()));
            }
            (Some(namespace), Err(gap)) => {
                self.namespaces.insert(namespace, Err(gap));
            }
        }
    }

    fn positions(&self, namespace: &str) -> Result<&Positions, &Gap> {
        static NONE: Positions = Positions::new();
        match self.namespaces.get(namespace) {
            Some(known) => known.as_ref(),
            None => self.elsewhere.as_ref().map(|()| &NONE),
        }
    }
}

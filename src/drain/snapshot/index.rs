//! Finds the pods of a selector, and the selectors of a pod, without trying every pair.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::{Pod, Pods};
use crate::k8s::{Operator, Requirement, Selector, Str, StringMap};

/// Pods by label. A label is indexed in a namespace when a selector first asks for it.
pub(crate) struct PodIndex<'a> {
    pods: &'a Pods,
    by_label: RefCell<FxHashMap<(Option<Str>, Str), ByValue>>,
}

/// For each value of a label, the positions of the pods that have the value.
type ByValue = FxHashMap<Str, Vec<usize>>;

/// Items that have a selector, indexed by one label that the selector requires.
pub(crate) struct SelectorIndex<'a, T> {
    by_label: FxHashMap<(&'a str, &'a str), Vec<T>>,
    unindexed: Vec<T>,
}

/// A [`SelectorIndex`] for each namespace, and under `None` one for selectors of every namespace.
pub(crate) struct NamespacedIndex<'a, T>(FxHashMap<Option<&'a str>, SelectorIndex<'a, T>>);

/// The requirements that list a label's values. No other requirement can be looked up in an index.
fn in_requirements(selector: &Selector) -> impl Iterator<Item = &Requirement> {
    selector.0.iter().filter(|requirement| requirement.operator == Operator::In)
}

fn distinct(values: &[Str]) -> impl Iterator<Item = &str> {
    let first = |(index, value): &(usize, &Str)| !values[..*index].contains(value);
    values.iter().enumerate().filter(first).map(|(_, value)| value.as_str())
}

fn index_by(pods: &[Pod], label: &str) -> ByValue {
    let mut by_value = ByValue::default();
    for (position, pod) in pods.iter().enumerate() {
        if let Some(value) = pod.labels.get(label) {
            by_value.entry(value.into()).or_default().push(position);
        }
    }
    by_value
}

impl<'a> PodIndex<'a> {
    pub(crate) fn new(pods: &'a Pods) -> Self {
        Self { pods, by_label: RefCell::default() }
    }

    /// The pods that a selector matches in one namespace, or with `None`, in all.
    pub(crate) fn matching(&self, namespace: Option<&Str>, selector: &Selector) -> Vec<&'a Pod> {
        let pods = namespace.map_or(self.pods.all(), |namespace| self.pods.within(namespace));
        let key = |requirement: &Requirement| (namespace.cloned(), requirement.key.clone());
        let mut by_label = self.by_label.borrow_mut();
        for requirement in in_requirements(selector) {
            by_label.entry(key(requirement)).or_insert_with(|| index_by(pods, &requirement.key));
        }
        // Only the pods that meet the narrowest requirement are tried against the whole selector.
        let positions_meeting = |requirement: &Requirement| -> Vec<&Vec<usize>> {
            let by_value = &by_label[&key(requirement)];
            distinct(&requirement.values).filter_map(|value| by_value.get(value)).collect()
        };
        let narrowest = in_requirements(selector)
            .map(positions_meeting)
            .min_by_key(|lists| lists.iter().map(|positions| positions.len()).sum::<usize>());
        let matches = |pod: &&Pod| selector.matches(&pod.labels);
        match narrowest {
            Some(lists) => {
                let candidates = lists.into_iter().flatten().map(|position| &pods[*position]);
                candidates.filter(matches).collect()
            }
            None => pods.iter().filter(matches).collect(),
        }
    }
}

impl<T> Default for SelectorIndex<'_, T> {
    fn default() -> Self {
        Self { by_label: FxHashMap::default(), unindexed: Vec::new() }
    }
}

impl<'a, T: Copy> SelectorIndex<'a, T> {
    /// Files the item under the required label that has the fewest items so far.
    pub(crate) fn insert(&mut self, selector: &'a Selector, item: T) {
        let labels = |requirement: &'a Requirement| {
            distinct(&requirement.values).map(|value| (requirement.key.as_str(), value))
        };
        let items_under = |requirement: &&'a Requirement| -> usize {
            labels(requirement).filter_map(|label| self.by_label.get(&label)).map(Vec::len).sum()
        };
        match in_requirements(selector).min_by_key(items_under) {
            Some(rarest) => {
                for label in labels(rarest) {
                    self.by_label.entry(label).or_default().push(item);
                }
            }
            None => self.unindexed.push(item),
        }
    }

    /// The items whose selector may match these labels. Each item that does match is there once.
    pub(crate) fn candidates(&self, labels: &StringMap) -> Vec<T> {
        let mut items = self.unindexed.clone();
        if !self.by_label.is_empty() {
            for (key, value) in labels.iter() {
                items.extend(
                    self.by_label.get(&(key.as_str(), value.as_str())).into_iter().flatten(),
                );
            }
        }
        items
    }
}

impl<T> Default for NamespacedIndex<'_, T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<'a, T: Copy> NamespacedIndex<'a, T> {
    pub(crate) fn insert(&mut self, namespace: Option<&'a str>, selector: &'a Selector, item: T) {
        self.0.entry(namespace).or_default().insert(selector, item);
    }

    /// The items whose selector may match a pod with these labels in this namespace.
    pub(crate) fn candidates(&self, namespace: &str, labels: &StringMap) -> Vec<T> {
        let indexes = [Some(namespace), None].into_iter().filter_map(|key| self.0.get(&key));
        indexes.flat_map(|index| index.candidates(labels)).collect()
    }
}

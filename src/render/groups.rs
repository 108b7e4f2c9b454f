//! Groups items by a key, and keeps their order.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// The items of each key. The groups come in the order of their first items.
pub(super) fn grouped<K: Copy + Eq + Hash, T>(
    items: impl IntoIterator<Item = T>,
    key_of: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut groups = Vec::new();
    let mut indexes = FxHashMap::default();
    for item in items {
        let key = key_of(&item);
        let index = *indexes.entry(key).or_insert(groups.len());
        if index == groups.len() {
            groups.push((key, Vec::new()));
        }
        groups[index].1.push(item);
    }
    groups
}

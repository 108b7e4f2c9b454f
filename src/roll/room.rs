//! The room that evicted pods still need. A controller may be slow to create a replacement, and a
//! StatefulSet waits until the old pod is gone. Until then the cluster does not show that need.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::objects::{Lifecycle, Pod, PodState};
use crate::cluster::{Error, Source};
use crate::k8s::{Kind, ListOptions, ObjectRef, Str, decode};

/// By node, the pods that it had when its drain began.
#[derive(Default)]
pub struct Departures(RefCell<FxHashMap<Str, Vec<Departure>>>);

struct Departure {
    pod: Pod,
    json: Value,
    /// How many pods of its workload had a node then.
    placed: usize,
}

/// The pods that have a node, and will keep it.
#[derive(Default)]
struct Placed {
    counts: FxHashMap<ObjectRef, usize>,
    /// By namespace and name.
    pods: FxHashSet<(Str, Str)>,
}

impl Placed {
    /// `visit` gets each of those pods.
    async fn read(source: &Source, mut visit: impl FnMut(Pod, &[u8])) -> Result<Self, Error> {
        let mut placed = Self::default();
        let mut take = |json: &[u8]| {
            let pod = Pod::decode(json)?;
            let is_going = pod.state == PodState::Ending || pod.is_detached;
            if !pod.node.is_empty() && !is_going && pod.lifecycle != Lifecycle::Stays {
                *placed.counts.entry(pod.workload.clone()).or_default() += 1;
                placed.pods.insert((pod.namespace.clone(), pod.name.clone()));
                visit(pod, json);
            }
            Ok(())
        };
        // Where pods cannot be read, the check that follows says so.
        let _ = source.each_json(&Kind::POD, &ListOptions::all(), &mut take).await?;
        Ok(placed)
    }

    fn count(&self, workload: &ObjectRef) -> usize {
        self.counts.get(workload).copied().unwrap_or_default()
    }
}

impl Departures {
    /// Notes the pods of these nodes, before any is evicted.
    pub async fn note(&self, source: &Source, nodes: &[Str]) -> Result<(), Error> {
        let nodes = FxHashSet::from_iter(nodes);
        let mut found = Vec::new();
        let keep = |pod: Pod, json: &[u8]| {
            if nodes.contains(&pod.node) && pod.workload.kind != Kind::POD.name {
                found.extend(decode::<Value>(json).map(|json| (pod, json)));
            }
        };
        let placed = Placed::read(source, keep).await?;
        let mut all = self.0.borrow_mut();
        all.retain(|node, _| !nodes.contains(node));
        for (pod, mut json) in found {
            // The items of a list have neither.
            json["apiVersion"] = json!("v1");
            json["kind"] = json!("Pod");
            let placed = placed.count(&pod.workload);
            all.entry(pod.node.clone()).or_default().push(Departure { pod, json, placed });
        }
        Ok(())
    }

    pub fn forget(&self, node: &str) {
        self.0.borrow_mut().remove(node);
    }

    /// The pods that have left these nodes and whose replacements have no node yet, as they were.
    pub async fn unplaced(&self, source: &Source, nodes: &[Str]) -> Result<Vec<Value>, Error> {
        if !nodes.iter().any(|node| self.0.borrow().contains_key(node)) {
            return Ok(Vec::new());
        }
        let placed = Placed::read(source, |_, _| {}).await?;
        let all = self.0.borrow();
        let departures = || nodes.iter().filter_map(|node| all.get(node)).flatten();
        let mut missing: FxHashMap<&ObjectRef, usize> = FxHashMap::default();
        for Departure { pod, placed: before, .. } in departures() {
            let missing = missing.entry(&pod.workload).or_default();
            *missing = before.saturating_sub(placed.count(&pod.workload)).max(*missing);
        }
        let mut unplaced = Vec::new();
        for Departure { pod, json, .. } in departures() {
            let missing = missing.entry(&pod.workload).or_default();
            if *missing > 0 && !placed.pods.contains(&(pod.namespace.clone(), pod.name.clone())) {
                *missing -= 1;
                unplaced.push(json.clone());
            }
        }
        Ok(unplaced)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::Manifests;

    fn cluster(pods: &[(&str, &str)]) -> Source {
        let pod = |(name, node): &(&str, &str)| {
            let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
            let metadata = json!({"namespace": "shop", "name": name, "ownerReferences": [owner]});
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}})
        };
        Source { files: Some(Manifests::from_objects(pods.iter().map(pod))), server: None }
    }

    #[tokio::test]
    async fn an_evicted_pod_needs_room_until_its_replacement_has_a_node() {
        let departures = Departures::default();
        let nodes = ["a".into()];
        let before = cluster(&[("web-1", "a"), ("web-2", "a"), ("web-3", "b")]);
        departures.note(&before, &nodes).await.unwrap();
        for (now, expected) in [
            (&[("web-1", "a"), ("web-2", "a"), ("web-3", "b")][..], &[][..]),
            (&[("web-1", "a"), ("web-3", "b")], &["web-2"]),
            (&[("web-1", "a"), ("web-3", "b"), ("web-4", "")], &["web-2"]),
            (&[("web-1", "a"), ("web-3", "b"), ("web-4", "c")], &[]),
            (&[("web-3", "b")], &["web-1", "web-2"]),
        ] {
            let unplaced = departures.unplaced(&cluster(now), &nodes).await.unwrap();
            let names = unplaced.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap());
            assert_eq!(Vec::from_iter(names), expected, "{now:?}");
        }
    }
}

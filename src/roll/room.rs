//! Remembers the pods that a roll has evicted, because they still need room. A controller may be slow
//! to create a replacement, and a StatefulSet waits until the old pod is gone. Until then nothing in
//! the cluster shows that need, and the roll would take out more nodes than the cluster can spare.

use std::cell::RefCell;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::objects::{Pod, PodState};
use crate::cluster::{Error, Source};
use crate::k8s::{Kind, ListOptions, ObjectRef, Str, decode};

/// For each node in flight, the pods that it had when its drain began.
#[derive(Default)]
pub(crate) struct Departures(RefCell<FxHashMap<Str, Vec<Departure>>>);

/// A pod as it was before the drain of its node.
struct Departure {
    pod: Pod,
    json: Value,
    /// How many pods of its workload had a node at that time.
    placed_before: usize,
}

/// The pods that have a node and are not leaving it. Those that no drain moves are left out.
#[derive(Default)]
struct PlacedPods {
    count_by_workload: FxHashMap<ObjectRef, usize>,
    /// The namespace and name of each.
    names: FxHashSet<(Str, Str)>,
}

impl PlacedPods {
    /// Reads all pods. `visit` gets each placed pod with its JSON.
    async fn read(source: &Source, mut visit: impl FnMut(Pod, &[u8])) -> Result<Self, Error> {
        let mut placed = Self::default();
        let mut add = |json: &[u8]| {
            let pod = Pod::decode(json)?;
            let is_leaving = pod.state == PodState::Ending || pod.is_detached;
            if !pod.node.is_empty() && !is_leaving && !pod.stays_on_node() {
                *placed.count_by_workload.entry(pod.workload.clone()).or_default() += 1;
                placed.names.insert((pod.namespace.clone(), pod.name.clone()));
                visit(pod, json);
            }
            Ok(())
        };
        // If the caller may not read pods, the drain's check that follows reports that.
        let _ = source.each_json(&Kind::POD, &ListOptions::all(), &mut add).await?;
        Ok(placed)
    }

    fn count(&self, workload: &ObjectRef) -> usize {
        self.count_by_workload.get(workload).copied().unwrap_or_default()
    }

    fn contains(&self, pod: &Pod) -> bool {
        self.names.contains(&(pod.namespace.clone(), pod.name.clone()))
    }
}

impl Departures {
    /// Remembers the pods of these nodes that a controller will replace. Call it before any eviction.
    pub(crate) async fn remember(&self, source: &Source, nodes: &[Str]) -> Result<(), Error> {
        let nodes: FxHashSet<&Str> = nodes.iter().collect();
        let mut leaving = Vec::new();
        let keep_if_leaving = |pod: Pod, json: &[u8]| {
            let has_controller = pod.workload.kind != Kind::POD.name;
            if has_controller
                && nodes.contains(&pod.node)
                && let Ok(json) = decode::<Value>(json)
            {
                leaving.push((pod, json));
            }
        };
        let placed = PlacedPods::read(source, keep_if_leaving).await?;

        let mut by_node = self.0.borrow_mut();
        by_node.retain(|node, _| !nodes.contains(node));
        for (pod, mut json) in leaving {
            // The items of a list have no apiVersion and no kind, and a manifest needs both.
            json["apiVersion"] = json!("v1");
            json["kind"] = json!("Pod");
            let placed_before = placed.count(&pod.workload);
            by_node.entry(pod.node.clone()).or_default().push(Departure {
                pod,
                json,
                placed_before,
            });
        }
        Ok(())
    }

    pub(crate) fn forget(&self, node: &str) {
        self.0.borrow_mut().remove(node);
    }

    /// The JSON of the pods that have left these nodes, and whose replacements have no node yet.
    pub(crate) async fn unplaced_pods(
        &self,
        source: &Source,
        nodes: &[Str],
    ) -> Result<Vec<Value>, Error> {
        if !nodes.iter().any(|node| self.0.borrow().contains_key(node)) {
            return Ok(Vec::new());
        }
        let placed = PlacedPods::read(source, |_, _| {}).await?;
        let by_node = self.0.borrow();
        let departures: Vec<_> =
            nodes.iter().filter_map(|node| by_node.get(node)).flatten().collect();

        let mut missing_by_workload: FxHashMap<&ObjectRef, usize> = FxHashMap::default();
        for Departure { pod, placed_before, .. } in &departures {
            let missing = missing_by_workload.entry(&pod.workload).or_default();
            *missing = placed_before.saturating_sub(placed.count(&pod.workload)).max(*missing);
        }
        let mut unplaced = Vec::new();
        for Departure { pod, json, .. } in &departures {
            let missing = missing_by_workload.entry(&pod.workload).or_default();
            if *missing > 0 && !placed.contains(pod) {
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
        departures.remember(&before, &nodes).await.unwrap();
        for (now, expected) in [
            (&[("web-1", "a"), ("web-2", "a"), ("web-3", "b")][..], &[][..]),
            (&[("web-1", "a"), ("web-3", "b")], &["web-2"]),
            (&[("web-1", "a"), ("web-3", "b"), ("web-4", "")], &["web-2"]),
            (&[("web-1", "a"), ("web-3", "b"), ("web-4", "c")], &[]),
            (&[("web-3", "b")], &["web-1", "web-2"]),
        ] {
            let unplaced = departures.unplaced_pods(&cluster(now), &nodes).await.unwrap();
            let names = unplaced.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap());
            assert_eq!(names.collect::<Vec<_>>(), expected, "{now:?}");
        }
    }
}

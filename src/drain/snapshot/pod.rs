//! Pods, kept small, and the indexes that find them.
//!
//! A surge starts a pod's replacement before the pod is evicted.

use std::collections::BTreeSet;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::{INDEX_FAILURES, MIRROR, NotReady, PodSpec, Spec, WirePodStatus};
use crate::k8s::{Meta, ObjectRef, OwnerReference, Str, StringMap};

/// A pod. Its labels, annotations, controller and spec are shared with the pods that have equal
/// ones.
#[derive(Clone, Debug)]
pub struct Pod {
    pub namespace: Str,
    pub name: Str,
    pub uid: Str,
    pub resource_version: Str,
    pub labels: Arc<StringMap>,
    /// Only the annotations that bear on a drain.
    pub annotations: Arc<StringMap>,
    pub controller: Option<Arc<OwnerReference>>,
    pub finalizers: Box<[Str]>,
    /// When the grace period ends, for a pod that is terminating.
    pub deletion: Option<Timestamp>,
    /// Empty until the pod is scheduled.
    pub node: Str,
    /// The spec without `node_name`, so that replicas can share one.
    pub spec: Arc<PodSpec>,
    pub phase: Phase,
    pub started: Option<Timestamp>,
    pub ready_since: Option<Timestamp>,
    pub not_ready: Option<Box<NotReady>>,
    /// The node on which the scheduler keeps room for this pod until the pods it preempted are
    /// gone.
    pub nominated_node: Option<Box<Str>>,
}

/// A pod's `status.phase`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Unknown,
}

/// A pod as the API writes it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WirePod {
    pub metadata: Meta,
    pub spec: Spec,
    status: WirePodStatus,
}

/// Makes equal labels, owners and specs one allocation.
#[derive(Default)]
pub struct Interner {
    maps: FxHashSet<Arc<StringMap>>,
    owners: FxHashSet<Arc<OwnerReference>>,
    specs: FxHashSet<Arc<PodSpec>>,
    names: FxHashSet<Str>,
    /// The extended resources that pods were given by dynamic resource allocation.
    pub(super) dra_resources: BTreeSet<Str>,
}

/// Pods in order of namespace and name.
#[derive(Default)]
pub struct Pods {
    all: Vec<Pod>,
    by_node: FxHashMap<Str, Vec<usize>>,
    /// The positions of the pods that mount each claim, by namespace and claim name.
    by_claim: OnceLock<FxHashMap<(Str, Str), Vec<usize>>>,
}

/// Marks a pod to which a LimitRange gave a request or a limit.
pub(crate) const LIMIT_RANGER: &str = "kubernetes.io/limit-ranger";

/// Marks a pod that serves only its own node, although no DaemonSet controls it.
pub(crate) const DAEMONSET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";

/// The prefixes of the annotations that bear on a drain. A pod keeps no other.
const KEPT_ANNOTATIONS: &[&str] = &[
    LIMIT_RANGER,
    INDEX_FAILURES,
    DAEMONSET_POD,
    MIRROR,
    "karpenter.sh/do-not-",
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "descheduler.alpha.kubernetes.io/",
    "kubevirt.io/",
    "kubectl-safeops/",
];

impl Pod {
    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether the pod is neither finished nor terminating.
    pub fn is_active(&self) -> bool {
        self.deletion.is_none() && !self.is_finished()
    }

    /// Whether the pod is active and Ready.
    pub fn is_ready(&self) -> bool {
        self.is_active() && self.ready_since.is_some()
    }

    /// Whether the pod's containers stay down once they have succeeded.
    pub fn can_finish(&self) -> bool {
        ["Never", "OnFailure"].contains(&self.spec.restart_policy.as_str())
    }

    pub fn object(&self) -> ObjectRef {
        ObjectRef::new("Pod", &self.namespace, &self.name)
    }

    /// `NAMESPACE/NAME`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// The ReplicaSet that is about to adopt a pod whose surge has just been rolled back.
fn adopting_replica_set(pod: &Meta) -> Option<&OwnerReference> {
    let hash = pod.labels.get("pod-template-hash")?;
    let mut owners = pod.owner_references.iter();
    owners.find(|owner| {
        owner.kind == "ReplicaSet" && owner.group() == "apps" && owner.name.ends_with(hash)
    })
}

/// `protect` makes a detached pod's Deployment its controller, only so that other drainers evict the
/// pod. That controller does not replace it.
fn is_deployment_of_detached_pod(controller: &OwnerReference, pod: &Meta) -> bool {
    controller.kind == "Deployment" && pod.annotations.contains(super::record::ON_POD)
}

/// Returns the pool's copy of a value, and adds the value if the pool has none.
fn share<T: Hash + Eq>(pool: &mut FxHashSet<Arc<T>>, value: T) -> Arc<T> {
    pool.get(&value).cloned().unwrap_or_else(|| {
        let shared = Arc::new(value);
        pool.insert(shared.clone());
        shared
    })
}

impl Interner {
    /// Narrows a pod as the API writes it.
    pub fn pod(&mut self, wire: WirePod) -> Pod {
        let WirePod { metadata, spec: Spec(mut spec), status } = wire;
        status.apply_resize(&mut spec);
        let mappings = &status.extended_resource_claim_status.request_mappings;
        self.dra_resources.extend(mappings.iter().map(|mapping| mapping.resource_name.clone()));
        let kept_annotations = metadata
            .annotations
            .iter()
            .filter(|(key, _)| KEPT_ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix)))
            .map(|(key, value)| (key.clone(), value.clone()));
        // A manifest has no UID, and the rules tell pods apart by it.
        let uid = match metadata.uid.as_str() {
            "" => format!("{}/{}", metadata.namespace, metadata.name).into(),
            _ => metadata.uid.clone(),
        };
        Pod {
            controller: metadata
                .controller()
                .filter(|owner| !is_deployment_of_detached_pod(owner, &metadata))
                .or(adopting_replica_set(&metadata))
                .map(|owner| share(&mut self.owners, owner.clone())),
            annotations: share(&mut self.maps, kept_annotations.collect()),
            labels: share(&mut self.maps, metadata.labels),
            namespace: self.name(metadata.namespace),
            name: metadata.name,
            uid,
            resource_version: metadata.resource_version,
            finalizers: metadata.finalizers.into(),
            deletion: metadata.deletion_timestamp,
            node: self.name(std::mem::take(&mut spec.node_name)),
            spec: self.spec(spec),
            phase: status.phase,
            started: status.start_time.or(metadata.creation_timestamp),
            ready_since: status.ready_since(),
            not_ready: status.not_ready(metadata.creation_timestamp).map(Box::new),
            nominated_node: Some(status.nominated_node_name)
                .filter(|node| !node.is_empty())
                .map(Box::new),
        }
    }

    pub fn spec(&mut self, spec: PodSpec) -> Arc<PodSpec> {
        share(&mut self.specs, spec)
    }

    fn name(&mut self, name: Str) -> Str {
        self.names.get(&name).cloned().unwrap_or_else(|| {
            self.names.insert(name.clone());
            name
        })
    }
}

impl Pods {
    pub fn new(mut all: Vec<Pod>) -> Self {
        all.sort_unstable_by(|left, right| {
            (&left.namespace, &left.name).cmp(&(&right.namespace, &right.name))
        });
        let mut by_node: FxHashMap<Str, Vec<usize>> = FxHashMap::default();
        for (index, pod) in all.iter().enumerate() {
            by_node.entry(pod.node.clone()).or_default().push(index);
        }
        Self { all, by_node, by_claim: OnceLock::new() }
    }

    /// Adds each pod of `more` whose namespace and name are not there yet.
    pub fn with(self, mut more: Vec<Pod>) -> Self {
        more.retain(|new| {
            self.within(&new.namespace).binary_search_by(|pod| pod.name.cmp(&new.name)).is_err()
        });
        if more.is_empty() { self } else { Self::new(self.all.into_iter().chain(more).collect()) }
    }

    pub fn all(&self) -> &[Pod] {
        &self.all
    }

    /// The pods on a node, or with an empty name, the pods that are not scheduled.
    pub fn on(&self, node: &str) -> impl Iterator<Item = &Pod> + use<'_> {
        self.by_node.get(node).into_iter().flatten().map(|index| &self.all[*index])
    }

    /// The scheduled pods that mount a claim and have not finished.
    pub fn using_claim(
        &self,
        namespace: &Str,
        claim: &Str,
    ) -> impl Iterator<Item = &Pod> + use<'_> {
        let by_claim = self.by_claim.get_or_init(|| self.index_by_claim());
        let users = by_claim.get(&(namespace.clone(), claim.clone()));
        users.into_iter().flatten().map(|index| &self.all[*index])
    }

    fn index_by_claim(&self) -> FxHashMap<(Str, Str), Vec<usize>> {
        let mut by_claim: FxHashMap<(Str, Str), Vec<usize>> = FxHashMap::default();
        for (index, pod) in self.all.iter().enumerate() {
            if pod.node.is_empty() || pod.is_finished() {
                continue;
            }
            for claim in pod.spec.claims() {
                by_claim.entry((pod.namespace.clone(), claim.clone())).or_default().push(index);
            }
        }
        by_claim
    }

    /// The pods of a namespace, in order of name.
    pub fn within(&self, namespace: &str) -> &[Pod] {
        let start = self.all.partition_point(|pod| pod.namespace.as_str() < namespace);
        let end = self.all.partition_point(|pod| pod.namespace.as_str() <= namespace);
        &self.all[start..end]
    }
}

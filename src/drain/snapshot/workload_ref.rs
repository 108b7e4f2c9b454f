//! The workload that a pod belongs to, as its users think of it: a Deployment, not its ReplicaSet.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another. A workload is
//! awaited if the drain ends only once its replacements are ready.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use super::record::{Awaited, HASH};
use super::{Controller, Lookup, Pod, Workloads};
use crate::k8s::{ObjectRef, OwnerReference, Str};

/// The controller whose pods are counted together, or a pod that has no controller.
#[derive(Clone, Debug)]
pub struct WorkloadRef {
    pub namespace: Str,
    pub name: Str,
    pub owner_kind: OwnerKind,
    /// The custom resource that controls a ReplicaSet or a ReplicationController, such as an Argo
    /// Rollout. Reports name that resource. Comparisons ignore it, as a stored record lacks it.
    pub custom_parent: Option<Box<ObjectRef>>,
}

/// The kind of a workload's controller.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum OwnerKind {
    BuiltIn(Controller),
    /// A controller of this kind, whose behaviour is unknown.
    Custom(Str),
    /// The pod has no controller.
    None,
}

/// What controls a pod's controller in turn.
pub(super) enum Parent<'a> {
    Known(&'a OwnerReference),
    None,
    /// The pod's controller is unreadable, or was created after its kind was listed.
    Unknown,
}

impl WorkloadRef {
    pub fn new(owner_kind: OwnerKind, namespace: &Str, name: &str) -> Self {
        Self { namespace: namespace.clone(), name: name.into(), owner_kind, custom_parent: None }
    }

    /// The workload of a pod.
    pub fn of(pod: &Pod, workloads: &Workloads) -> Self {
        Self::from_owners(pod, &|owner| match workloads.get(&pod.namespace, owner) {
            Lookup::Found(found) => found.owner.as_deref().map_or(Parent::None, Parent::Known),
            _ => Parent::Unknown,
        })
    }

    /// The workload of a pod, given a way to look up what controls the pod's controller.
    pub(super) fn from_owners<'a>(
        pod: &Pod,
        parent_of: &dyn Fn(&OwnerReference) -> Parent<'a>,
    ) -> Self {
        let namespace = &pod.namespace;
        let deployment =
            |name: &str| Self::new(OwnerKind::BuiltIn(Controller::Deployment), namespace, name);
        if let Some(detached) = pod.detached() {
            return deployment(&detached.deployment.name);
        }
        let Some(owner) = pod.controller.as_deref() else {
            return Self::new(OwnerKind::None, namespace, &pod.name);
        };
        let Some(controller) = Controller::of(owner) else {
            return Self::new(OwnerKind::Custom(owner.kind.clone()), namespace, &owner.name);
        };
        let mut custom_parent = None;
        if matches!(controller, Controller::ReplicaSet | Controller::ReplicationController) {
            let is_replica_set = controller == Controller::ReplicaSet;
            match parent_of(owner) {
                Parent::Known(parent) => match Controller::of(parent) {
                    Some(Controller::Deployment) if is_replica_set => {
                        return deployment(&parent.name);
                    }
                    Some(_) => {}
                    None => {
                        let object = ObjectRef::new(&parent.kind, namespace, &parent.name);
                        custom_parent = Some(Box::new(object));
                    }
                },
                Parent::Unknown if is_replica_set => {
                    if let Some(name) = deployment_name_by_hash(pod, owner) {
                        return deployment(name);
                    }
                }
                Parent::Unknown | Parent::None => {}
            }
        }
        Self { custom_parent, ..Self::new(OwnerKind::BuiltIn(controller), namespace, &owner.name) }
    }

    /// The workload that a node's drain record names, if it is of a built-in kind.
    pub fn recorded(awaited: &Awaited) -> Option<Self> {
        let mut controllers = Controller::ALL.into_iter();
        let controller = controllers.find(|controller| controller.kind().name == awaited.kind)?;
        Some(Self::new(OwnerKind::BuiltIn(controller), &awaited.namespace, &awaited.name))
    }

    /// The controller, if it keeps a number of pods ready. A drain awaits only such a workload.
    pub fn replica_controller(&self) -> Option<Controller> {
        match self.owner_kind {
            OwnerKind::BuiltIn(Controller::DaemonSet | Controller::Job) => None,
            OwnerKind::BuiltIn(controller) => Some(controller),
            OwnerKind::Custom(_) | OwnerKind::None => None,
        }
    }

    pub fn is(&self, controller: Controller) -> bool {
        self.owner_kind == OwnerKind::BuiltIn(controller)
    }

    /// Looks up the controller's object in the snapshot.
    pub fn workload<'a>(&self, workloads: &'a Workloads) -> Lookup<'a> {
        match self.owner_kind {
            OwnerKind::BuiltIn(controller) => {
                workloads.named(controller, &self.namespace, &self.name)
            }
            OwnerKind::Custom(_) => Lookup::Custom,
            OwnerKind::None => Lookup::Gone,
        }
    }

    /// The kind of the object that `name` names. For an Argo Rollout that is `ReplicaSet`.
    pub fn kind(&self) -> &str {
        match &self.owner_kind {
            OwnerKind::BuiltIn(controller) => &controller.kind().name,
            OwnerKind::Custom(kind) => kind,
            OwnerKind::None => "Pod",
        }
    }

    /// The object by which reports and `--allow` name the workload.
    pub fn object(&self) -> ObjectRef {
        match self.custom_parent.as_deref() {
            Some(parent) => parent.clone(),
            None => ObjectRef::new(self.kind(), &self.namespace, &self.name),
        }
    }

    /// `NAMESPACE/NAME` of [`Self::object`].
    pub fn key(&self) -> String {
        self.object().key()
    }

    fn identity(&self) -> (&Str, &Str, &OwnerKind) {
        (&self.namespace, &self.name, &self.owner_kind)
    }
}

/// A Deployment names each ReplicaSet `DEPLOYMENT-HASH`, and labels its pods with the hash.
fn deployment_name_by_hash<'a>(pod: &Pod, replica_set: &'a OwnerReference) -> Option<&'a str> {
    let hash = pod.labels.get(HASH)?;
    replica_set.name.strip_suffix(hash)?.strip_suffix('-')
}

impl PartialEq for WorkloadRef {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for WorkloadRef {}

impl Hash for WorkloadRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl Ord for WorkloadRef {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for WorkloadRef {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for WorkloadRef {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object().fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::cluster::Source;
    use crate::drain::sample::{self, with};
    use crate::drain::snapshot::gather;
    use crate::manifest::Manifests;

    #[test]
    fn a_drain_and_an_audit_name_the_same_workload_and_its_replicas_are_awaited() {
        for (parent, expected) in [
            (None, "ReplicaSet shop/web"),
            (Some(("apps/v1", "Deployment")), "Deployment shop/front"),
            (Some(("argoproj.io/v1alpha1", "Rollout")), "Rollout shop/front"),
        ] {
            let mut replica_set = sample::replica_set("web", 1);
            if let Some((api_version, kind)) = parent {
                let owner = json!({"apiVersion": api_version, "kind": kind, "name": "front",
                    "controller": true});
                replica_set = with(replica_set, json!({"metadata": {"ownerReferences": [owner]}}));
            }
            let objects = [sample::node("a"), replica_set, sample::pod("web-1", "a", json!({}))];
            let cluster = sample::cluster(objects.clone());
            let source = Source { files: Some(Manifests::from_objects(objects)), server: None };
            let templates = gather::templates::read(&source, None).now_or_never().unwrap().unwrap();

            let pod = &cluster.pods.all()[0];
            let workload = WorkloadRef::of(pod, &cluster.workloads);
            assert_eq!(workload.to_string(), expected);
            assert_eq!(templates.workload_of(pod), Some(workload.object()));
            assert!(workload.replica_controller().is_some(), "{expected}");
        }
    }
}

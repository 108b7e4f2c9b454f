//! The path of a pod's field in the manifest that holds the pod.

use super::field::{Field, Scope};
use super::pod::Pod;
use crate::k8s::{FieldPath, Segment};

/// Where in its object a pod is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PodRoot {
    /// The path of a template, which has `metadata` and `spec`. For a Pod the path is empty.
    Template(FieldPath),
    /// The path of a pod spec that a custom resource holds without metadata.
    Spec(FieldPath),
}

impl PodRoot {
    pub(crate) fn spec_path(&self) -> FieldPath {
        match self {
            Self::Template(path) => path.key("spec"),
            Self::Spec(path) => path.clone(),
        }
    }

    pub(crate) fn has_metadata(&self) -> bool {
        matches!(self, Self::Template(_))
    }
}

impl Field {
    /// The path of this field of `pod`, in an object that holds the pod at `root`.
    pub(crate) fn path(&self, root: &PodRoot, pod: &Pod) -> FieldPath {
        let mut path = root.spec_path();
        match self {
            Self::Spec(key) => push_keys(&mut path, key),
            Self::Context(scope, keys) => {
                push_container(&mut path, pod, *scope);
                push_keys(&mut path, "securityContext");
                push_keys(&mut path, keys);
            }
            Self::Annotation(key) => {
                // `metadata` stands beside `spec`.
                path.0.pop();
                push_keys(&mut path, "metadata.annotations");
                path.0.push(Segment::Key(key.clone()));
            }
            Self::HostPort(scope, index) => {
                push_container(&mut path, pod, *scope);
                push_element(&mut path, "ports", *index);
                push_keys(&mut path, "hostPort");
            }
            Self::ProbedHost { scope, handler, action } => {
                push_container(&mut path, pod, *scope);
                push_keys(&mut path, &format!("{handler}.{action}.host"));
            }
            Self::Sysctl(index) => {
                push_keys(&mut path, "securityContext");
                push_element(&mut path, "sysctls", *index);
            }
            Self::Volume(index) => push_element(&mut path, "volumes", *index),
            Self::FlexDriver(index) => {
                push_element(&mut path, "volumes", *index);
                push_keys(&mut path, "flexVolume.driver");
            }
            Self::Claim(index) => {
                // `volumeClaimTemplates` stands beside `template`, two levels above the pod's spec.
                path.0.truncate(path.0.len().saturating_sub(2));
                push_element(&mut path, "volumeClaimTemplates", *index);
            }
        }
        path
    }
}

fn push_keys(path: &mut FieldPath, dotted_keys: &str) {
    path.0.extend(FieldPath::of(dotted_keys).0);
}

fn push_element(path: &mut FieldPath, list: &str, index: usize) {
    path.0.extend([Segment::Key(list.into()), Segment::Index(index)]);
}

/// Leads from a pod's spec to one of its containers. The pod's own scope adds nothing.
fn push_container(path: &mut FieldPath, pod: &Pod, scope: Scope) {
    let (list, index) = match scope {
        Scope::Pod => return,
        Scope::Init(index) => ("initContainers", index),
        Scope::Container(index) => ("containers", index),
    };
    let element = match pod.container(scope) {
        Some(container) if !container.name.is_empty() => {
            Segment::Named { index, name: container.name.clone() }
        }
        _ => Segment::Index(index),
    };
    path.0.extend([Segment::Key(list.into()), element]);
}

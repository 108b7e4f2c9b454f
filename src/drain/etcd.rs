//! Whether the cluster's own etcd, where it runs in static pods, keeps a majority of ready members.

use super::plan::majority;
use super::snapshot::{Pod, Software};
use crate::k8s::{Kind, Str, StringMap};

/// Where some control-plane nodes run no etcd, as RKE2 allows, those that do have this label.
const ETCD_ROLE: &str = "node-role.kubernetes.io/etcd";

/// A node, as far as it bears on etcd.
pub struct Host<'n> {
    pub name: &'n Str,
    pub labels: &'n StringMap,
    pub is_control_plane: bool,
    pub is_ready: bool,
    /// Whether each etcd pod on it is ready. `None` where it has none.
    pub is_member_ready: Option<bool>,
}

/// An etcd that would be left without a majority. Its members are named by their nodes.
pub struct LostMajority<'n> {
    pub total: usize,
    /// The ready members whose nodes are about to be taken.
    pub leaving: Vec<&'n Str>,
    /// The members that are not ready now.
    pub down: Vec<&'n Str>,
}

/// Whether the pod is the mirror of a static pod that runs etcd.
pub(crate) fn is_member(pod: &Pod) -> bool {
    let owner = pod.controller.as_deref();
    owner.is_some_and(|owner| owner.kind == Kind::NODE.name)
        && pod.spec.software == Some(Software::Etcd)
}

/// Whether etcd loses its majority when the nodes for which `is_leaving` holds are taken.
///
/// A member can be down on a node that is Ready, and has no pod while its manifest is moved aside.
/// Taking a node whose member is down costs nothing. An etcd of fewer than three members, or one that
/// does not run in static pods, is not judged.
pub fn lost_majority<'n>(
    nodes: impl Iterator<Item = Host<'n>>,
    is_leaving: impl Fn(&Str) -> bool,
) -> Option<LostMajority<'n>> {
    let mut hosts: Vec<Host<'n>> =
        nodes.filter(|node| node.is_control_plane || node.labels.contains(ETCD_ROLE)).collect();
    if hosts.iter().any(|node| node.labels.contains(ETCD_ROLE)) {
        hosts.retain(|node| node.labels.contains(ETCD_ROLE));
    }
    if hosts.len() < 3 || hosts.iter().all(|node| node.is_member_ready.is_none()) {
        return None;
    }
    let mut lost = LostMajority { total: hosts.len(), leaving: Vec::new(), down: Vec::new() };
    for node in hosts {
        if !node.is_ready || node.is_member_ready != Some(true) {
            lost.down.push(node.name);
        } else if is_leaving(node.name) {
            lost.leaving.push(node.name);
        }
    }
    let left = lost.total - lost.down.len() - lost.leaving.len();
    (!lost.leaving.is_empty() && left < majority(lost.total)).then_some(lost)
}

//! What a pod needs in order to start on a node, and the scheduler does not check.

use rustc_hash::FxHashSet;

use super::filter_failure::FilterFailure;
use super::node_info::NodeInfo;
use super::volumes;
use crate::drain::snapshot::{Node, Pod, PodSpec, Snapshot};
use crate::k8s::Str;

/// The operating system, CSI drivers and images that a node must have for a pod to start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct KubeletNeeds {
    os: Option<Str>,
    csi_drivers: Vec<Str>,
    pub local_images: Vec<Str>,
}

const OS: &str = "kubernetes.io/os";

impl KubeletNeeds {
    /// The needs of a pod with this spec that replaces `old`. `registered` are the CSI drivers that
    /// some node has. A volume of any other provisioner needs no driver.
    pub(crate) fn new(
        cluster: &Snapshot,
        registered: &FxHashSet<&str>,
        old: &Pod,
        spec: &PodSpec,
    ) -> Self {
        let inline = spec.volumes.iter().filter_map(|volume| Some(&*volume.csi.as_ref()?.driver));
        let drivers = volumes::of_replacement(cluster, old, spec)
            .map(|attachment| attachment.driver)
            .chain(inline);
        Self {
            os: required_os(cluster, old, spec),
            csi_drivers: drivers
                .filter(|driver| registered.contains(driver))
                .map(Str::from)
                .collect(),
            local_images: spec.local_images().cloned().collect(),
        }
    }

    /// Why the node's kubelet could not start the pod.
    pub(crate) fn failure(&self, info: &NodeInfo<'_>) -> Option<FilterFailure> {
        let NodeInfo { node, csi_node, .. } = info;
        if let Some(required) = &self.os
            && let Some(os) = node.metadata.labels.get(OS)
            && os != required.as_str()
        {
            return Some(FilterFailure::Os(os.into()));
        }
        if let Some(csi_node) = csi_node
            && let Some(driver) =
                self.csi_drivers.iter().find(|name| csi_node.driver(name).is_none())
        {
            return Some(FilterFailure::NoDriver(driver.clone()));
        }
        let is_absent = |image: &&Str| node.status.images.contains(image) == Some(false);
        self.local_images.iter().find(is_absent).cloned().map(FilterFailure::NoImage)
    }

    /// Why it is unknown whether the pod starts on the node: the node may lack an image that is
    /// never pulled.
    pub(crate) fn uncertainty(&self, node: &Node) -> Option<String> {
        let image =
            self.local_images.iter().find(|image| node.status.images.contains(image).is_none())?;
        let node = &node.metadata.name;
        Some(format!(
            "its imagePullPolicy is Never, and {node} does not say whether it has {image}"
        ))
    }
}

/// The operating system that a pod needs. A pod that neither states nor selects one is taken to
/// need that of the old pod's node.
fn required_os(cluster: &Snapshot, old: &Pod, spec: &PodSpec) -> Option<Str> {
    if !spec.os.name.is_empty() {
        return Some(spec.os.name.clone());
    }
    let selectors = spec.affinity.iter().flat_map(|affinity| &affinity.node_affinity.required);
    let terms = selectors.flat_map(|selector| &selector.node_selector_terms);
    let mut requirements = terms.flat_map(|term| &term.match_expressions);
    if spec.node_selector.contains(OS) || requirements.any(|requirement| requirement.key == OS) {
        return None;
    }
    cluster.node(&old.node)?.metadata.labels.get(OS).map(Str::from)
}

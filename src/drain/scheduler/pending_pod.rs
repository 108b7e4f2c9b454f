//! A replacement that awaits a node, with all that the packing needs to know of it.
//!
//! A surge starts a pod's replacement before the pod is evicted.

use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::feasible_nodes::{FeasibleNodes, ignores_cordon};
use super::filter_failure::FilterFailure;
use super::node_info::{NodeId, host_ports, ports_clash};
use super::volumes::{self, Attachment};
use super::{Placement, Scheduler};
use crate::drain::snapshot::{Pod, PodSpec, Port, Replacement, Snapshot};
use crate::k8s::Str;

/// One replacement in a problem.
pub(crate) struct PendingPod<'a> {
    pub replacement: &'a Replacement<'a>,
    /// The old pod, unless a surge keeps it.
    pub evicted: Option<&'a Pod>,
    pub feasible: Rc<FeasibleNodes>,
    pub priority: i32,
    /// The position of the first pod that every node treats as it does this one.
    pub class: usize,
    /// The pod's placement, if that is known without an attempt.
    pub foregone: Option<Placement>,
    /// Why a node that seems to take the pod may not.
    pub uncertainty: Option<String>,
    pub ports: Vec<&'a Port>,
    pub attachments: Vec<Attachment<'a>>,
    /// The positions, in the problem, of the rules that bind this pod.
    pub bound_by: Vec<usize>,
    /// The positions of the rules that count this pod once it is placed.
    pub counted_by: Vec<usize>,
}

impl<'a> PendingPod<'a> {
    /// Works out what the replacement needs, and which nodes have that. `cordoned` are the drained
    /// nodes to which a pod could return, and `gone` the UIDs of the pods that are evicted before
    /// their replacements start.
    pub(crate) fn new<'s: 'a>(
        scheduler: &'a Scheduler<'s>,
        replacement: &'a Replacement<'a>,
        cordoned: &[NodeId],
        gone: &FxHashSet<&Str>,
    ) -> Self {
        let cluster = scheduler.cluster;
        let Replacement { old, spec, .. } = replacement;
        let feasible = scheduler.feasible_nodes.of(old, spec);
        let stays = |pod: &Pod| !gone.contains(&pod.uid);
        let foregone = if let Some(node) =
            node_returned_to(scheduler, replacement, &feasible, cordoned)
        {
            Some(Placement::Returns(node))
        } else if let Err(gap) = &cluster.other_nodes {
            Some(Placement::Unknown(gap.to_string()))
        } else if !["", "default-scheduler"].contains(&spec.scheduler_name.as_str()) {
            let name = &spec.scheduler_name;
            Some(Placement::Unknown(format!("the scheduler {name} places it, by its own rules")))
        } else {
            volumes::held_by_another(cluster, &old.namespace, spec, stays).map(Placement::NoRoom)
        };
        Self {
            replacement,
            evicted: if stays(old) { None } else { Some(*old) },
            feasible,
            // Admission works the priority out, so a template has none.
            priority: spec.priority.or(old.spec.priority).unwrap_or(0),
            class: 0,
            foregone,
            uncertainty: uncertainty(cluster, old, spec),
            ports: host_ports(spec).collect(),
            attachments: volumes::of_replacement(cluster, old, spec).collect(),
            bound_by: Vec::new(),
            counted_by: Vec::new(),
        }
    }

    /// The failure for the first of the `taken` host ports that the pod needs too.
    pub(crate) fn port_conflict<'p>(
        &self,
        mut taken: impl Iterator<Item = &'p Port>,
    ) -> Option<FilterFailure> {
        if self.ports.is_empty() {
            return None;
        }
        let port = taken.find(|taken| self.ports.iter().any(|own| ports_clash(own, taken)))?;
        Some(FilterFailure::Port(port.host_port))
    }
}

/// A cordoned node that the replacement may land on in spite of the cordon, its old node first.
fn node_returned_to(
    scheduler: &Scheduler<'_>,
    replacement: &Replacement<'_>,
    feasible: &FeasibleNodes,
    cordoned: &[NodeId],
) -> Option<Str> {
    if cordoned.is_empty() || !ignores_cordon(&replacement.spec) {
        return None;
    }
    let old_node = scheduler.nodes.named(&replacement.old.node);
    let mut candidates = old_node.into_iter().chain(cordoned.iter().copied());
    let id = candidates.find(|id| feasible.mismatch(&scheduler.nodes[*id]).is_none())?;
    Some(scheduler.nodes[id].node.metadata.name.clone())
}

/// What else the scheduler asks of a pod with this spec that is not modelled, or could not be read.
fn uncertainty(cluster: &Snapshot, old: &Pod, spec: &PodSpec) -> Option<String> {
    let is_requested = |name: &&Str| spec.requests().stated(name).is_some();
    if let Some(claim) = spec.resource_claims.first() {
        Some(format!("it needs a device for its resource claim {}", claim.name))
    } else if let Some(resource) = cluster.dra_resources.iter().find(is_requested) {
        Some(format!("it needs a device for {resource}, which a DeviceClass provides"))
    } else if let Some(gate) = spec.scheduling_gates.first() {
        Some(format!("it waits for the scheduling gate {}", gate.name))
    } else if spec.scheduling_group.is_some() {
        Some("it is scheduled with its PodGroup, whose rules were not read".into())
    } else {
        volumes::uncertainty(cluster, old, spec)
    }
}

//! Operators that hold their pods with a PodDisruptionBudget, or tie them to a node.

mod operator;
mod table;

use super::snapshot::{Controller, DAEMONSET_POD, Pdb, Pod, Snapshot, Software, Workloads};
pub(crate) use operator::{Operator, Peers, ReleaseRule, Role, has_label};
use table::OPERATORS;

/// The first row of the table that describes the pod.
pub(crate) fn of(pod: &Pod) -> Option<&'static Operator> {
    OPERATORS.iter().find(|operator| operator.runs(pod))
}

/// Whether an operator or another owner would undo a change to the PDB.
pub(crate) fn manages(pdb: &Pdb) -> bool {
    !pdb.metadata.owner_references.is_empty()
        || OPERATORS.iter().any(|operator| operator.marks(pdb))
}

/// The operator that made this PDB for this pod.
pub(crate) fn of_pdb(pdb: &Pdb, pod: &Pod) -> Option<&'static Operator> {
    of(pod).filter(|operator| !pdb.metadata.owner_references.is_empty() || operator.marks(pdb))
}

/// What the pod is to its node and to other pods.
pub(crate) fn role(pod: &Pod) -> Role {
    let is_built_in = || pod.controller.as_deref().and_then(Controller::of).is_some();
    match of(pod) {
        Some(operator) => operator.role,
        None if pod.annotations.get(DAEMONSET_POD) == Some("true") && !is_built_in() => {
            Role::NodeHelper
        }
        None => Role::Replica,
    }
}

/// Whether an operator gives the pod's work to a standby before it lets the pod go.
pub(crate) fn is_primary(pod: &Pod) -> bool {
    of(pod).is_some_and(|operator| operator.is_primary(pod))
}

/// Whether an operator answers a request for the pod's eviction by denying it and moving the pod
/// itself.
pub(crate) fn moves_on_eviction(pod: &Pod) -> bool {
    of(pod).is_some_and(|operator| matches!(operator.release, ReleaseRule::OnEviction { .. }))
        || pod.annotations.contains("descheduler.alpha.kubernetes.io/request-evict-only")
}

/// Whether this denial of the pod's eviction says that its operator cannot move it.
pub(crate) fn denies_for_good(pod: &Pod, denial: &str) -> bool {
    of(pod).and_then(|operator| operator.final_denial).is_some_and(|words| denial.contains(words))
}

/// Whether the pod's operator lifts its PDB within minutes, if it ever does. One that waits for its
/// data to be rebuilt, or for a virtual machine to migrate, may take hours.
pub(crate) fn releases_promptly(pod: &Pod, cluster: &Snapshot) -> bool {
    match of(pod).map(|operator| operator.release) {
        Some(ReleaseRule::ByReplicas) => match cluster.longhorn.get(&pod.namespace) {
            Some(Ok(longhorn)) => !longhorn.rebuilds_replicas(),
            _ => true,
        },
        Some(ReleaseRule::Switchover { .. }) => is_primary(pod),
        Some(ReleaseRule::OnEviction { webhook, .. }) => webhook.is_some(),
        _ => false,
    }
}

/// Whether the pod does one piece of work and ends, as far as the pod alone tells. An operator's
/// pod or a mount helper may not restart, and yet serve.
pub(crate) fn runs_once(pod: &Pod) -> bool {
    pod.can_finish() && of(pod).is_none() && role(pod) == Role::Replica
}

/// [`runs_once`], for a pod on the nodes to drain, whose Services are known.
pub(crate) fn will_finish(pod: &Pod, workloads: &Workloads) -> bool {
    let is_of_job = pod.controller.as_deref().and_then(Controller::of) == Some(Controller::Job);
    is_of_job || (runs_once(pod) && !is_server(pod, workloads))
}

/// Whether the pod serves a volume to other pods, or is a server that its operator restarts.
pub(crate) fn is_server(pod: &Pod, workloads: &Workloads) -> bool {
    pod.spec.software == Some(Software::NfsServer) || workloads.servers.contains(&pod.uid)
}

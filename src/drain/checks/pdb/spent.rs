//! The finding on a spent PodDisruptionBudget (PDB): one that allows an eviction only once more of
//! its pods are ready.

use super::{pod_count, pod_names};
use crate::drain::ids::pdb as ids;
use crate::drain::pdb::PdbStatus;
use crate::drain::plan::PdbOutcome;
use crate::drain::snapshot::Pod;
use crate::report::{Command, Finding, Severity};

/// A warning on the `evicted` pods that must wait, or an error if the wait will never end.
pub(crate) fn finding(
    outcome: &PdbOutcome<'_>,
    status: &PdbStatus<'_>,
    desired_healthy: i64,
    evicted: &[&Pod],
) -> Finding {
    let unready: Vec<&Pod> =
        status.pods.iter().copied().filter(|pod| pod.is_active() && !pod.is_ready()).collect();
    let evicted = pod_names(evicted);
    let counts =
        format!("requires {} ready and has {}", pod_count(desired_healthy), status.current_healthy);
    let finding = if let Some(cause) = &outcome.never_recovers {
        let message = format!(
            "The drain would hang: the eviction of {evicted} would wait for good. This PDB {counts}, \
             and {cause}."
        );
        Finding::new(ids::SPENT, Severity::Error, message).hint("Repair its pods first:")
    } else {
        let awaited = if unready.is_empty() {
            "missing pods to be replaced".into()
        } else {
            pod_names(&unready)
        };
        let message =
            format!("The eviction of {evicted} waits for {awaited}: this PDB {counts} for now.");
        Finding::new(ids::SPENT, Severity::Warning, message).hint(
            "If they never become ready, the drain never ends. Set --timeout, or look at them:",
        )
    };
    let pdb = outcome.pdb;
    let selector = pdb.spec.selector.clone().unwrap_or_default().to_string();
    let get_pods = Command::kubectl(["get", "pods"]).namespace(&pdb.metadata.namespace);
    finding
        .on(pdb.object())
        .related(unready.iter().map(|pod| pod.object()))
        .command(get_pods.args(["-l", &selector]))
}

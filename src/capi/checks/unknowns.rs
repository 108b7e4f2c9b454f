//! Findings on what could not be read or identified.

use super::context::autoscaler_finding;
use crate::capi::autoscaler::{Assessment, ManagementCluster, WorkloadCluster};
use crate::capi::ids;
use crate::capi::snapshot::{Presence, Snapshot};
use crate::report::{Command, Finding, Severity};
use crate::words;

/// Reports the lists that were forbidden.
pub(crate) fn check_snapshot(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !snapshot.workload_gaps.is_empty() {
        let gaps = words::list(&snapshot.workload_gaps);
        let message = format!("More autoscalers may exist: {gaps}.");
        findings.push(Finding::new(ids::UNCHECKED, Severity::Unknown, message));
    }
    for inventory in snapshot.inventories.values() {
        if !inventory.gaps.is_empty() {
            let gaps = words::list(&inventory.gaps);
            let message = format!("Foreign node groups may have been missed: {gaps}.");
            findings.push(Finding::new(ids::UNCHECKED, Severity::Unknown, message));
        }
    }
    findings
}

/// Reports what is not known of one autoscaler: a setting, its clusters or its version.
pub(crate) fn check_autoscaler(assessment: &Assessment<'_>) -> Vec<Finding> {
    if let Some(hidden) = &assessment.autoscaler.hidden_setting {
        let message = format!("It was not judged: {hidden}, which was not read.");
        let hint = "Secrets are never read. Pass a copy of the workload with the value written out, with -f FILE --live.";
        return vec![unchecked(assessment, message).hint(hint)];
    }
    let mut findings = Vec::new();
    findings.extend(unknown_workload_cluster(assessment));
    findings.extend(unchecked_node_groups(assessment));
    findings.extend(unknown_version(assessment));
    findings
}

fn unchecked(assessment: &Assessment<'_>, message: String) -> Finding {
    autoscaler_finding(assessment, ids::UNCHECKED, Severity::Unknown, message)
}

fn unknown_workload_cluster(assessment: &Assessment<'_>) -> Option<Finding> {
    let message = match &assessment.workload_cluster {
        WorkloadCluster::Unknown(reason) => format!(
            "Which cluster's nodes it watches is unknown: {reason}. Any node group that it takes may be foreign."
        ),
        WorkloadCluster::Presumed(cluster) => format!(
            "It is presumed to watch cluster {cluster}, and no such Cluster was read to confirm that."
        ),
        WorkloadCluster::Cluster(_) | WorkloadCluster::Host => return None,
    };
    let command = Command::safeops(["capi-scope", assessment.autoscaler.name()])
        .namespace(assessment.autoscaler.namespace())
        .arg("--workload-cluster")
        .placeholder("NAMESPACE/NAME");
    let finding = autoscaler_finding(assessment, ids::WORKLOAD_UNKNOWN, Severity::Unknown, message);
    Some(finding.hint("Name the cluster:").command(command))
}

/// Reports that the node groups that the autoscaler sees may not be the ones that were read.
fn unchecked_node_groups(assessment: &Assessment<'_>) -> Option<Finding> {
    let inventory = assessment.inventory;
    match &assessment.management_cluster {
        ManagementCluster::Elsewhere => {
            let message = "Its node groups were not checked: it reads them through a kubeconfig, and no node groups were found here.";
            let hint = "Save its workload and RBAC to a file, and judge that against the management cluster with -f FILE --live --context MANAGEMENT --workload-cluster NAMESPACE/NAME.";
            Some(unchecked(assessment, message.into()).hint(hint))
        }
        ManagementCluster::Unconfirmed(cluster) => {
            let message = format!(
                "It looks for Cluster API in cluster {cluster}, and exits unless that is the management cluster. No Node shows whether it is."
            );
            Some(unchecked(assessment, message))
        }
        // A forbidden list is reported once for all autoscalers, by `check_snapshot`.
        _ if inventory.presence == Presence::Unread && inventory.gaps.is_empty() => {
            let message = format!(
                "Its node groups and their templates were not checked: the input holds no node group of {}.",
                inventory.api_group
            );
            let hint = "Add --live, or a dump of the management cluster with another -f.";
            Some(unchecked(assessment, message).hint(hint))
        }
        _ => None,
    }
}

fn unknown_version(assessment: &Assessment<'_>) -> Option<Finding> {
    if assessment.version.number.is_some() {
        return None;
    }
    let image = &assessment.autoscaler.container().image;
    let message =
        format!("The image {image} does not tell its version, so it was judged as the newest.");
    let finding = autoscaler_finding(assessment, ids::VERSION_UNKNOWN, Severity::Unknown, message);
    Some(finding.hint("Give it with --autoscaler-version."))
}

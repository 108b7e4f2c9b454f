//! Findings on an autoscaler's discovery flags, and on the clusters that its two clients reach.

use super::context::{CheckContext, autoscaler_finding, point_at_flag};
use crate::capi::autoscaler::{Assessment, ManagementCluster};
use crate::capi::ids;
use crate::capi::snapshot::{Client, Flag};
use crate::report::{Finding, Severity};
use crate::words::{self, shell};

/// Reports faulty discovery flags, and clients that reach the wrong cluster.
pub(crate) fn check<'a>(context: &CheckContext<'a>, assessment: &Assessment<'a>) -> Vec<Finding> {
    let mut correctable = faulty_discovery(assessment);
    correctable.extend(wrong_workload_cluster(assessment));
    correctable.extend(wrong_management_cluster(assessment));
    let mut findings: Vec<Finding> = correctable
        .into_iter()
        .map(|finding| context.with_correction(assessment, finding))
        .collect();
    findings.extend(api_not_served(assessment));
    findings
}

/// Reports discovery flags that do not parse, have a misspelt key, or name a second namespace.
fn faulty_discovery(assessment: &Assessment<'_>) -> Vec<Finding> {
    let autoscaler = assessment.autoscaler;
    let mut findings = Vec::new();
    let mut add = |id, severity, message| {
        let finding = autoscaler_finding(assessment, id, severity, message);
        findings.push(point_at_flag(finding, assessment, Flag::Discovery));
    };
    for (text, error) in &autoscaler.malformed_specs {
        let message =
            format!("It exits on start, as the discovery spec {text:?} does not parse: {error}.");
        add(ids::MALFORMED_SPEC, Severity::Error, message);
    }

    // A flag that matches nothing is an error only if no other flag finds a group either.
    let scales_nothing = assessment.managed_groups().next().is_none();
    let severity = if scales_nothing { Severity::Error } else { Severity::Warning };
    for misspelling in &assessment.misspellings {
        let message = format!(
            "The discovery key {} is not {}, so it is read as a label, and that flag matches only node groups that carry such a label.",
            misspelling.written, misspelling.meant
        );
        add(ids::MISSPELT_KEY, severity, message);
    }
    let unlisted = autoscaler.discovery.unlisted_namespaces();
    if let Some(listed) = autoscaler.discovery.listed_namespace()
        && !unlisted.is_empty()
    {
        let message = format!(
            "Only the first namespace of its discovery flags, {listed}, is ever listed. The flags for {} match nothing.",
            words::list(unlisted)
        );
        add(ids::NAMESPACE_NOT_LISTED, severity, message);
    }
    findings
}

/// Reports an autoscaler that discovers the groups of one cluster and watches the nodes of another.
fn wrong_workload_cluster(assessment: &Assessment<'_>) -> Option<Finding> {
    let discovered = assessment.unwatched_discovery_target()?;
    let cause = match &assessment.autoscaler.workload_client {
        Client::InCluster => "it has no --kubeconfig".into(),
        Client::Kubeconfig { secret: Some(secret), .. } => {
            format!("it mounts Secret {}", secret.name)
        }
        Client::Kubeconfig { file, .. } => format!("its kubeconfig is {file}"),
    };
    let message = format!(
        "Its discovery picks cluster {discovered}, but {cause}, so it watches the nodes and pods of {}.",
        assessment.workload_cluster
    );
    let finding = autoscaler_finding(assessment, ids::WRONG_WORKLOAD, Severity::Error, message);
    Some(point_at_flag(finding, assessment, Flag::Kubeconfig))
}

/// Reports an autoscaler that looks for Cluster API in a workload cluster.
fn wrong_management_cluster(assessment: &Assessment<'_>) -> Option<Finding> {
    let ManagementCluster::Wrong(cluster) = &assessment.management_cluster else { return None };
    let cause = if assessment.autoscaler.flags.has(Flag::CloudConfig) {
        "Its --cloud-config is the kubeconfig of a workload cluster"
    } else {
        "Without --clusterapi-cloud-config-authoritative, --kubeconfig serves both of its clients"
    };
    let message = format!(
        "It exits on start, as it looks for Cluster API in cluster {cluster}, not here. {cause}."
    );
    let finding = autoscaler_finding(assessment, ids::WRONG_MANAGEMENT, Severity::Error, message);
    Some(point_at_flag(finding, assessment, Flag::CloudConfig))
}

/// Reports an autoscaler that asks this cluster for an API group or version that it does not serve.
fn api_not_served(assessment: &Assessment<'_>) -> Option<Finding> {
    let ManagementCluster::NotServed(api) = &assessment.management_cluster else { return None };
    let message =
        format!("It exits on start: it looks for {api} in this cluster, which does not serve it.");
    let hint = "Give it the management cluster's kubeconfig with --cloud-config, or correct CAPI_GROUP and CAPI_VERSION.";
    Some(autoscaler_finding(assessment, ids::WRONG_MANAGEMENT, Severity::Error, message).hint(hint))
}

/// For an autoscaler without other faults: reports discovery that finds nothing, or that could
/// find too much later.
pub(crate) fn check_scope<'a>(
    context: &CheckContext<'a>,
    assessment: &Assessment<'a>,
) -> Option<Finding> {
    let finds_group = assessment.matches.iter().any(|matched| matched.group.has_size_annotations());
    if assessment.inventory.is_complete() && !finds_group {
        Some(nothing_discovered(context, assessment))
    } else {
        unconfined_discovery(assessment)
    }
}

/// It is an error only where corrected flags would find a group. Otherwise none is annotated yet.
fn nothing_discovered<'a>(context: &CheckContext<'a>, assessment: &Assessment<'a>) -> Finding {
    let specs = &assessment.autoscaler.discovery.specs;
    let filter = if specs.is_empty() {
        String::new()
    } else {
        format!(" matches {} and", words::list(specs))
    };
    let message = format!("It scales nothing: no node group{filter} has a max-size annotation.");
    if context.corrections.get(assessment).discovery.is_none() {
        return autoscaler_finding(assessment, ids::NOTHING_DISCOVERED, Severity::Info, message);
    }
    let finding = autoscaler_finding(assessment, ids::NOTHING_DISCOVERED, Severity::Error, message);
    context.with_correction(assessment, finding)
}

/// Advises on discovery that would match the groups of a cluster that is added later.
fn unconfined_discovery(assessment: &Assessment<'_>) -> Option<Finding> {
    let discovery = &assessment.autoscaler.discovery;
    let cluster = assessment.own_cluster()?;
    // OpenShift's Machine API never manages a second cluster.
    if discovery.is_confined_to(cluster) || assessment.inventory.is_openshift() {
        return None;
    }
    let new_cluster = match (discovery.common_cluster_name(), discovery.listed_namespace()) {
        (Some(name), _) => format!("a cluster named {name} in another namespace"),
        (None, Some(namespace)) => format!("another cluster in namespace {namespace}"),
        (None, None) => "any other cluster".into(),
    };
    let message = format!(
        "Its discovery is not confined to cluster {cluster}. Once {new_cluster} has a node group that matches, it will delete that group's machines."
    );
    let mut hint = String::from("Confine it with:");
    for flag in discovery.confined_to(cluster).to_flags() {
        hint += &format!("\n  {}", shell(&flag));
    }
    let finding = autoscaler_finding(assessment, ids::UNSCOPED, Severity::Info, message);
    Some(point_at_flag(finding, assessment, Flag::Discovery).hint(hint))
}

//! An autoscaler's own flags: its clients and its discovery specs.

use crate::capi::autoscaler::Assessments;
use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::clients::{ManagementCluster, WorkloadCluster};
use crate::capi::checks::context::{about, at_flag, corrected};
use crate::capi::fixes::plan as correct;
use crate::capi::ids;
use crate::capi::snapshot::installation::{Client, Flag};
use crate::capi::snapshot::inventory::Presence;
use crate::report::{Command, Finding, Severity};
use crate::words::{self, shell};

/// What could not be told about it.
pub fn unknowns(assessment: &Assessment<'_>) -> Vec<Finding> {
    let autoscaler = assessment.autoscaler;
    let unknown = |id, message: String| about(assessment, id, Severity::Unknown, message);
    if let Some(hidden) = &autoscaler.hidden {
        let finding =
            unknown(ids::UNCHECKED, format!("It was not judged: {hidden}, which was not read."));
        return vec![finding.hint(
            "Secrets are never read. Pass a copy of the workload with the value written out, with -f FILE --live.",
        )];
    }
    let mut findings = Vec::new();
    let doubt = match &assessment.own {
        WorkloadCluster::Unknown(reason) => Some(format!(
            "Which cluster's nodes it watches is unknown: {reason}. Any node group that it takes may be foreign."
        )),
        WorkloadCluster::Presumed(cluster) => Some(format!(
            "It is presumed to watch cluster {cluster}, and no such Cluster was read to confirm that."
        )),
        WorkloadCluster::Cluster(_) | WorkloadCluster::Host => None,
    };
    findings.extend(doubt.map(|message| {
        let named =
            Command::safeops(["capi-scope", autoscaler.name()]).namespace(autoscaler.namespace());
        unknown(ids::WORKLOAD_UNKNOWN, message)
            .hint("Name the cluster:")
            .command(named.arg("--workload-cluster").placeholder("NAMESPACE/NAME"))
    }));
    let api_group = &assessment.inventory.api_group;
    match (&assessment.management, assessment.inventory.presence) {
        (ManagementCluster::Elsewhere, _) => findings.push(
            unknown(
                ids::UNCHECKED,
                "Its node groups were not checked: it reads them through a kubeconfig, and no node groups were found here.".into(),
            )
            .hint("Save its workload and RBAC to a file, and judge that against the management cluster with -f FILE --live --context MANAGEMENT --workload-cluster NAMESPACE/NAME."),
        ),
        (ManagementCluster::Doubtful(cluster), _) => findings.push(unknown(
            ids::UNCHECKED,
            format!("It looks for Cluster API in cluster {cluster}, and exits unless that is the management cluster. No Node shows whether it is."),
        )),
        (_, Presence::Unread) if assessment.inventory.gaps.is_empty() => findings.push(
            unknown(
                ids::UNCHECKED,
                format!("Its node groups and their templates were not checked: the input holds no node group of {api_group}."),
            )
            .hint("Add --live, or a dump of the management cluster with another -f."),
        ),
        _ => {}
    }
    if assessment.release.version.is_none() {
        let image = &autoscaler.container().image;
        let message =
            format!("The image {image} does not tell its version, so it was judged as the newest.");
        findings.push(
            unknown(ids::VERSION_UNKNOWN, message).hint("Give it with --autoscaler-version."),
        );
    }
    findings
}

pub fn faults<'a>(assessments: &Assessments<'a>, assessment: &Assessment<'a>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut add = |id, severity, flag, message| {
        let finding = at_flag(about(assessment, id, severity, message), assessment, flag);
        findings.push(corrected(assessments, assessment, finding));
    };
    for (text, error) in &assessment.autoscaler.malformed {
        let message =
            format!("It exits on start, as the discovery spec {text:?} does not parse: {error}.");
        add(ids::MALFORMED_SPEC, Severity::Error, Flag::Discovery, message);
    }
    let idle =
        if assessment.managed().next().is_none() { Severity::Error } else { Severity::Warning };
    for misspelling in &assessment.misspellings {
        let (written, meant) = (&misspelling.written, misspelling.meant);
        let message = format!(
            "The discovery key {written} is not {meant}, so it is read as a label, and that flag matches only node groups that carry such a label."
        );
        add(ids::MISSPELT_KEY, idle, Flag::Discovery, message);
    }
    let unlisted = assessment.unlisted_namespaces();
    if let Some(listed) = assessment.autoscaler.discovery.listed().filter(|_| !unlisted.is_empty())
    {
        let message = format!(
            "Only the first namespace of its discovery flags, {listed}, is ever listed. The flags for {} match nothing.",
            words::list(unlisted)
        );
        add(ids::NAMESPACE_NOT_LISTED, idle, Flag::Discovery, message);
    }
    if let Some(cluster) = correct::named_elsewhere(assessment) {
        let through = match &assessment.autoscaler.workload_client {
            Client::Pod => "it has no --kubeconfig".into(),
            Client::Kubeconfig { secret: Some(secret), .. } => {
                format!("it mounts Secret {}", secret.name)
            }
            Client::Kubeconfig { file, .. } => format!("its kubeconfig is {file}"),
        };
        let message = format!(
            "Its discovery picks cluster {cluster}, but {through}, so it watches the nodes and pods of {}.",
            assessment.own
        );
        add(ids::WRONG_WORKLOAD, Severity::Error, Flag::Kubeconfig, message);
    }
    match &assessment.management {
        ManagementCluster::Wrong(cluster) => {
            let cause = match assessment.autoscaler.flags.get(Flag::CloudConfig) {
                Some(_) => "Its --cloud-config is the kubeconfig of a workload cluster",
                None => "Without --clusterapi-cloud-config-authoritative, --kubeconfig serves both of its clients",
            };
            let message = format!("It exits on start, as it looks for Cluster API in cluster {cluster}, not here. {cause}.");
            add(ids::WRONG_MANAGEMENT, Severity::Error, Flag::CloudConfig, message);
        }
        ManagementCluster::NotServed(api) => findings.push(
            about(
                assessment,
                ids::WRONG_MANAGEMENT,
                Severity::Error,
                format!("It exits on start: it looks for {api} in this cluster, which does not serve it."),
            )
            .hint("Give it the management cluster's kubeconfig with --cloud-config, or correct CAPI_GROUP and CAPI_VERSION."),
        ),
        _ => {}
    }
    findings
}

/// For an autoscaler without other faults: discovery that finds nothing, or could find too much.
pub fn scope<'a>(assessments: &Assessments<'a>, assessment: &Assessment<'a>) -> Option<Finding> {
    let discovery = &assessment.autoscaler.discovery;
    if assessment.inventory.is_complete()
        && !assessment.matches.iter().any(|found| found.group.is_annotated())
    {
        let flags = words::list(&discovery.0);
        let filter = if flags.is_empty() { flags } else { format!(" matches {flags} and") };
        let message =
            format!("It scales nothing: no node group{filter} has a max-size annotation.");
        let finding = |severity| about(assessment, ids::NOTHING_DISCOVERED, severity, message);
        return Some(match assessment.correction.discovery {
            Some(_) => corrected(assessments, assessment, finding(Severity::Error)),
            None => finding(Severity::Info),
        });
    }
    let own = assessment
        .own
        .cluster()
        .filter(|own| !discovery.is_confined_to(own) && !assessment.inventory.is_openshift())?;
    let new_cluster = match (discovery.named_cluster(), discovery.listed()) {
        (Some(name), _) => format!("a cluster named {name} in another namespace"),
        (None, Some(namespace)) => format!("another cluster in namespace {namespace}"),
        (None, None) => "any other cluster".into(),
    };
    let message = format!(
        "Its discovery is not confined to cluster {own}. Once {new_cluster} has a node group that matches, it will delete that group's machines."
    );
    let flags = discovery.confined_to(own).flags();
    let flags: Vec<_> = flags.iter().map(|flag| format!("  {}", shell(flag))).collect();
    let hint = format!("Confine it with:\n{}", flags.join("\n"));
    let finding = about(assessment, ids::UNSCOPED, Severity::Info, message);
    Some(at_flag(finding, assessment, Flag::Discovery).hint(hint))
}

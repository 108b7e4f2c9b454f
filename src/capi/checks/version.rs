//! The finding on an autoscaler that is too new for its cluster.

use super::context::{CheckContext, autoscaler_finding};
use crate::capi::autoscaler::{Assessment, Compatibility, RequiredApi};
use crate::capi::ids;
use crate::report::{Finding, Severity};

pub(crate) fn check<'a>(
    context: &CheckContext<'a>,
    assessment: &Assessment<'a>,
) -> Option<Finding> {
    let autoscaler = assessment.autoscaler;
    let cluster = &assessment.workload_cluster;
    match assessment.compatibility() {
        Compatibility::Compatible => None,
        // A cluster that could not be identified has a finding of its own.
        Compatibility::Unknown(_) if cluster.id().is_none() => None,
        Compatibility::Unknown(api) => {
            let message = format!(
                "{} The version of the control plane of {cluster} is unknown.",
                describe_requirement(api)
            );
            let hint = "Add its Cluster and control plane to the input, or run the check with the right to list them.";
            let finding =
                autoscaler_finding(assessment, ids::UNCHECKED, Severity::Unknown, message);
            Some(finding.hint(hint))
        }
        Compatibility::TooNew(api, kubernetes) => {
            let state = match kubernetes {
                Some(version) => format!("is at {version}"),
                None => "does not serve it".into(),
            };
            let message = format!(
                "It never starts. {} The control plane of {cluster} {state}.",
                describe_requirement(api)
            );
            let finding = autoscaler_finding(assessment, ids::TOO_NEW, Severity::Error, message)
                .field(autoscaler.object(), autoscaler.container_path().key("image"))
                .hint("Run the release of the control plane's minor version.");
            Some(context.with_correction(assessment, finding))
        }
    }
}

fn describe_requirement(api: &RequiredApi) -> String {
    let RequiredApi { group, version, needed_since, served_since } = api;
    format!(
        "From 1.{needed_since} the autoscaler waits for {group}/{version}, which Kubernetes serves from 1.{served_since}."
    )
}

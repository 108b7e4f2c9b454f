//! An autoscaler that is too new for its cluster.

use crate::capi::autoscaler::Assessments;
use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::compatibility::{Compatibility, RequiredApi};
use crate::capi::checks::context::{about, corrected};
use crate::capi::ids;
use crate::report::{Finding, Severity};

pub fn check<'a>(assessments: &Assessments<'a>, assessment: &Assessment<'a>) -> Option<Finding> {
    let needs = |RequiredApi { group, version, needed_since, served_since }: &RequiredApi| {
        format!(
            "From 1.{needed_since} the autoscaler waits for {group}/{version}, which Kubernetes serves from 1.{served_since}."
        )
    };
    let (autoscaler, own) = (assessment.autoscaler, &assessment.own);
    match assessment.compatibility() {
        Compatibility::Compatible => None,
        // An unknown cluster has its own finding.
        Compatibility::Unknown(api) => own.cluster().map(|_| {
            let message = format!("{} The version of the control plane of {own} is unknown.", needs(api));
            about(assessment, ids::UNCHECKED, Severity::Unknown, message)
                .hint("Add its Cluster and control plane to the input, or run the check with the right to list them.")
        }),
        Compatibility::TooNew(api, kubernetes) => {
            let state = kubernetes.map_or("does not serve it".into(), |it| format!("is at {it}"));
            let message = format!("It never starts. {} The control plane of {own} {state}.", needs(api));
            let finding = about(assessment, ids::TOO_NEW, Severity::Error, message)
                .field(autoscaler.object(), autoscaler.container_path().key("image"));
            let hint = "Run the release of the control plane's minor version.";
            Some(corrected(assessments, assessment, finding.hint(hint)))
        }
    }
}

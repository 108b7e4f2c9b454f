//! Whether the kubeconfig that a flag names is there, and goes on working.

use crate::capi::autoscaler::Assessments;
use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::clients::WorkloadCluster;
use crate::capi::checks::context::{about, at_flag, corrected};
use crate::capi::fixes::workload_edits::secret_of;
use crate::capi::ids;
use crate::capi::snapshot::cluster::Credentials;
use crate::capi::snapshot::installation::{Client, Flag, PathDefect};
use crate::report::{Finding, Severity};

pub fn check<'a>(assessments: &Assessments<'a>, assessment: &Assessment<'a>) -> Vec<Finding> {
    let finding = |(flag, client): (Flag, &Client)| {
        let finding = match client.defect() {
            Some(defect) => no_file(assessments, assessment, flag, defect),
            None => wrong_key(assessment, flag, client)?,
        };
        Some(at_flag(finding, assessment, flag))
    };
    assessment.autoscaler.kubeconfigs().filter_map(finding).collect()
}

fn named(assessment: &Assessment<'_>, flag: Flag) -> String {
    format!("--{} names {}", flag.name(), assessment.autoscaler.flags.get(flag).unwrap_or_default())
}

fn no_file<'a>(
    assessments: &Assessments<'a>,
    assessment: &Assessment<'a>,
    flag: Flag,
    defect: PathDefect,
) -> Finding {
    let (severity, cause) = match defect {
        PathDefect::Directory => (
            Severity::Error,
            "where a whole volume is mounted. That is a folder, so it exits on start",
        ),
        PathDefect::NotInVolume => (
            Severity::Error,
            "which the volume that is mounted there does not hold. It exits on start",
        ),
        PathDefect::NotMounted => (
            Severity::Warning,
            "where no volume is mounted. Unless its image or a webhook provides that file, it exits on start",
        ),
    };
    let message = format!("Its {}, {cause}.", named(assessment, flag));
    let finding = about(assessment, ids::KUBECONFIG_MISSING, severity, message);
    if assessment.correction.flags.iter().any(|(corrected, _)| *corrected == flag) {
        return corrected(assessments, assessment, finding);
    }
    finding.hint(
        format!(
            "Mount the Secret, and name the file of its key {}. {}",
            Credentials::KEY,
            scope_first(assessment)
        )
        .trim_end(),
    )
}

fn scope_first(assessment: &Assessment<'_>) -> &'static str {
    match assessment.is_harmless() {
        true => "",
        false => {
            "First confine its discovery to its own cluster: this fault may be all that protects another."
        }
    }
}

/// Only a Secret that is named after a cluster is known to have certain keys.
fn wrong_key(assessment: &Assessment<'_>, flag: Flag, client: &Client) -> Option<Finding> {
    let (autoscaler, secret) = (assessment.autoscaler, client.secret()?);
    let traced = WorkloadCluster::of_secret(&secret.name, autoscaler, assessment.inventory);
    let cluster = traced.cluster().filter(|cluster| secret_of(cluster) == secret.name)?;
    let credentials = assessment.inventory.credentials(cluster);
    let (named, name, key) = (named(assessment, flag), &secret.name, secret.key.as_str());
    let lasting_key = credentials.lasting_key().unwrap_or(Credentials::KEY);
    let use_key = match autoscaler.path_of_key(flag, lasting_key).filter(|_| key != lasting_key) {
        Some(path) => format!("Name {path} instead."),
        None => {
            format!("Mount the whole Secret, with no subPath, and name its file {lasting_key}.")
        }
    };
    let expires = "The autoscaler reads it once, and is refused for good when the token expires";
    let (id, message, hint) = match (key, credentials) {
        (Credentials::KEY, Credentials::Lasting) => return None,
        (Credentials::KEY, Credentials::TokenFile) => (
            ids::TOKEN_EXPIRES,
            format!("Its {named}, which holds an EKS token that lasts 15 minutes. {expires}."),
            format!(
                "{use_key} From version 2.6 the AWS provider writes the key relative, whose token is read again."
            ),
        ),
        (Credentials::KEY, Credentials::Expiring) => (
            ids::TOKEN_EXPIRES,
            format!("Its {named}, which holds a token of a managed control plane. {expires}."),
            "Give it a kubeconfig that lasts, or run it in the workload cluster.".into(),
        ),
        (Credentials::RELATIVE_KEY, _)
            if autoscaler.path_of_key(flag, Credentials::TOKEN_KEY).is_some() =>
        {
            return None;
        }
        (Credentials::RELATIVE_KEY, _) => (
            ids::KUBECONFIG_MISSING,
            format!(
                "Its {named}, which takes its token from the key {} of Secret {name}. That key is not mounted beside it.",
                Credentials::TOKEN_KEY
            ),
            "Mount the whole Secret, with neither subPath nor items.".into(),
        ),
        _ if key.contains('$') => return None,
        _ => (
            ids::KUBECONFIG_MISSING,
            format!(
                "Its {named}, the key {key} of Secret {name}. Cluster API stores a kubeconfig under the key {}. Unless the Secret was made by hand, it exits on start.",
                Credentials::KEY
            ),
            use_key,
        ),
    };
    let hint = format!("{hint} {}", scope_first(assessment));
    Some(about(assessment, id, Severity::Warning, message).hint(hint.trim_end()))
}

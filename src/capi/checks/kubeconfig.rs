//! Findings on a kubeconfig that is not where its flag says, or that stops working.

use super::context::{CheckContext, autoscaler_finding, point_at_flag};
use crate::capi::autoscaler::{Assessment, WorkloadCluster};
use crate::capi::ids;
use crate::capi::snapshot::{Client, Credentials, Flag, PathDefect};
use crate::report::{Finding, Severity};

const READS_ONCE: &str =
    "The autoscaler reads it once, and is refused for good when the token expires";

/// Checks the files that `--kubeconfig` and `--cloud-config` name.
pub(crate) fn check<'a>(context: &CheckContext<'a>, assessment: &Assessment<'a>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (flag, client) in assessment.autoscaler.kubeconfigs() {
        let finding = match client.path_defect() {
            Some(defect) => Some(missing_file(context, assessment, flag, defect)),
            None => check_secret_key(assessment, flag, client),
        };
        if let Some(finding) = finding {
            findings.push(point_at_flag(finding, assessment, flag));
        }
    }
    findings
}

/// The finding on a path at which the pod's mounts put no file.
fn missing_file<'a>(
    context: &CheckContext<'a>,
    assessment: &Assessment<'a>,
    flag: Flag,
    defect: PathDefect,
) -> Finding {
    let cause = match defect {
        PathDefect::Directory => {
            "where a whole volume is mounted. That is a folder, so it exits on start"
        }
        PathDefect::NotInVolume => {
            "which the volume that is mounted there does not hold. It exits on start"
        }
        PathDefect::NotMounted => {
            "where no volume is mounted. Unless its image or a webhook provides that file, it exits on start"
        }
    };
    let severity =
        if defect == PathDefect::NotMounted { Severity::Warning } else { Severity::Error };
    let message = format!("Its {}, {cause}.", describe_flag(assessment, flag));
    let finding = autoscaler_finding(assessment, ids::KUBECONFIG_MISSING, severity, message);

    let flag_changes = &context.corrections.get(assessment).flag_changes;
    if flag_changes.iter().any(|change| change.flag == flag) {
        return context.with_correction(assessment, finding);
    }
    let hint = format!("Mount the Secret, and name the file of its key {}.", Credentials::KEY);
    finding.hint(with_scope_caution(assessment, hint))
}

/// Warns of a key that the Secret does not have, or whose token expires. Secrets are never read, so
/// only one that is named after a cluster is known to have certain keys.
fn check_secret_key(assessment: &Assessment<'_>, flag: Flag, client: &Client) -> Option<Finding> {
    let autoscaler = assessment.autoscaler;
    let secret = client.secret()?;
    let traced = WorkloadCluster::from_secret_name(&secret.name, autoscaler, assessment.inventory);
    let cluster = traced.id().filter(|cluster| cluster.kubeconfig_secret() == secret.name)?;
    let credentials = assessment.inventory.credentials(cluster);

    let lasting_key = credentials.lasting_key().unwrap_or(Credentials::KEY);
    let use_lasting_key = match autoscaler.path_of_secret_key(flag, lasting_key) {
        Some(path) if secret.key != lasting_key => format!("Name {path} instead."),
        _ => format!("Mount the whole Secret, with no subPath, and name its file {lasting_key}."),
    };
    let warning = |id, problem: String, hint: String| {
        let message = format!("Its {}, {problem}.", describe_flag(assessment, flag));
        let finding = autoscaler_finding(assessment, id, Severity::Warning, message);
        Some(finding.hint(with_scope_caution(assessment, hint)))
    };
    let mounts_token = autoscaler.path_of_secret_key(flag, Credentials::TOKEN_KEY).is_some();

    match (secret.key.as_str(), credentials) {
        (Credentials::KEY, Credentials::Lasting) => None,
        (Credentials::KEY, Credentials::TokenFile) => warning(
            ids::TOKEN_EXPIRES,
            format!("which holds an EKS token that lasts 15 minutes. {READS_ONCE}"),
            format!(
                "{use_lasting_key} From version 2.6 the AWS provider writes the key relative, whose token is read again."
            ),
        ),
        (Credentials::KEY, Credentials::Expiring) => warning(
            ids::TOKEN_EXPIRES,
            format!("which holds a token of a managed control plane. {READS_ONCE}"),
            "Give it a kubeconfig that lasts, or run it in the workload cluster.".into(),
        ),
        (Credentials::RELATIVE_KEY, _) if mounts_token => None,
        (Credentials::RELATIVE_KEY, _) => warning(
            ids::KUBECONFIG_MISSING,
            format!(
                "which takes its token from the key {} of Secret {}. That key is not mounted beside it",
                Credentials::TOKEN_KEY,
                secret.name
            ),
            "Mount the whole Secret, with neither subPath nor items.".into(),
        ),
        // A key from a variable that was not expanded may be the right one.
        (key, _) if key.contains('$') => None,
        (key, _) => warning(
            ids::KUBECONFIG_MISSING,
            format!(
                "the key {key} of Secret {}. Cluster API stores a kubeconfig under the key {}. Unless the Secret was made by hand, it exits on start",
                secret.name,
                Credentials::KEY
            ),
            use_lasting_key,
        ),
    }
}

/// `--kubeconfig names PATH`.
fn describe_flag(assessment: &Assessment<'_>, flag: Flag) -> String {
    let path = assessment.autoscaler.flags.get(flag).unwrap_or_default();
    format!("--{} names {path}", flag.name())
}

/// Adds a caution to a hint, if following the hint could start an autoscaler that reaches too far.
fn with_scope_caution(assessment: &Assessment<'_>, hint: String) -> String {
    if assessment.is_harmless() {
        return hint;
    }
    format!(
        "{hint} First confine its discovery to its own cluster: this fault may be all that protects another."
    )
}

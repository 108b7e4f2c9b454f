//! What every check is given, and the parts of a finding that several checks share.

use crate::capi::autoscaler::Assessment;
use crate::capi::fixes::{Correction, Corrections};
use crate::capi::ids;
use crate::capi::options::Options;
use crate::capi::snapshot::{Autoscaler, ClusterId, DEFAULT_API_GROUP, Flag, Inventory, Snapshot};
use crate::k8s::Kind;
use crate::report::{Command, Finding, FindingId, Severity};
use crate::words::shell;

/// What was read, and the assessment and the correction of every autoscaler.
pub(crate) struct CheckContext<'a> {
    pub snapshot: &'a Snapshot,
    pub options: &'a Options,
    pub assessments: &'a [Assessment<'a>],
    pub corrections: &'a Corrections<'a>,
}

impl<'a> CheckContext<'a> {
    /// The autoscalers that the user asked about.
    pub(crate) fn selected(&self) -> impl Iterator<Item = &'a Assessment<'a>> {
        self.assessments.iter().filter(|assessment| assessment.is_selected)
    }

    /// Gives a finding the autoscaler's fixes, and adds to its hint what YAML cannot do.
    pub(crate) fn with_correction(
        &self,
        assessment: &Assessment<'a>,
        mut finding: Finding,
    ) -> Finding {
        let correction = self.corrections.get(assessment);
        let mut lines = manual_steps(assessment.autoscaler, correction);
        if !correction.grant.is_empty() {
            let sharing = self.corrections.sharing_account(assessment);
            if let Err(unconfined) = self.corrections.confining_fixes(sharing) {
                lines.push(format!(
                    "No grant is printed until {} is known to keep to its own cluster: a denial may be all that protects another.",
                    unconfined.autoscaler.object()
                ));
            }
        }
        // The finding on foreign groups has advice of its own for an autoscaler without a Cluster.
        if correction.new_workload_cluster.is_none()
            && assessment.own_cluster().is_none()
            && finding.id != ids::FOREIGN_GROUPS
        {
            lines.push(
                "No fix is printed until its own cluster is known, as this fault may be all that protects another. Name it with --workload-cluster."
                    .into(),
            );
        }
        if let Some(values) = self.corrections.helm_values(assessment) {
            lines.extend(values.hint_lines());
        }

        // Commands are printed after the hint, so a hint that leads up to commands stays last.
        match finding.hint.take() {
            Some(hint) if finding.commands.is_empty() => lines.insert(0, hint),
            Some(hint) => lines.push(hint),
            None => {}
        }
        if !lines.is_empty() {
            finding.hint = Some(lines.join("\n"));
        }
        finding.fix(self.corrections.fixes(assessment))
    }
}

/// Lines of a hint on the parts of a correction that the user has to carry out by hand.
fn manual_steps(autoscaler: &Autoscaler, correction: &Correction) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(cluster) = &correction.new_workload_cluster
        && cluster.namespace != *autoscaler.namespace()
    {
        lines.push(format!(
            "First copy Secret {} from namespace {} to {}: a pod mounts only its own namespace's.",
            cluster.kubeconfig_secret(),
            cluster.namespace,
            autoscaler.namespace()
        ));
    }
    if correction.change.is_some() {
        if autoscaler.workload.holds_rollout {
            lines.push("It is paused or updates only on delete, so its pods keep their flags until you replace them.".into());
        }
        return lines;
    }

    if let Some(version) = correction.older_version {
        lines.push(format!("Change its image to release {version}."));
    }
    if !correction.flag_changes.is_empty() {
        let action = if autoscaler.workload.kind == Kind::POD {
            "Recreate the pod"
        } else {
            "Edit the script that starts it"
        };
        lines.push(format!("{action}, with these flags in place of those that it has:"));
    }
    for change in &correction.flag_changes {
        if change.words.is_empty() && autoscaler.flags.has(change.flag) {
            lines.push(format!("  (no --{})", change.flag.name()));
        }
        lines.extend(change.words.iter().map(|word| format!("  {}", shell(word))));
    }
    lines
}

/// A finding whose object is the autoscaler's workload.
pub(crate) fn autoscaler_finding(
    assessment: &Assessment<'_>,
    id: &'static FindingId,
    severity: Severity,
    message: String,
) -> Finding {
    Finding::new(id, severity, message).on(assessment.autoscaler.object())
}

/// Names each use of a flag as a field at fault.
pub(crate) fn point_at_flag(
    mut finding: Finding,
    assessment: &Assessment<'_>,
    flag: Flag,
) -> Finding {
    for path in assessment.autoscaler.flag_paths(flag) {
        finding = finding.field(assessment.autoscaler.object(), path);
    }
    finding
}

/// The command that prints a new autoscaler for a cluster.
pub(crate) fn generate_command(inventory: &Inventory, cluster: &ClusterId) -> Command {
    let command =
        Command::safeops(["capi-scope", "--generate", &cluster.name]).namespace(&cluster.namespace);
    match inventory.api_group.as_str() {
        DEFAULT_API_GROUP => command,
        custom => command.args(["--capi-group", custom]),
    }
}

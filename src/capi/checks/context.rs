//! A finding about an autoscaler, and the correction that goes with it.

use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::{Assessments, prerequisites};
use crate::capi::fixes::helm_values::Values;
use crate::capi::fixes::workload_edits::secret_of;
use crate::capi::ids;
use crate::capi::snapshot::installation::Flag;
use crate::k8s::Kind;
use crate::report::{Finding, FindingId, Severity};
use crate::words::shell;

pub fn about(
    assessment: &Assessment<'_>,
    id: &'static FindingId,
    severity: Severity,
    message: String,
) -> Finding {
    Finding::new(id, severity, message).on(assessment.autoscaler.object())
}

/// Names each use of the flag as a field at fault.
pub fn at_flag(finding: Finding, assessment: &Assessment<'_>, flag: Flag) -> Finding {
    let autoscaler = assessment.autoscaler;
    let paths = autoscaler.flag_paths(flag).into_iter();
    paths.fold(finding, |finding, path| finding.field(autoscaler.object(), path))
}

/// Gives a finding the autoscaler's correction, and adds to its hint what YAML cannot do.
pub fn corrected<'a>(
    assessments: &Assessments<'a>,
    assessment: &Assessment<'a>,
    mut finding: Finding,
) -> Finding {
    let (correction, autoscaler) = (&assessment.correction, assessment.autoscaler);
    let mut lines: Vec<String> = Vec::new();

    if let Some(cluster) = &correction.new_kubeconfig
        && cluster.namespace != *autoscaler.namespace()
    {
        lines.push(format!(
            "First copy Secret {} from namespace {} to {}: a pod mounts only its own namespace's.",
            secret_of(cluster),
            cluster.namespace,
            autoscaler.namespace()
        ));
    }
    if correction.change.is_some() && autoscaler.workload.holds_rollout {
        lines.push("It is paused or updates only on delete, so its pods keep their flags until you replace them.".into());
    }
    if let Some(release) = correction.release.filter(|_| correction.change.is_none()) {
        lines.push(format!("Change its image to release {release}."));
    }
    if correction.change.is_none() && !correction.flags.is_empty() {
        let place = match autoscaler.workload.kind == Kind::POD {
            true => "Recreate the pod",
            false => "Edit the script that starts it",
        };
        lines.push(format!("{place}, with these flags in place of those that it has:"));
        for (flag, words) in correction
            .flags
            .iter()
            .filter(|(flag, words)| !words.is_empty() || autoscaler.flags.get(*flag).is_some())
        {
            lines.extend(words.iter().map(|word| format!("  {}", shell(word))));
            lines.extend(words.is_empty().then(|| format!("  (no --{})", flag.name())));
        }
    }
    let unsafe_sharer = match correction.grant.is_empty() {
        true => None,
        false => prerequisites(assessments.sharing_account(assessment)).err(),
    };
    if let Some(other) = unsafe_sharer {
        lines.push(format!(
            "No grant is printed until {} is known to keep to its own cluster: a denial may be all that protects another.",
            other.autoscaler.object()
        ));
    }
    if correction.new_kubeconfig.is_none()
        && assessment.own.cluster().is_none()
        && finding.id != ids::FOREIGN_GROUPS
    {
        lines.push(
            "No fix is printed until its own cluster is known, as this fault may be all that protects another. Name it with --workload-cluster."
                .into(),
        );
    }
    lines.extend(Values::of(assessments, assessment).iter().flat_map(Values::advice));
    // Commands are printed after the hint, so the words that lead up to them come last.
    let position = if finding.commands.is_empty() { 0 } else { lines.len() };
    lines.splice(position..position, finding.hint.take());
    finding.hint = (!lines.is_empty()).then(|| lines.join("\n"));
    finding.fix(assessments.fixes(assessment))
}

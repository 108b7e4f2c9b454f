//! Findings on a workload that is admitted, but not as its author would expect.

use super::context::{CheckContext, describe_fields, point_at_fields, workload_finding};
use crate::psa::{Field, Pod};
use crate::report::{Finding, RiskyFix, Severity};
use crate::scc::admission::{
    Admission, AdmissionResult, Assessment, Attempt, Exemption, Outcome, UnmappedId, all_admit,
};
use crate::scc::fixes::{EditedPod, PodEdit, fix_by_editing, nearest_attempt};
use crate::scc::id_range::LAST_MAPPED_ID;
use crate::scc::ids;
use crate::scc::snapshot::{NamespaceRanges, Scc};

/// An SCC that takes a pod from a better one, which would admit the pod too.
struct Capture<'a> {
    admission: &'a Admission<'a>,
    winner: &'a Scc,
    /// An SCC that is narrower than the winner, or that assigns a UID where the winner does not.
    better: &'a Scc,
}

pub(crate) fn check(context: &CheckContext<'_>, assessment: &Assessment<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    // What admission has filled into a pod that exists is not its author's doing.
    if !assessment.workload.is_existing_pod() {
        findings.extend(check_unmapped_id(assessment));
        findings.extend(check_capture(assessment));
        findings.extend(check_namespace_ids(assessment));
        findings.extend(check_default_namespace(context, assessment));
    }
    findings
}

/// Reports a pod in a user namespace that is admitted with an ID on which it cannot start.
fn check_unmapped_id(assessment: &Assessment<'_>) -> Option<Finding> {
    let workload = assessment.workload;
    let (scc, unmapped) =
        assessment.admissions.iter().find_map(|admission| admission.unmapped_id(&workload.pod))?;
    let (noun, id) = match unmapped {
        UnmappedId::User(id) => ("UID", id),
        UnmappedId::Group(id) => ("group", id),
    };
    let ranges = &assessment.namespace.ranges;
    let is_assumed = ranges.ids_are_assumed && ranges.uids.contains(id);
    let severity = if is_assumed { Severity::Warning } else { Severity::Error };
    let description = if is_assumed {
        format!("a {noun} of the namespace's range, by default above 1000000000")
    } else {
        format!("{noun} {id}")
    };
    let message = format!(
        "{} admits its pods with {description}. With hostUsers: false they run in a user namespace, which maps only 0 to {LAST_MAPPED_ID}, so their containers cannot start.",
        scc.name
    );
    let finding = workload_finding(workload, ids::UNMAPPED_ID, severity, message)
        .field(workload.object_ref(), workload.path(&Field::Spec("hostUsers")));
    let Some(fix) = fix_by_editing(&assessment.admissions, EditedPod::unedited(workload)) else {
        return Some(finding.hint(ids::UNMAPPED_ID.fix));
    };
    let hint =
        fix.edited.hint("With this change they get IDs that are mapped, and nothing is granted.");
    Some(finding.hint(hint).fix(fix.edited.to_fix()))
}

/// Warns of an SCC that takes the pods from a better one, on the newest version where one does.
fn check_capture(assessment: &Assessment<'_>) -> Option<Finding> {
    let workload = assessment.workload;
    let pod = &workload.pod;
    let capture = assessment
        .by_version()
        .rev()
        .find_map(|(admission, result)| find_capture(admission, result, pod))?;
    let Capture { admission, winner, better } = capture;
    let message = describe_capture(&capture, pod);
    let finding = workload_finding(workload, ids::CAPTURED, Severity::Warning, message)
        .related([winner.object_ref()]);

    let unless_needed = format!("Unless the image needs what {} allows", winner.name);
    let can_pin = admission.platform.version.supports_pinning() && workload.can_be_pinned();
    let pinned = match EditedPod::unedited(workload).with_edits([PodEdit::pin(&better.name)]) {
        Some(pinned) if can_pin && all_admit(&assessment.admissions, &pinned.pod) => pinned,
        _ => {
            let hint = format!("{unless_needed}, give the workload a service account without it.");
            return Some(finding.hint(hint));
        }
    };
    // Pods that run as the image's user today may not start, or read their files, as another user.
    if workload.exists() && would_gain_uid(admission, pod, winner, better) {
        let effect = format!(
            "requires {}, which restarts them under a UID that the image and its files must admit",
            better.name
        );
        let fixes = pinned.to_fix().into_iter().collect();
        return Some(finding.risky_fix(RiskyFix { id: ids::UID_CHANGED, effect, fixes }));
    }
    Some(finding.hint(format!("{unless_needed}, require {}.", better.name)).fix(pinned.to_fix()))
}

fn find_capture<'a>(
    admission: &'a Admission<'a>,
    result: &AdmissionResult<'a>,
    pod: &Pod,
) -> Option<Capture<'a>> {
    let winner = result.admitting_scc()?;
    let is_better = |scc: &&'a Scc| {
        (scc.breadth() < winner.breadth() || would_gain_uid(admission, pod, winner, scc))
            && admission.validator(scc).unmapped_id(pod).is_none()
    };
    let accepting = result.attempts.iter().filter(|attempt| attempt.refusals.is_empty());
    let better =
        accepting.map(|attempt| attempt.scc).filter(is_better).min_by_key(|scc| scc.breadth())?;
    Some(Capture { admission, winner, better })
}

/// Whether some container runs as the image's user under this SCC.
fn leaves_uid_to_image(admission: &Admission<'_>, pod: &Pod, scc: &Scc) -> bool {
    pod.has_container_without_uid() && !admission.validator(scc).assigns_uid()
}

/// Whether a container that has no UID under the SCC `from` would get one under the SCC `to`.
fn would_gain_uid(admission: &Admission<'_>, pod: &Pod, from: &Scc, to: &Scc) -> bool {
    leaves_uid_to_image(admission, pod, from) && !leaves_uid_to_image(admission, pod, to)
}

fn describe_capture(capture: &Capture<'_>, pod: &Pod) -> String {
    let Capture { admission, winner, better } = *capture;
    let reason = if winner.priority > better.priority {
        format!("by its priority of {}", winner.priority)
    } else {
        "as OpenShift ranks it the stricter".into()
    };
    let mut message =
        format!("Its pods fit {}, but {} takes them, {reason}.", better.name, winner.name);
    if leaves_uid_to_image(admission, pod, winner) {
        let admitted = admission.validator(winner).fill_defaults(pod);
        if admitted.containers().any(|(scope, _)| admitted.must_run_as_non_root(scope)) {
            message += " It assigns no UID, so they start only if the image names a numeric user other than root.";
        } else {
            message += " It assigns no UID, so they run as the image's user, which may be root.";
        }
    }
    message
}

/// Warns of IDs or a label that are admitted only because they lie in this namespace's ranges.
fn check_namespace_ids(assessment: &Assessment<'_>) -> Option<Finding> {
    let workload = assessment.workload;
    let pod = &workload.pod;
    if !names_ids_or_label(pod) {
        return None;
    }
    let other_ranges = NamespaceRanges::placeholder();
    let elsewhere: Vec<Admission<'_>> = assessment
        .admissions
        .iter()
        .map(|admission| Admission { ranges: &other_ranges, ..admission.clone() })
        .collect();
    let validator =
        elsewhere.iter().zip(&assessment.results).find_map(|(moved, result_here)| {
            let scc = result_here.admitting_scc()?;
            if moved.admit(pod).refuses() { Some(moved.validator(scc)) } else { None }
        })?;

    // Each message ends with what the made-up namespace allows, which is of no use to the user.
    let mut refusals = validator.refusals(pod);
    for refusal in &mut refusals {
        if let Some(end_of_value) = refusal.message.find(';') {
            refusal.message.truncate(end_of_value);
        }
    }
    let message = format!(
        "{} admits these values only in this namespace, and only until the namespace is made again:{}",
        validator.scc.name,
        describe_fields(workload, &refusals)
    );
    let finding = workload_finding(workload, ids::PINNED_IDS, Severity::Warning, message);
    let finding = point_at_fields(finding, workload, &refusals);
    Some(match fix_by_editing(&elsewhere, EditedPod::unedited(workload)) {
        Some(fix) if all_admit(&assessment.admissions, &fix.edited.pod) => {
            finding.hint(fix.edited.hint(ids::PINNED_IDS.fix)).fix(fix.edited.to_fix())
        }
        _ => finding.hint(ids::PINNED_IDS.fix),
    })
}

fn names_ids_or_label(pod: &Pod) -> bool {
    pod.contexts().any(|(_, context)| {
        context.run_as_user.is_some()
            || context.fs_group.is_some()
            || !context.supplemental_groups.is_empty()
            || context.se_linux_options.is_some()
    })
}

/// Warns of a workload that runs only because admission skips `default`. Manifests land there by
/// accident, while the other exempt namespaces are chosen.
fn check_default_namespace(
    context: &CheckContext<'_>,
    assessment: &Assessment<'_>,
) -> Option<Finding> {
    let workload = assessment.workload;
    let (newest, result) = assessment.by_version().next_back()?;
    let is_exempt = matches!(result.outcome, Outcome::Exempt(Exemption::Namespace));
    if !is_exempt || workload.metadata.namespace != "default" {
        return None;
    }
    let elsewhere = Admission { in_exempt_namespace: false, ..newest.clone() };
    if !elsewhere.admit(&workload.pod).refuses() {
        return None;
    }
    let Attempt { scc, refusals } = nearest_attempt(&elsewhere, workload)?;
    let message = format!(
        "SCC admission skips namespace default. In any other, {} would refuse:{}",
        scc.name,
        describe_fields(workload, &refusals)
    );
    // `helm template` writes `default` if it is given no namespace, wherever the chart will go.
    let labels = &workload.metadata.labels;
    let is_from_helm = labels.get("app.kubernetes.io/managed-by") == Some("Helm")
        || labels.contains("helm.sh/chart");
    let (severity, hint) = if is_from_helm && !workload.exists() && !context.is_namespace_given {
        let hint = "Give helm template the release's namespace with -n. If that is default, pass -n default here too.";
        (Severity::Error, hint)
    } else {
        (Severity::Warning, ids::EXEMPT.fix)
    };
    let finding = workload_finding(workload, ids::EXEMPT, severity, message);
    Some(point_at_fields(finding, workload, &refusals).hint(hint))
}

//! The finding on a workload that some version of OpenShift refuses.

use super::context::{CheckContext, describe_fields, point_at_fields, workload_finding};
use super::{chart, hints};
use crate::k8s::Kind;
use crate::psa::FieldError;
use crate::report::{Command, Finding, Severity};
use crate::scc::admission::{Admission, Assessment, Attempt, Outcome};
use crate::scc::fixes::{Remedy, nearest_attempt};
use crate::scc::ids;
use crate::scc::openshift_version::OpenShiftVersion;
use crate::scc::snapshot::Workload;
use crate::words;

/// Says why the pods are refused, and offers the remedy. It is an error unless the refusal rests on
/// something that is not known.
pub(crate) fn finding(
    context: &CheckContext<'_>,
    assessment: &Assessment<'_>,
    remedy: Option<&Remedy<'_>>,
) -> Finding {
    let workload = assessment.workload;
    let (message, refused_fields) = describe_refusals(assessment);
    let only_pin_fails = assessment
        .refusing()
        .all(|(_, result)| matches!(result.outcome, Outcome::RequiredSccUnusable(_)));
    let id = if only_pin_fails { ids::REQUIRED_SCC_UNUSABLE } else { ids::REFUSED };
    let finding = workload_finding(workload, id, Severity::Error, message);
    let finding = point_at_fields(finding, workload, &refused_fields);
    let mut finding = chart::add_near_misses(finding, assessment);

    if rests_on_assumed_ranges(assessment) {
        finding.id = ids::RANGE_UNKNOWN;
        finding.severity = Severity::Unknown;
        finding.message +=
            "\nThe namespace's own values are not known, so they may or may not be these.";
    } else if unread_grant_may_admit(context, assessment) {
        finding.severity = Severity::Warning;
        finding.message += "\nAn SCC or a grant that you cannot read may still admit them.";
    }
    offer_remedy(finding, context, assessment, remedy)
}

/// Gives the finding its hint and its fixes.
fn offer_remedy(
    mut finding: Finding,
    context: &CheckContext<'_>,
    assessment: &Assessment<'_>,
    remedy: Option<&Remedy<'_>>,
) -> Finding {
    let workload = assessment.workload;
    let mut sentences = Vec::new();
    let mut is_withheld = false;
    match remedy {
        None => sentences.push(hints::explain_missing_fix(context).into()),
        Some(remedy) if remedy.offered_fix().is_none() => is_withheld = true,
        Some(remedy) => {
            sentences = hints::explain_remedy(assessment, remedy);
            finding = finding.fix(remedy.to_fixes(assessment));
        }
    }
    if finding.id == ids::RANGE_UNKNOWN {
        let advice =
            "To check them as they are, add the Namespace to the input or give --uid-range.";
        sentences.push(advice.into());
    }
    if workload.kind == Kind::POD || workload.is_custom_resource() {
        let caution = "Whoever creates the pod lends it their own SCCs, which were not counted.";
        sentences.push(caution.into());
    }
    if is_withheld {
        sentences.push(hints::explain_withheld_grant(context, workload));
        finding.commands.push(Command::allow(&[ids::SHARED_ACCOUNT], finding.object.as_ref()));
    }
    finding.hint(sentences.join(" "))
}

/// Whether on every refusing version some SCC refuses only values that the namespace's real ranges,
/// which are not known, might accept.
fn rests_on_assumed_ranges(assessment: &Assessment<'_>) -> bool {
    let pod = &assessment.workload.pod;
    assessment.refusing().all(|(admission, result)| {
        result.attempts.iter().any(|Attempt { scc, refusals }| {
            let validator = admission.validator(scc);
            refusals.iter().all(|refusal| validator.real_ranges_might_accept(pod, &refusal.field))
        })
    })
}

/// Whether an SCC or a grant that could not be read may admit the pods on every refusing version.
fn unread_grant_may_admit(context: &CheckContext<'_>, assessment: &Assessment<'_>) -> bool {
    if context.snapshot.unread_sccs.is_some() {
        return true;
    }
    assessment.refusing().all(|(admission, _)| {
        if admission.possibly_usable.is_empty() {
            return false;
        }
        let at_best = admission.with_usable(admission.possibly_usable.iter().copied());
        at_best.admit(&assessment.workload.pod).admits()
    })
}

/// A message with one paragraph for the versions that refuse alike, and the fields that it names.
fn describe_refusals(assessment: &Assessment<'_>) -> (String, Vec<FieldError>) {
    let mut refused_fields = Vec::new();
    let mut versions_by_text: Vec<(String, Vec<OpenShiftVersion>)> = Vec::new();
    for (admission, result) in assessment.refusing() {
        let (text, fields) = describe_refusal(assessment.workload, admission, &result.outcome);
        refused_fields.extend(fields);
        let version = admission.platform.version;
        match versions_by_text.iter_mut().find(|(known, _)| *known == text) {
            Some((_, versions)) => versions.push(version),
            None => versions_by_text.push((text, vec![version])),
        }
    }
    let mut paragraphs = Vec::new();
    for (text, versions) in versions_by_text {
        if assessment.admissions.len() == 1 {
            paragraphs.push(text);
        } else {
            paragraphs.push(format!("OpenShift {}: {text}", words::list(versions)));
        }
    }
    (paragraphs.join("\n"), refused_fields)
}

/// Why one version refuses the pods, and the fields that the text names.
fn describe_refusal<'a>(
    workload: &'a Workload,
    admission: &Admission<'a>,
    outcome: &Outcome<'_>,
) -> (String, Vec<FieldError>) {
    let account = workload.pod.service_account();
    let mut refused_fields = Vec::new();
    let reason = if let Outcome::RequiredSccUnusable(name) = outcome {
        match admission.platform.scc(name) {
            Some(_) => {
                format!("they require SCC {name}, which service account {account} may not use.")
            }
            None => format!("they require SCC {name}, which does not exist."),
        }
    } else if let Some(Attempt { scc, refusals }) = nearest_attempt(admission, workload) {
        let name = &scc.name;
        let lines = describe_fields(workload, &refusals);
        refused_fields = refusals;
        match admission.required_scc(&workload.pod) {
            Some(_) => format!("they require SCC {name}, which refuses:{lines}"),
            None => format!(
                "no SCC of service account {account} admits them. The nearest, {name}, refuses:{lines}"
            ),
        }
    } else {
        format!("service account {account} may use no SCC.")
    };
    (format!("Its pods will be refused: {reason}"), refused_fields)
}

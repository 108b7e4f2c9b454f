//! The finding for a workload that some release refuses.

use crate::k8s::Kind;
use crate::psa::field::FieldError;
use crate::psa::pod::Pod;
use crate::report::{Command, Finding, Severity};
use crate::scc::admission::{AdmissionContext, AdmissionResult, Outcome};
use crate::scc::checks::chart;
use crate::scc::checks::context::{Assessment, CheckContext};
use crate::scc::checks::hints as advice;
use crate::scc::fixes::field_edits as repair;
use crate::scc::fixes::grantee::Remedy;
use crate::scc::ids;
use crate::scc::openshift_version::OpenShiftVersion;
use crate::words;

pub fn finding(
    context: &CheckContext<'_>,
    assessment: &Assessment<'_>,
    remedy: Option<&Remedy<'_>>,
) -> Finding {
    let pod = &assessment.workload.pod;
    let refusing = || assessment.each().filter(|(_, result)| result.refuses());
    let is_doubtful = |admission: &AdmissionContext<'_>| {
        context.snapshot.unread_sccs.is_some()
            || (!admission.doubtful.is_empty()
                && admission.granting(admission.doubtful.iter().copied()).admit(pod).admits())
    };
    let (mut message, errors) = explain(assessment);
    let (near_misses, related) = chart::near_misses(assessment, &message);
    message.push_str(&near_misses);
    let (id, severity) =
        if refusing().all(|(admission, result)| depends_on_range(admission, result, pod)) {
            message.push_str(
                "\nThe namespace's own values are not known, so they may or may not be these.",
            );
            (ids::RANGE_UNKNOWN, Severity::Unknown)
        } else {
            let is_unusable =
                refusing().all(|(_, it)| matches!(it.outcome, Outcome::RequiredSccUnusable(_)));
            let is_doubtful = refusing().all(|(admission, _)| is_doubtful(admission));
            if is_doubtful {
                message.push_str("\nAn SCC or a grant that you cannot read may still admit them.");
            }
            (
                if is_unusable { ids::REQUIRED_SCC_UNUSABLE } else { ids::REFUSED },
                if is_doubtful { Severity::Warning } else { Severity::Error },
            )
        };

    let is_withheld = remedy.is_some_and(|remedy| remedy.offered().is_none());
    let mut hint = match remedy {
        None => vec![advice::without_fix(context)],
        Some(_) if is_withheld => Vec::new(),
        Some(remedy) => advice::of_remedy(assessment, remedy),
    };
    if id == ids::RANGE_UNKNOWN {
        hint.push(
            "To check them as they are, add the Namespace to the input or give --uid-range.".into(),
        );
    }
    if assessment.workload.kind == Kind::POD || assessment.workload.is_custom() {
        hint.push(
            "Whoever creates the pod lends it their own SCCs, which were not counted.".into(),
        );
    }
    let fixes = remedy.map(|remedy| remedy.fixes(assessment)).unwrap_or_default();
    let mut finding = assessment.finding(id, severity, message).related(related);
    if is_withheld {
        hint.push(advice::withheld(context, assessment));
        finding.commands.push(Command::allow(&[ids::SHARED_ACCOUNT], finding.object.as_ref()));
    }
    assessment.with_fields(finding, &errors).hint(hint.join(" ")).fix(fixes)
}

fn depends_on_range(
    admission: &AdmissionContext<'_>,
    result: &AdmissionResult<'_>,
    pod: &Pod,
) -> bool {
    (result.validations.iter()).any(|(scc, refusals)| {
        refusals.iter().all(|it| admission.validation(scc).might_accept(pod, &it.field))
    })
}

/// One paragraph for the releases that refuse alike, and the fields that they name.
fn explain(assessment: &Assessment<'_>) -> (String, Vec<FieldError>) {
    let mut errors = Vec::new();
    let account = assessment.workload.pod.service_account();
    let mut paragraphs: Vec<(String, Vec<OpenShiftVersion>)> = Vec::new();
    for (admission, result) in assessment.each().filter(|(_, result)| result.refuses()) {
        let text = match (&result.outcome, repair::nearest_refusals(admission, assessment.workload))
        {
            (Outcome::RequiredSccUnusable(pin), _) if admission.platform.scc(pin).is_none() => {
                format!("Its pods will be refused: they require SCC {pin}, which does not exist.")
            }
            (Outcome::RequiredSccUnusable(pin), _) => {
                format!(
                    "Its pods will be refused: they require SCC {pin}, which service account {account} may not use."
                )
            }
            (_, None) => {
                format!("Its pods will be refused: service account {account} may use no SCC.")
            }
            (_, Some((scc, refusals))) => {
                let (scc, lines) = (&scc.name, assessment.lines(&refusals));
                errors.extend(refusals);
                match admission.pin(&assessment.workload.pod) {
                    Some(_) => format!(
                        "Its pods will be refused: they require SCC {scc}, which refuses:{lines}"
                    ),
                    None => format!(
                        "Its pods will be refused: no SCC of service account {account} admits them. The nearest, {scc}, refuses:{lines}"
                    ),
                }
            }
        };
        match paragraphs.iter_mut().find(|(known, _)| *known == text) {
            Some((_, releases)) => releases.push(admission.platform.release),
            None => paragraphs.push((text, vec![admission.platform.release])),
        }
    }
    let paragraph =
        |(text, releases): (String, Vec<OpenShiftVersion>)| match assessment.admissions.len() {
            1 => text,
            _ => format!("OpenShift {}: {text}", words::list(releases)),
        };
    (paragraphs.into_iter().map(paragraph).collect::<Vec<_>>().join("\n"), errors)
}

//! Warnings for a workload that is admitted, but not as its author would expect.

use crate::psa::field::Field;
use crate::report::{Finding, RiskyFix, Severity};
use crate::scc::admission::validation::UnmappedId;
use crate::scc::admission::{AdmissionContext, Exemption, Outcome, all_admit};
use crate::scc::checks::context::Assessment;
use crate::scc::fixes::edited_pod::{EditedPod, PodEdit};
use crate::scc::fixes::field_edits as repair;
use crate::scc::fixes::least_fix as workload_fix;
use crate::scc::id_range::LAST_MAPPED_ID;
use crate::scc::ids;
use crate::scc::snapshot::namespace::NamespaceRanges;

pub fn findings(assessment: &Assessment<'_>) -> Vec<Finding> {
    // What admission filled into a pod that exists is not its author's doing.
    if assessment.workload.is_existing_pod() {
        return Vec::new();
    }
    [unmapped_id(assessment), captured(assessment), pinned_ids(assessment), only_exempt(assessment)]
        .into_iter()
        .flatten()
        .collect()
}

fn unmapped_id(assessment: &Assessment<'_>) -> Option<Finding> {
    let (workload, admissions) = (assessment.workload, &assessment.admissions);
    let (scc, id) = admissions.iter().find_map(|it| it.unmapped_id(&workload.pod))?;
    let (what, id) = match id {
        UnmappedId::User(id) => ("UID", id),
        UnmappedId::Group(id) => ("group", id),
    };
    let ranges = &assessment.project.ranges;
    let (severity, id) = match ranges.assumed.ids && ranges.uids.contains(id) {
        true => (
            Severity::Warning,
            format!("a {what} of the namespace's range, by default above 1000000000"),
        ),
        false => (Severity::Error, format!("{what} {id}")),
    };
    let message = format!(
        "{} admits its pods with {id}. With hostUsers: false they run in a user namespace, which maps only 0 to {LAST_MAPPED_ID}, so their containers cannot start.",
        scc.name
    );
    let finding = assessment
        .finding(ids::UNMAPPED_ID, severity, message)
        .field(workload.object_ref(), workload.path(&Field::Spec("hostUsers")));
    let Some(fix) = workload_fix::by_editing(admissions, EditedPod::of(workload)) else {
        return Some(finding.hint(ids::UNMAPPED_ID.fix));
    };
    let hint = [
        vec!["With this change they get IDs that are mapped, and nothing is granted.".into()],
        fix.edited.advice(),
    ];
    Some(finding.hint(hint.concat().join(" ")).fix(fix.edited.fix()))
}

/// An SCC wins that is broader than another that admits the pod, or that leaves it without the UID
/// which that other would assign.
fn captured<'a>(assessment: &Assessment<'a>) -> Option<Finding> {
    let pod = &assessment.workload.pod;
    let leaves_uid = |admission: &AdmissionContext<'a>, scc| {
        admission.validation(scc).uids().is_none() && pod.uids().any(|uid| uid.is_none())
    };
    let mut results = assessment.admissions.iter().zip(&assessment.results).rev();
    let (admission, admitting, narrower) = results.find_map(|(admission, result)| {
        let admitting = result.admitting_scc()?;
        let accepting = result.validations.iter().filter(|(_, refusals)| refusals.is_empty());
        let better = accepting.map(|(scc, _)| *scc).filter(|scc| {
            let assigns_uid = leaves_uid(admission, admitting) && !leaves_uid(admission, scc);
            (scc.breadth() < admitting.breadth() || assigns_uid)
                && admission.validation(scc).unmapped_id(pod).is_none()
        });
        Some((admission, admitting, better.min_by_key(|scc| scc.breadth())?))
    })?;
    let reason = match admitting.priority > narrower.priority {
        true => format!("by its priority of {}", admitting.priority),
        false => "as OpenShift ranks it the stricter".into(),
    };
    let mut message =
        format!("Its pods fit {}, but {} takes them, {reason}.", narrower.name, admitting.name);
    if leaves_uid(admission, admitting) {
        let needs_non_root =
            admission.validation(admitting).fill(pod).containers().any(|(scope, it)| {
                it.security_context
                    .run_as_non_root
                    .or(pod.effective(scope, |it| it.run_as_non_root).map(|it| it.1))
                    == Some(true)
            });
        message.push_str(match needs_non_root {
            true => " It assigns no UID, so they start only if the image names a numeric user other than root.",
            false => " It assigns no UID, so they run as the image's user, which may be root.",
        });
    }
    let finding = assessment
        .finding(ids::CAPTURED, Severity::Warning, message)
        .related([admitting.object_ref()]);
    let original = EditedPod::of(assessment.workload);
    let pinned = (admission.platform.release.honours_required_scc() && original.can_pin())
        .then(|| original.with([PodEdit::pin(Some(&narrower.name))]))
        .flatten()
        .filter(|pinned| all_admit(&assessment.admissions, &pinned.pod));
    // Pods that run as the image's user today may not start, or read their files, as another.
    let changes_uid = leaves_uid(admission, admitting) && !leaves_uid(admission, narrower);
    let is_running = !assessment.workload.metadata.uid.is_empty();
    Some(match pinned {
        Some(pinned) if changes_uid && is_running => finding.risky_fix(RiskyFix {
            id: ids::UID_CHANGED,
            effect: format!(
                "requires {}, which restarts them under a UID that the image and its files must admit",
                narrower.name
            ),
            fixes: Vec::from_iter(pinned.fix()),
        }),
        Some(pinned) => finding
            .hint(format!("Unless the image needs what {} allows, require {}.", admitting.name, narrower.name))
            .fix(pinned.fix()),
        None => finding.hint(format!(
            "Unless the image needs what {} allows, give the workload a service account without it.",
            admitting.name
        )),
    })
}

fn pinned_ids(assessment: &Assessment<'_>) -> Option<Finding> {
    let pod = &assessment.workload.pod;
    let names_ids = pod.contexts().any(|(_, it)| {
        it.run_as_user.or(it.fs_group).is_some()
            || it.se_linux_options.is_some()
            || !it.supplemental_groups.is_empty()
    });
    if !names_ids {
        return None;
    }
    let elsewhere = NamespaceRanges::elsewhere();
    let moved: Vec<AdmissionContext<'_>> = assessment
        .admissions
        .iter()
        .map(|admission| AdmissionContext { ranges: &elsewhere, ..admission.clone() })
        .collect();
    let (admission, admitting) =
        moved.iter().zip(&assessment.results).find_map(|(admission, result)| {
            Some((admission, result.admitting_scc()?)).filter(|_| admission.admit(pod).refuses())
        })?;
    let mut refusals = admission.validation(admitting).refusals(pod);
    for refusal in &mut refusals {
        refusal.message.truncate(refusal.message.find(';').unwrap_or(refusal.message.len()));
    }
    let message = format!(
        "{} admits these values only in this namespace, and only until the namespace is made again:{}",
        admitting.name,
        assessment.lines(&refusals)
    );
    let finding = assessment.finding(ids::PINNED_IDS, Severity::Warning, message);
    let finding = assessment.with_fields(finding, &refusals);
    let dropped = workload_fix::by_editing(&moved, EditedPod::of(assessment.workload))
        .map(|workload_fix| workload_fix.edited);
    Some(match dropped.filter(|it| all_admit(&assessment.admissions, &it.pod)) {
        Some(edited) => finding
            .hint([vec![ids::PINNED_IDS.fix.into()], edited.advice()].concat().join(" "))
            .fix(edited.fix()),
        None => finding.hint(ids::PINNED_IDS.fix),
    })
}

/// Manifests land in `default` by accident. The other exempt namespaces are chosen.
fn only_exempt(assessment: &Assessment<'_>) -> Option<Finding> {
    let (admission, result) =
        assessment.each().last().filter(|_| assessment.workload.metadata.namespace == "default")?;
    let Outcome::Exempt(Exemption::Namespace) = result.outcome else { return None };
    let admission = AdmissionContext { in_exempt_namespace: false, ..admission.clone() };
    let (scc, refusals) = repair::nearest_refusals(&admission, assessment.workload)
        .filter(|_| admission.admit(&assessment.workload.pod).refuses())?;
    let message = format!(
        "SCC admission skips namespace default. In any other, {} would refuse:{}",
        scc.name,
        assessment.lines(&refusals)
    );
    let finding = assessment.finding(ids::EXEMPT, Severity::Warning, message);
    Some(assessment.with_fields(finding, &refusals).hint(ids::EXEMPT.fix))
}

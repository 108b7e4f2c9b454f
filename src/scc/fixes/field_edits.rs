//! Edits that get a pod past an SCC and keep its function.

use serde_json::Value;

use crate::psa::field::{Field, FieldError};
use crate::psa::pod::{Pod, SeLinux, UNCONFINED, is_runtime_default};
use crate::scc::admission::AdmissionContext;
use crate::scc::admission::validation::Validation;
use crate::scc::fixes::edited_pod::{Caveat, EditedPod, PodEdit};
use crate::scc::snapshot::constraint::Scc;
use crate::scc::snapshot::workload::Workload;

/// Removing a container's value can uncover the pod's, and that an annotation. Nothing lies deeper.
const ROUNDS: usize = 4;

/// An SCC that refuses a pod, and the edits that would satisfy it, if any would.
pub struct Nearest<'a> {
    pub scc: &'a Scc,
    pub refusals: Vec<FieldError>,
    pub repaired: Option<EditedPod<'a>>,
}

/// The candidate that asks least of the pod: first no loss of hardening, then the fewest fields.
pub fn nearest<'a>(
    admission: &AdmissionContext<'a>,
    edited: &EditedPod<'a>,
) -> Option<Nearest<'a>> {
    let weigh = |(scc, refusals): (&'a Scc, Vec<FieldError>)| {
        // Another SCC may take the edited pod. It must not leave a pod without its UID to run as
        // root, nor be one that has use for the seccomp profiles that went.
        let is_sound = |repaired: &EditedPod<'_>| {
            let lost_uid = repaired.caveats.contains(&Caveat::AnyUid);
            let lost_profile =
                repaired.pod.seccomp_profiles().count() < edited.pod.seccomp_profiles().count();
            admission.admit(&repaired.pod).admitting_scc().is_some_and(|admitting| {
                (!lost_uid || admission.validation(admitting).uids().is_some())
                    && (!lost_profile || admitting.seccomp_profiles.is_empty())
            })
        };
        Nearest {
            scc,
            refusals,
            repaired: repair(admission.validation(scc), edited).filter(is_sound),
        }
    };
    candidates(admission, &edited.pod).into_iter().map(weigh).min_by_key(|it| {
        let softens = it.repaired.as_ref().map(|it| it.caveats.contains(&Caveat::NoSeccomp));
        (softens.is_none(), softens, it.refusals.len(), it.scc.breadth())
    })
}

/// The SCC of [`nearest`] and what it refuses. With one candidate there is nothing to weigh.
pub fn nearest_refusals<'a>(
    admission: &AdmissionContext<'a>,
    workload: &'a Workload,
) -> Option<(&'a Scc, Vec<FieldError>)> {
    let mut candidates = candidates(admission, &workload.pod);
    if candidates.len() > 1 {
        return nearest(admission, &EditedPod::of(workload)).map(|it| (it.scc, it.refusals));
    }
    candidates.pop()
}

/// A user namespace is the largest change, though it is one field.
fn candidates<'a>(admission: &AdmissionContext<'a>, pod: &Pod) -> Vec<(&'a Scc, Vec<FieldError>)> {
    let (last_resorts, others): (Vec<_>, Vec<_>) = (admission.admit(pod).validations.into_iter())
        .partition(|(_, refusals)| refusals.iter().any(|it| it.field == Field::Spec("hostUsers")));
    if others.is_empty() { last_resorts } else { others }
}

pub fn repair<'a>(validation: Validation<'_>, edited: &EditedPod<'a>) -> Option<EditedPod<'a>> {
    let mut edited = edited.clone();
    for _ in 0..=ROUNDS {
        let refusals = validation.refusals(&edited.pod);
        if refusals.is_empty() {
            return Some(edited);
        }
        let pod_edits = refusals.into_iter().map(|it| edit_for(validation, &edited.pod, it.field));
        edited = edited.with(pod_edits.collect::<Option<Vec<_>>>()?)?;
    }
    None
}

/// None for what the pod must be taken to need: root, the host, a capability, a profile of its own.
fn edit_for(validation: Validation<'_>, pod: &Pod, field: Field) -> Option<PodEdit> {
    if let Some((_, profile)) = pod.seccomp_profiles().find(|(own, _)| *own == field) {
        // An SCC that allows no profile leaves its pods unconfined.
        let caveat = is_runtime_default(&profile).then_some(Caveat::NoSeccomp);
        let can_go = validation.scc.seccomp_profiles.is_empty()
            && (caveat.is_some() || profile == UNCONFINED);
        return can_go.then(|| PodEdit::new(field, Value::Null, caveat));
    }
    let (scope, key) = match field {
        Field::Context(scope, key) => (scope, key),
        Field::Spec("hostUsers") if pod.host_namespaces().next().is_none() => {
            return Some(PodEdit::new(field, false, Caveat::UserNamespace));
        }
        _ => return None,
    };
    let context = pod.context(scope);
    Some(match key {
        "runAsUser" if context.run_as_user != Some(0) => {
            PodEdit::new(field, Value::Null, Caveat::AnyUid)
        }
        "fsGroup" => PodEdit::new(field, Value::Null, None),
        "supplementalGroups" => {
            let groups = context.supplemental_groups.iter().copied();
            let kept: Vec<i64> =
                groups.filter(|&id| validation.accepts_supplemental_group(id)).collect();
            PodEdit::new(field, Some(kept).filter(|kept| !kept.is_empty()), Caveat::Groups)
        }
        "allowPrivilegeEscalation" if !context.always_escalates() => {
            PodEdit::new(field, false, Caveat::NoEscalation)
        }
        _ if key.starts_with("seLinuxOptions")
            && context.se_linux_options.as_deref().is_some_and(SeLinux::is_ordinary) =>
        {
            PodEdit::new(Field::Context(scope, "seLinuxOptions"), Value::Null, Caveat::Label)
        }
        _ => return None,
    })
}

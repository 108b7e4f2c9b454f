//! Edits of single fields that get a pod past an SCC or past Pod Security, and keep its function.

use serde_json::json;

use super::edited_pod::{Caveat, EditedPod, PodEdit};
use crate::psa::{Field, FieldError, Pod, Scope, SeLinux, UNCONFINED, is_runtime_default};
use crate::scc::admission::{Admission, Attempt, Validator};
use crate::scc::snapshot::Workload;

/// Removing a container's value can uncover the pod's, and removing that can uncover an annotation.
/// So edits are made in rounds, of which this many are always enough.
const MAX_ROUNDS: usize = 5;

/// An SCC that refuses a pod, and the pod as edited to satisfy it, if any edits would.
struct Candidate<'a> {
    attempt: Attempt<'a>,
    edited: Option<EditedPod<'a>>,
}

/// What satisfying an SCC costs a pod, the least first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cost {
    KeepsHardening,
    LosesSeccomp,
    Impossible,
}

/// The pod, edited to satisfy the usable SCC that asks least of it.
pub(crate) fn edit_for_nearest_scc<'a>(
    admission: &Admission<'a>,
    original: &EditedPod<'a>,
) -> Option<EditedPod<'a>> {
    nearest_candidate(admission, original)?.edited
}

/// The usable SCC that asks least of a workload, and what it refuses.
pub(crate) fn nearest_attempt<'a>(
    admission: &Admission<'a>,
    workload: &'a Workload,
) -> Option<Attempt<'a>> {
    let mut attempts = attempts_worth_editing(admission, &workload.pod);
    // With one SCC there is nothing to compare, which saves working out the edits.
    if attempts.len() <= 1 {
        return attempts.pop();
    }
    let nearest = nearest_candidate(admission, &EditedPod::unedited(workload))?;
    Some(nearest.attempt)
}

/// The SCC that costs the pod least, then refuses the fewest fields, then is the narrowest.
fn nearest_candidate<'a>(
    admission: &Admission<'a>,
    original: &EditedPod<'a>,
) -> Option<Candidate<'a>> {
    let mut candidates = Vec::new();
    for attempt in attempts_worth_editing(admission, &original.pod) {
        let edited = edit_for_scc(admission.validator(attempt.scc), original)
            .filter(|edited| is_safely_admitted(admission, original, edited));
        candidates.push(Candidate { attempt, edited });
    }
    candidates.into_iter().min_by_key(|Candidate { attempt, edited }| {
        let cost = match edited {
            Some(edited) if edited.caveats.contains(&Caveat::NoSeccomp) => Cost::LosesSeccomp,
            Some(_) => Cost::KeepsHardening,
            None => Cost::Impossible,
        };
        (cost, attempt.refusals.len(), attempt.scc.breadth())
    })
}

/// The usable SCCs and their refusals. Those that demand a user namespace count only if there are no
/// others, since that is the largest change, though it is one field.
fn attempts_worth_editing<'a>(admission: &Admission<'a>, pod: &Pod) -> Vec<Attempt<'a>> {
    let demands_user_namespace = |attempt: &Attempt<'_>| {
        attempt.refusals.iter().any(|refusal| refusal.field == Field::Spec("hostUsers"))
    };
    let (last_resorts, others): (Vec<_>, Vec<_>) =
        admission.admit(pod).attempts.into_iter().partition(demands_user_namespace);
    if others.is_empty() { last_resorts } else { others }
}

/// Whether the edited pod is admitted without a needless loss. The SCC that takes it may not be the
/// one that it was edited for: that SCC must assign a UID if the pod's was removed, and must allow
/// no seccomp profile if one was removed.
fn is_safely_admitted(
    admission: &Admission<'_>,
    original: &EditedPod<'_>,
    edited: &EditedPod<'_>,
) -> bool {
    let Some(scc) = admission.admit(&edited.pod).admitting_scc() else { return false };
    let lost_uid = edited.caveats.contains(&Caveat::AnyUid);
    let lost_profile =
        edited.pod.seccomp_profiles().count() < original.pod.seccomp_profiles().count();
    (!lost_uid || admission.validator(scc).assigns_uid())
        && (!lost_profile || scc.seccomp_profiles.is_empty())
}

/// The pod, edited until one SCC accepts it. `None` if that would cost the pod its function.
pub(crate) fn edit_for_scc<'a>(
    validator: Validator<'_>,
    original: &EditedPod<'a>,
) -> Option<EditedPod<'a>> {
    let mut edited = original.clone();
    for _ in 0..MAX_ROUNDS {
        let refusals = validator.refusals(&edited.pod);
        if refusals.is_empty() {
            return Some(edited);
        }
        let mut edits = Vec::new();
        for refusal in refusals {
            edits.push(edit_for_refusal(validator, &edited.pod, refusal.field)?);
        }
        edited = edited.with_edits(edits)?;
    }
    None
}

/// The edit that satisfies an SCC on one refused field. `None` for what the pod must be taken to
/// need: root, the host, a capability, or a seccomp profile of its own.
fn edit_for_refusal(validator: Validator<'_>, pod: &Pod, field: Field) -> Option<PodEdit> {
    if let Some((_, profile)) = pod.seccomp_profiles().find(|(set_in, _)| *set_in == field) {
        return remove_seccomp_profile(validator, field, &profile);
    }
    match field {
        Field::Context(scope, key) => edit_security_context(validator, pod, scope, key),
        // A pod in a user namespace cannot join the host's namespaces.
        Field::Spec("hostUsers") if pod.host_namespaces().next().is_none() => {
            Some(PodEdit::set(field, false).with_caveat(Caveat::UserNamespace))
        }
        _ => None,
    }
}

/// Removes a profile only for an SCC that allows none, under which pods run unconfined.
fn remove_seccomp_profile(
    validator: Validator<'_>,
    field: Field,
    profile: &str,
) -> Option<PodEdit> {
    if !validator.scc.seccomp_profiles.is_empty() {
        None
    } else if is_runtime_default(profile) {
        Some(PodEdit::remove(field).with_caveat(Caveat::NoSeccomp))
    } else if profile == UNCONFINED {
        Some(PodEdit::remove(field))
    } else {
        None
    }
}

fn edit_security_context(
    validator: Validator<'_>,
    pod: &Pod,
    scope: Scope,
    key: &'static str,
) -> Option<PodEdit> {
    let field = Field::Context(scope, key);
    let context = pod.context(scope);
    let has_ordinary_label = context.se_linux_options.as_deref().is_some_and(SeLinux::is_ordinary);
    match key {
        "runAsUser" if context.run_as_user != Some(0) => {
            Some(PodEdit::remove(field).with_caveat(Caveat::AnyUid))
        }
        "fsGroup" => Some(PodEdit::remove(field)),
        "supplementalGroups" => {
            let mut kept = context.supplemental_groups.clone();
            kept.retain(|&id| validator.accepts_supplemental_group(id));
            let edit =
                if kept.is_empty() { PodEdit::remove(field) } else { PodEdit::set(field, kept) };
            Some(edit.with_caveat(Caveat::Groups))
        }
        "allowPrivilegeEscalation" if !context.always_escalates() => {
            Some(PodEdit::set(field, false).with_caveat(Caveat::NoEscalation))
        }
        _ if key.starts_with("seLinuxOptions") && has_ordinary_label => {
            let whole_label = Field::Context(scope, "seLinuxOptions");
            Some(PodEdit::remove(whole_label).with_caveat(Caveat::Label))
        }
        _ => None,
    }
}

/// The pod with the hardening that Pod Security misses filled in. `None` if a violation is of
/// something that the pod asks for.
pub(crate) fn harden<'a>(
    original: &EditedPod<'a>,
    violations: Vec<FieldError>,
) -> Option<EditedPod<'a>> {
    let mut edits = Vec::new();
    for violation in violations {
        edits.push(edit_for_violation(&original.pod, violation.field)?);
    }
    original.with_edits(edits)
}

fn edit_for_violation(pod: &Pod, field: Field) -> Option<PodEdit> {
    let Field::Context(scope, key) = field else { return None };
    let context = pod.context(scope);
    match key {
        "runAsNonRoot" if context.run_as_non_root.is_none() => {
            let edit = PodEdit::set(field, true);
            let depends_on_image = pod.has_container_without_uid();
            Some(if depends_on_image { edit.with_caveat(Caveat::NonRoot) } else { edit })
        }
        "seccompProfile" if context.seccomp_profile.is_none() => {
            Some(PodEdit::set(field, json!({"type": "RuntimeDefault"})))
        }
        "allowPrivilegeEscalation" if !context.always_escalates() => {
            Some(PodEdit::set(field, false).with_caveat(Caveat::NoEscalation))
        }
        "capabilities.drop" => {
            Some(PodEdit::set(field, ["ALL"]).with_caveat(Caveat::NoCapabilities))
        }
        _ => None,
    }
}

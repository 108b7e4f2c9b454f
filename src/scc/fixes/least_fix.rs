//! Chooses the least fix that gets a refused pod admitted on every version that was asked about.
//!
//! Each function is given one admission for each version. It returns a fix only after every one of
//! them has judged the fixed pod again.

use super::chart_scc::{ChartScc, nearly_fitting_chart_sccs};
use super::custom_scc::custom_scc;
use super::edited_pod::{Caveat, EditedPod, PodEdit};
use super::field_edits::{edit_for_nearest_scc, edit_for_scc};
use super::grant::Grant;
use crate::k8s::decode;
use crate::psa::{Field, REQUIRED_SCC, Scope, SeLinux};
use crate::scc::admission::Admission;
use crate::scc::options::Preference;
use crate::scc::snapshot::{Scc, SccObject, Workload};

/// The edits of a pod, and the grant of an SCC, that together get the pod admitted.
pub(crate) struct WorkloadFix<'a> {
    pub edited: EditedPod<'a>,
    pub grant: Option<Grant>,
}

/// Whether a grant may come with edits that remove a pod's UID and groups, so that a narrower SCC
/// will do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ids {
    Keep,
    MayDrop,
}

/// An edit where that keeps the pod's function, and otherwise a grant, unless `preference` allows
/// only one of the two.
pub(crate) fn least_fix<'a>(
    workload: &'a Workload,
    admissions: &[Admission<'a>],
    preference: Option<Preference>,
) -> Option<WorkloadFix<'a>> {
    let original = EditedPod::unedited(workload);
    let by_editing = || fix_by_editing_or_unpinning(admissions, &original);
    match preference {
        Some(Preference::Workload) => by_editing(),
        Some(Preference::Grant) => fix_by_granting(admissions, &original, Ids::Keep),
        None if workload.is_owned_by_operator() => {
            fix_by_granting(admissions, &original, Ids::Keep).or_else(by_editing)
        }
        None => match by_editing() {
            // To add the profile to the chart's own SCC is better than to take it from the pod.
            Some(fix) if fix.edited.caveats.contains(&Caveat::NoSeccomp) => {
                let is_usable = |chart: &ChartScc| !chart.needs_binding;
                fix_by_chart_scc(admissions, &original, &is_usable).or(Some(fix))
            }
            Some(fix) => Some(fix),
            None => fix_by_granting(admissions, &original, Ids::MayDrop),
        },
    }
}

/// Edits a pod, and removes its pin only if no edit works with the pin in place.
fn fix_by_editing_or_unpinning<'a>(
    admissions: &[Admission<'a>],
    original: &EditedPod<'a>,
) -> Option<WorkloadFix<'a>> {
    let fix = fix_by_editing(admissions, original.clone());
    if fix.is_some() || original.pod.annotation(REQUIRED_SCC).is_none() {
        return fix;
    }
    fix_by_editing(admissions, original.with_edits([PodEdit::unpin()])?)
}

/// Edits a pod until the SCCs that it may already use admit it, with IDs on which it can start.
pub(crate) fn fix_by_editing<'a>(
    admissions: &[Admission<'a>],
    mut edited: EditedPod<'a>,
) -> Option<WorkloadFix<'a>> {
    for admission in admissions {
        if admission.admit(&edited.pod).refuses() {
            edited = edit_for_nearest_scc(admission, &edited)?;
        }
    }
    let with_unmapped_id =
        admissions.iter().find(|admission| admission.unmapped_id(&edited.pod).is_some());
    let Some(admission) = with_unmapped_id else {
        return WorkloadFix { edited, grant: None }.verify(admissions);
    };
    // The SCC that wins gives the pod an ID outside its user namespace, so it is pinned to another.
    admission.usable.iter().find_map(|scc| {
        let edited = edit_for_scc(admission.validator(scc), &edited)?;
        WorkloadFix { edited, grant: None }.pin_and_verify(&scc.name, admissions)
    })
}

/// Grants the chart's own SCC, unless that gives more than the pod needs. Otherwise grants a
/// default SCC or a new one.
fn fix_by_granting<'a>(
    admissions: &[Admission<'a>],
    original: &EditedPod<'a>,
    ids: Ids,
) -> Option<WorkloadFix<'a>> {
    let refusing = admissions.iter().find(|admission| admission.admit(&original.pod).refuses())?;
    let original = &without_empty_labels(original)?;
    let fallback = fix_by_default_scc(admissions, refusing, original, ids)
        .or_else(|| fix_by_custom_scc(admissions, original));
    let fallback_breadth =
        fallback.as_ref().and_then(|fix| Some(fix.grant.as_ref()?.scc(refusing)?.breadth()));

    let is_acceptable = |chart: &ChartScc| {
        let is_no_broader = fallback_breadth.is_some_and(|breadth| chart.scc.breadth() <= breadth);
        let is_unused = refusing.platform.unused_chart_sccs.contains(&chart.scc.name);
        let may_be_granted =
            (is_unused || is_no_broader) && !chart.opens_host_needlessly(&original.pod);
        !chart.needs_binding || may_be_granted
    };
    fix_by_chart_scc(admissions, original, &is_acceptable).or(fallback)
}

/// Grants a default SCC or a new one, and leaves the chart's own SCCs as they are.
pub(crate) fn fix_without_chart_scc<'a>(
    workload: &'a Workload,
    admissions: &[Admission<'a>],
) -> Option<WorkloadFix<'a>> {
    let refusing = admissions.iter().find(|admission| admission.admit(&workload.pod).refuses())?;
    let original = &without_empty_labels(&EditedPod::unedited(workload))?;
    fix_by_default_scc(admissions, refusing, original, Ids::Keep)
        .or_else(|| fix_by_custom_scc(admissions, original))
}

/// Removes each empty `seLinuxOptions`. One asks for nothing, but keeps admission from filling in
/// the label, so that only an SCC which allows any label would do.
fn without_empty_labels<'a>(original: &EditedPod<'a>) -> Option<EditedPod<'a>> {
    let pod = &original.pod;
    let is_empty = |label: &SeLinux| *label == SeLinux::default();
    // Without its empty label, a container would inherit the pod's.
    let pod_label = pod.context(Scope::Pod).se_linux_options.as_deref();
    let pod_has_label = pod_label.is_some_and(|label| !is_empty(label));
    if pod_has_label || pod.is_privileged() || !original.workload.is_editable() {
        return Some(original.clone());
    }
    let mut edits = Vec::new();
    for (scope, context) in pod.contexts() {
        if context.se_linux_options.as_deref().is_some_and(is_empty) {
            edits.push(PodEdit::remove(Field::Context(scope, "seLinuxOptions")));
        }
    }
    original.with_edits(edits)
}

/// Corrects or grants the nearest of the chart's SCCs for which `is_acceptable` holds.
fn fix_by_chart_scc<'a>(
    admissions: &[Admission<'a>],
    original: &EditedPod<'a>,
    is_acceptable: &dyn Fn(&ChartScc) -> bool,
) -> Option<WorkloadFix<'a>> {
    let candidates = nearly_fitting_chart_sccs(admissions.last()?, &original.pod);
    candidates.into_iter().filter(is_acceptable).find_map(|chart| {
        let name = chart.scc.name.clone();
        let needs_binding = chart.needs_binding;
        let fix = WorkloadFix { edited: original.clone(), grant: Some(Grant::Chart(chart.into())) };
        if needs_binding { fix.pin_and_verify(&name, admissions) } else { fix.verify(admissions) }
    })
}

/// Grants the narrowest default SCC that admits the pod, of those on the `refusing` version.
/// `privileged` goes only to a pod that is privileged.
fn fix_by_default_scc<'a>(
    admissions: &[Admission<'a>],
    refusing: &Admission<'a>,
    original: &EditedPod<'a>,
    ids: Ids,
) -> Option<WorkloadFix<'a>> {
    let pod = &original.pod;
    // Files on the host belong to a certain user, so there the IDs are part of the function.
    let may_drop_ids =
        ids == Ids::MayDrop && !pod.mounts_host_paths() && original.workload.is_editable();
    let is_acceptable = |edited: &EditedPod<'_>| {
        let only_drops_ids =
            edited.caveats.iter().all(|caveat| matches!(caveat, Caveat::AnyUid | Caveat::Groups));
        edited.edits == original.edits || (may_drop_ids && only_drops_ids)
    };
    let mut sccs: Vec<&Scc> = refusing.platform.default_sccs().collect();
    sccs.retain(|scc| !scc.allows_privileged || pod.is_privileged());
    sccs.sort_by_key(|scc| scc.breadth());

    sccs.into_iter().find_map(|scc| {
        let edited = edit_for_scc(refusing.validator(scc), original).filter(is_acceptable)?;
        let is_usable = admissions.iter().all(|admission| admission.may_use(&scc.name));
        let grant = if is_usable { None } else { Some(Grant::Default(scc.name.clone())) };
        WorkloadFix { edited, grant }.pin_and_verify(&scc.name, admissions)
    })
}

/// Creates and grants an SCC that allows just what the pod uses.
fn fix_by_custom_scc<'a>(
    admissions: &[Admission<'a>],
    original: &EditedPod<'a>,
) -> Option<WorkloadFix<'a>> {
    // The SCC is written for the oldest version, which knows the fewest volume types. For a pod in
    // a user namespace it is written for the newest, which is the likeliest to map IDs.
    let admission =
        if original.pod.has_user_namespace() { admissions.last()? } else { admissions.first()? };
    let object = custom_scc(admission, original.workload, &original.pod);
    let decoded: SccObject = decode(object.to_string().as_bytes()).ok()?;
    let scc = Scc::try_from(decoded).ok()?;
    let name = scc.name.clone();
    let grant = Some(Grant::Custom { object, scc: scc.into() });
    WorkloadFix { edited: original.clone(), grant }.pin_and_verify(&name, admissions)
}

impl WorkloadFix<'_> {
    /// Admission as it is once the grant is made.
    pub(crate) fn admission_after<'s>(&'s self, admission: &Admission<'s>) -> Admission<'s> {
        admission.with_usable(self.grant.as_ref().and_then(|grant| grant.scc(admission)))
    }

    /// Pins the pod to an SCC, if it can be pinned and some version respects that, then verifies.
    fn pin_and_verify(mut self, scc: &str, admissions: &[Admission<'_>]) -> Option<Self> {
        let is_respected =
            admissions.iter().any(|admission| admission.platform.version.supports_pinning());
        let is_pinned = self.edited.pod.annotation(REQUIRED_SCC) == Some(scc);
        if is_respected && !is_pinned && self.edited.workload.can_be_pinned() {
            self.edited = self.edited.with_edits([PodEdit::pin(scc)])?;
        }
        self.verify(admissions)
    }

    /// The fix, if no version then refuses the pod or gives it an ID on which it cannot start.
    fn verify(self, admissions: &[Admission<'_>]) -> Option<Self> {
        let pod = &self.edited.pod;
        for admission in admissions {
            let after = self.admission_after(admission);
            if after.admit(pod).refuses() || after.unmapped_id(pod).is_some() {
                return None;
            }
        }
        Some(self)
    }
}

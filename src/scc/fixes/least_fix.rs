//! The least fix that gets a refused pod in, on every release that was asked about.

use serde_json::Value;

use crate::k8s::decode;
use crate::psa::field::{Field, Scope};
use crate::psa::pod::{REQUIRED_SCC, SeLinux};
use crate::scc::admission::AdmissionContext;
use crate::scc::fixes::chart_scc;
use crate::scc::fixes::chart_scc::ChartScc;
use crate::scc::fixes::custom_scc;
use crate::scc::fixes::edited_pod::{Caveat, EditedPod, PodEdit};
use crate::scc::fixes::field_edits as repair;
use crate::scc::fixes::grant::Grant;
use crate::scc::options::Preference;
use crate::scc::snapshot::constraint::{Scc, SccObject};
use crate::scc::snapshot::workload::Workload;

pub struct WorkloadFix<'a> {
    pub edited: EditedPod<'a>,
    pub grant: Option<Grant>,
}

/// Every candidate is judged on every release, and the first that all of them admit is returned.
pub fn find<'a>(
    workload: &'a Workload,
    admissions: &[AdmissionContext<'a>],
    preference: Option<Preference>,
) -> Option<WorkloadFix<'a>> {
    let original = EditedPod::of(workload);
    let unpinned =
        || workload.pod.annotation(REQUIRED_SCC).and_then(|_| original.with([PodEdit::pin(None)]));
    let edit =
        || by_editing(admissions, original.clone()).or_else(|| by_editing(admissions, unpinned()?));
    let grant = |may_drop_ids| by_granting(admissions, &original, may_drop_ids);
    match preference {
        Some(Preference::Workload) => edit(),
        Some(Preference::Grant) => grant(false),
        None if workload.is_operated() => grant(false).or_else(edit),
        None => match edit() {
            // A seccomp profile is worth more than the letter of a chart's own SCC.
            Some(fix) if fix.edited.caveats.contains(&Caveat::NoSeccomp) => {
                by_chart_scc(admissions, &original, |chart| !chart.needs_binding).or(Some(fix))
            }
            fix => fix.or_else(|| grant(true)),
        },
    }
}

pub fn by_editing<'a>(
    admissions: &[AdmissionContext<'a>],
    mut edited: EditedPod<'a>,
) -> Option<WorkloadFix<'a>> {
    for admission in admissions {
        if admission.admit(&edited.pod).refuses() {
            edited = repair::nearest(admission, &edited)?.repaired?;
        }
    }
    if let Some(admission) = admissions.iter().find(|it| it.unmapped_id(&edited.pod).is_some()) {
        return admission.usable.iter().find_map(|scc| {
            let repaired = repair::repair(admission.validation(scc), &edited)?;
            WorkloadFix::pinned(admissions, repaired, &scc.name, None)
        });
    }
    WorkloadFix { edited, grant: None }.verified(admissions)
}

/// The chart's own SCC comes first, unless that gives more than the pod needs.
fn by_granting<'a>(
    admissions: &[AdmissionContext<'a>],
    original: &EditedPod<'a>,
    may_drop_ids: bool,
) -> Option<WorkloadFix<'a>> {
    let admission = admissions.iter().find(|admission| admission.admit(&original.pod).refuses())?;
    let original = &without_empty_labels(original)?;
    let other = by_default_scc(admissions, admission, original, may_drop_ids)
        .or_else(|| by_custom_scc(admissions, original));
    let other_scc = other.as_ref().and_then(|fix| fix.grant.as_ref()?.scc(admission));
    let is_fitting = |chart: &ChartScc| {
        let is_narrower = other_scc.is_some_and(|other| chart.scc.breadth() <= other.breadth());
        let is_unused = admission.platform.unused.contains(&chart.scc.name);
        !chart.needs_binding || ((is_unused || is_narrower) && !chart.exceeds(&original.pod))
    };
    by_chart_scc(admissions, original, is_fitting).or(other)
}

/// A grant that leaves the chart's own SCCs as they are.
pub fn without_chart_scc<'a>(
    workload: &'a Workload,
    admissions: &[AdmissionContext<'a>],
) -> Option<WorkloadFix<'a>> {
    let admission = admissions.iter().find(|admission| admission.admit(&workload.pod).refuses())?;
    let original = &without_empty_labels(&EditedPod::of(workload))?;
    by_default_scc(admissions, admission, original, false)
        .or_else(|| by_custom_scc(admissions, original))
}

/// An empty `seLinuxOptions` asks for nothing, and only keeps admission from filling in the label.
fn without_empty_labels<'a>(original: &EditedPod<'a>) -> Option<EditedPod<'a>> {
    let pod = &original.pod;
    let is_empty =
        |scope| pod.context(scope).se_linux_options.as_deref().map(|it| *it == SeLinux::default());
    // Without its own, a container would take the pod's label.
    let would_inherit = is_empty(Scope::Pod) == Some(false);
    let scopes: Vec<Scope> =
        pod.contexts().map(|(scope, _)| scope).filter(|it| is_empty(*it) == Some(true)).collect();
    if scopes.is_empty() || would_inherit || pod.is_privileged() || original.workload.is_immutable()
    {
        return Some(original.clone());
    }
    original.with(
        scopes
            .into_iter()
            .map(|it| PodEdit::new(Field::Context(it, "seLinuxOptions"), Value::Null, None)),
    )
}

fn by_chart_scc<'a>(
    admissions: &[AdmissionContext<'a>],
    original: &EditedPod<'a>,
    is_fitting: impl Fn(&ChartScc) -> bool,
) -> Option<WorkloadFix<'a>> {
    let candidates = chart_scc::candidates(admissions.last()?, &original.pod);
    candidates.into_iter().filter(is_fitting).find_map(|chart| {
        let (name, needs_binding) = (chart.scc.name.clone(), chart.needs_binding);
        let (edited, grant) = (original.clone(), Some(Grant::Chart(chart.into())));
        match needs_binding {
            true => WorkloadFix::pinned(admissions, edited, &name, grant),
            false => WorkloadFix { edited, grant }.verified(admissions),
        }
    })
}

fn by_default_scc<'a>(
    admissions: &[AdmissionContext<'a>],
    refusing: &AdmissionContext<'a>,
    original: &EditedPod<'a>,
    may_drop_ids: bool,
) -> Option<WorkloadFix<'a>> {
    let pod = &original.pod;
    // Files on the host belong to a certain user, so there the IDs are part of the function.
    let may_drop_ids =
        may_drop_ids && !pod.mounts_host_paths() && !original.workload.is_immutable();
    let is_acceptable = |edited: &EditedPod<'_>| {
        edited.edits == original.edits
            || (may_drop_ids
                && edited.caveats.iter().all(|it| matches!(it, Caveat::AnyUid | Caveat::Groups)))
    };
    let mut sccs: Vec<&Scc> = refusing
        .platform
        .default_sccs()
        .filter(|scc| !scc.privileged || pod.is_privileged())
        .collect();
    sccs.sort_by_key(|scc| scc.breadth());
    sccs.into_iter().find_map(|scc| {
        let edited = repair::repair(refusing.validation(scc), original).filter(is_acceptable)?;
        let is_usable = admissions.iter().all(|admission| admission.may_use(&scc.name));
        WorkloadFix::pinned(
            admissions,
            edited,
            &scc.name,
            (!is_usable).then(|| Grant::Default(scc.name.clone())),
        )
    })
}

fn by_custom_scc<'a>(
    admissions: &[AdmissionContext<'a>],
    original: &EditedPod<'a>,
) -> Option<WorkloadFix<'a>> {
    // The oldest release knows the fewest volume types, unless only a newer one maps user IDs.
    let admission =
        if original.pod.has_own_users() { admissions.last() } else { admissions.first() };
    let object = custom_scc::for_pod(admission?, original.workload, &original.pod);
    let scc = Scc::try_from(decode::<SccObject>(object.to_string().as_bytes()).ok()?).ok()?;
    let name = scc.name.clone();
    WorkloadFix::pinned(
        admissions,
        original.clone(),
        &name,
        Some(Grant::Custom(object, scc.into())),
    )
}

impl<'a> WorkloadFix<'a> {
    /// With the pod pinned to the SCC where a release heeds that, and verified.
    fn pinned(
        admissions: &[AdmissionContext<'_>],
        edited: EditedPod<'a>,
        scc: &str,
        grant: Option<Grant>,
    ) -> Option<Self> {
        let is_heeded = admissions.iter().any(|it| it.platform.release.honours_required_scc());
        let is_due =
            is_heeded && edited.can_pin() && edited.pod.annotation(REQUIRED_SCC) != Some(scc);
        let edited = if is_due { edited.with([PodEdit::pin(Some(scc))])? } else { edited };
        Self { edited, grant }.verified(admissions)
    }

    /// Admission once the grant is made.
    pub fn admission<'s>(&'s self, admission: &AdmissionContext<'s>) -> AdmissionContext<'s> {
        admission.granting(self.grant.as_ref().and_then(|grant| grant.scc(admission)))
    }

    fn verified(self, admissions: &[AdmissionContext<'_>]) -> Option<Self> {
        let pod = &self.edited.pod;
        let runs =
            |it: AdmissionContext<'_>| !it.admit(pod).refuses() && it.unmapped_id(pod).is_none();
        admissions.iter().all(|admission| runs(self.admission(admission))).then_some(self)
    }
}

//! The finding on what a grant does to the other workloads of its service account.

use super::context::{CheckContext, workload_finding};
use crate::report::{Finding, Fix, Severity};
use crate::scc::admission::{Assessment, all_admit};
use crate::scc::fixes::{EditedPod, PodEdit, WorkloadFix, least_fix};
use crate::scc::ids;
use crate::scc::snapshot::{AccountUser, Workload};
use crate::words;

/// What becomes of a workload when a granted SCC outranks the one that admits it today.
enum Takeover {
    /// This fix pins the workload to its present SCC.
    PreventedBy(Fix),
    Unavoidable,
}

/// Warns that the grant in a workload's fix goes to a shared account. The finding's fixes pin the
/// other workloads that the granted SCC would take over.
pub(crate) fn check(
    context: &CheckContext<'_>,
    workload: &Workload,
    fix: &WorkloadFix<'_>,
) -> Option<Finding> {
    let scc = fix.grant.as_ref()?.scc_name();
    let account = workload.pod.service_account();
    let others: Vec<_> = context.account_users.sharing_with(workload).collect();
    let mut message = if !others.is_empty() {
        format!(
            "The grant of {scc} also reaches {}, as service account {account} is shared.",
            words::list(others.iter().map(|other| kind_and_name(other.workload)))
        )
    } else if account == "default" {
        format!("The grant of {scc} reaches every pod that names no service account.")
    } else {
        return None;
    };

    let mut pins = Vec::new();
    let mut pinned = Vec::new();
    let mut taken_over = Vec::new();
    for other in &others {
        match find_takeover(context, fix, other) {
            Some(Takeover::PreventedBy(pin)) => {
                pins.push(pin);
                pinned.push(kind_and_name(other.workload));
            }
            Some(Takeover::Unavoidable) => taken_over.push(kind_and_name(other.workload)),
            None => {}
        }
    }
    if !taken_over.is_empty() {
        let names = words::list(taken_over);
        message += &format!(" It would take over {names}, which may then run as the image's user.");
    }
    let mut hint = String::from(ids::SHARED_ACCOUNT.fix);
    if !pinned.is_empty() {
        let names = words::list(pinned);
        hint += &format!(" Until then, a pin keeps {scc} from taking over {names}.");
    }
    let finding = workload_finding(workload, ids::SHARED_ACCOUNT, Severity::Warning, message)
        .related(others.iter().map(|other| other.workload.object_ref()));
    Some(finding.hint(hint).fix(pins))
}

fn kind_and_name(workload: &Workload) -> String {
    format!("{} {}", workload.kind.name, workload.metadata.name)
}

/// Whether the grant in `fix` takes over another workload, once that has its own edits. `None` if
/// the workload keeps its SCC, or gets a grant of its own.
fn find_takeover(
    context: &CheckContext<'_>,
    fix: &WorkloadFix<'_>,
    other: &AccountUser<'_>,
) -> Option<Takeover> {
    let workload = other.workload;
    let assessment = Assessment::new(context.snapshot, workload);
    let admissions = &assessment.admissions;
    let mut edited = EditedPod::unedited(workload);
    if assessment.is_refused() {
        let own_fix = least_fix(workload, admissions, context.preference)?;
        if own_fix.grant.is_some() {
            return None;
        }
        edited = own_fix.edited;
    }

    let (version, present_scc) = admissions.iter().rev().find_map(|admission| {
        let before = admission.admit(&edited.pod).admitting_scc()?;
        let after = fix.admission_after(admission).admit(&edited.pod).admitting_scc()?;
        (after.name != before.name).then_some((admission.platform.version, &before.name))
    })?;
    let can_pin = other.is_judged && workload.can_be_pinned() && version.supports_pinning();
    let stays_admitted = edited
        .with_edits([PodEdit::pin(present_scc)])
        .is_some_and(|pinned| all_admit(admissions, &pinned.pod));
    // The workload's other edits are in its own finding, so this fix holds the pin alone.
    if can_pin
        && stays_admitted
        && let Some(pinned) = EditedPod::unedited(workload).with_edits([PodEdit::pin(present_scc)])
        && let Some(pin) = pinned.to_fix()
    {
        return Some(Takeover::PreventedBy(pin));
    }
    Some(Takeover::Unavoidable)
}

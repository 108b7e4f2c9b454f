//! What a grant does to the other workloads of its service account.

use crate::report::{Finding, Fix, Severity};
use crate::scc::admission::all_admit;
use crate::scc::checks::context::{AccountUser, Assessment, CheckContext};
use crate::scc::fixes::edited_pod::{EditedPod, PodEdit};
use crate::scc::fixes::least_fix as workload_fix;
use crate::scc::fixes::least_fix::WorkloadFix;
use crate::scc::ids;
use crate::words;

pub fn finding(
    context: &CheckContext<'_>,
    assessment: &Assessment<'_>,
    workload_fix: &WorkloadFix<'_>,
) -> Option<Finding> {
    let (scc, key) = (workload_fix.grant.as_ref()?.name(), assessment.workload.account());
    let others = Vec::from_iter(context.others_of_account(assessment.workload).copied());
    let name =
        |it: &AccountUser<'_>| format!("{} {}", it.workload.kind.name, it.workload.metadata.name);
    let account = &key.1;
    let mut message = match others.is_empty() {
        false => format!(
            "The grant of {scc} also reaches {}, as service account {account} is shared.",
            words::list(others.iter().map(name))
        ),
        true if account == "default" => {
            format!("The grant of {scc} reaches every pod that names no service account.")
        }
        true => return None,
    };

    let captures = others.iter().filter_map(|other| {
        Some((name(other), capture(context, assessment, workload_fix, *other)?))
    });
    let (pinned, exposed): (Vec<_>, Vec<_>) = captures.partition(|(_, pin)| pin.is_some());
    if !exposed.is_empty() {
        let names = words::list(exposed.iter().map(|(name, _)| name));
        message += &format!(" It would take over {names}, which may then run as the image's user.");
    }
    let mut hint = String::from(ids::SHARED_ACCOUNT.fix);
    if !pinned.is_empty() {
        let names = words::list(pinned.iter().map(|(name, _)| name));
        hint += &format!(" Until then, a pin keeps {scc} from taking over {names}.");
    }
    let pins = pinned.into_iter().filter_map(|(_, pin)| pin);
    Some(
        assessment
            .finding(ids::SHARED_ACCOUNT, Severity::Warning, message)
            .related(others.iter().map(|it| it.workload.object_ref()))
            .hint(hint)
            .fix(pins),
    )
}

/// None if the grant leaves `other`, with its own fix made, to the SCC that it has. Otherwise the
/// pin that keeps it there, where one can.
fn capture(
    context: &CheckContext<'_>,
    assessment: &Assessment<'_>,
    grant: &WorkloadFix<'_>,
    AccountUser { workload: other, is_judged }: AccountUser<'_>,
) -> Option<Option<Fix>> {
    let admissions = context.admissions(assessment.project, other);
    let edited = match admissions.iter().any(|admission| admission.admit(&other.pod).refuses()) {
        true => {
            workload_fix::find(other, &admissions, context.preference)
                .filter(|own| own.grant.is_none())?
                .edited
        }
        false => EditedPod::of(other),
    };
    let (admission, current) = admissions.iter().rev().find_map(|admission| {
        let current = admission.admit(&edited.pod).admitting_scc()?;
        (grant.admission(admission).admit(&edited.pod).admitting_scc()?.name != current.name)
            .then_some((admission, current))
    })?;
    let can_pin =
        is_judged && edited.can_pin() && admission.platform.release.honours_required_scc();
    let pin = || [PodEdit::pin(Some(&current.name))];
    let holds = edited.with(pin()).is_some_and(|it| all_admit(&admissions, &it.pod));
    Some(EditedPod::of(other).with(pin()).filter(|_| can_pin && holds).and_then(|it| it.fix()))
}

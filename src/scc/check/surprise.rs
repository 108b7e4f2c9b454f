//! Warnings for a workload that is admitted, but not as its author would expect.

use super::{Case, Court};
use crate::report::{Finding, Severity};
use crate::scc::admission::{Exemption, Outcome, Seat, all_let_in};
use crate::scc::draft::{Amendment, Draft};
use crate::scc::project::Allotment;
use crate::scc::{ids, remedy, repair};

pub(super) fn findings(court: &Court<'_>, case: &Case<'_>) -> Vec<Finding> {
    // What admission filled into a pod that exists is not its author's doing.
    if case.workload.is_existing_pod() {
        return Vec::new();
    }
    [captured(case), pinned_ids(court, case), only_exempt(court, case)]
        .into_iter()
        .flatten()
        .collect()
}

fn captured(case: &Case<'_>) -> Option<Finding> {
    let pod = &case.workload.pod;
    let (seat, winner, narrower) = case
        .each()
        .filter_map(|(seat, admission)| {
            let winner = admission.winner()?;
            let accepting = admission.trials.iter().filter(|(_, refusals)| refusals.is_empty());
            let narrower = accepting.map(|(scc, _)| *scc).min_by_key(|scc| scc.breadth())?;
            (narrower.breadth() < winner.breadth()).then_some((seat, winner, narrower))
        })
        .last()?;
    let mut message = format!(
        "Its pods fit {}, but {} takes them, by its priority of {}.",
        narrower.name, winner.name, winner.priority
    );
    if seat.trial(winner).uids().is_none() && pod.uids().any(|uid| uid.is_none()) {
        message.push_str(" It assigns no UID, so they run as the image's user, which may be root.");
    }
    let finding = case.finding(ids::CAPTURED, Severity::Warning, message);
    let original = Draft::of(case.workload);
    let pinned = (seat.platform.release.honours_required_scc() && original.can_pin())
        .then(|| original.with([Amendment::pin(Some(&narrower.name))]))
        .flatten()
        .filter(|pinned| all_let_in(&case.seats, &pinned.pod));
    Some(match pinned {
        Some(pinned) => finding
            .hint(format!("Unless the image needs what {} allows, require {}.", winner.name, narrower.name))
            .fix(pinned.fix()),
        None => finding.hint(format!(
            "Unless the image needs what {} allows, give the workload a service account without it.",
            winner.name
        )),
    })
}

fn pinned_ids(court: &Court<'_>, case: &Case<'_>) -> Option<Finding> {
    let pod = &case.workload.pod;
    let names_ids = pod.contexts().any(|(_, it)| {
        it.run_as_user.or(it.fs_group).is_some()
            || it.se_linux_options.is_some()
            || !it.supplemental_groups.is_empty()
    });
    if !names_ids {
        return None;
    }
    let elsewhere = Allotment::elsewhere();
    let moved: Vec<Seat<'_>> =
        case.seats.iter().map(|seat| Seat { allotment: &elsewhere, ..seat.clone() }).collect();
    let (seat, winner) = moved.iter().zip(&case.admissions).find_map(|(seat, admission)| {
        Some((seat, admission.winner()?)).filter(|_| seat.admit(pod).refuses())
    })?;
    let mut refusals = seat.trial(winner).refusals(pod);
    for refusal in &mut refusals {
        refusal.message.truncate(refusal.message.find(';').unwrap_or(refusal.message.len()));
    }
    let message = format!(
        "{} admits these values only in this namespace, and only until the namespace is made again:{}",
        winner.name,
        court.lines(case.workload, &refusals)
    );
    let finding = case.finding(ids::PINNED_IDS, Severity::Warning, message);
    let dropped = remedy::edited(&moved, Draft::of(case.workload)).map(|remedy| remedy.draft);
    Some(match dropped.filter(|it| all_let_in(&case.seats, &it.pod)) {
        Some(draft) => finding
            .hint([vec![ids::PINNED_IDS.fix.into()], draft.advice()].concat().join(" "))
            .fix(draft.fix()),
        None => finding.hint(ids::PINNED_IDS.fix),
    })
}

/// Manifests land in `default` by accident. The other exempt namespaces are chosen.
fn only_exempt(court: &Court<'_>, case: &Case<'_>) -> Option<Finding> {
    let (seat, admission) =
        case.each().last().filter(|_| case.workload.metadata.namespace == "default")?;
    let Outcome::Exempt(Exemption::Namespace) = admission.outcome else { return None };
    let seat = Seat { in_exempt_namespace: false, ..seat.clone() };
    let (scc, refusals) = repair::obstacles(&seat, case.workload)
        .filter(|_| seat.admit(&case.workload.pod).refuses())?;
    let message = format!(
        "SCC admission skips namespace default. In any other, {} would refuse:{}",
        scc.name,
        court.lines(case.workload, &refusals)
    );
    Some(case.finding(ids::EXEMPT, Severity::Warning, message).hint(ids::EXEMPT.fix))
}

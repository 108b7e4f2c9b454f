//! The first line of the report.

use crate::report::{Finding, Severity};
use crate::scc::ids;
use crate::scc::snapshot::Snapshot;
use crate::scc::view::detail::Entry;
use crate::words;

pub fn of(snapshot: &Snapshot, entries: &[Entry], findings: &[Finding]) -> String {
    let total = entries.len();
    let refused = entries.iter().filter(|entry| entry.is_refused()).count();
    let in_doubt = entries.iter().filter(|entry| entry.may_be_refused()).count();
    let share = |some: usize| match total {
        1 => "the workload".into(),
        _ if some == total => format!("all {total} workloads"),
        _ => format!("{some} of {total} workloads"),
    };
    let judge = admission_name(snapshot, entries);
    let has = |severity| findings.iter().any(|finding| finding.severity == severity);
    let is_reported = findings.iter().any(|finding| finding.id == ids::REPORTED);
    match (total, refused, in_doubt) {
        (_, 0, 0) if is_reported => "The server reports that it has refused pods.".into(),
        (0, ..) if has(Severity::Unknown) => "Unknown: no workload could be judged.".into(),
        (0, ..) => "No workload to judge.".into(),
        (_, 0, 0) if has(Severity::Error) => {
            format!("{judge} would admit {}, but not every pod would start.", share(total))
        }
        (_, 0, 0) if has(Severity::Unknown) => {
            format!("As far as could be checked, {judge} would admit {}.", share(total))
        }
        (_, 0, 0) => format!("{judge} would admit {}.", share(total)),
        (_, 0, in_doubt) => format!("{judge} may refuse {}.", share(in_doubt)),
        (_, refused, _) => format!("{judge} would refuse {}.", share(refused)),
    }
}

/// With the releases that refuse, or else with all that were asked about.
fn admission_name(snapshot: &Snapshot, entries: &[Entry]) -> String {
    let releases = || snapshot.platforms.iter().map(|platform| platform.release);
    let refuses = |position| entries.iter().any(|entry| entry.is_refused_on(position));
    let refusing: Vec<_> = releases().enumerate().filter(|(at, _)| refuses(*at)).collect();
    match (snapshot.platforms.is_empty(), snapshot.version) {
        (true, _) => "Pod Security".into(),
        (false, Some(_)) => "OpenShift".into(),
        (false, None) if refusing.is_empty() => format!("OpenShift {}", words::list(releases())),
        (false, None) => format!("OpenShift {}", words::list(refusing.iter().map(|(_, it)| it))),
    }
}

//! The line to run, where a drain is refused for lack of flags.

use crate::drain::ids;
use crate::drain::options::{Completion, Mode, Options, WAIT_FLAG};
use crate::drain::policy::filters::Blocker;
use crate::report::{Advice, Command, Finding, Severity};

/// The blockers that a flag of `kubectl drain` lifts.
const WITH_FLAG: [Blocker; 4] =
    [Blocker::DaemonSet, Blocker::EmptyDir, Blocker::Unmanaged, Blocker::Orphan];

/// This run's own line, with each flag that one of its errors asks for.
pub fn advice(findings: &[Finding], options: &Options) -> Option<Advice> {
    if options.mode == Mode::BestEffort {
        return None;
    }
    let mut flags = Vec::new();
    let mut has_other_errors = false;
    for finding in findings.iter().filter(|finding| options.policy.fails(finding)) {
        match flag_for(finding, options) {
            Some(flag) if !flags.contains(&flag) => flags.push(flag),
            Some(_) => {}
            None => has_other_errors = true,
        }
    }
    if flags.is_empty() {
        return None;
    }
    let text = if has_other_errors {
        "Once the other findings are resolved, this has the missing flags:"
    } else {
        "With the missing flags:"
    };
    Some(Advice::new(text).command(Command::rerun(flags)))
}

/// The flag that removes this finding, if it is an error and there is such a flag.
fn flag_for(finding: &Finding, options: &Options) -> Option<&'static str> {
    if finding.severity != Severity::Error {
        return None;
    }
    if finding.id == ids::JOB_FAILS && options.completion == Completion::Marked {
        return Some(WAIT_FLAG);
    }
    WITH_FLAG.into_iter().find(|blocker| blocker.id() == finding.id).map(Blocker::flag)
}

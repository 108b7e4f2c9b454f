//! Signals to the process groups of the user's commands. Each command leads a group of its own, whose
//! id is that of the command's process.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[cfg(unix)]
use rustix::{io::Errno, process as os};

/// The process groups of the commands that are running. A terminal's Ctrl-C does not reach them.
#[derive(Clone, Default)]
pub(crate) struct ProcessGroups(Arc<Mutex<BTreeSet<u32>>>);

/// A signal that a process group can be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Interrupt,
    Terminate,
    Kill,
}

impl ProcessGroups {
    fn lock(&self) -> MutexGuard<'_, BTreeSet<u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn insert(&self, group: u32) {
        self.lock().insert(group);
    }

    pub(crate) fn remove(&self, group: u32) {
        self.lock().remove(&group);
    }

    /// Sends the signal to every command.
    pub(crate) fn signal(&self, signal: Signal) {
        for group in self.lock().iter() {
            send(*group, signal);
        }
    }
}

/// `None` for 0 and 1, which `kill` would take for the caller's own group and for all processes.
#[cfg(unix)]
fn to_pid(group: u32) -> Option<os::Pid> {
    i32::try_from(group).ok().filter(|id| *id > 1).and_then(os::Pid::from_raw)
}

/// Sends the signal to the group. A command that was started a moment ago may not have made its
/// group yet, and then its one process gets the signal.
#[cfg(unix)]
pub(crate) fn send(group: u32, signal: Signal) {
    let Some(leader) = to_pid(group) else { return };
    let signal = match signal {
        Signal::Interrupt => os::Signal::INT,
        Signal::Terminate => os::Signal::TERM,
        Signal::Kill => os::Signal::KILL,
    };
    if os::kill_process_group(leader, signal) == Err(Errno::SRCH) {
        let _ = os::kill_process(leader, signal);
    }
}

/// Whether the group has any process. One that this user may not signal, as under sudo, counts too.
#[cfg(unix)]
pub(crate) fn exists(group: u32) -> bool {
    to_pid(group).is_some_and(|leader| os::test_kill_process_group(leader) != Err(Errno::SRCH))
}

/// Whether the group exists, and its leader is not a zombie. In a container, nothing may ever reap a
/// process that has ended.
pub(crate) fn is_running(group: u32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{group}/status")).unwrap_or_default();
    exists(group) && !status.contains("State:\tZ")
}

/// The console has sent Ctrl-C to every process already.
#[cfg(windows)]
pub fn send(_group: u32, _signal: Signal) {}

#[cfg(windows)]
pub fn exists(_group: u32) -> bool {
    false
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::Command;

    use super::*;

    fn sleep() -> Command {
        let mut command = Command::new("sleep");
        command.arg("20");
        command
    }

    #[test]
    fn only_a_live_process_that_leads_a_group_is_a_running_command() {
        let mut leader = sleep().process_group(0).spawn().unwrap();
        let mut follower = sleep().spawn().unwrap();
        assert!(is_running(leader.id()));
        assert!(!is_running(follower.id()));
        for child in [&mut leader, &mut follower] {
            child.kill().unwrap();
            child.wait().unwrap();
        }
        for id in [leader.id(), 0, 1, u32::MAX] {
            assert!(!is_running(id), "{id}");
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_command_that_nobody_has_reaped_is_not_running() {
        let mut zombie = Command::new("true").process_group(0).spawn().unwrap();
        let pid = os::WaitId::Pid(to_pid(zombie.id()).unwrap());
        os::waitid(pid, os::WaitIdOptions::EXITED | os::WaitIdOptions::NOWAIT).unwrap();
        assert!(!is_running(zombie.id()));
        zombie.wait().unwrap();
    }

    #[test]
    fn a_signal_reaches_a_command_that_has_not_made_its_group_yet() {
        let mut child = sleep().spawn().unwrap();
        send(child.id(), Signal::Terminate);
        assert_eq!(child.wait().unwrap().signal(), Some(os::Signal::TERM.as_raw()));
    }
}

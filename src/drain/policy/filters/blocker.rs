//! Why a pod cannot go without a flag, and the finding that says so.

use crate::drain::findings::on_pods;
use crate::drain::options::WAIT_FLAG;
use crate::drain::snapshot::Pod;
use crate::drain::{ids, operators};
use crate::report::{Command, Finding, FindingId, Severity};

pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    DaemonSet,
    Orphan,
    EmptyDir,
    Unmanaged,
    Protected,
}

impl Blocker {
    pub fn id(self) -> &'static FindingId {
        match self {
            Self::DaemonSet => ids::DAEMONSET_PODS,
            Self::Orphan => ids::ORPHANED_PODS,
            Self::EmptyDir => ids::EMPTYDIR_DATA,
            Self::Unmanaged => ids::UNMANAGED_PODS,
            Self::Protected => ids::DO_NOT_DISRUPT,
        }
    }

    /// The error for pods that cannot go without a flag.
    pub fn finding(self, pods: &[&Pod]) -> Finding {
        let flag = self.flag();
        let (cause, hint) = match self {
            Self::DaemonSet => (
                "A DaemonSet's pods cannot be moved".into(),
                format!("{flag} leaves them in place."),
            ),
            Self::Orphan => (
                "Their DaemonSet is gone, so nothing replaces these pods".into(),
                format!("{flag} evicts them."),
            ),
            Self::EmptyDir => (
                "Data in emptyDir volumes would be deleted".into(),
                format!("{flag} accepts the loss."),
            ),
            Self::Unmanaged => (
                "No controller would replace these pods".into(),
                if pods.iter().any(|pod| operators::runs_once(pod)) {
                    format!("{flag} evicts them for good. {WAIT_FLAG} awaits those that run once.")
                } else {
                    format!("{flag} evicts them for good. {WAIT_FLAG}=SELECTOR awaits their end.")
                },
            ),
            Self::Protected => (
                format!("Protected by {DO_NOT_DISRUPT}"),
                "Ask their owner. This evicts them all the same; add =NS/NAME for one pod or workload:".into(),
            ),
        };
        let finding = on_pods(self.id(), Severity::Error, pods, &cause).hint(hint);
        match self {
            Self::Protected => finding.command(Command::allow(&[self.id()], None)),
            _ => finding,
        }
    }

    /// The flag that overrules it.
    pub fn flag(self) -> &'static str {
        match self {
            Self::DaemonSet => "--ignore-daemonsets",
            Self::Orphan | Self::Unmanaged => "--force",
            Self::EmptyDir => "--delete-emptydir-data",
            Self::Protected => "--allow do-not-disrupt",
        }
    }
}

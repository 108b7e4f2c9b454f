//! Why a pod cannot go without a flag, and the finding that says so.

use crate::drain::findings::on_pods;
use crate::drain::options::WAIT_FLAG;
use crate::drain::snapshot::Pod;
use crate::drain::{ids, operators};
use crate::report::{Command, Finding, FindingId, Severity};

/// Karpenter's annotation on a pod that must not be evicted.
pub(crate) const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

/// A reason why a pod may not be evicted unless a flag permits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    /// A DaemonSet would put the pod straight back.
    DaemonSet,
    /// The pod's DaemonSet is gone.
    Orphan,
    /// The pod has an `emptyDir` volume.
    EmptyDir,
    /// The pod has no controller.
    Unmanaged,
    /// The pod has the annotation [`DO_NOT_DISRUPT`].
    Protected,
}

impl Blocker {
    /// Every blocker, in the order of the enum.
    pub const ALL: [Self; 5] =
        [Self::DaemonSet, Self::Orphan, Self::EmptyDir, Self::Unmanaged, Self::Protected];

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
        let finding =
            on_pods(self.id(), Severity::Error, pods, &self.cause()).hint(self.hint(pods));
        if self == Self::Protected {
            finding.command(Command::allow(&[self.id()], None))
        } else {
            finding
        }
    }

    fn cause(self) -> String {
        match self {
            Self::DaemonSet => "A DaemonSet's pods cannot be moved".into(),
            Self::Orphan => "Their DaemonSet is gone, so nothing replaces these pods".into(),
            Self::EmptyDir => "Data in emptyDir volumes would be deleted".into(),
            Self::Unmanaged => "No controller would replace these pods".into(),
            Self::Protected => format!("Protected by {DO_NOT_DISRUPT}"),
        }
    }

    fn hint(self, pods: &[&Pod]) -> String {
        let flag = self.flag();
        match self {
            Self::DaemonSet => format!("{flag} leaves them in place."),
            Self::Orphan => format!("{flag} evicts them."),
            Self::EmptyDir => format!("{flag} accepts the loss."),
            Self::Unmanaged if pods.iter().any(|pod| operators::runs_once(pod)) => {
                format!("{flag} evicts them for good. {WAIT_FLAG} awaits those that run once.")
            }
            Self::Unmanaged => {
                format!("{flag} evicts them for good. {WAIT_FLAG}=SELECTOR awaits their end.")
            }
            Self::Protected => "Ask their owner. This evicts them all the same; \
                add =NS/NAME for one pod or workload:"
                .into(),
        }
    }

    /// The flag that overrules the blocker.
    pub fn flag(self) -> &'static str {
        match self {
            Self::DaemonSet => "--ignore-daemonsets",
            Self::Orphan | Self::Unmanaged => "--force",
            Self::EmptyDir => "--delete-emptydir-data",
            Self::Protected => "--allow do-not-disrupt",
        }
    }
}

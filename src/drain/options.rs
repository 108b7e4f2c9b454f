//! What the user asked of a drain.
//!
//! A surge starts a pod's replacement before the pod is evicted. A pod settles when it runs on
//! outside its Services for a while before its eviction.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use super::snapshot::gather::Targets;
use super::snapshot::{Pod, Taint};
use crate::k8s::{Selector, Str};
use crate::report::FailurePolicy;

/// Everything that the user has said about a drain, independent of how the command line spells it.
#[derive(Clone, Debug)]
pub struct Options {
    pub targets: Targets,
    pub dry_run: DryRun,
    /// Pods that no controller would replace may be evicted.
    pub force: bool,
    pub ignore_daemonsets: bool,
    pub delete_emptydir_data: bool,
    /// Only the pods with these labels leave.
    pub pod_selector: Selector,
    pub completion: Completion,
    /// Pods whose grace period ended this long ago are left alone.
    pub skip_terminating_after: Option<Duration>,
    pub removal: Removal,
    /// The seconds that each pod gets to stop. With `None`, each pod has its own grace period.
    pub grace_period: Option<u64>,
    /// The limit on the drain of each node.
    pub timeout: Option<Duration>,
    /// The limit on each wait for a replacement, a volume, an operator or a pod that is to finish.
    pub ready_timeout: Duration,
    pub mode: Mode,
    /// `--surge` or `--surge=false`, if one was given. [`Options::surging`] applies the default.
    pub surge: Option<bool>,
    /// `--settle`, if it was given. [`Options::settle`] applies the default.
    pub settle: Option<Duration>,
    pub node_autoscaler: NodeAutoscaler,
    pub nodes_at_once: NonZeroUsize,
    pub cordoning: Cordoning,
    /// A node stays cordoned even if its drain fails before the first eviction.
    pub keep_cordon: bool,
    /// The user says that the nodes' machines are off.
    pub out_of_service: bool,
    /// Why the nodes are drained, for their records and their Events.
    pub reason: Option<Str>,
    /// The name of the pod that this program runs in, where that pod must outlive the drain.
    pub own_pod: Option<Str>,
    /// The nodes are deleted afterwards, and new ones take their place.
    pub replaces_nodes: bool,
    /// Another tool has cordoned or tainted the nodes, and is evicting their pods. This drain moves
    /// some pods ahead of it, and writes nothing to a node.
    pub has_other_drainer: bool,
    /// The UIDs of the only pods that leave. With `None`, the filters alone decide.
    pub only_pods: Option<BTreeSet<Str>>,
    /// `--allow` and `--strict`.
    pub policy: FailurePolicy,
}

/// The flag that sets [`Options::completion`].
pub(crate) const WAIT_FLAG: &str = "--wait-for-completion";

/// The pods that are awaited in place of being evicted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Completion {
    /// Only the pods with a label or an annotation that asks for it. `--ready-timeout` bounds the wait.
    Marked,
    /// Also the pods that run once.
    RunOnce,
    /// Also the pods with these labels.
    Matching(Selector),
}

/// How a pod is removed from its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    /// Through the Eviction API, which respects PDBs.
    Evict,
    /// By a plain deletion, which no PDB can refuse.
    Delete,
}

/// Whether a drain protects workloads, or only tries to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Ordinary,
    /// The nodes are going away regardless: the drain evicts what can go, and awaits no replacement.
    BestEffort,
}

/// Which Deployments get their replacement before they lose a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surging {
    Off,
    /// The Deployments that would have no ready pod, where the surge overrules none of their own settings.
    ByDefault,
    /// The Deployments that would have no ready pod, and those whose PDB allows no eviction.
    Asked,
}

/// When the nodes of one drain are cordoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cordoning {
    /// All before the first eviction, so that no pod moves twice.
    AllFirst,
    /// Each just before its own drain.
    EachInTurn,
}

/// The value of `--dry-run`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DryRun {
    None,
    Client,
    /// Each cordon and each eviction is sent as a dry run too.
    Server,
}

/// Whether something adds nodes when pods do not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeAutoscaler {
    Detect,
    Present,
    Absent,
}

/// What the default settle time allows for a change to reach each proxy and take effect there.
const PROPAGATION: Duration = Duration::from_secs(3);
/// kube-proxy's default `minSyncPeriod`, which [`PROPAGATION`] already covers.
const DEFAULT_SYNC_PERIOD: Duration = Duration::from_secs(1);

impl Options {
    /// Whether the out-of-service taint deletes the pod, so that the drain sends no request for it.
    pub fn leaves_to_taint(&self, pod: &Pod) -> bool {
        self.out_of_service
            && (pod.deletion.is_some() || !pod.spec.tolerates(&Taint::OUT_OF_SERVICE))
    }

    /// Whether a PodDisruptionBudget has a say in the pod's removal.
    pub fn respects_pdbs(&self, pod: &Pod) -> bool {
        self.removal == Removal::Evict && !self.leaves_to_taint(pod)
    }

    /// Which Deployments are surged, given the flag and the kind of drain.
    pub fn surging(&self) -> Surging {
        // A check of each node alone says what any drainer would meet, so it assumes no surge. The
        // other two kinds of drain cannot wait for one.
        let has_no_default =
            self.targets.is_each() || self.out_of_service || self.mode == Mode::BestEffort;
        match self.surge {
            Some(true) => Surging::Asked,
            None if !has_no_default => Surging::ByDefault,
            Some(false) | None => Surging::Off,
        }
    }

    /// Whether a flag asks for pods to settle, which they otherwise do only where nothing is risked.
    pub fn asks_to_settle(&self) -> bool {
        self.settle.is_some() || self.surge == Some(true)
    }

    /// How long a pod is out of its Services before its eviction, given kube-proxy's
    /// `minSyncPeriod`. Zero means no such step.
    pub fn settle(&self, proxy_sync_period: Duration) -> Duration {
        if let Some(given) = self.settle {
            given
        } else if self.targets.is_each() && !self.asks_to_settle() {
            Duration::ZERO
        } else if proxy_sync_period > DEFAULT_SYNC_PERIOD {
            proxy_sync_period.saturating_add(PROPAGATION)
        } else {
            PROPAGATION
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            targets: Targets::Each,
            dry_run: DryRun::None,
            force: false,
            ignore_daemonsets: false,
            delete_emptydir_data: false,
            pod_selector: Selector::default(),
            completion: Completion::Marked,
            skip_terminating_after: None,
            removal: Removal::Evict,
            grace_period: None,
            timeout: None,
            ready_timeout: Duration::from_secs(600),
            mode: Mode::Ordinary,
            surge: None,
            settle: None,
            node_autoscaler: NodeAutoscaler::Detect,
            nodes_at_once: NonZeroUsize::MIN,
            cordoning: Cordoning::AllFirst,
            keep_cordon: false,
            out_of_service: false,
            reason: None,
            own_pod: None,
            replaces_nodes: false,
            has_other_drainer: false,
            only_pods: None,
            policy: FailurePolicy::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn surge_and_settle_are_on_unless_a_flag_or_a_check_of_every_node_says_otherwise() {
        let drain = Options { targets: Targets::Named(vec!["a".into()]), ..Options::default() };
        let seconds = Duration::from_secs;
        for (options, sync_period, surging, settle) in [
            (drain.clone(), 0, Surging::ByDefault, 3),
            (drain.clone(), 1, Surging::ByDefault, 3),
            (drain.clone(), 10, Surging::ByDefault, 13),
            (Options { surge: Some(false), ..drain.clone() }, 0, Surging::Off, 3),
            (Options { settle: Some(seconds(0)), ..drain.clone() }, 10, Surging::ByDefault, 0),
            (Options { mode: Mode::BestEffort, ..drain }, 0, Surging::Off, 3),
            (Options::default(), 0, Surging::Off, 0),
            (Options { surge: Some(true), ..Options::default() }, 0, Surging::Asked, 3),
        ] {
            let found = (options.surging(), options.settle(seconds(sync_period)));
            assert_eq!(found, (surging, seconds(settle)), "{options:?}");
        }
    }
}

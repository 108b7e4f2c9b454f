//! What the user asked of `protect`.

use std::time::Duration;

use jiff::Timestamp;

use super::command::UpgradeCommand;
use crate::drain::{self, DryRun, Targets};
use crate::k8s::{Meta, Str};
use crate::report::FailurePolicy;

/// The arguments of one run.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// The nodes to watch. A node that joins and matches is watched too.
    pub targets: Targets,
    pub command: Option<UpgradeCommand>,
    /// When the run ends, unless its command is still running then or has failed.
    pub until: Option<Timestamp>,
    /// `--surge` or `--surge=false`, if one was given.
    pub surge: Option<bool>,
    /// The limit on each wait for a replacement.
    pub ready_timeout: Duration,
    pub dry_run: DryRun,
    /// The name of the pod that this program runs in, if it runs in one.
    pub own_pod: Option<Str>,
    pub policy: FailurePolicy,
}

impl Options {
    pub(crate) fn is_dry_run(&self) -> bool {
        self.dry_run != DryRun::None
    }

    /// Whether the node is one of those to watch.
    pub(super) fn selects(&self, node: &Meta) -> bool {
        match &self.targets {
            Targets::Named(names) => names.contains(&node.name),
            Targets::Selected(selector) | Targets::EachSelected(selector) => {
                selector.matches(&node.labels)
            }
            Targets::Each => true,
        }
    }

    /// The options for a drain of these nodes. Other drainers evict every pod but a DaemonSet's, so
    /// it has the flags that permit that.
    pub(super) fn drain_of(&self, nodes: Vec<Str>) -> drain::Options {
        drain::Options {
            targets: Targets::Named(nodes),
            force: true,
            ignore_daemonsets: true,
            delete_emptydir_data: true,
            surge: self.surge,
            ready_timeout: self.ready_timeout,
            own_pod: self.own_pod.clone(),
            has_other_drainer: true,
            policy: self.policy.clone(),
            ..drain::Options::default()
        }
    }
}

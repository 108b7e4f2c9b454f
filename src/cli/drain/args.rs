//! The arguments of `drain`.

use std::num::NonZeroUsize;

use clap::{ArgGroup, ValueEnum};

use super::flags::{self, Flags, OURS, node_name, node_selector};
use crate::cli::complete::values;
use crate::drain::{Cordoning, Mode, Options, Targets};
use crate::k8s::{Selector, Str};
use crate::report::FailurePolicy;

const EXAMPLES: &str = "\
Examples:
  # Would it finish, and would everything come back?
  kubectl safeops drain node-1 --ignore-daemonsets --dry-run

  # Drain it. Each single replica's replacement starts first
  kubectl safeops drain node-1 --ignore-daemonsets

  # Drain a pool, two nodes at a time
  kubectl safeops drain -l pool=old --ignore-daemonsets --max-unavailable 2

  # Which nodes could be drained today?
  kubectl safeops drain --all --ignore-daemonsets --dry-run

  # Put a node back in service
  kubectl safeops drain node-1 --undo";

/// Check that a drain will finish and that everything comes back, then drain
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
#[command(group = ArgGroup::new("targets").args(["nodes", "selector", "all"]).required(true).multiple(true))]
pub(crate) struct Args {
    /// The nodes, as NAME or node/NAME
    #[arg(value_name = "NODE", value_parser = node_name, add = values::nodes())]
    nodes: Vec<Str>,
    /// Drain the nodes with these labels
    #[arg(short = 'l', long, value_parser = node_selector, conflicts_with = "nodes")]
    #[arg(add = values::node_selectors())]
    selector: Option<Selector>,
    #[command(flatten)]
    pub flags: Flags,
    /// How many nodes drain at once
    #[arg(long, value_name = "N", default_value = "1", help_heading = OURS)]
    max_unavailable: NonZeroUsize,
    /// When each node is cordoned
    #[arg(long, value_enum, value_name = "WHEN", default_value_t = Cordon::All, help_heading = OURS)]
    cordon: Cordon,
    /// Remove this tool's cordons and taints, and roll unfinished surges back
    #[arg(long, conflicts_with_all = ["all", "best_effort"], help_heading = OURS)]
    pub undo: bool,
    /// For a node that is going away regardless: evict what can go, and await no replacement
    #[arg(long, help_heading = OURS)]
    #[arg(conflicts_with = "wait_for_completion")]
    best_effort: bool,
    /// The node is unreachable and its machine is off: taint it, so that its pods and volumes move
    #[arg(long, conflicts_with_all = ["all", "best_effort", "pod_selector"], help_heading = OURS)]
    #[arg(conflicts_with = "wait_for_completion")]
    out_of_service: bool,
    /// With --dry-run or -f: judge every node, or those of -l, each as if drained alone
    #[arg(long, conflicts_with = "nodes", help_heading = OURS)]
    pub all: bool,
}

/// The values of `--cordon`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Cordon {
    /// All before the first eviction, so that no pod moves twice
    All,
    /// Each on its turn
    Each,
}

impl Args {
    pub(crate) fn options(&self, policy: &FailurePolicy) -> Options {
        let mut options = self.flags.options(self.targets(), policy);
        options.nodes_at_once = self.max_unavailable;
        options.cordoning = match self.cordon {
            Cordon::All => Cordoning::AllFirst,
            Cordon::Each => Cordoning::EachInTurn,
        };
        if self.best_effort {
            options.mode = Mode::BestEffort;
        }
        if self.out_of_service {
            options.out_of_service = true;
            // The pods that are stuck terminating are the ones that the taint is there to remove.
            options.skip_terminating_after = None;
        }
        options
    }

    fn targets(&self) -> Targets {
        if !self.all {
            return flags::targets(&self.nodes, self.selector.as_ref());
        }
        match &self.selector {
            Some(selector) => Targets::EachSelected(selector.clone()),
            None => Targets::Each,
        }
    }
}

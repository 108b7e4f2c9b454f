//! The arguments of `roll`, and the options that they make.

use std::time::Duration;

use clap::{ArgGroup, ValueEnum};
use jiff::{Timestamp, Zoned};

use crate::cli::Error;
use crate::cli::complete::values;
use crate::cli::drain::flags::{self, Flags, node_name, node_selector};
use crate::k8s::{Selector, Str, duration};
use crate::report::FailurePolicy;
use crate::roll::{self, MaxUnavailable, NodeCommand, OnBlocked, Options, UntilError, Wait};

const EXAMPLES: &str = "\
Examples:
  # In which order would the pool go, and what blocks it?
  kubectl safeops roll -l pool=web --ignore-daemonsets --dry-run

  # Reboot it, up to a quarter at a time. The same line resumes after a stop
  kubectl safeops roll -l pool=web --ignore-daemonsets --max-unavailable 25% \\
    -- ssh {address} sudo systemctl reboot

  # Who is rolling what, and how far are they?
  kubectl safeops roll --status";

/// Patch, reboot or replace a node pool: drain, run a command, wait, uncordon
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
#[command(override_usage = "kubectl safeops roll [OPTIONS] <NODE...|-l SELECTOR> [-- COMMAND...]")]
#[command(mut_arg("pod_selector", |arg| arg.hide(true)))]
#[command(group = ArgGroup::new("targets").args(["nodes", "selector", "status"]).required(true).multiple(true))]
#[command(group = ArgGroup::new("action").args(["status", "stop", "resume", "undo"]))]
pub(crate) struct Args {
    /// The nodes, as NAME or node/NAME
    #[arg(value_name = "NODE", value_parser = node_name, add = values::nodes())]
    nodes: Vec<Str>,
    /// Runs here, with no shell, for each drained node. {node} and {address} are filled in
    #[arg(last = true)]
    command: Vec<String>,
    /// Roll the nodes with these labels
    #[arg(short = 'l', long, value_parser = node_selector, add = values::node_selectors())]
    selector: Option<Selector>,
    /// The most nodes out of service at once, counting those that are down or cordoned
    #[arg(long, value_name = "N|P%", default_value = "1")]
    max_unavailable: MaxUnavailable,
    /// What ends a node's maintenance
    #[arg(long, value_enum, value_name = "FOR", default_value_t = WaitArg::Ready)]
    wait: WaitArg,
    /// The limit on the command plus that wait; 0 is no limit
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "30m")]
    wait_timeout: Duration,
    /// How long the node and workloads must then stay healthy
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "0")]
    soak: Duration,
    /// Finish one value of this node label, such as a zone, before the next
    #[arg(long, value_name = "LABEL", add = values::node_label_keys())]
    by: Option<Str>,
    /// What to do if a node cannot be drained
    #[arg(long, value_enum, value_name = "ACTION", default_value_t = OnBlockedArg::Stop)]
    on_blocked: OnBlockedArg,
    /// A command that must succeed before each node, and after the last
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Start no node after this: a duration, HH:MM in local time, or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = parse_until)]
    until: Option<Timestamp>,
    /// Show each unfinished roll. It needs no pool
    #[arg(long, conflicts_with = "command")]
    pub status: bool,
    /// Have a roll, on any machine, end after the nodes in flight
    #[arg(long)]
    pub stop: bool,
    /// Go on with an unfinished roll under another command or --wait
    #[arg(long)]
    resume: bool,
    /// Abandon an unfinished roll: remove its cordons, taints and records
    #[arg(long)]
    pub undo: bool,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(Clone, Copy, ValueEnum)]
enum WaitArg {
    /// The node has rebooted or its kubelet has stayed up, and its pods are Ready
    Ready,
    /// That, with a new bootID
    Reboot,
    /// The node is gone, and a new one that matches -l is Ready
    Replacement,
}

#[derive(Clone, Copy, ValueEnum)]
enum OnBlockedArg {
    /// Change nothing
    Stop,
    /// Roll the others, name it, and exit 1
    Skip,
}

fn parse_until(text: &str) -> Result<Timestamp, UntilError> {
    roll::parse_until(text, &Zoned::now())
}

impl Args {
    /// Whether the line names nodes, or has a selector.
    pub(crate) fn has_pool(&self) -> bool {
        !self.nodes.is_empty() || self.selector.is_some()
    }

    /// Splits the value of `--check` into words. clap does not do this, because its error would quote
    /// the value, which may hold a secret.
    fn check_command(&self) -> Result<Option<NodeCommand>, Error> {
        let Some(text) = &self.check else { return Ok(None) };
        let Some(words) = shlex::split(text) else {
            return Err(Error::new("--check has a quote that is not closed"));
        };
        let is_operator = |word: &String| ["|", "||", "&&", ";", ">"].contains(&word.as_str());
        if words.iter().any(is_operator) {
            return Err(Error::new("--check is split into words, and run with no shell")
                .hint("For a pipe or &&, use --check \"sh -c '...'\"."));
        }
        match NodeCommand::new(words) {
            None => Err(Error::new("--check is empty")),
            Some(check) if check.has_placeholder() => Err(Error::new(
                "--check is about the whole cluster, so {node} and {address} are not filled in",
            )),
            check => Ok(check),
        }
    }

    pub(crate) fn has_nodes_and_selector(&self) -> bool {
        !self.nodes.is_empty() && self.selector.is_some()
    }

    pub(crate) fn options(&self, policy: &FailurePolicy) -> Result<Options, Error> {
        let targets = flags::targets(&self.nodes, self.selector.as_ref());
        let mut drain = self.flags.options(targets, policy);
        drain.own_pod = flags::own_pod_name();
        drain.replaces_nodes = matches!(self.wait, WaitArg::Replacement);
        let command = NodeCommand::new(self.command.clone());
        Ok(Options {
            drain,
            check: self.check_command()?,
            until: self.until,
            resumes_any: self.resume,
            reboot_delay: command.as_ref().map(roll::reboot_delay).unwrap_or_default(),
            command,
            max_unavailable: self.max_unavailable,
            wait: match self.wait {
                WaitArg::Ready => Wait::Ready,
                WaitArg::Reboot => Wait::Reboot,
                WaitArg::Replacement => Wait::Replacement,
            },
            wait_timeout: flags::limit(self.wait_timeout).unwrap_or(Duration::MAX),
            soak: self.soak,
            group_label: self.by.clone(),
            on_blocked: match self.on_blocked {
                OnBlockedArg::Stop => OnBlocked::Stop,
                OnBlockedArg::Skip => OnBlocked::Skip,
            },
        })
    }
}

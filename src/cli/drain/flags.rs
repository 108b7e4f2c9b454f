//! The flags that say how a node is drained, which `drain` and `roll` share: kubectl's, and ours.

use std::time::Duration;

use clap::ValueEnum;
use clap::builder::BoolishValueParser;

use crate::drain::{Completion, DryRun, NodeAutoscaler, Options, Removal, Targets};
use crate::k8s::{Selector, Str, duration};
use crate::report::FailurePolicy;

/// The help's heading for the flags that `kubectl drain` does not have.
pub(crate) const OURS: &str = "Options beyond kubectl's";

/// An Event's message holds 1,024 bytes, with the user's name.
const LONGEST_REASON: usize = 500;

/// How each node is drained.
#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Evict pods that no controller would replace
    #[arg(long)]
    force: bool,
    /// Leave DaemonSet pods in place
    #[arg(long)]
    ignore_daemonsets: bool,
    /// Evict pods whose emptyDir data will be lost
    #[arg(long)]
    delete_emptydir_data: bool,
    /// Delete pods, past every PodDisruptionBudget
    #[arg(long)]
    disable_eviction: bool,
    /// How long each pod gets to stop; if negative, its own
    #[arg(long, value_name = "SECONDS", default_value_t = -1, allow_negative_numbers = true)]
    grace_period: i64,
    /// When to give up on a node, such as 5m; 0 is no limit
    #[arg(long, value_name = "DURATION", value_parser = timeout, default_value = "0", allow_hyphen_values = true)]
    timeout: Duration,
    /// Ignore pods this long past their grace period; 0 is off
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    skip_wait_for_delete_timeout: u64,
    /// Evict only the pods with these labels
    #[arg(long, value_name = "SELECTOR")]
    pod_selector: Option<Selector>,
    /// Read lists in pages of this size; 0 reads them whole
    #[arg(long, value_name = "N", default_value_t = 500)]
    pub chunk_size: u64,
    /// Only check. With server, also send each cordon and eviction as a dry run
    #[arg(long, value_enum, value_name = "MODE", default_value_t = DryRunArg::None)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: DryRunArg,

    /// Also start a replacement first to get past a PodDisruptionBudget. With =false, never start one first [default: for single replicas]
    #[arg(long, value_name = "BOOL", value_parser = BoolishValueParser::new(), help_heading = OURS)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(hide_possible_values = true)]
    surge: Option<bool>,
    /// Take each pod out of its Services this long before evicting it [default: 3s, or more for a slow kube-proxy]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, help_heading = OURS)]
    settle: Option<Duration>,
    /// Await the pods that run once, or those with these labels, in place of evicting them
    #[arg(long, value_name = "SELECTOR", value_parser = completion, help_heading = OURS)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    wait_for_completion: Option<Completion>,
    /// The limit on each wait for a replacement, a volume, an operator or a pod marked to finish first
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "10m", help_heading = OURS)]
    ready_timeout: Duration,
    /// Never remove a cordon on failure
    #[arg(long, help_heading = OURS)]
    keep_cordon: bool,
    /// Whether something adds nodes when pods do not fit. By default this is detected
    #[arg(long, value_enum, value_name = "ANSWER", help_heading = OURS)]
    node_autoscaler: Option<Answer>,
    /// Why, for colleagues: it is kept on each node and in its Events
    #[arg(long, value_name = "TEXT", value_parser = reason, help_heading = OURS)]
    reason: Option<Str>,
}

/// The values of `--dry-run`. The aliases are the other spellings that kubectl accepts.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DryRunArg {
    #[value(alias = "false")]
    None,
    #[value(alias = "true", alias = "unchanged")]
    Client,
    Server,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Answer {
    Yes,
    No,
}

/// Parses `--timeout`. As in kubectl, a negative duration means no limit.
fn timeout(text: &str) -> Result<Duration, duration::DurationError> {
    match text.strip_prefix('-') {
        Some(negated) => duration::parse(negated).map(|_| Duration::ZERO),
        None => duration::parse(text),
    }
}

/// Parses `--wait-for-completion`. An unset variable in `--wait-for-completion="$PODS"` must not mean every pod.
fn completion(text: &str) -> Result<Completion, String> {
    match text {
        "true" => Ok(Completion::RunOnce),
        "false" => Ok(Completion::Marked),
        _ => non_empty_selector(text, "pod").map(Completion::Matching),
    }
}

/// Parses `NAME` or `node/NAME`, with any of kubectl's words for the kind.
pub(crate) fn node_name(text: &str) -> Result<Str, String> {
    match text.split_once('/').unwrap_or(("node", text)) {
        (_, "") => Err("a node's name cannot be empty".into()),
        (kind, name) if ["node", "nodes", "no"].contains(&kind.to_lowercase().as_str()) => {
            Ok(name.into())
        }
        ("" | "." | "..", _) => Err("that is a path, and no node. A command goes after --".into()),
        (kind, _) => Err(format!("only a node can be drained, not a {kind}")),
    }
}

/// Parses `-l`. An unset variable in `-l "$POOL"` must not mean the whole cluster.
pub(crate) fn node_selector(text: &str) -> Result<Selector, String> {
    non_empty_selector(text, "node")
}

fn non_empty_selector(text: &str, kind: &str) -> Result<Selector, String> {
    let selector = text.parse::<Selector>().map_err(|error| error.to_string())?;
    if selector.is_empty() {
        return Err(format!("an empty selector would match every {kind}"));
    }
    Ok(selector)
}

/// Parses `--reason`.
fn reason(text: &str) -> Result<Str, String> {
    if text.len() > LONGEST_REASON {
        return Err(format!("it must fit in an Event, so the most is {LONGEST_REASON} bytes"));
    }
    Ok(text.into())
}

/// The nodes that the selector matches, or else the named nodes, each once and in the order given.
pub(crate) fn targets(nodes: &[Str], selector: Option<&Selector>) -> Targets {
    if let Some(selector) = selector {
        return Targets::Selected(selector.clone());
    }
    let mut names = Vec::new();
    for node in nodes {
        if !names.contains(node) {
            names.push(node.clone());
        }
    }
    Targets::Named(names)
}

/// The limit that a flag sets, where zero means no limit.
pub(crate) fn limit(duration: Duration) -> Option<Duration> {
    if duration.is_zero() { None } else { Some(duration) }
}

/// The name of the pod that this process runs in, if any. Every container has both variables.
pub(crate) fn own_pod_name() -> Option<Str> {
    std::env::var_os("KUBERNETES_SERVICE_HOST")?;
    std::env::var("HOSTNAME").ok().map(Str::from)
}

impl From<DryRunArg> for DryRun {
    fn from(argument: DryRunArg) -> Self {
        match argument {
            DryRunArg::None => Self::None,
            DryRunArg::Client => Self::Client,
            DryRunArg::Server => Self::Server,
        }
    }
}

impl Flags {
    pub(crate) fn options(&self, targets: Targets, policy: &FailurePolicy) -> Options {
        Options {
            targets,
            dry_run: self.dry_run.into(),
            settle: self.settle,
            node_autoscaler: match self.node_autoscaler {
                Some(Answer::Yes) => NodeAutoscaler::Present,
                Some(Answer::No) => NodeAutoscaler::Absent,
                None => NodeAutoscaler::Detect,
            },
            force: self.force,
            ignore_daemonsets: self.ignore_daemonsets,
            delete_emptydir_data: self.delete_emptydir_data,
            pod_selector: self.pod_selector.clone().unwrap_or_default(),
            completion: self.wait_for_completion.clone().unwrap_or(Completion::Marked),
            skip_terminating_after: limit(Duration::from_secs(self.skip_wait_for_delete_timeout)),
            removal: if self.disable_eviction { Removal::Delete } else { Removal::Evict },
            grace_period: self.grace_period.try_into().ok(),
            timeout: limit(self.timeout),
            ready_timeout: limit(self.ready_timeout).unwrap_or(Duration::MAX),
            surge: self.surge,
            keep_cordon: self.keep_cordon,
            reason: self.reason.clone().filter(|reason| !reason.is_empty()),
            policy: policy.clone(),
            ..Options::default()
        }
    }
}

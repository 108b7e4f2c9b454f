//! The arguments of `protect`.

use std::time::Duration;

use clap::ArgGroup;
use clap::builder::BoolishValueParser;
use jiff::{Timestamp, Zoned};

use crate::cli::Session;
use crate::cli::complete::values;
use crate::cli::drain::flags::{self, node_name, node_selector};
use crate::cli::global::Output;
use crate::drain::Targets;
use crate::k8s::{Selector, Str, duration};
use crate::protect::{Options, UpgradeCommand};
use crate::roll::{UntilError, parse_until};
use crate::ui::Stream;

const EXAMPLES: &str = "\
Examples:
  # Upgrade a pool with its cloud's own tool, and keep its workloads up
  kubectl safeops protect -l pool=web --surge \\
    -- eksctl upgrade nodegroup --name web --cluster prod

  # The same for an upgrade that starts elsewhere
  kubectl safeops protect -l pool=web --until 6h

  # What would be protected, and what cannot be?
  kubectl safeops protect --all --dry-run";

/// Keep workloads up while an upgrade or an autoscaler drains the nodes
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_override_self = true)]
#[command(
    override_usage = "kubectl safeops protect [OPTIONS] <NODE...|-l SELECTOR|--all> [-- CMD]"
)]
#[command(group = ArgGroup::new("targets").args(["nodes", "selector", "all", "undo"]).required(true).multiple(true))]
pub(crate) struct Args {
    /// The nodes to watch, as NAME or node/NAME
    #[arg(value_name = "NODE", value_parser = node_name, add = values::nodes())]
    pub nodes: Vec<Str>,
    /// Runs once, here and with no shell, when the protection is in place
    #[arg(last = true)]
    command: Vec<String>,
    /// Watch the nodes with these labels, and those that join
    #[arg(short = 'l', long, value_parser = node_selector, add = values::node_selectors())]
    pub selector: Option<Selector>,
    /// Watch every node
    #[arg(long, conflicts_with = "selector")]
    pub all: bool,
    /// Protect until this time, even if the command has ended: a duration, HH:MM in local time, or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = until)]
    until: Option<Timestamp>,
    /// Also start a replacement first where a workload's own PodDisruptionBudget allows no eviction
    #[arg(long, value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(hide_possible_values = true)]
    surge: Option<bool>,
    /// A replacement that is not ready after this long is an error; 0 is no limit
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "10m")]
    ready_timeout: Duration,
    /// Only print the blockers, what would be protected, and what cannot be
    #[arg(long, value_enum, value_name = "MODE", default_value_t = flags::DryRunArg::None)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    #[arg(hide_possible_values = true, hide_default_value = true)]
    dry_run: flags::DryRunArg,
    /// Remove at once what a killed run left. With no nodes, what any run left
    #[arg(long)]
    pub undo: bool,
}

fn until(text: &str) -> Result<Timestamp, String> {
    parse_until(text, &Zoned::now()).map_err(|error| match error {
        UntilError::Past => "that time has passed".into(),
        UntilError::Malformed => error.to_string(),
    })
}

impl Args {
    pub(crate) fn options(&self, session: &Session) -> Options {
        let mut command = UpgradeCommand::new(&self.command);
        if let Some(command) = &mut command {
            command.has_terminal =
                std::io::IsTerminal::is_terminal(&std::io::stdin()) || Stream::Stderr.is_terminal();
            command.prints_to_stderr = session.global.output != Output::Text;
        }
        let names_no_node = self.nodes.is_empty() && self.selector.is_none();
        Options {
            targets: if names_no_node {
                Targets::Each
            } else {
                flags::targets(&self.nodes, self.selector.as_ref())
            },
            command,
            until: self.until,
            surge: self.surge,
            ready_timeout: flags::limit(self.ready_timeout).unwrap_or(Duration::MAX),
            dry_run: self.dry_run.into(),
            own_pod: flags::own_pod_name(),
            policy: session.policy.clone(),
        }
    }
}

//! Turns a roll's plan, and the outcome of a run, into reports.

mod outcome;
mod plan;

pub(crate) use outcome::outcome_report;
pub(crate) use plan::{not_resumed_report, not_started_report, plan_report};

/// The name of the subcommand, as reports and suggested lines give it.
pub(crate) const COMMAND: &str = "roll";

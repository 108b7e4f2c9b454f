//! The checks, one file for each subject.
//!
//! A check is a function that reads a [`CheckContext`] and returns [`Findings`]. It changes nothing
//! and sees no other check's result, so the checks give the same findings in any order. Afterwards
//! [`conclusion`] nests each finding under its cause and applies `--allow`.
//!
//! `drain`, `roll` and `audit` share the rules. Where they must differ, a rule takes the
//! [`Question`]. [`declared`] puts the same rules to workloads that have no pod yet.
//!
//! A surge starts a pod's replacement before the pod is evicted.

mod admission;
mod all_replicas;
mod capacity;
mod conclusion;
mod control_plane;
pub(crate) mod declared;
mod fixes;
mod found;
mod last_replica;
mod local_data;
mod own_pod;
mod pdb;
mod pods;
mod preemption;
mod question;
mod quorum;
mod quota;
mod references;
mod returning_pods;
mod single_replica;
mod startup;
mod stateful_sets;
mod surge;
mod termination;
#[cfg(test)]
mod tests;
mod tied_to_node;
mod timeout;
mod traffic;
mod unreachable_nodes;
mod virtual_machines;
mod webhook_backends;
mod webhooks;
mod work;

use super::plan::{Plan, Planner};
use super::snapshot::{DryRuns, Snapshot};
pub(crate) use admission::pod_security_refusal;
pub(crate) use conclusion::{Checked, PdbEffect};
use declared::DeclaredOutcome;
use found::Findings;
pub(crate) use question::{LostNodes, Question};

/// One check on a plan.
type Check = fn(&CheckContext<'_, '_>) -> Findings;

/// The checks on a drain. Their order decides only how findings of one severity are listed.
const DRAIN_CHECKS: &[Check] = &[
    pdb::check,
    unreachable_nodes::check,
    control_plane::check,
    own_pod::check,
    pods::check,
    local_data::check,
    references::check,
    webhooks::check,
    admission::check,
    quota::check,
    returning_pods::check,
    capacity::check,
    tied_to_node::check,
    preemption::check,
    startup::check,
    webhook_backends::check,
    single_replica::check,
    surge::check,
    all_replicas::check,
    virtual_machines::check,
    traffic::check,
    last_replica::check,
    stateful_sets::check,
    quorum::check,
    termination::check,
    timeout::check,
    work::check,
];

/// The checks on a loss of nodes, in which nothing is evicted and nothing can be waited for.
const LOSS_CHECKS: &[Check] = &[
    control_plane::check,
    single_replica::check,
    quorum::check,
    capacity::check,
    preemption::check,
];

/// All that a check may read.
#[derive(Clone, Copy)]
pub(crate) struct CheckContext<'r, 'a> {
    pub question: Question<'r>,
    pub cluster: &'a Snapshot,
    pub planner: &'r Planner<'a>,
    pub plan: &'r Plan<'a>,
    pub dry_runs: &'r DryRuns,
    /// What the workloads' manifests and templates declare. Only an audit reads those.
    pub declared: Option<&'r DeclaredOutcome>,
}

impl<'r, 'a> CheckContext<'r, 'a> {
    pub(crate) fn new(
        question: Question<'r>,
        planner: &'r Planner<'a>,
        plan: &'r Plan<'a>,
        dry_runs: &'r DryRuns,
    ) -> Self {
        Self { question, cluster: planner.cluster, planner, plan, dry_runs, declared: None }
    }

    /// Runs every check that bears on the question.
    pub(crate) fn run(&self) -> Checked {
        match self.question {
            Question::Drain | Question::Audit => self.run_checks(DRAIN_CHECKS),
            Question::Loss(_) => self.run_checks(LOSS_CHECKS),
        }
    }

    fn run_checks(&self, checks: &[Check]) -> Checked {
        let results = checks.iter().map(|check| check(self)).collect();
        conclusion::conclude(results, &self.planner.options.policy)
    }
}

/// Checks the plan of a drain. What could not be checked is among the findings.
pub(crate) fn run<'a>(planner: &Planner<'a>, plan: &Plan<'a>, dry_runs: &DryRuns) -> Checked {
    let mut checked = CheckContext::new(Question::Drain, planner, plan, dry_runs).run();
    checked.report_unchecked();
    checked
}

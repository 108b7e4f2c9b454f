//! The one loop that checks each node in a drain of its own, for `drain --all`, `roll` and `audit`.

use super::Preflight;
use super::protect_hints::ProtectHints;
use super::server_dry_run::{self, EvictionSampler};
use crate::drain::checks::Checked;
use crate::drain::error::Error;
use crate::drain::options::DryRun;
use crate::drain::plan::{Plan, Planner};
use crate::drain::snapshot::DryRuns;
use crate::drain::view::all_nodes::AllNodes;
use crate::k8s::Str;
use crate::report::Report;

/// The drain of one node alone, planned and checked.
pub(crate) struct NodeCheck<'p, 'a> {
    pub node: &'p Str,
    pub planner: &'p Planner<'a>,
    pub dry_runs: &'p DryRuns,
    pub plan: Plan<'a>,
    /// The checks' findings, and what the server said to the dry runs of the node's writes.
    pub checked: Checked,
}

impl<'a> Preflight<'a> {
    /// Checks each node alone, and hands its [`NodeCheck`] to `take` before it plans the next. The
    /// plans of a large cluster would not fit in memory together.
    pub(super) async fn check_each_node(
        &mut self,
        nodes: &[Str],
        take: &mut dyn FnMut(NodeCheck<'_, 'a>),
    ) -> Result<(), Error> {
        let options = self.planner.options;
        // A check of every node does not judge the caller's rights, and a cordon needs one.
        let dry_runs_cordons = options.dry_run == DryRun::Server && !options.targets.is_each();
        let mut evictions = EvictionSampler::default();
        for node in nodes {
            let mut plan = self.plan_allowed_writes(std::slice::from_ref(node)).await?;
            let mut checked = self.run_checks(&plan);
            if let Some(namespace) = self.audit.and_then(|audit| audit.namespace) {
                plan.workloads.retain(|workload| workload.workload_ref.namespace == *namespace);
            }
            if let Some(client) = self.server {
                evictions.dry_run(client, &self.planner, &plan, &mut checked).await;
                if dry_runs_cordons {
                    checked.findings.extend(server_dry_run::cordons(client, &plan).await);
                }
            }
            take(NodeCheck {
                node,
                planner: &self.planner,
                dry_runs: &self.dry_runs,
                plan,
                checked,
            });
        }
        Ok(())
    }

    /// The report of `drain --all`: each node in a drain of its own, by whoever may drain it.
    pub async fn each_node(&mut self, nodes: &[Str]) -> Result<Report, Error> {
        let mut all = AllNodes::default();
        let mut protect_hints = ProtectHints::default();
        let mut take = |NodeCheck { node, planner, plan, mut checked, .. }: NodeCheck<'_, 'a>| {
            checked.report_unchecked();
            protect_hints.collect(planner, &plan);
            all.add(node, planner, &plan, checked);
        };
        self.check_each_node(nodes, &mut take).await?;
        let mut report = all.report();
        // `protect` makes this report too.
        if !self.planner.options.has_other_drainer {
            protect_hints.add_to(&mut report.findings);
        }
        Ok(report)
    }
}

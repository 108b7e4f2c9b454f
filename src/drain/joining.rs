//! Checks the nodes that are to join a roll's executor. Nobody can be asked at that time, so a node
//! whose check has an error is refused.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use super::error::Error;
use super::execute::Joining;
use super::options::Options;
use super::preflight::{self, Gathered, Preflight};
use super::snapshot::gather::{self, Targets};
use crate::cluster::Source;
use crate::k8s::Str;
use crate::report::{Exit, Finding, Report, Severity};

/// The result of checking some nodes that are to start their drains together.
#[derive(Default)]
pub struct JoinCheck {
    /// The nodes that have passed, if there are any, ready to be sent to the executor.
    pub joining: Option<Joining>,
    /// What the check has found for the nodes that have passed.
    pub warnings: Vec<Finding>,
    /// How long this cluster's proxies take to drop an endpoint.
    pub settle_time: Duration,
    /// The other nodes by name, each with its findings. A node that does not exist has none.
    pub refused: BTreeMap<Str, Vec<Finding>>,
}

/// Checks the drain of `nodes`. The snapshot also covers the nodes that are `draining` already,
/// because the executor uses it for all of its nodes from then on.
pub async fn check_joining(
    source: &Source,
    options: &Options,
    mut nodes: Vec<Str>,
    mut draining: Vec<Str>,
) -> Result<JoinCheck, Error> {
    let mut check = JoinCheck::default();
    let mut options = options.clone();
    let cluster = loop {
        let Some(count) = NonZeroUsize::new(nodes.len()) else { return Ok(check) };
        options.nodes_at_once = count;
        options.targets = Targets::Named([nodes.as_slice(), draining.as_slice()].concat());
        match preflight::gather(source, &options).await {
            Ok(Gathered::Snapshot(cluster, _)) => break cluster,
            Ok(Gathered::Forbidden(report)) => return Ok(check.refusing(nodes, &report)),
            Err(Error::Gather(gather::Error::NoSuchNode { name, .. })) => {
                nodes.retain(|node| *node != name);
                draining.retain(|node| *node != name);
                check.refused.insert(name, Vec::new());
            }
            Err(error) => return Err(error),
        }
    };

    let mut preflight = Preflight::new(source, &cluster, &options, &nodes).await?;
    let passes = |report: &Report| report.exit(&options.policy) == Exit::Ok;
    let (_, mut report) = preflight.plan(&nodes).await?;
    // A node that is blocked by itself must not hold up the nodes that start with it.
    if !passes(&report) && nodes.len() > 1 {
        for node in std::mem::take(&mut nodes) {
            let (_, alone) = preflight.plan(std::slice::from_ref(&node)).await?;
            if passes(&alone) {
                nodes.push(node);
            } else {
                check.refused.insert(node, findings_without_notes(&alone));
            }
        }
        (_, report) = preflight.plan(&nodes).await?;
    }
    if nodes.is_empty() || !passes(&report) {
        return Ok(check.refusing(nodes, &report));
    }
    check.warnings = findings_without_notes(&report);
    check.settle_time = preflight.planner.guards.settle;
    let dry_runs = preflight.into_dry_runs();
    check.joining = Some(Joining { nodes, cluster, dry_runs, only_pods: None });
    Ok(check)
}

impl JoinCheck {
    /// Adds the nodes to those that are refused, each with the findings of the report.
    fn refusing(mut self, nodes: Vec<Str>, report: &Report) -> Self {
        for node in nodes {
            self.refused.insert(node, findings_without_notes(report));
        }
        self
    }
}

fn findings_without_notes(report: &Report) -> Vec<Finding> {
    report.findings.iter().filter(|finding| finding.severity != Severity::Info).cloned().collect()
}

//! Everything that comes before the first write: gather, ask the server, plan and check.

mod admission;
mod optional_rights;
mod permissions;
mod server_dry_run;
pub mod together;
pub mod workloads;

use super::checks::{self, Checked};
use super::error::Error;
use super::events::Event;
use super::options::{DryRun, NodeAutoscaler, Options};
use super::plan::{Plan, Planner};
use super::snapshot::record::{Detached, NodeRecord};
use super::snapshot::{DryRuns, Snapshot, gather};
use super::view::{self, all_nodes::AllNodes};
use crate::cluster::{ApiError, Client, Gap, Source};
use crate::k8s::Str;
use crate::report::{Report, Severity};
use optional_rights::OptionalRights;
use permissions::Steps;
use server_dry_run::DetachRefusal;

pub enum Gathered {
    /// The cluster, and the nodes to drain.
    Snapshot(Box<Snapshot>, Vec<Str>),
    /// The caller may not read the nodes or their pods. The report has the grant.
    Forbidden(Box<Report>),
}

/// Plans and checks drains of one snapshot.
pub struct Preflight<'a> {
    pub planner: Planner<'a>,
    source: &'a Source,
    dry_runs: DryRuns,
    optional_rights: OptionalRights,
}

/// Judges the drain that the options describe. Nothing is written.
pub async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    Ok(dry_run(source, options).await?.0)
}

/// [`check`], with what the drain would tell as it goes.
pub async fn dry_run(source: &Source, options: &Options) -> Result<(Report, Vec<Event>), Error> {
    let (cluster, nodes) = match gather(source, options).await? {
        Gathered::Snapshot(cluster, nodes) => (cluster, nodes),
        Gathered::Forbidden(report) => return Ok((*report, Vec::new())),
    };
    let mut preflight = Preflight::new(source, &cluster, options, &nodes).await?;
    if options.targets.is_each() {
        return Ok((preflight.each_node(&nodes).await?, Vec::new()));
    }
    let (plan, report) = preflight.plan(&nodes).await?;
    Ok((report, view::plan::events(&plan, options)))
}

pub async fn gather(source: &Source, options: &Options) -> Result<Gathered, Error> {
    let (mut cluster, nodes) =
        match (gather::gather(source, &options.targets).await, &source.server) {
            (Err(error @ gather::Error::Unreadable(Gap::Forbidden { .. })), Some(client)) => {
                let findings = permissions::check(client, &Steps::unplanned(options)).await?;
                let explains = findings.iter().any(|finding| finding.severity == Severity::Error);
                return if explains {
                    Ok(Gathered::Forbidden(view::plan::no_plan(findings).into()))
                } else {
                    Err(error.into())
                };
            }
            (gathered, _) => gathered?,
        };
    for node in nodes.iter().filter_map(|name| cluster.node(name)) {
        NodeRecord::on(&node.metadata)?;
        cluster.pods.on(&node.metadata.name).try_for_each(|pod| Detached::on(pod).map(drop))?;
    }
    match options.node_autoscaler {
        NodeAutoscaler::Present => drop(cluster.node_autoscaler.get_or_insert("an autoscaler")),
        NodeAutoscaler::Absent => cluster.node_autoscaler = None,
        NodeAutoscaler::Detect => {}
    }
    Ok(Gathered::Snapshot(cluster.into(), nodes))
}

impl<'a> Preflight<'a> {
    /// `nodes` are all that it will be asked about.
    pub async fn new(
        source: &'a Source,
        cluster: &'a Snapshot,
        options: &'a Options,
        nodes: &[Str],
    ) -> Result<Self, Error> {
        let planner = Planner::new(cluster, options, nodes);
        let dry_runs =
            admission::gather(source, source.server.as_ref(), cluster, &planner.owners(nodes))
                .await?;
        Ok(Self { planner, source, dry_runs, optional_rights: OptionalRights::default() })
    }

    /// What the server has answered so far. With the snapshot, that is enough to make a plan again.
    pub fn into_dry_runs(self) -> DryRuns {
        self.dry_runs
    }

    /// These nodes in one drain, by this caller.
    pub async fn plan(&mut self, nodes: &[Str]) -> Result<(Plan<'a>, Report), Error> {
        let (plan, mut checked) = self.plan_and_check(nodes).await?;
        let planner = &self.planner;
        if let Some(client) = &self.source.server {
            let steps = Steps::of(planner, &plan, &self.dry_runs);
            let (rights, evictions) = futures::join!(
                permissions::check(client, &steps),
                server_dry_run::evictions(client, planner, &plan)
            );
            checked.findings.splice(..0, rights?);
            checked.findings.extend(evictions.findings);
            checked.findings.extend(self.optional_rights.note(client).await?);
            let passes = !checked.findings.iter().any(|it| planner.options.policy.fails(it));
            if passes && planner.options.dry_run == DryRun::Server {
                checked.findings.extend(server_dry_run::cordons(client, &plan).await);
            }
        }
        let report = view::plan::report(planner, &plan, checked);
        Ok((plan, report))
    }

    /// Each node in a drain of its own, by whoever may drain it: the caller's rights are not judged.
    pub async fn each_node(&mut self, nodes: &[Str]) -> Result<Report, Error> {
        let (mut all, mut evictions) = (AllNodes::default(), server_dry_run::EachNode::default());
        for node in nodes.chunks(1) {
            let (plan, mut checked) = self.plan_and_check(node).await?;
            if let Some(client) = &self.source.server {
                checked.findings.extend(evictions.check(client, &self.planner, &plan).await);
            }
            all.add(&self.planner, &plan, checked);
        }
        Ok(all.report())
    }

    /// The plan and the findings on the cluster. The only requests are about surge and settling.
    pub async fn plan_and_check(&mut self, nodes: &[Str]) -> Result<(Plan<'a>, Checked), ApiError> {
        let mut plan = self.planner.plan(nodes, &self.dry_runs);
        if let Some(client) = &self.source.server
            && self.ask_about_writes(client, &plan).await?
        {
            plan = self.planner.plan(nodes, &self.dry_runs);
        }
        let checked = checks::run(&self.planner, &plan, &self.dry_runs);
        Ok((plan, checked))
    }

    /// Learns which of the plan's detaches and withdrawals the server would refuse. Returns whether
    /// the plan must be made again.
    async fn ask_about_writes(
        &mut self,
        client: &Client,
        plan: &Plan<'a>,
    ) -> Result<bool, ApiError> {
        let Self { planner, dry_runs, optional_rights, .. } = self;
        let mut is_refused = false;
        for (workload, refusal) in server_dry_run::detaches(client, planner, plan).await? {
            dry_runs.guards_owner_references |= matches!(refusal, DetachRefusal::OwnerReferences);
            let reason = match refusal {
                DetachRefusal::Denied(message) => message,
                // A right that `--surge` lacks is an error of its own, with the grant.
                _ if planner.is_surge_asked() => continue,
                DetachRefusal::Forbidden | DetachRefusal::OwnerReferences => {
                    let namespace = &workload.namespace;
                    for step in permissions::detach_steps(planner.cluster, dry_runs, namespace) {
                        optional_rights.want(step, namespace);
                    }
                    "you lack the right".into()
                }
            };
            dry_runs.detach_refusals.insert(workload, reason);
            is_refused = true;
        }
        if !planner.options.targets.is_each() {
            optional_rights.want_for(planner, plan);
            optional_rights.review(client, &mut dry_runs.forbidden).await?;
        }
        Ok(is_refused || dry_runs.forbidden != plan.forbidden)
    }
}

/// Admission plugins answer 403 too, in other words.
fn is_rbac_denial(error: &ApiError) -> bool {
    matches!(error, ApiError::Refused(status) if status.code == 403 && status.message.contains("\" cannot ") && status.message.contains(" resource \""))
}

//! Everything that comes before a drain's first write: gather, ask the server, plan and check.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it. A node's record is the annotation in
//! which a drain notes its cordon and what it awaits.

mod admission;
mod each_node;
mod optional_rights;
mod permissions;
mod protect_hints;
mod server_dry_run;
mod together;
pub mod workloads;

use super::checks::declared::DeclaredOutcome;
use super::checks::{CheckContext, Checked, Question};
use super::error::Error;
use super::events::Event;
use super::options::{DryRun, NodeAutoscaler, Options};
use super::plan::{Plan, Planner};
use super::snapshot::record::{Detached, NodeRecord};
use super::snapshot::{DryRuns, Snapshot, gather};
use super::view;
use crate::cluster::{ApiError, Client, Gap, Source};
use crate::k8s::Str;
use crate::report::{Finding, Report, Severity};
use optional_rights::OptionalRights;
use permissions::Steps;
pub use permissions::missing_rights;
use server_dry_run::DetachRefusal;
pub use together::{Disruption, EachAlone};

/// The result of reading the cluster for a drain.
pub enum Gathered {
    /// The cluster, and the names of the nodes to drain.
    Snapshot(Box<Snapshot>, Vec<Str>),
    /// The caller may not read the nodes or their pods. The report has the grant.
    Forbidden(Box<Report>),
}

/// Plans and checks any number of drains of one snapshot, and remembers what the server has answered.
pub struct Preflight<'a> {
    pub planner: Planner<'a>,
    /// Where dry runs and access reviews go, if any are sent.
    server: Option<&'a Client>,
    /// `None` where the drains are the user's own.
    audit: Option<Audit<'a>>,
    dry_runs: DryRuns,
    optional_rights: OptionalRights,
}

/// What sets the drains that an audit imagines apart from the user's own.
#[derive(Clone, Copy)]
struct Audit<'a> {
    /// The one namespace whose workloads get dry runs. `None` means all.
    namespace: Option<&'a Str>,
    declared: &'a DeclaredOutcome,
}

/// Judges the drain that the options describe. Nothing is written.
pub async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    let (report, _) = dry_run(source, options).await?;
    Ok(report)
}

/// [`check`], with the events that the drain would print as it goes.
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

/// Reads the cluster for the drain that the options describe.
pub async fn gather(source: &Source, options: &Options) -> Result<Gathered, Error> {
    let gathered = gather::gather(source, &options.targets).await;
    if let Err(gather::Error::Unreadable(Gap::Forbidden { .. })) = &gathered
        && let Some(client) = &source.server
    {
        let steps = Steps::for_any_node(options);
        let findings = permissions::check(client, &steps, &options.policy).await?;
        if findings.iter().any(|finding| finding.severity == Severity::Error) {
            return Ok(Gathered::Forbidden(view::plan::no_plan(findings).into()));
        }
    }
    let (mut cluster, nodes) = gathered?;
    require_readable_records(&cluster, &nodes)?;
    match options.node_autoscaler {
        NodeAutoscaler::Present => {
            cluster.node_autoscaler.get_or_insert("an autoscaler");
        }
        NodeAutoscaler::Absent => cluster.node_autoscaler = None,
        NodeAutoscaler::Detect => {}
    }
    Ok(Gathered::Snapshot(cluster.into(), nodes))
}

/// Fails if an earlier drain left a record on these nodes or their pods that this release cannot read.
fn require_readable_records(cluster: &Snapshot, nodes: &[Str]) -> Result<(), Error> {
    for node in nodes.iter().filter_map(|name| cluster.node(name)) {
        NodeRecord::on(&node.metadata)?;
        for pod in cluster.pods.on(&node.metadata.name) {
            Detached::on(pod)?;
        }
    }
    Ok(())
}

impl<'a> Preflight<'a> {
    /// Sends the dry runs of the replacements. `nodes` names every node that it will be asked about.
    pub async fn new(
        source: &'a Source,
        cluster: &'a Snapshot,
        options: &'a Options,
        nodes: &[Str],
    ) -> Result<Self, Error> {
        let planner = Planner::new(cluster, options, nodes);
        Self::with_dry_runs(source, source.server.as_ref(), planner, nodes, None).await
    }

    async fn with_dry_runs(
        source: &Source,
        server: Option<&'a Client>,
        planner: Planner<'a>,
        nodes: &[Str],
        audit: Option<Audit<'a>>,
    ) -> Result<Self, Error> {
        let mut owners = planner.owners(nodes);
        if let Some(Audit { namespace: Some(namespace), .. }) = audit {
            owners.retain(|(owner, _)| owner.namespace == *namespace);
        }
        let dry_runs = admission::gather(source, server, planner.cluster, &owners).await?;
        Ok(Self { planner, server, audit, dry_runs, optional_rights: OptionalRights::default() })
    }

    /// What the server has answered so far. With the snapshot, that is enough to make a plan again.
    pub fn into_dry_runs(self) -> DryRuns {
        self.dry_runs
    }

    /// Plans and judges one drain of these nodes by this caller.
    pub async fn plan(&mut self, nodes: &[Str]) -> Result<(Plan<'a>, Report), Error> {
        let (plan, mut checked) = self.plan_and_check(nodes).await?;
        if let Some(client) = self.server {
            self.add_server_findings(client, &plan, &mut checked.findings).await?;
        }
        let report = view::plan::report(&self.planner, &plan, checked);
        Ok((plan, report))
    }

    /// Adds what only the server can tell: the caller's rights, and the dry runs of the plan's writes.
    async fn add_server_findings(
        &self,
        client: &Client,
        plan: &Plan<'a>,
        findings: &mut Vec<Finding>,
    ) -> Result<(), ApiError> {
        let Options { policy, dry_run, .. } = self.planner.options;
        let mut steps = Steps::default();
        steps.add_plan(&self.planner, plan, &self.dry_runs);
        let (rights, evictions) = futures::join!(
            permissions::check(client, &steps, policy),
            server_dry_run::evictions(client, &self.planner, plan)
        );
        findings.splice(..0, rights?);
        findings.extend(evictions.findings);
        findings.extend(self.optional_rights.note(client, policy).await?);
        if *dry_run == DryRun::Server && !findings.iter().any(|finding| policy.fails(finding)) {
            findings.extend(server_dry_run::cordons(client, plan).await);
        }
        Ok(())
    }

    /// The plan for these nodes, and the findings on the cluster. The only requests that it sends ask
    /// whether the plan's surges and settling are allowed.
    pub async fn plan_and_check(&mut self, nodes: &[Str]) -> Result<(Plan<'a>, Checked), ApiError> {
        let plan = self.plan_allowed_writes(nodes).await?;
        let mut checked = self.run_checks(&plan);
        checked.report_unchecked();
        Ok((plan, checked))
    }

    fn run_checks(&self, plan: &Plan<'a>) -> Checked {
        let question = if self.audit.is_some() { Question::Audit } else { Question::Drain };
        let mut context = CheckContext::new(question, &self.planner, plan, &self.dry_runs);
        context.declared = self.audit.map(|audit| audit.declared);
        context.run()
    }

    /// A plan without the detaches and withdrawals that the server would refuse.
    async fn plan_allowed_writes(&mut self, nodes: &[Str]) -> Result<Plan<'a>, ApiError> {
        let plan = self.planner.plan(nodes, &self.dry_runs);
        let Some(client) = self.server else { return Ok(plan) };
        let refuses_detach = self.dry_run_detaches(client, &plan).await?;
        // A check of every node does not judge the caller's rights.
        if !self.planner.options.targets.is_each() {
            self.optional_rights.want_for_plan(&self.planner, &plan);
            self.optional_rights.review(client, &mut self.dry_runs.forbidden).await?;
        }
        if refuses_detach || self.dry_runs.forbidden != plan.forbidden {
            return Ok(self.planner.plan(nodes, &self.dry_runs));
        }
        Ok(plan)
    }

    /// Records which of the plan's surges the server refuses. Returns whether there are any.
    async fn dry_run_detaches(
        &mut self,
        client: &Client,
        plan: &Plan<'a>,
    ) -> Result<bool, ApiError> {
        let Self { planner, dry_runs, optional_rights, .. } = self;
        let mut is_any_refused = false;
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
            is_any_refused = true;
        }
        Ok(is_any_refused)
    }
}

/// Whether RBAC refused the request. Admission plugins answer 403 too, but in other words.
fn is_rbac_denial(error: &ApiError) -> bool {
    let ApiError::Refused(status) = error else { return false };
    status.code == 403
        && status.message.contains("\" cannot ")
        && status.message.contains(" resource \"")
}

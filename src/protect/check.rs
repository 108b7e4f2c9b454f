//! What comes before the first write: the caller's rights, each node's drain, and what can be
//! protected.

use std::collections::BTreeSet;

use super::cluster::{self, Reading};
use super::error::Error;
use super::objects::NodeClaim;
use super::options::Options;
use super::record::{self, RunRecord};
use super::{ids, rights, view};
use crate::cluster::{Known, Source};
use crate::drain::protection::{self, Assessment, PdbSlot, Protection, UPGRADE};
use crate::drain::{self, DryRuns, NodeRecord, Preflight, Snapshot};
use crate::k8s::{Kind, ListOptions, ObjectRef, PartialObjectMeta, Str};
use crate::report::{Arg, Command, Finding, FindingId, Report, Severity};
use crate::words;

/// The drain's findings on a workload's downtime. An assessment says what `protect` does about that.
const ON_DOWNTIME: [&FindingId; 3] =
    [drain::ids::SINGLE_REPLICA, drain::ids::NOT_SURGED, drain::ids::ALL_REPLICAS_ON_NODE];

/// A check's report, and what a run goes on from.
pub(crate) struct Checked {
    pub report: Report,
    pub dry_runs: DryRuns,
    /// The nodes that are watched from the start.
    pub nodes: Vec<Str>,
    /// The nodes that were cordoned before the run.
    pub left_alone: BTreeSet<Str>,
    /// The cluster has Karpenter, and its NodeClaims can be read.
    pub has_node_claims: bool,
}

/// Judges the run that the options describe. Nothing is written, and no command is run.
pub(crate) async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    let mut forbidden = None;
    if let Some(client) = &source.server {
        find_program(options)?;
        forbidden = rights::check(client, &options.policy).await?;
    }
    match (check_nodes(source, options).await, forbidden) {
        (Ok(Checked { mut report, .. }), forbidden) => {
            report.findings.extend(forbidden);
            Ok(report)
        }
        (Err(_), Some(forbidden)) => Ok(view::forbidden(forbidden)),
        (Err(error), None) => Err(error),
    }
}

pub(crate) fn find_program(options: &Options) -> Result<(), Error> {
    match &options.command {
        Some(command) if !command.exists() => Err(Error::NoProgram(command.program().into())),
        _ => Ok(()),
    }
}

/// Checks the drain of each node alone, and assesses the workloads there.
pub(crate) async fn check_nodes(source: &Source, options: &Options) -> Result<Checked, Error> {
    let Reading { mut snapshot, mut nodes } =
        cluster::read(source, options, options.targets.clone()).await?;
    cluster::remove_temporary_pdbs(&mut snapshot);
    let left_alone = nodes_to_leave_alone(source, options, &snapshot, &nodes).await?;
    nodes.retain(|node| !left_alone.contains(node));

    let drain = options.drain_of(nodes.clone());
    let mut preflight = Preflight::new(source, &snapshot, &drain, &nodes).await?;
    let of_drains = preflight.each_node(&nodes).await?.findings;
    let dry_runs = preflight.into_dry_runs();
    let assessments = protection::assess(&snapshot, &drain, &nodes, &dry_runs);

    let mut findings = Vec::new();
    if let Some(client) = &source.server
        && dry_runs.guards_owner_references
    {
        findings.extend(rights::check_owner_references(client, &options.policy).await?);
    }
    findings.extend(findings_on_workloads(of_drains, &assessments));
    findings.extend(left_alone_warning(&left_alone));
    let node_claims = list_node_claims(source, &snapshot).await?;
    findings.extend(autoscaler_held(&snapshot, &assessments, node_claims.as_ref()));
    let report = view::plan(&nodes, &left_alone, &assessments, findings);
    let has_node_claims = matches!(node_claims, Some(Ok(())));
    Ok(Checked { report, dry_runs, nodes, left_alone, has_node_claims })
}

/// Whether the server lists NodeClaims. `None` with no server, or in a cluster with no Karpenter.
async fn list_node_claims(
    source: &Source,
    snapshot: &Snapshot,
) -> Result<Option<Known<()>>, Error> {
    if source.server.is_none() || snapshot.node_autoscaler != Some(drain::KARPENTER) {
        return Ok(None);
    }
    let all = ListOptions::all().metadata();
    Ok(Some(source.each_json(&NodeClaim::KIND, &all, &mut |_| Ok(())).await?))
}

/// The nodes that are being drained already, less those that a killed run was protecting.
async fn nodes_to_leave_alone(
    source: &Source,
    options: &Options,
    snapshot: &Snapshot,
    nodes: &[Str],
) -> Result<BTreeSet<Str>, Error> {
    let earlier_run = record_of_earlier_run(source, options).await?;
    let mut left_alone = BTreeSet::new();
    for node in nodes.iter().filter_map(|name| snapshot.node(name)) {
        let name = &node.metadata.name;
        let was_watched = earlier_run.as_ref().is_some_and(|run| !run.left_alone.contains(name));
        // Our own drain leaves a record on its node, and `protect` leaves none.
        let has_unfinished_surge = snapshot.pods.on(name).any(|pod| pod.detached().is_some())
            && matches!(NodeRecord::on(&node.metadata), Ok(None));
        if node.is_being_drained() && !was_watched && !has_unfinished_surge {
            left_alone.insert(name.clone());
        }
    }
    Ok(left_alone)
}

async fn record_of_earlier_run(
    source: &Source,
    options: &Options,
) -> Result<Option<RunRecord>, Error> {
    let pool = record::pool_digest(&options.targets);
    let jobs = source.list::<PartialObjectMeta>(&Kind::JOB, &record::objects_of_any_run()).await?;
    for job in jobs.unwrap_or_default() {
        if let Ok(Some(record)) = RunRecord::read(&Kind::JOB, &job.metadata)
            && record.pool == pool
        {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

/// Joins the drain's findings and the assessments, so that each fact is told once.
fn findings_on_workloads(of_drains: Vec<Finding>, assessments: &[Assessment]) -> Vec<Finding> {
    let mut is_assessed = BTreeSet::new();
    for assessment in assessments {
        if assessment.protection != Protection::LeftToOwner {
            is_assessed.insert(&assessment.object);
        }
    }
    let mut findings = Vec::new();
    let mut is_explained: BTreeSet<ObjectRef> = BTreeSet::new();
    for finding in of_drains {
        let has_assessment =
            finding.object.as_ref().is_some_and(|object| is_assessed.contains(object));
        let counts_on_upgrade =
            finding.id == drain::ids::PLACEMENT_UNKNOWN && finding.message.contains(UPGRADE);
        if has_assessment && (ON_DOWNTIME.contains(&finding.id) || counts_on_upgrade) {
            continue;
        }
        if [drain::ids::LAST_REPLICA, drain::ids::NO_ROOM].contains(&finding.id) {
            is_explained.extend(finding.object.clone());
        }
        findings.push(for_other_drainer(finding));
    }
    for assessment in assessments {
        findings.extend(no_room_for_now(assessment));
        if !is_explained.contains(&assessment.object) {
            findings.extend(view::not_protected(assessment));
        }
    }
    findings
}

/// Rewords what a finding says of our own drain and its flags.
fn for_other_drainer(mut finding: Finding) -> Finding {
    if finding.id == drain::ids::NO_ROOM {
        finding.severity = Severity::Warning;
        finding.hint = None;
        finding.commands.clear();
    }
    if finding.id == drain::ids::EVICTS_ITSELF {
        finding.message = "The protection runs in this pod, so it would end halfway.".into();
        finding.hint = Some("Keep the pod off the watched nodes with a node affinity.".into());
    }
    for command in &mut finding.commands {
        if let Command::Rerun(args) = command
            && !matches!(args.first(), Some(Arg::Word(flag)) if flag == "--allow" || flag == "--surge")
        {
            let mut drain = vec![Arg::Word("drain".into()), Arg::Placeholder("NODE")];
            drain.append(args);
            *command = Command::Safeops(drain);
        }
    }
    finding
}

fn no_room_for_now(assessment: &Assessment) -> Option<Finding> {
    let reason = assessment.lack_of_room.as_ref()?;
    let message = format!("For its replacements {reason}.");
    let finding =
        Finding::new(drain::ids::NO_ROOM, Severity::Warning, message).on(assessment.object.clone());
    if !matches!(assessment.pdb, PdbSlot::Free(_)) || assessment.protection.min_ready() == 0 {
        return Some(finding);
    }
    let hint = "Until there is room its last pod is held, and the drain waits. To let that pod go:";
    let let_go = Command::allow(&[drain::ids::LAST_REPLICA], Some(&assessment.object));
    Some(finding.hint(hint).command(let_go))
}

fn left_alone_warning(nodes: &BTreeSet<Str>) -> Option<Finding> {
    let first = nodes.first()?;
    let message = format!(
        "Left alone, and not protected, as the cordon or taint was there before: {}.",
        words::list(nodes)
    );
    let finding = Finding::new(ids::NODE_LEFT_ALONE, Severity::Warning, message)
        .related(nodes.iter().map(|name| ObjectRef::of(&Kind::NODE, "", name)))
        .hint("Such a node is watched once it is back in service. To move its pods now:")
        .command(Command::safeops(["drain", first, "--ignore-daemonsets"]));
    Some(finding)
}

fn autoscaler_held(
    snapshot: &Snapshot,
    assessments: &[Assessment],
    node_claims: Option<&Known<()>>,
) -> Option<Finding> {
    let autoscaler = snapshot.node_autoscaler.filter(|name| *name != UPGRADE)?;
    let mut held = Vec::new();
    for assessment in assessments {
        if assessment.protection == Protection::Surged && matches!(assessment.pdb, PdbSlot::Free(_))
        {
            held.push(assessment.object.clone());
        }
    }
    if held.is_empty() {
        return None;
    }
    let workloads = words::list(held.iter().map(ObjectRef::key));
    let mut message = format!(
        "While this run lasts, {autoscaler} does not consolidate the nodes of {workloads}."
    );
    let mut severity = Severity::Info;
    if let Some(Err(gap)) = node_claims {
        message += &format!(" Nor does it replace them for drift, since {gap}.");
        severity = Severity::Warning;
    }
    Some(Finding::new(ids::AUTOSCALER_HELD, severity, message).related(held))
}

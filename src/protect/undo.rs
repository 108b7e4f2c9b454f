//! `--undo`: removes at once what a killed run left.

use std::collections::BTreeSet;

use serde_json::json;

use super::error::Error;
use super::events::Observer;
use super::options::Options;
use super::record::{self, RunRecord};
use super::surges::SurgeSteps;
use super::writes::{self, Deletion};
use super::{ids, view};
use crate::cluster::{Client, Source};
use crate::drain::{self, GatherError, Node, NodeRecord, Pdb, Pod, Targets};
use crate::k8s::{Kind, ListOptions, Meta, ObjectRef, PartialObjectMeta, Str};
use crate::report::{Finding, PlainDetail, Report, Severity};
use crate::words;

/// A temporary PDB or a Job, and the run that it belongs to.
struct Leftover {
    deletion: Deletion,
    record: RunRecord,
    /// It is a PDB that covers a pod on the nodes.
    is_on_nodes: bool,
}

/// Rolls back the surges on the nodes. Then removes the PDBs and Jobs of each run that was given the
/// same nodes, or that protects a pod there. Nothing is written unless all records can be read.
pub(crate) async fn undo(
    source: &Source,
    client: &Client,
    options: &Options,
    observer: &impl Observer,
) -> Result<Report, Error> {
    let mut nodes: Vec<Node> = list(source, &Kind::NODE, &ListOptions::all()).await?;
    nodes.retain(|node| options.selects(&node.metadata));
    let pods = pods_on(source, &nodes).await?;
    let deletions = deletions(read_leftovers(source, &pods).await?, &options.targets);

    let mut findings = Vec::new();
    for node in &nodes {
        let name = &node.metadata.name;
        // The surges on a node that our own drain has cordoned are that drain's to undo.
        let has_own_drain =
            node.spec.unschedulable && !matches!(NodeRecord::on(&node.metadata), Ok(None));
        if !has_own_drain && pods.iter().any(|pod| pod.node == *name && pod.detached().is_some()) {
            let steps = &mut SurgeSteps(observer);
            findings.extend(roll_back_surges(source, client, name, options, steps).await);
        }
    }
    if !options.is_dry_run() {
        findings.extend(writes::delete_all(client, &deletions).await);
    }
    Ok(report(&deletions, findings, options))
}

/// Gives the node's detached pods back to their ReplicaSets. Returns what could not be done.
pub(crate) async fn roll_back_surges(
    source: &Source,
    client: &Client,
    node: &Str,
    options: &Options,
    observer: &mut impl drain::Observer,
) -> Vec<Finding> {
    let mut drain = options.drain_of(vec![node.clone()]);
    drain.dry_run = options.dry_run;
    match drain::restore_pods(source, client, node, &drain, observer).await {
        Ok(findings) => {
            let as_leftover = |finding| Finding { id: ids::PROTECTION_LEFT, ..finding };
            findings.into_iter().map(as_leftover).collect()
        }
        Err(error) => {
            let message = format!("Its surges could not be rolled back: {error}");
            let finding = Finding::new(ids::PROTECTION_LEFT, Severity::Error, message);
            vec![finding.on(ObjectRef::of(&Kind::NODE, "", node))]
        }
    }
}

async fn list<T: serde::de::DeserializeOwned>(
    source: &Source,
    kind: &Kind,
    query: &ListOptions,
) -> Result<Vec<T>, drain::Error> {
    Ok(source.list(kind, query).await?.map_err(GatherError::Unreadable)?)
}

async fn pods_on(source: &Source, nodes: &[Node]) -> Result<Vec<Pod>, drain::Error> {
    let names: BTreeSet<&Str> = nodes.iter().map(|node| &node.metadata.name).collect();
    let mut pods = Vec::new();
    let mut keep = |json: &[u8]| {
        let pod = drain::decode_pod(json)?;
        if names.contains(&pod.node) {
            pods.push(pod);
        }
        Ok(())
    };
    let listed = source.each_json(&Kind::POD, &ListOptions::all(), &mut keep).await?;
    listed.map_err(GatherError::Unreadable)?;
    Ok(pods)
}

/// The PDBs of every run, and then their Jobs.
async fn read_leftovers(source: &Source, on_nodes: &[Pod]) -> Result<Vec<Leftover>, drain::Error> {
    let query = record::objects_of_any_run();
    let mut leftovers = Vec::new();
    for pdb in list::<Pdb>(source, &Kind::PDB, &query).await? {
        let is_on_nodes = on_nodes.iter().any(|pod| pdb.covers(pod));
        leftovers.extend(Leftover::read(&Kind::PDB, &pdb.metadata, is_on_nodes)?);
    }
    for job in list::<PartialObjectMeta>(source, &Kind::JOB, &query).await? {
        leftovers.extend(Leftover::read(&Kind::JOB, &job.metadata, false)?);
    }
    Ok(leftovers)
}

impl Leftover {
    fn read(kind: &Kind, metadata: &Meta, is_on_nodes: bool) -> Result<Option<Self>, drain::Error> {
        let Some(record) = RunRecord::read(kind, metadata)? else { return Ok(None) };
        let object = ObjectRef::of(kind, &metadata.namespace, &metadata.name);
        let deletion = Deletion { object, uid: Some(metadata.uid.clone()) };
        Ok(Some(Self { deletion, record, is_on_nodes }))
    }
}

fn deletions(mut leftovers: Vec<Leftover>, targets: &Targets) -> Vec<Deletion> {
    let pool = record::pool_digest(targets);
    let mut runs = BTreeSet::new();
    for leftover in &leftovers {
        if matches!(targets, Targets::Each) || leftover.record.pool == pool || leftover.is_on_nodes
        {
            runs.insert(leftover.record.run.clone());
        }
    }
    leftovers.retain(|leftover| runs.contains(&leftover.record.run));
    leftovers.into_iter().map(|leftover| leftover.deletion).collect()
}

fn report(deletions: &[Deletion], findings: Vec<Finding>, options: &Options) -> Report {
    let pdbs = deletions.iter().filter(|deletion| deletion.is_of_pdb()).count();
    let verdict = format!(
        "{} {} and {}.",
        if options.is_dry_run() { "It would remove" } else { "Removed" },
        words::count(pdbs, "temporary PDB"),
        words::count(deletions.len() - pdbs, "Job"),
    );
    let mut removed: Vec<&ObjectRef> = deletions.iter().map(|deletion| &deletion.object).collect();
    removed.retain(|object| findings.iter().all(|finding| finding.object.as_ref() != Some(object)));
    let mut detail = PlainDetail::default();
    detail.json.insert("removed".into(), json!(removed));
    let report = Report {
        unfinished: !findings.is_empty(),
        findings,
        ..Report::new(view::COMMAND, verdict, "Not everything was undone.")
    };
    report.with_detail(detail)
}

//! `--undo`: takes back what drains left on nodes and pods.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A pod settles when it runs on outside its Services
//! for a while before its eviction.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::error::Error;
use super::events::{Event, Observer};
use super::findings::{not_put_back, unfinished_roll};
use super::ids;
use super::options::{DryRun, Options};
use super::snapshot::record::{Detached, OF_ROLL};
use super::snapshot::{Pod, gather};
use super::view::COMMAND;
use super::writes::cordon;
use super::writes::reservation::{self, ReservedPlace};
use super::writes::restore::restore_all;
use crate::cluster::{Client, Source};
use crate::concurrent::try_join_all;
use crate::k8s::{Kind, ListOptions, ObjectRef, PartialObjectMeta, Str};
use crate::report::{Command, Finding, PlainDetail, Report, Severity};

/// The limit on each write, with its retries.
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// What drains have left on one node and its pods.
struct Leftovers {
    node: Str,
    state: cordon::State,
    detached: Vec<Pod>,
    reserved: Vec<ReservedPlace>,
    /// kube-proxy's `minSyncPeriod`, which sets the settle time of a rollback.
    proxy_sync_period: Duration,
}

/// A node's entry in the report.
#[derive(Serialize)]
struct UndoneNode {
    name: Str,
    /// Whether the node is still cordoned.
    cordoned: bool,
    /// The pods that were given back to their ReplicaSets, as `NS/NAME`.
    restored: Vec<String>,
}

/// An undo under way, with a finding for each thing that it could not take back.
struct Undo<'u, O> {
    client: &'u Client,
    options: &'u Options,
    observer: &'u mut O,
    findings: Vec<Finding>,
}

/// Undoes the drains of the nodes that `options` name. Nothing is written unless the records on all
/// the nodes can be read.
pub async fn undo(
    source: &Source,
    client: &Client,
    options: &Options,
    observer: &mut impl Observer,
) -> Result<Report, Error> {
    let all_leftovers = Leftovers::read_all(source, client, options).await?;
    let mut undo = Undo { client, options, observer, findings: Vec::new() };
    let mut nodes = Vec::new();
    let mut nodes_in_roll = Vec::new();
    for leftovers in &all_leftovers {
        if leftovers.state.is_in_roll {
            nodes_in_roll.push(&leftovers.node);
        }
        if leftovers.state.cordoned && may_be_running_roll_command(source, &leftovers.node).await? {
            undo.findings.push(kept_for_roll(&leftovers.node));
            nodes.push(leftovers.unchanged());
        } else {
            nodes.push(undo.undo_node(leftovers).await);
        }
    }

    let mut report = Report::new(COMMAND, "Undone.", "Not everything was undone.");
    report.unfinished = !undo.findings.is_empty();
    report.findings = undo.findings;
    report.findings.extend(unfinished_roll(&nodes_in_roll));
    let mut detail = PlainDetail::default();
    detail.json.insert("pods".into(), json!([]));
    detail.json.insert("nodes".into(), json!(nodes));
    Ok(report.with_detail(detail))
}

/// Does what [`undo`] does, on behalf of the roll that holds the nodes. Returns what could not be undone.
pub async fn undo_for_roll(
    source: &Source,
    client: &Client,
    options: &Options,
    observer: &mut impl Observer,
) -> Result<Vec<Finding>, Error> {
    let mut undo = Undo { client, options, observer, findings: Vec::new() };
    for leftovers in Leftovers::read_all(source, client, options).await? {
        undo.undo_node(&leftovers).await;
    }
    Ok(undo.findings)
}

/// Rolls back the surges on a node that is to stay cordoned. Returns what could not be rolled back.
pub async fn restore_pods(
    source: &Source,
    client: &Client,
    node: &Str,
    options: &Options,
    observer: &mut impl Observer,
) -> Result<Vec<Finding>, Error> {
    let leftovers = Leftovers::read(source, client, node).await?;
    let mut undo = Undo { client, options, observer, findings: Vec::new() };
    undo.restore_pods(&leftovers).await;
    if !undo.is_dry_run() {
        cordon::tidy(client, node, WRITE_TIMEOUT).await?;
    }
    Ok(undo.findings)
}

/// Whether a roll has started its command on the node, and has not seen the node come back.
async fn may_be_running_roll_command(source: &Source, node: &str) -> Result<bool, Error> {
    let node = source.get::<PartialObjectMeta>(&Kind::NODE, "", node).await?.ok().flatten();
    let record = node.as_ref().and_then(|node| node.metadata.annotations.get(OF_ROLL));
    let record: Value = serde_json::from_str(record.unwrap_or_default()).unwrap_or_default();
    Ok(matches!(record["phase"].as_str(), Some("running" | "waiting")))
}

fn kept_for_roll(node: &Str) -> Finding {
    let message = "It stays cordoned, as a roll's command may be running on it or rebooting it.";
    Finding::new(ids::UNFINISHED_ROLL, Severity::Error, message)
        .on(ObjectRef::of(&Kind::NODE, "", node))
        .hint("The roll uncordons it once it is back. To abandon the roll:")
        .command(Command::safeops(["roll", node, "--undo"]))
}

fn kept_out_of_service(node: &Str) -> Finding {
    let message = "It keeps its cordon and its out-of-service taint, as it is not Ready yet.";
    Finding::new(ids::OUT_OF_SERVICE, Severity::Error, message)
        .on(ObjectRef::of(&Kind::NODE, "", node))
        .hint("Start its machine and run this again, or delete the Node.")
}

/// The places that these pods have in the status of their PDBs.
async fn reserved_places(client: &Client, pods: &[Pod]) -> Vec<ReservedPlace> {
    let namespaces: BTreeSet<&Str> = pods.iter().map(|pod| &pod.namespace).collect();
    let mut reserved = Vec::new();
    for namespace in namespaces {
        // A caller who may not list a namespace's PDBs has reserved no place there.
        let pdbs = reservation::list_pdbs(client, &ListOptions::namespace(namespace)).await;
        for pdb in pdbs.unwrap_or_default() {
            for pod in pods.iter().filter(|pod| pdb.covers(pod) && pdb.lists_as_disrupted(pod)) {
                reserved.push(ReservedPlace { pod: pod.clone(), pdb: pdb.metadata.name.clone() });
            }
        }
    }
    reserved
}

impl Leftovers {
    async fn read_all(
        source: &Source,
        client: &Client,
        options: &Options,
    ) -> Result<Vec<Self>, Error> {
        let nodes = gather::targets(source, &options.targets).await?;
        try_join_all(nodes.iter().map(|node| Self::read(source, client, node))).await
    }

    async fn read(source: &Source, client: &Client, node: &Str) -> Result<Self, Error> {
        let state = cordon::read(client, node).await?.unwrap_or_default();
        let on_node =
            ListOptions { fields: Some(format!("spec.nodeName={node}")), ..ListOptions::all() };
        let pods = gather::pods(source, &on_node, &RefCell::default()).await?;
        let mut detached = Vec::new();
        for pod in pods.all() {
            if Detached::on(pod)?.is_some() && pod.deletion.is_none() {
                detached.push(pod.clone());
            }
        }
        let mut proxy_sync_period = Duration::ZERO;
        if !detached.is_empty() {
            let period = gather::kube_proxy::sync_period(source, pods.all()).await;
            proxy_sync_period = period.map_err(gather::Error::from)?;
        }
        let mut reserved = Vec::new();
        if state.record.is_some() {
            reserved = reserved_places(client, pods.all()).await;
        }
        Ok(Self { node: node.clone(), state, detached, reserved, proxy_sync_period })
    }

    /// The report's entry for a node that the undo leaves alone.
    fn unchanged(&self) -> UndoneNode {
        UndoneNode { name: self.node.clone(), cordoned: self.state.cordoned, restored: Vec::new() }
    }
}

impl<O: Observer> Undo<'_, O> {
    fn is_dry_run(&self) -> bool {
        self.options.dry_run != DryRun::None
    }

    async fn undo_node(&mut self, leftovers: &Leftovers) -> UndoneNode {
        if leftovers.state.must_keep_taint() {
            self.findings.push(kept_out_of_service(&leftovers.node));
            return leftovers.unchanged();
        }
        let restored = self.restore_pods(leftovers).await;
        let has_uncordoned = self.uncordon(leftovers).await;
        let cordoned = leftovers.state.cordoned && !has_uncordoned;
        UndoneNode { name: leftovers.node.clone(), cordoned, restored }
    }

    /// Gives the pods' places in PDBs back, and rolls their surges back. Returns the pods that were
    /// restored, as `NS/NAME`.
    async fn restore_pods(&mut self, leftovers: &Leftovers) -> Vec<String> {
        let mut restored = Vec::new();
        if self.is_dry_run() {
            for pod in &leftovers.detached {
                self.observer.event(&Event::Restored(pod.name.clone()));
                restored.push(pod.key());
            }
            return restored;
        }
        reservation::release_all(self.client, &leftovers.reserved).await;
        let settle = self.options.settle(leftovers.proxy_sync_period);
        let results =
            restore_all(self.client, &leftovers.detached, settle, WRITE_TIMEOUT, self.observer)
                .await;
        for (pod, result) in results {
            match result {
                Ok(true) => restored.push(pod.key()),
                Ok(false) => {}
                Err(error) => self.findings.push(not_put_back(pod.object(), &error)),
            }
        }
        restored
    }

    /// Removes the node's record, and its cordon and taint if they are ours. Returns whether a cordon
    /// was removed.
    async fn uncordon(&mut self, leftovers: &Leftovers) -> bool {
        let node = &leftovers.node;
        let lifted = if self.is_dry_run() {
            Ok(Some(leftovers.state.clone()))
        } else {
            cordon::lift(self.client, node, WRITE_TIMEOUT).await
        };
        let before = match lifted {
            Ok(before) => before.unwrap_or_default(),
            Err(error) => {
                self.findings.push(not_put_back(ObjectRef::of(&Kind::NODE, "", node), &error));
                return false;
            }
        };
        if before.has_our_taint && !before.must_keep_taint() {
            self.observer.event(&Event::Untainted(node.clone()));
        }
        let has_uncordoned = before.is_ours() && !before.must_keep_taint();
        let event = if has_uncordoned {
            Event::Uncordoned(node.clone())
        } else if leftovers.state.cordoned {
            Event::StaysCordoned(node.clone())
        } else {
            Event::NotCordoned(node.clone())
        };
        self.observer.event(&event);
        has_uncordoned
    }
}

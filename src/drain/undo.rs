//! `--undo`: takes back what drains left on nodes and pods.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::error::Error;
use super::events::{Event, Observer};
use super::findings::{not_put_back, unfinished_roll};
use super::ids;
use super::options::{DryRun, Options};
use super::snapshot::record::{Detached, OF_ROLL};
use super::snapshot::{Pod, gather};
use super::view::COMMAND;
use super::writes::restore::restore_all;
use super::writes::{cordon, reservation};
use crate::cluster::{Client, Source};
use crate::k8s::{Kind, ListOptions, ObjectRef, PartialObjectMeta, Str};
use crate::report::{Command, Finding, PlainDetail, Report, Severity};

const PATIENCE: Duration = Duration::from_secs(30);

/// What stands on one node.
struct UndoPlan {
    node: Str,
    state: cordon::State,
    detached: Vec<Pod>,
    /// The pods that a PDB lists as disrupted although they stay, each with the name of that PDB.
    reserved: Vec<(Pod, Str)>,
    proxy_sync_period: Duration,
}

/// Nothing is written unless the records on all the nodes can be read.
pub async fn undo(
    source: &Source,
    client: &Client,
    options: &Options,
    observer: &mut impl Observer,
) -> Result<Report, Error> {
    let plans = UndoPlan::read_all(source, client, options).await?;
    let mut report = Report::new(COMMAND, "Undone.", "Not everything was undone.");
    let mut states = Vec::new();
    for plan in &plans {
        if plan.state.cordoned && is_in_maintenance(source, &plan.node).await? {
            report.findings.push(kept_for_roll(&plan.node));
            states.push(json!({"name": plan.node, "cordoned": true, "restored": []}));
            continue;
        }
        states.push(plan.carry_out(client, options, observer, &mut report.findings).await);
    }
    report.unfinished = !report.findings.is_empty();
    let held = plans.iter().filter(|it| it.state.is_in_roll).map(|it| &it.node);
    report.findings.extend(unfinished_roll(&Vec::from_iter(held)));
    let mut detail = PlainDetail::default();
    detail.json.extend([("pods".into(), json!([])), ("nodes".into(), states.into())]);
    Ok(report.with_detail(detail))
}

/// [`undo`], by the roll that holds the nodes. Returns what could not be undone.
pub async fn undo_for_roll(
    source: &Source,
    client: &Client,
    options: &Options,
    observer: &mut impl Observer,
) -> Result<Vec<Finding>, Error> {
    let mut findings = Vec::new();
    for plan in UndoPlan::read_all(source, client, options).await? {
        plan.carry_out(client, options, observer, &mut findings).await;
    }
    Ok(findings)
}

/// Whether a roll has started its command on the node, and has not seen the node come back.
async fn is_in_maintenance(source: &Source, node: &str) -> Result<bool, Error> {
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

/// Rolls back the surges on a node that is to stay cordoned. Returns what could not be.
pub async fn restore_pods(
    source: &Source,
    client: &Client,
    node: &Str,
    options: &Options,
    observer: &mut impl Observer,
) -> Result<Vec<Finding>, Error> {
    let mut findings = Vec::new();
    let plan = UndoPlan::read(source, client, node).await?;
    plan.restore(client, options, observer, &mut findings).await;
    if options.dry_run == DryRun::None {
        cordon::tidy(client, node, PATIENCE).await?;
    }
    Ok(findings)
}

/// A caller who may not list a namespace's PDBs has reserved no place there.
async fn with_reserved_place(client: &Client, pods: &[Pod]) -> Vec<(Pod, Str)> {
    let namespaces: BTreeSet<&Str> = pods.iter().map(|pod| &pod.namespace).collect();
    let mut reserved = Vec::new();
    for namespace in namespaces {
        let pdbs = reservation::pdbs(client, &ListOptions::namespace(namespace)).await;
        for pdb in pdbs.iter().flatten() {
            let listed = pods.iter().filter(|pod| pdb.covers(pod) && pdb.lists_as_disrupted(pod));
            reserved.extend(listed.map(|pod| (pod.clone(), pdb.metadata.name.clone())));
        }
    }
    reserved
}

impl UndoPlan {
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
            reserved = with_reserved_place(client, pods.all()).await;
        }
        Ok(Self { node: node.clone(), state, detached, reserved, proxy_sync_period })
    }

    /// Returns the pods that were restored, as `NS/NAME`.
    async fn restore(
        &self,
        client: &Client,
        options: &Options,
        observer: &mut impl Observer,
        findings: &mut Vec<Finding>,
    ) -> Vec<String> {
        let mut restored = Vec::new();
        let results = if options.dry_run == DryRun::None {
            for (pod, pdb) in &self.reserved {
                // A place that cannot be given back expires within two minutes.
                let _ = reservation::release(client, pod, pdb).await;
            }
            let settle = options.settle(self.proxy_sync_period);
            restore_all(client, &self.detached, settle, PATIENCE, observer).await
        } else {
            self.detached.iter().for_each(|pod| observer.event(&Event::Restored(pod.name.clone())));
            self.detached.iter().map(|pod| (pod, Ok(true))).collect()
        };
        for (pod, result) in results {
            match result {
                Ok(true) => restored.push(pod.key()),
                Ok(false) => {}
                Err(error) => findings.push(not_put_back(pod.object(), &error)),
            }
        }
        restored
    }

    /// Returns the node's entry in the JSON report.
    async fn carry_out(
        &self,
        client: &Client,
        options: &Options,
        observer: &mut impl Observer,
        findings: &mut Vec<Finding>,
    ) -> Value {
        let writes = options.dry_run == DryRun::None;
        if self.state.must_keep_taint() {
            let message =
                "It keeps its cordon and its out-of-service taint, as it is not Ready yet.";
            let finding = Finding::new(ids::OUT_OF_SERVICE, Severity::Error, message)
                .on(ObjectRef::of(&Kind::NODE, "", &self.node));
            findings
                .push(finding.hint("Start its machine and run this again, or delete the Node."));
            return json!({"name": self.node, "cordoned": self.state.cordoned, "restored": []});
        }
        let restored = self.restore(client, options, observer, findings).await;
        let before = if writes {
            cordon::lift(client, &self.node, PATIENCE).await
        } else {
            Ok(Some(self.state.clone()))
        };
        if matches!(&before, Ok(Some(it)) if it.has_our_taint && it.is_ready) {
            observer.event(&Event::Untainted(self.node.clone()));
        }
        let lifted = before.map(|before| {
            before.is_some_and(|before| before.is_ours() && !before.must_keep_taint())
        });
        let cordoned = self.state.cordoned && !matches!(lifted, Ok(true));
        let node = self.node.clone();
        match lifted {
            Ok(true) => observer.event(&Event::Uncordoned(node)),
            Ok(false) if cordoned => observer.event(&Event::StaysCordoned(node)),
            Ok(false) => observer.event(&Event::NotCordoned(node)),
            Err(error) => {
                findings.push(not_put_back(ObjectRef::of(&Kind::NODE, "", &node), &error))
            }
        }
        json!({"name": self.node, "cordoned": cordoned, "restored": restored})
    }
}

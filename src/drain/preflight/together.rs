//! Whether nodes can be out of service at once: the checks must find nothing more for them together
//! than for each alone.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::permissions::{self, Steps};
use super::{Preflight, server_dry_run};
use crate::drain::error::Error;
use crate::drain::options::DryRun;
use crate::drain::plan::{Plan, Planner};
use crate::drain::view::all_nodes::AllNodes;
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Finding, Severity};

/// A finding's id and its object. Pods are left out, as findings on several are joined.
type Cause = (&'static str, Option<ObjectRef>);

/// What a drain of some nodes would cost.
#[derive(Clone, Debug, Default)]
pub struct Disruption {
    pub is_blocked: bool,
    /// The workloads and PDBs that have a ready pod there.
    pub touched: BTreeSet<ObjectRef>,
    /// For each of those, how many ready pods nothing replaces, if any.
    lost: FxHashMap<ObjectRef, usize>,
    findings: FxHashMap<Cause, Severity>,
}

/// The drains of a pool's nodes, one at a time.
pub struct EachAlone {
    /// Those on the caller's rights. They hold for every node.
    pub rights: Vec<Finding>,
    pub findings: Vec<Finding>,
    /// In the order of the nodes.
    pub disruptions: Vec<Disruption>,
}

impl Disruption {
    fn of<'a>(planner: &Planner<'a>, plan: &Plan<'a>, findings: &[Finding]) -> Self {
        let is_blocked = findings.iter().any(|it| planner.options.policy.fails(it));
        let mut disruption = Self { is_blocked, ..Self::default() };
        for workload in &plan.workloads {
            for it in workload.pods.iter().filter(|it| it.pod.is_ready()) {
                let pdbs = planner.pdbs.covering(it.pod).into_iter().map(|pdb| {
                    ObjectRef::of(&Kind::PDB, &pdb.metadata.namespace, &pdb.metadata.name)
                });
                for object in pdbs.chain([workload.workload_ref.object()]) {
                    if !it.is_replaced() {
                        *disruption.lost.entry(object.clone()).or_default() += 1;
                    }
                    disruption.touched.insert(object);
                }
            }
        }
        for finding in findings.iter().filter(|it| it.severity != Severity::Info) {
            let object = finding.object.clone().filter(|it| it.kind != Kind::POD.name);
            disruption.note((finding.id.name, object), finding.severity);
        }
        disruption
    }

    fn note(&mut self, cause: Cause, severity: Severity) {
        let worst = self.findings.entry(cause).or_insert(severity);
        *worst = severity.min(*worst);
    }

    pub fn loses_pods(&self) -> bool {
        !self.lost.is_empty()
    }

    /// Whether this drain of several nodes costs no more than their drains `alone`.
    pub fn adds_nothing_to(&self, alone: &[&Self]) -> bool {
        let (mut known, mut nodes) = (Self::default(), FxHashMap::<_, usize>::default());
        for it in alone {
            it.findings.iter().for_each(|(cause, severity)| known.note(cause.clone(), *severity));
            known.lost.extend(it.lost.clone());
            for object in it.touched.iter().filter(|it| self.lost.contains_key(it)) {
                *nodes.entry(object).or_default() += 1;
            }
        }
        let is_known =
            |(cause, severity)| known.findings.get(cause).is_some_and(|it| it <= severity);
        // A pod that nothing replaces keeps its place in its PDB, so no other node may need one.
        let is_lost_alone =
            |(object, lost)| nodes.get(object) == Some(&1) && known.lost.get(object) >= Some(lost);
        self.findings.iter().all(is_known) && self.lost.iter().all(is_lost_alone)
    }
}

impl Preflight<'_> {
    pub async fn disruption(&mut self, nodes: &[Str]) -> Result<Disruption, Error> {
        let (plan, checked) = self.plan_and_check(nodes).await?;
        Ok(Disruption::of(&self.planner, &plan, &checked.findings))
    }

    /// Each node in a drain of its own, by this caller.
    pub async fn each_alone(&mut self, nodes: &[Str]) -> Result<EachAlone, Error> {
        let (mut all, mut evictions) = (AllNodes::default(), server_dry_run::EachNode::default());
        let (mut steps, mut disruptions) = (Steps::patching_nodes(), Vec::new());
        let server = self.source.server.as_ref();
        for node in nodes.chunks(1) {
            let (plan, mut checked) = self.plan_and_check(node).await?;
            if let Some(client) = server {
                steps.add(&self.planner, &plan, &self.dry_runs);
                checked.findings.extend(evictions.check(client, &self.planner, &plan).await);
                if self.planner.options.dry_run == DryRun::Server {
                    checked.findings.extend(server_dry_run::cordons(client, &plan).await);
                }
            }
            disruptions.push(Disruption::of(&self.planner, &plan, &checked.findings));
            all.add(&self.planner, &plan, checked);
        }
        let mut rights = Vec::new();
        if let Some(client) = server {
            rights = permissions::check(client, &steps).await?;
            rights.extend(self.optional_rights.note(client).await?);
        }
        Ok(EachAlone { rights, findings: all.report().findings, disruptions })
    }
}

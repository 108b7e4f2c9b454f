//! What a roll asks of the drain: what each node costs alone, and whether several can be out of
//! service at once. They can if the checks find nothing more for them together than for each alone.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Preflight;
use super::each_node::NodeCheck;
use super::permissions::{self, Steps};
use crate::drain::error::Error;
use crate::drain::plan::{Plan, Planner};
use crate::drain::view::node_findings::NodeFindings;
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Finding, Severity};

/// What a drain of some nodes would cost.
#[derive(Clone, Debug, Default)]
pub struct Disruption {
    /// Whether a finding would stop the drain.
    pub is_blocked: bool,
    /// The workloads and PodDisruptionBudgets that have a ready pod on the nodes.
    pub touched: BTreeSet<ObjectRef>,
    /// For each of those that loses ready pods that nothing replaces, how many.
    lost_pods: FxHashMap<ObjectRef, usize>,
    /// The worst severity of each finding that is not a note.
    findings: FxHashMap<FindingKey, Severity>,
}

/// What makes two findings of different drains the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct FindingKey {
    id: &'static str,
    /// `None` also for a pod, since a finding on several pods names none as its object.
    object: Option<ObjectRef>,
}

/// The drains of a pool's nodes, one at a time.
pub struct EachAlone {
    /// The findings on the caller's rights, which hold for every node.
    pub rights: Vec<Finding>,
    pub findings: Vec<Finding>,
    /// One for each node, in their order.
    pub disruptions: Vec<Disruption>,
}

impl Disruption {
    fn new<'a>(planner: &Planner<'a>, plan: &Plan<'a>, findings: &[Finding]) -> Self {
        let is_blocked = findings.iter().any(|finding| planner.options.policy.fails(finding));
        let mut disruption = Self { is_blocked, ..Self::default() };
        for workload in &plan.workloads {
            for pod_plan in workload.pods.iter().filter(|pod_plan| pod_plan.pod.is_ready()) {
                let pdbs = planner.pdbs.covering(pod_plan.pod).into_iter().map(|pdb| pdb.object());
                for object in pdbs.chain([workload.workload_ref.object()]) {
                    if !pod_plan.is_replaced() {
                        *disruption.lost_pods.entry(object.clone()).or_default() += 1;
                    }
                    disruption.touched.insert(object);
                }
            }
        }
        for finding in findings.iter().filter(|finding| finding.severity != Severity::Info) {
            let object = finding.object.clone().filter(|object| object.kind != Kind::POD.name);
            let key = FindingKey { id: finding.id.name, object };
            let worst = disruption.findings.entry(key).or_insert(finding.severity);
            *worst = finding.severity.min(*worst);
        }
        disruption
    }

    /// Whether a ready pod is evicted that nothing replaces.
    pub fn loses_pods(&self) -> bool {
        !self.lost_pods.is_empty()
    }

    /// Whether this drain of several nodes costs no more than their drains `alone`.
    pub fn adds_nothing_to(&self, alone: &[&Self]) -> bool {
        let has_no_new_finding = self.findings.iter().all(|(key, severity)| {
            alone.iter().any(|node| node.findings.get(key).is_some_and(|known| known <= severity))
        });
        // A pod that nothing replaces lowers its PDB's `disruptionsAllowed` permanently. So its workload and
        // its PDB must have pods on only one of the nodes, and lose no more than they would there.
        let has_no_new_loss = self.lost_pods.iter().all(|(object, lost)| {
            let mut touching = alone.iter().filter(|node| node.touched.contains(object));
            match (touching.next(), touching.next()) {
                (Some(only), None) => only.lost_pods.get(object) >= Some(lost),
                _ => false,
            }
        });
        has_no_new_finding && has_no_new_loss
    }
}

impl<'a> Preflight<'a> {
    /// What one drain of these nodes would cost.
    pub async fn disruption(&mut self, nodes: &[Str]) -> Result<Disruption, Error> {
        let (plan, checked) = self.plan_and_check(nodes).await?;
        Ok(Disruption::new(&self.planner, &plan, &checked.findings))
    }

    /// Each node in a drain of its own, by this caller.
    pub async fn each_alone(&mut self, nodes: &[Str]) -> Result<EachAlone, Error> {
        let mut findings = NodeFindings::default();
        let mut steps = Steps::patching_nodes();
        let mut disruptions = Vec::new();
        let has_server = self.server.is_some();
        let mut take =
            |NodeCheck { planner, dry_runs, plan, mut checked, .. }: NodeCheck<'_, 'a>| {
                checked.report_unchecked();
                if has_server {
                    steps.add_plan(planner, &plan, dry_runs);
                }
                disruptions.push(Disruption::new(planner, &plan, &checked.findings));
                findings.add_faults(planner, &plan, checked.findings);
            };
        self.check_each_node(nodes, &mut take).await?;

        let mut rights = Vec::new();
        if let Some(client) = self.server {
            let policy = &self.planner.options.policy;
            rights = permissions::check(client, &steps, policy).await?;
            rights.extend(self.optional_rights.note(client, policy).await?);
        }
        Ok(EachAlone { rights, findings: findings.finish(), disruptions })
    }
}

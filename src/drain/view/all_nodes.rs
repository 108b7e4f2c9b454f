//! The report of `drain --all`: which nodes could be drained today, and what blocks the rest.

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use serde_json::{Map, Value};

use super::COMMAND;
use super::action::{Action, PodAction, pod_actions, pod_json};
use super::node_findings::NodeFindings;
use crate::drain::checks::Checked;
use crate::drain::plan::{Plan, Planner};
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Block, Cell, Detail, Drainability, Layout, NodeVerdict, Report, Table, Tone};
use crate::words;

/// Collects the checks of many nodes, one at a time, into one report.
#[derive(Default)]
pub(crate) struct AllNodes {
    rows: Vec<NodeRow>,
    findings: NodeFindings,
    /// Each reason for a pod's action once, so that the replicas of a workload share its text.
    reasons: FxHashSet<Str>,
}

/// The report's table of nodes, and its JSON keys `nodes` and `pods`.
#[derive(Debug)]
struct NodeTable(Vec<NodeRow>);

/// What is kept of one node's plan.
#[derive(Debug)]
struct NodeRow {
    verdict: NodeVerdict,
    pods: Box<[PodRow]>,
}

/// What the drain of its node would do to one pod.
#[derive(Debug)]
struct PodRow {
    namespace: Str,
    name: Str,
    action: Action,
    reason: Str,
}

impl AllNodes {
    /// Adds the plan for one node, and the findings on it.
    pub(crate) fn add<'a>(
        &mut self,
        node: &Str,
        planner: &Planner<'a>,
        plan: &Plan<'a>,
        checked: Checked,
    ) {
        let verdict = NodeVerdict::new(node.clone(), &checked.findings, &planner.options.policy);
        let pods = pod_actions(planner, plan, &checked).into_iter().map(|pod| self.pod_row(pod));
        let pods = pods.collect();
        self.rows.push(NodeRow { verdict, pods });
        self.findings.add_faults(planner, plan, checked.findings);
    }

    fn pod_row(&mut self, PodAction { pod, action, reason }: PodAction<'_>) -> PodRow {
        let reason = self.reasons.get(&reason).cloned().unwrap_or(reason);
        self.reasons.insert(reason.clone());
        PodRow { namespace: pod.namespace.clone(), name: pod.name.clone(), action, reason }
    }

    pub(crate) fn report(self) -> Report {
        let nodes: Vec<NodeVerdict> = self.rows.iter().map(|row| row.verdict.clone()).collect();
        let total = words::count(nodes.len(), "node");
        let blocked = nodes.iter().filter(|node| node.is_blocked()).count();
        let ok = format!("Each of {total} can be drained alone.");
        let failed = format!("{blocked} of {total} cannot be drained safely.");
        let report = Report {
            findings: self.findings.finish(),
            subjects: nodes.iter().map(|node| ObjectRef::of(&Kind::NODE, "", &node.name)).collect(),
            nodes,
            layout: Layout::ByCause,
            ..Report::new(COMMAND, ok, failed)
        };
        report.with_detail(NodeTable(self.rows))
    }
}

impl Detail for NodeTable {
    fn body(&self) -> Cow<'_, [Block]> {
        let mut table = Table::new(["NODE", "PODS", "DRAIN", "WHY"]);
        for NodeRow { verdict, pods } in &self.0 {
            let leaving = pods.iter().filter(|pod| pod.action != Action::Skip).count();
            let why: Vec<&str> = verdict.why.iter().copied().collect();
            table.rows.push(vec![
                Tone::Plain.cell(verdict.name.as_str()),
                Tone::Plain.cell(leaving.to_string()),
                drainability_cell(verdict.drainability),
                Tone::Plain.cell(why.join(", ")),
            ]);
        }
        vec![Block::Table(table)].into()
    }

    fn json(&self) -> Cow<'_, Map<String, Value>> {
        let mut pods = Vec::new();
        for row in &self.0 {
            for PodRow { namespace, name, action, reason } in &row.pods {
                pods.push(pod_json(namespace, name, &row.verdict.name, *action, reason));
            }
        }
        let mut json = Map::new();
        json.insert("pods".into(), pods.into());
        json.insert("nodes".into(), self.0.iter().map(|row| row.verdict.json()).collect());
        Cow::Owned(json)
    }
}

fn drainability_cell(drainability: Drainability) -> Cell {
    match drainability {
        Drainability::Blocked => Tone::Bad.cell("blocked"),
        Drainability::WithWarnings => Tone::Caution.cell("with warnings"),
        Drainability::PartlyChecked => Tone::Caution.cell("partly checked"),
        Drainability::Yes => Tone::Good.cell("yes"),
    }
}

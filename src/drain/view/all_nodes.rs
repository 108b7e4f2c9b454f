//! `--all`: which nodes could be drained today, and what blocks the rest.

use std::borrow::Cow;

use rustc_hash::FxHashSet;
use serde_json::{Map, Value};

use super::COMMAND;
use super::action::{Action, pod_actions, pod_json};
use super::node_findings::NodeFindings;
use crate::drain::checks::Checked;
use crate::drain::plan::{Plan, Planner};
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{
    Block, Detail, Drainability, Layout, NodeVerdict, Report, Severity, Table, Tone,
};
use crate::words;

#[derive(Default)]
pub struct AllNodes {
    nodes: NodeRows,
    findings: NodeFindings,
    /// The replicas of a workload share their reason.
    reasons: FxHashSet<Str>,
}

#[derive(Debug, Default)]
struct NodeRows(Vec<NodeRow>);

#[derive(Debug)]
struct NodeRow {
    verdict: NodeVerdict,
    /// Each pod's namespace, name, action and reason.
    pods: Box<[(Str, Str, Action, Str)]>,
}

impl AllNodes {
    /// Takes the plan for one node.
    pub fn add<'a>(&mut self, planner: &Planner<'a>, plan: &Plan<'a>, checked: Checked) {
        let Some(node) = plan.nodes.first().map(|node| &node.metadata.name) else { return };
        let verdict = NodeVerdict::new(node.clone(), &checked.findings, &planner.options.policy);
        let pods = pod_actions(planner, plan, &checked).into_iter().map(|it| {
            let reason = self.reasons.get(&it.reason).cloned().unwrap_or(it.reason);
            self.reasons.insert(reason.clone());
            (it.pod.namespace.clone(), it.pod.name.clone(), it.action, reason)
        });
        self.nodes.0.push(NodeRow { verdict, pods: pods.collect() });
        for finding in checked.findings.into_iter().filter(|it| it.severity != Severity::Info) {
            self.findings.add(planner, plan, finding);
        }
    }

    pub fn report(self) -> Report {
        let total = words::count(self.nodes.0.len(), "node");
        let blocked = self.nodes.0.iter().filter(|it| it.verdict.is_blocked()).count();
        let ok = format!("Each of {total} can be drained alone.");
        let report = Report {
            findings: self.findings.finish(),
            subjects: self
                .nodes
                .0
                .iter()
                .map(|it| ObjectRef::of(&Kind::NODE, "", &it.verdict.name))
                .collect(),
            nodes: self.nodes.0.iter().map(|row| row.verdict.clone()).collect(),
            layout: Layout::ByCause,
            ..Report::new(COMMAND, ok, format!("{blocked} of {total} cannot be drained safely."))
        };
        report.with_detail(self.nodes)
    }
}

impl Detail for NodeRows {
    fn body(&self) -> Cow<'_, [Block]> {
        let mut table = Table::new(["NODE", "PODS", "DRAIN", "WHY"]);
        for node in &self.0 {
            let leaving = node.pods.iter().filter(|(.., action, _)| *action != Action::Skip);
            table.rows.push(vec![
                Tone::Plain.cell(node.verdict.name.as_str()),
                Tone::Plain.cell(leaving.count().to_string()),
                match node.verdict.drainability {
                    Drainability::Blocked => Tone::Bad.cell("blocked"),
                    Drainability::WithWarnings => Tone::Caution.cell("with warnings"),
                    Drainability::PartlyChecked => Tone::Caution.cell("partly checked"),
                    Drainability::Yes => Tone::Good.cell("yes"),
                },
                Tone::Plain.cell(Vec::from_iter(node.verdict.why.iter().copied()).join(", ")),
            ]);
        }
        vec![Block::Table(table)].into()
    }

    fn json(&self) -> Cow<'_, Map<String, Value>> {
        let pods = self.0.iter().flat_map(|node| {
            (node.pods.iter()).map(|(namespace, name, action, reason)| {
                pod_json(namespace, name, &node.verdict.name, *action, reason)
            })
        });
        let nodes = self.0.iter().map(|node| node.verdict.json());
        Cow::Owned(Map::from_iter([
            ("pods".into(), pods.collect()),
            ("nodes".into(), nodes.collect()),
        ]))
    }
}

//! A checked plan: the verdict, then each workload and what happens to it.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::action::{Action, PodAction, pod_actions, pod_json};
use super::{COMMAND, missing_flags};
use crate::drain::checks::Checked;
use crate::drain::events::Event;
use crate::drain::options::{Cordoning, Options};
use crate::drain::plan::{Plan, Planner, WorkloadPlan};
use crate::drain::policy::Decision;
use crate::drain::policy::filters::FilterResult;
use crate::drain::snapshot::{Node, WorkloadRef};
use crate::k8s::{Str, duration};
use crate::report::{Block, Finding, PlainDetail, Report, Table, Tone};
use crate::words;

pub fn report<'a>(planner: &Planner<'a>, plan: &Plan<'a>, checked: Checked) -> Report {
    let nodes = words::list(plan.nodes.iter().map(|node| &node.metadata.name));
    let (ok, failed) =
        (format!("{nodes} can be drained."), format!("{nodes} cannot be drained safely."));
    let actions = pod_actions(planner, plan, &checked);
    let pods = actions
        .iter()
        .map(|it| pod_json(&it.pod.namespace, &it.pod.name, &it.pod.node, it.action, &it.reason));
    let mut detail = PlainDetail::default();
    detail.body.extend(workloads(planner, plan, &actions).map(Block::Table));
    detail.body.extend(staying(&actions).map(Block::Paragraph));
    detail.body.extend(slow_proxy(planner, plan).map(Block::Paragraph));
    detail.json.insert("pods".into(), pods.collect());
    detail.json.insert("workloads".into(), plan.workloads.iter().map(workload_json).collect());
    let nodes = plan.nodes.iter().map(|node| node.object());
    let subjects = nodes.chain(plan.workloads.iter().map(|it| it.workload_ref.object())).collect();
    let epilogue = Vec::from_iter(missing_flags::advice(&checked.findings, planner.options));
    Report { findings: checked.findings, subjects, epilogue, ..Report::new(COMMAND, ok, failed) }
        .with_detail(detail)
}

/// For a caller who cannot read the nodes or their pods.
pub fn no_plan(findings: Vec<Finding>) -> Report {
    let verdict = "The drain cannot start.";
    let report = Report { findings, unfinished: true, ..Report::new(COMMAND, verdict, verdict) };
    let mut detail = PlainDetail::default();
    detail.json.insert("pods".into(), json!([]));
    report.with_detail(detail)
}

/// What the drain would tell as it goes, in the order that the policy takes.
pub fn events(plan: &Plan<'_>, options: &Options) -> Vec<Event> {
    let cordon = |node: &&Node| {
        let event = if node.spec.unschedulable { Event::AlreadyCordoned } else { Event::Cordoned };
        let name = &node.metadata.name;
        [event(name.clone())]
            .into_iter()
            .chain(options.out_of_service.then(|| Event::Tainted(name.clone())))
    };
    let finishing = plan.pods.iter().filter(|(_, filter)| *filter == FilterResult::Wait);
    let finishing = finishing.map(|(pod, _)| (*pod, Decision::Evict));
    let mut by_node: FxHashMap<&Str, Vec<Event>> = FxHashMap::default();
    for (pod, step) in plan.simulation.steps.iter().copied().chain(finishing) {
        by_node.entry(&pod.node).or_default().extend(match step {
            Decision::Detach => Some(Event::Surging(pod.key())),
            Decision::Withdraw => Some(Event::Withdrawing(pod.key())),
            Decision::Evict => Some(Event::Evicting(pod.key())),
            Decision::Wait(_) | Decision::Blocked(_) => None,
        });
    }
    let all_first = options.cordoning == Cordoning::AllFirst;
    let mut events = Vec::from_iter(plan.nodes.iter().filter(|_| all_first).flat_map(cordon));
    for node in &plan.nodes {
        events.extend((!all_first).then(|| cordon(node)).into_iter().flatten());
        events.extend(by_node.remove(&node.metadata.name).unwrap_or_default());
        events.push(Event::Drained(node.metadata.name.clone()));
    }
    events
}

/// Says why the pods settle for longer than usual.
fn slow_proxy(planner: &Planner<'_>, plan: &Plan<'_>) -> Option<String> {
    let settle = planner.guards.settle;
    let is_longer = settle > planner.options.settle(Duration::ZERO);
    let settles = !plan.simulation.withdrawn().is_empty();
    (is_longer && settles).then(|| {
        let period = duration::format(planner.cluster.proxy_sync_period);
        format!(
            "Pods settle for {}, as kube-proxy waits {period} between syncs.",
            duration::format(settle)
        )
    })
}

fn workload_json(workload: &WorkloadPlan<'_>) -> Value {
    let it = &workload.workload_ref;
    json!({"kind": it.kind(), "namespace": it.namespace, "name": it.name, "ready": workload.ready, "fewestReady": workload.fewest_ready})
}

/// It fits 80 columns where no `NS/NAME` is longer than 30 characters.
fn workloads(planner: &Planner<'_>, plan: &Plan<'_>, actions: &[PodAction<'_>]) -> Option<Table> {
    let mut by_workload: BTreeMap<WorkloadRef, Vec<&PodAction<'_>>> = BTreeMap::new();
    for it in actions.iter().filter(|it| it.action != Action::Skip) {
        by_workload
            .entry(WorkloadRef::of(it.pod, &planner.cluster.workloads))
            .or_default()
            .push(it);
    }
    let mut table = Table::new(["WORKLOAD", "PODS", "READY", "MIN", "ACTION", "WHY"]);
    for (workload_ref, actions) in by_workload {
        let worst = actions.iter().max_by_key(|it| it.action)?;
        let planned =
            plan.workload(&workload_ref).filter(|_| workload_ref.replica_controller().is_some());
        let ready = planned.and_then(|it| Some(format!("{}/{}", it.ready, it.workload?.replicas)));
        let fewest = planned
            .filter(|_| worst.action != Action::Blocked)
            .map(|it| it.fewest_ready.to_string());
        let tone = match worst.action {
            Action::Blocked => Tone::Bad,
            Action::Wait => Tone::Caution,
            _ => Tone::Plain,
        };
        table.rows.push(vec![
            Tone::Plain.cell(workload_ref.key()),
            Tone::Plain.cell(actions.len().to_string()),
            Tone::Plain.cell(ready.unwrap_or("-".into())),
            Tone::Plain.cell(fewest.unwrap_or("-".into())),
            tone.cell(worst.action.name()),
            Tone::Dim.cell(worst.summary()),
        ]);
    }
    (!table.rows.is_empty()).then_some(table)
}

fn staying(actions: &[PodAction<'_>]) -> Option<String> {
    let mut reasons: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for it in actions.iter().filter(|it| it.action == Action::Skip) {
        reasons.entry(&it.reason).or_default().push(it.pod.key());
    }
    let lines: Vec<String> = (reasons.into_iter())
        .map(|(reason, pods)| format!("Left in place ({reason}): {}.", words::list(pods)))
        .collect();
    match actions {
        [] => Some("No pod runs there.".into()),
        _ => (!lines.is_empty()).then(|| lines.join("\n")),
    }
}

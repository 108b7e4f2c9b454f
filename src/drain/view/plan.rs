//! A checked plan as the user sees it: the verdict, each workload and what happens to it, and the
//! lines that a dry run prints.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A withdrawn pod is marked not ready, and then
//! settles: it runs on until the proxies have dropped it. A workload is awaited if the drain ends
//! only once its replacements are ready.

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
use crate::k8s::{ObjectRef, Str, duration};
use crate::report::{Block, Cell, Finding, PlainDetail, Report, Table, Tone};
use crate::words;

pub(crate) fn report<'a>(planner: &Planner<'a>, plan: &Plan<'a>, checked: Checked) -> Report {
    let actions = pod_actions(planner, plan, &checked);
    let mut detail = PlainDetail::default();
    detail.body.extend(workload_table(planner, plan, &actions).map(Block::Table));
    detail.body.extend(staying_pods(&actions).map(Block::Paragraph));
    detail.body.extend(longer_settle_time(planner, plan).map(Block::Paragraph));
    let pods = actions.iter().map(|PodAction { pod, action, reason }| {
        pod_json(&pod.namespace, &pod.name, &pod.node, *action, reason)
    });
    detail.json.insert("pods".into(), pods.collect());
    detail.json.insert("workloads".into(), plan.workloads.iter().map(workload_json).collect());

    let mut subjects: Vec<ObjectRef> = plan.nodes.iter().map(|node| node.object()).collect();
    subjects.extend(plan.workloads.iter().map(|workload| workload.workload_ref.object()));
    let nodes = words::list(plan.nodes.iter().map(|node| &node.metadata.name));
    let ok = format!("{nodes} can be drained.");
    let failed = format!("{nodes} cannot be drained safely.");
    let report = Report {
        epilogue: missing_flags::advice(&checked.findings, planner.options).into_iter().collect(),
        findings: checked.findings,
        subjects,
        ..Report::new(COMMAND, ok, failed)
    };
    report.with_detail(detail)
}

/// The report for a caller who cannot read the nodes or their pods.
pub(crate) fn no_plan(findings: Vec<Finding>) -> Report {
    let verdict = "The drain cannot start.";
    let report = Report { findings, unfinished: true, ..Report::new(COMMAND, verdict, verdict) };
    let mut detail = PlainDetail::default();
    detail.json.insert("pods".into(), json!([]));
    report.with_detail(detail)
}

/// What the drain would print as it goes, in the order that the policy takes.
pub(crate) fn events(plan: &Plan<'_>, options: &Options) -> Vec<Event> {
    let mut by_node: FxHashMap<&Str, Vec<Event>> = FxHashMap::default();
    for (pod, step) in &plan.simulation.steps {
        let event = match step {
            Decision::Detach => Event::Surging(pod.key()),
            Decision::Withdraw => Event::Withdrawing(pod.key()),
            Decision::Evict => Event::Evicting(pod.key()),
            Decision::Wait(_) | Decision::Blocked(_) => continue,
        };
        by_node.entry(&pod.node).or_default().push(event);
    }
    // The simulation leaves out the pods that are awaited. Each is evicted once it has finished.
    for (pod, _) in plan.pods.iter().filter(|(_, filter)| *filter == FilterResult::Wait) {
        by_node.entry(&pod.node).or_default().push(Event::Evicting(pod.key()));
    }
    let mut events = Vec::new();
    if options.cordoning == Cordoning::AllFirst {
        events.extend(plan.nodes.iter().flat_map(|node| cordon_events(node, options)));
    }
    for node in &plan.nodes {
        if options.cordoning == Cordoning::EachInTurn {
            events.extend(cordon_events(node, options));
        }
        events.extend(by_node.remove(&node.metadata.name).unwrap_or_default());
        events.push(Event::Drained(node.metadata.name.clone()));
    }
    events
}

fn cordon_events(node: &Node, options: &Options) -> Vec<Event> {
    let name = || node.metadata.name.clone();
    let cordon = if node.spec.unschedulable {
        Event::AlreadyCordoned(name())
    } else {
        Event::Cordoned(name())
    };
    if options.out_of_service { vec![cordon, Event::Tainted(name())] } else { vec![cordon] }
}

/// Says so if the plan's pods settle for longer than usual because kube-proxy syncs slowly.
fn longer_settle_time(planner: &Planner<'_>, plan: &Plan<'_>) -> Option<String> {
    let settle = planner.guards.settle;
    let usual = planner.options.settle(Duration::ZERO);
    if settle <= usual || plan.simulation.withdrawn().is_empty() {
        return None;
    }
    Some(format!(
        "Pods settle for {}, as kube-proxy waits {} between syncs.",
        duration::format(settle),
        duration::format(planner.cluster.proxy_sync_period)
    ))
}

/// An entry of the JSON report's `workloads`.
fn workload_json(workload: &WorkloadPlan<'_>) -> Value {
    json!({
        "kind": workload.workload_ref.kind(),
        "namespace": workload.workload_ref.namespace,
        "name": workload.workload_ref.name,
        "ready": workload.ready,
        "fewestReady": workload.fewest_ready,
    })
}

/// One row for each workload with a pod that is not left in place. The table fits 80 columns where no
/// `NS/NAME` is longer than 30 characters.
fn workload_table(
    planner: &Planner<'_>,
    plan: &Plan<'_>,
    actions: &[PodAction<'_>],
) -> Option<Table> {
    let mut by_workload: BTreeMap<WorkloadRef, Vec<&PodAction<'_>>> = BTreeMap::new();
    for pod_action in actions.iter().filter(|pod_action| pod_action.action != Action::Skip) {
        let workload = WorkloadRef::of(pod_action.pod, &planner.cluster.workloads);
        by_workload.entry(workload).or_default().push(pod_action);
    }
    let mut table = Table::new(["WORKLOAD", "PODS", "READY", "MIN", "ACTION", "WHY"]);
    for (workload, actions) in by_workload {
        table.rows.extend(workload_row(plan, &workload, &actions));
    }
    if table.rows.is_empty() { None } else { Some(table) }
}

/// Of the actions of the workload's pods, the row shows the one that most needs attention.
fn workload_row(
    plan: &Plan<'_>,
    workload: &WorkloadRef,
    actions: &[&PodAction<'_>],
) -> Option<Vec<Cell>> {
    let worst = actions.iter().max_by_key(|pod_action| pod_action.action)?;
    let mut ready = String::from("-");
    let mut fewest_ready = String::from("-");
    if workload.replica_controller().is_some()
        && let Some(planned) = plan.workload(workload)
    {
        if let Some(controller) = planned.controller {
            ready = format!("{}/{}", planned.ready, controller.replicas);
        }
        if worst.action != Action::Blocked {
            fewest_ready = planned.fewest_ready.to_string();
        }
    }
    let tone = match worst.action {
        Action::Blocked => Tone::Bad,
        Action::Wait => Tone::Caution,
        Action::Skip | Action::Evict | Action::Surge => Tone::Plain,
    };
    Some(vec![
        Tone::Plain.cell(workload.key()),
        Tone::Plain.cell(actions.len().to_string()),
        Tone::Plain.cell(ready),
        Tone::Plain.cell(fewest_ready),
        tone.cell(worst.action.name()),
        Tone::Dim.cell(worst.summary()),
    ])
}

/// One line for each reason why pods are left in place.
fn staying_pods(actions: &[PodAction<'_>]) -> Option<String> {
    if actions.is_empty() {
        return Some("No pod runs there.".into());
    }
    let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for skipped in actions.iter().filter(|pod_action| pod_action.action == Action::Skip) {
        by_reason.entry(&skipped.reason).or_default().push(skipped.pod.key());
    }
    let lines: Vec<String> = by_reason
        .into_iter()
        .map(|(reason, pods)| format!("Left in place ({reason}): {}.", words::list(pods)))
        .collect();
    if lines.is_empty() { None } else { Some(lines.join("\n")) }
}

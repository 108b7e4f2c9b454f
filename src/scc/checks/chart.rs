//! Findings on the SCCs and grants that a chart brings.

use std::collections::BTreeMap;

use serde_json::Value;

use super::context::{CheckContext, describe_fields, workload_finding};
use crate::k8s::{FieldPath, Kind, ObjectRef, Str};
use crate::report::{Change, Finding, Fix, Severity};
use crate::scc::admission::{Admission, Assessment};
use crate::scc::fixes::{least_fix, nearly_fitting_chart_sccs};
use crate::scc::ids;
use crate::scc::options::Preference;
use crate::scc::snapshot::{
    ChartObject, HOOK_DELETE_POLICY, HOOK_EVENTS, HOOK_WEIGHT, Scc, Snapshot, Workload,
};
use crate::words;

/// The events at which an object must exist for a pre-install hook, and for its later upgrades.
const EARLY_EVENTS: [&str; 2] = ["pre-install", "pre-upgrade"];

/// Warns of each of the chart's SCCs that every service account may use.
pub(crate) fn check_granted_to_all(snapshot: &Snapshot) -> Vec<Finding> {
    let Some(newest) = snapshot.platforms.last() else { return Vec::new() };
    let message = "Every service account of the cluster may use it, not only those that come with it. Any pod may then do what it allows, and it may take pods from the default SCCs.";
    let finding = |name: &Str| {
        Finding::new(ids::GRANTED_TO_ALL, Severity::Warning, message)
            .on(ObjectRef::of(&Kind::SCC, "", name))
            .hint(ids::GRANTED_TO_ALL.fix)
    };
    newest.chart_sccs_granted_to_all.iter().map(finding).collect()
}

/// Adds to a refusal a paragraph on each of the chart's SCCs that the account may use, or that
/// nearly admits the pods.
pub(crate) fn add_near_misses(mut refusal: Finding, assessment: &Assessment<'_>) -> Finding {
    let Some(newest) = assessment.admissions.last() else { return refusal };
    let workload = assessment.workload;
    let nearly_fitting = nearly_fitting_chart_sccs(newest, &workload.pod);
    let mut paragraphs = String::new();
    for scc in newest.platform.chart_sccs() {
        let may_use = newest.may_use(&scc.name);
        if !may_use && !nearly_fitting.iter().any(|chart| chart.scc.name == scc.name) {
            continue;
        }
        let lines = describe_fields(workload, &newest.validator(scc).refusals(&workload.pod));
        if !may_use {
            paragraphs += &describe_unusable_scc(scc, workload, &lines);
        } else if !refusal.message.contains(&lines) {
            paragraphs += &format!("\nThe input's SCC {} refuses:{lines}", scc.name);
        }
        refusal = refusal.related([scc.object_ref()]);
    }
    refusal.message += &paragraphs;
    refusal
}

/// A paragraph on an SCC that the workload's account may not use. `lines` are its refused fields.
fn describe_unusable_scc(scc: &Scc, workload: &Workload, lines: &str) -> String {
    let name = &scc.name;
    let mut problem = format!("service account {} may not use it", workload.pod.service_account());
    let grantees = words::list(scc.users.iter().chain(&scc.groups));
    if !grantees.is_empty() {
        problem += &format!(": it lists {grantees}");
    }
    if lines.is_empty() {
        format!("\nThe input's SCC {name} would admit them, but {problem}.")
    } else {
        format!("\nThe input's SCC {name} nearly fits, but {problem}. It also refuses:{lines}")
    }
}

/// Reports a refused workload that the chart's objects would admit, if Helm had them in place.
pub(crate) fn check_hook_order<'a>(
    context: &CheckContext<'a>,
    assessment: &Assessment<'a>,
) -> Option<Finding> {
    let snapshot = context.snapshot;
    let workload = assessment.workload;
    let hook = workload.blocking_hook();
    let mut late_objects: BTreeMap<ObjectRef, &ChartObject> = BTreeMap::new();
    let mut admitting_scc = None;
    // The snapshot's platforms have the whole chart, and the assessment's only what exists.
    for (platform, result) in snapshot.platforms.iter().zip(&assessment.results) {
        if !result.refuses() {
            continue;
        }
        let with_whole_chart = Admission::new(platform, assessment.namespace, workload);
        let scc = with_whole_chart.admit(&workload.pod).admitting_scc()?;
        for object in snapshot.chart.objects_granting(&scc.name, &workload.account()) {
            if object.is_absent_for(hook) {
                late_objects.insert(object.object_ref(), object);
            }
        }
        admitting_scc = Some(scc);
    }
    if late_objects.is_empty() {
        return None;
    }
    let absent = words::list(late_objects.keys());
    let cause = match hook {
        Some(hook) if hook.is_pre_install() => format!(
            "it is a pre-install hook, and Helm creates {absent} only after it. It gets no pod, and the first install times out"
        ),
        Some(hook) => format!(
            "it is a {} hook, and {absent} will not exist then. It gets no pod, and Helm times out",
            words::list(hook.events())
        ),
        None => format!(
            "Helm makes {absent} only as a hook, which an install does not leave in place. It gets no pod"
        ),
    };
    let message = format!("SCC {} would admit its pods, but {cause}.", admitting_scc?.name);
    let finding = workload_finding(workload, ids::HOOK_TOO_EARLY, Severity::Error, message)
        .related(late_objects.keys().cloned());

    if context.preference == Some(Preference::Workload) {
        let fix = least_fix(workload, &assessment.admissions, context.preference);
        let edits = fix.and_then(|fix| fix.edited.to_fix());
        return Some(finding.hint(ids::HOOK_TOO_EARLY.fix).fix(edits));
    }
    let hint = "Make each of those a hook of a lower weight. The resource policy keeps an upgrade from deleting one that was ordinary. Helm does not uninstall hooks.";
    let fixes = late_objects.values().map(|object| make_early_hook(object, workload, snapshot));
    Some(finding.hint(hint).fix(fixes))
}

/// A fix that makes an object a pre-install and pre-upgrade hook, and keeps any other events. Several
/// workloads may need one object, so its events and its weight suit all of them.
fn make_early_hook(object: &ChartObject, workload: &Workload, snapshot: &Snapshot) -> Fix {
    let hooks = || snapshot.workloads.judged.iter().filter_map(Workload::blocking_hook);
    let weight = hooks().map(|hook| hook.weight).min().unwrap_or(0).saturating_sub(1);
    let is_deleted_on_success = object.hook().is_some_and(|hook| hook.is_deleted_on_success);

    let mut further_events: Vec<String> =
        object.hook().into_iter().flat_map(|hook| hook.events()).collect();
    if is_deleted_on_success {
        further_events.extend(hooks().flat_map(|hook| hook.events()));
    }
    let mut events = EARLY_EVENTS.to_vec();
    for event in &further_events {
        if !events.contains(&event.as_str()) {
            events.push(event);
        }
    }
    let annotations = FieldPath::of("metadata.annotations");
    let mut change = Change::new(&object.kind, object.metadata())
        .set(annotations.key(HOOK_EVENTS), events.join(","))
        .set(annotations.key(HOOK_WEIGHT), weight.to_string())
        .set(annotations.key("helm.sh/resource-policy"), "keep");
    // An ordinary workload may make a pod at any time, so its grant must stay.
    if is_deleted_on_success && workload.blocking_hook().is_none() {
        change = change.set(annotations.key(HOOK_DELETE_POLICY), "before-hook-creation");
    }
    Fix::Change(change)
}

/// Makes all edits of one list of one SCC set the union of their values. An edit replaces the whole
/// list, so the additions for one workload would otherwise undo those for another.
pub(crate) fn merge_scc_list_edits(findings: &mut [Finding]) {
    let mut lists_by_field: BTreeMap<(Str, FieldPath), Vec<&mut Vec<Value>>> = BTreeMap::new();
    for fix in findings.iter_mut().flat_map(|finding| &mut finding.fixes) {
        let Fix::Change(change) = fix else { continue };
        if change.kind != Kind::SCC {
            continue;
        }
        for edit in &mut change.edits {
            if let Value::Array(list) = &mut edit.value {
                let field = (change.name.clone(), edit.path.clone());
                lists_by_field.entry(field).or_default().push(list);
            }
        }
    }
    for lists in lists_by_field.into_values() {
        let mut union = Vec::new();
        for item in lists.iter().flat_map(|list| list.iter()) {
            if !union.contains(item) {
                union.push(item.clone());
            }
        }
        for list in lists {
            list.clone_from(&union);
        }
    }
}

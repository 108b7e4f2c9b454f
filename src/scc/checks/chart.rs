//! What is wrong with the SCCs and grants that a chart brings.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::k8s::{FieldPath, Kind, ObjectRef, Str};
use crate::report::{Change, Finding, Fix, Severity};
use crate::scc::admission::AdmissionContext;
use crate::scc::checks::context::{Assessment, CheckContext};
use crate::scc::fixes::chart_scc;
use crate::scc::fixes::least_fix as workload_fix;
use crate::scc::ids;
use crate::scc::options::Preference;
use crate::scc::snapshot::Snapshot;
use crate::scc::snapshot::chart::{AccessObject, awaited_hook};
use crate::scc::snapshot::hook::{EVENTS, WEIGHT};
use crate::words;

pub fn granted_to_all(snapshot: &Snapshot) -> Vec<Finding> {
    let message = "Every service account of the cluster may use it, not only those that come with it. Any pod may then do what it allows, and it may take pods from the default SCCs.";
    let names = snapshot.platforms.last().into_iter().flat_map(|it| &it.granted_to_all);
    let finding = |name: &Str| {
        Finding::new(ids::GRANTED_TO_ALL, Severity::Warning, message)
            .on(ObjectRef::of(&Kind::SCC, "", name))
            .hint(ids::GRANTED_TO_ALL.fix)
    };
    names.map(finding).collect()
}

/// Paragraphs to follow a refusal's `message`, on the chart's SCCs that nearly admit the pods.
pub fn near_misses(assessment: &Assessment<'_>, message: &str) -> (String, Vec<ObjectRef>) {
    let (mut text, mut related) = (String::new(), Vec::new());
    let Some(admission) = assessment.admissions.last() else { return (text, related) };
    let (pod, account) = (&assessment.workload.pod, assessment.workload.pod.service_account());
    let candidates = chart_scc::candidates(admission, pod);
    for scc in admission.platform.chart_sccs() {
        let may_use = admission.may_use(&scc.name);
        if !may_use && !candidates.iter().any(|it| it.scc.name == scc.name) {
            continue;
        }
        let (name, lines) = (&scc.name, assessment.lines(&admission.validation(scc).refusals(pod)));
        let listed = match words::list(scc.users.iter().chain(&scc.groups)) {
            listed if listed.is_empty() => listed,
            listed => format!(": it lists {listed}"),
        };
        let unusable = format!("service account {account} may not use it{listed}");
        text += &match (may_use, lines.is_empty()) {
            (true, _) if message.contains(&lines) => String::new(),
            (true, _) => format!("\nThe input's SCC {name} refuses:{lines}"),
            (false, true) => format!("\nThe input's SCC {name} would admit them, but {unusable}."),
            (false, false) => format!(
                "\nThe input's SCC {name} nearly fits, but {unusable}. It also refuses:{lines}"
            ),
        };
        related.push(scc.object_ref());
    }
    (text, related)
}

/// For a refused hook that the chart's objects would admit, if they existed by then.
pub fn created_after_hook<'a>(
    context: &CheckContext<'a>,
    assessment: &Assessment<'a>,
) -> Option<Finding> {
    let (snapshot, workload) = (context.snapshot, assessment.workload);
    let hook = awaited_hook(workload)?;
    let mut late: BTreeMap<ObjectRef, &AccessObject> = BTreeMap::new();
    let mut admitting = None;
    for (platform, _) in
        snapshot.platforms.iter().zip(&assessment.results).filter(|(_, it)| it.refuses())
    {
        let scc = AdmissionContext::new(platform, assessment.project, workload)
            .admit(&workload.pod)
            .admitting_scc()?;
        let objects = snapshot.chart.granting(&scc.name, &workload.account()).into_iter();
        late.extend(objects.filter(|it| it.is_later_than(hook)).map(|it| (it.object_ref(), it)));
        admitting = Some(&scc.name);
    }
    let message = format!(
        "SCC {} would admit its pods, but it is a pre-install hook, and Helm creates {} only after it. It gets no pod, and the first install times out.",
        admitting.filter(|_| !late.is_empty())?,
        words::list(late.keys())
    );
    let finding = assessment
        .finding(ids::HOOK_TOO_EARLY, Severity::Error, message)
        .related(late.keys().cloned());
    if context.preference == Some(Preference::Workload) {
        let edit = workload_fix::find(workload, &assessment.admissions, context.preference);
        return Some(
            finding.hint(ids::HOOK_TOO_EARLY.fix).fix(edit.and_then(|it| it.edited.fix())),
        );
    }
    // One weight serves every hook that needs the same object.
    let first =
        snapshot.workloads.judged.iter().filter_map(awaited_hook).map(|it| it.weight).min()?;
    let hint = "Make each of those a hook of a lower weight. The resource policy keeps an upgrade from deleting one that was ordinary. Helm does not uninstall hooks.";
    Some(
        finding
            .hint(hint)
            .fix(late.values().map(|object| as_hook(object, first.saturating_sub(1)))),
    )
}

fn as_hook(object: &AccessObject, weight: i32) -> Fix {
    let (metadata, path) = (&object.fields.metadata, FieldPath::of("metadata.annotations"));
    let mut events: Vec<&str> = vec!["pre-install", "pre-upgrade"];
    let written =
        metadata.annotations.get(EVENTS).into_iter().flat_map(|it| it.split(',')).map(str::trim);
    events.extend(written.filter(|event| !["pre-install", "pre-upgrade"].contains(event)));
    let change = Change::new(&object.kind, metadata)
        .set(path.key(EVENTS), events.join(","))
        .set(path.key(WEIGHT), weight.to_string())
        .set(path.key("helm.sh/resource-policy"), "keep");
    Fix::Change(change)
}

/// Several workloads may each add to one list of an SCC. Every edit then sets the whole union.
pub fn join_list_edits(findings: &mut [Finding]) {
    let mut lists: BTreeMap<(Str, FieldPath), Vec<&mut Vec<Value>>> = BTreeMap::new();
    for fix in findings.iter_mut().flat_map(|finding| &mut finding.fixes) {
        let Fix::Change(change) = fix else { continue };
        for edit in change.edits.iter_mut().filter(|_| change.kind == Kind::SCC) {
            if let Value::Array(list) = &mut edit.value {
                lists.entry((change.name.clone(), edit.path.clone())).or_default().push(list);
            }
        }
    }
    for lists in lists.into_values() {
        let mut union = Vec::new();
        for item in lists.iter().flat_map(|list| list.iter()) {
            if !union.contains(item) {
                union.push(item.clone());
            }
        }
        lists.into_iter().for_each(|list| list.clone_from(&union));
    }
}

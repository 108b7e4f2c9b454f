//! The annotation `kubectl-safeops/allow: ID,…`, which accepts findings on its own object.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::cluster::Source;
use crate::concurrent::join_all;
use crate::k8s::{Kind, ListOptions, Meta, ObjectRef, PartialObjectMeta, Str};
use crate::report::{FailurePolicy, Finding, Fix, Report, Severity};

const KEY: &str = "kubectl-safeops/allow";
/// More objects of one kind than this are listed, and not fetched one by one.
const MOST_GETS: usize = 8;

/// Marks the findings that their objects' annotations accept. An object that cannot be read accepts
/// nothing. Call this only in a run that drains nothing: whoever can annotate an object must not
/// thereby decide what a drain does.
pub(crate) async fn accept_annotated(source: &Source, report: &mut Report, policy: &FailurePolicy) {
    // An accepted finding's consequences join the report, and may be accepted in their turn.
    let mut start = 0;
    while start < report.findings.len() {
        let findings = &mut report.findings[start..];
        let annotations = read_annotations(source, findings, policy).await;
        let mut consequences = Vec::new();
        for finding in findings {
            if is_accepted_by(&annotations, finding) {
                accept(finding, report.command);
            }
            if finding.is_accepted {
                consequences.append(&mut finding.consequences);
            }
        }
        start = report.findings.len();
        report.findings.extend(consequences);
    }
}

/// The annotation's value on each of the findings' objects that has it.
async fn read_annotations(
    source: &Source,
    findings: &[Finding],
    policy: &FailurePolicy,
) -> FxHashMap<ObjectRef, Str> {
    let mut annotations = FxHashMap::default();
    let mut on_server: BTreeMap<&Kind, BTreeSet<&ObjectRef>> = BTreeMap::new();
    for finding in findings {
        let Some(object) = &finding.object else { continue };
        if let Some(in_file) = source.files.as_ref().and_then(|files| files.annotation(object, KEY))
        {
            annotations.extend(in_file.map(|ids| (object.clone(), ids)));
            continue;
        }
        // A request is made only where its answer can change the exit status.
        if source.server.is_some()
            && policy.fails(finding)
            && let Some(kind) = kind_of(finding, object)
        {
            on_server.entry(kind).or_default().insert(object);
        }
    }
    let reads = on_server.iter().map(|(kind, objects)| read_metadata(source, kind, objects));
    for ((kind, objects), read) in on_server.iter().zip(join_all(reads).await) {
        for meta in read {
            let object = ObjectRef::of(kind, &meta.namespace, &meta.name);
            if let Some(ids) = meta.annotations.get(KEY)
                && objects.contains(&object)
            {
                annotations.insert(object, ids.into());
            }
        }
    }
    annotations
}

fn is_accepted_by(annotations: &FxHashMap<ObjectRef, Str>, finding: &Finding) -> bool {
    let ids = finding.object.as_ref().and_then(|object| annotations.get(object));
    let names_finding = |ids: &Str| ids.split(',').any(|id| id.trim() == finding.id.name);
    !finding.is_final && ids.is_some_and(names_finding)
}

fn accept(finding: &mut Finding, command: &str) {
    finding.is_accepted = true;
    // The owner means the object to be as it is, so no fix is offered.
    finding.fixes.clear();
    finding.risky_fix = None;
    finding.message += &format!("\nIts annotation {KEY} accepts this.");
    if finding.severity == Severity::Error && command == "drain" {
        finding.message += " A real drain still needs --allow.";
    }
}

/// A reference names no API group, so a custom kind is known only from a fix to the object.
fn kind_of<'a>(finding: &'a Finding, object: &ObjectRef) -> Option<&'a Kind> {
    let changed = finding.fixes.iter().find_map(|fix| match fix {
        Fix::Change(change) if change.kind.name == object.kind => Some(&change.kind),
        _ => None,
    });
    changed.or(Kind::named(&object.kind))
}

/// The metadata of those of the objects that can be read. After a list, it is that of others too.
async fn read_metadata(source: &Source, kind: &Kind, objects: &BTreeSet<&ObjectRef>) -> Vec<Meta> {
    if objects.len() > MOST_GETS {
        let query = ListOptions { namespace: common_namespace(objects), ..ListOptions::all() };
        if let Ok(Ok(listed)) = source.list::<PartialObjectMeta>(kind, &query.metadata()).await {
            return listed.into_iter().map(|object| object.metadata).collect();
        }
    }
    let gets = objects.iter().map(|object| {
        let namespace = object.namespace.as_deref().unwrap_or_default();
        source.get::<PartialObjectMeta>(kind, namespace, &object.name)
    });
    let mut found = Vec::new();
    for reply in join_all(gets).await {
        if let Ok(Ok(Some(object))) = reply {
            found.push(object.metadata);
        }
    }
    found
}

/// The namespace of the objects, if they are all in one.
fn common_namespace(objects: &BTreeSet<&ObjectRef>) -> Option<Str> {
    let first = &objects.first()?.namespace;
    if objects.iter().all(|object| object.namespace == *first) { first.clone() } else { None }
}

//! The annotation `kubectl-safeops/allow: ID,…`, which accepts findings on its own object.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use rustc_hash::FxHashMap;

use crate::cluster::Source;
use crate::k8s::{Kind, ListOptions, Meta, ObjectRef, PartialObjectMeta, Str};
use crate::report::{FailurePolicy, Finding, Fix, Report, Severity};

const KEY: &str = "kubectl-safeops/allow";
/// More objects of one kind than this are listed, and not fetched one by one.
const MOST_GETS: usize = 8;

/// Only for a run that drains nothing: whoever can annotate an object must not thereby decide what
/// a drain does. An object that cannot be read accepts nothing.
pub async fn accept_annotated(source: &Source, report: &mut Report, policy: &FailurePolicy) {
    let mut start = 0;
    while start < report.findings.len() {
        let findings = &mut report.findings[start..];
        accept_among(source, findings, report.command, policy).await;
        let accepted = findings.iter_mut().filter(|finding| finding.is_accepted);
        let consequences = Vec::from_iter(accepted.flat_map(|it| it.consequences.drain(..)));
        start = report.findings.len();
        report.findings.extend(consequences);
    }
}

async fn accept_among(
    source: &Source,
    findings: &mut [Finding],
    command: &str,
    policy: &FailurePolicy,
) {
    let mut annotations: FxHashMap<ObjectRef, Str> = FxHashMap::default();
    let mut on_server: BTreeMap<&Kind, BTreeSet<&ObjectRef>> = BTreeMap::new();
    for finding in &*findings {
        let Some(object) = &finding.object else { continue };
        match source.files.as_ref().and_then(|files| files.annotation(object, KEY)) {
            Some(in_file) => annotations.extend(in_file.map(|ids| (object.clone(), ids))),
            // A request is made only where its answer can change the exit status.
            None if source.server.is_some() && policy.fails(finding) => {
                kind_of(finding, object)
                    .map(|kind| on_server.entry(kind).or_default().insert(object));
            }
            None => {}
        }
    }
    let reads = on_server.iter().map(async |(kind, objects)| {
        let annotated = read(source, kind, objects).await.into_iter().filter_map(|meta| {
            let object = ObjectRef::of(kind, &meta.namespace, &meta.name);
            Some((object, Str::from(meta.annotations.get(KEY)?)))
        });
        Vec::from_iter(annotated.filter(|(object, _)| objects.contains(object)))
    });
    annotations.extend(join_all(reads).await.into_iter().flatten());

    for finding in findings.iter_mut().filter(|finding| !finding.is_final) {
        let ids = finding.object.as_ref().and_then(|object| annotations.get(object));
        if ids.is_some_and(|ids| ids.split(',').any(|id| id.trim() == finding.id.name)) {
            accept(finding, command);
        }
    }
}

fn accept(finding: &mut Finding, command: &str) {
    finding.is_accepted = true;
    // What is meant to be so is not corrected.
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

async fn read(source: &Source, kind: &Kind, objects: &BTreeSet<&ObjectRef>) -> Vec<Meta> {
    let namespaces = BTreeSet::from_iter(objects.iter().map(|object| object.namespace.clone()));
    let namespace = namespaces.first().cloned().flatten().filter(|_| namespaces.len() == 1);
    let mut found = Vec::<PartialObjectMeta>::new();
    if objects.len() > MOST_GETS {
        let query = ListOptions { namespace, ..ListOptions::all() }.metadata();
        if let Ok(Ok(listed)) = source.list::<PartialObjectMeta>(kind, &query).await {
            return listed.into_iter().map(|object| object.metadata).collect();
        }
    }
    let gets =
        objects.iter().map(|it| source.get(kind, it.namespace.as_deref().unwrap_or(""), &it.name));
    found.extend(join_all(gets).await.into_iter().flatten().flatten().flatten());
    found.into_iter().map(|object| object.metadata).collect()
}

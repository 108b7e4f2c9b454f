//! What the PodDisruptionBudgets allow once each workload runs the replicas that it declares.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::pdb::cure::{Covered, TooStrict};
use super::pdb::overlap;
use super::pdb::relax::{self, pods, setting};
use crate::drain::pdb::{PdbStatus, Pdbs, StatusError};
use crate::drain::snapshot::record::HASH;
use crate::drain::snapshot::{IntOrPercent, Pdb, Pod, PodIndex, Pods, Scale, Template, Templates};
use crate::drain::{ids, operators};
use crate::k8s::{FieldPath, ObjectRef, Selector};
use crate::report::{Finding, Severity};
use crate::words;

/// Controllers add these to their pods, so no template has them.
const ADDED_LABELS: [&str; 6] = [
    HASH,
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-name",
    "job-name",
];

#[derive(Default)]
pub struct Judged {
    pub findings: Vec<Finding>,
    /// The PDBs over a manifest that changes their number of pods. What they allow today is moot.
    pub rescaled: FxHashSet<ObjectRef>,
    /// The PDBs that an operator manages, or that select pods whose number no template tells.
    pub uncounted: Vec<ObjectRef>,
}

pub fn check(templates: &Templates, running: &Pods) -> Judged {
    let bare = running.all().iter().filter(|pod| pod.controller.is_none() && pod.is_active());
    // One that runs once, as a chart's test does, finishes and then counts for nothing.
    let cluster = templates.snapshot(bare.filter(|pod| !operators::runs_once(pod)));
    let (pdbs, running) = (Pdbs::new(&cluster), PodIndex::new(running));
    let is_evicted = |pod: &&Pod| {
        !matches!(templates.behind(pod), Some(Template { scale: Scale::EachNode, .. }))
    };
    let evicted = Vec::from_iter(cluster.pods.all().iter().filter(is_evicted));
    let mut judged = Judged { findings: overlaps(templates, &pdbs, &evicted), ..Judged::default() };
    let deciding: FxHashSet<_> =
        evicted.iter().filter_map(|pod| pdbs.most_specific(pod)).map(Pdb::object).collect();
    let mut others: BTreeMap<_, Vec<&Template>> = BTreeMap::new();
    for template in templates.all.values() {
        others.entry(template.object.namespace.as_deref()).or_default().push(template);
    }

    let mut all = Vec::from_iter(cluster.pdbs.seen());
    all.sort_by_key(|pdb| (&pdb.metadata.namespace, &pdb.metadata.name));
    for pdb in all {
        let (status, namespace) = (pdbs.status(pdb), &pdb.metadata.namespace);
        let selected =
            pdb.spec.selector.iter().flat_map(|it| running.matching(Some(namespace), it));
        let selected = Vec::from_iter(selected.filter(|pod| pod.is_active()));
        if operators::manages(pdb) || selected.iter().any(|pod| is_undeclared(templates, pdb, pod))
        {
            judged.uncounted.push(pdb.object());
        } else if status.pods.is_empty() {
            let near = others.get(&Some(namespace.as_str())).map_or(&[][..], Vec::as_slice);
            match near.iter().find(|it| may_select(pdb, it)) {
                None if selected.iter().any(|pod| pod.controller.is_none()) => {}
                None if templates.gaps.is_empty() && !templates.operated.contains(namespace) => {
                    judged.findings.push(selects_nothing(pdb))
                }
                Some(Template { scale: Scale::Replicas(it), .. }) if it.count == 0 => {
                    judged.rescaled.extend(it.is_manifest.then(|| pdb.object()));
                }
                Some(Template { scale: Scale::RunsOnce | Scale::EachNode, .. }) => {}
                _ => judged.uncounted.push(pdb.object()),
            }
        } else if deciding.contains(&pdb.object()) {
            let workloads =
                Vec::from_iter(status.pods.iter().filter_map(|it| templates.behind(it)));
            judged.findings.extend(never_allows(pdb, &status, &workloads));
            if workloads.iter().any(|it| it.is_manifest)
                && status.attainable > selected.len() as i64
                && !selected.is_empty()
            {
                judged.rescaled.insert(pdb.object());
            }
        }
    }
    judged.findings.extend(evicted.iter().filter_map(|pod| single_replica(templates, pod)));
    judged
}

/// Whether a running pod that the PDB selects is not among those that the templates account for.
fn is_undeclared(templates: &Templates, pdb: &Pdb, pod: &Pod) -> bool {
    let Some(workload) = templates.workload_of(pod) else { return false };
    let Some(template) = templates.all.get(&workload) else { return true };
    let selects = pdb.spec.selector.as_ref().is_some_and(|it| it.matches(&template.labels));
    matches!(template.scale, Scale::Unknown) || !(selects || template.is_manifest)
}

fn may_select(pdb: &Pdb, template: &Template) -> bool {
    pdb.spec.selector.as_ref().is_some_and(|Selector(requirements)| {
        (requirements.iter())
            .all(|it| it.matches(&template.labels) || ADDED_LABELS.contains(&it.key.as_str()))
    })
}

fn selects_nothing(pdb: &Pdb) -> Finding {
    let message = match &pdb.spec.selector {
        Some(selector) => {
            format!("This PDB protects nothing: no workload in its namespace matches {selector}.")
        }
        None => "This PDB protects nothing: it has no selector.".into(),
    };
    Finding::new(ids::pdb::SELECTS_NOTHING, Severity::Warning, message)
        .on(pdb.object())
        .field(pdb.object(), FieldPath::of("spec.selector"))
        .hint("Compare its selector and its namespace with those of the workload's pods.")
}

fn overlaps<'a>(templates: &Templates, pdbs: &Pdbs<'a>, pods: &[&'a Pod]) -> Vec<Finding> {
    let mut overlaps: BTreeMap<Vec<ObjectRef>, (Vec<&Pdb>, Vec<&Pod>)> = BTreeMap::new();
    for pod in pods {
        let covering = pdbs.covering(pod);
        if covering.len() > 1 {
            let key = covering.iter().map(|it| it.object()).collect();
            overlaps.entry(key).or_insert((covering, Vec::new())).1.push(pod);
        }
    }
    let workload = |pod: &Pod| templates.behind(pod).map_or(pod.object(), |it| it.object.clone());
    let verdicts = overlaps.into_values().filter_map(|(all, pods)| {
        let behind = pods.iter().filter_map(|pod| templates.behind(pod));
        let covered = Vec::from_iter(behind.map(Covered::of_template));
        overlap::verdict(pdbs, &all, pods, &covered)
    });
    verdicts.map(|(finding, pods)| finding.related(pods.into_iter().map(workload))).collect()
}

fn never_allows(pdb: &Pdb, status: &PdbStatus<'_>, workloads: &[&Template]) -> Option<Finding> {
    let attainable = status.attainable;
    let (finding, terms) = match &status.terms {
        Err(StatusError::Unknown(_)) => return None,
        Err(StatusError::SyncFailed(_)) => {
            let message = match pdb.spec.min_available.or(pdb.spec.max_unavailable) {
                None => {
                    "A drain would hang. This PDB sets neither minAvailable nor maxUnavailable, so it allows no eviction."
                        .into()
                }
                Some(_) => format!(
                    "This PDB allows no eviction. With {} it needs the scale of its pods' \
                     owners, and a DaemonSet or a bare pod has none.",
                    setting(pdb)
                ),
            };
            (Finding::new(ids::pdb::FAILING, Severity::Error, message), None)
        }
        // A DaemonSet adds a pod for each node.
        Ok(_) if workloads.iter().any(|it| it.replicas().is_none()) => return None,
        Ok(terms) if terms.desired_healthy < attainable => return None,
        Ok(terms) => (at_count(pdb, terms.desired_healthy, attainable, workloads), Some(*terms)),
    };
    let finding = finding
        .on(pdb.object())
        .related(workloads.iter().map(|it| it.object.clone()))
        .field(pdb.object(), relax::field(pdb));
    let counts = workloads.iter().filter_map(|it| it.replicas());
    let finding =
        counts.fold(finding, |it, count| it.field(count.object.clone(), count.field.clone()));
    let covered = Vec::from_iter(workloads.iter().copied().map(Covered::of_template));
    let too_strict = TooStrict { pdb, terms, attainable, keep: attainable - 1, covered: &covered };
    let mut finding = too_strict.cure(finding);
    let more_replicas_help =
        terms.is_some() && matches!(pdb.spec.min_available, Some(IntOrPercent::Count(_)));
    if let Some(hint) = &mut finding.hint
        && more_replicas_help
        && finding.risky_fix.is_none()
    {
        *hint += " To keep it as it is, run more replicas.";
    }
    Some(finding)
}

fn at_count(pdb: &Pdb, desired: i64, attainable: i64, workloads: &[&Template]) -> Finding {
    let counts = || workloads.iter().filter_map(|it| Some((*it, it.replicas()?)));
    let autoscalers = counts().filter(|(workload, count)| count.object != workload.object);
    let autoscalers = BTreeSet::from_iter(autoscalers.map(|(_, count)| &count.object.kind));
    let when = match autoscalers.is_empty() {
        true => String::new(),
        false => format!(" at the minimum of its {}", words::list(autoscalers)),
    };
    let message = format!(
        "A drain would hang. With {} this PDB requires {} ready and has only \
         {attainable}{when}, so it never allows an eviction.",
        setting(pdb),
        pods(desired),
    );
    // In a cluster, an autoscaler may hold the workload above its minimum for now.
    let is_above = counts().any(|(workload, count)| workload.stated > count.count);
    let is_proposed = pdb.metadata.uid.is_empty()
        || counts().any(|(workload, count)| workload.is_manifest || count.is_manifest);
    let severity = if is_above && !is_proposed { Severity::Warning } else { Severity::Error };
    Finding::new(ids::pdb::NEVER_ALLOWS, severity, message)
}

fn single_replica(templates: &Templates, pod: &Pod) -> Option<Finding> {
    let template = templates.behind(pod)?;
    let replicas = template.replicas().filter(|it| it.count == 1)?;
    let has_peers = operators::of(pod).is_some_and(|it| it.has_deployment_per_pod());
    let message =
        "With one replica, a workload is down from its eviction until its replacement is ready.";
    let finding = Finding::new(ids::SINGLE_REPLICA, Severity::Info, message)
        .on(template.object.clone())
        .field(replicas.object.clone(), replicas.field.clone());
    (!has_peers).then_some(finding)
}

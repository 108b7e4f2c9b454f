//! What each PodDisruptionBudget (PDB) allows once the workloads run the replicas that they declare.
//!
//! A stand-in is one made-up pod that represents all replicas of a workload. A PDB's attainable
//! pods are those that are ready once all have started. Of a pod's several PDBs, the most specific
//! is the one that a fix would keep: see `Pdbs::most_specific`.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{DeclaredOutcome, StandIns, invalid_pdbs};
use crate::drain::checks::Question;
use crate::drain::checks::pdb::cure::SelectedWorkload;
use crate::drain::checks::pdb::setting::{self, MAX_UNAVAILABLE, MIN_AVAILABLE};
use crate::drain::checks::pdb::too_strict::PdbDemand;
use crate::drain::checks::pdb::{overlap, selects_nothing};
use crate::drain::checks::quorum::{QuorumCounts, QuorumSubject, quorum_lost};
use crate::drain::pdb::PdbStatus;
use crate::drain::plan::majority;
use crate::drain::snapshot::record::HASH;
use crate::drain::snapshot::{IntOrPercent, Pdb, Pod, Replicas, Scale, Template, Templates};
use crate::drain::{ids, operators};
use crate::k8s::{FieldPath, ObjectRef};
use crate::report::{Finding, Fix, RiskyFix, Severity};
use crate::words;

/// Controllers add these labels to their pods, so no template has them.
pub(super) const ADDED_LABELS: [&str; 6] = [
    HASH,
    "controller-revision-hash",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-name",
    "job-name",
];

/// What is known of a PDB that selects no declared replica.
enum NoReplicas {
    /// No workload of its namespace can have a pod that it selects.
    SelectsNothing,
    /// It is for a workload that a manifest scales to zero.
    ScaledToZero,
    /// It is for pods that no drain must get past it, such as a Job's or a DaemonSet's.
    Harmless,
    /// It may select pods whose number no template tells.
    Uncounted,
}

/// Judges every PDB. The result has only the findings and the facts on PDBs.
pub(super) fn check(stand_ins: &StandIns<'_>) -> DeclaredOutcome {
    let StandIns { input, cluster, pdbs, evicted, .. } = stand_ins;
    let templates = input.templates;
    let mut declared =
        DeclaredOutcome { findings: overlaps(stand_ins), ..DeclaredOutcome::default() };
    // Of several PDBs over one pod, only the one that the fix for the overlap keeps is judged.
    let deciding: FxHashSet<ObjectRef> =
        evicted.iter().filter_map(|pod| pdbs.most_specific(pod)).map(Pdb::object).collect();
    let mut by_namespace: FxHashMap<&str, Vec<&Template>> = FxHashMap::default();
    for template in templates.all.values() {
        let namespace = template.object.namespace.as_deref().unwrap_or_default();
        by_namespace.entry(namespace).or_default().push(template);
    }

    let mut all: Vec<&Pdb> = cluster.pdbs.seen().collect();
    all.sort_by_key(|pdb| (&pdb.metadata.namespace, &pdb.metadata.name));
    for pdb in all {
        let status = pdbs.status(pdb);
        let running = running_pods_of(stand_ins, pdb);
        if let Some(finding) = invalid_pdbs::with_invalid_fields(pdb, status.attainable) {
            declared.findings.push(finding);
        } else if operators::manages(pdb)
            || running.iter().any(|pod| is_undeclared(templates, pdb, pod))
        {
            declared.uncounted_pdbs.push(pdb.object());
        } else if status.pods.is_empty() {
            let neighbours = by_namespace.get(pdb.metadata.namespace.as_str());
            match why_no_replicas(templates, pdb, neighbours.map_or(&[], Vec::as_slice), &running) {
                NoReplicas::SelectsNothing => {
                    declared.findings.extend(selects_nothing::finding(&[pdb], Question::Audit));
                }
                NoReplicas::ScaledToZero => {
                    declared.rescaled_pdbs.insert(pdb.object());
                }
                NoReplicas::Harmless => {}
                NoReplicas::Uncounted => match never_allows_at_any_count(pdb) {
                    // The drain of its node judges a pod that runs.
                    Some(finding) if running.is_empty() => declared.findings.push(finding),
                    _ => declared.uncounted_pdbs.push(pdb.object()),
                },
            }
        } else if deciding.contains(&pdb.object()) {
            let workloads: Vec<&Template> =
                status.pods.iter().filter_map(|pod| templates.behind(pod)).collect();
            let finding = too_strict(stand_ins, pdb, &status, &workloads)
                .or_else(|| lets_quorum_go(pdb, &status, &workloads));
            declared.findings.extend(finding);
            let adds_pods = !running.is_empty() && status.attainable > running.len() as i64;
            if adds_pods && workloads.iter().any(|workload| workload.is_manifest) {
                declared.rescaled_pdbs.insert(pdb.object());
            }
        }
    }
    declared
}

/// The active pods that the PDB selects now.
fn running_pods_of<'r>(stand_ins: &StandIns<'r>, pdb: &'r Pdb) -> Vec<&'r Pod> {
    let Some(selector) = &pdb.spec.selector else { return Vec::new() };
    let mut pods = stand_ins.running.matching(Some(&pdb.metadata.namespace), selector);
    pods.retain(|pod| pod.is_active());
    pods
}

/// Whether a running pod that the PDB selects is not among the pods that the templates account for.
fn is_undeclared(templates: &Templates, pdb: &Pdb, pod: &Pod) -> bool {
    let Some(workload) = templates.workload_of(pod) else { return false };
    let Some(template) = templates.all.get(&workload) else { return true };
    let selects_template =
        pdb.spec.selector.as_ref().is_some_and(|selector| selector.matches(&template.labels));
    // A manifest that the PDB does not select may be about to change its pods' labels.
    matches!(template.scale, Scale::Unknown) || !(selects_template || template.is_manifest)
}

/// Whether the PDB selects the template's pods, or may once their controller has added its labels.
pub(super) fn may_select(pdb: &Pdb, template: &Template) -> bool {
    let Some(selector) = &pdb.spec.selector else { return false };
    selector.0.iter().all(|requirement| {
        requirement.matches(&template.labels) || ADDED_LABELS.contains(&requirement.key.as_str())
    })
}

/// Tells why a PDB selects no declared replica. `neighbours` are the workloads of the PDB's
/// namespace, and `running` the pods that it selects now.
fn why_no_replicas(
    templates: &Templates,
    pdb: &Pdb,
    neighbours: &[&Template],
    running: &[&Pod],
) -> NoReplicas {
    let Some(template) = neighbours.iter().find(|template| may_select(pdb, template)) else {
        let are_all_known =
            templates.gaps.is_empty() && !templates.operated.contains(&pdb.metadata.namespace);
        return if running.iter().any(|pod| pod.controller.is_none()) {
            NoReplicas::Harmless
        } else if are_all_known {
            NoReplicas::SelectsNothing
        } else {
            NoReplicas::Uncounted
        };
    };
    match template.scale {
        Scale::Replicas(Replicas { count: 0, is_manifest: true, .. }) => NoReplicas::ScaledToZero,
        Scale::Replicas(Replicas { count: 0, .. }) | Scale::RunsOnce | Scale::EachNode => {
            NoReplicas::Harmless
        }
        Scale::Replicas(_) | Scale::Unknown => NoReplicas::Uncounted,
    }
}

fn selected_workloads(stand_ins: &StandIns<'_>, templates: &[&Template]) -> Vec<SelectedWorkload> {
    let services = stand_ins.input.services;
    templates.iter().map(|template| SelectedWorkload::from_template(template, services)).collect()
}

fn overlaps(stand_ins: &StandIns<'_>) -> Vec<Finding> {
    let templates = stand_ins.input.templates;
    let workloads_of = |pods: &[&Pod]| {
        let declared: Vec<&Template> =
            pods.iter().filter_map(|pod| templates.behind(pod)).collect();
        selected_workloads(stand_ins, &declared)
    };
    let mut findings = Vec::new();
    for overlap in overlap::find_all(&stand_ins.pdbs, &stand_ins.evicted) {
        let objects = overlap.pods.iter().map(|pod| match templates.behind(pod) {
            Some(template) => template.object.clone(),
            None => pod.object(),
        });
        let finding = overlap.finding(&stand_ins.pdbs, &workloads_of);
        findings.extend(finding.map(|finding| finding.related(objects)));
    }
    findings
}

/// Puts the drain's rule to a PDB whose `workloads` have all their declared replicas ready.
fn too_strict(
    stand_ins: &StandIns<'_>,
    pdb: &Pdb,
    status: &PdbStatus<'_>,
    workloads: &[&Template],
) -> Option<Finding> {
    if let Ok(terms) = &status.terms {
        // A DaemonSet adds a pod for each node, so the PDB may have any number.
        let has_daemon_set = workloads.iter().any(|workload| workload.replicas().is_none());
        if has_daemon_set || terms.desired_healthy < status.attainable {
            return None;
        }
    }
    let demand = PdbDemand {
        pdb,
        status,
        lasting: status.attainable,
        most_required: Some(status.attainable - 1),
        evicted: &[],
        unreplaced: &[],
        when: &at_autoscaler_minimum(workloads),
        workloads: &selected_workloads(stand_ins, workloads),
    };
    let mut finding = demand
        .too_strict(Question::Audit)?
        .related(workloads.iter().map(|workload| workload.object.clone()))
        .field(pdb.object(), setting::field(pdb));
    for replicas in workloads.iter().filter_map(|workload| workload.replicas()) {
        finding = finding.field(replicas.object.clone(), replicas.field.clone());
    }
    if finding.id != ids::pdb::NEVER_ALLOWS {
        return Some(finding);
    }
    if allows_eviction_for_now(pdb, status.attainable, workloads) {
        finding.severity = Severity::Warning;
    }
    if let Some(hint) = &mut finding.hint
        && matches!(pdb.spec.min_available, Some(IntOrPercent::Count(_)))
        && finding.risky_fix.is_none()
    {
        *hint += " To keep it as it is, run more replicas.";
    }
    Some(finding)
}

/// The clause " at the minimum of its HorizontalPodAutoscaler", where autoscalers set the counts.
fn at_autoscaler_minimum(workloads: &[&Template]) -> String {
    let mut kinds = BTreeSet::new();
    for workload in workloads {
        if let Some(replicas) = workload.replicas()
            && replicas.object != workload.object
        {
            kinds.insert(&replicas.object.kind);
        }
    }
    if kinds.is_empty() {
        String::new()
    } else {
        format!(" at the minimum of its {}", words::list(kinds))
    }
}

/// Whether the PDB is in a cluster where autoscalers hold its workloads far enough above their
/// minimum, `at_minimum` pods in all, to allow an eviction. A proposed change gets no such credit.
fn allows_eviction_for_now(pdb: &Pdb, at_minimum: i64, workloads: &[&Template]) -> bool {
    let mut present = at_minimum;
    for workload in workloads {
        let Some(replicas) = workload.replicas() else { continue };
        if workload.is_manifest || replicas.is_manifest {
            return false;
        }
        present += i64::from(workload.stated.saturating_sub(replicas.count));
    }
    !pdb.metadata.uid.is_empty() && setting::required_of(pdb, present) < present
}

/// Returns a finding if the PDB requires all of its pods, however many. It is used where no
/// template counts those, and is only a warning, since the input does not show that the PDB selects
/// any pod.
fn never_allows_at_any_count(pdb: &Pdb) -> Option<Finding> {
    use IntOrPercent::{Count, Percent};
    let requires_all = matches!(pdb.spec.max_unavailable, Some(Count(0) | Percent(0)))
        || pdb.spec.min_available == Some(Percent(100));
    if !requires_all || pdb.spec.selector.is_none() {
        return None;
    }
    let message = format!(
        "A drain would hang. With {} this PDB requires every pod ready, however many there are, so \
         it never allows an eviction.",
        setting::describe(pdb)
    );
    let spec = FieldPath::of("spec");
    let mut change = setting::change_to(pdb).set(spec.key(MAX_UNAVAILABLE), 1);
    if pdb.spec.min_available.is_some() {
        change = change.remove(spec.key(MIN_AVAILABLE));
    }
    let risky_fix = RiskyFix {
        id: ids::pdb::WEAKENED,
        effect:
            "sets maxUnavailable: 1, which does not protect a single replica or a quorum of two"
                .into(),
        fixes: vec![Fix::Change(change)],
    };
    let finding = Finding::new(ids::pdb::NEVER_ALLOWS, Severity::Warning, message)
        .on(pdb.object())
        .field(pdb.object(), setting::field(pdb))
        .hint("Let it spare one pod, if its workload has enough replicas for that.");
    Some(finding.risky_fix(risky_fix))
}

/// Returns a finding if the PDB selects just the members of one etcd or ZooKeeper, and requires
/// fewer than a majority of them.
fn lets_quorum_go(pdb: &Pdb, status: &PdbStatus<'_>, workloads: &[&Template]) -> Option<Finding> {
    let [workload] = workloads else { return None };
    let terms = *status.terms.as_ref().ok()?;
    let members = workload.replicas()?.count as usize;
    if !workload.needs_quorum || status.attainable != members as i64 {
        return None;
    }
    let counts = QuorumCounts {
        members,
        fewest_ready: terms.desired_healthy.try_into().unwrap_or(0),
        ready_afterwards: members,
        subject: QuorumSubject::Pdb {
            setting: &setting::describe(pdb),
            workload: &workload.object,
        },
    };
    let finding = quorum_lost(&counts, Question::Audit)?
        .on(pdb.object())
        .related([workload.object.clone()])
        .field(pdb.object(), setting::field(pdb));
    let stricter = setting::require(pdb, Some(terms), majority(members) as i64);
    // A PDB that requires both of two members would hang every drain.
    let keeps_quorum_and_drains =
        (majority(members) as i64..members as i64).contains(&stricter.required);
    Some(if keeps_quorum_and_drains { finding.fix([stricter.fix]) } else { finding })
}

//! Findings on what is broken in the cluster, and on what could not be read or understood.

use std::collections::BTreeSet;

use crate::k8s::{Kind, ObjectRef};
use crate::report::{Finding, Severity};
use crate::scc::ids;
use crate::scc::snapshot::{BrokenScc, ClusterType, Snapshot, Unjudged, Workload};

pub(crate) fn check(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = check_defects(snapshot);
    let lacks_sccs =
        snapshot.platforms.is_empty() && snapshot.cluster_type == ClusterType::Kubernetes;
    if lacks_sccs && !snapshot.workloads.judged.is_empty() {
        let finding = Finding::new(ids::NO_SCCS, Severity::Info, ids::NO_SCCS.meaning);
        findings.push(finding.hint(ids::NO_SCCS.fix));
    }
    findings.extend(check_gaps(snapshot));
    findings.extend(snapshot.workloads.unjudged.iter().map(unjudged_finding));
    for workload in &snapshot.workloads.judged {
        findings.extend(check_volume_keys(workload));
    }
    findings
}

/// Reports each SCC and each namespace that makes admission fail every pod.
fn check_defects(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    let Some(platform) = snapshot.platforms.first() else { return findings };
    for BrokenScc { name, defect } in &platform.broken_sccs {
        let message = format!("{defect}, so admission fails every pod that requires no other SCC.");
        let finding = Finding::new(ids::BROKEN_SCC, Severity::Error, message)
            .on(ObjectRef::of(&Kind::SCC, "", name))
            .hint(ids::BROKEN_SCC.fix);
        findings.push(finding);
    }
    for (name, namespace) in &snapshot.namespaces {
        if let Some(defect) = &namespace.defect
            && !namespace.is_exempt
        {
            let message = format!("{defect}, so admission fails every pod in the namespace.");
            let finding = Finding::new(ids::BROKEN_NAMESPACE, Severity::Error, message)
                .on(ObjectRef::of(&Kind::NAMESPACE, "", name))
                .hint(ids::BROKEN_NAMESPACE.fix);
            findings.push(finding);
        }
    }
    findings
}

/// Reports the SCCs, grants, namespaces and workloads that could not be read.
fn check_gaps(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(gap) = &snapshot.unread_sccs {
        findings.push(unchecked(format!(
            "The default SCCs stand in for the cluster's own, because {gap}. An SCC that was changed or added may give another answer."
        )));
    }
    let reasons: BTreeSet<&String> =
        snapshot.platforms.iter().flat_map(|platform| &platform.unknown_access_reasons).collect();
    for reason in reasons {
        findings.push(unchecked(format!("Grants of SCCs may be missing here, because {reason}.")));
    }
    for (name, gap) in &snapshot.unread_namespaces {
        let message =
            format!("Its ID ranges and its Pod Security level are not known, because {gap}.");
        findings.push(unchecked(message).on(ObjectRef::of(&Kind::NAMESPACE, "", name)));
    }
    for gap in &snapshot.workloads.gaps {
        findings.push(unchecked(format!("Some workloads were not judged, because {gap}.")));
    }
    findings
}

/// Reports each key of a volume that is no known type: a slip, or a type newer than this program.
fn check_volume_keys(workload: &Workload) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (field, volume) in workload.pod.volumes() {
        let Some(key) = &volume.unknown_key else { continue };
        let path = workload.path(&field).key(key);
        let message =
            format!("{path} is no known type of volume, so the pods were judged without it.");
        let finding = unchecked(message)
            .on(workload.object_ref())
            .field(workload.object_ref(), path)
            .hint("Check its spelling and its indentation.");
        findings.push(finding);
    }
    findings
}

/// The finding on a custom resource that may make pods which could not be judged.
fn unjudged_finding(Unjudged { object, path, cause, .. }: &Unjudged) -> Finding {
    let message = match cause {
        Some(cause) => format!("{path} looks like a pod but was not judged: {cause}."),
        None => format!(
            "It may make pods, as it has {path}, and they were not judged: that field is in no pod template."
        ),
    };
    unchecked(message)
        .on(object.clone())
        .field(object.clone(), path.clone())
        .hint("Once its operator has made the workloads, judge those.")
}

fn unchecked(message: String) -> Finding {
    Finding::new(ids::UNCHECKED, Severity::Unknown, message)
}

//! What is wrong with the cluster or unknown about it, and what was assumed in its place.

use std::collections::BTreeSet;

use crate::k8s::{Kind, ObjectRef};
use crate::report::{Finding, Severity};
use crate::scc::ids;
use crate::scc::options::Options;
use crate::scc::snapshot::workload::{Origin, Unjudged, Workload};
use crate::scc::snapshot::{ClusterType, Snapshot};
use crate::words;

pub fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    let unchecked = |message: String| Finding::new(ids::UNCHECKED, Severity::Unknown, message);
    if let Some(platform) = snapshot.platforms.first() {
        for (name, defect) in &platform.broken {
            let message =
                format!("{defect}, so admission fails every pod that requires no other SCC.");
            let finding =
                Finding::new(ids::BROKEN_SCC, Severity::Error, message).hint(ids::BROKEN_SCC.fix);
            findings.push(finding.on(ObjectRef::of(&Kind::SCC, "", name)));
        }
        for (name, project) in snapshot.projects.iter().filter(|(_, project)| !project.exempt) {
            let Some(defect) = &project.defect else { continue };
            let message = format!("{defect}, so admission fails every pod in the namespace.");
            let finding = Finding::new(ids::BROKEN_NAMESPACE, Severity::Error, message);
            findings.push(finding.hint(ids::BROKEN_NAMESPACE.fix).on(ObjectRef::of(
                &Kind::NAMESPACE,
                "",
                name,
            )));
        }
    } else if snapshot.cluster_type == ClusterType::Kubernetes
        && !snapshot.workloads.judged.is_empty()
    {
        findings.push(
            Finding::new(ids::NO_SCCS, Severity::Info, ids::NO_SCCS.meaning).hint(ids::NO_SCCS.fix),
        );
    }
    if let Some(gap) = &snapshot.unread_sccs {
        findings.push(unchecked(format!(
            "The default SCCs stand in for the cluster's own, because {gap}. An SCC that was changed or added may give another answer."
        )));
    }
    let doubts: BTreeSet<&String> =
        snapshot.platforms.iter().flat_map(|platform| &platform.doubts).collect();
    for doubt in doubts {
        findings.push(unchecked(format!("Grants of SCCs may be missing here, because {doubt}.")));
    }
    for (name, gap) in &snapshot.unread_namespaces {
        let finding = unchecked(format!(
            "Its ID ranges and its Pod Security level are not known, because {gap}."
        ));
        findings.push(finding.on(ObjectRef::of(&Kind::NAMESPACE, "", name)));
    }
    for gap in &snapshot.workloads.gaps {
        findings.push(unchecked(format!("Some workloads were not judged, because {gap}.")));
    }
    findings.extend(snapshot.workloads.unjudged.iter().map(unjudged));
    findings.extend(snapshot.workloads.judged.iter().flat_map(unknown_volume_keys));
    findings
}

/// It may be a slip, or a type of volume that is newer than this program.
fn unknown_volume_keys(workload: &Workload) -> impl Iterator<Item = Finding> {
    workload.pod.volumes().filter_map(|(field, volume)| {
        let path = workload.path(&field).key(volume.unknown_key.as_ref()?);
        let message =
            format!("{path} is no known type of volume, so the pods were judged without it.");
        let finding = Finding::new(ids::UNCHECKED, Severity::Unknown, message)
            .on(workload.object_ref())
            .field(workload.object_ref(), path);
        Some(finding.hint("Check its spelling and its indentation."))
    })
}

fn unjudged(Unjudged { object, path, cause, .. }: &Unjudged) -> Finding {
    let message = match cause {
        Some(cause) => format!("{path} looks like a pod but was not judged: {cause}."),
        None => format!(
            "It may make pods, as it has {path}, and they were not judged: that field is in no pod template."
        ),
    };
    Finding::new(ids::UNCHECKED, Severity::Unknown, message)
        .on(object.clone())
        .field(object.clone(), path.clone())
        .hint("Once its operator has made the workloads, judge those.")
}

/// Sentences that say what the verdicts rest on.
pub fn assumptions(snapshot: &Snapshot, options: &Options) -> Vec<String> {
    if snapshot.platforms.is_empty() {
        return Vec::new();
    }
    let mut sentences = Vec::new();
    if !options.only.is_empty() {
        sentences.push(format!(
            "Judged as if every account may use just {}.",
            words::list(&options.only)
        ));
    } else if snapshot.cluster_type == ClusterType::Offline {
        sentences.push(
            "Judged by the default SCCs and grants of a new cluster, plus those in the input."
                .into(),
        );
    } else if !options.openshift_versions.is_empty() {
        sentences.push(
            "Judged by the default SCCs and grants of a new cluster, plus those in this one."
                .into(),
        );
    }
    if snapshot.lists_built_in_kinds {
        sentences.push("A custom resource on the cluster is judged only when it is named.".into());
    }
    for ((_, account), namespace) in &snapshot.chart.implied_namespaces {
        sentences.push(format!("Service account {account} is taken to go into namespace {namespace}, as a grant in the input names it there."));
    }
    let lacks_namespace = snapshot
        .workloads
        .judged
        .iter()
        .any(|workload| workload.origin == Origin::FileWithoutNamespace);
    if lacks_namespace {
        sentences.push(
            "A workload that names no namespace is taken to go into an ordinary one; -n names it."
                .into(),
        );
    }
    let assumed = |what: fn(&crate::scc::snapshot::namespace::Assumed) -> bool| {
        let projects =
            snapshot.projects.iter().filter(|(_, it)| !it.exempt && what(&it.ranges.assumed));
        Some(words::list(projects.map(|(name, _)| name))).filter(|names| !names.is_empty())
    };
    if let Some(names) = assumed(|it| it.ids) {
        sentences.push(format!("The ID range and SELinux level of namespace {names} are assumed."));
    }
    if let Some(names) = assumed(|it| it.level && !it.ids) {
        sentences.push(format!("The SELinux level of namespace {names} is assumed."));
    }
    sentences
}

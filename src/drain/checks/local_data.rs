//! Data on the node's own disk, which a replacement starts without.

use std::path::Path;

use rustc_hash::FxHashSet;

use super::found::{Findings, ListEntry};
use super::{CheckContext, Question};
use crate::drain::ids;
use crate::drain::policy::filters::{FilterResult, SAFE_TO_EVICT};
use crate::drain::snapshot::{HostPath, Pod, PodVolume};
use crate::k8s::Str;
use crate::report::{Finding, Severity};

/// The pod annotation that lists, with commas, the volumes whose contents may go.
const DISPOSABLE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// Folders of the host that hold no data of the pod's own.
const SYSTEM_FOLDERS: [&str; 5] = ["/dev", "/proc", "/run", "/sys", "/var/run"];

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut evicted: FxHashSet<&Str> = FxHashSet::default();
    for (pod, filter) in &context.plan.pods {
        if matches!(filter, FilterResult::Evict(_)) {
            evicted.insert(&pod.uid);
        }
    }
    let mut entries = Vec::new();
    for workload in &context.plan.workloads {
        let mut active = workload.pods().filter(|pod| pod.is_active());
        let first_loss = active.find_map(|pod| Some((pod, lost_volumes(pod, context.question)?)));
        if let Some((pod, volumes)) = first_loss
            && evicted.contains(&pod.uid)
        {
            let object = workload.workload_ref.object();
            entries.push(ListEntry { object, detail: Some(volumes), long_run: None });
        }
    }
    let cause = "Data on the node's disk does not move with its pods";
    let finding = Finding::new(ids::LOCAL_DATA, Severity::Warning, cause);
    let mut findings = Findings::default();
    findings.add_list(context.question.as_cost(finding), entries);
    findings
}

/// Lists the volumes on the node's disk that the pod writes to and has not declared disposable.
fn lost_volumes(pod: &Pod, question: Question<'_>) -> Option<String> {
    if pod.annotations.get(SAFE_TO_EVICT) == Some("true") {
        return None;
    }
    let disposable = pod.annotations.get(DISPOSABLE_VOLUMES).unwrap_or_default();
    let mut lost = Vec::new();
    for volume in &pod.spec.volumes {
        if disposable.split(',').any(|name| name.trim() == volume.name) {
            continue;
        }
        // A drain evicts a pod with an emptyDir only once the user has accepted that loss.
        if let Some(empty_dir) = &volume.empty_dir
            && empty_dir.medium.is_empty()
            && question == Question::Audit
        {
            lost.push(format!("emptyDir {}", volume.name));
        } else if let Some(host_path) = &volume.host_path
            && can_hold_data(host_path)
            && is_written(pod, volume)
        {
            lost.push(format!("hostPath {}", host_path.path));
        }
    }
    if lost.is_empty() { None } else { Some(lost.join(", ")) }
}

fn can_hold_data(host_path: &HostPath) -> bool {
    let path = Path::new(&host_path.path);
    !["Socket", "CharDevice"].contains(&host_path.r#type.as_str())
        && !SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

/// The snapshot keeps only the mounts that are writable.
fn is_written(pod: &Pod, volume: &PodVolume) -> bool {
    let mut mounts = pod.spec.all_containers().flat_map(|container| &container.volume_mounts);
    mounts.any(|mount| mount.name == volume.name)
}

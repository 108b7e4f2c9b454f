//! The parts of a workload that tell how an autoscaler is started.

use serde::Deserialize;

use super::volume::Volume;
use crate::k8s::{Container, FieldPath, Kind, Meta, PodFields, PodTemplate, Str, Workload};

/// A pod spec, with the workload or bare Pod that holds it.
#[derive(Debug)]
pub(crate) struct PodOwner {
    pub kind: Kind,
    pub meta: Meta,
    pub replicas: Option<u32>,
    pub pod_meta: Meta,
    pub pod: AutoscalerPod,
    /// How many pods still run an older template.
    pub old_pods: u32,
    /// Whether the workload is paused, or replaces a pod only when someone deletes it.
    pub holds_rollout: bool,
}

/// The fields of a pod spec that bear on an autoscaler.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AutoscalerPod {
    service_account_name: Str,
    /// The older spelling of `serviceAccountName`.
    service_account: Str,
    pub containers: Vec<Container>,
    pub volumes: Vec<Volume>,
}

impl PodOwner {
    pub(crate) fn from_workload(kind: &Kind, workload: Workload<AutoscalerPod>) -> Self {
        // The status counts even if it is behind the spec, since a pod that was old before the
        // latest change is still old. It does not count if no controller wrote it.
        let old_pods = match &workload.status {
            Some(status) if status.observed_generation > 0 => {
                status.replicas.saturating_sub(status.updated_replicas)
            }
            _ => 0,
        };
        let holds_rollout = workload.holds_rollout();
        let replicas = workload.spec.replicas;
        let template = workload.spec.into_template();
        Self {
            kind: kind.clone(),
            meta: workload.metadata,
            replicas,
            pod_meta: template.metadata,
            pod: template.spec,
            old_pods,
            holds_rollout,
        }
    }

    pub(crate) fn from_pod(pod: PodTemplate<AutoscalerPod>) -> Self {
        Self {
            kind: Kind::POD,
            meta: pod.metadata.clone(),
            replicas: None,
            pod_meta: pod.metadata,
            pod: pod.spec,
            old_pods: 0,
            holds_rollout: false,
        }
    }

    pub(crate) fn service_account(&self) -> &str {
        let names = [&self.pod.service_account_name, &self.pod.service_account];
        names.into_iter().find(|name| !name.is_empty()).map_or("default", Str::as_str)
    }

    /// The values that a variable can take from the pod through the downward API.
    pub(crate) fn pod_fields(&self) -> PodFields<'_> {
        PodFields {
            namespace: &self.meta.namespace,
            service_account: self.service_account(),
            metadata: &self.pod_meta,
        }
    }

    pub(crate) fn pod_spec_path(&self) -> FieldPath {
        FieldPath::of(if self.kind == Kind::POD { "spec" } else { "spec.template.spec" })
    }
}

/// A cheap test that every autoscaler passes, made before any ConfigMap is read.
pub(crate) fn may_be_autoscaler(container: &Container) -> bool {
    container.image.contains("cluster-autoscaler")
        || container.words().any(|word| {
            word.contains("clusterapi") || (word.contains("cloud-provider") && word.contains('$'))
        })
}

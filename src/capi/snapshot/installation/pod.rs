//! The parts of a workload that tell how an autoscaler is started.

use serde::Deserialize;

use crate::capi::snapshot::installation::volume::Volume;
use crate::k8s::{Container, FieldPath, Kind, Meta, PodFields, PodTemplate, Str, Workload};

/// A pod spec, with the workload or bare Pod that holds it.
#[derive(Debug)]
pub struct PodOwner {
    pub kind: Kind,
    pub meta: Meta,
    pub replicas: Option<u32>,
    pub pod_meta: Meta,
    pub pod: AutoscalerPod,
    /// Pods that still run an older template.
    pub old_pods: u32,
    /// It is paused, or replaces a pod only when someone deletes it.
    pub holds_rollout: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerPod {
    service_account_name: Str,
    service_account: Str,
    pub containers: Vec<Container>,
    pub volumes: Vec<Volume>,
}

impl PodOwner {
    pub fn of_workload(kind: &Kind, workload: Workload<AutoscalerPod>) -> Self {
        // Pods that were old before the latest change are old still. A status that no controller
        // wrote says nothing about templates.
        let status = workload.status.as_ref().filter(|status| status.observed_generation > 0);
        let old_pods = status.map_or(0, |it| it.replicas.saturating_sub(it.updated_replicas));
        let (holds_rollout, replicas) = (workload.holds_rollout(), workload.spec.replicas);
        let PodTemplate { metadata: pod_meta, spec: pod } = workload.spec.into_template();
        let (kind, meta) = (kind.clone(), workload.metadata);
        Self { kind, meta, replicas, pod_meta, pod, old_pods, holds_rollout }
    }

    pub fn of_pod(PodTemplate { metadata: meta, spec: pod }: PodTemplate<AutoscalerPod>) -> Self {
        let (kind, pod_meta) = (Kind::POD, meta.clone());
        Self { kind, meta, replicas: None, pod_meta, pod, old_pods: 0, holds_rollout: false }
    }
}

/// A cheap test that every autoscaler passes, made before any ConfigMap is read.
pub fn may_be_autoscaler(container: &Container) -> bool {
    container.image.contains("cluster-autoscaler")
        || container.words().any(|word| {
            word.contains("clusterapi") || (word.contains("cloud-provider") && word.contains('$'))
        })
}

impl PodOwner {
    pub fn service_account(&self) -> &str {
        let names = [&self.pod.service_account_name, &self.pod.service_account];
        names.into_iter().find(|name| !name.is_empty()).map_or("default", Str::as_str)
    }

    pub fn pod_fields(&self) -> PodFields<'_> {
        PodFields {
            namespace: &self.meta.namespace,
            service_account: self.service_account(),
            metadata: &self.pod_meta,
        }
    }

    pub fn pod_spec_path(&self) -> FieldPath {
        FieldPath::of(if self.kind == Kind::POD { "spec" } else { "spec.template.spec" })
    }
}

//! The kinds that make pods: where each keeps its template, and how far its rollout has come.

use serde::Deserialize;
use serde_json::Value;

use super::{FieldPath, Kind, Meta, OwnerReference, PartialObjectMeta, Selector, Str};

/// A kind that makes pods, and where it keeps their template.
#[derive(Debug)]
pub struct WorkloadKind {
    pub kind: Kind,
    /// As kubectl takes it, such as `deploy`.
    pub short_name: &'static str,
    /// The keys that lead to the pod template. A Pod is its own.
    template: &'static [&'static str],
}

/// An object of a [`WorkloadKind`] other than Pod. `Spec` is the caller's view of the pod spec.
#[derive(Debug, Default, Deserialize)]
#[serde(default, bound = "Spec: Default + Deserialize<'de>")]
pub struct Workload<Spec> {
    pub metadata: Meta,
    pub spec: WorkloadSpec<Spec>,
    /// A manifest has none.
    pub status: Option<WorkloadStatus>,
}

/// The `spec` of a [`Workload`]: the fields of all those kinds together.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "Spec: Default + Deserialize<'de>")]
pub struct WorkloadSpec<Spec> {
    pub replicas: Option<u32>,
    /// A ReplicationController's or DeploymentConfig's is a plain map, which reads as empty.
    pub selector: Selector,
    pub paused: bool,
    #[serde(alias = "updateStrategy")]
    pub strategy: Strategy,
    pub min_ready_seconds: u32,
    pub volume_claim_templates: Vec<PartialObjectMeta>,
    pub pod_management_policy: Str,
    pub ordinals: Ordinals,
    pub backoff_limit: Option<u32>,
    pub backoff_limit_per_index: Option<u32>,
    pub pod_failure_policy: Option<Value>,
    template: PodTemplate<Spec>,
    job_template: Option<Box<JobTemplate<Spec>>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, bound = "Spec: Default + Deserialize<'de>")]
struct JobTemplate<Spec> {
    spec: WorkloadSpec<Spec>,
}

/// The pod that a workload makes.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodTemplate<Spec> {
    pub metadata: Meta,
    pub spec: Spec,
}

/// A Deployment's `strategy`, or the `updateStrategy` of a StatefulSet or DaemonSet.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    pub r#type: Str,
    pub rolling_update: Option<RollingUpdate>,
}

/// The settings of the strategy `RollingUpdate`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollingUpdate {
    /// A number or a percentage.
    pub max_surge: Option<Value>,
    /// A number or a percentage.
    pub max_unavailable: Option<Value>,
    pub partition: u32,
}

/// How a StatefulSet numbers its pods.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

/// An entry of a workload's `status.conditions`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct WorkloadCondition {
    pub reason: Str,
}

/// The `status` of a [`Workload`]: the fields of all those kinds together.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    pub observed_generation: i64,
    #[serde(alias = "currentNumberScheduled")]
    pub replicas: u32,
    #[serde(alias = "updatedNumberScheduled")]
    pub updated_replicas: u32,
    pub current_replicas: u32,
    pub current_revision: Str,
    pub update_revision: Str,
    /// Of a Job, the pods that have failed.
    pub failed: u32,
    pub uncounted_terminated_pods: UncountedPods,
    pub conditions: Vec<WorkloadCondition>,
}

/// The UIDs of a Job's pods that have ended, and that its counts do not include yet.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct UncountedPods {
    pub failed: Vec<Str>,
}

/// How far a Deployment, StatefulSet or DaemonSet has come in replacing its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RolloutState {
    /// Its controller has not seen the latest change.
    Unobserved,
    /// Pods that are not terminating still run an older template.
    InProgress {
        old_pods: u32,
    },
    Complete,
}

impl WorkloadKind {
    /// Owners come before what they own.
    pub const ALL: &[Self] = &[
        Self::new(Kind::DEPLOYMENT, "deploy", &["spec", "template"]),
        Self::new(Kind::DEPLOYMENT_CONFIG, "dc", &["spec", "template"]),
        Self::new(Kind::STATEFUL_SET, "sts", &["spec", "template"]),
        Self::new(Kind::DAEMON_SET, "ds", &["spec", "template"]),
        Self::new(Kind::CRON_JOB, "cj", &["spec", "jobTemplate", "spec", "template"]),
        Self::new(Kind::REPLICA_SET, "rs", &["spec", "template"]),
        Self::new(Kind::REPLICATION_CONTROLLER, "rc", &["spec", "template"]),
        Self::new(Kind::JOB, "job", &["spec", "template"]),
        Self::new(Kind::POD, "po", &[]),
    ];

    const fn new(kind: Kind, short_name: &'static str, template: &'static [&'static str]) -> Self {
        Self { kind, short_name, template }
    }

    pub fn of(kind: &Kind) -> Option<&'static Self> {
        Self::ALL
            .iter()
            .find(|known| known.kind.group == kind.group && known.kind.name == kind.name)
    }

    /// Whether the owner is of one of these kinds. Any other owner of a workload is an operator.
    pub fn is_owner(owner: &OwnerReference) -> bool {
        Self::ALL
            .iter()
            .any(|known| known.kind.group == owner.group() && known.kind.name == owner.kind)
    }

    /// Where the pod's `metadata` and `spec` are.
    pub fn template_path(&self) -> FieldPath {
        self.template.iter().fold(FieldPath::default(), |path, key| path.key(key))
    }
}

impl<Spec> WorkloadSpec<Spec> {
    /// The pod template. For a CronJob, it is the template of its Jobs.
    pub fn into_template(self) -> PodTemplate<Spec> {
        self.job_template.map_or(self.template, |job| job.spec.template)
    }
}

impl<Spec> Workload<Spec> {
    pub fn rollout(&self) -> RolloutState {
        match &self.status {
            Some(status) if status.observed_generation < self.metadata.generation => {
                RolloutState::Unobserved
            }
            Some(status) if status.replicas > status.updated_replicas => {
                RolloutState::InProgress { old_pods: status.replicas - status.updated_replicas }
            }
            _ => RolloutState::Complete,
        }
    }

    /// Whether a changed template replaces no pod until someone resumes it or deletes the pod.
    pub fn holds_rollout(&self) -> bool {
        self.spec.paused || self.spec.strategy.r#type == "OnDelete"
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::k8s::decode;

    fn workload(object: Value) -> Workload<Value> {
        decode(object.to_string().as_bytes()).unwrap()
    }

    #[test]
    fn each_kind_is_read_where_it_keeps_its_template() {
        for kind in WorkloadKind::ALL.iter().filter(|known| known.kind != Kind::POD) {
            let object = kind
                .template
                .iter()
                .rev()
                .fold(json!({"spec": 7}), |inner, key| json!({*key: inner}));
            assert_eq!(workload(object).spec.into_template().spec, 7, "{}", kind.kind.name);
        }
    }

    #[test]
    fn a_rollout_is_complete_once_it_is_observed_and_no_old_pod_is_left() {
        use RolloutState::*;
        for (status, state) in [
            (Value::Null, Complete),
            (json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2}), Unobserved),
            (json!({"observedGeneration": 2, "replicas": 2}), InProgress { old_pods: 2 }),
            (
                json!({"observedGeneration": 2, "currentNumberScheduled": 3, "updatedNumberScheduled": 2}),
                InProgress { old_pods: 1 },
            ),
            (json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2}), Complete),
        ] {
            let object = json!({"metadata": {"generation": 2}, "status": status});
            assert_eq!(workload(object).rollout(), state);
        }
    }
}

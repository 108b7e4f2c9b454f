//! PodDisruptionBudgets as the API has them. `drain::pdb` does their arithmetic.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::record::OF_PROTECT;
use super::{Condition, Pod};
use crate::k8s::{Meta, ObjectRef, Selector, Str};

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pdb {
    pub metadata: Meta,
    pub spec: PdbSpec,
    /// `None` in a manifest.
    pub status: Option<ReportedStatus>,
}

/// The pods that a PDB selects, and how many of them must stay available.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PdbSpec {
    /// Null matches no pod; empty matches the whole namespace.
    pub selector: Option<Selector>,
    pub min_available: Option<IntOrPercent>,
    pub max_unavailable: Option<IntOrPercent>,
    pub unhealthy_pod_eviction_policy: Str,
}

/// The status that the disruption controller last wrote for a PDB.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReportedStatus {
    pub observed_generation: i64,
    pub disruptions_allowed: i32,
    pub current_healthy: i32,
    pub desired_healthy: i32,
    pub expected_pods: i32,
    /// The pods whose eviction has been granted, and when. None of them counts as healthy.
    pub disrupted_pods: BTreeMap<Str, Option<Timestamp>>,
    pub conditions: Vec<Condition>,
}

/// A number of pods, or a percentage of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub enum IntOrPercent {
    Count(u32),
    Percent(u32),
}

impl TryFrom<serde_json::Value> for IntOrPercent {
    type Error = String;

    fn try_from(value: serde_json::Value) -> Result<Self, String> {
        let count = value.as_u64().and_then(|count| count.try_into().ok()).map(Self::Count);
        let percent = || value.as_str()?.strip_suffix('%')?.parse().ok().map(Self::Percent);
        count
            .or_else(percent)
            .ok_or_else(|| format!("{value} is neither a whole number nor a percentage"))
    }
}

impl Pdb {
    pub fn covers(&self, pod: &Pod) -> bool {
        self.metadata.namespace == pod.namespace
            && self.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
    }

    /// Whether `protect` has made it, for as long as one run lasts.
    pub fn is_temporary(&self) -> bool {
        self.metadata.labels.contains(OF_PROTECT)
    }

    /// Whether the PDB's status has granted the pod's eviction, in `disruptedPods`.
    pub fn lists_as_disrupted(&self, pod: &Pod) -> bool {
        self.status.as_ref().is_some_and(|status| status.disrupted_pods.contains_key(&pod.name))
    }

    /// Why the controller cannot compute this budget, if it says so.
    pub fn sync_failure(&self) -> Option<&str> {
        let mut conditions = self.status.as_ref()?.conditions.iter();
        conditions
            .find(|condition| condition.reason == "SyncFailed")
            .map(|condition| condition.message.as_str())
    }

    pub fn object(&self) -> ObjectRef {
        ObjectRef::new("PodDisruptionBudget", &self.metadata.namespace, &self.metadata.name)
    }
}

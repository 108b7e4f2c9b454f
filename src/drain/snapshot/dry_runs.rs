//! What the server answered to dry runs and access reviews, as plain data.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another. A withdrawn pod is
//! marked not ready, and then settles: it runs on until the proxies have dropped it.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Controller, PodSpec, Quota, Workload, WorkloadRef};
use crate::cluster::Gap;
use crate::k8s::Str;

/// The server's answers to the dry runs and access reviews of one check.
#[derive(Clone, Default)]
pub struct DryRuns {
    admissions: FxHashMap<(Controller, Str, Str), Admission>,
    /// Why the server refuses to detach a pod of this Deployment.
    pub detach_refusals: FxHashMap<WorkloadRef, String>,
    /// Only those who may delete a pod may change its owner references, as on OpenShift.
    pub guards_owner_references: bool,
    pub forbidden: ForbiddenWrites,
}

/// The namespaces in which the caller may not make a write that settling needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ForbiddenWrites {
    /// Marking a pod not ready.
    pub withdrawal: BTreeSet<Str>,
    /// Taking a place in a PDB's status, and giving it back.
    pub reservation: BTreeSet<Str>,
}

/// The answer to the creation of a replacement.
#[derive(Clone, Debug)]
pub enum Admission {
    /// The pod is admitted. The spec is as admission left it, if the server returned one.
    Admitted(Option<Arc<PodSpec>>),
    /// Only a quota refuses the pod. The quota is rebuilt from the refusal, and still counts the
    /// old pod.
    OverQuota(Box<Quota>),
    Refused(String),
    Unreadable(Gap),
    Unknown(String),
}

fn key(owner: &Workload) -> (Controller, Str, Str) {
    (owner.controller, owner.namespace.clone(), owner.name.clone())
}

impl DryRuns {
    /// The answer to the dry run of a pod from this controller's template, if one was made.
    pub fn admission(&self, owner: &Workload) -> Option<&Admission> {
        self.admissions.get(&key(owner))
    }

    pub fn set_admission(&mut self, owner: &Workload, admission: Admission) {
        self.admissions.insert(key(owner), admission);
    }
}

//! Objects that a running pod needed only in order to start, and that have gone since.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::CheckContext;
use super::found::{Findings, Found};
use crate::cluster::Gap;
use crate::drain::ids;
use crate::drain::plan::WorkloadPlan;
use crate::drain::plan::replacement::template_claims;
use crate::drain::snapshot::{Pod, PodSpec, Snapshot, Volume};
use crate::k8s::{Kind, ObjectRef, Scope, Str};
use crate::report::{Command, Finding, Fix, Severity};
use crate::words;

/// What this check could not check, where it cannot.
const SUBJECT: &str = "that the objects which replacements refer to still exist";

/// The kinds and names of the objects that the control plane creates again by itself.
const RECREATED: [(&str, &str); 4] = [
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("PriorityClass", "system-cluster-critical"),
    ("PriorityClass", "system-node-critical"),
];

/// An object that a replacement refers to, and what is wrong with it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Missing {
    object: ObjectRef,
    absence: Absence,
}

/// The way in which a referenced object is missing.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Absence {
    Gone,
    /// The ConfigMap or Secret exists, but without these keys.
    KeysGone(Vec<Str>),
    /// The Secret exists, but the data that would show whether it has these keys is not at hand.
    KeysUnknown(Vec<Str>),
    /// The claim is being deleted, and is kept only while a pod uses it.
    Deleting,
    /// An image pull secret is gone. The kubelet tries the pull without it.
    PullSecretGone,
    /// An ephemeral volume names no StorageClass, and none is the default.
    NoDefaultClass,
}

/// A workload that refers to a missing object, with one of its leaving pods.
struct Referrer<'p, 'a> {
    workload: &'p WorkloadPlan<'a>,
    pod: &'a Pod,
}

/// Looks up the references of one pod's replacement.
struct Lookups<'p> {
    cluster: &'p Snapshot,
    pod: &'p Pod,
    /// The spec of the replacement.
    spec: &'p PodSpec,
    missing: Vec<Missing>,
    /// Why some references could not be looked up.
    gaps: Vec<&'p Gap>,
}

pub(super) fn check(context: &CheckContext<'_, '_>) -> Findings {
    let mut findings = Findings::default();
    let mut referrers: BTreeMap<Missing, Vec<Referrer<'_, '_>>> = BTreeMap::new();
    for workload in &context.plan.workloads {
        for (pod, replacement) in workload.replacements() {
            let lookups = Lookups::run(context.cluster, pod, &replacement.spec);
            for gap in lookups.gaps {
                findings.unchecked.gap(SUBJECT, gap);
            }
            for missing in lookups.missing {
                referrers.entry(missing).or_default().push(Referrer { workload, pod });
            }
        }
    }
    for (missing, mut referrers) in referrers {
        referrers.dedup_by(|one, other| one.workload.workload_ref == other.workload.workload_ref);
        if let Absence::KeysUnknown(_) = missing.absence {
            findings.add(unknown_keys(missing, &referrers));
            continue;
        }
        // A pod that lacks a ConfigMap or a Secret is created and scheduled, and fails only to start.
        let prevents_creation = !["ConfigMap", "Secret"].contains(&missing.object.kind.as_str());
        let harmed = referrers.iter().map(|referrer| &referrer.workload.workload_ref);
        let found = Found::harming(missing_reference(missing, &referrers), harmed);
        findings.add(Found { prevents_creation, ..found });
    }
    findings
}

/// The ConfigMaps, Secrets, service account and classes without which no pod of this spec starts.
pub(crate) fn required_objects(spec: &PodSpec) -> Vec<(Kind, &Str)> {
    let mut required = Vec::new();
    required.extend(spec.required_config_maps().into_iter().map(|name| (Kind::CONFIG_MAP, name)));
    required.extend(spec.required_secrets().into_iter().map(|name| (Kind::SECRET, name)));
    required.push((Kind::SERVICE_ACCOUNT, &spec.service_account_name));
    required.push((Kind::PRIORITY_CLASS, &spec.priority_class_name));
    required.push((Kind::RUNTIME_CLASS, &spec.runtime_class_name));
    required.retain(|(kind, name)| {
        !name.is_empty() && !RECREATED.contains(&(kind.name.as_str(), name.as_str()))
    });
    required
}

impl<'p> Lookups<'p> {
    fn run(cluster: &'p Snapshot, pod: &'p Pod, spec: &'p PodSpec) -> Self {
        let mut lookups = Self { cluster, pod, spec, missing: Vec::new(), gaps: Vec::new() };
        for (kind, name) in required_objects(spec) {
            lookups.require(&kind, name, Absence::Gone);
        }
        for secret in cluster.pull_secrets(pod, spec) {
            if !secret.name.is_empty() {
                lookups.require(&Kind::SECRET, &secret.name, Absence::PullSecretGone);
            }
        }
        lookups.require_config_map_keys();
        lookups.require_secret_keys();
        lookups.require_claims();
        lookups.require_storage_classes();
        lookups
    }

    fn add_missing(&mut self, kind: &Kind, name: &str, absence: Absence) {
        let object = ObjectRef::of(kind, self.namespace_of(kind), name);
        self.missing.push(Missing { object, absence });
    }

    fn namespace_of(&self, kind: &Kind) -> &'p str {
        if kind.scope == Scope::Cluster { "" } else { &self.pod.namespace }
    }

    fn require(&mut self, kind: &Kind, name: &str, absence: Absence) {
        match self.exists(kind, name) {
            Ok(true) => {}
            Ok(false) => self.add_missing(kind, name, absence),
            Err(gap) => self.gaps.push(gap),
        }
    }

    /// For one of the kinds of [`required_objects`].
    fn exists(&self, kind: &Kind, name: &str) -> Result<bool, &'p Gap> {
        let cluster = self.cluster;
        let namespace = self.namespace_of(kind);
        Ok(if *kind == Kind::CONFIG_MAP {
            cluster.config_maps.get(namespace, name)?.is_some()
        } else if *kind == Kind::SECRET {
            cluster.secrets.get(namespace, name)?.is_some()
        } else if *kind == Kind::SERVICE_ACCOUNT {
            cluster.service_accounts.get(namespace, name)?.is_some()
        } else if *kind == Kind::PRIORITY_CLASS {
            cluster.priority_classes.get(namespace, name)?.is_some()
        } else {
            cluster.runtime_classes.get(namespace, name)?.is_some()
        })
    }

    fn require_config_map_keys(&mut self) {
        for (name, required) in self.spec.required_config_map_keys() {
            match self.cluster.config_map_keys.get(&self.pod.namespace, name) {
                Ok(Some(keys)) => {
                    let has_key = |key: &str| Some(keys.contains(key));
                    self.require_keys(&Kind::CONFIG_MAP, name, &required, has_key);
                }
                Ok(None) => {}
                Err(gap) => self.gaps.push(gap),
            }
        }
    }

    fn require_secret_keys(&mut self) {
        for (name, required) in self.spec.required_secret_keys() {
            // `require` has reported a Secret that is gone or cannot be read.
            if let Ok(Some(keys)) = self.cluster.secrets.get(&self.pod.namespace, name) {
                self.require_keys(&Kind::SECRET, name, &required, |key| keys.has(key));
            }
        }
    }

    /// Finds the `required` keys that an existing object lacks or may lack. `has_key` returns `None`
    /// where it cannot tell.
    fn require_keys(
        &mut self,
        kind: &Kind,
        name: &str,
        required: &BTreeSet<&Str>,
        has_key: impl Fn(&str) -> Option<bool>,
    ) {
        let mut gone = Vec::new();
        let mut unknown = Vec::new();
        for &key in required {
            match has_key(key) {
                Some(true) => {}
                Some(false) => gone.push(key.clone()),
                None => unknown.push(key.clone()),
            }
        }
        if !gone.is_empty() {
            self.add_missing(kind, name, Absence::KeysGone(gone));
        }
        if !unknown.is_empty() {
            self.add_missing(kind, name, Absence::KeysUnknown(unknown));
        }
    }

    fn require_claims(&mut self) {
        for name in self.spec.claims() {
            match self.cluster.claims.get(&self.pod.namespace, name) {
                Ok(None) if !self.stateful_set_recreates(name) => {
                    self.add_missing(&Kind::PVC, name, Absence::Gone);
                }
                Ok(Some(claim)) if claim.metadata.deletion_timestamp.is_some() => {
                    self.add_missing(&Kind::PVC, name, Absence::Deleting);
                }
                Ok(_) => {}
                Err(gap) => self.gaps.push(gap),
            }
        }
    }

    /// Whether the pod's controller creates this claim again from one of its claim templates.
    fn stateful_set_recreates(&self, claim: &Str) -> bool {
        let Some(controller) = self.pod.controller.as_deref() else { return false };
        let owner = self.cluster.workloads.get(&self.pod.namespace, controller).found();
        owner.is_some_and(|set| template_claims(set, self.pod).any(|made| made.claim == *claim))
    }

    /// Each new pod gets new claims for its ephemeral volumes, which need a class or a free volume.
    fn require_storage_classes(&mut self) {
        for (_, ephemeral) in self.spec.ephemeral_volumes() {
            let wanted = ephemeral.storage_class_name();
            // An empty name asks for a volume of no class.
            if wanted == Some("") {
                continue;
            }
            let name = wanted.unwrap_or_default();
            let is_free = |volume: &Volume| {
                volume.spec.storage_class_name == name && volume.status.phase == "Available"
            };
            match self.cluster.storage_class(wanted) {
                Ok(None) if !self.cluster.volumes.seen().any(is_free) => {
                    let absence =
                        if wanted.is_some() { Absence::Gone } else { Absence::NoDefaultClass };
                    self.add_missing(&Kind::STORAGE_CLASS, name, absence);
                }
                Ok(_) => {}
                Err(gap) => self.gaps.push(gap),
            }
        }
    }
}

fn missing_reference(missing: Missing, referrers: &[Referrer<'_, '_>]) -> Finding {
    let Missing { object, absence } = missing;
    let workloads = || referrers.iter().map(|referrer| referrer.workload);
    let names = words::list(workloads().map(|workload| &workload.workload_ref));
    let severity = if absence == Absence::PullSecretGone {
        Severity::Warning
    } else {
        workloads().map(WorkloadPlan::severity_of_loss).min().unwrap_or(Severity::Error)
    };
    let fix = referrers.iter().find_map(|referrer| recreate(&object, referrer.pod));
    let hint = if fix.is_some() {
        "If you have the original manifest, apply that: the fix knows only what the running pod shows."
    } else if absence == Absence::PullSecretGone {
        "Restore it, or remove the reference from the workload or its ServiceAccount."
    } else {
        "Restore it, or remove the reference from the workload."
    };
    let finding = Finding::new(ids::MISSING_REFERENCE, severity, absence.message(&names))
        .related(workloads().map(|workload| workload.workload_ref.object()))
        .hint(hint)
        .fix(fix);
    // A default StorageClass that is missing has no name.
    if object.name.is_empty() { finding } else { finding.on(object) }
}

/// The `unknown` finding on a Secret that may lack required keys.
fn unknown_keys(missing: Missing, referrers: &[Referrer<'_, '_>]) -> Finding {
    let Missing { object, absence } = missing;
    let workloads = || referrers.iter().map(|referrer| &referrer.workload.workload_ref);
    let message = absence.message(&words::list(workloads()));
    let namespace = object.namespace.as_deref().unwrap_or_default();
    let describe = Command::kubectl(["describe", "secret", &object.name]).namespace(namespace);
    Finding::new(ids::MISSING_REFERENCE, Severity::Unknown, message)
        .related(workloads().map(|workload| workload.object()))
        .hint("To see its keys:")
        .command(describe)
        .on(object)
}

/// Such as "the key host" or "the keys host and port".
fn the_keys(keys: &[Str]) -> String {
    let noun = if keys.len() == 1 { "key" } else { "keys" };
    format!("the {noun} {}", words::list(keys))
}

impl Absence {
    /// The message of a finding on the missing object. `workloads` lists those that refer to it.
    fn message(&self, workloads: &str) -> String {
        match self {
            Self::Gone => {
                format!("No new pod of {workloads} can start, because this does not exist.")
            }
            Self::KeysGone(keys) => {
                format!(
                    "No new pod of {workloads} can start, because this lacks {}.",
                    the_keys(keys)
                )
            }
            Self::KeysUnknown(keys) => format!(
                "Could not tell whether it has {}, which new pods of {workloads} need to start.",
                the_keys(keys)
            ),
            Self::Deleting => format!(
                "It is being deleted, and goes with its data as soon as {workloads} lets go of it."
            ),
            Self::PullSecretGone => format!(
                "It does not exist, so new pods of {workloads} pull their images without it. That \
                 fails for a private image."
            ),
            Self::NoDefaultClass => format!(
                "No StorageClass is the default, and the ephemeral volumes of {workloads} name none."
            ),
        }
    }
}

/// The fix that creates the object again, where the running pod shows all that it must hold.
fn recreate(object: &ObjectRef, pod: &Pod) -> Option<Fix> {
    let ObjectRef { kind, namespace, name } = object;
    if *kind == Kind::SERVICE_ACCOUNT.name {
        let metadata = json!({"name": name, "namespace": namespace});
        return Some(Fix::Create(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})));
    }
    if *kind != Kind::PRIORITY_CLASS.name || pod.spec.priority_class_name != *name {
        return None;
    }
    let mut class = json!({
        "apiVersion": Kind::PRIORITY_CLASS.api_version(),
        "kind": kind,
        "metadata": {"name": name},
        "value": pod.spec.priority?,
    });
    if pod.spec.preemption_policy == "Never" {
        class["preemptionPolicy"] = "Never".into();
    }
    Some(Fix::Create(class))
}

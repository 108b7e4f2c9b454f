//! Objects that the running pod needed only to start, and that have gone since.

use std::collections::BTreeMap;

use serde_json::json;

use super::CheckContext;
use crate::cluster::Gap;
use crate::drain::ids;
use crate::drain::plan::WorkloadPlan;
use crate::drain::plan::replacement::own_claims;
use crate::drain::snapshot::{Pod, PodSpec, Replacement, Snapshot, Volume};
use crate::k8s::{Kind, ObjectRef, Scope, Str};
use crate::report::{Finding, Fix, Severity};
use crate::words;

const WHAT: &str = "that the objects which replacements refer to still exist";
/// The control plane recreates these by itself.
const SELF_HEALING: [(&str, &str); 4] = [
    ("ServiceAccount", "default"),
    ("ConfigMap", "kube-root-ca.crt"),
    ("PriorityClass", "system-cluster-critical"),
    ("PriorityClass", "system-node-critical"),
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Absence {
    Gone,
    /// The ConfigMap exists, without these keys.
    KeysGone(Vec<Str>),
    /// Kept only while a pod uses it.
    Deleting,
    /// The kubelet goes on without it.
    PullSecretGone,
    /// An ephemeral volume names no class, and none is the default.
    NoDefaultClass,
}

/// What a look-up found wrong, if anything.
type Lack<'a> = Result<Option<(ObjectRef, Absence)>, &'a Gap>;

pub(super) fn check(context: &mut CheckContext<'_, '_>) {
    let cluster = context.cluster;
    let mut missing: BTreeMap<_, Vec<(&WorkloadPlan<'_>, &Pod)>> = BTreeMap::new();
    for workload_plan in &context.plan.workloads {
        for (pod, replacement) in workload_plan.replacements() {
            let all = named(cluster, pod, &replacement.spec)
                .chain(keys(cluster, pod, &replacement.spec))
                .chain(claims(cluster, pod, replacement))
                .chain(storage_classes(cluster, &replacement.spec));
            for lack in all {
                match lack {
                    Ok(Some(lack)) => missing.entry(lack).or_default().push((workload_plan, pod)),
                    Ok(None) => {}
                    Err(gap) => context.unchecked.gap(WHAT, gap),
                }
            }
        }
    }
    for ((object, absence), mut users) in missing {
        users.dedup_by(|a, b| a.0.workload_ref == b.0.workload_ref);
        let bears_on_placement = !["ConfigMap", "Secret"].contains(&object.kind.as_str());
        let finding = finding(object, absence, &users);
        context.report_for(
            users.iter().map(|(workload_plan, _)| &workload_plan.workload_ref),
            finding,
        );
        if bears_on_placement {
            context.explain(users.iter().map(|(it, _)| it.workload_ref.object()));
        }
    }
}

fn finding(object: ObjectRef, absence: Absence, users: &[(&WorkloadPlan<'_>, &Pod)]) -> Finding {
    let workload_plans = || users.iter().map(|(workload_plan, _)| workload_plan);
    let loss = workload_plans()
        .map(|workload_plan| workload_plan.severity_of_loss())
        .min()
        .unwrap_or(Severity::Error);
    let workloads = words::list(workload_plans().map(|workload_plan| &workload_plan.workload_ref));
    let message = match &absence {
        Absence::Gone => {
            format!("No new pod of {workloads} can start, because this does not exist.")
        }
        Absence::KeysGone(keys) => format!(
            "No new pod of {workloads} can start, because this lacks the {} {}.",
            if keys.len() == 1 { "key" } else { "keys" },
            words::list(keys)
        ),
        Absence::Deleting => format!(
            "It is being deleted, and goes with its data as soon as {workloads} lets go of it."
        ),
        Absence::PullSecretGone => format!(
            "It does not exist, so new pods of {workloads} pull their images without it. That \
             fails for a private image."
        ),
        Absence::NoDefaultClass => format!(
            "No StorageClass is the default, and the ephemeral volumes of {workloads} name none."
        ),
    };
    let severity = if absence == Absence::PullSecretGone { Severity::Warning } else { loss };
    let fix = users.iter().find_map(|(_, pod)| recreate(&object, pod));
    let hint = match fix {
        Some(_) => {
            "If you have the original manifest, apply that: the fix knows only what the running pod shows."
        }
        None if absence == Absence::PullSecretGone => {
            "Restore it, or remove the reference from the workload or its ServiceAccount."
        }
        None => "Restore it, or remove the reference from the workload.",
    };
    let finding = Finding::new(ids::MISSING_REFERENCE, severity, message)
        .related(workload_plans().map(|workload_plan| workload_plan.workload_ref.object()))
        .hint(hint)
        .fix(fix);
    if object.name.is_empty() { finding } else { finding.on(object) }
}

fn named<'a>(
    cluster: &'a Snapshot,
    pod: &'a Pod,
    spec: &'a PodSpec,
) -> impl Iterator<Item = Lack<'a>> {
    let single = [
        (Kind::SERVICE_ACCOUNT, &spec.service_account_name),
        (Kind::PRIORITY_CLASS, &spec.priority_class_name),
        (Kind::RUNTIME_CLASS, &spec.runtime_class_name),
    ];
    let pull_secrets =
        cluster.pull_secrets(pod, spec).iter().map(|secret| (Kind::SECRET, &secret.name));
    (spec.required_config_maps().into_iter().map(|name| (Kind::CONFIG_MAP, name)))
        .chain(spec.required_secrets().into_iter().map(|name| (Kind::SECRET, name)))
        .chain(single)
        .map(|reference| (reference, Absence::Gone))
        .chain(pull_secrets.map(|reference| (reference, Absence::PullSecretGone)))
        .filter(|((kind, name), _)| !name.is_empty() && !SELF_HEALING.contains(&(&kind.name, name)))
        .map(|((kind, name), absence)| {
            let namespace = if kind.scope == Scope::Cluster { "" } else { &pod.namespace };
            let exists = match cluster.names.get(&kind) {
                Some(names) => names.get(namespace, name)?.is_some(),
                None if kind == Kind::SERVICE_ACCOUNT => {
                    cluster.service_accounts.get(namespace, name)?.is_some()
                }
                None if kind == Kind::PRIORITY_CLASS => {
                    cluster.priority_classes.get("", name)?.is_some()
                }
                None => cluster.runtime_classes.get("", name)?.is_some(),
            };
            Ok((!exists).then(|| (ObjectRef::of(&kind, namespace, name), absence)))
        })
}

/// The keys that have gone from ConfigMaps that still exist. Those of a Secret are not read, since
/// its values would come with them.
fn keys<'a>(cluster: &'a Snapshot, pod: &Pod, spec: &PodSpec) -> Vec<Lack<'a>> {
    let mut lacks = Vec::new();
    let mut gone: BTreeMap<&Str, Vec<Str>> = BTreeMap::new();
    for (name, key) in spec.required_config_map_keys() {
        match cluster.config_map_keys.get(&pod.namespace, name) {
            Ok(Some(keys)) if !keys.contains(key) => {
                gone.entry(name).or_default().push(key.clone())
            }
            Ok(_) => {}
            Err(gap) => lacks.push(Err(gap)),
        }
    }
    for (name, keys) in gone {
        let object = ObjectRef::of(&Kind::CONFIG_MAP, &pod.namespace, name);
        lacks.push(Ok(Some((object, Absence::KeysGone(keys)))));
    }
    lacks
}

fn claims<'a>(
    cluster: &'a Snapshot,
    pod: &'a Pod,
    replacement: &'a Replacement<'_>,
) -> impl Iterator<Item = Lack<'a>> {
    let owner =
        pod.controller.as_ref().and_then(|it| cluster.workloads.get(&pod.namespace, it).found());
    replacement.spec.claims().map(move |name| {
        let is_recreated =
            || owner.is_some_and(|it| own_claims(it, pod).any(|(_, own)| own == *name));
        let absence = match cluster.claims.get(&pod.namespace, name)? {
            None if !is_recreated() => Absence::Gone,
            Some(claim) if claim.metadata.deletion_timestamp.is_some() => Absence::Deleting,
            _ => return Ok(None),
        };
        Ok(Some((ObjectRef::of(&Kind::PVC, &pod.namespace, name), absence)))
    })
}

/// Each new pod gets new claims for its ephemeral volumes, which need a class or a free volume.
fn storage_classes<'a>(cluster: &'a Snapshot, spec: &'a PodSpec) -> impl Iterator<Item = Lack<'a>> {
    spec.ephemeral_volumes().map(|(_, volume)| {
        let wanted = volume.storage_class_name();
        let name = wanted.unwrap_or_default();
        let is_free =
            |it: &Volume| it.spec.storage_class_name == name && it.status.phase == "Available";
        if wanted == Some("")
            || cluster.storage_class(wanted)?.is_some()
            || cluster.volumes.seen().any(is_free)
        {
            return Ok(None);
        }
        let absence = if wanted.is_some() { Absence::Gone } else { Absence::NoDefaultClass };
        Ok(Some((ObjectRef::of(&Kind::STORAGE_CLASS, "", name), absence)))
    })
}

/// The object, where the running pod shows all that it must hold.
fn recreate(object: &ObjectRef, pod: &Pod) -> Option<Fix> {
    let ObjectRef { kind, namespace, name } = object;
    let object = match kind.as_str() {
        "ServiceAccount" => {
            json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}})
        }
        "PriorityClass" if pod.spec.priority_class_name == *name => {
            let api_version = Kind::PRIORITY_CLASS.api_version();
            let mut class = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "value": pod.spec.priority?});
            if pod.spec.preemption_policy == "Never" {
                class["preemptionPolicy"] = "Never".into();
            }
            class
        }
        _ => return None,
    };
    Some(Fix::Create(object))
}

//! Reads workloads as their templates declare them, whether or not they have pods.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::try_join;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::cluster::{self, Gap, Source};
use crate::concurrent::try_join_all;
use crate::drain::snapshot::{
    Controller, Hpa, Interner, Pdb, Replicas, Replication, Scale, Software, Spec, Template,
    Templates, Workload,
};
use crate::k8s::{
    self, DecodeError, FieldPath, Kind, ListOptions, Meta, ObjectRef, OwnerReference,
    PartialObjectMeta, Scope, Selector, Str, WorkloadKind, decode,
};
use crate::manifest::Manifests;

/// The minimum of each autoscaler, by the object that the autoscaler scales.
type Autoscalers = FxHashMap<ObjectRef, Replicas>;

const SCALED_OBJECT: (&str, &str) = ("keda.sh", "ScaledObject");

/// The built-in workloads, collected as their lists arrive.
#[derive(Default)]
struct BuiltIn {
    templates: BTreeMap<ObjectRef, Template>,
    owners: FxHashMap<ObjectRef, OwnerReference>,
    /// The manifests that set no `replicas`.
    uncounted: Vec<(Kind, ObjectRef)>,
}

impl BuiltIn {
    /// Adds a workload. Of one that another workload creates, only the controller is kept.
    fn add(&mut self, kind: &Kind, json: &[u8]) -> Result<(), DecodeError> {
        if [Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER, Kind::JOB].contains(kind) {
            let PartialObjectMeta { metadata } = decode(json)?;
            if let Some(owner) = metadata.controller() {
                self.owners.insert(object(kind, &metadata), owner.clone());
                return Ok(());
            }
        }
        let workload: k8s::Workload<IgnoredAny> = decode(json)?;
        if workload.spec.replicas.is_none() && workload.metadata.uid.is_empty() {
            self.uncounted.push((kind.clone(), object(kind, &workload.metadata)));
        }
        let mut template = built_in_template(kind, workload);
        read_replication(kind, json, &mut template);
        self.templates.insert(template.object.clone(), template);
        Ok(())
    }
}

/// Reads the workloads and PDBs of one namespace, or with `None`, of all.
pub(crate) async fn read(
    source: &Source,
    namespace: Option<&str>,
) -> Result<Templates, cluster::Error> {
    let query = namespace.map_or(ListOptions::all(), ListOptions::namespace);
    let found = RefCell::new(BuiltIn::default());
    let list = async |kind: &Kind| {
        let mut add = |json: &[u8]| found.borrow_mut().add(kind, json);
        let known = source.each_json(kind, &query, &mut add).await?;
        // A server refuses a list before it looks whether it has the kind. Only OpenShift has
        // DeploymentConfigs, so a refusal to list them is no gap.
        let gap = if *kind == Kind::DEPLOYMENT_CONFIG { None } else { known.err() };
        Ok::<_, cluster::Error>(gap)
    };
    let kinds =
        WorkloadKind::ALL.iter().map(|workload| &workload.kind).filter(|kind| **kind != Kind::POD);
    let pdb_kind = Kind::PDB;
    let hpa_kind = Kind::HPA;
    let (mut gaps, pdbs, hpas) = try_join!(
        try_join_all(kinds.map(list)),
        source.list::<Pdb>(&pdb_kind, &query),
        source.list::<Hpa>(&hpa_kind, &query),
    )?;
    gaps.push(pdbs.as_ref().err().cloned());
    gaps.push(hpas.as_ref().err().cloned());
    let gaps =
        gaps.into_iter().flatten().filter(|gap| matches!(gap, Gap::Forbidden { .. })).collect();

    let BuiltIn { templates: mut all, owners, uncounted } = found.into_inner();
    let mut autoscalers: Autoscalers = hpas.into_iter().flatten().map(hpa_minimum).collect();
    let mut operated = BTreeSet::new();
    if let Some(files) = &source.files {
        keep_live_counts(source, uncounted, &mut all).await?;
        operated = read_custom(files, &query, &mut all, &mut autoscalers)?;
    }
    for (target, minimum) in autoscalers {
        if let Some(template) = all.get_mut(&target) {
            template.autoscale(minimum);
        }
    }
    Ok(Templates { all, owners, pdbs: pdbs.unwrap_or_default(), operated, gaps })
}

/// Gives each manifest that sets no `replicas` the count of its live object. Applying such a
/// manifest leaves the count alone, unless the manifest that was last applied set it.
async fn keep_live_counts(
    source: &Source,
    uncounted: Vec<(Kind, ObjectRef)>,
    all: &mut BTreeMap<ObjectRef, Template>,
) -> Result<(), cluster::Error> {
    let server = Source { files: None, server: source.server.clone() };
    let reads = uncounted.iter().map(|(kind, object)| {
        let namespace = object.namespace.as_deref().unwrap_or_default();
        server.get::<k8s::Workload<IgnoredAny>>(kind, namespace, &object.name)
    });
    for ((_, object), live) in uncounted.iter().zip(try_join_all(reads).await?) {
        let (Ok(Some(live)), Some(template)) = (live, all.get_mut(object)) else { continue };
        let applied = live.metadata.annotations.get(Meta::LAST_APPLIED).unwrap_or_default();
        let applied: Value = serde_json::from_str(applied).unwrap_or_default();
        if applied["spec"]["replicas"].is_null()
            && let Some(count) = live.spec.replicas
            && let Scale::Replicas(replicas) = &mut template.scale
        {
            replicas.count = count;
            template.stated = count;
        }
    }
    Ok(())
}

fn object(kind: &Kind, metadata: &Meta) -> ObjectRef {
    ObjectRef::of(kind, &metadata.namespace, &metadata.name)
}

/// A count of replicas, which `field` of this object sets. An object without a UID is a manifest,
/// since only a server gives one.
fn replicas(count: u32, kind: &Kind, metadata: &Meta, field: &str) -> Replicas {
    let object = object(kind, metadata);
    let is_manifest = metadata.uid.is_empty();
    Replicas { count, object, field: FieldPath::of(field), is_manifest, raisable: None }
}

/// The template of a workload of a built-in kind.
fn built_in_template(kind: &Kind, workload: k8s::Workload<IgnoredAny>) -> Template {
    let k8s::Workload { metadata, mut spec, .. } = workload;
    let count = spec.replicas.unwrap_or(1);
    let scale = if [Kind::JOB, Kind::CRON_JOB].contains(kind) {
        Scale::RunsOnce
    } else if *kind == Kind::DAEMON_SET {
        Scale::EachNode
    } else {
        let remaining = if metadata.deletion_timestamp.is_some() { 0 } else { count };
        Scale::Replicas(replicas(remaining, kind, &metadata, "spec.replicas"))
    };
    Template {
        object: object(kind, &metadata),
        selector: std::mem::take(&mut spec.selector),
        labels: spec.into_template().metadata.labels.into(),
        is_manifest: metadata.uid.is_empty(),
        stated: count,
        scale,
        replication: Replication::Unknown,
        needs_quorum: false,
        may_be_quorum: *kind == Kind::STATEFUL_SET,
        has_owner: metadata.controller().is_some(),
    }
}

/// Sets what a Deployment's or a StatefulSet's replicas are to each other, and the field that adds
/// one. A pod spec that cannot be decoded only costs the fix that would add a replica.
fn read_replication(kind: &Kind, json: &[u8], template: &mut Template) {
    let controllers = [Controller::Deployment, Controller::StatefulSet];
    let Some(controller) = controllers.into_iter().find(|controller| controller.kind() == kind)
    else {
        return;
    };
    let Ok(wire) = decode(json) else { return };
    let workload = Workload::new(controller, wire, &mut Interner::default());
    template.replication = workload.replication();
    template.may_be_quorum |= workload.template.may_be_quorum_member();
    template.needs_quorum = controller == Controller::StatefulSet
        && workload.template.software.is_some_and(Software::always_needs_quorum);
    if let Scale::Replicas(replicas) = &mut template.scale {
        replicas.raisable = workload.replica_field();
    }
}

/// The object that a HorizontalPodAutoscaler scales, and its minimum.
fn hpa_minimum(hpa: Hpa) -> (ObjectRef, Replicas) {
    let Hpa { metadata, spec } = &hpa;
    let target = &spec.scale_target_ref;
    let minimum =
        replicas(spec.min_replicas.unwrap_or(1), &Kind::HPA, metadata, "spec.minReplicas");
    (
        ObjectRef::new(&target.kind, &metadata.namespace, &target.name),
        Replicas { raisable: hpa.replica_field(), ..minimum },
    )
}

/// Adds the custom resources in manifests that are workloads, and KEDA's ScaledObjects. Returns the
/// namespaces in which other custom resources ask for a number of pods, or install a chart.
fn read_custom(
    files: &Manifests,
    query: &ListOptions,
    all: &mut BTreeMap<ObjectRef, Template>,
    autoscalers: &mut Autoscalers,
) -> Result<BTreeSet<Str>, cluster::Error> {
    let mut operated = BTreeSet::new();
    for (group, name) in files.kinds() {
        if Kind::built_in(group, name).is_some() {
            continue;
        }
        let kind = Kind {
            group: group.into(),
            version: Str::default(),
            name: name.into(),
            plural: Str::default(),
            scope: Scope::Namespaced,
        };
        files.each(&kind, query, &mut |json| {
            // Another project's schema may give these fields any type, which is no error.
            let Ok(PartialObjectMeta { metadata }) = decode(json) else { return Ok(()) };
            let Ok(value) = decode::<Value>(json) else { return Ok(()) };
            let spec = &value["spec"];
            if (group, name) == SCALED_OBJECT {
                let (target, minimum) = scaled_object_minimum(&kind, &metadata, spec);
                autoscalers.insert(target, minimum);
            } else if let Some(namespace) = installs_into(name, &metadata, spec) {
                operated.insert(namespace);
            } else if let Some(template) = custom_template(&kind, &metadata, spec, all) {
                all.insert(template.object.clone(), template);
            } else if ["replicas", "instances", "size"].iter().any(|key| spec[key].is_u64()) {
                operated.insert(metadata.namespace);
            }
            Ok(())
        })?;
    }
    Ok(operated)
}

/// The namespace into which a resource of this kind installs workloads that the input does not show.
fn installs_into(kind: &str, metadata: &Meta, spec: &Value) -> Option<Str> {
    let target = match kind {
        "HelmRelease" | "HelmChart" | "ClusterServiceVersion" | "Subscription" => {
            &spec["targetNamespace"]
        }
        "Application" => &spec["destination"]["namespace"],
        "ApplicationSet" => &spec["template"]["spec"]["destination"]["namespace"],
        _ => return None,
    };
    Some(target.as_str().map_or_else(|| metadata.namespace.clone(), Str::from))
}

/// The object that a ScaledObject scales, and its minimum.
fn scaled_object_minimum(kind: &Kind, metadata: &Meta, spec: &Value) -> (ObjectRef, Replicas) {
    let target = &spec["scaleTargetRef"];
    let target_kind = target["kind"].as_str().unwrap_or("Deployment");
    let target_name = target["name"].as_str().unwrap_or_default();
    // KEDA scales to zero by itself. The HorizontalPodAutoscaler that it makes keeps at least one.
    let minimum = as_count(&spec["minReplicaCount"]).unwrap_or(1).max(1);
    (
        ObjectRef::new(target_kind, &metadata.namespace, target_name),
        replicas(minimum, kind, metadata, "spec.minReplicaCount"),
    )
}

/// The template of a custom resource that has a pod template where a Deployment has one, or that
/// takes one from a workload in `all`, as an Argo Rollout may.
fn custom_template(
    kind: &Kind,
    metadata: &Meta,
    spec: &Value,
    all: &BTreeMap<ObjectRef, Template>,
) -> Option<Template> {
    let reference = |key: &str| spec["workloadRef"][key].as_str().unwrap_or_default();
    let referenced = ObjectRef::new(reference("kind"), &metadata.namespace, reference("name"));
    let labels = if let Some(template) = all.get(&referenced) {
        template.labels.clone()
    } else if spec["template"]["spec"]["containers"].is_array() {
        let labels = spec["template"]["metadata"]["labels"].clone();
        Arc::new(serde_json::from_value(labels).unwrap_or_default())
    } else {
        return None;
    };
    // `decode` reads a null field as absent, as the server does.
    let pod_json = spec["template"]["spec"].to_string();
    let stated = as_count(&spec["replicas"]);
    let scale = match stated {
        Some(count) => Scale::Replicas(replicas(count, kind, metadata, "spec.replicas")),
        None => Scale::Unknown,
    };
    Some(Template {
        object: object(kind, metadata),
        labels,
        is_manifest: metadata.uid.is_empty(),
        stated: stated.unwrap_or(1),
        scale,
        replication: Replication::Unknown,
        needs_quorum: false,
        may_be_quorum: spec["volumeClaimTemplates"].is_array()
            || spec["serviceName"].is_string()
            || decode::<Spec>(pod_json.as_bytes()).is_ok_and(|pod| pod.0.may_be_quorum_member()),
        selector: Selector::deserialize(&spec["selector"]).unwrap_or_default(),
        has_owner: metadata.controller().is_some(),
    })
}

fn as_count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

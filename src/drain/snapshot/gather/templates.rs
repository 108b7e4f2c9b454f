//! Reads workloads as their templates declare them, whether or not they have pods.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use futures::try_join;
use rustc_hash::FxHashMap;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::cluster::{self, Gap, Source};
use crate::drain::snapshot::{
    Controller, Hpa, Interner, Pdb, Replicas, Replication, Scale, Template, Templates, Workload,
};
use crate::k8s::{
    self, FieldPath, Kind, ListOptions, Meta, ObjectRef, PartialObjectMeta, Scope, Str,
    WorkloadKind, decode,
};
use crate::manifest::Manifests;

/// By the object that each scales.
type Autoscalers = FxHashMap<ObjectRef, Replicas>;

const SCALED_OBJECT: (&str, &str) = ("keda.sh", "ScaledObject");

/// In one namespace, or in all.
pub async fn read(source: &Source, namespace: Option<&str>) -> Result<Templates, cluster::Error> {
    let query = namespace.map_or(ListOptions::all(), ListOptions::namespace);
    let (found, owners) = (RefCell::new(BTreeMap::new()), RefCell::new(FxHashMap::default()));
    let uncounted = RefCell::new(Vec::new());
    let list = async |kind: &Kind| {
        let mut take = |json: &[u8]| {
            if [Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER, Kind::JOB].contains(kind) {
                let PartialObjectMeta { metadata } = decode(json)?;
                if let Some(owner) = metadata.controller() {
                    owners.borrow_mut().insert(object(kind, &metadata), owner.clone());
                    return Ok(());
                }
            }
            let workload: k8s::Workload<IgnoredAny> = decode(json)?;
            if workload.spec.replicas.is_none() && workload.metadata.uid.is_empty() {
                uncounted.borrow_mut().push((kind.clone(), object(kind, &workload.metadata)));
            }
            let mut template = built_in(kind, workload);
            read_replication(kind, json, &mut template);
            found.borrow_mut().insert(template.object.clone(), template);
            Ok(())
        };
        let known = source.each_json(kind, &query, &mut take).await?;
        // The server refuses a list before it looks whether it has the kind, and most lack this one.
        Ok::<_, cluster::Error>(known.err().filter(|_| *kind != Kind::DEPLOYMENT_CONFIG))
    };
    let kinds = WorkloadKind::ALL.iter().map(|it| &it.kind).filter(|it| **it != Kind::POD);
    let (pdb, hpa) = (Kind::PDB, Kind::HPA);
    let (gaps, pdbs, hpas) = try_join!(
        try_join_all(kinds.map(list)),
        source.list::<Pdb>(&pdb, &query),
        source.list::<Hpa>(&hpa, &query),
    )?;
    let gaps = gaps.into_iter().chain([pdbs.as_ref().err().cloned(), hpas.as_ref().err().cloned()]);
    let gaps = gaps.flatten().filter(|it| matches!(it, Gap::Forbidden { .. })).collect();

    let mut autoscalers = Autoscalers::from_iter(hpas.into_iter().flatten().map(of_hpa));
    let mut all = found.into_inner();
    let mut operated = BTreeSet::new();
    if let Some(files) = &source.files {
        keep_live_counts(source, uncounted.into_inner(), &mut all).await?;
        operated = read_custom(files, &query, &mut all, &mut autoscalers)?;
    }
    for (target, least) in autoscalers {
        if let Some(template) = all.get_mut(&target) {
            template.autoscale(least);
        }
    }
    let (owners, pdbs) = (owners.into_inner(), pdbs.unwrap_or_default());
    Ok(Templates { all, owners, pdbs, operated, gaps })
}

/// Applying a manifest with no `replicas` leaves the count alone, unless the last one had it.
async fn keep_live_counts(
    source: &Source,
    uncounted: Vec<(Kind, ObjectRef)>,
    all: &mut BTreeMap<ObjectRef, Template>,
) -> Result<(), cluster::Error> {
    let server = Source { files: None, server: source.server.clone() };
    let reads = uncounted.iter().map(|(kind, it)| {
        let namespace = it.namespace.as_deref().unwrap_or_default();
        server.get::<k8s::Workload<IgnoredAny>>(kind, namespace, &it.name)
    });
    for ((_, object), live) in uncounted.iter().zip(try_join_all(reads).await?) {
        let (Ok(Some(live)), Some(template)) = (live, all.get_mut(object)) else { continue };
        let applied = live.metadata.annotations.get(Meta::LAST_APPLIED).unwrap_or_default();
        let applied: Value = serde_json::from_str(applied).unwrap_or_default();
        if let (Some(count), Scale::Replicas(replicas), true) =
            (live.spec.replicas, &mut template.scale, applied["spec"]["replicas"].is_null())
        {
            (replicas.count, template.stated) = (count, count);
        }
    }
    Ok(())
}

fn object(kind: &Kind, metadata: &Meta) -> ObjectRef {
    ObjectRef::of(kind, &metadata.namespace, &metadata.name)
}

/// Only a server gives an object a UID.
fn replicas(count: u32, kind: &Kind, metadata: &Meta, field: &str) -> Replicas {
    let (object, is_manifest) = (object(kind, metadata), metadata.uid.is_empty());
    Replicas { count, object, field: FieldPath::of(field), is_manifest, raisable: None }
}

fn built_in(kind: &Kind, workload: k8s::Workload<IgnoredAny>) -> Template {
    let k8s::Workload { metadata, spec, .. } = workload;
    let count = spec.replicas.unwrap_or(1);
    let scale = match kind {
        _ if [Kind::JOB, Kind::CRON_JOB].contains(kind) => Scale::RunsOnce,
        _ if *kind == Kind::DAEMON_SET => Scale::EachNode,
        _ if metadata.deletion_timestamp.is_some() => {
            Scale::Replicas(replicas(0, kind, &metadata, "spec.replicas"))
        }
        _ => Scale::Replicas(replicas(count, kind, &metadata, "spec.replicas")),
    };
    Template {
        object: object(kind, &metadata),
        labels: spec.into_template().metadata.labels.into(),
        is_manifest: metadata.uid.is_empty(),
        stated: count,
        scale,
        replication: Replication::Unknown,
    }
}

/// A pod spec that does not read only costs the fix that would add a replica.
fn read_replication(kind: &Kind, json: &[u8], template: &mut Template) {
    let controllers = [Controller::Deployment, Controller::StatefulSet];
    let Some(controller) = controllers.into_iter().find(|controller| controller.kind() == kind)
    else {
        return;
    };
    // Most Deployments have several replicas, and so need no second reading to show that they can.
    if controller == Controller::Deployment && template.stated > 1 {
        template.replication = Replication::Stateless;
        return;
    }
    let Ok(wire) = decode(json) else { return };
    let workload = Workload::new(controller, wire, &mut Interner::default());
    template.replication = workload.replication();
    if let Scale::Replicas(replicas) = &mut template.scale {
        replicas.raisable = workload.replica_field();
    }
}

fn of_hpa(hpa: Hpa) -> (ObjectRef, Replicas) {
    let Hpa { metadata, spec } = &hpa;
    let target = &spec.scale_target_ref;
    let least = replicas(spec.min_replicas.unwrap_or(1), &Kind::HPA, metadata, "spec.minReplicas");
    (
        ObjectRef::new(&target.kind, &metadata.namespace, &target.name),
        Replicas { raisable: hpa.replica_field(), ..least },
    )
}

/// Custom resources with a pod template where a Deployment has it, and KEDA's ScaledObjects.
/// Returns the namespaces of other custom resources that ask for a number of pods.
fn read_custom(
    files: &Manifests,
    query: &ListOptions,
    all: &mut BTreeMap<ObjectRef, Template>,
    autoscalers: &mut Autoscalers,
) -> Result<BTreeSet<Str>, cluster::Error> {
    let mut operated = BTreeSet::new();
    for (group, name) in files.kinds().filter(|(group, name)| Kind::built_in(group, name).is_none())
    {
        let (version, plural, scope) = (Str::default(), Str::default(), Scope::Namespaced);
        let kind = Kind { group: group.into(), version, name: name.into(), plural, scope };
        files.each(&kind, query, &mut |json| {
            // Another project's schema may use these names for anything.
            let (Ok(PartialObjectMeta { metadata }), Ok(value)) =
                (decode(json), decode::<Value>(json))
            else {
                return Ok(());
            };
            let spec = &value["spec"];
            // An Argo Rollout may take its template from a Deployment.
            let referenced =
                ["kind", "name"].map(|key| spec["workloadRef"][key].as_str().unwrap_or_default());
            let referenced =
                all.get(&ObjectRef::new(referenced[0], &metadata.namespace, referenced[1]));
            let referenced = referenced.map(|it| it.labels.clone());
            if (group, name) == SCALED_OBJECT {
                let text = |key: &str, unset| spec["scaleTargetRef"][key].as_str().unwrap_or(unset);
                let target = ObjectRef::new(
                    text("kind", "Deployment"),
                    &metadata.namespace,
                    text("name", ""),
                );
                // It leaves the step to zero out of the HorizontalPodAutoscaler that it makes.
                let least = spec["minReplicaCount"].as_u64().and_then(|it| it.try_into().ok());
                let least = least.unwrap_or(1).max(1);
                autoscalers
                    .insert(target, replicas(least, &kind, &metadata, "spec.minReplicaCount"));
            } else if referenced.is_some() || spec["template"]["spec"]["containers"].is_array() {
                let labels = serde_json::from_value(spec["template"]["metadata"]["labels"].clone());
                let stated = spec["replicas"].as_u64().and_then(|it| it.try_into().ok());
                let scale = stated.map(|count| replicas(count, &kind, &metadata, "spec.replicas"));
                let template = Template {
                    object: object(&kind, &metadata),
                    labels: referenced.unwrap_or_else(|| Arc::new(labels.unwrap_or_default())),
                    is_manifest: metadata.uid.is_empty(),
                    stated: stated.unwrap_or(1),
                    scale: scale.map_or(Scale::Unknown, Scale::Replicas),
                    replication: Replication::Unknown,
                };
                all.insert(template.object.clone(), template);
            } else if ["replicas", "instances", "size"].iter().any(|key| spec[key].is_u64()) {
                operated.insert(metadata.namespace);
            }
            Ok(())
        })?;
    }
    Ok(operated)
}

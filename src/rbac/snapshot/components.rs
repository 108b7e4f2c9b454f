//! Recognises the installed components by their images.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use serde::Deserialize;

use crate::authz::{Image, Profile, Settings, Subject, Version, flag_values};
use crate::cluster::{self, Gap, Known, Source};
use crate::k8s::{
    ConfigMaps, Container, Environment, FieldPath, Kind, ListOptions, Meta, ObjectRef, PodFields,
    PodTemplate, Str, Workload, WorkloadKind, decode,
};

/// One container that a profile describes.
#[derive(Debug)]
pub struct Component {
    pub profile: String,
    pub workload: ObjectRef,
    pub account: Subject,
    pub image: String,
    /// Where the container is in the workload.
    pub path: FieldPath,
    pub version: Option<Version>,
    pub settings: Settings,
    /// It may talk to any cluster as anyone, so its account says nothing.
    pub has_own_connection: bool,
}

#[derive(Default)]
pub struct Inventory<'a> {
    pub components: Vec<(&'a Profile, Component)>,
    /// The workloads that could not be listed.
    pub gaps: Vec<Gap>,
    /// Whether any kind of workload was there to search.
    pub searched: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    service_account_name: Str,
    service_account: Str,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Meta,
    spec: PodSpec,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    phase: Str,
}

/// A workload with an image that some profile names.
struct Candidate {
    kind: &'static WorkloadKind,
    metadata: Meta,
    template: PodTemplate<PodSpec>,
}

/// Searches these namespaces, or with none the whole cluster.
pub async fn find<'a>(
    source: &Source,
    profiles: &[&'a Profile],
    namespaces: &[String],
) -> Result<Inventory<'a>, cluster::Error> {
    let lists = WorkloadKind::ALL.iter().map(|kind| candidates(source, kind, profiles, namespaces));
    let (mut inventory, mut all) = (Inventory::default(), Vec::new());
    for (kind, (found, known)) in WorkloadKind::ALL.iter().zip(try_join_all(lists).await?) {
        all.extend(found);
        match known {
            Ok(()) => inventory.searched = true,
            // The server refuses a list before it looks whether it has the kind, and most lack this one.
            Err(gap @ Gap::Forbidden { .. }) if kind.kind != Kind::DEPLOYMENT_CONFIG => {
                inventory.gaps.push(gap)
            }
            Err(_) => {}
        }
    }
    let names = all.iter().flat_map(|candidate| {
        let containers = candidate.template.spec.containers.iter();
        let known = containers.filter(|container| describing(profiles, container).next().is_some());
        known
            .flat_map(Container::config_maps)
            .map(|name| (candidate.metadata.namespace.clone(), name.clone()))
    });
    let maps = source.config_maps(names.collect()).await?;

    // Owners come first, so a Deployment stands for its ReplicaSets and their pods.
    let mut seen = BTreeSet::new();
    for candidate in &all {
        for (profile, component) in candidate.components(profiles, &maps) {
            let is_new = seen.insert((&profile.name, component.account.clone()));
            if is_new || !candidate.is_replica() {
                inventory.components.push((profile, component));
            }
        }
    }
    inventory.components.sort_by_key(|(_, it)| (it.profile.clone(), it.workload.clone()));
    Ok(inventory)
}

async fn candidates(
    source: &Source,
    kind: &'static WorkloadKind,
    profiles: &[&Profile],
    namespaces: &[String],
) -> Result<(Vec<Candidate>, Known<()>), cluster::Error> {
    let query = match namespaces {
        [one] => ListOptions::namespace(one),
        _ => ListOptions::all(),
    };
    let wanted: BTreeSet<&str> = namespaces.iter().map(String::as_str).collect();
    let (mut found, mut controllers) = (Vec::new(), BTreeSet::new());
    let mut take = |json: &[u8]| {
        let running = match kind.kind == Kind::POD {
            true => Candidate::of_pod(kind, decode(json)?),
            false => Candidate::of_workload(kind, decode(json)?),
        };
        found.extend(running.filter(|candidate| {
            let (metadata, containers) = (&candidate.metadata, &candidate.template.spec.containers);
            (wanted.is_empty() || wanted.contains(metadata.namespace.as_str()))
                && containers.iter().any(|container| describing(profiles, container).next().is_some())
                // One of a DaemonSet's thousands of pods will do.
                && metadata.controller().filter(|_| candidate.is_replica()).is_none_or(|owner| {
                    controllers.insert((metadata.namespace.clone(), owner.kind.clone(), owner.name.clone()))
                })
        }));
        Ok(())
    };
    let known = source.each_json(&kind.kind, &query, &mut take).await?;
    Ok((found, known))
}

fn describing<'a>(
    profiles: &[&'a Profile],
    container: &Container,
) -> impl Iterator<Item = &'a Profile> {
    let image = Image::parse(&container.image);
    profiles.iter().copied().filter(move |profile| profile.images.iter().any(|name| image.is(name)))
}

impl Candidate {
    /// A static pod has no service account.
    fn of_pod(kind: &'static WorkloadKind, Pod { metadata, spec, status }: Pod) -> Option<Self> {
        let is_static = metadata.controller().is_some_and(|owner| owner.kind == "Node");
        let runs = !is_static && !["Succeeded", "Failed"].contains(&status.phase.as_str());
        runs.then(|| Self {
            kind,
            template: PodTemplate { metadata: metadata.clone(), spec },
            metadata,
        })
    }

    /// A ReplicaSet without replicas is an earlier revision.
    fn of_workload(kind: &'static WorkloadKind, workload: Workload<PodSpec>) -> Option<Self> {
        let is_empty = workload.spec.replicas == Some(0);
        let candidate =
            Self { kind, metadata: workload.metadata, template: workload.spec.into_template() };
        (!(is_empty && candidate.is_replica())).then_some(candidate)
    }

    /// Whether another workload made it from its own template.
    fn is_replica(&self) -> bool {
        [Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER, Kind::JOB, Kind::POD]
            .contains(&self.kind.kind)
            && self.metadata.controller().is_some()
    }

    fn components<'a>(
        &self,
        profiles: &[&'a Profile],
        maps: &ConfigMaps,
    ) -> Vec<(&'a Profile, Component)> {
        let (spec, namespace, kind) =
            (&self.template.spec, &self.metadata.namespace, &self.kind.kind);
        let accounts = [&spec.service_account_name, &spec.service_account];
        let service_account =
            accounts.into_iter().find(|it| !it.is_empty()).map_or("default", Str::as_str);
        let pod = PodFields { namespace, service_account, metadata: &self.template.metadata };
        let mut found = Vec::new();
        for (index, container) in spec.containers.iter().enumerate() {
            let environment = Environment::of(pod, container, maps);
            let words = environment.command_line(container).words;
            let has_kubeconfig = flag_values("kubeconfig", false, &words)
                .iter()
                .chain(environment.get("KUBECONFIG"))
                .any(|it| !it.text.is_empty());
            for profile in describing(profiles, container) {
                let settings =
                    Settings::read(&profile.settings, &words, &environment, &kind.name, namespace);
                if !settings.meet(&profile.conditions) {
                    continue;
                }
                let component = Component {
                    profile: profile.name.clone(),
                    workload: ObjectRef::of(kind, namespace, &self.metadata.name),
                    account: Subject::service_account(namespace, service_account),
                    image: container.image.clone(),
                    path: self
                        .kind
                        .template_path()
                        .key("spec")
                        .key("containers")
                        .named(index, &container.name),
                    version: Image::parse(&container.image).version(),
                    has_own_connection: has_kubeconfig
                        || settings.has_own_connection(&profile.settings),
                    settings,
                };
                found.push((profile, component));
            }
        }
        found
    }
}

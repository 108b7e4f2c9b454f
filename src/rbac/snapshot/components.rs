//! Recognises the installed components by their images.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::authz::{Image, Profile, Settings, Subject, Version, flag_values};
use crate::cluster::{self, Gap, Known, Source};
use crate::concurrent::try_join_all;
use crate::k8s::{
    ConfigMaps, Container, Environment, FieldPath, Kind, ListOptions, Meta, ObjectRef, PodFields,
    PodTemplate, Str, Workload, WorkloadKind, decode,
};

/// One container that a profile describes.
#[derive(Debug)]
pub(crate) struct Component {
    pub profile: String,
    pub workload: ObjectRef,
    pub account: Subject,
    pub image: String,
    /// Where the container is in the workload.
    pub path: FieldPath,
    pub version: Option<Version>,
    pub settings: Settings,
    /// The container has a kubeconfig or a server of its own, so it may not act as its account.
    pub has_own_connection: bool,
}

/// The components that a search found, each with its profile.
#[derive(Default)]
pub(crate) struct Inventory<'a> {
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

/// Finds the components of these profiles in these namespaces or, given none, in the whole cluster.
pub(crate) async fn find<'a>(
    source: &Source,
    profiles: &[&'a Profile],
    namespaces: &[String],
) -> Result<Inventory<'a>, cluster::Error> {
    let lists = WorkloadKind::ALL.iter().map(|kind| candidates(source, kind, profiles, namespaces));
    let mut inventory = Inventory::default();
    let mut all = Vec::new();
    for (kind, (found, known)) in WorkloadKind::ALL.iter().zip(try_join_all(lists).await?) {
        all.extend(found);
        match known {
            Ok(()) => inventory.searched = true,
            // The server refuses a list before it looks whether it has the kind, and most servers
            // lack DeploymentConfigs.
            Err(gap @ Gap::Forbidden { .. }) if kind.kind != Kind::DEPLOYMENT_CONFIG => {
                inventory.gaps.push(gap)
            }
            Err(_) => {}
        }
    }
    let names = all.iter().flat_map(|candidate| {
        let containers = candidate.template.spec.containers.iter();
        let known =
            containers.filter(|container| profiles_for_image(profiles, container).next().is_some());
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
    inventory
        .components
        .sort_by_key(|(_, component)| (component.profile.clone(), component.workload.clone()));
    Ok(inventory)
}

/// The workloads of one kind that run a known image, and whether the kind could be listed.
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
    let mut found = Vec::new();
    let mut controllers = BTreeSet::new();
    let mut take = |json: &[u8]| {
        let running = if kind.kind == Kind::POD {
            Candidate::of_pod(kind, decode(json)?)
        } else {
            Candidate::of_workload(kind, decode(json)?)
        };
        let Some(candidate) = running else { return Ok(()) };
        let namespace = &candidate.metadata.namespace;
        if !wanted.is_empty() && !wanted.contains(namespace.as_str()) {
            return Ok(());
        }
        let containers = &candidate.template.spec.containers;
        if containers
            .iter()
            .all(|container| profiles_for_image(profiles, container).next().is_none())
        {
            return Ok(());
        }
        // One of a DaemonSet's thousands of pods stands for them all.
        if candidate.is_replica()
            && let Some(owner) = candidate.metadata.controller()
            && !controllers.insert((namespace.clone(), owner.kind.clone(), owner.name.clone()))
        {
            return Ok(());
        }
        found.push(candidate);
        Ok(())
    };
    let known = source.each_json(&kind.kind, &query, &mut take).await?;
    Ok((found, known))
}

fn profiles_for_image<'a>(
    profiles: &[&'a Profile],
    container: &Container,
) -> impl Iterator<Item = &'a Profile> {
    let image = Image::parse(&container.image);
    profiles.iter().copied().filter(move |profile| profile.images.iter().any(|name| image.is(name)))
}

impl Candidate {
    /// None for a pod that has ended, and for a static pod, which has no service account.
    fn of_pod(kind: &'static WorkloadKind, Pod { metadata, spec, status }: Pod) -> Option<Self> {
        let is_static = metadata.controller().is_some_and(|owner| owner.kind == "Node");
        if is_static || ["Succeeded", "Failed"].contains(&status.phase.as_str()) {
            return None;
        }
        let template = PodTemplate { metadata: metadata.clone(), spec };
        Some(Self { kind, metadata, template })
    }

    /// None for a ReplicaSet or the like that has no replicas, as that is an earlier revision.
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

    /// Each container that a profile's image and conditions match, with that profile.
    fn components<'a>(
        &self,
        profiles: &[&'a Profile],
        maps: &ConfigMaps,
    ) -> Vec<(&'a Profile, Component)> {
        let spec = &self.template.spec;
        let namespace = &self.metadata.namespace;
        let kind = &self.kind.kind;
        let accounts = [&spec.service_account_name, &spec.service_account];
        let service_account =
            accounts.into_iter().find(|name| !name.is_empty()).map_or("default", Str::as_str);
        let pod = PodFields { namespace, service_account, metadata: &self.template.metadata };
        let mut found = Vec::new();
        for (index, container) in spec.containers.iter().enumerate() {
            let environment = Environment::of(pod, container, maps);
            let words = environment.command_line(container).words;
            let has_kubeconfig = flag_values("kubeconfig", false, &words)
                .iter()
                .chain(environment.get("KUBECONFIG"))
                .any(|path| !path.text.is_empty());
            for profile in profiles_for_image(profiles, container) {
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

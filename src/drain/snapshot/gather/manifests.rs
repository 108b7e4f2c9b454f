//! Reads from manifests what decides, with no node, whether their workloads' pods can start.
//!
//! An object that does not decode is left out. The rules that use these objects report only what the
//! input proves, so that can only make them silent.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::drain::snapshot::{
    Controller, Interner, KindFields, LimitRange, Listing, PodSpec, Quota, Rollout, Spec,
    WebhookConfiguration, WireWorkload, Workload,
};
use crate::k8s::{
    Kind, ListOptions, Meta, ObjectRef, PartialObjectMeta, PodTemplate, Str, StringMap,
    WorkloadKind, decode,
};
use crate::manifest::{InputError, Manifests};
use crate::psa::standards::{Level, LevelVersion, Version};
use crate::report::Change;

/// The workloads in a set of manifests, and the objects beside them that bear on their pods.
pub(crate) struct ManifestObjects<'f> {
    pub files: &'f Manifests,
    /// By namespace, the workloads and bare pods that no other object controls.
    pub workloads: BTreeMap<Str, Vec<ManifestWorkload>>,
    /// The labels of each Namespace in the input, by its name.
    pub namespace_labels: FxHashMap<Str, StringMap>,
    pub limit_ranges: Listing<LimitRange>,
    pub quotas: Listing<Quota>,
    pub claims: Listing<ManifestClaim>,
    pub webhooks: Vec<WebhookConfiguration>,
    /// The PodDisruptionBudgets that are written for `policy/v1beta1`.
    pub beta_pdbs: Vec<ObjectRef>,
}

/// A workload or a bare pod, as its manifest has it.
pub(crate) struct ManifestWorkload {
    pub object: ObjectRef,
    pub spec: PodSpec,
    /// False where it is scaled to zero, and where it runs already: it comes from a server, or the
    /// input has its pods.
    pub makes_new_pods: bool,
    /// The whole pod template, where its namespace enforces a Pod Security level.
    pub for_pod_security: Option<Value>,
    /// For a Deployment whose rollouts keep every old pod until a new one is ready: a change to that
    /// Deployment, with no edits yet.
    pub starts_new_pod_first: Option<Change>,
}

objects! {
    /// A PersistentVolumeClaim that may not be bound yet.
    pub(crate) struct ManifestClaim {
        pub metadata: Meta,
        pub spec: ManifestClaimSpec,
    }

    /// The volume that a claim asks for.
    pub(crate) struct ManifestClaimSpec {
        pub access_modes: Vec<Str>,
        /// `None` asks for the default class, and an empty name for a volume of no class.
        pub storage_class_name: Option<Str>,
        pub volume_name: Str,
        pub selector: Option<IgnoredAny>,
    }

    /// Any object, with the version of the API that it is written for.
    struct Versioned {
        api_version: Str,
        metadata: Meta,
    }
}

impl<'f> ManifestObjects<'f> {
    /// Reads the objects from the files. `with_pods` names the workloads whose pods are in the
    /// input. On OpenShift, an SCC fills in what Pod Security asks for, so no template is kept for
    /// that there.
    pub(crate) fn read(
        files: &'f Manifests,
        with_pods: &FxHashSet<ObjectRef>,
        is_openshift: bool,
    ) -> Result<Self, InputError> {
        let namespaces = read_all::<PartialObjectMeta>(files, &Kind::NAMESPACE)?;
        let mut objects = Self {
            files,
            workloads: BTreeMap::new(),
            namespace_labels: namespaces
                .into_iter()
                .map(|PartialObjectMeta { metadata }| (metadata.name, metadata.labels))
                .collect(),
            limit_ranges: listing(files, &Kind::LIMIT_RANGE, |range: &LimitRange| &range.metadata)?,
            quotas: listing(files, &Kind::QUOTA, |quota: &Quota| &quota.metadata)?,
            claims: listing(files, &Kind::PVC, |claim: &ManifestClaim| &claim.metadata)?,
            webhooks: webhooks(files)?,
            beta_pdbs: beta_pdbs(files)?,
        };
        let is_openshift =
            is_openshift || files.kinds().any(|(group, _)| group.ends_with(".openshift.io"));
        for kind in WorkloadKind::ALL {
            files.each(&kind.kind, &ListOptions::all(), &mut |json| {
                let Some(mut workload) = read_workload(&kind.kind, json) else { return Ok(()) };
                let namespace = workload.object.namespace.clone().unwrap_or_default();
                workload.makes_new_pods &= !with_pods.contains(&workload.object);
                if !is_openshift && objects.enforces_pod_security(&namespace) {
                    let whole: Value = decode(json)?;
                    workload.for_pod_security = kind.template_path().get(&whole).cloned();
                }
                objects.workloads.entry(namespace).or_default().push(workload);
                Ok(())
            })?;
        }
        Ok(objects)
    }

    fn enforces_pod_security(&self, namespace: &str) -> bool {
        self.namespace_labels.get(namespace).is_some_and(|labels| {
            LevelVersion::enforced(labels, Version::TESTED).level > Level::Privileged
        })
    }

    /// Whether an object of the input may create or use something of this name without mounting it:
    /// a custom resource, a role or a Service that holds the name, or a container that has it in a
    /// flag. This reads all such objects, so it is only for a name that is about to be reported.
    pub(crate) fn is_mentioned(&self, name: &str) -> bool {
        let in_flag = format!("={name}\"");
        let as_value = format!("\"{name}\"");
        let mut other_kinds =
            self.files.custom_kinds().chain([Kind::ROLE, Kind::CLUSTER_ROLE, Kind::SERVICE]);
        other_kinds.any(|kind| self.any_contains(&kind, &as_value))
            || WorkloadKind::ALL.iter().any(|workload| self.any_contains(&workload.kind, &in_flag))
    }

    /// Whether the JSON of any object of this kind has the text. An input that cannot be read may.
    fn any_contains(&self, kind: &Kind, text: &str) -> bool {
        let mut is_found = false;
        let read = self.files.each(kind, &ListOptions::all(), &mut |json| {
            is_found |= String::from_utf8_lossy(json).contains(text);
            Ok(())
        });
        is_found || read.is_err()
    }
}

/// Decodes a workload or a bare pod. It is `None` if that fails, or if another object controls it.
fn read_workload(kind: &Kind, json: &[u8]) -> Option<ManifestWorkload> {
    let workload = |metadata: &Meta, spec: PodSpec| ManifestWorkload {
        object: ObjectRef::of(kind, &metadata.namespace, &metadata.name),
        spec,
        // Only a server gives a UID.
        makes_new_pods: metadata.uid.is_empty(),
        for_pod_security: None,
        starts_new_pod_first: None,
    };
    if *kind == Kind::POD {
        let pod: PodTemplate<Spec> = decode(json).ok()?;
        return pod.metadata.controller().is_none().then(|| workload(&pod.metadata, pod.spec.0));
    }
    let wire: WireWorkload = decode(json).ok()?;
    if wire.metadata.controller().is_some() {
        return None;
    }
    let is_scaled_to_zero = wire.spec.replicas == Some(0);
    let mut read = workload(&wire.metadata, wire.spec.into_template().spec.0);
    read.makes_new_pods &= !is_scaled_to_zero;
    let has_claim = read.spec.claims().next().is_some();
    if *kind == Kind::DEPLOYMENT && has_claim && read.makes_new_pods && starts_new_pod_first(json) {
        read.starts_new_pod_first = Some(Change::new(kind, &wire.metadata));
    }
    Some(read)
}

/// Whether the rollouts of the Deployment in `json` keep an old pod until a new one is ready.
fn starts_new_pod_first(json: &[u8]) -> bool {
    decode(json).is_ok_and(|wire| {
        let deployment = Workload::new(Controller::Deployment, wire, &mut Interner::default());
        matches!(deployment.detail, KindFields::Deployment(Rollout::Settled))
    })
}

fn read_all<T: DeserializeOwned>(files: &Manifests, kind: &Kind) -> Result<Vec<T>, InputError> {
    let mut objects = Vec::new();
    files.each(kind, &ListOptions::all(), &mut |json| {
        objects.extend(decode::<T>(json).ok());
        Ok(())
    })?;
    Ok(objects)
}

fn listing<T: DeserializeOwned>(
    files: &Manifests,
    kind: &Kind,
    metadata_of: fn(&T) -> &Meta,
) -> Result<Listing<T>, InputError> {
    let mut listing = Listing::empty();
    for object in read_all(files, kind)? {
        let metadata = metadata_of(&object);
        listing.insert(metadata.namespace.clone(), metadata.name.clone(), object);
    }
    Ok(listing)
}

/// Leaves out the configurations of `v1beta1`, whose webhooks fail open by default.
fn webhooks(files: &Manifests) -> Result<Vec<WebhookConfiguration>, InputError> {
    let mut configurations = Vec::new();
    for kind in [Kind::MUTATING_WEBHOOKS, Kind::VALIDATING_WEBHOOKS] {
        files.each(&kind, &ListOptions::all(), &mut |json| {
            if decode::<Versioned>(json).is_ok_and(|object| object.api_version.ends_with("/v1"))
                && let Ok(configuration) = decode::<WebhookConfiguration>(json)
            {
                configurations
                    .push(WebhookConfiguration { kind: kind.name.clone(), ..configuration });
            }
            Ok(())
        })?;
    }
    Ok(configurations)
}

/// Leaves out what a server has stored, and what a chart has rendered: many charts fall back to the
/// old version when `helm template` has no cluster to ask.
fn beta_pdbs(files: &Manifests) -> Result<Vec<ObjectRef>, InputError> {
    let mut pdbs = Vec::new();
    for Versioned { api_version, metadata } in read_all(files, &Kind::PDB)? {
        let is_of_chart = metadata
            .labels
            .iter()
            .any(|(key, value)| value == "Helm" || key == "helm.sh/chart" || key == "chart");
        if api_version == "policy/v1beta1" && metadata.uid.is_empty() && !is_of_chart {
            pdbs.push(ObjectRef::of(&Kind::PDB, &metadata.namespace, &metadata.name));
        }
    }
    Ok(pdbs)
}

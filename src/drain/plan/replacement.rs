//! The pod that a controller would create in place of an evicted one.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::drain::limit_range;
use crate::drain::operators::{self, Role};
use crate::drain::snapshot::{
    Admission, Container, Controller, DryRuns, KindFields, LIMIT_RANGER, LimitRange, Lookup, Pod,
    PodSpec, PodVolume, Reference, Replacement, Snapshot, Toleration, Workload,
};
use crate::k8s::{Str, StringMap};

/// The label that holds the revision of a StatefulSet's pod.
pub(crate) const REVISION: &str = "controller-revision-hash";

/// The labels that a StatefulSet gives each pod besides those of its template.
const IDENTITY_LABELS: [&str; 3] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", REVISION];

/// The server cuts the prefix of a generated name to this length.
const LONGEST_NAME_PREFIX: usize = 58;

/// Builds the replacements of a snapshot's pods, and shares one spec between equal ones.
pub struct Replacements<'a> {
    cluster: &'a Snapshot,
    admitted_specs: RefCell<FxHashMap<SpecInputs, Arc<PodSpec>>>,
}

/// All that the spec of a replacement depends on. Equal specs share one allocation, so their
/// addresses identify them.
#[derive(PartialEq, Eq, Hash)]
struct SpecInputs {
    template: *const PodSpec,
    old: *const PodSpec,
    /// The namespace, only if it has LimitRanges.
    namespace: Option<Str>,
    /// Whether the old pod's requests and limits fill in those that the template lacks.
    inherits_resources: bool,
    /// Whether the old pod's node selector and tolerations are added to the template's.
    inherits_scheduling: bool,
}

impl<'a> Replacements<'a> {
    pub fn new(cluster: &'a Snapshot) -> Self {
        Self { cluster, admitted_specs: RefCell::default() }
    }

    /// The pod's replacement, or `None` where evicting the pod creates no other.
    pub fn for_pod(&self, pod: &'a Pod, dry_runs: &DryRuns) -> Option<Replacement<'a>> {
        // A detached pod got its replacement when it was detached.
        if !pod.is_active() || pod.detached().is_some() {
            return None;
        }
        let controller = pod.controller.as_deref()?;
        if operators::role(pod) != Role::Replica {
            return None;
        }
        let workloads = &self.cluster.workloads;
        match workloads.get(&pod.namespace, controller) {
            Lookup::Gone => None,
            Lookup::Custom
                if pod.spec.names_node_by_field() || operators::will_finish(pod, workloads) =>
            {
                None
            }
            Lookup::Custom | Lookup::Unknown(_) => Some(self.modelled_on(pod, pod)),
            Lookup::Found(owner) if owner.deleting || owner.replicas == 0 => None,
            Lookup::Found(owner) => Some(self.created_by(owner, pod, dry_runs)),
        }
    }

    /// The pod that a built-in controller creates in place of `old`.
    fn created_by(&self, owner: &'a Workload, old: &'a Pod, dry_runs: &DryRuns) -> Replacement<'a> {
        let mut replacement = if let Some(revision) = revision_below_partition(owner, old) {
            // The snapshot has no template of that revision, but a pod made from it shows its spec.
            let mut pods = [old].into_iter().chain(pods_of(self.cluster, owner));
            let model = pods.find(|pod| pod.labels.get(REVISION) == Some(revision));
            self.modelled_on(model.unwrap_or(old), old)
        } else {
            let spec = match dry_runs.admission(owner) {
                Some(Admission::Admitted(Some(spec))) => spec.clone(),
                _ => self.admitted_spec(Some(owner), &owner.template, old),
            };
            Replacement { old, owner: Some(owner), labels: owner.template_labels.clone(), spec }
        };
        if owner.controller == Controller::StatefulSet {
            give_stateful_identity(&mut replacement, owner);
        }
        replacement
    }

    /// A replacement for `old` whose template is not known, and which is taken to be like `model`.
    fn modelled_on(&self, model: &Pod, old: &'a Pod) -> Replacement<'a> {
        let spec = self.admitted_spec(None, &model.spec, model);
        Replacement { old, owner: None, labels: old.labels.clone(), spec }
    }

    /// The template with what admission will add: what the cluster's LimitRanges and classes say,
    /// and whatever else admission evidently added to the old pod.
    fn admitted_spec(
        &self,
        owner: Option<&Workload>,
        template: &Arc<PodSpec>,
        old: &Pod,
    ) -> Arc<PodSpec> {
        let listed = self.cluster.limit_ranges.within(&old.namespace);
        // The LimitRanges of today take the place of those that gave the old pod its defaults.
        let has_old_defaults = listed.is_ok() && old.annotations.contains(LIMIT_RANGER);
        let limit_ranges: Vec<&LimitRange> = listed.into_iter().flatten().collect();
        let is_of_other_template = owner.is_some_and(|owner| is_outdated(owner, old));
        let inputs = SpecInputs {
            template: Arc::as_ptr(template),
            old: Arc::as_ptr(&old.spec),
            namespace: if limit_ranges.is_empty() { None } else { Some(old.namespace.clone()) },
            inherits_resources: !has_old_defaults && !is_of_other_template,
            // A Deployment never edits a ReplicaSet's template, so a difference came from admission.
            inherits_scheduling: owner.is_some_and(|owner| {
                owner.controller == Controller::ReplicaSet && owner.owner.is_some()
            }),
        };
        let build = |inputs: &SpecInputs| {
            let mut spec = PodSpec::clone(template);
            limit_range::apply_defaults(limit_ranges.iter().copied(), &mut spec);
            inherit_containers(&mut spec, &old.spec, inputs.inherits_resources);
            if inputs.inherits_scheduling {
                add_scheduling(&mut spec, &old.spec.node_selector, &old.spec.tolerations);
            }
            self.apply_classes(&mut spec, &old.spec);
            if spec == *old.spec { old.spec.clone() } else { Arc::new(spec) }
        };
        self.admitted_specs.borrow_mut().entry(inputs).or_insert_with_key(build).clone()
    }

    /// Adds what the spec's RuntimeClass and PriorityClass give a pod. Where a class cannot be read,
    /// the old pod shows what it gave.
    fn apply_classes(&self, spec: &mut PodSpec, old: &PodSpec) {
        if let Ok(Some(class)) = self.cluster.runtime_classes.get("", &spec.runtime_class_name) {
            spec.overhead = class.overhead.pod_fixed.clone();
            add_scheduling(spec, &class.scheduling.node_selector, &class.scheduling.tolerations);
        } else if spec.runtime_class_name == old.runtime_class_name {
            spec.overhead = old.overhead.clone();
        }
        let class_name = &spec.priority_class_name;
        if let Ok(Some(class)) = self.cluster.priority_classes.get("", class_name) {
            spec.priority = Some(class.value);
            spec.preemption_policy = class.preemption_policy.clone();
        } else if class_name.is_empty() || *class_name == old.priority_class_name {
            spec.priority = old.priority;
            spec.preemption_policy = old.preemption_policy.clone();
        }
    }
}

/// Adds the sidecars that were injected into the old pod. With `inherits_resources`, also fills in
/// the requests and limits that the template lacks.
fn inherit_containers(spec: &mut PodSpec, old: &PodSpec, inherits_resources: bool) {
    // If the template has a container that the old pod lacks, the template has changed. The old
    // pod's other containers may then have been renamed or removed, and not injected.
    let is_in_old_pod = |new: &Container| old.all_containers().any(|old| old.name == new.name);
    if !spec.all_containers().all(is_in_old_pod) {
        return;
    }
    inherit_list(&mut spec.containers, &old.containers, inherits_resources);
    inherit_list(&mut spec.init_containers, &old.init_containers, inherits_resources);
}

/// [`inherit_containers`] for one list of containers.
fn inherit_list(containers: &mut Vec<Container>, old: &[Container], inherits_resources: bool) {
    for old in old {
        let Some(new) = containers.iter_mut().find(|new| new.name == old.name) else {
            // The injector of a sidecar provides the ConfigMaps and Secrets that it refers to.
            containers.push(old.without_references());
            continue;
        };
        if inherits_resources {
            new.resources.requests.default_to(&old.resources.requests);
            new.resources.limits.default_to(&old.resources.limits);
        }
    }
}

/// Merges a node selector and tolerations into the spec's own.
fn add_scheduling(spec: &mut PodSpec, node_selector: &StringMap, tolerations: &[Toleration]) {
    let selectors = node_selector.iter().chain(spec.node_selector.iter());
    spec.node_selector = selectors.map(|(key, value)| (key.clone(), value.clone())).collect();
    for toleration in tolerations {
        if !spec.tolerations.contains(toleration) {
            spec.tolerations.push(toleration.clone());
        }
    }
}

/// The revision at which a pod below its StatefulSet's partition comes back, while that is not the
/// revision of the template.
fn revision_below_partition<'w>(owner: &'w Workload, pod: &Pod) -> Option<&'w str> {
    let KindFields::StatefulSet { revisions, .. } = &owner.detail else { return None };
    let is_rolled_out = !revisions.current.is_empty() && revisions.current == revisions.update;
    let is_below_partition = ordinal(pod)? < revisions.first_updated;
    (is_below_partition && !is_rolled_out).then_some(&revisions.current)
}

/// Whether a StatefulSet's pod was made from another template than the present one.
pub(crate) fn is_outdated(owner: &Workload, pod: &Pod) -> bool {
    let KindFields::StatefulSet { revisions, .. } = &owner.detail else { return false };
    !revisions.update.is_empty()
        && pod.labels.get(REVISION).is_some_and(|revision| revision != revisions.update)
}

/// The active pods of a controller. Their names start with its own, which spares a search of the
/// whole namespace.
pub(crate) fn pods_of<'a>(
    cluster: &'a Snapshot,
    owner: &'a Workload,
) -> impl Iterator<Item = &'a Pod> {
    let mut prefix = format!("{}-", owner.name);
    prefix.truncate(prefix.floor_char_boundary(LONGEST_NAME_PREFIX));
    let pods = cluster.pods.within(&owner.namespace);
    let start = pods.partition_point(|pod| *pod.name < *prefix);
    pods[start..]
        .iter()
        .take_while(move |pod| pod.name.starts_with(&prefix))
        .filter(|pod| pod.is_active() && is_controlled_by(pod, owner))
}

fn is_controlled_by(pod: &Pod, owner: &Workload) -> bool {
    pod.controller.as_deref().is_some_and(|reference| {
        reference.name == owner.name && Controller::of(reference) == Some(owner.controller)
    })
}

/// Gives the replacement of a StatefulSet's pod the old pod's identity labels and claims.
fn give_stateful_identity(replacement: &mut Replacement<'_>, set: &Workload) {
    let old = replacement.old;
    for key in IDENTITY_LABELS {
        if let Some(value) = old.labels.get(key) {
            Arc::make_mut(&mut replacement.labels).insert(key, value);
        }
    }
    for TemplateClaim { volume, claim } in template_claims(set, old) {
        let volumes = &mut Arc::make_mut(&mut replacement.spec).volumes;
        volumes.retain(|other| other.name != *volume);
        volumes.push(PodVolume {
            name: volume.clone(),
            persistent_volume_claim: Some(Reference { name: claim, ..Reference::default() }),
            ..PodVolume::default()
        });
    }
}

/// The claim that a StatefulSet makes for one pod from one of its `volumeClaimTemplates`.
pub(crate) struct TemplateClaim<'a> {
    /// The name of the pod's volume, which is that of the claim template.
    pub volume: &'a Str,
    pub claim: Str,
}

/// The claims that `owner` makes for this pod. Only a StatefulSet makes any.
pub(crate) fn template_claims<'a>(
    owner: &'a Workload,
    pod: &'a Pod,
) -> impl Iterator<Item = TemplateClaim<'a>> {
    let templates = match &owner.detail {
        KindFields::StatefulSet { claim_templates, .. } => claim_templates.as_slice(),
        _ => &[],
    };
    templates
        .iter()
        .map(|volume| TemplateClaim { volume, claim: format!("{volume}-{}", pod.name).into() })
}

/// The number at the end of the name of a StatefulSet's pod.
pub(crate) fn ordinal(pod: &Pod) -> Option<u32> {
    let (_, number) = pod.name.rsplit_once('-')?;
    number.parse().ok()
}

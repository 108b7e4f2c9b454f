//! The pod that a controller would create in place of an evicted one.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::drain::limit_range;
use crate::drain::operators::{self, Role};
use crate::drain::snapshot::{
    Admission, Container, Controller, DryRuns, KindFields, LIMIT_RANGER, Lookup, Pod, PodSpec,
    PodVolume, Reference, Replacement, Snapshot, Toleration, Workload,
};
use crate::k8s::{OwnerReference, Str, StringMap};

/// The label that holds the revision of a StatefulSet's pod.
pub const REVISION: &str = "controller-revision-hash";

pub struct Replacements<'a> {
    cluster: &'a Snapshot,
    derived: RefCell<FxHashMap<Derivation, Arc<PodSpec>>>,
}

/// All that a derived spec depends on. Replicas share their specs, so addresses tell them apart.
#[derive(PartialEq, Eq, Hash)]
struct Derivation {
    template: *const PodSpec,
    old: *const PodSpec,
    /// Only where it has LimitRanges.
    namespace: Option<Str>,
    inherits_resources: bool,
    inherits_scheduling: bool,
}

impl<'a> Replacements<'a> {
    pub fn new(cluster: &'a Snapshot) -> Self {
        Self { cluster, derived: RefCell::default() }
    }

    /// `None` where evicting the pod creates no other.
    pub fn of(&self, pod: &'a Pod, dry_runs: &DryRuns) -> Option<Replacement<'a>> {
        let reference =
            pod.controller.as_deref().filter(|_| pod.is_active() && pod.detached().is_none())?;
        if operators::role(pod) != Role::Replica {
            return None;
        }
        let like = |model: &Pod| Replacement {
            old: pod,
            owner: None,
            labels: pod.labels.clone(),
            spec: self.derive(None, &model.spec, model),
        };
        let owner = match self.cluster.workloads.get(&pod.namespace, reference) {
            Lookup::Gone => return None,
            Lookup::Custom
                if pod.spec.names_node_by_field()
                    || operators::will_finish(pod, &self.cluster.workloads) =>
            {
                return None;
            }
            Lookup::Custom | Lookup::Unknown(_) => return Some(like(pod)),
            Lookup::Found(owner) if owner.deleting || owner.replicas == 0 => return None,
            Lookup::Found(owner) => owner,
        };
        let mut replacement = match (earlier_revision(owner, pod), dry_runs.admission(owner)) {
            (Some(revision), _) => {
                let is_model = |it: &&Pod| it.labels.get(REVISION) == Some(revision);
                let mut pods = [pod].into_iter().chain(pods_of(self.cluster, owner));
                like(pods.find(is_model).unwrap_or(pod))
            }
            (None, admission) => Replacement {
                old: pod,
                owner: Some(owner),
                labels: owner.template_labels.clone(),
                spec: match admission {
                    Some(Admission::Admitted(Some(spec))) => spec.clone(),
                    _ => self.derive(Some(owner), &owner.template, pod),
                },
            },
        };
        if owner.controller == Controller::StatefulSet {
            take_identity(&mut replacement, owner);
        }
        Some(replacement)
    }

    /// The template, with what admission will add as far as the cluster's objects tell, and with
    /// what else it evidently added to the old pod.
    fn derive(&self, owner: Option<&Workload>, template: &Arc<PodSpec>, old: &Pod) -> Arc<PodSpec> {
        let ranges = self.cluster.limit_ranges.within(&old.namespace).map(Vec::from_iter);
        let was_defaulted = ranges.is_ok() && old.annotations.contains(LIMIT_RANGER);
        let ranges = ranges.unwrap_or_default();
        let key = Derivation {
            template: Arc::as_ptr(template),
            old: Arc::as_ptr(&old.spec),
            namespace: (!ranges.is_empty()).then(|| old.namespace.clone()),
            inherits_resources: !was_defaulted && !owner.is_some_and(|it| is_outdated(it, old)),
            // A Deployment never edits a ReplicaSet's template, so a difference came from admission.
            inherits_scheduling: owner
                .is_some_and(|it| it.controller == Controller::ReplicaSet && it.owner.is_some()),
        };
        let derive = |key: &Derivation| {
            let mut spec = PodSpec::clone(template);
            limit_range::apply_defaults(ranges.iter().copied(), &mut spec);
            inherit_containers(&mut spec, &old.spec, key.inherits_resources);
            if key.inherits_scheduling {
                add_scheduling(&mut spec, &old.spec.node_selector, &old.spec.tolerations);
            }
            self.apply_classes(&mut spec, &old.spec);
            if spec == *old.spec { old.spec.clone() } else { Arc::new(spec) }
        };
        self.derived.borrow_mut().entry(key).or_insert_with_key(derive).clone()
    }

    /// Where a class cannot be read, the old pod shows what it gave.
    fn apply_classes(&self, spec: &mut PodSpec, old: &PodSpec) {
        if let Ok(Some(class)) = self.cluster.runtime_classes.get("", &spec.runtime_class_name) {
            spec.overhead = class.overhead.pod_fixed.clone();
            add_scheduling(spec, &class.scheduling.node_selector, &class.scheduling.tolerations);
        } else if spec.runtime_class_name == old.runtime_class_name {
            spec.overhead = old.overhead.clone();
        }
        if let Ok(Some(class)) = self.cluster.priority_classes.get("", &spec.priority_class_name) {
            spec.priority = Some(class.value);
            spec.preemption_policy = class.preemption_policy.clone();
        } else if ["", &old.priority_class_name].contains(&&*spec.priority_class_name) {
            spec.priority = old.priority;
            spec.preemption_policy = old.preemption_policy.clone();
        }
    }
}

/// Takes over injected sidecars, and with `resources`, requests and limits that the template lacks.
fn inherit_containers(spec: &mut PodSpec, old: &PodSpec, resources: bool) {
    let is_kept = |new: &Container| old.all_containers().any(|old| old.name == new.name);
    if !spec.all_containers().all(is_kept) {
        return;
    }
    let lists = [
        (&mut spec.containers, &old.containers),
        (&mut spec.init_containers, &old.init_containers),
    ];
    for (containers, old) in lists {
        for old in old {
            match containers.iter_mut().find(|new| new.name == old.name) {
                Some(new) if resources => {
                    new.resources.requests.default_to(&old.resources.requests);
                    new.resources.limits.default_to(&old.resources.limits);
                }
                Some(_) => {}
                // What a sidecar refers to is its injector's business.
                None => containers.push(old.without_references()),
            }
        }
    }
}

fn add_scheduling(spec: &mut PodSpec, node_selector: &StringMap, tolerations: &[Toleration]) {
    let selectors = node_selector.iter().chain(spec.node_selector.iter());
    spec.node_selector = selectors.map(|(key, value)| (key.clone(), value.clone())).collect();
    let added = tolerations.iter().filter(|it| !spec.tolerations.contains(it)).cloned();
    spec.tolerations.extend(Vec::from_iter(added));
}

/// Below its partition, a StatefulSet's pod comes back at this revision and not at the template's.
fn earlier_revision<'w>(owner: &'w Workload, pod: &Pod) -> Option<&'w str> {
    let KindFields::StatefulSet { revisions, .. } = &owner.detail else { return None };
    let is_rolled_out = !revisions.current.is_empty() && revisions.current == revisions.update;
    let is_below = ordinal(pod)? < revisions.first_updated;
    (is_below && !is_rolled_out).then_some(&revisions.current)
}

/// Whether a StatefulSet's pod was made from another template than the present one.
pub fn is_outdated(owner: &Workload, pod: &Pod) -> bool {
    let KindFields::StatefulSet { revisions, .. } = &owner.detail else { return false };
    !revisions.update.is_empty()
        && pod.labels.get(REVISION).is_some_and(|it| it != revisions.update)
}

/// The active pods of a controller, whose names all start with its own.
pub fn pods_of<'a>(cluster: &'a Snapshot, owner: &'a Workload) -> impl Iterator<Item = &'a Pod> {
    // A generated name keeps only this much of its prefix.
    let mut prefix = format!("{}-", owner.name);
    prefix.truncate(prefix.floor_char_boundary(58));
    let pods = cluster.pods.within(&owner.namespace);
    let start = pods.partition_point(|pod| *pod.name < *prefix);
    pods[start..].iter().take_while(move |pod| pod.name.starts_with(&prefix)).filter(|pod| {
        let is_owner = |it: &OwnerReference| {
            it.name == owner.name && Controller::of(it) == Some(owner.controller)
        };
        pod.is_active() && pod.controller.as_deref().is_some_and(is_owner)
    })
}

/// A StatefulSet's pod comes back under its name, with its claims.
fn take_identity(replacement: &mut Replacement<'_>, set: &Workload) {
    let old = replacement.old;
    let own = ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", REVISION];
    for (key, value) in own.into_iter().filter_map(|key| Some((key, old.labels.get(key)?))) {
        Arc::make_mut(&mut replacement.labels).insert(key, value);
    }
    for (name, claim) in own_claims(set, old) {
        let volumes = &mut Arc::make_mut(&mut replacement.spec).volumes;
        volumes.retain(|volume| volume.name != *name);
        let persistent_volume_claim = Some(Reference { name: claim, ..Reference::default() });
        volumes.push(PodVolume {
            name: name.clone(),
            persistent_volume_claim,
            ..PodVolume::default()
        });
    }
}

/// The volumes and claims that a StatefulSet makes for this pod.
pub fn own_claims<'a>(owner: &'a Workload, pod: &'a Pod) -> impl Iterator<Item = (&'a Str, Str)> {
    let templates = match &owner.detail {
        KindFields::StatefulSet { claim_templates, .. } => claim_templates.as_slice(),
        _ => &[],
    };
    templates.iter().map(|name| (name, format!("{name}-{}", pod.name).into()))
}

pub fn ordinal(pod: &Pod) -> Option<u32> {
    pod.name.rsplit_once('-')?.1.parse().ok()
}

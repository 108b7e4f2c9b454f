//! References that miss an object of the input by a prefix, as when a release's name reached the
//! reference and not the object.
//!
//! A name that is merely absent may be made elsewhere. So this reports one only beside an unused
//! object of the same kind whose name differs from it by nothing but a prefix.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::drain::checks::references::required_objects;
use crate::drain::ids;
use crate::drain::snapshot::PodSpec;
use crate::drain::snapshot::gather::manifests::ManifestObjects;
use crate::k8s::{Kind, ObjectRef};
use crate::report::{Finding, Severity};

const KINDS: [Kind; 4] = [Kind::CONFIG_MAP, Kind::SECRET, Kind::SERVICE_ACCOUNT, Kind::PVC];

/// The objects of the input that no pod requires.
#[derive(Default)]
struct UnusedObjects {
    all: FxHashSet<ObjectRef>,
    /// Each of them, under every name that it would have without a prefix.
    by_shorter_name: FxHashMap<ObjectRef, ObjectRef>,
}

pub(super) fn check(manifests: &ManifestObjects<'_>) -> Vec<Finding> {
    let mut references = Vec::new();
    for (namespace, workloads) in &manifests.workloads {
        for workload in workloads {
            let required = required_in_namespace(&workload.spec, namespace);
            references.extend(required.into_iter().map(|object| (workload, object)));
        }
    }
    let mut existing = FxHashSet::default();
    for kind in &KINDS {
        let names = manifests.files.names(kind);
        existing.extend(names.map(|(namespace, name)| ObjectRef::of(kind, namespace, name)));
    }
    let used: FxHashSet<&ObjectRef> = references.iter().map(|(_, object)| object).collect();
    let unused = UnusedObjects::new(existing.iter().filter(|object| !used.contains(object)));

    let mut findings = Vec::new();
    for (workload, wanted) in &references {
        if !workload.makes_new_pods || existing.contains(wanted) {
            continue;
        }
        let Some(near) = unused.differing_by_prefix(wanted) else { continue };
        // An object that names either one may create the first, or use the second.
        if manifests.is_mentioned(&wanted.name) || manifests.is_mentioned(&near.name) {
            continue;
        }
        let message = format!(
            "Its pods cannot start without {} {}, which the input lacks. It has {}, which nothing uses.",
            wanted.kind, wanted.name, near.name
        );
        let finding = Finding::new(ids::MISSING_REFERENCE, Severity::Warning, message)
            .on(workload.object.clone())
            .related([wanted.clone(), near.clone()])
            .hint("Give the reference and the object the same name.");
        findings.push(finding);
    }
    findings
}

/// The objects of [`KINDS`] that a pod of this spec cannot start without.
fn required_in_namespace(spec: &PodSpec, namespace: &str) -> Vec<ObjectRef> {
    let mut required = required_objects(spec);
    required.extend(spec.claims().map(|name| (Kind::PVC, name)));
    required.retain(|(kind, _)| KINDS.contains(kind));
    required.iter().map(|(kind, name)| ObjectRef::of(kind, namespace, name)).collect()
}

/// The object under each name that is left when the words before one of its hyphens are dropped.
fn without_prefixes(object: &ObjectRef) -> impl Iterator<Item = ObjectRef> {
    let hyphens = object.name.match_indices('-');
    hyphens.map(|(index, _)| ObjectRef { name: object.name[index + 1..].into(), ..object.clone() })
}

impl UnusedObjects {
    fn new<'o>(objects: impl Iterator<Item = &'o ObjectRef>) -> Self {
        let mut unused = Self::default();
        for object in objects {
            unused.all.insert(object.clone());
            for shorter in without_prefixes(object) {
                let first = unused.by_shorter_name.entry(shorter).or_insert_with(|| object.clone());
                if *object < *first {
                    *first = object.clone();
                }
            }
        }
        unused
    }

    /// An unused object whose name is the wanted one with a prefix added or taken away.
    fn differing_by_prefix(&self, wanted: &ObjectRef) -> Option<&ObjectRef> {
        let shorter = without_prefixes(wanted).find_map(|shorter| self.all.get(&shorter));
        shorter.or(self.by_shorter_name.get(wanted))
    }
}

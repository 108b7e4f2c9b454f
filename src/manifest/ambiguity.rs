//! Where the objects that were read may not be those that a cluster would get.

use rustc_hash::FxHashMap;
use serde_json::Value;

use super::error::{InputError, Problem};
use super::{FileRole, KindTable, Manifests, Record};
use crate::k8s::{Kind, Location, ObjectRef, WorkloadKind};

const KUSTOMIZE_GROUP: &str = "kustomize.config.k8s.io";

/// An object that is written twice, in different ways.
pub struct Duplicate {
    pub object: ObjectRef,
    pub replaced: Location,
    pub kept: Location,
}

impl Manifests {
    /// The objects of built-in kinds that a different object of the same identity replaces.
    pub fn duplicates(&self) -> Vec<Duplicate> {
        let mut duplicates = Vec::new();
        for ((_, kind), position) in &self.kinds {
            let table = &self.tables[*position];
            if table.scope.is_none() {
                continue;
            }
            for record in table.records.iter().filter(|record| record.is_replaced) {
                let Some(kept) = table.record(&record.namespace, &record.name) else { continue };
                if table.value(kept) != table.value(record) {
                    duplicates.push(Duplicate {
                        object: ObjectRef::new(kind, &record.namespace, &record.name),
                        replaced: self.object_location(record),
                        kept: self.object_location(kept),
                    });
                }
            }
        }
        duplicates
    }

    /// Sets of files that cannot go to one cluster together, since each has its own version of one
    /// object. A file is given by its number, in the order of reading. Named files are left out.
    pub fn rival_files(&self) -> Vec<Vec<usize>> {
        let mut rivals = Vec::new();
        for ((group, kind), position) in &self.kinds {
            let table = &self.tables[*position];
            if table.index.len() == table.records.len() {
                continue;
            }
            let mut versions: FxHashMap<_, Vec<&Record>> = FxHashMap::default();
            for record in &table.records {
                let is_found = self.files[record.file as usize].role == FileRole::Found;
                if is_found && !record.has_generated_name {
                    versions.entry(record.key()).or_default().push(record);
                }
            }
            // Folders that go to one cluster may repeat a Namespace or a role, but not a workload.
            let is_never_repeated = Kind::built_in(group, kind)
                .is_some_and(|kind| *kind == Kind::PDB || WorkloadKind::of(kind).is_some());
            for records in versions.values().filter(|records| records.len() > 1) {
                if is_never_repeated || !are_equal(table, records) {
                    rivals.push(records.iter().map(|record| record.file as usize).collect());
                }
            }
        }
        rivals
    }

    /// Refuses a named kustomization that changes its resources, or takes some from elsewhere.
    pub fn require_built(&self) -> Result<(), InputError> {
        for ((group, _), position) in &self.kinds {
            if group != KUSTOMIZE_GROUP {
                continue;
            }
            let table = &self.tables[*position];
            for record in &table.records {
                let is_named = self.files[record.file as usize].role == FileRole::Named;
                if is_named && !only_lists_own_files(&table.value(record)) {
                    return Err(InputError::Document {
                        location: self.object_location(record),
                        document: record.document as usize,
                        problem: Problem::Kustomization,
                    });
                }
            }
        }
        Ok(())
    }
}

fn are_equal(table: &KindTable, records: &[&Record]) -> bool {
    let mut values = records.iter().map(|record| table.value(record));
    let first = values.next();
    values.all(|value| Some(value) == first)
}

/// Whether a kustomization does nothing but list what is beside it or below it.
fn only_lists_own_files(kustomization: &Value) -> bool {
    let mut keys = kustomization.as_object().into_iter().flat_map(|fields| fields.keys());
    let mut resources = kustomization["resources"].as_array().into_iter().flatten();
    let is_local = |path: &str| !path.contains("..") && !path.contains("//");
    keys.all(|key| ["apiVersion", "kind", "metadata", "resources"].contains(&key.as_str()))
        && resources.all(|resource| resource.as_str().is_some_and(is_local))
}

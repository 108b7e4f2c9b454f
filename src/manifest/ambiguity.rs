//! Where the objects that were read may not be those that a cluster would get.

use serde_json::Value;

use super::Manifests;
use super::error::{InputError, Problem};
use crate::k8s::{Location, ObjectRef};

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

    /// Refuses a kustomization that changes its resources, or takes some from elsewhere.
    pub fn require_built(&self) -> Result<(), InputError> {
        for ((group, _), position) in &self.kinds {
            if group != KUSTOMIZE_GROUP {
                continue;
            }
            let table = &self.tables[*position];
            for record in &table.records {
                if !only_lists_own_files(&table.value(record)) {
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

/// Whether a kustomization does nothing but list what is beside it or below it.
fn only_lists_own_files(kustomization: &Value) -> bool {
    let mut keys = kustomization.as_object().into_iter().flat_map(|fields| fields.keys());
    let mut resources = kustomization["resources"].as_array().into_iter().flatten();
    let is_local = |path: &str| !path.contains("..") && !path.contains("//");
    keys.all(|key| ["apiVersion", "kind", "metadata", "resources"].contains(&key.as_str()))
        && resources.all(|resource| resource.as_str().is_some_and(is_local))
}

//! PodDisruptionBudgets (PDBs) that the server refuses, and that therefore protect nothing.

use crate::drain::checks::pdb::setting::{self, MAX_UNAVAILABLE, MIN_AVAILABLE};
use crate::drain::ids;
use crate::drain::snapshot::gather::manifests::ManifestObjects;
use crate::drain::snapshot::{IntOrPercent, Pdb};
use crate::k8s::{FieldPath, ObjectRef};
use crate::report::{Finding, Fix, Severity};

/// Returns the error on a PDB whose settings the server refuses. `replicas` is how many declared
/// pods the PDB selects.
pub(super) fn with_invalid_fields(pdb: &Pdb, replicas: i64) -> Option<Finding> {
    let setting = match (pdb.spec.min_available, pdb.spec.max_unavailable) {
        (Some(min_available), Some(max_unavailable)) => {
            let finding = refused(pdb.object(), "it sets both minAvailable and maxUnavailable")
                .field(pdb.object(), setting::field(pdb))
                .hint("Remove one of the two.");
            let by_min = min_available.of(replicas);
            let by_max = replicas - max_unavailable.of(replicas);
            return Some(finding.fix(remove_laxer_field(pdb, replicas, by_min, by_max)));
        }
        (min_available, max_unavailable) => min_available.or(max_unavailable)?,
    };
    if !matches!(setting, IntOrPercent::Percent(101..)) {
        return None;
    }
    let cause = format!("{} is above 100%", setting::describe(pdb));
    Some(refused(pdb.object(), &cause).field(pdb.object(), setting::field(pdb)))
}

/// The fix that keeps the stricter of the two fields, if that allows an eviction. `by_min` and
/// `by_max` are how many of the `replicas` each field requires.
fn remove_laxer_field(pdb: &Pdb, replicas: i64, by_min: i64, by_max: i64) -> Option<Fix> {
    if by_min.max(by_max) >= replicas {
        return None;
    }
    let laxer = if by_min > by_max { MAX_UNAVAILABLE } else { MIN_AVAILABLE };
    Some(Fix::Change(setting::change_to(pdb).remove(FieldPath::of("spec").key(laxer))))
}

pub(super) fn of_removed_version(manifests: &ManifestObjects<'_>) -> Vec<Finding> {
    let finding = |pdb: &ObjectRef| {
        refused(pdb.clone(), "Kubernetes has not served policy/v1beta1 since 1.25")
            .field(pdb.clone(), FieldPath::of("apiVersion"))
            .hint("Change its apiVersion to policy/v1. There an empty selector matches every pod.")
    };
    manifests.beta_pdbs.iter().map(finding).collect()
}

fn refused(pdb: ObjectRef, cause: &str) -> Finding {
    let message = format!("The server refuses this PDB, so it protects nothing: {cause}.");
    Finding::new(ids::pdb::INVALID, Severity::Error, message).on(pdb)
}

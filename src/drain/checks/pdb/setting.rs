//! A PodDisruptionBudget's (PDB's) one setting, `minAvailable` or `maxUnavailable`: how to name it,
//! and the least change to it that makes the PDB require a given number of pods.

use serde_json::{Value, json};

use crate::drain::pdb::Terms;
use crate::drain::snapshot::{IntOrPercent, Pdb};
use crate::k8s::{FieldPath, Kind};
use crate::report::{Change, Fix};

pub(crate) const MIN_AVAILABLE: &str = "minAvailable";
pub(crate) const MAX_UNAVAILABLE: &str = "maxUnavailable";

/// A fix that gives a PDB another setting.
pub(crate) struct NewSetting {
    pub fix: Fix,
    /// Such as `minAvailable: 2`.
    pub text: String,
    /// How many pods the PDB then requires. A percentage can round that down.
    pub required: i64,
}

/// A change to the PDB that has no edits yet.
pub(crate) fn change_to(pdb: &Pdb) -> Change {
    Change::new(&Kind::PDB, &pdb.metadata)
}

/// The field that holds the PDB's setting.
pub(crate) fn field(pdb: &Pdb) -> FieldPath {
    let name = if pdb.spec.max_unavailable.is_some() { MAX_UNAVAILABLE } else { MIN_AVAILABLE };
    FieldPath::of("spec").key(name)
}

/// The PDB's setting as its manifest has it, such as `minAvailable: 100%`.
pub(crate) fn describe(pdb: &Pdb) -> String {
    let (name, value) = match (pdb.spec.max_unavailable, pdb.spec.min_available) {
        (Some(value), _) => (MAX_UNAVAILABLE, value),
        (None, Some(value)) => (MIN_AVAILABLE, value),
        (None, None) => return "no limit".into(),
    };
    match value {
        IntOrPercent::Count(count) => format!("{name}: {count}"),
        IntOrPercent::Percent(percent) => format!("{name}: {percent}%"),
    }
}

/// How many ready pods the PDB would require of so many replicas.
pub(crate) fn required_of(pdb: &Pdb, replicas: i64) -> i64 {
    match (pdb.spec.max_unavailable, pdb.spec.min_available) {
        (Some(max_unavailable), _) => replicas - max_unavailable.of(replicas),
        (None, Some(min_available)) => min_available.of(replicas),
        (None, None) => 0,
    }
}

/// Makes the PDB require at most `required` pods. Without `terms` its pods' owners have no scale,
/// and only `minAvailable` as a number works.
///
/// The field stays the same where it can. The two fields exclude each other, so swapping them could
/// make the user's own manifest invalid against the live object.
pub(crate) fn require(pdb: &Pdb, terms: Option<Terms>, required: i64) -> NewSetting {
    let required = required.max(0);
    let set = |change: Change, name: &str, value: Value| {
        Fix::Change(change.set(FieldPath::of("spec").key(name), value))
    };
    let mut change = change_to(pdb);
    match (terms, pdb.spec.max_unavailable, pdb.spec.min_available) {
        (Some(terms), Some(_), _) => {
            let unavailable = terms.expected_pods - required;
            let fix = set(change, MAX_UNAVAILABLE, json!(unavailable));
            NewSetting { fix, text: format!("{MAX_UNAVAILABLE}: {unavailable}"), required }
        }
        (Some(terms), None, Some(IntOrPercent::Percent(_))) => {
            let percent = (required * 100 / terms.expected_pods.max(1)).min(100);
            NewSetting {
                fix: set(change, MIN_AVAILABLE, json!(format!("{percent}%"))),
                text: format!("{MIN_AVAILABLE}: {percent}%"),
                required: IntOrPercent::Percent(percent as u32).of(terms.expected_pods),
            }
        }
        (_, max_unavailable, _) => {
            if max_unavailable.is_some() {
                change = change.remove(FieldPath::of("spec").key(MAX_UNAVAILABLE));
            }
            let fix = set(change, MIN_AVAILABLE, json!(required));
            NewSetting { fix, text: format!("{MIN_AVAILABLE}: {required}"), required }
        }
    }
}

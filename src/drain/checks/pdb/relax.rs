//! The least change to a budget that lets a drain finish.

use serde_json::{Value, json};

use crate::drain::pdb::Terms;
use crate::drain::snapshot::{IntOrPercent, Pdb};
use crate::k8s::{FieldPath, Kind};
use crate::report::{Change, Fix};
use crate::words;

/// A PDB that requires fewer pods.
pub struct Relaxed {
    pub fix: Fix,
    /// Such as `minAvailable: 2`.
    pub setting: String,
    /// How many pods it still keeps ready.
    pub kept: i64,
}

impl Relaxed {
    /// The new setting and the protection that remains, as a sentence.
    pub fn effect(&self, attainable: i64) -> String {
        format!(
            "With {}, it still keeps {} of {} ready.",
            self.setting,
            self.kept,
            pods(attainable)
        )
    }
}

const MIN: &str = "minAvailable";
const MAX: &str = "maxUnavailable";

pub fn change(pdb: &Pdb) -> Change {
    Change::new(&Kind::PDB, &pdb.metadata)
}

/// Makes the budget require at most `keep` of its `attainable` pods. Without `terms`, the budget
/// cannot rely on a scale.
///
/// The field stays the same where it can: the two exclude each other, so swapping them could make
/// the user's own manifest invalid against the live object.
pub fn relax(pdb: &Pdb, terms: Option<Terms>, attainable: i64, keep: i64) -> Relaxed {
    let keep = keep.max(0);
    let mut change = change(pdb);
    let spec = FieldPath::of("spec");
    let (field, value, kept) = match (terms, pdb.spec.max_unavailable, pdb.spec.min_available) {
        (Some(Terms { expected_pods, .. }), Some(_), _) => (MAX, json!(expected_pods - keep), keep),
        (Some(Terms { expected_pods, .. }), None, Some(IntOrPercent::Percent(_))) => {
            let percent = (keep * 100 / expected_pods.max(1)).min(100);
            (
                MIN,
                json!(format!("{percent}%")),
                IntOrPercent::Percent(percent as u32).of(expected_pods),
            )
        }
        (_, most, _) => {
            if most.is_some() {
                change = change.remove(spec.key(MAX));
            }
            (MIN, json!(keep), keep)
        }
    };
    let setting = format!("{field}: {}", plain(&value));
    Relaxed {
        fix: Fix::Change(change.set(spec.key(field), value)),
        setting,
        kept: kept.min(attainable),
    }
}

/// The field that holds its [`setting`].
pub fn field(pdb: &Pdb) -> FieldPath {
    FieldPath::of("spec").key(if pdb.spec.max_unavailable.is_some() { MAX } else { MIN })
}

/// Such as `minAvailable: 100%`.
pub fn setting(pdb: &Pdb) -> String {
    match (pdb.spec.max_unavailable.map(|most| (MAX, most)))
        .or(pdb.spec.min_available.map(|least| (MIN, least)))
    {
        Some((field, IntOrPercent::Count(count))) => format!("{field}: {count}"),
        Some((field, IntOrPercent::Percent(percent))) => format!("{field}: {percent}%"),
        None => "no limit".into(),
    }
}

pub fn pods(number: i64) -> String {
    words::count(number.try_into().unwrap_or(0), "pod")
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

//! What a run stores on its temporary PDBs and their Jobs, so that a later run can take them over or
//! remove them. docs/protect.md describes the format. Every later release must read each version.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::drain::{self, Record, Targets, Unreadable};
use crate::k8s::{Kind, ListOptions, Meta, ObjectRef, Operator, Requirement, Selector, Str};

/// The key of the annotation that holds the record, and of a label that holds the run's name.
pub(crate) const KEY: &str = drain::PROTECT_KEY;

/// Which run an object belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunRecord {
    /// The run's random name.
    pub run: Str,
    /// A digest of the arguments that name the run's nodes. A rerun has the same.
    pub pool: Str,
    /// The nodes that were cordoned before the run. Only a Job's record lists them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub left_alone: BTreeSet<Str>,
}

impl Record for RunRecord {
    const NEWEST: u64 = 1;
}

impl RunRecord {
    /// The record on an object of this kind, if it has one.
    pub(crate) fn read(kind: &Kind, metadata: &Meta) -> Result<Option<Self>, Unreadable> {
        let object = || ObjectRef::of(kind, &metadata.namespace, &metadata.name);
        drain::read_record(&metadata.annotations, KEY, object)
    }

    pub(crate) fn to_annotation(&self) -> String {
        drain::write_record(self)
    }

    /// The name of the run's Job, which is the same in each namespace.
    pub(crate) fn job_name(&self) -> Str {
        format!("safeops-protect-{}", self.run).into()
    }
}

/// The value of [`RunRecord::pool`] for a run on these nodes.
pub(crate) fn pool_digest(targets: &Targets) -> Str {
    let mut words = targets.words();
    words.sort();
    let digest = Sha256::digest(words.join(" "));
    let hexadecimal: String = digest.iter().take(8).map(|byte| format!("{byte:02x}")).collect();
    hexadecimal.into()
}

/// The query for the objects of every run, in all namespaces.
pub(crate) fn objects_of_any_run() -> ListOptions {
    let has_label = Requirement { key: KEY.into(), operator: Operator::Exists, values: Vec::new() };
    ListOptions { labels: Selector(vec![has_label]), ..ListOptions::all() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str =
        r#"{"version":1,"run":"k3x9","pool":"8b1a9953c4611296","leftAlone":["node-c"]}"#;

    fn read(annotation: &str) -> Result<Option<RunRecord>, Unreadable> {
        let annotations = [(KEY, annotation)].into_iter().collect();
        RunRecord::read(&Kind::JOB, &Meta { annotations, ..Meta::default() })
    }

    #[test]
    fn version_1_opens_whole_and_a_newer_one_is_refused() {
        assert_eq!(read(VERSION_1).unwrap().unwrap().to_annotation(), VERSION_1);
        let error = read(r#"{"version":2,"run":[]}"#).unwrap_err();
        assert!(error.to_string().ends_with("has version 2, from a newer release"), "{error}");
    }

    #[test]
    fn the_order_of_the_nodes_does_not_change_the_digest() {
        let digest = |names: [&str; 2]| pool_digest(&Targets::Named(names.map(Str::from).into()));
        assert_eq!(digest(["a", "b"]), digest(["b", "a"]));
        assert_ne!(digest(["a", "b"]), digest(["a", "c"]));
    }
}

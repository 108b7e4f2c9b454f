//! What a roll stores on each node of its pool, so that the same line can resume it from anywhere.
//! docs/roll.md describes the format. Every later release must read each version.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::options::{Options, Wait};
use crate::drain::snapshot::record::{OF_ROLL, Record};
use crate::k8s::{ObjectRef, Str};

/// The key of the annotation, and of the taint on the nodes that are still to come.
pub const KEY: &str = OF_ROLL;

impl Record for RollRecord {
    const NEWEST: u64 = 2;

    /// A reader of version 1 would take over from a live run, and leave what the roll has added.
    fn version(&self) -> u64 {
        if self.wait.is_some() { 2 } else { 1 }
    }
}

/// One node's part in a roll.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RollRecord {
    /// Random, and the same for all runs of one roll.
    pub roll: Str,
    /// See [`hash`].
    pub hash: Str,
    /// The run that may act on the node.
    pub run: Str,
    /// How many nodes the pool has.
    pub size: usize,
    pub phase: Phase,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Str>,
    /// Its cordon is not the roll's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_cordoned: bool,
    /// As it was when the command started.
    #[serde(default, rename = "bootID", skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<Str>,
    /// This node has joined in place of that one. It is empty where the name is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Str>,
    /// The workloads that had a ready pod on the node, with their ready pods on all nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<ReadyPods>,
    /// Its DaemonSets and static pods, with their ready pods on this node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_pods: Vec<ReadyPods>,
    /// For a soak: the workloads, and the pods of DaemonSets, that were failing before the drain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing: Option<BTreeSet<ObjectRef>>,

    /// Version 1 has neither this nor the fields below.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    /// Who began the roll, and when.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<Str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
    /// The pool's `-l`, which finds the roll even after the command has changed those labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Str>,
    /// When the run last wrote the record. A run that ends in good order removes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renewed: Option<Timestamp>,
    /// Who has asked the run to stop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<Str>,
    /// The run in the node's drain record when the command started. Another is a colleague's drain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain_run: Option<Str>,
    /// The taints that kept pods off the node before its drain. A replacement may have those too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taints: Option<BTreeSet<Str>>,
    /// By the node's clock, the latest start of a DaemonSet or static pod before any reboot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_start: Option<Timestamp>,
    /// The roll keeps the node out of external load balancers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub excluded: bool,
    /// The labels and annotations that the roll has set, each with its earlier value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub added: BTreeMap<Str, Option<Str>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// Other nodes of the pool may have no record yet.
    #[default]
    Selected,
    Pending,
    /// The command has not started, or it has failed.
    Draining,
    /// The command may or may not have finished.
    Running,
    /// The command has succeeded.
    Waiting,
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadyPods {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub ready: usize,
}

impl Phase {
    /// Whether the node's turn has begun, and is not over.
    pub fn is_under_way(self) -> bool {
        matches!(self, Self::Draining | Self::Running | Self::Waiting)
    }
}

impl RollRecord {
    /// Whether the node carries the taint: until it is surely cordoned, while a run goes on.
    pub fn repels_pods(&self) -> bool {
        matches!(self.phase, Phase::Pending | Phase::Draining)
            && self.renewed.is_some()
            && self.stop.is_none()
    }

    /// What another node of the same roll records before its turn.
    pub fn for_new_node(&self) -> Self {
        let Self { roll, hash, run, size, reason, wait, user, started, selector, .. } =
            self.clone();
        let phase = Phase::Pending;
        Self {
            roll,
            hash,
            run,
            size,
            phase,
            reason,
            wait,
            user,
            started,
            selector,
            ..Self::default()
        }
    }
}

/// The time for a record, in whole seconds.
pub fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

/// Tells whether a command line is that of a roll. The command may hold a secret, so it is salted
/// with the roll's name.
pub fn hash(roll: &str, options: &Options) -> Str {
    let mut pool = options.pool_words();
    pool.sort();
    let words = options.command.as_ref().map(|command| command.words());
    let line = serde_json::json!([roll, pool, options.wait, words]);
    format!("{:x}", Sha256::digest(line.to_string())).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drain::snapshot::record;
    use crate::k8s::StringMap;
    use crate::roll::machine::tests::options;

    const V1: &str = r#"{"version":1,"roll":"qwertyui","hash":"9f86","run":"asdfghjk","size":12,"phase":"waiting","reason":"CVE-1","wasCordoned":true,"bootID":"b-1","replaces":"old-7","workloads":[{"kind":"Deployment","namespace":"shop","name":"web","ready":4}],"nodePods":[{"kind":"DaemonSet","namespace":"logs","name":"agent","ready":0}],"failing":[{"kind":"Pod","namespace":"logs","name":"agent-x"}]}"#;

    const V2: &str = r#"{"version":2,"roll":"qwertyui","hash":"9f86","run":"asdfghjk","size":12,"phase":"running","wait":"reboot","user":"ops","started":"2026-03-01T22:00:00Z","selector":"pool=web","renewed":"2026-03-01T22:10:05Z","stop":"oncall","drainRun":"zxcvbnma","taints":["team:NoSchedule"],"lastStart":"2026-02-11T08:00:00Z","excluded":true,"added":{"karpenter.sh/do-not-disrupt":"false","node.kubernetes.io/exclude-from-external-load-balancers":null}}"#;

    #[test]
    fn each_version_opens_whole_and_is_written_back_unchanged() {
        for text in [V1, V2] {
            let annotations = StringMap::from_iter([(Str::from(KEY), Str::from(text))]);
            let read = record::read::<RollRecord>(&annotations, KEY, || unreachable!());
            assert_eq!(record::write(&read.unwrap().unwrap()), text);
        }
    }

    /// A roll that one release began must be known to the next.
    #[test]
    fn the_hash_of_a_line_never_changes() {
        let line = r#"["qwertyui",["-l","pool=web"],"ready",["true"]]"#;
        let expected = format!("{:x}", Sha256::digest(line));
        assert_eq!(hash("qwertyui", &options(Wait::Ready, 1)), expected);
        assert_eq!(hash("qwertyui", &options(Wait::Ready, 3)), expected);
        assert_ne!(hash("qwertyui", &options(Wait::Reboot, 1)), expected);
    }
}

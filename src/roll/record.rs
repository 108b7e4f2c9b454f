//! What a roll stores on each node of its pool, so that the same line can resume it from anywhere.
//! docs/roll.md describes the format. Every later release must read each version.
//!
//! A node's *turn* lasts from its drain until it is back in service.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::options::{Options, Wait};
use crate::drain::{ROLL_ANNOTATION, Record};
use crate::k8s::{ObjectRef, Str};

/// The key of the annotation, and of the taint on the nodes that are still to come.
pub(crate) const KEY: &str = ROLL_ANNOTATION;

impl Record for RollRecord {
    const NEWEST: u64 = 2;

    /// Only a record that came as version 1 is written as such. A release that reads only version 1
    /// would take a roll over from a live run, and would leave the roll's labels and annotations.
    fn version(&self) -> u64 {
        if self.wait.is_some() { 2 } else { 1 }
    }
}

/// One node's part in a roll, as the annotation on its Node holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RollRecord {
    /// The roll's random name, which is the same for all of its runs.
    pub roll: Str,
    /// The [`hash`] of the roll's command line.
    pub hash: Str,
    /// The run that may act on the node.
    pub run: Str,
    /// How many nodes the pool has.
    pub size: usize,
    pub phase: Phase,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Str>,
    /// Whether the node has a cordon that is not the roll's, and so must stay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_cordoned: bool,
    /// The node's bootID when the command started.
    #[serde(default, rename = "bootID", skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<Str>,
    /// On a replacement, the name of the old node. It is empty where that name is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Str>,
    /// The workloads that had a ready pod on the node, with their ready pods on all nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<ReadyPods>,
    /// The node's DaemonSets and static pods, each with its ready pods on this node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_pods: Vec<ReadyPods>,
    /// The workloads and DaemonSet pods that were failing before the drain, which a soak excuses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing: Option<BTreeSet<ObjectRef>>,

    /// The roll's `--wait`. Version 1 has neither this field nor those below.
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
    /// When the run last wrote the record. A run that ends in good order removes the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub renewed: Option<Timestamp>,
    /// Who has asked the run to stop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<Str>,
    /// The run in the node's drain record when the command started. Any other run there
    /// later is a colleague's drain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drain_run: Option<Str>,
    /// The taints that kept pods off the node before its drain. A replacement may have those too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taints: Option<BTreeSet<Str>>,
    /// By the node's clock, the latest start of a DaemonSet or static pod before any reboot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_start: Option<Timestamp>,
    /// Whether the roll keeps the node out of external load balancers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub excluded: bool,
    /// Whether the command has ended by announcing a reboot, and the node is not back from it. The
    /// phase is `running` meanwhile, so a release that lacks this field takes nothing for done.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reboot_announced: bool,
    /// The labels and annotations that the roll has set, each with its earlier value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub added: BTreeMap<Str, Option<Str>>,
}

/// How far a node has come, as far as a later run needs to know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    /// The node is in the pool, and other nodes of the pool may have no record yet.
    #[default]
    Selected,
    /// Every node of the pool has its record, and this node's turn has not begun.
    Pending,
    /// The turn has begun, and the command has not started or has failed.
    Draining,
    /// The command has started, and is not known to have had its effect.
    Running,
    /// The command has succeeded, and the node is awaited.
    Waiting,
    Done,
}

/// A workload, and how many ready pods it had before a node's drain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ReadyPods {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub ready: usize,
}

impl Phase {
    /// Whether the node's turn has begun, and is not over.
    pub(crate) fn is_under_way(self) -> bool {
        matches!(self, Self::Draining | Self::Running | Self::Waiting)
    }
}

impl RollRecord {
    /// Whether the node should have the taint that steers evicted pods to finished nodes. It has the
    /// taint until it is certainly cordoned, and only while a run is going on.
    pub(crate) fn wants_taint(&self) -> bool {
        matches!(self.phase, Phase::Pending | Phase::Draining)
            && self.renewed.is_some()
            && self.stop.is_none()
    }

    /// What another node of the same roll records before its turn.
    pub(crate) fn for_new_node(&self) -> Self {
        Self {
            roll: self.roll.clone(),
            hash: self.hash.clone(),
            run: self.run.clone(),
            size: self.size,
            phase: Phase::Pending,
            reason: self.reason.clone(),
            wait: self.wait,
            user: self.user.clone(),
            started: self.started,
            selector: self.selector.clone(),
            ..Self::default()
        }
    }
}

/// The present time as a record holds it, in whole seconds.
pub(crate) fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default()
}

/// A hash of the pool, `--wait` and the command, by which a later run knows that it has the roll's own
/// command line. The command may hold a secret, so the hash is salted with the roll's name.
pub(crate) fn hash(roll: &str, options: &Options) -> Str {
    let mut pool = options.pool_words();
    pool.sort();
    let words = options.command.as_ref().map(|command| command.words());
    let line = serde_json::json!([roll, pool, options.wait, words]);
    format!("{:x}", Sha256::digest(line.to_string())).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::drain::{read_record, write_record};
    use crate::k8s::StringMap;
    use crate::roll::command::NodeCommand;
    use crate::roll::machine::tests::options;

    const V1: &str = r#"{"version":1,"roll":"qwertyui","hash":"9f86","run":"asdfghjk","size":12,"phase":"waiting","reason":"CVE-1","wasCordoned":true,"bootID":"b-1","replaces":"old-7","workloads":[{"kind":"Deployment","namespace":"shop","name":"web","ready":4}],"nodePods":[{"kind":"DaemonSet","namespace":"logs","name":"agent","ready":0}],"failing":[{"kind":"Pod","namespace":"logs","name":"agent-x"}]}"#;

    const V2: &str = r#"{"version":2,"roll":"qwertyui","hash":"9f86","run":"asdfghjk","size":12,"phase":"running","wait":"reboot","user":"ops","started":"2026-03-01T22:00:00Z","selector":"pool=web","renewed":"2026-03-01T22:10:05Z","stop":"oncall","drainRun":"zxcvbnma","taints":["team:NoSchedule"],"lastStart":"2026-02-11T08:00:00Z","excluded":true,"added":{"karpenter.sh/do-not-disrupt":"false","node.kubernetes.io/exclude-from-external-load-balancers":null}}"#;

    #[test]
    fn each_version_opens_whole_and_is_written_back_unchanged() {
        let announced = V2.replace(r#""added""#, r#""rebootAnnounced":true,"added""#);
        for text in [V1, V2, &announced] {
            let mut annotations = StringMap::default();
            annotations.insert(KEY, text);
            let read = read_record::<RollRecord>(&annotations, KEY, || unreachable!());
            assert_eq!(write_record(&read.unwrap().unwrap()), text);
        }
    }

    /// A roll that one release began must be known to the next.
    #[test]
    fn the_hash_of_a_line_never_changes() {
        let line = r#"["qwertyui",["-l","pool=web"],"ready",["true"]]"#;
        let expected = format!("{:x}", Sha256::digest(line));
        let command = NodeCommand::new(vec!["true".into()]);
        let options = |wait, width| Options { command: command.clone(), ..options(wait, width) };
        assert_eq!(hash("qwertyui", &options(Wait::Ready, 1)), expected);
        assert_eq!(hash("qwertyui", &options(Wait::Ready, 3)), expected);
        assert_ne!(hash("qwertyui", &options(Wait::Reboot, 1)), expected);
    }
}

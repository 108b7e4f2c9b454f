//! What a roll keeps of a Node, and what that says beside the node's record.
//!
//! A node's *turn* lasts from its drain until it is back in service. A *record* is the annotation
//! in which a roll keeps a node's progress on the Node.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::drain::{self, NodeRecord, Unreadable, read_record};
use crate::k8s::{DecodeError, Kind, ObjectRef, Str, StringMap, decode};
use crate::roll::command::Host;
use crate::roll::marks::EXCLUDED_FROM_BALANCERS;
use crate::roll::record::{self, Phase, RollRecord};

/// The types of a node's addresses, from the one that `{address}` prefers.
const ADDRESS_TYPES: [&str; 5] =
    ["InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname"];

/// A Node, reduced to what a roll reads.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub name: Str,
    pub uid: Str,
    pub labels: StringMap,
    pub is_control_plane: bool,
    pub is_cordoned: bool,
    pub is_ready: bool,
    /// Whether it has a taint for being cordoned or not Ready. Such a taint lags behind its cause.
    pub is_tainted_unavailable: bool,
    /// Its other taints that keep pods off, each as `KEY:EFFECT`.
    pub taints: BTreeSet<Str>,
    /// The name of the drain that has its record on the node.
    pub drain_run: Option<Str>,
    pub boot_id: Str,
    pub address: Option<Str>,
    /// The record of the roll that holds the node. It is an error if this release cannot read it.
    pub record: Result<Option<RollRecord>, Unreadable>,
}

/// The fields of a Node's JSON that the drain's own type leaves out.
#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNode {
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    node_info: WireNodeInfo,
    addresses: Vec<WireAddress>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeInfo {
    #[serde(rename = "bootID")]
    boot_id: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireAddress {
    r#type: Str,
    address: Str,
}

/// The reference by which a finding or a report names the node.
pub(crate) fn node_ref(name: &str) -> ObjectRef {
    ObjectRef::of(&Kind::NODE, "", name)
}

/// A kubelet reports its own addresses. One that starts with `-` is never used, since the command's
/// program would take it for a flag.
fn preferred_address(addresses: &[WireAddress]) -> Option<Str> {
    for address_type in ADDRESS_TYPES {
        for WireAddress { r#type, address } in addresses {
            if r#type == address_type && !address.is_empty() && !address.starts_with('-') {
                return Some(address.clone());
            }
        }
    }
    None
}

impl Node {
    pub(crate) fn decode(json: &[u8]) -> Result<Self, DecodeError> {
        let node: drain::Node = decode(json)?;
        let WireNode { status } = decode(json)?;
        let mut taints = BTreeSet::new();
        for taint in node.spec.taints.iter() {
            if taint.effect != "PreferNoSchedule" && !taint.follows_availability() {
                taints.insert(format!("{}:{}", taint.key, taint.effect).into());
            }
        }
        let drain_record = NodeRecord::on(&node.metadata).unwrap_or_default();
        Ok(Self {
            is_control_plane: node.is_control_plane(),
            is_cordoned: node.spec.unschedulable,
            is_ready: node.is_ready(),
            is_tainted_unavailable: node
                .spec
                .taints
                .iter()
                .any(|taint| taint.follows_availability()),
            taints,
            drain_run: drain_record.map(|record| record.run),
            address: preferred_address(&status.addresses),
            boot_id: status.node_info.boot_id,
            record: read_record(&node.metadata.annotations, record::KEY, || node.object()),
            name: node.metadata.name,
            uid: node.metadata.uid,
            labels: node.metadata.labels,
        })
    }

    /// The record of the roll that holds the node, if there is one that can be read.
    pub(crate) fn record(&self) -> Option<&RollRecord> {
        self.record.as_ref().ok()?.as_ref()
    }

    /// Whether no roll holds the node. One with an unreadable record is held.
    pub(crate) fn has_no_record(&self) -> bool {
        matches!(self.record, Ok(None))
    }

    pub(crate) fn host(&self) -> Host {
        Host { name: self.name.clone(), address: self.address.clone() }
    }

    pub(crate) fn phase(&self) -> Option<Phase> {
        self.record().map(|record| record.phase)
    }

    /// Whether its record says that its turn has begun, and is not over.
    pub(crate) fn is_under_way(&self) -> bool {
        self.phase().is_some_and(Phase::is_under_way)
    }

    /// Whether its record says that its turn is over.
    pub(crate) fn is_done(&self) -> bool {
        self.phase() == Some(Phase::Done)
    }

    /// Whether the node counts against `--max-unavailable`.
    pub(crate) fn is_unavailable(&self) -> bool {
        self.is_cordoned || !self.is_ready
    }

    pub(crate) fn is_in_roll(&self, roll: &str) -> bool {
        self.record().is_some_and(|record| record.roll == roll)
    }

    /// Whether the node has the label that keeps it out of external load balancers.
    pub(crate) fn is_excluded_from_balancers(&self) -> bool {
        self.labels.get(EXCLUDED_FROM_BALANCERS).is_some_and(|value| value != "false")
    }

    /// Whether the node is cordoned, and its roll has placed that cordon.
    pub(crate) fn has_cordon_of_roll(&self) -> bool {
        let Some(record) = self.record() else { return false };
        self.is_cordoned
            && record.phase.is_under_way()
            && !record.was_cordoned
            && !self.is_drained_by_colleague(record)
    }

    /// Whether someone else has drained the node since the command of this record started. The
    /// cordon that a roll places after a failed soak has the roll's name, and does not count.
    pub(crate) fn is_drained_by_colleague(&self, record: &RollRecord) -> bool {
        let Some(present_drain) = &self.drain_run else { return false };
        let Some(own_drain) = &record.drain_run else { return false };
        self.is_cordoned && present_drain != own_drain && *present_drain != record.roll
    }

    /// Whether the node has booted since the command of this record started.
    pub(crate) fn has_rebooted(&self, record: &RollRecord) -> bool {
        let Some(old_boot_id) = &record.boot_id else { return false };
        !self.boot_id.is_empty() && self.boot_id != *old_boot_id
    }
}

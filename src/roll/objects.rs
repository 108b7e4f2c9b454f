//! What a roll keeps of a node and of a pod.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::command::Host;
use super::marks::EXCLUDED_FROM_BALANCERS;
use super::record::{self, Phase, RollRecord};
use crate::drain::snapshot::record::{NodeRecord, Unreadable};
use crate::drain::snapshot::{self, Controller, Interner, UNSCHEDULABLE, WorkloadRef, Workloads};
use crate::drain::{etcd, operators};
use crate::k8s::{DecodeError, Kind, ObjectRef, Str, StringMap, decode};

#[derive(Clone, Debug)]
pub struct Node {
    pub name: Str,
    pub uid: Str,
    pub labels: StringMap,
    pub is_control_plane: bool,
    pub is_cordoned: bool,
    pub is_ready: bool,
    /// It has a taint that says that it is cordoned or not Ready. Those follow with a delay.
    pub is_tainted_unavailable: bool,
    /// Its other taints that keep pods off, as `KEY:EFFECT`.
    pub taints: BTreeSet<Str>,
    /// The run in its drain record.
    pub drain_run: Option<Str>,
    pub boot_id: Str,
    pub address: Option<Str>,
    pub record: Result<Option<RollRecord>, Unreadable>,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub uid: Str,
    pub namespace: Str,
    pub name: Str,
    pub labels: Arc<StringMap>,
    /// Empty until it is scheduled.
    pub node: Str,
    pub workload: ObjectRef,
    pub lifecycle: Lifecycle,
    pub state: PodState,
    /// For a pod that stays: when the first of its running containers started, by its node's clock.
    pub started: Option<Timestamp>,
    /// A surge has taken it from its ReplicaSet.
    pub is_detached: bool,
    /// Its operator's labels say that it is a primary.
    pub is_operators_primary: bool,
    pub is_etcd_member: bool,
}

/// What becomes of a pod when its node is drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifecycle {
    /// A DaemonSet's pod or a static pod.
    Stays,
    /// Its replacement is created as soon as it is evicted.
    ReplacedAtOnce,
    /// Its replacement may be created only once it is gone.
    ReplacedWhenGone,
    /// A Job's pod, or one with no controller.
    RunsOnce,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    Starting,
    Ready,
    /// It is healthy, but a drain or a roll has marked it not ready.
    Withdrawn,
    /// With the kubelet's reason, or "no longer Ready".
    Failing(&'static str),
    /// Terminating or finished.
    Ending,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Machine {
    status: MachineStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MachineStatus {
    node_info: SystemInfo,
    addresses: Vec<Address>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SystemInfo {
    #[serde(rename = "bootID")]
    boot_id: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    r#type: Str,
    address: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Containers {
    status: ContainerStatuses,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatuses {
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: k8s_openapi::api::core::v1::ContainerState,
}

const ADDRESS_TYPES: [&str; 5] =
    ["InternalIP", "ExternalIP", "InternalDNS", "ExternalDNS", "Hostname"];

impl Node {
    pub fn decode(json: &[u8]) -> Result<Self, DecodeError> {
        let (node, Machine { status }): (snapshot::Node, _) = (decode(json)?, decode(json)?);
        // A kubelet reports its own addresses, and a program would take such a one for a flag.
        let usable = |it: &&Address| !it.address.is_empty() && !it.address.starts_with('-');
        let of_type =
            |r#type| status.addresses.iter().filter(usable).find(|it| it.r#type == r#type);
        let taints = (node.spec.taints.iter())
            .filter(|taint| taint.effect != "PreferNoSchedule" && !taint.follows_availability());
        Ok(Self {
            taints: taints.map(|taint| format!("{}:{}", taint.key, taint.effect).into()).collect(),
            drain_run: NodeRecord::on(&node.metadata).ok().flatten().map(|record| record.run),
            is_control_plane: node.is_control_plane(),
            is_cordoned: node.spec.unschedulable,
            is_ready: node.is_ready(),
            is_tainted_unavailable: node.spec.taints.iter().any(|it| it.follows_availability()),
            address: ADDRESS_TYPES.into_iter().find_map(of_type).map(|it| it.address.clone()),
            boot_id: status.node_info.boot_id,
            record: snapshot::record::read(&node.metadata.annotations, record::KEY, || {
                node.object()
            }),
            name: node.metadata.name,
            uid: node.metadata.uid,
            labels: node.metadata.labels,
        })
    }

    pub fn record(&self) -> Option<&RollRecord> {
        self.record.as_ref().ok()?.as_ref()
    }

    pub fn host(&self) -> Host {
        Host { name: self.name.clone(), address: self.address.clone() }
    }

    pub fn phase(&self) -> Option<Phase> {
        self.record().map(|record| record.phase)
    }

    /// Whether it counts against `--max-unavailable`.
    pub fn is_unavailable(&self) -> bool {
        self.is_cordoned || !self.is_ready
    }

    pub fn is_in_roll(&self, roll: &str) -> bool {
        self.record().is_some_and(|record| record.roll == roll)
    }

    /// Whether it has the label that keeps it out of external load balancers.
    pub fn is_excluded(&self) -> bool {
        self.labels.get(EXCLUDED_FROM_BALANCERS).is_some_and(|value| value != "false")
    }

    pub fn has_cordon_of_roll(&self) -> bool {
        let is_own = |record: &RollRecord| {
            record.phase.is_under_way() && !record.was_cordoned && !self.is_drained_anew(record)
        };
        self.is_cordoned && self.record().is_some_and(is_own)
    }

    /// Whether a colleague has drained it since the command of this record started. The roll's own
    /// cordon after a failed soak is in the roll's name.
    pub fn is_drained_anew(&self, record: &RollRecord) -> bool {
        match (&self.drain_run, &record.drain_run) {
            (Some(now), Some(then)) => self.is_cordoned && now != then && *now != record.roll,
            _ => false,
        }
    }

    /// Whether it has booted since the command of this record started.
    pub fn has_rebooted(&self, record: &RollRecord) -> bool {
        !self.boot_id.is_empty() && record.boot_id.as_ref().is_some_and(|it| *it != self.boot_id)
    }
}

impl Pod {
    pub fn decode(json: &[u8]) -> Result<Self, DecodeError> {
        let mut pod = Self::of(&Interner::default().pod(decode(json)?));
        if pod.lifecycle == Lifecycle::Stays {
            let containers = decode::<Containers>(json)?.status.container_statuses.into_iter();
            let starts = containers.filter_map(|container| container.state.running?.started_at);
            pod.started = starts.map(|time| time.0).min();
        }
        Ok(pod)
    }

    pub fn of(pod: &snapshot::Pod) -> Self {
        let workload = WorkloadRef::of(pod, &Workloads::default());
        let is_static = pod.node_binding() == Some(snapshot::NodeBinding::Mirror);
        let lifecycle = match workload.replica_controller() {
            _ if pod.stays_on_node() => Lifecycle::Stays,
            Some(Controller::StatefulSet) => Lifecycle::ReplacedWhenGone,
            Some(_) => Lifecycle::ReplacedAtOnce,
            None if pod.controller.is_none() || workload.is(Controller::Job) => Lifecycle::RunsOnce,
            None => Lifecycle::ReplacedWhenGone,
        };
        let state = match pod.failure().filter(|it| *it != UNSCHEDULABLE) {
            _ if !pod.is_active() => PodState::Ending,
            _ if pod.is_ready() => PodState::Ready,
            _ if pod.is_withdrawn() => PodState::Withdrawn,
            Some(reason) => PodState::Failing(reason),
            None => PodState::Starting,
        };
        Self {
            uid: pod.uid.clone(),
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            labels: pod.labels.clone(),
            node: pod.node.clone(),
            workload: if is_static { pod.object() } else { workload.object() },
            lifecycle,
            state,
            started: None,
            is_detached: pod.detached().is_some(),
            is_operators_primary: operators::is_primary(pod),
            is_etcd_member: etcd::is_member(pod),
        }
    }

    /// A pod that is only marked not ready counts, as its kubelet is about to set it back.
    pub fn is_ready(&self) -> bool {
        matches!(self.state, PodState::Ready | PodState::Withdrawn)
    }

    pub fn is_of_daemon_set(&self) -> bool {
        self.workload.kind == Kind::DAEMON_SET.name
    }

    /// Whether it should be ready, and is not.
    pub fn is_unready(&self) -> bool {
        matches!(self.state, PodState::Starting | PodState::Failing(_))
            && self.lifecycle != Lifecycle::RunsOnce
    }

    /// Whether a controller replaces it elsewhere.
    pub fn is_replica(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::ReplacedAtOnce | Lifecycle::ReplacedWhenGone)
    }
}

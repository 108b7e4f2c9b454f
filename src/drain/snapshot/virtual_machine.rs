//! KubeVirt's virtual machines, and what the eviction of a launcher pod does to one.

use super::{Condition, Pod, Snapshot};
use crate::cluster::Gap;
use crate::k8s::{Kind, Meta, OwnerReference, Scope, Str};

objects! {
    /// A running virtual machine of KubeVirt.
    pub struct VirtualMachineInstance {
        pub metadata: Meta,
        spec: InstanceSpec,
        status: InstanceStatus,
    }

    struct InstanceSpec {
        /// Admission copies the cluster's default to here.
        eviction_strategy: Str,
    }

    struct InstanceStatus {
        conditions: Vec<Condition>,
    }
}

/// What becomes of a virtual machine when the eviction of its launcher pod is requested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnEviction {
    /// KubeVirt migrates the machine, or leaves that to another controller.
    Moves,
    ShutsDown,
    /// The eviction is denied, since the machine must migrate and cannot.
    Denied,
}

impl VirtualMachineInstance {
    pub const KIND: Kind = Kind::new(
        "kubevirt.io",
        "v1",
        "VirtualMachineInstance",
        "virtualmachineinstances",
        Scope::Namespaced,
    );

    /// The pod's controller, if that is a VirtualMachineInstance.
    pub fn owner_of(pod: &Pod) -> Option<&OwnerReference> {
        let owner = pod.controller.as_deref();
        owner.filter(|owner| owner.kind == Self::KIND.name && owner.group() == Self::KIND.group)
    }

    /// The condition that says why the machine cannot migrate.
    pub fn not_migratable(&self) -> Option<&Condition> {
        let mut conditions = self.status.conditions.iter();
        conditions
            .find(|condition| condition.r#type == "LiveMigratable" && condition.status == "False")
    }

    pub fn on_eviction(&self) -> OnEviction {
        match (self.spec.eviction_strategy.as_str(), self.not_migratable()) {
            ("LiveMigrate", Some(_)) => OnEviction::Denied,
            ("LiveMigrate" | "LiveMigrateIfPossible", None) | ("External", _) => OnEviction::Moves,
            _ => OnEviction::ShutsDown,
        }
    }
}

impl Snapshot {
    /// The machine that the pod runs.
    pub fn virtual_machine(&self, pod: &Pod) -> Result<Option<&VirtualMachineInstance>, &Gap> {
        let owner = VirtualMachineInstance::owner_of(pod);
        owner.map_or(Ok(None), |owner| self.virtual_machines.get(&pod.namespace, &owner.name))
    }
}

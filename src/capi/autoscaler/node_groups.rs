//! Which of the groups that discovery matches become node groups, by the autoscaler's version.

use crate::authz::Version;
use crate::capi::snapshot::discovery::Discovery;
use crate::capi::snapshot::inventory::{Capacity, Inventory};
use crate::capi::snapshot::keys::{CPU_ANNOTATION, MEMORY_ANNOTATION};
use crate::capi::snapshot::scalable::{GroupKind, Scalable, TemplateRef};
use crate::capi::snapshot::size_bounds::Bounds;
use crate::cluster::Gap;

/// What decides which rules an autoscaler follows.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    /// `None` stands for the newest.
    pub version: Option<Version>,
    /// `CAPI_VERSION` makes the server convert objects to the older form.
    pub reads_v1beta1: bool,
}

#[derive(Debug)]
pub struct Match<'a> {
    pub group: &'a Scalable,
    pub status: GroupStatus<'a>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroupStatus<'a> {
    Managed,
    /// Taken if its template states a capacity, which could not be read.
    CapacityUnknown(&'a Gap),
    /// Makes the listing of all node groups fail.
    Invalid,
    NotAnnotated,
    /// Min-size equals max-size.
    FixedSize,
    Paused,
    /// No replicas, and no way to know what a first node would offer.
    CannotScaleFromZero(CannotScaleFromZero<'a>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CannotScaleFromZero<'a> {
    TooOld,
    BadAnnotation { key: &'static str, value: &'a str },
    TemplateNotUnderstood,
    NoCapacity,
}

impl Release {
    pub fn since(self, minor: u32) -> bool {
        self.version.is_none_or(|version| version >= Version::new(1, minor, 0))
    }

    pub fn knows(self, kind: GroupKind) -> bool {
        kind != GroupKind::Pool || self.since(27)
    }

    /// The group's infrastructure template, if this release follows the reference.
    pub fn template(self, group: &Scalable) -> Option<&TemplateRef> {
        let v1beta2 = self.version.is_none_or(|version| version >= with_v1beta2(version));
        let template = group.infrastructure.as_ref().filter(|_| self.since(25))?;
        (template.version.is_some() || self.reads_v1beta1 || v1beta2).then_some(template)
    }

    pub fn discover<'a>(self, inventory: &'a Inventory, discovery: &Discovery) -> Vec<Match<'a>> {
        let groups =
            inventory.matching(discovery).into_iter().filter(|group| self.knows(group.kind));
        groups.map(|group| Match { group, status: self.status(inventory, group) }).collect()
    }

    fn status<'a>(self, inventory: &'a Inventory, group: &'a Scalable) -> GroupStatus<'a> {
        match group.bounds {
            Err(_) => GroupStatus::Invalid,
            Ok(Bounds { max: 0, .. }) => GroupStatus::NotAnnotated,
            Ok(_) if group.paused && self.since(36) => GroupStatus::Paused,
            Ok(Bounds { min, max }) if min == max && !self.since(30) => GroupStatus::FixedSize,
            Ok(_) if group.replicas == Some(0) => self
                .status_when_empty(inventory, group)
                .unwrap_or_else(GroupStatus::CannotScaleFromZero),
            Ok(_) => GroupStatus::Managed,
        }
    }

    fn status_when_empty<'a>(
        self,
        inventory: &'a Inventory,
        group: &'a Scalable,
    ) -> Result<GroupStatus<'a>, CannotScaleFromZero<'a>> {
        if inventory.is_openshift() && group.states_openshift_capacity() {
            return Ok(GroupStatus::Managed);
        }
        if !self.since(25) {
            return Err(CannotScaleFromZero::TooOld);
        }
        let annotated = |key| {
            group
                .states_capacity(key)
                .map_err(|value| CannotScaleFromZero::BadAnnotation { key, value })
        };
        let (cpu, memory) = (annotated(CPU_ANNOTATION)?, annotated(MEMORY_ANNOTATION)?);
        let stated = match self.template(group) {
            _ if cpu && memory => Ok(Capacity::default()),
            Some(template) => inventory.capacity(&group.meta.namespace, template),
            None if group.infrastructure.is_some() => {
                return Err(CannotScaleFromZero::TemplateNotUnderstood);
            }
            None => Ok(Capacity::default()),
        };
        match stated {
            Ok(stated) if (cpu || stated.cpu) && (memory || stated.memory) => {
                Ok(GroupStatus::Managed)
            }
            Ok(_) => Err(CannotScaleFromZero::NoCapacity),
            Err(gap) => Ok(GroupStatus::CapacityUnknown(gap)),
        }
    }
}

impl Match<'_> {
    pub fn is_managed(&self) -> bool {
        matches!(self.status, GroupStatus::Managed | GroupStatus::CapacityUnknown(_))
    }
}

/// The first release, from this one's minor version on, that follows v1beta2 template references.
pub fn with_v1beta2(version: Version) -> Version {
    match version.minor {
        ..=30 => Version::new(1, 30, 6),
        31 => Version::new(1, 31, 4),
        32 => Version::new(1, 32, 3),
        33 => Version::new(1, 33, 1),
        minor => Version::new(1, minor, 0),
    }
}

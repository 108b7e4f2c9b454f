//! Which of the groups that discovery matches become node groups, by the autoscaler's version.

use crate::authz::Version;
use crate::capi::snapshot::{
    Bounds, CPU_ANNOTATION, Capacity, Discovery, GroupKind, Inventory, MEMORY_ANNOTATION, Scalable,
    TemplateRef,
};
use crate::cluster::Gap;

/// The version of an autoscaler and of the API that it reads, which decide the rules it follows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AutoscalerVersion {
    /// `None` if the version is not known. The rules of the newest then apply.
    pub number: Option<Version>,
    /// Whether `CAPI_VERSION` makes the server convert objects to v1beta1.
    pub reads_v1beta1: bool,
}

/// A group that the discovery flags match, and what the autoscaler makes of it.
#[derive(Debug)]
pub(crate) struct MatchedGroup<'a> {
    pub group: &'a Scalable,
    pub status: GroupStatus<'a>,
}

/// Whether the autoscaler scales a group that it discovers, and if not, why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum GroupStatus<'a> {
    Managed,
    /// The group is managed if its template states a capacity, and the template could not be read.
    CapacityUnknown(&'a Gap),
    /// The size annotations are invalid, which makes the listing of all node groups fail.
    Invalid,
    NotAnnotated,
    /// Min-size equals max-size.
    FixedSize,
    Paused,
    /// The group has no replicas, and nothing says what its first node would offer.
    CannotScaleFromZero(CannotScaleFromZero<'a>),
}

/// Why the autoscaler does not know the CPU and memory of a group without replicas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum CannotScaleFromZero<'a> {
    /// The autoscaler is older than scaling from zero.
    TooOld,
    /// A capacity annotation holds no quantity.
    BadAnnotation { key: &'static str, value: &'a str },
    /// The autoscaler is too old to follow a v1beta2 reference to the template.
    TemplateNotUnderstood,
    /// Neither the annotations nor the template state both amounts.
    NoCapacity,
}

impl AutoscalerVersion {
    /// Whether the autoscaler is version 1.`minor` or later.
    pub(crate) fn is_at_least(self, minor: u32) -> bool {
        self.number.is_none_or(|version| version >= Version::new(1, minor, 0))
    }

    pub(crate) fn supports(self, kind: GroupKind) -> bool {
        kind != GroupKind::Pool || self.is_at_least(27)
    }

    /// The group's infrastructure template, if this version follows the reference to it.
    pub(crate) fn readable_template(self, group: &Scalable) -> Option<&TemplateRef> {
        if !self.is_at_least(25) {
            return None;
        }
        let template = group.infrastructure.as_ref()?;
        let arrives_as_v1beta1 = template.version.is_some() || self.reads_v1beta1;
        let reads_v1beta2 =
            self.number.is_none_or(|version| version >= first_to_read_v1beta2(version));
        (arrives_as_v1beta1 || reads_v1beta2).then_some(template)
    }

    /// The groups that an autoscaler of this version finds with these discovery flags.
    pub(crate) fn discover<'a>(
        self,
        inventory: &'a Inventory,
        discovery: &Discovery,
    ) -> Vec<MatchedGroup<'a>> {
        inventory
            .matching(discovery)
            .into_iter()
            .filter(|group| self.supports(group.kind))
            .map(|group| MatchedGroup { group, status: self.status(inventory, group) })
            .collect()
    }

    fn status<'a>(self, inventory: &'a Inventory, group: &'a Scalable) -> GroupStatus<'a> {
        match group.bounds {
            Err(_) => GroupStatus::Invalid,
            Ok(Bounds { max: 0, .. }) => GroupStatus::NotAnnotated,
            Ok(_) if group.is_paused && self.is_at_least(36) => GroupStatus::Paused,
            Ok(Bounds { min, max }) if min == max && !self.is_at_least(30) => {
                GroupStatus::FixedSize
            }
            Ok(_) if group.replicas == Some(0) => self
                .status_without_replicas(inventory, group)
                .unwrap_or_else(GroupStatus::CannotScaleFromZero),
            Ok(_) => GroupStatus::Managed,
        }
    }

    /// A group without replicas is managed only if its annotations and its template, taken
    /// together, state both CPU and memory.
    fn status_without_replicas<'a>(
        self,
        inventory: &'a Inventory,
        group: &'a Scalable,
    ) -> Result<GroupStatus<'a>, CannotScaleFromZero<'a>> {
        if inventory.is_openshift() && group.states_openshift_capacity() {
            return Ok(GroupStatus::Managed);
        }
        if !self.is_at_least(25) {
            return Err(CannotScaleFromZero::TooOld);
        }
        let is_annotated = |key| {
            let is_stated = group.states_capacity(key);
            is_stated.map_err(|value| CannotScaleFromZero::BadAnnotation { key, value })
        };
        let annotates_cpu = is_annotated(CPU_ANNOTATION)?;
        let annotates_memory = is_annotated(MEMORY_ANNOTATION)?;
        if annotates_cpu && annotates_memory {
            return Ok(GroupStatus::Managed);
        }

        let template = match self.readable_template(group) {
            Some(reference) => match inventory.capacity(&group.meta.namespace, reference) {
                Ok(capacity) => capacity,
                Err(gap) => return Ok(GroupStatus::CapacityUnknown(gap)),
            },
            None if group.infrastructure.is_some() => {
                return Err(CannotScaleFromZero::TemplateNotUnderstood);
            }
            None => Capacity::default(),
        };
        if (annotates_cpu || template.has_cpu) && (annotates_memory || template.has_memory) {
            Ok(GroupStatus::Managed)
        } else {
            Err(CannotScaleFromZero::NoCapacity)
        }
    }
}

impl MatchedGroup<'_> {
    /// Whether the autoscaler scales the group, or may do so.
    pub(crate) fn is_managed(&self) -> bool {
        matches!(self.status, GroupStatus::Managed | GroupStatus::CapacityUnknown(_))
    }
}

/// The first release, from this one's minor version on, that follows v1beta2 template references.
pub(crate) fn first_to_read_v1beta2(version: Version) -> Version {
    match version.minor {
        ..=30 => Version::new(1, 30, 6),
        31 => Version::new(1, 31, 4),
        32 => Version::new(1, 32, 3),
        33 => Version::new(1, 33, 1),
        minor => Version::new(1, minor, 0),
    }
}

//! Why nodes refuse a pod, in words.

use std::fmt;

use rustc_hash::FxHashMap;

use crate::drain::snapshot::{Amounts, NodeFeature};
use crate::k8s::{Quantity, Str};
use crate::words;

/// Why one node does not take a pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FilterFailure {
    NotSelected,
    VolumeOutOfReach,
    NotReady,
    Cordoned,
    /// Another tool is about to remove the node.
    Leaving,
    Taint(Str),
    /// The node does not declare a feature that the pod requires.
    NoFeature(NodeFeature),
    /// The node's manifest has no status, so its room is unknown.
    Unmeasured,
    Lacks(Amounts),
    /// The node has the resources, but keeps them for a nominated pod.
    Nominated,
    Port(i32),
    AttachLimit(Str),
    /// The node has no label with this topology key.
    NoLabel(Str),
    /// The pod's affinity to other pods is not met within this topology key.
    Affinity(Str),
    /// An anti-affinity between pods is broken within this topology key.
    AntiAffinity(Str),
    /// The pod would be spread too unevenly over this topology key.
    Skew(Str),
    /// The node has this other operating system. The scheduler takes the pod, and the kubelet fails it.
    Os(Str),
    /// The node lacks this CSI driver. The scheduler takes the pod, and its volume never mounts.
    NoDriver(Str),
    /// The node lacks this image, which may not be pulled. The scheduler takes the pod all the same.
    NoImage(Str),
}

/// How many nodes give each failure.
#[derive(Clone, Debug, Default)]
pub(crate) struct FilterFailures(FxHashMap<FilterFailure, usize>);

/// Nodes that give one failure, or that lack the same resources.
struct Group {
    nodes: usize,
    /// For nodes that lack resources, this has the least of each resource that any of them lacks.
    failure: FilterFailure,
    /// Whether every node has exactly that failure.
    uniform: bool,
}

impl FilterFailure {
    /// The failure as a sentence about one node, without a full stop.
    pub(crate) fn sentence_about(&self, node: &str) -> String {
        format!("{node} {}", Group { nodes: 1, failure: self.clone(), uniform: true })
    }
}

impl FilterFailures {
    pub(crate) fn add(&mut self, failure: FilterFailure) {
        self.add_for(1, failure);
    }

    /// Counts a failure for this many nodes.
    pub(crate) fn add_for(&mut self, nodes: usize, failure: FilterFailure) {
        if nodes > 0 {
            *self.0.entry(failure).or_default() += nodes;
        }
    }

    /// Counts a failure for one node fewer.
    pub(crate) fn remove(&mut self, failure: &FilterFailure) {
        match self.0.get_mut(failure) {
            Some(nodes) if *nodes > 1 => *nodes -= 1,
            _ => drop(self.0.remove(failure)),
        }
    }

    pub(crate) fn has_unmeasured_node(&self) -> bool {
        self.0.contains_key(&FilterFailure::Unmeasured)
    }

    /// One group for each failure, except that nodes which lack the same resources form one group.
    fn groups(&self) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        for (failure, &nodes) in &self.0 {
            if let FilterFailure::Lacks(missing) = failure
                && let Some(group) = groups.iter_mut().find(|group| group.lacks_same(missing))
            {
                group.add_lacking(nodes, missing);
            } else {
                groups.push(Group { nodes, failure: failure.clone(), uniform: true });
            }
        }
        groups
    }
}

impl Group {
    /// Whether the group's nodes lack the same resources, in whatever amounts.
    fn lacks_same(&self, missing: &Amounts) -> bool {
        let FilterFailure::Lacks(least) = &self.failure else { return false };
        resource_names(least).eq(resource_names(missing))
    }

    /// Adds nodes that lack other amounts of the same resources.
    fn add_lacking(&mut self, nodes: usize, missing: &Amounts) {
        self.nodes += nodes;
        self.uniform = false;
        if let FilterFailure::Lacks(least) = &mut self.failure {
            least.lower_to(missing);
        }
    }
}

impl FromIterator<FilterFailure> for FilterFailures {
    fn from_iter<I: IntoIterator<Item = FilterFailure>>(failures: I) -> Self {
        let mut all = Self::default();
        for failure in failures {
            all.add(failure);
        }
        all
    }
}

fn resource_names(amounts: &Amounts) -> impl Iterator<Item = &Str> {
    amounts.iter().map(|(name, _)| name)
}

/// Lists the groups, the largest first. The nodes outside the pod's node selector or affinity come
/// last.
impl fmt::Display for FilterFailures {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranked = self.groups().into_iter().map(|group| {
            (
                group.failure == FilterFailure::NotSelected,
                std::cmp::Reverse(group.nodes),
                format!("{} {group}", group.nodes),
            )
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort();
        let phrases: Vec<String> = ranked.into_iter().map(|(.., phrase)| phrase).collect();
        if phrases.is_empty() {
            formatter.write_str("there is no other node")
        } else {
            formatter.write_str(&phrases.join(", "))
        }
    }
}

/// The predicate of a sentence about the nodes.
impl fmt::Display for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [is, has, does, lacks] = match self.nodes {
            1 => ["is", "has", "does", "lacks"],
            _ => ["are", "have", "do", "lack"],
        };
        match &self.failure {
            FilterFailure::NotSelected => {
                write!(formatter, "{does} not match its node selector or affinity")
            }
            FilterFailure::VolumeOutOfReach => write!(formatter, "cannot reach its volume"),
            FilterFailure::NotReady => write!(formatter, "{is} not ready"),
            FilterFailure::Cordoned => write!(formatter, "{is} cordoned"),
            FilterFailure::Leaving => write!(formatter, "{is} being removed"),
            FilterFailure::Taint(key) => write!(formatter, "{has} taint {key}"),
            FilterFailure::NoFeature(feature) => {
                write!(formatter, "{does} not declare the feature {}", feature.name())
            }
            FilterFailure::Unmeasured => write!(formatter, "{has} no status"),
            FilterFailure::Lacks(missing) => {
                let missing = words::list(missing.iter().map(|(name, size)| amount(name, size)));
                write!(formatter, "{lacks} {missing}{}", if self.uniform { "" } else { " or more" })
            }
            FilterFailure::Nominated => {
                write!(formatter, "{has} room only for a pod nominated there")
            }
            FilterFailure::Os(os) => write!(formatter, "{has} the operating system {os}"),
            FilterFailure::NoDriver(driver) => write!(formatter, "{lacks} the CSI driver {driver}"),
            FilterFailure::NoImage(image) => {
                write!(formatter, "{lacks} the image {image} (imagePullPolicy: Never)")
            }
            FilterFailure::Port(port) => write!(formatter, "{has} host port {port} in use"),
            FilterFailure::AttachLimit(driver) => {
                write!(formatter, "can attach no more volumes of {driver}")
            }
            FilterFailure::NoLabel(key) => write!(formatter, "{has} no label {key}"),
            FilterFailure::Affinity(key) => {
                write!(formatter, "{does} not meet its pod affinity by {key}")
            }
            FilterFailure::AntiAffinity(key) => {
                write!(formatter, "{is} barred by pod anti-affinity on {key}")
            }
            FilterFailure::Skew(key) => write!(formatter, "would break its spread over {key}"),
        }
    }
}

/// An amount of a resource in words. Bytes are rounded up to whole mebibytes.
fn amount(resource: &str, size: Quantity) -> String {
    // A quantity counts in thousandths, even of a byte.
    const MILLIS_PER_MEBIBYTE: i128 = 1000 << 20;
    match resource {
        "cpu" => format!("{} CPU", size.milli() as f64 / 1000.0),
        "pods" => format!("room for {}", words::count((size.milli() / 1000) as usize, "pod")),
        _ if size.milli() > MILLIS_PER_MEBIBYTE => {
            let rounded_up = (size.milli() + MILLIS_PER_MEBIBYTE - 1) / MILLIS_PER_MEBIBYTE
                * MILLIS_PER_MEBIBYTE;
            format!("{} {resource}", Quantity::from_milli(rounded_up))
        }
        _ => format!("{size} {resource}"),
    }
}

//! Why nodes refuse a pod, in words.

use std::fmt;

use rustc_hash::FxHashMap;

use crate::drain::snapshot::Amounts;
use crate::k8s::{Quantity, Str};
use crate::words;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FilterFailure {
    NotSelected,
    VolumeOutOfReach,
    NotReady,
    Cordoned,
    Leaving,
    Taint(Str),
    Unmeasured,
    Lacks(Amounts),
    /// It has the resources, but keeps them for a nominated pod.
    Nominated,
    Port(i32),
    AttachLimit(Str),
    /// These four carry a topology key.
    NoLabel(Str),
    Affinity(Str),
    AntiAffinity(Str),
    Skew(Str),
    /// These three stop the kubelet, and not the scheduler.
    Os(Str),
    NoDriver(Str),
    NoImage(Str),
}

/// How many nodes give each failure.
#[derive(Clone, Debug, Default)]
pub struct FilterFailures(FxHashMap<FilterFailure, usize>);

/// Nodes that give one failure, or that lack the same resources.
struct Group {
    nodes: usize,
    /// Of those that lack resources, the node that lacks least.
    nearest: FilterFailure,
    uniform: bool,
}

impl FilterFailure {
    /// As a sentence about one node, without its full stop.
    pub fn of(&self, node: &str) -> String {
        format!("{node} {}", Group { nodes: 1, nearest: self.clone(), uniform: true })
    }
}

impl FilterFailures {
    pub fn add(&mut self, failure: FilterFailure) {
        self.add_for(1, failure);
    }

    pub fn add_for(&mut self, nodes: usize, failure: FilterFailure) {
        if nodes > 0 {
            *self.0.entry(failure).or_default() += nodes;
        }
    }

    pub fn remove(&mut self, failure: &FilterFailure) {
        match self.0.get_mut(failure) {
            Some(nodes) if *nodes > 1 => *nodes -= 1,
            _ => drop(self.0.remove(failure)),
        }
    }

    pub fn has_unmeasured_node(&self) -> bool {
        self.0.contains_key(&FilterFailure::Unmeasured)
    }

    fn groups(&self) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        for (failure, &nodes) in &self.0 {
            let FilterFailure::Lacks(missing) = failure else {
                groups.push(Group { nodes, nearest: failure.clone(), uniform: true });
                continue;
            };
            let alike = groups.iter_mut().find_map(|group| match &mut group.nearest {
                FilterFailure::Lacks(least) if names(least).eq(names(missing)) => {
                    Some((least, &mut group.nodes, &mut group.uniform))
                }
                _ => None,
            });
            match alike {
                Some((least, total, uniform)) => {
                    if missing.iter().lt(least.iter()) {
                        least.clone_from(missing);
                    }
                    (*total, *uniform) = (*total + nodes, false);
                }
                None => groups.push(Group { nodes, nearest: failure.clone(), uniform: true }),
            }
        }
        groups
    }
}

impl FromIterator<FilterFailure> for FilterFailures {
    fn from_iter<I: IntoIterator<Item = FilterFailure>>(failures: I) -> Self {
        let mut all = Self::default();
        failures.into_iter().for_each(|failure| all.add(failure));
        all
    }
}

fn names(amounts: &Amounts) -> impl Iterator<Item = &Str> {
    amounts.iter().map(|(name, _)| name)
}

/// The largest group first, but last the nodes that the pod never asked for.
impl fmt::Display for FilterFailures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ranked = self.groups().into_iter().map(|group| {
            (
                group.nearest == FilterFailure::NotSelected,
                std::cmp::Reverse(group.nodes),
                format!("{} {group}", group.nodes),
            )
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort();
        let phrases: Vec<String> = ranked.into_iter().map(|(.., phrase)| phrase).collect();
        if phrases.is_empty() {
            f.write_str("there is no other node")
        } else {
            f.write_str(&phrases.join(", "))
        }
    }
}

/// The predicate of a sentence about the nodes.
impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [is, has, does, lacks] = match self.nodes {
            1 => ["is", "has", "does", "lacks"],
            _ => ["are", "have", "do", "lack"],
        };
        match &self.nearest {
            FilterFailure::NotSelected => {
                write!(f, "{does} not match its node selector or affinity")
            }
            FilterFailure::VolumeOutOfReach => write!(f, "cannot reach its volume"),
            FilterFailure::NotReady => write!(f, "{is} not ready"),
            FilterFailure::Cordoned => write!(f, "{is} cordoned"),
            FilterFailure::Leaving => write!(f, "{is} being removed"),
            FilterFailure::Taint(key) => write!(f, "{has} taint {key}"),
            FilterFailure::Unmeasured => write!(f, "{has} no status"),
            FilterFailure::Lacks(missing) => {
                let missing = words::list(missing.iter().map(|(name, size)| amount(name, size)));
                write!(f, "{lacks} {missing}{}", if self.uniform { "" } else { " or more" })
            }
            FilterFailure::Nominated => write!(f, "{has} room only for a pod nominated there"),
            FilterFailure::Os(os) => write!(f, "{has} the operating system {os}"),
            FilterFailure::NoDriver(driver) => write!(f, "{lacks} the CSI driver {driver}"),
            FilterFailure::NoImage(image) => {
                write!(f, "{lacks} the image {image} (imagePullPolicy: Never)")
            }
            FilterFailure::Port(port) => write!(f, "{has} host port {port} in use"),
            FilterFailure::AttachLimit(driver) => {
                write!(f, "can attach no more volumes of {driver}")
            }
            FilterFailure::NoLabel(key) => write!(f, "{has} no label {key}"),
            FilterFailure::Affinity(key) => write!(f, "{does} not meet its pod affinity by {key}"),
            FilterFailure::AntiAffinity(key) => {
                write!(f, "{is} barred by pod anti-affinity on {key}")
            }
            FilterFailure::Skew(key) => write!(f, "would break its spread over {key}"),
        }
    }
}

fn amount(resource: &str, size: Quantity) -> String {
    const MEBIBYTE: i128 = 1000 << 20;
    match resource {
        "cpu" => format!("{} CPU", size.milli() as f64 / 1000.0),
        "pods" => format!("room for {}", words::count((size.milli() / 1000) as usize, "pod")),
        _ if size.milli() > MEBIBYTE => {
            let rounded_up = (size.milli() + MEBIBYTE - 1) / MEBIBYTE * MEBIBYTE;
            format!("{} {resource}", Quantity::from_milli(rounded_up))
        }
        _ => format!("{size} {resource}"),
    }
}

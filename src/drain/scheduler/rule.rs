//! A rule about other pods, as a bound on how many of them each topology domain holds.

use std::rc::Rc;

use super::filter_failure::FilterFailure;
use super::node_info::NodeId;
use super::topology::{Counts, Domain, InitialCounts, Matcher, Topology, anti_affinity};
use crate::drain::snapshot::{Pod, PodTerm, Snapshot};
use crate::k8s::{Str, StringMap};

/// One affinity term or spread constraint, shared by every replacement that has it.
pub(crate) struct Rule<'a> {
    pub test: Test,
    pub counted: Counted<'a>,
    pub topology: Rc<Topology>,
    /// The counts before the drain.
    pub before: Rc<InitialCounts>,
    /// What the pods that leave change in `before`.
    pub departed: Counts,
    /// How many replacements count once they are placed.
    pub arrivals: usize,
}

/// What a rule asks of a domain's count.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Test {
    AntiAffinity,
    /// A pod that matches its own terms may be the first of its kind.
    Affinity {
        may_be_first: bool,
    },
    Spread {
        /// How many more pods than the emptiest domain a domain may hold before the pod arrives.
        most_above_least: i32,
        /// The number of domains that count.
        domains: usize,
        min_domains: usize,
        /// Whether drained nodes stop counting. A cordoned node counts on, with its leaving pods
        /// gone, unless the constraint honours the cordon's taint.
        drops_drained: bool,
    },
}

/// The pods that a rule counts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Counted<'a> {
    /// The pods that all of these match.
    Matching(Vec<Matcher>),
    /// The running pods of this namespace that have this anti-affinity term.
    Carrying(&'a Str, &'a PodTerm),
    /// The replacements that have an anti-affinity to the pods that this matches.
    Avoiding(Matcher),
}

/// The domains that hold at least one counted pod.
struct Occupied {
    domains: usize,
    /// The count of the emptiest of those domains.
    fewest_pods: i32,
}

impl Test {
    /// Whether a pod in this state can count. Only a spread constraint leaves out every terminating
    /// pod.
    pub(crate) fn sees(self, cluster: &Snapshot, pod: &Pod) -> bool {
        match self {
            Self::Spread { .. } => pod.is_active(),
            _ => cluster.occupies_node(pod),
        }
    }
}

impl Rule<'_> {
    /// Whether the rule counts a pod that runs now.
    pub(crate) fn counts(&self, cluster: &Snapshot, pod: &Pod) -> bool {
        let is_counted = match &self.counted {
            Counted::Matching(all) => matches_all(all, &pod.namespace, &pod.labels),
            Counted::Carrying(namespace, term) => {
                pod.namespace == **namespace && anti_affinity(&pod.spec).contains(term)
            }
            Counted::Avoiding(_) => false,
        };
        is_counted && self.test.sees(cluster, pod)
    }

    /// Whether removing pods can satisfy the rule.
    pub(crate) fn is_upper_bound(&self) -> bool {
        !matches!(self.test, Test::Affinity { .. })
    }

    /// How many pods a domain holds after a `change` to the counts before the drain.
    pub(crate) fn count(&self, change: &Counts, domain: Domain) -> i32 {
        self.before.by_domain.get(&domain).unwrap_or(&0) + change.get(&domain).unwrap_or(&0)
    }

    /// Surveys the domains that hold a pod, in a time that depends on the changed domains alone.
    fn occupied(&self, change: &Counts) -> Occupied {
        let ascending = &self.before.ascending;
        let unchanged = ascending.iter().find(|(_, domain)| !change.contains_key(domain));
        let mut fewest_pods = unchanged.map_or(i32::MAX, |(count, _)| *count);
        let mut domains = ascending.len();
        for domain in change.keys() {
            if self.before.by_domain.contains_key(domain) {
                domains -= 1;
            }
            let count = self.count(change, *domain);
            if count > 0 {
                domains += 1;
                fewest_pods = fewest_pods.min(count);
            }
        }
        Occupied { domains, fewest_pods }
    }

    /// The count that a domain may have at most, or for affinity must have at least.
    pub(crate) fn bound(&self, change: &Counts) -> i32 {
        match self.test {
            Test::AntiAffinity => 0,
            Test::Affinity { may_be_first } => {
                i32::from(!may_be_first || self.occupied(change).domains > 0)
            }
            Test::Spread { most_above_least, domains, min_domains, .. } => {
                let occupied = self.occupied(change);
                let has_empty_domain = occupied.domains < domains.max(min_domains);
                let least = if has_empty_domain { 0 } else { occupied.fewest_pods };
                least.saturating_add(most_above_least)
            }
        }
    }

    /// Why the rule refuses a node, given its [`Self::bound`] for the same `change`.
    pub(crate) fn failure(
        &self,
        change: &Counts,
        bound: i32,
        node: NodeId,
    ) -> Option<FilterFailure> {
        let count = self.topology.domain(node).map(|domain| self.count(change, domain));
        let failure = match (&self.test, count) {
            (Test::AntiAffinity, Some(count)) if count > bound => FilterFailure::AntiAffinity,
            (Test::Affinity { .. }, Some(count)) if count < bound => FilterFailure::Affinity,
            (Test::Spread { .. }, Some(count)) if count > bound => FilterFailure::Skew,
            (Test::Affinity { .. } | Test::Spread { .. }, None) => FilterFailure::NoLabel,
            _ => return None,
        };
        Some(failure(self.topology.key.clone()))
    }
}

/// Whether there is a matcher, and every matcher matches a pod with this namespace and these
/// labels.
pub(crate) fn matches_all(matchers: &[Matcher], namespace: &Str, labels: &StringMap) -> bool {
    !matchers.is_empty() && matchers.iter().all(|matcher| matcher.matches(namespace, labels))
}

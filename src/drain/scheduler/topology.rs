//! How many pods of some sort run in each zone, node or other domain, before anything moves.

use std::cell::RefCell;
use std::hash::Hash;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::feasible_nodes::NodeSelection;
use super::node_info::{NodeId, NodeInfos, pods_on};
use crate::cluster::Gap;
use crate::drain::snapshot::{
    NamespacedIndex, Node, Pod, PodIndex, PodSpec, PodTerm, Snapshot, Toleration,
};
use crate::k8s::{Operator, Requirement, Selector, Str, StringMap};

/// One value of a topology key.
pub(crate) type Domain = u32;
/// A number of pods, or a change in that number, for each domain.
pub(crate) type Counts = FxHashMap<Domain, i32>;

/// How many pods of some sort each domain holds before the drain.
#[derive(Default)]
pub(crate) struct InitialCounts {
    pub by_domain: Counts,
    /// The domains that hold a pod, the one with the fewest first.
    pub ascending: Vec<(i32, Domain)>,
}

/// The nodes that count, divided by their value of a label.
pub(crate) struct Topology {
    pub key: Str,
    domain_of: Vec<Option<Domain>>,
    /// The number of nodes in each domain.
    pub sizes: Vec<usize>,
}

/// The pods that a term or a constraint is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Matcher {
    /// `None` is every namespace.
    namespaces: Option<Vec<Str>>,
    pub selector: Selector,
}

/// An anti-affinity term of pods that are running, which bars others from their domains.
pub(crate) struct ExistingAntiAffinity<'a> {
    pub namespace: &'a Str,
    pub term: &'a PodTerm,
    pub topology: Rc<Topology>,
    pub counts: Rc<InitialCounts>,
}

/// All that decides which nodes a spread constraint counts.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct SpreadScope {
    pub key: Str,
    pub all_keys: Vec<Str>,
    pub selection: Option<NodeSelection>,
    pub tolerations: Option<Vec<Toleration>>,
}

/// Values that are computed once, and then shared.
pub(crate) type Cache<K, V> = RefCell<FxHashMap<K, Rc<V>>>;

/// The topologies and counts of one snapshot. Each is computed when a rule first asks for it.
pub(crate) struct TopologyCounts<'a> {
    index: PodIndex<'a>,
    by_key: Cache<Str, Topology>,
    pub spread_over: Cache<SpreadScope, Topology>,
    counts: Cache<(Vec<Matcher>, *const Topology), InitialCounts>,
    anti_affinities: Vec<ExistingAntiAffinity<'a>>,
    anti_affinities_by_label: NamespacedIndex<'a, usize>,
}

/// The cache's value for a key, which `make` computes if there is none.
pub(crate) fn cached<K: Hash + Eq, V>(
    cache: &Cache<K, V>,
    key: K,
    make: impl FnOnce(&K) -> V,
) -> Rc<V> {
    cache.borrow_mut().entry(key).or_insert_with_key(|key| Rc::new(make(key))).clone()
}

/// The required anti-affinity terms of a spec.
pub(crate) fn anti_affinity(spec: &PodSpec) -> &[PodTerm] {
    spec.affinity.as_ref().map_or(&[], |affinity| &affinity.pod_anti_affinity.required)
}

impl Topology {
    /// Divides the nodes for which `counts` is true by their value of the label `key`.
    pub(crate) fn new(nodes: &NodeInfos<'_>, key: &Str, counts: impl Fn(&Node) -> bool) -> Self {
        let mut domains: FxHashMap<&str, Domain> = FxHashMap::default();
        let mut sizes = Vec::new();
        let domain_of = nodes.all().iter().map(|info| {
            let value = info.node.metadata.labels.get(key)?;
            if !counts(info.node) {
                return None;
            }
            let domain = *domains.entry(value).or_insert_with(|| {
                sizes.push(0);
                sizes.len() as Domain - 1
            });
            sizes[domain as usize] += 1;
            Some(domain)
        });
        Self { key: key.clone(), domain_of: domain_of.collect(), sizes }
    }

    pub(crate) fn domain(&self, node: NodeId) -> Option<Domain> {
        self.domain_of[node]
    }

    /// Counts pods by domain, given the node of each pod.
    fn count(&self, nodes: impl Iterator<Item = NodeId>) -> InitialCounts {
        let mut counts = Counts::default();
        for domain in nodes.filter_map(|node| self.domain(node)) {
            *counts.entry(domain).or_default() += 1;
        }
        let mut ascending: Vec<_> =
            counts.iter().map(|(domain, count)| (*count, *domain)).collect();
        ascending.sort_unstable();
        InitialCounts { by_domain: counts, ascending }
    }
}

impl Matcher {
    pub(crate) fn within(namespace: &Str, selector: Selector) -> Self {
        Self { namespaces: Some(vec![namespace.clone()]), selector }
    }

    /// The matcher for an affinity term of a pod with these labels in this namespace.
    pub(crate) fn of_term<'c>(
        cluster: &'c Snapshot,
        term: &PodTerm,
        namespace: &Str,
        labels: &StringMap,
    ) -> Result<Self, &'c Gap> {
        let Some(mut selector) = term.label_selector.clone() else {
            return Ok(Self { namespaces: Some(Vec::new()), selector: Selector::default() });
        };
        selector.0.extend(label_key_requirements(&term.match_label_keys, Operator::In, labels));
        selector.0.extend(label_key_requirements(
            &term.mismatch_label_keys,
            Operator::NotIn,
            labels,
        ));
        let mut namespaces = term.namespaces.clone();
        match &term.namespace_selector {
            Some(every) if every.is_empty() => return Ok(Self { namespaces: None, selector }),
            Some(namespace_selector) => {
                let all = cluster.namespaces.within("")?.map(|namespace| &namespace.metadata);
                let selected =
                    all.filter(|namespace| namespace_selector.matches(&namespace.labels));
                namespaces.extend(selected.map(|namespace| namespace.name.clone()));
            }
            None if namespaces.is_empty() => namespaces.push(namespace.clone()),
            None => {}
        }
        namespaces.sort();
        namespaces.dedup();
        Ok(Self { namespaces: Some(namespaces), selector })
    }

    /// The namespace that the matcher is about, if it is about exactly one.
    pub(crate) fn only_namespace(&self) -> Option<&str> {
        match self.namespaces.as_deref()? {
            [only] => Some(only),
            _ => None,
        }
    }

    pub(crate) fn matches(&self, namespace: &Str, labels: &StringMap) -> bool {
        self.namespaces.as_ref().is_none_or(|namespaces| namespaces.contains(namespace))
            && self.selector.matches(labels)
    }
}

/// What `matchLabelKeys` or `mismatchLabelKeys` adds to a selector, for a pod with these labels.
pub(crate) fn label_key_requirements(
    keys: &[Str],
    operator: Operator,
    labels: &StringMap,
) -> impl Iterator<Item = Requirement> {
    keys.iter().filter_map(move |key| {
        Some(Requirement { key: key.clone(), operator, values: vec![labels.get(key)?.into()] })
    })
}

impl<'a> TopologyCounts<'a> {
    pub(crate) fn new(cluster: &'a Snapshot, nodes: &NodeInfos<'a>) -> Self {
        let mut carriers: FxHashMap<(&Str, &PodTerm), Vec<NodeId>> = FxHashMap::default();
        for (id, info) in nodes.all().iter().enumerate() {
            for pod in pods_on(cluster, info.node) {
                for term in anti_affinity(&pod.spec) {
                    carriers.entry((&pod.namespace, term)).or_default().push(id);
                }
            }
        }
        let mut all = Self {
            index: PodIndex::new(&cluster.pods),
            by_key: Cache::default(),
            spread_over: Cache::default(),
            counts: Cache::default(),
            anti_affinities: Vec::new(),
            anti_affinities_by_label: NamespacedIndex::default(),
        };
        for ((namespace, term), carrier_nodes) in carriers {
            let Some(selector) = &term.label_selector else { continue };
            let topology = all.topology(nodes, &term.topology_key);
            let counts = Rc::new(topology.count(carrier_nodes.into_iter()));
            let is_local = term.namespaces.is_empty() && term.namespace_selector.is_none();
            let scope = is_local.then_some(namespace.as_str());
            all.anti_affinities_by_label.insert(scope, selector, all.anti_affinities.len());
            all.anti_affinities.push(ExistingAntiAffinity { namespace, term, topology, counts });
        }
        all
    }

    /// The topology of every node that has the label `key`.
    pub(crate) fn topology(&self, nodes: &NodeInfos<'_>, key: &Str) -> Rc<Topology> {
        cached(&self.by_key, key.clone(), |key| Topology::new(nodes, key, |_| true))
    }

    /// Counts the running pods that every matcher matches and that `sees` accepts. The result is
    /// cached by matchers and topology, so `sees` must be the same for the same topology.
    pub(crate) fn counts(
        &self,
        nodes: &NodeInfos<'_>,
        matchers: &[Matcher],
        topology: &Rc<Topology>,
        sees: impl Fn(&Pod) -> bool,
    ) -> Rc<InitialCounts> {
        cached(&self.counts, (matchers.to_vec(), Rc::as_ptr(topology)), |_| {
            let Some((Matcher { namespaces, selector }, others)) = matchers.split_first() else {
                return InitialCounts::default();
            };
            let pods: Vec<&Pod> = match namespaces {
                Some(namespaces) => namespaces
                    .iter()
                    .flat_map(|namespace| self.index.matching(Some(namespace), selector))
                    .collect(),
                None => self.index.matching(None, selector),
            };
            let counted = pods.into_iter().filter(|pod| {
                sees(pod)
                    && others.iter().all(|matcher| matcher.matches(&pod.namespace, &pod.labels))
            });
            topology.count(counted.filter_map(|pod| nodes.named(&pod.node)))
        })
    }

    /// The running pods' anti-affinity terms whose selector matches these labels. The caller must
    /// still check each term's namespaces.
    pub(crate) fn anti_affinities(
        &self,
        namespace: &str,
        labels: &StringMap,
    ) -> impl Iterator<Item = &ExistingAntiAffinity<'a>> {
        let candidates = self.anti_affinities_by_label.candidates(namespace, labels).into_iter();
        candidates.map(|index| &self.anti_affinities[index]).filter(|existing| {
            existing.term.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
        })
    }
}

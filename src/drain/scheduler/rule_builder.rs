//! Turns pod affinity, anti-affinity and spread constraints into rules.
//!
//! A surge starts a pod's replacement before the pod is evicted.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::feasible_nodes::{NodeSelection, ignores_cordon, untolerated};
use super::node_info::{NodeId, pods_on};
use super::pending_pod::PendingPod;
use super::rule::{Counted, Rule, Test, matches_all};
use super::topology::{
    Counts, Domain, InitialCounts, Matcher, SpreadScope, Topology, anti_affinity, cached,
    label_key_requirements,
};
use super::{Departure, Scheduler};
use crate::cluster::Gap;
use crate::drain::snapshot::record::HASH;
use crate::drain::snapshot::{NamespacedIndex, Node, Pod, PodTerm, Replacement, Spread};
use crate::k8s::{Operator, Str, StringMap};

/// Collects the distinct rules of one drain's replacements. A rule is known by its position.
pub(crate) struct RuleBuilder<'n, 'a, 's> {
    scheduler: &'a Scheduler<'s>,
    drained: &'n [NodeId],
    departure: Departure,
    rules: Vec<Rule<'a>>,
    positions: FxHashMap<(Test, Counted<'a>, *const Topology), usize>,
    /// How many domains of a topology have a node that is not drained.
    remaining_domains: FxHashMap<*const Topology, usize>,
}

impl<'n, 'a, 's> RuleBuilder<'n, 'a, 's> {
    pub(crate) fn new(
        scheduler: &'a Scheduler<'s>,
        drained: &'n [NodeId],
        departure: Departure,
    ) -> Self {
        Self {
            scheduler,
            drained,
            departure,
            rules: Vec::new(),
            positions: FxHashMap::default(),
            remaining_domains: FxHashMap::default(),
        }
    }

    /// Adds the rules that bind a replacement, except those that other replacements impose, and
    /// returns their positions.
    pub(crate) fn binding(
        &mut self,
        replacement: &Replacement<'_>,
        selection: &NodeSelection,
    ) -> Result<Vec<usize>, &'a Gap> {
        let Scheduler { cluster, nodes, topology_counts, .. } = self.scheduler;
        let Replacement { old, labels, spec, .. } = replacement;
        let matcher = |term| Matcher::of_term(cluster, term, &old.namespace, labels);
        let topology = |term: &PodTerm| topology_counts.topology(nodes, &term.topology_key);
        let mut rules = Vec::new();

        for term in anti_affinity(spec) {
            rules.push(self.matching(Test::AntiAffinity, vec![matcher(term)?], topology(term)));
        }
        for existing in topology_counts.anti_affinities(&old.namespace, labels) {
            // The server has put a running pod's own label values into its selector.
            let no_labels = StringMap::default();
            if Matcher::of_term(cluster, existing.term, existing.namespace, &no_labels)?
                .matches(&old.namespace, labels)
            {
                let counted = Counted::Carrying(existing.namespace, existing.term);
                let topology = existing.topology.clone();
                let before = existing.counts.clone();
                rules.push(self.add(Test::AntiAffinity, counted, topology, before));
            }
        }

        // Only a pod that matches every affinity term counts for any of them.
        let terms = spec.affinity.iter().flat_map(|affinity| &affinity.pod_affinity.required);
        let matchers: Vec<Matcher> = terms.clone().map(matcher).collect::<Result<_, _>>()?;
        for term in terms {
            let test =
                Test::Affinity { may_be_first: matches_all(&matchers, &old.namespace, labels) };
            rules.push(self.matching(test, matchers.clone(), topology(term)));
        }

        let constraints = spec.topology_spread_constraints.iter();
        let hard: Vec<_> = constraints
            .filter(|constraint| constraint.when_unsatisfiable != "ScheduleAnyway")
            .collect();
        rules.extend(
            hard.iter().map(|constraint| self.spread(replacement, selection, constraint, &hard)),
        );
        Ok(rules)
    }

    /// Adds the rules that a replacement's anti-affinity imposes on other replacements, and returns
    /// their positions.
    pub(crate) fn imposed_by(&mut self, replacement: &Replacement<'_>) -> Vec<usize> {
        let Scheduler { cluster, nodes, topology_counts, .. } = self.scheduler;
        let Replacement { old, labels, spec, .. } = replacement;
        let impose = |term: &PodTerm| {
            let matcher = Matcher::of_term(cluster, term, &old.namespace, labels).ok()?;
            let topology = topology_counts.topology(nodes, &term.topology_key);
            Some(self.add(Test::AntiAffinity, Counted::Avoiding(matcher), topology, Rc::default()))
        };
        anti_affinity(spec).iter().filter_map(impose).collect()
    }

    /// Links the rules and the replacements, and takes the pods that are `gone` out of the counts.
    /// A `surged` pod stays, but loses its hash label.
    pub(crate) fn finish(
        self,
        pods: &mut [PendingPod<'_>],
        gone: impl Iterator<Item = &'a Pod>,
        surged: &[&Pod],
    ) -> Vec<Rule<'a>> {
        let Self { scheduler: Scheduler { cluster, nodes, .. }, drained, mut rules, .. } = self;
        let index = RuleIndex::new(&rules);
        for pod in pods.iter_mut() {
            index.link(pod);
        }

        let mut departed = vec![Counts::default(); rules.len()];
        let mut subtract = |pod: &Pod, applies: fn(&Rule<'_>) -> bool| {
            for position in index.candidates(pod) {
                let rule = &rules[position];
                if applies(rule)
                    && rule.counts(cluster, pod)
                    && let Some(node) = nodes.named(&pod.node)
                    && let Some(domain) = rule.topology.domain(node)
                {
                    *departed[position].entry(domain).or_default() -= 1;
                }
            }
        };
        for pod in gone {
            subtract(pod, |rule| !drops_drained(rule));
        }
        for pod in surged {
            subtract(pod, |rule| !drops_drained(rule) && requires_hash(rule));
        }
        // A rule that stops counting a drained node loses every pod there, even those that stay.
        if rules.iter().any(drops_drained) {
            for pod in drained.iter().flat_map(|id| pods_on(cluster, nodes[*id].node)) {
                subtract(pod, drops_drained);
            }
        }
        for (rule, departed) in rules.iter_mut().zip(departed) {
            rule.departed = departed;
        }
        for &position in pods.iter().flat_map(|pod| &pod.counted_by) {
            rules[position].arrivals += 1;
        }
        rules
    }

    /// Adds the rule for one spread constraint. `all` are the pod's hard constraints, this one
    /// included.
    fn spread(
        &mut self,
        replacement: &Replacement<'_>,
        selection: &NodeSelection,
        constraint: &Spread,
        all: &[&Spread],
    ) -> usize {
        let Scheduler { nodes, topology_counts, .. } = self.scheduler;
        let Replacement { old, labels, spec, .. } = replacement;
        let honours_taints = constraint.node_taints_policy == "Honor";
        let scope = SpreadScope {
            key: constraint.topology_key.clone(),
            all_keys: all.iter().map(|other| other.topology_key.clone()).collect(),
            selection: (constraint.node_affinity_policy != "Ignore").then(|| selection.clone()),
            tolerations: honours_taints.then(|| spec.tolerations.clone()),
        };
        let topology = cached(&topology_counts.spread_over, scope, |scope| {
            Topology::new(nodes, &scope.key, |node: &Node| {
                scope.all_keys.iter().all(|key| node.metadata.labels.contains(key))
                    && scope.selection.as_ref().is_none_or(|selection| selection.admits(node))
                    && !(honours_taints && untolerated(spec, node).is_some())
            })
        });
        let selector = constraint.label_selector.clone().map(|mut selector| {
            selector.0.extend(label_key_requirements(
                &constraint.match_label_keys,
                Operator::In,
                labels,
            ));
            selector
        });
        // In a spread constraint, unlike anywhere else, an empty selector counts no pod.
        let selector = selector.filter(|selector| !selector.is_empty());
        let matcher = selector.map(|selector| Matcher::within(&old.namespace, selector));
        let matchers: Vec<Matcher> = matcher.into_iter().collect();

        let drops_drained =
            self.departure == Departure::Deleted || (honours_taints && !ignores_cordon(spec));
        let test = Test::Spread {
            most_above_least: constraint
                .max_skew
                .saturating_sub(matches_all(&matchers, &old.namespace, labels).into()),
            domains: if drops_drained {
                self.remaining_domains(&topology)
            } else {
                topology.sizes.len()
            },
            min_domains: constraint.min_domains.and_then(|min| min.try_into().ok()).unwrap_or(1),
            drops_drained,
        };
        self.matching(test, matchers, topology)
    }

    /// How many of a topology's domains have a node that is not drained.
    fn remaining_domains(&mut self, topology: &Rc<Topology>) -> usize {
        *self.remaining_domains.entry(Rc::as_ptr(topology)).or_insert_with(|| {
            let mut lost: Vec<Domain> =
                self.drained.iter().filter_map(|id| topology.domain(*id)).collect();
            lost.sort_unstable();
            let emptied = |nodes: &&[Domain]| nodes.len() == topology.sizes[nodes[0] as usize];
            topology.sizes.len() - lost.chunk_by(Domain::eq).filter(emptied).count()
        })
    }

    /// Adds a rule that counts the pods that all of the matchers match.
    fn matching(&mut self, test: Test, matchers: Vec<Matcher>, topology: Rc<Topology>) -> usize {
        let Scheduler { cluster, nodes, topology_counts, .. } = self.scheduler;
        let before =
            topology_counts.counts(nodes, &matchers, &topology, |pod| test.sees(cluster, pod));
        self.add(test, Counted::Matching(matchers), topology, before)
    }

    /// Returns the position of a rule, which is added unless an equal one is there.
    fn add(
        &mut self,
        test: Test,
        counted: Counted<'a>,
        topology: Rc<Topology>,
        before: Rc<InitialCounts>,
    ) -> usize {
        let key = (test, counted, Rc::as_ptr(&topology));
        *self.positions.entry(key).or_insert_with_key(|(_, counted, _)| {
            let counted = counted.clone();
            let departed = Counts::default();
            self.rules.push(Rule { test, counted, topology, before, departed, arrivals: 0 });
            self.rules.len() - 1
        })
    }
}

fn drops_drained(rule: &Rule<'_>) -> bool {
    matches!(rule.test, Test::Spread { drops_drained: true, .. })
}

/// Whether the rule counts only pods with the label `pod-template-hash`, which a surge takes off.
fn requires_hash(rule: &Rule<'_>) -> bool {
    let Counted::Matching(matchers) = &rule.counted else { return false };
    let mut requirements = matchers.iter().flat_map(|matcher| &matcher.selector.0);
    requirements.any(|requirement| requirement.key == HASH && !requirement.accepts(None))
}

/// Finds the rules that concern a pod without trying each.
struct RuleIndex<'r> {
    rules: &'r [Rule<'r>],
    by_labels: NamespacedIndex<'r, usize>,
    by_term: FxHashMap<(&'r Str, &'r PodTerm), usize>,
}

impl<'r> RuleIndex<'r> {
    fn new(rules: &'r [Rule<'r>]) -> Self {
        let mut by_labels = NamespacedIndex::default();
        let mut by_term = FxHashMap::default();
        for (position, rule) in rules.iter().enumerate() {
            let matcher = match &rule.counted {
                Counted::Matching(all) => all.first(),
                Counted::Avoiding(matcher) => Some(matcher),
                Counted::Carrying(namespace, term) => {
                    by_term.insert((*namespace, *term), position);
                    None
                }
            };
            if let Some(matcher) = matcher {
                by_labels.insert(matcher.only_namespace(), &matcher.selector, position);
            }
        }
        Self { rules, by_labels, by_term }
    }

    /// The positions of the rules that may count a running pod. Each rule that does is there once.
    fn candidates(&self, pod: &Pod) -> Vec<usize> {
        let mut rules = self.by_labels.candidates(&pod.namespace, &pod.labels);
        let terms = anti_affinity(&pod.spec).iter();
        rules.extend(terms.filter_map(|term| self.by_term.get(&(&pod.namespace, term))));
        rules
    }

    /// Records in a replacement the rules that count it by its labels, and those that other
    /// replacements impose on it.
    fn link(&self, pod: &mut PendingPod<'_>) {
        let Replacement { old, labels, spec, .. } = pod.replacement;
        let meets_scheduler = pod.foregone.is_none() && spec.node_name.is_empty();
        for position in self.by_labels.candidates(&old.namespace, labels) {
            match &self.rules[position].counted {
                Counted::Matching(all) if matches_all(all, &old.namespace, labels) => {
                    pod.counted_by.push(position);
                }
                Counted::Avoiding(matcher)
                    if meets_scheduler && matcher.matches(&old.namespace, labels) =>
                {
                    pod.bound_by.push(position);
                }
                _ => {}
            }
        }
        pod.counted_by.sort_unstable();
        pod.counted_by.dedup();
    }
}

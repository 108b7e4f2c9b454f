//! What may use what. `docs/architecture.md` gives the reasons.

use std::collections::{BTreeMap, BTreeSet};

use crate::imports::{Crate, Path, Target};

const DOMAINS: &str = "words concurrent k8s manifest cluster report authz psa";

/// Each top-level module, and the others that it may use.
const LAYERS: &[(&str, &[&str])] = &[
    ("words", &[]),
    ("concurrent", &[]),
    ("k8s", &["words"]),
    ("manifest", &["words k8s"]),
    ("cluster", &["words concurrent k8s manifest"]),
    ("report", &["words k8s"]),
    ("authz", &["words concurrent k8s manifest cluster report"]),
    ("psa", &["words k8s"]),
    ("fix", &["words concurrent k8s manifest cluster report"]),
    ("repository", &["words k8s manifest cluster report fix"]),
    ("drain", &[DOMAINS]),
    ("rbac", &[DOMAINS]),
    ("capi", &[DOMAINS]),
    ("scc", &[DOMAINS]),
    ("subprocess", &["cluster"]),
    ("roll", &[DOMAINS, "drain subprocess"]),
    ("protect", &[DOMAINS, "drain subprocess"]),
    ("audit", &[DOMAINS, "fix repository drain rbac capi scc"]),
    ("render", &["words k8s manifest report fix"]),
    // It implements the traits that the use cases of `fix` and `drain` declare.
    ("ui", &["words k8s report render fix drain"]),
    (
        "cli",
        &[DOMAINS, "fix repository drain rbac capi scc subprocess roll protect audit render ui"],
    ),
];

/// The modules of `drain`. Each may use those of the rows above it.
const DRAIN_ROWS: &[&str] = &[
    "ids events",
    "snapshot",
    "options sample findings operators",
    "pdb quota limit_range scheduler services settle_timer",
    "policy writes",
    "error",
    "plan",
    "etcd",
    "checks execute pod_facts",
    "view",
    "preflight undo",
    "run joining maintenance protection",
];

/// Crates that only one module may use.
const CONFINED: &[(&str, &str)] = &[("clap", "cli"), ("clap_complete", "cli"), ("indicatif", "ui")];

/// The two modules with one parent that a use leads from and to. A module and its own descendant
/// have none.
fn siblings<'a>(from: &'a Path, to: &'a Path) -> Option<(&'a [String], &'a [String])> {
    let fork = from.iter().zip(to).position(|(from, to)| from != to)?;
    Some((&from[..=fork], &to[..=fork]))
}

fn holds(list: &str, name: &str) -> bool {
    list.split(' ').any(|own| own == name)
}

fn may_use(from: &[String], to: &[String]) -> bool {
    let row = |name: &str| DRAIN_ROWS.iter().position(|row| holds(row, name));
    match (from, to) {
        ([from], [to]) => (LAYERS.iter())
            .any(|(name, uses)| name == from && uses.iter().any(|list| holds(list, to))),
        ([parent, from], [_, to]) if parent == "drain" => {
            row(from).zip(row(to)).is_some_and(|(from, to)| to < from)
        }
        _ => true,
    }
}

/// Each use against the tables.
pub(crate) fn violations(source: &Crate) -> BTreeSet<String> {
    let violation = |(from, target): (Path, Target)| {
        let used = match target {
            Target::Module(to) => {
                siblings(&from, &to).filter(|(from, to)| !may_use(from, to))?;
                to.join("::")
            }
            Target::External(name) => {
                CONFINED.iter().find(|(own, home)| *own == name && from[0] != *home)?;
                name
            }
        };
        Some(format!("{} uses {used}", from.join("::")))
    };
    source.uses().into_iter().filter_map(violation).collect()
}

/// The shortest cycle through each module that is on one. A module counts with all below it.
pub(crate) fn cycles(source: &Crate) -> BTreeSet<String> {
    let mut graph: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (from, target) in source.uses() {
        if let Target::Module(to) = target
            && let Some((from, to)) = siblings(&from, &to)
        {
            graph.entry(from.join("::")).or_default().insert(to.join("::"));
        }
    }
    graph.keys().filter_map(|start| shortest_cycle(&graph, start)).collect()
}

fn shortest_cycle(graph: &BTreeMap<String, BTreeSet<String>>, start: &str) -> Option<String> {
    let mut routes = std::collections::VecDeque::from([vec![start]]);
    let mut seen = BTreeSet::new();
    while let Some(mut route) = routes.pop_front() {
        for next in graph.get(*route.last()?).into_iter().flatten() {
            if next == start {
                // The same cycle reads the same from whichever module it was found.
                let first = (0..route.len()).min_by_key(|&position| route[position])?;
                route.rotate_left(first);
                return Some(format!("{} -> {}", route.join(" -> "), route[0]));
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}

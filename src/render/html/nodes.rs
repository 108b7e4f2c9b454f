//! The map of nodes: a square for each, coloured by whether it could be drained.

use maud::{Markup, html};
use rustc_hash::FxHashMap;

use super::{NumberedFinding, numbered};
use crate::k8s::Kind;
use crate::render::groups::grouped;
use crate::report::{Drainability, NodeVerdict, Report};

/// With more nodes than this in a report, the squares have no names.
const MOST_NAMED: usize = 60;
/// With more nodes than this in a context, those that can be drained get small squares.
const MOST_LARGE: usize = 150;

/// The findings that concern each node, by the finding's context and the node's name.
type FindingsByNode<'a> = FxHashMap<(Option<&'a str>, &'a str), Vec<NumberedFinding<'a>>>;

pub(super) fn section(report: &Report) -> Markup {
    if report.nodes.is_empty() {
        return html! {};
    }
    let findings = findings_by_node(report);
    let mut nodes: Vec<_> = report.nodes.iter().collect();
    nodes.sort_by_key(|node| node.drainability);
    html! {
        section {
            h2 { "Nodes" }
            p.dim {
                "Before a node is patched or replaced it is drained: its pods move to other nodes. "
                "Could each be drained today? Select a node to see what is in the way."
            }
            div.maps {
                @for (context, nodes) in grouped(nodes, |node| node.context.as_deref()) {
                    div.panel.map {
                        @if let Some(name) = context { h3 { (name) } }
                        (legend(&nodes))
                        div class=(size_class(report.nodes.len(), nodes.len())) {
                            @for node in nodes { (square(node, &findings)) }
                        }
                    }
                }
            }
        }
    }
}

fn findings_by_node(report: &Report) -> FindingsByNode<'_> {
    let mut by_node = FindingsByNode::default();
    for entry in numbered(report) {
        let finding = entry.finding;
        for object in finding.object.iter().chain(&finding.related) {
            if object.kind == Kind::NODE.name {
                let key = (finding.context.as_deref(), object.name.as_str());
                by_node.entry(key).or_default().push(entry);
            }
        }
    }
    by_node
}

fn size_class(nodes_in_report: usize, nodes_in_context: usize) -> &'static str {
    if nodes_in_report <= MOST_NAMED {
        "nodes named"
    } else if nodes_in_context <= MOST_LARGE {
        "nodes"
    } else {
        "nodes dense"
    }
}

/// How many nodes have each colour. `nodes` are sorted by their drainability.
fn legend(nodes: &[&NodeVerdict]) -> Markup {
    html! {
        p.legend {
            @for same in nodes.chunk_by(|one, next| one.drainability == next.drainability) {
                @let drainability = same[0].drainability;
                span class=(colour_class(drainability)) { (same.len()) " " (label(drainability)) }
            }
        }
    }
}

/// The square links to the first finding that explains the node's verdict, if the page shows one.
fn square(node: &NodeVerdict, findings: &FindingsByNode<'_>) -> Markup {
    let concerning = findings.get(&(node.context.as_deref(), node.name.as_str()));
    let cause =
        concerning.into_iter().flatten().find(|entry| node.why.contains(entry.finding.id.name));
    let class = colour_class(node.drainability);
    match cause {
        Some(cause) => html! { a href=(cause.href()) class=(class) title=(node.name) {} },
        None => html! { span class=(class) title=(node.name) {} },
    }
}

fn colour_class(drainability: Drainability) -> &'static str {
    match drainability {
        Drainability::Blocked => "error",
        Drainability::WithWarnings => "warning",
        Drainability::PartlyChecked => "unknown",
        Drainability::Yes => "ok",
    }
}

fn label(drainability: Drainability) -> &'static str {
    match drainability {
        Drainability::Blocked => "blocked",
        Drainability::WithWarnings => "with warnings",
        Drainability::PartlyChecked => "partly checked",
        Drainability::Yes => "can be drained",
    }
}

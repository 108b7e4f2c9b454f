//! Reads the nodes, and picks those to drain.

use super::{Error, Targets};
use crate::cluster::{Gap, Known, Source};
use crate::concurrent::try_join_all;
use crate::drain::snapshot::Node;
use crate::k8s::{Kind, ListOptions, Str};

/// The nodes that could be read.
pub(crate) struct ReadNodes {
    /// In order of name.
    pub nodes: Vec<Node>,
    /// A gap if `nodes` are just the named targets.
    pub other_nodes: Known<()>,
}

/// Lists the nodes. For a caller who may not list them, gets the named targets one by one.
pub(crate) async fn read(source: &Source, targets: &Targets) -> Result<ReadNodes, Error> {
    let listed = source.list::<Node>(&Kind::NODE, &ListOptions::all()).await?;
    let mut read = match (listed, targets) {
        (Ok(nodes), _) => ReadNodes { nodes, other_nodes: Ok(()) },
        (Err(gap @ Gap::Forbidden { .. }), Targets::Named(names)) => {
            ReadNodes { nodes: get_each(source, names).await?, other_nodes: Err(gap) }
        }
        (Err(gap), _) => return Err(Error::Unreadable(gap)),
    };
    read.nodes.sort_by(|left, right| left.metadata.name.cmp(&right.metadata.name));
    Ok(read)
}

async fn get_each(source: &Source, names: &[Str]) -> Result<Vec<Node>, Error> {
    let kind = Kind::NODE;
    let requests = names.iter().map(|name| source.get::<Node>(&kind, "", name));
    let mut nodes = Vec::new();
    for answer in try_join_all(requests).await? {
        nodes.extend(answer.map_err(Error::Unreadable)?);
    }
    Ok(nodes)
}

/// The names of the nodes to drain, in the order of work. `nodes` must be sorted by name.
pub(crate) fn pick(nodes: &[Node], targets: &Targets) -> Result<Vec<Str>, Error> {
    let names = || nodes.iter().map(|node| &node.metadata.name);
    match targets {
        Targets::Each => Ok(names().cloned().collect()),
        Targets::Named(wanted) => {
            for name in wanted {
                if nodes.binary_search_by(|node| node.metadata.name.cmp(name)).is_err() {
                    let nearest = names().min_by_key(|other| strsim::levenshtein(other, name));
                    return Err(Error::NoSuchNode {
                        name: name.clone(),
                        nearest: nearest.cloned(),
                    });
                }
            }
            Ok(wanted.clone())
        }
        Targets::Selected(selector) | Targets::EachSelected(selector) => {
            let matched = nodes.iter().filter(|node| selector.matches(&node.metadata.labels));
            let matched: Vec<Str> = matched.map(|node| node.metadata.name.clone()).collect();
            if matched.is_empty() { Err(Error::NoMatch(selector.clone())) } else { Ok(matched) }
        }
    }
}

//! Reads the pods. Any pod that runs can keep a replacement off a node, so every such pod is read.
//!
//! A withdrawn pod is marked not ready, and then settles: it runs on until the proxies have dropped
//! it.

use std::cell::RefCell;

use rustc_hash::FxHashSet;

use super::reader::Reader;
use super::{Error, Targets};
use crate::cluster::Source;
use crate::concurrent::try_join_all;
use crate::drain::snapshot::{IntOrPercent, Interner, Listing, Node, Pdb, Phase, Pod, WirePod};
use crate::k8s::{Kind, ListOptions, Str, decode};

const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
const FINISHED: &str = "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown";

/// For up to this many nodes, finished pods are read node by node.
const FEW_NODES: usize = 4;

pub(crate) async fn list(
    source: &Source,
    query: &ListOptions,
    interner: &RefCell<Interner>,
) -> Result<Vec<Pod>, Error> {
    let mut pods = Vec::new();
    let listed =
        source.each(&Kind::POD, query, |pod| pods.push(interner.borrow_mut().pod(pod))).await?;
    listed.map_err(Error::Unreadable)?;
    Ok(pods)
}

/// The few target nodes whose finished pods are read. `None` if every finished pod is read.
pub(crate) fn finished_only_on<'t>(source: &Source, targets: &'t Targets) -> Option<&'t [Str]> {
    match targets {
        Targets::Named(nodes) if nodes.len() <= FEW_NODES && source.files.is_none() => Some(nodes),
        _ => None,
    }
}

/// Reads every unfinished pod, and at least those finished pods that are on the target nodes.
pub(crate) async fn read(
    source: &Source,
    targets: &Targets,
    interner: &RefCell<Interner>,
) -> Result<Vec<Pod>, Error> {
    let list_with_fields = async |fields: Option<String>| {
        list(source, &ListOptions { fields, ..ListOptions::all() }, interner).await
    };
    let Some(nodes) = finished_only_on(source, targets) else {
        return list_with_fields(None).await;
    };
    // Unfinished pods come first, so a pod that finishes between the lists is seen twice, not
    // missed.
    let mut pods = list_with_fields(Some(UNFINISHED.into())).await?;
    // A name with these characters is no node's, and would break the selector.
    let nodes = nodes.iter().filter(|node| !node.contains([',', '=', '\\']));
    let finished =
        nodes.map(|node| list_with_fields(Some(format!("spec.nodeName={node},{FINISHED}"))));
    let finished = try_join_all(finished).await?.concat();
    let uids: FxHashSet<&Str> = finished.iter().map(|pod| &pod.uid).collect();
    pods.retain(|pod| !uids.contains(&pod.uid));
    pods.extend(finished);
    Ok(pods)
}

/// Counts as ready each pod that a drain has marked not ready, since its kubelet is about to mark
/// it ready again. On a node that is down no kubelet does so, and the mark stays.
pub(crate) fn without_withdrawals(mut pods: Vec<Pod>, nodes: &[Node]) -> Vec<Pod> {
    let is_down =
        |name: &Str| nodes.iter().any(|node| node.metadata.name == *name && !node.is_ready());
    for pod in pods.iter_mut().filter(|pod| pod.is_withdrawn() && !is_down(&pod.node)) {
        pod.ready_since = pod.not_ready.take().map(|not_ready| not_ready.since.unwrap_or_default());
    }
    pods
}

/// Reads the metadata of the finished pods in each namespace where a PDB counts replicas, since
/// such a PDB also counts the replicas of a finished pod's controller.
pub(crate) async fn finished_under_pdbs(
    source: &Source,
    pdbs: &Listing<Pdb>,
    interner: &RefCell<Interner>,
) -> Result<Vec<Pod>, Error> {
    let needs_scale = |pdb: &&Pdb| !matches!(pdb.spec.min_available, Some(IntOrPercent::Count(_)));
    let namespaces = pdbs.seen().filter(needs_scale).map(|pdb| &pdb.metadata.namespace);
    let reader = Reader { source, namespaces: namespaces.collect() };
    let query = ListOptions { fields: Some(FINISHED.into()), ..ListOptions::all().metadata() };
    let narrow = |json: &[u8]| {
        let pod = interner.borrow_mut().pod(decode::<WirePod>(json)?);
        let pod = Pod { phase: Phase::Succeeded, not_ready: None, ..pod };
        Ok((pod.namespace.clone(), pod.name.clone(), pod))
    };
    let listing = reader.read(Kind::POD, query, narrow).await?;
    for namespace in &reader.namespaces {
        if let Err(gap) = listing.within(namespace) {
            return Err(Error::Unreadable(gap.clone()));
        }
    }
    Ok(listing.seen().cloned().collect())
}

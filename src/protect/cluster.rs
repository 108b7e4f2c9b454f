//! Reads the cluster for a plan of a drain.

use super::options::Options;
use super::record::RunRecord;
use crate::cluster::{Client, Gap, Source};
use crate::drain::protection::UPGRADE;
use crate::drain::{self, GatherError, Gathered, Snapshot, Targets};
use crate::k8s::{Kind, Str};

/// The kinds whose pods a PDB can keep up.
pub(crate) const WORKLOAD_KINDS: [Kind; WORKLOAD_KIND_COUNT] =
    [Kind::DEPLOYMENT, Kind::REPLICA_SET, Kind::STATEFUL_SET, Kind::REPLICATION_CONTROLLER];
pub(crate) const WORKLOAD_KIND_COUNT: usize = 4;

/// The other kinds whose changes decide whether a workload can be kept up.
const OTHER_WATCHED_KINDS: [Kind; 10] = [
    Kind::NODE,
    Kind::POD,
    Kind::PDB,
    Kind::JOB,
    Kind::SERVICE,
    Kind::ENDPOINT_SLICE,
    Kind::NETWORK_POLICY,
    Kind::QUOTA,
    Kind::PVC,
    Kind::PV,
];

/// A snapshot, and those of the nodes that it was asked about that exist.
pub(crate) struct Reading {
    pub snapshot: Box<Snapshot>,
    pub nodes: Vec<Str>,
}

/// A client that lists each kind once. Watches keep the kinds above current.
pub(crate) fn caching_client(client: &Client) -> Client {
    client
        .listing_once(None)
        .with_watch_cache(WORKLOAD_KINDS.into_iter().chain(OTHER_WATCHED_KINDS))
}

/// Reads what a drain of these nodes depends on. An upgrade may bring its own new nodes, so the
/// snapshot always has something that adds nodes.
pub(crate) async fn read(
    source: &Source,
    options: &Options,
    targets: Targets,
) -> Result<Reading, drain::Error> {
    let drain = drain::Options { targets, ..options.drain_of(Vec::new()) };
    match drain::gather(source, &drain).await? {
        Gathered::Snapshot(mut snapshot, nodes) => {
            snapshot.node_autoscaler.get_or_insert(UPGRADE);
            Ok(Reading { snapshot, nodes })
        }
        Gathered::Forbidden(_) => {
            let gap =
                Gap::Forbidden { verb: "list", resource: "nodes and pods".into(), namespace: None };
            Err(GatherError::Unreadable(gap).into())
        }
    }
}

/// [`read`], for nodes that the other drainer may have deleted by now.
pub(crate) async fn read_remaining(
    source: &Source,
    options: &Options,
    mut nodes: Vec<Str>,
) -> Result<Reading, drain::Error> {
    loop {
        match read(source, options, Targets::Named(nodes.clone())).await {
            Err(drain::Error::Gather(GatherError::NoSuchNode { name, .. })) => {
                nodes.retain(|node| *node != name);
            }
            result => return result,
        }
    }
}

/// Leaves the cluster as the workloads' owners have set it up.
pub(crate) fn remove_temporary_pdbs(snapshot: &mut Snapshot) {
    snapshot.pdbs.retain(|pdb| !matches!(RunRecord::read(&Kind::PDB, &pdb.metadata), Ok(Some(_))));
}

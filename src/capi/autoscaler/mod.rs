//! Decides what each autoscaler does: which clusters its clients reach, which node groups it
//! takes, and which permissions it needs. Nothing here makes a finding or a fix.

mod assessment;
mod clients;
mod compatibility;
mod node_groups;
mod permissions;

use std::collections::BTreeMap;

use super::error::Error;
use super::options::Options;
use super::snapshot::{ClusterId, Inventory, Snapshot, is_dns_name};
pub(crate) use assessment::{Assessment, LeaseId, group_by_lease};
use clients::exactly_one;
pub(crate) use clients::{ManagementCluster, WorkloadCluster};
pub(crate) use compatibility::{
    Compatibility, NEWEST_WITHOUT_REQUIRED_API, RequiredApi, image_tag, latest_release_for,
};
pub(crate) use node_groups::{
    AutoscalerVersion, CannotScaleFromZero, GroupStatus, MatchedGroup, first_to_read_v1beta2,
};
pub(crate) use permissions::{AccountUsage, lacks_only_watch};

/// Assesses every autoscaler of the snapshot, in the snapshot's order.
pub(crate) fn assess_all<'a>(
    snapshot: &'a Snapshot,
    options: &Options,
) -> Result<Vec<Assessment<'a>>, Error> {
    let mut hosts = BTreeMap::new();
    for (api_group, inventory) in &snapshot.inventories {
        hosts.insert(api_group, WorkloadCluster::identify_host(&snapshot.nodes, inventory));
    }
    let mut assessments = Vec::new();
    for (index, autoscaler) in snapshot.autoscalers.iter().enumerate() {
        assessments.push(Assessment::new(snapshot, options, index, &hosts[&autoscaler.api_group]));
    }

    if let Some(name) = &options.name
        && snapshot.workload_gaps.is_empty()
        && !assessments.iter().any(|assessment| assessment.is_selected)
    {
        let found = assessments.iter().map(Assessment::name).collect();
        return Err(Error::NoSuchAutoscaler { name: name.clone(), found });
    }
    if let Some(cluster) = &options.workload_cluster {
        let assessment = target_of_workload_cluster_flag(&mut assessments)?;
        let cluster = find_cluster(assessment.inventory, cluster)?;
        assessment.workload_cluster = WorkloadCluster::Cluster(cluster);
        assessment.cluster_is_named_by_user = true;
    }
    Ok(assessments)
}

/// The autoscaler that `--workload-cluster` describes: the only selected one, or else the only
/// selected one whose cluster is not certain.
fn target_of_workload_cluster_flag<'c, 'a>(
    assessments: &'c mut [Assessment<'a>],
) -> Result<&'c mut Assessment<'a>, Error> {
    let mut selected: Vec<_> =
        assessments.iter_mut().filter(|assessment| assessment.is_selected).collect();
    let names: Vec<String> = selected.iter().map(|assessment| assessment.name()).collect();
    if selected.len() > 1 {
        selected.retain(|assessment| {
            matches!(
                assessment.workload_cluster,
                WorkloadCluster::Unknown(_) | WorkloadCluster::Presumed(_)
            )
        });
    }
    exactly_one(selected).ok_or(Error::AmbiguousAutoscaler(names))
}

/// The cluster that the user named as `NAMESPACE/NAME` or `NAME`.
fn find_cluster(inventory: &Inventory, text: &str) -> Result<ClusterId, Error> {
    let candidates = match text.split_once('/') {
        Some((namespace, name)) => {
            vec![ClusterId { namespace: namespace.into(), name: name.into() }]
        }
        None => inventory.clusters_named(text),
    };
    let may_exist = |cluster: &ClusterId| {
        let is_valid = is_dns_name(&cluster.namespace) && is_dns_name(&cluster.name);
        inventory.has_cluster(cluster) || (is_valid && !inventory.is_complete())
    };
    match &candidates[..] {
        [cluster] if may_exist(cluster) => Ok(cluster.clone()),
        [] | [_] => Err(Error::NoSuchCluster(text.into())),
        _ => Err(Error::AmbiguousCluster(candidates)),
    }
}

//! Looks for something that adds nodes when pods do not fit.

use futures::try_join;

use crate::cluster::{self, Source};
use crate::drain::snapshot::KARPENTER;
use crate::drain::snapshot::Node;
use crate::k8s::{Kind, ListOptions, PartialObjectMeta, Scope};

/// The name of the cluster's node autoscaler, as messages give it, if the cluster shows one.
pub(crate) async fn detect(
    source: &Source,
    nodes: &[Node],
) -> Result<Option<&'static str>, cluster::Error> {
    const OPENSHIFT: Kind = Kind::new(
        "autoscaling.openshift.io",
        "v1",
        "ClusterAutoscaler",
        "clusterautoscalers",
        Scope::Cluster,
    );
    let karpenter_labels = ["karpenter.sh/nodepool", "karpenter.sh/provisioner-name"];
    if nodes
        .iter()
        .any(|node| karpenter_labels.iter().any(|label| node.metadata.labels.contains(label)))
    {
        return Ok(Some(KARPENTER));
    }
    let config_map = Kind::CONFIG_MAP;
    let openshift = OPENSHIFT;
    let all = ListOptions::all().metadata();
    let (status, openshift) = try_join!(
        source.get::<PartialObjectMeta>(&config_map, "kube-system", "cluster-autoscaler-status"),
        source.list::<PartialObjectMeta>(&openshift, &all),
    )?;
    let found = matches!(status, Ok(Some(_))) || openshift.is_ok_and(|all| !all.is_empty());
    Ok(found.then_some("the cluster autoscaler"))
}

//! Reads the objects that apply to pods by namespace or by label, and that no pod's spec names.

use futures::try_join;

use super::reader::Reader;
use super::references::References;
use super::{scale, webhooks};
use crate::cluster::{self, Known, Source};
use crate::drain::snapshot::{
    Hpa, LimitRange, Listing, NetworkPolicy, Pdb, Pod, Quota, Service, WebhookConfiguration,
};
use crate::k8s::{Kind, Str};

/// The objects that route to, admit or scale the pods that leave.
pub(crate) struct Policies {
    pub services: Listing<Service>,
    pub network_policies: Listing<NetworkPolicy>,
    pub quotas: Listing<Quota>,
    pub limit_ranges: Listing<LimitRange>,
    pub hpas: Listing<Hpa>,
    /// The replicas of custom controllers, by UID.
    pub custom_scales: Vec<(Str, Known<Option<u32>>)>,
}

/// Reads each kind in the namespaces where it bears on `on_targets`, the pods on the nodes to
/// drain.
pub(crate) async fn read(
    source: &Source,
    on_targets: &[&Pod],
    references: &References<'_>,
    pdbs: &Listing<Pdb>,
    configurations: &Known<Vec<WebhookConfiguration>>,
) -> Result<Policies, cluster::Error> {
    let with_replacements = references.reader(|_| true);
    let mut with_endpoints = Reader::of(source, on_targets.iter().copied());
    if let Ok(configurations) = configurations {
        with_endpoints.namespaces.extend(webhooks::backend_namespaces(configurations));
    }
    let pdb_namespaces = pdbs.seen().map(|pdb| &pdb.metadata.namespace);
    let with_pdbs = Reader { source, namespaces: pdb_namespaces.collect() };
    let (services, network_policies, quotas, limit_ranges, hpas, custom_scales) = try_join!(
        with_endpoints.whole(Kind::SERVICE, |service: &Service| &service.metadata),
        with_replacements.whole(Kind::NETWORK_POLICY, |policy: &NetworkPolicy| &policy.metadata),
        with_replacements.whole(Kind::QUOTA, |quota: &Quota| &quota.metadata),
        with_replacements.whole(Kind::LIMIT_RANGE, |range: &LimitRange| &range.metadata),
        with_pdbs.whole(Kind::HPA, |hpa: &Hpa| &hpa.metadata),
        scale::custom_scales(source, on_targets, pdbs),
    )?;
    Ok(Policies { services, network_policies, quotas, limit_ranges, hpas, custom_scales })
}

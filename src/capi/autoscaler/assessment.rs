//! What one autoscaler does with the objects of the snapshot.

use std::collections::BTreeMap;

use super::clients::{ManagementCluster, WorkloadCluster, exactly_one};
use super::compatibility::{Compatibility, RequiredApi};
use super::node_groups::{AutoscalerVersion, GroupStatus, MatchedGroup};
use super::permissions::{AccountUsage, LeaseAndStatus, PermissionCheck};
use crate::capi::options::Options;
use crate::capi::snapshot::{
    Autoscaler, Client, ClusterId, Discovery, Inventory, Misspelling, Presence, Scalable, Snapshot,
};
use crate::k8s::Str;

/// One autoscaler, with the clusters that it reaches, the groups that it matches and its rights.
pub(crate) struct Assessment<'a> {
    /// The autoscaler's index in the snapshot.
    pub index: usize,
    pub autoscaler: &'a Autoscaler,
    /// The objects of the autoscaler's API group.
    pub inventory: &'a Inventory,
    /// Whether the user asked about this autoscaler. The others matter only where they interfere.
    pub is_selected: bool,
    pub version: AutoscalerVersion,
    /// The cluster whose nodes the autoscaler watches.
    pub workload_cluster: WorkloadCluster,
    /// Whether `workload_cluster` comes from `--workload-cluster`.
    pub cluster_is_named_by_user: bool,
    pub management_cluster: ManagementCluster,
    /// The discovery flags with their misspellings corrected.
    pub intended_discovery: Discovery,
    pub misspellings: Vec<Misspelling>,
    /// What the discovery flags match, even if the autoscaler never gets as far as listing.
    pub matches: Vec<MatchedGroup<'a>>,
    pub permissions: PermissionCheck,
    /// The versions of each API group in the cluster where the autoscaler runs. Empty offline.
    served_versions: &'a BTreeMap<Str, Vec<Str>>,
}

/// What identifies a Lease among those of all clusters.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LeaseId<'a> {
    /// The cluster that holds the Lease, in the words of a message.
    pub cluster: String,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl<'a> Assessment<'a> {
    /// Assesses the snapshot's autoscaler at `index`. `host` is the cluster in which it runs.
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        options: &Options,
        index: usize,
        host: &WorkloadCluster,
    ) -> Self {
        let autoscaler = &snapshot.autoscalers[index];
        let inventory = &snapshot.inventories[&autoscaler.api_group];
        let version = AutoscalerVersion {
            number: autoscaler.version.or(options.version),
            reads_v1beta1: autoscaler.api_version.as_deref() == Some("v1beta1"),
        };
        // `cluster` and `ns` are common labels, so they count as slips only if every group was read.
        let is_real_label = |key: &str| {
            inventory.has_label(key)
                || (!inventory.is_complete() && ["cluster", "ns"].contains(&key))
        };
        let (intended_discovery, misspellings) =
            autoscaler.discovery.correct_spelling(is_real_label);
        let workload_cluster =
            WorkloadCluster::reached_by(&autoscaler.workload_client, autoscaler, inventory, host);
        let mut assessment = Self {
            index,
            autoscaler,
            inventory,
            is_selected: options.selects(autoscaler),
            version,
            workload_cluster,
            cluster_is_named_by_user: false,
            management_cluster: ManagementCluster::identify(autoscaler, inventory, host),
            intended_discovery,
            misspellings,
            matches: Vec::new(),
            permissions: PermissionCheck::default(),
            served_versions: &snapshot.served_versions,
        };
        if autoscaler.settings_are_known() {
            assessment.matches = version.discover(inventory, &autoscaler.discovery);
            assessment.permissions =
                assessment.account_usage().check(&snapshot.evaluator, &autoscaler.subject());
        }
        assessment
    }

    /// The autoscaler's `NAMESPACE/NAME`.
    pub(crate) fn name(&self) -> String {
        self.autoscaler.full_name()
    }

    /// The Cluster whose nodes the autoscaler watches, if that is known and is a Cluster.
    pub(crate) fn own_cluster(&self) -> Option<&ClusterId> {
        self.workload_cluster.id()
    }

    /// Whether a group is known to belong to a cluster that the autoscaler does not watch.
    pub(crate) fn is_foreign(&self, group: &Scalable) -> bool {
        self.workload_cluster.differs_from(&group.cluster)
    }

    /// What the autoscaler does as its service account.
    pub(crate) fn account_usage(&self) -> AccountUsage<'a> {
        let autoscaler = self.autoscaler;
        let mut usage = AccountUsage::none(self.version, self.inventory);
        if autoscaler.management_client == Client::InCluster {
            usage.management = Some(&autoscaler.discovery);
        }
        if autoscaler.workload_client == Client::InCluster {
            usage.workload = Some(LeaseAndStatus {
                namespace: autoscaler.lease_namespace(),
                lease: autoscaler.lease_name(),
                status_config_map: autoscaler.status_config_map(),
            });
        }
        usage
    }

    pub(crate) fn exits_on_start(&self) -> bool {
        let autoscaler = self.autoscaler;
        autoscaler.settings_are_known()
            && (!autoscaler.malformed_specs.is_empty()
                || self.management_cluster.lacks_cluster_api()
                || autoscaler.kubeconfigs().any(|(_, client)| client.names_no_file()))
    }

    /// Whether the autoscaler's version can start on the cluster that it watches.
    pub(crate) fn compatibility(&self) -> Compatibility {
        let watches_server_being_read = self.autoscaler.workload_client == Client::InCluster
            && !self.served_versions.is_empty();
        match self.required_api() {
            Some(api) if watches_server_being_read => self.compatibility_with_server(api),
            _ => self.compatibility_with(self.own_cluster()),
        }
    }

    /// Goes by the APIs that the server serves, which are surer than the version of its Cluster.
    fn compatibility_with_server(&self, api: &'static RequiredApi) -> Compatibility {
        let mut served = self.served_versions.get(api.group).into_iter().flatten();
        if served.any(|version| version == api.version) {
            return Compatibility::Compatible;
        }
        let kubernetes =
            self.own_cluster().and_then(|cluster| self.inventory.control_plane_version(cluster));
        Compatibility::TooNew(api, kubernetes.filter(|version| version.minor < api.served_since))
    }

    /// Whether the autoscaler's version could start on a cluster, by that cluster's version.
    pub(crate) fn compatibility_with(&self, cluster: Option<&ClusterId>) -> Compatibility {
        let Some(api) = self.required_api() else { return Compatibility::Compatible };
        let control_plane = cluster.and_then(|id| self.inventory.control_plane_version(id));
        let workers = cluster.and_then(|id| self.inventory.workers_version(id));
        api.compatibility(control_plane, workers)
    }

    fn required_api(&self) -> Option<&'static RequiredApi> {
        RequiredApi::needed_by(self.version.number?)
    }

    pub(crate) fn is_too_new(&self) -> bool {
        matches!(self.compatibility(), Compatibility::TooNew(..))
    }

    /// Whether a matched group has invalid size annotations, which makes the autoscaler drop all.
    pub(crate) fn has_invalid_group(&self) -> bool {
        self.matches.iter().any(|matched| matched.status == GroupStatus::Invalid)
    }

    /// The groups that the autoscaler would scale if nothing stopped it.
    pub(crate) fn managed_groups(&self) -> impl Iterator<Item = &'a Scalable> {
        self.matches.iter().filter(|matched| matched.is_managed()).map(|matched| matched.group)
    }

    /// The managed groups that belong to another cluster.
    pub(crate) fn foreign_groups(&self) -> impl Iterator<Item = &'a Scalable> {
        self.managed_groups().filter(|group| self.is_foreign(group))
    }

    /// The groups of another cluster that the autoscaler leaves alone only while they are paused.
    pub(crate) fn paused_foreign_groups(&self) -> impl Iterator<Item = &'a Scalable> {
        self.matches
            .iter()
            .filter(|matched| matched.status == GroupStatus::Paused)
            .map(|matched| matched.group)
            .filter(|group| self.is_foreign(group))
    }

    /// The node groups that the autoscaler ends up with, provided that it has its permissions and
    /// its Lease. `None` if they are not known.
    pub(crate) fn node_groups(&self) -> Option<Vec<&'a Scalable>> {
        if self.exits_on_start() || self.has_invalid_group() {
            return Some(Vec::new());
        }
        if !self.autoscaler.settings_are_known() || self.inventory.presence != Presence::Present {
            return None;
        }
        Some(self.managed_groups().collect())
    }

    /// Whether the autoscaler, left as it is, is sure to keep to its own cluster once it runs.
    pub(crate) fn is_harmless(&self) -> bool {
        let Some(own_cluster) = self.own_cluster() else { return false };
        if !self.autoscaler.settings_are_known() || self.old_pods_may_harm() {
            return false;
        }
        self.autoscaler.discovery.is_confined_to(own_cluster)
            || (self.inventory.is_complete() && !self.matches_group_outside(own_cluster))
    }

    /// Whether discovery matches a group with size annotations in any cluster but this one.
    pub(crate) fn matches_group_outside(&self, cluster: &ClusterId) -> bool {
        self.matches.iter().any(|MatchedGroup { group, .. }| {
            group.has_size_annotations() && group.cluster != *cluster
        })
    }

    /// Whether pods of an older template, whose flags are not known, have another cluster to harm.
    pub(crate) fn old_pods_may_harm(&self) -> bool {
        let is_at_risk = |group: &Scalable| {
            group.has_size_annotations() && self.own_cluster() != Some(&group.cluster)
        };
        self.autoscaler.workload.old_pods > 0
            && (!self.inventory.is_complete() || self.inventory.groups.iter().any(is_at_risk))
    }

    /// The cluster that discovery is evidently meant for, if the autoscaler watches another one.
    pub(crate) fn unwatched_discovery_target(&self) -> Option<ClusterId> {
        if !self.autoscaler.settings_are_known() {
            return None;
        }
        let discovery = &self.autoscaler.discovery;
        let cluster_name = discovery.common_cluster_name();
        let mut candidates: Vec<ClusterId> = match cluster_name {
            Some(name) => self.inventory.clusters_named(name),
            None if self.workload_cluster == WorkloadCluster::Host => {
                self.managed_groups().map(|group| group.cluster.clone()).collect()
            }
            None => return None,
        };
        candidates.dedup();
        if let Some(listed) = discovery.listed_namespace() {
            candidates.retain(|cluster| cluster.namespace == *listed);
        }
        if !candidates.iter().all(|cluster| self.workload_cluster.differs_from(cluster)) {
            return None;
        }
        // Of several clusters with the name that is asked for, the one beside the autoscaler wins.
        let namespace = self.autoscaler.namespace();
        if cluster_name.is_some()
            && let Some(local) = candidates.iter().find(|cluster| cluster.namespace == *namespace)
        {
            return Some(local.clone());
        }
        exactly_one(candidates)
    }

    /// The Lease for which the autoscaler competes. `None` if it takes none, or that is not known.
    pub(crate) fn lease_id(&self) -> Option<LeaseId<'a>> {
        let autoscaler = self.autoscaler;
        if !autoscaler.settings_are_known() || autoscaler.is_scaled_to_zero() {
            return None;
        }
        // Two autoscalers with the same client share a cluster, even if it cannot be identified.
        let cluster = match (&self.workload_cluster, &autoscaler.workload_client) {
            (WorkloadCluster::Unknown(_), Client::InCluster) => WorkloadCluster::Host.to_string(),
            (WorkloadCluster::Unknown(_), client) => {
                let secret = client.secret()?;
                let namespace = autoscaler.namespace();
                format!("the cluster of key {} in Secret {namespace}/{}", secret.key, secret.name)
            }
            (identified, _) => identified.to_string(),
        };
        let namespace = autoscaler.lease_namespace();
        Some(LeaseId { cluster, namespace, name: autoscaler.lease_name()? })
    }
}

/// The autoscalers that compete for each Lease.
pub(crate) fn group_by_lease<'a>(
    assessments: &'a [Assessment<'a>],
) -> BTreeMap<LeaseId<'a>, Vec<&'a Assessment<'a>>> {
    let mut competitors: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for assessment in assessments {
        if let Some(lease) = assessment.lease_id() {
            competitors.entry(lease).or_default().push(assessment);
        }
    }
    competitors
}

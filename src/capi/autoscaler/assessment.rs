//! One autoscaler, with what is known about it.

use std::collections::BTreeMap;

use crate::capi::autoscaler::clients::{ManagementCluster, WorkloadCluster};
use crate::capi::autoscaler::compatibility::{Compatibility, required_api};
use crate::capi::autoscaler::node_groups::{GroupStatus, Match, Release};
use crate::capi::autoscaler::permissions::{OwnObjects, Permissions, Usage};
use crate::capi::fixes::workload_edits::Correction;
use crate::capi::options::Options;
use crate::capi::snapshot::Snapshot;
use crate::capi::snapshot::discovery::{Discovery, Misspelling};
use crate::capi::snapshot::installation::{Autoscaler, Client};
use crate::capi::snapshot::inventory::{Inventory, Presence};
use crate::capi::snapshot::scalable::{ClusterId, Scalable};
use crate::k8s::Str;

pub struct Assessment<'a> {
    pub autoscaler: &'a Autoscaler,
    pub inventory: &'a Inventory,
    /// Whether the user asked about it. The others matter only where they interfere.
    pub picked: bool,
    pub release: Release,
    /// The cluster whose nodes it watches.
    pub own: WorkloadCluster,
    /// Whether the user named `own`.
    pub is_named_by_user: bool,
    pub management: ManagementCluster,
    /// Its discovery, without the misspellings.
    pub meant: Discovery,
    pub misspellings: Vec<Misspelling>,
    /// What its discovery matches, even if it never gets as far as listing them.
    pub matches: Vec<Match<'a>>,
    pub permissions: Permissions,
    pub correction: Correction,
    /// The API groups of the cluster that it runs in. Empty offline.
    served: &'a BTreeMap<Str, Vec<Str>>,
}

impl<'a> Assessment<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        options: &Options,
        autoscaler: &'a Autoscaler,
        host: &WorkloadCluster,
    ) -> Self {
        let inventory = &snapshot.inventories[&autoscaler.api_group];
        let release = Release {
            version: autoscaler.version.or(options.version),
            reads_v1beta1: autoscaler.api_version.as_deref() == Some("v1beta1"),
        };
        // Without the node groups to go by, a short key may well be a label.
        let is_label = |key: &str| {
            inventory.has_label(key)
                || (!inventory.is_complete() && ["cluster", "ns"].contains(&key))
        };
        let (meant, misspellings) = autoscaler.discovery.respelt(is_label);
        let mut assessment = Self {
            autoscaler,
            inventory,
            picked: options.picks(autoscaler),
            release,
            own: WorkloadCluster::of_client(
                &autoscaler.workload_client,
                autoscaler,
                inventory,
                host,
            ),
            is_named_by_user: false,
            management: ManagementCluster::of(autoscaler, inventory, host),
            meant,
            misspellings,
            matches: Vec::new(),
            permissions: Permissions::default(),
            correction: Correction::default(),
            served: &snapshot.served,
        };
        if assessment.flags_are_known() {
            assessment.matches = release.discover(inventory, &autoscaler.discovery);
            assessment.permissions =
                assessment.usage().permissions(&snapshot.evaluator, &autoscaler.subject());
        }
        assessment
    }

    /// `NAMESPACE/NAME`.
    pub fn key(&self) -> String {
        format!("{}/{}", self.autoscaler.namespace(), self.autoscaler.name())
    }

    pub fn account(&self) -> (&'a str, &'a str) {
        (self.autoscaler.namespace(), self.autoscaler.workload.service_account())
    }

    pub fn uses_account(&self) -> bool {
        let Autoscaler { workload_client, management_client, .. } = self.autoscaler;
        [workload_client, management_client].contains(&&Client::Pod)
    }

    pub fn usage(&self) -> Usage<'a> {
        let autoscaler = self.autoscaler;
        let own_objects = OwnObjects {
            namespace: autoscaler.own_namespace(),
            lease: autoscaler.lease(),
            status: autoscaler.status_config_map(),
        };
        Usage {
            release: self.release,
            inventory: self.inventory,
            management: (autoscaler.management_client == Client::Pod)
                .then_some(&autoscaler.discovery),
            workload: (autoscaler.workload_client == Client::Pod).then_some(own_objects),
        }
    }

    /// Whether all of its settings could be seen.
    pub fn flags_are_known(&self) -> bool {
        self.autoscaler.hidden.is_none()
    }

    pub fn exits(&self) -> bool {
        self.flags_are_known()
            && (!self.autoscaler.malformed.is_empty()
                || self.management.is_fatal()
                || self.autoscaler.kubeconfigs().any(|(_, client)| client.names_no_file()))
    }

    /// With the cluster that it watches. Where it runs in that cluster, the server knows best.
    pub fn compatibility(&self) -> Compatibility {
        let own = self.own.cluster();
        let in_cluster = self.autoscaler.workload_client == Client::Pod && !self.served.is_empty();
        let Some(api) = self.release.version.and_then(required_api).filter(|_| in_cluster) else {
            return self.compatibility_with(own);
        };
        if self.served.get(api.group).is_some_and(|all| all.iter().any(|it| it == api.version)) {
            return Compatibility::Compatible;
        }
        let version = own.and_then(|own| self.inventory.control_plane_version(own));
        Compatibility::TooNew(api, version.filter(|version| version.minor < api.served_since))
    }

    pub fn compatibility_with(&self, cluster: Option<&ClusterId>) -> Compatibility {
        self.release.version.and_then(required_api).map_or(Compatibility::Compatible, |api| {
            let control_plane = cluster.and_then(|it| self.inventory.control_plane_version(it));
            api.on(control_plane, cluster.and_then(|it| self.inventory.workers_version(it)))
        })
    }

    /// The foreign groups that it leaves alone only while they are paused.
    pub fn paused_foreign(&self) -> impl Iterator<Item = &'a Scalable> {
        let paused = self.matches.iter().filter(|found| found.status == GroupStatus::Paused);
        paused.map(|found| found.group).filter(|group| self.own.excludes(&group.cluster))
    }

    pub fn has_invalid_group(&self) -> bool {
        self.matches.iter().any(|found| found.status == GroupStatus::Invalid)
    }

    /// What it would scale if nothing stopped it.
    pub fn managed(&self) -> impl Iterator<Item = &'a Scalable> {
        self.matches.iter().filter(|found| found.is_managed()).map(|found| found.group)
    }

    pub fn foreign(&self) -> impl Iterator<Item = &'a Scalable> {
        self.managed().filter(|group| self.own.excludes(&group.cluster))
    }

    /// What it discovers, given its permissions and the Lease. `None` if that is not known.
    pub fn node_groups(&self) -> Option<Vec<&'a Scalable>> {
        if self.exits() || self.has_invalid_group() {
            return Some(Vec::new());
        }
        (self.flags_are_known() && self.inventory.presence == Presence::Present)
            .then(|| self.managed().collect())
    }

    /// Whether, left as it is, it is sure to keep to its own cluster once it runs.
    pub fn is_harmless(&self) -> bool {
        let Some(own) = self.own.cluster().filter(|_| self.flags_are_known()) else { return false };
        if self.old_pods_may_harm() {
            return false;
        }
        let is_own = |found: &Match<'_>| found.group.cluster == *own || !found.group.is_annotated();
        self.autoscaler.discovery.is_confined_to(own)
            || (self.inventory.is_complete() && self.matches.iter().all(is_own))
    }

    /// Whether pods of an older template, whose flags are not known, have another cluster to harm.
    pub fn old_pods_may_harm(&self) -> bool {
        let is_foreign =
            |group: &Scalable| group.is_annotated() && self.own.cluster() != Some(&group.cluster);
        self.autoscaler.workload.old_pods > 0
            && (!self.inventory.is_complete() || self.inventory.groups.iter().any(is_foreign))
    }

    /// The namespaces that its flags name besides the one that is listed.
    pub fn unlisted_namespaces(&self) -> Vec<&'a str> {
        let discovery = &self.autoscaler.discovery;
        let named = discovery.0.iter().filter_map(|spec| spec.namespace.as_ref());
        named.filter(|own| Some(*own) != discovery.listed()).map(|own| own.as_str()).collect()
    }

    /// Identifies its Lease among those of all clusters.
    pub fn lease_id(&self) -> Option<(String, &'a str, &'a str)> {
        let autoscaler = self.autoscaler;
        let cluster = match (&self.own, &autoscaler.workload_client) {
            (WorkloadCluster::Unknown(_), Client::Pod) => WorkloadCluster::Host.to_string(),
            (WorkloadCluster::Unknown(_), client) => {
                let secret = client.secret()?;
                let namespace = autoscaler.namespace();
                format!("the cluster of key {} in Secret {namespace}/{}", secret.key, secret.name)
            }
            (own, _) => own.to_string(),
        };
        let competes = self.flags_are_known() && !autoscaler.is_stopped();
        Some((cluster, autoscaler.own_namespace(), autoscaler.lease().filter(|_| competes)?))
    }
}

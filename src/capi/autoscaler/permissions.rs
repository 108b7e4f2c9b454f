//! The permissions that an autoscaler's service account needs.
//!
//! They come from the built-in RBAC profile, whose steps have names such as `management/cache`.
//! This file fits those steps to one autoscaler's API group, namespaces, kinds and Lease.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::node_groups::AutoscalerVersion;
use crate::authz::{
    AccessDecision, Evaluator, Install, Need, Permission, Profile, Subject, Target, Version,
};
use crate::capi::snapshot::{
    DEFAULT_API_GROUP, DEFAULT_LEASE, DEFAULT_STATUS_CONFIG_MAP, Discovery, GroupKind, Inventory,
    Presence, Scalable,
};

static PROFILE: LazyLock<Profile> = LazyLock::new(|| {
    Profile::builtin("cluster-autoscaler-clusterapi").expect("a test parses every built-in profile")
});

/// An autoscaler of unknown version certainly needs only what this version needs too.
const OLDEST_LIKELY_VERSION: Version = Version::new(1, 27, 0);

/// What an autoscaler does as its service account, and not through a kubeconfig.
#[derive(Clone, Copy)]
pub(crate) struct AccountUsage<'a> {
    pub version: AutoscalerVersion,
    pub inventory: &'a Inventory,
    /// The discovery flags, if the management client is the service account.
    pub management: Option<&'a Discovery>,
    /// The Lease and the status ConfigMap, if the workload client is the service account.
    pub workload: Option<LeaseAndStatus<'a>>,
}

/// The names of the objects that an autoscaler keeps for itself in the workload cluster.
#[derive(Clone, Copy)]
pub(crate) struct LeaseAndStatus<'a> {
    pub namespace: &'a str,
    pub lease: Option<&'a str>,
    pub status_config_map: Option<&'a str>,
}

/// Which of the permissions that it needs a service account lacks.
#[derive(Clone, Debug, Default)]
pub(crate) struct PermissionCheck {
    pub missing: Vec<Need>,
    /// Why some permissions could not be checked.
    pub unknown_reasons: BTreeSet<String>,
}

impl<'a> AccountUsage<'a> {
    /// An autoscaler whose clients both have a kubeconfig.
    pub(crate) fn none(version: AutoscalerVersion, inventory: &'a Inventory) -> Self {
        Self { version, inventory, management: None, workload: None }
    }

    /// Compares what the autoscaler needs with what RBAC grants to `subject`.
    pub(crate) fn check(&self, evaluator: &Evaluator, subject: &Subject) -> PermissionCheck {
        let needs_of_oldest = match self.version.number {
            Some(_) => None,
            None => Some(self.with_version(OLDEST_LIKELY_VERSION).needs()),
        };
        let is_certainly_needed = |permission: &Permission| match &needs_of_oldest {
            Some(needs) => needs.iter().any(|need| need.permission == *permission),
            None => true,
        };
        let mut check = PermissionCheck::default();
        for need in self.needs() {
            match evaluator.verdict(subject, &need.permission) {
                AccessDecision::Allowed => {}
                AccessDecision::Unknown(reason) => {
                    check.unknown_reasons.insert(reason);
                }
                _ if is_certainly_needed(&need.permission) => check.missing.push(need),
                _ => {
                    let permission = &need.permission;
                    let reason = format!("it may not {permission}, which only newer versions need");
                    check.unknown_reasons.insert(reason);
                }
            }
        }
        check
    }

    /// The same usage by another version of the autoscaler.
    pub(crate) fn with_version(mut self, number: Version) -> Self {
        self.version.number = Some(number);
        self
    }

    fn needs(&self) -> Vec<Need> {
        let mut needs = Vec::new();
        if let Some(discovery) = self.management {
            needs.extend(self.management_needs(discovery));
        }
        if let Some(objects) = self.workload {
            needs.extend(self.workload_needs(objects));
        }
        needs
    }

    fn management_needs(&self, discovery: &Discovery) -> Vec<Need> {
        let mut matched = self.inventory.matching(discovery);
        matched.retain(|group| self.version.supports(group.kind));
        let mut resized: BTreeSet<(GroupKind, &str)> = matched
            .iter()
            .filter(|group| group.has_size_annotations())
            .map(|group| (group.kind, group.meta.namespace.as_str()))
            .collect();
        // Where no group was read, the listed namespace is taken to have MachineDeployments.
        if self.inventory.presence != Presence::Present
            && let Some(namespace) = discovery.listed_namespace()
        {
            resized.insert((GroupKind::Deployment, namespace));
        }
        let mut needs = self.cache_needs(discovery);
        needs.extend(self.resize_needs(&resized));
        // The autoscaler reads the template of an empty group before it looks at the annotations.
        matched.retain(|group| group.has_size_annotations() || group.replicas == Some(0));
        needs.extend(self.template_needs(discovery, &matched));
        needs
    }

    /// The lists and watches with which the autoscaler fills its cache of Cluster API objects.
    pub(crate) fn cache_needs(&self, discovery: &Discovery) -> Vec<Need> {
        let inventory = self.inventory;
        let mut needs = self.needs_of_step("management/cache", self.install_watching(discovery));
        // Until Cluster API is installed, nothing shows which kinds it will serve.
        if inventory.presence == Presence::NotServed {
            return needs;
        }
        for kind in GroupKind::ALL {
            if !inventory.served_kinds.contains(&kind) {
                needs.retain(|need| !need.permission.is_on(&inventory.api_group, kind.plural()));
            }
        }
        needs
    }

    /// What it takes to resize groups of each kind in its namespace, and to mark their Machines.
    pub(crate) fn resize_needs(&self, resized: &BTreeSet<(GroupKind, &str)>) -> Vec<Need> {
        let install_for =
            |namespace: &str| Install { targets: vec![namespace.into()], ..self.install() };
        let mut needs = Vec::new();
        let mut namespaces = BTreeSet::new();
        for &(kind, namespace) in resized {
            let step = format!("management/scale/{}", kind.plural());
            needs.extend(self.needs_of_step(&step, install_for(namespace)));
            namespaces.insert(namespace);
        }
        for namespace in namespaces {
            needs.extend(self.needs_of_step("management/machines", install_for(namespace)));
        }
        needs
    }

    /// What it takes to read the kinds of machine template that these groups refer to.
    pub(crate) fn template_needs(&self, discovery: &Discovery, groups: &[&Scalable]) -> Vec<Need> {
        let resources: BTreeSet<(&str, String)> = groups
            .iter()
            .filter_map(|group| self.version.readable_template(group))
            .map(|template| (template.group.as_str(), template.plural()))
            .collect();
        let mut needs = Vec::new();
        for wildcard in self.any_template_needs(discovery) {
            for (api_group, plural) in &resources {
                let permission = Permission::new(&wildcard.permission.verb, api_group, plural)
                    .with_namespace(wildcard.permission.namespace());
                needs.push(Need { permission, purpose: wildcard.purpose.clone() });
            }
        }
        needs
    }

    /// What it takes to read machine templates of any kind: the profile's wildcard.
    pub(crate) fn any_template_needs(&self, discovery: &Discovery) -> Vec<Need> {
        self.needs_of_step("management/templates", self.install_watching(discovery))
    }

    fn workload_needs(&self, objects: LeaseAndStatus<'_>) -> Vec<Need> {
        let install = Install { own: Some(objects.namespace.into()), ..self.install() };
        let mut needs = PROFILE.needs(&install, |purpose| {
            purpose.is_in("workload")
                && (objects.lease.is_some() || !purpose.is_in("workload/leader-election"))
                && (objects.status_config_map.is_some() || !purpose.is_in("workload/status"))
        });
        // The profile has the default names of the two objects, which flags may have changed.
        for need in &mut needs {
            let name = match need.permission.name() {
                Some(DEFAULT_LEASE) => objects.lease,
                Some(DEFAULT_STATUS_CONFIG_MAP) => objects.status_config_map,
                _ => continue,
            };
            need.permission = need.permission.clone().with_name(name);
        }
        needs
    }

    fn install(&self) -> Install {
        Install { version: self.version.number, ..Install::default() }
    }

    /// An install that watches the namespace that discovery lists, or else all namespaces.
    fn install_watching(&self, discovery: &Discovery) -> Install {
        let watched = discovery.listed_namespace().map(ToString::to_string).into_iter().collect();
        Install { watched, ..self.install() }
    }

    /// The needs of one step of the profile, moved to this autoscaler's API group.
    fn needs_of_step(&self, step: &str, install: Install) -> Vec<Need> {
        let mut needs = PROFILE.step(step, &install);
        for need in &mut needs {
            if let Target::Resource(resource) = &mut need.permission.target
                && resource.group == DEFAULT_API_GROUP
            {
                resource.group = self.inventory.api_group.to_string();
            }
        }
        needs
    }
}

impl PermissionCheck {
    /// Whether the account has every permission. `None` if it lacks none, but some are unknown.
    pub(crate) fn is_sufficient(&self) -> Option<bool> {
        if !self.missing.is_empty() {
            Some(false)
        } else if self.unknown_reasons.is_empty() {
            Some(true)
        } else {
            None
        }
    }

    /// The missing permissions that stop a step, and do not just slow it.
    pub(crate) fn blocking(&self) -> impl Iterator<Item = &Need> {
        self.missing.iter().filter(|need| !lacks_only_watch(need, &self.missing))
    }

    /// Whether any permission of this step of the profile is missing.
    pub(crate) fn lacks_any_for(&self, step: &str) -> bool {
        self.missing.iter().any(|need| need.purpose.is_in(step))
    }
}

/// Whether `need` is a `watch` whose `list` is not missing too. An informer then lists again and
/// again, and still works.
pub(crate) fn lacks_only_watch(need: &Need, missing: &[Need]) -> bool {
    let Permission { verb, target, .. } = &need.permission;
    let is_matching_list =
        |other: &Need| other.permission.verb == "list" && other.permission.target == *target;
    verb == "watch" && !missing.iter().any(is_matching_list)
}

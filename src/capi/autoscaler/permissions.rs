//! The permissions that an autoscaler's service account needs, from the shared profile.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use crate::authz::{
    AccessDecision, Evaluator, Install, Need, Permission, Profile, Subject, Target, Version,
};
use crate::capi::autoscaler::node_groups::Release;
use crate::capi::snapshot::discovery::Discovery;
use crate::capi::snapshot::installation::{DEFAULT_LEASE, DEFAULT_STATUS};
use crate::capi::snapshot::inventory::{DEFAULT_API_GROUP, Inventory, Presence};
use crate::capi::snapshot::scalable::{GroupKind, Scalable};

pub static PROFILE: LazyLock<Profile> = LazyLock::new(|| {
    Profile::builtin("cluster-autoscaler-clusterapi").expect("a test parses every built-in profile")
});

/// Of a release that cannot be told, only what this one needs as well is certain.
const OLDEST_LIKELY: Version = Version::new(1, 27, 0);

/// What an autoscaler does as its service account.
#[derive(Clone, Copy)]
pub struct Usage<'a> {
    pub release: Release,
    pub inventory: &'a Inventory,
    /// `None` if a kubeconfig serves that side. So too for `workload`.
    pub management: Option<&'a Discovery>,
    pub workload: Option<OwnObjects<'a>>,
}

/// The objects that it keeps for itself in the workload cluster.
#[derive(Clone, Copy)]
pub struct OwnObjects<'a> {
    pub namespace: &'a str,
    pub lease: Option<&'a str>,
    pub status: Option<&'a str>,
}

#[derive(Clone, Debug, Default)]
pub struct Permissions {
    pub missing: Vec<Need>,
    /// Why some permissions could not be checked.
    pub doubts: BTreeSet<String>,
}

impl Usage<'_> {
    pub fn needs(&self) -> Vec<Need> {
        let mut needs = self.management.map(|own| self.management_needs(own)).unwrap_or_default();
        needs.extend(
            self.workload.into_iter().flat_map(|own_objects| self.workload_needs(own_objects)),
        );
        needs
    }

    fn management_needs(&self, discovery: &Discovery) -> Vec<Need> {
        let Self { release, inventory, .. } = *self;
        let mut matched = inventory.matching(discovery);
        matched.retain(|group| release.knows(group.kind));
        let mut resized: BTreeSet<(GroupKind, &str)> = (matched.iter())
            .filter(|group| group.is_annotated())
            .map(|group| (group.kind, group.meta.namespace.as_str()))
            .collect();
        if inventory.presence != Presence::Present {
            resized
                .extend(discovery.listed().map(|listed| (GroupKind::Deployment, listed.as_str())));
        }
        let mut needs = [self.cache_needs(discovery), self.resize_needs(&resized)].concat();
        // The template of an empty group is read before its annotations are looked at.
        matched.retain(|group| group.is_annotated() || group.replicas == Some(0));
        needs.extend(self.template_needs(discovery, &matched));
        needs
    }

    pub fn cache_needs(&self, discovery: &Discovery) -> Vec<Need> {
        let inventory = self.inventory;
        let unserved = |need: &Need| {
            let mut absent = GroupKind::ALL.iter().filter(|kind| !inventory.served.contains(kind));
            inventory.presence != Presence::NotServed
                && absent.any(|kind| need.permission.is_on(&inventory.api_group, kind.plural()))
        };
        let mut needs = self.step("management/cache", self.watching(discovery));
        needs.retain(|need| !unserved(need));
        needs
    }

    /// For these kinds in these namespaces.
    pub fn resize_needs(&self, resized: &BTreeSet<(GroupKind, &str)>) -> Vec<Need> {
        let within =
            |namespace: &str| Install { targets: vec![namespace.into()], ..self.install() };
        let namespaces: BTreeSet<&str> = resized.iter().map(|(_, namespace)| *namespace).collect();
        let scale = resized.iter().flat_map(|(kind, namespace)| {
            self.step(&format!("management/scale/{}", kind.plural()), within(namespace))
        });
        let machines = (namespaces.into_iter())
            .flat_map(|namespace| self.step("management/machines", within(namespace)));
        scale.chain(machines).collect()
    }

    /// The profile's wildcard, spelt out as the kinds that these groups refer to.
    pub fn template_needs(&self, discovery: &Discovery, groups: &[&Scalable]) -> Vec<Need> {
        let kinds: BTreeSet<(&str, String)> = (groups.iter())
            .filter_map(|group| self.release.template(group))
            .map(|template| (template.group.as_str(), template.plural()))
            .collect();
        let mut needs = Vec::new();
        for need in self.any_template_needs(discovery) {
            needs.extend(kinds.iter().map(|(group, plural)| {
                Need {
                    permission: Permission::new(&need.permission.verb, group, plural)
                        .with_namespace(need.permission.namespace()),
                    purpose: need.purpose.clone(),
                }
            }));
        }
        needs
    }

    pub fn any_template_needs(&self, discovery: &Discovery) -> Vec<Need> {
        self.step("management/templates", self.watching(discovery))
    }

    fn workload_needs(&self, own_objects: OwnObjects<'_>) -> Vec<Need> {
        let install = Install { own: Some(own_objects.namespace.into()), ..self.install() };
        let mut needs = PROFILE.needs(&install, |purpose| {
            purpose.is_in("workload")
                && (own_objects.lease.is_some() || !purpose.is_in("workload/leader-election"))
                && (own_objects.status.is_some() || !purpose.is_in("workload/status"))
        });
        for need in &mut needs {
            let name = match need.permission.name() {
                Some(DEFAULT_LEASE) => own_objects.lease,
                Some(DEFAULT_STATUS) => own_objects.status,
                _ => continue,
            };
            need.permission = need.permission.clone().with_name(name);
        }
        needs
    }

    fn install(&self) -> Install {
        Install { version: self.release.version, ..Install::default() }
    }

    fn watching(&self, discovery: &Discovery) -> Install {
        let watched = discovery.listed().map(ToString::to_string).into_iter().collect();
        Install { watched, ..self.install() }
    }

    /// A step of the profile, in this autoscaler's API group.
    fn step(&self, step: &str, install: Install) -> Vec<Need> {
        let mut needs = PROFILE.step(step, &install);
        for need in &mut needs {
            if let Target::Resource(resource) = &mut need.permission.target
                && resource.group == DEFAULT_API_GROUP
            {
                resource.group.replace_range(.., &self.inventory.api_group);
            }
        }
        needs
    }

    pub fn permissions(&self, evaluator: &Evaluator, subject: &Subject) -> Permissions {
        let certain = self.release.version.is_none().then(|| {
            let release = Release { version: Some(OLDEST_LIKELY), ..self.release };
            Self { release, ..*self }.needs()
        });
        let is_certain = |permission: &Permission| {
            certain.as_ref().is_none_or(|all| all.iter().any(|need| need.permission == *permission))
        };
        let mut permissions = Permissions::default();
        for need in self.needs() {
            match evaluator.verdict(subject, &need.permission) {
                AccessDecision::Allowed => {}
                AccessDecision::Unknown(reason) => drop(permissions.doubts.insert(reason)),
                _ if is_certain(&need.permission) => permissions.missing.push(need),
                _ => drop(permissions.doubts.insert(format!(
                    "it may not {}, which only newer versions need",
                    need.permission
                ))),
            }
        }
        permissions
    }
}

impl Permissions {
    pub fn are_sufficient(&self) -> Option<bool> {
        (!self.missing.is_empty() || self.doubts.is_empty()).then_some(self.missing.is_empty())
    }

    /// The missing permissions that stop a step, and do not just slow it.
    pub fn blocking(&self) -> impl Iterator<Item = &Need> {
        self.missing.iter().filter(|need| !lacks_only_watch(need, &self.missing))
    }

    pub fn lack(&self, step: &str) -> bool {
        self.missing.iter().any(|need| need.purpose.is_in(step))
    }
}

/// Whether it is a `watch` whose `list` is not missing too. An informer then lists again and again,
/// and works.
pub fn lacks_only_watch(need: &Need, missing: &[Need]) -> bool {
    let Permission { verb, target, .. } = &need.permission;
    let is_list =
        |other: &Need| other.permission.verb == "list" && other.permission.target == *target;
    verb == "watch" && !missing.iter().any(is_list)
}

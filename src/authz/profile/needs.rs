//! What a component needs, as data.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::setting::Setting;
use super::settings::{Conditions, POD_NAMESPACE, Settings, references};
use super::version::Version;
use crate::authz::permission::Permission;
use crate::authz::rule::PolicyRule;

/// The permissions that one component needs, and how to recognise the component.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub name: String,
    pub description: String,
    /// The component version that the profile was checked against.
    pub version: Option<Version>,
    pub source: Option<String>,
    /// Where the component usually runs.
    pub namespace: Option<String>,
    /// The oldest version of the component that the profile describes.
    pub since: Option<Version>,
    /// How the path of the component's image ends.
    pub images: Vec<String>,
    /// What tells the component from other programs in the same image.
    pub conditions: Conditions,
    pub settings: BTreeMap<String, Setting>,
    pub watches: Vec<Watch>,
    pub entries: Vec<Entry>,
}

/// Namespaces to which settings confine the component.
#[derive(Clone, Debug)]
pub struct Watch {
    pub namespace: String,
    pub conditions: Conditions,
}

/// One item of a profile's `needs`.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub rule: PolicyRule,
    pub scope: Scope,
    pub purpose: Arc<Purpose>,
    pub since: Option<Version>,
    pub before: Option<Version>,
    pub conditions: Conditions,
    /// Takes the place of the scope, where the settings that it refers to have a value.
    pub namespace: Option<String>,
    /// A setting that, where it is set, lists the resources that are needed.
    pub listed_in: Option<String>,
    /// Configuration that is never read, and decides whether the entry is needed.
    pub depends_on: Option<String>,
}

/// Why permissions are needed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Purpose {
    /// A key by which needs are picked. `management` also picks `management/scale`.
    pub step: String,
    /// What follows from lacking them: "cannot record replicas, so never scales down".
    pub consequence: String,
    pub optional: bool,
    /// Needed by another of the component's identities, so only checked when its step is named.
    pub separate: bool,
    /// The need comes from a manifest's Role, and not from a ClusterRole.
    pub in_role: bool,
    /// What could not be seen, and decides whether they are needed.
    pub depends_on: Option<String>,
}

/// In which namespaces a need applies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Cluster,
    /// The namespaces that the component acts on.
    Target,
    /// The namespace that it runs in.
    Own,
    /// Cluster-wide, unless its caches are confined to some namespaces.
    Watched,
    Namespace(String),
}

/// How a component is installed. The default is the newest version, acting cluster-wide.
#[derive(Clone, Debug, Default)]
pub struct Install {
    /// Where the component acts; empty for cluster-wide.
    pub targets: Vec<String>,
    /// Where the component runs; the profile's `namespace` if absent.
    pub own: Option<String>,
    /// Where its caches list and watch; empty for cluster-wide.
    pub watched: Vec<String>,
    pub version: Option<Version>,
    /// The settings of the component's pod. Without them no condition is tested, and `optional`
    /// alone decides.
    pub settings: Option<Settings>,
    /// Only its image identifies the component, so a need that depends on the unseen is uncertain.
    pub discovered: bool,
}

/// A permission, and why it is needed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub permission: Permission,
    pub purpose: Arc<Purpose>,
}

impl Profile {
    /// The needs of one step, optional ones included.
    pub fn step(&self, step: &str, install: &Install) -> Vec<Need> {
        self.needs(install, |purpose| purpose.is_in(step))
    }

    /// The needs whose purpose is `wanted`, in the profile's order.
    pub fn needs(&self, install: &Install, wanted: impl Fn(&Purpose) -> bool) -> Vec<Need> {
        let defaults = Settings::defaults(&self.settings);
        let settings = install.settings.as_ref().unwrap_or(&defaults);
        let mut needs = Vec::new();
        for entry in self.entries.iter().filter(|entry| entry.applies_to(install.version)) {
            let purpose = self.purpose(entry, install);
            if !wanted(&purpose) {
                continue;
            }
            let permissions = entry.rule(settings).permissions();
            for namespace in self.namespaces(entry, install, settings) {
                needs.extend(permissions.iter().map(|permission| Need {
                    permission: permission.clone().with_namespace(namespace.as_deref()),
                    purpose: Arc::clone(&purpose),
                }));
            }
        }
        needs
    }

    /// Whether any need differs between versions.
    pub fn varies_by_version(&self) -> bool {
        self.entries.iter().any(|entry| entry.since.or(entry.before).is_some())
    }

    /// The entry's purpose, as the pod's settings switch it on or off.
    fn purpose(&self, entry: &Entry, install: &Install) -> Arc<Purpose> {
        let Some(settings) = &install.settings else { return Arc::clone(&entry.purpose) };
        let is_listed =
            entry.listed_in.as_ref().is_some_and(|name| !settings.values(name).is_empty());
        let is_switched_on = is_listed || !entry.conditions.when.is_empty();
        let undecided = settings.hidden(entry.conditions.names().chain(entry.listed_in.as_deref()));
        let is_off = undecided.is_none() && !settings.meet(&entry.conditions);

        let mut depends_on = undecided.or_else(|| settings.hidden(entry.references()));
        let is_confinable =
            matches!(entry.scope, Scope::Watched | Scope::Target) && install.watched.is_empty();
        if depends_on.is_none() && is_confinable {
            depends_on = settings.hidden(self.watches.iter().flat_map(Watch::settings));
        }
        if depends_on.is_none() && install.discovered {
            depends_on = entry.unseen_condition(install.version);
        }
        Arc::new(Purpose {
            optional: is_off || (entry.purpose.optional && !is_switched_on),
            depends_on,
            ..(*entry.purpose).clone()
        })
    }

    /// The namespaces in which the entry is needed. `None` is the cluster scope.
    fn namespaces(
        &self,
        entry: &Entry,
        install: &Install,
        settings: &Settings,
    ) -> Vec<Option<String>> {
        // What the user says wins over the pod's settings.
        let is_overridden = match entry.scope {
            Scope::Own => install.own.as_ref() != settings.values(POD_NAMESPACE).first(),
            Scope::Watched => !install.watched.is_empty(),
            Scope::Target => !install.targets.is_empty(),
            Scope::Cluster | Scope::Namespace(_) => false,
        };
        let mut named = Vec::new();
        if install.settings.is_some()
            && !is_overridden
            && let Some(configured) = &entry.namespace
        {
            named = settings.expand(configured);
        }
        if named.is_empty() {
            named = match &entry.scope {
                Scope::Cluster => Vec::new(),
                Scope::Target if is_overridden => install.targets.clone(),
                Scope::Watched if is_overridden => install.watched.clone(),
                Scope::Target | Scope::Watched => self.confined_to(install),
                Scope::Own => match install.own.as_ref().or(self.namespace.as_ref()) {
                    Some(own) => vec![own.clone()],
                    None => install.targets.clone(),
                },
                Scope::Namespace(text) => settings.expand(text),
            };
        }
        if named.is_empty() { vec![None] } else { named.into_iter().map(Some).collect() }
    }

    /// The namespaces to which the pod's settings confine the component. Empty if they do not.
    fn confined_to(&self, install: &Install) -> Vec<String> {
        let Some(settings) = &install.settings else { return Vec::new() };
        let watches = self.watches.iter().filter(|watch| settings.meet(&watch.conditions));
        watches.flat_map(|watch| settings.expand(&watch.namespace)).collect()
    }
}

impl Watch {
    /// The names of the settings that the watch depends on.
    pub(super) fn settings(&self) -> impl Iterator<Item = &str> {
        self.conditions.names().chain(references(&self.namespace))
    }
}

impl Entry {
    /// What decides whether the entry is needed, and cannot be read from a pod of this version.
    fn unseen_condition(&self, version: Option<Version>) -> Option<String> {
        if self.depends_on.is_some() || version.is_some() {
            return self.depends_on.clone();
        }
        let since = self.since?;
        Some(format!("whether it is {since} or newer, which its image does not tell"))
    }

    /// Whether this version of the component has the need. `None` stands for the newest.
    fn applies_to(&self, version: Option<Version>) -> bool {
        match version {
            None => self.before.is_none(),
            Some(version) => {
                self.since.is_none_or(|since| version >= since)
                    && self.before.is_none_or(|before| version < before)
            }
        }
    }

    /// The settings that its names and its namespace refer to.
    pub(super) fn references(&self) -> impl Iterator<Item = &str> {
        let fixed = match &self.scope {
            Scope::Namespace(text) => Some(text),
            _ => None,
        };
        let texts = self.rule.resource_names.iter().chain(&self.namespace).chain(fixed);
        texts.flat_map(|text| references(text))
    }

    /// The entry's rule, with the names and resources that the settings give.
    fn rule(&self, settings: &Settings) -> PolicyRule {
        let mut rule = self.rule.clone();
        // A name that is not known leaves a need for any object.
        rule.resource_names =
            self.rule.resource_names.iter().flat_map(|name| settings.expand(name)).collect();
        let listed = self.listed_in.as_ref().map(|name| settings.values(name)).unwrap_or_default();
        rule.resources.retain(|resource| listed.is_empty() || listed.contains(resource));
        rule
    }
}

impl Purpose {
    /// Whether its step is `step` or lies under it.
    pub fn is_in(&self, step: &str) -> bool {
        self.step.strip_prefix(step).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

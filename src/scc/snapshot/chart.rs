//! The SCCs, roles and bindings that come with the workloads in the files, as in a Helm chart.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde_json::Value;

use super::default_sccs::cluster_role_name;
use super::hook::{HOOK_EVENTS, Hook};
use super::platform::use_permission;
use super::workload::{Account, Workload};
use crate::authz::{PolicyRule, Subject};
use crate::k8s::{Kind, ListOptions, Meta, ObjectRef, Str, decode};
use crate::manifest::{InputError, Manifests};

const KINDS: [Kind; 5] =
    [Kind::SCC, Kind::CLUSTER_ROLE, Kind::ROLE, Kind::CLUSTER_ROLE_BINDING, Kind::ROLE_BINDING];

/// The name of an [`Account`] that stands for all service accounts of its namespace.
const ALL_ACCOUNTS: &str = "";

/// The SCCs, roles and bindings in the files. They are read only if the files have a hook or a
/// workload that names no namespace, since nothing else depends on where a grant comes from.
#[derive(Debug, Default)]
pub(crate) struct Chart {
    objects: Vec<ChartObject>,
    /// The indexes of the hooks that a first install does not leave in place.
    absent_after_install: Vec<usize>,
    /// For the account of a workload that names no namespace, the namespace that a grant gives it.
    pub implied_namespaces: BTreeMap<Account, Str>,
}

/// An SCC, a role or a binding in the files.
#[derive(Debug)]
pub(crate) struct ChartObject {
    pub kind: Kind,
    fields: Fields,
    json: Value,
}

/// The fields that say who may use what, of any of the five kinds.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields {
    metadata: Meta,
    users: Vec<Str>,
    groups: Vec<Str>,
    rules: Vec<PolicyRule>,
    role_ref: Reference,
    subjects: Vec<Reference>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: Str,
    name: Str,
    namespace: Str,
}

impl Chart {
    pub(crate) fn read(files: &Manifests, workloads: &[Workload]) -> Result<Self, InputError> {
        let mut chart = Self::default();
        let is_needed = workloads
            .iter()
            .any(|workload| workload.lacks_namespace() || workload.blocking_hook().is_some());
        if !is_needed && !mentions_hooks(files)? {
            return Ok(chart);
        }
        for kind in KINDS {
            files.each(&kind, &ListOptions::all(), &mut |json| {
                let object =
                    ChartObject { kind: kind.clone(), fields: decode(json)?, json: decode(json)? };
                chart.objects.push(object);
                Ok(())
            })?;
        }
        chart.absent_after_install = chart.indexes_absent_for(None);
        chart.implied_namespaces = chart.find_implied_namespaces(workloads);
        Ok(chart)
    }

    /// `helm template` leaves out a workload's namespace, but a grant has to spell it out. So a
    /// grant to the same account name shows which namespace the workload is meant for.
    fn find_implied_namespaces(&self, workloads: &[Workload]) -> BTreeMap<Account, Str> {
        let (without_namespace, with_namespace): (Vec<_>, Vec<_>) =
            workloads.iter().partition(|workload| workload.lacks_namespace());
        // A grant that already has its workload says nothing about another workload.
        let accounts_in_use: FxHashSet<Account> =
            with_namespace.into_iter().map(Workload::account).collect();
        let granted_namespaces = self.granted_namespaces_by_account_name();

        let mut implied = BTreeMap::new();
        for account in without_namespace.into_iter().map(Workload::account) {
            let is_free = |namespace: &&Str| {
                **namespace != account.namespace
                    && !accounts_in_use.contains(&account.in_namespace(namespace))
            };
            let namespace = [account.name.as_str(), ALL_ACCOUNTS]
                .into_iter()
                .filter_map(|name| granted_namespaces.get(name))
                .flatten()
                .find(is_free);
            if let Some(namespace) = namespace {
                implied.insert(account, namespace.clone());
            }
        }
        implied
    }

    /// The namespaces in which new objects grant an SCC to each name of a service account.
    fn granted_namespaces_by_account_name(&self) -> FxHashMap<Str, BTreeSet<Str>> {
        let mut namespaces: FxHashMap<Str, BTreeSet<Str>> = FxHashMap::default();
        for object in &self.objects {
            if object.is_new() && self.may_grant_sccs(object) {
                for Account { namespace, name } in object.granted_accounts() {
                    namespaces.entry(name).or_default().insert(namespace);
                }
            }
        }
        namespaces
    }

    /// The role that a binding refers to, if that is in the files.
    fn role_of(&self, binding: &ChartObject) -> Option<&ChartObject> {
        let role_ref = &binding.fields.role_ref;
        self.objects.iter().find(|role| {
            let is_in_reach = role.kind == Kind::CLUSTER_ROLE
                || role.metadata().namespace == binding.metadata().namespace;
            role.kind.name == role_ref.kind && role.metadata().name == role_ref.name && is_in_reach
        })
    }

    /// Whether an object is an SCC, or a binding to a role that allows the use of some SCC.
    fn may_grant_sccs(&self, object: &ChartObject) -> bool {
        let is_about_sccs =
            |rule: &PolicyRule| rule.has_verb("use") && rule.has_group(&Kind::SCC.group);
        object.kind == Kind::SCC
            || object.fields.role_ref.name.starts_with(&cluster_role_name(""))
            || self.role_of(object).is_some_and(|role| role.fields.rules.iter().any(is_about_sccs))
    }

    /// The indexes of the objects that do not exist when the workload needs its pods.
    pub(crate) fn absent_for(&self, workload: &Workload) -> Vec<usize> {
        match workload.blocking_hook() {
            Some(hook) => self.indexes_absent_for(Some(hook)),
            None => self.absent_after_install.clone(),
        }
    }

    fn indexes_absent_for(&self, hook: Option<Hook<'_>>) -> Vec<usize> {
        (0..self.objects.len()).filter(|&index| self.objects[index].is_absent_for(hook)).collect()
    }

    /// The chart's objects as input files, less those at these indexes.
    pub(crate) fn without(&self, indexes: &[usize]) -> Manifests {
        let kept = self.objects.iter().enumerate().filter(|(index, _)| !indexes.contains(index));
        Manifests::from_objects(kept.map(|(_, object)| object.json.clone()))
    }

    /// The chart's objects that an account needs in order to use an SCC: the SCC itself, and the
    /// roles and bindings that grant it.
    pub(crate) fn objects_granting(&self, scc: &str, account: &Account) -> Vec<&ChartObject> {
        let mut subjects = vec![account.subject()];
        if let Some(namespace) = self.implied_namespaces.get(account) {
            subjects.push(account.in_namespace(namespace).subject());
        }
        let permission = use_permission(scc, &account.namespace);
        let is_the_scc =
            |object: &&ChartObject| object.kind == Kind::SCC && object.metadata().name == scc;

        let mut granting = Vec::new();
        granting.extend(self.objects.iter().find(is_the_scc));
        for binding in &self.objects {
            if !subjects.iter().any(|subject| binding.binds(subject)) {
                continue;
            }
            let role = self.role_of(binding);
            let role_name = binding.fields.role_ref.name.as_str();
            let grants_scc = match role {
                Some(role) => role.fields.rules.iter().any(|rule| rule.matches(&permission)),
                None => role_name == cluster_role_name(scc) || role_name == "cluster-admin",
            };
            if grants_scc {
                granting.extend(role);
                granting.push(binding);
            }
        }
        granting
    }
}

/// Whether some SCC, role or binding of the files may be a hook. No object is decoded for this.
fn mentions_hooks(files: &Manifests) -> Result<bool, InputError> {
    let mut is_mentioned = false;
    for kind in KINDS {
        files.each(&kind, &ListOptions::all(), &mut |json| {
            is_mentioned |= memchr::memmem::find(json, HOOK_EVENTS.as_bytes()).is_some();
            Ok(())
        })?;
    }
    Ok(is_mentioned)
}

impl ChartObject {
    pub(crate) fn metadata(&self) -> &Meta {
        &self.fields.metadata
    }

    pub(crate) fn object_ref(&self) -> ObjectRef {
        ObjectRef::of(&self.kind, &self.metadata().namespace, &self.metadata().name)
    }

    /// Whether the object is yet to be created. One with a UID is from a dump, and exists already.
    fn is_new(&self) -> bool {
        self.metadata().uid.is_empty()
    }

    pub(crate) fn hook(&self) -> Option<Hook<'_>> {
        Hook::from_metadata(self.metadata())
    }

    /// Whether this object is missing when Helm runs the workload that is `hook`, or with `None`,
    /// when an ordinary workload of the installed release makes a pod.
    pub(crate) fn is_absent_for(&self, hook: Option<Hook<'_>>) -> bool {
        // Helm installs RBAC objects before pods, and kinds that it does not know after them.
        let has_earlier_kind = self.kind != Kind::SCC;
        let is_present = match (hook, self.hook()) {
            (None, None) => true,
            (None, Some(this)) => this.stays_after_install(),
            (Some(hook), None) => hook.finds_ordinary_objects(),
            (Some(hook), Some(this)) => hook.finds_hook(this, has_earlier_kind),
        };
        self.is_new() && !is_present
    }

    /// The names of the users and groups that an SCC lists, or that a binding binds.
    fn grantees(&self) -> Vec<String> {
        let Fields { metadata, users, groups, subjects, .. } = &self.fields;
        let mut grantees: Vec<String> = users.iter().chain(groups).map(Str::to_string).collect();
        for Reference { kind, name, namespace } in subjects {
            if kind == "ServiceAccount" {
                let namespace = if namespace.is_empty() { &metadata.namespace } else { namespace };
                grantees.push(Subject::service_account(namespace, name).user);
            } else {
                grantees.push(name.to_string());
            }
        }
        grantees
    }

    /// The service accounts among the grantees. A namespace's group is named [`ALL_ACCOUNTS`].
    fn granted_accounts(&self) -> Vec<Account> {
        let mut accounts = Vec::new();
        for grantee in self.grantees() {
            if let Some(namespace) = grantee.strip_prefix("system:serviceaccounts:") {
                accounts.push(Account { namespace: namespace.into(), name: ALL_ACCOUNTS.into() });
            } else if let Some((namespace, name)) = Subject::user(&grantee).as_service_account() {
                accounts.push(Account { namespace: namespace.into(), name: name.into() });
            }
        }
        accounts
    }

    /// Whether the object is a binding that names the subject or one of its groups.
    fn binds(&self, subject: &Subject) -> bool {
        let is_subject = |grantee: &String| {
            *grantee == subject.user || subject.groups.contains(grantee.as_str())
        };
        self.kind != Kind::SCC && self.grantees().iter().any(is_subject)
    }
}

//! The SCCs, roles and bindings that come with the workloads in the files.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;
use serde_json::Value;

use crate::authz::{PolicyRule, Subject};
use crate::k8s::{Kind, ListOptions, Meta, ObjectRef, Str, decode};
use crate::manifest::{InputError, Manifests};
use crate::scc::snapshot::default_sccs as bootstrap;
use crate::scc::snapshot::hook::Hook;
use crate::scc::snapshot::platform::{Account, permission};
use crate::scc::snapshot::workload::{Origin, Workload};

const KINDS: [Kind; 5] =
    [Kind::SCC, Kind::CLUSTER_ROLE, Kind::ROLE, Kind::CLUSTER_ROLE_BINDING, Kind::ROLE_BINDING];

/// Empty unless some workload is a hook or names no namespace.
#[derive(Debug, Default)]
pub struct Chart {
    pub objects: Vec<AccessObject>,
    /// For the account of a workload that names no namespace, the one in which a grant names it.
    pub implied_namespaces: BTreeMap<Account, Str>,
}

/// An SCC, a role or a binding.
#[derive(Debug)]
pub struct AccessObject {
    pub kind: Kind,
    pub fields: Fields,
    json: Value,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fields {
    pub metadata: Meta,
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

/// The hook, if Helm waits for this workload's pods before it installs anything ordinary.
pub fn awaited_hook(workload: &Workload) -> Option<Hook<'_>> {
    workload
        .hook()
        .filter(|hook| hook.is_pre_install() && [Kind::JOB, Kind::POD].contains(&workload.kind))
}

impl Chart {
    pub fn read(files: &Manifests, workloads: &[Workload]) -> Result<Self, InputError> {
        let mut chart = Self::default();
        let is_needed =
            |it: &Workload| it.origin == Origin::FileWithoutNamespace || awaited_hook(it).is_some();
        if !workloads.iter().any(is_needed) {
            return Ok(chart);
        }
        for kind in KINDS {
            files.each(&kind, &ListOptions::all(), &mut |json| {
                chart.objects.push(AccessObject {
                    kind: kind.clone(),
                    fields: decode(json)?,
                    json: decode(json)?,
                });
                Ok(())
            })?;
        }
        chart.implied_namespaces = chart.imply_namespaces(workloads);
        Ok(chart)
    }

    fn imply_namespaces(&self, workloads: &[Workload]) -> BTreeMap<Account, Str> {
        let (placeless, placed): (Vec<_>, Vec<_>) =
            workloads.iter().partition(|it| it.origin == Origin::FileWithoutNamespace);
        // A grant that has its workload says nothing of another one.
        let taken: FxHashSet<Account> = placed.iter().map(|it| it.account()).collect();
        // By the name of an account, or under "" for all accounts of a namespace.
        let mut named: FxHashMap<Str, BTreeSet<Str>> = FxHashMap::default();
        for object in self.objects.iter().filter(|it| it.is_new() && self.may_grant_sccs(it)) {
            for (namespace, name) in object.accounts() {
                named.entry(name).or_default().insert(namespace);
            }
        }
        let implied = placeless.into_iter().map(Workload::account).filter_map(|account| {
            let mut namespaces =
                [&*account.1, ""].into_iter().filter_map(|name| named.get(name)).flatten();
            let is_free = |it: &&Str| {
                **it != account.0 && !taken.contains(&((*it).clone(), account.1.clone()))
            };
            let namespace = namespaces.find(is_free)?.clone();
            Some((account.clone(), namespace))
        });
        implied.collect()
    }

    fn role_of(&self, binding: &AccessObject) -> Option<&AccessObject> {
        let Fields { metadata, role_ref, .. } = &binding.fields;
        self.objects.iter().find(|role| {
            let own = &role.fields.metadata;
            role.kind.name == role_ref.kind
                && own.name == role_ref.name
                && (role.kind == Kind::CLUSTER_ROLE || own.namespace == metadata.namespace)
        })
    }

    fn may_grant_sccs(&self, object: &AccessObject) -> bool {
        let is_about_sccs =
            |rule: &PolicyRule| rule.has_verb("use") && rule.has_group(&Kind::SCC.group);
        object.kind == Kind::SCC
            || object.fields.role_ref.name.starts_with(&bootstrap::role_name(""))
            || self.role_of(object).is_some_and(|role| role.fields.rules.iter().any(is_about_sccs))
    }

    /// The positions of the objects that a first install creates after this hook.
    pub fn later_than(&self, hook: Hook<'_>) -> Vec<usize> {
        let positions = 0..self.objects.len();
        positions.filter(|&position| self.objects[position].is_later_than(hook)).collect()
    }

    pub fn without(&self, positions: &[usize]) -> Manifests {
        let kept =
            self.objects.iter().enumerate().filter(|(position, _)| !positions.contains(position));
        Manifests::from_objects(kept.map(|(_, object)| object.json.clone()))
    }

    /// The SCC itself, and the bindings and roles by which the account may use it.
    pub fn granting(&self, scc: &str, account: &Account) -> Vec<&AccessObject> {
        let namespaces = [Some(&account.0), self.implied_namespaces.get(account)];
        let subjects: Vec<_> = namespaces
            .into_iter()
            .flatten()
            .map(|it| Subject::service_account(it, &account.1))
            .collect();
        let mut found = Vec::from_iter(
            self.objects.iter().find(|it| it.kind == Kind::SCC && it.fields.metadata.name == scc),
        );
        for binding in
            self.objects.iter().filter(|it| subjects.iter().any(|subject| it.binds(subject)))
        {
            let role = self.role_of(binding);
            let grants = match role {
                Some(role) => {
                    role.fields.rules.iter().any(|it| it.matches(&permission(scc, &account.0)))
                }
                None => [&bootstrap::role_name(scc), "cluster-admin"]
                    .contains(&&*binding.fields.role_ref.name),
            };
            if grants {
                found.extend(role.into_iter().chain([binding]));
            }
        }
        found
    }
}

impl AccessObject {
    pub fn object_ref(&self) -> ObjectRef {
        ObjectRef::of(&self.kind, &self.fields.metadata.namespace, &self.fields.metadata.name)
    }

    /// One with a UID is from a dump, and exists already.
    fn is_new(&self) -> bool {
        self.fields.metadata.uid.is_empty()
    }

    /// Helm installs RBAC objects before pods, and kinds that it does not know after them.
    pub fn is_later_than(&self, hook: Hook<'_>) -> bool {
        self.is_new()
            && !Hook::of(&self.fields.metadata)
                .is_some_and(|own| own.precedes(hook, self.kind != Kind::SCC))
    }

    /// The users and groups of an SCC or a binding.
    fn grantees(&self) -> impl Iterator<Item = String> {
        let Fields { metadata, users, groups, subjects, .. } = &self.fields;
        let bound = subjects.iter().map(|Reference { kind, name, namespace }| match &**kind {
            "ServiceAccount" if namespace.is_empty() => {
                Subject::service_account(&metadata.namespace, name).user
            }
            "ServiceAccount" => Subject::service_account(namespace, name).user,
            _ => name.to_string(),
        });
        users.iter().chain(groups).map(Str::to_string).chain(bound)
    }

    /// The name is empty for all accounts of a namespace.
    fn accounts(&self) -> impl Iterator<Item = Account> {
        self.grantees().filter_map(|grantee| {
            match grantee.strip_prefix("system:serviceaccounts:") {
                Some(namespace) => Some((namespace.into(), Str::default())),
                None => {
                    Subject::user(&grantee).as_service_account().map(|(a, b)| (a.into(), b.into()))
                }
            }
        })
    }

    fn binds(&self, subject: &Subject) -> bool {
        self.kind != Kind::SCC
            && self.grantees().any(|it| it == subject.user || subject.groups.contains(it.as_str()))
    }
}

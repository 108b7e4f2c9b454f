//! The SCCs of one version of OpenShift, and which service account may use which.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::constraint::{Scc, sort_by_rank};
use super::default_sccs::{
    cluster_role_name, default_sccs, is_bound_to_everyone, ships_cluster_role,
};
use super::workload::Account;
use crate::authz::{AccessDecision, Evaluator, Permission, Reviewer, RoleId, Subject, scc_role};
use crate::cluster::{ApiError, Client, Source};
use crate::concurrent::try_join_all;
use crate::k8s::{Kind, Str};
use crate::scc::defect::Defect;
use crate::scc::openshift_version::OpenShiftVersion;

/// One version of OpenShift, with its SCCs and each service account's access to them.
#[derive(Debug)]
pub(crate) struct Platform {
    pub version: OpenShiftVersion,
    /// In the order in which admission tries them.
    pub sccs: Vec<Scc>,
    pub broken_sccs: Vec<BrokenScc>,
    /// For each account, its access to each of `sccs`.
    access: FxHashMap<Account, Vec<Access>>,
    /// The SCCs that were not read, but come from the built-in table.
    assumed_sccs: FxHashSet<Str>,
    /// The version's default SCCs, and whether each has a ClusterRole that grants it.
    has_role_by_default_scc: FxHashMap<Str, bool>,
    /// Why some access is unknown.
    pub unknown_access_reasons: BTreeSet<String>,
    /// The chart's SCCs that no account of a workload may use.
    pub unused_chart_sccs: BTreeSet<Str>,
    /// The chart's SCCs that every service account may use.
    pub chart_sccs_granted_to_all: Vec<Str>,
}

/// An SCC with a defect, which makes admission fail every pod that is not pinned to another SCC.
#[derive(Clone, Debug)]
pub(crate) struct BrokenScc {
    pub name: Str,
    pub defect: Defect,
}

/// Whether a service account may use an SCC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Granted,
    Denied,
    Unknown,
}

/// Where a platform's SCCs come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SccSource {
    /// The SCCs that were read are all there are.
    ClusterOnly,
    /// The version's default SCCs are added, unless one of the same name was read.
    WithDefaults,
}

/// The RBAC permission to use an SCC for the pods of a namespace.
pub(crate) fn use_permission(scc: &str, namespace: &str) -> Permission {
    Permission::new("use", &Kind::SCC.group, &Kind::SCC.plural).within(namespace).named(scc)
}

impl Platform {
    /// A platform on which no one may use any SCC yet.
    pub(crate) fn new(
        version: OpenShiftVersion,
        source: SccSource,
        read_sccs: &[Scc],
        broken_sccs: &[BrokenScc],
    ) -> Self {
        let mut sccs = read_sccs.to_vec();
        let mut assumed_sccs = FxHashSet::default();
        let mut has_role_by_default_scc = FxHashMap::default();
        for scc in default_sccs(version) {
            has_role_by_default_scc
                .insert(scc.name.clone(), ships_cluster_role(version, &scc.name));
            let was_read = read_sccs.iter().any(|read| read.name == scc.name);
            if source == SccSource::WithDefaults && !was_read {
                assumed_sccs.insert(scc.name.clone());
                sccs.push(scc);
            }
        }
        sort_by_rank(&mut sccs);
        Self {
            version,
            sccs,
            broken_sccs: broken_sccs.to_vec(),
            access: FxHashMap::default(),
            assumed_sccs,
            has_role_by_default_scc,
            unknown_access_reasons: BTreeSet::new(),
            unused_chart_sccs: BTreeSet::new(),
            chart_sccs_granted_to_all: Vec::new(),
        }
    }

    pub(crate) fn scc(&self, name: &str) -> Option<&Scc> {
        self.sccs.iter().find(|scc| scc.name == name)
    }

    /// Each SCC, in the order of admission, with an account's access to it.
    pub(crate) fn access(
        &self,
        account: &Account,
    ) -> impl Iterator<Item = (&Scc, Access)> + use<'_> {
        let access = self.access.get(account).map_or(&[][..], Vec::as_slice);
        self.sccs.iter().zip(access.iter().copied())
    }

    pub(crate) fn default_sccs(&self) -> impl Iterator<Item = &Scc> {
        self.sccs.iter().filter(|scc| self.has_role_by_default_scc.contains_key(&scc.name))
    }

    pub(crate) fn chart_sccs(&self) -> impl Iterator<Item = &Scc> {
        self.sccs.iter().filter(|scc| scc.is_from_chart)
    }

    /// Whether an SCC is a default one whose ClusterRole is there to be bound.
    pub(crate) fn has_cluster_role(&self, scc: &str) -> bool {
        self.has_role_by_default_scc.get(scc) == Some(&true)
    }

    /// Lets every account use the named SCCs and no others, as `--scc` asks.
    pub(crate) fn grant_exactly(&mut self, names: &[Str], accounts: &BTreeSet<Account>) {
        let access: Vec<Access> = self
            .sccs
            .iter()
            .map(|scc| if names.contains(&scc.name) { Access::Granted } else { Access::Denied })
            .collect();
        self.access = accounts.iter().map(|account| (account.clone(), access.clone())).collect();
    }

    /// Works out each account's access from the SCCs' own lists of users and groups, and from RBAC.
    /// An account also gets what it would have in its implied namespace.
    pub(crate) async fn read_access(
        &mut self,
        source: &Source,
        mut evaluator: Evaluator,
        accounts: &BTreeSet<Account>,
        implied_namespaces: &BTreeMap<Account, Str>,
    ) -> Result<(), ApiError> {
        self.assume_cluster_roles(source, &mut evaluator);
        let all_decisions = self.rbac_decisions(source, &evaluator, accounts).await?;
        let is_offline = source.server.is_none();

        for (account, decisions) in accounts.iter().zip(all_decisions) {
            let subject = account.subject();
            let implied_namespace = implied_namespaces.get(account);
            let mut access = Vec::new();
            for (scc, decision) in self.sccs.iter().zip(decisions) {
                let is_granted_in_implied = implied_namespace.is_some_and(|namespace| {
                    let moved = account.in_namespace(namespace).subject();
                    may_use(&evaluator, &moved, scc, namespace)
                        || may_use(&evaluator, &moved, scc, &account.namespace)
                });
                // A new cluster's binding for everyone counts unless the real bindings were seen.
                let is_granted_by_default = is_bound_to_everyone(&scc.name)
                    && (is_offline
                        || self.assumed_sccs.contains(&scc.name)
                        || decision.known().is_none());
                if lists_subject(scc, &subject) || is_granted_in_implied || is_granted_by_default {
                    access.push(Access::Granted);
                    continue;
                }
                access.push(match decision {
                    AccessDecision::Allowed => Access::Granted,
                    // Offline, the input counts as complete.
                    AccessDecision::Unknown(reason) if !is_offline => {
                        self.unknown_access_reasons.insert(reason);
                        Access::Unknown
                    }
                    _ => Access::Denied,
                });
            }
            self.access.insert(account.clone(), access);
        }
        self.classify_chart_sccs(&evaluator);
        Ok(())
    }

    /// For each account, whether RBAC lets it use each SCC. The server is asked whatever the roles
    /// and bindings that were read leave open.
    async fn rbac_decisions(
        &self,
        source: &Source,
        evaluator: &Evaluator,
        accounts: &BTreeSet<Account>,
    ) -> Result<Vec<Vec<AccessDecision>>, ApiError> {
        let mut permissions_by_namespace: FxHashMap<&Str, Vec<Permission>> = FxHashMap::default();
        let mut all_decisions = Vec::new();
        for account in accounts {
            let namespace = &account.namespace;
            let permissions = permissions_by_namespace.entry(namespace).or_insert_with(|| {
                self.sccs.iter().map(|scc| use_permission(&scc.name, namespace)).collect()
            });
            all_decisions.push(evaluator.verdicts(&account.subject(), permissions));
        }
        if let Some(server) = &source.server {
            let reviews = accounts.iter().zip(&mut all_decisions).map(|(account, decisions)| {
                let permissions = &permissions_by_namespace[&account.namespace];
                review_unknown_decisions(server, account, permissions, decisions)
            });
            try_join_all(reviews).await?;
        }
        Ok(all_decisions)
    }

    /// Notes which of the chart's SCCs no account may use, and which every account may use.
    fn classify_chart_sccs(&mut self, evaluator: &Evaluator) {
        // No namespace or account can have this name, so only a grant to everyone reaches it.
        let anyone = Subject::service_account("*", "*");
        for (index, scc) in self.sccs.iter().enumerate() {
            if !scc.is_from_chart {
                continue;
            }
            if self.access.values().all(|access| access[index] == Access::Denied) {
                self.unused_chart_sccs.insert(scc.name.clone());
            }
            if may_use(evaluator, &anyone, scc, "*") {
                self.chart_sccs_granted_to_all.push(scc.name.clone());
            }
        }
    }

    /// Adds to the evaluator the ClusterRole of each SCC, where the real one cannot have been read.
    /// Where it can, notes whether it exists and still grants the SCC.
    fn assume_cluster_roles(&mut self, source: &Source, evaluator: &mut Evaluator) {
        let mut assumed_roles: Vec<Value> = Vec::new();
        for Scc { name, .. } in &self.sccs {
            let role = RoleId { namespace: None, name: cluster_role_name(name).into() };
            let is_assumed = match source.server {
                None => !source.is_from_file(&Kind::CLUSTER_ROLE, "", &role.name),
                Some(_) => self.assumed_sccs.contains(name) && evaluator.rules(&role).is_none(),
            };
            if is_assumed {
                // A role that the version does not ship is empty, so a binding to it grants nothing.
                assumed_roles.push(match scc_role(&role.name) {
                    Some(shipped) if self.has_cluster_role(name) => shipped,
                    _ => json!({"kind": "ClusterRole", "metadata": {"name": role.name}}),
                });
            } else if let Some(has_role) = self.has_role_by_default_scc.get_mut(name) {
                let permission = use_permission(name, "any");
                *has_role = match evaluator.rules(&role) {
                    Some(rules) => rules.iter().any(|rule| rule.matches(&permission)),
                    None => *has_role && !evaluator.lacks(&role),
                };
            }
        }
        evaluator.extend(&assumed_roles);
    }
}

/// Whether the SCC's own `users` or `groups` name the subject.
fn lists_subject(scc: &Scc, subject: &Subject) -> bool {
    scc.users.iter().any(|user| *user == subject.user)
        || scc.groups.iter().any(|group| subject.groups.contains(group.as_str()))
}

fn may_use(evaluator: &Evaluator, subject: &Subject, scc: &Scc, namespace: &str) -> bool {
    lists_subject(scc, subject) || evaluator.allows(subject, &use_permission(&scc.name, namespace))
}

/// Replaces each unknown decision with the server's answer to an access review, if it gives one.
async fn review_unknown_decisions(
    server: &Client,
    account: &Account,
    permissions: &[Permission],
    decisions: &mut [AccessDecision],
) -> Result<(), ApiError> {
    let unknown: Vec<_> = permissions
        .iter()
        .zip(decisions)
        .filter(|(_, decision)| decision.known().is_none())
        .collect();
    if unknown.is_empty() {
        return Ok(());
    }
    let subject = account.subject();
    let reviewer = Reviewer::for_subject(server, &subject).await?;
    let mut answers = reviewer.ask(unknown.iter().map(|(permission, _)| *permission)).await?;
    for (permission, decision) in unknown {
        if let Some(answer) = answers.remove(permission) {
            *decision = answer;
        }
    }
    Ok(())
}

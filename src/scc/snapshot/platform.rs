//! One release of OpenShift with its SCCs, and who may use which.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use crate::authz::{AccessDecision, Evaluator, Permission, Reviewer, RoleId, Subject, scc_role};
use crate::cluster::{ApiError, Client, Source};
use crate::k8s::{Kind, Str};
use crate::scc::openshift_version::OpenShiftVersion;
use crate::scc::snapshot::constraint::{Defect, Scc};
use crate::scc::snapshot::default_sccs as bootstrap;

/// A namespace, and the name of a service account in it.
pub type Account = (Str, Str);

#[derive(Debug)]
pub struct Platform {
    pub release: OpenShiftVersion,
    /// In the order in which admission tries them.
    pub sccs: Vec<Scc>,
    /// SCCs that keep admission from working at all.
    pub broken: Vec<(Str, Defect)>,
    /// For each account, its access to each of `sccs`.
    access: FxHashMap<Account, Vec<Access>>,
    /// Those that come from the built-in table.
    assumed: FxHashSet<Str>,
    /// The default SCCs, and whether each has its ClusterRole.
    defaults: FxHashMap<Str, bool>,
    /// Why some access is unknown.
    pub doubts: BTreeSet<String>,
    /// The chart's SCCs that no account of a workload may use.
    pub unused: BTreeSet<Str>,
    /// The chart's SCCs that every service account may use.
    pub granted_to_all: Vec<Str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Granted,
    Denied,
    Unknown,
}

/// Whether the SCCs that were read are all there are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Cluster,
    Default,
}

pub fn permission(scc: &str, namespace: &str) -> Permission {
    Permission::new("use", &Kind::SCC.group, &Kind::SCC.plural).within(namespace).named(scc)
}

impl Platform {
    /// No one may use any SCC yet. What was read replaces its default namesake.
    pub fn new(
        release: OpenShiftVersion,
        basis: Basis,
        read: &[Scc],
        broken: &[(Str, Defect)],
    ) -> Self {
        let mut sccs = bootstrap::sccs(release);
        let defaults = sccs
            .iter()
            .map(|it| (it.name.clone(), bootstrap::has_role(release, &it.name)))
            .collect();
        sccs.retain(|scc| basis == Basis::Default && !read.iter().any(|it| it.name == scc.name));
        let assumed = sccs.iter().map(|scc| scc.name.clone()).collect();
        sccs.extend_from_slice(read);
        sccs.sort_by(|a, b| a.rank().cmp(&b.rank()));
        let (access, doubts, unused, granted_to_all) = Default::default();
        Self {
            release,
            sccs,
            broken: broken.to_vec(),
            access,
            assumed,
            defaults,
            doubts,
            unused,
            granted_to_all,
        }
    }

    pub fn scc(&self, name: &str) -> Option<&Scc> {
        self.sccs.iter().find(|scc| scc.name == name)
    }

    pub fn access(&self, account: &Account) -> &[Access] {
        self.access.get(account).map_or(&[], Vec::as_slice)
    }

    pub fn default_sccs(&self) -> impl Iterator<Item = &Scc> {
        self.sccs.iter().filter(|scc| self.defaults.contains_key(&scc.name))
    }

    pub fn chart_sccs(&self) -> impl Iterator<Item = &Scc> {
        self.sccs.iter().filter(|scc| scc.is_from_chart)
    }

    /// Whether the SCC's own ClusterRole is there to be bound.
    pub fn has_role(&self, scc: &str) -> bool {
        self.defaults.get(scc) == Some(&true)
    }

    /// As `--scc` asks: every account may use these, and no other.
    pub fn grant_exactly(&mut self, names: &[Str], accounts: &BTreeSet<Account>) {
        let access =
            |scc: &Scc| if names.contains(&scc.name) { Access::Granted } else { Access::Denied };
        let access: Vec<Access> = self.sccs.iter().map(access).collect();
        self.access = accounts.iter().map(|account| (account.clone(), access.clone())).collect();
    }

    /// From the SCCs' own lists and RBAC; the server is asked what those leave open.
    pub async fn grant(
        &mut self,
        source: &Source,
        mut evaluator: Evaluator,
        accounts: &BTreeSet<Account>,
        implied_namespaces: &BTreeMap<Account, Str>,
    ) -> Result<(), ApiError> {
        self.assume_roles(source, &mut evaluator);
        let mut wanted: FxHashMap<&Str, Vec<Permission>> = FxHashMap::default();
        let mut all = Vec::new();
        for (namespace, name) in accounts {
            let wanted = (wanted.entry(namespace)).or_insert_with(|| {
                self.sccs.iter().map(|scc| permission(&scc.name, namespace)).collect()
            });
            let subject = Subject::service_account(namespace, name);
            let verdicts = evaluator.verdicts(&subject, wanted);
            all.push((subject, verdicts));
        }
        if let Some(server) = &source.server {
            let asked = all.iter_mut().zip(accounts);
            try_join_all(asked.map(|((subject, verdicts), (namespace, _))| {
                ask(server, subject, &wanted[namespace], verdicts)
            }))
            .await?;
        }
        let offline = source.server.is_none();
        for (account, (subject, verdicts)) in accounts.iter().zip(all) {
            let access = |(scc, verdict): (&Scc, AccessDecision)| {
                let is_listed = is_listed(scc, &subject);
                let is_implied = implied_namespaces.get(account).is_some_and(|implied| {
                    let subject = Subject::service_account(implied, &account.1);
                    [implied, &account.0]
                        .iter()
                        .any(|namespace| may_use(&evaluator, &subject, scc, namespace))
                });
                let by_default = bootstrap::is_bound_to_everyone(&scc.name)
                    && (offline || self.assumed.contains(&scc.name) || verdict.known().is_none());
                match verdict {
                    _ if is_listed || is_implied || by_default => Access::Granted,
                    AccessDecision::Allowed => Access::Granted,
                    // Offline, the input counts as complete.
                    AccessDecision::Unknown(reason) if !offline => {
                        self.doubts.insert(reason);
                        Access::Unknown
                    }
                    _ => Access::Denied,
                }
            };
            self.access
                .insert(account.clone(), self.sccs.iter().zip(verdicts).map(access).collect());
        }
        self.review_chart_sccs(&evaluator);
        Ok(())
    }

    fn review_chart_sccs(&mut self, evaluator: &Evaluator) {
        // No namespace or account can have this name.
        let anyone = Subject::service_account("*", "*");
        for (position, scc) in self.sccs.iter().enumerate().filter(|(_, scc)| scc.is_from_chart) {
            if self.access.values().all(|access| access[position] == Access::Denied) {
                self.unused.insert(scc.name.clone());
            }
            if may_use(evaluator, &anyone, scc, "*") {
                self.granted_to_all.push(scc.name.clone());
            }
        }
    }

    /// Gives each assumed SCC the ClusterRole that this release ships for it, or none.
    fn assume_roles(&mut self, source: &Source, evaluator: &mut Evaluator) {
        let mut roles: Vec<Value> = Vec::new();
        for Scc { name, .. } in &self.sccs {
            let role = RoleId { namespace: None, name: bootstrap::role_name(name).into() };
            let is_assumed = match source.server {
                None => !source.is_from_file(&Kind::CLUSTER_ROLE, "", &role.name),
                Some(_) => self.assumed.contains(name) && evaluator.rules(&role).is_none(),
            };
            if is_assumed {
                let empty = || json!({"kind": "ClusterRole", "metadata": {"name": role.name}});
                let shipped = scc_role(&role.name).filter(|_| self.has_role(name));
                roles.push(shipped.unwrap_or_else(empty));
            } else if let Some(has_role) = self.defaults.get_mut(name) {
                let grants = |rules: &[crate::authz::PolicyRule]| {
                    rules.iter().any(|it| it.matches(&permission(name, "any")))
                };
                *has_role =
                    evaluator.rules(&role).map_or(*has_role && !evaluator.lacks(&role), grants);
            }
        }
        evaluator.extend(&roles);
    }
}

fn is_listed(scc: &Scc, subject: &Subject) -> bool {
    scc.users.iter().any(|user| *user == subject.user)
        || scc.groups.iter().any(|group| subject.groups.contains(group.as_str()))
}

fn may_use(evaluator: &Evaluator, subject: &Subject, scc: &Scc, namespace: &str) -> bool {
    is_listed(scc, subject) || evaluator.allows(subject, &permission(&scc.name, namespace))
}

async fn ask(
    server: &Client,
    subject: &Subject,
    wanted: &[Permission],
    verdicts: &mut [AccessDecision],
) -> Result<(), ApiError> {
    let open: Vec<_> =
        wanted.iter().zip(verdicts).filter(|(_, verdict)| verdict.known().is_none()).collect();
    if open.is_empty() {
        return Ok(());
    }
    let reviewer = Reviewer::for_subject(server, subject).await?;
    let mut answers = reviewer.ask(open.iter().map(|(permission, _)| *permission)).await?;
    for (permission, verdict) in open {
        if let Some(answer) = answers.remove(permission) {
            *verdict = answer;
        }
    }
    Ok(())
}

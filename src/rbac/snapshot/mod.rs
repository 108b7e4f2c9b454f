//! Gets the answers, and the objects that explain them.

pub mod components;
pub mod daemon_set;
pub mod input;
pub mod log;
pub mod release_namespace;
pub mod resolve;

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use crate::authz::{AccessDecision, Accounts, Answers, Evaluator, Permission, Reviewer, Subject};
use crate::cluster::{self, Known, ResourceScopes, Source};
use crate::k8s::{Kind, ListOptions, PartialObjectMeta, Str};
use crate::rbac::authorizer::query::{AccessQuery, Requirement};
use daemon_set::{DaemonSetOwner, removed_pod};
use log::LoggedNamespace;
use resolve::{ResolvedOptions, SubjectChoice};

/// Past this many namespaces, none is looked up singly.
const FEW_NAMESPACES: usize = 25;

pub struct Snapshot {
    pub results: Vec<AccessResult>,
    /// Empty where the server allowed everything, as nothing then needs explaining.
    pub evaluator: Evaluator,
    /// Only those of the namespaces in which an account is denied something.
    pub accounts: Accounts,
    /// Whether nothing but their images says what the components are.
    pub is_by_image: bool,
    pub served: ResourceScopes,
    pub absent_namespaces: BTreeSet<String>,
    /// By namespace and pod name.
    pub daemon_set_pods: BTreeMap<(String, String), DaemonSetOwner>,
    pub offline: bool,
}

#[derive(Debug)]
pub struct AccessResult {
    pub subject: Subject,
    pub needs: Vec<Requirement>,
    pub tolerated: Vec<Permission>,
    pub verdicts: Answers,
    /// How many verdicts come from roles because the server would not say.
    pub from_roles: usize,
    /// Whether the subject's groups are all known.
    pub has_all_groups: bool,
    /// Whether it exists, if it is a service account.
    pub exists: Option<Known<bool>>,
}

impl AccessResult {
    /// What the roles of a grant are named after.
    pub fn role_name_stem(&self) -> &str {
        self.subject.as_service_account().map_or(&self.subject.user, |(_, name)| name)
    }

    pub fn denied(&self) -> impl Iterator<Item = &Permission> {
        self.verdicts.iter().filter(|(_, verdict)| verdict.is_denied()).map(|(denied, _)| denied)
    }
}

impl Snapshot {
    pub async fn gather(
        resolved: &ResolvedOptions<'_>,
        source: &Source,
        queries: Vec<AccessQuery>,
        served: ResourceScopes,
    ) -> Result<Self, cluster::Error> {
        let asks = queries.into_iter().map(|query| ask(source, &resolved.subject_choice, query));
        let mut results = try_join_all(asks).await?;

        let verdicts = || results.iter().flat_map(|result| &result.verdicts);
        let namespaces: BTreeSet<&str> =
            verdicts().filter_map(|(permission, _)| permission.namespace()).collect();
        let namespaces = Vec::from_iter(namespaces);
        let overlaid = source.server.is_some() && holds_rbac(source);
        let mut evaluator = Evaluator::default();
        if resolved.options.excess
            || resolved.options.least.is_some()
            || overlaid
            || verdicts().any(|(_, verdict)| !verdict.is_allowed())
        {
            evaluator = Evaluator::gather(source, &namespaces).await?;
        }
        // A denial in a log shows that no role outside the input gave the permission.
        if resolved.options.log.is_none() {
            evaluator.expect_roles_elsewhere();
        }
        let mut before = None;
        if overlaid {
            let server_alone = Source { files: None, server: source.server.clone() };
            before = Some(Evaluator::gather(&server_alone, &namespaces).await?);
        }
        let has_no_roles = source.server.is_none() && !holds_rbac(source);
        for result in &mut results {
            result.complete(&evaluator, before.as_ref());
            if has_no_roles && resolved.options.roles_may_be_elsewhere {
                result.take_denials_as_unknown(
                    "the input holds no role or binding; add them with -f, or pass --live",
                );
            }
        }

        let (accounts, absent_namespaces, daemon_set_pods) = futures::try_join!(
            accounts(source, &results, &evaluator),
            absent_namespaces(source, &results),
            daemon_set_pods(source, &results)
        )?;
        let offline = source.server.is_none();
        let is_by_image = resolved.inputs.is_empty();
        Ok(Self {
            results,
            evaluator,
            accounts,
            is_by_image,
            served,
            absent_namespaces,
            daemon_set_pods,
            offline,
        })
    }
}

fn holds_rbac(source: &Source) -> bool {
    let kinds = [Kind::ROLE, Kind::ROLE_BINDING, Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING];
    source.files.as_ref().is_some_and(|files| kinds.iter().any(|kind| files.holds(kind)))
}

async fn ask(
    source: &Source,
    subject_choice: &SubjectChoice,
    query: AccessQuery,
) -> Result<AccessResult, cluster::Error> {
    let AccessQuery { subject, needs, tolerated } = query;
    let is_caller = matches!(subject_choice, SubjectChoice::Caller(_));
    let permissions = || needs.iter().map(|need| &need.permission);
    let reviews = async {
        let Some(server) = &source.server else {
            let unasked = AccessDecision::Unknown(String::new());
            return Ok(permissions().map(|own| (own.clone(), unasked.clone())).collect());
        };
        let reviewer = if is_caller {
            Reviewer::for_caller(server)
        } else {
            Reviewer::for_subject(server, &subject).await?
        };
        Ok::<Answers, cluster::Error>(reviewer.ask(permissions()).await?)
    };
    let lookup = async {
        let Some((namespace, name)) = subject.as_service_account() else { return Ok(None) };
        let found =
            source.get::<PartialObjectMeta>(&Kind::SERVICE_ACCOUNT, namespace, name).await?;
        // A caller that may not look is there all the same, or it could not have called.
        let known = found.map(|account| account.is_some());
        Ok(Some(known).filter(|known| known.is_ok() || !is_caller))
    };
    let (verdicts, exists) = futures::try_join!(reviews, lookup)?;
    let has_all_groups = is_caller || exists.is_some() || subject.has_explicit_groups();
    Ok(AccessResult { subject, needs, tolerated, verdicts, from_roles: 0, has_all_groups, exists })
}

impl AccessResult {
    /// Withdraws each denial that roles gave, for this reason.
    fn take_denials_as_unknown(&mut self, reason: &str) {
        for verdict in self.verdicts.values_mut() {
            if *verdict == AccessDecision::Denied {
                *verdict = AccessDecision::Unknown(reason.into());
            }
        }
        self.from_roles = 0;
    }

    /// Fills in from roles what the server did not say. `before` is the cluster without the files
    /// that are laid over it.
    fn complete(&mut self, evaluator: &Evaluator, before: Option<&Evaluator>) {
        let subject = &self.subject;
        for (permission, verdict) in &mut self.verdicts {
            let by_roles = || evaluator.verdict(subject, permission);
            *verdict = match (&*verdict, before) {
                (AccessDecision::Unknown(why), _) => match by_roles() {
                    AccessDecision::Unknown(_) if !why.is_empty() => continue,
                    unknown @ AccessDecision::Unknown(_) => unknown,
                    known => {
                        self.from_roles += 1;
                        known
                    }
                },
                (AccessDecision::Denied, Some(_)) if evaluator.allows(subject, permission) => {
                    AccessDecision::Allowed
                }
                // Unless another authorizer allows it, the files may take it away.
                (AccessDecision::Allowed, Some(before))
                    if before.verdict(subject, permission) != AccessDecision::Denied =>
                {
                    by_roles()
                }
                _ => continue,
            };
        }
        for need in &self.needs {
            let (Some(context), Some(verdict)) =
                (need.source.context(), self.verdicts.get_mut(&need.permission))
            else {
                continue;
            };
            if context.warden {
                *verdict = AccessDecision::ExplicitDeny("GKE Warden, says the log".into());
            } else if context.namespace == LoggedNamespace::Unnamed
                && *verdict == AccessDecision::Denied
            {
                let why = "the log leaves out the namespace; name it with -n";
                *verdict = AccessDecision::Unknown(why.into());
            }
        }
    }
}

/// Who else a grant would reach, and whether an account that is confused with a subject is in use.
async fn accounts(
    source: &Source,
    results: &[AccessResult],
    evaluator: &Evaluator,
) -> Result<Accounts, cluster::Error> {
    let mut subjects = Vec::new();
    for result in results {
        let denied = Vec::from_iter(result.denied());
        if !denied.is_empty() {
            subjects.push(result.subject.clone());
            subjects.extend(
                evaluator.confused_account(&result.subject, &denied).map(|(other, _)| other),
            );
        }
    }
    let namespaces = subjects.iter().filter_map(|subject| Some(subject.as_service_account()?.0));
    Accounts::gather_with_users(source, &namespaces.collect()).await
}

async fn absent_namespaces(
    source: &Source,
    results: &[AccessResult],
) -> Result<BTreeSet<String>, cluster::Error> {
    let denied = results.iter().flat_map(AccessResult::denied);
    let mut names: BTreeSet<&str> = denied.filter_map(Permission::namespace).collect();
    if source.server.is_none() || names.len() > FEW_NAMESPACES {
        names.clear();
    }
    let kind = Kind::NAMESPACE;
    let lookups = names.iter().map(|name| source.get::<PartialObjectMeta>(&kind, "", name));
    let found = names.iter().zip(try_join_all(lookups).await?);
    Ok(found
        .filter(|(_, found)| matches!(found, Ok(None)))
        .map(|(name, _)| name.to_string())
        .collect())
}

/// Which of the pods that a log wants removed belong to a DaemonSet.
async fn daemon_set_pods(
    source: &Source,
    results: &[AccessResult],
) -> Result<BTreeMap<(String, String), DaemonSetOwner>, cluster::Error> {
    let mut pods: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (namespace, name) in results.iter().flat_map(AccessResult::denied).filter_map(removed_pod) {
        pods.entry(namespace).or_default().insert(name);
    }
    let lookups = pods.into_iter().map(async |(namespace, names)| {
        let query = ListOptions::namespace(namespace).metadata();
        let mut owners: BTreeMap<Str, Option<Str>> = BTreeMap::new();
        let note = |PartialObjectMeta { metadata }| {
            if names.contains(metadata.name.as_str()) {
                let owner = metadata.controller().filter(|owner| owner.kind == "DaemonSet");
                owners.insert(metadata.name.clone(), owner.map(|owner| owner.name.clone()));
            }
        };
        source.each(&Kind::POD, &query, note).await?.ok();
        let sets = source.list::<PartialObjectMeta>(&Kind::DAEMON_SET, &query).await?.ok();
        let sets: Option<Vec<Str>> =
            sets.map(|sets| sets.into_iter().map(|set| set.metadata.name).collect());
        let daemon = |name: &&str| {
            let daemon = match owners.get(*name) {
                Some(owner) => DaemonSetOwner::Of(owner.clone()?),
                None => DaemonSetOwner::by_name(name, sets.as_deref())?,
            };
            Some(((namespace.to_owned(), name.to_string()), daemon))
        };
        Ok::<Vec<_>, cluster::Error>(names.iter().filter_map(daemon).collect())
    });
    Ok(try_join_all(lookups).await?.into_iter().flatten().collect())
}

//! Reads the cluster or the manifests: the verdict on each need, and the objects that explain it.

pub(crate) mod components;
pub(crate) mod daemon_set;
pub(crate) mod query;
pub(crate) mod release_namespace;
pub(crate) mod resolve;

use std::collections::{BTreeMap, BTreeSet};

use crate::authz::{AccessDecision, Accounts, Answers, Evaluator, Permission, Reviewer, Subject};
use crate::cluster::{self, Known, ResourceScopes, Source};
use crate::concurrent::try_join_all;
use crate::k8s::{Kind, ListOptions, PartialObjectMeta, Str};
use crate::rbac::log::LoggedNamespace;
use daemon_set::{DaemonSetOwner, removed_pod};
use query::{AccessQuery, Requirement};
use resolve::{ResolvedOptions, SubjectChoice};

/// Past this many namespaces, none is looked up singly.
const FEW_NAMESPACES: usize = 25;

/// All that was read for one run. The checks and the fixes read nothing else.
pub(crate) struct Snapshot {
    pub results: Vec<AccessResult>,
    /// Empty where the server allowed everything, as nothing then needs explaining.
    pub evaluator: Evaluator,
    /// The accounts and workloads of each namespace in which an account is denied something.
    pub accounts: Accounts,
    /// Whether nothing but their images says what the components are.
    pub is_by_image: bool,
    pub served: ResourceScopes,
    /// The namespaces in which a permission is denied, and which do not exist.
    pub absent_namespaces: BTreeSet<String>,
    /// By namespace and pod name.
    pub daemon_set_pods: BTreeMap<(String, String), DaemonSetOwner>,
    pub offline: bool,
}

/// One subject's needs, with the verdict on each.
#[derive(Debug)]
pub(crate) struct AccessResult {
    pub subject: Subject,
    pub needs: Vec<Requirement>,
    /// Optional needs that are not checked, and are no excess either.
    pub tolerated: Vec<Permission>,
    pub verdicts: Answers,
    /// How many verdicts come from roles because the server would not say.
    pub from_roles: usize,
    /// Whether the subject's groups are all known.
    pub has_all_groups: bool,
    /// Whether the subject exists, if it is a service account.
    pub exists: Option<Known<bool>>,
}

impl AccessResult {
    /// What the roles of a grant are named after.
    pub(crate) fn role_name_stem(&self) -> &str {
        self.subject.as_service_account().map_or(&self.subject.user, |(_, name)| name)
    }

    pub(crate) fn denied(&self) -> impl Iterator<Item = &Permission> {
        self.verdicts.iter().filter(|(_, verdict)| verdict.is_denied()).map(|(denied, _)| denied)
    }
}

impl Snapshot {
    /// Gets the verdict on each query, and then what explains the denials.
    pub(crate) async fn gather(
        resolved: &ResolvedOptions<'_>,
        source: &Source,
        queries: Vec<AccessQuery>,
        served: ResourceScopes,
    ) -> Result<Self, cluster::Error> {
        let reviews =
            queries.into_iter().map(|query| review_needs(source, &resolved.subject_choice, query));
        let mut results = try_join_all(reviews).await?;

        let verdicts = || results.iter().flat_map(|result| &result.verdicts);
        let namespaces: BTreeSet<&str> =
            verdicts().filter_map(|(permission, _)| permission.namespace()).collect();
        let namespaces: Vec<&str> = namespaces.into_iter().collect();
        let has_roles_over_cluster = source.server.is_some() && holds_rbac(source);
        let mut evaluator = Evaluator::default();
        if resolved.options.excess
            || resolved.options.least.is_some()
            || has_roles_over_cluster
            || verdicts().any(|(_, verdict)| !verdict.is_allowed())
        {
            evaluator = Evaluator::gather(source, &namespaces).await?;
        }
        // A denial in a log shows that no role outside the input gave the permission.
        if resolved.options.log.is_none() {
            evaluator.expect_roles_elsewhere();
        }
        let mut without_files = None;
        if has_roles_over_cluster {
            let server_alone = Source { files: None, server: source.server.clone() };
            without_files = Some(Evaluator::gather(&server_alone, &namespaces).await?);
        }
        let has_no_roles = source.server.is_none() && !holds_rbac(source);
        for result in &mut results {
            result.complete_from_roles(&evaluator, without_files.as_ref());
            result.apply_log_context();
            if has_no_roles && resolved.options.roles_may_be_elsewhere {
                result.take_denials_as_unknown(
                    "the input holds no role or binding; add them with -f, or pass --live",
                );
            }
        }

        let (accounts, absent_namespaces, daemon_set_pods) = futures::try_join!(
            gather_accounts(source, &results, &evaluator),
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

/// Whether the files hold any role or binding.
fn holds_rbac(source: &Source) -> bool {
    let kinds = [Kind::ROLE, Kind::ROLE_BINDING, Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING];
    source.files.as_ref().is_some_and(|files| kinds.iter().any(|kind| files.holds(kind)))
}

/// Asks the server about each need. Offline, each verdict is unknown until roles complete it.
async fn review_needs(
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
            return Ok(permissions()
                .map(|permission| (permission.clone(), unasked.clone()))
                .collect());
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
        // The caller's own account exists even if it may not be read, since it made this request.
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

    /// Fills in from roles what the server did not say. With `--live`, `without_files` holds the
    /// roles that the cluster has before the files are laid over it.
    fn complete_from_roles(&mut self, evaluator: &Evaluator, without_files: Option<&Evaluator>) {
        let subject = &self.subject;
        for (permission, verdict) in &mut self.verdicts {
            let by_roles = || evaluator.verdict(subject, permission);
            *verdict = match (&*verdict, without_files) {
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
                (AccessDecision::Allowed, Some(without_files))
                    if without_files.verdict(subject, permission) != AccessDecision::Denied =>
                {
                    by_roles()
                }
                _ => continue,
            };
        }
    }

    /// Corrects the verdicts for what the log says: GKE Warden refused, or the namespace is not
    /// named.
    fn apply_log_context(&mut self) {
        for need in &self.needs {
            let Some(context) = need.source.context() else { continue };
            let Some(verdict) = self.verdicts.get_mut(&need.permission) else { continue };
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
async fn gather_accounts(
    source: &Source,
    results: &[AccessResult],
    evaluator: &Evaluator,
) -> Result<Accounts, cluster::Error> {
    let mut subjects = Vec::new();
    for result in results {
        let denied: Vec<_> = result.denied().collect();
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

/// The namespaces in which something is denied, and which the server does not have.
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
        let record_owner = |PartialObjectMeta { metadata }| {
            if names.contains(metadata.name.as_str()) {
                let owner = metadata.controller().filter(|owner| owner.kind == "DaemonSet");
                owners.insert(metadata.name.clone(), owner.map(|owner| owner.name.clone()));
            }
        };
        source.each(&Kind::POD, &query, record_owner).await?.ok();
        let sets = source.list::<PartialObjectMeta>(&Kind::DAEMON_SET, &query).await?.ok();
        let sets: Option<Vec<Str>> =
            sets.map(|sets| sets.into_iter().map(|set| set.metadata.name).collect());
        let with_owner = |name: &&str| {
            let owner = match owners.get(*name) {
                Some(owner) => DaemonSetOwner::Of(owner.clone()?),
                None => DaemonSetOwner::by_name(name, sets.as_deref())?,
            };
            Some(((namespace.to_owned(), name.to_string()), owner))
        };
        Ok::<Vec<_>, cluster::Error>(names.iter().filter_map(with_owner).collect())
    });
    Ok(try_join_all(lookups).await?.into_iter().flatten().collect())
}

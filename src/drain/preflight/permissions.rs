//! Whether the caller may do all that a plan needs, and the grant for what is missing.
//!
//! The built-in profile `safeops-drain` lists the permissions, in named steps such as `evict`.
//!
//! A surge starts a pod's replacement before the pod is evicted. A detached pod has been taken from
//! its ReplicaSet, which then starts another. A workload is awaited if the drain ends only once its
//! replacements are ready.

use std::collections::{BTreeMap, BTreeSet};

use crate::authz::{
    self, AccessDecision, Accounts, Grant, Install, Need, Permission, Profile, Reviewer, Subject,
};
use crate::cluster::{ApiError, Client, Source};
use crate::drain::findings::Unchecked;
use crate::drain::ids;
use crate::drain::options::{Mode, Options, Removal};
use crate::drain::plan::{Plan, Planner};
use crate::drain::policy::filters::FilterResult;
use crate::drain::snapshot::{Controller, DryRuns, Lookup, Snapshot, WorkloadRef};
use crate::k8s::Str;
use crate::report::{Command, FailurePolicy, Finding, Severity};
use crate::words;

/// Steps of the profile, each with the namespaces in which it is taken. A step with no namespace is
/// taken in the whole cluster.
#[derive(Default)]
pub(crate) struct Steps(BTreeMap<&'static str, BTreeSet<Str>>);

impl Steps {
    /// Assumes every step that a drain may take. This serves a caller who cannot see the pods, so
    /// that one grant is enough whichever node is drained.
    pub(crate) fn for_any_node(options: &Options) -> Self {
        let mut steps = Self::default();
        steps.add_cluster_wide("read");
        if options.targets.is_each() {
            return steps;
        }
        for step in ["cordon", removal_step(options), "daemonsets"] {
            steps.add_cluster_wide(step);
        }
        if options.surge == Some(true) {
            steps.add_cluster_wide("surge");
        }
        steps
    }

    /// The step that a roll takes on every node, since it patches even one that is cordoned.
    pub(crate) fn patching_nodes() -> Self {
        let mut steps = Self::default();
        steps.add_cluster_wide("cordon");
        steps
    }

    fn add_cluster_wide(&mut self, step: &'static str) {
        self.0.entry(step).or_default();
    }

    /// Adds a step in one namespace. Returns whether it is new.
    pub(crate) fn add(&mut self, step: &'static str, namespace: &Str) -> bool {
        self.0.entry(step).or_default().insert(namespace.clone())
    }

    /// Adds the steps without which the plan cannot be carried out as the user asked.
    pub(crate) fn add_plan(&mut self, planner: &Planner<'_>, plan: &Plan<'_>, dry_runs: &DryRuns) {
        let Planner { cluster, options, .. } = *planner;
        self.add_cluster_wide("read");
        if options.out_of_service || plan.nodes.iter().any(|node| !node.spec.unschedulable) {
            self.add_cluster_wide("cordon");
        }
        for (pod, filter) in &plan.pods {
            let workload = WorkloadRef::of(pod, &cluster.workloads);
            if workload.is(Controller::DaemonSet)
                && matches!(workload.workload(&cluster.workloads), Lookup::Unknown(_))
            {
                self.add("daemonsets", &pod.namespace);
            }
            // A pod that is awaited is removed once it has finished.
            if *filter == FilterResult::Wait {
                self.add(removal_step(options), &pod.namespace);
            }
        }
        for workload in &plan.workloads {
            for pod in workload.pods() {
                if !options.leaves_to_taint(pod) {
                    self.add(removal_step(options), &pod.namespace);
                }
                if planner.is_surge_asked() && workload.surges(pod) && pod.detached().is_none() {
                    for step in detach_steps(cluster, dry_runs, &pod.namespace) {
                        self.add(step, &pod.namespace);
                    }
                }
                if pod.spec.claims().next().is_some() && options.mode != Mode::BestEffort {
                    self.add("volumes", &pod.namespace);
                }
            }
        }
    }

    /// The permissions that the steps take.
    pub(crate) fn needs(&self) -> Vec<Need> {
        let profile = Profile::builtin("safeops-drain");
        let mut needs = Vec::new();
        for (step, namespaces) in &self.0 {
            let targets = namespaces.iter().map(Str::to_string).collect();
            let install = Install { targets, ..Install::default() };
            needs.extend(profile.iter().flat_map(|profile| profile.step(step, &install)));
        }
        needs
    }

    /// What the drain leaves unchecked without this step, if it can do without it. A step for any
    /// node is never spared, so that its grant is complete.
    fn unchecked_without(&self, step: &str) -> Option<&'static str> {
        if self.0.get(step).is_none_or(BTreeSet::is_empty) {
            return None;
        }
        match step {
            "daemonsets" => Some("whether each DaemonSet still exists, so its pods are left alone"),
            "volumes" => Some("that volumes detach from the node"),
            _ => None,
        }
    }
}

/// The steps that detaching a pod takes. OpenShift lets only those who may delete a pod change its
/// owner references, and is known by the range of UIDs that it gives each namespace.
pub(crate) fn detach_steps(
    cluster: &Snapshot,
    dry_runs: &DryRuns,
    namespace: &str,
) -> Vec<&'static str> {
    let namespace = cluster.namespace(namespace).ok().flatten();
    let is_openshift =
        namespace.is_some_and(|meta| meta.annotations.contains("openshift.io/sa.scc.uid-range"));
    if is_openshift || dry_runs.guards_owner_references {
        vec!["surge", "surge-openshift"]
    } else {
        vec!["surge"]
    }
}

fn removal_step(options: &Options) -> &'static str {
    match options.removal {
        Removal::Evict => "evict",
        Removal::Delete => "delete",
    }
}

/// Asks the server about each permission of the steps. What the caller lacks is one error.
pub(crate) async fn check(
    server: &Client,
    steps: &Steps,
    policy: &FailurePolicy,
) -> Result<Vec<Finding>, ApiError> {
    review(server, &steps.needs(), steps, "drain", policy).await
}

/// The error on those of the needs that the caller lacks, with the grant. `task` is the noun for
/// what has the needs, such as `drain`.
pub async fn missing_rights(
    server: &Client,
    needs: &[Need],
    task: &str,
    policy: &FailurePolicy,
) -> Result<Option<Finding>, ApiError> {
    let findings = review(server, needs, &Steps::default(), task, policy).await?;
    Ok(findings.into_iter().find(|finding| finding.id == ids::DRAIN_FORBIDDEN))
}

/// `steps` tell which of the needs the task can do without.
async fn review(
    server: &Client,
    needs: &[Need],
    steps: &Steps,
    task: &str,
    policy: &FailurePolicy,
) -> Result<Vec<Finding>, ApiError> {
    let answers =
        Reviewer::for_caller(server).ask(needs.iter().map(|need| &need.permission)).await?;
    let mut missing = Vec::new();
    let mut explicit_denials = BTreeSet::new();
    let mut unchecked = Unchecked::default();
    for need in needs {
        match (answers.get(&need.permission), steps.unchecked_without(&need.purpose.step)) {
            (Some(AccessDecision::Allowed) | None, _) => {}
            (Some(AccessDecision::Unknown(reason)), _) => {
                unchecked.because("your permissions", reason.clone(), None);
            }
            (Some(_), Some(subject)) => {
                let reason = format!("you may not {}", verb_and_resource(&need.permission));
                unchecked.because(subject, reason, need.permission.namespace().map(Str::from));
            }
            (Some(AccessDecision::ExplicitDeny(reason)), None) => {
                explicit_denials.insert(reason.as_str());
                missing.push(need);
            }
            (Some(AccessDecision::Denied), None) => missing.push(need),
        }
    }
    let mut findings: Vec<Finding> = unchecked.findings().collect();
    if !missing.is_empty() {
        findings.push(forbidden(server, &missing, &explicit_denials, task, policy).await?);
    }
    Ok(findings)
}

/// The error on the needs that the caller lacks, with the grant. `explicit_denials` are the reasons
/// that an authorizer other than RBAC gave.
pub(crate) async fn forbidden(
    server: &Client,
    missing: &[&Need],
    explicit_denials: &BTreeSet<&str>,
    task: &str,
    policy: &FailurePolicy,
) -> Result<Finding, ApiError> {
    let finding =
        Finding::new(ids::DRAIN_FORBIDDEN, Severity::Error, describe_missing(missing, task));
    if !explicit_denials.is_empty() {
        let reasons = words::list(explicit_denials);
        let hint = format!("An authorizer other than RBAC refuses, so no role helps: {reasons}");
        return Ok(finding.hint(hint));
    }
    let caller = authz::caller(server).await?.unwrap_or_else(|| Subject::user(""));
    let grant = match Grant::new(&caller, missing.iter().map(|need| &need.permission), task) {
        Ok(grant) => grant,
        Err(refusal) => return Ok(finding.hint(format!("No grant is printed: {refusal}."))),
    };
    let account = caller.object();
    if !policy.allows(authz::ids::ACCOUNT_SHARED, Some(&account))
        && let Some(others) = who_else_would_gain(server, &caller).await
    {
        let hint = format!(
            "No grant is printed. A grant to {caller} {others}. Run the {task} as an account of \
             its own, or to print the grant all the same:"
        );
        let allow = Command::allow(&[authz::ids::ACCOUNT_SHARED], Some(&account));
        return Ok(finding.hint(hint).command(allow));
    }
    Ok(finding.hint(format!("An administrator can grant that to {caller}.")).fix(grant.fixes()))
}

/// If the caller is a service account that other workloads may use too, says whom a grant would
/// reach. One workload that runs as the account is taken to be the one that runs this drain.
async fn who_else_would_gain(server: &Client, caller: &Subject) -> Option<String> {
    let (namespace, _) = caller.as_service_account()?;
    if caller.is_default_account() {
        return Some("would reach every pod of its namespace that names no account".into());
    }
    let source = Source { files: None, server: Some(server.clone()) };
    let accounts = Accounts::gather_with_users(&source, &[namespace].into()).await;
    if let Ok(accounts) = &accounts {
        let users = accounts.users(caller);
        if users.len() > 1 {
            let users = words::list(users.iter().map(|user| &user.object));
            return Some(format!("would reach {users}"));
        }
        if !accounts.may_have_unseen_users(caller) {
            return None;
        }
    }
    Some(format!(
        "may reach other workloads, since those of namespace {namespace} cannot be listed"
    ))
}

/// One sentence for each consequence and set of namespaces, which lists what the caller may not do.
fn describe_missing(missing: &[&Need], task: &str) -> String {
    let mut namespaces_by_action: BTreeMap<(&str, String), BTreeSet<&str>> = BTreeMap::new();
    for need in missing {
        let key = (need.purpose.consequence.as_str(), verb_and_resource(&need.permission));
        namespaces_by_action.entry(key).or_default().extend(need.permission.namespace());
    }
    let mut actions_by_place: BTreeMap<(&str, BTreeSet<&str>), Vec<String>> = BTreeMap::new();
    for ((consequence, action), namespaces) in namespaces_by_action {
        actions_by_place.entry((consequence, namespaces)).or_default().push(action);
    }
    let mut sentences = Vec::new();
    for ((consequence, namespaces), actions) in actions_by_place {
        let place = if namespaces.is_empty() {
            "cluster-wide".into()
        } else {
            format!("in {}", words::list(namespaces))
        };
        let actions = words::list(actions);
        sentences.push(format!("You may not {actions} {place}, so the {task} {consequence}."));
    }
    sentences.join("\n")
}

/// Such as `create pods/eviction`.
fn verb_and_resource(permission: &Permission) -> String {
    let resource = permission.resource().map_or("", |resource| &resource.resource);
    format!("{} {resource}", permission.verb)
}

//! Whether the caller may do all that the plan needs. The needs are the `safeops-drain` profile's.

use std::collections::{BTreeMap, BTreeSet};

use crate::authz::{AccessDecision, Grant, Install, Need, Permission, Profile, Reviewer, caller};
use crate::cluster::{ApiError, Client};
use crate::drain::findings::Unchecked;
use crate::drain::ids;
use crate::drain::options::{Mode, Options, Removal};
use crate::drain::plan::{Plan, Planner};
use crate::drain::policy::filters::FilterResult;
use crate::drain::snapshot::{Controller, DryRuns, Lookup, Pod, Snapshot, WorkloadRef};
use crate::k8s::Str;
use crate::report::{Finding, Severity};
use crate::words;

/// Steps of the profile, each with the namespaces where it is taken. None means cluster-wide.
#[derive(Default)]
pub struct Steps(BTreeMap<&'static str, BTreeSet<Str>>);

impl Steps {
    /// For a caller who cannot see the pods, so that one grant is enough for any node.
    pub fn unplanned(options: &Options) -> Self {
        if options.targets.is_each() {
            return Self([("read", BTreeSet::new())].into());
        }
        let surge = (options.surge == Some(true)).then_some("surge");
        let steps = ["read", "cordon", removal(options), "daemonsets"].into_iter().chain(surge);
        Self(steps.map(|step| (step, BTreeSet::new())).collect())
    }

    pub fn of(planner: &Planner<'_>, plan: &Plan<'_>, dry_runs: &DryRuns) -> Self {
        let mut steps = Self::default();
        steps.add(planner, plan, dry_runs);
        steps
    }

    /// Adds a step in one namespace. Returns whether it is new.
    pub fn insert(&mut self, step: &'static str, namespace: &Str) -> bool {
        self.0.entry(step).or_default().insert(namespace.clone())
    }

    /// A roll patches each node, cordoned or not.
    pub fn patching_nodes() -> Self {
        Self([("cordon", BTreeSet::new())].into())
    }

    pub fn add(&mut self, planner: &Planner<'_>, plan: &Plan<'_>, dry_runs: &DryRuns) {
        let (cluster, options) = (planner.cluster, planner.options);
        self.0.entry("read").or_default();
        if plan.nodes.iter().any(|node| !node.spec.unschedulable || options.out_of_service) {
            self.0.entry("cordon").or_default();
        }
        let mut take = |step, pod: &Pod| {
            self.0.entry(step).or_default().insert(pod.namespace.clone());
        };
        for (pod, filter) in &plan.pods {
            let workload_ref = WorkloadRef::of(pod, &cluster.workloads);
            if workload_ref.is(Controller::DaemonSet)
                && matches!(workload_ref.workload(&cluster.workloads), Lookup::Unknown(_))
            {
                take("daemonsets", pod);
            }
            if *filter == FilterResult::Wait {
                take(removal(options), pod);
            }
        }
        for workload_plan in &plan.workloads {
            for pod in workload_plan.pods() {
                if !options.leaves_to_taint(pod) {
                    take(removal(options), pod);
                }
                if planner.is_surge_asked() && workload_plan.surges(pod) && pod.detached().is_none()
                {
                    for step in detach_steps(cluster, dry_runs, &pod.namespace) {
                        take(step, pod);
                    }
                }
                if pod.spec.claims().next().is_some() && options.mode != Mode::BestEffort {
                    take("volumes", pod);
                }
            }
        }
    }

    pub fn needs(&self) -> Vec<Need> {
        let profile = Profile::builtin("safeops-drain");
        let needs = |(step, namespaces): (&&str, &BTreeSet<Str>)| {
            let install = Install {
                targets: namespaces.iter().map(Str::to_string).collect(),
                ..Install::default()
            };
            profile.iter().flat_map(|profile| profile.step(step, &install)).collect::<Vec<_>>()
        };
        self.0.iter().flat_map(needs).collect()
    }
}

/// The steps that detaching a pod takes. Only OpenShift gives a namespace a range of UIDs.
pub fn detach_steps(cluster: &Snapshot, dry_runs: &DryRuns, namespace: &str) -> Vec<&'static str> {
    let namespace = cluster.namespace(namespace).ok().flatten();
    let is_openshift =
        namespace.is_some_and(|meta| meta.annotations.contains("openshift.io/sa.scc.uid-range"));
    if is_openshift || dry_runs.guards_owner_references {
        vec!["surge", "surge-openshift"]
    } else {
        vec!["surge"]
    }
}

fn removal(options: &Options) -> &'static str {
    match options.removal {
        Removal::Evict => "evict",
        Removal::Delete => "delete",
    }
}

pub async fn check(server: &Client, steps: &Steps) -> Result<Vec<Finding>, ApiError> {
    let needs = steps.needs();
    let answers =
        Reviewer::for_caller(server).ask(needs.iter().map(|need| &need.permission)).await?;
    let (mut missing, mut explicit_denials, mut unchecked) =
        (Vec::new(), BTreeSet::new(), Unchecked::default());
    for need in &needs {
        // The drain can do without these two: it takes the pods for a DaemonSet's, and awaits no volume.
        let spared = match need.purpose.step.as_str() {
            "daemonsets" => Some("whether each DaemonSet still exists, so its pods are left alone"),
            "volumes" => Some("that volumes detach from the node"),
            _ => None,
        };
        let is_planned = steps
            .0
            .get(need.purpose.step.as_str())
            .is_some_and(|namespaces| !namespaces.is_empty());
        match (answers.get(&need.permission), spared.filter(|_| is_planned)) {
            (Some(AccessDecision::Allowed) | None, _) => {}
            (Some(AccessDecision::Unknown(reason)), _) => {
                unchecked.because("your permissions", reason.clone(), None)
            }
            (Some(_), Some(what)) => {
                let namespace = need.permission.namespace().map(Str::from);
                unchecked.because(
                    what,
                    format!("you may not {}", action(&need.permission)),
                    namespace,
                );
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
        findings.push(forbidden(server, &missing, &explicit_denials).await?);
    }
    Ok(findings)
}

/// The error on needs that the caller lacks, with the grant.
pub async fn forbidden(
    server: &Client,
    missing: &[&Need],
    explicit_denials: &BTreeSet<&str>,
) -> Result<Finding, ApiError> {
    let mut lacks: BTreeMap<(&str, String), BTreeSet<&str>> = BTreeMap::new();
    for need in missing {
        lacks
            .entry((&need.purpose.consequence, action(&need.permission)))
            .or_default()
            .extend(need.permission.namespace());
    }
    let mut by_consequence: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for ((consequence, action), namespaces) in lacks {
        by_consequence.entry((consequence, namespaces)).or_default().push(action);
    }
    let lines = by_consequence.into_iter().map(|((consequence, namespaces), actions)| {
        let action = words::list(actions);
        let place = if namespaces.is_empty() {
            "cluster-wide".into()
        } else {
            format!("in {}", words::list(namespaces))
        };
        format!("You may not {action} {place}, so the drain {consequence}.")
    });
    let finding =
        Finding::new(ids::DRAIN_FORBIDDEN, Severity::Error, lines.collect::<Vec<_>>().join("\n"));
    if !explicit_denials.is_empty() {
        return Ok(finding.hint(format!(
            "An authorizer other than RBAC refuses, so no role helps: {}",
            words::list(explicit_denials)
        )));
    }
    let subject = caller(server).await?.unwrap_or_else(|| crate::authz::Subject::user(""));
    Ok(match Grant::new(&subject, missing.iter().map(|need| &need.permission), "drain") {
        Ok(grant) => finding
            .hint(format!("An administrator can grant that to {subject}."))
            .fix(grant.fixes()),
        Err(refusal) => finding.hint(format!("No grant is printed: {refusal}.")),
    })
}

/// Such as `create pods/eviction`.
fn action(permission: &Permission) -> String {
    format!(
        "{} {}",
        permission.verb,
        permission.resource().map_or("", |resource| &resource.resource)
    )
}

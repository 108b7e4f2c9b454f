//! What quota admission would charge for the replacements.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::snapshot::{Admission, Container, DryRuns, PodSpec, Quota, Snapshot, Workload};
use crate::cluster::Gap;
use crate::k8s::{FieldPath, Kind, Operator, Quantity, Requirement, Str};
use crate::report::{Change, Fix};
use crate::words;

/// The pods that a drain removes from one namespace, and those that replace them.
pub struct QuotaChange<'a> {
    pub namespace: &'a str,
    pub freed: Vec<&'a PodSpec>,
    pub added: Vec<&'a PodSpec>,
    /// The controllers that create the replacements.
    pub owners: Vec<&'a Workload>,
    /// By quota and resource, as each surge in the namespace asks for the same sums.
    pub usage: RefCell<FxHashMap<(Str, Str), Usage>>,
}

/// Of one resource of a quota: what the pods that stay use, and what the replacements add.
#[derive(Clone, Copy)]
pub struct Usage {
    kept: Quantity,
    added: Quantity,
}

/// A resource of which a quota allows less than is needed.
pub struct Shortfall<'q> {
    pub resource: &'q Str,
    hard: Quantity,
    needed: Quantity,
}

/// Why the namespace cannot run an `extra` pod, and the quota that could.
pub fn against_surge(
    cluster: &Snapshot,
    turnover: &QuotaChange<'_>,
    extra: &PodSpec,
    dry_runs: &DryRuns,
) -> Option<(String, Fix)> {
    quotas(cluster, turnover, dry_runs).0.into_iter().find_map(|quota| {
        let mut shortfalls = shortfalls(cluster, turnover, quota, Some(extra));
        shortfalls.retain(|short| charge(quota, extra, short.resource) > Quantity::ZERO);
        let reason = || {
            format!(
                "ResourceQuota {} has no room for the extra pod: {}",
                quota.metadata.name,
                describe(&shortfalls)
            )
        };
        (!shortfalls.is_empty()).then(|| (reason(), raise(quota, &shortfalls)))
    })
}

/// The namespace's quotas; where they are unreadable, what refused dry runs told of them.
pub fn quotas<'q>(
    cluster: &'q Snapshot,
    turnover: &QuotaChange<'_>,
    dry_runs: &'q DryRuns,
) -> (Vec<&'q Quota>, Option<&'q Gap>) {
    match cluster.quotas.within(turnover.namespace) {
        Ok(quotas) => (quotas.collect(), None),
        Err(gap) => {
            let told =
                turnover.owners.iter().filter_map(|owner| match dry_runs.admission(owner)? {
                    Admission::OverQuota(quota) => Some(&**quota),
                    _ => None,
                });
            let mut told: Vec<&Quota> = told.collect();
            told.dedup_by(|a, b| a.metadata.name == b.metadata.name);
            (told, Some(gap))
        }
    }
}

pub fn shortfalls<'q>(
    cluster: &Snapshot,
    turnover: &QuotaChange<'_>,
    quota: &'q Quota,
    extra: Option<&PodSpec>,
) -> Vec<Shortfall<'q>> {
    let short = |(resource, hard): (&'q Str, Quantity)| {
        let key = (quota.metadata.name.clone(), resource.clone());
        let Usage { kept, added } = *(turnover.usage.borrow_mut().entry(key))
            .or_insert_with(|| usage(cluster, turnover, quota, resource));
        let added = added + extra.map_or(Quantity::ZERO, |spec| charge(quota, spec, resource));
        let needed = kept + added;
        (added > Quantity::ZERO && needed > hard).then_some(Shortfall { resource, hard, needed })
    };
    quota.spec.hard.iter().filter_map(short).collect()
}

fn usage(cluster: &Snapshot, turnover: &QuotaChange<'_>, quota: &Quota, resource: &str) -> Usage {
    let total = |specs: &mut dyn Iterator<Item = &PodSpec>| {
        specs.fold(Quantity::ZERO, |sum, spec| sum + charge(quota, spec, resource))
    };
    // A manifest has no status.
    let used = quota.status.used.as_ref().map(|used| used.get(resource)).unwrap_or_else(|| {
        let pods = cluster.pods.within(&quota.metadata.namespace).iter();
        total(&mut pods.filter(|pod| !pod.is_finished()).map(|pod| &*pod.spec))
    });
    let freed = total(&mut turnover.freed.iter().copied());
    Usage {
        kept: (used - freed).max(Quantity::ZERO),
        added: total(&mut turnover.added.iter().copied()),
    }
}

pub fn describe(shortfalls: &[Shortfall<'_>]) -> String {
    words::list(
        shortfalls
            .iter()
            .map(|it| format!("{} would be {} of {}", it.resource, it.needed, it.hard)),
    )
}

pub fn raise(quota: &Quota, shortfalls: &[Shortfall<'_>]) -> Fix {
    let raise = |change: Change, it: &Shortfall<'_>| {
        change.set(FieldPath::of("spec.hard").key(it.resource), it.needed.to_string())
    };
    Fix::Change(shortfalls.iter().fold(Change::new(&Kind::QUOTA, &quota.metadata), raise))
}

/// A request or limit that the quota counts, and so demands of every container, and that one lacks.
pub fn unstated<'q>(quota: &'q Quota, spec: &PodSpec) -> Option<&'q Str> {
    let is_pod_level = !(spec.resources.requests.is_empty() && spec.resources.limits.is_empty());
    let mut counted = quota.spec.hard.iter().map(|(resource, _)| resource);
    counted.find(|resource| {
        let (kind, name) = resource.split_once('.').unwrap_or(("requests", resource));
        let lacks = |it: &Container| {
            let amounts =
                if kind == "limits" { &it.resources.limits } else { &it.resources.requests };
            amounts.stated(name).is_none()
        };
        ["cpu", "memory"].contains(&name)
            && !is_pod_level
            && is_in_scope(quota, spec)
            && spec.all_containers().any(lacks)
    })
}

/// How much of a quota's resource a pod uses.
pub fn charge(quota: &Quota, spec: &PodSpec, resource: &str) -> Quantity {
    if !is_in_scope(quota, spec) {
        return Quantity::ZERO;
    }
    match resource.split_once('.') {
        _ if resource == "pods" || resource == "count/pods" => Quantity::ONE,
        Some(("limits", name)) => spec.limits().get(name),
        Some(("requests", name)) => spec.requests().get(name),
        Some(_) => Quantity::ZERO,
        None => spec.requests().get(resource),
    }
}

fn is_in_scope(quota: &Quota, spec: &PodSpec) -> bool {
    let best_effort = || {
        let (requests, limits) = (spec.requests(), spec.limits());
        ["cpu", "memory"]
            .iter()
            .all(|name| requests.get(name).max(limits.get(name)) == Quantity::ZERO)
    };
    let matches = |scope: &Str, operator: Option<Operator>, values: &[Str]| match scope.as_str() {
        "Terminating" => spec.active_deadline_seconds.is_some(),
        "NotTerminating" => spec.active_deadline_seconds.is_none(),
        "BestEffort" => best_effort(),
        "NotBestEffort" => !best_effort(),
        "PriorityClass" => {
            let requirement = Requirement {
                key: scope.clone(),
                operator: operator.unwrap_or(Operator::Exists),
                values: values.into(),
            };
            requirement
                .accepts(Some(spec.priority_class_name.as_str()).filter(|name| !name.is_empty()))
        }
        "CrossNamespacePodAffinity" => (spec.affinity.iter())
            .flat_map(|it| it.pod_affinity.required.iter().chain(&it.pod_anti_affinity.required))
            .any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some()),
        _ => false,
    };
    quota.spec.scopes.iter().all(|scope| matches(scope, None, &[]))
        && (quota.spec.scope_selector.match_expressions.iter())
            .all(|it| matches(&it.scope_name, it.operator, &it.values))
}

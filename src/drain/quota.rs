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
    /// A cache by quota and resource name, since each surge in the namespace needs the same sums.
    pub usage: RefCell<FxHashMap<(Str, Str), ResourceCharge>>,
}

/// What is charged against one resource of a quota after a drain.
#[derive(Clone, Copy)]
pub struct ResourceCharge {
    /// The charge for the pods that stay.
    kept: Quantity,
    /// The charge for the replacements.
    added: Quantity,
}

/// A resource of which a quota allows less than is needed.
pub(crate) struct Shortfall<'q> {
    pub resource: &'q Str,
    hard: Quantity,
    needed: Quantity,
}

/// Why a quota has no room for a surge's `extra` pod, and the fix that raises that quota.
pub(crate) fn against_surge(
    cluster: &Snapshot,
    change: &QuotaChange<'_>,
    extra: &PodSpec,
    dry_runs: &DryRuns,
) -> Option<(String, Fix)> {
    let (quotas, _) = quotas(cluster, change, dry_runs);
    for quota in quotas {
        let mut shortfalls = shortfalls(cluster, change, quota, Some(extra));
        shortfalls.retain(|shortfall| charge(quota, extra, shortfall.resource) > Quantity::ZERO);
        if !shortfalls.is_empty() {
            let name = &quota.metadata.name;
            let amounts = describe(&shortfalls);
            let reason = format!("ResourceQuota {name} has no room for the extra pod: {amounts}");
            return Some((reason, raise(quota, &shortfalls)));
        }
    }
    None
}

/// The namespace's quotas. If they cannot be listed, returns those that refused a dry run, with the
/// gap.
pub(crate) fn quotas<'q>(
    cluster: &'q Snapshot,
    change: &QuotaChange<'_>,
    dry_runs: &'q DryRuns,
) -> (Vec<&'q Quota>, Option<&'q Gap>) {
    match cluster.quotas.within(change.namespace) {
        Ok(quotas) => (quotas.collect(), None),
        Err(gap) => {
            let mut refusing: Vec<&Quota> = Vec::new();
            for owner in &change.owners {
                if let Some(Admission::OverQuota(quota)) = dry_runs.admission(owner) {
                    refusing.push(quota);
                }
            }
            refusing.dedup_by(|left, right| left.metadata.name == right.metadata.name);
            (refusing, Some(gap))
        }
    }
}

/// The resources of a quota that the replacements, and an `extra` pod if there is one, would
/// exceed.
pub(crate) fn shortfalls<'q>(
    cluster: &Snapshot,
    change: &QuotaChange<'_>,
    quota: &'q Quota,
    extra: Option<&PodSpec>,
) -> Vec<Shortfall<'q>> {
    let mut shortfalls = Vec::new();
    let mut cache = change.usage.borrow_mut();
    for (resource, hard) in quota.spec.hard.iter() {
        let key = (quota.metadata.name.clone(), resource.clone());
        let ResourceCharge { kept, added } =
            *cache.entry(key).or_insert_with(|| resource_charge(cluster, change, quota, resource));
        let added = added + extra.map_or(Quantity::ZERO, |spec| charge(quota, spec, resource));
        let needed = kept + added;
        if added > Quantity::ZERO && needed > hard {
            shortfalls.push(Shortfall { resource, hard, needed });
        }
    }
    shortfalls
}

fn resource_charge(
    cluster: &Snapshot,
    change: &QuotaChange<'_>,
    quota: &Quota,
    resource: &str,
) -> ResourceCharge {
    let total = |specs: &mut dyn Iterator<Item = &PodSpec>| {
        specs.fold(Quantity::ZERO, |sum, spec| sum + charge(quota, spec, resource))
    };
    // A quota in a manifest has no status, so its pods are counted.
    let used = quota.status.used.as_ref().map(|used| used.get(resource)).unwrap_or_else(|| {
        let pods = cluster.pods.within(&quota.metadata.namespace).iter();
        total(&mut pods.filter(|pod| !pod.is_finished()).map(|pod| &*pod.spec))
    });
    let freed = total(&mut change.freed.iter().copied());
    ResourceCharge {
        kept: (used - freed).max(Quantity::ZERO),
        added: total(&mut change.added.iter().copied()),
    }
}

/// The shortfalls in words, such as "pods would be 5 of 4".
pub(crate) fn describe(shortfalls: &[Shortfall<'_>]) -> String {
    words::list(shortfalls.iter().map(|Shortfall { resource, hard, needed }| {
        format!("{resource} would be {needed} of {hard}")
    }))
}

/// The fix that raises each short resource of the quota to what is needed.
pub(crate) fn raise(quota: &Quota, shortfalls: &[Shortfall<'_>]) -> Fix {
    let mut change = Change::new(&Kind::QUOTA, &quota.metadata);
    for shortfall in shortfalls {
        let field = FieldPath::of("spec.hard").key(shortfall.resource);
        change = change.set(field, shortfall.needed.to_string());
    }
    Fix::Change(change)
}

/// A request or a limit that the quota counts and that some container lacks. Admission refuses such
/// a pod.
pub(crate) fn unstated<'q>(quota: &'q Quota, spec: &PodSpec) -> Option<&'q Str> {
    let is_pod_level = !(spec.resources.requests.is_empty() && spec.resources.limits.is_empty());
    let mut counted = quota.spec.hard.iter().map(|(resource, _)| resource);
    counted.find(|resource| {
        let (kind, name) = resource.split_once('.').unwrap_or(("requests", resource));
        let lacks = |container: &Container| {
            let amounts = if kind == "limits" {
                &container.resources.limits
            } else {
                &container.resources.requests
            };
            amounts.stated(name).is_none()
        };
        ["cpu", "memory"].contains(&name)
            && !is_pod_level
            && is_in_scope(quota, spec)
            && spec.all_containers().any(lacks)
    })
}

/// How much of a quota's resource a pod uses.
pub(crate) fn charge(quota: &Quota, spec: &PodSpec, resource: &str) -> Quantity {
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

/// Whether a pod with this spec counts against the quota.
fn is_in_scope(quota: &Quota, spec: &PodSpec) -> bool {
    let mut requirements = quota.spec.scope_selector.match_expressions.iter();
    quota.spec.scopes.iter().all(|scope| matches_scope(spec, scope, None, &[]))
        && requirements.all(|requirement| {
            matches_scope(spec, &requirement.scope_name, requirement.operator, &requirement.values)
        })
}

/// Whether a pod has one scope. Only the scope `PriorityClass` uses the operator and the values.
fn matches_scope(spec: &PodSpec, scope: &Str, operator: Option<Operator>, values: &[Str]) -> bool {
    match scope.as_str() {
        "Terminating" => spec.active_deadline_seconds.is_some(),
        "NotTerminating" => spec.active_deadline_seconds.is_none(),
        "BestEffort" => is_best_effort(spec),
        "NotBestEffort" => !is_best_effort(spec),
        "PriorityClass" => {
            let requirement = Requirement {
                key: scope.clone(),
                operator: operator.unwrap_or(Operator::Exists),
                values: values.into(),
            };
            let class = spec.priority_class_name.as_str();
            requirement.accepts(if class.is_empty() { None } else { Some(class) })
        }
        "CrossNamespacePodAffinity" => has_cross_namespace_affinity(spec),
        _ => false,
    }
}

fn is_best_effort(spec: &PodSpec) -> bool {
    let requests = spec.requests();
    let limits = spec.limits();
    ["cpu", "memory"].iter().all(|name| requests.get(name).max(limits.get(name)) == Quantity::ZERO)
}

fn has_cross_namespace_affinity(spec: &PodSpec) -> bool {
    let Some(affinity) = &spec.affinity else { return false };
    let mut terms =
        affinity.pod_affinity.required.iter().chain(&affinity.pod_anti_affinity.required);
    terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some())
}

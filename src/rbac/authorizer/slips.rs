//! A log shows one refused request. Where a slip in the subject's roles explains it, the slip takes
//! more away, and the component would be refused again at its next request.

use super::risk;
use crate::authz::{
    AccessDecision, Binding, Permission, PolicyRule, Resource, STANDARD_VERBS, Subject,
};
use crate::k8s::Scope;
use crate::k8s::resources::group_lacks;
use crate::rbac::options::{Namespaces, Options};
use crate::rbac::snapshot::query::{NeedSource, Requirement};
use crate::rbac::snapshot::{AccessResult, Snapshot};

const READS: [&str; 3] = ["get", "list", "watch"];
/// These roles were written for people, and tell nothing of what a controller needs.
const USER_FACING_ROLES: [&str; 4] = ["view", "edit", "admin", "cluster-admin"];

/// A mistake in a subject's roles, and the permissions that it takes away.
struct Slip {
    permissions: Vec<Permission>,
    /// The sentence that names the mistake.
    explanation: String,
}

/// One request that a log shows refused, and that still would be.
struct RefusedRequest<'a> {
    subject: &'a Subject,
    permission: &'a Permission,
    resource: &'a Resource,
    snapshot: &'a Snapshot,
}

/// Adds to each subject's needs what its slips take away.
pub(crate) fn add_needs(snapshot: &mut Snapshot, options: &Options) {
    for position in 0..snapshot.results.len() {
        let needs = meant_needs(&snapshot.results[position], snapshot, options);
        let result = &mut snapshot.results[position];
        for need in needs {
            if !result.verdicts.contains_key(&need.permission) {
                result.verdicts.insert(need.permission.clone(), AccessDecision::Denied);
                result.needs.push(need);
            }
        }
    }
}

/// The denied permissions that the slips behind the subject's logged denials take away.
fn meant_needs(result: &AccessResult, snapshot: &Snapshot, options: &Options) -> Vec<Requirement> {
    let subject = &result.subject;
    let is_confined = matches!(options.namespaces, Namespaces::One(_) | Namespaces::Selected(_));
    let mut needs = Vec::new();
    for need in result.needs.iter().filter(|need| need.source.context().is_some() && !need.withheld)
    {
        let permission = &need.permission;
        let Some(resource) = permission.resource() else { continue };
        if result.verdicts.get(permission) != Some(&AccessDecision::Denied)
            || risk::is_wrong_fix(subject, permission, snapshot)
        {
            continue;
        }
        let refused = RefusedRequest { subject, permission, resource, snapshot };
        let mut slip = refused.by_rule_in_wrong_group();
        if slip.is_none() && !is_confined {
            slip = refused.by_confined_caches().or_else(|| refused.by_cluster_wide_roles());
        }
        let Some(Slip { permissions, explanation }) = slip else { continue };
        for permission in permissions {
            if snapshot.evaluator.verdict(subject, &permission) == AccessDecision::Denied {
                needs.push(Requirement::new(permission, NeedSource::Meant(explanation.clone())));
            }
        }
    }
    needs
}

impl RefusedRequest<'_> {
    fn rules(&self, binding: &Binding) -> &[PolicyRule] {
        self.snapshot.evaluator.rules(&binding.role).unwrap_or_default()
    }

    /// The slip that a rule would allow the request, but is under API groups that have no such
    /// resource.
    fn by_rule_in_wrong_group(&self) -> Option<Slip> {
        let Resource { group, resource, .. } = self.resource;
        let parent = self.resource.split().0;
        let is_misplaced = |rule: &PolicyRule| {
            rule.resources.contains(resource)
                && rule
                    .api_groups
                    .iter()
                    .all(|written| written != group && group_lacks(written, parent))
        };
        let bindings =
            self.snapshot.evaluator.bindings_in(self.subject, self.permission.namespace());
        let mut permissions = Vec::new();
        let mut role = None;
        for binding in bindings.filter(|binding| binding.names(self.subject)) {
            for rule in self.rules(binding).iter().filter(|rule| is_misplaced(rule)) {
                let mut meant = rule.clone();
                meant.api_groups = vec![group.clone()];
                meant.resources = vec![resource.clone()];
                if meant.matches(self.permission) {
                    role = Some(&binding.role);
                }
                if meant.has_verb("*") {
                    meant.verbs = STANDARD_VERBS.map(String::from).into();
                }
                let namespace = binding.namespace.as_deref();
                let placed = |meant: &PolicyRule| {
                    let of_rule = meant.permissions().into_iter();
                    of_rule.map(|permission| permission.with_namespace(namespace))
                };
                permissions.extend(placed(&meant));
                // No request speaks for the rule's other resources, so they get nothing dangerous.
                meant.resources = self.misplaced_alike(rule, binding);
                permissions.extend(placed(&meant).filter(|other| risk::risk_of(other).is_none()));
            }
        }
        let explanation = format!(
            "{} was meant to give all of that, but has it under the wrong API group.",
            role?
        );
        Some(Slip { permissions, explanation })
    }

    /// The rule's resources that belong in the refused request's API group, and in none of its own.
    fn misplaced_alike(&self, rule: &PolicyRule, binding: &Binding) -> Vec<String> {
        let is_alike = |resource: &&String| {
            let parent = resource.split('/').next().unwrap_or_default();
            let Some(scope) = self.snapshot.served.scope(&self.resource.group, parent) else {
                return false;
            };
            (scope != Scope::Cluster || binding.namespace.is_none())
                && rule.api_groups.iter().all(|written| group_lacks(written, parent))
        };
        rule.resources.iter().filter(is_alike).cloned().collect()
    }

    /// The slip that a controller lists cluster-wide what a RoleBinding lets it list in one
    /// namespace. Its other caches will be refused in the same way.
    fn by_confined_caches(&self) -> Option<Slip> {
        if self.resource.namespace.is_some() || !["list", "watch"].contains(&&*self.permission.verb)
        {
            return None;
        }
        let evaluator = &self.snapshot.evaluator;
        let binding = evaluator.bindings_naming(self.subject).find(|binding| {
            !USER_FACING_ROLES.contains(&binding.role.name.as_str())
                && evaluator.grants(binding, self.permission)
        })?;
        let mut permissions = Vec::new();
        for rule in self.rules(binding).iter().filter(|rule| rule.resource_names.is_empty()) {
            if rule.has_verb("list") && rule.has_verb("watch") {
                let cache =
                    PolicyRule { verbs: vec!["list".into(), "watch".into()], ..rule.clone() };
                permissions.extend(cache.permissions());
            }
        }
        permissions.retain(|permission| !permission.has_wildcard() && is_cached(permission));
        let explanation = format!(
            "It lists in every namespace, and {binding} lets its caches read only one. The fix \
             leaves its writes confined. If it should work in one namespace, set that in its \
             flags instead."
        );
        Some(Slip { permissions, explanation })
    }

    /// The slip that a cluster-wide role lacks the rule. All that the subject holds outside its own
    /// namespace is cluster-wide, so the namespace of the denial is only the first that it came to.
    fn by_cluster_wide_roles(&self) -> Option<Slip> {
        let (home, _) = self.subject.as_service_account()?;
        let everywhere = self.permission.clone().with_namespace(None);
        if self.permission.namespace()? == home || risk::risk_of(&everywhere).is_some() {
            return None;
        }
        let mut held = Vec::new();
        for binding in self.snapshot.evaluator.bindings_naming(self.subject) {
            match binding.namespace.as_deref() {
                None => held.extend(self.rules(binding).iter().flat_map(PolicyRule::permissions)),
                Some(namespace) if namespace == home || namespace == "kube-system" => {}
                Some(_) => return None,
            }
        }
        // A subject that only reads in every namespace is given no write there.
        let is_read = |permission: &Permission| READS.contains(&permission.verb.as_str());
        let is_precedent = |other: &Permission| {
            other.resource().is_some_and(|resource| self.is_work_in_namespaces(resource))
                && (is_read(self.permission) || !is_read(other))
        };
        if !held.iter().any(is_precedent) {
            return None;
        }
        let explanation = "Its roles are cluster-wide, so it works in every namespace, and so does the \
                    fix. -n confines that.";
        Some(Slip { permissions: vec![everywhere], explanation: explanation.into() })
    }

    /// Whether a right to this resource shows work in other namespaces. Events and Leases do not,
    /// as they are often granted cluster-wide regardless.
    fn is_work_in_namespaces(&self, resource: &Resource) -> bool {
        let parent = resource.split().0;
        !["events", "leases"].contains(&parent)
            && self.snapshot.served.scope(&resource.group, parent) != Some(Scope::Cluster)
    }
}

/// Whether the permission is on something that can be listed. A rule crosses its groups with its
/// resources, so some of its pairs do not exist.
fn is_cached(permission: &Permission) -> bool {
    permission.resource().is_some_and(|resource| {
        resource.split().1.is_none() && !group_lacks(&resource.group, &resource.resource)
    })
}

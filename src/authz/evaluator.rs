//! The one RBAC evaluator. It answers as the API server's RBAC authorizer does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::bootstrap;
use super::objects::{Binding, BindingSubject, RbacObject, Role, RoleId};
use super::permission::{AccessDecision, Permission};
use super::role_name::may_be_slip_for;
use super::rule::PolicyRule;
use super::subject::Subject;
use crate::cluster::{self, Gap, Source};
use crate::concurrent::try_join_all;
use crate::k8s::{Kind, ListOptions, Str, decode};

/// Roles and bindings, indexed by who holds them and where.
#[derive(Clone, Debug, Default)]
pub struct Evaluator {
    roles: FxHashMap<RoleId, Arc<Role>>,
    /// The rules of each aggregated ClusterRole that has members.
    aggregated: FxHashMap<Str, Vec<PolicyRule>>,
    bindings: FxHashMap<(Option<Str>, Str), Arc<Binding>>,
    by_subject: FxHashMap<BindingSubject, BindingsByNamespace>,
    unread: Vec<UnreadKind>,
    /// The input is all there is, so the roles that come with a cluster are assumed.
    offline: bool,
    /// Roles that the input binds and does not hold, and that the cluster may well have.
    kept_elsewhere: FxHashSet<RoleId>,
}

/// One subject's bindings. Those under no namespace are ClusterRoleBindings.
type BindingsByNamespace = BTreeMap<Option<Str>, Vec<Arc<Binding>>>;

/// A kind that could not be listed cluster-wide.
#[derive(Clone, Debug)]
struct UnreadKind {
    kind: Kind,
    gap: Gap,
    /// The namespaces in which the kind could be listed after all.
    except: BTreeSet<Str>,
}

impl Evaluator {
    /// Reads all four kinds. Where Roles or RoleBindings cannot be listed cluster-wide, reads
    /// those of `namespaces`.
    pub async fn gather(source: &Source, namespaces: &[&str]) -> Result<Self, cluster::Error> {
        let mut evaluator = if source.server.is_none() { Self::offline() } else { Self::default() };
        let kinds =
            [Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING, Kind::ROLE, Kind::ROLE_BINDING];
        let listings =
            try_join_all(kinds.iter().map(|kind| list(source, kind, namespaces))).await?;
        for (kind, (objects, unread)) in kinds.iter().zip(listings) {
            for object in objects {
                evaluator.add(&kind.name, object);
            }
            evaluator.unread.extend(unread);
        }
        evaluator.aggregate();
        Ok(evaluator)
    }

    /// Holds only the roles and bindings that every cluster has.
    pub fn offline() -> Self {
        let (roles, bindings) = bootstrap::policy();
        Self { offline: true, ..Self::default() }.with(roles, bindings)
    }

    /// Offline, takes the rules of a role that is bound, and is not in the input, as unknown. Teams
    /// often keep their roles apart. The role still counts as missing where an unbound role has
    /// nearly its name, since the binding is then a slip.
    pub fn expect_roles_elsewhere(&mut self) {
        if !self.offline {
            return;
        }
        let unbound: BTreeSet<&Str> = self.unbound_roles().iter().map(|role| &role.name).collect();
        let mut is_slip: FxHashMap<&Str, bool> = FxHashMap::default();
        let mut kept_elsewhere = FxHashSet::default();
        for binding in self.bindings.values() {
            let role = &binding.role;
            // The API server refuses a roleRef of this kind, so no role can ever meet it.
            let is_invalid = role.namespace.as_deref() == Some("");
            if is_invalid || !self.lacks(role) {
                continue;
            }
            let has_near_name = || unbound.iter().any(|name| may_be_slip_for(&role.name, name));
            if !*is_slip.entry(&role.name).or_insert_with(has_near_name) {
                kept_elsewhere.insert(role.clone());
            }
        }
        self.kept_elsewhere = kept_elsewhere;
    }

    /// The evaluator with these roles and bindings added.
    pub(super) fn with(mut self, roles: Vec<Role>, bindings: Vec<Binding>) -> Self {
        self.roles.extend(roles.into_iter().map(|role| (role.id.clone(), Arc::new(role))));
        for binding in bindings {
            self.bind(binding);
        }
        self.aggregate();
        self
    }

    /// Adds roles and bindings as if they were applied. Any other object is ignored.
    pub fn extend<'a>(&mut self, objects: impl IntoIterator<Item = &'a Value>) {
        let mut has_cluster_role = false;
        for object in objects {
            if let Ok(object) = decode::<RbacObject>(object.to_string().as_bytes()) {
                has_cluster_role |= object.kind == "ClusterRole";
                self.add(&object.kind.clone(), object);
            }
        }
        if has_cluster_role {
            self.aggregate();
        }
    }

    fn add(&mut self, kind: &str, object: RbacObject) {
        match kind {
            "Role" | "ClusterRole" => {
                let role = object.into_role(kind == "Role");
                self.roles.insert(role.id.clone(), Arc::new(role));
            }
            "RoleBinding" | "ClusterRoleBinding" => {
                self.bind(object.into_binding(kind == "RoleBinding"))
            }
            _ => {}
        }
    }

    /// Adds a binding, in place of any earlier one of its name.
    fn bind(&mut self, binding: Binding) {
        if self.offline {
            self.assume_scc_role(&binding.role);
        }
        let binding = Arc::new(binding);
        let key = (binding.namespace.clone(), binding.name.clone());
        if let Some(replaced) = self.bindings.insert(key, Arc::clone(&binding)) {
            self.remove_from_index(&replaced);
        }
        for subject in &binding.subjects {
            let by_namespace = self.by_subject.entry(subject.clone()).or_default();
            by_namespace.entry(binding.namespace.clone()).or_default().push(Arc::clone(&binding));
        }
    }

    /// Adds the role, if it is one by which OpenShift offers an SCC and the input lacks it.
    fn assume_scc_role(&mut self, role: &RoleId) {
        if role.namespace.is_none()
            && !self.roles.contains_key(role)
            && let Some(manifest) = bootstrap::scc_role(&role.name)
            && let Ok(object) = serde_json::from_value(manifest)
        {
            self.add("ClusterRole", object);
        }
    }

    fn remove_from_index(&mut self, binding: &Binding) {
        for subject in &binding.subjects {
            if let Some(by_namespace) = self.by_subject.get_mut(subject)
                && let Some(bindings) = by_namespace.get_mut(&binding.namespace)
            {
                bindings.retain(|other| other.name != binding.name);
            }
        }
    }

    /// Does the aggregation controller's work: members' rules replace a role's own.
    fn aggregate(&mut self) {
        let cluster_roles: Vec<&Role> = self
            .roles
            .values()
            .map(Arc::as_ref)
            .filter(|role| role.id.namespace.is_none())
            .collect();
        let mut members: FxHashMap<&Str, Vec<&Role>> = FxHashMap::default();
        for role in cluster_roles.iter().filter(|role| !role.aggregates.is_empty()) {
            for other in cluster_roles.iter().filter(|other| other.id != role.id) {
                if role.aggregates.iter().any(|selector| selector.matches(&other.labels)) {
                    members.entry(&role.id.name).or_default().push(other);
                }
            }
        }
        let rules_of = |name: &Str| {
            let mut rules = BTreeSet::new();
            let mut seen = BTreeSet::from([name]);
            let mut pending = members.get(name).cloned().unwrap_or_default();
            while let Some(role) = pending.pop() {
                if !seen.insert(&role.id.name) {
                    continue;
                }
                match members.get(&role.id.name) {
                    Some(nested) => pending.extend(nested),
                    None => rules.extend(&role.rules),
                }
            }
            rules.into_iter().cloned().collect()
        };
        self.aggregated = members.keys().map(|name| ((*name).clone(), rules_of(name))).collect();
    }

    /// Whether a role that could be read grants the permission. See [`Self::verdict`] for the
    /// difference between "no" and "unknown".
    pub fn allows(&self, subject: &Subject, permission: &Permission) -> bool {
        self.granted_by(subject, permission).is_some()
    }

    /// The first binding that gives the subject the permission.
    pub fn granted_by(&self, subject: &Subject, permission: &Permission) -> Option<&Binding> {
        self.bindings_in(subject, permission.namespace())
            .find(|binding| self.grants(binding, permission))
    }

    /// Whether the binding's role has a rule for the permission, in whatever namespace.
    pub fn grants(&self, binding: &Binding, permission: &Permission) -> bool {
        self.rules(&binding.role)
            .is_some_and(|rules| rules.iter().any(|rule| rule.matches(permission)))
    }

    /// Whether the subject holds the permission. The answer is unknown where a role or binding that
    /// could not be read might grant it.
    pub fn verdict(&self, subject: &Subject, permission: &Permission) -> AccessDecision {
        if self.allows(subject, permission) {
            return AccessDecision::Allowed;
        }
        self.verdict_without_grant(subject, permission.namespace())
    }

    /// The verdict on each of these permissions, which must all be in one namespace. The subject's
    /// roles are looked up only once.
    pub fn verdicts(&self, subject: &Subject, permissions: &[Permission]) -> Vec<AccessDecision> {
        let namespace = permissions.first().and_then(Permission::namespace);
        let roles =
            self.bindings_in(subject, namespace).filter_map(|binding| self.rules(&binding.role));
        let rules: Vec<&PolicyRule> = roles.flatten().collect();
        let denial = self.verdict_without_grant(subject, namespace);
        let verdict = |permission| {
            if rules.iter().any(|rule| rule.matches(permission)) {
                AccessDecision::Allowed
            } else {
                denial.clone()
            }
        };
        permissions.iter().map(verdict).collect()
    }

    /// The verdict on what no role that could be read grants.
    fn verdict_without_grant(&self, subject: &Subject, namespace: Option<&str>) -> AccessDecision {
        let unread_bindings = self
            .gap_of(&Kind::CLUSTER_ROLE_BINDING, None)
            .or_else(|| self.gap_of(&Kind::ROLE_BINDING, Some(namespace?)));
        let why_unknown = unread_bindings.map(Gap::to_string).or_else(|| {
            self.bindings_in(subject, namespace).find_map(|binding| self.why_unknown(&binding.role))
        });
        why_unknown.map_or(AccessDecision::Denied, AccessDecision::Unknown)
    }

    /// Why a role that is not here may exist all the same.
    fn why_unknown(&self, role: &RoleId) -> Option<String> {
        if self.roles.contains_key(role) {
            return None;
        }
        let is_control_plane_scope =
            role.namespace.as_ref().is_none_or(|namespace| namespace == "kube-system");
        if self.offline && is_control_plane_scope && role.name.starts_with("system:") {
            return Some(format!("{role} may come with the cluster, and is not in the input"));
        }
        if self.kept_elsewhere.contains(role) {
            return Some(format!("{role} is not in the input; add it with -f, or pass --live"));
        }
        let kind = if role.namespace.is_some() { Kind::ROLE } else { Kind::CLUSTER_ROLE };
        self.gap_of(&kind, role.namespace.as_deref()).map(Gap::to_string)
    }

    /// Whether the role is known not to exist.
    pub fn lacks(&self, role: &RoleId) -> bool {
        !self.roles.contains_key(role) && self.why_unknown(role).is_none()
    }

    /// Why the kind could not be listed in this namespace or, given none, cluster-wide.
    fn gap_of(&self, kind: &Kind, namespace: Option<&str>) -> Option<&Gap> {
        let unread = self.unread.iter().find(|unread| unread.kind == *kind)?;
        namespace.is_none_or(|namespace| !unread.except.contains(namespace)).then_some(&unread.gap)
    }

    /// What could not be listed cluster-wide. Offline there is nothing: the input counts as
    /// complete.
    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        self.unread.iter().map(|unread| &unread.gap)
    }

    /// A role's rules, after aggregation.
    pub fn rules(&self, role: &RoleId) -> Option<&[PolicyRule]> {
        if role.namespace.is_none()
            && let Some(rules) = self.aggregated.get(&role.name)
        {
            return Some(rules);
        }
        Some(&self.roles.get(role)?.rules)
    }

    /// The subject's bindings that hold in a namespace or, given none, cluster-wide.
    pub fn bindings_in(
        &self,
        subject: &Subject,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = &Binding> + use<'_> {
        let namespace = namespace.map(Str::from);
        self.bindings_by_namespace(subject).into_iter().flat_map(move |by_namespace| {
            let local = if namespace.is_some() { by_namespace.get(&namespace) } else { None };
            by_namespace.get(&None).into_iter().chain(local).flatten().map(Arc::as_ref)
        })
    }

    /// The subject's bindings, wherever they hold.
    pub fn bindings_of(&self, subject: &Subject) -> impl Iterator<Item = &Binding> + use<'_> {
        self.bindings_by_namespace(subject)
            .into_iter()
            .flat_map(BTreeMap::values)
            .flatten()
            .map(Arc::as_ref)
    }

    /// The bindings of the subject's user, then those of each of its groups.
    fn bindings_by_namespace(&self, subject: &Subject) -> Vec<&BindingsByNamespace> {
        let groups = subject.groups.iter().cloned().map(BindingSubject::Group);
        [BindingSubject::User(subject.user.clone())]
            .into_iter()
            .chain(groups)
            .filter_map(|bound| self.by_subject.get(&bound))
            .collect()
    }

    /// The bindings that name the subject itself, and not just one of its groups.
    pub fn bindings_naming(&self, subject: &Subject) -> impl Iterator<Item = &Binding> + use<'_> {
        let by_namespace = self.by_subject.get(&BindingSubject::User(subject.user.clone()));
        by_namespace.into_iter().flat_map(BTreeMap::values).flatten().map(Arc::as_ref)
    }

    /// The roles that no binding refers to, in order.
    pub fn unbound_roles(&self) -> BTreeSet<&RoleId> {
        let mut roles: BTreeSet<_> = self.roles.keys().collect();
        for binding in self.bindings.values() {
            roles.remove(&binding.role);
        }
        roles
    }

    /// Every user and service account that a binding names, in no order.
    pub fn users(&self) -> impl Iterator<Item = &str> {
        self.by_subject.keys().filter_map(|bound| match bound {
            BindingSubject::User(user) => Some(user.as_str()),
            BindingSubject::Group(_) => None,
        })
    }
}

/// Lists one RBAC kind cluster-wide or, if that is refused, in each of `namespaces`.
async fn list(
    source: &Source,
    kind: &Kind,
    namespaces: &[&str],
) -> Result<(Vec<RbacObject>, Option<UnreadKind>), cluster::Error> {
    let mut objects = Vec::new();
    // With `--live`, the files' objects arrive even when the server refuses its own.
    let gap = match source.each(kind, &ListOptions::all(), |object| objects.push(object)).await? {
        Ok(()) | Err(Gap::NotInInput { .. }) => return Ok((objects, None)),
        Err(gap) => gap,
    };
    let mut except = BTreeSet::new();
    if kind.scope == crate::k8s::Scope::Namespaced {
        let queries: Vec<ListOptions> =
            namespaces.iter().map(|namespace| ListOptions::namespace(namespace)).collect();
        let listings =
            try_join_all(queries.iter().map(|query| source.list::<RbacObject>(kind, query)))
                .await?;
        for (namespace, listing) in namespaces.iter().zip(listings) {
            if let Ok(listing) = listing {
                objects.extend(listing);
                except.insert(Str::from(*namespace));
            }
        }
    }
    Ok((objects, Some(UnreadKind { kind: kind.clone(), gap, except })))
}

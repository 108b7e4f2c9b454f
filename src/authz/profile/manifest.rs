//! A manifest's roles and bindings, taken as a profile.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::needs::{Entry, Profile, Purpose, Scope};
use crate::authz::evaluator::Evaluator;
use crate::authz::objects::{Binding, BindingSubject, RbacObject, RoleId};
use crate::authz::permission::STANDARD_VERBS;
use crate::authz::rule::PolicyRule;
use crate::authz::subject::{AUTHENTICATED, SERVICE_ACCOUNTS, Subject};
use crate::k8s::{Kind, ListOptions, decode};
use crate::manifest::{InputError, Manifests};

/// The roles and bindings of a manifest that is given in place of a profile.
#[derive(Clone, Debug)]
pub struct Manifest {
    name: String,
    /// The manifest's roles that have rules.
    roles: Vec<RoleId>,
    bindings: Vec<Binding>,
    /// Also knows the roles that every cluster has.
    evaluator: Evaluator,
}

/// What a manifest says that one subject needs.
pub struct ManifestNeeds {
    /// The needs, with each role as a step of the role's name.
    pub profile: Profile,
    /// Roles that the manifest binds to others, or to no one.
    pub left_out: Vec<RoleId>,
    /// Roles that the manifest binds to the subject, and whose rules are not known.
    pub undefined: Vec<RoleId>,
    /// Whom the manifest binds, if it binds nothing to the subject. All its roles are then needs.
    pub only_others: BTreeSet<BindingSubject>,
    /// The subject gets only what everyone gets, so the manifest may be meant for another account.
    pub only_as_anyone: bool,
}

impl Manifest {
    pub fn new(name: &str, files: &Manifests) -> Result<Self, InputError> {
        let list = |kind: Kind| {
            let mut objects: Vec<RbacObject> = Vec::new();
            let mut take = |json: &[u8]| decode(json).map(|object| objects.push(object));
            files.each(&kind, &ListOptions::all(), &mut take).map(|()| objects.into_iter())
        };
        let mut roles = Vec::new();
        let mut bindings = Vec::new();
        for (namespaced, role_kind, binding_kind) in [
            (false, Kind::CLUSTER_ROLE, Kind::CLUSTER_ROLE_BINDING),
            (true, Kind::ROLE, Kind::ROLE_BINDING),
        ] {
            roles.extend(list(role_kind)?.map(|role| role.into_role(namespaced)));
            bindings.extend(list(binding_kind)?.map(|binding| binding.into_binding(namespaced)));
        }
        let with_rules = roles.iter().filter(|role| !role.rules.is_empty());
        let ids = with_rules.map(|role| role.id.clone()).collect();
        let evaluator = Evaluator::offline().with(roles, bindings.clone());
        Ok(Self { name: name.into(), roles: ids, bindings, evaluator })
    }

    pub fn bindings(&self) -> &[Binding] {
        &self.bindings
    }

    /// The names of the roles that it defines or binds.
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.roles
            .iter()
            .chain(self.bindings.iter().map(|binding| &binding.role))
            .map(|role| role.name.as_str())
    }

    /// What the manifest gives the subject, each role where its binding applies. `steps` name
    /// further roles to take as needs.
    pub fn needs_of(&self, subject: &Subject, steps: &[String]) -> ManifestNeeds {
        let mut entries = Vec::new();
        let mut bound_roles = Vec::new();
        let mut undefined = Vec::new();
        let mut is_singled_out = false;
        for binding in &self.bindings {
            let mut matching =
                binding.subjects.iter().filter(|bound| bound.includes(subject)).peekable();
            if matching.peek().is_none() {
                continue;
            }
            is_singled_out |= !matching.all(is_everyone);
            bound_roles.push(&binding.role);
            entries.extend(self.entries(&binding.role, binding.namespace.as_deref()));
            if self.evaluator.rules(&binding.role).is_none() {
                undefined.push(binding.role.clone());
            }
        }
        let binds_subject = !bound_roles.is_empty();

        let mut left_out = Vec::new();
        for role in self.roles.iter().filter(|role| !bound_roles.contains(role)) {
            if !binds_subject || steps.iter().any(|step| *step == role.name) {
                entries.extend(self.entries(role, role.namespace.as_deref()));
            } else {
                left_out.push(role.clone());
            }
        }
        let mut only_others = BTreeSet::new();
        if !binds_subject {
            only_others.extend(self.bindings.iter().flat_map(|binding| &binding.subjects).cloned());
        }
        ManifestNeeds {
            profile: Profile { name: self.name.clone(), entries, ..Profile::default() },
            left_out,
            undefined,
            only_others,
            only_as_anyone: binds_subject && !is_singled_out,
        }
    }

    /// The role's rules as needs in a namespace or, given none, cluster-wide.
    fn entries(&self, role: &RoleId, namespace: Option<&str>) -> Vec<Entry> {
        let purpose = Arc::new(Purpose {
            step: role.name.to_string(),
            consequence: format!("holds less than {role} of {} gives", self.name),
            in_role: role.namespace.is_some(),
            ..Purpose::default()
        });
        let entry = |rule: &PolicyRule| {
            let mut rule = spell_out_verbs(rule);
            // A RoleBinding gives no path.
            if namespace.is_some() {
                rule.paths.clear();
            }
            let scope = namespace.map_or(Scope::Cluster, |name| Scope::Namespace(name.into()));
            Entry { rule, scope, purpose: Arc::clone(&purpose), ..Entry::default() }
        };
        self.evaluator.rules(role).unwrap_or_default().iter().map(entry).collect()
    }
}

fn is_everyone(bound: &BindingSubject) -> bool {
    matches!(bound, BindingSubject::Group(group) if group == AUTHENTICATED || group == SERVICE_ACCOUNTS)
}

/// `*` as the verbs that it stands for in practice, so that a grant needs no wildcard.
fn spell_out_verbs(rule: &PolicyRule) -> PolicyRule {
    let mut rule = rule.clone();
    if rule.has_verb("*") {
        let verbs = if rule.paths.is_empty() { &STANDARD_VERBS[..] } else { &["get"] };
        rule.verbs.retain(|verb| verb != "*");
        rule.verbs.extend(verbs.iter().map(ToString::to_string));
    }
    rule
}

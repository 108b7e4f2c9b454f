//! One subject, and the permissions that it is asked about.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::authz::{Permission, Purpose, STANDARD_VERBS, Subject, Target};
use crate::cluster::ResourceScopes;
use crate::k8s::Scope;
use crate::rbac::ids;
use crate::rbac::log::{DenialContext, LoggedNamespace};
use crate::rbac::snapshot::components::Component;
use crate::report::{Finding, Severity};
use crate::words;

/// One subject, and what it needs.
pub(crate) struct AccessQuery {
    pub subject: Subject,
    pub needs: Vec<Requirement>,
    /// Optional needs that are not checked, and are no excess either.
    pub tolerated: Vec<Permission>,
}

/// A permission that the subject needs, and what says so.
#[derive(Clone, Debug)]
pub(crate) struct Requirement {
    pub permission: Permission,
    pub source: NeedSource,
    /// The need is another identity's, so it is checked but not granted.
    pub withheld: bool,
}

/// What says that a permission is needed.
#[derive(Clone, Debug)]
pub(crate) enum NeedSource {
    /// A profile, with the component whose version and settings picked the need.
    Profile(Arc<Purpose>, Option<Arc<Component>>),
    /// A role in a manifest, which may hold rules that never apply.
    Role(Arc<Purpose>),
    /// A denial in a log.
    Log(DenialContext),
    /// The next request of a client that the log shows refused.
    Implied(DenialContext),
    /// What the subject's roles were meant to give, by the slip that this sentence names.
    Meant(String),
    /// A request that an audit log shows allowed.
    AuditLog,
}

impl Requirement {
    pub(crate) fn new(permission: Permission, source: NeedSource) -> Self {
        Self { permission, source, withheld: false }
    }

    pub(crate) fn component(&self) -> Option<&Arc<Component>> {
        match &self.source {
            NeedSource::Profile(_, component) => component.as_ref(),
            _ => None,
        }
    }
}

impl NeedSource {
    pub(crate) fn purpose(&self) -> Option<&Arc<Purpose>> {
        match self {
            Self::Profile(purpose, _) | Self::Role(purpose) => Some(purpose),
            _ => None,
        }
    }

    pub(crate) fn context(&self) -> Option<&DenialContext> {
        match self {
            Self::Log(context) | Self::Implied(context) => Some(context),
            _ => None,
        }
    }

    /// What follows from lacking the permission. It reads after "Effect:".
    pub(crate) fn consequence(&self) -> &str {
        match self {
            Self::Profile(purpose, _) | Self::Role(purpose) => &purpose.consequence,
            Self::Log(_) | Self::Implied(_) | Self::Meant(_) => "is refused, as a log showed",
            Self::AuditLog => "can no longer do what an audit log showed",
        }
    }
}

impl AccessQuery {
    pub(crate) fn new(subject: Subject) -> Self {
        Self { subject, needs: Vec::new(), tolerated: Vec::new() }
    }

    /// Restates each need as the authorizer will see the real request. Returns a warning if a
    /// manifest's Role has rules on cluster-scoped resources.
    pub(crate) fn normalize(&mut self, served: &ResourceScopes) -> Option<Finding> {
        let mut ineffective = BTreeSet::new();
        for need in std::mem::take(&mut self.needs) {
            let is_real_request = need
                .source
                .context()
                .is_some_and(|context| context.namespace != LoggedNamespace::OneOrAll);
            if is_real_request || matches!(need.source, NeedSource::AuditLog) {
                self.needs.push(need);
                continue;
            }
            for stated in expand_wildcard(need.permission, served) {
                let permission = as_requested(stated.clone(), served);
                let is_cluster_scoped = stated
                    .namespace()
                    .is_some_and(|namespace| permission.namespace() != Some(namespace));
                if is_cluster_scoped && matches!(need.source, NeedSource::Role(_)) {
                    // A ClusterRole is written for any binding, so only in a Role is that a slip.
                    let in_role =
                        matches!(&need.source, NeedSource::Role(purpose) if purpose.in_role);
                    if in_role && let Some(resource) = stated.resource() {
                        ineffective.insert(resource.qualified());
                    }
                } else {
                    self.needs.push(Requirement {
                        permission,
                        source: need.source.clone(),
                        withheld: need.withheld,
                    });
                }
            }
        }
        let tolerated = std::mem::take(&mut self.tolerated).into_iter();
        self.tolerated = tolerated.map(|permission| as_requested(permission, served)).collect();
        if ineffective.is_empty() {
            return None;
        }
        let message = format!(
            "A Role in the manifest has rules on {}. They grant nothing outside a ClusterRole, so \
             they were not checked.",
            words::list(&ineffective)
        );
        Some(Finding::new(ids::LEFT_OUT, Severity::Warning, message))
    }
}

/// `*` in one API group, as the resources that the server has there.
fn expand_wildcard(permission: Permission, served: &ResourceScopes) -> Vec<Permission> {
    let Some(all) = permission.resource().filter(|resource| resource.resource == "*") else {
        return vec![permission];
    };
    let each: Vec<Permission> = served
        .members(&all.group)
        .map(|resource| Permission::new(&permission.verb, &all.group, resource))
        .map(|one| one.with_namespace(permission.namespace()).with_name(permission.name()))
        .collect();
    if each.is_empty() { vec![permission] } else { each }
}

/// The permission with the namespace that the real request has. A request for a cluster-scoped
/// resource has none, except one about a namespace itself. Verbs such as `use` and `bind` are asked
/// in the namespace where the object is put to use.
fn as_requested(mut permission: Permission, served: &ResourceScopes) -> Permission {
    let verb = permission.verb.as_str();
    if let Target::Resource(resource) = &mut permission.target
        && served.scope(&resource.group, resource.split().0) == Some(Scope::Cluster)
        && STANDARD_VERBS.contains(&verb)
    {
        let on_one_namespace = resource.group.is_empty()
            && resource.split().0 == "namespaces"
            && ["get", "update", "patch", "delete"].contains(&verb);
        if on_one_namespace {
            resource.name = resource.name.take().or(resource.namespace.take());
            resource.namespace.clone_from(&resource.name);
        } else {
            resource.namespace = None;
        }
    }
    permission
}

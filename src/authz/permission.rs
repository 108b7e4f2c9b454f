//! One thing that a subject may or may not do.

use std::fmt;

/// The verbs of ordinary resources, in the order in which roles and tables list them.
pub const STANDARD_VERBS: [&str; 8] =
    ["get", "list", "watch", "create", "update", "patch", "delete", "deletecollection"];

/// Resources whose objects get new names all the time.
const SHORT_LIVED: [&str; 8] = [
    "pods",
    "replicasets",
    "jobs",
    "events",
    "nodes",
    "endpointslices",
    "controllerrevisions",
    "certificatesigningrequests",
];

/// Sorts the standard verbs in their customary order, and any others after them.
pub fn verb_order(verb: &str) -> (usize, &str) {
    let rank = STANDARD_VERBS.iter().position(|standard| *standard == verb);
    (rank.unwrap_or(STANDARD_VERBS.len()), verb)
}

/// A request as an authorizer sees it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Permission {
    pub target: Target,
    pub verb: String,
}

/// What a request acts on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Target {
    Resource(Resource),
    /// A non-resource URL, such as `/metrics`.
    Path(String),
}

/// An API resource, perhaps narrowed to one namespace or one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    /// The plural, with `/subresource` if there is one.
    pub resource: String,
    /// `None` is the cluster scope, which includes every namespace.
    pub namespace: Option<String>,
    /// `None` is any object.
    pub name: Option<String>,
}

/// Whether a subject holds a permission.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccessDecision {
    Allowed,
    /// Nothing grants it; a role would.
    Denied,
    /// An authorizer other than RBAC refuses it outright, for this reason. No role overrides that.
    ExplicitDeny(String),
    /// The question could not be answered, for this reason.
    Unknown(String),
}

impl Permission {
    /// `verb` on any object of `resource` (`pods`, `pods/eviction`), cluster-wide.
    pub fn new(verb: &str, group: &str, resource: &str) -> Self {
        let resource = Resource {
            group: group.to_owned(),
            resource: resource.to_owned(),
            namespace: None,
            name: None,
        };
        Self { verb: verb.to_owned(), target: Target::Resource(resource) }
    }

    pub fn on_path(verb: &str, path: &str) -> Self {
        Self { verb: verb.to_owned(), target: Target::Path(path.to_owned()) }
    }

    /// The same permission, in one namespace only.
    pub fn within(self, namespace: &str) -> Self {
        self.with_namespace(Some(namespace))
    }

    /// The same permission, on one object only.
    pub fn named(self, name: &str) -> Self {
        self.with_name(Some(name))
    }

    pub fn with_namespace(mut self, namespace: Option<&str>) -> Self {
        if let Target::Resource(resource) = &mut self.target {
            resource.namespace = namespace.map(str::to_owned);
        }
        self
    }

    pub fn with_name(mut self, name: Option<&str>) -> Self {
        if let Target::Resource(resource) = &mut self.target {
            resource.name = name.map(str::to_owned);
        }
        self
    }

    pub fn resource(&self) -> Option<&Resource> {
        match &self.target {
            Target::Resource(resource) => Some(resource),
            Target::Path(_) => None,
        }
    }

    pub fn namespace(&self) -> Option<&str> {
        self.resource()?.namespace.as_deref()
    }

    pub fn name(&self) -> Option<&str> {
        self.resource()?.name.as_deref()
    }

    /// The permissions that include this one: without its name, its namespace, or both.
    pub fn wider(&self) -> impl Iterator<Item = Self> {
        let unnamed = self.clone().with_name(None);
        [self.clone().with_namespace(None), unnamed.clone().with_namespace(None), unnamed]
            .into_iter()
            .filter(move |wider| wider != self)
    }

    /// Whether the permission is about exactly this resource or subresource.
    pub fn is_on(&self, group: &str, resource: &str) -> bool {
        self.resource().is_some_and(|target| target.group == group && target.resource == resource)
    }

    /// Whether it creates an object. The authorizer sees no name then, so a rule with
    /// `resourceNames` never permits it, though a review that gives the name passes.
    pub fn creates_object(&self) -> bool {
        self.verb == "create" && self.resource().is_some_and(|target| target.split().1.is_none())
    }

    /// The same, without a name that will not come again, such as a pod's.
    pub fn without_generated_name(self) -> Self {
        let is_generated =
            self.resource().is_some_and(|target| SHORT_LIVED.contains(&target.split().0));
        if is_generated { self.with_name(None) } else { self }
    }

    /// Whether a rule that granted it would hold a wildcard. In a name, `*` is only a character.
    pub fn has_wildcard(&self) -> bool {
        self.verb.contains('*')
            || match &self.target {
                Target::Resource(resource) => {
                    resource.group.contains('*') || resource.resource.contains('*')
                }
                Target::Path(path) => path.ends_with('*'),
            }
    }
}

impl Resource {
    /// The resource and its subresource, apart.
    pub fn split(&self) -> (&str, Option<&str>) {
        match self.resource.split_once('/') {
            Some((parent, subresource)) => (parent, Some(subresource)),
            None => (&self.resource, None),
        }
    }

    /// As in `deployments.apps/scale`.
    pub fn qualified(&self) -> String {
        let (parent, subresource) = self.split();
        let dot = if self.group.is_empty() { "" } else { "." };
        let slash = if subresource.is_some() { "/" } else { "" };
        format!("{parent}{dot}{}{slash}{}", self.group, subresource.unwrap_or_default())
    }
}

impl Target {
    /// What is acted on, without the namespace: `leases.coordination.k8s.io "lock"`.
    pub fn label(&self) -> String {
        match self {
            Self::Resource(resource) => match &resource.name {
                Some(name) => format!("{} {name:?}", resource.qualified()),
                None => resource.qualified(),
            },
            Self::Path(path) => format!("path {path}"),
        }
    }
}

impl AccessDecision {
    pub fn is_allowed(&self) -> bool {
        *self == Self::Allowed
    }

    pub fn is_denied(&self) -> bool {
        self.known() == Some(false)
    }

    /// Whether the permission is allowed, or None if that is unknown.
    pub fn known(&self) -> Option<bool> {
        match self {
            Self::Allowed => Some(true),
            Self::Denied | Self::ExplicitDeny(_) => Some(false),
            Self::Unknown(_) => None,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label())?;
        match self {
            Self::Resource(Resource { namespace: Some(namespace), .. }) => {
                write!(f, " in namespace {namespace}")
            }
            Self::Resource(_) => f.write_str(" cluster-wide"),
            Self::Path(_) => Ok(()),
        }
    }
}

/// Reads after "may" or "cannot": `patch deployments.apps in namespace shop`.
impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.target)
    }
}

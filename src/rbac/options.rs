//! All that one check is asked.

use super::input::ProfileInput;
use super::log::{AuditedRequests, Log};
use crate::authz::{Purpose, Subject, Version};
use crate::k8s::Selector;
use crate::report::FailurePolicy;

/// What `can-i-profile` is asked to check. The default finds and checks the installed components of
/// the whole cluster.
#[derive(Default)]
pub struct Options {
    pub profiles: Vec<ProfileInput>,
    /// Check whatever runs the images of these profiles, as happens with none for the built-in
    /// ones.
    pub discover: bool,
    pub log: Option<Log>,
    /// Print the least roles that cover these requests.
    pub least: Option<AuditedRequests>,
    /// Who is checked. The default is whoever the log names, or else the caller.
    pub subject: Option<Subject>,
    /// Further groups of the subject.
    pub groups: Vec<String>,
    /// Who `--as` names. Offline, that is the caller.
    pub impersonated: Option<Subject>,
    pub namespaces: Namespaces,
    pub selection: Selection,
    /// Also list what the subject holds beyond its needs.
    pub excess: bool,
    /// Offline, an input with no role or binding at all leaves the needs unknown, and not denied.
    pub roles_may_be_elsewhere: bool,
    pub policy: FailurePolicy,
}

/// Where the component acts, or where components are looked for.
#[derive(Clone, Debug, Default)]
pub enum Namespaces {
    #[default]
    All,
    One(String),
    Selected(Selector),
}

/// Which needs count.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Where the component runs.
    pub own_namespace: Option<String>,
    /// Where the component's caches list and watch.
    pub watched: Vec<String>,
    pub version: Option<Version>,
    pub optional: bool,
    /// Empty for every step of the component's main identity.
    pub steps: Vec<String>,
    /// Take a log's denials to be about any object, not just the one named.
    pub any_name: bool,
}

impl Namespaces {
    pub(super) fn one(&self) -> Option<&str> {
        match self {
            Self::One(namespace) => Some(namespace),
            _ => None,
        }
    }
}

impl Options {
    /// The subject that the flags name, or the only one that a log does.
    pub fn stated_subject(&self) -> Option<Subject> {
        if self.subject.is_some() {
            return self.subject.clone();
        }
        if let Some(audited) = &self.least
            && let Some(user) = &audited.user
        {
            return Some(Subject::user(user));
        }
        let mut users = self.log.as_ref()?.users();
        if users.len() == 1 { users.pop_first().map(Subject::user) } else { None }
    }

    /// Whether `--least` has requests to go by. With none, every rule would count as unused.
    pub(super) fn prints_least_roles(&self) -> bool {
        self.least.as_ref().is_some_and(|audited| audited.allowed > 0)
    }

    /// Whether the report lists what the subject holds beyond its needs.
    pub(super) fn lists_excess(&self) -> bool {
        self.excess || self.prints_least_roles()
    }

    /// Whether all that there is to check is a log without a denial, which takes no cluster.
    pub fn asks_nothing(&self) -> bool {
        self.profiles.is_empty() && self.log.as_ref().is_some_and(|log| log.denials.is_empty())
    }
}

impl Selection {
    /// Whether the needs of this purpose are checked.
    pub(super) fn picks(&self, purpose: &Purpose) -> bool {
        if self.steps.is_empty() {
            !purpose.separate && (self.optional || !purpose.optional)
        } else {
            // A step that is named in full is wanted, optional or not.
            self.steps.iter().any(|step| {
                purpose.step == *step
                    || (purpose.is_in(step) && (self.optional || !purpose.optional))
            })
        }
    }
}

//! The grammar of an authorizer's refusal, read outwards from its "cannot":
//!
//! ```text
//! [RES "NAME" is forbidden:] User "U" cannot VERB TARGET SCOPE [: REASON]
//!                            User "U" cannot VERB path "/P"
//! TARGET = resource "RES[/SUB]" in API group "G" | [all] RES[.GROUP][/SUB] | RES/SUB.GROUP
//! SCOPE  = in the namespace "NS" | at the cluster scope | in project "NS" | in the cluster
//! ```

use super::clean::SPACE;
use super::cursor::{Cursor, identity, joined, word};
use crate::authz::{Permission, Resource, Target};
use crate::k8s::resources;

const LONGEST_USER: usize = 400;
const LONGEST_NAME: usize = 600;
const LONGEST_TARGET: usize = 200;

/// Without quotes, only a known verb tells where the resource begins. Longer spellings come first.
const UNQUOTED_VERBS: [&str; 13] = [
    "deletecollection",
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "proxy",
    "impersonate",
    "use",
    "bind",
    "escalate",
];

/// One refused request as a log states it, with nothing inferred.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Denial {
    /// Empty where the message does not say.
    pub user: String,
    pub permission: Permission,
}

/// What the log says around a denial.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DenialContext {
    /// Roles that a binding refers to and the server did not find, as `ClusterRole NAME`.
    pub missing_roles: Vec<String>,
    /// GKE Autopilot refused the request, whatever the roles.
    pub warden: bool,
    pub namespace: LoggedNamespace,
    pub client: ClientLoop,
}

/// What a message says of the request's namespace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LoggedNamespace {
    #[default]
    Stated,
    /// The request may have been for one namespace, or for all.
    OneOrAll,
    /// The request was for one namespace, which the message does not name.
    Unnamed,
}

/// The part of a client library that made the request, and so tells which come next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ClientLoop {
    #[default]
    Unknown,
    Reflector,
    LeaderElection,
}

/// What the text around a "cannot" turned out to be.
pub(crate) enum Parsed {
    Whole(Denial, DenialContext),
    /// The text starts as a denial, and breaks off before its scope.
    CutOff,
    Other,
}

/// Reads a denial from the text before and after its "cannot". Each cursor is left where its
/// reading ended.
pub(crate) fn parse(before: &mut Cursor<'_>, after: &mut Cursor<'_>) -> Parsed {
    let Some(user) = user(before) else { return Parsed::Other };
    let start = *after;
    let verb = after.until(b'"').and_then(|words| word(words, b"*:-")).unwrap_or_default();
    let permission = if let Some(verb) = verb.strip_suffix("resource") {
        match quoted_target(verb, after) {
            Some(permission) => Some(permission),
            None => return Parsed::CutOff,
        }
    } else if let Some(verb) = verb.strip_suffix("path") {
        let path = after.quoted().map(joined).filter(|path| path.starts_with('/'));
        path.map(|path| Permission::on_path(verb, &path))
    } else {
        *after = start;
        if is_echo(*before) { None } else { unquoted_target(*before, after) }
    };
    let Some(mut permission) = permission.filter(|permission| !permission.verb.is_empty()) else {
        return Parsed::Other;
    };
    if let Target::Resource(resource) = &mut permission.target {
        resource.name = name(before, &resource.resource);
    }
    Parsed::Whole(Denial { user, permission }, reason(after))
}

/// Reads back over `User "U"`. A name may hold an apostrophe, which cleaning made a quote.
pub(crate) fn user(before: &mut Cursor<'_>) -> Option<String> {
    if before.quotes_back() == 0 {
        return None;
    }
    let text = before.0;
    for _ in 0..3 {
        before.back_to_quote()?;
        let name = &text[before.0.len()..];
        before.quotes_back();
        if name.len() <= LONGEST_USER && (before.eat_back("User") || before.eat_back("user")) {
            return Some(identity(name)).filter(|name| !name.is_empty());
        }
    }
    None
}

/// Reads back over `"NAME" is forbidden:`.
pub(crate) fn name(before: &mut Cursor<'_>, resource: &str) -> Option<String> {
    if !before.eat_back("is forbidden:") {
        return None;
    }
    let quotes = Some(before.quotes_back()).filter(|quotes| *quotes > 0)?;
    let name = before.back_to_quote().filter(|name| name.len() <= LONGEST_NAME)?;
    let name = if matches!(resource, "users" | "groups") { identity(name) } else { joined(name) };
    (before.quotes_back() == quotes && !name.is_empty()).then_some(name)
}

/// Reads `"RES" in API group "G" SCOPE`, the form of Kubernetes since 1.12.
fn quoted_target(verb: &str, after: &mut Cursor<'_>) -> Option<Permission> {
    let resource = word(after.quoted()?, b"*./_-")?;
    after.expect("in API group \"")?;
    after.quotes();
    let (group, namespace) = match scope(after) {
        Some(namespace) => (String::new(), namespace),
        None => (word(after.rest_of_quoted()?, b"*.-")?, scope(after)?),
    };
    Some(Permission {
        verb: verb.to_owned(),
        target: Target::Resource(Resource { group, resource, namespace, name: None }),
    })
}

/// The form of Kubernetes before 1.12 and of OpenShift 3.
fn unquoted_target(mut before: Cursor<'_>, after: &mut Cursor<'_>) -> Option<Permission> {
    let verb = UNQUOTED_VERBS.iter().find(|verb| after.eat(verb))?;
    let text = after.0;
    let mut ends = 0..text.len().min(LONGEST_TARGET);
    let (mut target, namespace) = ends.find_map(|end| {
        *after = Cursor(&text[end..]);
        let says_all = Cursor(after.0).eat("in the cluster");
        let namespace = scope(after)?;
        let mut target = Cursor(&text[..end]);
        if says_all {
            target.eat("all");
        }
        Some((target.0, namespace))
    })?;
    target = target.trim_ascii();
    let qualified = word(target, b"./-")?;
    let (parent, subresource) = qualified.split_at(qualified.find('/').unwrap_or(qualified.len()));
    let (resource, group) = parent.split_once('.').unwrap_or((parent, ""));
    let (subresource, group) = subresource.split_once('.').unwrap_or((subresource, group));

    // A space is either a split in one word, or prose: "cannot delete protected pods in project".
    if before.eat_back("is forbidden:") && before.quotes_back() > 0 {
        before.back_to_quote();
        before.quotes_back();
    }
    let is_one_word = !target.contains(&SPACE)
        || resources::built_in_group(resource).is_some()
        || before.eat_back(parent);
    if !is_one_word || resource.is_empty() {
        return None;
    }
    let permission = Permission::new(verb, group, &format!("{resource}{subresource}"));
    Some(permission.with_namespace(namespace.as_deref()))
}

/// Whether the denial only repeats another refusal's words. OpenShift 3 repeats the refusal as its
/// reason, and a webhook may borrow the wording.
fn is_echo(mut before: Cursor<'_>) -> bool {
    before.eat_back("denied the request:")
        || before.eat_back("at the cluster scope:")
        || (before.eat_back("\":")
            && before.back_to_quote().is_some()
            && before.eat_back("in the namespace \""))
}

/// Reads the SCOPE. The outer `None` means that there is none, and the inner one the cluster scope.
fn scope(after: &mut Cursor<'_>) -> Option<Option<String>> {
    if after.eat("at the cluster scope") || after.eat("in the cluster") {
        return Some(None);
    }
    if !(after.eat("in the namespace \"") || after.eat("in project \"")) {
        return None;
    }
    after.quotes();
    word(after.rest_of_quoted()?, b"-").map(Some)
}

/// Reads the REASON after a denial: GKE Warden, or the roles that the server did not find.
fn reason(after: &mut Cursor<'_>) -> DenialContext {
    let mut context = DenialContext::default();
    if !after.eat(":") {
        return context;
    }
    context.warden = after.eat("GKE Warden") || after.eat("GKEAutopilot authz");
    if after.eat("RBAC:") {
        after.eat("[");
        while let Some((_, kind)) = [("clusterrole", "ClusterRole"), ("role", "Role")]
            .iter()
            .find(|(kind, _)| after.eat(kind))
            && after.eat(".rbac.authorization.k8s.io")
            && let Some(name) = after.quoted()
            && after.eat("not found")
        {
            context.missing_roles.push(format!("{kind} {}", joined(name)));
            after.eat(",");
        }
    }
    context
}

//! What client-go adds to a refusal, and what it prints for one that has no message:
//!
//! ```text
//! failed to list *v1.Pod: DENIAL
//! error retrieving resource lock NS/NAME: DENIAL
//! unknown (METHOD RES[.GROUP][ NAME])
//! ```

use std::sync::LazyLock;

use regex::Regex;

use super::clean::SPACE;
use super::cursor::{Cursor, joined, word};
use super::denial::{ClientLoop, Denial, DenialContext, LoggedNamespace, user};
use crate::authz::Permission;

// The patterns below see the text before a denial without its gaps, in lower case. A line break
// cannot be told from a wrap, so client-go's patterns must end where the denial starts.

/// What client-go's reflector logs. It names a Go type, which a program's own message does not.
static REFLECTOR: LazyLock<Regex> = LazyLock::new(|| {
    let go_type = r"\*[a-z0-9]+\.[a-z0-9]+|<[a-z]+>|[a-z0-9./-]*,(?:resource|kind)=[a-z0-9]+";
    Regex::new(&format!("failedtolist(?:{go_type}):?$")).expect("a valid pattern")
});

/// What the informers of other languages log: fabric8's and the official Java client's, kube-rs's,
/// kopf's and .NET's. A list at version 0 fills a cache.
static OTHER_INFORMER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("informer|reflector|listsyncandwatch|listandwatch|watcher|initialobjectlist|resourceversion=0")
        .expect("a valid pattern")
});

/// What client-go's leader election logs. The pattern captures the lock's name, if there is one.
static LEADER_ELECTION: LazyLock<Regex> = LazyLock::new(|| {
    let phrase = "resourcelock|leaselock|leaderelectionrecord|failedtoupdate(?:lock|lease)(?:optimis?tically)?";
    let lock = r#"(?:"?,?"?lock"?[=:]"?)?[a-z0-9-]+/([a-z0-9.-]+)"#;
    let separator = r#":|"?,?"?err(?:or)?"?[=:]"+"#;
    Regex::new(&format!("(?:{phrase})(?:{lock})?(?:{separator})$")).expect("a valid pattern")
});

/// Whether it is worth looking for the client of this request.
pub(crate) fn may_have_client(permission: &Permission) -> bool {
    permission.verb == "list" || is_on_lock(permission)
}

fn is_on_lock(permission: &Permission) -> bool {
    let locks = [("coordination.k8s.io", "leases"), ("", "configmaps"), ("", "endpoints")];
    ["get", "create", "update"].contains(&permission.verb.as_str())
        && locks.iter().any(|(group, resource)| permission.is_on(group, resource))
}

/// Which client loop made the refused request, read back from the "cannot" of its denial.
pub(crate) fn client(before: &mut Cursor<'_>, permission: &Permission) -> ClientLoop {
    user(before);
    before.eat_back("is forbidden:");
    let text = joined(before.0).to_lowercase();
    // What stands before an earlier denial belongs to that one.
    let since_last_denial = text.rsplit("cannot").next().unwrap_or_default();
    if permission.verb == "list" && OTHER_INFORMER.is_match(since_last_denial) {
        return ClientLoop::Reflector;
    }
    let Some(lead) = without_object(&text, permission) else { return ClientLoop::Unknown };
    let is_same_lock = |lock: regex::Captures<'_>| {
        lock.get(1)
            .zip(permission.name())
            .is_none_or(|(stated, requested)| stated.as_str() == requested)
    };
    if REFLECTOR.is_match(lead) {
        ClientLoop::Reflector
    } else if LEADER_ELECTION.captures(lead).is_some_and(is_same_lock) {
        ClientLoop::LeaderElection
    } else {
        ClientLoop::Unknown
    }
}

/// The text before the `RES[.GROUP][ "NAME"]` with which a denial starts.
fn without_object<'t>(text: &'t str, permission: &Permission) -> Option<&'t str> {
    let resource = permission.resource()?;
    let text = match permission.name() {
        Some(name) => {
            text.trim_end_matches('"').strip_suffix(&name.to_lowercase())?.trim_end_matches('"')
        }
        None => text,
    };
    let text = text.strip_suffix(&format!(".{}", resource.group)).unwrap_or(text);
    text.strip_suffix(resource.resource.as_str())
}

/// What the client will ask for once this is granted. A refused `create` does not name its lock,
/// and only `any_name` makes that a need for every lock.
pub(crate) fn next_requests(
    permission: &Permission,
    client: ClientLoop,
    any_name: bool,
) -> Vec<Permission> {
    let verbs: &[&str] = match client {
        ClientLoop::Reflector if permission.verb == "list" => &["watch"],
        ClientLoop::LeaderElection
            if is_on_lock(permission) && (any_name || permission.name().is_some()) =>
        {
            &["get", "create", "update"]
        }
        _ => &[],
    };
    let others = verbs.iter().filter(|verb| **verb != permission.verb);
    others
        .map(|verb| Permission { verb: (*verb).into(), target: permission.target.clone() })
        .collect()
}

/// Reads the refusal that client-go prints as `unknown (…)`, which names no user and no namespace.
pub(crate) fn unknown(
    before: &mut Cursor<'_>,
    after: &mut Cursor<'_>,
) -> Vec<(Denial, DenialContext)> {
    request(*before, after).into_iter().collect()
}

fn request(mut before: Cursor<'_>, after: &mut Cursor<'_>) -> Option<(Denial, DenialContext)> {
    if !before.eat_back(":") && !before.eat_back("\"") {
        return None;
    }
    let mut words = after.until(b')')?.split(|byte| *byte == SPACE).map(|text| word(text, b".:-"));
    let method = words.next()??;
    let target = words.next()??;
    let name = words.next().flatten();
    if words.next().is_some() || !target.split('.').next()?.ends_with('s') {
        return None;
    }
    let (verb, client) = match (method.as_str(), &name) {
        // A refused list has a message, unless a proxy dropped it.
        ("get", None) if is_after_list(before, &target) => ("list", ClientLoop::Reflector),
        ("get", None) => ("watch", ClientLoop::Unknown),
        ("get" | "patch" | "delete", Some(_)) => (method.as_str(), ClientLoop::Unknown),
        ("post", None) => ("create", ClientLoop::Unknown),
        ("put", Some(_)) => ("update", ClientLoop::Unknown),
        _ => return None,
    };
    let (resource, group) = target.split_once('.').unwrap_or((&target, ""));
    let permission = Permission::new(verb, group, resource).with_name(name.as_deref());
    let context =
        DenialContext { namespace: LoggedNamespace::OneOrAll, client, ..DenialContext::default() };
    Some((Denial { user: String::new(), permission }, context))
}

/// Whether the text before a refusal says that a list failed.
fn is_after_list(before: Cursor<'_>, resource: &str) -> bool {
    let text = joined(before.0).to_lowercase();
    REFLECTOR.is_match(&text) || text.ends_with(&format!("failedtolist{resource}"))
}

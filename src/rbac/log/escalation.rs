//! The refusal to create a role or binding that gives more than its author holds:
//!
//! ```text
//! user "U" (groups=["G" …]) is attempting to grant RBAC permissions not currently held:
//! {APIGroups:["G"], Resources:["R"], ResourceNames:["N"], Verbs:["V" "V"]}
//! {NonResourceURLs:["/P"], Verbs:["V"]}
//! ```

use super::cursor::{Cursor, identity, joined};
use super::denial::user;
use crate::authz::PolicyRule;

/// The server prints one resource a rule. A rule with more combinations than this is not its work.
const MOST_COMBINATIONS: usize = 4096;

/// The rules that a user tried to grant, and does not hold.
pub(crate) struct Escalation {
    pub user: String,
    pub groups: Vec<String>,
    pub rules: Vec<PolicyRule>,
    /// The refusal is about a Role or RoleBinding, whose namespace the message leaves out.
    pub namespaced: bool,
}

/// Reads outwards from "currently held:". Each cursor is left where its reading ended.
pub(crate) fn parse(before: &mut Cursor<'_>, after: &mut Cursor<'_>) -> Option<Escalation> {
    if !before.eat_back("]) is attempting to grant RBAC permissions not") {
        return None;
    }
    let text = std::mem::take(&mut before.0);
    let open = memchr::memrchr(b'[', text)?;
    before.0 = &text[..open];
    if !before.eat_back("(groups=") {
        return None;
    }
    let quotes = Cursor(before.0).quotes_back();
    let user = user(before)?;
    let groups = items(&text[open + 1..], quotes).map(identity).collect();

    if before.eat_back("is forbidden:") && before.quotes_back() > 0 {
        before.back_to_quote();
        before.quotes_back();
    }
    let namespaced = before.eat_back(".rbac.authorization.k8s.io")
        && (before.eat_back("roles") || before.eat_back("rolebindings"))
        && !before.eat_back("cluster");

    let rules = std::iter::from_fn(|| rule(after, quotes)).collect();
    Some(Escalation { user, groups, rules, namespaced })
}

/// Reads one `{APIGroups:[…], …}`, in which each quote is written `quotes` times.
fn rule(after: &mut Cursor<'_>, quotes: usize) -> Option<PolicyRule> {
    // A wrap can part an escaped line feed from its backslash.
    while after.eat("n") || after.eat("r") {}
    after.expect("{")?;
    let mut rule = PolicyRule::default();
    for (key, list) in [
        ("APIGroups:[", &mut rule.api_groups),
        ("Resources:[", &mut rule.resources),
        ("NonResourceURLs:[", &mut rule.paths),
        ("ResourceNames:[", &mut rule.resource_names),
        ("Verbs:[", &mut rule.verbs),
    ] {
        if after.eat(key) {
            *list = items(after.until(b']')?, quotes).map(joined).collect();
            after.eat("]");
            after.eat(",");
        }
    }
    after.expect("}")?;
    let lists = [&rule.api_groups, &rule.resources, &rule.paths, &rule.resource_names, &rule.verbs];
    let combinations =
        lists.iter().fold(1_usize, |product, list| product.saturating_mul(list.len().max(1)));
    (combinations <= MOST_COMBINATIONS).then_some(rule)
}

/// The items of `"a" "" "b"`, where each quote is written `quotes` times.
fn items(list: &[u8], quotes: usize) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == b'"').skip(quotes).step_by(2 * quotes.max(1))
}

//! Refusals by programs that ask the authorizer and word its answer themselves.
//!
//! ```text
//! kubelet       Forbidden (user=U, verb=V, resource=nodes, subresource=S | subresource(s)=[S …])
//! admission     RES "NAME" is forbidden: cannot set an ownerRef on a resource you can't delete
//! admission     user not permitted to approve|sign requests with signerName "SIGNER"
//! cert-manager  user "U" does not have permissions to set approved/denied conditions for issuer {N KIND GROUP}
//! Kyverno       U requires permissions V,V for resource [GROUP/]VERSION/KIND[/SUB][ in namespace NS]
//! ```
//!
//! Each function reads outwards from the phrase by which [`FORMS`] finds it.

use super::clean::{SPACE, is_gap};
use super::client_go;
use super::cursor::{Cursor, identity, joined, word};
use super::denial::{Denial, DenialContext, LoggedNamespace, name, user};
use crate::authz::Permission;
use crate::k8s::resources::built_in_group;

/// Reads the denials of one form from the text before and after its phrase.
pub(crate) type Parser = fn(&mut Cursor<'_>, &mut Cursor<'_>) -> Vec<(Denial, DenialContext)>;

/// The phrases of the webhooks whose refusal a grant cures.
pub(crate) const WEBHOOK_PHRASES: [&str; 2] = ["approved/denied", " requires permissions "];

/// Each form's key phrase, and its parser.
pub(crate) const FORMS: [(&str, Parser); 6] = [
    ("(user=", |before, after| with_default_context(kubelet(before, after))),
    ("signerName", |before, after| with_default_context(signer(before, after))),
    (WEBHOOK_PHRASES[0], |before, after| with_default_context(cert_manager(before, after))),
    (WEBHOOK_PHRASES[1], |before, after| {
        with_default_context(kyverno(before, after).into_iter().flatten())
    }),
    ("cannot set an ownerRef on", |before, after| {
        owner_reference(before, after).into_iter().collect()
    }),
    ("unknown (", client_go::unknown),
];

fn with_default_context(denials: impl IntoIterator<Item = Denial>) -> Vec<(Denial, DenialContext)> {
    denials.into_iter().map(|denial| (denial, DenialContext::default())).collect()
}

/// The kubelet's refusal. Any one of the subresources that it lists would do, and the first is the
/// narrowest.
fn kubelet(before: &mut Cursor<'_>, after: &mut Cursor<'_>) -> Option<Denial> {
    if !before.eat_back("Forbidden") {
        return None;
    }
    let user = identity(after.until_phrase(", verb=")?);
    let verb = word(after.until_phrase(", resource=nodes, subresource")?, b"")?;
    after.eat("(s)");
    after.expect("=")?;
    let end = if after.eat("[") { b']' } else { b')' };
    let subresource = word(after.until(end)?.split(|byte| *byte == SPACE).next()?, b"")?;
    Some(Denial { user, permission: Permission::new(&verb, "", &format!("nodes/{subresource}")) })
}

/// Admission's refusal to approve, sign or attest for a signer.
fn signer(before: &mut Cursor<'_>, after: &mut Cursor<'_>) -> Option<Denial> {
    if !before.eat_back("requests with") && !before.eat_back("for") {
        return None;
    }
    let verb = ["approve", "sign", "attest"].into_iter().find(|verb| before.eat_back(verb))?;
    if !before.eat_back("user not permitted to") {
        return None;
    }
    let signer = word(after.quoted()?, b"./_-")?;
    let permission = Permission::new(verb, "certificates.k8s.io", "signers").named(&signer);
    Some(Denial { user: String::new(), permission })
}

/// Admission's refusal of an ownerRef. None where a `User … cannot` follows, as that states the
/// denial in full.
fn owner_reference(
    before: &mut Cursor<'_>,
    after: &mut Cursor<'_>,
) -> Option<(Denial, DenialContext)> {
    after.expect("a resource you can\"t delete")?;
    if after.eat(": User") {
        return None;
    }
    let name = name(before, "")?;
    let target = word(last_word(before.0), b".-")?;
    let (resource, group) = target.split_once('.').unwrap_or((&target, ""));
    let permission = Permission::new("delete", group, resource).named(&name);
    let context = DenialContext { namespace: LoggedNamespace::Unnamed, ..DenialContext::default() };
    Some((Denial { user: String::new(), permission }, context))
}

/// The refusal by cert-manager's webhook. It prints the issuer's kind and group only where the
/// request gives them.
fn cert_manager(before: &mut Cursor<'_>, after: &mut Cursor<'_>) -> Option<Denial> {
    if !before.eat_back("does not have permissions to set") {
        return None;
    }
    let user = user(before)?;
    after.expect("conditions for issuer {")?;
    let parts = after.until(b'}')?.split(|byte| *byte == SPACE).skip(1);
    let (kinds, groups): (Vec<_>, Vec<_>) = parts
        .filter_map(|part| word(part, b".-"))
        .partition(|part| part.starts_with(char::is_uppercase));
    let kind = kinds.first().map_or("Issuer", String::as_str);
    let group = groups.first().map_or("cert-manager.io", String::as_str);
    let permission = Permission::new("approve", "cert-manager.io", "signers");
    Some(Denial { user, permission: permission.named(&format!("{}.{group}/*", plural(kind))) })
}

/// The refusal by Kyverno's webhook, as one denial for each verb.
fn kyverno(before: &mut Cursor<'_>, after: &mut Cursor<'_>) -> Option<Vec<Denial>> {
    let user = word(last_word(before.0), b":.-").filter(|user| user.starts_with("system:"))?;
    let verbs = word(after.until_phrase("for resource")?, b",")?;
    let target = next_word(after, b"./-");
    let parts: Vec<&str> = target.trim_end_matches('.').split('/').collect();
    let kind = parts.iter().position(|part| part.starts_with(char::is_uppercase))?;
    let resource = plural(parts[kind]);
    let group = match kind {
        0 => built_in_group(&resource)?,
        1 => "",
        _ => parts[0],
    };
    let resource = [&[resource.as_str()], &parts[kind + 1..]].concat().join("/");
    // A `{{variable}}` has no word, and stands for every namespace.
    let namespace = after.eat("in namespace").then(|| next_word(after, b"-"));
    let namespace = namespace.filter(|name| !name.is_empty() && !after.0.starts_with(b"{{"));
    let denial = |verb: &str| Denial {
        user: user.clone(),
        permission: Permission::new(verb, group, &resource).with_namespace(namespace.as_deref()),
    };
    Some(verbs.split(',').filter(|verb| !verb.is_empty()).map(denial).collect())
}

fn last_word(text: &[u8]) -> &[u8] {
    text.trim_ascii_end()
        .rsplit(|byte| is_gap(*byte) || b"\"[".contains(byte))
        .next()
        .unwrap_or_default()
}

fn next_word(after: &mut Cursor<'_>, punctuation: &[u8]) -> String {
    let text = after.0.trim_ascii_start();
    let fits = |byte: &&u8| byte.is_ascii_alphanumeric() || punctuation.contains(byte);
    let (found, rest) = text.split_at(text.iter().take_while(fits).count());
    after.0 = rest;
    joined(found)
}

/// The resource of a kind, as its authors nearly always name it.
fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        _ if kind == "endpoints" => kind,
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => kind + "es",
        _ => kind + "s",
    }
}

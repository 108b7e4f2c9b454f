//! An audit event whose decision is `forbid`.
//!
//! It is read from clean text and not as JSON, because log services wrap events in strings of their
//! own, and people paste them pretty-printed or folded.

use super::cursor::{Cursor, identity, joined, word};
use super::gke;
use crate::authz::Permission;

/// Who was refused in an audit event, and what.
pub(crate) struct Event {
    pub user: String,
    pub groups: Vec<String>,
    /// `None` where the event has a message, which wins: the refusal of an impersonation or an
    /// apply is about another verb than the event's.
    pub permission: Option<Permission>,
}

/// Reads outwards from the decision. Each cursor is left at its end of the event.
pub(crate) fn parse(before: &mut Cursor<'_>, after: &mut Cursor<'_>) -> Option<Event> {
    // The decision lies two objects deep: in the annotations, in the event.
    let head = std::mem::take(&mut before.0);
    let start = head.len() - length_to_leave(head.iter().rev(), b'{', 2)?;
    before.0 = &head[..start];
    let tail = std::mem::take(&mut after.0);
    let end = length_to_leave(tail.iter(), b'}', 2)?;
    after.0 = &tail[end..];
    let event = [&head[start + 1..], &tail[..end]].concat();
    let event = Members::parse(&event);

    if let Some(payload) = event.object("protoPayload") {
        return gke_entry(&payload);
    }
    let user = event.object("impersonatedUser").or_else(|| event.object("user"))?;
    let groups = user.value("groups").and_then(|mut list| {
        list.expect("[")?;
        Some(
            list.until(b']')?
                .split(|byte| *byte == b'"')
                .skip(1)
                .step_by(2)
                .map(identity)
                .collect(),
        )
    });
    let has_message =
        event.object("responseStatus").is_some_and(|status| status.text("message").is_some());
    Some(Event {
        user: identity(user.text("username")?),
        groups: groups.unwrap_or_default(),
        permission: if has_message { None } else { request(&event) },
    })
}

/// Reads the `protoPayload` of an entry in GKE's audit log.
fn gke_entry(payload: &Members<'_>) -> Option<Event> {
    let user = identity(payload.object("authenticationInfo")?.text("principalEmail")?);
    // The message is the server's own, or a bare PERMISSION_DENIED.
    let message = payload.object("status").and_then(|status| status.text("message")).map(joined);
    let has_message =
        message.is_some_and(|text| !["PERMISSION_DENIED", "Forbidden"].contains(&&*text));
    let request = || {
        gke::request(&joined(payload.text("methodName")?), &joined(payload.text("resourceName")?))
    };
    Some(Event { user, groups: Vec::new(), permission: if has_message { None } else { request() } })
}

/// The request that an audit event records.
fn request(event: &Members<'_>) -> Option<Permission> {
    let verb = word(event.text("verb")?, b"-")?;
    let Some(object) = event.object("objectRef") else {
        let uri = joined(event.text("requestURI")?);
        return Some(Permission::on_path(&verb, uri.split('?').next()?));
    };
    let field = |key| object.text(key).map(joined);
    let mut resource = field("resource")?;
    resource.extend(field("subresource").map(|subresource| format!("/{subresource}")));
    let permission = Permission::new(&verb, &field("apiGroup").unwrap_or_default(), &resource);
    Some(
        permission
            .with_namespace(field("namespace").as_deref())
            .with_name(field("name").as_deref()),
    )
}

/// How many bytes it takes to get out of `depth` objects, each of which ends at a `brace`.
fn length_to_leave<'a>(
    mut bytes: impl Iterator<Item = &'a u8>,
    brace: u8,
    mut depth: usize,
) -> Option<usize> {
    let last = bytes.position(|&byte| {
        if byte == brace {
            depth -= 1;
        } else if byte == b'{' || byte == b'}' {
            depth += 1;
        }
        depth == 0
    });
    last.map(|index| index + 1)
}

/// An object's own keys: for each, the text up to its colon and the text after.
struct Members<'a>(Vec<(Cursor<'a>, Cursor<'a>)>);

impl<'a> Members<'a> {
    /// `text` starts after the opening brace.
    fn parse(text: &'a [u8]) -> Self {
        let mut members = Vec::new();
        let mut depth = 0_usize;
        for index in memchr::memchr3_iter(b'{', b'}', b':', text) {
            match text[index] {
                b'{' => depth += 1,
                b'}' if depth == 0 => break,
                b'}' => depth -= 1,
                _ if depth > 0 => {}
                _ => {
                    let mut key = Cursor(&text[..index]);
                    if key.eat_back("\"") {
                        members.push((key, Cursor(&text[index + 1..])));
                    }
                }
            }
        }
        Self(members)
    }

    fn value(&self, key: &str) -> Option<Cursor<'a>> {
        self.0.iter().copied().find_map(|(mut written_key, value)| {
            (written_key.eat_back(key) && written_key.eat_back("\"")).then_some(value)
        })
    }

    fn object(&self, key: &str) -> Option<Self> {
        let mut value = self.value(key)?;
        value.eat("{").then(|| Self::parse(value.0))
    }

    /// A string that is not empty.
    fn text(&self, key: &str) -> Option<&'a [u8]> {
        let mut value = self.value(key)?;
        value.expect("\"")?;
        value.until(b'"').filter(|text| !text.trim_ascii().is_empty())
    }
}

//! What one user really did, from an audit log of any size.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read};

use jiff::Timestamp;
use serde::Deserialize;

use super::gke;
use crate::authz::{Permission, Subject};
use crate::k8s::Str;

/// A line is held in memory up to this size. The rest of a longer one is parsed as it arrives.
const LONGEST_BUFFERED_LINE: u64 = 1 << 20;
/// Past this many objects or namespaces, a request is taken to be about any. That bounds memory,
/// and a list so long would be out of date tomorrow.
const MOST_NAMES: usize = 10;
const MOST_NAMESPACES: usize = 200;

/// `None` stands for any object.
type Names = Option<BTreeSet<String>>;

/// The requests of one user that audit logs show, as permissions.
#[derive(Debug, Default)]
pub struct AuditedRequests {
    /// The user that was asked for, or else the log's only one.
    pub user: Option<String>,
    is_user_given: bool,
    pub groups: BTreeSet<String>,
    /// The times of the log's first and last event, whoever made them.
    pub period: Option<(Timestamp, Timestamp)>,
    /// How many of the user's events were authorized, and how many were not.
    pub allowed: usize,
    pub refused: usize,
    /// How many lines are no audit event.
    pub unreadable: usize,
    events: usize,
    /// By verb and resource, then by namespace.
    requests: BTreeMap<Permission, BTreeMap<Option<String>, Names>>,
}

/// Why an audit log cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum AuditLogError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it holds no audit event; unpack it, and give each JSON event a line, as jq -c does")]
    NoEvent,
    #[error(
        "it holds the requests of {0:?} and {1:?}; name one with --serviceaccount or --subject"
    )]
    SeveralUsers(String, String),
}

/// An event, a list of them, GKE's entry, or a log service's record with one of those as its text.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    stage: Str,
    verb: Str,
    #[serde(rename = "requestURI")]
    request_uri: String,
    user: User,
    impersonated_user: Option<User>,
    object_ref: Option<ObjectReference>,
    response_status: Option<Status>,
    #[serde(alias = "labels")]
    annotations: Option<Annotations>,
    #[serde(alias = "receiveTimestamp")]
    request_received_timestamp: Option<Timestamp>,
    items: Vec<Event>,
    proto_payload: Option<GkePayload>,
    #[serde(alias = "message")]
    log: Option<String>,
    properties: Option<Box<Event>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    #[serde(alias = "principalEmail")]
    username: String,
    groups: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectReference {
    api_group: Str,
    resource: Str,
    subresource: Option<Str>,
    namespace: Option<Str>,
    name: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "authorization.k8s.io/decision")]
    decision: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GkePayload {
    authentication_info: User,
    method_name: String,
    resource_name: String,
    /// Its code is gRPC's.
    status: Option<Status>,
}

impl AuditedRequests {
    /// No requests yet. Without a `user`, the log must have only one.
    pub fn new(user: Option<String>) -> Self {
        Self { is_user_given: user.is_some(), user, ..Self::default() }
    }

    /// Adds the events of a log that has one on each line.
    pub fn read(&mut self, mut input: impl BufRead) -> Result<(), AuditLogError> {
        let mut line = Vec::new();
        let events_before = self.events;
        while (&mut input).take(LONGEST_BUFFERED_LINE).read_until(b'\n', &mut line)? > 0 {
            // A node's name or a time may come first.
            let json = &line[memchr::memchr(b'{', &line).unwrap_or_default()..];
            if line.len() as u64 == LONGEST_BUFFERED_LINE && !line.ends_with(b"\n") {
                let mut rest = json.chain(&mut input);
                let event =
                    Event::deserialize(&mut serde_json::Deserializer::from_reader(&mut rest));
                // With more than its end left, the line is something else, such as an array.
                let is_whole = rest.skip_until(b'\n')? <= b"\r\n".len();
                self.add(if is_whole { event.unwrap_or_default() } else { Event::default() })?;
            } else if !json.trim_ascii().is_empty() {
                self.add(serde_json::from_slice(json).unwrap_or_default())?;
            }
            line.clear();
        }
        if self.events == events_before { Err(AuditLogError::NoEvent) } else { Ok(()) }
    }

    pub fn permissions(&self) -> impl Iterator<Item = Permission> {
        self.requests.iter().flat_map(|(request, namespaces)| {
            namespaces.iter().flat_map(move |(namespace, names)| {
                let within = request.clone().with_namespace(namespace.as_deref());
                match names {
                    Some(names) => names.iter().map(|name| within.clone().named(name)).collect(),
                    None => vec![within],
                }
            })
        })
    }

    /// Unwraps a record or a list, and adds each event in it.
    fn add(&mut self, event: Event) -> Result<(), AuditLogError> {
        match event {
            Event { properties: Some(inner), .. } => self.add(*inner),
            Event { items, .. } if !items.is_empty() => {
                items.into_iter().try_for_each(|item| self.add(item))
            }
            _ if !event.verb.is_empty() || event.proto_payload.is_some() => {
                self.add_request(&event)
            }
            Event { log: Some(text), .. } => {
                self.add(serde_json::from_slice(text.as_bytes()).unwrap_or_default())
            }
            _ => {
                self.unreadable += 1;
                Ok(())
            }
        }
    }

    fn add_request(&mut self, event: &Event) -> Result<(), AuditLogError> {
        self.events += 1;
        if let Some(time) = event.request_received_timestamp {
            let (first, last) = self.period.unwrap_or((time, time));
            self.period = Some((first.min(time), last.max(time)));
        }
        // The authorizer has not spoken yet, and a later stage repeats the request.
        if event.stage == "RequestReceived" {
            return Ok(());
        }
        let caller = event
            .proto_payload
            .as_ref()
            .map_or(&event.user, |payload| &payload.authentication_info);
        let acting = event.impersonated_user.as_ref().unwrap_or(caller);
        let user = self.user.get_or_insert_with(|| caller.username.clone());
        if !self.is_user_given && *user != caller.username {
            return Err(AuditLogError::SeveralUsers(user.clone(), caller.username.clone()));
        }
        let (requester, needs) = match user {
            user if *user == acting.username => (acting, event.needs()),
            user if *user == caller.username => (caller, impersonation(acting)),
            _ => return Ok(()),
        };
        if !event.is_authorized() {
            self.refused += 1;
            return Ok(());
        }
        self.allowed += 1;
        if !requester.groups.iter().all(|group| self.groups.contains(group)) {
            self.groups = requester.groups.iter().cloned().collect();
        }
        for permission in needs {
            self.record(permission);
        }
        Ok(())
    }

    /// Remembers a permission, widened to any name or any namespace once there are too many.
    fn record(&mut self, permission: Permission) {
        let permission = permission.without_generated_name();
        let name =
            if permission.creates_object() { None } else { permission.name().map(String::from) };
        let namespace = permission.namespace().map(String::from);
        let namespaces =
            self.requests.entry(permission.with_name(None).with_namespace(None)).or_default();
        if namespaces.len() > MOST_NAMESPACES {
            *namespaces = BTreeMap::from([(None, None)]);
        }
        if namespaces.get(&None) == Some(&None) {
            return;
        }
        let names = namespaces.entry(namespace).or_insert_with(|| Some(BTreeSet::new()));
        if let Some(known) = names
            && let Some(name) = name
        {
            known.insert(name);
            if known.len() <= MOST_NAMES {
                return;
            }
        }
        *names = None;
    }
}

impl Event {
    /// The HTTP status of the response, or 0.
    fn code(&self) -> u16 {
        match self.proto_payload.as_ref().and_then(|payload| payload.status.as_ref()) {
            Some(status) => gke::http_code(status.code),
            None => self.response_status.as_ref().map_or(0, |status| status.code),
        }
    }

    /// Whether the authorizer allowed the request. What admission refused afterwards was authorized
    /// all the same.
    fn is_authorized(&self) -> bool {
        match self.annotations.as_ref().and_then(|annotations| annotations.decision.as_deref()) {
            Some(decision) => decision == "allow",
            None => !matches!(self.code(), 401 | 403),
        }
    }

    /// The permissions that the request took.
    fn needs(&self) -> Vec<Permission> {
        let Some(request) = self.request() else { return Vec::new() };
        // An update or an apply that makes the object is also authorized as a create. So is a
        // WebSocket to a pod, which is logged as a get, from Kubernetes 1.35.
        let streams = ["pods/exec", "pods/attach", "pods/portforward"];
        let also_creates = match request.verb.as_str() {
            "update" | "patch" => self.code() == 201,
            "get" => streams.iter().any(|stream| request.is_on("", stream)),
            _ => false,
        };
        let create = also_creates.then(|| Permission { verb: "create".into(), ..request.clone() });
        [request].into_iter().chain(create).collect()
    }

    fn request(&self) -> Option<Permission> {
        if let Some(payload) = &self.proto_payload {
            return gke::request(&payload.method_name, &payload.resource_name);
        }
        let Some(object) = self.object_ref.as_ref().filter(|object| !object.resource.is_empty())
        else {
            return Some(Permission::on_path(&self.verb, self.request_uri.split('?').next()?));
        };
        fn non_empty(text: &Option<Str>) -> Option<&str> {
            text.as_deref().filter(|text| !text.is_empty())
        }
        let resource = match non_empty(&object.subresource) {
            Some(subresource) => format!("{}/{subresource}", object.resource),
            None => object.resource.to_string(),
        };
        let permission = Permission::new(&self.verb, &object.api_group, &resource);
        // The server copies a stray namespace from the body of a cluster-scoped object to the
        // event.
        let is_cluster_scoped = matches!(self.verb.as_str(), "create" | "update")
            && self.request_uri.starts_with("/api")
            && !self.request_uri.contains("/namespaces/");
        let namespace = if is_cluster_scoped { None } else { non_empty(&object.namespace) };
        Some(permission.with_namespace(namespace).with_name(non_empty(&object.name)))
    }
}

/// What it takes to act as `other`. The server adds the groups that follow from a name.
fn impersonation(other: &User) -> Vec<Permission> {
    let subject = Subject::user(&other.username);
    let groups = other.groups.iter().filter(|group| !subject.groups.contains(*group));
    let groups = groups.map(|group| Permission::new("impersonate", "", "groups").named(group));
    groups.chain([subject.impersonation()]).collect()
}

//! Direct access to the API server, with every right.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::wait::lock;
use crate::{TIMEOUT, name_of, wait_for};

pub(crate) const JSON: &str = "application/json";
pub(crate) const MERGE: &str = "application/merge-patch+json";
pub(crate) const STRATEGIC: &str = "application/strategic-merge-patch+json";

/// A client with every right, whose requests stay out of the audit log.
///
/// A `kind` is written as in a manifest (`Pod`), or with its group (`Cluster.cluster.x-k8s.io`).
/// The namespace is ignored for a cluster-scoped kind, and in a list `""` means all of them.
#[derive(Clone)]
pub struct Api(Arc<Connection>);

struct Connection {
    url: String,
    authorization: String,
    agent: ureq::Agent,
    resources: Mutex<HashMap<String, Resource>>,
}

#[derive(Clone)]
struct Resource {
    api_version: String,
    kind: String,
    plural: String,
    namespaced: bool,
}

/// The server's answer. A body that is not JSON is a JSON string.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub body: Value,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    #[track_caller]
    fn expect(self, what: &str) -> Value {
        assert!(self.is_success(), "cannot {what}: {} {}", self.status, self.body);
        self.body
    }
}

impl Api {
    pub(crate) fn new(url: String, authority: &str, token: &str) -> Self {
        let root = Certificate::from_pem(authority.as_bytes()).expect("the lab's authority");
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&[root]))
            .unversioned_rustls_crypto_provider(crate::pki::provider())
            .build();
        let agent = ureq::Agent::config_builder()
            .tls_config(tls)
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT))
            .max_idle_connections(32)
            .max_idle_connections_per_host(32)
            .build()
            .new_agent();
        let authorization = format!("Bearer {token}");
        Self(Arc::new(Connection { url, authorization, agent, resources: Mutex::default() }))
    }

    /// The API server's address, such as `https://127.0.0.1:12345`.
    pub fn url(&self) -> &str {
        &self.0.url
    }

    /// The minor version of the lab's Kubernetes, and of its kubectl.
    pub fn minor_version(&self) -> u32 {
        let version = self.request("GET", "/version", None).body;
        let minor =
            version["gitVersion"].as_str().and_then(|text| text.split('.').nth(1)?.parse().ok());
        minor.expect("a version")
    }

    /// Any request. A `PATCH` is a JSON patch if `body` is an array, and else a merge patch.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Reply {
        let body = body.map(|body| match (method, body) {
            ("PATCH", Value::Array(_)) => ("application/json-patch+json", body),
            ("PATCH", _) => (MERGE, body),
            _ => (JSON, body),
        });
        self.must_send(method, path, body)
    }

    /// Creates an object and returns it as stored.
    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.try_create(&object).expect(&format!("create {}", object["kind"]))
    }

    /// Like [`Api::create`], but a refusal is an answer.
    #[track_caller]
    pub fn try_create(&self, object: &Value) -> Reply {
        self.request("POST", &self.collection_of(object), Some(object))
    }

    /// Creates or updates an object by server-side apply, taking over any field in conflict.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        let collection = self.collection_of(&object);
        let name = name_of(&object);
        let path = format!("{collection}/{name}?fieldManager=lab&force=true");
        self.must_send("PATCH", &path, Some(("application/apply-patch+yaml", &object)))
            .expect(&format!("apply {collection}/{name}"))
    }

    #[track_caller]
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Value {
        let Some(object) = self.try_get(kind, namespace, name) else {
            panic!("there is no {kind} {namespace}/{name}");
        };
        object
    }

    #[track_caller]
    pub fn try_get(&self, kind: &str, namespace: &str, name: &str) -> Option<Value> {
        let path = self.path(kind, namespace, name);
        let reply = self.request("GET", &path, None);
        (reply.status != 404).then(|| reply.expect(&format!("get {path}")))
    }

    /// The objects that match a label selector (`""` for all), each with its kind filled in.
    #[track_caller]
    pub fn list(&self, kind: &str, namespace: &str, selector: &str) -> Vec<Value> {
        let resource = self.resource(kind);
        let selector = selector.replace(' ', "+");
        let path = format!("{}?labelSelector={selector}", resource.collection(namespace));
        let mut items = items(self.request("GET", &path, None).expect(&format!("list {path}")));
        for item in &mut items {
            item["apiVersion"] = json!(resource.api_version);
            item["kind"] = json!(resource.kind);
        }
        items
    }

    /// Sends a merge patch, or a JSON patch if `patch` is an array.
    #[track_caller]
    pub fn patch(&self, kind: &str, namespace: &str, name: &str, patch: Value) -> Value {
        let path = self.path(kind, namespace, name);
        self.request("PATCH", &path, Some(&patch)).expect(&format!("patch {path}"))
    }

    /// Merges `status` into the object's status. A list replaces the whole list.
    #[track_caller]
    pub fn patch_status(&self, kind: &str, namespace: &str, name: &str, status: Value) -> Value {
        self.patch(kind, namespace, &format!("{name}/status"), json!({"status": status}))
    }

    /// Like [`Api::patch_status`] for a built-in kind, but conditions are merged by their type.
    #[track_caller]
    pub(crate) fn merge_status(&self, kind: &str, namespace: &str, name: &str, status: Value) {
        let path = format!("{}/status", self.path(kind, namespace, name));
        self.must_send("PATCH", &path, Some((STRATEGIC, &json!({"status": status}))))
            .expect(&format!("patch {path}"));
    }

    /// Asks for deletion, without waiting for it. An absent object is no error.
    #[track_caller]
    pub fn delete(&self, kind: &str, namespace: &str, name: &str) {
        let path = self.path(kind, namespace, name);
        let reply =
            self.request("DELETE", &path, Some(&json!({"propagationPolicy": "Background"})));
        if reply.status != 404 {
            reply.expect(&format!("delete {path}"));
        }
    }

    /// The URL path of an object, to which a subresource can be appended.
    #[track_caller]
    pub fn path(&self, kind: &str, namespace: &str, name: &str) -> String {
        format!("{}/{name}", self.collection(kind, namespace))
    }

    #[track_caller]
    pub(crate) fn collection(&self, kind: &str, namespace: &str) -> String {
        self.resource(kind).collection(namespace)
    }

    #[track_caller]
    pub(crate) fn collection_of(&self, object: &Value) -> String {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        let (Some(version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str())
        else {
            panic!("an object needs an apiVersion and a kind: {object}");
        };
        self.find(&format!("{version} {kind}"), || self.discover(version)).collection(namespace)
    }

    pub(crate) fn send(
        &self,
        method: &str,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Reply, ureq::Error> {
        let request = self.start(method, path);
        let response = match body {
            None => self.0.agent.run(request.body(())?),
            Some((content_type, body)) => self
                .0
                .agent
                .run(request.header("content-type", content_type).body(body.to_string())?),
        }?;
        let status = response.status().as_u16();
        let bytes = response.into_body().into_with_config().read_to_vec()?;
        let body = serde_json::from_slice(&bytes)
            .unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
        Ok(Reply { status, body })
    }

    /// The JSON lines of a response, as they arrive. They end with the connection.
    pub(crate) fn stream(&self, path: &str) -> Result<impl Iterator<Item = Value>, ureq::Error> {
        let response = self.0.agent.run(self.start("GET", path).body(())?)?;
        let lines = BufReader::new(response.into_body().into_reader()).lines();
        Ok(lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()))
    }

    fn start(&self, method: &str, path: &str) -> http::request::Builder {
        http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.0.url))
            .header("authorization", &self.0.authorization)
    }

    #[track_caller]
    fn must_send(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Reply {
        match self.send(method, path, body) {
            Ok(reply) => reply,
            Err(error) => panic!("{method} {path} failed: {error}"),
        }
    }

    #[track_caller]
    fn resource(&self, kind: &str) -> Resource {
        self.find(kind, || {
            let groups = self.request("GET", "/apis", None).body;
            // The first group to claim a kind keeps it, as in kubectl.
            self.discover("v1");
            for group in groups["groups"].as_array().into_iter().flatten() {
                self.discover(group["preferredVersion"]["groupVersion"].as_str().unwrap_or("v1"));
            }
        })
    }

    /// Waits for a kind that is not served yet, since a new CRD takes a moment.
    #[track_caller]
    fn find(&self, key: &str, discover: impl Fn()) -> Resource {
        let known = || lock(&self.0.resources).get(key).cloned();
        wait_for(&format!("the server knows the kind `{key}`"), || {
            known().or_else(|| {
                discover();
                known()
            })
        })
    }

    fn discover(&self, api_version: &str) {
        let list = self.request("GET", &prefix(api_version), None).body;
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let mut resources = lock(&self.0.resources);
        for entry in list["resources"].as_array().into_iter().flatten() {
            let (Some(plural), Some(kind)) = (entry["name"].as_str(), entry["kind"].as_str())
            else {
                continue;
            };
            if plural.contains('/') {
                continue;
            }
            let resource = Resource {
                api_version: api_version.into(),
                kind: kind.into(),
                plural: plural.into(),
                namespaced: entry["namespaced"] == true,
            };
            for key in [kind.into(), format!("{kind}.{group}"), format!("{api_version} {kind}")] {
                resources.entry(key).or_insert_with(|| resource.clone());
            }
        }
    }
}

impl Resource {
    fn collection(&self, namespace: &str) -> String {
        let prefix = prefix(&self.api_version);
        let plural = &self.plural;
        if self.namespaced && !namespace.is_empty() {
            format!("{prefix}/namespaces/{namespace}/{plural}")
        } else {
            format!("{prefix}/{plural}")
        }
    }
}

fn prefix(api_version: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    format!("/{root}/{api_version}")
}

pub(crate) fn items(mut list: Value) -> Vec<Value> {
    match list["items"].take() {
        Value::Array(items) => items,
        _ => Vec::new(),
    }
}

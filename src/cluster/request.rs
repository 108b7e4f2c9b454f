//! One request to the API server, before it is sent.

use http::{Method, header};
use serde_json::Value;

use crate::k8s::{Kind, ListContent, ListOptions};

/// The method, path, parameters and body of one request.
#[derive(Clone, Debug)]
pub struct Request {
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    headers: Vec<(&'static str, String)>,
    accept: &'static str,
    content_type: &'static str,
    body: Option<Value>,
}

impl Request {
    fn new(method: Method, path: &str, content_type: &'static str, body: Option<&Value>) -> Self {
        Self {
            method,
            path: path.into(),
            query: Vec::new(),
            headers: Vec::new(),
            accept: "application/json",
            content_type,
            body: body.cloned(),
        }
    }

    pub fn get(path: &str) -> Self {
        Self::new(Method::GET, path, "application/json", None)
    }

    pub fn post(path: &str, body: &Value) -> Self {
        Self::new(Method::POST, path, "application/json", Some(body))
    }

    pub fn delete(path: &str, options: &Value) -> Self {
        Self::new(Method::DELETE, path, "application/json", Some(options))
    }

    pub fn merge_patch(path: &str, patch: &Value) -> Self {
        Self::new(Method::PATCH, path, "application/merge-patch+json", Some(patch))
    }

    pub fn strategic_patch(path: &str, patch: &Value) -> Self {
        Self::new(Method::PATCH, path, "application/strategic-merge-patch+json", Some(patch))
    }

    pub fn parameter(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Makes the request a dry run. The API server ignores the query of a DELETE that has a body,
    /// so there the option goes in the body too.
    pub fn dry_run(mut self) -> Self {
        if self.method == Method::DELETE
            && let Some(Value::Object(options)) = &mut self.body
        {
            options.insert("dryRun".into(), ["All"].as_slice().into());
        }
        self.parameter("dryRun", "All")
    }

    /// A list or watch of the objects that `query` picks.
    pub(super) fn collection(kind: &Kind, query: &ListOptions) -> Self {
        let mut request = Self::get(&kind.collection_path(query.namespace.as_deref()));
        if query.detail == ListContent::Metadata || *kind == Kind::SECRET {
            request.accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,\
                              application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        }
        if !query.labels.is_empty() {
            request = request.parameter("labelSelector", &query.labels);
        }
        if let Some(fields) = &query.fields {
            request = request.parameter("fieldSelector", fields);
        }
        request
    }

    /// A list of just this Secret, with its data. Every other read of Secrets asks only for their
    /// metadata. As a list it needs no right to `get`.
    pub fn secret_with_data(namespace: &str, name: &str) -> Self {
        Self::get(&Kind::SECRET.collection_path(Some(namespace)))
            .parameter("fieldSelector", format!("metadata.name={name}"))
    }

    /// A get of the object of this kind at `path`. Of a Secret it asks only for the metadata.
    pub(super) fn object(kind: &Kind, path: &str) -> Self {
        let mut request = Self::get(path);
        if *kind == Kind::SECRET {
            request.accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        }
        request
    }

    pub(super) fn path(&self) -> &str {
        &self.path
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.query.iter().any(|(name, _)| *name == "dryRun")
    }

    pub(super) fn to_http(&self) -> Result<http::Request<kube::client::Body>, kube::Error> {
        let mut uri =
            form_urlencoded::Serializer::for_suffix(format!("{}?", self.path), self.path.len() + 1);
        let mut request = http::Request::builder();
        for (name, value) in &self.headers {
            request = request.header(*name, value.as_bytes());
        }
        request
            .method(&self.method)
            .uri(uri.extend_pairs(&self.query).finish().trim_end_matches('?'))
            .header(header::ACCEPT, self.accept)
            .header(header::CONTENT_TYPE, self.content_type)
            .body(self.body.as_ref().map(Value::to_string).unwrap_or_default().into_bytes().into())
            .map_err(kube::Error::HttpError)
    }
}

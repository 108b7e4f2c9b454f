//! A validating admission webhook for one namespace.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::*;
use futures::FutureExt;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::api::JSON;
use crate::serve::{Request, Response, Server, json_response};
use crate::{Scope, wait_until};

/// What the lab asks about to learn whether the API server calls the webhook yet.
const PROBE: &str = "lab-webhook-probe";

type Judge = Arc<dyn Fn(&Value) -> Verdict + Send + Sync>;

/// The requests that a webhook judges.
#[derive(Clone, Copy, Debug)]
pub enum Admits {
    Eviction,
    PodCreate,
    PodUpdate,
}

/// What a test's admission webhook answers.
#[derive(Clone, Debug)]
pub enum Verdict {
    Allow,
    /// Refuse with an HTTP status, such as 403 or 429, and a message.
    Deny(u16, String),
    /// Fail to answer, which the API server reports as a 500.
    Break,
}

/// A registered webhook. Dropping it unregisters it.
pub struct Webhook<'a> {
    scope: &'a Scope<'a>,
    /// The name that the API server quotes in a refusal.
    pub name: String,
    _server: Server,
}

impl Scope<'_> {
    /// Registers a webhook for the namespace and waits until the API server calls it.
    ///
    /// `judge` gets the AdmissionReview's `request`, with its `name`, `dryRun` and `object`. It may
    /// block and use the lab. It is asked about dry runs too.
    pub fn webhook(
        &self,
        admits: Admits,
        judge: impl Fn(&Value) -> Verdict + Send + Sync + 'static,
    ) -> Webhook<'_> {
        Webhook::register(self, admits, Arc::new(judge))
    }
}

impl<'a> Webhook<'a> {
    fn register(scope: &'a Scope<'a>, admits: Admits, judge: Judge) -> Self {
        let lab = scope.lab();
        let server = Server::start(
            lab,
            Box::new(move || {
                let judge = judge.clone();
                Box::new(move |request| review(judge.clone(), request).boxed())
            }),
        );
        let (operation, resource) = match admits {
            Admits::Eviction => ("CREATE", "pods/eviction"),
            Admits::PodCreate => ("CREATE", "pods"),
            Admits::PodUpdate => ("UPDATE", "pods"),
        };
        let rule = |operation: &str, resource: &str| json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
        let name = format!("{}.lab.safeops", lab.unique("webhook"));
        let url = format!("{}/{name}", server.url);
        let authority = BASE64_STANDARD.encode(lab.plane.authority.pem());
        lab.create(json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": name},
            "webhooks": [{
                "name": name, "admissionReviewVersions": ["v1"], "sideEffects": "NoneOnDryRun",
                "timeoutSeconds": 30, "clientConfig": {"url": url, "caBundle": authority},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scope.namespace()}},
                "rules": [rule(operation, resource), rule("CREATE", "podtemplates")],
            }],
        }));
        let webhook = Self { scope, name, _server: server };
        wait_until("the API server calls the webhook", || webhook.is_called());
        webhook
    }

    /// Tries a dry run of a PodTemplate, which nothing else creates, that only this webhook refuses.
    fn is_called(&self) -> bool {
        let lab = self.scope.lab();
        let namespace = self.scope.namespace();
        let probe = json!({"metadata": {"name": PROBE, "labels": {PROBE: self.name}},
            "template": self.scope.template(PROBE)});
        let path = format!("/api/v1/namespaces/{namespace}/podtemplates?dryRun=All");
        lab.send("POST", &path, Some((JSON, &probe))).is_ok_and(|reply| {
            reply.body["message"].as_str().is_some_and(|m| m.contains(&self.name))
        })
    }
}

impl Drop for Webhook<'_> {
    fn drop(&mut self) {
        let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        let _ = self.scope.lab().send("DELETE", &format!("{path}/{}", self.name), None);
        // Until the API server hears of that, a closed port would fail the namespace's requests.
        let start = Instant::now();
        while self.is_called() && start.elapsed() < Duration::from_secs(30) {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

async fn review(judge: Judge, request: Request) -> anyhow::Result<Response> {
    let own_name = request.uri().path().trim_start_matches('/').to_owned();
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let request = review["request"].clone();
    let uid = &review["request"]["uid"];
    let verdict = if request["kind"]["kind"] != "PodTemplate" {
        tokio::task::spawn_blocking(move || judge(&request)).await?
    } else if request["object"]["metadata"]["labels"][PROBE] == own_name {
        Verdict::Deny(400, "probed".into())
    } else {
        Verdict::Allow
    };
    let response = match verdict {
        Verdict::Allow => json!({"uid": uid, "allowed": true}),
        Verdict::Deny(code, message) => {
            json!({"uid": uid, "allowed": false, "status": {"code": code, "message": message}})
        }
        Verdict::Break => anyhow::bail!("broken"),
    };
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    json_response(200, &review)
}

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{AuditEvent, Cmd, Lab, audit, wait_until};

/// Someone with a token that the API server accepts.
pub struct User<'lab> {
    pub(crate) lab: &'lab Lab,
    pub name: String,
    pub group: String,
    pub token: String,
    /// Its cluster, user and context are all named `lab`.
    pub kubeconfig: PathBuf,
}

impl<'lab> User<'lab> {
    pub(crate) fn new(lab: &'lab Lab, token: String, name: String, group: String) -> Self {
        let kubeconfig =
            lab.file("kubeconfig", &lab.plane.kubeconfig(lab.url(), &token).to_string());
        Self { lab, name, group, token, kubeconfig }
    }

    /// The content of the kubeconfig, to change and write with [`Lab::file`].
    pub fn config(&self) -> Value {
        self.lab.plane.kubeconfig(self.lab.url(), &self.token)
    }

    /// A program, with this user's kubeconfig.
    pub fn cmd(&self, program: impl AsRef<Path>) -> Cmd {
        self.lab.cmd(program).kubeconfig(&self.kubeconfig)
    }

    /// The real kubectl, as this user.
    pub fn kubectl(&self) -> Cmd {
        self.lab.kubectl().kubeconfig(&self.kubeconfig)
    }

    /// Grants a list of RBAC rules in a namespace, or with `""` everywhere, and waits until it holds.
    #[track_caller]
    pub fn grant(&self, namespace: &str, rules: Value) {
        let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
        let group = "rbac.authorization.k8s.io";
        let version = "rbac.authorization.k8s.io/v1";
        let name = self.lab.unique("lab-grant");
        let metadata = json!({"name": name, "namespace": namespace});
        self.lab.create(
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
        );
        self.lab.create(json!({"apiVersion": version, "kind": format!("{kind}Binding"),
            "metadata": metadata, "roleRef": {"apiGroup": group, "kind": kind, "name": name},
            "subjects": [{"apiGroup": group, "kind": "User", "name": self.name}]}));

        for rule in rules.as_array().into_iter().flatten() {
            let Some(resource) = rule["resources"][0].as_str() else {
                continue;
            };
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let attributes = json!({"namespace": namespace, "verb": rule["verbs"][0],
                "group": rule["apiGroups"][0], "resource": resource, "subresource": subresource,
                "name": rule["resourceNames"][0]});
            wait_until("the authorizer knows of the grant", || self.may(attributes.clone()));
        }
    }

    /// Asks the server, with `resourceAttributes` such as `json!({"verb": "get", "resource": "nodes"})`.
    pub fn may(&self, attributes: Value) -> bool {
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
            "spec": {"user": self.name, "groups": [self.group, "system:authenticated"],
                "resourceAttributes": attributes}});
        self.lab.create(review)["status"]["allowed"] == true
    }

    /// Every request that this user has made, in order of arrival.
    pub fn requests(&self) -> Vec<AuditEvent> {
        audit::requests(&self.lab.plane.path("audit.log"), &self.name)
    }

    /// The requests that tried to change something: no reads, dry runs or access reviews.
    pub fn writes(&self) -> Vec<AuditEvent> {
        self.requests().into_iter().filter(AuditEvent::is_write).collect()
    }
}

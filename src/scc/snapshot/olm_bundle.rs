//! The roles and bindings that the Operator Lifecycle Manager makes of an operator's bundle.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::authz::PolicyRule;
use crate::k8s::{Kind, ListOptions, Meta, Scope, Str, decode};
use crate::manifest::{InputError, Manifests};

const CLUSTER_SERVICE_VERSION: Kind = Kind::new(
    "operators.coreos.com",
    "v1alpha1",
    "ClusterServiceVersion",
    "clusterserviceversions",
    Scope::Namespaced,
);

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClusterServiceVersion {
    metadata: Meta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    install: Install,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Install {
    spec: InstallSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct InstallSpec {
    permissions: Vec<AccountRules>,
    cluster_permissions: Vec<AccountRules>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AccountRules {
    service_account_name: Str,
    rules: Vec<PolicyRule>,
}

/// A Role and a RoleBinding for each entry of `permissions` and `clusterPermissions` in the files'
/// ClusterServiceVersions. A Role serves for both, since only the use of an SCC in the bundle's own
/// namespace matters.
pub(crate) fn roles_and_bindings(files: &Manifests) -> Result<Vec<Value>, InputError> {
    let mut objects = Vec::new();
    files.each(&CLUSTER_SERVICE_VERSION, &ListOptions::all(), &mut |json| {
        let ClusterServiceVersion { metadata, spec } = decode(json)?;
        let InstallSpec { permissions, cluster_permissions } = spec.install.spec;
        for (position, entry) in permissions.iter().chain(&cluster_permissions).enumerate() {
            // No real object's name holds a slash, so this name replaces none.
            let name = format!("{}/{position}", metadata.name);
            let metadata = json!({"name": name, "namespace": metadata.namespace});
            objects.push(json!({"kind": "Role", "metadata": metadata, "rules": entry.rules}));
            objects.push(json!({
                "kind": "RoleBinding",
                "metadata": metadata,
                "roleRef": {"kind": "Role", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": entry.service_account_name}],
            }));
        }
        Ok(())
    })?;
    Ok(objects)
}

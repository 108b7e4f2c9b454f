//! A kubeconfig by which another program reaches the same cluster as the same user.

use std::path::{Path, PathBuf, absolute};

use serde_json::{Value, json};

use super::Options;
use super::context::ResolvedContext;
use super::kubeconfig::{self, FILE_FIELDS};

/// The name of an entry that the user's own files do not have.
const OWN_NAME: &str = "kubectl-safeops";

/// A kubeconfig, and the files that must follow it in `KUBECONFIG`. It holds a credential only if
/// flags have changed the user, and so it has no `Debug`.
pub struct ExportedKubeconfig {
    pub first: Value,
    pub rest: Vec<PathBuf>,
}

impl ExportedKubeconfig {
    pub(super) fn new(context: &ResolvedContext, options: &Options) -> Self {
        let mut paths = kubeconfig::paths(options);
        // A pipe, as from `--kubeconfig <(...)`, cannot be read again.
        let is_rereadable = paths.iter().all(|path| path.is_file());
        paths.retain(|path| path.is_file());

        let mut first = json!({"apiVersion": "v1", "kind": "Config"});
        let cluster = match &context.cluster_name {
            Some(name) if is_rereadable && !changes_cluster(options) => name,
            _ => {
                let cluster = with_absolute_paths(json!(context.cluster));
                first["clusters"] = json!([{"name": OWN_NAME, "cluster": cluster}]);
                OWN_NAME
            }
        };
        let user = match &context.user_name {
            Some(name) if is_rereadable && !changes_user(options) => name,
            _ => {
                let user = with_absolute_paths(json!(context.user));
                first["users"] = json!([{"name": OWN_NAME, "user": user}]);
                OWN_NAME
            }
        };
        let name = context.name.as_deref().unwrap_or(OWN_NAME);
        let body = json!({"cluster": cluster, "user": user, "namespace": context.namespace});
        first["contexts"] = json!([{"name": name, "context": body}]);
        first["current-context"] = json!(name);
        Self { first, rest: paths.iter().filter_map(|path| absolute(path).ok()).collect() }
    }
}

fn changes_cluster(options: &Options) -> bool {
    options.server.is_some()
        || options.certificate_authority.is_some()
        || options.tls_server_name.is_some()
        || options.insecure_skip_tls_verify.is_some()
}

fn changes_user(options: &Options) -> bool {
    options.token.is_some()
        || options.username.is_some()
        || options.password.is_some()
        || options.client_certificate.is_some()
        || options.client_key.is_some()
        || options.as_user.is_some()
        || options.as_uid.is_some()
        || !options.as_groups.is_empty()
        || !options.as_user_extra.is_empty()
}

/// kubectl takes a relative path as relative to the kubeconfig, which is in another folder now.
fn with_absolute_paths(mut entry: Value) -> Value {
    for field in FILE_FIELDS {
        if let Some(file) = entry.get_mut(field) {
            make_absolute(file);
        }
    }
    // A command with no separator is looked up in PATH.
    if let Some(command) = entry.pointer_mut("/exec/command")
        && command.as_str().is_some_and(|command| command.contains(std::path::is_separator))
    {
        make_absolute(command);
    }
    entry
}

fn make_absolute(file: &mut Value) {
    if let Some(path) = file.as_str().and_then(|file| absolute(Path::new(file)).ok()) {
        *file = json!(path.to_string_lossy());
    }
}

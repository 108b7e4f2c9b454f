//! Which cluster and user the kubeconfig files and the flags name, by kubectl's rules.

use kube::config::{AuthInfo, Cluster};
use serde::Deserialize;

use super::kubeconfig::{self, Kubeconfig};
use super::{ConnectError, Options};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The cluster, user and namespace of a run, after the flags have overridden the kubeconfig.
#[derive(Default)]
pub(super) struct ResolvedContext {
    pub name: Option<String>,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: Option<String>,
    /// The names of those two entries in the kubeconfig.
    pub cluster_name: Option<String>,
    pub user_name: Option<String>,
}

#[derive(Default, Deserialize)]
struct Context {
    cluster: Option<String>,
    user: Option<String>,
    namespace: Option<String>,
}

pub(super) fn resolve(options: &Options) -> Result<ResolvedContext, ConnectError> {
    let mut resolved = from_kubeconfig(kubeconfig::load(options)?, options)?;
    if resolved.cluster.server.is_none() && options.server.is_none() {
        resolved = in_cluster().ok_or(ConnectError::NoCluster)?;
    }
    resolved.apply_overrides(options);
    check_user(&resolved.user)?;
    Ok(resolved)
}

/// Refuses what would otherwise reach the server as another user than was meant.
fn check_user(user: &AuthInfo) -> Result<(), ConnectError> {
    let has_groups = user.impersonate_groups.as_ref().is_some_and(|groups| !groups.is_empty());
    let has_extra = user.impersonate_user_extra.as_ref().is_some_and(|extra| !extra.is_empty());
    if user.impersonate.is_none() && (user.impersonate_uid.is_some() || has_groups || has_extra) {
        return Err(ConnectError::GroupWithoutUser);
    }
    let has_token = user.token.is_some() || user.token_file.is_some();
    if has_token && user.username.is_some() && user.password.is_some() {
        return Err(ConnectError::TokenAndPassword);
    }
    Ok(())
}

fn from_kubeconfig(
    kubeconfig: Kubeconfig,
    options: &Options,
) -> Result<ResolvedContext, ConnectError> {
    let Kubeconfig { current_context, contexts, clusters, users } = kubeconfig;
    let name = options.context.clone().or(current_context);
    let context: Context = contexts.get("context", name.as_ref())?;
    let cluster_name = options.cluster.clone().or(context.cluster);
    let user_name = options.user.clone().or(context.user);
    let cluster = clusters.get("cluster", cluster_name.as_ref())?;
    let user = match users.get("user", user_name.as_ref()) {
        // kubectl lets a context name a user that is not there, as after a logout.
        Err(ConnectError::NoSuch { .. }) if options.user.is_none() => AuthInfo::default(),
        user => user?,
    };
    Ok(ResolvedContext {
        name,
        cluster,
        user,
        namespace: context.namespace,
        cluster_name,
        user_name,
    })
}

/// The pod's service account, for a run inside the cluster.
fn in_cluster() -> Option<ResolvedContext> {
    let config = kube::Config::incluster().ok()?;
    let cluster = Cluster {
        server: Some(config.cluster_url.to_string()),
        certificate_authority: Some(format!("{SERVICE_ACCOUNT}/ca.crt")),
        ..Cluster::default()
    };
    Some(ResolvedContext {
        cluster,
        user: config.auth_info,
        namespace: Some(config.default_namespace),
        ..ResolvedContext::default()
    })
}

impl ResolvedContext {
    fn apply_overrides(&mut self, options: &Options) {
        if options.namespace.is_some() {
            self.namespace = options.namespace.clone();
        }
        override_cluster(&mut self.cluster, options);
        override_credentials(&mut self.user, options);
        override_impersonation(&mut self.user, options);
    }
}

fn override_cluster(cluster: &mut Cluster, options: &Options) {
    if let Some(server) = &options.server {
        cluster.server = Some(server.clone());
        cluster.tls_server_name = None;
    }
    if let Some(name) = &options.tls_server_name {
        cluster.tls_server_name = Some(name.clone());
    }
    if let Some(path) = &options.certificate_authority {
        cluster.certificate_authority = Some(path.to_string_lossy().into());
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = None;
    }
    if options.insecure_skip_tls_verify == Some(true) {
        cluster.insecure_skip_tls_verify = Some(true);
        cluster.certificate_authority = None;
        cluster.certificate_authority_data = None;
    }
    if options.disable_compression {
        cluster.disable_compression = Some(true);
    }
}

fn override_credentials(user: &mut AuthInfo, options: &Options) {
    if let Some(token) = &options.token {
        user.token = Some(token.clone());
        user.token_file = None;
        user.auth_provider = None;
        user.password = None;
    }
    user.username = options.username.clone().or(user.username.take());
    user.password = options.password.clone().or(user.password.take());
    if user.username.is_some() && user.token.is_none() && user.token_file.is_none() {
        // kubectl sends a name with an empty password. With no password, kube would send nothing.
        user.password.get_or_insert_with(|| String::new().into());
    }
    if let Some(path) = &options.client_certificate {
        user.client_certificate = Some(path.to_string_lossy().into());
        user.client_certificate_data = None;
    }
    if let Some(path) = &options.client_key {
        user.client_key = Some(path.to_string_lossy().into());
        user.client_key_data = None;
    }
}

fn override_impersonation(user: &mut AuthInfo, options: &Options) {
    user.impersonate = options.as_user.clone().or(user.impersonate.take());
    user.impersonate_uid = options.as_uid.clone().or(user.impersonate_uid.take());
    if !options.as_groups.is_empty() {
        user.impersonate_groups = Some(options.as_groups.clone());
    }
    if !options.as_user_extra.is_empty() {
        let extra = user.impersonate_user_extra.insert(Default::default());
        for (key, value) in &options.as_user_extra {
            extra.entry(key.clone()).or_default().push(value.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_username_without_a_password_is_sent_unless_there_is_a_token() {
        for (token, is_sent) in [(None, true), (Some(String::from("t")), false)] {
            let options = Options {
                username: Some("dana".into()),
                token: token.map(Into::into),
                ..Options::default()
            };
            let mut resolved = ResolvedContext::default();
            resolved.apply_overrides(&options);
            assert_eq!(resolved.user.password.is_some(), is_sent);
        }
    }
}

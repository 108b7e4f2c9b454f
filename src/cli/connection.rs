//! The flags of `kubectl options`.

use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;

use crate::cluster::connect::Options;
use crate::k8s::duration::{self, DurationError};

pub(super) const GROUP: &str = "connection";
pub(super) const HEADING: &str = "Connection, as in kubectl";

/// The flags that say which cluster to reach, and as whom.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = HEADING)]
#[group(id = GROUP)]
pub struct ConnectionFlags {
    /// The kubeconfig file to use
    #[arg(long, value_name = "PATH", global = true)]
    pub kubeconfig: Option<PathBuf>,
    /// The kuberc file, which may restrict credential plugins
    #[arg(long, value_name = "PATH", global = true)]
    pub kuberc: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME", global = true)]
    pub context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, value_name = "NAME", global = true)]
    pub cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, value_name = "NAME", global = true)]
    pub user: Option<String>,
    /// A user or service account to impersonate
    #[arg(long = "as", value_name = "USER", global = true)]
    pub as_user: Option<String>,
    /// A group to impersonate; repeatable
    #[arg(long = "as-group", value_name = "GROUP", global = true)]
    pub as_groups: Vec<String>,
    /// A UID to impersonate
    #[arg(long, value_name = "UID", global = true)]
    pub as_uid: Option<String>,
    /// An extra field to impersonate; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    #[arg(global = true)]
    pub as_user_extra: Vec<(String, String)>,
    /// The address of the API server
    #[arg(short, long, value_name = "URL", global = true)]
    pub server: Option<String>,
    /// A bearer token for the API server
    #[arg(long, global = true, allow_hyphen_values = true)]
    pub token: Option<SecretString>,
    /// A user name for basic authentication
    #[arg(long, global = true)]
    pub username: Option<String>,
    /// A password for basic authentication
    #[arg(long, global = true, allow_hyphen_values = true)]
    pub password: Option<SecretString>,
    /// The file with the authority of the server's certificate
    #[arg(long, value_name = "PATH", global = true)]
    pub certificate_authority: Option<PathBuf>,
    /// The file with a client certificate
    #[arg(long, value_name = "PATH", global = true)]
    pub client_certificate: Option<PathBuf>,
    /// The file with the client certificate's key
    #[arg(long, value_name = "PATH", global = true)]
    pub client_key: Option<PathBuf>,
    /// The name that the server's certificate must be valid for
    #[arg(long, value_name = "NAME", global = true)]
    pub tls_server_name: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, value_name = "BOOL", global = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_skip_tls_verify: Option<bool>,
    /// How long one request may take; 0 is no limit [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = timeout, global = true)]
    pub request_timeout: Option<Duration>,
    /// Ask the server for uncompressed answers
    #[arg(long, global = true)]
    pub disable_compression: bool,
}

/// kubectl reads a bare number here as seconds.
fn timeout(text: &str) -> Result<Duration, DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| duration::parse(text))
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

/// The flags of kubectl's own cache, logs and profiler. Wrappers pass them to every command, so they
/// are accepted and do nothing.
#[derive(clap::Args, Clone, Debug)]
pub(crate) struct IgnoredFlags {
    #[arg(long, global = true, hide = true)]
    cache_dir: Option<String>,
    #[arg(long, global = true, hide = true)]
    log_flush_frequency: Option<String>,
    #[arg(long, global = true, hide = true)]
    profile_output: Option<String>,
    #[arg(long, global = true, hide = true)]
    vmodule: Option<String>,
    #[arg(long = "profile", global = true, hide = true)]
    go_profile: Option<String>,
    #[arg(long, global = true, hide = true)]
    match_server_version: bool,
    #[arg(long, global = true, hide = true)]
    warnings_as_errors: bool,
}

impl ConnectionFlags {
    /// `namespace` is that of `-n`.
    pub(super) fn options(&self, namespace: Option<String>) -> Options {
        let flags = self.clone();
        Options {
            namespace,
            kubeconfig: flags.kubeconfig,
            kuberc: flags.kuberc,
            context: flags.context,
            cluster: flags.cluster,
            user: flags.user,
            as_user: flags.as_user,
            as_groups: flags.as_groups,
            as_uid: flags.as_uid,
            as_user_extra: flags.as_user_extra,
            server: flags.server,
            token: flags.token,
            username: flags.username,
            password: flags.password,
            certificate_authority: flags.certificate_authority,
            client_certificate: flags.client_certificate,
            client_key: flags.client_key,
            tls_server_name: flags.tls_server_name,
            insecure_skip_tls_verify: flags.insecure_skip_tls_verify,
            disable_compression: flags.disable_compression,
            request_timeout: flags.request_timeout,
            login_timeout: None,
        }
    }
}

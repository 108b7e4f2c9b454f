//! Credentials that can be fetched again: a token file, or a plugin's answer.
//!
//! kube would run a plugin three times for each client, tell it that there is a terminal when there
//! is none, and never run it again after a 401. So plugins run here, and kube gets their result.

use std::sync::Arc;

use kube::config::{AuthInfo, Cluster, ExecAuthCluster};
use secrecy::{ExposeSecret, SecretString};

use super::credential::Credential;
use super::plugin::Plugin;
use super::{ConnectError, Options, Terminal, kuberc};

/// Where a new credential comes from when the last one expires or is refused.
pub(super) enum Renewal {
    /// A file with a token. `written` is the kubeconfig's own token, used while the file gives none.
    TokenFile {
        file: String,
        written: Option<SecretString>,
    },
    Plugin(Arc<Plugin>),
}

impl Renewal {
    /// Leaves in `user` only what never changes.
    pub(super) fn take_from(
        user: &mut AuthInfo,
        cluster: &Cluster,
        options: &Options,
        terminal: Terminal,
    ) -> Result<Option<Self>, ConnectError> {
        let has_certificate =
            user.client_certificate.is_some() || user.client_certificate_data.is_some();
        if !has_certificate {
            // kubectl passes over a key that has no certificate.
            user.client_key = None;
            user.client_key_data = None;
        }
        let exec = user.exec.take();
        if let Some(file) = user.token_file.take() {
            return Ok(Some(Self::TokenFile { file, written: user.token.clone() }));
        }
        // As in kubectl, a credential that is written out wins over a plugin.
        if user.token.is_some() || user.username.is_some() || has_certificate {
            return Ok(None);
        }
        let Some(mut exec) = exec else { return Ok(None) };
        kuberc::permit(options.kuberc.as_deref(), exec.command.as_deref().unwrap_or_default())?;
        if exec.provide_cluster_info {
            exec.cluster = Some(ExecAuthCluster::try_from(cluster)?);
        }
        Ok(Some(Self::Plugin(Plugin::shared(exec, terminal, options.login_timeout))))
    }

    /// `stale` is the credential that has expired or was refused.
    pub(super) async fn fetch(
        &self,
        stale: Option<&Credential>,
    ) -> Result<Credential, ConnectError> {
        match self {
            Self::TokenFile { file, written } => read_token(file, written.as_ref()),
            Self::Plugin(plugin) => plugin.credential(stale).await,
        }
    }
}

fn read_token(file: &str, written: Option<&SecretString>) -> Result<Credential, ConnectError> {
    // With no token, requests would be anonymous.
    let read = std::fs::read_to_string(file).and_then(|token| match token.trim() {
        "" => Err(std::io::Error::other("it is empty")),
        _ => Ok(token),
    });
    let token = read.or_else(|source| match written {
        Some(token) => Ok(token.expose_secret().into()),
        None => Err(ConnectError::TokenFile { file: file.into(), source }),
    })?;
    Ok(Credential::of_token(token))
}

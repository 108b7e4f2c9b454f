//! Credentials that can be fetched again: a token file, or a plugin's answer.
//!
//! kube would run a plugin three times for each client, tell it that there is a terminal when there
//! is none, and never run it again after a 401. So plugins run here, and kube gets their result.

use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;

use super::{ConnectError, Terminal};

#[derive(Clone)]
pub(super) enum Renewal {
    TokenFile(String),
    Plugin(Box<ExecConfig>, Terminal),
}

/// An `ExecCredential`'s status. It has no `Debug`, so that it cannot be printed.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

impl Renewal {
    /// Leaves in `user` only what never changes.
    pub(super) fn take_from(
        user: &mut AuthInfo,
        cluster: &Cluster,
        terminal: Terminal,
    ) -> Result<Option<Self>, ConnectError> {
        user.token.take_if(|token| token.expose_secret().is_empty());
        let (file, plugin) = (user.token_file.take(), user.exec.take());
        if let Some(file) = file.filter(|file| !file.is_empty()) {
            return Ok(Some(Self::TokenFile(file)));
        }
        // As in kubectl, a credential that is written out wins over a plugin.
        let written = user.token.is_some()
            || user.password.is_some()
            || user.client_certificate.is_some()
            || user.client_certificate_data.is_some();
        let Some(mut plugin) = plugin.filter(|_| !written) else { return Ok(None) };
        if plugin.provide_cluster_info {
            plugin.cluster = Some(ExecAuthCluster::try_from(cluster)?);
        }
        Ok(Some(Self::Plugin(plugin.into(), terminal)))
    }

    /// Waits on another thread, as a login can take minutes.
    pub(super) async fn fetch(&self) -> Result<Credential, ConnectError> {
        let renewal = self.clone();
        let fetched = tokio::task::spawn_blocking(move || match renewal {
            Self::TokenFile(file) => match std::fs::read_to_string(&file) {
                Ok(token) => Ok(Credential { token: Some(token), ..Credential::default() }),
                Err(source) => Err(ConnectError::TokenFile { file, source }),
            },
            Self::Plugin(plugin, terminal) => run(&plugin, terminal),
        });
        fetched.await.map_err(|error| ConnectError::Setup(error.to_string()))?
    }
}

fn run(plugin: &ExecConfig, terminal: Terminal) -> Result<Credential, ConnectError> {
    #[derive(Deserialize)]
    struct Answer {
        status: Credential,
    }

    let program = plugin.command.clone().unwrap_or_default();
    let failed = |how: &str| ConnectError::Plugin { program: program.clone(), how: how.into() };
    let interactive = match (&plugin.interactive_mode, terminal) {
        (Some(ExecInteractiveMode::Always), Terminal::Absent | Terminal::Silent) => {
            return Err(failed("needs a terminal, and there is none"));
        }
        (Some(ExecInteractiveMode::Never), _) | (_, Terminal::Absent | Terminal::Silent) => false,
        (_, Terminal::Interactive) => true,
    };
    let mut request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential"});
    request["spec"]["interactive"] = interactive.into();
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin.env.iter().flatten();
    let output = Command::new(&program)
        .args(plugin.args.iter().flatten())
        .envs(
            variables.filter_map(|variable| Some((variable.get("name")?, variable.get("value")?))),
        )
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(if terminal == Terminal::Silent { Stdio::null() } else { Stdio::inherit() })
        .output()
        .map_err(|source| ConnectError::PluginMissing {
            program: program.clone(),
            source,
            install_hint: plugin.install_hint.clone(),
        })?;
    if !output.status.success() {
        return Err(failed(&format!("failed ({})", output.status)));
    }
    serde_saphyr::from_slice(&output.stdout)
        .ok()
        .map(|Answer { status }| status)
        .filter(|status| status.token.is_some() || status.client_key_data.is_some())
        .ok_or_else(|| failed("printed no ExecCredential with a token or a certificate"))
}

impl Credential {
    pub(super) fn put_in(&self, user: &mut AuthInfo) {
        let filled = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        user.token = filled(&self.token).map(|token| token.trim().into());
        if let (Some(certificate), Some(key)) =
            (filled(&self.client_certificate_data), filled(&self.client_key_data))
        {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
    }
}

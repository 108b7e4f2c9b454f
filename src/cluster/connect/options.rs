//! Which cluster to reach, and as whom.

use std::path::PathBuf;
use std::time::Duration;

use secrecy::SecretString;

use super::address::without_userinfo;

/// kubectl's connection flags, which override the kubeconfig. No value is an empty string.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub kubeconfig: Option<PathBuf>,
    pub kuberc: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub namespace: Option<String>,
    pub as_user: Option<String>,
    pub as_groups: Vec<String>,
    pub as_uid: Option<String>,
    pub as_user_extra: Vec<(String, String)>,
    pub server: Option<String>,
    pub token: Option<SecretString>,
    pub username: Option<String>,
    pub password: Option<SecretString>,
    pub certificate_authority: Option<PathBuf>,
    pub client_certificate: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub tls_server_name: Option<String>,
    pub insecure_skip_tls_verify: Option<bool>,
    pub disable_compression: bool,
    /// Zero is no limit.
    pub request_timeout: Option<Duration>,
    /// How long a credential plugin may run. Without it, as in kubectl, there is no limit.
    pub login_timeout: Option<Duration>,
}

impl Options {
    /// The flags that make another command reach the same cluster as the same user. The token and
    /// any password are left out.
    pub fn flags(&self) -> Vec<String> {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let groups = self.as_groups.iter().map(|group| ("as-group", Some(group.clone())));
        let extra = self.as_user_extra.iter();
        let extra = extra.map(|(key, value)| ("as-user-extra", Some(format!("{key}={value}"))));
        [
            ("kubeconfig", path(&self.kubeconfig)),
            ("kuberc", path(&self.kuberc)),
            ("context", self.context.clone()),
            ("cluster", self.cluster.clone()),
            ("user", self.user.clone()),
            ("server", self.server.as_deref().map(without_userinfo)),
            ("certificate-authority", path(&self.certificate_authority)),
            ("client-certificate", path(&self.client_certificate)),
            ("client-key", path(&self.client_key)),
            ("tls-server-name", self.tls_server_name.clone()),
            ("insecure-skip-tls-verify", self.insecure_skip_tls_verify.map(|on| on.to_string())),
            ("username", self.username.clone()),
            ("as", self.as_user.clone()),
            ("as-uid", self.as_uid.clone()),
        ]
        .into_iter()
        .chain(groups)
        .chain(extra)
        .filter_map(|(flag, value)| Some(format!("--{flag}={}", value?)))
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_flags_hold_no_secret() {
        let options = Options {
            context: Some("eu; rm x".into()),
            server: Some("https://me:hunter2@api.test".into()),
            token: Some("hunter2".into()),
            as_groups: vec!["a".into(), "b".into()],
            ..Options::default()
        };
        assert_eq!(
            options.flags(),
            ["--context=eu; rm x", "--server=https://api.test", "--as-group=a", "--as-group=b"]
        );
    }
}

//! Runs credential plugins as kubectl does: one login at a time, shared by all who need it.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::{Arc, PoisonError, mpsc};
use std::time::{Duration, Instant};

use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::credential::Credential;
use super::{ConnectError, Terminal};
use crate::k8s::duration;
use crate::manifest;

/// After a failure the plugin is not run for this long. Each further failure doubles the pause.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// No credential is longer, so a plugin that prints without end is cut off here.
const LONGEST_ANSWER: u64 = 16 << 20;

/// The plugins of this process, by their `exec` stanzas.
static PLUGINS: std::sync::Mutex<Vec<(Value, Arc<Plugin>)>> = std::sync::Mutex::new(Vec::new());
/// Held by the one plugin that may read the terminal.
static TERMINAL: std::sync::Mutex<()> = std::sync::Mutex::new(());

/// One `exec` stanza of a kubeconfig, and the outcome of its last run.
pub(super) struct Plugin {
    exec: ExecConfig,
    terminal: Terminal,
    timeout: Option<Duration>,
    /// Locked for as long as the program runs.
    outcome: Arc<tokio::sync::Mutex<Outcome>>,
}

enum Outcome {
    NotRun,
    Answered(Credential),
    Failed { failure: Failure, pause: Duration, until: Instant },
}

#[derive(Clone)]
enum Failure {
    NotStarted(String),
    /// Reads after the plugin's name.
    NoCredential(String),
}

impl Plugin {
    /// Equal stanzas get the same plugin, and so share its credential.
    pub(super) fn shared(
        exec: ExecConfig,
        terminal: Terminal,
        timeout: Option<Duration>,
    ) -> Arc<Self> {
        let stanza = json!([exec, exec.cluster]);
        let mut plugins = PLUGINS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, plugin)) = plugins.iter().find(|(known, _)| *known == stanza) {
            return plugin.clone();
        }
        let outcome = Arc::new(tokio::sync::Mutex::new(Outcome::NotRun));
        let plugin = Arc::new(Self { exec, terminal, timeout, outcome });
        plugins.push((stanza, plugin.clone()));
        plugin
    }

    /// A credential other than `stale` if the last run gave one, or else that of a new run.
    pub(super) async fn credential(
        self: &Arc<Self>,
        stale: Option<&Credential>,
    ) -> Result<Credential, ConnectError> {
        let mut outcome = self.outcome.clone().lock_owned().await;
        let pause = match &*outcome {
            Outcome::Answered(last) if Some(last) != stale && !last.has_expired() => {
                return Ok(last.clone());
            }
            Outcome::Failed { failure, until, .. } if Instant::now() < *until => {
                return Err(self.error(failure.clone()));
            }
            Outcome::Failed { pause, .. } => LONGEST_PAUSE.min(*pause * 2),
            Outcome::Answered(_) | Outcome::NotRun => FIRST_PAUSE,
        };
        // The thread keeps the lock, so a request that stops waiting starts no second login.
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let plugin = self.clone();
        std::thread::spawn(move || {
            let result = plugin.run();
            *outcome = match result.clone() {
                Ok(credential) => Outcome::Answered(credential),
                Err(failure) => Outcome::Failed { failure, pause, until: Instant::now() + pause },
            };
            sender.send(result).ok();
        });
        let result = receiver.await.map_err(|error| ConnectError::Setup(error.to_string()))?;
        result.map_err(|failure| self.error(failure))
    }

    fn program(&self) -> &str {
        self.exec.command.as_deref().unwrap_or_default()
    }

    fn error(&self, failure: Failure) -> ConnectError {
        let program = self.program().into();
        match failure {
            Failure::NotStarted(cause) => {
                let install_hint = self.exec.install_hint.clone();
                ConnectError::PluginMissing { program, cause, install_hint }
            }
            Failure::NoCredential(how) => ConnectError::Plugin { program, how },
        }
    }

    fn run(&self) -> Result<Credential, Failure> {
        #[derive(Deserialize)]
        struct Answer {
            status: Credential,
        }

        let is_interactive = match (&self.exec.interactive_mode, self.terminal) {
            (Some(ExecInteractiveMode::Always), Terminal::Absent | Terminal::Silent) => {
                return Err(Failure::NoCredential("needs a terminal, and there is none".into()));
            }
            (Some(ExecInteractiveMode::Never), _) => false,
            (_, terminal) => terminal == Terminal::Interactive,
        };
        let _turn = is_interactive.then(|| TERMINAL.lock().unwrap_or_else(PoisonError::into_inner));
        let output = self.output(self.command(is_interactive))?;
        // client-go takes the answer as JSON or as YAML.
        let answer =
            manifest::first_document(&String::from_utf8_lossy(&output)).unwrap_or_default();
        match Answer::deserialize(answer) {
            Ok(answer) if !answer.status.is_empty() => Ok(answer.status),
            _ => Err(Failure::NoCredential(
                "printed no ExecCredential with a token or a certificate".into(),
            )),
        }
    }

    fn command(&self, is_interactive: bool) -> Command {
        let mut request = json!({"apiVersion": self.exec.api_version, "kind": "ExecCredential"});
        request["spec"]["interactive"] = is_interactive.into();
        if let Some(cluster) = &self.exec.cluster {
            request["spec"]["cluster"] = json!(cluster);
        }
        let variables = self.exec.env.iter().flatten().filter_map(|variable| {
            Some((variable.get("name")?, variable.get("value").cloned().unwrap_or_default()))
        });
        let mut command = Command::new(self.program());
        command
            .args(self.exec.args.iter().flatten())
            .envs(variables)
            .env("KUBERNETES_EXEC_INFO", request.to_string())
            .stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(if self.terminal == Terminal::Silent {
                Stdio::null()
            } else {
                Stdio::inherit()
            });
        command
    }

    /// What the program prints. It is killed when its time is up.
    fn output(&self, mut command: Command) -> Result<Vec<u8>, Failure> {
        let mut child = command.spawn().map_err(|error| Failure::NotStarted(error.to_string()))?;
        let (sender, receiver) = mpsc::channel();
        if let Some(stdout) = child.stdout.take() {
            std::thread::spawn(move || {
                let mut output = Vec::new();
                stdout.take(LONGEST_ANSWER).read_to_end(&mut output).ok();
                sender.send(output).ok();
            });
        }
        let limit = self.timeout.unwrap_or(Duration::MAX);
        let Ok(output) = receiver.recv_timeout(limit) else {
            child.kill().and_then(|()| child.wait()).ok();
            let how = format!("gave no answer within {}", duration::format(limit));
            return Err(Failure::NoCredential(how));
        };
        match child.wait() {
            Ok(status) if status.success() => Ok(output),
            Ok(status) => Err(Failure::NoCredential(format!("failed ({status})"))),
            Err(error) => Err(Failure::NoCredential(format!("failed ({error})"))),
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::concurrent::join_all;

    const ANSWER: &str = r#"echo "{\"status\": {\"token\": \"$$\"}}""#;

    /// A stand-in for a login, which logs each run.
    struct Login {
        folder: tempfile::TempDir,
        script: String,
    }

    impl Login {
        fn new(script: &str) -> Self {
            Self { folder: tempfile::tempdir().unwrap(), script: script.into() }
        }

        fn plugin(&self, timeout: Option<Duration>) -> Arc<Plugin> {
            let script = format!("cd \"$0\"; echo run >>log; {}", self.script);
            let exec = json!({"command": "sh", "args": ["-c", script, self.folder.path()]});
            Plugin::shared(serde_json::from_value(exec).unwrap(), Terminal::Silent, timeout)
        }

        fn runs(&self) -> usize {
            std::fs::read_to_string(self.folder.path().join("log")).unwrap().lines().count()
        }
    }

    #[tokio::test]
    async fn equal_stanzas_share_a_login_until_its_credential_is_refused() {
        let login = Login::new(ANSWER);
        let plugins = [login.plugin(None), login.plugin(None), login.plugin(None)];
        let first = join_all(plugins.iter().map(|plugin| plugin.credential(None))).await;
        assert_eq!(login.runs(), 1);
        let stale = first[0].as_ref().ok();
        let second = join_all(plugins.iter().map(|plugin| plugin.credential(stale))).await;
        assert_eq!(login.runs(), 2);
        assert!(second.iter().all(|renewed| renewed.is_ok() && renewed.as_ref().ok() != stale));
    }

    #[tokio::test]
    async fn a_request_that_stops_waiting_starts_no_second_login() {
        let login = Login::new(&format!("until [ -e go ]; do sleep 0.05; done; {ANSWER}"));
        let plugin = login.plugin(None);
        for _ in 0..3 {
            assert!(plugin.credential(None).now_or_never().is_none());
        }
        std::fs::write(login.folder.path().join("go"), "").unwrap();
        assert!(plugin.credential(None).await.is_ok());
        assert_eq!(login.runs(), 1);
    }

    #[tokio::test]
    async fn a_failure_is_shared_until_its_pause_is_over() {
        let login = Login::new("exit 1");
        let plugin = login.plugin(None);
        let answers = join_all([plugin.credential(None), plugin.credential(None)]).await;
        assert!(answers.iter().all(Result::is_err));
        assert_eq!(login.runs(), 1);
        if let Outcome::Failed { until, .. } = &mut *plugin.outcome.lock().await {
            *until = Instant::now();
        }
        assert!(plugin.credential(None).await.is_err());
        assert_eq!(login.runs(), 2);
        let outcome = plugin.outcome.lock().await;
        assert!(matches!(*outcome, Outcome::Failed { pause, .. } if pause == FIRST_PAUSE * 2));
    }

    #[tokio::test]
    async fn a_login_that_hangs_is_given_up() {
        let login = Login::new("exec sleep 600");
        let plugin = login.plugin(Some(Duration::from_millis(50)));
        let error = plugin.credential(None).await.err().unwrap();
        assert!(error.to_string().contains("gave no answer within"), "{error}");
    }
}

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use safeops_lab::{Action, Cmd, Lab, Scope, User, Value, json};

use crate::PLUGIN;

/// An empty node, whose plan succeeds for whoever reaches the server as an administrator.
struct Probe {
    lab: &'static Lab,
    admin: User<'static>,
    node: String,
    _scope: Scope<'static>,
}

impl Probe {
    fn new() -> Self {
        let lab = Lab::shared();
        let scope = lab.scope("connect");
        let [node] = scope.nodes(["a"]);
        Self { lab, admin: lab.admin(), node, _scope: scope }
    }

    fn bare(&self) -> Cmd {
        Cmd::new(PLUGIN).args(["drain", &self.node, "--dry-run=client"])
    }

    fn file(&self, config: &Value) -> PathBuf {
        self.lab.file("kubeconfig", &config.to_string())
    }

    fn with(&self, config: &Value) -> Cmd {
        self.bare().kubeconfig(self.file(config))
    }

    fn config(&self, user: Value) -> Value {
        let mut config = self.admin.config();
        config["users"][0]["user"] = user;
        config
    }
}

fn plugin(script: &str) -> Value {
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh",
        "args": ["-c", script], "interactiveMode": "IfAvailable"}})
}

fn answer(status: Value) -> String {
    json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status})
        .to_string()
}

#[test]
fn flags_alone_are_enough() {
    let probe = Probe::new();
    let flags = || probe.bare().args(["-s", probe.lab.url()]);
    let trusting = || flags().arg("--certificate-authority").arg(probe.lab.certificate_authority());
    let token = ["--token", &probe.admin.token];
    trusting()
        .args(token)
        .args(["--tls-server-name=kubernetes", "--request-timeout=20"])
        .run()
        .expect_code(0);
    flags().args(token).arg("--insecure-skip-tls-verify").run().expect_code(0);
    assert!(
        probe.admin.requests().iter().all(|one| one.user_agent.starts_with("kubectl-safeops/"))
    );

    let identity = probe.lab.client_certificate("certified", "system:masters");
    let certificate = probe.lab.file("crt", &identity.certificate);
    let key = probe.lab.file("key", &identity.key);
    trusting()
        .arg("--client-certificate")
        .arg(certificate)
        .arg("--client-key")
        .arg(key)
        .run()
        .expect_code(0);
}

#[test]
fn files_merge_as_in_kubectl_and_flags_pick_from_them() {
    let probe = Probe::new();
    let mut first = probe.config(json!({"token": "stale"}));
    first["current-context"] = json!("");
    first["users"][0]["name"] = json!("stale");
    let paths = [probe.file(&first), "/no/such/kubeconfig".into(), probe.admin.kubeconfig.clone()];
    let merged = || probe.bare().env("KUBECONFIG", std::env::join_paths(&paths).unwrap());
    merged().run().expect_code(0);
    merged().args(["--context=lab", "--cluster=lab", "--user=stale"]).run().expect_code(2);
    merged().args(["--user=stale", "--token", &probe.admin.token]).run().expect_code(0);
}

#[test]
fn impersonation_holds_for_every_request() {
    let probe = Probe::new();
    let flags = ["--as=visitor", "--as-group=system:masters", "--as-uid=7"];
    probe.with(&probe.admin.config()).args(flags).run().expect_code(0);
    let requests = probe.admin.requests();
    assert!(!requests.is_empty() && requests.iter().all(|one| one.impersonated == "visitor"));
}

#[test]
fn a_plugin_runs_once_and_is_told_the_truth() {
    let probe = Probe::new();
    let identity = probe.lab.client_certificate("certified", "system:masters");
    for status in [
        json!({"token": probe.admin.token}),
        json!({"clientCertificateData": identity.certificate, "clientKeyData": identity.key}),
    ] {
        let log = probe.lab.file("log", "");
        let reply = probe.lab.file("reply", &answer(status));
        let mut user = plugin(r#"printenv KUBERNETES_EXEC_INFO >>"$LOG"; cat "$REPLY""#);
        user["exec"]["env"] =
            json!([{"name": "LOG", "value": log}, {"name": "REPLY", "value": reply}]);
        user["exec"]["provideClusterInfo"] = json!(true);
        probe.with(&probe.config(user)).run().expect_code(0);

        let only_run: Value = serde_json::from_str(&fs::read_to_string(log).unwrap()).unwrap();
        assert_eq!(only_run["spec"]["interactive"], false);
        assert_eq!(only_run["spec"]["cluster"]["server"], probe.lab.url());
    }
}

#[test]
fn credentials_are_renewed_after_a_401() {
    let probe = Probe::new();
    let as_file: fn(&str) -> String = |token| format!("{token}\n");
    for (by_plugin, form) in [(false, as_file), (true, |token| answer(json!({"token": token})))] {
        let store = probe.lab.file("store", &form("expired"));
        let rotated = store.clone();
        let fresh = form(&probe.admin.token);
        let once = std::sync::Once::new();
        let proxy = probe.admin.proxy(move |call| {
            once.call_once(|| fs::write(&rotated, &fresh).unwrap());
            if call.token == "expired" { Action::Fail(401) } else { Action::Pass }
        });
        let user = if by_plugin {
            plugin(&format!("cat '{}'", store.display()))
        } else {
            json!({"tokenFile": store})
        };
        probe.with(&probe.config(user)).args(["--server", proxy.url()]).run().expect_code(0);
        assert_eq!(proxy.requests()[0].token, "expired");
    }
}

#[test]
fn loopback_is_reached_without_the_proxy_and_the_log_holds_no_token() {
    let probe = Probe::new();
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let cmd = probe
        .with(&probe.admin.config())
        .env("HTTPS_PROXY", proxy.local_addr().unwrap().to_string());
    let log = cmd.arg("-v").run().expect_code(0).stderr;
    assert!(log.contains("GET /api/v1/nodes") && !log.contains(&probe.admin.token), "{log}");
}

#[test]
fn each_failure_names_its_cause_and_no_credential() {
    const SECRET: &str = "hunter2";
    let probe = Probe::new();
    let good = probe.config(json!({"token": SECRET}));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = format!("http://me:{SECRET}@{}", silent.local_addr().unwrap());
    let closing = probe.admin.proxy(|_| Action::Drop);
    let broken = format!("users:\n- name: a\n  user:\n    token: {SECRET}\n   oops: [\n");
    let mut untrusted = good.clone();
    let other = probe.lab.client_certificate("other", "other").certificate;
    untrusted["clusters"][0]["cluster"] =
        json!({"server": probe.lab.url(), "certificate-authority": probe.lab.file("ca", &other)});
    let missing =
        json!({"exec": {"command": "no-such-login", "installHint": "Install it with brew."}});

    let failures = [
        probe.bare(),
        probe.bare().arg("--kubeconfig=absent"),
        probe.bare().kubeconfig(probe.lab.file("broken", &broken)),
        probe.with(&good).arg("--context=labs"),
        probe.with(&good).arg("--user=nobody"),
        probe.with(&good).arg("--as-group=admins"),
        probe.with(&good),
        probe.with(&good).args(["-s", &silent, "--request-timeout=300ms"]),
        probe.with(&good).args(["-s", closing.url()]),
        probe.with(&good).arg("--tls-server-name=other.test"),
        probe.with(&untrusted),
        probe.with(&probe.config(missing)),
        probe.with(&probe.config(plugin(&format!("echo {SECRET}; exit 3")))),
        probe.with(&probe.config(plugin(&format!("echo {SECRET}")))),
    ];
    let errors =
        failures.map(Cmd::spawn).map(|running| running.wait().expect_code(2).stderr).join("\n");
    assert!(!errors.contains(SECRET), "{errors}");
    let filters = vec![
        (r"127\.0\.0\.1:\d+", "ADDRESS"),
        (r"/\S+broken", "FILE"),
        (r"(?i)(connection closed|connection reset).*", "CLOSED"),
    ];
    insta::with_settings!({filters => filters}, { insta::assert_snapshot!(errors) });
}

#[test]
fn the_kuberc_decides_whether_a_credential_plugin_runs() {
    let probe = Probe::new();
    let login = format!("echo '{}'", answer(json!({"token": probe.admin.token})));
    let config = probe.config(plugin(&login));
    let deny = probe.lab.file("kuberc", "credentialPluginPolicy: DenyAll");
    let in_home = || {
        let cmd = probe.with(&config);
        fs::create_dir_all(cmd.home().join(".kube")).unwrap();
        fs::copy(&deny, cmd.home().join(".kube/kuberc")).unwrap();
        cmd
    };
    let by_flag = probe.with(&config).arg("--kuberc").arg(&deny);
    for denied in [by_flag, probe.with(&config).env("KUBERC", &deny), in_home()] {
        let stderr = denied.run().expect_code(2).stderr;
        assert!(stderr.contains("does not allow the credential plugin"), "{stderr}");
    }
    assert!(probe.admin.requests().is_empty());
    in_home().env("KUBERC", "off").run().expect_code(0);
}

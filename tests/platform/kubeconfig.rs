//! Kubeconfigs and flags, beside real kubectl.

use std::path::Path;

use safeops_lab::{Cmd, Lab, User, Value, json};

use crate::PLUGIN;

/// Who the server takes kubectl for, if it connects.
fn kubectl_user(lab: &Lab, config: &Path) -> Option<String> {
    let whoami = ["auth", "whoami", "-o=jsonpath={.status.userInfo.username}"];
    // Without a server in the kubeconfig, kubectl would try a default port.
    let kubectl = lab.kubectl().kubeconfig(config).env("KUBERNETES_MASTER", lab.url());
    let output = kubectl.args(whoami).run();
    (output.code == 0).then_some(output.stdout)
}

fn plugin_user(config: &Path) -> Result<String, String> {
    let output =
        Cmd::new(PLUGIN).kubeconfig(config).args(["can-i-profile", "kured", "-o=json"]).run();
    match output.code {
        2 => Err(output.stderr),
        _ => Ok(output.json()["permissions"][0]["user"].as_str().unwrap().into()),
    }
}

/// One for each way to log in. Where a field is lost, another credential may take over.
fn working_configs(lab: &Lab, first: &User<'_>, second: &User<'_>) -> Vec<Value> {
    let identity = lab.client_certificate("certified", "system:masters");
    let answer = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential",
        "status": {"token": second.token, "expirationTimestamp": "9999-12-31T23:59:59Z"}});
    let exec = json!({"apiVersion": answer["apiVersion"], "command": "echo", "args": [answer.to_string()],
        "env": [{"name": "A", "value": "b"}], "interactiveMode": "Never", "provideClusterInfo": true});
    let users = [
        json!({"token": first.token, "as": second.name, "as-groups": ["system:authenticated"]}),
        json!({"token": first.token, "tokenFile": lab.file("token", &format!("{}\n", second.token))}),
        json!({"token": first.token, "exec": exec}),
        json!({"exec": exec, "client-certificate": lab.file("crt", &identity.certificate),
            "client-key": lab.file("key", &identity.key)}),
    ];
    let configs = users.map(|user| {
        json!({"apiVersion": "v1", "kind": "Config", "current-context": "lab", "preferences": {},
            "clusters": [{"name": "lab", "cluster": {"server": lab.url(),
                "certificate-authority": lab.certificate_authority(),
                "extensions": [{"name": "installer", "extension": {"version": 1}}]}}],
            "users": [{"name": "old", "user": {"auth-provider": {"name": "gcp", "config": {"a": "b"}}}},
                {"name": "me", "user": user}],
            "contexts": [{"name": "draft", "context": {"cluster": "gone", "user": "old"}},
                {"name": "lab", "context": {"cluster": "lab", "user": "me", "namespace": "default"}}]})
    });
    configs.into()
}

const OPTIONAL_FIELDS: &str = "username password token tokenFile client-certificate client-key-data \
    certificate-authority-data proxy-url tls-server-name namespace as as-uid";

/// The value in YAML's flow style, with some fields made null or empty, left out or repeated.
fn mutated(value: &Value, random: &mut fastrand::Rng) -> String {
    let mut parts = Vec::new();
    match value {
        Value::Array(elements) => {
            parts.extend(elements.iter().map(|element| mutated(element, random)));
            format!("[{}]", parts.join(", "))
        }
        Value::Object(fields) => {
            if random.u8(..3) == 0 {
                let optional: Vec<_> = OPTIONAL_FIELDS.split_whitespace().collect();
                let key = random.choice(optional);
                let empty = random.choice(["''", "null"]);
                parts.push(format!("{}: {}", key.unwrap(), empty.unwrap()));
            }
            for (key, field) in fields {
                let text = mutated(field, random);
                let is_credential = ["token", "tokenFile", "as"].contains(&key.as_str());
                match random.u8(..if is_credential { 8 } else { 90 }) {
                    // KUBERNETES_MASTER would stand in for it.
                    _ if key == "server" => parts.push(format!("{key}: {text}")),
                    0 => {}
                    1 => parts.push(format!("{key}: null")),
                    2 if field.is_string() => parts.push(format!("{key}: ''")),
                    3..=5 if field.is_string() => parts.push(format!("{key}: x, {key}: {text}")),
                    _ => parts.push(format!("{key}: {text}")),
                }
            }
            format!("{{{}}}", parts.join(", "))
        }
        scalar => scalar.to_string(),
    }
}

#[test]
fn the_plugin_is_the_same_user_whenever_kubectl_connects() {
    let lab = Lab::shared();
    let configs = working_configs(lab, &lab.admin(), &lab.admin());
    let mut random = fastrand::Rng::with_seed(1);
    let mut users = Vec::new();
    for config in configs.iter().cycle().take(80) {
        let text = format!("# mutated\n{}\n", mutated(config, &mut random));
        let path = lab.file("kubeconfig", &text);
        if let Some(user) = kubectl_user(lab, &path) {
            assert_eq!(plugin_user(&path).as_ref(), Ok(&user), "{text}");
            users.push(user);
        }
    }
    assert!(users.len() >= 30, "kubectl connected only {} times", users.len());
    users.sort();
    users.dedup();
    assert_eq!(users.len(), 3, "{users:?}");
}

#[test]
fn a_credential_that_is_empty_or_ambiguous_is_an_error_and_not_an_anonymous_user() {
    let lab = Lab::shared();
    let admin = lab.admin();
    let answer = r#"{"status": {"token": ""}}"#;
    for (user, cause) in [
        (json!({"tokenFile": lab.file("token", "\n")}), "it is empty"),
        (json!({"exec": {"command": "echo", "args": [answer]}}), "printed no ExecCredential"),
        (json!({"token": admin.token, "username": "a", "password": "b"}), "both a token and"),
        (json!({"token": 31337}), "not valid at token of user"),
    ] {
        let mut config = admin.config();
        config["users"][0]["user"] = user;
        let error = plugin_user(&lab.file("kubeconfig", &config.to_string())).unwrap_err();
        assert!(error.contains(cause) && !error.contains(": 31337"), "{error}");
    }
}

#[test]
fn every_flag_of_kubectl_options_is_accepted_twice() {
    let options = Lab::shared().kubectl().arg("options").run().expect_code(0).stdout;
    let listed = options.lines().filter(|line| line.starts_with("    -"));
    let flags = listed.map(|line| {
        let (name, default) = line[line.find("--").unwrap()..].split_once('=').unwrap();
        let value = match default.trim_end_matches(':').trim_matches('\'') {
            "" | "[]" => "a=b",
            default => default,
        };
        format!("{name}={value}")
    });
    let flags: Vec<_> = flags.collect();
    assert!(flags.len() > 20, "{options}");
    Cmd::new(PLUGIN).args(&flags).arg("explain").args(&flags).run().expect_code(0);
}

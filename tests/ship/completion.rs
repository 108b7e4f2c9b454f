use std::net::TcpListener;

use safeops_lab::{Cmd, Lab, json};

use crate::{PLUGIN, repository};

/// The values offered for the last word of `line`, and the directive. It must print nothing else.
fn offers(cmd: Cmd, line: &str) -> Vec<String> {
    let output = cmd.arg("__complete").args(line.split(' ')).run().expect_code(0);
    assert_eq!(output.stderr, "", "{line}");
    output.stdout.lines().map(|line| line.split('\t').next().unwrap().into()).collect()
}

#[test]
fn subcommands_flags_and_fixed_values_need_no_cluster() {
    for (line, expected) in [
        ("dr", "drain :4"),
        ("drain --ignore-d", "--ignore-daemonsets :4"),
        ("drain -o ", "text yaml json sarif junit markdown html patch :4"),
        ("drain --output=js", "json :4"),
        ("--strict drain --allow no-room,no-roo", "no-room,no-room :4"),
        ("explain no-roo", "no-room :4"),
        ("audit --only drain,r", "drain,rbac :4"),
        ("audit --openshift-version 4.20", "4.20 :4"),
        ("roll --wait re", "ready reboot replacement :4"),
        ("roll --on-b", "--on-blocked :4"),
        ("prot", "protect :4"),
        ("protect --un", "--until --undo :4"),
        ("completion z", "zsh :4"),
        ("can-i-profile keda-o", "keda-operator :4"),
        ("drain -f Cargo.t", "Cargo.toml :4"),
        ("drain -f doc", "docs/ :6"),
        ("drain ", ":4"),
        ("no-such-command --no-such-flag x", ":4"),
    ] {
        let cmd = Cmd::new(PLUGIN).current_dir(repository(""));
        assert_eq!(offers(cmd, line).join(" "), expected, "{line}");
    }
}

#[test]
fn names_come_from_the_context_and_namespace_on_the_line() {
    let lab = Lab::shared();
    let scope = lab.scope("tab");
    let namespace = scope.namespace();
    let [a, b] = scope.nodes(["a", "b"]);
    scope.create(scope.deployment("web", 0));
    let mut autoscaler = scope.deployment("scaler", 0);
    safeops_lab::pod_spec(&mut autoscaler)["containers"][0]["command"] =
        json!(["/cluster-autoscaler", "--cloud-provider=clusterapi"]);
    scope.create(autoscaler);
    lab.service_account(namespace, "robot");
    let mut config = lab.admin().config();
    config["current-context"] = json!("");
    let kubeconfig = lab.file("kubeconfig", &config.to_string());

    for (line, expected) in [
        (format!("drain {namespace}-"), ":4".to_owned()),
        ("drain --context l".into(), "lab :4".into()),
        (format!("--context lab drain {namespace}-"), format!("{a} {b} :4")),
        (format!("protect --context lab {namespace}-"), format!("{a} {b} :4")),
        (format!("roll --context lab {namespace}-"), format!("{a} {b} :4")),
        (
            "roll --context lab -l a=b,kubernetes.io/o".into(),
            "a=b,kubernetes.io/os=linux :4".into(),
        ),
        ("roll --context lab --by kubernetes.io/o".into(), "kubernetes.io/os :4".into()),
        (format!("drain --context=lab {a} {b}"), format!("{b} :4")),
        (format!("drain --context lab -n {namespace}"), format!("{namespace} :4")),
        (
            format!("can-i-profile --context lab --serviceaccount {namespace}"),
            format!("{namespace}:default {namespace}:robot :4"),
        ),
        (
            format!("can-i-profile --context lab --serviceaccount {namespace}:r"),
            format!("{namespace}:robot :4"),
        ),
        (format!("scc-fit --context lab -n {namespace} deployment/w"), "deployment/web :4".into()),
        (format!("scc-fit --context lab -n{namespace} deploy/w"), "deploy/web :4".into()),
        ("audit --contexts l".into(), "lab :4".into()),
        (
            "audit --context lab --lose kubernetes.io/host".into(),
            "kubernetes.io/hostname :4".into(),
        ),
        ("audit --context lab --lose kubernetes.io/os=".into(), "kubernetes.io/os=linux :4".into()),
        (format!("capi-scope --context lab -n {namespace} "), "scaler :4".into()),
    ] {
        assert_eq!(
            offers(Cmd::new(PLUGIN).kubeconfig(&kubeconfig), &line).join(" "),
            expected,
            "{line}"
        );
    }
}

#[test]
fn a_dead_cluster_or_a_failing_login_offers_nothing_in_silence() {
    let lab = Lab::shared();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    // With no limit on requests, only completion's own deadline can end this.
    let line =
        format!("drain --request-timeout=0 --server=http://{} ", silent.local_addr().unwrap());
    assert_eq!(offers(lab.cmd(PLUGIN), &line), [":4"]);

    let mut config = lab.admin().config();
    config["users"][0]["user"] =
        json!({"exec": {"command": "sh", "args": ["-c", "echo Log in >&2; exit 1"]}});
    for text in [config.to_string(), "users: [".into()] {
        assert_eq!(
            offers(Cmd::new(PLUGIN).kubeconfig(lab.file("kubeconfig", &text)), "drain "),
            [":4"]
        );
    }
}

#[test]
fn the_scripts_in_the_repository_are_those_that_the_plugin_prints() {
    for (shell, file) in [
        ("bash", "kubectl-safeops.bash"),
        ("zsh", "_kubectl-safeops"),
        ("fish", "kubectl-safeops.fish"),
        ("powershell", "kubectl-safeops.ps1"),
    ] {
        let printed = Cmd::new(PLUGIN).args(["completion", shell]).run().expect_code(0).stdout;
        assert_eq!(printed, std::fs::read_to_string(repository("completions").join(file)).unwrap());
    }
}

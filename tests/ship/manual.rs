//! Every command in the README, the manual and `--help` runs, and every link leads somewhere.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use regex::Regex;
use safeops_lab::{Lab, Options, json, pod_spec};

use crate::{PLUGIN, help, linked, path_with, repository};

#[allow(dead_code, reason = "other tests use the rest")]
#[path = "../capi/build.rs"]
mod capi;

const DENIAL: &str = r#"pods is forbidden: User "system:serviceaccount:keda:keda-operator" cannot list resource "pods" in API group "" in the namespace "keda""#;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([repository("README.md")]);
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn commands() -> BTreeSet<String> {
    let block = Regex::new("(?s)```sh\n(.*?)```").unwrap();
    let mut texts: Vec<String> = Vec::new();
    for (_, page) in pages() {
        texts.extend(block.captures_iter(&page).map(|found| found[1].to_owned()));
    }
    for subcommand in help::subcommands() {
        texts.extend(help::examples(&help::page(&subcommand, "--help")));
    }
    let text = texts.join("\n").replace("\\\n", "");
    let commands = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    commands.filter(|line| line.contains("kubectl safeops ")).map(String::from).collect()
}

/// What the examples name. The chart is one manifest, and the log one denial.
fn stage(lab: &Lab) -> tempfile::TempDir {
    for namespace in ["fleet", "garden", "shoot--foo--bar"] {
        lab.exact_scope(namespace);
    }
    lab.install(capi::definitions("v1beta1"));
    lab.create(capi::cluster("fleet", "blue"));
    let keda = lab.exact_scope("keda");
    for name in ["node-a", "node-1", "old", "spare", "web"] {
        let mut node = keda.node(name);
        node["metadata"]["labels"]["pool"] = json!(name);
        node["metadata"]["labels"]["topology.kubernetes.io/zone"] = json!(name);
        for pool in [
            "eks.amazonaws.com/nodegroup",
            "cloud.google.com/gke-nodepool",
            "kubernetes.azure.com/agentpool",
        ] {
            node["metadata"]["labels"][pool] = json!(name);
        }
        keda.run(node);
    }
    keda.run_on(keda.deployment("web", 2), "node-a");
    let operator = keda.deployment("keda-operator", 0);
    let mut autoscaler = keda.deployment("cluster-autoscaler", 0);
    autoscaler["metadata"]["namespace"] = json!("kube-system");
    pod_spec(&mut autoscaler)["containers"][0]["command"] =
        json!(["/cluster-autoscaler", "--cloud-provider=clusterapi"]);
    lab.create(operator.clone());
    lab.create(autoscaler);

    let folder = linked(PLUGIN.as_ref());
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "upstream"},
        "rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}],
    });
    let dump = lab.kubectl().args(["get", "nodes,pods", "-A", "-o", "json"]).run().stdout;
    fs::create_dir(folder.path().join("manifests")).unwrap();
    for (name, content) in [
        ("keda.yaml", operator.to_string()),
        ("manifests/keda.yaml", operator.to_string()),
        ("upstream.yaml", role.to_string()),
        ("needs.yaml", role.to_string()),
        ("dump.json", dump),
        ("operator.log", DENIAL.into()),
        ("audit.log", json!({"verb": "get", "user": {"username": "dana"}}).to_string()),
    ] {
        fs::write(folder.path().join(name), content).unwrap();
    }
    // `roll` and `protect` look for the program even in a dry run.
    for program in ["ssh", "on-node.sh", "replace-node.sh", "patch.sh", "eksctl", "gcloud", "az"] {
        fs::copy("/bin/sh", folder.path().join(program)).unwrap();
    }
    folder
}

#[test]
fn every_command_runs() {
    let lab = Lab::start(Options::default());
    let folder = stage(&lab);
    let producer = Regex::new(r"^(helm template|kubectl kustomize|kubectl logs) [^|]*").unwrap();
    let commands = commands();
    assert!(commands.len() > 30, "{commands:#?}");
    for command in commands {
        let line = producer.replace(&command, |found: &regex::Captures| match &found[1] {
            "kubectl logs" => "cat operator.log ",
            _ => "cat keda.yaml ",
        });
        // There is no terminal to confirm on, and the plugin's own folder is the build's.
        let line = line
            .replace("--apply", "--apply --yes")
            .replace("--yes --yes", "--yes")
            .replace("safeops protect ", "safeops protect --dry-run ")
            .replace("safeops roll ", "safeops roll --dry-run ")
            .replace("'prod-*'", "'lab*'")
            .replace("--install", "--install .");
        let shell =
            lab.cmd("bash").env("PATH", path_with(folder.path())).current_dir(folder.path());
        let output = shell.args(["-o", "pipefail", "-c", &line]).run();
        assert!(output.code <= 1, "{command}\n{output}");
    }
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|letter| letter.is_alphanumeric() || " -".contains(*letter));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        for found in link.captures_iter(&page) {
            let target =
                if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let text =
                fs::read_to_string(&target).unwrap_or_else(|_| panic!("{path:?}: {}", &found[0]));
            let has = |wanted: &str| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(
                found.get(2).is_none_or(|wanted| has(wanted.as_str())),
                "{path:?}: {}",
                &found[0]
            );
        }
    }
}

//! `audit` on a large dump, on a large repository of manifests, and on a fleet far away.

use std::fs;
use std::path::Path;
use std::time::Duration;

use safeops_lab::{Action, Binaries, Cmd, Lab, Options, Proxy, Value, json};

use crate::dump::{self, Deployment, object};
use crate::table::{Figures, Table, Target};

const PLAIN_FILES: usize = 10_000;
const OVERLAYS: usize = 200;
const CONTEXTS: usize = 20;
const DELAY: Duration = Duration::from_millis(100);
/// A busy machine must make the figure worse, not the run fail.
const LONG_TIMEOUT: &str = "--request-timeout=2m";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) fn on_dump(plugin: &Path) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let dump = folder.path().join("dump.json");
    let measure = |nodes: usize| {
        dump::write(&dump, nodes).expect("room for the dump");
        let of =
            |args: &[&str]| Figures::of(3, 0, || Cmd::new(plugin).args(args).arg("-f").arg(&dump));
        (of(&["audit"]), of(&["drain", "--all"]))
    };
    let table = Table::start("audit on a dump", "`drain --all`");
    let (tenth, drain) = measure(500);
    table.row("500 nodes", tenth, Some(drain), &[]);
    let (whole, drain) = measure(5000);
    let targets =
        [Target::TimesFaster(0.5), Target::MibUnder(400.0), Target::Within(tenth.wall * 13)];
    table.row("5,000 nodes", whole, Some(drain), &targets);
}

pub(crate) fn on_repository(plugin: &Path) {
    on_plain_files(plugin);
    on_overlays(plugin);
}

fn write_manifest(path: &Path, object: &Value) {
    fs::create_dir_all(path.parent().expect("a folder")).expect("a writable folder");
    fs::write(path, serde_yaml::to_string(object).expect("YAML")).expect("room");
}

/// The peer only reads and judges: it walks no folder, and looks for no environment.
fn on_plain_files(plugin: &Path) {
    let root = tempfile::tempdir().expect("a temporary folder");
    let mut flags = Vec::new();
    for (number, object) in (0..).flat_map(manifests).take(PLAIN_FILES).enumerate() {
        let path = format!("app-{}/{number}.yaml", number / 10);
        write_manifest(&root.path().join(&path), &object);
        flags.push(format!("-f={path}"));
    }
    let audit = || Cmd::new(plugin).current_dir(&root).args(["audit", "--strict"]);
    let ours = Figures::of(5, 0, || audit().args(["-f", ".", "-R"]));
    let named = Figures::of(5, 0, || audit().args(&flags));
    let table = Table::start("audit on plain files", "The same files, each named with `-f`");
    table.row("10,000 files in 1,000 folders", ours, Some(named), &[Target::TimesFaster(0.5)]);
}

fn on_overlays(plugin: &Path) {
    let root = tempfile::tempdir().expect("a temporary folder");
    let mut resources = Vec::new();
    for (number, object) in (0..4).flat_map(manifests).enumerate() {
        resources.push(format!("{number}.yaml"));
        write_manifest(&root.path().join(format!("base/{number}.yaml")), &object);
    }
    write_manifest(&root.path().join("base/kustomization.yaml"), &json!({"resources": resources}));
    for number in 0..OVERLAYS {
        let overlay = json!({"resources": ["../../base"], "namespace": format!("team-{number}")});
        write_manifest(
            &root.path().join(format!("overlays/{number}/kustomization.yaml")),
            &overlay,
        );
    }
    let with_kubectl =
        |program: &Path| Cmd::new(program).current_dir(&root).env("PATH", Binaries::get().folder());
    let ours =
        Figures::of(3, 0, || with_kubectl(plugin).args(["audit", "--strict", "-f", ".", "-R"]));
    let script = "for overlay in overlays/*; do kubectl kustomize \"$overlay\" >/dev/null; done";
    let in_loop = Figures::of(3, 0, || with_kubectl(Path::new("/bin/sh")).args(["-ec", script]));
    let table = Table::start("audit on overlays", "A shell loop of `kubectl kustomize`");
    table.row("200 overlays of 20 objects", ours, Some(in_loop), &[Target::TimesFaster(1.0)]);
}

/// A Deployment, its PodDisruptionBudget, a Service, a ConfigMap and a service account.
fn manifests(number: usize) -> Vec<Value> {
    let deployment = Deployment::mixed(number);
    let namespace = deployment.namespace.clone();
    let name = format!("app-{number}");
    let mut objects = deployment.objects(1);
    objects
        .retain(|object| object["kind"] == "Deployment" || object["kind"] == "PodDisruptionBudget");
    let others = ["Service", "ConfigMap", "ServiceAccount"];
    objects.extend(others.map(|kind| object("v1", kind, &namespace, &name, &json!({"app": name}))));
    let of_server = json!({"status": null, "metadata": {
        "uid": null, "creationTimestamp": null, "generation": null, "resourceVersion": null,
    }});
    for object in &mut objects {
        json_patch::merge(object, &of_server);
    }
    objects
}

pub(crate) fn on_fleet(plugin: &Path) {
    let lab = Lab::start(Options::default());
    let shop = lab.exact_scope("shop");
    let [a, b, c] = shop.nodes(["a", "b", "c"]);
    for app in ["web", "cart", "search"] {
        shop.run_across(shop.deployment(app, 3), &[&a, &b, &c]);
        shop.run(shop.pdb(app, json!({"maxUnavailable": 1})));
    }
    let reader = lab.user();
    reader.grant("", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]));
    let far = |number: usize| {
        let delay = |_: &_| {
            std::thread::sleep(DELAY);
            Action::Pass
        };
        (format!("far-{number}"), reader.proxy(delay))
    };
    let hanging = ("hanging".to_owned(), reader.proxy(|_| Action::Hang));
    let proxies: Vec<_> = (0..CONTEXTS).map(far).chain([hanging]).collect();

    let cluster = |(name, proxy): &(String, Proxy<'_>)| {
        let config = fs::read(&proxy.kubeconfig).expect("a file");
        let config: Value = serde_json::from_slice(&config).expect("JSON");
        json!({"name": name, "cluster": config["clusters"][0]["cluster"]})
    };
    let context = |name| json!({"name": name, "context": {"cluster": name, "user": "lab"}});
    let mut config = reader.config();
    config["clusters"] = proxies.iter().map(cluster).collect();
    config["contexts"] = proxies.iter().map(|(name, _)| context(name)).collect();
    let kubeconfig = lab.file("fleet", &config.to_string());
    let timeout = format!("--request-timeout={}s", REQUEST_TIMEOUT.as_secs());
    let audit = |args: &[&str], code: i32| {
        let command = || lab.cmd(plugin).kubeconfig(&kubeconfig).args(["audit", "--strict"]);
        Figures::of(5, code, || command().arg("--contexts").args(args))
    };

    let table = Table::start("audit of a fleet, 100 ms away", "One context");
    let one = audit(&["far-0", LONG_TIMEOUT], 0);
    let all = audit(&["far-*", LONG_TIMEOUT], 0);
    // The lab and the proxies share the cores with the plugin.
    table.row("20 contexts", all, Some(one), &[Target::Within(one.wall.mul_f64(2.5))]);
    let target = Target::Within(all.wall + REQUEST_TIMEOUT);
    table.row(
        "The same and one that hangs, `--request-timeout 5s`",
        audit(&["*", &timeout], 1),
        Some(one),
        &[target],
    );
}

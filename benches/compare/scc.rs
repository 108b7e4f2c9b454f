//! `scc-fit` on one real manifest, and on many workloads.

use std::path::Path;

use safeops_lab::{Binaries, Cmd, Value, json};

use crate::table::{Figures, Table, Target};

pub fn run(plugin: &Path) {
    let scc_fit = |file: &Path, flags: &[&str]| {
        Cmd::new(plugin).args(["scc-fit", "-f"]).arg(file).args(flags)
    };
    let keda = std::env::var_os("SAFEOPS_BENCH_KEDA");
    match &keda {
        Some(keda) => {
            let keda = Path::new(keda).canonicalize().expect("SAFEOPS_BENCH_KEDA names a file");
            let kubectl = Binaries::get().folder().join("kubectl");
            let ours = Figures::of(21, 1, || scc_fit(&keda, &[]));
            let theirs = Figures::of(21, 0, || Cmd::new(&kubectl).args(["version", "--client"]));
            let table = Table::start("scc-fit on a manifest", "kubectl version --client");
            table.row("KEDA 2.7.0", ours, Some(theirs), &[Target::TimesFaster(1.0)]);
        }
        None => {
            eprintln!("To measure a real manifest too, name KEDA 2.7.0's in SAFEOPS_BENCH_KEDA.")
        }
    }

    let folder = tempfile::tempdir().expect("a temporary folder");
    let file = folder.path().join("workloads.json");
    let table = Table::start("scc-fit on many workloads", "jq empty");
    let half = &[Target::TimesFaster(0.5)][..];
    for (count, refused, output, targets) in [
        (1000, 10, "text", &[][..]),
        (10_000, 10, "text", half),
        (10_000, 10, "json", half),
        (10_000, 1, "text", half),
        (10_000, 1, "json", half),
        (100_000, 10, "text", &[]),
    ] {
        let mut list = json!({"apiVersion": "v1", "items": [], "kind": "List"});
        list["items"] = (0..count).map(|number| workload(number, number % refused == 0)).collect();
        let text = serde_json::to_vec_pretty(&list).expect("JSON");
        std::fs::write(&file, &text).expect("room for the file");
        let ours = Figures::of(5, 1, || scc_fit(&file, &["-o", output]));
        let jq = Figures::of(5, 0, || Cmd::new("jq").arg("empty").arg(&file));
        let work = format!(
            "{count} workloads, {}% refused, {} MB, `-o {output}`",
            100 / refused,
            text.len() / 1_000_000
        );
        table.row(&work, ours, Some(jq), targets);
    }
}

/// Each has an account of its own.
fn workload(number: usize, is_refused: bool) -> Value {
    let name = format!("app-{number}");
    let labels = json!({"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "shop"});
    let mut context = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    if is_refused {
        context["runAsUser"] = json!(1000);
    }
    let env = (0..6).map(|index| json!({"name": format!("SETTING_{index}"), "value": name}));
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10});
    let container = json!({
        "name": "app", "image": format!("example.com/{name}:1.2.3"), "env": env.collect::<Vec<_>>(),
        "ports": [{"containerPort": 8080, "name": "http"}], "livenessProbe": probe, "readinessProbe": probe,
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
    });
    let pod = json!({
        "serviceAccountName": name, "securityContext": context, "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": name}}],
    });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "namespace": format!("team-{}", number / 20), "labels": labels},
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

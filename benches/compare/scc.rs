//! `scc-fit` on many workloads.

use std::path::Path;

use safeops_lab::{Cmd, Value, json};

use crate::table::{Figures, Table, Target};

pub(crate) fn run(plugin: &Path) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let file = folder.path().join("workloads.json");
    let table = Table::start("scc-fit on many workloads", "jq empty");
    // One workload in `refused` is refused.
    for (count, refused) in [(10_000, 10), (10_000, 1)] {
        let mut list = json!({"apiVersion": "v1", "items": [], "kind": "List"});
        list["items"] = (0..count).map(|number| workload(number, number % refused == 0)).collect();
        let text = serde_json::to_vec_pretty(&list).expect("JSON");
        std::fs::write(&file, &text).expect("room for the file");
        let ours = Figures::of(5, 1, || Cmd::new(plugin).args(["scc-fit", "-f"]).arg(&file));
        let jq = Figures::of(5, 0, || Cmd::new("jq").arg("empty").arg(&file));
        let work =
            format!("{count} workloads, {}% refused, {} MB", 100 / refused, text.len() / 1_000_000);
        table.row(&work, ours, Some(jq), &[Target::TimesFaster(0.5)]);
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

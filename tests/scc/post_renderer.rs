//! The post-renderer in the real Helm 4, by the commands of the manual.

use std::fs;
use std::path::Path;

use crate::support::*;

const CHART: &str = "apiVersion: v2\nname: shop\nversion: 1.0.0\n";
const TEMPLATES: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      securityContext: {runAsUser: 1000, runAsNonRoot: true}
      containers: [{name: web, image: 'web:1'}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: pre-install}
spec:
  template:
    spec:
      serviceAccountName: migrate
      restartPolicy: Never
      containers: [{name: migrate, image: 'migrate:1', securityContext: {runAsUser: 0}}]
";

fn repository(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The first command in the manual that starts so and runs Helm alone.
fn manual_line(start: &str) -> String {
    let manual = fs::read_to_string(repository("docs/scc-fit.md")).unwrap();
    let mut lines = manual.lines().filter(|line| !line.contains("kubectl"));
    lines.find(|line| line.starts_with(start)).expect(start).into()
}

#[test]
#[ignore = "needs Helm 4"]
fn helm_renders_and_installs_a_corrected_chart() {
    let lab = Lab::start(Options::api_server_only());
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    fs::create_dir_all(root.join("chart/templates")).unwrap();
    fs::write(root.join("chart/Chart.yaml"), CHART).unwrap();
    fs::write(root.join("chart/templates/all.yaml"), TEMPLATES).unwrap();
    std::os::unix::fs::symlink(repository("examples"), root.join("examples")).unwrap();
    let path = format!(
        "{}:{}",
        Path::new(PLUGIN).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let helm = |start: &str| {
        let shell = lab.cmd("bash").env("PATH", &path).env("HELM_DATA_HOME", root.join("helm"));
        shell.current_dir(root).args(["-c", &manual_line(start)])
    };
    helm("helm plugin install").run().expect_code(0);

    let rendered = helm("helm template").run().expect_code(0).stdout;
    run_text(&rendered, "-n shop --strict").expect_code(0);

    // No controller runs, so the hook waits until it is completed here.
    lab.create(namespace(None));
    let install = helm("helm install").spawn();
    wait_for("the hook", || lab.try_get("Job", "shop", "migrate"));
    let bindings = lab.list("RoleBinding", "shop", "");
    assert_eq!(bindings[0]["roleRef"]["name"], "system:openshift:scc:anyuid");
    assert_eq!(bindings[0]["subjects"][0]["name"], "migrate");
    assert_eq!(lab.try_get("Deployment", "shop", "web"), None);

    let time = "2026-01-01T00:00:00Z";
    let conditions =
        ["SuccessCriteriaMet", "Complete"].map(|name| json!({"type": name, "status": "True"}));
    let status = json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions});
    lab.patch_status("Job", "shop", "migrate", status);
    install.wait().expect_code(0);
    let web = lab.get("Deployment", "shop", "web");
    assert_eq!(web["spec"]["template"]["spec"]["securityContext"], json!({"runAsNonRoot": true}));
}

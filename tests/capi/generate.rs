//! `--generate`.

use safeops_lab::{Cmd, Value, json};

use crate::build;
use crate::support::*;

#[test]
fn a_generated_autoscaler_passes_the_check_for_every_cluster_of_every_scenario() {
    for Scenario { name, mut objects, .. } in scenarios() {
        objects.retain(|object| object["kind"] != "Deployment");
        for cluster in objects.iter().filter(|object| object["kind"] == "Cluster") {
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            let namespace = text(&cluster["metadata"]["namespace"]);
            let cluster_name = text(&cluster["metadata"]["name"]);
            let api_group = text(&cluster["apiVersion"]).split('/').next().unwrap().to_owned();
            let args = ["--generate", &cluster_name, "-n", &namespace, "--capi-group", &api_group];
            let generated = documents(&run(&objects, &args).expect_code(0).stdout);
            let report = judge(&[&objects[..], &generated].concat());

            let entry = &report["autoscalers"][format!("{namespace}/{cluster_name}-autoscaler")];
            assert_eq!(
                (&entry["foreign"], &entry["rbacSufficient"]),
                (&json!([]), &json!(true)),
                "{name}"
            );
            let mut findings = report["findings"].as_array().unwrap().iter();
            let on_autoscaler = findings.find(|finding| {
                finding["object"]["kind"] == "Deployment" && finding["severity"] != "info"
            });
            assert_eq!(on_autoscaler, None, "{name}");
        }
    }
}

#[test]
fn it_follows_the_clusters_version_and_warns_of_another_autoscaler() {
    let output = run(&build::tenant("fleet", "blue", 1), &["--generate", "blue", "-n", "fleet"])
        .expect_code(0);
    assert!(output.stderr.contains("fleet/blue-ca already discovers"), "{}", output.stderr);
    insta::assert_snapshot!(output.stdout);
}

#[test]
fn without_a_cluster_to_read_it_still_covers_the_node_groups() {
    let output = Cmd::new(PLUGIN)
        .args(["capi-scope", "--offline", "--generate", "blue", "-n", "fleet"])
        .run();
    let objects = [documents(&output.stdout), build::group("fleet", "blue", "md", 2)].concat();
    assert_eq!(judge(&objects)["findings"], json!([]));
}

#[test]
fn a_cluster_that_cannot_be_meant_is_refused() {
    for name in ["red", "blue,namespace=other"] {
        let output = run(&build::tenant("fleet", "blue", 1), &["--generate", name, "-n", "fleet"]);
        assert_eq!(output.expect_code(2).stdout, "");
    }
}

//! Helm values, rendered in the upstream chart's order of flags and judged again.

use fastrand::Rng;
use safeops_lab::{Value, json};

use crate::build;
use crate::support::*;

const DISCOVERY: &str = "node-group-auto-discovery";

/// The Deployment `fleet/ca`, as the chart makes it for these values.
fn render(values: &Value) -> Value {
    let text = |value: &Value| value.as_str().map(String::from);
    let mut command = Vec::from(
        ["./cluster-autoscaler", "--cloud-provider=clusterapi", "--namespace=fleet"]
            .map(String::from),
    );
    if values["autoscalingGroups"].is_array() {
        command.push("--nodes=0:1:unused".into());
    }

    let discovery = &values["autoDiscovery"];
    let named =
        ["clusterName", "namespace"].map(|key| Some(format!("{key}={}", text(&discovery[key])?)));
    let labels = discovery["labels"]
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(|label| label.as_object().unwrap());
    let labels = labels.map(|(key, value)| format!("{key}={}", text(value).unwrap()));
    let pairs: Vec<String> = named.into_iter().flatten().chain(labels).collect();
    if !pairs.is_empty() {
        command.push(format!("--{DISCOVERY}=clusterapi:{}", pairs.join(",")));
    }

    let path =
        text(&values["clusterAPIWorkloadKubeconfigPath"]).unwrap_or("/etc/kubernetes/value".into());
    let mode = values["clusterAPIMode"].as_str().unwrap();
    if mode != "incluster-incluster" {
        command.push(format!("--kubeconfig={path}"));
    }
    if mode == "kubeconfig-incluster" {
        command.push("--clusterapi-cloud-config-authoritative".into());
    }

    let mut extra: Vec<_> = values["extraArgs"].as_object().unwrap().iter().collect();
    extra.sort_by_key(|(key, _)| *key);
    command.extend(extra.iter().map(|(key, value)| {
        format!("--{}={}", key.split('_').next().unwrap(), text(value).unwrap())
    }));
    command.extend(values["customArgs"].as_array().into_iter().flatten().filter_map(text));

    let mut deployment = build::autoscaler("fleet", "ca", None, &[]);
    deployment["metadata"]["labels"] = json!({"helm.sh/chart": "cluster-autoscaler-9.50.1"});
    container(&mut deployment)["args"] = json!([]);
    container(&mut deployment)["command"] = command.into();
    if let Some(secret) = text(&values["clusterAPIKubeconfigSecret"]) {
        let name = "cluster-api-kubeconfig";
        container(&mut deployment)["volumeMounts"] =
            json!([{"name": name, "mountPath": path.trim_end_matches("/value")}]);
        deployment["spec"]["template"]["spec"]["volumes"] =
            json!([{"name": name, "secret": {"secretName": secret}}]);
    }
    deployment
}

fn random_values(random: &mut Rng) -> Value {
    let discovery = [
        json!({}),
        json!({"namespace": "fleet"}),
        json!({"clusterName": "blue"}),
        json!({"clusterName": "blue", "labels": [{"namespace": "elsewhere"}]}),
    ];
    let mut values = json!({
        "autoDiscovery": random.choice(discovery),
        "clusterAPIMode": random.choice(["kubeconfig-incluster", "single-kubeconfig", "incluster-incluster"]),
        "clusterAPIKubeconfigSecret": random.choice(["blue-kubeconfig", "blue-kubeconfig", "green-kubeconfig"]),
        "extraArgs": random.choice([json!({"logtostderr": "true", "v": "4"}), json!({})]),
    });
    if values["autoDiscovery"] == json!({}) || random.bool() {
        values["autoscalingGroups"] = json!([]);
    }
    let wide = "clusterapi:namespace=fleet";
    match random.u8(..8) {
        0 => values["extraArgs"][DISCOVERY] = wide.into(),
        1 => values["extraArgs"][format!("{DISCOVERY}_1")] = wide.into(),
        2 => values["customArgs"] = json!([format!("--{DISCOVERY}={wide}")]),
        3 => values["clusterAPIWorkloadKubeconfigPath"] = "/etc/kubernetes/workload".into(),
        _ => {}
    }
    values
}

/// The report on the two clusters, with blue's autoscaler rendered from these values.
fn judge_release(values: &Value) -> Value {
    let mut objects = blue(&[]);
    objects[0] = render(values);
    // Green's own autoscaler would only add findings about the two of them.
    objects.retain(|object| object["metadata"]["name"] != "green-ca");
    objects.push(build::node("fleet", "green-md-0"));
    judge(&objects)
}

#[test]
fn printed_values_end_the_foreign_reach_or_the_hint_says_what_to_edit() {
    let mut random = Rng::with_seed(16);
    let mut fixed = 0;
    let mut withheld = 0;
    for _ in 0..90 {
        let before = random_values(&mut random);
        let report = judge_release(&before);
        let printed = &report["helmValues"]["fleet/ca"];
        if printed.as_object().is_none_or(|printed| printed.is_empty()) {
            if entry(&report)["foreign"] != json!([]) {
                assert!(
                    text(&report, "foreign-node-groups", "hint").contains("extraArgs"),
                    "{before}"
                );
                withheld += 1;
            }
            continue;
        }
        let mut after = before.clone();
        json_patch::merge(&mut after, printed);
        let report = judge_release(&after);
        assert_eq!(entry(&report)["foreign"], json!([]), "{before}\n{printed}");
        assert_eq!(ids(&report, &["error"]), [""; 0], "{before}\n{printed}");
        fixed += 1;
    }
    assert!(fixed > 20 && withheld > 5, "{fixed} fixed, {withheld} withheld");
}

#[test]
fn values_carry_the_fix_as_far_as_the_charts_version_can() {
    let values = |chart: &str, extra_args: Value| {
        let mut deployment = render(&json!({
            "autoDiscovery": {"namespace": "fleet"}, "clusterAPIMode": "kubeconfig-incluster",
            "clusterAPIKubeconfigSecret": "blue-kubeconfig", "extraArgs": extra_args,
        }));
        deployment["metadata"]["labels"] = json!({"helm.sh/chart": chart});
        judge(&[&[deployment], &blue(&[])[2..]].concat())["helmValues"]["fleet/ca"].clone()
    };
    let discovery = json!({"namespace": "fleet", "clusterName": "blue", "labels": []});
    assert_eq!(values("cluster-autoscaler-9.36.0", json!({})), json!({}));
    assert_eq!(values("cluster-autoscaler-9.37.0", json!({})), json!({"autoDiscovery": discovery}));
    assert!(values("cluster-autoscaler-9.48.0", json!({}))["rbac"]["additionalRules"].is_array());
    assert_eq!(values("cluster-autoscaler-9.48.0", json!({DISCOVERY: "clusterapi:"})), json!({}));
    assert_eq!(values("another-chart-9.48.0", json!({})), Value::Null);
}

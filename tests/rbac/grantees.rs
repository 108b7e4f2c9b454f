//! No other workload gains by a grant, and an image's name earns nothing dangerous.

use safeops_lab::{Lab, Scope, Value, json, wait_until};

use crate::support::*;

/// Its profile only reads.
const DNS: &str = "registry.k8s.io/external-dns/external-dns:v0.19.0";
const CERT_MANAGER: &str = "example.com/cert-manager:v1.16.0";

fn workload(name: &str, image: &str, account: &str) -> Value {
    let mut workload = deployment("ops", image, "--source=service");
    workload["metadata"]["name"] = json!(name);
    workload["spec"]["template"]["spec"]["serviceAccountName"] = json!(account);
    workload
}

/// The kinds that the fix prints, and the accounts that it binds or runs the component as.
fn fix(objects: &[Value], flags: &str) -> (Vec<String>, Vec<String>) {
    let other = role("ops", "other", &[]);
    let input = manifest(&objects.iter().chain([&other]).collect::<Vec<_>>());
    let printed = offline(&format!("-f in.yaml -o yaml {flags}"), &[("in.yaml", &input)])
        .expect_code(1)
        .stdout;
    let printed: Vec<Value> = serde_saphyr::from_str_multiple(&printed).unwrap();
    let strings = |pointers: &[&str]| {
        let found = printed.iter().flat_map(|object| {
            pointers.iter().filter_map(|pointer| object.pointer(pointer)?.as_str())
        });
        let mut found: Vec<_> = found.map(String::from).collect();
        found.dedup();
        found
    };
    (strings(&["/kind"]), strings(&["/subjects/0/name", "/spec/template/spec/serviceAccountName"]))
}

#[test]
fn secrets_go_to_an_image_only_if_someone_vouches_for_it() {
    let objects = [workload("certs", CERT_MANAGER, "certs")];
    assert_eq!(fix(&objects, "").0, [""; 0]);
    assert_eq!(fix(&[workload("evict", "descheduler:v0.33.0", "evict")], "").0, [""; 0]);
    assert_eq!(fix(&objects, "--allow dangerous-grant").1, ["certs"]);
    assert_eq!(fix(&objects, "cert-manager --serviceaccount ops:certs").1, ["certs"]);
    let on_default = fix(&[workload("certs", CERT_MANAGER, "")], "--allow dangerous-grant").1;
    assert!(
        matches!(&on_default[..], [own] if own.starts_with("safeops-certs-")),
        "{on_default:?}"
    );
}

#[test]
fn a_shared_account_is_left_where_that_is_safe_and_gets_no_grant_otherwise() {
    let sharing =
        |account: &str| vec![workload("dns", DNS, account), workload("web", "web:1", account)];
    let (kinds, accounts) = fix(&sharing(""), "");
    assert_eq!(
        (kinds[0].as_str(), kinds.last().unwrap().as_str()),
        ("ServiceAccount", "Deployment")
    );
    assert!(matches!(&accounts[..], [own] if own.starts_with("safeops-dns-")), "{accounts:?}");

    assert_eq!(fix(&sharing("team"), "").0, [""; 0]);
    assert_eq!(fix(&sharing("team"), "--allow account-shared").1, ["team"]);
    let mut with_rollout = sharing("team");
    with_rollout[1]["apiVersion"] = json!("argoproj.io/v1alpha1");
    with_rollout[1]["kind"] = json!("Rollout");
    assert_eq!(fix(&with_rollout, "").0, [""; 0]);
    let mut in_cloud = account("ops", "default");
    in_cloud["metadata"]["annotations"] = json!({"eks.amazonaws.com/role-arn": "dns"});
    assert_eq!(fix(&[sharing(""), vec![in_cloud]].concat(), "").0, [""; 0]);
}

#[test]
fn a_pod_that_names_no_account_gets_the_one_that_was_made_for_it() {
    let everything = role("", "dns", &[rule("*", "*", "*")]);
    let objects = |name: &str| {
        [
            workload("dns", DNS, ""),
            account("ops", name),
            binding("", &everything, &format!("ops:{name}")),
            everything.clone(),
        ]
    };
    assert_eq!(fix(&objects("dns"), ""), (vec!["Deployment".into()], vec!["dns".into()]));
    assert!(!fix(&objects("pipeline"), "").1.contains(&"pipeline".into()));
}

/// Installs a component that names no account and must list Services, and applies its fix. Returns
/// the account that it then runs as.
fn fix_janitor(scope: &Scope<'_>) -> String {
    let lab = scope.lab();
    let mut janitor = scope.deployment("janitor", 0);
    janitor["spec"]["template"]["spec"]["containers"][0]["image"] = json!("acme/janitor:1.0");
    scope.create(janitor);
    let needs = profile(&[("list", "", "services")]);
    let needs = needs.replace("schemaVersion: 1", "schemaVersion: 2\nimages: [acme/janitor]");
    let flags = format!("--discover -n {} --apply --yes", scope.namespace());
    live(&lab.admin(), &flags).arg(lab.file("janitor.yaml", &needs)).run().expect_code(0);
    let pod = &scope.get("Deployment", "janitor")["spec"]["template"]["spec"];
    pod["serviceAccountName"].as_str().unwrap().into()
}

#[test]
fn a_component_that_leaves_the_default_account_keeps_what_it_had() {
    let lab = Lab::shared();
    let scope = lab.scope("own-account");
    let home = scope.namespace();
    let default = lab.service_account(home, "default");
    default.grant(home, json!([rule("list", "", "configmaps")]));
    let pull_secrets = json!([{"name": "registry"}]);
    scope.patch("ServiceAccount", "default", json!({"imagePullSecrets": pull_secrets}));
    scope.create(scope.deployment("web", 0));

    let name = fix_janitor(&scope);
    assert_eq!(scope.get("ServiceAccount", &name)["imagePullSecrets"], pull_secrets);
    let own = lab.service_account(home, &name);
    wait_until("it may list both", || {
        own.kubectl().args(["get", "services,configmaps", "-n", home]).run().code == 0
    });
    default.kubectl().args(["get", "services", "-n", home]).run().expect_code(1);
}

#[test]
fn a_component_that_moves_to_the_account_made_for_it_is_refused_no_more() {
    let lab = Lab::shared();
    let scope = lab.scope("meant-account");
    let meant = lab.service_account(scope.namespace(), "janitor");
    meant.grant("", json!([rule("list", "", "services")]));
    assert_eq!(fix_janitor(&scope), "janitor");
    meant.kubectl().args(["get", "services", "-A"]).run().expect_code(0);
}

#[test]
fn a_withheld_grant_is_one_finding_that_still_names_each_effect() {
    let input = manifest(&[&workload("certs", CERT_MANAGER, "certs")]);
    let missing = |flags: &str| {
        let report = offline(&format!("-f in -o json {flags}"), &[("in", &input)]).json();
        let mut findings = report["findings"].as_array().unwrap().clone();
        findings.retain(|finding| finding["id"] == "permission-missing");
        findings
    };
    let withheld = missing("");
    assert_eq!(withheld.len(), 1);
    assert_eq!(withheld[0]["hint"].as_str().unwrap().matches("No grant is printed").count(), 1);
    let by_effect = missing("--allow dangerous-grant");
    assert!(by_effect.len() > 1);
    for finding in by_effect {
        let message = finding["message"].as_str().unwrap();
        assert!(withheld[0]["message"].as_str().unwrap().contains(message), "{message}");
    }
}

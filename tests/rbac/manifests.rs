//! A manifest as the source of needs, and where objects without a namespace go.

use safeops_lab::{Value, json};

use crate::support::*;

fn check(line: &str, objects: &[&Value]) -> Value {
    offline(
        &format!("{line} -o json"),
        &[("in", &manifest(objects)), ("own", &profile(&[("get", "", "pods")]))],
    )
    .json()
}

fn unplaced(mut object: Value) -> Value {
    object["metadata"].as_object_mut().unwrap().remove("namespace");
    object
}

#[test]
fn a_manifest_needs_what_it_gives_the_subject_where_it_gives_it() {
    let keys = role(
        "",
        "keys",
        &[
            rule("get", "", "secrets nodes"),
            json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]}),
        ],
    );
    let for_people = role("", "for-people", &[rule("delete", "", "pods")]);
    let delegator = binding("", &role("", "system:auth-delegator", &[]), "ops:app");
    let objects = [&keys, &for_people, &binding("shop", &keys, "ops:app"), &delegator];
    let report = check("in --serviceaccount ops:app", &objects);
    let reviews = [
        "create subjectaccessreviews.authorization.k8s.io",
        "create tokenreviews.authentication.k8s.io",
    ];
    assert_eq!(granted(&report), [reviews[0], reviews[1], "get secrets in shop"]);
    assert!(findings(&report).iter().all(|finding| !finding.starts_with("warning")), "{report:#}");

    let absent = binding("", &role("", "elsewhere", &[]), "ops:app");
    assert_eq!(
        findings(&check("in --serviceaccount ops:app", &[&absent])),
        ["unknown needs-left-out"]
    );
}

#[test]
fn a_manifest_that_binds_only_others_is_checked_but_not_granted() {
    let reader = role("", "reader", &[rule("list", "", "pods")]);
    let objects = [&reader, &binding("", &reader, "ops:hook")];
    let report = check("in --serviceaccount ops:app", &objects);
    assert_eq!(
        (answered(&report, Some(false)), granted(&report)),
        (vec!["list pods".into()], vec![])
    );
    assert_eq!(finding(&report, "needs-of-other-identities")["related"][0]["name"], "hook");
    assert_eq!(report["ok"], false);
    let allowed = check("in --serviceaccount ops:app --allow needs-of-other-identities", &objects);
    assert_eq!(granted(&allowed), ["list pods"]);
}

#[test]
fn a_binding_for_everyone_does_not_make_a_manifest_the_subject_s() {
    let reader = role("", "reader", &[rule("list", "", "pods")]);
    let public = role("", "public", &[rule("get", "", "nodes")]);
    let mut for_all = binding("", &public, "");
    for_all["subjects"] = json!([{"kind": "Group", "name": "system:authenticated"}]);
    let for_hook = binding("", &reader, "ops:hook");
    let objects = [&reader, &for_hook, &public, &for_all];
    let report = check("in --serviceaccount ops:app -f in", &objects);
    assert_eq!(finding(&report, "needs-left-out")["severity"], "unknown");
    let own = check("in --serviceaccount ops:hook -f in", &objects);
    assert_eq!(findings(&own), ["info answered-from-roles"]);
}

#[test]
fn objects_without_a_namespace_go_where_the_chart_s_account_is() {
    let reader = role("post", "reader", &[rule("get", "", "pods")]);
    let bound = unplaced(binding("post", &reader, "post:app"));
    let reader = unplaced(reader);
    let placed = account("post", "app");
    let bare = unplaced(account("post", "app"));
    let line = "own --serviceaccount post:app -n post -f in";
    let elsewhere = "own --serviceaccount post:app -n shop -f in";
    assert_eq!(findings(&check(line, &[&bare, &reader, &bound])), ["info answered-from-roles"]);
    assert_eq!(granted(&check(elsewhere, &[&bare, &reader, &bound])), ["get pods in shop"]);

    let mixed = check("in --serviceaccount post:app -f in", &[&placed, &reader, &bound]);
    assert_eq!(answered(&mixed, Some(true)), ["get pods post"]);
    assert_eq!(findings(&mixed), ["warning objects-without-namespace", "info answered-from-roles"]);

    let wide = role("", "dns", &[rule("list watch", "networking.k8s.io", "ingresses")]);
    let workload = unplaced(deployment("post", "external-dns:v0.19.0", "--source=ingress"));
    let report = check("-f in", &[&bare, &workload, &wide, &binding("", &wide, "post:app")]);
    assert_eq!(
        (&report["ok"], &report["components"][0]["namespace"]),
        (&json!(true), &json!("post"))
    );
}

#[test]
fn a_saved_profile_asks_what_its_source_asked() {
    let mut named = rule("get create", "", "secrets");
    named["resourceNames"] = json!(["key"]);
    let roles =
        manifest(&[&role("", "a", &[rule("list", "", "nodes")]), &role("shop", "b", &[named])]);
    let log = std::fs::read_to_string(log_path("klog.log")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("saved.yaml").display().to_string();
    for source in ["roles", "--from-log log --allow dangerous-grant", "cert-manager -n shop"] {
        let needs = |line: &str| {
            let line = format!("{line} --serviceaccount ops:app -o json");
            let mut all = offline(&line, &[("roles", &roles), ("log", &log)]).expect_code(1).json()
                ["permissions"]
                .take();
            // No request is a create with a name, so no profile holds one.
            all.as_array_mut()
                .unwrap()
                .retain(|need| need["verb"] != "create" || need["name"] != "key");
            all
        };
        assert_eq!(needs(&format!("{source} --save {saved}")), needs(&saved), "{source}");
    }
}

#[test]
fn a_saved_profile_has_no_need_whose_grant_is_withheld() {
    let denial = |resource: &str| {
        format!(
            "{resource} is forbidden: User \"system:serviceaccount:ops:app\" cannot list resource \
             \"{resource}\" in API group \"\" at the cluster scope\n"
        )
    };
    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("saved.yaml");
    let save = |log: &str, flags: &str| {
        offline(&format!("--from-log log --save {} {flags}", saved.display()), &[("log", log)])
    };
    let text = || std::fs::read_to_string(&saved).unwrap();

    save(&denial("secrets"), "").expect_code(2);
    assert!(!saved.exists());
    let log = denial("secrets") + &denial("nodes");
    assert!(save(&log, "").stderr.contains("Left out"));
    assert!(text().contains("nodes") && !text().contains("secrets"), "{}", text());
    save(&log, "--allow dangerous-grant");
    assert!(text().contains("secrets"), "{}", text());
}

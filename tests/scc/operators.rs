//! Workloads of operators, bundles, and refusals that only the server tells of.

use crate::support::*;

const REFUSAL: &str = "pods \"stock-0\" is forbidden: unable to validate against any security context \
    constraint: [provider \"anyuid\": Forbidden: not usable by user or serviceaccount, provider \
    restricted-v2: .containers[0].runAsUser: Invalid value: 54321: must be in the ranges: [10, 19]]";

fn as_root(name: &str) -> Value {
    deployment(name, json!({"runAsUser": 0}), json!({}))
}

fn event(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e", "namespace": "shop"},
        "involvedObject": {"kind": kind, "namespace": "shop", "name": name}, "message": REFUSAL})
}

fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

#[test]
fn an_operators_workload_gets_a_grant_and_no_edit() {
    let owner = json!({"apiVersion": "db.example.com/v1", "kind": "Database", "name": "orders", "controller": true});
    let owned = [with(with_fixed_ids("orders"), json!({"metadata": {"ownerReferences": [owner]}}))];
    let printed = fix(&owned, "");
    assert_eq!(kinds(&printed), ["RoleBinding"]);
    assert_eq!(printed[0]["roleRef"]["name"], "system:openshift:scc:nonroot-v2");
    assert_eq!(kinds(&fix(&owned, "--fix workload")), ["Deployment"]);
}

#[test]
fn the_hint_says_what_the_image_must_bear() {
    let hint = |pod: Value| {
        let report =
            judge(&[deployment("web", json!({}), json!({"securityContext": pod}))], "--fix grant");
        text(&report["findings"][0]["hint"]).to_owned()
    };
    assert!(hint(json!({"fsGroup": 1000})).contains("only if the image names a numeric user"));
    assert!(!hint(json!({"fsGroup": 1000, "runAsUser": 1000})).contains("image"));
}

#[test]
fn a_refusal_is_read_from_an_event_or_a_status_while_it_lasts() {
    let report = judge(&[event("Database", "stock")], "");
    assert_eq!(
        report["findings"][0]["message"],
        "The server reports that no SCC admitted its pods.\n- provider restricted-v2: \
         .containers[0].runAsUser: Invalid value: 54321: must be in the ranges: [10, 19]"
    );
    let sound = || deployment("web", json!({}), json!({}));
    let failing =
        json!({"status": {"conditions": [{"type": "ReplicaFailure", "message": REFUSAL}]}});
    let set =
        |pods: u32| with(sound(), json!({"kind": "StatefulSet", "status": {"replicas": pods}}));
    let reported = ["warning scc-refusal-reported"];
    for (objects, expected) in [
        (vec![with(sound(), failing.clone())], &reported[..]),
        (vec![with(as_root("web"), failing)], &["error scc-refused"]),
        (vec![set(0), event("StatefulSet", "web")], &reported),
        (vec![set(1), event("StatefulSet", "web")], &[]),
    ] {
        assert_eq!(findings(&judge(&objects, "")), expected);
    }
}

#[test]
fn a_bundle_grants_its_own_account_an_scc() {
    let rule = json!({"apiGroups": ["security.openshift.io"], "resources": ["securitycontextconstraints"],
        "resourceNames": ["anyuid"], "verbs": ["use"]});
    for (key, account, expected) in [
        ("clusterPermissions", "backup", json!("anyuid")),
        ("permissions", "backup", json!("anyuid")),
        ("permissions", "agent", Value::Null),
    ] {
        let install = json!({key: [{"serviceAccountName": account, "rules": [rule]}],
            "deployments": [{"name": "backup", "spec": as_root("backup")["spec"]}]});
        let bundle = json!({"apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion",
            "metadata": {"name": "backup.v1", "namespace": "shop"}, "spec": {"install": {"spec": install}}});
        assert_eq!(admitted_by(&[bundle], ""), expected, "{key} {account}");
    }
}

#[test]
fn a_misspelt_volume_gets_no_grant_and_is_no_pass() {
    let misspelt =
        [deployment("web", json!({}), json!({"volumes": [{"name": "tmp", "empty-dir": {}}]}))];
    assert_eq!(findings(&judge(&misspelt, "")), ["unknown scc-unchecked"]);
    assert_eq!(run(&misspelt, "-o yaml").stdout, "");
}

#[test]
fn a_grant_reaches_no_workload_that_does_not_need_it() {
    let of_team = |workload| {
        with(workload, json!({"spec": {"template": {"spec": {"serviceAccountName": "team"}}}}))
    };
    let plain = of_team(deployment("web", json!({}), json!({})));
    let printed = fix(&[of_team(as_root("legacy")), plain.clone()], "");
    assert_eq!(kinds(&printed), ["ServiceAccount", "RoleBinding", "Deployment"]);
    assert_eq!(printed[1]["subjects"][0]["name"], printed[0]["metadata"]["name"]);

    let both = fix(&[of_team(as_root("legacy")), of_team(as_root("older"))], "");
    assert_eq!(
        (text(&both[0]["kind"]), text(&both[0]["subjects"][0]["name"])),
        ("RoleBinding", "team")
    );

    let annotations = json!({"iam.gke.io/gcp-service-account": "team"});
    let in_cloud = json!({"apiVersion": "v1", "kind": "ServiceAccount",
        "metadata": {"name": "team", "namespace": "shop", "annotations": annotations}});
    let withheld = run(&[of_team(as_root("legacy")), plain, in_cloud], "-o yaml").expect_code(1);
    assert!(
        withheld.stdout.is_empty() && withheld.stderr.contains("--allow scc-account-shared"),
        "{withheld}"
    );
}

#[test]
fn a_charts_scc_is_not_widened_for_its_other_users() {
    let users = json!(["system:serviceaccount:shop:agent", "system:serviceaccount:shop:web"]);
    let own = scc("shop", json!({"users": users}));
    let agent = deployment("agent", json!({}), json!({"hostPID": true}));
    let alone = fix(&[own.clone(), agent.clone()], "");
    assert_eq!(alone[0]["metadata"]["name"], "shop");
    let shared = fix(&[own, agent, deployment("web", json!({}), json!({}))], "");
    assert!(shared.iter().all(|object| object["metadata"]["name"] != "shop"), "{shared:?}");
}

#[test]
fn a_running_workload_gets_another_uid_only_if_that_is_allowed() {
    let manifest = deployment("web", json!({}), json!({}));
    let running = with(manifest.clone(), json!({"metadata": {"uid": "1"}}));
    let is_pinned = |workload: &Value, flags: &str| {
        let objects = [workload.clone(), binding("web", "anyuid")];
        run(&objects, &format!("-o yaml {flags}")).stdout.contains(PIN)
    };
    assert!(is_pinned(&manifest, "") && !is_pinned(&running, ""));
    assert!(is_pinned(&running, "--allow scc-uid-changed"));
}

//! Which fix is printed.

use crate::support::*;

fn yaml(objects: &[Value]) -> String {
    objects.iter().map(kubectl_safeops::manifest::print::yaml).collect::<Vec<_>>().join("---\n")
}

fn host_path() -> Value {
    json!({"volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}]})
}

#[test]
fn fixed_ids_are_named_with_their_lines_and_dropped() {
    let objects = [namespace(None), with_fixed_ids("keda")];
    insta::assert_snapshot!(run_text(&yaml(&objects), "").expect_code(1).stdout);
    let fixed = fix(&objects, "--strict");
    assert_eq!(kinds(&fixed), ["Deployment"]);
    let context = json!({"runAsNonRoot": true, "runAsUser": null, "fsGroup": null});
    assert_eq!(fixed[0]["spec"]["template"]["spec"]["securityContext"], context);
}

#[test]
fn a_need_gets_the_narrowest_stock_scc_bound_to_its_account_and_pinned() {
    let table = [
        (json!({"runAsUser": 0}), json!({}), "", "anyuid"),
        (json!({"runAsUser": 1000}), json!({}), "--fix grant", "nonroot-v2"),
        (json!({"runAsUser": 1000}), json!({}), "--fix grant --openshift-version 4.10", "nonroot"),
        (json!({}), json!({"hostNetwork": true}), "", "hostnetwork-v2"),
        (json!({"runAsUser": 1000}), json!({"hostNetwork": true}), "", "hostnetwork-v2"),
        (json!({"runAsUser": 0}), host_path(), "", "hostmount-anyuid"),
        (json!({}), json!({"hostPID": true}), "", "hostaccess"),
        (json!({"privileged": true}), json!({}), "", "privileged"),
    ];
    for (container, pod, flags, scc) in table {
        let fixed = fix(&[deployment("web", container, pod)], &format!("{flags} --strict"));
        assert_eq!(fixed[0]["kind"], "RoleBinding");
        assert_eq!(fixed[0]["roleRef"]["name"], format!("system:openshift:scc:{scc}"));
        assert_eq!(
            fixed[0]["subjects"],
            json!([{"kind": "ServiceAccount", "name": "web", "namespace": "shop"}])
        );
        let pin = fixed
            .get(1)
            .map(|workload| text(&workload["spec"]["template"]["metadata"]["annotations"][PIN]));
        assert_eq!(pin, (!flags.contains("4.10")).then_some(scc));
    }
}

#[test]
fn an_scc_without_a_cluster_role_gets_a_role() {
    let fixed =
        fix(&[deployment("web", json!({"runAsUser": 0}), host_path())], "--openshift-version 4.14");
    assert_eq!(kinds(&fixed), ["Role", "RoleBinding", "Deployment"]);
}

#[test]
fn where_only_privileged_would_do_an_scc_is_created() {
    let container =
        json!({"runAsUser": 65534, "capabilities": {"add": ["SYS_TIME"], "drop": ["ALL"]}});
    let objects = [namespace(None), deployment("exporter", container, host_path())];
    insta::assert_snapshot!(run_text(&yaml(&objects), "").expect_code(1).stdout);
    assert_eq!(
        kinds(&fix(&objects, "--strict")),
        ["SecurityContextConstraints", "Role", "RoleBinding", "Deployment"]
    );
    assert_eq!(run(&objects, "--fix workload -o yaml").expect_code(1).stdout, "");
}

#[test]
fn dropping_an_id_is_preferred_to_dropping_seccomp() {
    let web = deployment(
        "web",
        json!({"runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}),
        json!({}),
    );
    let fixed = fix(&[web, binding("web", "anyuid")], "");
    let context = &fixed[0]["spec"]["template"]["spec"]["containers"][0]["securityContext"];
    assert_eq!(*context, json!({"runAsUser": null, "seccompProfile": {"type": "RuntimeDefault"}}));
}

#[test]
fn a_grant_to_a_shared_account_is_a_warning() {
    let other = deployment("cart", json!({}), json!({"serviceAccountName": "web"}));
    let report = judge(
        &[deployment("web", json!({"runAsUser": 0}), json!({})), other],
        "deploy/web --allow scc-account-shared",
    );
    assert_eq!(findings(&report), ["error scc-refused", "warning scc-account-shared"]);
    assert!(text(&report["findings"][1]["message"]).contains("Deployment cart"));
}

#[test]
fn a_pin_that_cannot_hold_goes_or_is_granted() {
    let plain = [pinned(deployment("web", json!({}), json!({})), "restricted-v9")];
    assert_eq!(findings(&judge(&plain, "")), ["error required-scc-unusable"]);
    assert_eq!(kinds(&fix(&plain, "")), ["Deployment"]);
    assert_eq!(admitted_by(&plain, "--openshift-version 4.13"), "restricted-v2");
    let root = [pinned(deployment("web", json!({"runAsUser": 0}), json!({})), "anyuid")];
    assert_eq!(kinds(&fix(&root, "")), ["RoleBinding"]);
}

#[test]
fn a_grant_that_pod_security_would_defeat_comes_with_the_label_only_if_that_is_allowed() {
    let objects = [
        namespace(Some("restricted")),
        deployment("web", json!({"runAsUser": 0}), json!({})),
        deployment("agent", json!({}), json!({"hostNetwork": true})),
    ];
    assert!(!run(&objects, "-o yaml").stdout.contains("kind: Namespace"));
    let fixed = fix(&objects, "--allow pod-security-lowered");
    let namespace = fixed.iter().find(|object| object["kind"] == "Namespace").unwrap();
    assert_eq!(namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"], "privileged");
}

#[test]
fn a_grant_does_not_take_over_the_accounts_other_workloads() {
    let shared =
        |name, container| deployment(name, container, json!({"serviceAccountName": "web"}));
    let objects = [
        shared("a", json!({"runAsUser": 1000})),
        shared("b", json!({"runAsUser": 0})),
        shared("c", json!({})),
    ];
    let report =
        judge(&[&objects[..], &fix(&objects, "--strict --allow scc-account-shared")].concat(), "");
    let winners: Vec<_> =
        elements(&report["workloads"]).iter().map(|entry| text(&entry["admittedBy"])).collect();
    assert_eq!(winners.iter().filter(|scc| **scc == "anyuid").count(), 1, "{winners:?}");
    let unpinnable = run(&objects, "--openshift-version 4.12 --allow scc-account-shared").stdout;
    assert!(unpinnable.contains("would take over Deployment a and Deployment c"), "{unpinnable}");
}

#[test]
fn a_pod_in_a_user_namespace_is_never_left_on_an_unmapped_id() {
    let pod =
        |container| [namespace(None), deployment("web", container, json!({"hostUsers": false}))];
    assert_eq!(findings(&judge(&pod(json!({})), "")), ["error scc-id-not-mapped"]);
    assert_eq!(findings(&judge(&pod(json!({}))[1..], "")), ["warning scc-id-not-mapped"]);
    assert_eq!(findings(&judge(&pod(json!({}))[1..], "--uid-range 1000/10000")), [""; 0]);
    for container in [json!({}), json!({"runAsUser": 500}), json!({"runAsUser": 1000680000})] {
        let objects = pod(container);
        let fixed = [&objects[..], &fix(&objects, "--strict")].concat();
        assert_eq!(admitted_by(&fixed, ""), "restricted-v3");
    }
    let fix = fix(&pod(json!({"capabilities": {"add": ["NET_RAW"]}})), "--strict");
    assert_eq!(fix[0]["runAsUser"]["uidRangeMin"], 1000);
}

#[test]
fn a_grant_for_a_host_path_says_that_selinux_still_confines_the_pod() {
    for (container, says) in [
        (json!({"runAsUser": 0}), true),
        (json!({"capabilities": {"add": ["SYS_TIME"]}}), true),
        (json!({"privileged": true}), false),
        (json!({"runAsUser": 0, "seLinuxOptions": {"type": "spc_t"}}), false),
    ] {
        let report = judge(&[deployment("agent", container, host_path())], "");
        assert_eq!(
            text(&report["findings"][0]["hint"]).contains("not relabelled"),
            says,
            "{report:#}"
        );
    }
}

#[test]
fn an_empty_label_is_removed_before_an_scc_is_chosen() {
    let objects = [deployment("web", json!({"runAsUser": 0, "seLinuxOptions": {}}), json!({}))];
    for flags in ["", "--fix grant"] {
        assert_eq!(admitted_by(&[&objects[..], &fix(&objects, flags)].concat(), ""), "anyuid");
    }
}

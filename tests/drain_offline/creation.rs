//! Will the replacement be created, and from what?

use crate::support::*;

#[test]
fn a_statefulsets_pod_comes_back_at_the_revision_that_its_controller_picks() {
    let stuck = || dump("statefulset-comes-back-broken");
    stuck().finds(&["error replacement-fails queue"]).says("rollout undo statefulset/queue");
    stuck().and("statefulset-below-its-partition").finds(&[]);
    stuck().patch("Pod/queue-1", ready()).finds(&[]);
    stuck().patch("Pod/queue-1", waiting("ContainerCreating")).finds(&[]);
    let on_delete =
        json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}});
    stuck()
        .patch("StatefulSet/queue", on_delete)
        .patch("Pod/queue-1", waiting("CrashLoopBackOff"))
        .finds(&["error replacement-fails queue"]);

    dump("partition-counts-from-start").finds(&[]);
    let all = json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 0}}}});
    dump("partition-counts-from-start").patch("StatefulSet/db", all).finds(&["error no-room db"]);
}

#[test]
fn an_old_replicaset_replaces_its_pod_from_the_template_that_works() {
    let stuck = || dump("stuck-rollout-without-budget");
    stuck().finds(&[]);
    stuck()
        .patch("Pod/cart-cdvh-b", waiting("ImagePullBackOff"))
        .finds(&["warning replacement-fails cart"]);
}

#[test]
fn a_limit_range_that_came_after_the_pod_applies_to_its_replacement() {
    dump("limit-range-makes-it-too-big").finds(&["error no-room cart"]);
    dump("limit-range-makes-it-too-big")
        .pod_spec("cart", resources(json!({"limits": {"cpu": 1}})))
        .finds(&[]);
    dump("limit-range-refuses").finds(&["error admission-refused cart"]).says("small-only");
    let elsewhere = json!({"metadata": {"namespace": "other"}});
    dump("limit-range-refuses").patch("LimitRange/small-only", elsewhere).finds(&[]);
}

#[test]
fn a_quota_demands_what_it_counts_of_every_container() {
    let capped = || dump("quota-demands-a-limit");
    let refused = ["error admission-refused cart"];
    let limited = || resources(json!({"limits": {"memory": "1Gi"}}));
    capped().finds(&refused).says("team-cap counts limits.memory");
    capped().and("quota-met-by-limit-range").finds(&[]);
    capped().pod_spec("cart", limited()).finds(&[]);
    let init = json!({"initContainers": [{"name": "init"}]});
    capped().pod_spec("cart", limited()).pod_spec("cart", init).finds(&refused);
    capped()
        .patch("ResourceQuota/team-cap", json!({"spec": {"scopes": ["Terminating"]}}))
        .finds(&[]);

    // The running pod has its limit from a LimitRange that is gone.
    let marked =
        json!({"annotations": {"kubernetes.io/limit-ranger": "LimitRanger plugin set: memory"}});
    capped()
        .patch("Pod/cart-cdvh-a", json!({"metadata": marked, "spec": limited()}))
        .finds(&refused);
}

#[test]
fn a_runtime_class_adds_its_node_selector() {
    let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "safe"},
        "scheduling": {"nodeSelector": {"sandbox": "yes"}}});
    let sandboxed = dump("limit-range-refuses")
        .remove("LimitRange/small-only")
        .add(class)
        .pod_spec("cart", json!({"runtimeClassName": "safe"}));
    sandboxed.finds(&["error no-room cart"]);
    sandboxed.node("node-c", json!({"sandbox": "yes"})).finds(&[]);
}

#[test]
fn an_ephemeral_volume_needs_its_class_again() {
    let gone = || dump("ephemeral-volume-class-is-gone");
    gone().finds(&["error missing-reference fast-v1"]);
    gone().copy("StorageClass/standard", "fast-v1", json!({})).finds(&[]);

    let unnamed =
        json!({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]});
    let unnamed = gone().pod_spec("builder", unnamed);
    unnamed.finds(&["error missing-reference"]).says("No StorageClass is the default");
    let default = json!({"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
    unnamed.patch("StorageClass/standard", json!({"metadata": default})).finds(&[]);

    // The released manual's dump has no StorageClass.
    gone().remove("StorageClass/standard").finds(&["unknown placement-unknown builder"]);
}

#[test]
fn a_pull_secret_that_is_gone_is_a_warning() {
    dump("pull-secret-is-gone").finds(&["warning missing-reference registry-login"]);
    dump("pull-secret-is-gone").copy("Secret/cart-tls", "registry-login", json!({})).finds(&[]);
}

#[test]
fn allowing_a_missing_reference_hides_no_lack_of_room() {
    let full = dump("ephemeral-volume-class-is-gone").patch("Node/node-b", cordoned());
    full.finds(&["error missing-reference fast-v1"]);
    full.drain("node-a --allow=missing-reference")
        .finds(&["error no-room builder", "warning missing-reference fast-v1"]);
}

#[test]
fn a_full_quota_takes_a_replacement_but_no_surge() {
    let hard = |pods| {
        let hard = json!({"spec": {"hard": {"limits.memory": null, "pods": pods}}});
        dump("quota-demands-a-limit").patch("ResourceQuota/team-cap", hard)
    };
    hard(0).finds(&["error quota-exceeded team-cap"]);
    hard(1).finds(&[]);
    hard(1).drain("node-a --surge").finds(&["error surge-blocked cart"]).says("would be 2 of 1");
    hard(2).drain("node-a --surge").finds(&[]);
}

#[test]
fn a_pull_secret_may_come_through_the_service_account() {
    let gone = ["warning missing-reference registry-login"];
    let account = json!({
        "apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": "shop"},
        "imagePullSecrets": [{"name": "registry-login"}],
    });
    let naming =
        |secrets| dump("pull-secret-is-gone").pod_spec("", json!({"imagePullSecrets": secrets}));
    naming(Value::Null).finds(&[]);
    naming(Value::Null).add(account.clone()).finds(&gone);
    naming(json!([{"name": "cart-tls"}])).add(account).finds(&[]);

    // With no ServiceAccount to read, the running pod shows what it gave.
    let given = json!({"spec": {"imagePullSecrets": [{"name": "registry-login"}]}});
    naming(Value::Null).patch("Pod/cart-cdvh-a", given).finds(&gone);
}

#[test]
fn a_key_that_has_gone_from_a_config_map_is_missed() {
    let settings = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": "shop"},
        "data": {"host": "not-for-a-report", "port": null}, "binaryData": {"logo": ""},
    });
    let cart =
        dump("pull-secret-is-gone").pod_spec("", json!({"imagePullSecrets": null})).add(settings);
    let variable = |key: &str, optional: bool| {
        let from =
            json!({"configMapKeyRef": {"name": "settings", "key": key, "optional": optional}});
        json!({"containers": [{"name": "main", "env": [{"name": "A", "valueFrom": from}]}]})
    };
    let source = |key: &str| json!({"name": "settings", "items": [{"key": key, "path": "a"}]});
    let file = |key: &str| json!({"volumes": [{"name": "a", "configMap": source(key)}]});
    let projected = json!({"volumes": [{"name": "a", "projected": {"sources": [{"configMap": source("port")}]}}]});

    for spec in [variable("port", false), file("port"), projected] {
        let verdict = cart.clone().pod_spec("", spec).finds(&["error missing-reference settings"]);
        assert!(!verdict.says("lacks the key port").0.to_string().contains("not-for-a-report"));
    }
    for spec in [variable("host", false), variable("port", true), file("logo")] {
        cart.clone().pod_spec("", spec).finds(&[]);
    }
}

#[test]
fn a_key_that_has_gone_from_a_secret_is_missed() {
    let login = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": "shop"},
        "data": {"user": "aHVudGVyMg=="}, "stringData": {"host": "hunter2"},
    });
    let cart =
        dump("pull-secret-is-gone").pod_spec("", json!({"imagePullSecrets": null})).add(login);
    let variable = |key: &str, optional: bool| {
        let from = json!({"secretKeyRef": {"name": "login", "key": key, "optional": optional}});
        json!({"containers": [{"name": "main", "env": [{"name": "A", "valueFrom": from}]}]})
    };
    let items = |key: &str| json!([{"key": key, "path": "a"}]);
    let file = |key: &str| json!({"volumes": [{"name": "a", "secret": {"secretName": "login", "items": items(key)}}]});
    let sources = json!([{"secret": {"name": "login", "items": items("token")}}]);
    let projected = json!({"volumes": [{"name": "a", "projected": {"sources": sources}}]});

    for spec in [variable("token", false), file("token"), projected] {
        let verdict = cart.clone().pod_spec("", spec).finds(&["error missing-reference login"]);
        let report = verdict.says("lacks the key token").0.to_string();
        assert!(!report.contains("hunter2") && !report.contains("aHVudGVyMg"));
    }
    for spec in [variable("user", false), variable("token", true), file("host")] {
        cart.clone().pod_spec("", spec).finds(&[]);
    }
}

#[test]
fn no_fix_moves_a_pinned_pod_away_from_its_files() {
    let volumes = json!([{"name": "data", "hostPath": {"path": "/data"}}]);
    let pinned = json!({"nodeName": "node-a", "volumes": volumes});
    dump("served-by-one-replica")
        .pod_spec("cart", pinned)
        .finds(&["error pod-returns cart"])
        .prints_no_fix();
}

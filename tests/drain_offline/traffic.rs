//! Which pods are surged and settle, and the requests that neither can save.

use crate::support::*;

fn served() -> Dump {
    dump("served-by-one-replica")
}

/// A patch on a pod spec, for one container with these fields.
fn container(fields: Value) -> Value {
    let mut container = json!({"name": "main", "image": "app:1"});
    json_patch::merge(&mut container, &fields);
    json!({"containers": [container]})
}

/// Asserts the ids of the notes on a drain of `node-a` with these flags.
#[track_caller]
fn assert_notes(dump: Dump, flags: &str, expected: &[&str]) -> Verdict {
    let verdict = dump.drain(format!("node-a {flags}").trim_end());
    let notes = verdict.0["findings"].as_array().unwrap().iter();
    let notes = notes.filter(|finding| finding["severity"] == "info");
    let ids: Vec<&str> = notes.map(|note| text(&note["id"])).collect();
    assert_eq!(ids, expected, "{:#}", verdict.0);
    verdict
}

fn has_finding(verdict: &Verdict, id: &str) -> bool {
    verdict.0["findings"].as_array().unwrap().iter().any(|finding| finding["id"] == id)
}

/// Whether a drain with these flags takes a pod out of its Services.
fn settles(dump: &Dump, flags: &str) -> bool {
    dump.text(format!("node-a --dry-run {flags}").trim_end())
        .contains("out of its Services (dry run)")
}

#[test]
fn a_single_replica_is_surged_unasked_only_where_that_overrules_nobody() {
    let strategy =
        |update| served().patch("Deployment/cart", json!({"spec": {"strategy": update}}));
    let unavailable = |most| strategy(json!({"rollingUpdate": {"maxUnavailable": most}}));
    let budget = |spec| served().add(pdb("cart", json!({"app": "cart"}), spec));
    for (dump, flags, action) in [
        (served(), "", "surge"),
        (served(), "--surge=false", "evict"),
        (served(), "--allow=replacement-not-ready", "evict"),
        (served(), "--best-effort", "evict"),
        (unavailable(json!("99%")), "", "surge"),
        (unavailable(json!("100%")), "", "evict"),
        (unavailable(json!(1)), "", "evict"),
        (unavailable(json!(1)), "--surge", "surge"),
        (strategy(json!({"type": "Recreate"})), "--surge", "evict"),
        (budget(json!({"maxUnavailable": 1})), "", "surge"),
        (budget(json!({"maxUnavailable": 0})), "", "blocked"),
        (budget(json!({"maxUnavailable": 0})), "--surge", "surge"),
    ] {
        let verdict = dump.drain(format!("node-a {flags}").trim_end()).acts("cart-cdvh-a", action);
        assert_eq!(has_finding(&verdict, "single-replica"), action != "surge", "{:#}", verdict.0);
    }
    assert!(has_finding(&served().drain("--all"), "single-replica"));
    assert!(!has_finding(&served().drain("--all --surge"), "single-replica"));
}

#[test]
fn a_replica_that_cannot_run_twice_has_one_finding() {
    let recreated = json!({"spec": {"strategy": {"type": "Recreate"}}});
    let recreated = || served().patch("Deployment/cart", recreated.clone());
    assert_notes(served(), "", &[]).finds(&[]);
    assert_notes(recreated(), "--surge", &[]).finds(&[]).says("its strategy is Recreate");
}

#[test]
fn a_services_only_endpoint_among_several_replicas_is_named() {
    let pair = || {
        let scaled = served().patch("Deployment/cart", json!({"spec": {"replicas": 2}}));
        scaled.copy("Pod/cart-cdvh-a", "cart-cdvh-b", on_node("node-b"))
    };
    assert_notes(pair(), "", &[]);
    let primary = pair()
        .patch("Pod/cart-cdvh-a", json!({"metadata": {"labels": {"role": "primary"}}}))
        .patch("Service/cart", json!({"spec": {"selector": {"role": "primary"}}}));
    assert!(settles(&pair(), "") && !settles(&primary, ""));
    assert_notes(primary, "", &["last-endpoint"]).says("Deployment shop/cart");
}

#[test]
fn a_pre_stop_sleep_stands_in_for_settling_only_if_it_covers_the_time() {
    let sleeping = |seconds: u64| {
        let hook = json!({"lifecycle": {"preStop": {"sleep": {"seconds": seconds}}}});
        served().pod_spec("cart", container(hook))
    };
    assert!(!settles(&sleeping(5), ""));
    assert!(settles(&sleeping(2), ""));
    assert!(settles(&sleeping(5), "--settle=20s"));
    assert!(settles(&sleeping(5), "--grace-period=1"));
}

#[test]
fn settling_follows_kube_proxys_sync_period() {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "node-b", "controller": true});
    let command = ["/bin/sh", "-c", "exec kube-proxy --iptables-min-sync-period=10s"];
    let slow = served().add(json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "kube-proxy-b", "namespace": "kube-system", "ownerReferences": [owner]},
        "spec": {"nodeName": "node-b", "containers": [{"name": "kube-proxy", "command": command}]},
    }));
    assert!(slow.text("node-a").contains("Pods settle for 13s"));
    assert!(!slow.text("node-a --settle=2s").contains("Pods settle"));
    assert!(!served().text("node-a").contains("Pods settle"));
}

#[test]
fn a_short_timeout_is_not_spent_on_settling_that_nobody_asked_for() {
    assert!(!settles(&served(), "--timeout=5s") && settles(&served(), "--timeout=5s --settle=3s"));
    assert_notes(served(), "--timeout=5s", &["no-time-to-settle"]);
    assert_notes(served(), "--timeout=6s", &[]);
}

#[test]
fn a_service_that_ignores_readiness_is_named() {
    let peers = json!({"spec": {"publishNotReadyAddresses": true}});
    let both = served().copy("Service/cart", "peers", peers.clone());
    assert_notes(both, "--surge", &["not-ready-addresses"]).finds(&[]).says(": shop/peers.");
    assert_notes(served().patch("Service/cart", peers), "--surge", &["not-ready-addresses"]);
    let headless = json!({"spec": {"publishNotReadyAddresses": true, "clusterIP": "None"}});
    assert_notes(served().copy("Service/cart", "peers", headless), "", &[]);
}

#[test]
fn a_replacement_needs_a_probe() {
    let with = |fields| served().pod_spec("cart", container(fields));
    let probe = json!({"tcpSocket": {"port": 80}});
    let note = ["no-readiness-probe"];
    assert_notes(with(json!({})), "--surge", &note).finds(&[]);
    assert_notes(with(json!({"livenessProbe": probe})), "--surge", &note);
    assert_notes(with(json!({"startupProbe": probe})), "--surge", &[]);
    assert_notes(with(json!({})).remove("Service/cart"), "--surge", &[]);
    assert_notes(with(json!({})), "--surge --settle 0s", &[]);
    assert_notes(with(json!({})), "", &note);
}

#[test]
fn a_pod_that_its_balancer_drops_late_does_not_settle_and_needs_a_hook() {
    let service = |patch| served().patch("Service/cart", patch);
    let annotated = |key: &str, value| service(json!({"metadata": {"annotations": {key: value}}}));
    let gated =
        |gate| served().pod_spec("cart", json!({"readinessGates": [{"conditionType": gate}]}));
    let balanced = |policy| {
        service(json!({"spec": {"type": "LoadBalancer", "externalTrafficPolicy": policy}}))
    };
    for (dump, is_late) in [
        (balanced("Local"), true),
        (balanced("Cluster"), false),
        (gated("target-health.elbv2.k8s.aws/web"), true),
        (gated("cloud.google.com/load-balancer-neg-ready"), true),
        (gated("example.com/warm"), false),
        (annotated("service.beta.kubernetes.io/aws-load-balancer-nlb-target-type", "ip"), true),
        (
            annotated("service.beta.kubernetes.io/aws-load-balancer-nlb-target-type", "instance"),
            false,
        ),
        (annotated("cloud.google.com/neg", r#"{"ingress": true}"#), false),
    ] {
        assert_eq!(settles(&dump, ""), !is_late);
        let verdict =
            assert_notes(dump.clone(), "", if is_late { &["no-prestop-hook"] } else { &[] });
        let hook = json!({"preStop": {"exec": {"command": ["sleep", "20"]}}});
        let fields = json!({"readinessProbe": {"tcpSocket": {"port": 80}}, "lifecycle": hook});
        // In the middle of a rollout the template has the hook already, and needs no fix.
        let template = json!({"spec": {"template": {"spec": container(fields.clone())}}});
        let rolling = dump.clone().patch("Deployment/cart", template).drain("node-a");
        assert!(!rolling.0.to_string().contains(r#""sleep":{"seconds""#), "{:#}", rolling.0);
        assert_notes(dump.pod_spec("cart", container(fields)), "", &[]);
        let prints_hook = verdict.0.to_string().contains(r#""preStop":{"sleep":{"seconds":20}}"#);
        assert_eq!(prints_hook, is_late, "{:#}", verdict.0);
    }
}

#[test]
fn clients_on_the_node_lose_a_service_that_is_local_to_it() {
    let local = served().patch("Service/cart", json!({"spec": {"internalTrafficPolicy": "Local"}}));
    assert!(!settles(&local, ""));
    assert_notes(local, "", &["local-clients"]).says("shop/cart");
}

#[test]
fn a_pod_with_a_disk_or_a_device_that_one_node_holds_is_not_surged() {
    let volume = |source: Value| {
        let mut volume = json!({"name": "data"});
        json_patch::merge(&mut volume, &source);
        json!({"volumes": [volume]})
    };
    for (spec, action) in [
        (volume(json!({"gcePersistentDisk": {"pdName": "data"}})), "evict"),
        (volume(json!({"iscsi": {"lun": 0}})), "evict"),
        (volume(json!({"iscsi": {"lun": 0, "readOnly": true}})), "surge"),
        (volume(json!({"nfs": {"path": "/"}})), "surge"),
        (json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "one"}]}), "evict"),
        (json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "any"}]}), "surge"),
    ] {
        served().pod_spec("cart", spec).drain("node-a").acts("cart-cdvh-a", action);
    }
}

#[test]
fn surge_and_settling_fit_into_the_timeout_unless_they_were_asked_for() {
    let probe = json!({"tcpSocket": {"port": 80}, "initialDelaySeconds": 40});
    let hook = json!({"preStop": {"sleep": {"seconds": 25}}});
    let slow =
        served().pod_spec("cart", container(json!({"readinessProbe": probe, "lifecycle": hook})));
    slow.drain("node-a --timeout=66s").acts("cart-cdvh-a", "surge").finds(&[]);
    slow.drain("node-a --timeout=60s").acts("cart-cdvh-a", "evict").says("would outlast --timeout");
    slow.drain("node-a --timeout=60s --surge").finds(&["warning timeout-too-short cart"]);
    served().drain("node-a --timeout=10s --settle=20s").finds(&["error timeout-too-short cart"]);
    let cautious = served().patch("Deployment/cart", json!({"spec": {"minReadySeconds": 900}}));
    cautious.drain("node-a").acts("cart-cdvh-a", "surge").finds(&[]);
    cautious.drain("node-a --surge").finds(&["warning timeout-too-short cart"]);
}

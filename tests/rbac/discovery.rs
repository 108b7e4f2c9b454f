//! Components that are found by their images, and the needs that their settings pick.

use safeops_lab::{Cmd, Value, json};

use crate::support::*;

const DNS: &str = "external-dns/external-dns:v0.19.0";
const CONTAINER: &str = "/spec/template/spec/containers/0";

fn check(line: &str, objects: &[&Value]) -> Value {
    offline(&format!("{line} -f in -o json"), &[("in", &manifest(objects))]).json()
}

fn found(report: &Value) -> Vec<String> {
    let line = |component: &Value| {
        format!("{} {} {}", component["profile"], component["kind"], component["name"])
            .replace('"', "")
    };
    report["components"].as_array().unwrap().iter().map(line).collect()
}

fn with_env(mut workload: Value, env: Value) -> Value {
    workload.pointer_mut(CONTAINER).unwrap()["env"] = env;
    workload
}

#[test]
fn the_report_lists_each_component_and_the_grant_cures_it() {
    let broken = deployment("edge", DNS, "--source=ingress");
    let reader = role("", "metrics", &[rule("list watch get", "", "pods")]);
    let healthy =
        deployment("logs", "fluent-bit:3.2", "").to_string().replace("Deployment", "DaemonSet");
    let objects = manifest(&[
        &broken,
        &serde_json::from_str(&healthy).unwrap(),
        &reader,
        &binding("", &reader, "logs:app"),
    ]);
    insta::assert_snapshot!(offline("-f in", &[("in", &objects)]).expect_code(1).stdout);
    let fix = offline("-f in -o yaml", &[("in", &objects)]).stdout;
    let report = offline("-f in -f fix --strict -o json", &[("in", &objects), ("fix", &fix)])
        .expect_code(0)
        .json();
    let expected = json!({"profile": "external-dns", "kind": "Deployment", "namespace": "edge", "name": "app", "serviceAccount": "app", "version": "0.19.0"});
    assert_eq!(report["components"][0], expected);
    assert_eq!(
        found(&offline("-f in -n logs -o json", &[("in", &objects)]).json()),
        ["fluent-bit DaemonSet app"]
    );
}

#[test]
fn the_image_and_the_command_pick_the_profile() {
    for (image, args, profile) in [
        ("r.example.com:5000/a/b/kured:1.17.1@sha256:0a", "", Some("kured")),
        ("gardener/dependency-watchdog:v1.7.0", "weeder", Some("dependency-watchdog-weeder")),
        ("cluster-autoscaler:v1.33.0", "--cloud-provider aws", Some("cluster-autoscaler")),
        (
            "cluster-autoscaler:v1.33.0",
            "--cloud-provider clusterapi",
            Some("cluster-autoscaler-clusterapi"),
        ),
        ("rancher/nginx-ingress-controller:v1.12.1-hardened1", "", Some("ingress-nginx")),
        ("nginx/nginx-ingress:5.0.0", "", None),
        ("bitnami/cert-manager:1.18.2-debian-12-r5", "", Some("cert-manager")),
        ("bitnami/cert-manager-webhook:1.18.2", "", None),
        ("argoproj/argocd:v3.0.0", "/usr/local/bin/argocd-server", None),
        ("external-secrets:v0.19.0", "webhook", None),
        ("kedacore/keda-metrics-apiserver:2.17.0", "", None),
        ("example/controller:1.2.3", "", None),
        ("fluent/fluent-bit:3.2", "", None),
    ] {
        let report = check("", &[&deployment("ops", image, args)]);
        assert_eq!(
            found(&report),
            profile.map(|name| format!("{name} Deployment app")).as_slice(),
            "{image}"
        );
    }
}

#[test]
fn the_version_the_flags_and_the_variables_pick_the_needs() {
    for (image, args, need, expected) in [
        ("external-dns:v0.17.0", "--source=service", "list endpoints", true),
        (DNS, "--source=service", "list endpoints", false),
        (DNS, "--source=service", "list ingresses.networking.k8s.io", false),
        (
            DNS,
            "--source ingress --namespace shop",
            "list ingresses.networking.k8s.io in shop",
            true,
        ),
        (DNS, "--source=service --service-type-filter=LoadBalancer", "list nodes", false),
        (DNS, "--source=service --service-type-filter=NodePort", "list nodes", true),
        (
            "kured:1.17.1",
            "--ds-name=reboot --ds-namespace=$(HERE)",
            "update daemonsets.apps=reboot in ops",
            true,
        ),
        ("kured:1.17.1", "", "update daemonsets.apps=kured in variable", true),
        ("descheduler:v0.33.0", "", "create pods/eviction", true),
        ("descheduler:v0.33.0", "--dry-run", "create pods/eviction", false),
        ("descheduler:v0.33.0", "", "create leases.coordination.k8s.io in kube-system", false),
        (
            "descheduler:v0.33.0",
            "--leader-elect",
            "create leases.coordination.k8s.io in kube-system",
            true,
        ),
        (
            "cert-manager-controller:v1.18.0",
            "--leader-elect=false",
            "create leases.coordination.k8s.io in kube-system",
            false,
        ),
        ("kube-state-metrics:v2.18.0", "--resources=pods,roles", "list secrets", false),
        (
            "kube-state-metrics:v2.18.0",
            "--resources=pods,endpoints --namespaces=a,b",
            "list endpoints in b",
            true,
        ),
        ("kube-state-metrics:v2.18.0", "", "list endpoints", false),
        ("source-controller:v1.6.0", "--watch-all-namespaces=false", "get secrets in ops", true),
    ] {
        let env = json!([{"name": "HERE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
            {"name": "KURED_DS_NAMESPACE", "value": "variable"}]);
        let granted = granted(&check(
            "--allow dangerous-grant",
            &[&with_env(deployment("ops", image, args), env)],
        ));
        assert_eq!(granted.contains(&need.into()), expected, "{image} {args}: {granted:?}");
    }
}

#[test]
fn a_named_profile_reads_its_account_s_pod_and_a_flag_wins_over_it() {
    let old = deployment("ops", "external-dns:v0.17.0", "--source=service --namespace=shop");
    let needs = |flags: &str| granted(&check(&format!("external-dns {flags}"), &[&old]));
    assert!(needs("--serviceaccount ops:app").contains(&"list endpoints in shop".into()));
    assert_eq!(needs(""), needs("--serviceaccount ops:app"));
    let told = needs("--serviceaccount ops:app --component-version 0.18 --watch-namespace a");
    assert!(told.contains(&"list endpointslices.discovery.k8s.io in a".into()), "{told:?}");
    assert!(
        needs("--serviceaccount ops:other").contains(&"list ingresses.networking.k8s.io".into())
    );
}

#[test]
fn a_named_account_that_runs_no_known_component_is_no_pass() {
    let report = check("--serviceaccount ops:other", &[&deployment("ops", DNS, "")]);
    assert_eq!(findings(&report), ["unknown no-component-found"]);
}

#[test]
fn a_workload_stands_for_its_pods_and_pods_alone_count_once() {
    let workload = deployment("ops", DNS, "");
    let pod = |name: &str, phase: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app-1", "controller": true});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "ops", "name": name, "ownerReferences": [owner]},
            "spec": workload["spec"]["template"]["spec"], "status": {"phase": phase}})
    };
    let ended = pod("ended", "Failed");
    let one = pod("one", "Running");
    let two = pod("two", "Running");
    assert_eq!(found(&check("", &[&one, &workload])), ["external-dns Deployment app"]);
    assert_eq!(found(&check("", &[&ended, &one, &two])), ["external-dns Pod one"]);
}

#[test]
fn what_cannot_be_seen_is_unknown_and_gets_no_grant() {
    let from_map =
        json!([{"name": "NS", "valueFrom": {"configMapKeyRef": {"name": "dns", "key": "ns"}}}]);
    let hidden = with_env(deployment("ops", DNS, "--source=ingress --namespace=$(NS)"), from_map);
    for (workload, id) in [
        (&hidden, "need-unknown"),
        (&deployment("ops", "prometheus:v3.5.0", ""), "need-unknown"),
        (&deployment("ops", DNS, "--kubeconfig=/etc/other"), "component-not-checked"),
        (&deployment("ops", DNS, "--server=https://other"), "component-not-checked"),
        (&deployment("ops", DNS, "--source=kong-tcpingress"), "component-not-checked"),
        (&deployment("ops", "karpenter/controller:v0.27.0", ""), "component-not-checked"),
        (
            &deployment("ops", "traefik:v3.5.0", "--configfile=/etc/traefik.yaml"),
            "component-not-checked",
        ),
        (&account("ops", "app"), "no-component-found"),
    ] {
        let report = check("", &[workload]);
        assert_eq!((&*findings(&report)[0], granted(&report)), (&*format!("unknown {id}"), vec![]));
    }
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "ops", "name": "dns"}, "data": {"ns": "shop"}});
    assert_eq!(
        granted(&check("", &[&hidden, &map]))[0],
        "list ingresses.networking.k8s.io in shop"
    );

    let report = check("", &[&deployment("ops", "external-dns@sha256:0a", "--source=service")]);
    finding(&report, "component-version-unknown");
    assert!(granted(&report).contains(&"list services".into()));
    assert!(!granted(&report).iter().any(|grant| grant.contains("endpoint")));
}

#[test]
fn a_doubtful_step_that_is_held_in_part_is_needed_whole() {
    let old = role("", "dns", &[rule("list watch", "", "services namespaces endpoints")]);
    let report =
        check("", &[&deployment("ops", "coredns:1.12.0", ""), &old, &binding("", &old, "ops:app")]);
    assert_eq!(
        granted(&report),
        ["list", "watch"].map(|verb| format!("{verb} endpointslices.discovery.k8s.io"))
    );
}

#[test]
fn a_user_s_own_profile_is_discovered_like_a_built_in_one() {
    let own = "schemaVersion: 2\nname: janitor\nimages: [janitor]\nsettings: {sweep: {default: false}}\nneeds:\n\
        - {when: sweep, resources: [pods], verbs: [delete], scope: own, consequence: keeps them}\n";
    let objects =
        manifest(&[&deployment("ops", "acme/janitor:2.1", "--sweep"), &deployment("a", DNS, "")]);
    let run =
        |own: &str| offline("own --discover -f in -o json", &[("own", own), ("in", &objects)]);
    assert_eq!(granted(&run(own).json()), ["delete pods in ops"]);
    assert!(
        run(&own.replace("when: sweep", "when: swep")).expect_code(2).stderr.contains("\"swep\"")
    );
    assert!(run(&own.replace(": 2", ": 1")).expect_code(2).stderr.contains("schemaVersion: 2"));
}

#[test]
fn holding_every_known_need_is_no_pass_where_there_may_be_others() {
    let all = role("", "all", &[rule("*", "*", "*")]);
    let bound = binding("", &all, "ops:app");
    for (image, args, unseen) in [
        (DNS, "--source=service --source=traefik-proxy", Some("--source=traefik-proxy")),
        (DNS, "--source=service --source=fake", None),
        ("kube-state-metrics:v2.18.0", "--config=/etc/a.yaml", Some("--config")),
        ("cert-manager-controller:v1.18.0", "--config /etc/a.yaml", Some("--config")),
        ("cert-manager-controller:v1.18.0", "", None),
    ] {
        let report = check("", &[&deployment("ops", image, args), &all, &bound]);
        let is_said = findings(&report).contains(&"unknown component-not-checked".into());
        assert_eq!(is_said, unseen.is_some(), "{image} {args}");
        let message = || finding(&report, "component-not-checked")["message"].to_string();
        assert!(unseen.is_none_or(|words| message().contains(words)));
    }
    let from_file = deployment("ops", "kube-state-metrics:v2.18.0", "--config=/etc/a.yaml");
    assert!(granted(&check("", &[&from_file])).is_empty());
}

#[test]
fn a_bound_role_that_is_kept_elsewhere_is_unknown_and_a_slip_is_an_error() {
    let workload = deployment("ops", DNS, "--source=ingress");
    let bound = binding("", &role("", "dns-reader", &[]), "ops:app");
    for (namespace, name, expected) in [
        ("", "billing", "unknown permission-unknown"),
        ("", "dns-raeder", "error permission-missing"),
        ("", "edge-dns-reader", "error permission-missing"),
        ("ops", "dns-reader", "error permission-missing"),
    ] {
        let present = role(namespace, name, &[rule("list", "", "pods")]);
        let report = check("", &[&workload, &bound, &present]);
        assert_eq!(findings(&report)[0], expected, "{name}");
        assert_eq!(granted(&report).is_empty(), expected.starts_with("unknown"), "{name}");
    }
}

#[test]
fn an_audit_of_files_without_any_role_cannot_tell() {
    let permission_findings = |objects: &[&Value]| {
        let audit = Cmd::new(PLUGIN).args(["audit", "-f", "-", "-o", "json"]);
        let mut found = findings(&audit.stdin(manifest(objects)).run().json());
        found.retain(|finding| finding.contains(" permission-"));
        found.dedup();
        found
    };
    let workload = deployment("ops", DNS, "--source=ingress");
    let other = role("ops", "other", &[]);
    assert_eq!(permission_findings(&[&workload]), ["unknown permission-unknown"]);
    assert_eq!(permission_findings(&[&workload, &other]), ["error permission-missing"]);
}

//! The rules that need no node, each beside the look-alikes on which it must be silent.

use crate::support::*;

/// Asserts the faults of each set of manifests, given as `SEVERITY ID NAME` and joined by commas.
#[track_caller]
fn assert_faults(table: Vec<(Vec<Value>, &str)>) {
    for (objects, expected) in table {
        let report = offline(&objects, "-o json").json();
        assert_eq!(faults(&report).join(", "), expected, "{}", stream(&objects));
    }
}

/// Asserts that the finding has a fix, and that the manifests no longer have the finding with it.
#[track_caller]
fn assert_cured(objects: &[Value], id: &str) {
    let report = offline(objects, "-o json").json();
    let fix = elements(&finding(&report, id)["remediation"]);
    let after = offline(&[objects, fix].concat(), "--strict -o json").expect_code(0).json();
    assert!(!findings(&after).iter().any(|line| line.contains(id)), "{after:#}");
}

fn with_pod(workload: Value, pod: Value) -> Value {
    with(workload, json!({"spec": {"template": {"spec": pod}}}))
}

fn with_resources(workload: Value, resources: Value) -> Value {
    with_pod(
        workload,
        json!({"containers": [{"name": "app", "image": "app:1", "resources": resources}]}),
    )
}

fn namespace(labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": labels}})
}

#[test]
fn pod_security_of_the_input_refuses_pods() {
    let level = |mode: &str, level: &str| {
        namespace(json!({format!("pod-security.kubernetes.io/{mode}"): level}))
    };
    let route = object("route.openshift.io/v1", "Route", "web", json!({}));
    let refused = "warning admission-refused web";
    assert_faults(vec![
        (vec![level("enforce", "restricted"), deployment("web", 2)], refused),
        (vec![level("enforce", "restricted"), workload("DaemonSet", "web", ())], refused),
        (vec![level("enforce", "restricted"), deployment("web", 0)], ""),
        (vec![level("enforce", "restricted"), deployment("web", 2), route], ""),
        (vec![level("enforce", "baseline"), deployment("web", 2)], ""),
        (vec![level("warn", "restricted"), deployment("web", 2)], ""),
    ]);
}

#[test]
fn a_limit_range_or_a_quota_of_the_input_refuses_pods() {
    let defaults = |defaults: Value| {
        let limits = with(json!({"type": "Container"}), defaults);
        object("v1", "LimitRange", "defaults", json!({"limits": [limits]}))
    };
    let quota = |hard: Value| object("v1", "ResourceQuota", "team", json!({"hard": hard}));
    let web = |replicas: u32| {
        with_resources(deployment("web", replicas), json!({"requests": {"memory": "1Gi"}}))
    };
    let refused = "warning admission-refused web";
    assert_faults(vec![
        (vec![web(2), defaults(json!({"default": {"memory": "512Mi"}}))], refused),
        (vec![web(2), defaults(json!({"default": {"memory": "2Gi"}}))], ""),
        (vec![web(2), quota(json!({"requests.cpu": 4}))], refused),
        (
            vec![
                web(2),
                quota(json!({"requests.cpu": 4})),
                defaults(json!({"defaultRequest": {"cpu": 1}})),
            ],
            "",
        ),
        (vec![web(3), quota(json!({"requests.memory": "2Gi"}))], "warning quota-exceeded team"),
        (vec![web(2), quota(json!({"requests.memory": "2Gi", "services": 0}))], ""),
    ]);
}

#[test]
fn a_fail_closed_webhook_checks_its_own_only_backend() {
    let guarded = |replicas: u32, patch: Value| {
        let webhook = json!({
            "name": "guard.example.com",
            "clientConfig": {"service": {"namespace": "shop", "name": "guard"}},
            "rules": [{"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods"]}],
        });
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "guard"},
            "webhooks": [with(webhook, patch)],
        });
        let service = object("v1", "Service", "guard", json!({"selector": {"app": "guard"}}));
        vec![deployment("guard", replicas), service, configuration]
    };
    let except = |key: &str, value: &str| {
        let requirement = json!({"key": key, "operator": "NotIn", "values": [value]});
        json!({"namespaceSelector": {"matchExpressions": [requirement]}})
    };
    let opt_out = || guarded(1, except("guard", "off"));
    let deadlock = "error webhook-backend guard";
    assert_faults(vec![
        (guarded(1, json!({})), deadlock),
        (guarded(2, json!({})), ""),
        (guarded(1, json!({"failurePolicy": "Ignore"})), ""),
        (guarded(1, json!({"objectSelector": {"matchLabels": {"check": "yes"}}})), ""),
        (guarded(1, except("kubernetes.io/metadata.name", "kube-system")), deadlock),
        (guarded(1, except("kubernetes.io/metadata.name", "shop")), ""),
        // The namespace's labels are known only if the input has the Namespace.
        (opt_out(), ""),
        ([opt_out(), vec![namespace(json!({}))]].concat(), deadlock),
        ([opt_out(), vec![namespace(json!({"guard": "off"}))]].concat(), ""),
    ]);
}

#[test]
fn a_pdb_over_pods_that_no_template_counts_is_judged_only_if_no_count_would_do() {
    let operated =
        || object("monitoring.coreos.com/v1", "Alertmanager", "main", json!({"replicas": 3}));
    let release = |spec: Value| object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", spec);
    let never = "warning budget-never-allows web";
    let one = || pdb("web", json!({"minAvailable": 1}));
    assert_faults(vec![
        (vec![operated(), pdb("web", json!({"maxUnavailable": 0}))], never),
        (vec![operated(), pdb("web", json!({"minAvailable": "100%"}))], never),
        (vec![operated(), pdb("web", json!({"minAvailable": 3}))], ""),
        (vec![release(json!({})), one()], "unknown not-judged web"),
        (
            vec![release(json!({"targetNamespace": "other"})), one()],
            "unknown not-judged web, warning budget-selects-nothing web",
        ),
    ]);
}

#[test]
fn a_pdb_lets_a_quorum_go() {
    let members = |count: u32, image: &str, spec: Value| {
        let containers = json!({"containers": [{"name": "app", "image": image}]});
        vec![with_pod(workload("StatefulSet", "kv", count), containers), pdb("kv", spec)]
    };
    let lost = "warning quorum-lost kv";
    assert_faults(vec![
        (members(3, "etcd:3", json!({"minAvailable": 1})), lost),
        (members(3, "etcd:3", json!({"minAvailable": 2})), ""),
        (members(4, "zookeeper:3", json!({"maxUnavailable": "50%"})), lost),
        (members(2, "etcd:3", json!({"maxUnavailable": 1})), lost),
        (members(1, "etcd:3", json!({"maxUnavailable": 1})), ""),
        // Most brokers are no voters.
        (members(3, "kafka:4", json!({"minAvailable": 1})), ""),
    ]);
    assert_cured(&members(3, "etcd:3", json!({"minAvailable": 1})), "quorum-lost");
    assert_cured(&members(5, "etcd:3", json!({"minAvailable": "30%"})), "quorum-lost");
}

#[test]
fn the_server_refuses_a_pdb() {
    let web = |pdb: Value| vec![deployment("web", 3), pdb];
    let both = || web(pdb("web", json!({"minAvailable": 1, "maxUnavailable": 1})));
    let beta =
        || with(pdb("web", json!({"minAvailable": 1})), json!({"apiVersion": "policy/v1beta1"}));
    let of_chart = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}});
    let invalid = "error budget-invalid web";
    assert_faults(vec![
        (both(), invalid),
        (web(pdb("web", json!({"maxUnavailable": "150%"}))), invalid),
        (web(beta()), invalid),
        (web(with(beta(), of_chart)), ""),
    ]);
    assert_cured(&both(), "budget-invalid");
}

#[test]
fn a_reference_misses_an_unused_object_by_a_prefix() {
    let mounting = |app: &str, name: &str| {
        with_pod(
            deployment(app, 2),
            json!({"volumes": [{"name": "files", "secret": {"secretName": name}}]}),
        )
    };
    let secret = |name: &str| object("v1", "Secret", name, Value::Null);
    let certificate =
        object("cert-manager.io/v1", "Certificate", "web", json!({"secretName": "prod-tls"}));
    let misses = "warning missing-reference web";
    assert_faults(vec![
        (vec![mounting("web", "prod-tls"), secret("tls")], misses),
        (vec![mounting("web", "tls"), secret("prod-tls")], misses),
        (vec![mounting("web", "prod-tls"), secret("tls"), secret("prod-tls")], ""),
        (vec![mounting("web", "prod-tls"), secret("tls"), mounting("cart", "tls")], ""),
        (vec![mounting("web", "prod-tls"), secret("tls"), certificate], ""),
        (vec![mounting("web", "prod-tls"), secret("test-tls")], ""),
        (vec![mounting("web", "mtls"), secret("tls")], ""),
    ]);
}

#[test]
fn a_rolling_update_waits_for_a_claim_that_the_old_pod_holds() {
    let web = |spec: Value, claim: Value| {
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        let workload = with_pod(deployment("web", 1), json!({"volumes": volumes}));
        let claim = with(json!({"accessModes": ["ReadWriteOnce"]}), claim);
        vec![
            with(workload, json!({"spec": spec})),
            object("v1", "PersistentVolumeClaim", "data", claim),
        ]
    };
    let pinned =
        || json!({"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "a"}}}});
    let mut shared = web(json!({}), json!({}));
    shared.push(with(shared[0].clone(), json!({"metadata": {"name": "worker"}})));
    let waits = "warning rollout-waits-for-claim web";
    assert_faults(vec![
        (shared, ""),
        (web(json!({}), json!({})), waits),
        (web(json!({"strategy": {"type": "Recreate"}}), json!({})), ""),
        (web(json!({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}), json!({})), ""),
        (web(json!({}), json!({"accessModes": ["ReadWriteMany"]})), ""),
        (web(json!({}), json!({"storageClassName": "local-path"})), ""),
        (web(pinned(), json!({})), ""),
        (web(pinned(), json!({"accessModes": ["ReadWriteOncePod"]})), waits),
    ]);
    let rolling = json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1}}});
    assert_cured(&web(rolling, json!({})), "rollout-waits-for-claim");
}

#[test]
fn several_replicas_with_no_pdb_get_a_note_and_a_pdb_that_selects_only_them() {
    let notes =
        |objects: &[Value]| findings(&offline(objects, "--strict -o json").expect_code(0).json());
    assert_eq!(notes(&[deployment("web", 2)]), ["info budget-missing web"]);

    // The cluster may have a PDB that the files lack, and no pod under two can be evicted.
    assert_eq!(offline(&[deployment("web", 2)], "-o yaml").stdout, "");
    let allowed = offline(&[deployment("web", 2)], "-o json --allow budget-added").json();
    let added = elements(&finding(&allowed, "budget-missing")["remediation"]);
    assert_eq!(notes(&[deployment("web", 2), added[0].clone()]), [""; 0]);

    let mut without_namespace = pdb("web", json!({"minAvailable": 1}));
    without_namespace["metadata"].as_object_mut().unwrap().remove("namespace");
    let report = offline(&[deployment("web", 2), without_namespace], "-o json").json();
    assert_eq!(findings(&report), ["warning budget-selects-nothing web"]);

    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Shop", "name": "main", "controller": true});
    let operated = with(deployment("web", 2), json!({"metadata": {"ownerReferences": [owner]}}));
    assert_eq!(notes(&[operated]), [""; 0]);

    // A PDB that also selected the Job's pods could not be computed, and would block every eviction.
    let job = with(workload("Job", "web", ()), json!({"apiVersion": "batch/v1"}));
    let beside_job = [deployment("web", 2), job];
    assert_eq!(notes(&beside_job), ["info budget-missing web"]);
    assert_eq!(offline(&beside_job, "-o yaml --allow budget-added").stdout, "");
}

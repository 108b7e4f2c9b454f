//! One real cluster.

use std::collections::BTreeSet;

use safeops_lab::{pod_spec, wait_until};

use crate::support::*;

#[allow(dead_code, reason = "other tests use the rest")]
#[path = "../capi/build.rs"]
mod capi;

fn may_read() -> Value {
    json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}])
}

#[test]
fn a_healthy_cluster_passes_for_whoever_may_read_it_and_a_scale_down_does_not() {
    let lab = Lab::start(Options::default());
    let shop = lab.exact_scope("shop");
    let other = lab.exact_scope("other");
    let [a, b] = shop.nodes(["a", "b"]);
    shop.run(shop.daemon_set("logs"));
    shop.run_across(shop.deployment("web", 2), &[&a, &b]);
    shop.run_on(shop.deployment("solo", 1), &a);
    shop.run(shop.pdb("web", json!({"minAvailable": 1})));
    let admin = lab.admin();
    let reader = lab.user();
    let tenant = lab.user();
    reader.grant("", may_read());
    tenant.grant("shop", may_read());

    for (user, flags, nodes) in [(&admin, "", 2), (&reader, "", 2), (&tenant, "-n shop", 0)] {
        let report =
            audit(user.cmd(PLUGIN), &format!("{flags} --strict -o json")).expect_code(0).json();
        assert_eq!(findings(&report), ["info single-replica solo"]);
        assert_eq!((ran(&report), elements(&report["nodes"]).len()), (vec!["drain"], nodes));
        assert_eq!(user.writes().len(), 0);
    }
    let requests = reader.requests();
    for request in &requests {
        assert!(request.is_review() || ["get", "list"].contains(&&*request.verb));
    }
    let lists = requests.iter().filter(|request| request.verb == "list");
    let listed: Vec<_> = lists.map(|request| &request.resource).collect();
    let distinct: BTreeSet<_> = listed.iter().collect();
    assert!(listed.len() > 10 && distinct.len() == listed.len(), "{listed:?}");

    let confined = audit(tenant.cmd(PLUGIN), "-n shop").stdout;
    assert!(confined.contains("you may not list nodes"), "{confined}");
    let blind = audit(tenant.cmd(PLUGIN), "--strict -o json").expect_code(1).json();
    assert!(findings(&blind).iter().all(|line| line.starts_with("unknown")), "{blind:#}");
    assert!(audit(lab.cmd(PLUGIN), "-n shpo").expect_code(2).stderr.contains("no namespace shpo"));

    let laid_over = |user: &safeops_lab::User<'_>, replicas: u32| {
        let cmd = user.cmd(PLUGIN).stdin(shop.deployment("web", replicas).to_string());
        faults(&audit(cmd, "-f - --live -n shop -o json").json())
    };
    for user in [&admin, &tenant] {
        assert_eq!(laid_over(user, 1), ["error budget-never-allows web"]);
    }
    assert_eq!(laid_over(&admin, 0), [""; 0]);
    let uncounted =
        with(shop.deployment("web", 1), json!({"spec": {"replicas": null}})).to_string();
    let report = audit(lab.cmd(PLUGIN).stdin(&uncounted), "-f - --live -n shop --strict -o json");
    assert!(text(&report.expect_code(0).json()["checks"][0]["reason"]).contains("today's pods"));
    let lose = "-f - --live -n shop --lose kubernetes.io/hostname";
    assert!(
        audit(lab.cmd(PLUGIN).stdin(&uncounted), lose).stdout.contains("--lose after the change")
    );
    shop.run(shop.pdb("solo", json!({"minAvailable": 1})));
    other.run(other.pdb("gone", json!({"minAvailable": 1})));
    for user in [&admin, &tenant] {
        assert_eq!(laid_over(user, 2), ["error budget-never-allows solo"]);
    }
    let scaled_up = lab.cmd(PLUGIN).stdin(shop.deployment("solo", 2).to_string());
    audit(scaled_up, "-f - --live -n shop --strict").expect_code(0);

    let after = audit(lab.cmd(PLUGIN), "--apply --yes -o json").expect_code(0).json();
    assert_eq!(faults(&after), ["warning budget-selects-nothing gone"]);
}

fn definition(group: &str, kind: &str, plural: &str) -> Value {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

#[test]
fn one_audit_names_a_fault_of_each_kind() {
    let lab = Lab::start(Options::default());
    let [shop, fleet, _] = ["shop", "fleet", "garden"].map(|name| lab.exact_scope(name));
    let [a, _] = shop.nodes(["a", "b"]);
    let mut web = shop.deployment("web", 1);
    pod_spec(&mut web)["securityContext"] = json!({"runAsUser": 1000});
    shop.run_on(web, &a);
    shop.run(shop.pdb("web", json!({"minAvailable": 1})));

    lab.kubectl_apply(include_str!("../rbac/watchdog.yaml")).expect_code(0);
    lab.kubectl_apply(include_str!("../rbac/watchdog-deployment.yaml")).expect_code(0);

    lab.install(capi::definitions("v1beta1"));
    for cluster in ["staging", "production"] {
        lab.create(capi::cluster("fleet", cluster));
        lab.create(capi::group("fleet", cluster, &format!("{cluster}-workers"), 2).remove(0));
    }
    lab.create(capi::administrator("fleet", "unscoped"));
    fleet.create(capi::autoscaler("fleet", "unscoped", Some("staging-kubeconfig"), &[]));
    for object in capi::role("fleet", "confined") {
        lab.create(object);
    }
    let by_name = ["clusterapi:clusterName=production"];
    fleet.create(capi::autoscaler("fleet", "confined", Some("production-kubeconfig"), &by_name));

    let group = "security.openshift.io";
    lab.install([definition(group, "SecurityContextConstraints", "securitycontextconstraints")]);
    lab.create(json!({
        "apiVersion": format!("{group}/v1"), "kind": "SecurityContextConstraints",
        "metadata": {"name": "restricted-v2"}, "groups": ["system:authenticated"],
        "runAsUser": {"type": "MustRunAsRange"}, "seLinuxContext": {"type": "RunAsAny"},
        "fsGroup": {"type": "RunAsAny"}, "volumes": ["projected", "secret"],
    }));
    let ranges = json!({"openshift.io/sa.scc.uid-range": "1000680000/10000", "openshift.io/sa.scc.mcs": "s0:c26,c15"});
    shop.patch("Namespace", "shop", json!({"metadata": {"annotations": ranges}}));
    wait_until("discovery has the SCCs", || {
        lab.request("GET", "/apis", None).body.to_string().contains(group)
    });

    let reader = lab.user();
    reader.grant("", may_read());
    for user in [lab.admin(), reader] {
        let report = audit(user.cmd(PLUGIN), "-o json").expect_code(1).json();
        assert_eq!(ran(&report), ["drain", "rbac", "capi", "scc"]);
        for expected in [
            "error budget-never-allows web",
            "error permission-missing dependency-watchdog-prober",
            "error foreign-node-groups unscoped",
            "error list-wider-than-grant confined",
            "error scc-refused web",
        ] {
            assert!(
                faults(&report).iter().any(|line| line == expected),
                "{expected}: {:#?}",
                faults(&report)
            );
        }
        let mut messages =
            elements(&report["findings"]).iter().map(|finding| text(&finding["message"]));
        assert!(
            messages.any(|message| message.contains("may not patch deployments")),
            "{report:#}"
        );
        assert_eq!(user.writes().len(), 0);
    }
    let of_shop = audit(lab.cmd(PLUGIN), "-n shop -o json").json();
    assert_eq!(faults(&of_shop), ["error budget-never-allows web", "error scc-refused web"]);
}

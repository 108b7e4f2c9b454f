//! Custom resources that make pods, with or without a template.

use crate::support::*;

fn resource(api_version: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": "Store", "metadata": {"name": "db", "namespace": "shop"}, "spec": spec})
}

#[test]
fn a_pod_setting_outside_any_template_is_unknown() {
    let template = json!({"spec": {"containers": [{"name": "a", "image": "a:1"}]}});
    for (spec, is_unknown) in [
        (json!({"securityContext": {"runAsUser": 1000}}), true),
        (json!({"instances": [{"imageName": "db:1"}]}), true),
        (json!({"values": {"image": {"tag": "1"}}}), true),
        (json!({"template": {"spec": {"volumes": [{"containerDisk": {"image": "vm:1"}}]}}}), true),
        (json!({"template": template, "backup": {"podSecurityContext": {}}}), true),
        (json!({"podTemplate": {"hostNetwork": true}}), true),
        (json!({"template": template, "agent": {"hostPID": true}}), true),
        (json!({"volumes": [{"name": "a", "hostPath": {"path": "/"}}]}), true),
        (json!({"ports": [{"hostPort": 80}]}), true),
        (json!({"hostNetwork": false, "hostPort": 0}), false),
        (json!({"template": template, "image": "db:1"}), false),
        (json!({"host": "shop.example", "image": null}), false),
    ] {
        let objects =
            [deployment("web", json!({}), json!({})), resource("example.com/v1", spec.clone())];
        let expected = if is_unknown { vec!["unknown scc-unchecked"] } else { vec![] };
        assert_eq!(findings(&judge(&objects, "")), expected, "{spec}");
        if is_unknown {
            assert_eq!(findings(&judge(&objects, "store/db")), expected, "{spec}");
        }
        assert_eq!(findings(&judge(&objects, "deploy/web")), [""; 0], "{spec}");
    }
    run(&[resource("kyverno.io/v1", json!({"image": "*"}))], "").expect_code(2);
    run(&[resource("policy/v1beta1", json!({"hostNetwork": true}))], "").expect_code(2);
}

#[test]
fn a_template_without_containers_is_judged_and_fixed() {
    let pod = json!({"securityContext": {"runAsUser": 1000}});
    for (spec, path) in [
        (json!({"sets": [{"podTemplate": {"spec": pod}}]}), "spec.sets[0].podTemplate.spec"),
        (json!({"podSpec": pod}), "spec.podSpec"),
    ] {
        let objects = [namespace(Some("restricted")), resource("example.com/v1", spec)];
        let report = judge(&objects, "");
        assert_eq!(findings(&report), ["error scc-refused"]);
        assert_eq!(
            report["findings"][0]["fields"][0]["path"],
            format!("{path}.securityContext.runAsUser")
        );
        assert_eq!(kinds(&fix(&objects, "")), ["Store"]);
    }
}

#[test]
fn a_pod_spec_inside_another_is_judged() {
    let containers = json!([{"name": "a", "image": "a:1"}]);
    let worker = json!({"containers": containers, "securityContext": {"runAsUser": 1000}});
    let spec = json!({"predictor": {"containers": containers, "workerSpec": worker}});
    let report = judge(&[namespace(None), resource("example.com/v1", spec)], "");
    assert_eq!(elements(&report["workloads"]).len(), 2);
    assert_eq!(findings(&report), ["error scc-refused"]);
}

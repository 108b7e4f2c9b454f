//! What counts as a workload, and what is refused as input.

use crate::support::*;

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web", "namespace": "shop"}, "spec": spec})
}

#[test]
fn a_pod_template_is_found_and_fixed_wherever_it_is() {
    let template = with_fixed_ids("web")["spec"]["template"].clone();
    let held = json!({"template": template});
    let mut hook = object("batch/v1", "Job", held.clone());
    hook["metadata"] =
        json!({"generateName": "migrate-", "annotations": {"helm.sh/hook": "pre-install"}});
    let table = [
        (object("v1", "Pod", template["spec"].clone()), "spec"),
        (object("v1", "ReplicationController", held.clone()), "spec.template.spec"),
        (object("apps/v1", "ReplicaSet", held.clone()), "spec.template.spec"),
        (object("apps.openshift.io/v1", "DeploymentConfig", held.clone()), "spec.template.spec"),
        (hook, "spec.template.spec"),
        (
            object("batch/v1", "CronJob", json!({"jobTemplate": {"spec": held}})),
            "spec.jobTemplate.spec.template.spec",
        ),
        (object("argoproj.io/v1alpha1", "Rollout", held.clone()), "spec.template.spec"),
        (
            object("ray.io/v1", "RayCluster", json!({"groups": [{}, held]})),
            "spec.groups[1].template.spec",
        ),
        (object("example.com/v1", "Runner", json!({"pod": template["spec"]})), "spec.pod"),
        (object("example.com/v1", "Database", template["spec"].clone()), "spec"),
    ];
    for (workload, path) in table {
        let objects = [workload];
        let refusals = &judge(&objects, "")["workloads"][0]["refusals"]["restricted-v2"];
        assert_eq!(
            refusals[0]["field"],
            format!("{path}.securityContext.runAsUser"),
            "{objects:?}"
        );
        assert_eq!(fix(&objects, "").len(), 1);
        fix(&objects, "--fix grant");
    }
}

#[test]
fn what_makes_no_pod_of_its_own_is_left_out() {
    let spec = with_fixed_ids("web")["spec"].clone();
    let mut owned = object("apps/v1", "ReplicaSet", spec.clone());
    owned["metadata"]["ownerReferences"] =
        json!([{"kind": "Deployment", "name": "web", "controller": true}]);
    let mut done = object("batch/v1", "Job", spec.clone());
    done["status"] = json!({"conditions": [{"type": "Complete", "status": "True"}]});
    let policy = object(
        "kyverno.io/v1",
        "Policy",
        json!({"rules": [{"validate": {"pattern": spec["template"]}}]}),
    );
    let report = judge(&[owned.clone(), done, policy, deployment("web", json!({}), json!({}))], "");
    assert_eq!(
        (kinds(elements(&report["workloads"])), &report["ok"]),
        (vec!["Deployment"], &json!(true))
    );
    run(&[owned], "").expect_code(1);
}

#[test]
fn a_custom_resource_whose_pod_does_not_read_is_unknown() {
    let spec =
        json!({"containers": [{"image": "app", "securityContext": {"runAsUser": "${UID}"}}]});
    let report = judge(&[object("example.com/v1", "Runner", spec)], "");
    assert_eq!(findings(&report), ["unknown scc-unchecked"]);
}

#[test]
fn bad_input_names_its_cause() {
    let web = || with_fixed_ids("web");
    let mut bad_range = namespace(None);
    bad_range["metadata"]["annotations"]["openshift.io/sa.scc.uid-range"] = json!("1000680000");
    let table = [
        (vec![web()], "--openshift-version 3.11", "4.8, 4.9, 4.10"),
        (vec![web()], "--uid-range 1000", "START/SIZE"),
        (vec![web()], "--scc any-uid", "did you mean anyuid?"),
        (vec![web()], "web", "TYPE/NAME"),
        (vec![web()], "sts/web", "no workload sts/web"),
        (vec![web()], "--rewrite -o json", "--rewrite"),
        (vec![web(), bad_range], "", "openshift.io/sa.scc.uid-range"),
        (vec![web(), scc("own", json!({"fsGroup": {"type": "MustRun"}}))], "", "fsGroup.type"),
        (vec![web(), scc("own", json!({"priority": "high"}))], "", "priority"),
        (
            vec![deployment("web", json!({"runAsUser": "1000"}), json!({}))],
            "",
            "securityContext.runAsUser",
        ),
        (
            vec![deployment("web", json!({}), json!({"containers": null}))],
            "",
            "spec.template.spec.containers",
        ),
        (vec![namespace(None)], "", "holds no workload"),
    ];
    for (objects, flags, cause) in table {
        let output = run(&objects, flags).expect_code(2);
        assert!(output.stderr.contains(cause) && output.stdout.is_empty(), "{output}");
    }
}

#[test]
fn a_template_whose_operator_supplies_the_image_is_judged() {
    let spec =
        json!({"initContainers": [{"name": "sysctl", "securityContext": {"privileged": true}}]});
    run(&[object("example.com/v1", "Search", json!({"podTemplate": {"spec": spec}}))], "")
        .expect_code(1);
    let usage = json!({"containers": [{"name": "app", "usage": {"cpu": "1m"}}]});
    run(&[object("example.com/v1", "Usage", usage)], "").expect_code(2);
}

#[test]
fn a_job_that_has_no_pod_is_judged_though_its_cron_job_is_corrected() {
    let corrected = deployment("web", json!({}), json!({}))["spec"].clone();
    let cron_job = object("batch/v1", "CronJob", json!({"jobTemplate": {"spec": corrected}}));
    let mut job = object("batch/v1", "Job", with_fixed_ids("web")["spec"].clone());
    job["metadata"]["ownerReferences"] =
        json!([{"kind": "CronJob", "name": "web", "controller": true}]);
    run(&[cron_job.clone(), job.clone()], "").expect_code(1);
    job["status"] = json!({"active": 1});
    run(&[cron_job, job], "").expect_code(0);
}

#[test]
fn of_two_objects_with_one_generate_name_neither_gets_the_others_fix() {
    let jobs = [with_fixed_ids("web"), deployment("web", json!({}), json!({}))].map(|workload| {
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "migrate-"}, "spec": workload["spec"]})
    });
    let finding = &judge(&jobs, "")["findings"][0];
    assert!(text(&finding["hint"]).contains("remove spec.template.spec.securityContext.runAsUser"));
    assert_eq!(finding["remediation"], json!([]));
}

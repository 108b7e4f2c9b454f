//! One rule at a time, on small management clusters.

use safeops_lab::{Value, json};

use crate::build::{self, MAX_SIZE, MIN_SIZE};
use crate::support::*;

#[test]
fn faulty_specs_are_found_and_fixed() {
    for (spec, id) in [
        ("clusterapi:namespace=fleet:clusterName=blue", "malformed-discovery"),
        ("clusterName=blue", "malformed-discovery"),
        ("clusterapi:namespace=fleet,clustername=blue", "misspelt-discovery-key"),
        ("clusterapi:Namespace=fleet,cluster=green", "misspelt-discovery-key"),
        ("clusterapi:namespace=fleet,clusterName=bleu", "no-node-groups"),
        ("clusterapi:namespace=$(UNSET),clusterName=blue", "no-node-groups"),
        ("clusterapi:namespace=fleet,clusterName=", "foreign-node-groups"),
    ] {
        assert_found_and_fixed(&blue(&[spec]), id);
    }
}

#[test]
fn a_key_that_node_groups_carry_is_a_label_and_the_fix_keeps_it() {
    let mut objects = blue(&["clusterapi:cluster=x"]);
    for object in
        objects.iter_mut().filter(|object| object["kind"].as_str().unwrap().starts_with("Machine"))
    {
        object["metadata"]["labels"]["cluster"] = json!("x");
    }
    assert!(!faults(&judge(&objects)).contains(&"misspelt-discovery-key"));
    let args = container(&mut fix(&objects)[0])["args"].clone();
    assert_eq!(args[1], format!("--node-group-auto-discovery={BLUE},cluster=x"));
}

#[test]
fn deletions_follow_the_bounds_and_the_provision_time() {
    let mut objects = blue(&[]);
    add_arg(&mut objects[0], "--max-node-provision-time=5m");
    let report = judge(&objects);
    let message = text(&report, "foreign-node-groups", "message");
    assert!(message.contains("fleet/green loses 3 machines after 5 minutes"), "{message}");
}

#[test]
fn marked_machines_of_another_cluster_come_with_the_command_that_stops_it() {
    let mut objects = blue(&[]);
    for name in ["blue-md-0", "green-md-2"] {
        let machine = objects.iter_mut().find(|object| object["metadata"]["name"] == name).unwrap();
        machine["metadata"]["annotations"] = json!({"cluster.x-k8s.io/delete-machine": "now"});
    }
    let report = judge(&objects);
    assert!(
        text(&report, "foreign-machines-marked", "message").ends_with("fleet/green: green-md-2.")
    );
    let hint = text(&report, "foreign-machines-marked", "hint");
    assert!(hint.contains("kubectl scale deployment ca --replicas=0 -n fleet"), "{hint}");
}

#[test]
fn the_secret_of_the_cluster_that_discovery_names_is_mounted() {
    let objects = two_clusters(Some("green-kubeconfig"), &[BLUE]);
    assert_found_and_fixed(&objects, "wrong-workload-cluster");
    let volumes = &fix(&objects)[0]["spec"]["template"]["spec"]["volumes"];
    assert_eq!(
        *volumes,
        json!([{"name": "workload", "secret": {"secretName": "blue-kubeconfig"}}])
    );
}

#[test]
fn an_in_cluster_autoscaler_for_a_workload_cluster_is_given_its_kubeconfig() {
    let mut objects = two_clusters(None, &[BLUE]);
    objects.push(build::node("elsewhere", "bootstrap"));
    assert_eq!(entry(&judge(&objects))["foreign"], json!(["MachineDeployment/fleet/blue-md"]));
    assert_found_and_fixed(&objects, "wrong-workload-cluster");
}

#[test]
fn swapped_kubeconfigs_are_put_right() {
    let mut objects = two_clusters(None, &[BLUE]);
    objects[0] = build::autoscaler("fleet", "ca", Some("blue-kubeconfig"), &[BLUE]);
    container(&mut objects[0])["args"][2] = json!("--cloud-config=/mnt/workload/value");
    objects.push(build::node("fleet", "green-md-0"));
    assert_found_and_fixed(&objects, "wrong-management-cluster");
}

#[test]
fn a_kubeconfig_is_traced_through_sub_paths_items_and_projections() {
    let item = json!([{"key": "value", "path": "config"}]);
    let projected = json!({"sources": [
        {"secret": {"name": "green-kubeconfig", "items": [{"key": "value", "path": "other"}]}},
        {"secret": {"name": "blue-kubeconfig", "items": item}},
    ]});
    for (mount, volume) in [
        (
            json!({"mountPath": "/mnt/workload/value", "subPath": "config"}),
            json!({"projected": projected}),
        ),
        (
            json!({"mountPath": "/mnt//workload/"}),
            json!({"secret": {"secretName": "blue-user-kubeconfig"}}),
        ),
    ] {
        let mut objects = blue(&[BLUE]);
        let [mount, volume] = [mount, volume].map(|mut part| {
            part["name"] = json!("workload");
            json!([part])
        });
        container(&mut objects[0])["volumeMounts"] = mount;
        objects[0]["spec"]["template"]["spec"]["volumes"] = volume;
        assert_eq!(judge(&objects)["workloadClusters"]["fleet/ca"], "fleet/blue");
    }
}

#[test]
fn an_unidentified_cluster_is_unknown_and_gets_no_grant_until_it_is_named() {
    let mut objects = two_clusters(Some("credentials"), &["clusterapi:clusterName=blue"]);
    objects.remove(1);
    let report = judge(&objects);
    assert_eq!(ids(&report, &["unknown"]), ["workload-cluster-unknown"]);
    assert_eq!(entry(&report)["foreign"], Value::Null);
    assert_eq!(fix(&objects), Vec::<Value>::new());

    let named = run(&objects, &["--workload-cluster", "blue", "-o", "yaml"]).expect_code(1);
    assert_eq!(kinds(&documents(&named.stdout)), ["Deployment", "Role", "RoleBinding"]);
    run(&objects, &["--workload-cluster", "fleet/red"]).expect_code(2);
}

#[test]
fn an_unknown_verdict_does_not_read_as_a_pass() {
    let objects = two_clusters(Some("credentials"), &[BLUE]);
    assert!(run(&objects, &[]).expect_code(0).stdout.starts_with("Unknown:"));
    run(&objects, &["--strict"]).expect_code(1);
    finding(&judge(&two_clusters(Some("credentials"), &[])), "foreign-node-groups");
}

#[test]
fn a_copied_secret_names_a_cluster_only_if_there_is_one_of_that_name() {
    let mut objects = blue(&[BLUE]);
    objects[0]["metadata"]["namespace"] = json!("ops");
    assert_eq!(judge(&objects)["workloadClusters"]["ops/ca"], "fleet/blue");
    objects.push(build::cluster("other", "blue"));
    assert_eq!(judge(&objects)["workloadClusters"]["ops/ca"], Value::Null);
}

#[test]
fn a_grant_follows_the_scope_fix_of_everything_that_shares_the_account() {
    let mut objects = blue(&[BLUE]);
    objects[1] = build::autoscaler(
        "fleet",
        "other",
        Some("green-kubeconfig"),
        &["clusterapi:namespace=fleet"],
    );
    objects[1]["spec"]["template"]["spec"]["serviceAccountName"] = json!("ca");
    let printed = |objects: &[Value]| documents(&run(objects, &["ca", "-o", "yaml"]).stdout);
    assert_eq!(kinds(&printed(&objects)), ["Deployment", "Role", "RoleBinding"]);
    assert_eq!(printed(&objects)[0]["metadata"]["name"], "other");

    objects[1]["spec"]["template"]["spec"]["volumes"][0]["secret"]["secretName"] =
        json!("credentials");
    assert_eq!(printed(&objects), Vec::<Value>::new());
}

#[test]
fn an_invalid_annotation_is_mended_only_behind_the_scope_fix() {
    let mut objects = blue(&[]);
    first(&mut objects, "MachineDeployment")["metadata"]["annotations"][MAX_SIZE] = json!("ten");
    assert_eq!(entry(&judge(&objects))["nodeGroups"], json!([]));
    assert_eq!(kinds(&fix(&objects)), ["Deployment", "MachineDeployment"]);
    assert_found_and_fixed(&objects, "invalid-size-annotation");
}

#[test]
fn variables_come_from_config_maps_and_never_from_secrets() {
    let mut objects = blue(&["clusterapi:namespace=fleet,clusterName=$(CA_CLUSTER)"]);
    container(&mut objects[0])["envFrom"] =
        json!([{"prefix": "CA_", "configMapRef": {"name": "settings"}}]);
    assert_eq!(entry(&judge(&objects))["nodeGroups"], Value::Null);

    let metadata = json!({"name": "settings", "namespace": "fleet"});
    objects.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"CLUSTER": "blue"}}));
    assert_eq!(judge(&objects)["findings"], json!([]));

    container(&mut objects[0])["env"] =
        json!([{"name": "CA_CLUSTER", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]);
    let report = judge(&objects);
    assert_eq!(
        (faults(&report), ids(&report, &["unknown"])),
        (vec![], vec!["autoscaler-unchecked"])
    );
}

#[test]
fn a_script_is_judged_and_its_fix_is_left_to_the_user() {
    let mut objects = blue(&[]);
    objects.remove(1);
    let script = "exec /cluster-autoscaler --cloud-provider=clusterapi --kubeconfig /mnt/workload/value \\\n --clusterapi-cloud-config-authoritative";
    container(&mut objects[0])["command"] = json!(["/bin/sh", "-c"]);
    container(&mut objects[0])["args"] = json!([script]);
    assert!(text(&judge(&objects), "foreign-node-groups", "hint").contains(BLUE));
    assert_eq!(fix(&objects), Vec::<Value>::new());
}

#[test]
fn stateful_sets_and_bare_pods_are_found_and_other_providers_are_not() {
    let mut objects = blue(&[]);
    objects[0]["kind"] = json!("StatefulSet");
    assert_found_and_fixed(&objects, "foreign-node-groups");

    let spec = objects[0]["spec"]["template"]["spec"].clone();
    objects[0] = json!({"apiVersion": "v1", "kind": "Pod", "metadata": objects[0]["metadata"], "spec": spec});
    assert!(text(&judge(&objects), "foreign-node-groups", "hint").contains("delete pod ca"));

    objects[0]["spec"]["containers"][0]["args"][0] = json!("--cloud-provider=aws");
    assert_eq!(*entry(&judge(&objects)), Value::Null);
}

#[test]
fn the_version_decides_which_groups_are_managed() {
    let fixed = json!({MIN_SIZE: "4", MAX_SIZE: "4"});
    let paused = json!({MAX_SIZE: "9", "cluster.x-k8s.io/paused": ""});
    for (annotations, version, managed, fault) in [
        (&fixed, "1.29", 0, Some("node-group-unmanaged")),
        (&fixed, "1.30", 1, None),
        (&paused, "1.35", 1, Some("node-group-paused")),
        (&paused, "1.36", 0, Some("node-group-unmanaged")),
    ] {
        let mut objects = blue(&[BLUE]);
        container(&mut objects[0])["image"] = json!("example.test/autoscaler:latest");
        first(&mut objects, "MachineDeployment")["metadata"]["annotations"] = annotations.clone();
        finding(&judge(&objects), "autoscaler-version-unknown");
        let report = run(&objects, &["--autoscaler-version", version, "-o", "json"]).json();
        assert_eq!(entry(&report)["nodeGroups"].as_array().unwrap().len(), managed, "{version}");
        assert_eq!(faults(&report), fault.as_slice(), "{version}");
    }
}

#[test]
fn a_v1beta2_template_gives_capacity_only_to_releases_that_follow_it() {
    for (version, healthy) in
        [("1.30.5", false), ("1.30.6", true), ("1.33.0", false), ("1.34.0", true)]
    {
        let mut objects = scenario("13").objects;
        container(first(&mut objects, "Deployment"))["image"] =
            json!(format!("cluster-autoscaler:v{version}"));
        assert_eq!(faults(&judge(&objects)).is_empty(), healthy, "{version}");
    }
}

#[test]
fn an_empty_group_whose_template_is_not_in_the_input_is_unknown() {
    let mut objects = blue(&[BLUE]);
    first(&mut objects, "MachineDeployment")["spec"]["replicas"] = json!(0);
    assert_eq!(ids(&judge(&objects), &["error", "warning", "unknown"]), ["autoscaler-unchecked"]);
}

#[test]
fn a_shared_lease_is_split_only_between_autoscalers_with_different_groups() {
    let selecting = |name: &str| format!("{BLUE},cluster.x-k8s.io/deployment-name={name}");
    let mut objects = blue(&[&selecting("blue-md")]);
    objects.extend(build::group("fleet", "blue", "gpu", 1));
    objects.push(build::administrator("fleet", "second"));
    objects.push(build::autoscaler(
        "fleet",
        "second",
        Some("blue-kubeconfig"),
        &[&selecting("gpu")],
    ));
    assert_found_and_fixed(&objects, "autoscaler-lease-shared");

    *objects.last_mut().unwrap() =
        build::autoscaler("fleet", "second", Some("blue-kubeconfig"), &[BLUE]);
    assert_eq!(
        (faults(&judge(&objects)), fix(&objects)),
        (vec!["autoscaler-lease-shared"], vec![])
    );
    add_arg(objects.last_mut().unwrap(), "--leader-elect=false");
    assert_eq!(faults(&judge(&objects)), ["node-group-shared"]);
    objects.last_mut().unwrap()["spec"]["replicas"] = json!(0);
    assert_eq!(faults(&judge(&objects)), ["node-group-unmanaged"]);
}

#[test]
fn a_renamed_lease_needs_its_own_permission() {
    let mut objects = two_clusters(None, &[BLUE]);
    objects[1] = build::node("fleet", "blue-md-0");
    objects.extend(fix(&objects));
    assert_eq!(entry(&judge(&objects))["rbacSufficient"], true);
    add_arg(&mut objects[0], "--leader-elect-resource-name=mine");
    assert!(
        text(&judge(&objects), "autoscaler-permission-missing", "message").contains("\"mine\"")
    );
}

#[test]
fn unscoped_discovery_is_advice_while_there_is_one_cluster() {
    let mut objects = blue(&[]);
    objects.truncate(9);
    let report = judge(&objects);
    assert_eq!((faults(&report), ids(&report, &["info"])), (vec![], vec!["unscoped-discovery"]));
}

#[test]
fn a_name_or_a_namespace_picks_autoscalers() {
    let objects = blue(&[]);
    let report = run(&objects, &["green-ca", "-n", "fleet", "-o", "json"]).json();
    assert_eq!(faults(&report), ["node-group-shared"]);
    assert!(run(&objects, &["nobody"]).expect_code(2).stderr.contains("fleet/green-ca"));
    let elsewhere = run(&objects, &["-n", "other"]).expect_code(0);
    assert_eq!(elsewhere.stdout, "There is no Cluster API autoscaler in namespace other.\n");
}

#[test]
fn no_grant_is_printed_while_an_old_pod_may_linger() {
    let without_rights = |number: &str| {
        let mut objects = scenario(number).objects;
        objects.retain(|object| object["kind"] != "ClusterRoleBinding");
        assert!(kinds(&fix(&objects)).contains(&"RoleBinding"));
        objects
    };
    let mut paused = without_rights("01");
    first(&mut paused, "Deployment")["spec"]["paused"] = json!(true);
    assert_eq!(kinds(&fix(&paused)), ["Deployment"]);

    let mut stalled = scenario("01").objects;
    stalled.extend(fix(&stalled));
    let deployment = stalled.iter_mut().rfind(|object| object["kind"] == "Deployment").unwrap();
    deployment["status"] = json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 1});
    finding(&judge(&stalled), "autoscaler-old-pods");
    stalled.retain(|object| object["kind"] != "ClusterRoleBinding");
    finding(&judge(&stalled), "autoscaler-permission-missing");
    assert_eq!(kinds(&fix(&stalled)), [""; 0]);
}

#[test]
fn list_without_watch_is_a_warning_and_watch_without_list_an_error() {
    for (verb, severity) in [("list", "warning"), ("watch", "error")] {
        let mut objects = blue(&[BLUE]);
        let mut role = build::role("fleet", "ca");
        role[0]["rules"][0]["verbs"] = json!(["get", "update", verb]);
        objects.splice(1..2, role);
        assert_eq!(
            finding(&judge(&objects), "autoscaler-permission-missing")["severity"],
            severity
        );
        assert_found_and_fixed(&objects, "autoscaler-permission-missing");
    }
}

#[test]
fn openshifts_machine_sets_are_its_own_and_scale_from_zero_by_its_annotations() {
    let mut autoscaler = build::autoscaler("fleet", "ca", None, &[]);
    container(&mut autoscaler)["env"] =
        json!([{"name": "CAPI_GROUP", "value": "machine.openshift.io"}]);
    let judge_with = |key: &str| {
        let annotations = json!({
            "machine.openshift.io/cluster-api-autoscaler-node-group-max-size": "4",
            "machine.openshift.io/vCPU": "4", key: "16384",
        });
        let set = json!({
            "apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "spec": {"replicas": 0},
            "metadata": {"name": "a", "namespace": "fleet", "annotations": annotations},
        });
        judge(&[autoscaler.clone(), build::administrator("fleet", "ca"), set])
    };
    assert_eq!(judge_with("machine.openshift.io/memoryMb")["findings"], json!([]));
    assert_eq!(faults(&judge_with("memory")), ["cannot-scale-from-zero"]);
}

#[test]
fn a_binding_to_a_role_that_is_gone_is_named() {
    let mut objects = blue(&[BLUE]);
    first(&mut objects, "ClusterRoleBinding")["roleRef"]["name"] = json!("scaling");
    assert!(
        text(&judge(&objects), "bound-role-missing", "message").contains("ClusterRole scaling")
    );
    assert_eq!(faults(&judge_fixed(&objects)), [""; 0]);
}

#[test]
fn a_grant_that_another_workload_would_gain_is_withheld() {
    let mut objects = blue(&[BLUE]);
    first(&mut objects, "ClusterRoleBinding")["roleRef"]["name"] = json!("scaling");
    let mut web = objects[0].clone();
    web["metadata"]["name"] = json!("web");
    *container(&mut web) = json!({"name": "web", "image": "web:1"});
    objects.push(web);
    assert_eq!(run(&objects, &["-o", "yaml"]).expect_code(1).stdout, "");
    let allowed = run(&objects, &["-o", "yaml", "--allow", "account-shared"]).stdout;
    assert!(allowed.contains("kind: RoleBinding"), "{allowed}");
}

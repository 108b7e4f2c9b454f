//! Against a real API server, with stand-ins for Cluster API's definitions. `upstream` repeats
//! the first two tests with the real ones.

use safeops_lab::{Lab, Options, Value, json, wait_until};

use crate::build;
use crate::support::*;

pub(crate) fn install(lab: &Lab, definitions: Vec<Value>) {
    lab.install([definitions, read(data("stubs.yaml"))].concat());
}

/// Without controllers, which would collect the scenarios' objects for their placeholder owners.
pub(crate) fn management_cluster(definitions: Vec<Value>) -> Lab {
    let lab = Lab::start(Options::api_server_only());
    install(&lab, definitions);
    lab
}

/// The path of an object in the API.
fn api_path(object: &Value) -> String {
    let text = |value: &Value| value.as_str().map(String::from);
    let version = text(&object["apiVersion"]).unwrap();
    let root = if version == "v1" { "api" } else { "apis" };
    let namespace =
        text(&object["metadata"]["namespace"]).map(|name| format!("namespaces/{name}/"));
    let kind = text(&object["kind"]).unwrap().to_lowercase();
    let name = text(&object["metadata"]["name"]).unwrap();
    format!("/{root}/{version}/{}{kind}s/{name}", namespace.unwrap_or_default())
}

/// Creates the objects, runs the test, and deletes them again.
fn with_objects(lab: &Lab, objects: &[Value], test: impl FnOnce()) {
    for object in objects {
        lab.apply(object.clone());
    }
    test();
    for object in objects.iter().filter(|object| object["kind"] != "Namespace") {
        assert!(lab.request("DELETE", &api_path(object), None).is_success(), "{object}");
    }
}

fn report(lab: &Lab) -> Value {
    lab.cmd(PLUGIN).args(["capi-scope", "-o", "json"]).run().json()
}

pub(crate) fn check_scenarios(lab: &Lab, version: &str) {
    for scenario in scenarios()
        .iter()
        .filter(|scenario| scenario.name.contains("v1beta2") == (version == "v1beta2"))
    {
        with_objects(lab, &scenario.objects, || scenario.assert_reported(&report(lab)));
    }
}

/// Asserts that the finding is there, applies the printed fix, and returns the new report.
fn fix_with_kubectl(lab: &Lab, id: &str) -> Value {
    finding(&report(lab), id);
    let printed = lab.cmd(PLUGIN).args(["capi-scope", "-o", "yaml"]).run().expect_code(1);
    lab.kubectl_apply(&printed.stdout).expect_code(0);
    report(lab)
}

/// Finds and fixes the two main failures: foreign node groups, and lists wider than a Role.
pub(crate) fn check_both_reports(lab: &Lab) {
    with_objects(lab, &scenario("01").objects, || {
        let after = fix_with_kubectl(lab, "foreign-node-groups");
        let groups = &after["autoscalers"]["kube-system/cluster-autoscaler"]["nodeGroups"];
        assert_eq!(*groups, json!(["MachineDeployment/default/mgmt-md-0"]));
        // The cluster that it let go of has no autoscaler, until it is given one.
        assert_eq!(faults(&after), ["node-group-unmanaged"]);
        let generated = lab
            .cmd(PLUGIN)
            .args(["capi-scope", "--generate", "blue", "-n", "default"])
            .run()
            .stdout;
        with_objects(lab, &documents(&generated), || {
            assert_eq!(report(lab)["findings"], json!([]))
        });
    });

    with_objects(lab, &scenario("03").objects, || {
        let account = lab.service_account("management", "cluster-autoscaler");
        let kinds = [
            "machinedeployments",
            "machinesets",
            "machines",
            "hcloudmachinetemplates.infrastructure",
        ];
        let kinds = kinds.map(|kind| format!("{kind}.cluster.x-k8s.io")).join(",");
        let lists = |scope: &str| account.kubectl().args(["get", &kinds, scope]).run();
        assert!(lists("--all-namespaces").expect_code(1).stderr.contains("at the cluster scope"));

        let after = fix_with_kubectl(lab, "list-wider-than-grant");
        assert_eq!(after["findings"], json!([]));
        assert_eq!(
            after["autoscalers"]["management/cluster-autoscaler"]["listScope"],
            "management"
        );
        wait_until("the lists to succeed", || lists("--namespace=management").code == 0);
        lists("--all-namespaces").expect_code(1);
    });
}

#[test]
fn the_scenarios_hold_and_both_reports_are_fixed() {
    let lab = management_cluster(build::definitions("v1beta1"));
    check_scenarios(&lab, "v1beta1");
    check_both_reports(&lab);
}

#[test]
fn a_cluster_is_told_what_it_lacks_and_v1beta2_is_read() {
    let lab = Lab::start(Options::api_server_only());
    let verdict = || lab.cmd(PLUGIN).arg("capi-scope").run().expect_code(0).stdout;
    assert!(verdict().starts_with("Cluster API is not installed"));
    with_objects(&lab, &[build::autoscaler("default", "ca", None, &[])], || {
        finding(&report(&lab), "wrong-management-cluster");
    });
    install(&lab, build::definitions("v1beta2"));
    assert_eq!(verdict(), "There is no Cluster API autoscaler in this cluster.\n");
    check_scenarios(&lab, "v1beta2");
}

#[test]
fn requests_do_not_grow_with_the_clusters_and_a_refusal_is_unknown() {
    let lab = management_cluster(build::definitions("v1beta1"));
    let add = |name: &str, machines| {
        for object in build::tenant("default", name, machines) {
            lab.create(object);
        }
    };
    let requests = || {
        let user = lab.admin();
        user.cmd(PLUGIN).args(["capi-scope", "--strict"]).run().expect_code(0);
        assert!(
            user.writes().is_empty()
                && user.requests().iter().all(|request| request.resource != "secrets")
        );
        user.requests().len()
    };
    add("first", 1);
    let few = requests();
    // More machines than one page of a list would hold.
    for number in 0..26 {
        add(&format!("c{number}"), 20);
    }
    assert_eq!(requests(), few);

    let planned =
        build::autoscaler("default", "planned", Some("first-kubeconfig"), &[]).to_string();
    let before_installing = lab
        .cmd(PLUGIN)
        .args(["capi-scope", "-f", "-", "--live", "-o", "json"])
        .stdin(planned)
        .run();
    assert_eq!(
        before_installing.json()["autoscalers"]["default/planned"]["foreign"]
            .as_array()
            .unwrap()
            .len(),
        26
    );

    let tenant = lab.user();
    assert!(tenant.cmd(PLUGIN).arg("capi-scope").run().stdout.starts_with("Unknown:"));
    tenant.grant("default", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]));
    let partial = tenant
        .cmd(PLUGIN)
        .args(["capi-scope", "first-ca", "-n", "default", "-o", "json"])
        .run()
        .json();
    assert_eq!(
        partial["autoscalers"]["default/first-ca"]["nodeGroups"],
        json!(["MachineDeployment/default/first-md"])
    );
    assert_eq!(
        (faults(&partial), ids(&partial, &["unknown"])),
        (vec![], vec!["autoscaler-unchecked"; 2])
    );
}

#[test]
fn apply_grants_only_once_the_unscoped_pod_is_gone() {
    let lab = Lab::shared();
    install(lab, build::definitions("v1beta1"));
    let scope = lab.scope("capi");
    let namespace = scope.namespace();
    let [node] = scope.nodes(["a"]);
    for cluster in ["blue", "green"] {
        lab.create(build::group(namespace, cluster, cluster, 2).remove(0));
    }
    scope.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "ca"}}));
    let mut autoscaler = build::autoscaler(
        namespace,
        "ca",
        Some("blue-kubeconfig"),
        &[&format!("clusterapi:namespace={namespace}")],
    );
    autoscaler["spec"]["template"]["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    autoscaler["spec"]["template"]["spec"]["nodeName"] = json!(node);
    safeops_lab::annotate_pods(&mut autoscaler, safeops_lab::STOP_DELAY, "2s");
    scope.run(autoscaler);
    let old = safeops_lab::name_of(&scope.pods("ca")[0]).to_owned();

    let applying =
        lab.cmd(PLUGIN).args(["capi-scope", "-n", namespace, "--apply", "--yes"]).spawn();
    wait_until("the grant", || !scope.list("RoleBinding").is_empty());
    assert_eq!(scope.try_get("Pod", &old), None, "the grant armed the unscoped pod");
    applying.wait().expect_code(0);
}

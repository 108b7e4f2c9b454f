//! A real API server with the SCC resource installed. Nothing on it enforces SCCs.

use crate::support::*;

const RBAC: &str = "rbac.authorization.k8s.io";

fn definition(group: &str, kind: &str, plural: &str, scope: &str) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}

/// Each SCC gets its ClusterRole, and everyone may use `restricted-v2`.
pub(crate) fn openshift(definition: Value, sccs: Vec<Value>) -> Lab {
    let lab = Lab::start(Options::api_server_only());
    lab.install([definition]);
    for scc in sccs {
        let name = lab.create(scc)["metadata"]["name"].clone();
        lab.create(json!({
            "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole",
            "metadata": {"name": format!("system:openshift:scc:{}", text(&name))},
            "rules": [{"apiGroups": ["security.openshift.io"], "resources": ["securitycontextconstraints"], "resourceNames": [name], "verbs": ["use"]}],
        }));
    }
    let mut everyone = binding("everyone", "restricted-v2");
    everyone["kind"] = json!("ClusterRoleBinding");
    everyone["metadata"] = json!({"name": "everyone"});
    everyone["subjects"] =
        json!([{"apiGroup": RBAC, "kind": "Group", "name": "system:authenticated"}]);
    lab.create(everyone);
    lab.create(namespace(None));
    lab
}

fn small_openshift() -> Lab {
    let sccs = vec![
        scc(
            "restricted-v2",
            json!({"allowPrivilegeEscalation": false, "seccompProfiles": ["runtime/default"]}),
        ),
        scc(
            "anyuid",
            json!({"priority": 10, "runAsUser": {"type": "RunAsAny"}, "fsGroup": {"type": "RunAsAny"}}),
        ),
    ];
    let definition = definition(
        "security.openshift.io",
        "SecurityContextConstraints",
        "securitycontextconstraints",
        "Cluster",
    );
    openshift(definition, sccs)
}

fn scc_fit(user: &User, flags: &str) -> Output {
    user.cmd(PLUGIN).arg("scc-fit").args(flags.split_whitespace()).run()
}

/// Applies an edit, a default SCC's grant and a new SCC, and sees the check pass.
pub(crate) fn check_fixes(lab: &Lab) {
    let workloads = [
        with_fixed_ids("keda"),
        deployment("legacy", json!({"runAsUser": 0}), json!({})),
        deployment("router", json!({"capabilities": {"add": ["NET_ADMIN"]}}), json!({})),
    ];
    for workload in workloads {
        lab.create(workload);
    }
    let admin = lab.admin();
    let report = scc_fit(&admin, "-n shop -o json").expect_code(1).json();
    assert_eq!(findings(&report), ["error scc-refused"; 3]);
    assert_eq!(scc_fit(&admin, "-A -o json").json()["workloads"], report["workloads"]);
    assert_eq!(admin.writes().len(), 0);

    scc_fit(&admin, "deploy/legacy -n shop --apply --yes").expect_code(0);
    lab.kubectl_apply(&scc_fit(&admin, "-n shop -o yaml").expect_code(1).stdout);
    let report = scc_fit(&admin, "-n shop -o json --strict").expect_code(0).json();
    let winners: Vec<&str> =
        elements(&report["workloads"]).iter().map(|entry| text(&entry["admittedBy"])).collect();
    assert_eq!(winners[..2], ["restricted-v2", "anyuid"]);
    assert!(winners[2].starts_with("safeops-router-"), "{winners:?}");
    let keda = &lab.get("Deployment", "shop", "keda")["spec"]["template"]["spec"];
    assert_eq!(keda["securityContext"], json!({"runAsNonRoot": true}));

    // The server's own authorizer agrees that the grant reaches that account alone.
    let may_use = |account: &str, scc: &str| {
        let group = "security.openshift.io";
        let attributes = json!({"verb": "use", "group": group, "resource": "securitycontextconstraints", "name": scc, "namespace": "shop"});
        let spec = json!({"user": format!("system:serviceaccount:shop:{account}"), "resourceAttributes": attributes});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
        lab.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", Some(&review))
            .body["status"]["allowed"]
            == true
    };
    wait_until("the grants hold", || may_use("legacy", "anyuid") && may_use("router", winners[2]));
    assert!(!may_use("keda", "anyuid") && !may_use("legacy", winners[2]));
}

#[test]
fn each_kind_of_fix_makes_the_check_pass() {
    check_fixes(&small_openshift());
}

#[test]
fn a_user_who_cannot_read_sccs_is_told_what_was_assumed() {
    let lab = small_openshift();
    for object in [
        with_fixed_ids("keda"),
        deployment("legacy", json!({"runAsUser": 0}), json!({})),
        binding("legacy", "anyuid"),
    ] {
        lab.create(object);
    }
    // The account may have other workloads, which this user cannot see.
    lab.create(deployment("agent", json!({"runAsUser": 0}), json!({})));
    let reader = lab.user();
    reader.grant("shop", json!([{"apiGroups": ["apps"], "resources": ["*"], "verbs": ["get"]}]));
    let report = scc_fit(&reader, "deployment/agent -n shop -o json").json();
    let refusal = elements(&report["findings"])
        .iter()
        .find(|finding| finding["id"] == "scc-refused")
        .unwrap();
    assert!(text(&refusal["hint"]).contains("that you may not list"), "{refusal:#}");
    assert_eq!(refusal["remediation"], json!([]));

    let user = lab.user();
    assert!(
        scc_fit(&user, "-n shop").expect_code(2).stderr.contains("you may not list deployments")
    );
    user.grant("shop", json!([
        {"apiGroups": ["", "apps", "batch"], "resources": ["*"], "verbs": ["get", "list"]},
        {"apiGroups": ["authorization.k8s.io"], "resources": ["localsubjectaccessreviews"], "verbs": ["create"]},
    ]));

    let report = scc_fit(&user, "deployment/legacy -n shop -o json").expect_code(0).json();
    assert_eq!(report["workloads"][0]["admittedBy"], "anyuid");
    assert_eq!(findings(&report), ["unknown scc-unchecked"]);
    assert!(
        text(&report["findings"][0]["message"]).contains("may not list securitycontextconstraints")
    );

    let output = scc_fit(&user, "deployment/keda -n shop --strict").expect_code(1);
    assert!(output.stdout.contains("OpenShift may refuse the workload"), "{output}");
    assert!(output.stdout.contains("runAsUser is 1000"), "{output}");
}

#[test]
fn targets_files_and_custom_resources() {
    let lab = small_openshift();
    lab.install([definition("example.com", "Runner", "runners", "Namespaced")]);
    let template = with_fixed_ids("ci")["spec"]["template"].clone();
    let metadata = json!({"name": "ci", "namespace": "shop"});
    lab.create(json!({"apiVersion": "example.com/v1", "kind": "Runner", "metadata": metadata, "spec": {"pod": template}}));
    let admin = lab.admin();
    assert!(scc_fit(&admin, "-n shop").expect_code(0).stdout.contains("No workload"));
    scc_fit(&admin, "runners.example.com/ci -n shop").expect_code(1);
    scc_fit(&admin, "runner/ci -n shop --apply --yes").expect_code(0);
    for (flags, cause) in [
        ("deploy/gone -n shop", "there is no deploy/gone in namespace shop"),
        ("widget/ci -n shop", "no resource of the type"),
        ("-n shpo", "there is no namespace shpo"),
    ] {
        assert!(scc_fit(&admin, flags).expect_code(2).stderr.contains(cause), "{flags}");
    }

    lab.create(binding("ci", "anyuid"));
    let file = lab.file("ci.json", &with_fixed_ids("ci").to_string());
    scc_fit(&admin, &format!("-f {}", file.display())).expect_code(1);
    scc_fit(&admin, &format!("-f {} --live", file.display())).expect_code(0);
}

#[test]
fn a_cluster_without_sccs_says_so_and_judges_pod_security() {
    let scope = Lab::shared().scope("plain");
    let [node] = scope.nodes(["a"]);
    let mut web = scope.deployment("web", 2);
    pod_spec(&mut web)["securityContext"] = json!({"runAsUser": 1000});
    scope.run_on(web, &node);
    let admin = scope.lab().admin();
    let in_scope = format!("-n {}", scope.namespace());

    let report = scc_fit(&admin, &format!("{in_scope} -o json")).expect_code(0).json();
    assert_eq!(findings(&report), ["info no-sccs"]);
    assert_eq!(
        elements(&report["workloads"]).len(),
        1,
        "its ReplicaSet and pods are not judged again"
    );
    let moving = scc_fit(&admin, &format!("{in_scope} -o json --openshift-version 4.18"))
        .expect_code(1)
        .json();
    assert_eq!(findings(&moving), ["error scc-refused"]);

    let labels =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    scope.lab().patch("Namespace", "", scope.namespace(), labels);
    let old = name_of(&scope.pods("web")[0]).to_owned();
    let report = scc_fit(&admin, &format!("pod/{old} {in_scope} -o json")).expect_code(1).json();
    assert!(text(&report["findings"][0]["hint"]).contains("A Pod cannot be edited"), "{report:#}");
    assert_eq!(report["findings"][0]["remediation"], json!([]));

    scc_fit(&admin, &format!("{in_scope} --apply --yes")).expect_code(0);
    wait_until("the server admits the hardened pods", || {
        scope.pods("web").iter().any(|pod| pod["spec"]["securityContext"]["runAsNonRoot"] == true)
    });
}

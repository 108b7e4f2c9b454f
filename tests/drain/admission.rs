//! What only a dry run can show.

use crate::support::*;

/// Has admission deny each new pod of the scope for which the CEL expression is false.
fn require_of_new_pods(scope: &Scope, expression: &str) {
    let group = "admissionregistration.k8s.io/v1";
    let name = scope.namespace();
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]});
    let binding = json!({"policyName": name, "validationActions": ["Deny"],
        "matchResources": {"namespaceSelector": {"matchLabels": {SCOPE_LABEL: name}}}});
    for (kind, spec) in
        [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
    {
        scope.create(
            json!({"apiVersion": group, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        );
    }
}

#[test]
fn the_dry_run_is_made_as_the_controller_where_the_caller_may_impersonate_it() {
    // ValidatingAdmissionPolicy is on by default from 1.30.
    if Lab::shared().minor_version() < 30 {
        return;
    }
    let (scope, node_a, node_b) = two_nodes("creator");
    scope.run_across(scope.deployment("web", 2), &[&node_a, &node_b]);
    require_of_new_pods(&scope, "!request.userInfo.username.endsWith(':replicaset-controller')");
    wait_until("admission hears of it", || check(&scope, &node_a)["ok"] == false);
    assert_eq!(findings(&check(&scope, &node_a)), ["error admission-refused"]);

    // With --as the request is someone else's already, whatever that user may do.
    assert_eq!(
        findings(&check(&scope, &format!("{node_a} --as=ann --as-group=system:masters"))),
        [""; 0]
    );
}

#[test]
fn a_statefulsets_replacement_is_seen_as_admission_leaves_it() {
    let (scope, node_a, node_b) = two_nodes("mutated");
    let mut db = scope.stateful_set("db", 2);
    pod_spec(&mut db)["containers"][0]["resources"] = json!({});
    scope.run_across(db, &[&node_a, &node_b]);
    let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "900"}}]});
    scope.create(scope.object("v1", "LimitRange", "defaults", limits));
    // This caller cannot read the LimitRange, so only the dry run can tell.
    let user = scope.lab().user();
    let resources = ["nodes", "pods", "pods/eviction", "statefulsets"];
    user.grant("", json!([{"apiGroups": ["", "apps"], "resources": resources, "verbs": ["*"]}]));

    wait_until("the replacement has no room", || {
        let report = drain_as(&user, &format!("{node_a} --dry-run -o json")).run().json();
        findings(&report).iter().any(|finding| finding.ends_with(" no-room"))
    });
}

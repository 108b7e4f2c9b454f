//! Live checks, by callers with more and fewer rights.

use safeops_lab::{Lab, Scope, User, Value, json, wait_until};

use crate::support::*;

/// An account that may list pods in its namespace, and has a binding for nodes that confers nothing.
struct Case {
    scope: Scope<'static>,
    account: User<'static>,
    line: String,
}

impl Case {
    fn new(name: &str) -> Self {
        let lab = Lab::shared();
        let scope = lab.scope(name);
        let namespace = scope.namespace();
        lab.create(account(namespace, "app"));
        let account = lab.service_account(namespace, "app");
        account.grant(namespace, json!([rule("list", "", "pods nodes")]));
        let own = lab
            .file("profile.yaml", &profile(&[("list delete", "", "pods"), ("list", "", "nodes")]));
        let line = format!("{} -n {namespace} -o json", own.display());
        Self { scope, account, line }
    }

    fn check(&self, caller: &User, code: i32) -> Value {
        let line = format!("{} --serviceaccount {}:app", self.line, self.scope.namespace());
        live(caller, &line).run().expect_code(code).json()
    }
}

/// For `list nodes`, `delete pods` and `list pods`.
fn answers(report: &Value) -> Vec<Option<bool>> {
    report["permissions"].as_array().unwrap().iter().map(|own| own["allowed"].as_bool()).collect()
}

const TRUTH: [Option<bool>; 3] = [Some(false), Some(false), Some(true)];

#[test]
fn a_cluster_admin_is_told_everything() {
    let case = Case::new("cluster-admin");
    let report = case.check(&Lab::shared().admin(), 1);
    assert_eq!(answers(&report), TRUTH);
    assert_eq!(findings(&report), ["error permission-missing"]);
    assert!(
        report["findings"][0]["message"]
            .as_str()
            .unwrap()
            .contains("gives list on pods, but not delete")
    );
}

#[test]
fn a_namespace_admin_gets_every_answer_by_impersonation() {
    let case = Case::new("namespace-admin");
    let lab = Lab::shared();
    let caller = lab.user();
    let namespace = case.scope.namespace();
    let mut admin = binding(namespace, &role("", "admin", &[]), "caller");
    admin["subjects"][0]["name"] = json!(caller.name);
    lab.create(admin);
    let impersonate =
        json!({"namespace": namespace, "verb": "impersonate", "resource": "serviceaccounts"});
    wait_until("the caller is an admin", || caller.may(impersonate.clone()));
    let report = case.check(&caller, 1);
    assert_eq!(answers(&report), TRUTH);
    assert!(
        finding(&report, "rbac-detail-unknown")["message"]
            .as_str()
            .unwrap()
            .contains("you may not list")
    );
}

#[test]
fn local_reviews_leave_the_cluster_scope_unknown() {
    let case = Case::new("local");
    let caller = Lab::shared().user();
    caller.grant(
        case.scope.namespace(),
        json!([rule("create", "authorization.k8s.io", "localsubjectaccessreviews")]),
    );
    let report = case.check(&caller, 1);
    assert_eq!(answers(&report), [None, Some(false), Some(true)]);
    assert_eq!(finding(&report, "permission-unknown")["severity"], "unknown");
}

#[test]
fn a_reader_of_roles_gets_the_answers_from_them() {
    let case = Case::new("reader");
    let caller = Lab::shared().user();
    let kinds = "roles rolebindings clusterroles clusterrolebindings";
    caller.grant("", json!([rule("list", "rbac.authorization.k8s.io", kinds)]));
    let report = case.check(&caller, 1);
    assert_eq!(answers(&report), TRUTH);
    finding(&report, "answered-from-roles");
}

#[test]
fn a_user_with_no_rights_can_check_only_itself() {
    let case = Case::new("nobody");
    let report = case.check(&Lab::shared().user(), 0);
    assert_eq!(answers(&report), [None; 3]);
    assert!(findings(&report).iter().all(|finding| finding.starts_with("unknown ")));
    assert!(report["findings"][0]["message"].as_str().unwrap().contains("subjectaccessreviews"));
    assert_eq!(answers(&live(&case.account, &case.line).run().expect_code(1).json()), TRUTH);
}

#[test]
fn what_does_not_exist_is_reported() {
    let lab = Lab::shared();
    let own = lab.file("profile.yaml", &profile(&[("get", "extensions", "deployments")]));
    let line = format!("{} --serviceaccount default:ghost -n nowhere -o json", own.display());
    let report = live(&lab.admin(), &line).run().expect_code(1).json();
    let expected = ["subject-not-found", "resource-not-served", "grant-namespace-not-found"];
    assert_eq!(findings(&report)[1..], expected.map(|id| format!("warning {id}")));
}

#[test]
fn files_laid_over_the_cluster_can_give_and_take() {
    let case = Case::new("overlay");
    let lab = Lab::shared();
    let namespace = case.scope.namespace();
    let name = case.scope.list("Role")[0]["metadata"]["name"].clone();
    let changed = role(namespace, name.as_str().unwrap(), &[rule("delete", "", "pods")]);
    let line = format!("{} --serviceaccount {namespace}:app --live -f -", case.line);
    let report = live(&lab.admin(), &line).stdin(manifest(&[&changed])).run().expect_code(1).json();
    assert_eq!(answers(&report), [Some(false), Some(true), Some(false)]);
}

#[test]
fn one_review_answers_for_all_namespaces_where_the_grant_is_cluster_wide() {
    let lab = Lab::shared();
    let label = lab.unique("fleet");
    let subject = lab.user();
    let admin = lab.admin();
    for index in 0..30 {
        let metadata = json!({"name": format!("{label}-{index}"), "labels": {"fleet": label}});
        lab.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }
    subject.grant("", json!([rule("get list", "", "pods")]));
    let own = lab.file("profile.yaml", &profile(&[("get list", "", "pods")]));
    let line = format!(
        "{} --subject {} --namespace-selector fleet={label} -o json",
        own.display(),
        subject.name
    );
    let report = live(&admin, &line).run().expect_code(0).json();
    assert_eq!(answered(&report, Some(true)).len(), 60);
    assert_eq!(
        admin
            .requests()
            .iter()
            .filter(|request| request.resource == "subjectaccessreviews")
            .count(),
        2
    );
}

#[test]
fn a_caller_that_cannot_see_who_shares_the_account_gets_no_dangerous_grant_unasked() {
    let lab = Lab::shared();
    let case = Case::new("unseen-workloads");
    let namespace = case.scope.namespace();
    let grant = |caller: &User, resource: &str, flags: &str| {
        let needs = lab.file("profile.yaml", &profile(&[("list", "", resource)]));
        let line = format!("--serviceaccount {namespace}:app -n {namespace} -o json {flags}");
        granted(&live(caller, &line).arg(needs).run().expect_code(1).json())
    };
    let secrets = [format!("list secrets in {namespace}")];
    assert_eq!(grant(&case.account, "secrets", ""), [""; 0]);
    assert_eq!(grant(&case.account, "secrets", "--allow account-shared"), secrets);
    assert_eq!(grant(&case.account, "services", ""), [format!("list services in {namespace}")]);
    assert_eq!(grant(&lab.admin(), "secrets", ""), secrets);
}

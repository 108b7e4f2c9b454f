//! Where a slip explains a denial, the fix repairs the slip, and not just the one request.

use safeops_lab::{Lab, Value, json, wait_until};

use crate::support::*;

/// A component's roles with a slip in them, and what it does.
struct Slip {
    /// Takes the component's namespace, which is also its account's name, and another namespace.
    objects: fn(&str, &str) -> Vec<Value>,
    /// Arguments of kubectl, in which AWAY is the other namespace. The log shows the first refused.
    requests: &'static [&'static str],
    /// What its log has before the server's message.
    lead: &'static str,
}

const CREATE_ACCOUNT: &str = "create serviceaccount made -n AWAY --dry-run=server";
const CREATE_MAP: &str = "create configmap made --dry-run=server";
const WATCH_SERVICES: &str = "get --raw /api/v1/services?watch=1&timeoutSeconds=1";

fn bound(namespace: &str, role: Value, account: &str) -> Vec<Value> {
    vec![binding(namespace, &role, &format!("{account}:{account}")), role]
}

fn local_rules() -> [Value; 2] {
    [rule("list watch", "", "pods services"), rule("create", "", "configmaps")]
}

const SLIPS: [Slip; 6] = [
    // A rule under the wrong API group.
    Slip {
        objects: |home, _| {
            bound(
                "",
                role("", home, &[rule("list create", "apps", "serviceaccounts services")]),
                home,
            )
        },
        requests: &["get serviceaccounts -A", CREATE_ACCOUNT, "get services -A"],
        lead: "",
    },
    // A binding to a ClusterRole that has become a Role.
    Slip {
        objects: |home, _| {
            let binding = binding("", &role("", home, &[]), &format!("{home}:{home}"));
            vec![binding, role(home, home, &local_rules())]
        },
        requests: &["get pods", "get services", CREATE_MAP],
        lead: "",
    },
    // A binding to the account's name in the wrong namespace.
    Slip {
        objects: |home, away| {
            let role = role(home, home, &local_rules());
            vec![binding(home, &role, &format!("{away}:{home}")), role]
        },
        requests: &["get pods", "get services", CREATE_MAP],
        lead: "",
    },
    // A controller that lists cluster-wide, with a role in one namespace.
    Slip {
        objects: |home, _| bound(home, role(home, home, &local_rules()), home),
        requests: &["get pods -A", "get services -A", WATCH_SERVICES],
        lead: "",
    },
    // A cluster-wide controller that is first refused in one namespace.
    Slip {
        objects: |home, _| bound("", role("", home, &[rule("list", "", "pods")]), home),
        requests: &["get jobs -n AWAY", "get jobs -n default"],
        lead: "",
    },
    // An informer that is not client-go's.
    Slip {
        objects: |_, _| Vec::new(),
        requests: &["get services -A", WATCH_SERVICES],
        lead: "ERROR [io.fabric8.Reflector] listSyncAndWatch failed for v1/services. Message: ",
    },
];

#[test]
fn after_each_fix_the_components_next_requests_pass() {
    let lab = Lab::shared();
    let admin = lab.admin();
    let away = lab.scope("away");
    for (number, slip) in SLIPS.iter().enumerate() {
        let scope = lab.scope("slip");
        let home = scope.namespace();
        let component = lab.service_account(home, home);
        for object in (slip.objects)(home, away.namespace()) {
            lab.create(object);
        }
        let request = |line: &str| {
            let line = line.replace("AWAY", away.namespace());
            component.kubectl().args(["-n", home]).args(line.split(' ')).run()
        };
        let refusals: Vec<_> = slip.requests.iter().map(|line| request(line).stderr).collect();
        assert!(
            refusals.iter().all(|refusal| refusal.contains("forbidden")),
            "{number}: {refusals:?}"
        );

        let log = lab.file("log", &format!("{}{}", slip.lead, refusals[0]));
        live(&admin, "--apply --yes --from-log").arg(log).run().expect_code(0);
        for line in slip.requests {
            wait_until(&format!("slip {number}: {line} passes"), || request(line).code == 0);
        }
        assert!(request("get secrets").stderr.contains("forbidden"), "{number}");
    }
}

fn judge(objects: &[Value], user: &str, request: &str, flags: &str) -> Value {
    let log = format!("User \"{user}\" cannot {request}");
    let files =
        [("log", log.as_str()), ("in.yaml", &manifest(&objects.iter().collect::<Vec<_>>()))];
    offline(&format!("--from-log log -f in.yaml -o json {flags}"), &files).json()
}

const APP: &str = "system:serviceaccount:app:app";

#[test]
fn what_only_looks_like_a_slip_widens_nothing() {
    let cluster_role = |rule: Value| bound("", role("", "app", &[rule]), "app");
    let in_shop = |verb: &str, resource: &str| {
        format!("{verb} resource \"{resource}\" in API group \"\" in the namespace \"shop\"")
    };
    let reader = || cluster_role(rule("list", "", "pods"));
    let confined = [reader(), bound("depot", role("depot", "app", &local_rules()), "app")].concat();
    for (objects, request, flags, expected) in [
        // Another API group has pods too.
        (
            bound(
                "shop",
                role("shop", "app", &[rule("list delete", "metrics.k8s.io", "pods")]),
                "app",
            ),
            in_shop("list", "pods"),
            "",
            "list pods in shop",
        ),
        (reader(), in_shop("create", "configmaps"), "", "create configmaps in shop"),
        (reader(), in_shop("list", "secrets"), "", "list secrets in shop"),
        (reader(), in_shop("list", "services"), "-n shop", "list services in shop"),
        (confined, in_shop("list", "services"), "", "list services in shop"),
    ] {
        assert_eq!(granted(&judge(&objects, APP, &request, flags)), [expected]);
    }
}

#[test]
fn a_role_is_bound_only_if_it_is_surely_the_one_and_is_not_dangerous() {
    let request = r#"list resource "pods" in API group "" at the cluster scope"#;
    let roles_bound = |written: &str, name: &str, resources: &str, flags: &str| {
        let objects = [
            binding("", &role("", written, &[]), "app:app"),
            role("", name, &[rule("list", "", resources)]),
        ];
        let report = judge(&objects, APP, request, flags);
        let fixes =
            finding(&report, "permission-missing")["remediation"].as_array().unwrap().clone();
        fixes.iter().any(|object| object["roleRef"]["name"] == json!(name))
    };
    assert!(roles_bound("manager-role", "shop-manager-role", "pods", ""));
    assert!(!roles_bound("app-ro", "app-rw", "pods", ""));
    assert!(!roles_bound("manager-role", "shop-manager-role", "pods secrets", ""));
    assert!(roles_bound(
        "manager-role",
        "shop-manager-role",
        "pods secrets",
        "--allow dangerous-grant"
    ));
}

#[test]
fn kubernetes_own_identities_get_their_fault_named_and_no_grant() {
    let create_pods = r#"create resource "pods" in API group "" in the namespace "shop""#;
    let list_nodes = r#"list resource "nodes" in API group "" at the cluster scope"#;
    let emptied = role("", "system:kube-scheduler", &[]);
    for (user, request, cure) in [
        ("system:kube-controller-manager", create_pods, "--use-service-account-credentials"),
        ("system:kube-scheduler", create_pods, "no other program uses its kubeconfig"),
        ("system:kube-scheduler", list_nodes, "restores its default roles"),
        ("system:serviceaccount:kube-system:job-controller", list_nodes, "same feature gates"),
        ("system:serviceaccount:kube-system:token-cleaner", create_pods, "same feature gates"),
    ] {
        let report = judge(std::slice::from_ref(&emptied), user, request, "");
        let hint = finding(&report, "control-plane-misconfigured")["hint"].as_str().unwrap();
        assert!(hint.contains(cure) && granted(&report).is_empty(), "{report:#}");
    }
}

#[test]
fn an_add_on_in_kube_system_is_none_of_kubernetes_own_identities() {
    let list_nodes = r#"list resource "nodes" in API group "" at the cluster scope"#;
    let add_on = "system:serviceaccount:kube-system:ebs-csi-controller";
    assert_eq!(granted(&judge(&[account("app", "app")], add_on, list_nodes, "")), ["list nodes"]);
}

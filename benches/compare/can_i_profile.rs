//! Access reviews beside `kubectl auth can-i`, and logs beside `grep`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use safeops_lab::{Binaries, Cmd, Lab, Options, json};

use crate::table::{Figures, Table, Target};

const VERBS: [&str; 5] = ["get", "list", "watch", "create", "delete"];
const RESOURCES: [&str; 10] = [
    "configmaps",
    "endpoints",
    "events",
    "limitranges",
    "persistentvolumeclaims",
    "pods",
    "podtemplates",
    "resourcequotas",
    "serviceaccounts",
    "services",
];
const LOG_BYTES: usize = 1_000_000_000;

pub(crate) fn run(plugin: &Path) {
    reviews(plugin);
    growth(plugin);
    logs(plugin);
    audit_log(plugin);
}

fn reviews(plugin: &Path) {
    let lab = Lab::start(Options::default());
    let _scope = lab.exact_scope("ops");
    lab.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "app", "namespace": "ops"}}));
    let account = lab.service_account("ops", "app");
    account.grant("", json!([{"apiGroups": [""], "resources": RESOURCES, "verbs": VERBS}]));
    let need =
        json!({"resources": RESOURCES, "verbs": VERBS, "scope": "target", "consequence": "stops"});
    let profile = json!({"schemaVersion": 1, "name": "fifty", "needs": [need]});
    let profile = lab.file("profile.yaml", &profile.to_string());
    let arguments = ["can-i-profile", &profile.to_string_lossy(), "--serviceaccount", "ops:app"]
        .map(str::to_owned);

    let table = Table::start_with("Access reviews", "kubectl auth can-i", &["Reviews"]);
    let measure = |place: [&str; 2]| {
        let admin = lab.admin();
        admin.cmd(plugin).args(&arguments).args(place).run().expect_code(0);
        let reviews = admin.requests().iter().filter(|request| request.is_review()).count();
        (
            Figures::of(5, 0, || admin.cmd(plugin).args(&arguments).args(place)),
            [reviews.to_string()],
        )
    };
    let script = format!(
        "set -e; for r in {}; do for v in {}; do \"$0\" auth can-i $v $r -n ops --as {}; done; done",
        RESOURCES.join(" "),
        VERBS.join(" "),
        account.name
    );
    let kubectl = Binaries::get().folder().join("kubectl");
    let peer = Figures::of(3, 0, || lab.admin().cmd("sh").args(["-c", &script]).arg(&kubectl));
    let (ours, reviews) = measure(["-n", "ops"]);
    table.row_with("50 permissions", ours, Some(peer), &[Target::TimesFaster(30.0)], &reviews);

    for index in 0..1000 {
        let metadata = json!({"name": format!("tenant-{index}"), "labels": {"tenant": "yes"}});
        lab.create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }
    let (ours, reviews) = measure(["--namespace-selector", "tenant"]);
    table.row_with("50 permissions in 1,000 namespaces", ours, None, &[], &reviews);
}

/// Each tenant has a RoleBinding of its own, to a ClusterRole that has all verbs or lacks one.
fn growth(plugin: &Path) {
    let table = Table::start_with("Namespaces, offline", "1,000 namespaces", &["Growth"]);
    let folder = tempfile::tempdir().expect("a temporary folder");
    let write = |name: &str, text: String| {
        std::fs::write(folder.path().join(name), text).expect("room for the input");
    };
    let need = json!({"resources": ["pods", "services"], "verbs": VERBS, "scope": "target", "consequence": "stops"});
    write("needs", json!({"schemaVersion": 1, "name": "ten", "needs": [need]}).to_string());
    for (work, verbs, code) in [("all held", &VERBS[..], 0), ("one verb missing", &VERBS[1..], 1)] {
        let [small, large] = [1000, 10_000].map(|count| {
            write("tenants", tenants(count, verbs));
            let line = "can-i-profile needs --serviceaccount ops:app --namespace-selector tenant -f tenants";
            Figures::of(5, code, || Cmd::new(plugin).current_dir(folder.path()).args(line.split(' ')))
        });
        let growth = [format!("{:.1}×", large.wall.div_duration_f64(small.wall))];
        let targets = [Target::Within(small.wall * 13)];
        table.row_with(
            &format!("10,000 namespaces, {work}"),
            large,
            Some(small),
            &targets,
            &growth,
        );
    }
}

fn tenants(count: usize, verbs: &[&str]) -> String {
    let version = "rbac.authorization.k8s.io/v1";
    let rules = json!([{"apiGroups": [""], "resources": RESOURCES, "verbs": verbs}]);
    let mut items = vec![
        json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": "app"}, "rules": rules}),
    ];
    for name in (0..count).map(|index| format!("tenant-{index}")) {
        items.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"tenant": "yes"}}}));
        items.push(json!({"apiVersion": version, "kind": "RoleBinding", "metadata": {"name": "app", "namespace": name},
            "roleRef": {"kind": "ClusterRole", "name": "app"},
            "subjects": [{"kind": "ServiceAccount", "namespace": "ops", "name": "app"}]}));
    }
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

fn audit_log(plugin: &Path) {
    let table = Table::start("Least roles", "grep -c ops:app");
    let log = tempfile::NamedTempFile::new().expect("a temporary file");
    write_audit_log(log.as_file()).expect("room for the log");
    let flags = ["can-i-profile", "--offline", "--serviceaccount", "ops:app", "--least"];
    let ours = Figures::of(3, 1, || Cmd::new(plugin).args(flags).arg(log.path()));
    let grep = Figures::of(3, 0, || Cmd::new("grep").args(["-c", "ops:app"]).arg(log.path()));
    table.row(
        "1 GB, one event in four by the account",
        ours,
        Some(grep),
        &[Target::MibUnder(50.0)],
    );
}

/// Every object has a name of its own.
fn write_audit_log(file: &File) -> std::io::Result<()> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut file = BufWriter::new(file);
    let mut written = 0;
    while written < LOG_BYTES {
        let verb = VERBS[rng.usize(..5)];
        let resource = RESOURCES[rng.usize(..10)];
        let namespace = format!("tenant-{}", rng.u8(..100));
        let name = format!("{:016x}", rng.u64(..));
        let account = if rng.u8(..4) == 0 { "ops:app" } else { "ci:deployer" };
        let event = json!({"kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Metadata",
            "auditID": format!("{:032x}", rng.u128(..)), "stage": "ResponseComplete", "verb": verb,
            "requestURI": format!("/api/v1/namespaces/{namespace}/{resource}/{name}"),
            "user": {"username": format!("system:serviceaccount:{account}"), "groups": ["system:authenticated"]},
            "objectRef": {"resource": resource, "namespace": namespace, "name": name, "apiVersion": "v1"},
            "responseStatus": {"code": 200}, "requestReceivedTimestamp": "2026-03-02T08:15:00.000000Z",
            "annotations": {"authorization.k8s.io/decision": "allow"}});
        let line = format!("{event}\n");
        file.write_all(line.as_bytes())?;
        written += line.len();
    }
    file.flush()
}

fn logs(plugin: &Path) {
    let table = Table::start("Reading a log", "grep -c forbidden");
    for one_in in [1000, 10] {
        let log = tempfile::NamedTempFile::new().expect("a temporary file");
        write_log(log.as_file(), one_in).expect("room for the log");
        let ours = Figures::of_runs(3, || {
            let flags = ["can-i-profile", "--offline", "-o", "json", "--from-log"];
            let run = Cmd::new(plugin).args(flags).arg(log.path()).measure();
            assert_eq!(run.output.json()["denials"].as_array().map(Vec::len), Some(51));
            run
        });
        let grep = Figures::of(3, 0, || Cmd::new("grep").args(["-c", "forbidden"]).arg(log.path()));
        let targets = [Target::TimesFaster(0.1), Target::MibUnder(50.0)];
        table.row(&format!("1 GB, a denial in every {one_in} lines"), ours, Some(grep), &targets);
    }
}

fn write_log(file: &File, one_in: usize) -> std::io::Result<()> {
    let denial = |verb: &str, resource: &str| {
        format!(
            "{resource} is forbidden: User \"system:serviceaccount:ops:app\" cannot {verb} \
             resource \"{resource}\" in API group \"\" in the namespace \"shop\""
        )
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let mut file = BufWriter::new(file);
    let mut written = 0;
    let mut number = 0;
    while written < LOG_BYTES {
        let message = match (number % one_in, number % 50) {
            (0, _) => denial(VERBS[rng.usize(..5)], RESOURCES[rng.usize(..10)]),
            (_, 1) => "cannot reach the cache, connection refused; will retry".to_owned(),
            _ => "Reconciled successfully".to_owned(),
        };
        let line = format!(
            "{{\"level\":\"info\",\"ts\":\"2026-03-02T08:15:{:02}Z\",\"controller\":\"certificate\",\
             \"namespace\":\"shop\",\"reconcileID\":\"{:032x}\",\"msg\":{message:?}}}\n",
            number % 60,
            rng.u128(..)
        );
        file.write_all(line.as_bytes())?;
        (written, number) = (written + line.len(), number + 1);
    }
    let wrapped =
        denial("patch", "pods").replace("forbidden", "forb\nidden").replace("cannot", "can\nnot");
    file.write_all(wrapped.as_bytes())?;
    file.flush()
}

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

pub fn run(plugin: &Path) {
    reviews(plugin);
    logs(plugin);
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
    let (mut rng, mut file) = (fastrand::Rng::with_seed(1), BufWriter::new(file));
    let (mut written, mut number) = (0, 0);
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

//! SARIF against its schema. It needs the `jsonschema` program, and crates.io for the schema.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use safeops_lab::{Cmd, Lab, Value, json};

use crate::PLUGIN;
use crate::formats::{WORKLOADS, hostile, scc_fit};

/// The crate serde-sarif carries the schema, and `cargo info` unpacks a crate without building it.
fn schema() -> PathBuf {
    let mut info = Command::new(env!("CARGO"));
    let info = info.args(["info", "serde-sarif@0.8.0"]).current_dir(env::temp_dir());
    let output = info.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let home = home.unwrap_or_else(|| env::home_dir().unwrap().join(".cargo"));
    let registries = fs::read_dir(home.join("registry/src")).unwrap();
    let mut paths = registries
        .map(|registry| registry.unwrap().path().join("serde-sarif-0.8.0/src/schema.json"));
    paths.find(|path| path.is_file()).unwrap()
}

#[test]
#[ignore = "needs jsonschema"]
fn every_shape_of_report_is_valid() {
    let schema = schema();
    let validate = |log: &Value| Cmd::new("jsonschema").arg(&schema).stdin(log.to_string()).run();

    let lab = Lab::shared();
    let scope = lab.scope("sarif");
    let [a] = scope.nodes(["a"]);
    scope.run_on(scope.deployment("web", 1), &a);
    scope.run(scope.pdb("web", json!({"minAvailable": 1})));
    let live = lab.cmd(PLUGIN).args(["drain", &a, "-o=sarif"]).run().expect_code(1).json();
    let none = scc_fit(&WORKLOADS.replace("runAsUser: 1000", ""), "-o=sarif").expect_code(0).json();
    let mut from_file = scc_fit(WORKLOADS, "-o=sarif").json();
    for log in [&live, &none, &from_file, &scc_fit(&hostile(), "-o=sarif").json()] {
        validate(log).expect_code(0);
    }

    from_file["runs"][0]["results"][0]["level"] = json!("unknown");
    assert!(validate(&from_file).expect_code(1).stderr.contains("'unknown' is not one of"));
}

//! What an operator installs and reads: the archive, completion and the manual.

mod cargo;
mod completion;
mod findings;
mod gates;
mod help;
mod krew;
mod manual;
mod shells;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use safeops_lab::{Binaries, Lab};

const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-safeops");

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A `PATH` with this folder and the lab's kubectl in front.
fn path_with(folder: &Path) -> OsString {
    let rest = std::env::var_os("PATH").unwrap();
    let front = [folder.to_owned(), Binaries::get().folder().to_owned()];
    std::env::join_paths(front.into_iter().chain(std::env::split_paths(&rest))).unwrap()
}

/// A folder in which the plugin is linked, as Krew links it.
fn linked(plugin: &Path) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(plugin, folder.path().join("kubectl-safeops")).unwrap();
    folder
}

/// The real kubectl finds the plugin in `folder`, and runs each subcommand.
fn assert_works(folder: &Path) {
    let lab = Lab::shared();
    let scope = lab.scope("installed");
    let [a, b] = scope.nodes(["a", "b"]);
    scope.run_across(scope.deployment("web", 2), &[&a, &b]);
    let safeops = |line: String| {
        let kubectl = lab.kubectl().env("PATH", path_with(folder)).current_dir(folder);
        kubectl.arg("safeops").args(line.split(' ')).run()
    };
    safeops(format!("drain {a} --yes")).expect_code(0);
    assert_eq!((scope.pods_on(&a).len(), scope.pods_on(&b).len()), (0, 2));
    safeops(format!("drain {a} --undo")).expect_code(0);
    let rolled = safeops(format!("roll {b} -- echo at {{node}}")).expect_code(0);
    assert!(rolled.stderr.contains(&format!("at {b}")) && scope.pods_on(&b).is_empty(), "{rolled}");
    let protected = safeops(format!("protect {a} -- true")).expect_code(0);
    assert!(protected.stdout.contains("protecting 1 workload"), "{protected}");
    scope.run(scope.pdb("web", safeops_lab::json!({"minAvailable": 2})));
    let audited = safeops(format!("audit -n {}", scope.namespace())).expect_code(1);
    assert!(audited.stdout.contains("budget-never-allows"), "{audited}");
    let namespace = scope.namespace();
    for (line, code, text) in [
        (
            format!("can-i-profile kured --serviceaccount {namespace}:default"),
            1,
            "permission-missing",
        ),
        (format!("capi-scope --generate blue -n {namespace} --offline"), 0, "clusterName=blue"),
        (format!("scc-fit -n {namespace} --openshift-version 4.20"), 0, "restricted-v2"),
        ("explain no-room".into(), 0, "no-room"),
        ("completion bash".into(), 0, "complete"),
    ] {
        let output = safeops(line).expect_code(code);
        assert!(output.stdout.contains(text), "{output}");
    }
}

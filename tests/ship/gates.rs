//! The gates of `docs/ci.md`, `action.yml` and the pre-commit hooks, run as they are written.

use std::fs;
use std::path::Path;

use safeops_lab::{Cmd, Value};

use crate::{PLUGIN, linked, path_with, repository};

/// Manifests with a PDB that allows no eviction.
const BLOCKING: &str = include_str!("../../examples/demo/search.yaml");

/// The manifests with that PDB corrected and as they are, each with the exit status of a gate.
fn manifests_and_statuses() -> [(String, i32); 2] {
    [(BLOCKING.replace("minAvailable", "maxUnavailable"), 0), (BLOCKING.into(), 1)]
}

/// A repository with those manifests, a file that is no manifest, and a release that is not judged.
fn write_repository(folder: &Path, manifests: &str) {
    fs::create_dir_all(folder.join("manifests")).unwrap();
    fs::write(folder.join("manifests/search.yaml"), manifests).unwrap();
    let release =
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: cart}\n";
    fs::write(folder.join("manifests/cart.yaml"), release).unwrap();
    fs::write(folder.join("package.json"), r#"{"name": "search"}"#).unwrap();
}

fn read_yaml(path: &str) -> Value {
    serde_yaml::from_slice(&fs::read(repository(path)).unwrap()).unwrap()
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect()
}

#[test]
fn each_hook_stops_a_pdb_that_allows_no_eviction_and_passes_its_fix() {
    let plugin = linked(PLUGIN.as_ref());
    let folder = tempfile::tempdir().unwrap();
    for (manifests, status) in manifests_and_statuses() {
        write_repository(folder.path(), &manifests);
        for hook in read_yaml(".pre-commit-hooks.yaml").as_array().unwrap() {
            let line =
                format!("{} {}", hook["entry"].as_str().unwrap(), strings(&hook["args"]).join(" "));
            let shell = Cmd::new("bash").env("PATH", path_with(plugin.path()));
            shell.current_dir(folder.path()).args(["-c", &line]).run().expect_code(status);
        }
    }
}

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod downloads {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::path::PathBuf;

    use super::*;

    const TAG: &str = concat!("v", env!("CARGO_PKG_VERSION"));

    /// Serves the files below a folder on loopback, until the test ends. Returns the address.
    fn serve(root: PathBuf) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap().trim_start_matches('/');
                let (status, body) = match fs::read(root.join(path)) {
                    Ok(body) => ("200 OK", body),
                    Err(_) => ("404 Not Found", Vec::new()),
                };
                write!(stream, "HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n", body.len())
                    .unwrap();
                stream.write_all(&body).unwrap();
            }
        });
        address
    }

    /// The steps of the action, and the lines of the GitLab job, as one script each.
    fn scripts() -> [String; 2] {
        let action = read_yaml("action.yml");
        let steps = action["runs"]["steps"].as_array().unwrap();
        let github: Vec<_> = steps.iter().map(|step| step["run"].as_str().unwrap()).collect();

        let page = fs::read_to_string(repository("docs/ci.md")).unwrap();
        let block = page.split("```yaml\n").find(|block| block.starts_with("safeops:")).unwrap();
        let gitlab: Value = serde_yaml::from_str(block.split("```").next().unwrap()).unwrap();
        let job = &gitlab["safeops"];
        let gitlab = [strings(&job["before_script"]), strings(&job["script"])].concat();
        [github.join("\n"), gitlab.join("\n")]
    }

    #[test]
    #[ignore = "needs curl"]
    fn each_gate_verifies_the_archive_and_then_audits() {
        let site = tempfile::tempdir().unwrap();
        let release = site.path().join(format!("releases/download/{TAG}"));
        let package = Cmd::new(repository("krew/package")).env("SAFEOPS_BIN", PLUGIN);
        package.env("GZIP", "-1").arg(&release).run().expect_code(0);
        let address = serve(site.path().into());

        let run = |script: &str, folder: &Path| {
            let temporary = tempfile::tempdir().unwrap();
            Cmd::new("bash")
                .current_dir(folder)
                .env("no_proxy", "127.0.0.1")
                .env("TMPDIR", temporary.path())
                .env("SAFEOPS_REPOSITORY", &address)
                .env("SAFEOPS_VERSION", TAG)
                .env("GITHUB_ACTION_PATH", repository(""))
                .env("GITHUB_STEP_SUMMARY", "summary.md")
                .env("RUNNER_TEMP", temporary.path())
                .env("AUDIT_PATH", ".")
                .env("AUDIT_ARGS", "--only drain\n")
                .env("AUDIT_SARIF", "safeops.sarif")
                .args(["-eo", "pipefail", "-c", script])
                .run()
        };
        let folder = tempfile::tempdir().unwrap();
        for (manifests, status) in manifests_and_statuses() {
            write_repository(folder.path(), &manifests);
            for script in scripts() {
                run(&script, folder.path()).expect_code(status);
            }
        }
        for report in ["summary.md", "safeops.sarif", "safeops.html", "safeops.xml"] {
            let text = fs::read_to_string(folder.path().join(report)).unwrap();
            assert!(text.contains("manifests/search.yaml"), "{report}");
        }

        let archive = format!("kubectl-safeops-{TAG}-linux-amd64.tar.gz");
        let wrong_sum = format!("{}  {archive}\n", "0".repeat(64));
        fs::write(release.join(format!("{archive}.sha256")), wrong_sum).unwrap();
        for script in scripts() {
            let folder = tempfile::tempdir().unwrap();
            let output = run(&script, folder.path());
            assert_ne!(output.code, 0, "{output}");
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "the plugin ran: {output}");
        }
    }
}

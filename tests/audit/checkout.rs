//! A repository in a temporary folder, and the plugin run at its root.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use safeops_lab::Binaries;
use tempfile::TempDir;

use crate::support::*;

/// The files of a repository, and stand-ins for the programs that the plugin calls.
pub(crate) struct Checkout {
    root: TempDir,
    /// The first folder of the plugin's `PATH`.
    programs: TempDir,
}

/// A Deployment `web`, whose `replicas` is on line 5.
pub(crate) fn web(replicas: u32) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\nspec:\n  replicas: {replicas}\n  \
         selector: {{matchLabels: {{app: web}}}}\n  template:\n    metadata: {{labels: {{app: web}}}}\n    \
         spec: {{containers: [{{name: web, image: web}}]}}\n"
    )
}

/// A PDB `web`, whose `minAvailable` is on line 5.
pub(crate) fn web_pdb(min_available: u32) -> String {
    format!(
        "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {{name: web}}\nspec:\n  \
         minAvailable: {min_available}\n  selector: {{matchLabels: {{app: web}}}}\n"
    )
}

/// `SEVERITY ID NAME FILE:LINE` of each finding that is no note, with the units that have it. Sorted.
pub(crate) fn located_faults(report: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in
        elements(&report["findings"]).iter().filter(|finding| finding["severity"] != "info")
    {
        let [severity, id, name, file] = [
            &finding["severity"],
            &finding["id"],
            &finding["object"]["name"],
            &finding["location"]["file"],
        ]
        .map(text);
        let mut line = format!("{severity} {id} {name} {file}:{}", finding["location"]["line"]);
        for unit in finding["foundIn"].as_array().into_iter().flatten() {
            line += &format!(" in {}", text(unit));
        }
        lines.push(line);
    }
    lines.sort();
    lines
}

impl Checkout {
    /// `files` are paths and their texts. The plugin finds the lab's kubectl.
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let checkout = Self { root: TempDir::new().unwrap(), programs: TempDir::new().unwrap() };
        for (path, text) in files {
            checkout.write(path, text);
        }
        checkout
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), text).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Puts a shell script in the place of a program.
    pub(crate) fn stand_in(&self, program: &str, script: &str) {
        let path = self.programs.path().join(program);
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub(crate) fn cmd(&self, arguments: &str) -> Cmd {
        let path = format!(
            "{}:{}:{}",
            self.programs.path().display(),
            Binaries::get().folder().display(),
            std::env::var("PATH").unwrap()
        );
        Cmd::new(PLUGIN)
            .current_dir(&self.root)
            .env("PATH", path)
            .args(arguments.split_whitespace())
    }

    /// Runs `audit -f . -R` with these flags.
    pub(crate) fn audit(&self, flags: &str) -> Output {
        self.cmd(&format!("audit -f . -R {flags}")).run()
    }

    /// The [`located_faults`] of `audit -f . -R`.
    pub(crate) fn faults(&self, flags: &str) -> Vec<String> {
        located_faults(&self.audit(&format!("-o json {flags}")).json())
    }
}

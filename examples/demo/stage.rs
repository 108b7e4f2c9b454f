//! What a story plays on: a lab, and a shell in which `kubectl safeops` works.

use std::cell::RefCell;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use console::style;
use safeops_lab::{Binaries, Lab, Options};

/// The lab that a story of the demo runs on, and its transcript.
pub(crate) struct Stage {
    pub lab: Lab,
    /// The folders of the plugin and of kubectl.
    tools: [PathBuf; 2],
    checks_manual: bool,
    /// What has been shown so far, while it is being kept for the manual.
    transcript: RefCell<Option<String>>,
}

impl Stage {
    pub(crate) fn set(checks_manual: bool) -> Self {
        let tools = [plugin_folder(), Binaries::get().folder().to_owned()];
        eprintln!("Starting Kubernetes on loopback. Only the kubelets are stand-ins.");
        Self {
            lab: Lab::start(Options::default()),
            tools,
            checks_manual,
            transcript: RefCell::default(),
        }
    }

    /// Plays the part of a story that opens this page of the manual.
    pub(crate) fn for_page(&self, page: &str, part: impl FnOnce()) {
        self.transcript.replace(self.checks_manual.then(String::new));
        part();
        if let Some(transcript) = self.transcript.take() {
            crate::manual::check(page, &transcript);
        }
    }

    /// Prints a line of narration.
    pub(crate) fn say(&self, text: &str) {
        println!("\n{}", style(format!("# {text}")).dim());
        if let Some(transcript) = self.transcript.borrow_mut().as_mut() {
            *transcript += &format!("\n# {text}\n");
        }
    }

    /// Shows a shell command and runs it as an administrator. The demo fails if the command ends
    /// with another status than `expected`.
    ///
    /// It runs in [`Stage::folder`], with no terminal on stdin, so nothing prompts.
    pub(crate) fn run(&self, line: &str, expected: i32) {
        println!("{} {}", style("$").green(), style(line).bold());
        let mut shell = self.lab.cmd("sh").env("PATH", self.path()).current_dir(self.folder());
        if let Some(transcript) = self.transcript.borrow_mut().as_mut() {
            let output = shell.args(["-c", &format!("exec 2>&1; {line}")]).run();
            print!("{}", output.stdout);
            *transcript += &format!("$ {line}\n{}", output.expect_code(expected).stdout);
            return;
        }
        let display = ["TERM", "LANG", "COLUMNS", "NO_COLOR", "CLICOLOR_FORCE"];
        let display = display.into_iter().filter_map(|key| Some((key, env::var_os(key)?)));
        let command = shell.command().args(["-c", line]).envs(display).stdin(Stdio::null());
        let status = command.status().expect("a shell");
        assert_eq!(status.code(), Some(expected), "the exit status of `{line}`");
    }

    /// Where the story's commands run, and so where it writes the files that they name.
    pub(crate) fn folder(&self) -> &Path {
        self.lab.kubeconfig().parent().expect("the lab's folder")
    }

    pub(crate) fn keep(&self) -> ! {
        let quote =
            |path: &Path| shlex::try_quote(&path.to_string_lossy()).expect("a path").into_owned();
        self.say("The cluster stays up until Ctrl-C. To reach it from another shell:");
        println!("export KUBECONFIG={}", quote(self.lab.kubeconfig()));
        println!("export PATH={}:{}:\"$PATH\"", quote(&self.tools[0]), quote(&self.tools[1]));
        loop {
            std::thread::park();
        }
    }

    fn path(&self) -> OsString {
        let rest = env::var_os("PATH").unwrap_or_default();
        env::join_paths(self.tools.iter().cloned().chain(env::split_paths(&rest))).expect("a PATH")
    }
}

/// The folder of `SAFEOPS_BIN`, or else of the plugin as cargo builds it now.
fn plugin_folder() -> PathBuf {
    if let Some(plugin) = env::var_os("SAFEOPS_BIN") {
        let plugin = std::path::absolute(plugin).expect("SAFEOPS_BIN is a path");
        return plugin.parent().expect("SAFEOPS_BIN is a file").to_owned();
    }
    let demo = env::current_exe().expect("the path of the demo");
    let folder = demo.ancestors().nth(2).expect("cargo's output folder");

    let mut cargo = Command::new(env!("CARGO"));
    // Naming the example too selects the same features, so no dependency is built a second time.
    cargo.args(["build", "--quiet", "--bin", "kubectl-safeops", "--example", "demo"]);
    cargo.args(folder.ends_with("release").then_some("--release"));
    cargo.arg("--target-dir").arg(folder.parent().expect("cargo's target folder"));
    // Build scripts that watch what `cargo run` sets would run again.
    for (key, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|set| key.to_string_lossy().starts_with(set))
        {
            cargo.env_remove(key);
        }
    }
    let status = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).status().expect("cargo");
    assert!(status.success(), "the plugin did not build");
    folder.to_owned()
}

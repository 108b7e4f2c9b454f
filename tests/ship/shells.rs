//! Presses Tab in real shells, on a real terminal.

use std::path::Path;

use safeops_lab::{Cmd, Lab, wait_until};
use tempfile::TempDir;

use crate::{PLUGIN, linked, path_with};

/// A tmux server of its own, whose socket is in the folder that holds the plugin.
struct Terminal(TempDir);

impl Terminal {
    fn open(shell: &str) -> Self {
        let terminal = Self(linked(Path::new(PLUGIN)));
        terminal.cmd(PLUGIN).args(["completion", "--install"]).run().expect_code(0);
        terminal.tmux(&["new-session", "-d", "-x", "200", shell]);
        terminal
    }

    fn cmd(&self, program: &str) -> Cmd {
        Lab::shared().cmd(program).env("PATH", path_with(self.0.path())).current_dir(self.0.path())
    }

    fn tmux(&self, args: &[&str]) -> String {
        self.cmd("tmux").args(["-S", "./socket"]).args(args).run().expect_code(0).stdout
    }

    fn expect(&self, keys: &[&str], text: &str) {
        self.tmux(&[&["send-keys"], keys].concat());
        wait_until(&format!("the screen shows {text:?}"), || {
            self.tmux(&["capture-pane", "-p"]).contains(text)
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let screen =
            self.cmd("tmux").args(["-S", "./socket", "capture-pane", "-p", ";", "kill-server"]);
        eprintln!("{}", screen.run().stdout);
    }
}

fn completes(shell: &str, setup: &str) {
    let scope = Lab::shared().scope("shell");
    let [node] = scope.nodes(["alpha"]);
    let terminal = Terminal::open(shell);
    terminal.expect(&[&format!("{setup}; echo set' 'up"), "Enter"], "set up");
    for program in ["kubectl safeops", "kubectl-safeops"] {
        let line = format!("{program} drain {node}");
        terminal.expect(&["C-u", &line[..line.len() - 3], "Tab"], &line);
        let line = format!("{program} drain --output=json");
        terminal.expect(&["C-u", &line[..line.len() - 3], "Tab"], &line);
    }
}

#[test]
#[ignore = "needs tmux and bash-completion"]
fn bash() {
    completes(
        "bash --norc",
        ". /usr/share/bash-completion/bash_completion; . <(kubectl completion bash); \
         eval \"$(kubectl-safeops completion bash)\"",
    );
}

#[test]
#[ignore = "needs tmux and zsh"]
fn zsh() {
    completes(
        "zsh -f",
        "autoload compinit; compinit -u; source <(kubectl completion zsh); \
         source <(kubectl-safeops completion zsh)",
    );
}

#[test]
#[ignore = "needs tmux and fish"]
fn fish() {
    completes(
        "fish --no-config",
        "set fish_autosuggestion_enabled 0; kubectl completion fish | source; \
         kubectl-safeops completion fish | source",
    );
}

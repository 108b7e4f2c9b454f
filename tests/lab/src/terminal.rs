//! A real terminal: a tmux server of its own.

use tempfile::TempDir;

use crate::{Cmd, wait_for};

/// A real terminal, in tmux, that a test types into and reads.
pub struct Terminal {
    socket_folder: TempDir,
    tmux: Box<dyn Fn() -> Cmd>,
}

impl Terminal {
    /// Runs `shell` in a window of this width. `tmux` gives the command with the shell's environment.
    pub fn open(tmux: impl Fn() -> Cmd + 'static, columns: u16, shell: &str) -> Self {
        let socket_folder = TempDir::new().expect("a temporary folder");
        let terminal = Self { socket_folder, tmux: Box::new(tmux) };
        terminal.run(&["new-session", "-d", "-x", &columns.to_string(), "-y", "60", shell]);
        terminal
    }

    fn command(&self, args: &[&str]) -> Cmd {
        (self.tmux)().args(["-u", "-S"]).arg(self.socket_folder.path().join("socket")).args(args)
    }

    fn run(&self, args: &[&str]) -> String {
        self.command(args).run().expect_code(0).stdout
    }

    /// Presses the keys, as tmux names them, and returns the screen once it shows `text`.
    #[track_caller]
    pub fn expect(&self, keys: &[&str], text: &str) -> String {
        self.run(&[&["send-keys"], keys].concat());
        wait_for(&format!("the screen to show {text:?}"), || {
            Some(self.run(&["capture-pane", "-p"])).filter(|screen| screen.contains(text))
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        eprintln!("{}", self.command(&["capture-pane", "-p", ";", "kill-server"]).run().stdout);
    }
}

//! The one owner of the terminal. Results go to stdout; progress, prompts and logs to stderr.

use std::io::{IsTerminal, Write};

pub struct Ui {
    interactive: bool,
}

impl Ui {
    pub fn detect() -> Self {
        Self { interactive: std::io::stdin().is_terminal() && std::io::stderr().is_terminal() }
    }

    /// Whether there is someone to ask.
    pub fn is_interactive(&self) -> bool {
        self.interactive
    }

    /// A result, on stdout. A closed pipe is no failure.
    pub fn result(&self, text: &str) {
        let _ = writeln!(std::io::stdout(), "{text}");
    }

    /// A line for the person watching, on stderr.
    pub fn status(&self, text: &str) {
        let _ = writeln!(std::io::stderr(), "{text}");
    }
}

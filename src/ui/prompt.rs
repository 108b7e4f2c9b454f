//! Questions, on stderr. Without a terminal nothing is asked and the answer is no.
//!
//! An answer is a whole line. If single keys counted, a command that is typed or pasted into a
//! waiting question could answer it.

use console::Term;

use super::{Ui, escape_controls};

/// The user pressed Ctrl-C, or the terminal went away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

impl Ui {
    /// Whether the user answers `y` or `yes`.
    pub async fn confirm(&self, question: &str) -> Result<bool, Interrupted> {
        let answer = self.ask(&format!("{question} [y/N] ")).await?;
        Ok(["y", "yes"].contains(&answer.to_lowercase().as_str()))
    }

    /// The position of the option whose number the user answers. `None` for any other answer.
    pub async fn select(
        &self,
        question: &str,
        options: &[&str],
    ) -> Result<Option<usize>, Interrupted> {
        for (position, option) in options.iter().enumerate() {
            self.status(&format!("  {}  {option}", position + 1));
        }
        let numbers: Vec<String> = (1..=options.len()).map(|number| number.to_string()).collect();
        let answer = self.ask(&format!("{question} [{}/N] ", numbers.join("/"))).await?;
        Ok(numbers.iter().position(|number| *number == answer))
    }

    /// Waits for a line on another thread, so that watches and timers go on meanwhile.
    async fn ask(&self, question: &str) -> Result<String, Interrupted> {
        if !self.is_interactive() {
            return Ok(String::new());
        }
        Term::stderr().write_str(&escape_controls(question, &[])).map_err(|_| Interrupted)?;
        match tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await {
            Ok(Some(Ok(line))) => Ok(line.trim().to_owned()),
            _ => Err(Interrupted),
        }
    }
}

//! Questions, on stderr. Without a terminal nothing is asked and the answer is no.

use console::Term;
use dialoguer::{Confirm, Select};

use super::{Ui, escape_controls, locked};

/// The user pressed Ctrl-C, or the terminal went away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// The terminal's mode before a prompt, which a signal would otherwise leave raw.
pub(super) struct SavedMode {
    #[cfg(unix)]
    mode: Option<rustix::termios::Termios>,
}

impl Ui {
    pub async fn confirm(&self, question: &str) -> Result<bool, Interrupted> {
        let question = escape_controls(question, &[]).into_owned();
        let answer = self.ask(move |term| {
            let confirm = Confirm::new().with_prompt(question).default(false);
            confirm.wait_for_newline(true).interact_on_opt(term)
        });
        Ok(answer.await?.unwrap_or(false))
    }

    /// The position of the chosen option; `None` for Escape.
    pub async fn select(
        &self,
        question: &str,
        options: &[impl AsRef<str>],
    ) -> Result<Option<usize>, Interrupted> {
        let question = escape_controls(question, &[]).into_owned();
        let options: Vec<_> = options
            .iter()
            .map(|option| escape_controls(option.as_ref(), &[]).into_owned())
            .collect();
        self.ask(move |term| {
            Select::new().with_prompt(question).items(options).default(0).interact_on_opt(term)
        })
        .await
    }

    /// Waits on another thread, so that watches and timers go on meanwhile.
    async fn ask<T: Send + 'static>(
        &self,
        prompt: impl FnOnce(&Term) -> dialoguer::Result<Option<T>> + Send + 'static,
    ) -> Result<Option<T>, Interrupted> {
        if !self.is_interactive() {
            return Ok(None);
        }
        *locked(&self.0.prompt) = Some(SavedMode {
            #[cfg(unix)]
            mode: rustix::termios::tcgetattr(std::io::stdin()).ok(),
        });
        match tokio::task::spawn_blocking(|| prompt(&Term::stderr())).await {
            Ok(Ok(answer)) => {
                *locked(&self.0.prompt) = None;
                Ok(answer)
            }
            // Ctrl-C, or the terminal is gone.
            _ => {
                self.end_prompt();
                Err(Interrupted)
            }
        }
    }

    pub(super) fn end_prompt(&self) {
        let mut prompt = locked(&self.0.prompt);
        let Some(_saved) = prompt.take() else { return };
        #[cfg(unix)]
        if let Some(mode) = &_saved.mode {
            use rustix::termios::{OptionalActions, tcsetattr};
            let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, mode);
        }
        let term = Term::stderr();
        let _ = term.show_cursor().and_then(|()| term.write_line(""));
    }
}

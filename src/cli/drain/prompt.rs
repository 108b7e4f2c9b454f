//! The drain's questions, on a terminal.

use crate::cli::{Error, Session};
use crate::cluster::Source;
use crate::drain::{Consent, Prompt, Question};
use crate::k8s::Str;
use crate::report::Report;
use crate::ui::Stream;
use crate::words;

/// Shows the check on stderr, and asks the user at the terminal.
pub(crate) struct TerminalPrompt<'a> {
    pub session: &'a Session,
    pub source: &'a Source,
}

impl Prompt for TerminalPrompt<'_> {
    type Error = Error;

    fn can_ask(&self) -> bool {
        self.session.ui.is_interactive() && !self.session.global.yes
    }

    async fn show(&self, report: &Report) -> Result<(), Error> {
        self.session.preview(self.source, report.clone(), Stream::Stderr).await?;
        self.session.ui.status("");
        Ok(())
    }

    async fn ask(&self, nodes: &[Str], question: Question) -> Result<Consent, Error> {
        let nodes = words::list(nodes);
        let (text, consent) = match question {
            Question::Drain => (format!("Drain {nodes}?"), Consent::AsPlanned),
            Question::OutOfService => (
                format!("Is {nodes} off? If it still runs, its volumes may be corrupted."),
                Consent::AsPlanned,
            ),
            Question::Surge => (
                format!("Drain {nodes} with --surge, which passes every check?"),
                Consent::WithSurge,
            ),
            Question::DrainOrSurge => return self.ask_drain_or_surge(&nodes).await,
        };
        let is_confirmed = self.session.ui.confirm(&text).await?;
        Ok(if is_confirmed { consent } else { Consent::Withheld })
    }

    fn interrupted(&self) -> impl Future<Output = ()> {
        let guard = self.session.guard_interrupts();
        async move { guard.interrupted().await }
    }
}

impl TerminalPrompt<'_> {
    async fn ask_drain_or_surge(&self, nodes: &str) -> Result<Consent, Error> {
        let choices = [
            "Yes, with --surge: start each single replica's replacement first",
            "Yes, with the downtime",
        ];
        Ok(match self.session.ui.select(&format!("Drain {nodes}?"), &choices).await? {
            Some(0) => Consent::WithSurge,
            Some(1) => Consent::AsPlanned,
            _ => Consent::Withheld,
        })
    }
}

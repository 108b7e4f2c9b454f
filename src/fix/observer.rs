//! What a use case that makes changes needs of the terminal.

use super::ResolvedReport;

/// Shows the user what `--apply` or `--write` does.
pub(crate) trait Observer {
    /// The findings that the changes to come will cure.
    fn findings(&self, resolved: &ResolvedReport);
    /// One change, as a unified diff.
    fn diff(&self, diff: &str);
    fn step(&self, line: &str);
    fn warning(&self, text: &str);
}

/// Asks the user before a change is made.
pub(crate) trait Prompt {
    fn confirm(&self, question: &str) -> impl Future<Output = Answer>;
}

/// What the user replied to a [`Prompt`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Yes,
    No,
    Interrupted,
}

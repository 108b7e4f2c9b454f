//! The three questions that the rules answer, and what follows from each for any finding.

use std::fmt;

use crate::report::{Command, Finding, Severity};

/// What is asked about some nodes. It decides the severity, the words and the commands of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Question<'q> {
    /// Will this drain, with the flags that the user gave, finish and bring everything back?
    Drain,
    /// Could the nodes be drained one day, by any tool that has the flags it needs?
    Audit,
    /// What is lost if these nodes vanish at once?
    Loss(LostNodes<'q>),
}

/// The nodes that have one value of a label. It prints as the clause that opens a finding on their loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LostNodes<'q> {
    pub label: &'q str,
    pub value: &'q str,
}

impl Question<'_> {
    /// Whether advice on a drain that works is of use. It is only to someone who is about to drain.
    pub(super) fn wants_notes(self) -> bool {
        self == Self::Drain
    }

    /// Adapts a finding on what any eviction costs, such as the contents of an `emptyDir`, to the
    /// question. The owner has chosen that cost, so in an audit it becomes a note with nothing to
    /// do about it.
    pub(super) fn as_cost(self, finding: Finding) -> Finding {
        if self != Self::Audit {
            return finding;
        }
        Finding { severity: Severity::Info, hint: None, commands: Vec::new(), ..finding }
    }

    /// The command that drains with one more flag. Only a drain can be run again with such a flag.
    pub(super) fn drain_with(self, flag: &str) -> Command {
        match self {
            Self::Drain => Command::rerun([flag]),
            Self::Audit | Self::Loss(_) => {
                Command::safeops(["drain"]).placeholder("NODE").arg(flag)
            }
        }
    }
}

impl fmt::Display for LostNodes<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "If the nodes with {}={} are lost", self.label, self.value)
    }
}

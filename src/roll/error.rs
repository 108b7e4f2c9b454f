//! The errors of a roll's use cases, and the next step for each.

use super::writes;
use crate::cluster;
use crate::drain::{self, GatherError, Unreadable};
use crate::k8s::Str;
use crate::report::{Advice, Command};
use crate::words;

/// A reason that a roll could not be started, shown, stopped or undone.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Drain(#[from] drain::Error),
    #[error("an unfinished roll with another command, pool or --wait holds {}{}", words::list(.nodes), in_parentheses(.reason))]
    HeldByAnother { nodes: Vec<Str>, reason: Option<Str> },
    #[error("a run of this roll is alive{}", who_began(.user))]
    StillRunning { node: Str, user: Option<Str> },
    #[error("a command that an earlier run started is still running on this machine")]
    CommandStillRuns,
    #[error("a run on another machine went silent during its command on {}", words::list(.0))]
    CommandMayRun(Vec<Str>),
    #[error("--resume goes on with an unfinished roll, and none holds these nodes")]
    NothingToResume,
    #[error("the command's kubeconfig could not be written to a temporary folder: {0}")]
    RunFolder(std::io::Error),
    #[error("--by needs the label {label} on every node, and {} lacks it", words::list(.nodes))]
    NoLabel { label: Str, nodes: Vec<Str> },
    #[error("the command uses {{address}}, and there is no usable address on {}", words::list(.0))]
    NoAddress(Vec<Str>),
    #[error("there is no program {0:?} to run")]
    NoProgram(String),
    #[error("the command names {0}, so it would act on that node while another is drained")]
    CommandNamesNode(Str),
    #[error("the command's ssh would reach the same machine for each node")]
    SshToOneMachine,
    #[error("the roll could not be recorded on {node}: {source}")]
    Record { node: Str, source: Box<writes::Error> },
}

fn in_parentheses(reason: &Option<Str>) -> String {
    reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default()
}

fn who_began(user: &Option<Str>) -> String {
    user.as_ref().map(|user| format!(", and {user} began the roll")).unwrap_or_default()
}

impl Error {
    /// What the user can do about the error.
    pub fn advice(&self) -> Advice {
        let get_nodes = Command::kubectl(["get", "nodes"]);
        match self {
            Self::Drain(error) => error.advice(),
            Self::HeldByAnother { nodes, .. } => {
                Advice::new("Its own line resumes it. To go on with it under this line, add --resume. To see how far it is, or to abandon it on all of its nodes:")
                    .command(Command::safeops(["roll", "--status"]))
                    .command(Command::safeops(["roll"]).args(nodes.first()).arg("--undo"))
            }
            Self::StillRunning { node, .. } => {
                Advice::new("Nothing was changed. To have it end after the nodes in flight:")
                    .command(Command::safeops(["roll", node, "--stop"]))
            }
            Self::CommandStillRuns => {
                Advice::new("Its node stays cordoned. Let the command finish or end it, and try again.")
            }
            Self::CommandMayRun(nodes) => {
                Advice::new("Nothing was changed. Once you know that the command has ended:")
                    .command(Command::safeops(["roll"]).args(nodes.first()).args(["--undo", "--force"]))
            }
            Self::NothingToResume => Advice::new("Without --resume this line starts a roll. To list the unfinished ones:")
                .command(Command::safeops(["roll", "--status"])),
            Self::RunFolder(_) => Advice::new("Set TMPDIR to a folder that you may write to."),
            Self::NoLabel { label, .. } => {
                Advice::new("To see its values:").command(get_nodes.args(["-L", label]))
            }
            Self::NoAddress(_) => {
                Advice::new("Use {node}. To see the addresses:").command(get_nodes.args(["-o", "wide"]))
            }
            Self::NoProgram(_) => Advice::new(
                "The command runs on this machine, with no shell. For a pipe or &&, use sh -c '...'.",
            ),
            Self::CommandNamesNode(_) | Self::SshToOneMachine => {
                Advice::new("Write {node} or {address} for the drained node, as in: -- ssh {address} sudo reboot")
            }
            Self::Record { .. } => {
                Advice::new("Run the same line again, or add --undo to remove what was written.")
            }
        }
    }
}

impl From<GatherError> for Error {
    fn from(error: GatherError) -> Self {
        Self::Drain(error.into())
    }
}

impl From<cluster::Error> for Error {
    fn from(error: cluster::Error) -> Self {
        Self::Drain(error.into())
    }
}

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        Self::Drain(error.into())
    }
}

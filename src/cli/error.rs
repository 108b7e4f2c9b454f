//! Why a command could not run: a cause, and a next step.

use crate::cluster::connect::ConnectError;
use crate::cluster::{self, ApiError};
use crate::fix::apply;
use crate::manifest::InputError;
use crate::report::{Advice, Command, Connection, Exit};
use crate::ui::{Interrupted, Ui};

/// What is printed, and the exit status, when a subcommand cannot run to its report.
#[derive(Debug)]
pub struct Error {
    message: String,
    advice: Advice,
    exit: Exit,
}

impl Error {
    pub fn new(cause: impl ToString) -> Self {
        Self { message: cause.to_string(), advice: Advice::default(), exit: Exit::CouldNotRun }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.advice.text = hint.into();
        self
    }

    /// A command to follow the hint.
    pub fn command(mut self, command: Command) -> Self {
        self.advice.commands.push(command);
        self
    }

    pub(super) fn show(&self, ui: &Ui, connection: &Connection) -> Exit {
        let hint = self.advice.lines(connection);
        if self.exit == Exit::Interrupted {
            ui.status(&self.message);
        } else if hint.is_empty() {
            ui.error(&self.message, None);
        } else {
            ui.error(&self.message, Some(&hint));
        }
        self.exit
    }
}

impl From<cluster::Error> for Error {
    fn from(error: cluster::Error) -> Self {
        match error {
            cluster::Error::Api(error) => error.into(),
            cluster::Error::Input(error) => error.into(),
        }
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::new(&error).hint(error.hint().unwrap_or_default())
    }
}

impl From<apply::Error> for Error {
    fn from(error: apply::Error) -> Self {
        Self::new(&error).hint(error.hint().unwrap_or_default())
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self::new(&error).hint(error.hint().unwrap_or_default())
    }
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        Self::new(&error).hint(error.hint().unwrap_or_default())
    }
}

impl From<Interrupted> for Error {
    fn from(interrupted: Interrupted) -> Self {
        Self { exit: Exit::Interrupted, ..Self::new(interrupted) }
    }
}

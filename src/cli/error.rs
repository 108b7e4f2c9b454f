//! Why a command could not run: a cause, and a next step.

use crate::cluster::{self, ApiError, connect::ConnectError, files::InputError};
use crate::report::Exit;
use crate::ui::Ui;

#[derive(Debug)]
pub struct Error {
    message: String,
    hint: Option<String>,
}

impl Error {
    pub fn new(cause: impl ToString) -> Self {
        Self { message: cause.to_string(), hint: None }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub(super) fn show(&self, ui: &Ui) -> Exit {
        ui.status(&format!("error: {}", self.message));
        if let Some(hint) = &self.hint {
            ui.status(&format!("hint: {hint}"));
        }
        Exit::CouldNotRun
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
        Self::new(error)
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self::new(error)
    }
}

impl From<ConnectError> for Error {
    fn from(error: ConnectError) -> Self {
        Self::new(error)
    }
}

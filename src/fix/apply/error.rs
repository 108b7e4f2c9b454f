//! Why `--apply` stopped.

use std::time::Duration;

use crate::cluster::ApiError;
use crate::k8s::{ObjectRef, duration};
use crate::words;

/// A failure of `--apply`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("cannot apply {0}")]
    UnknownKind(ObjectRef),
    #[error("{0} was changed by someone else since it was checked")]
    EditedMeanwhile(ObjectRef),
    #[error("{0} differs on the server in the part that the fix changes")]
    DiffersFromFile(ObjectRef),
    #[error("the dry run for {0} failed: {1}")]
    DryRun(ObjectRef, Box<ApiError>),
    #[error("{target} {} {outcome}: {cause}", if .cause.code().is_some() { "was not" } else { "may or may not be" })]
    Write { target: ObjectRef, outcome: &'static str, cause: Box<ApiError> },
    #[error("{target} has not rolled out after {}: {obstacle}", duration::format(*.limit))]
    Rollout { target: ObjectRef, limit: Duration, obstacle: String },
    /// Another of these errors, after writing has begun.
    #[error("{cause}")]
    Partway { cause: Box<Error>, applied: Vec<ObjectRef>, left: Vec<ObjectRef> },
}

impl Error {
    /// What was changed so far, and what to do next.
    pub fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Api(error) => return error.hint(),
            Self::UnknownKind(_) | Self::Write { .. } | Self::Rollout { .. } => return None,
            Self::EditedMeanwhile(_) => "Run the command again.".into(),
            Self::DiffersFromFile(_) => {
                "Nothing was changed. -o yaml prints the file's object, corrected.".into()
            }
            Self::DryRun(..) => {
                "Nothing was changed. -o yaml prints the fixes for someone who may apply them."
                    .into()
            }
            Self::Partway { applied, left, .. } => match (&applied[..], &left[..]) {
                ([], _) => "No other change was made. Run the command again.".into(),
                (_, []) => format!("Applied: {}.", words::list(applied)),
                _ => format!(
                    "Applied: {}. Not applied: {}. Run the command again for the rest.",
                    words::list(applied),
                    words::list(left)
                ),
            },
        })
    }
}

//! Why a check could not run.

use std::io;

use super::log::AuditLogError;
use crate::authz::{BUILTIN_PROFILES, FormatError};
use crate::cluster::{self, ApiError, Gap};
use crate::k8s::Selector;
use crate::manifest::InputError;
use crate::report::{Advice, Command};
use crate::words;

/// Why `can-i-profile` could not run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("cannot read {name}: {source}")]
    Unreadable { name: String, source: io::Error },
    #[error("cannot use {name}: {source}")]
    AuditLog { name: String, source: AuditLogError },
    #[error("{0} names no image, so there is nothing to look for")]
    NoImages(String),
    #[error("the needs are those of {}, and a profile is for one subject", words::list(.0))]
    SaveOfSeveral(Vec<String>),
    #[error("there is no profile to save: {0}")]
    Unsaved(FormatError),
    #[error("there is no need to save: the grant of each is withheld")]
    AllWithheld,
    #[error("there is no built-in profile or file named {0:?}")]
    NoSuchProfile(String),
    #[error("there is no built-in profile named {0:?}")]
    NoSuchBuiltin(String),
    #[error("{name} is not a valid profile: {source}")]
    InvalidProfile { name: String, source: FormatError },
    #[error("{0} holds no Role or ClusterRole with rules")]
    NoRoles(String),
    #[error("the profile has no step {step:?}")]
    NoSuchStep { step: String, known: Vec<String> },
    #[error("no namespace can be named {0:?}")]
    InvalidNamespace(String),
    #[error("--namespace-selector needs the namespaces, and {0}")]
    NamespacesUnknown(Gap),
    #[error("no namespace has the labels {0}")]
    NoNamespaceSelected(Selector),
    #[error("the log names {}; a profile is for one", words::list(.0))]
    SeveralUsers(Vec<String>),
    #[error("--subject-group needs a subject")]
    GroupsWithoutSubject,
    #[error("offline, there is no caller to check")]
    NoCaller,
}

impl Error {
    /// What the user can do about the error.
    pub fn advice(&self) -> Advice {
        match self {
            Self::Cluster(_)
            | Self::AuditLog { .. }
            | Self::Unsaved(_)
            | Self::Unreadable { .. }
            | Self::NoNamespaceSelected(_) => Advice::default(),
            Self::NoSuchProfile(name) | Self::NoSuchBuiltin(name) => {
                Advice::new(suggest_profile(name))
            }
            Self::InvalidProfile { .. } => Advice::new("For an example:")
                .command(Command::safeops(["can-i-profile", "--show", "kured"])),
            Self::AllWithheld => Advice::new("Run it without --save to see why."),
            Self::NoImages(_) => Advice::new("--discover takes profiles that have `images`."),
            Self::NoRoles(_) => Advice::new("A manifest that is to be judged goes after -f."),
            Self::NoSuchStep { known, .. } if known.is_empty() => Advice::new("It has no steps."),
            Self::NoSuchStep { known, .. } => {
                Advice::new(format!("Its steps: {}.", known.join(", ")))
            }
            Self::InvalidNamespace(_) => Advice::new(
                "-n takes one namespace. For several, pass --namespace-selector \
                 'kubernetes.io/metadata.name in (a,b)'.",
            ),
            Self::NamespacesUnknown(_) => Advice::new("Name a namespace with -n, or pass -A."),
            Self::SeveralUsers(_)
            | Self::SaveOfSeveral(_)
            | Self::GroupsWithoutSubject
            | Self::NoCaller => {
                Advice::new("Name the subject with --serviceaccount NS:NAME or --subject USER.")
            }
        }
    }
}

fn suggest_profile(name: &str) -> String {
    let names = || BUILTIN_PROFILES.iter().map(|(builtin, _)| *builtin);
    let typed = name.to_lowercase();
    let mut near: Vec<&str> =
        names().filter(|builtin| typed.len() > 2 && builtin.contains(&typed)).collect();
    if near.is_empty() {
        near.extend(words::nearest(&typed, names()));
    }
    match near.as_slice() {
        [] => "--list names the built-in profiles.".to_owned(),
        [one] => format!("Did you mean {one}?"),
        several => format!("The nearest are {}.", words::list(several)),
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        Self::Cluster(error.into())
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self::Cluster(error.into())
    }
}

//! What is wrong with the input, and where.

use std::fmt;

use crate::k8s::{DecodeError, Location, Str};

/// Why the files of `-f` could not be read.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("cannot read {file}: {source}")]
    Unreadable { file: Str, source: std::io::Error },
    #[error("{0} is a URL, and -f reads only files")]
    Url(Str),
    #[error("the folder {0} holds no .yaml, .yml or .json file")]
    EmptyFolder(Str),
    #[error("the folder {0} holds no manifest, kustomization or chart")]
    NoManifest(String),
    #[error("-f - is given twice, but stdin can be read only once")]
    StdinTwice,
    #[error("no Kubernetes object in {0}")]
    Empty(String),
    #[error("{location}: document {document}: {problem}")]
    Document { location: Location, document: usize, problem: Problem },
    #[error("{location}: document {document}: {object}: {source}")]
    Field { location: Location, document: usize, object: String, source: Box<DecodeError> },
}

/// Why a document was refused. None of these quotes the document, which may be a Secret.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("it is long, and no temporary file can hold it: {0}")]
    Spool(std::io::Error),
    #[error("it is not text")]
    Binary,
    #[error("invalid JSON: {0}")]
    Json(String),
    #[error("invalid YAML: {0}")]
    Yaml(String),
    #[error("it is a Helm template that was not rendered")]
    Template,
    #[error("it describes a Helm chart that was not rendered")]
    Chart,
    #[error("it is a kustomization that was not built")]
    Kustomization,
    #[error("it ends in the middle of a JSON value")]
    Truncated,
    #[error("it is {0}, not a Kubernetes object")]
    NotAnObject(&'static str),
    #[error("it has no {0}, so it is not a Kubernetes object")]
    Missing(&'static str),
    #[error("{field} must be {expected}")]
    Mistyped { field: &'static str, expected: &'static str },
    #[error("apiVersion: {kind} is served as {served}, not as {written}")]
    WrongGroup { kind: Str, served: String, written: Str },
    #[error("it is past the limit of {0}")]
    TooLarge(Limit),
}

/// A bound on the input, past which it is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    File,
    YamlDocument,
    Line,
    Documents,
    Object,
    Aliases,
    Depth,
}

/// A problem on a line of the file that is being read.
#[derive(Debug)]
pub(super) struct Fault {
    pub line: usize,
    pub problem: Problem,
}

impl Limit {
    /// The bound in bytes, but [`Limit::Depth`] is in levels and [`Limit::Documents`] is a count.
    pub const fn value(self) -> usize {
        match self {
            Self::File => 4000 << 20,
            Self::YamlDocument => 1024 << 20,
            Self::Line | Self::Object => 64 << 20,
            Self::Documents => 2_000_000,
            Self::Aliases => 16 << 20,
            Self::Depth => 128,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self {
            Self::File => "a file",
            Self::YamlDocument => "a YAML document",
            Self::Line => "a line of YAML",
            Self::Documents => {
                return write!(formatter, "{} documents or objects in a file", self.value());
            }
            Self::Object => "an object",
            Self::Aliases => "what a document's anchors and aliases repeat",
            Self::Depth => return write!(formatter, "{} levels of nesting", self.value()),
        };
        write!(formatter, "{} MiB for {what}", self.value() >> 20)
    }
}

impl Problem {
    /// This problem, on a line of the file.
    pub(super) fn on(self, line: usize) -> Fault {
        Fault { line, problem: self }
    }
}

impl InputError {
    /// What the user can do about the error.
    pub fn hint(&self) -> Option<&'static str> {
        Some(match self {
            Self::Url(_) => "Download it, and pipe it to -f -.",
            Self::EmptyFolder(_) => "-R also reads the folders inside it.",
            Self::NoManifest(_) => {
                "-R also reads the folders inside it. What .gitignore or .safeopsignore matches \
                 is not read."
            }
            Self::Empty(_) => "If a command made this input, check that it succeeded.",
            Self::Document { problem, .. } => match problem {
                Problem::Binary => "Unpack it, or save it as UTF-8.",
                Problem::Template | Problem::Chart => "Pipe helm template CHART to -f -.",
                Problem::Kustomization => "Pipe kubectl kustomize FOLDER to -f -.",
                Problem::Truncated => "The file was cut short. Make or copy it again.",
                Problem::Missing("apiVersion" | "kind") | Problem::NotAnObject(_) => {
                    "-f takes manifests, or what kubectl get prints with -o yaml or -o json. \
                     Render a chart with helm template first."
                }
                Problem::TooLarge(Limit::YamlDocument | Limit::Line) | Problem::Spool(_) => {
                    "Make the dump with -o json."
                }
                _ => return None,
            },
            _ => return None,
        })
    }
}

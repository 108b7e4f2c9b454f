//! The flags that every subcommand takes, before or after its name.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::complete::values;
use super::connection::{ConnectionFlags, IgnoredFlags};
use super::{Error, catalog};
use crate::cluster::connect;
use crate::k8s::duration;
use crate::report::Allowance;

/// The flags that every subcommand takes.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Options of every subcommand")]
pub struct Global {
    /// The namespace to check
    #[arg(short, long, global = true)]
    #[arg(add = values::namespaces())]
    pub namespace: Option<String>,
    /// Check files, not a cluster: a file, a folder or -
    #[arg(short = 'f', long = "filename", value_name = "PATH", global = true)]
    pub files: Vec<PathBuf>,
    /// Read the folders of -f recursively
    #[arg(short = 'R', long, global = true)]
    pub recursive: bool,
    /// Read no kubeconfig and contact no cluster
    #[arg(long, global = true, conflicts_with = "live")]
    pub offline: bool,
    /// With -f: check the cluster as if they were applied
    #[arg(long, global = true)]
    pub live: bool,
    /// What to print
    #[arg(short, long, value_enum, default_value_t, global = true)]
    pub output: Output,
    /// Show the fixes, ask, apply them and check again
    #[arg(long, global = true)]
    pub apply: bool,
    /// With -f: correct the files, and check again
    #[arg(long, global = true, requires = "files", conflicts_with = "apply")]
    pub write: bool,
    /// How long --apply waits for a rollout that the next fix depends on; 0 is no limit
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "5m")]
    #[arg(global = true)]
    pub rollout_timeout: Duration,
    /// Answer yes to every question
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// Accept these findings, so that they fail no run
    #[arg(long, value_name = "ID[=NS/NAME]", value_delimiter = ',', value_parser = allowance, global = true)]
    #[arg(add = values::finding_ids())]
    pub allow: Vec<Allowance>,
    /// Count warnings and unknowns as errors
    #[arg(long, global = true)]
    pub strict: bool,
    /// Log each request on stderr. It takes a level, as in -v=6; 0 is silent
    #[arg(short, long, alias = "v", value_name = "LEVEL", global = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    pub verbose: Option<i32>,
    #[command(flatten)]
    pub connection: ConnectionFlags,
    #[command(flatten)]
    ignored: IgnoredFlags,
}

/// The formats of `-o`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Output {
    /// The verdict, and each finding with its cause and fix
    #[default]
    Text,
    /// Only the fixes, for kubectl apply -f -
    Yaml,
    /// The whole report as one JSON value
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// JUnit XML, for a CI system's test report
    Junit,
    /// For a pull request comment or a job summary
    Markdown,
    /// One page to send to a team
    Html,
    /// Only the fixes, as patches for a kustomization
    Patch,
}

impl Output {
    /// For a command or a flag, named by `what`, that prints something other than a report.
    pub(super) fn without_report(self, what: &str) -> Result<Self, Error> {
        match self {
            Self::Text | Self::Yaml | Self::Json => Ok(self),
            _ => Err(Error::new(format!("{what} prints no report, so -o is text, yaml or json"))),
        }
    }
}

impl Global {
    pub(super) fn is_offline(&self) -> bool {
        self.offline || !(self.files.is_empty() || self.live)
    }

    pub(super) fn connect_options(&self) -> connect::Options {
        self.connection.options(self.namespace.clone())
    }
}

/// Reads one entry of `--allow`.
fn allowance(text: &str) -> Result<Allowance, String> {
    let (name, object) = match text.split_once('=') {
        Some((name, object)) => (name, Some(object)),
        None => (text, None),
    };
    let id = catalog::find(name.trim()).map_err(|unknown| unknown.to_string())?;
    let is_key = |key: &str| key.split('/').count() <= 2 && !key.split('/').any(str::is_empty);
    if object.is_some_and(|key| !is_key(key)) {
        return Err("after = comes NS/NAME, or NAME for an object in no namespace".into());
    }
    Ok(Allowance { id, object: object.map(Into::into) })
}

//! The flags that every subcommand takes, before or after its name.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::catalog;
use crate::report::Allowance;

#[derive(Args, Clone, Debug)]
pub struct Global {
    /// Judge manifests or a dump: a file, a folder or -. Implies --offline
    #[arg(short = 'f', long = "filename", value_name = "PATH", global = true)]
    pub files: Vec<PathBuf>,
    /// Read the folders of -f recursively
    #[arg(short = 'R', long, global = true)]
    pub recursive: bool,
    /// Read no kubeconfig and contact no cluster
    #[arg(long, global = true, conflicts_with = "live")]
    pub offline: bool,
    /// With -f: lay the files over the cluster's state
    #[arg(long, global = true)]
    pub live: bool,
    /// What to print
    #[arg(short, long, value_enum, default_value_t, global = true)]
    pub output: Output,
    /// Show the remediation, dry-run it, confirm, apply it and check again
    #[arg(long, global = true)]
    pub apply: bool,
    /// Answer yes to every question
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// Lower these findings, or one object's, from error to warning
    #[arg(long, value_name = "ID[=NS/NAME]", value_delimiter = ',', value_parser = allowance, global = true)]
    pub allow: Vec<Allowance>,
    /// Count warnings and unknowns as errors
    #[arg(long, global = true)]
    pub strict: bool,
    /// Log each request on stderr. A level, as in -v=6, is accepted; 0 is silent
    #[arg(short, long, alias = "v", value_name = "LEVEL", global = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    pub verbose: Option<u8>,
    /// The kubeconfig file to use
    #[arg(long, value_name = "PATH", global = true)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The namespace
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Output {
    /// The verdict, then each finding with its cause and its fix
    #[default]
    Text,
    /// Only the remediation, for kubectl apply -f -
    Yaml,
    /// The whole report as one JSON value
    Json,
}

fn allowance(text: &str) -> Result<Allowance, String> {
    let (name, object) =
        text.split_once('=').map_or((text, None), |(name, object)| (name, Some(object.into())));
    let id = catalog::ids()
        .find(|id| id.name == name)
        .ok_or_else(|| format!("no finding has the id {name:?}"))?;
    Ok(Allowance { id, object })
}

//! `audit`: every check, on some manifests, a cluster or a fleet.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use regex::Regex;

use super::complete::values;
use super::global::Output;
use super::{Error, Session, session};
use crate::audit::{self, Baseline, Check, Options};
use crate::cluster::Source;
use crate::cluster::connect::{self, kubeconfig};
use crate::drain::workloads::Loss;
use crate::k8s::Str;
use crate::manifest::{self, Manifests};
use crate::report::{Command, Exit};
use crate::scc::OpenShiftVersion;

const UNATTENDED_LOGIN: Duration = Duration::from_secs(30);
const LOGIN_BY_HAND: Duration = Duration::from_secs(120);

const EXAMPLES: &str = "\
Examples:
  # What would break in this cluster?
  kubectl safeops audit

  # Gate a pull request, with no cluster
  kubectl safeops audit -f manifests -R --strict

  # What if a zone went down?
  kubectl safeops audit --lose topology.kubernetes.io/zone

  # One page on a fleet, to send to its teams
  kubectl safeops audit --contexts '*' -o html > fleet.html";

/// Run every check on manifests, a cluster or a fleet
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only these checks
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = check())]
    only: Vec<Check>,
    /// Every context that matches, such as 'prod-*'
    #[arg(long, value_name = "GLOB", value_delimiter = ',', add = values::contexts())]
    contexts: Vec<String>,
    /// What if the nodes with this label were lost at once? Without a value, each value in turn
    #[arg(long, value_name = "LABEL[=VALUE]", value_parser = loss, add = values::node_labels())]
    lose: Option<Loss>,
    /// Hide the findings of this -o json report
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Judge by the SCCs of these versions
    #[arg(long, value_name = "VERSION", value_delimiter = ',', add = values::releases())]
    openshift_version: Vec<OpenShiftVersion>,
}

fn check() -> impl TypedValueParser<Value = Check> {
    PossibleValuesParser::new(Check::ALL.map(Check::name))
        .try_map(|name| Check::ALL.into_iter().find(|it| it.name() == name).ok_or("no such check"))
}

fn loss(text: &str) -> Result<Loss, &'static str> {
    let (label, value) = text.split_once('=').map_or((text, None), |(key, it)| (key, Some(it)));
    match label.is_empty() {
        true => Err("name a label of the nodes, such as topology.kubernetes.io/zone"),
        false => Ok(Loss { label: label.into(), value: value.map(Str::from) }),
    }
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let global = &session.global;
    if global.offline && global.files.is_empty() {
        return Err(Error::new("--offline leaves nothing to audit").hint("Give manifests with -f."));
    }
    let options = Options {
        namespace: global.namespace.as_deref().map(Str::from),
        only: args.only,
        lose: args.lose,
        releases: args.openshift_version,
        overlays: global.files.iter().map(|path| manifest::name(path)).collect(),
        baseline: args.baseline.as_deref().map(Baseline::read).transpose()?.unwrap_or_default(),
        policy: session.policy.clone(),
        connection: session.connection.clone(),
    };
    if options.lose.is_some() && !options.includes(Check::Drain) {
        return Err(Error::new("--lose is part of the drain check, which --only leaves out"));
    }
    if !args.contexts.is_empty() {
        return fleet(&args.contexts, options, session).await;
    }
    let source = session.source().await?;
    session.conclude_resolved(&source, async |it| Ok(audit::check(it, &options).await?)).await
}

async fn fleet(globs: &[String], options: Options, session: &Session) -> Result<Exit, Error> {
    let (global, connection) = (&session.global, session.global.connect_options());
    let for_one_cluster = [
        ("--context", connection.context.is_some()),
        ("--cluster", connection.cluster.is_some()),
        ("--server", connection.server.is_some()),
        ("--token", connection.token.is_some()),
        ("--apply", global.apply),
        ("--write", global.write),
        ("-o yaml", global.output == Output::Yaml),
        ("-o patch", global.output == Output::Patch),
    ];
    if let Some((flag, _)) = for_one_cluster.iter().find(|(_, is_given)| *is_given) {
        let error =
            Error::new(format!("{flag} is for one cluster, so it does not go with --contexts"));
        return Err(error.hint("Name one with --context alone."));
    }
    if global.is_offline() {
        let error = Error::new("--contexts reads clusters, and -f or --offline contacts none");
        return Err(error.hint("With -f, add --live."));
    }
    let contexts = matching(globs, &connection)?;
    let paths = manifest::expand(&global.files, global.recursive)?;
    let files = (!paths.is_empty()).then(|| Manifests::read(&paths, "default")).transpose()?;
    let login_timeout = login_timeout(connection.request_timeout, session.ui.is_interactive());
    let opener = |context: &Str| {
        let options = connect::Options {
            context: Some(context.to_string()),
            login_timeout,
            ..connection.clone()
        };
        let (files, ui) = (files.clone(), session.ui.clone());
        async move || {
            let server = session::connect(&ui, &options).await?;
            let files = files.map(|it| it.with_default_namespace(server.default_namespace()));
            Ok(Source { files, server: Some(server) })
        }
    };
    Ok(session.print(&audit::fleet(&contexts, opener, options.into()).await))
}

/// A credential plugin that hangs must not hold up the report on the other contexts.
fn login_timeout(request_timeout: Option<Duration>, is_interactive: bool) -> Option<Duration> {
    match request_timeout {
        Some(Duration::ZERO) => None,
        _ if is_interactive => Some(request_timeout.unwrap_or_default().max(LOGIN_BY_HAND)),
        _ => Some(request_timeout.unwrap_or(UNATTENDED_LOGIN)),
    }
}

/// A glob that matches nothing is most likely a slip, which must not leave a cluster out.
fn matching(globs: &[String], connection: &connect::Options) -> Result<Vec<Str>, Error> {
    let all = kubeconfig::load(connection)?.contexts;
    let mut contexts = Vec::new();
    for glob in globs {
        let pattern = regex::escape(glob).replace(r"\*", ".*").replace(r"\?", ".");
        let pattern = Regex::new(&format!("^{pattern}$")).map_err(Error::new)?;
        let before = contexts.len();
        contexts.extend(all.names().filter(|name| pattern.is_match(name)).map(Str::from));
        if contexts.len() == before {
            let error = Error::new(format!("no context matches {glob:?}")).hint("To list them:");
            return Err(error.command(Command::kubectl(["config", "get-contexts"])));
        }
    }
    contexts.sort();
    contexts.dedup();
    Ok(contexts)
}

impl From<audit::BaselineError> for Error {
    fn from(error: audit::BaselineError) -> Self {
        Self::new(error).hint("Make one with kubectl safeops audit -o json.")
    }
}

impl From<audit::Error> for Error {
    fn from(error: audit::Error) -> Self {
        match error {
            audit::Error::Connect(error) => error.into(),
            audit::Error::Cluster(error) => error.into(),
            audit::Error::Drain(error) => error.into(),
            audit::Error::Rbac(error) => error.into(),
            audit::Error::Capi(error) => error.into(),
            audit::Error::Scc(error) => error.into(),
            audit::Error::NoNamespace(_) | audit::Error::Thread(_) => Self::new(error),
            audit::Error::NothingToLose(_) => Self::new(error)
                .hint("It needs a cluster or a dump, and a label of its nodes. To list those:")
                .command(Command::kubectl(["get", "nodes", "--show-labels"])),
        }
    }
}

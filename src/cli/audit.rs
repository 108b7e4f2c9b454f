//! `audit`: every check, on some manifests, a cluster or a fleet.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use wildmatch::WildMatch;

use super::complete::values;
use super::global::{Global, Output};
use super::repository::{RenderFlags, only_plain_source};
use super::{Error, Session, session};
use crate::audit::{self, Baseline, Check, Options};
use crate::cluster::Source;
use crate::cluster::connect::{self, kubeconfig};
use crate::drain::workloads::Loss;
use crate::k8s::Str;
use crate::report::{Command, Exit};
use crate::repository::Repository;
use crate::scc::OpenShiftVersion;

/// How long a credential plugin may take in a fleet, without a terminal and with one.
const UNATTENDED_LOGIN: Duration = Duration::from_secs(30);
const LOGIN_BY_HAND: Duration = Duration::from_secs(120);

const EXAMPLES: &str = "\
Examples:
  # What would break in this cluster?
  kubectl safeops audit

  # Gate a pull request at the root of its repository, with no cluster
  kubectl safeops audit -f . -R

  # What if a zone went down?
  kubectl safeops audit --lose topology.kubernetes.io/zone

  # One page on a fleet, to send to its teams
  kubectl safeops audit --contexts '*' -o html > fleet.html";

/// Run every check on manifests, a cluster or a fleet
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Only these checks
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = check_parser())]
    only: Vec<Check>,
    /// Every context that matches, such as 'prod-*'
    #[arg(long, value_name = "GLOB", value_delimiter = ',', add = values::contexts())]
    contexts: Vec<String>,
    /// What if the nodes with this label were lost at once? Without a value, each value in turn
    #[arg(long, value_name = "LABEL[=VALUE]", value_parser = parse_loss, add = values::node_labels())]
    lose: Option<Loss>,
    /// Hide the findings of this -o json report
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Judge by the SCCs of these versions
    #[arg(long, value_name = "VERSION", value_delimiter = ',', add = values::releases())]
    openshift_version: Vec<OpenShiftVersion>,
    #[command(flatten)]
    render: RenderFlags,
}

fn check_parser() -> impl TypedValueParser<Value = Check> {
    PossibleValuesParser::new(Check::ALL.map(Check::name)).try_map(|name| {
        Check::ALL.into_iter().find(|check| check.name() == name).ok_or("no such check")
    })
}

fn parse_loss(text: &str) -> Result<Loss, &'static str> {
    let loss = match text.split_once('=') {
        Some((label, value)) => Loss { label: label.into(), value: Some(value.into()) },
        None => Loss { label: text.into(), value: None },
    };
    if loss.label.is_empty() {
        return Err("name a label of the nodes, such as topology.kubernetes.io/zone");
    }
    Ok(loss)
}

pub(crate) async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let global = &session.global;
    if global.offline && global.files.is_empty() {
        return Err(Error::new("--offline leaves nothing to audit").hint("Give manifests with -f."));
    }
    let options = Options {
        namespace: global.namespace.as_deref().map(Str::from),
        only: args.only,
        lose: args.lose,
        openshift_versions: args.openshift_version,
        baseline: args.baseline.as_deref().map(Baseline::read).transpose()?.unwrap_or_default(),
        policy: session.policy.clone(),
        connection: session.connection.clone(),
    };
    if options.lose.is_some() && !options.includes(Check::Drain) {
        return Err(Error::new("--lose is part of the drain check, which --only leaves out"));
    }
    if !args.contexts.is_empty() {
        return audit_fleet(&args.contexts, &args.render, options, session).await;
    }
    let server = session.server().await?;
    let mut input = args.render.options("audit", session, server.as_ref());
    input.is_openshift = !options.openshift_versions.is_empty();
    let repository = session.read_repository(input, server)?;
    let check = async |repository: &Repository| Ok(audit::check(repository, &options).await?);
    session.conclude_repository(&repository, check).await
}

async fn audit_fleet(
    globs: &[String],
    render: &RenderFlags,
    options: Options,
    session: &Session,
) -> Result<Exit, Error> {
    let connection = session.global.connect_options();
    refuse_flags_for_one_cluster(&session.global, &connection)?;
    let contexts = matching_contexts(globs, &connection)?;
    let repository = session.read_repository(render.options("audit", session, None), None)?;
    let mut files = None;
    if !session.global.files.is_empty() {
        files.clone_from(&only_plain_source(&repository, "--contexts")?.files);
    }
    let login_timeout = login_timeout(connection.request_timeout, session.ui.is_interactive());
    let opener = |context: &Str| {
        let options = connect::Options {
            context: Some(context.to_string()),
            login_timeout,
            ..connection.clone()
        };
        let files = files.clone();
        let ui = session.ui.clone();
        async move || {
            let server = session::connect(&ui, &options).await?;
            let files = files.map(|files| files.with_default_namespace(server.default_namespace()));
            Ok(Source { files, server: Some(server) })
        }
    };
    Ok(session.print(&audit::fleet(&contexts, &repository, opener, options.into()).await))
}

fn refuse_flags_for_one_cluster(
    global: &Global,
    connection: &connect::Options,
) -> Result<(), Error> {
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
    Ok(())
}

/// A credential plugin that hangs must not hold up the report on the other contexts.
fn login_timeout(request_timeout: Option<Duration>, is_interactive: bool) -> Option<Duration> {
    match request_timeout {
        Some(Duration::ZERO) => None,
        _ if is_interactive => Some(request_timeout.unwrap_or_default().max(LOGIN_BY_HAND)),
        _ => Some(request_timeout.unwrap_or(UNATTENDED_LOGIN)),
    }
}

/// The contexts that the globs match. A glob that matches none is an error: it is most likely a slip,
/// which would leave a cluster out.
fn matching_contexts(globs: &[String], connection: &connect::Options) -> Result<Vec<Str>, Error> {
    let all = kubeconfig::load(connection)?.contexts;
    let mut contexts = Vec::new();
    for glob in globs {
        let pattern = WildMatch::new(glob);
        let before = contexts.len();
        contexts.extend(all.names().filter(|name| pattern.matches(name)).map(Str::from));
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

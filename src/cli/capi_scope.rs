//! `capi-scope`: what a Cluster API autoscaler will touch, and whether it may.

use serde_json::json;

use super::complete::values;
use super::global::Output;
use super::{Error, Session};
use crate::authz::Version;
use crate::capi::{self, Generated, Options};
use crate::report::Exit;

const EXAMPLES: &str = "\
Examples:
  # Check every autoscaler in the management cluster
  kubectl safeops capi-scope

  # Fix one: its scope first, then its permissions
  kubectl safeops capi-scope cluster-autoscaler -n kube-system --apply

  # Judge one before it is installed
  helm template ./chart | kubectl safeops capi-scope -f - --live

  # Print a correctly scoped one for the cluster named blue
  kubectl safeops capi-scope --generate blue -n fleet";

/// The arguments of `capi-scope`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The autoscaler's workload. Without it, all are checked, or all in the namespace of -n
    #[arg(add = values::autoscalers())]
    name: Option<String>,
    /// The cluster whose nodes the autoscaler watches, where that cannot be told
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    workload_cluster: Option<String>,
    /// The autoscaler's version, where the image's tag does not tell, or for --generate
    #[arg(long, value_name = "VERSION")]
    autoscaler_version: Option<Version>,
    /// Print a complete autoscaler for this cluster in the namespace of -n
    #[arg(long, value_name = "CLUSTER", conflicts_with_all = ["write", "name", "workload_cluster"])]
    generate: Option<String>,
    /// The API group for --generate. Other groups are read as each autoscaler's CAPI_GROUP says
    #[arg(long, value_name = "GROUP", default_value = capi::DEFAULT_API_GROUP)]
    capi_group: String,
}

pub(crate) async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    if args.generate.is_some() && session.global.apply {
        let error = Error::new("--generate only prints, so it does not go with --apply");
        return Err(error.hint("Pipe its output to kubectl apply -f -."));
    }
    if args.generate.is_some() {
        session.global.output.without_report("--generate")?;
    }
    let mut source = session.source().await?;
    if let Some(server) = &mut source.server {
        // With pages, the number of requests would grow with the number of clusters.
        server.page_size = 0;
    }
    let options = Options {
        namespace: session.global.namespace.clone(),
        name: args.name,
        version: args.autoscaler_version,
        workload_cluster: args.workload_cluster,
        api_group: Some(args.capi_group),
    };
    match &args.generate {
        Some(cluster) => {
            Ok(print_generated(session, capi::generate(&source, &options, cluster).await?))
        }
        None => {
            session.conclude(&source, async |source| Ok(capi::check(source, &options).await?)).await
        }
    }
}

fn print_generated(session: &Session, Generated { objects, warnings }: Generated) -> Exit {
    for warning in &warnings {
        session.ui.warn(warning);
    }
    match session.global.output {
        Output::Json => {
            session.ui.json(&json!({"apiVersion": "v1", "kind": "List", "items": objects}))
        }
        _ => session.ui.yaml(&objects),
    }
    Exit::Ok
}

impl From<capi::Error> for Error {
    fn from(error: capi::Error) -> Self {
        match error {
            capi::Error::Cluster(error) => error.into(),
            other => Self::new(other),
        }
    }
}

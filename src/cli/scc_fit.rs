//! `scc-fit`: whether OpenShift admits these pods, why not, and the smallest fix.

use super::complete::values;
use super::global::Output;
use super::repository::RenderFlags;
use super::{Error, Session};
use crate::cluster::Source;
use crate::fix::{self, Observer, ResolvedReport, rewrite};
use crate::k8s::Str;
use crate::manifest::Manifests;
use crate::report::{Exit, Report};
use crate::repository::Repository;
use crate::scc::{self, IdRange, OpenShiftVersion, Options, Preference, Target};

const NO_WORKLOAD: &str = "the input holds no workload: no Pod, and no object with a pod template";

const EXAMPLES: &str = "\
Examples:
  # Test a chart for OpenShift, with no cluster
  helm template ./chart -n shop | kubectl safeops scc-fit -f -

  # Find out why a Deployment has no pods, and fix it
  kubectl safeops scc-fit deployment/keda-operator -n keda --apply

  # Would everything on this cluster move to OpenShift?
  kubectl safeops scc-fit -A --openshift-version 4.14,4.20

  # Correct a manifest on its way to the cluster
  kubectl safeops scc-fit -f keda.yaml --rewrite | kubectl apply -f -";

/// The arguments of `scc-fit`.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The workloads. Without any: all in the files, or else all in the namespace
    #[arg(value_name = "TYPE/NAME", add = values::workloads())]
    workloads: Vec<Target>,
    /// Judge the workloads of every namespace
    #[arg(short = 'A', long, conflicts_with = "workloads")]
    all_namespaces: bool,
    /// Use the default SCCs of these versions. Offline, the newest is assumed
    #[arg(long, value_name = "VERSION", value_delimiter = ',', add = values::releases())]
    openshift_version: Vec<OpenShiftVersion>,
    /// Judge against exactly these SCCs, as if they were granted
    #[arg(long, value_name = "NAME", value_delimiter = ',', add = values::sccs())]
    scc: Vec<Str>,
    /// The UIDs and groups of a namespace that is absent or has no SCC annotations
    #[arg(long, value_name = "START/SIZE")]
    uid_range: Option<IdRange>,
    /// Print only this kind of fix. By default, a grant comes only where an edit will not do
    #[arg(long, value_enum)]
    fix: Option<Fix>,
    /// Print the whole input of -f, corrected
    #[arg(long, conflicts_with_all = ["write", "chart_values"])]
    rewrite: bool,
    #[command(flatten)]
    render: RenderFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Fix {
    /// Edit the workload, and grant nothing
    Workload,
    /// Grant the narrowest SCC that admits the workload as it is
    Grant,
}

pub(crate) async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let global = &session.global;
    if args.rewrite && (global.files.is_empty() || global.apply || global.output == Output::Json) {
        let error = Error::new(
            "--rewrite prints the files of -f as YAML, so it needs -f and goes with neither --apply nor -o json",
        );
        return Err(error.hint("As a filter: kubectl safeops scc-fit -f - --rewrite"));
    }
    if matches!(args.fix, Some(Fix::Grant)) && !args.scc.is_empty() {
        return Err(Error::new("--scc ignores grants, so it does not go with --fix grant"));
    }
    if args.rewrite {
        global.output.without_report("--rewrite")?;
    }
    let options = Options {
        targets: args.workloads,
        namespace: global.namespace.as_deref().map(Str::from),
        all_namespaces: args.all_namespaces,
        openshift_versions: args.openshift_version,
        only_sccs: args.scc,
        uid_range: args.uid_range,
        preference: args.fix.map(|fix| match fix {
            Fix::Workload => Preference::Workload,
            Fix::Grant => Preference::Grant,
        }),
        policy: session.policy.clone(),
    };
    if args.rewrite {
        let source = session.source().await?;
        let files = source.files.as_ref().ok_or_else(|| Error::new(NO_WORKLOAD))?;
        return rewrite_files(session, &source, files, &options).await;
    }
    let server = session.server().await?;
    let mut input = args.render.options("scc-fit", session, server.as_ref());
    input.is_openshift = true;
    let repository = session.read_repository(input, server)?;
    let check = async |repository: &Repository| check(repository, &options, session).await;
    session.conclude_repository(&repository, check).await
}

/// Runs the check on each unit. Files without a workload are an error, as they are most likely the
/// wrong files, unless a folder holds something that could not be judged.
async fn check(
    repository: &Repository,
    options: &Options,
    session: &Session,
) -> Result<ResolvedReport, Error> {
    let is_in_any_unit = repository.units().iter().any(|unit| holds_target(&unit.source, options));
    let check_unit = async |source: &Source| {
        if is_in_any_unit && !holds_target(source, options) {
            return Ok(Report {
                not_applicable: Some(String::new()),
                ..Report::new("scc-fit", "", "")
            });
        }
        scc::check(source, options).await
    };
    let applies = |_: &Source, report: &Report| !has_no_workload(report);
    let resolved =
        repository.check(&session.policy, &session.connection, check_unit, &applies).await?;
    let has_files = repository.units().iter().any(|unit| unit.source.files.is_some());
    let has_gap = repository.inventory().is_some() && !resolved.report.findings.is_empty();
    if has_files && !has_gap && has_no_workload(&resolved.report) {
        let hint = "Give rendered manifests with -f; for a folder with subfolders, add -R.";
        return Err(Error::new(NO_WORKLOAD).hint(hint));
    }
    Ok(resolved)
}

/// Whether the files hold an object with the name of one of the workloads on the command line.
fn holds_target(source: &Source, options: &Options) -> bool {
    let mut entries = source.files.iter().flat_map(Manifests::entries);
    !options.targets.is_empty()
        && entries.any(|entry| options.targets.iter().any(|target| target.name == entry.name))
}

fn has_no_workload(report: &Report) -> bool {
    report.not_applicable.is_some() && report.subjects.is_empty()
}

/// `--rewrite`: prints the files with their fixes made. The exit status is that of a second check,
/// of the output, so that a pipe goes on once all is corrected.
async fn rewrite_files(
    session: &Session,
    source: &Source,
    files: &Manifests,
    options: &Options,
) -> Result<Exit, Error> {
    let ui = &session.ui;
    let report = scc::check(source, options).await?;
    if has_no_workload(&report) {
        ui.warn(NO_WORKLOAD);
        ui.document(&rewrite::corrected(files, &Default::default()));
        return Ok(Exit::Ok);
    }
    let resolved = session.resolve_check(source, report).await?;
    let text = rewrite::corrected(files, &resolved.remediation);
    let mut exit = resolved.exit();
    ui.findings(&resolved);
    let corrections = resolved.remediation.objects().len();
    if corrections > 0 {
        let files = Some(Manifests::from_text("the output", &text, files.default_namespace())?);
        let output = Source { files, server: source.server.clone() };
        let mut recheck = scc::check(&output, options).await?;
        fix::accept_annotated(&output, &mut recheck, &session.policy).await;
        recheck.apply_allowances(&session.policy);
        exit = recheck.exit(&session.policy);
        let corrections = crate::words::count(corrections, "object");
        ui.status(&format!(
            "\nThe output changes or adds {corrections}. Now: {}",
            recheck.verdict.ok
        ));
    }
    ui.document(&text);
    Ok(exit)
}

impl From<scc::Error> for Error {
    fn from(error: scc::Error) -> Self {
        match error {
            scc::Error::Cluster(error) => error.into(),
            other => match other.hint() {
                Some(hint) => Self::new(other).hint(hint),
                None => Self::new(other),
            },
        }
    }
}

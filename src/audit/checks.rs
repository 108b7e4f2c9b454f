//! Runs each check on one source, where the check applies.

use futures::FutureExt;

use super::error::Error;
use super::options::{Check, Options};
use super::outcome::CheckOutcome;
use super::{ids, left_out};
use crate::cluster::{self, Discovery, Source};
use crate::concurrent::try_join_all;
use crate::drain::workloads;
use crate::k8s::{Kind, ObjectRef, PartialObjectMeta, WorkloadKind};
use crate::manifest::Manifests;
use crate::report::{Finding, Report, Severity};
use crate::repository::{self, EmbeddedObjects};
use crate::{capi, rbac, scc, words};

/// What one check judged and found.
pub(super) struct CheckResult {
    pub outcome: CheckOutcome,
    pub findings: Vec<Finding>,
}

impl CheckResult {
    fn skipped(check: Check, reason: &str) -> Self {
        Self { outcome: CheckOutcome::skipped(check, reason), findings: Vec::new() }
    }

    fn of_report(check: Check, report: Report) -> Self {
        Self { outcome: CheckOutcome::judged(check, report.subjects), findings: report.findings }
    }
}

/// One result for each of [`Check::ALL`]. In a fleet, the namespace of `-n` and the label of
/// `--lose` may be in only some clusters, so their absence is no error there.
pub(super) async fn run(
    source: &Source,
    is_fleet: bool,
    options: &Options,
) -> Result<Vec<CheckResult>, Error> {
    if let Some(namespace) = &options.namespace
        && source.files.is_none()
        && let Ok(None) = source.get::<PartialObjectMeta>(&Kind::NAMESPACE, "", namespace).await?
    {
        if !is_fleet {
            return Err(Error::NoNamespace(namespace.clone()));
        }
        let reason = format!("There is no namespace {namespace}.");
        return Ok(Check::ALL.map(|check| CheckResult::skipped(check, &reason)).into());
    }
    if let Some(files) = &source.files {
        files.require_built().map_err(cluster::Error::from)?;
    }
    let start = |check: Check| match check {
        _ if !options.includes(check) => {
            let skipped = CheckResult::skipped(check, "--only leaves it out.");
            std::future::ready(Ok(skipped)).boxed_local()
        }
        Check::Drain => check_drain(source, is_fleet, options).boxed_local(),
        Check::Rbac => check_rbac(source, options).boxed_local(),
        Check::Capi => check_capi(source, options).boxed_local(),
        Check::Scc => check_scc(source, options).boxed_local(),
    };
    let mut results = try_join_all(Check::ALL.map(start)).await?;
    if let Some(files) = &source.files {
        add_left_out(&mut results, files, options);
    }
    Ok(results)
}

/// Adds what no check saw of the files to the first check that ran, or else to the first.
fn add_left_out(results: &mut [CheckResult], files: &Manifests, options: &Options) {
    let first_that_ran = results.iter().position(|result| result.outcome.ran());
    let result = &mut results[first_that_ran.unwrap_or(0)];
    if first_that_ran.is_some() {
        result.findings.extend(left_out::replaced_objects(files));
    }
    let namespaces = left_out::other_namespaces(files, options);
    // Of a dump, as of its cluster, -n is meant to pick one namespace. A chart's other namespaces
    // are rather overlooked.
    if !files.holds(&Kind::NODE) {
        for (namespace, first_object) in namespaces {
            result.findings.push(left_out::namespace_finding(&namespace, first_object));
        }
    } else if !namespaces.is_empty() {
        let names = words::list(namespaces.keys());
        result.outcome.limits.push(format!("-n leaves out the workloads of {names}."));
    }
}

fn unchecked(message: String) -> Finding {
    Finding::new(ids::AUDIT_UNCHECKED, Severity::Unknown, message)
}

fn drain_options(options: &Options) -> workloads::Options {
    workloads::Options {
        namespace: options.namespace.clone(),
        lose: options.lose.clone(),
        is_openshift: !options.openshift_versions.is_empty(),
        policy: options.policy.clone(),
    }
}

async fn check_drain(
    source: &Source,
    is_fleet: bool,
    options: &Options,
) -> Result<CheckResult, Error> {
    let checked = workloads::check(source, &drain_options(options)).await?;
    let mut findings = checked.findings;
    if let Some(why) = checked.loss_unjudged {
        if !is_fleet {
            return Err(Error::NothingToLose(why));
        }
        findings.push(unchecked(format!("Could not judge --lose: {why}.")));
    }
    let mut subjects = checked.subjects;
    for embedded in source.files.iter().flat_map(repository::embedded_objects) {
        if let Some(of_embedded) = check_embedded(&embedded, options).await {
            findings.extend(of_embedded);
            subjects.push(embedded.holder);
        }
    }
    if subjects.is_empty() && findings.is_empty() && checked.nodes.is_empty() {
        let reason = match &options.namespace {
            Some(namespace) => format!("There is no workload in namespace {namespace}."),
            None => "There is no workload.".into(),
        };
        return Ok(CheckResult::skipped(Check::Drain, &reason));
    }
    let mut outcome = CheckOutcome::judged(Check::Drain, subjects);
    outcome.nodes = checked.nodes;
    outcome.limits = checked.not_run;
    Ok(CheckResult { outcome, findings })
}

/// The drain's findings on the workloads within a Template or a ClusterServiceVersion. It is `None`
/// for one that holds no workload.
async fn check_embedded(embedded: &EmbeddedObjects, options: &Options) -> Option<Vec<Finding>> {
    let source = match embedded.manifests() {
        Ok(files) => Source { files: Some(files), server: None },
        Err(error) => return Some(vec![embedded.not_judged(&error)]),
    };
    let options = workloads::Options { lose: None, ..drain_options(options) };
    match workloads::check(&source, &options).await {
        Ok(checked) if checked.subjects.is_empty() => None,
        Ok(checked) => {
            let findings = checked.findings.into_iter();
            Some(findings.filter_map(|finding| embedded.move_to_holder(finding)).collect())
        }
        Err(error) => Some(vec![embedded.not_judged(&error)]),
    }
}

async fn check_rbac(source: &Source, options: &Options) -> Result<CheckResult, Error> {
    let namespaces = match &options.namespace {
        Some(namespace) => rbac::Namespaces::One(namespace.to_string()),
        None => rbac::Namespaces::All,
    };
    let options = rbac::Options {
        namespaces,
        policy: options.policy.clone(),
        roles_may_be_elsewhere: true,
        ..rbac::Options::default()
    };
    let mut report = rbac::check(source, &options).await?;
    if report.findings.iter().any(|finding| finding.id == rbac::ids::NO_COMPONENT) {
        return Ok(CheckResult::skipped(Check::Rbac, "No workload has a profile."));
    }
    report.findings.retain(|finding| !is_on_unplaced_workloads(finding));
    Ok(CheckResult::of_report(Check::Rbac, report))
}

/// Whether a finding only says that some workloads name no namespace. In a repository those need not
/// belong to any component, whereas an account, a role or a binding may decide its permissions.
fn is_on_unplaced_workloads(finding: &Finding) -> bool {
    let is_workload =
        |object: &ObjectRef| Kind::named(&object.kind).and_then(WorkloadKind::of).is_some();
    finding.id == rbac::ids::SOME_WITHOUT_NAMESPACE && finding.related.iter().all(is_workload)
}

async fn check_capi(source: &Source, options: &Options) -> Result<CheckResult, Error> {
    let namespace = options.namespace.as_deref();
    if capi::is_absent(source, namespace).await? {
        return Ok(CheckResult::skipped(Check::Capi, "There is no Cluster API autoscaler."));
    }
    let options =
        capi::Options { namespace: namespace.map(Into::into), ..capi::Options::default() };
    Ok(CheckResult::of_report(Check::Capi, capi::check(source, &options).await?))
}

async fn check_scc(source: &Source, options: &Options) -> Result<CheckResult, Error> {
    if options.openshift_versions.is_empty() && !is_openshift(source).await? {
        let reason = match source.server {
            Some(_) => "The cluster is not OpenShift.",
            None => "It needs --openshift-version.",
        };
        return Ok(CheckResult::skipped(Check::Scc, reason));
    }
    let scc_options = scc::Options {
        namespace: options.namespace.clone(),
        all_namespaces: options.namespace.is_none(),
        openshift_versions: options.openshift_versions.clone(),
        policy: options.policy.clone(),
        ..scc::Options::default()
    };
    let mut report = match scc::check(source, &scc_options).await {
        Err(error @ scc::Error::Unread(_)) => {
            let mut result = CheckResult::skipped(Check::Scc, "No workload could be read.");
            result.findings.push(unchecked(format!("Could not check the SCCs: {error}.")));
            return Ok(result);
        }
        report => report?,
    };
    if let Some(reason) = &report.not_applicable {
        return Ok(CheckResult::skipped(Check::Scc, reason));
    }
    // scc-fit judges every workload of the files, whatever its namespace.
    let is_asked = |object: &ObjectRef| {
        options.namespace.is_none()
            || object.namespace.is_none()
            || object.namespace == options.namespace
    };
    report.findings.retain(|finding| finding.object.as_ref().is_none_or(is_asked));
    report.subjects.retain(is_asked);
    let limits = report.epilogue.drain(..).map(|advice| advice.text).collect();
    let mut result = CheckResult::of_report(Check::Scc, report);
    result.outcome.limits = limits;
    Ok(result)
}

/// Whether the source is an OpenShift cluster, or a dump of one. An SCC alone does not tell, since
/// a chart may bring one for some of its users.
async fn is_openshift(source: &Source) -> Result<bool, cluster::Error> {
    Ok(match (&source.server, &source.files) {
        (Some(server), _) => Discovery::of(server).groups().await?.contains_key(&Kind::SCC.group),
        (None, Some(files)) => files.holds(&Kind::SCC) && files.holds(&Kind::NODE),
        (None, None) => false,
    })
}

//! Asks each domain its question, where that applies.

use futures::FutureExt;
use futures::future::try_join_all;

use super::error::Error;
use super::ids;
use super::options::{Check, Options};
use crate::cluster::{self, Discovery, Source};
use crate::drain::workloads;
use crate::k8s::{Kind, ObjectRef, PartialObjectMeta};
use crate::manifest::{Duplicate, Manifests};
use crate::report::NodeVerdict;
use crate::report::{Finding, Report, Severity};
use crate::{capi, rbac, scc, words};

/// One check in one context.
pub struct Run {
    pub check: Check,
    pub status: Status,
    pub findings: Vec<Finding>,
    pub subjects: Vec<ObjectRef>,
    pub nodes: Vec<NodeVerdict>,
    /// Sentences on what it left out or assumed.
    pub limits: Vec<String>,
}

pub enum Status {
    /// With what it judged, such as "3 components".
    Ran(String),
    /// With the reason, as a sentence.
    Skipped(String),
}

impl Run {
    pub fn skipped(check: Check, reason: &str) -> Self {
        let (findings, subjects, nodes, limits) = Default::default();
        Self { check, status: Status::Skipped(reason.into()), findings, subjects, nodes, limits }
    }

    fn of(check: Check, report: Report, noun: &str) -> Self {
        let Report { findings, subjects, .. } = report;
        let status = Status::Ran(words::count(subjects.len(), noun));
        Self { status, findings, subjects, ..Self::skipped(check, "") }
    }

    pub fn ran(&self) -> bool {
        matches!(self.status, Status::Ran(_))
    }
}

/// One for each of [`Check::ALL`]. In a fleet, a namespace or a label may be in only some clusters.
pub async fn run(source: &Source, is_fleet: bool, options: &Options) -> Result<Vec<Run>, Error> {
    if let Some(namespace) = options.namespace.as_ref().filter(|_| source.files.is_none())
        && let Ok(None) = source.get::<PartialObjectMeta>(&Kind::NAMESPACE, "", namespace).await?
    {
        let reason = format!("There is no namespace {namespace}.");
        let runs = is_fleet.then(|| Check::ALL.map(|check| Run::skipped(check, &reason)).into());
        return runs.ok_or_else(|| Error::NoNamespace(namespace.clone()));
    }
    source.files.iter().try_for_each(Manifests::require_built).map_err(cluster::Error::from)?;
    let run = |check: Check| match check {
        _ if !options.includes(check) => {
            std::future::ready(Ok(Run::skipped(check, "--only leaves it out."))).boxed_local()
        }
        Check::Drain => drain(source, is_fleet, options).boxed_local(),
        Check::Rbac => rbac(source, options).boxed_local(),
        Check::Capi => capi(source, options).boxed_local(),
        Check::Scc => scc(source, options).boxed_local(),
    };
    let mut runs = try_join_all(Check::ALL.map(run)).await?;
    if let (Some(files), Some(run)) = (&source.files, runs.iter_mut().find(|it| it.ran())) {
        run.findings.extend(duplicates(files, options));
    }
    Ok(runs)
}

/// As in folders for several environments, whose objects name no namespace.
fn duplicates(files: &Manifests, options: &Options) -> impl Iterator<Item = Finding> {
    let is_overlay = |it: &Duplicate| options.overlays.contains(&it.kept.file);
    files.duplicates().into_iter().filter(move |it| !is_overlay(it)).map(|it| {
        let Duplicate { object, replaced, kept } = it;
        let message = format!(
            "Could not check it as {replaced} has it: {kept} has it otherwise, and counts instead."
        );
        unchecked(message).on(object).hint("Audit each environment's folder by itself.")
    })
}

fn unchecked(message: String) -> Finding {
    Finding::new(ids::AUDIT_UNCHECKED, Severity::Unknown, message)
}

async fn drain(source: &Source, is_fleet: bool, options: &Options) -> Result<Run, Error> {
    let Options { namespace, lose, policy, .. } = options;
    let options = workloads::Options {
        namespace: namespace.clone(),
        lose: lose.clone(),
        is_openshift: !options.releases.is_empty(),
        policy: policy.clone(),
    };
    let workloads::Outcome { mut findings, nodes, subjects, not_run, loss_unjudged } =
        workloads::check(source, &options).await?;
    match loss_unjudged {
        Some(why) if is_fleet => {
            findings.push(unchecked(format!("Could not judge --lose: {why}.")))
        }
        Some(why) => return Err(Error::NothingToLose(why)),
        None => {}
    }
    if subjects.is_empty() && findings.is_empty() && nodes.is_empty() {
        return Ok(Run::skipped(Check::Drain, "There is no workload."));
    }
    let pdbs = subjects.iter().filter(|it| it.kind == Kind::PDB.name).count();
    let counts = [(subjects.len() - pdbs, "workload"), (pdbs, "PDB"), (nodes.len(), "node")];
    let counts = counts.into_iter().filter(|(count, noun)| *count > 0 || *noun == "workload");
    let status = Status::Ran(words::list(counts.map(|(count, noun)| words::count(count, noun))));
    Ok(Run { check: Check::Drain, status, findings, subjects, nodes, limits: not_run })
}

async fn rbac(source: &Source, options: &Options) -> Result<Run, Error> {
    let one = options.namespace.as_ref().map(|it| rbac::Namespaces::One(it.to_string()));
    let options = rbac::Options {
        namespaces: one.unwrap_or_default(),
        policy: options.policy.clone(),
        roles_may_be_elsewhere: true,
        ..rbac::Options::default()
    };
    let report = rbac::check(source, &options).await?;
    if report.findings.iter().any(|finding| finding.id == rbac::ids::NO_COMPONENT) {
        return Ok(Run::skipped(Check::Rbac, "No workload has a profile."));
    }
    Ok(Run::of(Check::Rbac, report, "service account"))
}

async fn capi(source: &Source, options: &Options) -> Result<Run, Error> {
    let namespace = options.namespace.as_deref();
    if capi::is_absent(source, namespace).await? {
        return Ok(Run::skipped(Check::Capi, "There is no Cluster API autoscaler."));
    }
    let options =
        capi::Options { namespace: namespace.map(Into::into), ..capi::Options::default() };
    Ok(Run::of(Check::Capi, capi::check(source, &options).await?, "autoscaler"))
}

async fn scc(source: &Source, options: &Options) -> Result<Run, Error> {
    if options.releases.is_empty() && !is_openshift(source).await? {
        let reason = match source.server {
            Some(_) => "The cluster is not OpenShift.",
            None => "It needs --openshift-version.",
        };
        return Ok(Run::skipped(Check::Scc, reason));
    }
    let (namespace, releases) = (options.namespace.clone(), options.releases.clone());
    let all_namespaces = namespace.is_none();
    let policy = options.policy.clone();
    let options = scc::Options {
        namespace,
        all_namespaces,
        openshift_versions: releases,
        policy,
        ..scc::Options::default()
    };
    let mut report = match scc::check(source, &options).await {
        Err(error @ scc::Error::Unread(_)) => {
            let findings = vec![unchecked(format!("Could not check the SCCs: {error}."))];
            return Ok(Run { findings, ..Run::skipped(Check::Scc, "No workload could be read.") });
        }
        report => report?,
    };
    if let Some(reason) = &report.not_applicable {
        return Ok(Run::skipped(Check::Scc, reason));
    }
    // Of files, it judges every workload.
    let is_asked = |it: &ObjectRef| {
        all_namespaces || it.namespace.is_none() || it.namespace == options.namespace
    };
    report.findings.retain(|finding| finding.object.as_ref().is_none_or(is_asked));
    report.subjects.retain(is_asked);
    let limits = report.epilogue.drain(..).map(|advice| advice.text).collect();
    Ok(Run { limits, ..Run::of(Check::Scc, report, "workload") })
}

/// A chart may bring an SCC for some of its users. Only a dump has nodes as well.
async fn is_openshift(source: &Source) -> Result<bool, cluster::Error> {
    Ok(match (&source.server, &source.files) {
        (Some(server), _) => Discovery::of(server).groups().await?.contains_key(&Kind::SCC.group),
        (None, files) => {
            files.as_ref().is_some_and(|it| it.holds(&Kind::SCC) && it.holds(&Kind::NODE))
        }
    })
}

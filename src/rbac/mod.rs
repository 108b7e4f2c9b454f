//! `can-i-profile`: whether a subject holds all that a component needs.
//!
//! `snapshot` reads, `authorizer` decides what is needed and why it is refused, `checks` makes the
//! findings, `fixes` makes the grants and edits, and `view` reports.

mod authorizer;
mod checks;
mod error;
mod fixes;
pub mod ids;
mod options;
mod snapshot;
mod view;

use std::sync::Arc;

pub use error::Error;
pub use options::{Namespaces, Options, Selection};
pub use snapshot::input::{ProfileInput, read_audit_logs, read_logs, read_profile};
pub use snapshot::log::{AuditedRequests, Denial, Log};

use crate::authz::{Need, Profile, Purpose};
use crate::cluster::{ResourceScopes, Source};
use crate::report::{Finding, Report, Severity};
use authorizer::query::AccessQuery;
use authorizer::{cause, needs, slips};
use checks::{bindings, excess, least, permissions};
use fixes::Remedy;
use snapshot::log::LoggedNamespace;
use snapshot::resolve::ResolvedOptions;
use snapshot::{Snapshot, release_namespace};
use view::View;

/// All that is settled before the first access review.
struct Plan<'a> {
    check: ResolvedOptions<'a>,
    /// The source, if objects of its files had to be moved to the release's namespace.
    placed: Option<Source>,
    queries: Vec<AccessQuery>,
    served: ResourceScopes,
    findings: Vec<Finding>,
}

pub async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    let Plan { check, placed, queries, served, mut findings } = plan(source, options).await?;
    let mut snapshot =
        Snapshot::gather(&check, placed.as_ref().unwrap_or(source), queries, served).await?;
    slips::add_needs(&mut snapshot, options);

    // With no request to go by, everything would count as unused.
    let shrinks = options.least.as_ref().is_some_and(|audited| audited.allowed > 0);
    let mut excess = (options.excess || shrinks).then(Vec::new);
    for result in &snapshot.results {
        let causes = cause::causes(result, &snapshot, &options.policy);
        let remedy = Remedy::new(result, &causes, &snapshot, &options.policy);
        findings.extend(permissions::findings(result, &causes, &remedy, &snapshot, options));
        findings.extend(bindings::findings(result, &snapshot));
        let mut holds_more = false;
        if let Some(entries) = &mut excess {
            let held = excess::beyond(result, &snapshot.evaluator);
            let severity = if shrinks { Severity::Warning } else { Severity::Info };
            findings.extend(excess::findings(&held, &snapshot.evaluator, severity));
            entries.extend(excess::json(&result.subject, &held));
            holds_more = !held.is_empty();
        }
        if let Some(audited) = &options.least {
            findings.extend(least::findings(audited, result, &remedy, holds_more));
        }
    }
    findings.extend(bindings::of_the_run(&snapshot));

    let is_empty = snapshot.results.iter().all(|result| result.verdicts.is_empty());
    let only_profiles = !check.inputs.is_empty() && options.log.is_none();
    if is_empty && only_profiles && findings.iter().all(|it| it.severity == Severity::Info) {
        let message = "The profile has no need that applies.";
        let hint = "Optional needs take --include-optional, and separate steps --step.";
        findings.push(Finding::new(ids::UNKNOWN, Severity::Unknown, message).hint(hint));
    }
    let denials = options.log.iter().flat_map(|log| &log.denials);
    let view = View {
        results: snapshot.results,
        is_discovery: check.is_discovery(),
        components: check.components.into_iter().map(|(_, component)| component).collect(),
        denials: denials.map(|(denial, _)| denial.clone()).collect(),
        excess,
    };
    Ok(view.report(findings))
}

/// The needs that [`check`] asks about, as the text of a profile file of this name.
pub async fn profile_file(source: &Source, options: &Options, name: &str) -> Result<String, Error> {
    let Plan { queries, .. } = plan(source, options).await?;
    if queries.len() > 1 {
        return Err(Error::SaveOfSeveral(
            queries.iter().map(|it| it.subject.to_string()).collect(),
        ));
    }
    let needs = queries.into_iter().flat_map(|query| query.needs).filter_map(|need| {
        // Saved without its namespace, it would become a need in all of them.
        if need.source.context().is_some_and(|it| it.namespace == LoggedNamespace::Unnamed) {
            return None;
        }
        let stated = || {
            Arc::new(Purpose {
                consequence: need.source.consequence().into(),
                ..Purpose::default()
            })
        };
        Some(Need {
            purpose: need.source.purpose().cloned().unwrap_or_else(stated),
            permission: need.permission,
        })
    });
    Profile::file_of(name, &Vec::from_iter(needs)).map_err(Error::Unsaved)
}

async fn plan<'a>(source: &Source, options: &'a Options) -> Result<Plan<'a>, Error> {
    let mut findings = options.log.as_ref().map(checks::log::findings).unwrap_or_default();
    let files =
        source.files.as_ref().map(|files| release_namespace::place(files, options, &mut findings));
    let placed = files
        .transpose()?
        .flatten()
        .map(|files| Source { files: Some(files), server: source.server.clone() });
    let source = placed.as_ref().unwrap_or(source);

    let check = ResolvedOptions::resolve(source, options, &mut findings).await?;
    // A manifest that is both the profile and the input says the same twice.
    findings.dedup_by(|one, other| one.message == other.message);
    let mut queries = needs::queries(&check, &mut findings);
    let resources =
        queries.iter().flat_map(|query| &query.needs).filter_map(|it| it.permission.resource());
    let served =
        ResourceScopes::gather(source, resources.map(|it| (it.group.as_str(), it.split().0)))
            .await?;
    findings.extend(queries.iter_mut().filter_map(|query| query.normalize(&served)));
    Ok(Plan { check, placed, queries, served, findings })
}

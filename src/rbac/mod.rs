//! `can-i-profile`: whether a subject holds all that a component needs.
//!
//! `input` and `log` read the user's files, and `snapshot` the objects. `authorizer` decides what is
//! needed and why it is refused, `checks` makes the findings, `fixes` makes the grants and edits,
//! and `view` reports.

mod authorizer;
mod checks;
mod error;
mod fixes;
pub mod ids;
mod input;
mod log;
mod options;
mod snapshot;
mod view;

use std::sync::Arc;

pub use error::Error;
pub use input::{ProfileInput, read_audit_logs, read_logs, read_profile};
pub use log::{AuditedRequests, Denial, Log};
pub use options::{Namespaces, Options, Selection};

use crate::authz::{Need, Permission, Profile, Purpose};
use crate::cluster::{ResourceScopes, Source};
use crate::report::{Finding, Report};
use authorizer::{cause, needs, slips};
use checks::excess;
use snapshot::query::AccessQuery;

use log::LoggedNamespace;
use snapshot::resolve::ResolvedOptions;
use snapshot::{Snapshot, release_namespace};
use view::View;

/// All that is settled before the first access review.
struct Plan<'a> {
    resolved: ResolvedOptions<'a>,
    /// The source, if objects of its files had to be moved to the release's namespace.
    placed: Option<Source>,
    queries: Vec<AccessQuery>,
    served: ResourceScopes,
    findings: Vec<Finding>,
}

/// Checks that each subject holds what the options say it needs.
pub async fn check(source: &Source, options: &Options) -> Result<Report, Error> {
    let Plan { resolved, placed, queries, served, mut findings } = plan(source, options).await?;
    let source = placed.as_ref().unwrap_or(source);
    let mut snapshot = Snapshot::gather(&resolved, source, queries, served).await?;
    slips::add_needs(&mut snapshot, options);

    let mut excess_entries = Vec::new();
    for result in &snapshot.results {
        let excess = if options.lists_excess() {
            excess::beyond_needs(result, &snapshot.evaluator)
        } else {
            Vec::new()
        };
        findings.extend(checks::of_subject(result, &excess, &snapshot, options));
        excess_entries.extend(excess::json(&result.subject, &excess));
    }
    findings.extend(checks::environment::findings(&snapshot));
    let has_only_profiles = !resolved.inputs.is_empty() && options.log.is_none();
    if has_only_profiles {
        findings.extend(checks::nothing_checked(&snapshot, &findings));
    }

    let denials = options.log.iter().flat_map(|log| &log.denials);
    let view = View {
        results: snapshot.results,
        is_discovery: resolved.is_discovery(),
        components: resolved.components.into_iter().map(|(_, component)| component).collect(),
        denials: denials.map(|(denial, _)| denial.clone()).collect(),
        excess: options.lists_excess().then_some(excess_entries),
    };
    Ok(view.report(findings))
}

/// The text of a profile file, and the needs that were left out of it.
pub struct ProfileFile {
    pub text: String,
    /// The grant of each is withheld, whereas that of a profile's need is printed.
    pub withheld: Vec<Permission>,
}

/// The needs that [`check`] asks about, as a profile of this name.
pub async fn profile_file(
    source: &Source,
    options: &Options,
    name: &str,
) -> Result<ProfileFile, Error> {
    let Plan { resolved, placed, queries, served, .. } = plan(source, options).await?;
    if queries.len() > 1 {
        let subjects = queries.iter().map(|query| query.subject.to_string());
        return Err(Error::SaveOfSeveral(subjects.collect()));
    }
    let source = placed.as_ref().unwrap_or(source);
    let snapshot = Snapshot::gather(&resolved, source, queries, served).await?;
    let mut needs = Vec::new();
    let mut withheld = Vec::new();
    for result in &snapshot.results {
        for need in &result.needs {
            if cause::is_too_risky(need, &result.subject, &snapshot, &options.policy) {
                withheld.push(need.permission.clone());
                continue;
            }
            // A denial whose namespace the log leaves out would be saved as a need in every namespace.
            if need
                .source
                .context()
                .is_some_and(|context| context.namespace == LoggedNamespace::Unnamed)
            {
                continue;
            }
            let purpose = match need.source.purpose() {
                Some(purpose) => Arc::clone(purpose),
                None => Arc::new(Purpose {
                    consequence: need.source.consequence().into(),
                    ..Purpose::default()
                }),
            };
            needs.push(Need { purpose, permission: need.permission.clone() });
        }
    }
    if needs.is_empty() && !withheld.is_empty() {
        return Err(Error::AllWithheld);
    }
    let text = Profile::file_of(name, &needs).map_err(Error::Unsaved)?;
    Ok(ProfileFile { text, withheld })
}

/// Works out who is checked, and for which permissions.
async fn plan<'a>(source: &Source, options: &'a Options) -> Result<Plan<'a>, Error> {
    let mut findings = options.log.as_ref().map(checks::log::findings).unwrap_or_default();
    let mut placed = None;
    if let Some(files) = &source.files
        && let Some(moved) = release_namespace::place(files, options, &mut findings)?
    {
        placed = Some(Source { files: Some(moved), server: source.server.clone() });
    }
    let source = placed.as_ref().unwrap_or(source);

    let resolved = ResolvedOptions::resolve(source, options, &mut findings).await?;
    // A manifest that is both the profile and the input gives the same finding twice.
    findings.dedup_by(|one, other| one.message == other.message);
    let mut queries = needs::queries(&resolved, &mut findings);
    let needs = queries.iter().flat_map(|query| &query.needs);
    let resources = needs.filter_map(|need| need.permission.resource());
    let names = resources.map(|resource| (resource.group.as_str(), resource.split().0));
    let served = ResourceScopes::gather(source, names).await?;
    for query in &mut queries {
        findings.extend(query.normalize(&served));
    }
    Ok(Plan { resolved, placed, queries, served, findings })
}

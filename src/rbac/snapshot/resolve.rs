//! From the options to a subject, namespaces and profiles.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::components::{self, Component, Inventory};
use super::release_namespace;
use crate::authz::{Manifest, Profile, Subject, caller};
use crate::cluster::{Gap, Source};
use crate::k8s::{Kind, ListOptions, PartialObjectMeta};
use crate::rbac::error::Error;
use crate::rbac::input::ProfileInput;
use crate::rbac::log::Log;
use crate::rbac::options::{Namespaces, Options};
use crate::report::Finding;

/// The options, with all that they leave open decided.
pub(crate) struct ResolvedOptions<'a> {
    pub options: &'a Options,
    pub subject_choice: SubjectChoice,
    /// Where the subject acts. Empty for every namespace.
    pub namespaces: Vec<String>,
    pub inputs: Vec<NeedsInput<'a>>,
    pub components: Vec<(&'a Profile, Arc<Component>)>,
    /// The workloads that could not be listed.
    pub gaps: Vec<Gap>,
    /// Whether any kind of workload was there to search.
    pub searched: bool,
}

/// Who is checked.
#[derive(Clone, Debug)]
pub(crate) enum SubjectChoice {
    Named(Subject),
    Caller(Subject),
    /// Each user that the log names.
    Logged,
    /// The account of each component.
    Discovered,
}

/// A profile or a manifest, which says what the subject needs.
pub(crate) enum NeedsInput<'a> {
    Profile(&'a Profile),
    Manifest(Box<Manifest>),
}

impl<'a> ResolvedOptions<'a> {
    pub(crate) async fn resolve(
        source: &Source,
        options: &'a Options,
        findings: &mut Vec<Finding>,
    ) -> Result<Self, Error> {
        let inputs =
            options.profiles.iter().map(|given| needs_input(given, source, options, findings));
        let mut inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        validate_steps(&options.selection.steps, &inputs)?;
        let mut namespaces = target_namespaces(source, options).await?;
        let subject_choice = choose_subject(source, options).await?;

        let profiles = profiles_to_search_for(options);
        let inventory = match &subject_choice {
            SubjectChoice::Discovered => {
                inputs.clear();
                find_components(
                    source,
                    &profiles,
                    options.subject.as_ref(),
                    std::mem::take(&mut namespaces),
                )
                .await?
            }
            SubjectChoice::Caller(caller) => {
                components_running_as(source, &profiles, Some(caller)).await?
            }
            SubjectChoice::Named(named) => {
                components_running_as(source, &profiles, Some(named)).await?
            }
            SubjectChoice::Logged => {
                components_running_as(source, &profiles, options.stated_subject().as_ref()).await?
            }
        };
        let Inventory { components, gaps, searched } = inventory;
        let is_fallback =
            matches!(subject_choice, SubjectChoice::Discovered) && !is_discovery(options);
        if is_fallback && components.is_empty() {
            return Err(Error::NoCaller);
        }
        let components = components
            .into_iter()
            .map(|(profile, component)| (profile, Arc::new(component)))
            .collect();
        Ok(Self { options, subject_choice, namespaces, inputs, components, gaps, searched })
    }

    pub(crate) fn is_discovery(&self) -> bool {
        matches!(self.subject_choice, SubjectChoice::Discovered)
    }
}

fn is_discovery(options: &Options) -> bool {
    options.discover
        || (options.profiles.is_empty() && options.log.is_none() && options.least.is_none())
}

/// The profiles whose images are looked for.
fn profiles_to_search_for(options: &Options) -> Vec<&Profile> {
    let given = options.profiles.iter().filter_map(|given| match given {
        ProfileInput::Profile(profile) => Some(profile),
        ProfileInput::Manifest { .. } => None,
    });
    let wants_builtins = options.profiles.is_empty() && options.log.is_none();
    let builtins = if wants_builtins { Profile::builtins() } else { &[] };
    given.chain(builtins).filter(|profile| !profile.images.is_empty()).collect()
}

async fn find_components<'a>(
    source: &Source,
    profiles: &[&'a Profile],
    subject: Option<&Subject>,
    namespaces: Vec<String>,
) -> Result<Inventory<'a>, Error> {
    match subject {
        Some(_) => components_running_as(source, profiles, subject).await,
        None => Ok(components::find(source, profiles, &namespaces).await?),
    }
}

async fn components_running_as<'a>(
    source: &Source,
    profiles: &[&'a Profile],
    subject: Option<&Subject>,
) -> Result<Inventory<'a>, Error> {
    if profiles.is_empty() {
        return Ok(Inventory::default());
    }
    let account = subject.and_then(Subject::as_service_account);
    let Some((namespace, _)) = account else { return Ok(Inventory::default()) };
    let mut inventory = components::find(source, profiles, &[namespace.into()]).await?;
    inventory.components.retain(|(_, component)| component.account.as_service_account() == account);
    Ok(inventory)
}

/// Prepares a PROFILE argument for the check, or refuses one that could check nothing.
fn needs_input<'a>(
    given: &'a ProfileInput,
    source: &Source,
    options: &Options,
    findings: &mut Vec<Finding>,
) -> Result<NeedsInput<'a>, Error> {
    let (name, files) = match given {
        ProfileInput::Profile(Profile { name, images, .. })
            if options.discover && images.is_empty() =>
        {
            return Err(Error::NoImages(name.clone()));
        }
        ProfileInput::Profile(profile) => return Ok(NeedsInput::Profile(profile)),
        ProfileInput::Manifest { name, .. } if options.discover => {
            return Err(Error::NoImages(name.clone()));
        }
        ProfileInput::Manifest { name, files } => (name, files),
    };
    let context_namespace = source.server.as_ref().map(|server| server.default_namespace());
    let files = files.clone().with_default_namespace(
        options.namespaces.one().or(context_namespace).unwrap_or("default"),
    );
    let manifest = Manifest::new(
        name,
        &release_namespace::place(&files, options, findings)?.unwrap_or(files),
    )?;
    if manifest.steps().next().is_none() {
        return Err(Error::NoRoles(name.clone()));
    }
    Ok(NeedsInput::Manifest(Box::new(manifest)))
}

/// Refuses a `--step` that no input has. A misspelt step would pick no need, and so pass.
fn validate_steps(steps: &[String], inputs: &[NeedsInput<'_>]) -> Result<(), Error> {
    let steps_of = |input: &NeedsInput<'_>| -> Vec<String> {
        match input {
            NeedsInput::Profile(profile) => {
                profile.entries.iter().map(|entry| entry.purpose.step.clone()).collect()
            }
            NeedsInput::Manifest(manifest) => manifest.steps().map(Into::into).collect(),
        }
    };
    let known: BTreeSet<String> =
        inputs.iter().flat_map(steps_of).filter(|step| !step.is_empty()).collect();
    let is_known = |step: &String| {
        known.iter().any(|name| name == step || name.starts_with(&format!("{step}/")))
    };
    match steps.iter().find(|step| !is_known(step)) {
        Some(step) => {
            Err(Error::NoSuchStep { step: step.clone(), known: known.into_iter().collect() })
        }
        None => Ok(()),
    }
}

/// The namespaces that `-n` or `--namespace-selector` picks. Empty for every namespace.
async fn target_namespaces(source: &Source, options: &Options) -> Result<Vec<String>, Error> {
    let fits =
        |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
    let selector = match &options.namespaces {
        Namespaces::One(name) if name.chars().all(fits) => return Ok(vec![name.clone()]),
        Namespaces::One(name) => return Err(Error::InvalidNamespace(name.clone())),
        Namespaces::Selected(selector) if !options.asks_nothing() => selector,
        _ => return Ok(Vec::new()),
    };
    let query = ListOptions { labels: selector.clone(), ..ListOptions::all() }.metadata();
    let listed = source.list::<PartialObjectMeta>(&Kind::NAMESPACE, &query).await?;
    let namespaces = listed.map_err(Error::NamespacesUnknown)?;
    if namespaces.is_empty() {
        return Err(Error::NoNamespaceSelected(selector.clone()));
    }
    Ok(namespaces.into_iter().map(|namespace| namespace.metadata.name.into()).collect())
}

async fn choose_subject(source: &Source, options: &Options) -> Result<SubjectChoice, Error> {
    if is_discovery(options) {
        return Ok(SubjectChoice::Discovered);
    }
    let is_named = options.subject.is_some() || options.least.is_some();
    if is_named && let Some(subject) = options.stated_subject() {
        let logged_groups = options.least.iter().flat_map(|audited| &audited.groups);
        return Ok(SubjectChoice::Named(
            subject.with_groups(options.groups.iter().chain(logged_groups).cloned()),
        ));
    }
    let has_profile = !options.profiles.is_empty();
    match options.log.as_ref().map(Log::users) {
        Some(users) if users.len() > 1 && has_profile => {
            return Err(Error::SeveralUsers(users.into_iter().map(Into::into).collect()));
        }
        Some(users) if users.len() == 1 || !has_profile => return Ok(SubjectChoice::Logged),
        _ if !options.groups.is_empty() => return Err(Error::GroupsWithoutSubject),
        _ => {}
    }
    let impersonated = options.impersonated.clone();
    let Some(server) = &source.server else {
        // With no caller to check, the images in the input may still tell whose needs to check.
        let can_discover = options.log.is_none()
            && profiles_to_search_for(options).len() == options.profiles.len();
        let discovered = can_discover.then_some(SubjectChoice::Discovered);
        return impersonated.map(SubjectChoice::Named).or(discovered).ok_or(Error::NoCaller);
    };
    // Only a caller that is refused nothing stays nameless, and it needs no grant.
    let caller = caller(server).await?.or(impersonated);
    Ok(SubjectChoice::Caller(caller.unwrap_or_else(|| Subject::user(""))))
}

//! Where objects that name no namespace go.
//!
//! `helm template` leaves `metadata.namespace` out wherever the chart does, and `helm install` puts
//! such objects in the release's namespace. That is where the chart's service account is.

use std::collections::BTreeSet;

use crate::authz::{BindingSubject, Manifest, Subject};
use crate::k8s::{FieldPath, Kind, ObjectRef};
use crate::manifest::{InputError, Manifests};
use crate::rbac::ids;
use crate::rbac::options::Options;
use crate::report::{Finding, Severity};
use crate::words;

const KINDS: [Kind; 7] = [
    Kind::SERVICE_ACCOUNT,
    Kind::ROLE,
    Kind::ROLE_BINDING,
    Kind::DEPLOYMENT,
    Kind::DAEMON_SET,
    Kind::STATEFUL_SET,
    Kind::CRON_JOB,
];

/// The input with such objects in the release's namespace, unless they are there already.
pub fn place(
    files: &Manifests,
    options: &Options,
    findings: &mut Vec<Finding>,
) -> Result<Option<Manifests>, InputError> {
    if objects(files, false).next().is_none() {
        return Ok(None);
    }
    let namespace = match &options.selection.own_namespace {
        Some(own) => Some(own.clone()),
        None => release_namespace(files, options)?,
    };
    let namespace = namespace.filter(|namespace| namespace != files.default_namespace());
    let placed = namespace.map(|namespace| files.clone().with_default_namespace(&namespace));
    findings.extend(only_some(placed.as_ref().unwrap_or(files)));
    Ok(placed)
}

/// Those that name their namespace, or those that do not.
fn objects(files: &Manifests, with_namespace: bool) -> impl Iterator<Item = ObjectRef> {
    KINDS.into_iter().flat_map(move |kind| {
        let picked = files.names(&kind).filter(|(namespace, name)| {
            files.names_namespace(&kind, namespace, name) == with_namespace
        });
        Vec::from_iter(picked.map(|(namespace, name)| ObjectRef::of(&kind, namespace, name)))
    })
}

fn release_namespace(files: &Manifests, options: &Options) -> Result<Option<String>, InputError> {
    let (kind, default) = (Kind::SERVICE_ACCOUNT, files.default_namespace());
    let is_unplaced = |name: &str| {
        files.contains(&kind, default, name) && !files.names_namespace(&kind, default, name)
    };
    let is_told = options.namespaces.one().is_some();
    if let Some(subject) = options.stated_subject() {
        let is_created = |(namespace, name): &(&str, &str)| {
            is_unplaced(name) || (!is_told && files.contains(&kind, namespace, name))
        };
        return Ok(subject
            .as_service_account()
            .filter(is_created)
            .map(|(namespace, _)| namespace.into()));
    }
    if is_told {
        return Ok(None);
    }
    // A binding's subject must name a namespace, and charts write the release's there.
    let manifest = Manifest::new("", files)?;
    let bindings = manifest.bindings().iter().filter(|it| it.namespace.as_deref() != Some(default));
    let bound = bindings.flat_map(|binding| &binding.subjects).filter_map(|bound| match bound {
        BindingSubject::User(user) => Some(Subject::user(user)),
        BindingSubject::Group(_) => None,
    });
    let mut namespaces: BTreeSet<String> = bound
        .filter_map(|account| {
            account
                .as_service_account()
                .filter(|(_, name)| is_unplaced(name))
                .map(|(namespace, _)| namespace.into())
        })
        .collect();
    if namespaces.is_empty() {
        let accounts = files.names(&kind).filter(|(_, name)| !is_unplaced(name));
        namespaces.extend(accounts.map(|(namespace, _)| namespace.into()));
    }
    Ok(namespaces.pop_first().filter(|_| namespaces.is_empty()))
}

/// A mix is often a slip, and `kubectl apply` would then split the install.
fn only_some(files: &Manifests) -> Option<Finding> {
    // Charts name kube-system on purpose, and so does a printed fix any namespace.
    objects(files, true).find(|it| {
        it.namespace.as_deref() != Some("kube-system") && !it.name.starts_with("safeops-")
    })?;
    let unplaced: BTreeSet<ObjectRef> = objects(files, false).collect();
    let message = format!(
        "Only some objects name their namespace. These were taken to be in {}: {}.",
        files.default_namespace(),
        words::list(unplaced.iter().map(|object| format!("{} {}", object.kind, object.name)))
    );
    let finding = Finding::new(ids::SOME_WITHOUT_NAMESPACE, Severity::Warning, message)
        .hint(ids::SOME_WITHOUT_NAMESPACE.fix)
        .related(unplaced.clone());
    Some(finding.field(unplaced.first()?.clone(), FieldPath::of("metadata.namespace")))
}

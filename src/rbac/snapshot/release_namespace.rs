//! Where objects that name no namespace go.
//!
//! `helm template` leaves `metadata.namespace` out wherever the chart does, and `helm install` puts
//! such objects in the release's namespace. That is where the chart's service account is.

use std::collections::BTreeSet;
use std::path::Path;

use crate::authz::{BindingSubject, Manifest, Subject};
use crate::k8s::{FieldPath, Kind, ObjectRef};
use crate::manifest::{FileRole, InputError, Manifests};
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

/// The input with the release's namespace on each object that names none. None if that would change
/// nothing.
pub(crate) fn place(
    files: &Manifests,
    options: &Options,
    findings: &mut Vec<Finding>,
) -> Result<Option<Manifests>, InputError> {
    if objects(files, false).is_empty() {
        return Ok(None);
    }
    let namespace = match &options.selection.own_namespace {
        Some(given) => Some(given.clone()),
        None => release_namespace(files, options)?,
    };
    let namespace = namespace.filter(|namespace| namespace != files.default_namespace());
    let placed = namespace.map(|namespace| files.clone().with_default_namespace(&namespace));
    findings.extend(mixed_namespaces_warning(placed.as_ref().unwrap_or(files)));
    Ok(placed)
}

/// The objects that name their namespace, or else those that do not.
fn objects(files: &Manifests, with_namespace: bool) -> Vec<ObjectRef> {
    let mut objects = Vec::new();
    for kind in &KINDS {
        for (namespace, name) in files.names(kind) {
            if files.names_namespace(kind, namespace, name) == with_namespace {
                objects.push(ObjectRef::of(kind, namespace, name));
            }
        }
    }
    objects
}

/// The namespace of the chart's service account, if the subject or the bindings tell it.
fn release_namespace(files: &Manifests, options: &Options) -> Result<Option<String>, InputError> {
    let kind = Kind::SERVICE_ACCOUNT;
    let default = files.default_namespace();
    let lacks_namespace = |name: &str| {
        files.contains(&kind, default, name) && !files.names_namespace(&kind, default, name)
    };
    let has_namespace_flag = options.namespaces.one().is_some();
    if let Some(subject) = options.stated_subject() {
        let is_created = |(namespace, name): &(&str, &str)| {
            lacks_namespace(name) || (!has_namespace_flag && files.contains(&kind, namespace, name))
        };
        return Ok(subject
            .as_service_account()
            .filter(is_created)
            .map(|(namespace, _)| namespace.into()));
    }
    if has_namespace_flag {
        return Ok(None);
    }
    // A binding's subject must name a namespace, and charts write the release's there.
    let manifest = Manifest::new("", files)?;
    let mut namespaces: BTreeSet<String> = BTreeSet::new();
    for binding in manifest.bindings() {
        if binding.namespace.as_deref() == Some(default) {
            continue;
        }
        for bound in &binding.subjects {
            if let BindingSubject::User(user) = bound
                && let Some((namespace, name)) = Subject::user(user).as_service_account()
                && lacks_namespace(name)
            {
                namespaces.insert(namespace.into());
            }
        }
    }
    if namespaces.is_empty() {
        let accounts = files.names(&kind).filter(|(_, name)| !lacks_namespace(name));
        namespaces.extend(accounts.map(|(namespace, _)| namespace.into()));
    }
    Ok(if namespaces.len() == 1 { namespaces.pop_first() } else { None })
}

/// Warns where only some objects name their namespace. That is often a slip, and `kubectl apply`
/// would then split the install.
fn mixed_namespaces_warning(files: &Manifests) -> Option<Finding> {
    // Charts name kube-system on purpose, and so does a printed fix any namespace.
    let is_deliberate = |object: &ObjectRef| {
        object.namespace.as_deref() == Some("kube-system") || object.name.starts_with("safeops-")
    };
    // The folders of a repository may hold separate installs, so each is compared with itself.
    let folder_of = |object: &ObjectRef| match files.role_of(object) {
        Some(FileRole::Found) => files.path_of(object).and_then(Path::parent),
        _ => None,
    };
    let placed = objects(files, true).into_iter().filter(|object| !is_deliberate(object));
    let folders: BTreeSet<_> = placed.map(|object| folder_of(&object)).collect();
    let mut unplaced: BTreeSet<ObjectRef> = objects(files, false).into_iter().collect();
    unplaced.retain(|object| folders.contains(&folder_of(object)));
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

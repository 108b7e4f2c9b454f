//! Names the objects that stand for workloads which are kept elsewhere, such as a HelmRelease.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::findings;
use crate::k8s::Kind;
use crate::manifest::Manifests;
use crate::report::Finding;

/// The API group and the name of each kind that installs a chart or another repository's manifests.
const RELEASE_KINDS: [(&str, &str); 5] = [
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("helm.fluxcd.io", "HelmRelease"),
    ("helm.cattle.io", "HelmChart"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
];
/// The fields of an Argo CD source that make its objects differ from those of its folder.
const SOURCE_OVERRIDES: [&str; 4] = ["chart", "helm", "kustomize", "plugin"];

/// A finding for each release whose workloads are not judged. `is_judged` tells of a folder,
/// by its canonical path, whether this run reads it. `roots` are the tops of the repositories.
pub(super) fn unjudged_releases(
    files: &Manifests,
    roots: &[PathBuf],
    is_judged: &dyn Fn(&Path) -> bool,
) -> Vec<Finding> {
    // A dump of a cluster holds the workloads that its releases made.
    if files.holds(&Kind::NODE) || !files.kinds().any(|kind| RELEASE_KINDS.contains(&kind)) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for entry in files.entries() {
        if entry.is_replaced || !RELEASE_KINDS.contains(&(entry.group, entry.kind)) {
            continue;
        }
        let object = entry.reference();
        let release = files.written(&object).unwrap_or_default();
        if own_folder(&release["spec"]["source"], roots).is_some_and(|folder| is_judged(&folder)) {
            continue;
        }
        let finding = findings::not_judged("the workloads that it installs are not in the input");
        let hint =
            "Render its source with its values, as helm template does, and pipe that to -f -.";
        findings.push(finding.hint(hint).on(object));
    }
    findings
}

/// The folder that an Argo CD source takes unchanged from one of these repositories. A repository is
/// known by its name, which a checkout gives to its folder.
fn own_folder(source: &Value, roots: &[PathBuf]) -> Option<PathBuf> {
    if SOURCE_OVERRIDES.iter().any(|key| !source[key].is_null()) {
        return None;
    }
    let url = source["repoURL"].as_str()?.trim_end_matches('/');
    let name = url.rsplit('/').next()?.trim_end_matches(".git");
    let root = roots.iter().find(|root| root.ends_with(name))?;
    let path = Path::new(source["path"].as_str()?);
    if path.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir)) {
        return None;
    }
    root.join(path).canonicalize().ok()
}

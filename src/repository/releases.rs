//! Names the objects that stand for workloads which are kept elsewhere, such as a HelmRelease.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::findings;
use crate::k8s::Kind;
use crate::manifest::Manifests;
use crate::report::Finding;

const FLUX_KUSTOMIZATION: (&str, &str) = ("kustomize.toolkit.fluxcd.io", "Kustomization");
/// The API group and the name of each kind that installs a chart or another repository's manifests.
const RELEASE_KINDS: [(&str, &str); 6] = [
    FLUX_KUSTOMIZATION,
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("helm.fluxcd.io", "HelmRelease"),
    ("helm.cattle.io", "HelmChart"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
];
/// The fields of an Argo CD source that make its objects differ from those of its folder.
const SOURCE_OVERRIDES: [&str; 4] = ["chart", "helm", "kustomize", "plugin"];
/// The fields of a Flux Kustomization that do the same.
const FLUX_OVERRIDES: [&str; 3] = ["components", "patches", "patchesStrategicMerge"];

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
        let finding = if (entry.group, entry.kind) == FLUX_KUSTOMIZATION {
            unjudged_flux_kustomization(&release["spec"], roots, is_judged)
        } else {
            unjudged_release(&release["spec"], roots, is_judged)
        };
        findings.extend(finding.map(|finding| finding.on(object)));
    }
    findings
}

fn unjudged_release(
    spec: &Value,
    roots: &[PathBuf],
    is_judged: &dyn Fn(&Path) -> bool,
) -> Option<Finding> {
    if own_folder(&spec["source"], roots).is_some_and(|folder| is_judged(&folder)) {
        return None;
    }
    let finding = findings::not_judged("the workloads that it installs are not in the input");
    Some(
        finding.hint(
            "Render its source with its values, as helm template does, and pipe that to -f -.",
        ),
    )
}

/// A Flux Kustomization is judged through its folder, if this run reads that and nothing changes it.
fn unjudged_flux_kustomization(
    spec: &Value,
    roots: &[PathBuf],
    is_judged: &dyn Fn(&Path) -> bool,
) -> Option<Finding> {
    let path = spec["path"].as_str().unwrap_or_default().trim_start_matches('/');
    let mut folders = roots.iter().filter_map(|root| folder_below(root, path));
    let has_entries = |key: &&str| spec[key].as_array().is_some_and(|list| !list.is_empty());
    let reason = if !folders.any(|folder| is_judged(&folder)) {
        "its path is no folder of the input"
    } else if FLUX_OVERRIDES.iter().any(has_entries) {
        "its folder was judged without its own patches and components"
    } else {
        return None;
    };
    let hint = "Build it with flux build kustomization, and pipe that to -f -.";
    Some(findings::not_judged(reason).hint(hint))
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
    folder_below(root, source["path"].as_str()?)
}

/// The canonical path of a folder that is given from the top of a repository.
fn folder_below(root: &Path, path: &str) -> Option<PathBuf> {
    let path = Path::new(path);
    if path.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir)) {
        return None;
    }
    root.join(path).canonicalize().ok()
}

//! The input of `-f` as teams keep it: plain files, kustomizations and charts among other files.
//!
//! A repository is read into *units*. A unit is a set of objects that go to one cluster together,
//! and is judged alone: a kustomization that no other uses, a chart, or plain files. All plain files
//! are one unit, unless some hold their own versions of one object, as environments do.
//!
//! The user's own `kubectl` and `helm` do the rendering. A pull request is not trusted, so neither
//! is called for what would fetch something or run a plugin. What cannot be judged is a finding.

mod build;
mod chart;
mod embedded;
mod environments;
mod findings;
pub(crate) mod ids;
mod judge;
mod kustomization;
mod options;
mod overlay_sources;
mod paths;
mod plain_files;
mod program;
mod program_error;
mod read;
mod releases;
mod summary;
mod unit;
mod walk;
mod write;

use std::path::PathBuf;

use rustc_hash::FxHashMap;

use crate::cluster::{Client, Source};
use crate::manifest::Manifests;
use crate::report::Finding;
use build::Build;
pub(crate) use embedded::{EmbeddedObjects, embedded_objects};
pub(crate) use findings::INPUT_CHECK;
pub(crate) use options::{Error, Options, RenderObserver};
pub(crate) use summary::Inventory;
pub(crate) use unit::Unit;

/// Everything that `-f` names, as units that are ready to be judged.
#[derive(Default)]
pub(crate) struct Repository {
    units: Vec<Unit>,
    /// The kustomizations and charts that could not be rendered.
    unrendered: Vec<Build>,
    /// The findings on what is broken or was not judged.
    findings: Vec<Finding>,
    /// What was found in the folders. It is `None` if `-f` names no folder.
    inventory: Option<Inventory>,
    /// The top of each Git repository, or else each folder, that `-f` leads into.
    roots: Vec<PathBuf>,
    options: Options,
    server: Option<Client>,
    /// What was read from stdin and from pipes, which cannot be read a second time.
    pipes: FxHashMap<PathBuf, Manifests>,
}

impl Repository {
    /// A cluster, named files or both, as the one unit of a repository.
    pub(crate) fn of_source(source: Source) -> Self {
        Self::default().with_source(source)
    }

    /// This repository with `source` as its one unit. The findings on its files stay.
    pub(crate) fn with_source(&self, source: Source) -> Self {
        Self {
            units: vec![Unit::of_source(source)],
            findings: self.findings.clone(),
            inventory: self.inventory.clone(),
            roots: self.roots.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn units(&self) -> &[Unit] {
        &self.units
    }

    /// What was found in the folders, if `-f` names any.
    pub(crate) fn inventory(&self) -> Option<&Inventory> {
        self.inventory.as_ref()
    }

    /// The objects, if they are one unit and no program rendered them. Only such an input can be
    /// taken to be meant for one given cluster.
    pub(crate) fn only_plain_source(&self) -> Option<&Source> {
        match &self.units[..] {
            [unit] if !unit.is_rendered() && self.unrendered.is_empty() => Some(&unit.source),
            _ => None,
        }
    }
}

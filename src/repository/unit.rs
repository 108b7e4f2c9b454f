//! One set of objects that is judged alone, and the files that they come from.

use std::path::PathBuf;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::build::Build;
use super::chart;
use super::overlay_sources::{SourceFiles, SourceFinder};
use crate::cluster::Source;
use crate::fix;
use crate::k8s::{FieldPath, Location, ObjectRef, Str};
use crate::manifest::FileRole;
use crate::report::{Finding, UnitId};

/// Objects that go to one cluster together: some plain files, a kustomization or a chart.
pub(crate) struct Unit {
    pub id: UnitId,
    pub source: Source,
    pub(super) origin: UnitOrigin,
    pub(super) source_files: Rc<SourceFiles>,
    /// The names of the unit's plain files that some other environment lacks.
    pub(super) environment_files: FxHashSet<Str>,
}

/// How the objects of a [`Unit`] were made.
pub(super) enum UnitOrigin {
    /// They were read from these files, which are plain or which a kustomization only lists.
    Files(Vec<PathBuf>),
    Rendered(Build),
}

impl Unit {
    pub(super) fn of_source(source: Source) -> Self {
        let id = UnitId { index: 0, name: None };
        Self {
            id,
            source,
            origin: UnitOrigin::Files(Vec::new()),
            source_files: Rc::default(),
            environment_files: FxHashSet::default(),
        }
    }

    pub(super) fn is_rendered(&self) -> bool {
        matches!(self.origin, UnitOrigin::Rendered(_))
    }

    /// The unit's id for one of its findings. An environment of plain files has no name of its own,
    /// so it takes that of its first file which the finding concerns.
    pub(super) fn id_for(&self, finding: &Finding) -> UnitId {
        let mut id = self.id.clone();
        if let Some(files) = &self.source.files
            && !self.environment_files.is_empty()
        {
            let of_fields = finding.fields.iter().map(|field| &field.object);
            let objects = finding.object.iter().chain(of_fields).chain(&finding.related);
            let locations =
                objects.filter_map(|object| files.locate(object, &FieldPath::default()));
            id.name = locations
                .map(|location| location.file)
                .find(|file| self.environment_files.contains(file));
        }
        id
    }

    /// The build that made an object. It is `None` for an object that was read from a file.
    pub(super) fn build_of(&self, object: &ObjectRef) -> Option<&Build> {
        let UnitOrigin::Rendered(build) = &self.origin else { return None };
        let role = self.source.files.as_ref()?.role_of(object)?;
        if role == FileRole::Rendered { Some(build) } else { None }
    }

    /// An overlay's object as its resource names it, if the overlay renames or moves its objects.
    /// kustomize applies an overlay's patches before it does that.
    pub(super) fn patch_target(&self, object: &ObjectRef) -> Option<ObjectRef> {
        let Build::Overlay(overlay) = self.build_of(object)? else { return None };
        let settings = &overlay.top().value;
        if ["namePrefix", "nameSuffix", "namespace"].iter().all(|key| settings[key].is_null()) {
            return None;
        }
        let resource = SourceFinder::new(overlay, &self.source_files, object).resource()?;
        let names_namespace = resource.names_namespace();
        let mut target = resource.object.reference;
        if !names_namespace {
            target.namespace = None;
        }
        Some(target)
    }

    /// Gives the findings their locations in the files of the repository, through overlays and charts.
    pub(crate) fn locate(&self, findings: &mut [Finding]) {
        fix::locate(findings, self.source.files.as_ref());
        self.move_to_sources(findings);
    }

    /// Replaces each location in a program's output with one in the files behind that output.
    pub(super) fn move_to_sources(&self, findings: &mut [Finding]) {
        if !self.is_rendered() {
            return;
        }
        for finding in findings {
            for field in &mut finding.fields {
                field.location = self.locate_field(&field.object, &field.path);
            }
            let locate_object =
                |object: &ObjectRef| self.locate_field(object, &FieldPath::default());
            finding.location =
                fix::main_location(finding, &locate_object).or(finding.location.take());
        }
    }

    fn locate_field(&self, object: &ObjectRef, path: &FieldPath) -> Option<Location> {
        let location = self.source.files.as_ref()?.locate(object, path)?;
        Some(match self.build_of(object) {
            None => location,
            Some(Build::Chart(_)) => {
                chart::find_in_template(&location.file, &object.kind, path).location
            }
            Some(Build::Overlay(overlay)) => {
                let setter = SourceFinder::new(overlay, &self.source_files, object).setter(path);
                // What no file holds, such as a generated ConfigMap, is at the kustomization.
                setter
                    .and_then(|setter| setter.locate(path))
                    .unwrap_or(Location { line: 1, ..location })
            }
        })
    }
}

//! `--write` in a repository: each fix goes into the file that sets its field, if that cures its own
//! unit and changes no other.

mod place;
mod review;

use std::path::Path;

use super::options::RenderObserver;
use super::{Repository, paths};
use crate::fix::write::{self, Draft, Placement, Rejection, Sources, UnitFix};
use crate::fix::{Observer, ResolvedReport};
use crate::report::{Finding, Fix, Severity};
use crate::words;

/// The files of a repository, as the place of its fixes.
struct RepositorySources<'a> {
    repository: &'a Repository,
    observer: &'a dyn RenderObserver,
}

impl Repository {
    /// Writes the fixes of a report on this repository. Returns whether any file was changed.
    pub(crate) fn write_fixes(
        &self,
        resolved: &ResolvedReport,
        ui: &dyn Observer,
        observer: &dyn RenderObserver,
    ) -> bool {
        let sources = RepositorySources { repository: self, observer };
        let left =
            resolved.report.findings.iter().filter(|finding| !sources.takes(finding)).count();
        if left > 0 {
            ui.step(&format!(
                "With -R, no object is added for a note. To fix {}, name the files or folders without -R.",
                words::count(left, "such note")
            ));
        }
        !write::save_fixes(resolved, &sources, ui).is_empty()
    }
}

impl RepositorySources<'_> {
    /// Whether `-f` names the file, or a folder above it. Of a symbolic link, the target counts.
    fn is_read(&self, file: &Path) -> bool {
        let target = paths::canonical(file);
        let mut given = self.repository.options.paths.iter();
        given.any(|path| path == file || target.starts_with(paths::canonical(path)))
    }
}

impl Sources for RepositorySources<'_> {
    /// A whole tree holds fixtures and generated files, to which mere advice must not add objects.
    fn takes(&self, finding: &Finding) -> bool {
        let adds_object = finding.fixes.iter().any(|fix| matches!(fix, Fix::Create(_)));
        !(self.repository.options.recursive && finding.severity == Severity::Info && adds_object)
    }

    fn place(&self, fix: UnitFix<'_>) -> Result<Vec<Placement>, String> {
        let unit = &self.repository.units[fix.unit];
        let placements = place::place(unit, fix)?;
        if let Some(outside) = placements.iter().find(|placement| !self.is_read(&placement.path)) {
            return Err(format!(
                "{} is outside -f, so overlays that were not read may use it too. {}",
                outside.path.display(),
                place::advice(unit, fix)
            ));
        }
        Ok(placements)
    }

    fn review<'a>(&self, drafts: &[Draft<'a>]) -> Vec<Rejection<'a>> {
        review::review(self.repository, drafts, self.observer)
    }
}

//! `--write` in a repository: each fix goes into the file that sets its field, if that cures its own
//! unit and changes no other.

mod place;
mod review;

use super::Repository;
use super::options::RenderObserver;
use crate::fix::write::{self, Draft, Placement, Rejection, Sources, UnitFix};
use crate::fix::{Observer, ResolvedReport};

/// The files of a repository, as the place of its fixes.
struct RepositorySources<'a> {
    repository: &'a Repository,
    observer: &'a dyn RenderObserver,
}

impl Repository {
    /// Writes the fixes of a report on this repository. Returns whether any file was changed.
    pub fn write_fixes(
        &self,
        resolved: &ResolvedReport,
        ui: &dyn Observer,
        observer: &dyn RenderObserver,
    ) -> bool {
        let sources = RepositorySources { repository: self, observer };
        !write::save_fixes(resolved, &sources, ui).is_empty()
    }
}

impl Sources for RepositorySources<'_> {
    fn place(&self, fix: UnitFix<'_>) -> Result<Vec<Placement>, String> {
        place::place(&self.repository.units[fix.unit], fix)
    }

    fn review<'a>(&self, drafts: &[Draft<'a>]) -> Vec<Rejection<'a>> {
        review::review(self.repository, drafts, self.observer)
    }
}

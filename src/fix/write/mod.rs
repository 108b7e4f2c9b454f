//! `--write`: correct the files in place, and check again.

mod draft;
mod drafter;
mod placement;

use super::{Observer, ResolvedReport, diff};
use crate::cluster::Source;
use crate::manifest::{InputError, Manifests};
pub(crate) use draft::Draft;
pub(crate) use drafter::{Rejection, Sources};
pub(crate) use placement::{FileEdit, Placement, UnitFix, place_in_files};

/// Writes the fixes of the report that `check` makes of `source`, whose files are `files`. Returns
/// the report on the files as they then are.
pub(crate) async fn run<E: From<InputError>>(
    source: &Source,
    files: &Manifests,
    ui: &impl Observer,
    check: impl AsyncFn(&Source) -> Result<ResolvedReport, E>,
) -> Result<ResolvedReport, E> {
    let resolved = check(source).await?;
    let written = save_fixes(&resolved, files, ui);
    if written.is_empty() {
        return Ok(resolved);
    }
    let files = match files.read_again() {
        Some(files) => files?,
        None => {
            files.clone().with(written.iter().filter_map(|fix| fix.object_fix.object().cloned()))
        }
    };
    check(&Source { files: Some(files), server: source.server.clone() }).await
}

/// Writes each fix that can be written, shows the diffs, and names the other fixes in warnings.
/// Returns the fixes that were written, after which the caller is to check again.
pub(crate) fn save_fixes<'a>(
    resolved: &'a ResolvedReport,
    sources: &dyn Sources,
    ui: &dyn Observer,
) -> Vec<UnitFix<'a>> {
    let mut written = Vec::new();
    for draft in drafter::drafts(resolved, sources, ui) {
        if save(&draft, ui) {
            written.extend(draft.edits.iter().map(|(fix, _)| *fix));
        }
    }
    ui.step(if written.is_empty() { "No file was changed." } else { "Checking again.\n" });
    written
}

/// Returns whether the file was changed.
fn save(draft: &Draft<'_>, ui: &dyn Observer) -> bool {
    let changes = draft.file.changes();
    if changes.is_empty() {
        return false;
    }
    let name = draft.path.display();
    if let Err(refusal) = draft.file.save(&draft.path) {
        ui.warning(&format!("{name} was not written: {refusal}"));
        return false;
    }
    let hunks: String = changes.iter().map(diff::of_document).collect();
    ui.diff(&format!("--- {name}\n+++ {name}\n{hunks}"));
    ui.step(&format!("{name} written"));
    true
}

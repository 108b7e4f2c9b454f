//! `--write`: correct the files in place, and check again.

use std::collections::BTreeMap;
use std::path::Path;

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::correct::ReadFrom;
use super::{Action, ObjectFix, Observer, ResolvedReport, diff};
use crate::cluster::Source;
use crate::k8s::{Kind, ObjectRef, decode, group_of};
use crate::manifest::edit::{File, ObjectEdit, Refusal};
use crate::manifest::{InputError, Manifests};
use crate::report::{Finding, edit};

/// One object's fix, and how it gets into a file.
struct FileFix<'a> {
    object_fix: &'a ObjectFix,
    /// What the files hold for it. Without any, it is appended.
    original: Option<Value>,
}

/// A file with its fixes made, and not yet saved.
struct Draft<'a> {
    path: &'a Path,
    file: File,
    fixes: Vec<FileFix<'a>>,
}

/// Works out which fixes can be written. Half of a finding's fix may be worse than none, such as a
/// pod that requires an SCC without the grant of it, so a finding is fixed whole or not at all.
struct Drafter<'a, Ui> {
    resolved: &'a ResolvedReport,
    files: &'a Manifests,
    ui: &'a Ui,
    /// The findings that are still to be fixed.
    findings: Vec<&'a Finding>,
    /// The objects that are left as they are.
    refused: FxHashSet<&'a ObjectRef>,
}

/// Returns the report on the files as they then are.
pub async fn run<E: From<InputError>>(
    source: &Source,
    files: &Manifests,
    ui: &impl Observer,
    check: impl AsyncFn(&Source) -> Result<ResolvedReport, E>,
) -> Result<ResolvedReport, E> {
    let resolved = check(source).await?;
    let mut written = Vec::new();
    for draft in Drafter::new(&resolved, files, ui).drafts() {
        if save(&draft, ui) {
            written.extend(draft.fixes.iter().filter_map(|fix| fix.object_fix.object().cloned()));
        }
    }
    if written.is_empty() {
        ui.step("No file was changed.");
        return Ok(resolved);
    }
    ui.step("Checking again.\n");
    let files = files.read_again().unwrap_or_else(|| Ok(files.clone().with(written)))?;
    check(&Source { files: Some(files), server: source.server.clone() }).await
}

/// Returns whether the file was changed.
fn save(draft: &Draft<'_>, ui: &impl Observer) -> bool {
    let changes = draft.file.changes();
    if changes.is_empty() {
        return false;
    }
    let name = draft.path.display();
    if let Err(refusal) = draft.file.save(draft.path) {
        ui.warning(&format!("{name} was not written: {refusal}"));
        return false;
    }
    let hunks: String = changes.iter().map(diff::of_document).collect();
    ui.diff(&format!("--- {name}\n+++ {name}\n{hunks}"));
    ui.step(&format!("{name} written"));
    true
}

impl<'a, Ui: Observer> Drafter<'a, Ui> {
    /// What the user has allowed is left as it is.
    fn new(resolved: &'a ResolvedReport, files: &'a Manifests, ui: &'a Ui) -> Self {
        let findings = resolved.report.findings.iter();
        let findings = findings.filter(|finding| !resolved.policy.accepts(finding)).collect();
        Self { resolved, files, ui, findings, refused: FxHashSet::default() }
    }

    fn drafts(mut self) -> Vec<Draft<'a>> {
        let mut drafts = self.draft_all();
        while self.drop_refused_findings() {
            drafts = self.draft_all();
        }
        drafts
    }

    fn refuse(&mut self, object: &'a ObjectRef, why: &str) {
        if self.refused.insert(object) {
            self.ui.warning(&format!("{object} {why}"));
        }
    }

    /// Drops each finding that has a refused fix. Returns whether the drafts must be made again.
    fn drop_refused_findings(&mut self) -> bool {
        let refused_before = self.refused.len();
        for finding in std::mem::take(&mut self.findings) {
            let object_fixes = self.resolved.remediation.of(finding);
            let targets: Vec<_> =
                object_fixes.iter().map(|object_fix| &object_fix.target).collect();
            let Some(cause) = targets.iter().find(|target| self.refused.contains(**target)) else {
                self.findings.push(finding);
                continue;
            };
            for target in &targets {
                self.refuse(target, &format!("was not written: its fix needs that of {cause}"));
            }
        }
        self.refused.len() > refused_before
    }

    fn draft_all(&mut self) -> Vec<Draft<'a>> {
        let mut drafts = Vec::new();
        for (path, fixes) in self.by_file() {
            let outcomes = match File::open(path) {
                Ok(file) => {
                    let mut draft = Draft { path, file, fixes };
                    let outcomes = draft.make_fixes(self.files);
                    drafts.push(draft);
                    outcomes
                }
                Err(refusal) => {
                    fixes.iter().map(|fix| (fix.object_fix, Err(refusal.clone()))).collect()
                }
            };
            for (object_fix, outcome) in outcomes {
                if let Err(refusal) = outcome {
                    let why = format!("was not written to {}: {refusal}", path.display());
                    self.refuse(&object_fix.target, &why);
                }
            }
        }
        for draft in &mut drafts {
            draft.fixes.retain(|fix| !self.refused.contains(&fix.object_fix.target));
        }
        drafts
    }

    fn by_file(&mut self) -> BTreeMap<&'a Path, Vec<FileFix<'a>>> {
        let mut by_file = BTreeMap::<_, Vec<_>>::new();
        let mut seen = self.refused.clone();
        for finding in self.findings.clone() {
            for object_fix in self.resolved.remediation.of(finding) {
                let target = &object_fix.target;
                if !seen.insert(target) {
                    continue;
                }
                match place(object_fix, finding, self.files) {
                    Some(_) if empties_pdb(object_fix) => {
                        self.refuse(
                            target,
                            "would be left with no pod, so delete it from its file",
                        );
                    }
                    Some((path, fix)) => by_file.entry(path).or_default().push(fix),
                    None => self.refuse(
                        target,
                        "was not written: it belongs to no file that can be edited, as when it \
                         comes from stdin or the cluster. -o yaml prints its fix",
                    ),
                }
            }
        }
        by_file
    }
}

/// `kubectl apply` cannot delete an object, so the fix for a PDB that is not needed takes its selector.
fn empties_pdb(object_fix: &ObjectFix) -> bool {
    object_fix.target.kind == Kind::PDB.name
        && object_fix.object().is_some_and(|pdb| pdb["spec"]["selector"].is_null())
}

fn place<'a>(
    object_fix: &'a ObjectFix,
    finding: &Finding,
    files: &'a Manifests,
) -> Option<(&'a Path, FileFix<'a>)> {
    let target = &object_fix.target;
    let original = match &object_fix.action {
        Action::Change { original, .. } if original.read_from == ReadFrom::File => {
            Some(original.object().clone())
        }
        Action::Create(object) => in_files(object, target, files),
        _ => return None,
    };
    let path = match original {
        Some(_) => files.path_of(target)?,
        None => (finding.object.iter().chain(&finding.related))
            .find_map(|served| files.path_of(served))
            .or_else(|| files.only_path())?,
    };
    Some((path, FileFix { object_fix, original }))
}

/// An earlier fix, such as a Role, that this one extends.
fn in_files(object: &Value, target: &ObjectRef, files: &Manifests) -> Option<Value> {
    let kind = Kind::built_in(group_of(object["apiVersion"].as_str()?), &target.kind)?;
    let namespace = target.namespace.as_deref().unwrap_or_default();
    let mut found = None;
    let mut take = |json: &[u8]| decode(json).map(|object| found = Some(object));
    files.get(kind, namespace, &target.name, &mut take).ok()?;
    found
}

impl<'a> Draft<'a> {
    /// Returns the outcome of each fix.
    fn make_fixes(&mut self, files: &Manifests) -> Vec<(&'a ObjectFix, Result<(), Refusal>)> {
        let (edited, added): (Vec<_>, Vec<_>) =
            self.fixes.iter().partition(|fix| fix.original.is_some());
        let edits: Vec<_> = edited.iter().filter_map(|fix| fix.edit(files)).collect();
        let of_edits = edited.iter().map(|fix| fix.object_fix).zip(self.file.edit(&edits));
        let objects: Vec<_> = added.iter().filter_map(|fix| fix.object_fix.object()).collect();
        let appended = self.file.append(&objects);
        of_edits.chain(added.iter().map(|fix| (fix.object_fix, appended.clone()))).collect()
    }
}

impl FileFix<'_> {
    fn edit(&self, files: &Manifests) -> Option<ObjectEdit<'_>> {
        let change = |written: &mut Value| match &self.object_fix.action {
            Action::Create(object) => json_patch::merge(written, object),
            Action::Change { change, .. } | Action::Unread { change, .. } => {
                edit(written, &change.edits);
            }
        };
        Some(ObjectEdit {
            original: self.original.as_ref()?,
            names_namespace: files.writes_namespace(&self.object_fix.target),
            change: Box::new(change),
        })
    }
}

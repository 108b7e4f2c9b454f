//! Works out which fixes can be written. Half of a finding's fix may be worse than none, such as a
//! pod that requires an SCC without the grant of it, so a finding is fixed whole or not at all.

use std::collections::BTreeMap;
use std::path::PathBuf;

use rustc_hash::FxHashSet;

use super::draft::Draft;
use super::placement::{FileEdit, Placement, UnitFix, place_in_files};
use crate::fix::{ObjectFix, Observer, ResolvedReport};
use crate::k8s::{Kind, ObjectRef};
use crate::manifest::Manifests;
use crate::manifest::edit::File;
use crate::report::Finding;

/// The files that the judged objects come from.
pub(crate) trait Sources {
    /// Whether a finding's fix is to be written at all.
    fn takes(&self, _finding: &Finding) -> bool {
        true
    }

    /// The edits that make up a fix. The error says why it cannot be written, and where it belongs.
    fn place(&self, fix: UnitFix<'_>) -> Result<Vec<Placement>, String>;

    /// The fixes of the drafts that would miss their object, or would change another.
    fn review<'a>(&self, drafts: &[Draft<'a>]) -> Vec<Rejection<'a>>;
}

/// A fix that must not be written, and why.
pub(crate) struct Rejection<'a> {
    pub fix: UnitFix<'a>,
    pub reason: String,
}

/// Files that are read as they are need no review: each edit is read back where it is made.
impl Sources for Manifests {
    fn place(&self, fix: UnitFix<'_>) -> Result<Vec<Placement>, String> {
        Ok(vec![place_in_files(fix, self)?])
    }

    fn review<'a>(&self, _: &[Draft<'a>]) -> Vec<Rejection<'a>> {
        Vec::new()
    }
}

struct Drafter<'a, 'run> {
    sources: &'run dyn Sources,
    ui: &'run dyn Observer,
    /// The fixes that each finding needs in each of its units, while it is still to be fixed.
    findings: Vec<Vec<UnitFix<'a>>>,
    /// The objects that are left as they are, each with the index of its unit.
    refused: FxHashSet<(usize, &'a ObjectRef)>,
    /// The warnings that were shown. Units that share files would otherwise repeat them.
    warnings: FxHashSet<String>,
}

/// The files with every fix made that can be. What the user has allowed is left as it is.
pub(super) fn drafts<'a>(
    resolved: &'a ResolvedReport,
    sources: &dyn Sources,
    ui: &dyn Observer,
) -> Vec<Draft<'a>> {
    let mut drafter = Drafter {
        sources,
        ui,
        findings: fixes_by_finding(resolved, sources),
        refused: FxHashSet::default(),
        warnings: FxHashSet::default(),
    };
    loop {
        let drafts = drafter.draft_files();
        if drafter.drop_refused_findings() {
            continue;
        }
        for Rejection { fix, reason } in sources.review(&drafts) {
            drafter.refuse(fix, &format!("was not written: {reason}"));
        }
        if !drafter.drop_refused_findings() {
            return drafts;
        }
    }
}

fn fixes_by_finding<'a>(
    resolved: &'a ResolvedReport,
    sources: &dyn Sources,
) -> Vec<Vec<UnitFix<'a>>> {
    let mut findings = Vec::new();
    for finding in &resolved.report.findings {
        if resolved.policy.accepts(finding) || !sources.takes(finding) {
            continue;
        }
        let mut units: Vec<_> =
            finding.units.iter().map(|unit| (unit.index, unit.name.as_ref())).collect();
        if units.is_empty() {
            units.push((0, None));
        }
        for (unit, unit_name) in units {
            let object_fixes = resolved.remediation.of_finding_in_unit(finding, unit).into_iter();
            let fixes =
                object_fixes.map(|object_fix| UnitFix { unit, unit_name, object_fix, finding });
            findings.push(fixes.collect());
        }
    }
    findings
}

impl<'a> Drafter<'a, '_> {
    /// Leaves a fix out, and warns with its object's name followed by `predicate`.
    fn refuse(&mut self, fix: UnitFix<'a>, predicate: &str) {
        let target = &fix.object_fix.target;
        if !self.refused.insert((fix.unit, target)) {
            return;
        }
        let warning = match fix.unit_name {
            Some(unit_name) => format!("{target} in {unit_name} {predicate}"),
            None => format!("{target} {predicate}"),
        };
        if self.warnings.insert(warning.clone()) {
            self.ui.warning(&warning);
        }
    }

    /// Drops each finding that has a refused fix, and refuses its other fixes. Returns whether it
    /// dropped any, so that the drafts must be made again.
    fn drop_refused_findings(&mut self) -> bool {
        let count_before = self.findings.len();
        for fixes in std::mem::take(&mut self.findings) {
            let is_refused =
                |fix: &&UnitFix<'a>| self.refused.contains(&(fix.unit, &fix.object_fix.target));
            let Some(cause) = fixes.iter().find(is_refused).copied() else {
                self.findings.push(fixes);
                continue;
            };
            let cause = &cause.object_fix.target;
            for fix in fixes {
                self.refuse(fix, &format!("was not written: its fix needs that of {cause}"));
            }
        }
        self.findings.len() < count_before
    }

    fn draft_files(&mut self) -> Vec<Draft<'a>> {
        let mut drafts = Vec::new();
        for (path, edits) in self.edits_by_file() {
            let name = path.display().to_string();
            let refusals = match File::open(&path) {
                Ok(file) => {
                    let mut draft = Draft { path, file, edits };
                    let refusals = draft.make_edits();
                    drafts.push(draft);
                    refusals
                }
                Err(refusal) => edits.iter().map(|(fix, _)| (*fix, refusal.clone())).collect(),
            };
            for (fix, refusal) in refusals {
                self.refuse(fix, &format!("was not written to {name}: {refusal}"));
            }
        }
        drafts
    }

    fn edits_by_file(&mut self) -> BTreeMap<PathBuf, Vec<(UnitFix<'a>, FileEdit)>> {
        let mut by_file = BTreeMap::<_, Vec<_>>::new();
        let mut seen = self.refused.clone();
        for fix in self.findings.concat() {
            if !seen.insert((fix.unit, &fix.object_fix.target)) {
                continue;
            }
            match self.sources.place(fix) {
                Ok(_) if empties_pdb(fix.object_fix) => {
                    self.refuse(fix, "would be left with no pod, so delete it from its file");
                }
                Ok(placements) => {
                    for Placement { path, edit } in placements {
                        by_file.entry(path).or_default().push((fix, edit));
                    }
                }
                Err(reason) => self.refuse(fix, &format!("was not written: {reason}")),
            }
        }
        by_file
    }
}

/// Whether the fix takes a PDB's selector. That is the fix for a PDB that is not needed, since
/// `kubectl apply` cannot delete an object.
fn empties_pdb(object_fix: &ObjectFix) -> bool {
    object_fix.target.kind == Kind::PDB.name
        && object_fix.object().is_some_and(|pdb| pdb["spec"]["selector"].is_null())
}

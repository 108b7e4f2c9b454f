//! Says how much of a repository was judged, and how much was not.

use std::borrow::Cow;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::report::{Block, Detail, UnitId};
use crate::words;

/// What was found in the folders of `-f`. It is the key `input` of the JSON report.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Inventory {
    /// The plain files that were judged.
    pub files: usize,
    /// The kustomizations that were judged, without those that they use.
    pub kustomizations: usize,
    pub charts: usize,
    /// The YAML and JSON files that are no manifests.
    pub other_files: usize,
    /// The manifests, kustomizations and charts that are broken or could not be rendered.
    pub files_not_judged: usize,
    pub kustomizations_not_judged: usize,
    pub charts_not_judged: usize,
}

impl Inventory {
    /// Such as "12 files, 3 kustomizations and 1 chart".
    pub(crate) fn judged(&self) -> String {
        list_counts(self.files, self.kustomizations, self.charts).unwrap_or("nothing".into())
    }

    /// A line on what was not judged, and one on the files that are no manifests, where there are any.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let not_judged = list_counts(
            self.files_not_judged,
            self.kustomizations_not_judged,
            self.charts_not_judged,
        );
        let mut lines: Vec<String> =
            not_judged.iter().map(|list| format!("Not judged: {list}.")).collect();
        if self.other_files > 0 {
            let files = words::count(self.other_files, "file");
            lines.push(format!("Passed over: {files} with no Kubernetes object."));
        }
        lines
    }
}

fn list_counts(files: usize, kustomizations: usize, charts: usize) -> Option<String> {
    let mut parts = Vec::new();
    for (count, noun) in [(files, "file"), (kustomizations, "kustomization"), (charts, "chart")] {
        if count > 0 {
            parts.push(words::count(count, noun));
        }
    }
    if parts.is_empty() { None } else { Some(words::list(parts)) }
}

/// A subcommand's own part of the report on a repository, made of those on its units.
#[derive(Debug)]
pub(super) struct RepositoryDetail {
    pub inventory: Option<Inventory>,
    pub of_units: Vec<(UnitId, Rc<dyn Detail>)>,
}

impl Detail for RepositoryDetail {
    /// The tables of several units would bury the findings, so only those of one are shown.
    fn body(&self) -> Cow<'_, [Block]> {
        let mut blocks = Vec::new();
        if let Some(inventory) = &self.inventory {
            let mut lines = vec![format!("Judged: {}.", inventory.judged())];
            lines.extend(inventory.remarks());
            blocks.push(Block::Paragraph(lines.join("\n")));
        }
        if let [(_, detail)] = &self.of_units[..] {
            blocks.extend(detail.body().into_owned());
        }
        blocks.into()
    }

    /// Each list is that of all units. An entry of a kustomization or a chart gets its `folder`.
    fn json(&self) -> Cow<'_, Map<String, Value>> {
        let mut keys = Map::new();
        let mut seen = FxHashSet::default();
        for (unit, detail) in &self.of_units {
            for (key, value) in detail.json().into_owned() {
                let Value::Array(entries) = value else {
                    keys.entry(key).or_insert(value);
                    continue;
                };
                let Value::Array(list) = keys.entry(&key).or_insert(json!([])) else { continue };
                for mut entry in entries {
                    if let (Value::Object(fields), Some(folder)) = (&mut entry, &unit.name) {
                        fields.insert("folder".into(), json!(folder));
                    }
                    if self.of_units.len() == 1 || seen.insert(format!("{key}{entry}")) {
                        list.push(entry);
                    }
                }
            }
        }
        if let Some(inventory) = &self.inventory {
            keys.insert("input".into(), json!(inventory));
        }
        Cow::Owned(keys)
    }
}

//! The fixes of `-o yaml`.

use serde_json::Value;

use crate::fix::ResolvedReport;
use crate::manifest::print;

/// The corrected objects as a YAML stream, which is empty where there is nothing to fix.
pub(crate) fn fixes(resolved: &ResolvedReport) -> String {
    stream(resolved.remediation.objects())
}

pub(crate) fn stream<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    let documents: Vec<_> = objects.into_iter().map(print::yaml).collect();
    documents.join("---\n")
}

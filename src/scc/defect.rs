//! What makes an SCC or a namespace unusable to admission.

/// A field of an SCC or a namespace that admission cannot work with.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} {problem}")]
pub struct Defect {
    pub field: String,
    pub problem: String,
    pub kind: DefectKind,
}

/// Whether a field has a value that makes no sense, or has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefectKind {
    Malformed,
    Missing,
}

impl Defect {
    pub fn malformed(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into(), kind: DefectKind::Malformed }
    }

    pub fn missing(field: impl Into<String>) -> Self {
        Self { field: field.into(), problem: "is missing".into(), kind: DefectKind::Missing }
    }
}

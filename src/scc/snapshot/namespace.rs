//! A namespace as admission sees it: whether it is exempt, and the IDs allotted to it.

use crate::k8s::{Meta, Str};
use crate::scc::id_range::IdRange;
use crate::scc::snapshot::constraint::Defect;

const UID_RANGE: &str = "openshift.io/sa.scc.uid-range";
const GROUPS: &str = "openshift.io/sa.scc.supplemental-groups";
pub const LEVEL: &str = "openshift.io/sa.scc.mcs";
const RUN_LEVEL: &str = "openshift.io/run-level";
const EXEMPT: [&str; 6] =
    ["default", "kube-system", "kube-public", "openshift", "openshift-infra", "openshift-node"];

/// The last block that a default cluster hands out, so that no manifest fits it by chance.
const PLACEHOLDER: IdRange = IdRange::new(1_999_990_000, 1_999_999_999);

#[derive(Clone, Debug)]
pub struct Project {
    pub metadata: Meta,
    pub exempt: bool,
    pub ranges: NamespaceRanges,
    /// What makes admission refuse every pod here.
    pub defect: Option<Defect>,
}

#[derive(Clone, Debug)]
pub struct NamespaceRanges {
    pub uids: IdRange,
    pub groups: Vec<IdRange>,
    pub level: Str,
    pub assumed: Assumed,
}

/// Which parts of a namespace's ranges were made up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assumed {
    pub ids: bool,
    pub level: bool,
}

impl Project {
    /// `fallback` stands in for a missing UID range.
    pub fn new(metadata: Meta, fallback: Option<IdRange>) -> Self {
        let exempt = EXEMPT.contains(&metadata.name.as_str())
            || matches!(metadata.labels.get(RUN_LEVEL), Some("0" | "1"));
        let (ranges, defect) = match NamespaceRanges::read(&metadata, fallback) {
            // OpenShift fills the annotations in only where the UID range is missing.
            Ok(read) if read.assumed.level && metadata.annotations.contains(UID_RANGE) => {
                (read, Some(Defect::missing(annotation(LEVEL))))
            }
            Ok(read) => (read, None),
            Err(defect) => (NamespaceRanges::elsewhere(), Some(defect)),
        };
        Self { metadata, exempt, ranges, defect }
    }
}

impl NamespaceRanges {
    /// That of some other namespace.
    pub fn elsewhere() -> Self {
        Self {
            uids: PLACEHOLDER,
            groups: vec![PLACEHOLDER],
            level: PLACEHOLDER.customary_level(),
            assumed: Assumed { ids: true, level: true },
        }
    }

    fn read(metadata: &Meta, fallback: Option<IdRange>) -> Result<Self, Defect> {
        let get = |key| metadata.annotations.get(key);
        let range = |key, text: &str| {
            (text.parse::<IdRange>()).map_err(|error| {
                Defect::malformed(annotation(key), format!("is malformed: {error}"))
            })
        };
        let known = get(UID_RANGE).map(|text| range(UID_RANGE, text)).transpose()?.or(fallback);
        let uids = known.unwrap_or(PLACEHOLDER);
        let groups = match get(GROUPS) {
            Some(blocks) => {
                blocks.split(',').map(|block| range(GROUPS, block)).collect::<Result<_, _>>()?
            }
            None => vec![uids],
        };
        if get(LEVEL) == Some("") {
            return Err(Defect::malformed(annotation(LEVEL), "is empty"));
        }
        Ok(Self {
            uids,
            groups,
            level: get(LEVEL).map_or_else(|| uids.customary_level(), Str::from),
            assumed: Assumed { ids: known.is_none(), level: get(LEVEL).is_none() },
        })
    }

    /// As `fsGroup`, only the very first group is allowed.
    pub fn fs_group(&self) -> IdRange {
        let first = self.groups.first().unwrap_or(&self.uids).min;
        IdRange::new(first, first)
    }
}

fn annotation(key: &str) -> String {
    format!("metadata.annotations[{key:?}]")
}

//! A namespace as SCC admission sees it: whether it is exempt, and the IDs allotted to it.

use crate::k8s::{Meta, Str};
use crate::scc::defect::Defect;
use crate::scc::id_range::IdRange;

const UID_RANGE: &str = "openshift.io/sa.scc.uid-range";
const GROUPS: &str = "openshift.io/sa.scc.supplemental-groups";
const SELINUX_LEVEL: &str = "openshift.io/sa.scc.mcs";
const RUN_LEVEL: &str = "openshift.io/run-level";
const EXEMPT_NAMESPACES: [&str; 6] =
    ["default", "kube-system", "kube-public", "openshift", "openshift-infra", "openshift-node"];

/// The IDs of a namespace whose own are not known. This is the last block that a default cluster
/// hands out, so no manifest fits it by chance.
const PLACEHOLDER_IDS: IdRange = IdRange::new(1_999_990_000, 1_999_999_999);

/// A namespace in which pods are judged.
#[derive(Clone, Debug)]
pub(crate) struct Namespace {
    pub metadata: Meta,
    /// Whether SCC admission skips the namespace.
    pub is_exempt: bool,
    pub ranges: NamespaceRanges,
    /// A faulty annotation, which makes admission refuse every pod here.
    pub defect: Option<Defect>,
}

/// The UIDs, group IDs and SELinux level that OpenShift has allotted to a namespace.
#[derive(Clone, Debug)]
pub(crate) struct NamespaceRanges {
    pub uids: IdRange,
    pub groups: Vec<IdRange>,
    pub level: Str,
    /// Whether the UIDs were made up, since the namespace's own are not known.
    pub ids_are_assumed: bool,
    /// Whether the level was made up, since the namespace's own is not known.
    pub level_is_assumed: bool,
}

impl Namespace {
    /// `fallback_uids` stands in for a missing UID range.
    pub(crate) fn new(metadata: Meta, fallback_uids: Option<IdRange>) -> Self {
        let is_exempt = EXEMPT_NAMESPACES.contains(&metadata.name.as_str())
            || matches!(metadata.labels.get(RUN_LEVEL), Some("0" | "1"));
        let (ranges, defect) = match NamespaceRanges::read(&metadata, fallback_uids) {
            // OpenShift fills in the annotations only where the UID range is missing, so a level
            // that is missing beside a UID range stays missing.
            Ok(ranges) if ranges.level_is_assumed && metadata.annotations.contains(UID_RANGE) => {
                (ranges, Some(Defect::missing(annotation_path(SELINUX_LEVEL))))
            }
            Ok(ranges) => (ranges, None),
            Err(defect) => (NamespaceRanges::placeholder(), Some(defect)),
        };
        Self { metadata, is_exempt, ranges, defect }
    }
}

impl NamespaceRanges {
    /// The ranges of some other namespace, which no manifest fits by chance.
    pub(crate) fn placeholder() -> Self {
        Self {
            uids: PLACEHOLDER_IDS,
            groups: vec![PLACEHOLDER_IDS],
            level: PLACEHOLDER_IDS.customary_level(),
            ids_are_assumed: true,
            level_is_assumed: true,
        }
    }

    /// Reads a namespace's annotations, and assumes what they leave out.
    fn read(metadata: &Meta, fallback_uids: Option<IdRange>) -> Result<Self, Defect> {
        let annotations = &metadata.annotations;
        let known_uids = match annotations.get(UID_RANGE) {
            Some(text) => Some(parse_range(UID_RANGE, text)?),
            None => fallback_uids,
        };
        let uids = known_uids.unwrap_or(PLACEHOLDER_IDS);
        let groups = match annotations.get(GROUPS) {
            Some(blocks) => blocks
                .split(',')
                .map(|block| parse_range(GROUPS, block))
                .collect::<Result<_, _>>()?,
            None => vec![uids],
        };
        let level = match annotations.get(SELINUX_LEVEL) {
            Some("") => return Err(Defect::malformed(annotation_path(SELINUX_LEVEL), "is empty")),
            Some(level) => level.into(),
            None => uids.customary_level(),
        };
        Ok(Self {
            uids,
            groups,
            level,
            ids_are_assumed: known_uids.is_none(),
            level_is_assumed: !annotations.contains(SELINUX_LEVEL),
        })
    }

    /// The one ID that the namespace allows as `fsGroup`: the first of its first block of groups.
    pub(crate) fn fs_group(&self) -> IdRange {
        let first = self.groups.first().unwrap_or(&self.uids).min;
        IdRange::new(first, first)
    }
}

fn parse_range(annotation: &str, text: &str) -> Result<IdRange, Defect> {
    text.parse().map_err(|error| {
        Defect::malformed(annotation_path(annotation), format!("is malformed: {error}"))
    })
}

fn annotation_path(key: &str) -> String {
    format!("metadata.annotations[{key:?}]")
}

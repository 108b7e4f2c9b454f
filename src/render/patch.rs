//! The fixes of `-o patch`, as strategic merge patches for a kustomization.

use crate::fix::{Action, ObjectFix, ResolvedReport};
use crate::k8s::ObjectRef;

/// The patches as a YAML stream, which is empty where there is nothing to patch.
pub(crate) fn patches(resolved: &ResolvedReport) -> String {
    let object_fixes = resolved.remediation.in_order().into_iter();
    let patches: Vec<_> = object_fixes.filter_map(ObjectFix::patch).collect();
    super::yaml::stream(&patches)
}

/// The objects that the fixes create. kustomize refuses a patch that matches no resource, so these
/// have none.
pub(crate) fn new_objects(resolved: &ResolvedReport) -> Vec<&ObjectRef> {
    let mut new_objects = Vec::new();
    for object_fix in resolved.remediation.in_order() {
        if matches!(object_fix.action, Action::Create(_)) {
            new_objects.push(&object_fix.target);
        }
    }
    new_objects
}

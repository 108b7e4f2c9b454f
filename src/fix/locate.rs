//! Finds the file and line of each finding.

use crate::k8s::{FieldPath, Location, ObjectRef};
use crate::manifest::Manifests;
use crate::report::{FieldRef, FieldRole, Finding, Fix};

/// Fills in the locations of the findings and of their fields. A finding that names no field gets
/// those that its fixes edit.
pub(crate) fn locate(findings: &mut [Finding], files: Option<&Manifests>) {
    for finding in findings.iter_mut().filter(|finding| finding.fields.is_empty()) {
        finding.fields = edited_fields(&finding.fixes);
    }
    let Some(files) = files else { return };
    let mut fields: Vec<&mut FieldRef> =
        findings.iter_mut().flat_map(|finding| &mut finding.fields).collect();
    fields.sort_by_cached_key(|field| files.order_of(&field.object));
    for field in fields {
        field.location = files.locate(&field.object, &field.path);
    }
    for finding in findings {
        finding.location =
            main_location(finding, &|object| files.locate(object, &FieldPath::default()))
                .or(finding.location.take());
    }
}

/// Where to look first. The finding's own object comes before one that only a fix edits.
pub(crate) fn main_location(
    finding: &Finding,
    locate_object: &dyn Fn(&ObjectRef) -> Option<Location>,
) -> Option<Location> {
    if let Some(object) = &finding.object {
        let mut own_fields = finding.fields.iter().filter(|field| field.object == *object);
        let of_field = own_fields.find_map(|field| field.location.clone());
        if let Some(location) = of_field.or_else(|| locate_object(object)) {
            return Some(location);
        }
    }
    finding.fields.iter().find_map(|field| field.location.clone())
}

fn edited_fields(fixes: &[Fix]) -> Vec<FieldRef> {
    let mut fields = Vec::new();
    for fix in fixes {
        let Fix::Change(change) = fix else { continue };
        let object = ObjectRef::of(&change.kind, &change.namespace, &change.name);
        fields.extend(change.edits.iter().map(|edit| FieldRef {
            object: object.clone(),
            path: edit.path.clone(),
            location: None,
            role: FieldRole::Edited,
        }));
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::{Kind, Meta};
    use crate::report::{Change, FindingId, Severity};

    const INPUT: &str = "\
# The shop
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: web}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 1
";

    #[test]
    fn a_finding_is_at_its_field_else_its_edit_else_its_object() {
        const ID: &FindingId = &FindingId { name: "id", meaning: "", fix: "" };
        let pdb = ObjectRef::of(&Kind::PDB, "shop", "web");
        let meta = Meta { namespace: "shop".into(), name: "web".into(), ..Meta::default() };
        let set = |kind, path| [Fix::Change(Change::new(kind, &meta).set(FieldPath::of(path), 2))];
        let bare = Finding::new(ID, Severity::Error, "");
        let on_pdb = || bare.clone().on(pdb.clone());
        let mut findings = [
            on_pdb().field(pdb.clone(), FieldPath::of("spec.selector.matchLabels.app")),
            on_pdb().fix(set(&Kind::PDB, "spec.minAvailable")),
            on_pdb().fix(set(&Kind::DEPLOYMENT, "spec.replicas")),
            bare.clone().fix(set(&Kind::DEPLOYMENT, "spec.replicas")),
            bare.clone().on(ObjectRef::of(&Kind::PDB, "other", "web")),
        ];
        locate(&mut findings, Some(&Manifests::from_text("shop.yaml", INPUT, "shop").unwrap()));
        let lines = findings.map(|finding| finding.location.map(|location| location.line));
        assert_eq!(lines, [Some(8), Some(6), Some(2), Some(14), None]);
    }
}

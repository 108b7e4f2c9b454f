//! The fixes of a whole report, as one object each.

use std::borrow::Cow;
use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::conceal::{conceal, is_sensitive};
use super::correct::{Original, ReadFrom};
use super::manager::Manager;
use crate::k8s::{ObjectRef, Str, group_of};
use crate::report::{Change, Finding, Fix, Sequence};

/// The fixes of all the findings of a report, gathered by the object that they change or create.
#[derive(Debug, Default)]
pub struct Remediation {
    object_fixes: Vec<ObjectFix>,
    /// Where each object's fix is. The units of a repository may each have their own.
    index: FxHashMap<FixKey, Vec<FixOfUnit>>,
    /// The first object that two units fix in different ways.
    conflict: Option<ObjectRef>,
}

/// The position in `Remediation::object_fixes` of one unit's fix of an object.
#[derive(Debug)]
struct FixOfUnit {
    unit: usize,
    position: usize,
}

/// What makes two fixes those of the same object.
#[derive(Debug, PartialEq, Eq, Hash)]
struct FixKey {
    context: Option<Str>,
    group: Str,
    target: ObjectRef,
}

/// All that the findings ask of one object.
#[derive(Debug)]
pub struct ObjectFix {
    pub target: ObjectRef,
    pub action: Action,
    /// The object comes from a file that names no namespace for it.
    pub(super) is_namespace_implied: bool,
    /// The name and namespace by which a patch must find the object, where a kustomization changes
    /// them only after its patches.
    pub patch_target: Option<ObjectRef>,
}

/// What an [`ObjectFix`] does to its object.
#[derive(Debug)]
pub enum Action {
    Create(Value),
    Change {
        change: Change,
        original: Original,
        /// The corrected object, which is worked out when it is first printed.
        corrected: OnceCell<Value>,
    },
    /// The object was not read. Applying a part of it could prune the rest, so none is offered.
    Unread {
        change: Change,
        reason: String,
    },
}

impl FixKey {
    fn new(finding: &Finding, fix: &Fix) -> Self {
        let context = finding.context.clone();
        match fix {
            Fix::Create(object) => {
                let group = group_of(object["apiVersion"].as_str().unwrap_or_default());
                Self { context, group: group.into(), target: reference_to(object) }
            }
            Fix::Change(Change { kind, namespace, name, .. }) => {
                let target = ObjectRef::of(kind, namespace, name);
                Self { context, group: kind.group.clone(), target }
            }
        }
    }
}

/// The kind, the namespace and the name that an object's JSON gives.
pub(super) fn reference_to(object: &Value) -> ObjectRef {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    ObjectRef::new(text("/kind"), text("/metadata/namespace"), text("/metadata/name"))
}

/// The corrected object without a Secret's data, and without the `env` values that it keeps.
fn concealed(mut corrected: Value, original: &Original) -> Value {
    if is_sensitive(&mut corrected) {
        conceal(&mut corrected, &original.to_object());
    }
    corrected
}

impl Remediation {
    /// Gathers the fixes of one unit's findings. Every change starts out as [`Action::Unread`].
    pub fn of_findings(findings: &[Finding]) -> Self {
        let mut remediation = Self::default();
        for finding in findings {
            for fix in &finding.fixes {
                remediation.add(FixKey::new(finding, fix), first_unit(finding), fix);
            }
        }
        remediation
    }

    fn add(&mut self, key: FixKey, unit: usize, fix: &Fix) {
        if let Some([earlier]) = self.index.get(&key).map(Vec::as_slice) {
            self.object_fixes[earlier.position].merge(fix);
            return;
        }
        let position = self.object_fixes.len();
        self.object_fixes.push(ObjectFix::new(key.target.clone(), fix));
        self.index.insert(key, vec![FixOfUnit { unit, position }]);
    }

    /// Takes in the fixes of one more context or unit. A fix that another unit has is kept once.
    pub fn append(&mut self, other: Self) {
        if self.object_fixes.is_empty() {
            *self = other;
            return;
        }
        let mut keys: Vec<Option<(FixKey, usize)>> = Vec::new();
        keys.resize_with(other.object_fixes.len(), || None);
        for (key, fixes) in other.index {
            keys[fixes[0].position] = Some((key, fixes[0].unit));
        }
        for (object_fix, (key, unit)) in
            other.object_fixes.into_iter().zip(keys.into_iter().flatten())
        {
            let of_units = self.index.entry(key).or_default();
            let mut positions = of_units.iter().map(|earlier| earlier.position);
            let same = positions.find(|&position| self.object_fixes[position].is_same(&object_fix));
            if same.is_none() {
                if !of_units.is_empty() {
                    self.conflict.get_or_insert_with(|| object_fix.target.clone());
                }
                self.object_fixes.push(object_fix);
            }
            let position = same.unwrap_or(self.object_fixes.len() - 1);
            of_units.push(FixOfUnit { unit, position });
        }
    }

    /// An object that two units fix in different ways. No one cluster can then take all the fixes.
    pub fn conflict(&self) -> Option<&ObjectRef> {
        self.conflict.as_ref()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut ObjectFix> {
        self.object_fixes.iter_mut()
    }

    /// The fixes in the order in which they must be applied.
    pub fn in_order(&self) -> Vec<&ObjectFix> {
        in_sequence(self.object_fixes.iter().collect())
    }

    /// What `-o yaml` prints.
    pub fn objects(&self) -> Vec<&Value> {
        self.in_order().into_iter().filter_map(ObjectFix::object).collect()
    }

    /// Whether `-o yaml` would print anything.
    pub fn has_objects(&self) -> bool {
        self.object_fixes.iter().any(|object_fix| object_fix.unread().is_none())
    }

    /// The fix of the object that one of a finding's fixes changes or creates.
    pub fn of_fix(&self, finding: &Finding, fix: &Fix) -> Option<&ObjectFix> {
        self.of_fix_in_unit(finding, fix, first_unit(finding))
    }

    fn of_fix_in_unit(&self, finding: &Finding, fix: &Fix, unit: usize) -> Option<&ObjectFix> {
        let of_units = self.index.get(&FixKey::new(finding, fix))?;
        self.object_fixes.get(of_units.iter().find(|of_unit| of_unit.unit == unit)?.position)
    }

    /// The fixes of the objects that a finding changes or creates, in the order of their applying.
    pub fn of(&self, finding: &Finding) -> Vec<&ObjectFix> {
        self.of_finding_in_unit(finding, first_unit(finding))
    }

    /// Like [`Self::of`], for any one of the units that have the finding.
    pub(super) fn of_finding_in_unit(&self, finding: &Finding, unit: usize) -> Vec<&ObjectFix> {
        let mut object_fixes: Vec<&ObjectFix> = Vec::new();
        for fix in &finding.fixes {
            let Some(object_fix) = self.of_fix_in_unit(finding, fix, unit) else { continue };
            if !object_fixes.iter().any(|&other| std::ptr::eq(other, object_fix)) {
                object_fixes.push(object_fix);
            }
        }
        in_sequence(object_fixes)
    }
}

/// The index of the first unit that has the finding. Any input but a repository is unit 0.
fn first_unit(finding: &Finding) -> usize {
    finding.units.first().map_or(0, |unit| unit.index)
}

fn in_sequence(mut object_fixes: Vec<&ObjectFix>) -> Vec<&ObjectFix> {
    object_fixes.sort_by_key(|object_fix| object_fix.sequence());
    object_fixes
}

fn push_new<T: Clone + PartialEq>(list: &mut Vec<T>, candidates: &[T]) {
    for candidate in candidates {
        if !list.contains(candidate) {
            list.push(candidate.clone());
        }
    }
}

impl ObjectFix {
    fn new(target: ObjectRef, fix: &Fix) -> Self {
        let action = match fix {
            Fix::Create(object) => Action::Create(object.clone()),
            Fix::Change(change) => Action::Unread { change: change.clone(), reason: String::new() },
        };
        Self { target, action, is_namespace_implied: false, patch_target: None }
    }

    /// Whether both make the same change to the same object.
    fn is_same(&self, other: &Self) -> bool {
        match (&self.action, &other.action) {
            (Action::Create(object), Action::Create(other)) => object == other,
            (
                Action::Change { change, original, .. },
                Action::Change { change: other_change, original: other_original, .. },
            ) => change == other_change && original.to_object() == other_original.to_object(),
            (Action::Unread { change, .. }, Action::Unread { change: other, .. }) => {
                change == other
            }
            _ => false,
        }
    }

    /// Adds another finding's fix of the same object.
    fn merge(&mut self, fix: &Fix) {
        match (&mut self.action, fix) {
            (Action::Unread { change, .. }, Fix::Change(more)) => {
                change.sequence = change.sequence.min(more.sequence);
                push_new(&mut change.edits, &more.edits);
            }
            // Two grants of one name: the object must hold the rules and subjects of both.
            (Action::Create(Value::Object(fields)), Fix::Create(more)) => {
                for (key, field) in fields {
                    if let (Value::Array(list), Value::Array(more)) = (field, &more[key]) {
                        push_new(list, more);
                    }
                }
            }
            (Action::Create(object), Fix::Change(more)) => {
                crate::report::edit(object, &more.edits);
            }
            _ => {}
        }
    }

    /// The change whose object is still to be read.
    pub fn unread(&self) -> Option<&Change> {
        match &self.action {
            Action::Unread { change, .. } => Some(change),
            _ => None,
        }
    }

    /// Takes the object that the change applies to, or the reason why there is none.
    pub fn resolve(&mut self, original: Result<Original, String>) {
        let Some(change) = self.unread().cloned() else { return };
        self.action = match original {
            Ok(original) => Action::Change { change, original, corrected: OnceCell::new() },
            Err(reason) => Action::Unread { change, reason },
        };
    }

    pub fn sequence(&self) -> Sequence {
        match &self.action {
            Action::Create(_) => Sequence::Any,
            Action::Change { change, .. } | Action::Unread { change, .. } => change.sequence,
        }
    }

    /// The object for `kubectl apply`.
    pub fn object(&self) -> Option<&Value> {
        match &self.action {
            Action::Create(object) => Some(object),
            Action::Change { change, original, corrected } => {
                Some(corrected.get_or_init(|| original.corrected(&change.kind, &change.edits)))
            }
            Action::Unread { .. } => None,
        }
    }

    /// [`Self::object`] for a report, which shows no `env` value that the fix does not change. The
    /// result is not cached, since a report reads each of many objects once.
    pub fn to_concealed_object(&self) -> Option<Cow<'_, Value>> {
        match &self.action {
            Action::Change { change, original, .. } => {
                let corrected = original.corrected(&change.kind, &change.edits);
                Some(Cow::Owned(concealed(corrected, original)))
            }
            _ => self.object().map(Cow::Borrowed),
        }
    }

    /// The least strategic merge patch. It matches the object as its file has it.
    pub fn patch(&self) -> Option<Value> {
        let Action::Change { change, original, .. } = &self.action else { return None };
        let mut patch = original.patch(&change.kind, &change.edits);
        let metadata = patch["metadata"].as_object_mut()?;
        if let Some(ObjectRef { namespace, name, .. }) = &self.patch_target {
            metadata.insert("name".into(), json!(name));
            match namespace {
                Some(namespace) => metadata.insert("namespace".into(), json!(namespace)),
                None => metadata.shift_remove("namespace"),
            };
        } else if self.is_namespace_implied {
            metadata.shift_remove("namespace");
        }
        Some(patch)
    }

    /// Just what one of this object's fixes changes.
    pub fn excerpt(&self, fix: &Fix) -> Value {
        match (fix, &self.action) {
            (Fix::Create(object), _) => object.clone(),
            (Fix::Change(change), Action::Change { original, .. }) => {
                concealed(original.change(&change.kind, &change.edits), original)
            }
            (Fix::Change(change), _) => {
                let ObjectRef { namespace, name, .. } = &self.target;
                let object = json!({"metadata": {"name": name, "namespace": namespace}});
                Original::new(object, ReadFrom::Server).change(&change.kind, &change.edits)
            }
        }
    }

    /// What the user should know before applying this fix.
    pub fn caveat(&self) -> Option<String> {
        match &self.action {
            Action::Create(_) => None,
            Action::Change { original, .. } => {
                Manager::of_object(original.object()).map(|manager| manager.to_string())
            }
            Action::Unread { reason, .. } => Some(format!(
                "Make the change to {} by hand. It is not in the YAML, because {reason}.",
                self.target
            )),
        }
    }
}

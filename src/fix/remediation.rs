//! The fixes of a whole report, as one object each.

use std::borrow::Cow;
use std::cell::OnceCell;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::conceal::{conceal, is_sensitive};
use super::correct::{Origin, Original};
use super::manager::Manager;
use crate::k8s::{ObjectRef, Str, group_of};
use crate::report::{Change, Finding, Fix, Sequence};

#[derive(Debug, Default)]
pub struct Remediation {
    object_fixes: Vec<ObjectFix>,
    index: FxHashMap<Identity, usize>,
}

/// A finding's context, an API group, and an object in it.
type Identity = (Option<Str>, Str, ObjectRef);

/// All that the findings ask of one object.
#[derive(Debug)]
pub struct ObjectFix {
    pub target: ObjectRef,
    pub action: Action,
    /// The object comes from a file that names no namespace for it.
    pub(super) is_namespace_implied: bool,
}

#[derive(Debug)]
pub enum Action {
    Create(Value),
    Change {
        change: Change,
        original: Original,
        /// Worked out when it is first printed.
        corrected: OnceCell<Value>,
    },
    /// The object was not read. Applying a part of it could prune the rest, so none is offered.
    Unread {
        change: Change,
        reason: String,
    },
}

fn identity(finding: &Finding, fix: &Fix) -> Identity {
    let context = finding.context.clone();
    match fix {
        Fix::Create(object) => {
            fn text(value: &Value) -> &str {
                value.as_str().unwrap_or_default()
            }
            let metadata = &object["metadata"];
            let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
            let group = group_of(text(&object["apiVersion"]));
            (context, group.into(), ObjectRef::new(text(&object["kind"]), namespace, name))
        }
        Fix::Change(Change { kind, namespace, name, .. }) => {
            (context, kind.group.clone(), ObjectRef::of(kind, namespace, name))
        }
    }
}

fn concealed(mut corrected: Value, original: &Original) -> Value {
    if is_sensitive(&mut corrected) {
        conceal(&mut corrected, &original.to_object());
    }
    corrected
}

impl Remediation {
    /// Every change starts out [`Action::Unread`].
    pub fn of_findings(findings: &[Finding]) -> Self {
        let mut all = Self::default();
        for (finding, fix) in
            findings.iter().flat_map(|it| it.fixes.iter().map(move |fix| (it, fix)))
        {
            let identity = identity(finding, fix);
            let target = identity.2.clone();
            let position = *all.index.entry(identity).or_insert(all.object_fixes.len());
            match all.object_fixes.get_mut(position) {
                Some(object_fix) => object_fix.absorb(fix),
                None => all.object_fixes.push(ObjectFix::new(target, fix)),
            }
        }
        all
    }

    /// Takes in that of another context.
    pub fn append(&mut self, other: Self) {
        let offset = self.object_fixes.len();
        self.index.extend(other.index.into_iter().map(|(key, position)| (key, offset + position)));
        self.object_fixes.extend(other.object_fixes);
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut ObjectFix> {
        self.object_fixes.iter_mut()
    }

    /// In the order in which they must be applied.
    pub fn in_order(&self) -> Vec<&ObjectFix> {
        let mut object_fixes: Vec<_> = self.object_fixes.iter().collect();
        object_fixes.sort_by_key(|object_fix| object_fix.sequence());
        object_fixes
    }

    /// What `-o yaml` prints.
    pub fn objects(&self) -> Vec<&Value> {
        self.in_order().into_iter().filter_map(ObjectFix::object).collect()
    }

    pub fn has_objects(&self) -> bool {
        self.object_fixes.iter().any(|object_fix| object_fix.unread().is_none())
    }

    pub fn of_fix(&self, finding: &Finding, fix: &Fix) -> Option<&ObjectFix> {
        self.object_fixes.get(*self.index.get(&identity(finding, fix))?)
    }

    pub fn of(&self, finding: &Finding) -> Vec<&ObjectFix> {
        let mut object_fixes: Vec<&ObjectFix> = Vec::new();
        for object_fix in finding.fixes.iter().filter_map(|fix| self.of_fix(finding, fix)) {
            if !object_fixes.iter().any(|&other| std::ptr::eq(other, object_fix)) {
                object_fixes.push(object_fix);
            }
        }
        object_fixes.sort_by_key(|object_fix| object_fix.sequence());
        object_fixes
    }
}

impl ObjectFix {
    fn new(target: ObjectRef, fix: &Fix) -> Self {
        let action = match fix {
            Fix::Create(object) => Action::Create(object.clone()),
            Fix::Change(change) => Action::Unread { change: change.clone(), reason: String::new() },
        };
        Self { target, action, is_namespace_implied: false }
    }

    fn absorb(&mut self, fix: &Fix) {
        match (&mut self.action, fix) {
            (Action::Unread { change, .. }, Fix::Change(more)) => {
                change.sequence = change.sequence.min(more.sequence);
                for edit in &more.edits {
                    if !change.edits.contains(edit) {
                        change.edits.push(edit.clone());
                    }
                }
            }
            // Two grants of one name: the object must hold the rules and subjects of both.
            (Action::Create(Value::Object(fields)), Fix::Create(more)) => {
                for (key, field) in fields {
                    if let (Value::Array(list), Value::Array(more)) = (field, &more[key]) {
                        let new: Vec<_> =
                            more.iter().filter(|item| !list.contains(item)).cloned().collect();
                        list.extend(new);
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

    /// [`Self::object`] for a report, which shows no `env` value that the fix does not change. It is
    /// not kept, as a report reads each of many once.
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
        if self.is_namespace_implied {
            patch["metadata"].as_object_mut()?.shift_remove("namespace");
        }
        Some(patch)
    }

    /// Just what one of this object's fixes changes.
    pub fn excerpt(&self, fix: &Fix) -> Value {
        match (fix, &self.action) {
            (Fix::Create(object), _) => object.clone(),
            (Fix::Change(own), Action::Change { original, .. }) => {
                concealed(original.change(&own.kind, &own.edits), original)
            }
            (Fix::Change(own), _) => {
                let ObjectRef { namespace, name, .. } = &self.target;
                let object = json!({"metadata": {"name": name, "namespace": namespace}});
                Original::new(object, Origin::Server).change(&own.kind, &own.edits)
            }
        }
    }

    /// What the user should know before applying it.
    pub fn caveat(&self) -> Option<String> {
        match &self.action {
            Action::Create(_) => None,
            Action::Change { original, .. } => {
                Manager::of(original.object()).map(|manager| manager.to_string())
            }
            Action::Unread { reason, .. } => Some(format!(
                "Make the change to {} by hand. It is not in the YAML, because {reason}.",
                self.target
            )),
        }
    }
}

//! Makes edits to a copy of a workload's pod, so that the result can be judged again.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::k8s::{FieldPath, as_served};
use crate::psa::{Field, Pod, REQUIRED_SCC};
use crate::report::{self, Change, Edit, Fix};
use crate::scc::snapshot::Workload;

/// A workload's pod with some edits made, and the same edits as paths in the workload's object.
#[derive(Clone)]
pub(crate) struct EditedPod<'a> {
    pub workload: &'a Workload,
    pub pod: Pod,
    pub edits: Vec<Edit>,
    pub caveats: BTreeSet<Caveat>,
}

/// A new value for one field of a pod. Null removes the field.
pub(crate) struct PodEdit {
    field: Field,
    value: Value,
    caveat: Option<Caveat>,
}

/// What an edit asks of the image, or gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Caveat {
    AnyUid,
    Groups,
    Label,
    NoEscalation,
    NoCapabilities,
    NonRoot,
    NoSeccomp,
    UserNamespace,
}

impl Caveat {
    fn sentence(self) -> &'static str {
        match self {
            Self::AnyUid => "The image must then run under any UID, as OpenShift assigns one.",
            Self::Groups => {
                "Storage that is shared by group ID must then admit the namespace's group."
            }
            Self::Label => "The pods then get the namespace's SELinux label.",
            Self::NoEscalation => "Setuid programs, such as sudo, then gain nothing.",
            Self::NoCapabilities => "The containers then have only the capabilities that they add.",
            Self::NonRoot => "The image must then name a numeric user other than root.",
            Self::NoSeccomp => "The seccomp profile has to go, as that SCC allows none.",
            Self::UserNamespace => {
                "The pods then run in a user namespace, which their volumes must support."
            }
        }
    }
}

impl PodEdit {
    pub(crate) fn set(field: Field, value: impl Into<Value>) -> Self {
        Self { field, value: value.into(), caveat: None }
    }

    pub(crate) fn remove(field: Field) -> Self {
        Self::set(field, Value::Null)
    }

    pub(crate) fn with_caveat(self, caveat: Caveat) -> Self {
        Self { caveat: Some(caveat), ..self }
    }

    /// Makes the pod require this SCC.
    pub(crate) fn pin(scc: &str) -> Self {
        Self::set(Field::Annotation(REQUIRED_SCC.into()), scc)
    }

    /// Makes the pod require no particular SCC.
    pub(crate) fn unpin() -> Self {
        Self::remove(Field::Annotation(REQUIRED_SCC.into()))
    }
}

impl<'a> EditedPod<'a> {
    pub(crate) fn unedited(workload: &'a Workload) -> Self {
        Self { workload, pod: workload.pod.clone(), edits: Vec::new(), caveats: BTreeSet::new() }
    }

    /// A copy with more edits made. `None` if one of them is of a field that no fix edits.
    pub(crate) fn with_edits(&self, pod_edits: impl IntoIterator<Item = PodEdit>) -> Option<Self> {
        let mut edited = self.clone();
        for PodEdit { field, value, caveat } in pod_edits {
            set_field(&mut edited.pod, &field, &value)?;
            let path = self.workload.path(&field);
            edited.edits.retain(|edit| edit.path != path);
            edited.edits.push(Edit { path, value });
            edited.caveats.extend(caveat);
        }
        Some(edited)
    }

    /// The edits as a fix. `None` if there are none, or if the workload cannot be edited.
    pub(crate) fn to_fix(&self) -> Option<Fix> {
        if self.edits.is_empty() || !self.workload.is_editable() {
            return None;
        }
        let mut change = Change::new(&self.workload.kind, &self.workload.metadata);
        change.edits = self.edits.clone();
        Some(Fix::Change(change))
    }

    /// Sentences for a hint: the caveats, and the edits themselves if they must be made by hand.
    pub(crate) fn advice(&self) -> Vec<String> {
        let mut sentences: Vec<String> =
            self.caveats.iter().map(|caveat| caveat.sentence().into()).collect();
        if !self.edits.is_empty() && !self.workload.is_editable() {
            sentences.push(self.describe_manual_edits());
        }
        sentences
    }

    /// A hint that opens with `first_sentence`, and goes on with the advice.
    pub(crate) fn hint(&self, first_sentence: &str) -> String {
        let mut sentences = self.advice();
        sentences.insert(0, first_sentence.into());
        sentences.join(" ")
    }

    fn describe_manual_edits(&self) -> String {
        let describe = |Edit { path, value }: &Edit| match value {
            Value::Null => format!("remove {path}"),
            _ => format!("set {path} to {value}"),
        };
        let edits = self.edits.iter().map(describe).collect::<Vec<_>>().join(", ");
        if self.workload.shares_generate_name {
            return format!("Several objects have this generateName, so edit it by hand: {edits}.");
        }
        let kind = &self.workload.kind.name;
        match self.workload.metadata.controller() {
            Some(owner) => format!(
                "A {kind} cannot be edited. Delete it once {} {} has this change: {edits}.",
                owner.kind, owner.name
            ),
            None => {
                format!(
                    "A {kind} cannot be edited. In its manifest, {edits}; then create it again."
                )
            }
        }
    }
}

/// Sets a field of a security context, an annotation or `hostUsers`. `None` for any other field.
fn set_field(pod: &mut Pod, field: &Field, value: &Value) -> Option<()> {
    match field {
        Field::Context(scope, keys) => {
            let mut context = serde_json::to_value(pod.context(*scope)).ok()?;
            report::edit(&mut context, &[Edit { path: FieldPath::of(keys), value: value.clone() }]);
            as_served(&mut context);
            *pod.context_mut(*scope) = serde_json::from_value(context).ok()?;
        }
        Field::Annotation(key) => match value.as_str() {
            Some(text) => pod.metadata.annotations.insert(key.clone(), text),
            None => {
                pod.metadata.annotations.remove(key);
            }
        },
        Field::Spec("hostUsers") => pod.spec.host_users = value.as_bool(),
        _ => return None,
    }
    Some(())
}

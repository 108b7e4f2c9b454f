//! A pod with edits made, so that it can be judged again.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::k8s::{FieldPath, as_served};
use crate::psa::field::Field;
use crate::psa::pod::{Pod, REQUIRED_SCC};
use crate::report::{self, Change, Edit, Fix};
use crate::scc::snapshot::workload::Workload;

#[derive(Clone)]
pub struct EditedPod<'a> {
    pub workload: &'a Workload,
    pub pod: Pod,
    pub edits: Vec<Edit>,
    pub caveats: BTreeSet<Caveat>,
}

/// One edit of a pod. Null removes the field.
pub struct PodEdit {
    pub field: Field,
    pub value: Value,
    pub caveat: Option<Caveat>,
}

/// What an edit asks of the image, or gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caveat {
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
    pub fn text(self) -> &'static str {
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
    pub fn new(field: Field, value: impl Into<Value>, caveat: impl Into<Option<Caveat>>) -> Self {
        Self { field, value: value.into(), caveat: caveat.into() }
    }

    /// Requires the SCC or, given none, requires none.
    pub fn pin(scc: Option<&str>) -> Self {
        Self::new(Field::Annotation(REQUIRED_SCC.into()), scc, None)
    }
}

impl<'a> EditedPod<'a> {
    pub fn of(workload: &'a Workload) -> Self {
        Self { workload, pod: workload.pod.clone(), edits: Vec::new(), caveats: BTreeSet::new() }
    }

    pub fn with(&self, pod_edits: impl IntoIterator<Item = PodEdit>) -> Option<Self> {
        let (mut edits, mut caveats) = (self.edits.clone(), self.caveats.clone());
        let mut pod = self.pod.clone();
        for PodEdit { field, value, caveat } in pod_edits {
            set(&mut pod, &field, &value)?;
            let path = self.workload.path(&field);
            edits.retain(|edit| edit.path != path);
            edits.push(Edit { path, value });
            caveats.extend(caveat);
        }

        Some(Self { workload: self.workload, pod, edits, caveats })
    }

    pub fn can_pin(&self) -> bool {
        self.workload.root.has_metadata()
            && !self.workload.is_immutable()
            && !self.workload.is_operated()
    }

    /// The edits, where the API would take them.
    pub fn fix(&self) -> Option<Fix> {
        let change = Change::new(&self.workload.kind, &self.workload.metadata);
        let applies = !(self.edits.is_empty() || self.workload.is_immutable());
        applies.then(|| Fix::Change(Change { edits: self.edits.clone(), ..change }))
    }

    /// The sentences that follow the fix.
    pub fn advice(&self) -> Vec<String> {
        let mut sentences: Vec<String> = self.caveats.iter().map(|it| it.text().into()).collect();
        if self.workload.is_immutable() && !self.edits.is_empty() {
            let describe = |Edit { path, value }: &Edit| match value {
                Value::Null => format!("remove {path}"),
                _ => format!("set {path} to {value}"),
            };
            let edits: Vec<String> = self.edits.iter().map(describe).collect();
            let kind = &self.workload.kind.name;
            let edits = edits.join(", ");
            sentences.push(match self.workload.metadata.controller() {
                _ if self.workload.shares_generate_name => {
                    format!("Several objects have this generateName, so edit it by hand: {edits}.")
                }
                Some(owner) => format!(
                    "A {kind} cannot be edited. Delete it once {} {} has this change: {edits}.",
                    owner.kind, owner.name
                ),
                None => format!(
                    "A {kind} cannot be edited. In its manifest, {edits}; then create it again."
                ),
            });
        }
        sentences
    }
}

/// None for a field that no fix edits.
fn set(pod: &mut Pod, field: &Field, value: &Value) -> Option<()> {
    match (field, value.as_str()) {
        (Field::Context(scope, keys), _) => {
            let mut context = serde_json::to_value(pod.context(*scope)).ok()?;
            report::edit(&mut context, &[Edit { path: FieldPath::of(keys), value: value.clone() }]);
            as_served(&mut context);
            *pod.context_mut(*scope) = serde_json::from_value(context).ok()?;
        }
        (Field::Annotation(key), Some(text)) => pod.metadata.annotations.insert(key.clone(), text),
        (Field::Annotation(key), None) => drop(pod.metadata.annotations.remove(key)),
        (Field::Spec("hostUsers"), _) => pod.spec.host_users = value.as_bool(),
        _ => return None,
    }
    Some(())
}

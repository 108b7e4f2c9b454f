//! The objects that `--allow` exempts from a rule.

use crate::k8s::ObjectRef;
use crate::report::{FailurePolicy, FindingId};

/// The objects to which one rule of the drain does not apply.
#[derive(Clone, Debug)]
pub(crate) enum Exceptions {
    /// These objects, as `NS/NAME`, or as `NAME` at cluster scope. The list is usually empty.
    Named(Vec<String>),
    /// Every object, so the rule is off.
    All,
}

impl Exceptions {
    /// The objects for which the user has allowed the finding `id`.
    pub(super) fn allowed(id: &FindingId, policy: &FailurePolicy) -> Self {
        let mut names = Vec::new();
        for allowance in policy.allow.iter().filter(|allowance| allowance.id == id) {
            match &allowance.object {
                Some(name) => names.push(name.clone()),
                None => return Self::All,
            }
        }
        Self::Named(names)
    }

    pub(crate) fn include(&self, object: &ObjectRef) -> bool {
        match self {
            // The test for an empty list spares building the object's key.
            Self::Named(names) => !names.is_empty() && names.contains(&object.key()),
            Self::All => true,
        }
    }
}

//! The objects for which a rule holds, once `--allow` has made its exceptions.

use crate::k8s::ObjectRef;
use crate::report::{FailurePolicy, FindingId};

#[derive(Clone, Debug)]
pub enum Scope {
    /// The exceptions are `NS/NAME`, or `NAME` at cluster scope.
    AllBut(Vec<String>),
    Nothing,
}

impl Scope {
    /// Where the user has not allowed this finding.
    pub fn unless_allowed(id: &FindingId, policy: &FailurePolicy) -> Self {
        let allowances = policy.allow.iter().filter(|allowance| allowance.id == id);
        let exceptions: Option<_> = allowances.map(|allowance| allowance.object.clone()).collect();
        exceptions.map_or(Self::Nothing, Self::AllBut)
    }

    pub fn covers(&self, object: &ObjectRef) -> bool {
        match self {
            Self::AllBut(exceptions) => {
                exceptions.is_empty() || !exceptions.contains(&object.key())
            }
            Self::Nothing => false,
        }
    }
}

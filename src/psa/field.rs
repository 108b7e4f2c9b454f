//! Fields of a pod, and what a policy refuses in them.

use crate::k8s::Str;

/// The owner of a security context: the pod, or the container at an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Pod,
    Init(usize),
    Container(usize),
}

/// A field of a pod that admission may refuse. A number is an index in the field's list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    /// A key of the pod's spec.
    Spec(&'static str),
    /// Keys below a `securityContext`, joined by dots.
    Context(Scope, &'static str),
    Annotation(Str),
    HostPort(Scope, usize),
    /// The `host` of a probe or a lifecycle hook, such as `livenessProbe` with `httpGet`.
    ProbedHost {
        scope: Scope,
        handler: &'static str,
        action: &'static str,
    },
    Sysctl(usize),
    Volume(usize),
    /// The `flexVolume.driver` of a volume.
    FlexDriver(usize),
    /// One of a StatefulSet's claim templates.
    Claim(usize),
}

/// A field that a policy refuses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FieldError {
    pub field: Field,
    /// The field's value and what is allowed, worded to follow the field's path.
    pub message: String,
}

/// A list of refusals that has each field once, however many containers inherit it.
#[derive(Default)]
pub(crate) struct FieldErrors(Vec<FieldError>);

impl FieldErrors {
    /// Adds a refusal, unless the field has one already.
    pub(crate) fn add(&mut self, field: Field, message: impl Into<String>) {
        if !self.0.iter().any(|known| known.field == field) {
            self.0.push(FieldError { field, message: message.into() });
        }
    }

    pub(crate) fn into_vec(self) -> Vec<FieldError> {
        self.0
    }
}

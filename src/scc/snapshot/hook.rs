//! Helm hooks, some of which run while a release's ordinary objects do not exist.

use serde_json::Value;

use crate::k8s::Meta;

/// The annotation that lists the events at which a hook runs.
pub(crate) const HOOK_EVENTS: &str = "helm.sh/hook";
/// The annotation by which Helm orders the hooks of one event, the lowest first.
pub(crate) const HOOK_WEIGHT: &str = "helm.sh/hook-weight";

/// The annotations that make an object a Helm hook, and the object's name.
#[derive(Clone, Copy)]
pub(crate) struct Hook<'a> {
    events: &'a str,
    pub weight: i32,
    name: &'a str,
}

impl<'a> Hook<'a> {
    /// `None` for an ordinary object. As in Helm, a weight that is no number is 0.
    pub(crate) fn from_metadata(meta: &'a Meta) -> Option<Self> {
        let events = meta.annotations.get(HOOK_EVENTS)?;
        let weight = meta.annotations.get(HOOK_WEIGHT).and_then(|text| text.parse().ok());
        Some(Self { events, weight: weight.unwrap_or(0), name: &meta.name })
    }

    fn events(self) -> impl Iterator<Item = String> {
        self.events.split(',').map(|event| event.trim().to_lowercase())
    }

    pub(crate) fn is_pre_install(self) -> bool {
        self.events().any(|event| event == "pre-install")
    }

    /// Whether the hook runs before a new ordinary object is created, or after that is deleted.
    pub(crate) fn runs_without_release(self) -> bool {
        self.events().any(|event| event.starts_with("pre-") || event == "post-delete")
    }

    /// Whether a first install creates this hook before `other`. Helm orders hooks by weight, then
    /// by name, then by kind.
    pub(crate) fn precedes(self, other: Self, has_earlier_kind: bool) -> bool {
        let order = (self.weight, self.name).cmp(&(other.weight, other.name));
        self.is_pre_install() && (order.is_lt() || (order.is_eq() && has_earlier_kind))
    }

    /// Makes `object` a hook that is created before this one, at each of this one's events.
    pub(crate) fn make_earlier_hook(self, object: &mut Value) {
        let annotations = &mut object["metadata"]["annotations"];
        annotations[HOOK_EVENTS] = self.events.into();
        annotations[HOOK_WEIGHT] = self.weight.saturating_sub(1).to_string().into();
    }
}

//! Helm hooks, some of which run while a release's ordinary objects do not exist.

use serde_json::Value;

use crate::k8s::Meta;

/// The annotation that lists the events at which a hook runs.
pub(crate) const HOOK_EVENTS: &str = "helm.sh/hook";
/// The annotation by which Helm orders the hooks of one event, the lowest first.
pub(crate) const HOOK_WEIGHT: &str = "helm.sh/hook-weight";
/// The annotation that says when Helm deletes a hook. Without it, a hook stays until its next run.
pub(crate) const HOOK_DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

const PRE_INSTALL: &str = "pre-install";
const POST_INSTALL: &str = "post-install";
const POST_DELETE: &str = "post-delete";

/// The annotations that make an object a Helm hook, and the object's name.
#[derive(Clone, Copy)]
pub(crate) struct Hook<'a> {
    events: &'a str,
    pub weight: i32,
    name: &'a str,
    /// Whether Helm deletes the hook once all hooks of its event have succeeded.
    pub is_deleted_on_success: bool,
}

impl<'a> Hook<'a> {
    /// `None` for an ordinary object. As in Helm, a weight that is no number is 0.
    pub(crate) fn from_metadata(meta: &'a Meta) -> Option<Self> {
        let events = meta.annotations.get(HOOK_EVENTS)?;
        let weight = meta.annotations.get(HOOK_WEIGHT).and_then(|text| text.parse().ok());
        let delete_policy = meta.annotations.get(HOOK_DELETE_POLICY).unwrap_or_default();
        Some(Self {
            events,
            weight: weight.unwrap_or(0),
            name: &meta.name,
            is_deleted_on_success: delete_policy.contains("hook-succeeded"),
        })
    }

    pub(crate) fn events(self) -> impl Iterator<Item = String> {
        self.events.split(',').map(|event| event.trim().to_lowercase())
    }

    pub(crate) fn is_pre_install(self) -> bool {
        self.runs_at(PRE_INSTALL)
    }

    fn runs_at(self, event: &str) -> bool {
        self.events().any(|own| own == event)
    }

    /// Whether the hook runs before a new ordinary object is created, or after that is deleted.
    pub(crate) fn runs_without_release(self) -> bool {
        self.events().any(|event| event.starts_with("pre-") || event == POST_DELETE)
    }

    /// Whether a first install creates this hook and leaves it in place.
    pub(crate) fn stays_after_install(self) -> bool {
        !self.is_deleted_on_success && (self.runs_at(PRE_INSTALL) || self.runs_at(POST_INSTALL))
    }

    /// Whether the release's ordinary objects exist at each of this hook's events.
    pub(crate) fn finds_ordinary_objects(self) -> bool {
        !self.runs_at(PRE_INSTALL) && !self.runs_at(POST_DELETE)
    }

    /// Whether the hook `other` exists at each of this hook's events. Helm orders the hooks of one
    /// event by weight, then by name, then by kind.
    pub(crate) fn finds_hook(self, other: Self, other_has_earlier_kind: bool) -> bool {
        let order = (other.weight, other.name).cmp(&(self.weight, self.name));
        let is_earlier = order.is_lt() || (order.is_eq() && other_has_earlier_kind);
        self.events().all(|event| {
            let is_left_from_install = match event.as_str() {
                PRE_INSTALL => false,
                POST_INSTALL => other.stays_after_install() && other.is_pre_install(),
                _ => other.stays_after_install(),
            };
            is_left_from_install || (is_earlier && other.runs_at(&event))
        })
    }

    /// Makes `object` a hook that is created before this one, at each of this one's events.
    pub(crate) fn make_earlier_hook(self, object: &mut Value) {
        let annotations = &mut object["metadata"]["annotations"];
        annotations[HOOK_EVENTS] = self.events.into();
        annotations[HOOK_WEIGHT] = self.weight.saturating_sub(1).to_string().into();
    }
}

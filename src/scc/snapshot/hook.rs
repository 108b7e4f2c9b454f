//! Helm hooks, which are created while a release's ordinary objects do not exist.

use serde_json::Value;

use crate::k8s::Meta;

pub const EVENTS: &str = "helm.sh/hook";
pub const WEIGHT: &str = "helm.sh/hook-weight";
const PRE_INSTALL: &str = "pre-install";

#[derive(Clone, Copy)]
pub struct Hook<'a> {
    events: &'a str,
    pub weight: i32,
    name: &'a str,
}

impl<'a> Hook<'a> {
    /// As in Helm, a weight that is no number is 0.
    pub fn of(meta: &'a Meta) -> Option<Self> {
        let weight = meta.annotations.get(WEIGHT).and_then(|text| text.parse().ok()).unwrap_or(0);
        Some(Self { events: meta.annotations.get(EVENTS)?, weight, name: &meta.name })
    }

    fn has(self, wanted: impl Fn(&str) -> bool) -> bool {
        self.events.split(',').any(|event| wanted(&event.trim().to_lowercase()))
    }

    pub fn is_pre_install(self) -> bool {
        self.has(|event| event == PRE_INSTALL)
    }

    /// Whether it runs before a new ordinary object is created, or after that is deleted.
    pub fn runs_without_release(self) -> bool {
        self.has(|event| event.starts_with("pre-") || event == "post-delete")
    }

    /// Whether a first install creates it before the other. Helm orders hooks by weight, then by
    /// name, then by kind.
    pub fn precedes(self, other: Self, has_earlier_kind: bool) -> bool {
        let order = (self.weight, self.name).cmp(&(other.weight, other.name));
        self.is_pre_install() && (order.is_lt() || (order.is_eq() && has_earlier_kind))
    }

    /// Makes an object a hook that comes before this one, at each of its events.
    pub fn put_after(self, object: &mut Value) {
        let annotations = &mut object["metadata"]["annotations"];
        annotations[EVENTS] = self.events.into();
        annotations[WEIGHT] = self.weight.saturating_sub(1).to_string().into();
    }
}

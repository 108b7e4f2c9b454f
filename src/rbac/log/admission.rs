//! Refusals that read like RBAC's and are not: no role changes them.

use std::collections::BTreeMap;
use std::ops::Range;

use memchr::memmem;

use super::clean::spells;
use super::delegated::WEBHOOK_PHRASES;

/// The admission plugin, or the kind of policy, that refused a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Admission {
    Quota,
    LimitRange,
    PodSecurity,
    Scc,
    TerminatingNamespace,
    MissingServiceAccount,
    NodeRestriction,
    Policy,
    Webhook,
}

/// What follows "forbidden:" in each.
const PHRASES: [(&str, Admission); 12] = [
    ("exceeded quota", Admission::Quota),
    ("failed quota", Admission::Quota),
    ("maximum", Admission::LimitRange),
    ("minimum", Admission::LimitRange),
    ("violates PodSecurity", Admission::PodSecurity),
    ("PodSecurityPolicy", Admission::PodSecurity),
    ("unable to validate against any pod security policy", Admission::PodSecurity),
    ("unable to validate against any security context constraint", Admission::Scc),
    ("unable to create new content in namespace", Admission::TerminatingNamespace),
    ("error looking up service account", Admission::MissingServiceAccount),
    ("node \"", Admission::NodeRestriction),
    ("ValidatingAdmissionPolicy", Admission::Policy),
];

impl Admission {
    /// Who refused, and what to do instead of granting.
    pub fn explain(self) -> (&'static str, &'static str) {
        match self {
            Self::Quota => ("a ResourceQuota", "Raise the quota, or ask for less."),
            Self::LimitRange => ("a LimitRange", "Bring the requests and limits within the range."),
            Self::PodSecurity => (
                "Pod Security admission",
                "Correct the pod's security context, or the namespace's level.",
            ),
            Self::Scc => {
                ("OpenShift's security context constraints", "See which field each one refuses:")
            }
            Self::TerminatingNamespace => (
                "a namespace that is being deleted",
                "Wait until it is gone, then create it again.",
            ),
            Self::MissingServiceAccount => (
                "admission, for a pod whose service account does not exist",
                "Create the service account, or correct serviceAccountName.",
            ),
            Self::NodeRestriction => {
                ("NodeRestriction admission", "Make the kubelet's node name match its certificate.")
            }
            Self::Policy => {
                ("a ValidatingAdmissionPolicy", "Meet the policy that the message names.")
            }
            Self::Webhook => (
                "an admission webhook",
                "Meet the rule that the message gives, or ask the webhook's owner.",
            ),
        }
    }
}

/// Adds to `counts` the refusals by admission whose phrase starts in `range`.
pub(crate) fn count(raw: &[u8], range: Range<usize>, counts: &mut BTreeMap<Admission, usize>) {
    let ends_of = |phrase: &'static [u8]| {
        let text = &raw[range.start..raw.len().min(range.end + phrase.len() - 1)];
        memmem::find_iter(text, phrase).map(move |offset| range.start + offset + phrase.len())
    };
    for end in ends_of(b"forbidden:") {
        let is_rbac_denial = raw[end..].starts_with(b" User");
        if is_rbac_denial {
            continue;
        }
        let found =
            PHRASES.iter().find(|(phrase, _)| spells(raw, end, phrase.as_bytes()).is_some());
        if let Some((_, admission)) = found {
            *counts.entry(*admission).or_default() += 1;
        }
    }
    for end in ends_of(b"denied the request") {
        if !webhook_asked_rbac(&raw[end..raw.len().min(end + 512)]) {
            *counts.entry(Admission::Webhook).or_default() += 1;
        }
    }
}

/// Whether a webhook's message, on the first line of `text`, passes on a denial by RBAC.
fn webhook_asked_rbac(text: &[u8]) -> bool {
    let message = text.split(|byte| *byte == b'\n').next().unwrap_or_default();
    WEBHOOK_PHRASES.iter().any(|phrase| memmem::find(message, phrase.as_bytes()).is_some())
}

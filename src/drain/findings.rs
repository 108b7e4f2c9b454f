//! Forms of finding that the checks and the executor share.

use std::collections::{BTreeMap, BTreeSet};

use super::ids;
use super::snapshot::Pod;
use crate::cluster::Gap;
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Command, Finding, FindingId, Severity};
use crate::words;

/// What could not be checked, and why, with the namespaces concerned.
#[derive(Default)]
pub struct Unchecked(BTreeMap<&'static str, BTreeMap<Reason, BTreeSet<Str>>>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Reason {
    text: String,
    /// The right to `get` or `list` would remove it.
    is_unread: bool,
}

impl Unchecked {
    /// `what` reads after "Could not check".
    pub fn gap(&mut self, what: &'static str, gap: &Gap) {
        match gap {
            Gap::Forbidden { verb, resource, namespace } => {
                let text = format!("you may not {verb} {resource}");
                let reason = Reason { text, is_unread: ["get", "list"].contains(verb) };
                self.add(what, reason, namespace.clone());
            }
            _ => self.because(what, gap.to_string(), None),
        }
    }

    pub fn because(&mut self, what: &'static str, reason: String, namespace: Option<Str>) {
        self.add(what, Reason { text: reason, is_unread: false }, namespace);
    }

    fn add(
        &mut self,
        what: &'static str,
        reason: Reason,
        namespaces: impl IntoIterator<Item = Str>,
    ) {
        self.0.entry(what).or_default().entry(reason).or_default().extend(namespaces);
    }

    fn entries(self) -> impl Iterator<Item = (&'static str, Reason, BTreeSet<Str>)> {
        let of = |(what, reasons): (_, BTreeMap<_, _>)| {
            reasons.into_iter().map(move |(reason, namespaces)| (what, reason, namespaces))
        };
        self.0.into_iter().flat_map(of)
    }

    /// Takes in what bears on this namespace, or with none, everything.
    pub fn append(&mut self, other: Self, namespace: Option<&Str>) {
        for (what, reason, mut namespaces) in other.entries() {
            let is_general = namespaces.is_empty();
            namespaces.retain(|own| namespace.is_none_or(|wanted| own == wanted));
            if is_general || !namespaces.is_empty() {
                self.add(what, reason, namespaces);
            }
        }
    }

    /// What the caller may not read, and then what no right to read would tell.
    pub fn split(self) -> (Self, Self) {
        let (mut unread, mut rest) = (Self::default(), Self::default());
        for (what, reason, namespaces) in self.entries() {
            if reason.is_unread { &mut unread } else { &mut rest }.add(what, reason, namespaces);
        }
        (unread, rest)
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        self.0.into_iter().map(|(what, reasons)| {
            let reasons =
                reasons.into_iter().map(
                    |(Reason { text: reason, .. }, namespaces)| match namespaces.len() {
                        0 => reason,
                        1 => format!("{reason} in namespace {}", words::list(namespaces)),
                        _ => format!("{reason} in namespaces {}", words::list(namespaces)),
                    },
                );
            let message =
                format!("Could not check {what}: {}.", reasons.collect::<Vec<_>>().join("; "));
            Finding::new(ids::DRAIN_UNCHECKED, Severity::Unknown, message)
        })
    }
}

pub fn unfinished_roll(nodes: &[&Str]) -> Option<Finding> {
    let message = format!("A roll is under way on {}, or has stopped.", words::list(nodes));
    let finding = Finding::new(ids::UNFINISHED_ROLL, Severity::Info, message)
        .related(nodes.iter().map(|name| ObjectRef::of(&Kind::NODE, "", name)))
        .hint("Its own line resumes it. To see how far it is:");
    Some(finding.command(Command::safeops(["roll", nodes.first()?, "--status"])))
}

/// A cordon or a surge could not be taken back.
pub fn not_put_back(object: ObjectRef, error: &dyn std::error::Error) -> Finding {
    let message = format!("It could not be put back: {error}");
    Finding::new(ids::DRAIN_STOPPED, Severity::Error, message).on(object)
}

/// A finding on these pods. It names an object only where there is one to name.
pub fn on_pods(id: &'static FindingId, severity: Severity, pods: &[&Pod], cause: &str) -> Finding {
    let message = format!("{cause}: {}.", words::list(pods.iter().map(|pod| pod.key())));
    let finding = Finding::new(id, severity, message).related(pods.iter().map(|pod| pod.object()));
    let finding = Finding { cause: Some(cause.into()), ..finding };
    match pods {
        [pod] => finding.on(pod.object()),
        _ => finding,
    }
}

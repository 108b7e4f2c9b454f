//! Forms of finding that the checks and the executor share.
//!
//! A surge starts a pod's replacement before the pod is evicted. A node's record is the annotation
//! in which a drain notes its cordon and what it awaits.

use std::collections::{BTreeMap, BTreeSet};

use super::ids;
use super::snapshot::Pod;
use crate::cluster::Gap;
use crate::k8s::{Kind, ObjectRef, Str};
use crate::report::{Command, Finding, FindingId, Severity};
use crate::words;

/// What could not be checked. Each subject has its reasons, and each reason the namespaces in which
/// it holds. A reason with no namespace holds everywhere.
#[derive(Default)]
pub struct Unchecked(BTreeMap<&'static str, BTreeMap<Reason, BTreeSet<Str>>>);

/// Why something could not be checked.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Reason {
    text: String,
    /// Whether the right to `get` or `list` would remove this reason.
    needs_read_access: bool,
}

impl Unchecked {
    /// Notes objects that could not be read. `subject` reads after "Could not check".
    pub fn gap(&mut self, subject: &'static str, gap: &Gap) {
        let Gap::Forbidden { verb, resource, namespace } = gap else {
            return self.because(subject, gap.to_string(), None);
        };
        let reason = Reason {
            text: format!("you may not {verb} {resource}"),
            needs_read_access: ["get", "list"].contains(verb),
        };
        self.namespaces_of(subject, reason).extend(namespace.clone());
    }

    /// Notes any other reason. `subject` reads after "Could not check".
    pub fn because(&mut self, subject: &'static str, reason: String, namespace: Option<Str>) {
        let reason = Reason { text: reason, needs_read_access: false };
        self.namespaces_of(subject, reason).extend(namespace);
    }

    fn namespaces_of(&mut self, subject: &'static str, reason: Reason) -> &mut BTreeSet<Str> {
        self.0.entry(subject).or_default().entry(reason).or_default()
    }

    /// Takes in the entries of `other` that bear on this namespace, or with `None`, all of them.
    pub fn append(&mut self, other: Self, namespace: Option<&Str>) {
        for (subject, reasons) in other.0 {
            for (reason, mut namespaces) in reasons {
                let holds_everywhere = namespaces.is_empty();
                if let Some(wanted) = namespace {
                    namespaces.retain(|name| name == wanted);
                }
                if holds_everywhere || !namespaces.is_empty() {
                    self.namespaces_of(subject, reason).extend(namespaces);
                }
            }
        }
    }

    /// Takes out the reasons that the right to read would remove, and returns them.
    pub fn take_unreadable(&mut self) -> Self {
        let mut unreadable = Self::default();
        for (subject, reasons) in std::mem::take(&mut self.0) {
            for (reason, namespaces) in reasons {
                let part = if reason.needs_read_access { &mut unreadable } else { &mut *self };
                part.namespaces_of(subject, reason).extend(namespaces);
            }
        }
        unreadable
    }

    /// One `unknown` finding for each subject.
    pub fn findings(self) -> impl Iterator<Item = Finding> {
        self.0.into_iter().map(|(subject, reasons)| {
            let reasons: Vec<String> = reasons
                .into_iter()
                .map(|(reason, namespaces)| reason.describe(namespaces))
                .collect();
            let message = format!("Could not check {subject}: {}.", reasons.join("; "));
            Finding::new(ids::DRAIN_UNCHECKED, Severity::Unknown, message)
        })
    }
}

impl Reason {
    fn describe(self, namespaces: BTreeSet<Str>) -> String {
        match namespaces.len() {
            0 => self.text,
            1 => format!("{} in namespace {}", self.text, words::list(namespaces)),
            _ => format!("{} in namespaces {}", self.text, words::list(namespaces)),
        }
    }
}

/// The note on nodes that hold the record of a roll, if there are any.
pub(crate) fn unfinished_roll(nodes: &[&Str]) -> Option<Finding> {
    let status = Command::safeops(["roll", nodes.first()?, "--status"]);
    let message = format!("A roll is under way on {}, or has stopped.", words::list(nodes));
    let finding = Finding::new(ids::UNFINISHED_ROLL, Severity::Info, message)
        .related(nodes.iter().map(|name| ObjectRef::of(&Kind::NODE, "", name)))
        .hint("Its own line resumes it. To see how far it is:");
    Some(finding.command(status))
}

/// The error on a node whose cordon, or a pod whose surge, could not be taken back.
pub(crate) fn not_put_back(object: ObjectRef, error: &dyn std::error::Error) -> Finding {
    let message = format!("It could not be put back: {error}");
    Finding::new(ids::DRAIN_STOPPED, Severity::Error, message).on(object)
}

/// A finding that gives one cause and lists these pods. It is on a pod only if there is just one.
pub(crate) fn on_pods(
    id: &'static FindingId,
    severity: Severity,
    pods: &[&Pod],
    cause: &str,
) -> Finding {
    let message = format!("{cause}: {}.", words::list(pods.iter().map(|pod| pod.key())));
    let mut finding =
        Finding::new(id, severity, message).related(pods.iter().map(|pod| pod.object()));
    finding.cause = Some(cause.into());
    if let [pod] = pods {
        finding.object = Some(pod.object());
    }
    finding
}

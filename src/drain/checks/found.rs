//! What a check returns: its findings, each with how it relates to the findings of other checks.

use std::time::Duration;

use crate::drain::findings::Unchecked;
use crate::drain::snapshot::{Pod, WorkloadRef};
use crate::k8s::{ObjectRef, Str, duration};
use crate::report::{Finding, FindingId, Severity};
use crate::words;

/// The result of one check.
#[derive(Default)]
pub(crate) struct Findings {
    pub found: Vec<Found>,
    pub lists: Vec<ObjectList>,
    /// What the check could not judge, and why.
    pub unchecked: Unchecked,
}

/// A finding, and its relations. A plain [`Finding`] converts into one that has none.
pub(crate) struct Found {
    pub finding: Finding,
    /// The workloads whose pods would be down or not come back, where the finding is on another
    /// object such as a quota.
    pub harmed: Vec<WorkloadRef>,
    /// Whether the server would not even create the replacements of the `harmed` workloads.
    pub prevents_creation: bool,
    /// The findings that would already say what this one says, each with the workload it concerns.
    pub causes: Vec<(Cause, ObjectRef)>,
    /// For a finding on a PodDisruptionBudget: the UIDs of the pods whose evictions it delays or blocks.
    pub delayed_pods: Vec<Str>,
}

/// A kind of finding on a workload that another finding can follow from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    /// Any finding that keeps the workload's replacements from being created.
    ReplacementNotCreated,
    /// A finding with this id that is on the workload, or that has it among its `harmed`.
    Finding(&'static FindingId),
}

/// One cause and the objects that have it. It becomes one finding, except that each object which
/// `--allow` names gets a finding of its own, so that `--strict` can spare that object alone.
pub(crate) struct ObjectList {
    /// The finding without its objects. Its message is the cause, with no full stop.
    pub finding: Finding,
    pub entries: Vec<ListEntry>,
}

/// One object of an [`ObjectList`].
pub(crate) struct ListEntry {
    pub object: ObjectRef,
    /// What the message adds after the object's name, in parentheses.
    pub detail: Option<String>,
    /// For a pod whose work is lost: how long it has run, if that is long.
    pub long_run: Option<Duration>,
}

impl Findings {
    pub(crate) fn add(&mut self, found: impl Into<Found>) {
        self.found.push(found.into());
    }

    /// Adds each of the findings. An `Option` adds one or none.
    pub(crate) fn add_all<F: Into<Found>>(&mut self, findings: impl IntoIterator<Item = F>) {
        self.found.extend(findings.into_iter().map(Into::into));
    }

    /// Adds one finding for all the `entries`, if there are any. See [`ObjectList`].
    pub(crate) fn add_list(&mut self, finding: Finding, entries: Vec<ListEntry>) {
        if !entries.is_empty() {
            self.lists.push(ObjectList { finding, entries });
        }
    }
}

impl From<Finding> for Found {
    fn from(finding: Finding) -> Self {
        Self {
            finding,
            harmed: Vec::new(),
            prevents_creation: false,
            causes: Vec::new(),
            delayed_pods: Vec::new(),
        }
    }
}

impl Found {
    /// Wraps a finding on some other object, such as a quota, with the workloads that suffer from it.
    pub(crate) fn harming<'w>(
        finding: Finding,
        harmed: impl IntoIterator<Item = &'w WorkloadRef>,
    ) -> Self {
        Self { harmed: harmed.into_iter().cloned().collect(), ..finding.into() }
    }

    /// Wraps a finding on a workload, so that it is nested under any of these `causes` on that workload.
    pub(crate) fn following_from(finding: Finding, causes: &[Cause]) -> Self {
        let mut found = Self::from(finding);
        if let Some(workload) = &found.finding.object {
            found.causes = causes.iter().map(|cause| (*cause, workload.clone())).collect();
        }
        found
    }

    /// Wraps a finding on a workload's replacement, so that it is nested under any finding that the
    /// replacement is not even created.
    pub(crate) fn on_replacement(finding: Finding) -> Self {
        Self::following_from(finding, &[Cause::ReplacementNotCreated])
    }

    pub(crate) fn severity(&self) -> Severity {
        self.finding.severity
    }
}

impl ListEntry {
    pub(crate) fn pod(pod: &Pod) -> Self {
        Self { object: pod.object(), detail: None, long_run: None }
    }

    fn label(&self) -> String {
        match &self.detail {
            Some(detail) => format!("{} ({detail})", self.object.key()),
            None => self.object.key(),
        }
    }
}

/// The finding of an [`ObjectList`] for some of its entries.
pub(crate) fn finding_on_entries(without_objects: &Finding, entries: &[&ListEntry]) -> Finding {
    let cause = &without_objects.message;
    let labels = words::list(entries.iter().map(|entry| entry.label()));
    let mut finding = Finding { message: format!("{cause}: {labels}."), ..without_objects.clone() };
    let runs = entries.iter().filter_map(|entry| Some((entry.long_run?, &entry.object.name)));
    if let Some(run) = longest_run(runs) {
        finding.message += &format!(" {run}.");
    }
    if let [only] = entries {
        finding.object = Some(only.object.clone());
        // A report on many nodes shortens a message to its `cause`, which would lose the detail.
        if only.detail.is_some() {
            return finding;
        }
    }
    finding.cause = Some(cause.clone());
    finding.related(entries.iter().map(|entry| entry.object.clone()))
}

/// Such as "train-x7k2p has run for 20h", of the pod that has run longest.
pub(crate) fn longest_run<'p>(runs: impl Iterator<Item = (Duration, &'p Str)>) -> Option<String> {
    let (time, pod) = runs.max()?;
    Some(format!("{pod} has run for {}", duration::format(time)))
}

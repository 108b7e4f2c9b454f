//! How few ready pods a workload has had, and whether that was fewer than it was promised.

use std::time::Duration;

use tokio::time::Instant;

use crate::k8s::ObjectRef;
use crate::protect::ids;
use crate::report::{Finding, Severity};
use crate::words;

/// Pods and their controllers have a watch each, so for a moment one can be ahead of the other. Bad
/// news is believed once it has lasted this long.
pub(crate) const CONFIRMATION: Duration = Duration::from_secs(2);

/// The falls in one workload's ready pods.
#[derive(Default)]
pub(crate) struct Outages {
    fewest_ready: Option<usize>,
    unconfirmed: Option<Dip>,
    /// The first fall below what was promised.
    first: Option<Dip>,
}

/// A fall in a workload's ready pods. It is no harm if the workload turns out to have been scaled down.
#[derive(Clone, Copy)]
pub(crate) struct Dip {
    pub ready: usize,
    /// How many ready pods its protection promised at the time.
    pub promised: usize,
    pub since: Instant,
}

impl Outages {
    pub(crate) fn note_rise(&mut self, ready: usize) {
        self.fewest_ready.get_or_insert(ready);
    }

    pub(crate) fn note_dip(&mut self, dip: Dip) {
        if self.unconfirmed.is_none_or(|earlier| dip.ready < earlier.ready) {
            self.unconfirmed = Some(dip);
        }
    }

    /// Drops the last fall if the workload wants no more pods than it was left with.
    pub(crate) fn note_desired(&mut self, desired: usize) {
        self.unconfirmed.take_if(|dip| desired <= dip.ready);
    }

    /// For a workload that turns out to have lost its pods because it was being deleted.
    pub(crate) fn excuse(&mut self) {
        self.first = None;
    }

    pub(crate) fn is_confirmation_due(&self, now: Instant) -> bool {
        self.unconfirmed.is_some_and(|dip| now - dip.since >= CONFIRMATION)
    }

    /// Counts the last fall. Returns whether that is the first outage.
    pub(crate) fn confirm(&mut self) -> bool {
        let Some(dip) = self.unconfirmed.take() else { return false };
        self.fewest_ready = self.fewest_ready.map(|fewest| fewest.min(dip.ready));
        let is_first_outage = dip.ready < dip.promised && self.first.is_none();
        if is_first_outage {
            self.first = Some(dip);
        }
        is_first_outage
    }

    pub(crate) fn fewest_ready(&self) -> usize {
        self.fewest_ready.unwrap_or(0)
    }

    /// The error on the first outage, if there was one.
    pub(crate) fn finding(&self, workload: &ObjectRef) -> Option<Finding> {
        let Dip { ready, promised, .. } = self.first?;
        let message = match ready {
            0 => "It was left with no ready pod.".into(),
            _ => format!(
                "It needs {promised} ready, and was left with {}.",
                words::count(ready, "pod")
            ),
        };
        Some(Finding::new(ids::WORKLOAD_DOWN, Severity::Error, message).on(workload.clone()))
    }
}

//! When to ask a PodDisruptionBudget again.
//!
//! Evictions under one PDB conflict on its status, so they go one at a time. The server is asked even
//! where the status allows nothing, as some operators move a pod only once its eviction is requested.

use std::time::Duration;

use rustc_hash::FxHashMap;
use tokio::time::Instant;

use crate::drain::snapshot::{Pdb, WorkloadRef};
use crate::k8s::Str;

/// A refused eviction is tried again after this long, as kubectl does.
pub(crate) const RETRY: Duration = Duration::from_secs(5);
/// The pause before a refused eviction is tried again, where no watch shows when its PDB allows one.
pub(crate) const UNWATCHED_RETRY: Duration = Duration::from_secs(1);

/// The pods that share a gate.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum GateKey {
    /// The pods under one PDB.
    Pdb { namespace: Str, name: Str },
    /// The pods of one workload, whose PDB cannot be read.
    Workload(WorkloadRef),
}

/// What the run remembers of each PDB's answers.
#[derive(Default)]
pub(crate) struct PdbGates(FxHashMap<GateKey, Gate>);

#[derive(Default)]
struct Gate {
    /// The PDB's `resourceVersion` when a place in it was last asked for.
    asked_version: Str,
    /// No request is sent before this time, unless a newer version of the PDB allows a disruption.
    closed_until: Option<Instant>,
    /// The server's words in its last refusal.
    refusal: Option<String>,
    refusals_in_a_row: u32,
}

impl PdbGates {
    /// Whether a pod may ask its PDB now. `pdb` is that PDB as the watch shows it.
    pub(crate) fn is_open(&self, key: &GateKey, pdb: Option<&Pdb>, now: Instant) -> bool {
        let Some(gate) = self.0.get(key) else { return true };
        let newly_allows_disruption = pdb.is_some_and(|pdb| {
            pdb.metadata.resource_version != gate.asked_version
                && pdb.status.as_ref().is_some_and(|status| status.disruptions_allowed > 0)
        });
        newly_allows_disruption || gate.closed_until.is_none_or(|time| time <= now)
    }

    /// Notes that a request is being sent while the watch shows this version of the PDB.
    pub(crate) fn on_request(&mut self, key: &GateKey, pdb: Option<&Pdb>) {
        let version = pdb.map(|pdb| pdb.metadata.resource_version.clone());
        self.0.entry(key.clone()).or_default().asked_version = version.unwrap_or_default();
    }

    pub(crate) fn on_acceptance(&mut self, key: &GateKey) {
        if let Some(gate) = self.0.get_mut(key) {
            gate.closed_until = None;
            gate.refusal = None;
            gate.refusals_in_a_row = 0;
        }
    }

    /// Notes a refusal, and closes the gate if `until` is given. Returns how many times in a row the
    /// PDB has refused.
    pub(crate) fn on_refusal(&mut self, key: &GateKey, cause: &str, until: Option<Instant>) -> u32 {
        let gate = self.0.entry(key.clone()).or_default();
        gate.refusal = Some(cause.into());
        gate.refusals_in_a_row += 1;
        gate.closed_until = until.or(gate.closed_until);
        gate.refusals_in_a_row
    }

    /// Closes the gate for a while after a pod was withdrawn with no entry in the PDB's status, so that
    /// the disruption controller has time to notice the unready pod.
    pub(crate) fn pause(&mut self, key: &GateKey, now: Instant) {
        self.0.entry(key.clone()).or_default().closed_until = Some(now + RETRY);
    }

    /// The server's words, if its last answer for this gate was a refusal.
    pub(crate) fn refusal(&self, key: &GateKey) -> Option<&str> {
        self.0.get(key)?.refusal.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_gate_that_refused_opens_when_its_pdb_has_room_or_in_time() {
        let pdb = |version, allowed| -> Pdb {
            let status = json!({"disruptionsAllowed": allowed});
            let pdb = json!({"metadata": {"resourceVersion": version}, "status": status});
            serde_json::from_value(pdb).unwrap()
        };
        let key = GateKey::Pdb { namespace: "shop".into(), name: "web".into() };
        let now = Instant::now();
        let mut gates = PdbGates::default();
        gates.on_request(&key, Some(&pdb("1", 1)));
        assert_eq!(gates.on_refusal(&key, "no", Some(now + RETRY)), 1);
        for (pdb, time, is_open) in [
            (pdb("1", 1), now, false),
            (pdb("2", 0), now, false),
            (pdb("2", 1), now, true),
            (pdb("1", 0), now + RETRY, true),
        ] {
            assert_eq!(gates.is_open(&key, Some(&pdb), time), is_open, "{pdb:?}");
        }
    }
}

//! Finds a chart's own SCC that would admit a pod, but for a slip in what it allows or in who may
//! use it.

use serde_json::{Value, json};

use crate::k8s::{FieldPath, Str};
use crate::psa::{Field, Pod};
use crate::report::Edit;
use crate::scc::admission::Admission;
use crate::scc::snapshot::{Scc, Volumes};

/// With more fields to change than this, the SCC was not written for the pod.
const MAX_EDITS: usize = 2;

/// One of a chart's SCCs, corrected so that it admits a pod.
pub(crate) struct ChartScc {
    /// The SCC with the edits made.
    pub scc: Scc,
    pub edits: Vec<Edit>,
    /// Whether the pod's service account may not use the SCC yet.
    pub needs_binding: bool,
}

/// The chart's SCCs that admit the pod with few corrections or none, the nearest first.
pub(crate) fn nearly_fitting_chart_sccs<'a>(admission: &Admission<'a>, pod: &Pod) -> Vec<ChartScc> {
    let platform = admission.platform;
    let mut candidates = Vec::new();
    for scc in platform.chart_sccs() {
        let Some(corrected) = ChartScc::correct(admission, scc, pod) else { continue };
        // An SCC that is meant for other workloads, or for all of them, is never widened.
        let is_granted_to_account =
            !corrected.needs_binding && !platform.chart_sccs_granted_to_all.contains(&scc.name);
        let may_widen = is_granted_to_account || platform.unused_chart_sccs.contains(&scc.name);
        if corrected.edits.is_empty() || (may_widen && corrected.edits.len() <= MAX_EDITS) {
            candidates.push(corrected);
        }
    }
    candidates.sort_by_key(|candidate| {
        let changes = candidate.edits.len() + usize::from(candidate.needs_binding);
        (changes, candidate.scc.breadth())
    });
    candidates
}

impl ChartScc {
    /// Widens an SCC until it accepts the pod. `None` if it refuses something by choice.
    fn correct<'a>(admission: &Admission<'a>, scc: &'a Scc, pod: &Pod) -> Option<Self> {
        let needs_binding = !admission.may_use(&scc.name);
        let mut corrected = Self { scc: scc.clone(), edits: Vec::new(), needs_binding };
        for refusal in admission.validator(scc).refusals(pod) {
            let edit = allow_field(&mut corrected.scc, pod, &refusal.field)?;
            corrected.edits.retain(|earlier| earlier.path != edit.path);
            corrected.edits.push(edit);
        }
        Some(corrected)
    }

    /// Whether the SCC opens the host in a way that the pod has no use for.
    pub(crate) fn opens_host_needlessly(&self, pod: &Pod) -> bool {
        if pod.is_privileged() {
            return false;
        }
        let scc = &self.scc;
        let uses_host_ports = pod.spec.host_network || !pod.host_ports().is_empty();
        scc.allows_privileged
            || (scc.allows_host_network && !pod.spec.host_network)
            || (scc.allows_host_ports && !uses_host_ports)
            || (scc.allows_host_pid && !pod.spec.host_pid)
            || (scc.allows_host_ipc && !pod.spec.host_ipc)
            || (scc.volumes.include("hostPath") && !pod.mounts_host_paths())
    }
}

/// Changes an SCC so that it allows one field of the pod, and returns that change as an edit.
/// `None` for IDs, SELinux labels and `privileged`: to refuse those is a choice, and no slip.
fn allow_field(scc: &mut Scc, pod: &Pod, field: &Field) -> Option<Edit> {
    if let Some((_, volume)) = pod.volumes().find(|(set_in, _)| set_in == field) {
        return Some(allow_volume_type(scc, volume.scc_type()));
    }
    if let Some((_, profile)) = pod.seccomp_profiles().find(|(set_in, _)| set_in == field) {
        return Some(add_to_list("seccompProfiles", &mut scc.seccomp_profiles, &[profile]));
    }
    match field {
        Field::Spec("hostNetwork") => {
            Some(turn_on("allowHostNetwork", &mut scc.allows_host_network))
        }
        Field::Spec("hostPID") => Some(turn_on("allowHostPID", &mut scc.allows_host_pid)),
        Field::Spec("hostIPC") => Some(turn_on("allowHostIPC", &mut scc.allows_host_ipc)),
        Field::HostPort(..) => Some(turn_on("allowHostPorts", &mut scc.allows_host_ports)),
        Field::Context(_, "allowPrivilegeEscalation") => {
            Some(turn_on("allowPrivilegeEscalation", &mut scc.allows_escalation))
        }
        Field::Context(scope, "capabilities.add") => {
            let added = &pod.context(*scope).capabilities.add;
            // The API refuses an SCC that both allows and drops a capability.
            if added.iter().any(|name| scc.dropped_capabilities.contains(name)) {
                return None;
            }
            Some(add_to_list("allowedCapabilities", &mut scc.allowed_capabilities, added))
        }
        _ => None,
    }
}

fn allow_volume_type(scc: &mut Scc, volume_type: &str) -> Edit {
    let is_host_path = volume_type == "hostPath";
    scc.volumes = match &scc.volumes {
        Volumes::Only(types) => {
            let types = [types.as_slice(), &[volume_type.into()]].concat();
            Volumes::new(Some(types), is_host_path || scc.volumes.include("hostPath"))
        }
        Volumes::AllButHostPath | Volumes::All => Volumes::All,
    };
    match &scc.volumes {
        Volumes::Only(types) if !is_host_path => edit("volumes", json!(types)),
        _ => edit("allowHostDirVolumePlugin", json!(true)),
    }
}

fn turn_on(key: &str, flag: &mut bool) -> Edit {
    *flag = true;
    edit(key, json!(true))
}

fn add_to_list(key: &str, list: &mut Vec<Str>, items: &[Str]) -> Edit {
    for item in items {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
    edit(key, json!(list))
}

fn edit(key: &str, value: Value) -> Edit {
    Edit { path: FieldPath::of(key), value }
}

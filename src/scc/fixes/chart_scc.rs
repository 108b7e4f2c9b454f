//! A chart's own SCC that would admit a pod, but for a slip in what it allows or in who may use it.

use serde_json::json;

use crate::k8s::{FieldPath, Str};
use crate::psa::field::Field;
use crate::psa::pod::Pod;
use crate::report::Edit;
use crate::scc::admission::AdmissionContext;
use crate::scc::snapshot::constraint::{Scc, Volumes};

/// With more fields to change than this, the SCC was not written for the pod.
const MOST_SLIPS: usize = 2;

pub struct ChartScc {
    /// With the edits made.
    pub scc: Scc,
    pub edits: Vec<Edit>,
    /// Whether the service account may not use it yet.
    pub needs_binding: bool,
}

/// Those that nearly fit, the nearest first. One that is another workload's is never widened.
pub fn candidates<'a>(admission: &AdmissionContext<'a>, pod: &Pod) -> Vec<ChartScc> {
    let platform = admission.platform;
    let candidate = |scc: &'a Scc| {
        let mut corrected = ChartScc {
            scc: scc.clone(),
            edits: Vec::new(),
            needs_binding: !admission.may_use(&scc.name),
        };
        let validation = admission.validation(scc);
        for error in validation.refusals(pod) {
            corrected.allow(pod, &error.field)?;
        }
        let is_its_own = platform.unused.contains(&scc.name)
            || !(corrected.needs_binding || platform.granted_to_all.contains(&scc.name));
        (corrected.edits.len() <= if is_its_own { MOST_SLIPS } else { 0 }).then_some(corrected)
    };
    let mut candidates: Vec<_> = platform.chart_sccs().filter_map(candidate).collect();
    candidates.sort_by_key(|it| (it.edits.len() + usize::from(it.needs_binding), it.scc.breadth()));
    candidates
}

impl ChartScc {
    /// Whether it opens the host in a way that the pod has no use for.
    pub fn exceeds(&self, pod: &Pod) -> bool {
        let (scc, spec) = (&self.scc, &pod.spec);
        let features = [
            (scc.privileged, pod.is_privileged()),
            (scc.host_network, spec.host_network),
            (scc.host_ports, spec.host_network || pod.host_ports().next().is_some()),
            (scc.host_pid, spec.host_pid),
            (scc.host_ipc, spec.host_ipc),
            (scc.volumes.include("hostPath"), pod.mounts_host_paths()),
        ];
        !pod.is_privileged() && features.into_iter().any(|(allowed, used)| allowed && !used)
    }

    /// None for IDs, labels and `privileged`: to refuse those is a choice, and no slip.
    fn allow(&mut self, pod: &Pod, field: &Field) -> Option<()> {
        let scc = &mut self.scc;
        let turn_on = |flag: &mut bool| {
            *flag = true;
            json!(true)
        };
        let profile = pod.seccomp_profiles().find(|(own, _)| own == field).map(|(_, it)| it);
        let volume = pod.volumes().find(|(own, _)| own == field).map(|(_, it)| it.scc_type());
        let (key, value) = match (field, volume) {
            (_, Some(volume)) => {
                let (key, volumes) = allow_volume(&scc.volumes, volume);
                scc.volumes = volumes;
                match &scc.volumes {
                    Volumes::Only(listed) if key == "volumes" => (key, json!(listed)),
                    _ => (key, json!(true)),
                }
            }
            _ if profile.is_some() => ("seccompProfiles", add(&mut scc.seccomp_profiles, profile)),
            (Field::Spec("hostNetwork"), _) => ("allowHostNetwork", turn_on(&mut scc.host_network)),
            (Field::Spec("hostPID"), _) => ("allowHostPID", turn_on(&mut scc.host_pid)),
            (Field::Spec("hostIPC"), _) => ("allowHostIPC", turn_on(&mut scc.host_ipc)),
            (Field::HostPort(..), _) => ("allowHostPorts", turn_on(&mut scc.host_ports)),
            (Field::Context(_, "allowPrivilegeEscalation"), _) => {
                ("allowPrivilegeEscalation", turn_on(&mut scc.escalation))
            }
            (Field::Context(scope, "capabilities.add"), _) => {
                let added = &pod.context(*scope).capabilities.add;
                // The API refuses an SCC that both allows and drops a capability.
                if added.iter().any(|it| scc.dropped_capabilities.contains(it)) {
                    return None;
                }
                ("allowedCapabilities", add(&mut scc.allowed_capabilities, added.clone()))
            }
            _ => return None,
        };
        let path = FieldPath::of(key);
        self.edits.retain(|edit| edit.path != path);
        self.edits.push(Edit { path, value });
        Some(())
    }
}

fn add(list: &mut Vec<Str>, more: impl IntoIterator<Item = Str>) -> serde_json::Value {
    for item in more {
        if !list.contains(&item) {
            list.push(item);
        }
    }
    json!(list)
}

/// The field of the SCC that decides on this type, and what is allowed once it is changed.
fn allow_volume(volumes: &Volumes, name: &str) -> (&'static str, Volumes) {
    let key = if name == "hostPath" { "allowHostDirVolumePlugin" } else { "volumes" };
    let Volumes::Only(listed) = volumes else { return (key, Volumes::All) };
    let host_paths = name == "hostPath" || volumes.include("hostPath");
    (key, Volumes::new(Some([&listed[..], &[name.into()]].concat()), host_paths))
}

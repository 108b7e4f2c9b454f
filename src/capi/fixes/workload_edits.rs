//! An autoscaler's correction, and the edits of its workload that make it.

use serde_json::{Value, json};

use crate::authz::{Need, Version};
use crate::capi::autoscaler::compatibility::tag;
use crate::capi::snapshot::discovery::Discovery;
use crate::capi::snapshot::installation::{Autoscaler, Client, Flag, Replacement};
use crate::capi::snapshot::scalable::ClusterId;
use crate::k8s::Kind;
use crate::report::{Change, Fix, Sequence};

pub const VOLUME: &str = "workload-kubeconfig";

#[derive(Debug, Default)]
pub struct Correction {
    pub discovery: Option<Discovery>,
    /// The cluster whose kubeconfig takes the place of the present workload client.
    pub new_kubeconfig: Option<ClusterId>,
    /// The key of that Secret to read.
    pub kubeconfig_key: &'static str,
    /// For a flag that names no file, the path of the kubeconfig that is mounted.
    pub paths: Vec<(Flag, String)>,
    /// The release that takes the place of one that is too new.
    pub release: Option<Version>,
    /// Whether the management client becomes the service account.
    pub in_pod_management: bool,
    /// A Lease of its own.
    pub lease: Option<String>,
    pub flags: Vec<Replacement>,
    /// `None` if there is nothing to change, or if that has to be done by hand.
    pub change: Option<Change>,
    /// Whether applying `change` is enough to keep it to its own cluster.
    pub makes_harmless: bool,
    /// What is still missing after the change, and the role and binding for that.
    pub missing: Vec<Need>,
    pub grant: Vec<Fix>,
}

pub fn secret_of(cluster: &ClusterId) -> String {
    format!("{}-kubeconfig", cluster.name)
}

/// Whether naming another Secret in the volume changes the workload client and nothing else.
pub fn can_swap_secret(autoscaler: &Autoscaler, key: &str) -> bool {
    let management = autoscaler.management_client.secret();
    let management = management.filter(|_| autoscaler.flags.get(Flag::CloudConfig).is_some());
    autoscaler.workload_client.secret().is_some_and(|secret| {
        secret.key == key && management.is_none_or(|other| other.field != secret.field)
    })
}

pub fn change(autoscaler: &Autoscaler, correction: &Correction) -> Option<Change> {
    let (workload, container) = (&autoscaler.workload, autoscaler.container());
    // A pod's command cannot be changed, and a script cannot be edited with any certainty.
    if workload.kind == Kind::POD || (autoscaler.flags.scripted && !correction.flags.is_empty()) {
        return None;
    }
    let pod = workload.pod_spec_path();
    let path = autoscaler.container_path();
    let mut change = Change::new(&workload.kind, &workload.meta);
    change.sequence = Sequence::RollOutFirst;

    if !correction.flags.is_empty() {
        let [command, args] = autoscaler.flags.rewrite(container, &correction.flags);
        for (field, old, new) in
            [("command", &container.command, command), ("args", &container.args, args)]
        {
            if *old != new {
                change = change
                    .set(path.key(field), if new.is_empty() { Value::Null } else { new.into() });
            }
        }
    }
    if let Some(image) = correction.release.and_then(|release| image_of(autoscaler, release)) {
        change = change.set(path.key("image"), image);
    }
    if let Some(cluster) = &correction.new_kubeconfig {
        change = match &autoscaler.workload_client {
            Client::Kubeconfig { secret: Some(secret), .. }
                if can_swap_secret(autoscaler, correction.kubeconfig_key) =>
            {
                change.set(secret.field.clone(), secret_of(cluster))
            }
            _ => {
                let name = unused_volume_name(autoscaler);
                let volume = json!({"name": name, "secret": {"secretName": secret_of(cluster)}});
                let mount =
                    json!({"name": name, "mountPath": format!("/mnt/{name}"), "readOnly": true});
                change.set(pod.key("volumes").named(workload.pod.volumes.len(), &name), volume).set(
                    path.key("volumeMounts").named(container.volume_mounts.len(), &name),
                    mount,
                )
            }
        };
    }
    (!change.edits.is_empty()).then_some(change)
}

/// Its image at another release. None for a vendor's tag, whose others cannot be guessed.
pub fn image_of(autoscaler: &Autoscaler, release: Version) -> Option<String> {
    let image = autoscaler.container().image.split('@').next()?;
    let repository = image.strip_suffix(&format!(":{}", tag(autoscaler.version?)))?;
    Some(format!("{repository}:{}", tag(release)))
}

pub fn unused_volume_name(autoscaler: &Autoscaler) -> String {
    let mut name = String::from(VOLUME);
    while autoscaler.workload.pod.volumes.iter().any(|volume| volume.name == name) {
        name.push_str("-new");
    }
    name
}

/// The path of the kubeconfig in a volume that a correction adds.
pub fn kubeconfig_in(volume: &str, key: &str) -> String {
    format!("/mnt/{volume}/{key}")
}

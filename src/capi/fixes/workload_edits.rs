//! Turns a correction into edits of the autoscaler's workload.

use serde_json::{Value, json};

use super::correction::Correction;
use crate::authz::Version;
use crate::capi::autoscaler::image_tag;
use crate::capi::snapshot::{Autoscaler, ClusterId, Flag, FlagChange};
use crate::k8s::Kind;
use crate::report::{Change, Sequence};

/// The name of the volume that is added for the workload cluster's kubeconfig.
pub(crate) const KUBECONFIG_VOLUME: &str = "workload-kubeconfig";

/// The changes of the command line that a correction's settings call for.
pub(crate) fn flag_changes(autoscaler: &Autoscaler, correction: &Correction) -> Vec<FlagChange> {
    let mut changes = Vec::new();
    if let Some(discovery) = &correction.discovery {
        changes.push(FlagChange { flag: Flag::Discovery, words: discovery.to_flags() });
    }
    let key = correction.kubeconfig_key;
    if correction.new_workload_cluster.is_some() && !can_swap_secret(autoscaler, key) {
        let path = kubeconfig_path(&unused_volume_name(autoscaler), key);
        changes.push(Flag::Kubeconfig.set(&path));
    }
    for (flag, path) in &correction.kubeconfig_paths {
        changes.push(flag.set(path));
    }
    if correction.manages_in_cluster {
        changes.push(Flag::CloudConfig.remove());
        changes.push(Flag::Authoritative.turn_on());
    }
    if let Some(lease) = &correction.lease {
        changes.push(Flag::LeaseName.set(lease));
    }
    if let Some(status) = correction.status_config_map() {
        changes.push(Flag::StatusName.set(&status));
    }
    changes
}

/// The edits that make a correction. `None` if there are none, or if they must be made by hand.
pub(crate) fn workload_change(autoscaler: &Autoscaler, correction: &Correction) -> Option<Change> {
    let workload = &autoscaler.workload;
    let changes_flags = !correction.flag_changes.is_empty();
    // A pod's command cannot be changed, and a script cannot be edited with any certainty.
    if workload.kind == Kind::POD || (changes_flags && autoscaler.flags.are_in_script) {
        return None;
    }
    let mut change = Change::new(&workload.kind, &workload.meta);
    change.sequence = Sequence::RollOutFirst;
    if changes_flags {
        change = set_flags(change, autoscaler, &correction.flag_changes);
    }
    if let Some(version) = correction.older_version
        && let Some(image) = image_with_version(autoscaler, version)
    {
        change = change.set(autoscaler.container_path().key("image"), image);
    }
    if let Some(cluster) = &correction.new_workload_cluster {
        change = mount_kubeconfig(change, autoscaler, cluster, correction.kubeconfig_key);
    }
    if change.edits.is_empty() { None } else { Some(change) }
}

/// Adds edits of the container's `command` and `args`, each only if it differs.
fn set_flags(mut change: Change, autoscaler: &Autoscaler, flag_changes: &[FlagChange]) -> Change {
    let container = autoscaler.container();
    let [command, args] = autoscaler.flags.rewrite(container, flag_changes);
    for (field, old, new) in
        [("command", &container.command, command), ("args", &container.args, args)]
    {
        if *old == new {
            continue;
        }
        let path = autoscaler.container_path().key(field);
        change = if new.is_empty() { change.remove(path) } else { change.set(path, new) };
    }
    change
}

/// Adds edits that mount a cluster's kubeconfig Secret: in the present volume, or in a new one.
fn mount_kubeconfig(
    change: Change,
    autoscaler: &Autoscaler,
    cluster: &ClusterId,
    key: &str,
) -> Change {
    if let Some(secret) = autoscaler.workload_client.secret()
        && can_swap_secret(autoscaler, key)
    {
        return change.set(secret.name_field.clone(), cluster.kubeconfig_secret());
    }
    let name = unused_volume_name(autoscaler);
    let (volume, mount) = kubeconfig_volume_and_mount(&name, cluster);
    let volumes = autoscaler.workload.pod_spec_path().key("volumes");
    let mounts = autoscaler.container_path().key("volumeMounts");
    change
        .set(volumes.named(autoscaler.workload.pod.volumes.len(), &name), volume)
        .set(mounts.named(autoscaler.container().volume_mounts.len(), &name), mount)
}

/// Whether naming another Secret in the workload client's volume is all that it takes: the client
/// already reads `key`, and `--cloud-config` does not read the same Secret.
pub(crate) fn can_swap_secret(autoscaler: &Autoscaler, key: &str) -> bool {
    let Some(secret) = autoscaler.workload_client.secret() else { return false };
    let management_secret = autoscaler.management_client.secret();
    let serves_cloud_config = autoscaler.flags.has(Flag::CloudConfig)
        && management_secret.is_some_and(|other| other.name_field == secret.name_field);
    secret.key == key && !serves_cloud_config
}

/// The autoscaler's image at another version. `None` for a vendor's tag, since the vendor's tags
/// for other versions cannot be guessed.
pub(crate) fn image_with_version(autoscaler: &Autoscaler, version: Version) -> Option<String> {
    let without_digest = autoscaler.container().image.split('@').next()?;
    let upstream_tag = image_tag(autoscaler.version?);
    let repository = without_digest.strip_suffix(&format!(":{upstream_tag}"))?;
    Some(format!("{repository}:{}", image_tag(version)))
}

fn unused_volume_name(autoscaler: &Autoscaler) -> String {
    let mut name = String::from(KUBECONFIG_VOLUME);
    while autoscaler.workload.pod.volumes.iter().any(|volume| volume.name == name) {
        name.push_str("-new");
    }
    name
}

/// A volume of this name with a cluster's kubeconfig Secret, and the container's mount of it.
pub(crate) fn kubeconfig_volume_and_mount(name: &str, cluster: &ClusterId) -> (Value, Value) {
    let volume = json!({"name": name, "secret": {"secretName": cluster.kubeconfig_secret()}});
    let mount = json!({"name": name, "mountPath": format!("/mnt/{name}"), "readOnly": true});
    (volume, mount)
}

/// The path of a key in a volume of [`kubeconfig_volume_and_mount`].
pub(crate) fn kubeconfig_path(volume: &str, key: &str) -> String {
    format!("/mnt/{volume}/{key}")
}

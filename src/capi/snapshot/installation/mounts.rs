//! What a container's mounts put at the path of a kubeconfig.

use super::pod::PodOwner;
use super::volume::{SecretSource, Volume, path_segments};
use crate::k8s::{Container, FieldPath, Str, VolumeMount};

/// The Secret behind a file in a container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct MountedSecret {
    pub name: Str,
    /// The key that holds the file. Empty where the path names no key.
    pub key: Str,
    pub volume: Str,
    /// The field of the workload that holds the Secret's name.
    pub name_field: FieldPath,
}

/// Why the pod spec puts no file at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PathDefect {
    /// A whole volume is mounted at the path.
    Directory,
    /// The files of the volume are known, and the path is none of them.
    NotInVolume,
    /// No volume is mounted above the path. The image, or a webhook, may still provide the file.
    NotMounted,
}

/// A path in a container, traced to the volume that is mounted nearest above it.
pub(crate) struct MountedPath<'a> {
    mount: &'a VolumeMount,
    volume: &'a Volume,
    /// The volume's field in the workload.
    volume_field: FieldPath,
    /// The path from the volume's root.
    path_in_volume: String,
}

impl<'a> MountedPath<'a> {
    /// Finds the volume that holds `file`. `None` if no volume is mounted above it.
    pub(crate) fn trace(owner: &'a PodOwner, container: &'a Container, file: &str) -> Option<Self> {
        let file_segments = path_segments(file);
        let mount = container
            .volume_mounts
            .iter()
            .filter(|mount| file_segments.starts_with(&path_segments(&mount.mount_path)))
            .max_by_key(|mount| path_segments(&mount.mount_path).len())?;
        let below_mount = &file_segments[path_segments(&mount.mount_path).len()..];
        let sub_path =
            if mount.sub_path.is_empty() { &mount.sub_path_expr } else { &mount.sub_path };
        let path_in_volume = [&path_segments(sub_path), below_mount].concat().join("/");

        let index = owner.pod.volumes.iter().position(|volume| volume.name == mount.name)?;
        let volume = &owner.pod.volumes[index];
        let volume_field = owner.pod_spec_path().key("volumes").named(index, &volume.name);
        Some(Self { mount, volume, volume_field, path_in_volume })
    }

    /// Why the volume has no file at this path. `None` if it has one, or may have one.
    pub(crate) fn defect(&self) -> Option<PathDefect> {
        let sources = self.volume.sources();
        // A `$` is a variable of `subPathExpr`, which is not expanded here.
        let is_unknown = sources.is_empty() || self.path_in_volume.contains('$');
        let has_file = sources.iter().any(|files| files.key_at(&self.path_in_volume).is_some());
        if is_unknown || has_file {
            None
        } else if self.path_in_volume.is_empty() {
            Some(PathDefect::Directory)
        } else {
            Some(PathDefect::NotInVolume)
        }
    }

    pub(crate) fn secret(&self) -> Option<MountedSecret> {
        let SecretSource { files, name_field } = self.secret_source()?;
        Some(MountedSecret {
            name: files.name.clone(),
            key: files.key_at(&self.path_in_volume).unwrap_or_default().into(),
            volume: self.volume.name.clone(),
            name_field,
        })
    }

    /// The one Secret of the volume that holds the file or, for a wrong path, was meant to hold it.
    fn secret_source(&self) -> Option<SecretSource<'a>> {
        let mut secrets = self.volume.secrets(&self.volume_field);
        let may_hold_file =
            |secret: &SecretSource<'_>| secret.files.key_at(&self.path_in_volume).is_some();
        let names_file_in_items =
            |secret: &SecretSource<'_>| !secret.files.mounts_every_key() && may_hold_file(secret);
        if let Some(index) = secrets.iter().position(names_file_in_items) {
            return Some(secrets.swap_remove(index));
        }
        if self.defect().is_none() {
            secrets.retain(may_hold_file);
        }
        // The keys of a Secret are never read, so of several Secrets any could hold the file.
        if secrets.len() == 1 { secrets.pop() } else { None }
    }

    /// The path in the container of another key of the same Secret. `None` under a `subPath`,
    /// which mounts one file, and which the kubelet never updates.
    pub(crate) fn path_of_secret_key(&self, key: &str) -> Option<String> {
        if !self.mount.sub_path.is_empty() || !self.mount.sub_path_expr.is_empty() {
            return None;
        }
        let path = self.secret_source()?.files.path_of(key)?;
        Some(format!("{}/{path}", self.mount.mount_path.trim_end_matches('/')))
    }
}

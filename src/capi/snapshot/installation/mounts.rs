//! What a container's mounts put at the path of a kubeconfig.

use crate::capi::snapshot::installation::pod::PodOwner;
use crate::capi::snapshot::installation::volume::{Files, Volume, segments};
use crate::k8s::{Container, FieldPath, Str, VolumeMount};

/// The Secret behind a file in a container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MountedSecret {
    pub name: Str,
    /// Empty where the path names no key.
    pub key: Str,
    pub volume: Str,
    /// The field of the workload that holds `name`.
    pub field: FieldPath,
}

/// Why the pod spec gives a path no file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathDefect {
    /// A whole volume is mounted there.
    Directory,
    /// The volume's files are known, and it is none of them.
    NotInVolume,
    /// No volume is mounted above it. The image, or a webhook, may still provide it.
    NotMounted,
}

/// A path in a container, traced to the volume that is mounted nearest above it.
pub struct MountedPath<'a> {
    mount: &'a VolumeMount,
    volume: &'a Volume,
    volume_path: FieldPath,
    /// From the volume's root.
    inside: String,
}

impl PathDefect {
    pub fn is_fatal(self) -> bool {
        self != Self::NotMounted
    }
}

impl<'a> MountedPath<'a> {
    pub fn of(owner: &'a PodOwner, container: &'a Container, file: &str) -> Option<Self> {
        let wanted = segments(file);
        let (mount, depth) = (container.volume_mounts.iter())
            .map(|mount| (mount, segments(&mount.mount_path)))
            .filter(|(_, root)| wanted.starts_with(root))
            .map(|(mount, root)| (mount, root.len()))
            .max_by_key(|(_, depth)| *depth)?;
        let sub_path =
            if mount.sub_path.is_empty() { &mount.sub_path_expr } else { &mount.sub_path };
        let inside = [&segments(sub_path), &wanted[depth..]].concat().join("/");
        let mut volumes = owner.pod.volumes.iter().enumerate();
        let (index, volume) = volumes.find(|(_, volume)| volume.name == mount.name)?;
        let volume_path = owner.pod_spec_path().key("volumes").named(index, &volume.name);
        Some(Self { mount, volume, volume_path, inside })
    }

    pub fn defect(&self) -> Option<PathDefect> {
        let sources = self.volume.sources();
        let is_known = !sources.is_empty() && !self.inside.contains('$');
        let has_file = sources.iter().any(|files| files.key_at(&self.inside).is_some());
        let defect =
            if self.inside.is_empty() { PathDefect::Directory } else { PathDefect::NotInVolume };
        (is_known && !has_file).then_some(defect)
    }

    pub fn secret(&self) -> Option<MountedSecret> {
        let (files, field) = self.secret_files()?;
        let key = files.key_at(&self.inside).unwrap_or_default().into();
        Some(MountedSecret {
            name: files.name.clone(),
            key,
            volume: self.volume.name.clone(),
            field,
        })
    }

    fn secret_files(&self) -> Option<(&'a Files, FieldPath)> {
        let mut secrets = self.volume.secrets(&self.volume_path);
        let has_file = |files: &Files| files.key_at(&self.inside).is_some();
        if let Some(at) = secrets.iter().position(|(it, _)| !it.is_whole() && has_file(it)) {
            return Some(secrets.swap_remove(at));
        }
        if self.defect().is_none() {
            secrets.retain(|(files, _)| has_file(files));
        }
        // Of several Secrets, any could hold the file.
        secrets.pop().filter(|_| secrets.is_empty())
    }

    /// Where the container finds another key of the same Secret, kept up to date.
    pub fn path_of_key(&self, key: &str) -> Option<String> {
        let is_whole_volume = self.mount.sub_path.is_empty() && self.mount.sub_path_expr.is_empty();
        let path = self.secret_files()?.0.path_of(key).filter(|_| is_whole_volume)?;
        Some(format!("{}/{path}", self.mount.mount_path.trim_end_matches('/')))
    }
}

//! The Pod Security Standards, and the fields of a pod that they and OpenShift's SCCs judge.

mod field;
mod path;
mod pod;
pub(crate) mod standards;
mod volume;

pub(crate) use field::{Field, FieldError, FieldErrors, Scope};
pub(crate) use path::PodRoot;
pub(crate) use pod::{
    ADMITTED_BY, Pod, PodMeta, PodSpec, Profile, REQUIRED_SCC, RUNTIME_DEFAULT, SeLinux,
    UNCONFINED, is_runtime_default,
};
pub(crate) use volume::{FlexVolume, TOKEN_VOLUME, Volume};

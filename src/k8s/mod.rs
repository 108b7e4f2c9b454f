//! The vocabulary of the Kubernetes API that every domain shares.

mod container;
mod decode;
pub mod duration;
mod environment;
mod field_path;
mod kind;
mod list_options;
mod meta;
mod object_ref;
mod quantity;
pub mod resources;
mod selector;
mod well_formed;
mod workload;

pub use container::{Container, VolumeMount};
pub use decode::{DecodeError, as_served, decode};
pub use environment::{CommandLine, ConfigMaps, Environment, Expanded, PodFields};
pub use field_path::{FieldPath, Location, Segment};
pub use kind::{Kind, Scope};
pub use list_options::{ListContent, ListOptions};
pub use meta::{Meta, OwnerReference, PartialObjectMeta, StringMap, group_of};
pub use object_ref::ObjectRef;
pub use quantity::{Quantity, QuantityError};
pub use selector::{Operator, Requirement, Selector, SelectorError};
pub use well_formed::WellFormed;
pub use workload::{PodTemplate, RolloutState, Workload, WorkloadKind, WorkloadStatus};

/// Names, labels and UIDs. Short ones need no allocation, and all are cheap to clone.
pub type Str = smol_str::SmolStr;

/// OpenShift 4.N is built on Kubernetes 1.(N + 13).
pub const OPENSHIFT_MINOR_OFFSET: u32 = 13;

/// Removes every null field, which the API reads as absent.
pub fn drop_nulls(value: &mut serde_json::Value) {
    match value {
        serde_json::Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        serde_json::Value::Array(elements) => {
            for element in elements {
                drop_nulls(element);
            }
        }
        _ => {}
    }
}

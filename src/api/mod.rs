//! The vocabulary of the Kubernetes API that every domain shares.

pub mod duration;
mod kind;
mod meta;
mod quantity;
mod selector;

pub use kind::{Kind, Scope};
pub use meta::{Meta, Owner, StringMap, group_of};
pub use quantity::{Quantity, QuantityError};
pub use selector::{Operator, Requirement, Selector, SelectorError};

/// Names, labels and UIDs. Short ones need no allocation, and all are cheap to clone.
pub type Str = smol_str::SmolStr;

/// Removes every null field, which the API reads as absent.
pub fn drop_nulls(value: &mut serde_json::Value) {
    match value {
        serde_json::Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        serde_json::Value::Array(elements) => elements.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

//! The vocabulary of the Kubernetes API that every domain shares.

pub mod duration;
mod kind;
mod meta;
mod selector;

pub use kind::{Kind, Scope};
pub use meta::{Meta, Owner, StringMap, group_of};
pub use selector::{Operator, Requirement, Selector, SelectorError};

/// Names, labels and UIDs. Short ones need no allocation, and all are cheap to clone.
pub type Str = smol_str::SmolStr;

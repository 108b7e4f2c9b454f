//! The findings of `can-i-profile`, made from the snapshot.

pub mod bindings;
pub mod excess;
pub mod least;
pub mod log;
pub mod permissions;

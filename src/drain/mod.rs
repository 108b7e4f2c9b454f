//! `drain`: will it finish, and will everything come back? Then the drain itself.
//!
//! `gather` and `probe` read, `plan` and `checks` judge, `view` reports, and `execute` acts.

pub mod budget;
mod checks;
mod classify;
pub mod cordon;
mod eviction;
pub mod execute;
mod family;
pub mod gather;
pub mod ids;
pub mod model;
pub mod options;
pub mod placement;
pub mod plan;
pub mod probe;
pub mod record;
#[cfg(test)]
mod sample;
mod successor;
mod surge;
pub mod undo;
pub mod view;

//! `drain`: will it finish, and will everything come back? Then the drain itself.
//!
//! [`preflight`], [`run`] and [`undo`] are the use cases. docs/architecture.md follows one drain
//! through the rest.

pub mod checks;
mod error;
pub mod etcd;
pub mod events;
pub mod execute;
mod findings;
pub mod ids;
mod limit_range;
pub mod operators;
pub mod options;
pub mod pdb;
pub mod plan;
pub mod policy;
pub mod preflight;
mod quota;
pub mod run;
#[cfg(test)]
mod sample;
pub mod scheduler;
pub mod services;
pub mod settle_timer;
pub mod snapshot;
pub mod undo;
pub mod view;
pub mod writes;

pub use error::Error;
pub use preflight::check;

//! `roll`: for each node of a pool, drain, run a command, wait, uncordon and soak.
//!
//! [`check`], [`run`], [`status`], [`stop`] and [`undo`] are the use cases. Every rule about
//! evictions is the drain's.

mod cache;
pub mod check;
pub mod command;
mod drains;
mod driver;
mod error;
pub mod events;
pub mod ids;
mod liveness;
mod machine;
mod marks;
mod objects;
pub mod options;
mod order;
pub mod own_machine;
mod plan;
mod pool;
mod precedence;
pub mod process;
mod record;
mod room;
pub mod run;
mod run_folder;
mod services;
pub mod status;
pub mod stop;
pub mod undo;
mod view;
mod writes;

pub use error::Error;
pub use run_folder::remove_credentials;

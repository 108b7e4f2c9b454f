//! `roll`: for each node of a pool, drain, run a command, wait, uncordon and soak.
//!
//! The use cases are [`check()`], [`roll`], [`status()`], [`stop()`] and [`undo()`]. `machine` opens
//! with the terms that all of this module uses. Every rule about evictions is the drain's.

mod cache;
mod check;
mod command;
mod drains;
mod driver;
mod error;
mod events;
mod fixed_target;
pub(crate) mod ids;
mod liveness;
mod machine;
mod marks;
mod objects;
mod options;
mod order;
mod own_machine;
mod plan;
mod pool;
mod precedence;
mod process;
mod record;
mod room;
mod run;
mod scheduled_reboot;
mod services;
mod status;
mod stop;
mod undo;
mod view;
mod writes;

pub(crate) use check::check;
pub(crate) use command::NodeCommand;
pub(crate) use error::Error;
pub(crate) use events::{Event, Observer, RollProgress};
pub(crate) use options::{MaxUnavailable, OnBlocked, Options, UntilError, Wait, parse_until};
pub(crate) use own_machine::program_that_changes_this_machine;
#[cfg(unix)]
pub(crate) use process::{NEW_SESSION, become_program};
pub(crate) use run::{Ending, Prompt, roll};
pub(crate) use scheduled_reboot::reboot_delay;
pub(crate) use status::status;
pub(crate) use stop::stop;
pub(crate) use undo::undo;

//! `protect`: keeps workloads up while another tool drains their nodes.
//!
//! [`check`], [`protect`] and [`undo`] are the use cases. Every rule about evictions is the drain's.

mod check;
mod clock;
mod cluster;
mod command;
mod driver;
mod error;
mod events;
pub(crate) mod ids;
mod machine;
mod objects;
mod options;
mod record;
mod rights;
mod run;
mod surges;
mod undo;
mod view;
mod writes;

pub(crate) use check::check;
pub(crate) use command::UpgradeCommand;
pub(crate) use error::Error;
pub(crate) use events::{Coverage, Event, Observer, Progress};
pub(crate) use options::Options;
pub(crate) use run::{Ending, Prompt, protect};
pub(crate) use undo::undo;

//! `protect`: keeps workloads up while another tool drains their nodes.
//!
//! [`check`], [`protect`] and [`undo`] are the use cases. Every rule about evictions is the drain's.

mod check;
mod cluster;
mod command;
mod driver;
mod error;
mod events;
pub mod ids;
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

pub use check::check;
pub use command::UpgradeCommand;
pub use error::Error;
pub use events::{Coverage, Event, Hold, NodeProgress, Observer, Progress};
pub use options::Options;
pub use run::{Ending, Prompt, protect};
pub use undo::undo;

//! What a cluster autoscaler with the Cluster API provider will touch, and whether it may.
//!
//! [`gather`] reads a [`Survey`]. [`judge`] makes a case of each autoscaler in it: how it is set up,
//! the node groups that it reaches, and a plan for its correction. The checks turn cases into
//! findings.

mod autoscaler;
mod case;
mod check;
pub mod discovery;
mod gather;
mod generate;
mod group;
mod helm;
mod identify;
pub mod ids;
mod inventory;
mod plan;
mod reach;
mod rights;
mod view;

pub use case::{Request, RequestError};
pub use gather::{Survey, gather, names};
pub use generate::{Generated, generate};
pub use inventory::DEFAULT_API_GROUP;

use crate::report::Report;

pub fn judge(survey: &Survey, request: &Request) -> Result<Report, RequestError> {
    let fleet = case::Fleet::new(survey, request)?;
    Ok(view::report(&fleet, check::all(&fleet)))
}

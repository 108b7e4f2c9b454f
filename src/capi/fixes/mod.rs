//! Makes the edits that findings offer.

pub mod chart;
pub mod helm_values;
pub mod plan;
pub mod workload_edits;

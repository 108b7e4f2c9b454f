//! Makes the report.

pub mod detail;
pub mod verdict;

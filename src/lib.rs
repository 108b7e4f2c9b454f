//! The code behind `kubectl safeops`. This Rust API is not a public interface.
//!
//! Data flows one way: gather ([`cluster`]), judge (one module a domain), report ([`report`],
//! [`ui`]), and only then act. [`cli`] wires them together.

pub mod api;
pub mod capi;
pub mod cli;
pub mod cluster;
pub mod drain;
pub mod rbac;
pub mod report;
pub mod scc;
pub mod ui;

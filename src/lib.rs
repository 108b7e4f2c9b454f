//! The code behind `kubectl safeops`. This Rust API is not a public interface.
//!
//! Data flows one way: gather ([`cluster`]), judge (one module a domain), report ([`report`],
//! [`ui`]), and only then act. [`cli`] wires them together.

pub mod audit;
pub mod authz;
pub mod capi;
pub mod cli;
pub mod cluster;
pub mod drain;
pub mod fix;
pub mod k8s;
pub mod manifest;
pub mod protect;
pub mod psa;
pub mod rbac;
pub mod render;
pub mod report;
pub mod repository;
pub mod roll;
pub mod scc;
pub mod subprocess;
pub mod ui;
pub mod words;

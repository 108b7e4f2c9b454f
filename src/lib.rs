//! The code behind `kubectl safeops`. This Rust API is not a public interface.
//!
//! Data flows one way: gather ([`cluster`]), judge (one module a domain), report ([`report`],
//! [`ui`]), and only then act. [`cli`] wires them together.

mod audit;
pub mod authz;
pub mod capi;
pub mod cli;
pub mod cluster;
mod concurrent;
pub mod drain;
mod fix;
pub mod k8s;
pub mod manifest;
mod protect;
mod psa;
pub mod rbac;
mod render;
mod report;
mod repository;
mod roll;
pub mod scc;
mod subprocess;
mod ui;
mod words;

//! `audit` on manifests, on a cluster and on a fleet. `tests/oracle` has `--lose` beside the real
//! scheduler.

mod baseline;
mod charts;
mod checkout;
mod cluster;
mod declared;
mod fleet;
mod harmless;
mod manifests;
mod nodes;
mod overlays;
mod repository;
mod support;

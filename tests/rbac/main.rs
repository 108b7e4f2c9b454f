//! `can-i-profile`, as its users run it.

mod agreement;
mod callers;
mod corpus;
mod discovery;
mod from_log;
mod grantees;
mod installs;
mod least;
mod mangled;
mod manifests;
mod profiles;
mod slips;
mod support;
mod watchdog;

//! `can-i-profile`, as its users run it.

mod agreement;
mod callers;
mod corpus;
mod from_log;
mod mangled;
mod profiles;
mod support;
mod watchdog;

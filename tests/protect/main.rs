//! `protect` on the lab, beside `kubectl drain` and beside a drainer that the test plays.

mod bad_input;
mod checking;
mod failures;
mod leftovers;
mod soak;
mod support;
mod terminal;
mod upgrading;

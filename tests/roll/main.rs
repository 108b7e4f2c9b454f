//! `roll` on the lab, and on dumps.

mod around_the_command;
mod bad_input;
mod command;
mod failures;
mod order;
mod rolling;
mod soak;
mod support;
mod team;
mod terminal;

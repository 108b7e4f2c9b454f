//! `drain`: will it finish, and will everything come back? Then the drain itself.

pub mod budget;
pub mod gather;
pub mod model;
pub mod placement;
#[cfg(test)]
mod sample;

//! `drain`: will it finish, and will everything come back? Then the drain itself.

pub mod gather;
pub mod model;

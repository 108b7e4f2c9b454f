//! What the API server's authorizer is asked, and why it refuses.
//!
//! A need is one permission that a subject must hold, with the profile, manifest or log that says
//! so. The evaluation of roles itself is in `authz`, which other subcommands share.

pub mod cause;
pub mod logged_needs;
pub mod needs;
pub mod own_identity;
pub mod risk;
pub mod slips;

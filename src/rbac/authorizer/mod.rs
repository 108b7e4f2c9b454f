//! What the API server's authorizer is asked, and why it refuses.
//!
//! A need is one permission that a subject must hold, with the profile, manifest or log that says
//! so. The evaluation of roles itself is in `authz`, which other subcommands share.

pub(crate) mod cause;
pub(crate) mod logged_needs;
pub(crate) mod needs;
pub(crate) mod own_identity;
pub(crate) mod risk;
pub(crate) mod slips;

//! Makes the edits that findings offer.

pub mod chart_scc;
pub mod custom_scc;
pub mod edited_pod;
pub mod field_edits;
pub mod grant;
pub mod grantee;
pub mod least_fix;

//! Whether the caller may do all that a run needs. The needs are the `safeops-protect` profile's.

use super::ids;
use crate::authz::{Install, Profile, Purpose};
use crate::cluster::{ApiError, Client};
use crate::drain;
use crate::report::{FailurePolicy, Finding};

/// The error on the rights that every run needs and the caller lacks, with the grant. A workload may
/// arrive in any namespace, so all are needed cluster-wide.
pub(crate) async fn check(
    client: &Client,
    policy: &FailurePolicy,
) -> Result<Option<Finding>, ApiError> {
    check_needs(client, policy, |purpose| !purpose.optional).await
}

/// [`check`], for the right that a surge needs where the server guards owner references.
pub(crate) async fn check_owner_references(
    client: &Client,
    policy: &FailurePolicy,
) -> Result<Option<Finding>, ApiError> {
    check_needs(client, policy, |purpose| purpose.is_in("surge-openshift")).await
}

async fn check_needs(
    client: &Client,
    policy: &FailurePolicy,
    is_wanted: fn(&Purpose) -> bool,
) -> Result<Option<Finding>, ApiError> {
    let profile = Profile::builtin("safeops-protect").unwrap_or_default();
    let needs = profile.needs(&Install::default(), is_wanted);
    let finding = drain::missing_rights(client, &needs, "protection", policy).await?;
    Ok(finding.map(|finding| Finding { id: ids::PROTECT_FORBIDDEN, is_final: true, ..finding }))
}

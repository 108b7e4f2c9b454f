//! Withholds a grant that workloads other than autoscalers would gain.

use std::collections::BTreeSet;

use crate::authz::{self, Accounts, Subject};
use crate::capi::snapshot::Snapshot;
use crate::cluster::{Error, Source};
use crate::report::{Finding, Fix, RiskyFix};
use crate::words;

/// The whole fix of such a finding is withheld, as the corrected autoscaler may need the grant.
pub async fn withhold(
    source: &Source,
    snapshot: &Snapshot,
    findings: &mut [Finding],
) -> Result<(), Error> {
    let all_grantees = BTreeSet::from_iter(findings.iter().flat_map(grantees));
    let namespaces =
        all_grantees.iter().filter_map(|grantee| Some(grantee.as_service_account()?.0));
    let accounts = Accounts::gather_with_users(source, &namespaces.collect()).await?;
    let autoscalers =
        BTreeSet::from_iter(snapshot.autoscalers.iter().map(|autoscaler| autoscaler.object()));
    for finding in findings {
        let users = grantees(finding).flat_map(|grantee| accounts.users(&grantee));
        let others = users.map(|user| &user.object).filter(|user| !autoscalers.contains(user));
        let others = BTreeSet::from_iter(others);
        let reached = if !others.is_empty() {
            words::list(others)
        } else if grantees(finding).any(|grantee| accounts.may_have_unseen_users(&grantee)) {
            "any workload of its account that you may not list".to_owned()
        } else {
            continue;
        };
        let effect = format!(
            "grants that to {reached} too. It is safer to give the autoscaler an account of its own"
        );
        let fixes = std::mem::take(&mut finding.fixes);
        finding.risky_fix =
            Some(Box::new(RiskyFix { id: authz::ids::ACCOUNT_SHARED, effect, fixes }));
    }
    Ok(())
}

/// The service accounts that the finding's fix binds to a role.
fn grantees(finding: &Finding) -> impl Iterator<Item = Subject> {
    finding.fixes.iter().filter_map(|fix| {
        let Fix::Create(object) = fix else { return None };
        let bound = &object["subjects"][0];
        Some(Subject::service_account(bound["namespace"].as_str()?, bound["name"].as_str()?))
    })
}

//! Withholds a grant that workloads other than autoscalers would gain.

use std::collections::BTreeSet;

use crate::authz::{self, Accounts, Subject};
use crate::capi::snapshot::{Autoscaler, Snapshot};
use crate::cluster::{Error, Source};
use crate::report::{Finding, Fix, RiskyFix};
use crate::words;

/// Makes a finding's fixes wait for `--allow`, if they grant to an account that another workload
/// uses. All of its fixes wait, since the corrected autoscaler may need the grant.
pub(crate) async fn withhold_shared_grants(
    source: &Source,
    snapshot: &Snapshot,
    findings: &mut [Finding],
) -> Result<(), Error> {
    let all_grantees: Vec<Subject> = findings.iter().flat_map(grantees).collect();
    let mut namespaces = BTreeSet::new();
    for grantee in &all_grantees {
        if let Some((namespace, _)) = grantee.as_service_account() {
            namespaces.insert(namespace);
        }
    }
    let accounts = Accounts::gather_with_users(source, &namespaces).await?;
    let autoscalers: BTreeSet<_> = snapshot.autoscalers.iter().map(Autoscaler::object).collect();

    for finding in findings {
        let mut other_workloads = BTreeSet::new();
        for grantee in grantees(finding) {
            let workloads = accounts.users(&grantee).iter().map(|user| &user.object);
            other_workloads.extend(workloads.filter(|workload| !autoscalers.contains(workload)));
        }
        let reached = if !other_workloads.is_empty() {
            words::list(other_workloads)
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

/// The service accounts that a finding's fixes bind to a role.
fn grantees(finding: &Finding) -> impl Iterator<Item = Subject> {
    finding.fixes.iter().filter_map(|fix| {
        let Fix::Create(object) = fix else { return None };
        let subject = &object["subjects"][0];
        Some(Subject::service_account(subject["namespace"].as_str()?, subject["name"].as_str()?))
    })
}

//! The fix of a refused workload, made so that no other workload gains by its grant.

use rustc_hash::FxHashMap;

use crate::authz::{OwnAccount, Subject};
use crate::k8s::Str;
use crate::psa::field::Field;
use crate::report::{Edit, Fix};
use crate::scc::checks::context::{AccountUser, Assessment, CheckContext};
use crate::scc::fixes::chart_scc::ChartScc;
use crate::scc::fixes::grant::Grant;
use crate::scc::fixes::least_fix as workload_fix;
use crate::scc::fixes::least_fix::WorkloadFix;
use crate::scc::ids;
use crate::scc::snapshot::platform::{Access, Account};
use crate::scc::snapshot::workload::{Origin, Workload};

/// A workload's fix, and who its grant goes to.
pub struct Remedy<'a> {
    pub fix: WorkloadFix<'a>,
    pub grantee: Grantee,
}

/// Who may use the SCC once the fix is made.
pub enum Grantee {
    /// The workload's present account, which no other workload gains by. So too where nothing is granted.
    Present,
    /// Its present account, which other workloads use too, as `--allow` has asked.
    Shared,
    /// A new account of its own.
    Own(OwnAccount),
    /// Its account is shared and it cannot be given another, so the fix is withheld.
    Nobody,
}

/// Finds remedies, and remembers for each account and SCC whether another workload would gain.
#[derive(Default)]
pub struct Remedies {
    reaches_others: FxHashMap<(Account, Str), bool>,
}

impl Remedies {
    pub fn find<'a>(
        &mut self,
        context: &CheckContext<'a>,
        assessment: &Assessment<'a>,
    ) -> Option<Remedy<'a>> {
        let workload = assessment.workload;
        let may_share = context.policy.allows(ids::SHARED_ACCOUNT, Some(&workload.object_ref()));
        let mut fix = workload_fix::find(workload, &assessment.admissions, context.preference)?;
        if let Some(Grant::Chart(chart)) = &fix.grant
            && !may_share
            && widens_for_others(context, assessment, chart)
        {
            fix = workload_fix::without_chart_scc(workload, &assessment.admissions)?;
        }
        let Some(grant) = fix.grant.as_ref().filter(|grant| grant.needs_binding()) else {
            return Some(Remedy { fix, grantee: Grantee::Present });
        };
        let key = (workload.account(), grant.name().clone());
        let reaches_others = *self
            .reaches_others
            .entry(key)
            .or_insert_with(|| reaches_others(context, workload, grant));
        let grantee = if !reaches_others {
            Grantee::Present
        } else if may_share {
            Grantee::Shared
        } else if let Some(account) = own_account(context, workload) {
            let path = workload.path(&Field::Spec("serviceAccountName"));
            fix.edited.edits.push(Edit { path, value: account.name.clone().into() });
            Grantee::Own(account)
        } else {
            Grantee::Nobody
        };
        Some(Remedy { fix, grantee })
    }
}

impl<'a> Remedy<'a> {
    /// None if it is withheld.
    pub fn offered(&self) -> Option<&WorkloadFix<'a>> {
        if matches!(self.grantee, Grantee::Nobody) { None } else { Some(&self.fix) }
    }

    pub fn own_account(&self) -> Option<&OwnAccount> {
        match &self.grantee {
            Grantee::Own(account) => Some(account),
            _ => None,
        }
    }

    /// The grant comes first, so that the pods of the changed workload find it.
    pub fn fixes(&self, assessment: &Assessment<'_>) -> Vec<Fix> {
        let Some(fix) = self.offered() else { return Vec::new() };
        let mut fixes = Vec::new();
        if let Some(grant) = &fix.grant {
            fixes = grant.fixes(assessment.workload, self.own_account(), &assessment.admissions);
        }
        fixes.extend(fix.edited.fix());
        fixes
    }
}

/// Any pod may come to use `default`. Another account is shared if a workload uses it that would not
/// get the same grant for its own sake.
fn reaches_others(context: &CheckContext<'_>, workload: &Workload, grant: &Grant) -> bool {
    let gains = |other: &AccountUser<'_>| {
        grant_of(context, other).is_none_or(|own| own.name() != grant.name())
    };
    workload.pod.service_account() == "default" || context.others_of_account(workload).any(gains)
}

/// Whether a correction of the chart's SCC would give more to a workload that does not need it.
fn widens_for_others(
    context: &CheckContext<'_>,
    assessment: &Assessment<'_>,
    chart: &ChartScc,
) -> bool {
    let Some(admission) = assessment.admissions.last() else { return false };
    let platform = admission.platform;
    let Some(position) = platform.sccs.iter().position(|scc| scc.name == chart.scc.name) else {
        return false;
    };
    let may_use =
        |account: &Account| platform.access(account).get(position) == Some(&Access::Granted);
    let users = context
        .by_account
        .iter()
        .filter(|(account, _)| may_use(account))
        .flat_map(|(_, users)| users);
    let mut others = users.filter(|user| !user.workload.is_in_same_object_as(assessment.workload));
    let needs_the_same = |other: &AccountUser<'_>| matches!(grant_of(context, other), Some(Grant::Chart(own)) if own.edits == chart.edits);
    !chart.edits.is_empty()
        && (platform.granted_to_all.contains(&chart.scc.name) || !others.all(needs_the_same))
}

/// The grant that another workload's own fix makes.
fn grant_of(context: &CheckContext<'_>, other: &AccountUser<'_>) -> Option<Grant> {
    let workload = other.workload;
    let project = context.snapshot.projects.get(&workload.metadata.namespace)?;
    let admissions = context.admissions(project, workload);
    if !other.is_judged
        || !admissions.iter().any(|admission| admission.admit(&workload.pod).refuses())
    {
        return None;
    }
    workload_fix::find(workload, &admissions, context.preference)?.grant
}

fn own_account(context: &CheckContext<'_>, workload: &Workload) -> Option<OwnAccount> {
    // An operator may set the account of its pods, whatever their template says.
    if workload.is_immutable() || workload.is_operated() || workload.is_custom() {
        return None;
    }
    let snapshot = context.snapshot;
    let (namespace, name) = workload.account();
    if workload.origin == Origin::FileWithoutNamespace {
        // A binding that names its account in some namespace cannot be copied without one.
        let mut bound = snapshot.evaluator.users().map(Subject::user);
        if bound.any(|user| user.as_service_account().is_some_and(|(_, own)| own == name)) {
            return None;
        }
    }
    let shared = Subject::service_account(&namespace, &name);
    snapshot.accounts.own_account(&shared, &workload.object_ref(), &snapshot.evaluator)
}

//! Chooses the service account that gets a fix's grant, so that no other workload gains by it.

use rustc_hash::FxHashMap;

use super::chart_scc::ChartScc;
use super::grant::Grant;
use super::least_fix::{WorkloadFix, fix_without_chart_scc, least_fix};
use crate::authz::{OwnAccount, Subject};
use crate::k8s::Str;
use crate::psa::Field;
use crate::report::{Edit, Fix};
use crate::scc::admission::Assessment;
use crate::scc::ids;
use crate::scc::options::Options;
use crate::scc::snapshot::{Access, Account, AccountUser, AccountUsers, Snapshot, Workload};

/// A workload's fix, and the account that its grant goes to.
pub(crate) struct Remedy<'a> {
    pub fix: WorkloadFix<'a>,
    pub grantee: Grantee,
}

/// The service account that may use the SCC once the fix is made.
pub(crate) enum Grantee {
    /// The present account, by which no other workload gains. Also used where nothing is granted.
    Present,
    /// The present account, although other workloads gain by it, because `--allow` asks for that.
    Shared,
    /// A new account for this workload alone.
    New(OwnAccount),
    /// None: the account is shared, and the workload cannot be given another. The fix is withheld.
    Nobody,
}

/// The search for the remedy of each refused workload in a run.
pub(crate) struct RemedyFinder<'a> {
    snapshot: &'a Snapshot,
    options: &'a Options,
    account_users: &'a AccountUsers<'a>,
    /// Whether a grant of an SCC to an account reaches other workloads. Working that out takes a
    /// fix for each of the account's workloads, so the answer is kept.
    reaches_others: FxHashMap<(Account, Str), bool>,
}

impl<'a> RemedyFinder<'a> {
    pub(crate) fn new(
        snapshot: &'a Snapshot,
        options: &'a Options,
        account_users: &'a AccountUsers<'a>,
    ) -> Self {
        Self { snapshot, options, account_users, reaches_others: FxHashMap::default() }
    }

    /// The least fix of a refused workload, with its grantee. `None` if no fix is admitted.
    pub(crate) fn find(&mut self, assessment: &Assessment<'a>) -> Option<Remedy<'a>> {
        let workload = assessment.workload;
        let may_share =
            self.options.policy.allows(ids::SHARED_ACCOUNT, Some(&workload.object_ref()));
        let mut fix = least_fix(workload, &assessment.admissions, self.options.fix_preference())?;
        if let Some(Grant::Chart(chart)) = &fix.grant
            && !may_share
            && self.widens_scc_for_others(assessment, chart)
        {
            fix = fix_without_chart_scc(workload, &assessment.admissions)?;
        }

        let reaches_others = match &fix.grant {
            Some(grant) if grant.needs_binding() => self.grant_reaches_others(workload, grant),
            _ => false,
        };
        let grantee = if !reaches_others {
            Grantee::Present
        } else if may_share {
            Grantee::Shared
        } else if let Some(account) = self.new_account(workload) {
            let path = workload.path(&Field::Spec("serviceAccountName"));
            fix.edited.edits.push(Edit { path, value: account.name.clone().into() });
            Grantee::New(account)
        } else {
            Grantee::Nobody
        };
        Some(Remedy { fix, grantee })
    }

    /// Whether a grant to the workload's account reaches a workload that would not get the same
    /// grant for its own sake. Any pod may come to use `default`, and a workload that could not be
    /// listed may use any account.
    fn grant_reaches_others(&mut self, workload: &Workload, grant: &Grant) -> bool {
        if workload.pod.service_account() == "default"
            || self.snapshot.workloads.may_have_unread(&workload.metadata.namespace)
        {
            return true;
        }
        let key = (workload.account(), grant.scc_name().clone());
        if let Some(&known) = self.reaches_others.get(&key) {
            return known;
        }
        let reaches_others = self.account_users.sharing_with(workload).any(|other| {
            self.grant_needed_by(other).is_none_or(|needed| needed.scc_name() != grant.scc_name())
        });
        self.reaches_others.insert(key, reaches_others);
        reaches_others
    }

    /// Whether the corrections of a chart's SCC would give more to a workload that does not need it.
    fn widens_scc_for_others(&self, assessment: &Assessment<'_>, chart: &ChartScc) -> bool {
        if chart.edits.is_empty() {
            return false;
        }
        let Some(admission) = assessment.admissions.last() else { return false };
        let platform = admission.platform;
        let namespace = &assessment.workload.metadata.namespace;
        if platform.chart_sccs_granted_to_all.contains(&chart.scc.name)
            || self.snapshot.workloads.may_have_unread(namespace)
        {
            return true;
        }
        let needs_same_edits = |user: &AccountUser<'_>| {
            user.workload.is_in_same_object_as(assessment.workload)
                || matches!(self.grant_needed_by(user), Some(Grant::Chart(needed)) if needed.edits == chart.edits)
        };
        self.account_users.by_account.iter().any(|(account, users)| {
            let may_use_scc = platform
                .access(account)
                .any(|(scc, access)| scc.name == chart.scc.name && access == Access::Granted);
            may_use_scc && !users.iter().all(needs_same_edits)
        })
    }

    /// The grant that another workload's own fix makes. Only a judged workload gets a fix.
    fn grant_needed_by(&self, user: &AccountUser<'_>) -> Option<Grant> {
        if !user.is_judged {
            return None;
        }
        let assessment = Assessment::new(self.snapshot, user.workload);
        if !assessment.is_refused() {
            return None;
        }
        least_fix(user.workload, &assessment.admissions, self.options.fix_preference())?.grant
    }

    /// A new account with all that the workload has from its present one. `None` if the workload
    /// cannot be moved to one.
    fn new_account(&self, workload: &Workload) -> Option<OwnAccount> {
        // An operator may set the account of its pods, whatever their template says.
        if !workload.is_editable()
            || workload.is_owned_by_operator()
            || workload.is_custom_resource()
        {
            return None;
        }
        let evaluator = &self.snapshot.evaluator;
        let present = workload.account();
        // A binding names its account's namespace, so it cannot be copied for a workload that has none.
        let has_same_name = |user: &str| {
            Subject::user(user).as_service_account().is_some_and(|(_, name)| name == present.name)
        };
        if workload.lacks_namespace() && evaluator.users().any(has_same_name) {
            return None;
        }
        self.snapshot.accounts.own_account(&present.subject(), &workload.object_ref(), evaluator)
    }
}

impl<'a> Remedy<'a> {
    /// The fix, unless it is withheld.
    pub(crate) fn offered_fix(&self) -> Option<&WorkloadFix<'a>> {
        if matches!(self.grantee, Grantee::Nobody) { None } else { Some(&self.fix) }
    }

    pub(crate) fn new_account(&self) -> Option<&OwnAccount> {
        match &self.grantee {
            Grantee::New(account) => Some(account),
            _ => None,
        }
    }

    /// The fixes to print. The grant comes first, so that the pods of the changed workload find it.
    pub(crate) fn to_fixes(&self, assessment: &Assessment<'_>) -> Vec<Fix> {
        let Some(fix) = self.offered_fix() else { return Vec::new() };
        let mut fixes = Vec::new();
        if let Some(grant) = &fix.grant {
            fixes = grant.to_fixes(assessment.workload, self.new_account(), &assessment.admissions);
        }
        fixes.extend(fix.edited.to_fix());
        fixes
    }
}

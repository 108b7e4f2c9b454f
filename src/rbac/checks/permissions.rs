//! A finding for each cause of a permission that is not held, with the grant where that is the fix.

use std::collections::{BTreeMap, BTreeSet};

use crate::authz::{GrantError, NearMiss, Permission, Profile, Subject};
use crate::rbac::authorizer::cause::{Cause, UnmetNeeds};
use crate::rbac::authorizer::risk::GrantRisk;
use crate::rbac::fixes::Remedy;
use crate::rbac::ids;
use crate::rbac::log::{ClientLoop, LoggedNamespace};
use crate::rbac::options::Options;
use crate::rbac::snapshot::components::Component;
use crate::rbac::snapshot::query::{NeedSource, Requirement};
use crate::rbac::snapshot::{AccessResult, Snapshot};
use crate::rbac::view::matrix::phrases;
use crate::report::{Advice, Command, Finding, Severity};
use crate::words;

const MOST_NEAR_MISSES: usize = 3;

/// What the finding for one cause is written from.
struct CauseReport<'a> {
    result: &'a AccessResult,
    cause: &'a Cause<'a>,
    needs: &'a [&'a Requirement],
    permissions: BTreeSet<&'a Permission>,
}

/// The findings on a subject's unmet needs, each with its part of the remedy.
pub(crate) fn findings(
    result: &AccessResult,
    causes: &[UnmetNeeds<'_>],
    remedy: &Remedy<'_>,
    snapshot: &Snapshot,
    options: &Options,
) -> Vec<Finding> {
    let has_least = options.prints_least_roles();
    let mut findings = Vec::new();
    // Where the subject itself gets no grant, one fix or one reason answers for all that it lacks.
    let mut combined: Option<Finding> = None;
    let mut combined_permissions = Vec::new();
    for UnmetNeeds { cause, needs } in causes {
        let permissions = needs.iter().map(|need| &need.permission).collect();
        let unmet = CauseReport { result, cause, needs, permissions };
        let workloads: BTreeSet<_> =
            unmet.components().map(|component| component.workload.clone()).collect();
        let finding =
            unmet.finding(snapshot, options).on(result.subject.object()).related(workloads);
        let wanted: Vec<_> = unmet.granted().collect();
        let is_audited = needs.iter().all(|need| matches!(need.source, NeedSource::AuditLog));
        if wanted.is_empty() {
            findings.push(finding);
        } else if has_least && (is_audited || remedy.is_for_subject()) {
            findings.push(finding.hint("The roles of the least-roles finding give it."));
        } else if remedy.is_for_subject() {
            findings.push(remedy.add_to(finding, &wanted));
        } else {
            combined_permissions.extend(wanted);
            match &mut combined {
                Some(first) => append(first, finding),
                None => combined = Some(finding),
            }
        }
    }
    findings.extend(combined.map(|finding| remedy.add_to(finding, &combined_permissions)));
    findings
}

/// Adds the message of `other` to `finding`, with the objects and fields that are new.
fn append(finding: &mut Finding, other: Finding) {
    finding.message.push('\n');
    finding.message.push_str(&other.message);
    for object in other.related {
        if !finding.related.contains(&object) {
            finding.related.push(object);
        }
    }
    for field in other.fields {
        if !finding.fields.contains(&field) {
            finding.fields.push(field);
        }
    }
}

impl CauseReport<'_> {
    /// The permissions that a fix would grant for this cause.
    fn granted(&self) -> impl Iterator<Item = Permission> {
        self.permissions.iter().filter_map(|permission| self.cause.grants(permission))
    }

    fn components(&self) -> impl Iterator<Item = &Component> {
        self.needs.iter().filter_map(|need| need.component().map(AsRef::as_ref))
    }

    /// The message "Cannot …", followed by the sentence `then`.
    fn cannot(&self, then: &str) -> String {
        format!("Cannot {}", self.list_permissions(then))
    }

    /// The permissions as a phrase or a list, followed by the sentence `then`.
    fn list_permissions(&self, then: &str) -> String {
        let what = phrases(self.permissions.iter().copied());
        format!("{what}{}{then}", if what.contains('\n') { "\n" } else { ". " })
    }

    fn finding(&self, snapshot: &Snapshot, options: &Options) -> Finding {
        let error =
            |id, then: &str| Finding::new(id, Severity::Error, self.cannot(then)).hint(id.fix);
        match self.cause {
            Cause::Missing { consequence, .. } => self.missing(*consequence, snapshot),
            Cause::MayNeed(unseen) => self.may_need(unseen),
            Cause::GrantRisk(risk) => {
                self.risky(risk, risk.withholds(&self.result.subject, &options.policy))
            }
            Cause::Wildcard => {
                error(ids::WILDCARD, "Only a wildcard would grant that, and no fix holds one.")
            }
            Cause::NoGrantee(why) => {
                let hint = match why {
                    GrantError::Node(_) => {
                        "Check that a pod on that node uses the object, and that the node's name \
                         is the one in the kubelet's certificate."
                    }
                    _ => "Give the client credentials, and check the identity that it then has.",
                };
                error(ids::NO_GRANTEE, &format!("No grant is offered: {why}.")).hint(hint)
            }
            Cause::OwnIdentity(fault) => error(ids::OWN_IDENTITY, fault.cause()).hint(fault.cure()),
            Cause::ExplicitDeny(why) => {
                let reason = format!("An authorizer that no role overrides refuses it: {why}");
                error(ids::EXPLICIT_DENY, &reason)
            }
            Cause::Unknown(why) => {
                let count = words::count(self.permissions.len(), "permission");
                let message = format!("{count} could not be checked: {why}.");
                Finding::new(ids::UNKNOWN, Severity::Unknown, message)
            }
        }
    }

    /// The error that permissions are missing, with the roles that nearly grant them.
    fn missing(&self, consequence: Option<&str>, snapshot: &Snapshot) -> Finding {
        let mut message = match consequence {
            Some(effect) => format!(
                "Effect: {}.\nCause: it may not {}",
                effect.trim_end_matches('.'),
                self.list_permissions("").trim_end()
            ),
            None => self.cannot(&self.what_the_log_shows()),
        };
        let mut slips = BTreeSet::new();
        let mut requested = BTreeSet::new();
        for need in self.needs {
            match &need.source {
                NeedSource::Meant(slip) => slips.insert(slip),
                _ => requested.insert(&need.permission),
            };
        }
        let misses = near_misses(&self.result.subject, &requested, snapshot);
        for miss in &misses {
            message += &format!("\n{miss}.");
        }
        for slip in slips {
            message += &format!("\n{slip}");
        }
        let roles: BTreeSet<_> = misses.iter().map(|miss| miss.role().object()).collect();
        let fields: BTreeMap<_, _> = misses.iter().map(NearMiss::field).collect();
        let mut finding = Finding::new(ids::MISSING, Severity::Error, message).related(roles);
        for (object, path) in fields {
            finding = finding.field(object, path);
        }
        with_advice(finding, self.advice())
    }

    /// The sentences that say how the permissions follow from the log.
    fn what_the_log_shows(&self) -> String {
        let implied_by = |client| {
            self.needs
                .iter()
                .any(|need| matches!(&need.source, NeedSource::Implied(context) if context.client == client))
        };
        let is_refused = self.needs.iter().any(|need| matches!(need.source, NeedSource::Log(_)));
        let is_wider = self.needs.iter().any(|need| matches!(need.source, NeedSource::Meant(_)));
        let mut sentences = Vec::new();
        if is_refused && is_wider {
            sentences.push("The log shows a part of that refused.");
        } else if is_refused {
            sentences.push("The log shows it refused, and it still would be.");
        }
        if implied_by(ClientLoop::Reflector) {
            sentences.push("A controller watches what it has listed.");
        }
        if implied_by(ClientLoop::LeaderElection) {
            sentences.push("Leader election gets, creates and updates its lock.");
        }
        sentences.join(" ")
    }

    /// The finding on permissions whose need depends on `unseen`.
    fn may_need(&self, unseen: &str) -> Finding {
        let message = self.cannot(&format!("Whether it needs that depends on {unseen}."));
        let finding = Finding::new(ids::MAY_NEED, Severity::Unknown, message);
        // A check by the profile's name assumes the configuration and the version, but reads the
        // same flags, so it helps only where those could all be seen.
        if let Some(component) = self.components().next()
            && component.settings.is_all_seen()
            && Profile::builtin_text(&component.profile).is_some()
            && let Some(command) = self.check_by_name(&component.profile)
        {
            return finding.hint("If it does, this prints the grant:").command(command);
        }
        finding.hint("If it does, add the rule to its role.")
    }

    /// The finding that a grant is dangerous, or the wrong fix.
    fn risky(
        &self,
        GrantRisk { id, severity, why, instead }: &GrantRisk,
        withheld: bool,
    ) -> Finding {
        let mut advice = instead.clone();
        if self.permissions.iter().any(|permission| permission.has_wildcard()) {
            advice.text.insert_str(0, "No fix holds a wildcard. ");
        } else if withheld {
            advice.text.insert_str(0, "The grant is withheld; the last command prints it. ");
            advice.commands.push(Command::allow(&[id], None));
        }
        with_advice(Finding::new(id, *severity, self.cannot(why)), advice)
    }

    /// The command that checks the subject against a built-in profile.
    fn check_by_name(&self, profile: &str) -> Option<Command> {
        let (namespace, name) = self.result.subject.as_service_account()?;
        Some(Command::safeops([
            "can-i-profile",
            profile,
            "--serviceaccount",
            &format!("{namespace}:{name}"),
        ]))
    }

    /// What the grant may leave uncovered, and the flag or command that covers it.
    fn advice(&self) -> Advice {
        let is_from_log =
            matches!(self.cause, Cause::Missing { consequence: None, withheld: false });
        let mut lines = Vec::new();
        let mut commands = Vec::new();
        if self.creates_nameless_lock() {
            lines.push(
                "Leader election also updates its lock, which the log does not name; --any-name \
                 covers every lock.",
            );
        }
        if !self.result.has_all_groups {
            lines
                .push("The user's groups are not known. If one may grant it, add --subject-group.");
        }
        if is_from_log && self.granted().any(|permission| permission.name().is_some()) {
            lines
                .push("The fix covers only the objects that the log names; --any-name covers all.");
        }
        if self.needs.iter().any(|need| is_cluster_wide_by_default(need)) {
            lines.push("The log names no namespace, so the fix is cluster-wide; -n confines it.");
        }
        let account_name = self.result.role_name_stem();
        if is_from_log
            && Profile::builtin_text(account_name).is_some()
            && let Some(command) = self.check_by_name(account_name)
        {
            lines.push("A log shows only what was tried. To check all that it needs:");
            commands.push(command);
        }
        Advice { text: lines.join("\n"), commands }
    }

    /// Whether the grant lets leader election create a lock that it then may not update.
    fn creates_nameless_lock(&self) -> bool {
        let is_leader_election = |need: &&Requirement| match &need.source {
            NeedSource::Log(context) => context.client == ClientLoop::LeaderElection,
            _ => false,
        };
        self.needs.iter().any(is_leader_election)
            && self.needs.iter().all(|need| need.permission.verb != "update")
            && self.granted().any(|permission| permission.verb == "create")
    }
}

/// Whether the need is cluster-wide only because the log does not tell its namespace.
fn is_cluster_wide_by_default(need: &Requirement) -> bool {
    need.permission.namespace().is_none()
        && need
            .source
            .context()
            .is_some_and(|context| context.namespace == LoggedNamespace::OneOrAll)
}

/// The likeliest near misses, with the verbs that one role lacks on one resource joined into one.
fn near_misses(
    subject: &Subject,
    permissions: &BTreeSet<&Permission>,
    snapshot: &Snapshot,
) -> Vec<NearMiss> {
    let mut misses = BTreeSet::new();
    let mut lacking_of: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for miss in snapshot.evaluator.near_misses(subject, permissions.iter().copied()) {
        match miss {
            NearMiss::OtherVerbs { role, held, on, lacking } => {
                let verbs = lacking_of.entry((role, held, on)).or_default();
                verbs.retain(|verb| !lacking.contains(verb));
                verbs.extend(lacking);
            }
            other => {
                misses.insert(other);
            }
        }
    }
    for ((role, held, on), lacking) in lacking_of {
        misses.insert(NearMiss::OtherVerbs { role, held, on, lacking });
    }
    misses.into_iter().take(MOST_NEAR_MISSES).collect()
}

fn with_advice(finding: Finding, Advice { text, commands }: Advice) -> Finding {
    Finding { hint: Some(text).filter(|text| !text.is_empty()), commands, ..finding }
}

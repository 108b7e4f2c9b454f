//! A finding for each cause of a permission that is not held, with the grant where that is the fix.

use std::collections::{BTreeMap, BTreeSet};

use crate::authz::{BUILTIN_PROFILES, GrantError, NearMiss, Permission, Profile, Subject};
use crate::rbac::authorizer::cause::Cause;
use crate::rbac::authorizer::query::{NeedSource, Requirement};
use crate::rbac::fixes::Remedy;
use crate::rbac::fixes::risk::GrantRisk;
use crate::rbac::ids;
use crate::rbac::options::Options;
use crate::rbac::snapshot::components::Component;
use crate::rbac::snapshot::log::{ClientLoop, LoggedNamespace};
use crate::rbac::snapshot::{AccessResult, Snapshot};
use crate::rbac::view::matrix::phrases;
use crate::report::{Advice, Command, Finding, Severity};
use crate::words;

const MOST_NEAR_MISSES: usize = 3;

/// The needs that are not met for one cause.
struct Unmet<'a> {
    result: &'a AccessResult,
    cause: &'a Cause<'a>,
    needs: &'a [&'a Requirement],
    permissions: BTreeSet<&'a Permission>,
}

pub fn findings(
    result: &AccessResult,
    causes: &[(Cause<'_>, Vec<&Requirement>)],
    remedy: &Remedy<'_>,
    snapshot: &Snapshot,
    options: &Options,
) -> Vec<Finding> {
    let has_least = options.least.as_ref().is_some_and(|audited| audited.allowed > 0);
    let mut findings = Vec::new();
    // Where the subject itself gets no grant, one fix or one reason answers for all that it lacks.
    let mut combined: Option<Finding> = None;
    let mut combined_permissions = Vec::new();
    for (cause, needs) in causes {
        let permissions = needs.iter().map(|need| &need.permission).collect();
        let unmet = Unmet { result, cause, needs, permissions };
        let workloads =
            BTreeSet::from_iter(unmet.components().map(|component| component.workload.clone()));
        let finding =
            unmet.finding(snapshot, options).on(result.subject.object()).related(workloads);
        let wanted = Vec::from_iter(unmet.granted());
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

impl Unmet<'_> {
    fn granted(&self) -> impl Iterator<Item = Permission> {
        self.permissions.iter().filter_map(|permission| self.cause.grants(permission))
    }

    fn components(&self) -> impl Iterator<Item = &Component> {
        self.needs.iter().filter_map(|need| need.component().map(AsRef::as_ref))
    }

    fn cannot(&self, then: &str) -> String {
        format!("Cannot {}", self.what(then))
    }

    fn what(&self, then: &str) -> String {
        let what = phrases(self.permissions.iter().copied());
        format!("{what}{}{then}", if what.contains('\n') { "\n" } else { ". " })
    }

    fn finding(&self, snapshot: &Snapshot, options: &Options) -> Finding {
        let error =
            |id, then: &str| Finding::new(id, Severity::Error, self.cannot(then)).hint(id.fix);
        match self.cause {
            Cause::Missing { consequence, .. } => self.missing(*consequence, snapshot),
            Cause::MayNeed(unseen) => self.may_need(unseen),
            Cause::GrantRisk(risk) => self.risky(risk, risk.withholds(&self.result.subject, &options.policy)),
            Cause::Wildcard => error(ids::WILDCARD, "Only a wildcard would grant that, and no fix holds one."),
            Cause::NoGrantee(why) => error(ids::NO_GRANTEE, &format!("No grant is offered: {why}.")).hint(match why {
                GrantError::Node(_) => "Check that a pod on that node uses the object, and that the node's name is the one in the kubelet's certificate.",
                _ => "Give the client credentials, and check the identity that it then has.",
            }),
            Cause::OwnIdentity(fault) => error(ids::OWN_IDENTITY, fault.cause()).hint(fault.cure()),
            Cause::ExplicitDeny(why) => error(ids::EXPLICIT_DENY, &format!("An authorizer that no role overrides refuses it: {why}")),
            Cause::Unknown(why) => {
                let count = words::count(self.permissions.len(), "permission");
                let message = format!("{count} could not be checked: {why}.");
                Finding::new(ids::UNKNOWN, Severity::Unknown, message)
            }
        }
    }

    fn missing(&self, consequence: Option<&str>, snapshot: &Snapshot) -> Finding {
        let mut message = match consequence {
            Some(effect) => format!(
                "Effect: {}.\nCause: it may not {}",
                effect.trim_end_matches('.'),
                self.what("").trim_end()
            ),
            None => self.cannot(&self.what_the_log_shows()),
        };
        let mut slips = BTreeSet::new();
        let mut seen = BTreeSet::new();
        for need in self.needs {
            match &need.source {
                NeedSource::Meant(slip) => slips.insert(slip),
                _ => seen.insert(&need.permission),
            };
        }
        let misses = near_misses(&self.result.subject, &seen, snapshot);
        for miss in &misses {
            message += &format!("\n{miss}.");
        }
        for slip in slips {
            message += &format!("\n{slip}");
        }
        let roles: BTreeSet<_> = misses.iter().map(|miss| miss.role().object()).collect();
        let fields: BTreeMap<_, _> = misses.iter().map(NearMiss::field).collect();
        let finding = Finding::new(ids::MISSING, Severity::Error, message).related(roles);
        advised(
            fields.into_iter().fold(finding, |it, (object, path)| it.field(object, path)),
            self.advice(),
        )
    }

    fn what_the_log_shows(&self) -> String {
        let implied_by = |client| {
            self.needs
                .iter()
                .any(|need| matches!(&need.source, NeedSource::Implied(it) if it.client == client))
        };
        let is_refused = self.needs.iter().any(|need| matches!(need.source, NeedSource::Log(_)));
        let is_wider = self.needs.iter().any(|need| matches!(need.source, NeedSource::Meant(_)));
        let sentences = [
            (is_refused && !is_wider, "The log shows it refused, and it still would be."),
            (is_refused && is_wider, "The log shows a part of that refused."),
            (implied_by(ClientLoop::Reflector), "A controller watches what it has listed."),
            (
                implied_by(ClientLoop::LeaderElection),
                "Leader election gets, creates and updates its lock.",
            ),
        ];
        Vec::from_iter(sentences.into_iter().filter_map(|(holds, text)| holds.then_some(text)))
            .join(" ")
    }

    fn may_need(&self, unseen: &str) -> Finding {
        let message = self.cannot(&format!("Whether it needs that depends on {unseen}."));
        let finding = Finding::new(ids::MAY_NEED, Severity::Unknown, message);
        // By name, a profile takes its configuration and its version for granted, but not its flags.
        let is_settled = |it: &&Component| {
            it.settings.is_all_seen() && Profile::builtin_text(&it.profile).is_some()
        };
        match self
            .components()
            .next()
            .filter(is_settled)
            .and_then(|it| self.check_by_name(&it.profile))
        {
            Some(command) => finding.hint("If it does, this prints the grant:").command(command),
            None => finding.hint("If it does, add the rule to its role."),
        }
    }

    fn risky(
        &self,
        GrantRisk { id, severity, why, instead }: &GrantRisk,
        withheld: bool,
    ) -> Finding {
        let mut advice = instead.clone();
        if self.permissions.iter().any(|own| own.has_wildcard()) {
            advice.text.insert_str(0, "No fix holds a wildcard. ");
        } else if withheld {
            advice.text.insert_str(0, "The grant is withheld; the last command prints it. ");
            advice.commands.push(Command::allow(&[id], None));
        }
        advised(Finding::new(id, *severity, self.cannot(why)), advice)
    }

    fn check_by_name(&self, profile: &str) -> Option<Command> {
        let (namespace, name) = self.result.subject.as_service_account()?;
        Some(Command::safeops([
            "can-i-profile",
            profile,
            "--serviceaccount",
            &format!("{namespace}:{name}"),
        ]))
    }

    fn advice(&self) -> Advice {
        let from_log = matches!(self.cause, Cause::Missing { consequence: None, withheld: false });
        let profile = BUILTIN_PROFILES
            .iter()
            .find(|(profile, _)| from_log && *profile == self.result.role_name_stem());
        let command = profile.and_then(|(profile, _)| self.check_by_name(profile));
        let is_unplaced = |need: &&Requirement| {
            need.permission.namespace().is_none()
                && need.source.context().is_some_and(|it| it.namespace == LoggedNamespace::OneOrAll)
        };
        let has_nameless_lock = self.needs.iter().any(
            |need| matches!(&need.source, NeedSource::Log(it) if it.client == ClientLoop::LeaderElection),
        ) && !self
            .needs
            .iter()
            .any(|need| need.permission.verb == "update");
        let lines = [
            (
                has_nameless_lock && self.granted().any(|own| own.verb == "create"),
                "Leader election also updates its lock, which the log does not name; --any-name covers every lock.",
            ),
            (
                !self.result.has_all_groups,
                "The user's groups are not known. If one may grant it, add --subject-group.",
            ),
            (
                from_log && self.granted().any(|own| own.name().is_some()),
                "The fix covers only the objects that the log names; --any-name covers all.",
            ),
            (
                self.needs.iter().any(is_unplaced),
                "The log names no namespace, so the fix is cluster-wide; -n confines it.",
            ),
            (command.is_some(), "A log shows only what was tried. To check all that it needs:"),
        ];
        let lines =
            Vec::from_iter(lines.into_iter().filter_map(|(holds, text)| holds.then_some(text)));
        Advice { text: lines.join("\n"), commands: Vec::from_iter(command) }
    }
}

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
            other => drop(misses.insert(other)),
        }
    }
    for ((role, held, on), lacking) in lacking_of {
        misses.insert(NearMiss::OtherVerbs { role, held, on, lacking });
    }
    misses.into_iter().take(MOST_NEAR_MISSES).collect()
}

fn advised(finding: Finding, Advice { text, commands }: Advice) -> Finding {
    Finding { hint: Some(text).filter(|text| !text.is_empty()), commands, ..finding }
}

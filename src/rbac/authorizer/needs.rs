//! Who is asked about, and what each of them needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::logged_needs;
use crate::authz::{
    Evaluator, Install, Manifest, ManifestNeeds, Need, Profile, Purpose, RoleId, Subject,
};
use crate::rbac::ids;
use crate::rbac::log::AuditedRequests;
use crate::rbac::snapshot::components::Component;
use crate::rbac::snapshot::query::{AccessQuery, NeedSource, Requirement};
use crate::rbac::snapshot::resolve::{NeedsInput, ResolvedOptions, SubjectChoice};
use crate::report::{Command, Finding, Severity};
use crate::words;

/// One query for each subject, with the needs from every profile, manifest and log.
pub(crate) fn queries(
    resolved: &ResolvedOptions<'_>,
    findings: &mut Vec<Finding>,
) -> Vec<AccessQuery> {
    let mut queries = match &resolved.subject_choice {
        SubjectChoice::Logged => logged_needs::of_each_user(resolved, findings),
        SubjectChoice::Named(subject) | SubjectChoice::Caller(subject) => {
            vec![logged_needs::of_subject(resolved, subject, findings)]
        }
        SubjectChoice::Discovered => {
            let accounts: BTreeSet<&Subject> =
                resolved.components.iter().map(|(_, component)| &component.account).collect();
            let groups = || resolved.options.groups.iter().cloned();
            accounts
                .into_iter()
                .map(|account| AccessQuery::new(account.clone().with_groups(groups())))
                .collect()
        }
    };
    for query in &mut queries {
        let mut builder = QueryBuilder { resolved, query, findings };
        for input in &resolved.inputs {
            match input {
                NeedsInput::Profile(profile) => builder.add_profile(profile),
                NeedsInput::Manifest(manifest) => builder.add_manifest(manifest),
            }
        }
        if resolved.inputs.is_empty() {
            builder.add_discovered();
        }
        if let Some(audited) = &resolved.options.least {
            builder.add_audited(audited);
        }
    }
    findings.extend(unlisted_workloads(resolved));
    queries
}

/// Adds to one subject's query.
struct QueryBuilder<'a> {
    resolved: &'a ResolvedOptions<'a>,
    query: &'a mut AccessQuery,
    findings: &'a mut Vec<Finding>,
}

impl<'a> QueryBuilder<'a> {
    /// How the component is installed, by the user's flags or else by its pod.
    fn install(&self, component: Option<&Component>) -> Install {
        let selection = &self.resolved.options.selection;
        let home = self.query.subject.as_service_account().map(|(namespace, _)| namespace.into());
        Install {
            targets: self.resolved.namespaces.clone(),
            own: selection.own_namespace.clone().or(home),
            watched: selection.watched.clone(),
            version: selection.version.or(component.and_then(|component| component.version)),
            settings: component.map(|component| component.settings.clone()),
            discovered: self.resolved.inputs.is_empty(),
        }
    }

    /// Adds the needs that the selection picks, and returns how many those are. The other optional
    /// ones are tolerated.
    fn add(&mut self, needs: Vec<Need>, source_of: impl Fn(Arc<Purpose>) -> NeedSource) -> usize {
        let before = self.query.needs.len();
        for Need { permission, purpose } in needs {
            if self.resolved.options.selection.picks(&purpose) {
                self.query.needs.push(Requirement::new(permission, source_of(purpose)));
            } else if !purpose.separate {
                self.query.tolerated.push(permission);
            }
        }
        self.query.needs.len() - before
    }

    fn components_of_subject(&self) -> Vec<&'a (&'a Profile, Arc<Component>)> {
        self.resolved
            .components
            .iter()
            .filter(|(_, component)| component.account.user == self.query.subject.user)
            .collect()
    }

    /// Adds a named profile's needs, as each of the subject's pods is set up. Without such a pod,
    /// the profile counts as it is written.
    fn add_profile(&mut self, profile: &Profile) {
        let mut running = self.components_of_subject();
        running.retain(|(_, component)| {
            component.profile == profile.name && !component.has_own_connection
        });
        if running.is_empty() {
            self.add(profile.needs(&self.install(None), |_| true), |purpose| {
                NeedSource::Profile(purpose, None)
            });
        }
        for (_, component) in running {
            self.add_component(profile, component, Severity::Info);
        }
    }

    /// Adds the needs of each component that runs as the subject, or a finding on why it has none.
    fn add_discovered(&mut self) {
        for (profile, component) in self.components_of_subject() {
            let not_checked = |why: &str| {
                let message = format!("This {} was not checked: {why}.", profile.name);
                Finding::new(ids::COMPONENT_UNKNOWN, Severity::Unknown, message)
                    .on(component.workload.clone())
            };
            if component.has_own_connection {
                let why = "it has a kubeconfig or a server of its own, so it may not act as its service account";
                let hint = "Check the identity that it uses, in the cluster that it acts on.";
                let by_name = Command::safeops(["can-i-profile", &profile.name, "--subject"])
                    .placeholder("USER");
                self.findings.push(not_checked(why).hint(hint).command(by_name));
                continue;
            }
            if let Some(version) = self.install(Some(component)).version
                && let Some(since) = profile.since
                && version < since
            {
                let why = format!("it runs {version}, and the profile begins at {since}");
                self.findings.push(not_checked(&why));
                continue;
            }
            let added = self.add_component(profile, component, Severity::Unknown);
            if added == 0 && component.settings.uncovered(&profile.settings).is_empty() {
                let why = "none of its flags turns a need on. It may be set up in a file";
                self.findings.push(not_checked(why));
            }
        }
    }

    /// Adds one component's needs, and returns how many those are. `versionless` is the severity of
    /// the finding that its version is not known.
    fn add_component(
        &mut self,
        profile: &Profile,
        component: &Arc<Component>,
        versionless: Severity,
    ) -> usize {
        let install = self.install(Some(component));
        if install.version.is_none() && profile.varies_by_version() {
            let message = format!(
                "The image {} does not tell its version, so it was judged as the newest {}.",
                component.image, profile.name
            );
            let finding =
                Finding::new(ids::NO_VERSION, versionless, message).hint(ids::NO_VERSION.fix);
            let workload = &component.workload;
            self.findings.push(
                finding.on(workload.clone()).field(workload.clone(), component.path.key("image")),
            );
        }
        let uncovered = component.settings.uncovered(&profile.settings);
        if !uncovered.is_empty() {
            let message = format!(
                "This {} may need more than was checked: {}.",
                profile.name,
                uncovered.join("; ")
            );
            let finding = Finding::new(ids::COMPONENT_UNKNOWN, Severity::Unknown, message);
            let hint = "--from-log checks what its log shows refused.";
            self.findings.push(finding.on(component.workload.clone()).hint(hint));
        }
        self.add(profile.needs(&install, |_| true), |purpose| {
            NeedSource::Profile(purpose, Some(Arc::clone(component)))
        })
    }

    fn add_manifest(&mut self, manifest: &Manifest) {
        let options = self.resolved.options;
        let subject = self.query.subject.clone();
        let ManifestNeeds { profile, left_out, undefined, only_others, only_as_anyone } =
            manifest.needs_of(&subject, &options.selection.steps);
        let first = self.query.needs.len();
        self.add(profile.needs(&self.install(None), |_| true), NeedSource::Role);
        if !only_others.is_empty() {
            let others = || only_others.iter().map(|other| other.object());
            let lead = format!(
                "{} binds its roles to {}, and none to this subject.",
                profile.name,
                words::list(others())
            );
            let (finding, withheld) =
                logged_needs::of_other_identities(lead, others(), &subject, &options.policy);
            self.findings.push(finding);
            for need in &mut self.query.needs[first..] {
                need.withheld = withheld;
            }
        }
        if !undefined.is_empty() {
            let why = "the manifest binds them to the subject and does not hold them";
            let finding = roles_not_checked(&undefined, Severity::Unknown, why);
            self.findings.push(finding.hint("Add them to the manifest."));
        }
        if options.selection.steps.is_empty() && !left_out.is_empty() {
            let finding = if only_as_anyone {
                let why = "the manifest gives the subject only what it gives everyone";
                roles_not_checked(&left_out, Severity::Unknown, why)
            } else {
                let why = "the manifest does not bind them to the subject";
                roles_not_checked(&left_out, Severity::Info, why)
            };
            self.findings.push(finding.hint("--step ROLE checks a role by name."));
        }
    }

    /// Adds the requests of an audit log, but for what every user may do, such as discovery.
    fn add_audited(&mut self, audited: &AuditedRequests) {
        let anyone = Subject { user: String::new(), ..Subject::user(&self.query.subject.user) };
        let defaults = Evaluator::offline();
        let any_name = self.resolved.options.selection.any_name;
        for permission in audited.permissions() {
            if defaults.allows(&anyone, &permission) {
                continue;
            }
            let permission = if any_name { permission.with_name(None) } else { permission };
            self.query.needs.push(Requirement::new(permission, NeedSource::AuditLog));
        }
    }
}

fn roles_not_checked(roles: &[RoleId], severity: Severity, why: &str) -> Finding {
    let message = format!("Not checked, as {why}: {}.", words::list(roles));
    Finding::new(ids::LEFT_OUT, severity, message).related(roles.iter().map(RoleId::object))
}

/// The finding that the search for components was incomplete, or found none.
fn unlisted_workloads(resolved: &ResolvedOptions<'_>) -> Option<Finding> {
    if resolved.is_discovery() && !resolved.gaps.is_empty() {
        let message = format!("Components may have gone unseen: {}.", words::list(&resolved.gaps));
        let mut finding = Finding::new(ids::COMPONENT_UNKNOWN, Severity::Unknown, message);
        if resolved.options.namespaces.one().is_none() {
            finding = finding.hint("-n looks in one namespace.");
        }
        return Some(finding);
    }
    if !resolved.components.is_empty() {
        return None;
    }
    if !resolved.is_discovery() {
        let gap = resolved.gaps.first()?;
        let message = format!("The version and flags of the account's pods were not read: {gap}.");
        return Some(Finding::new(ids::NOT_CHECKED, Severity::Info, message));
    }
    let (severity, message) = if !resolved.searched {
        (Severity::Unknown, "There is no workload to look at.")
    } else if resolved.options.subject.is_some() {
        (
            Severity::Unknown,
            "No workload of this service account runs an image that a profile names.",
        )
    } else {
        (Severity::Info, "No workload runs an image that a profile names.")
    };
    Some(Finding::new(ids::NO_COMPONENT, severity, message).hint(ids::NO_COMPONENT.fix))
}

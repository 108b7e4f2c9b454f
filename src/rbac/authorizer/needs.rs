//! Who is asked about, and what each of them needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::logged_needs;
use super::query::{AccessQuery, NeedSource, Requirement};
use crate::authz::{
    Evaluator, Install, Manifest, ManifestNeeds, Need, Profile, Purpose, RoleId, Subject,
};
use crate::rbac::ids;
use crate::rbac::snapshot::components::Component;
use crate::rbac::snapshot::log::AuditedRequests;
use crate::rbac::snapshot::resolve::{NeedsInput, ResolvedOptions, SubjectChoice};
use crate::report::{Command, Finding, Severity};
use crate::words;

pub fn queries(resolved: &ResolvedOptions<'_>, findings: &mut Vec<Finding>) -> Vec<AccessQuery> {
    let mut queries = match &resolved.subject_choice {
        SubjectChoice::Logged => logged_needs::of_each_user(resolved, findings),
        SubjectChoice::Named(subject) | SubjectChoice::Caller(subject) => {
            vec![logged_needs::of_subject(resolved, subject, findings)]
        }
        SubjectChoice::Discovered => {
            let accounts: BTreeSet<&Subject> =
                resolved.components.iter().map(|(_, it)| &it.account).collect();
            let groups = || resolved.options.groups.iter().cloned();
            accounts
                .into_iter()
                .map(|it| AccessQuery::new(it.clone().with_groups(groups())))
                .collect()
        }
    };
    for query in &mut queries {
        let mut builder = Builder { resolved, query, findings };
        for input in &resolved.inputs {
            match input {
                NeedsInput::Profile(profile) => builder.add_profile(profile),
                NeedsInput::Manifest(manifest) => builder.add_manifest(manifest),
            }
        }
        if resolved.inputs.is_empty() {
            builder.add_discovered();
        }
        resolved.options.least.iter().for_each(|audited| builder.add_usage(audited));
    }
    findings.extend(unlisted_workloads(resolved));
    queries
}

/// Adds to one subject's query.
struct Builder<'a> {
    resolved: &'a ResolvedOptions<'a>,
    query: &'a mut AccessQuery,
    findings: &'a mut Vec<Finding>,
}

impl<'a> Builder<'a> {
    fn install(&self, component: Option<&Component>) -> Install {
        let selection = &self.resolved.options.selection;
        let home = self.query.subject.as_service_account().map(|(namespace, _)| namespace.into());
        Install {
            targets: self.resolved.namespaces.clone(),
            own: selection.own_namespace.clone().or(home),
            watched: selection.watched.clone(),
            version: selection.version.or(component.and_then(|it| it.version)),
            settings: component.map(|it| it.settings.clone()),
            discovered: self.resolved.inputs.is_empty(),
        }
    }

    /// How many of the needs count.
    fn add(&mut self, needs: Vec<Need>, source: impl Fn(Arc<Purpose>) -> NeedSource) -> usize {
        let before = self.query.needs.len();
        for Need { permission, purpose } in needs {
            if self.resolved.options.selection.picks(&purpose) {
                self.query.needs.push(Requirement::new(permission, source(purpose)));
            } else if !purpose.separate {
                self.query.tolerated.push(permission);
            }
        }
        self.query.needs.len() - before
    }

    fn own_components(&self) -> Vec<&'a (&'a Profile, Arc<Component>)> {
        self.resolved
            .components
            .iter()
            .filter(|(_, it)| it.account.user == self.query.subject.user)
            .collect()
    }

    /// As each of the subject's pods is set up, or with none as the profile is written.
    fn add_profile(&mut self, profile: &Profile) {
        let mut running = self.own_components();
        running.retain(|(_, it)| it.profile == profile.name && !it.has_own_connection);
        if running.is_empty() {
            self.add(profile.needs(&self.install(None), |_| true), |it| {
                NeedSource::Profile(it, None)
            });
        }
        for (_, component) in running {
            self.add_component(profile, component, Severity::Info);
        }
    }

    fn add_discovered(&mut self) {
        for (profile, component) in self.own_components() {
            let too_old = self
                .install(Some(component))
                .version
                .zip(profile.since)
                .filter(|(own, since)| own < since);
            let why = match too_old {
                _ if component.has_own_connection => {
                    "it has a kubeconfig or a server of its own, so it may not act as its service account"
                        .into()
                }
                Some((own, since)) => format!("it runs {own}, and the profile begins at {since}"),
                None if self.add_component(profile, component, Severity::Unknown) > 0 => continue,
                None if !component.settings.uncovered(&profile.settings).is_empty() => continue,
                None => "none of its flags turns a need on. It may be set up in a file".into(),
            };
            let message = format!("This {} was not checked: {why}.", profile.name);
            let by_name =
                Command::safeops(["can-i-profile", &profile.name, "--subject"]).placeholder("USER");
            let finding = Finding::new(ids::COMPONENT_UNKNOWN, Severity::Unknown, message);
            let hint = "Check the identity that it uses, in the cluster that it acts on.";
            let finding = if component.has_own_connection {
                finding.hint(hint).command(by_name)
            } else {
                finding
            };
            self.findings.push(finding.on(component.workload.clone()));
        }
    }

    /// `versionless` is the severity of not knowing its version.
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
        self.add(profile.needs(&install, |_| true), |it| {
            NeedSource::Profile(it, Some(Arc::clone(component)))
        })
    }

    fn add_manifest(&mut self, manifest: &Manifest) {
        let (options, subject) = (self.resolved.options, self.query.subject.clone());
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
            self.query.needs[first..].iter_mut().for_each(|need| need.withheld = withheld);
        }
        let mut left = |severity, why: &str, roles: &[RoleId], hint: &str| {
            let finding = Finding::new(
                ids::LEFT_OUT,
                severity,
                format!("Not checked, as {why}: {}.", words::list(roles)),
            );
            self.findings.extend(
                (!roles.is_empty())
                    .then(|| finding.related(roles.iter().map(RoleId::object)).hint(hint)),
            );
        };
        left(
            Severity::Unknown,
            "the manifest binds them to the subject and does not hold them",
            &undefined,
            "Add them to the manifest.",
        );
        if options.selection.steps.is_empty() {
            let (severity, why) = match only_as_anyone {
                true => (
                    Severity::Unknown,
                    "the manifest gives the subject only what it gives everyone",
                ),
                false => (Severity::Info, "the manifest does not bind them to the subject"),
            };
            left(severity, why, &left_out, "--step ROLE checks a role by name.");
        }
    }

    /// What every user may do, such as discovery, takes no role.
    fn add_usage(&mut self, audited: &AuditedRequests) {
        let anyone = Subject { user: String::new(), ..Subject::user(&self.query.subject.user) };
        let defaults = Evaluator::offline();
        let any_name = self.resolved.options.selection.any_name;
        let own = audited.permissions().filter(|permission| !defaults.allows(&anyone, permission));
        let own =
            own.map(|permission| if any_name { permission.with_name(None) } else { permission });
        self.query
            .needs
            .extend(own.map(|permission| Requirement::new(permission, NeedSource::AuditLog)));
    }
}

fn unlisted_workloads(resolved: &ResolvedOptions<'_>) -> Option<Finding> {
    let gaps = words::list(&resolved.gaps);
    match (resolved.is_discovery(), resolved.components.is_empty()) {
        (true, _) if !gaps.is_empty() => {
            let message = format!("Components may have gone unseen: {gaps}.");
            let mut finding = Finding::new(ids::COMPONENT_UNKNOWN, Severity::Unknown, message);
            finding.hint = resolved
                .options
                .namespaces
                .one()
                .is_none()
                .then(|| "-n looks in one namespace.".into());
            Some(finding)
        }
        (true, true) => {
            let (severity, message) = match resolved.searched {
                true if resolved.options.subject.is_some() => (
                    Severity::Unknown,
                    "No workload of this service account runs an image that a profile names.",
                ),
                true => (Severity::Info, "No workload runs an image that a profile names."),
                false => (Severity::Unknown, "There is no workload to look at."),
            };
            Some(Finding::new(ids::NO_COMPONENT, severity, message).hint(ids::NO_COMPONENT.fix))
        }
        (false, true) => resolved.gaps.first().map(|gap| {
            let message =
                format!("The version and flags of the account's pods were not read: {gap}.");
            Finding::new(ids::NOT_CHECKED, Severity::Info, message)
        }),
        (_, false) => None,
    }
}

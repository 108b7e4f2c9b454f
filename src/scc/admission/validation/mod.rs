//! One pod against one SCC: what the SCC refuses, and what it fills in.
//!
//! The server fills first and checks after. What it fills always passes, so only written values
//! are checked here, and each refusal names the place where the value is written.

mod fields;

use crate::psa::{Field, FieldError, FieldErrors, Pod, Profile, Scope, SeLinux};
use crate::scc::id_range::{FIRST_ALLOCATED_ID, IdRange, LAST_MAPPED_ID};
use crate::scc::openshift_version::OpenShiftVersion;
use crate::scc::snapshot::{GroupRule, LabelRule, NamespaceRanges, Scc, UserRule};

/// An SCC as it applies in one namespace, on one version of OpenShift.
#[derive(Clone, Copy)]
pub(crate) struct Validator<'a> {
    pub scc: &'a Scc,
    pub ranges: &'a NamespaceRanges,
    pub version: OpenShiftVersion,
}

/// An ID that a pod's user namespace does not map.
#[derive(Clone, Copy, Debug)]
pub(crate) enum UnmappedId {
    User(i64),
    Group(i64),
}

impl Validator<'_> {
    /// The fields of the pod that the SCC refuses.
    pub(crate) fn refusals(self, pod: &Pod) -> Vec<FieldError> {
        let mut errors = FieldErrors::default();
        self.check_users(pod, &mut errors);
        self.check_fs_group(pod, &mut errors);
        self.check_supplemental_groups(pod, &mut errors);
        self.check_se_linux(pod, &mut errors);
        self.check_host_access(pod, &mut errors);
        self.check_privileges(pod, &mut errors);
        self.check_seccomp(pod, &mut errors);
        self.check_volumes(pod, &mut errors);
        self.check_sysctls(pod, &mut errors);
        errors.into_vec()
    }

    /// The pod as this SCC leaves it, in the fields that Pod Security then reads.
    pub(crate) fn fill_defaults(self, pod: &Pod) -> Pod {
        let mut filled = pod.clone();
        let context = &mut filled.spec.security_context;
        if context.seccomp_profile.is_none() {
            let annotated = pod.seccomp_annotation(Scope::Pod).map(|(_, profile)| profile);
            let default = self.scc.seccomp_profiles.iter().find(|profile| *profile != "*");
            context.seccomp_profile = annotated.or(default).and_then(|name| Profile::parse(name));
        }
        if context.se_linux_options.is_none() {
            context.se_linux_options = self.required_label().map(Box::new);
        }
        for (scope, _) in pod.containers() {
            self.fill_container(pod, scope, &mut filled);
        }
        filled
    }

    /// Fills in one container of `filled`, which is a copy of `pod`.
    fn fill_container(self, pod: &Pod, scope: Scope, filled: &mut Pod) {
        let scc = self.scc;
        let context = filled.context_mut(scope);

        context.run_as_user = pod.run_as_user(scope).map(|uid| uid.value).or(self.default_uid());
        let is_non_root = match context.run_as_user {
            Some(uid) => uid > 0,
            None => scc.run_as_user == UserRule::NonRoot,
        };
        if is_non_root && pod.run_as_non_root(scope).is_none() {
            context.run_as_non_root = Some(true);
        }
        if let Some((_, profile)) = pod.seccomp_annotation(scope) {
            context.seccomp_profile = Profile::parse(profile);
        }
        if context.allow_privilege_escalation.is_none() && !context.always_escalates() {
            context.allow_privilege_escalation = scc.default_escalation;
        }
        if context.allow_privilege_escalation.is_none() && !scc.allows_escalation {
            context.allow_privilege_escalation = Some(false);
        }

        let capabilities = &mut context.capabilities;
        for name in &scc.added_capabilities {
            if !capabilities.drop.contains(name) {
                capabilities.add.push(name.clone());
            }
        }
        capabilities.drop.extend(scc.dropped_capabilities.iter().cloned());
    }

    /// Whether a refused field was judged by assumed ranges, and the real ones might accept it.
    pub(crate) fn real_ranges_might_accept(self, pod: &Pod, field: &Field) -> bool {
        let Field::Context(scope, key) = field else { return false };
        let scc = self.scc;
        let context = pod.context(*scope);
        let might_be_allotted = |id: i64| self.ranges.ids_are_assumed && id >= FIRST_ALLOCATED_ID;
        match *key {
            "runAsUser" => {
                scc.run_as_user == UserRule::OfNamespace
                    && context.run_as_user.is_some_and(might_be_allotted)
            }
            "fsGroup" => {
                scc.fs_group == GroupRule::OfNamespace
                    && context.fs_group.is_some_and(might_be_allotted)
            }
            "supplementalGroups" => {
                scc.supplemental_groups == GroupRule::OfNamespace
                    && context.supplemental_groups.iter().copied().all(might_be_allotted)
            }
            "seLinuxOptions.level" => {
                let label = context.se_linux_options.as_ref();
                let has_categories = label.is_some_and(|label| label.level.contains(':'));
                self.requires_assumed_level() && has_categories
            }
            _ => false,
        }
    }

    /// An ID that the pod has or is given, and that its user namespace does not map.
    pub(crate) fn unmapped_id(self, pod: &Pod) -> Option<UnmappedId> {
        if !pod.has_user_namespace() || !self.version.has_user_namespaces() {
            return None;
        }
        let mut uids = pod.uids().filter_map(|uid| uid.or(self.default_uid()));
        if let Some(uid) = uids.find(|uid| *uid > LAST_MAPPED_ID) {
            return Some(UnmappedId::User(uid));
        }
        let context = &pod.spec.security_context;
        let mut groups = Vec::new();
        groups.extend(context.fs_group.or(self.default_group(&self.scc.fs_group)));
        groups.extend_from_slice(&context.supplemental_groups);
        if context.supplemental_groups.is_empty() {
            groups.extend(self.default_group(&self.scc.supplemental_groups));
        }
        groups.into_iter().find(|group| *group > LAST_MAPPED_ID).map(UnmappedId::Group)
    }

    pub(crate) fn accepts_supplemental_group(self, id: i64) -> bool {
        let allowed = self.scc.supplemental_groups.ranges(&self.ranges.groups);
        allowed.is_none_or(|ranges| ranges.iter().any(|range| range.contains(id)))
    }

    /// Whether the SCC gives a UID to a container that asks for none.
    pub(crate) fn assigns_uid(self) -> bool {
        self.uid_range().is_some()
    }

    /// The range that UIDs must be in, if there is one.
    fn uid_range(self) -> Option<IdRange> {
        match self.scc.run_as_user {
            UserRule::Exactly(uid) => Some(IdRange::new(uid, uid)),
            UserRule::OfNamespace => Some(self.ranges.uids),
            UserRule::Range(range) => Some(range),
            UserRule::NonRoot | UserRule::Any => None,
        }
    }

    fn default_uid(self) -> Option<i64> {
        self.uid_range().map(|range| range.min)
    }

    /// The group ID that a rule fills in: the first that it allows.
    fn default_group(self, rule: &GroupRule) -> Option<i64> {
        rule.ranges(&self.ranges.groups)?.first().map(|range| range.min)
    }

    /// The SELinux label that the SCC requires, if it requires one.
    fn required_label(self) -> Option<SeLinux> {
        let LabelRule::Exactly(mut label) = self.scc.se_linux.clone() else { return None };
        if label.level.is_empty() {
            label.level = self.ranges.level.clone();
        }
        Some(label)
    }

    /// Whether the SCC requires the namespace's SELinux level, and that level was made up.
    fn requires_assumed_level(self) -> bool {
        self.ranges.level_is_assumed
            && matches!(&self.scc.se_linux, LabelRule::Exactly(label) if label.level.is_empty())
    }
}

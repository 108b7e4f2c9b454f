//! One pod against one SCC: what it refuses, and what it fills in.
//!
//! The server fills first and checks after. What it fills always passes, so only written values
//! are checked here, and each refusal names the place where the value is written.

pub mod fields;

use crate::psa::field::{Field, FieldError, FieldErrors, Scope};
use crate::psa::pod::{Pod, Profile, SeLinux};
use crate::scc::id_range::{FIRST_ALLOCATED_ID, IdRange, LAST_MAPPED_ID};
use crate::scc::openshift_version::OpenShiftVersion;
use crate::scc::snapshot::constraint::{GroupRule, LabelRule, Scc, UserRule};
use crate::scc::snapshot::namespace::NamespaceRanges;

/// An SCC as it applies in one namespace of one release.
#[derive(Clone, Copy)]
pub struct Validation<'a> {
    pub scc: &'a Scc,
    pub ranges: &'a NamespaceRanges,
    pub release: OpenShiftVersion,
}

#[derive(Clone, Copy, Debug)]
pub enum UnmappedId {
    User(i64),
    Group(i64),
}

impl Validation<'_> {
    pub fn refusals(self, pod: &Pod) -> Vec<FieldError> {
        let mut found = FieldErrors::default();
        self.check_users(pod, &mut found);
        self.check_groups(pod, &mut found);
        self.check_labels(pod, &mut found);
        self.check_host(pod, &mut found);
        self.check_privileges(pod, &mut found);
        self.check_seccomp(pod, &mut found);
        self.check_volumes(pod, &mut found);
        self.check_sysctls(pod, &mut found);
        found.0
    }

    /// The pod as admission leaves it, in the fields that Pod Security then reads.
    pub fn fill(self, pod: &Pod) -> Pod {
        let (scc, mut filled) = (self.scc, pod.clone());
        let default_profile = scc.seccomp_profiles.iter().find(|profile| *profile != "*");
        let profile =
            pod.seccomp_annotation(Scope::Pod).map(|(_, value)| value).or(default_profile);
        let shared = &mut filled.spec.security_context;
        shared.seccomp_profile =
            (shared.seccomp_profile.take()).or_else(|| Profile::parse(profile?));
        shared.se_linux_options =
            (shared.se_linux_options.take()).or_else(|| self.label().map(Box::new));

        for (scope, _) in pod.containers() {
            let own = filled.context_mut(scope);
            let uid = pod.effective(scope, |it| it.run_as_user).map(|(_, uid)| uid);
            let uid = uid.or(self.uids().map(|range| range.min));
            own.run_as_user = uid;
            let non_root = uid.map_or(scc.user == UserRule::NonRoot, |uid| uid > 0);
            if non_root && pod.effective(scope, |it| it.run_as_non_root).is_none() {
                own.run_as_non_root = Some(true);
            }
            if let Some((_, profile)) = pod.seccomp_annotation(scope) {
                own.seccomp_profile = Profile::parse(profile);
            }
            let default = scc.default_escalation.filter(|_| !own.always_escalates());
            own.allow_privilege_escalation =
                (own.allow_privilege_escalation.or(default)).or((!scc.escalation).then_some(false));
            let capabilities = &mut own.capabilities;
            let added = scc.added_capabilities.iter().filter(|it| !capabilities.drop.contains(it));
            capabilities.add.extend(added.cloned());
            capabilities.drop.extend(scc.dropped_capabilities.iter().cloned());
        }
        filled
    }

    /// Whether the refusal rests on assumed ranges, and the real ones might accept the value.
    pub fn might_accept(self, pod: &Pod, field: &Field) -> bool {
        let Field::Context(scope, key) = field else {
            return false;
        };
        let (scc, context, assumed) = (self.scc, pod.context(*scope), self.ranges.assumed);
        let allocatable = |id: i64| assumed.ids && id >= FIRST_ALLOCATED_ID;
        match *key {
            "runAsUser" => {
                scc.user == UserRule::OfNamespace && context.run_as_user.is_some_and(allocatable)
            }
            "fsGroup" => {
                scc.fs_group == GroupRule::OfNamespace && context.fs_group.is_some_and(allocatable)
            }
            "supplementalGroups" => {
                scc.supplemental_groups == GroupRule::OfNamespace
                    && context.supplemental_groups.iter().copied().all(allocatable)
            }
            "seLinuxOptions.level" => {
                let written = context.se_linux_options.as_ref();
                self.level_is_assumed() && written.is_some_and(|label| label.level.contains(':'))
            }
            _ => false,
        }
    }

    /// An ID that the pod has or is given, and that its user namespace does not map.
    pub fn unmapped_id(self, pod: &Pod) -> Option<UnmappedId> {
        if !(pod.has_own_users() && self.release.has_user_namespaces()) {
            return None;
        }
        let (scc, context) = (self.scc, &pod.spec.security_context);
        let first = |rule| ranges(rule, &self.ranges.groups)?.first().map(|range| range.min);
        let uids =
            pod.uids().filter_map(|uid| uid.map(|(_, uid)| uid).or(self.uids().map(|it| it.min)));
        let filled =
            first(&scc.supplemental_groups).filter(|_| context.supplemental_groups.is_empty());
        let groups = context.supplemental_groups.iter().copied().chain(filled);
        let groups = context.fs_group.or(first(&scc.fs_group)).into_iter().chain(groups);
        let mut ids = uids.map(UnmappedId::User).chain(groups.map(UnmappedId::Group));
        ids.find(|(UnmappedId::User(id) | UnmappedId::Group(id))| *id > LAST_MAPPED_ID)
    }

    pub fn accepts_supplemental_group(self, id: i64) -> bool {
        let allowed = ranges(&self.scc.supplemental_groups, &self.ranges.groups);
        allowed.is_none_or(|allowed| allowed.iter().any(|range| range.contains(id)))
    }

    /// The range that UIDs must be in, if there is one.
    pub fn uids(self) -> Option<IdRange> {
        match self.scc.user {
            UserRule::Exactly(uid) => Some(IdRange::new(uid, uid)),
            UserRule::OfNamespace => Some(self.ranges.uids),
            UserRule::Range(range) => Some(range),
            UserRule::NonRoot | UserRule::Any => None,
        }
    }

    /// The SELinux label that is required, if one is.
    pub fn label(self) -> Option<SeLinux> {
        let LabelRule::Exactly(mut label) = self.scc.label.clone() else {
            return None;
        };
        if label.level.is_empty() {
            label.level = self.ranges.level.clone();
        }
        Some(label)
    }

    fn level_is_assumed(self) -> bool {
        self.ranges.assumed.level
            && matches!(&self.scc.label, LabelRule::Exactly(label) if label.level.is_empty())
    }
}

fn ranges<'a>(rule: &'a GroupRule, allocated: &'a [IdRange]) -> Option<&'a [IdRange]> {
    match rule {
        GroupRule::OfNamespace => Some(allocated),
        GroupRule::Ranges(ranges) => Some(ranges),
        GroupRule::Any => None,
    }
}

//! Findings on the Pod Security level that a namespace enforces, judged on the pod as its SCC
//! leaves it.

use std::collections::BTreeMap;

use super::context::{CheckContext, describe_fields, point_at_fields, workload_finding};
use crate::k8s::{FieldPath, Kind, Meta, ObjectRef, Str};
use crate::psa::standards::{ENFORCE, Level, LevelVersion, Version};
use crate::psa::{FieldError, Pod};
use crate::report::{Change, Finding, Fix, RiskyFix, Severity};
use crate::scc::admission::{Admission, Assessment, all_admit};
use crate::scc::fixes::{EditedPod, WorkloadFix, harden};
use crate::scc::ids;
use crate::scc::options::Preference;

/// The findings on Pod Security so far. They are held back until every workload is checked, since a
/// namespace has one label, whose new level must suit all of them.
#[derive(Default)]
pub(crate) struct PodSecurityCheck<'a> {
    /// Each finding, with the namespace whose level its fix has to lower, if it has to.
    findings: Vec<(Finding, Option<&'a Meta>)>,
    /// The strictest level that all workloads of a namespace meet, where that is below its label.
    needed_levels: BTreeMap<Str, Level>,
}

/// How a pod falls short of the level that its namespace enforces.
struct Shortfall {
    enforced: Level,
    /// The strictest level that the pod meets.
    met: Level,
    violations: Vec<FieldError>,
}

impl<'a> PodSecurityCheck<'a> {
    /// Checks one workload, and returns whether its pods pass. Pods that their SCCs refuse are
    /// judged with `scc_fix` applied.
    pub(crate) fn check(
        &mut self,
        context: &CheckContext<'_>,
        assessment: &Assessment<'a>,
        scc_fix: Option<&WorkloadFix<'_>>,
    ) -> bool {
        let namespace = &assessment.namespace.metadata;
        if !namespace.labels.contains(ENFORCE) {
            return true;
        }
        let mut edited = EditedPod::unedited(assessment.workload);
        let mut admissions = assessment.admissions.clone();
        if let Some(fix) = scc_fix {
            edited = fix.edited.clone();
            admissions =
                admissions.iter().map(|admission| fix.admission_after(admission)).collect();
        }
        let shortfall_of = |pod: &Pod| worst_shortfall(context, namespace, &admissions, pod);
        let Some(shortfall) = shortfall_of(&edited.pod) else { return true };
        let finding = shortfall_finding(assessment, &shortfall, scc_fix.is_some());
        let Shortfall { enforced, met, violations } = shortfall;

        if let Some(hardened) = harden(&edited, violations)
            && shortfall_of(&hardened.pod).is_none()
            && all_admit(&admissions, &hardened.pod)
        {
            let hint = hardened.hint(&format!("With this change they meet {enforced}."));
            self.findings.push((finding.hint(hint).fix(hardened.to_fix()), None));
        } else if context.preference == Some(Preference::Workload) {
            let hint = format!(
                "Remove what it can do without, or run it in a namespace that enforces {met}."
            );
            self.findings.push((finding.hint(hint), None));
        } else {
            let needed = self.needed_levels.entry(namespace.name.clone()).or_insert(met);
            *needed = met.min(*needed);
            let hint = format!(
                "They need level {met}. Run them in a namespace of their own that enforces it."
            );
            self.findings.push((finding.hint(hint), Some(namespace)));
        }
        false
    }

    /// The findings. Those that hardening cannot fix offer a lower label, behind `--allow`.
    pub(crate) fn into_findings(self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (mut finding, namespace) in self.findings {
            if let Some(namespace) = namespace {
                let level = self.needed_levels[&namespace.name];
                finding = finding.risky_fix(lower_level(namespace, level));
            }
            findings.push(finding);
        }
        findings
    }
}

fn shortfall_finding(
    assessment: &Assessment<'_>,
    shortfall: &Shortfall,
    follows_scc_fix: bool,
) -> Finding {
    let workload = assessment.workload;
    let namespace = &assessment.namespace.metadata.name;
    let condition = if follows_scc_fix { "Once an SCC admits its pods, " } else { "" };
    let message = format!(
        "{condition}Pod Security level {}, which namespace {namespace} enforces, refuses:{}",
        shortfall.enforced,
        describe_fields(workload, &shortfall.violations)
    );
    let finding = workload_finding(workload, ids::POD_SECURITY, Severity::Error, message)
        .related([ObjectRef::of(&Kind::NAMESPACE, "", namespace)]);
    point_at_fields(finding, workload, &shortfall.violations)
}

fn lower_level(namespace: &Meta, level: Level) -> RiskyFix {
    let change = Change::new(&Kind::NAMESPACE, namespace)
        .set(FieldPath::of("metadata.labels").key(ENFORCE), level.to_string());
    RiskyFix {
        id: ids::POD_SECURITY_LOWERED,
        effect: format!(
            "lowers the level to {level} for every pod of namespace {}",
            namespace.name
        ),
        fixes: vec![Fix::Change(change)],
    }
}

/// The shortfall on the version of OpenShift where the pod meets the lowest level. On a cluster
/// without SCCs there are no admissions, and the pod is judged as it is written.
fn worst_shortfall(
    context: &CheckContext<'_>,
    namespace: &Meta,
    admissions: &[Admission<'_>],
    pod: &Pod,
) -> Option<Shortfall> {
    if admissions.is_empty() {
        return find_shortfall(namespace, pod, context.pod_security_version(None));
    }
    let mut shortfalls = Vec::new();
    for admission in admissions {
        if admission.platform.version.enforces_pod_security()
            && let Some(admitted) = admission.admitted_pod(pod)
        {
            let version = context.pod_security_version(Some(admission));
            shortfalls.extend(find_shortfall(namespace, &admitted, version));
        }
    }
    shortfalls.into_iter().min_by_key(|shortfall| shortfall.met)
}

fn find_shortfall(namespace: &Meta, pod: &Pod, server: Version) -> Option<Shortfall> {
    let enforced = LevelVersion::enforced(&namespace.labels, server);
    let violations = enforced.violations(pod);
    if violations.is_empty() {
        return None;
    }
    let met = Level::met_by(pod, enforced.version);
    Some(Shortfall { enforced: enforced.level, met, violations })
}

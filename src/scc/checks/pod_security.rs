//! The Pod Security level that a namespace enforces, judged on the pod as its SCC leaves it.

use std::collections::BTreeMap;

use crate::k8s::{FieldPath, Kind, Meta, ObjectRef, Str};
use crate::psa::field::{Field, FieldError};
use crate::psa::pod::Pod;
use crate::psa::standards::{ENFORCE, Level, LevelVersion};
use crate::report::{Change, Finding, Fix, RiskyFix, Severity};
use crate::scc::admission::{AdmissionContext, all_admit};
use crate::scc::checks::context::{Assessment, CheckContext};
use crate::scc::fixes::edited_pod::{Caveat, EditedPod, PodEdit};
use crate::scc::fixes::least_fix::WorkloadFix;
use crate::scc::ids;
use crate::scc::options::Preference;

/// A namespace has one label, so its new level is known only when all its workloads are.
#[derive(Default)]
pub struct PsaResults<'a> {
    findings: Vec<(Finding, Option<&'a Meta>)>,
    lowered: BTreeMap<Str, Level>,
}

/// A pod that an enforced standard refuses.
struct Violation {
    enforced: LevelVersion,
    violations: Vec<FieldError>,
    met: Level,
}

impl<'a> PsaResults<'a> {
    /// Whether the pod gets past. One that its SCCs refuse is judged with `workload_fix` applied.
    pub fn judge(
        &mut self,
        context: &CheckContext<'_>,
        assessment: &Assessment<'a>,
        workload_fix: Option<&WorkloadFix<'_>>,
    ) -> bool {
        let namespace = &assessment.project.metadata;
        if !namespace.labels.contains(ENFORCE) {
            return true;
        }
        let edited = workload_fix.map_or_else(
            || EditedPod::of(assessment.workload),
            |workload_fix| workload_fix.edited.clone(),
        );
        let admissions: Vec<AdmissionContext<'_>> = assessment
            .admissions
            .iter()
            .map(|admission| {
                workload_fix.map_or_else(|| admission.clone(), |it| it.admission(admission))
            })
            .collect();
        let violations_of = |pod: &Pod| violations_of(context, namespace, &admissions, pod);
        let found = violations_of(&edited.pod);
        let Some(Violation { enforced, violations, met }) =
            found.into_iter().min_by_key(|breach| breach.met)
        else {
            return true;
        };

        let when = if workload_fix.is_some() {
            "Once an SCC admits its pods, Pod Security"
        } else {
            "Pod Security"
        };
        let (level, lines) = (enforced.level, assessment.lines(&violations));
        let message = format!(
            "{when} level {level}, which namespace {} enforces, refuses:{lines}",
            namespace.name
        );
        let finding = assessment.finding(ids::POD_SECURITY, Severity::Error, message);
        let finding = assessment.with_fields(finding, &violations).related([ObjectRef::of(
            &Kind::NAMESPACE,
            "",
            &namespace.name,
        )]);
        let hardened = harden(&edited, violations).filter(|hardened| {
            violations_of(&hardened.pod).is_empty() && all_admit(&admissions, &hardened.pod)
        });
        self.findings.push(match hardened {
            Some(hardened) => {
                let hint =
                    [vec![format!("With this change they meet {level}.")], hardened.advice()]
                        .concat();
                (finding.hint(hint.join(" ")).fix(hardened.fix()), None)
            }
            None if context.preference == Some(Preference::Workload) => (
                finding.hint(format!(
                    "Remove what it can do without, or run it in a namespace that enforces {met}."
                )),
                None,
            ),
            None => {
                let lowered = self.lowered.entry(namespace.name.clone()).or_insert(met);
                *lowered = met.min(*lowered);
                let hint = format!(
                    "They need level {met}. Run them in a namespace of their own that enforces it."
                );
                (finding.hint(hint), Some(namespace))
            }
        });
        false
    }

    pub fn findings(self) -> impl Iterator<Item = Finding> {
        self.findings.into_iter().map(move |(finding, namespace)| {
            let Some(namespace) = namespace else { return finding };
            let Some(level) = self.lowered.get(&namespace.name) else { return finding };
            let label = Change::new(&Kind::NAMESPACE, namespace)
                .set(FieldPath::of("metadata.labels").key(ENFORCE), level.to_string());
            finding.risky_fix(RiskyFix {
                id: ids::POD_SECURITY_LOWERED,
                effect: format!(
                    "lowers the level to {level} for every pod of namespace {}",
                    namespace.name
                ),
                fixes: vec![Fix::Change(label)],
            })
        })
    }
}

fn violations_of(
    context: &CheckContext<'_>,
    namespace: &Meta,
    admissions: &[AdmissionContext<'_>],
    pod: &Pod,
) -> Vec<Violation> {
    let enforcing =
        admissions.iter().filter(|admission| admission.platform.release.enforces_pod_security());
    let filled = enforcing
        .filter_map(|admission| Some((admission.filled(pod)?, context.version(Some(admission)))));
    let unfilled = admissions.is_empty().then(|| (pod.clone(), context.version(None)));
    let judge = |(pod, version): (Pod, _)| {
        let enforced = LevelVersion::enforced(&namespace.labels, version);
        let violations = enforced.violations(&pod);
        (!violations.is_empty()).then(|| Violation {
            enforced,
            violations,
            met: Level::met_by(&pod, enforced.version),
        })
    };
    filled.chain(unfilled).filter_map(judge).collect()
}

/// Fills in what the pod leaves open. None where it asks for something that the level forbids.
fn harden<'a>(edited: &EditedPod<'a>, violations: Vec<FieldError>) -> Option<EditedPod<'a>> {
    let pod = &edited.pod;
    let edit_for = |FieldError { field, .. }| {
        let Field::Context(scope, key) = field else { return None };
        let context = pod.context(scope);
        Some(match key {
            "runAsNonRoot" if context.run_as_non_root.is_none() => PodEdit::new(
                field,
                true,
                pod.uids().any(|uid| uid.is_none()).then_some(Caveat::NonRoot),
            ),
            "seccompProfile" if context.seccomp_profile.is_none() => {
                PodEdit::new(field, serde_json::json!({"type": "RuntimeDefault"}), None)
            }
            "allowPrivilegeEscalation" if !context.always_escalates() => {
                PodEdit::new(field, false, Caveat::NoEscalation)
            }
            "capabilities.drop" => PodEdit::new(field, ["ALL"], Caveat::NoCapabilities),
            _ => return None,
        })
    };
    edited.with(violations.into_iter().map(edit_for).collect::<Option<Vec<_>>>()?)
}

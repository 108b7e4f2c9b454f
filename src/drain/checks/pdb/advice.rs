//! Advice on a PodDisruptionBudget (PDB) that depends on who else has a say in it or in its workload.
//!
//! A surge starts a pod's replacement before the pod is evicted.

use super::FindingOnEvictions;
use crate::drain::checks::CheckContext;
use crate::drain::plan::{PdbOutcome, Surge};
use crate::drain::snapshot::{Pdb, Pod, Snapshot, WorkloadRef};
use crate::drain::{ids, operators};
use crate::k8s::{FieldPath, Kind, ObjectRef};
use crate::report::{Finding, Fix, Severity};

/// Adds to the finding on a PDB that never allows an eviction whether `--surge` gets past it, and
/// whether an added replica would not. Other findings are returned as they are.
pub(super) fn name_ways_past<'a>(
    context: &CheckContext<'_, '_>,
    outcome: &PdbOutcome<'_>,
    on_evictions: FindingOnEvictions<'a>,
) -> FindingOnEvictions<'a> {
    let FindingOnEvictions { mut finding, pods } = on_evictions;
    if finding.id == ids::pdb::NEVER_ALLOWS {
        if outcome.needs_one_more_pod() && pods.iter().all(|pod| can_be_surged(context, pod)) {
            let offer = "--surge starts each replacement first, so the PDB can stay as it is.";
            finding = add_to_hint(finding, offer);
        }
        if let Some(pod) = pods.first() {
            finding = name_hpa(context, outcome, pod, finding);
        }
    }
    FindingOnEvictions { finding, pods }
}

fn can_be_surged(context: &CheckContext<'_, '_>, pod: &Pod) -> bool {
    let workload = context.plan.workload(&WorkloadRef::of(pod, &context.cluster.workloads));
    workload.is_some_and(|workload| workload.surge == Surge::Possible)
}

/// A replica added by hand would get the pod's workload past its PDB. This says so if a
/// HorizontalPodAutoscaler would remove that replica again.
fn name_hpa(
    context: &CheckContext<'_, '_>,
    outcome: &PdbOutcome<'_>,
    pod: &Pod,
    finding: Finding,
) -> Finding {
    let workload = WorkloadRef::of(pod, &context.cluster.workloads);
    let Some(hpa) = context.planner.pdbs.hpa(&workload) else { return finding };
    let min_replicas = hpa.spec.min_replicas.unwrap_or(1);
    if outcome.desired_healthy.is_none_or(|desired| i64::from(min_replicas) > desired) {
        return finding;
    }
    let name = &hpa.metadata.name;
    let advice = format!(
        "HorizontalPodAutoscaler {name} would undo an added replica: its minReplicas is {min_replicas}."
    );
    let object = ObjectRef::of(&Kind::HPA, &pod.namespace, name);
    add_to_hint(finding, &advice).field(object, FieldPath::of("spec.minReplicas"))
}

/// Drops each fix that changes an operator's PDB, and names the operator's own setting instead. The
/// operator would undo the change, and until then the change could cost data.
pub(super) fn leave_to_operator(
    cluster: &Snapshot,
    mut finding: Finding,
    pods: &[&Pod],
) -> Finding {
    let pdb = finding
        .object
        .as_ref()
        .and_then(|object| operators_pdb(cluster, object.namespace.as_deref()?, &object.name));
    // Beside a withheld fix, the other fixes add a replica, which is the operator's business too.
    if pdb.is_some() && finding.risky_fix.take().is_some() {
        finding.fixes.clear();
        finding.hint = None;
    }
    let fixes_before = finding.fixes.len();
    finding.fixes.retain(|fix| match fix {
        Fix::Change(change) => operators_pdb(cluster, &change.namespace, &change.name).is_none(),
        Fix::Create(_) => true,
    });
    if finding.fixes.len() < fixes_before {
        finding.hint = None;
        finding.commands.clear();
    }
    let Some(pdb) = pdb else { return finding };
    if !matches!(finding.severity, Severity::Error | Severity::Warning) {
        return finding;
    }
    let advice = who_would_undo(pdb, pods);
    // The hint may lead up to a command, so the advice goes before it.
    finding.hint = Some(match finding.hint {
        Some(hint) => format!("{advice}\n{hint}"),
        None => advice,
    });
    finding
}

/// The PDB of this name, if an operator manages it.
fn operators_pdb<'a>(cluster: &'a Snapshot, namespace: &str, name: &str) -> Option<&'a Pdb> {
    cluster.pdbs.get(namespace, name).ok().flatten().filter(|pdb| operators::manages(pdb))
}

fn who_would_undo(pdb: &Pdb, pods: &[&Pod]) -> String {
    if let Some(operator) = pods.first().and_then(|pod| operators::of_pdb(pdb, pod)) {
        format!(
            "A change to this PDB would be undone by {}. See {}.",
            operator.name, operator.setting
        )
    } else if let Some(owner) = pdb.metadata.owner_references.first() {
        format!(
            "{} {} owns this PDB and would undo a change to it, so change that.",
            owner.kind, owner.name
        )
    } else {
        "An operator made this PDB and would undo a change to it.".into()
    }
}

fn add_to_hint(mut finding: Finding, advice: &str) -> Finding {
    finding.hint = Some(match finding.hint {
        Some(hint) => format!("{hint}\n{advice}"),
        None => advice.into(),
    });
    finding
}

//! Advice that depends on who else has a say in a PDB or its workload.

use crate::drain::checks::CheckContext;
use crate::drain::operators;
use crate::drain::plan::PdbOutcome;
use crate::drain::snapshot::{Pod, WorkloadRef};
use crate::k8s::{FieldPath, Kind, ObjectRef};
use crate::report::{Finding, Fix, Severity};

/// A replica added by hand would get a workload past its PDB, if its autoscaler did not remove it.
pub fn name_hpa(
    context: &CheckContext<'_, '_>,
    outcome: &PdbOutcome<'_>,
    pod: &Pod,
    finding: Finding,
) -> Finding {
    let hpa = context.planner.pdbs.hpa(&WorkloadRef::of(pod, &context.cluster.workloads));
    let Some((hpa, desired)) = hpa.zip(outcome.desired_healthy) else { return finding };
    let (name, least) = (&hpa.metadata.name, hpa.spec.min_replicas.unwrap_or(1));
    if i64::from(least) > desired {
        return finding;
    }
    let object = ObjectRef::of(&Kind::HPA, &pod.namespace, name);
    let advice = format!(
        "HorizontalPodAutoscaler {name} would undo an added replica: its minReplicas is {least}."
    );
    advise(finding, &advice).field(object, FieldPath::of("spec.minReplicas"))
}

/// A change to an operator's PDB is undone, and until then it may cost data.
pub fn leave_to_operator(
    context: &CheckContext<'_, '_>,
    mut finding: Finding,
    pods: &[&Pod],
) -> Finding {
    let pdbs = &context.cluster.pdbs;
    let managed = |namespace: &str, name: &str| {
        pdbs.get(namespace, name).ok()?.filter(|it| operators::manages(it))
    };
    let object = finding.object.clone();
    let pdb = object.as_ref().and_then(|it| managed(it.namespace.as_deref()?, &it.name));
    if pdb.is_some() && finding.risky_fix.take().is_some() {
        finding.fixes.clear();
        finding.hint = None;
    }
    let fixes = std::mem::take(&mut finding.fixes);
    let is_undone =
        |fix: &&Fix| matches!(fix, Fix::Change(it) if managed(&it.namespace, &it.name).is_some());
    finding.fixes = fixes.iter().filter(|fix| !is_undone(fix)).cloned().collect();
    if finding.fixes.len() < fixes.len() {
        (finding.hint, finding.commands) = (None, Vec::new());
    }
    let Some(pdb) = pdb.filter(|_| finding.severity <= Severity::Warning) else { return finding };
    let operator = pods.first().and_then(|pod| operators::of_pdb(pdb, pod));
    let advice = match (operator, pdb.metadata.owner_references.first()) {
        (Some(it), _) => {
            format!("A change to this PDB would be undone by {}. See {}.", it.name, it.setting)
        }
        (None, Some(it)) => format!(
            "{} {} owns this PDB and would undo a change to it, so change that.",
            it.kind, it.name
        ),
        (None, None) => "An operator made this PDB and would undo a change to it.".into(),
    };
    // The hint may lead up to a command, so this goes before it.
    finding.hint = Some(finding.hint.map_or(advice.clone(), |hint| format!("{advice}\n{hint}")));
    finding
}

pub fn advise(mut finding: Finding, advice: &str) -> Finding {
    finding.hint = Some(finding.hint.map_or(advice.into(), |hint| format!("{hint}\n{advice}")));
    finding
}

//! What the placement of the replacements means for each workload.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{CheckContext, change};
use crate::drain::ids;
use crate::drain::plan::WorkloadPlan;
use crate::drain::scheduler::Placement;
use crate::drain::snapshot::{
    Controller, KindFields, Pod, PodSpec, Rollout, Snapshot, Taint, Toleration, Workload,
};
use crate::k8s::FieldPath;
use crate::report::{Command, Finding, Fix, Severity};
use crate::words;

pub(super) fn check(context: &mut CheckContext<'_, '_>) {
    for workload_plan in &context.plan.workloads {
        let placements =
            || workload_plan.pods.iter().filter_map(|pod_plan| pod_plan.placement.as_ref());
        let no_room = placements()
            .find_map(|it| if let Placement::NoRoom(why) = it { Some(why) } else { None });
        let unknown = placements()
            .find_map(|it| if let Placement::Unknown(why) = it { Some(why) } else { None });
        let object = || workload_plan.workload_ref.object();
        context.findings.extend(returns(context.cluster, workload_plan).map(|it| it.on(object())));
        if let Some(why) = no_room {
            let mut finding = lacks_room(context, workload_plan, why).on(object());
            finding.consequences =
                context.after_no_room.remove(&workload_plan.workload_ref).unwrap_or_default();
            context.report_unless_explained(finding);
        }
        // That one replica has no room says nothing of the others.
        if let Some(why) = unknown {
            context.report_unless_explained(may_lack_room(workload_plan, why).on(object()));
        }
    }
}

fn may_lack_room(workload_plan: &WorkloadPlan<'_>, why: &str) -> Finding {
    let is_paced =
        workload_plan.pods.len() > 1 && workload_plan.workload_ref.replica_controller().is_some();
    let message = format!(
        "Could not tell whether its replacements find a node: {}.{}",
        why.trim_end_matches('.'),
        if is_paced { " It moves one replica at a time." } else { "" }
    );
    Finding::new(ids::PLACEMENT_UNKNOWN, Severity::Unknown, message)
}

fn lacks_room<'a>(
    context: &CheckContext<'_, 'a>,
    workload_plan: &WorkloadPlan<'a>,
    why: &str,
) -> Finding {
    let stranded: Vec<&Pod> = workload_plan
        .pods
        .iter()
        .filter(|pod_plan| pod_plan.lacks_room())
        .map(|pod_plan| pod_plan.pod)
        .collect();
    let lost = stranded.iter().filter(|pod| pod.is_ready()).count();
    let peers = stranded.first().and_then(|pod| context.plan.peers.of(pod));
    let (kept, keeper) = match peers.filter(|it| it.operator.has_deployment_per_pod()) {
        Some(peers) => (peers.kept(), peers.operator.name),
        None => (workload_plan.ready.saturating_sub(lost), "It"),
    };

    let (severity, outcome) = match context.beyond_pdb.get(&workload_plan.workload_ref) {
        _ if workload_plan.ready == 0 && context.planner.options.out_of_service => {
            (Severity::Error, "It would stay down.".into())
        }
        _ if lost == 0 => (Severity::Warning, "Those pods are not ready now either.".into()),
        _ if kept == 0 => (Severity::Error, "It would be left with no ready replica.".into()),
        Some(pdb) => (
            Severity::Error,
            format!("PodDisruptionBudget {pdb} cannot spare them, so the drain would hang."),
        ),
        None => (
            Severity::Warning,
            format!(
                "{keeper} keeps {} ready, and the rest stay Pending until there is room.",
                words::count(kept, "replica")
            ),
        ),
    };
    let replacements = words::count(workload_plan.replacements().count(), "replacement");
    let message = format!(
        "No room for {} of {replacements}: {}.\n{outcome}",
        stranded.len(),
        why.trim_end_matches('.')
    );
    let finding = Finding::new(ids::NO_ROOM, severity, message)
        .related(stranded.iter().map(|pod| pod.object()));
    match severity {
        Severity::Error => {
            let allowed = [ids::NO_ROOM, ids::LAST_REPLICA];
            let allowed = if kept == 0 && lost > 1 { &allowed[..] } else { &allowed[..1] };
            finding
                .hint(
                    "Add or uncordon a node, or free capacity. If an autoscaler will add one, \
                     pass --node-autoscaler yes. To accept the loss:",
                )
                .command(Command::allow(allowed, Some(&workload_plan.workload_ref.object())))
        }
        _ => finding,
    }
}

fn returns(cluster: &Snapshot, workload_plan: &WorkloadPlan<'_>) -> Option<Finding> {
    let (node, spec) = workload_plan.pods.iter().find_map(|pod_plan| {
        match (&pod_plan.placement, &pod_plan.replacement) {
            (Some(Placement::Returns(node)), Some(replacement)) => Some((node, &replacement.spec)),
            _ => None,
        }
    })?;
    let (severity, message) = if !spec.node_name.is_empty() {
        (
            Severity::Error,
            format!(
                "Its template sets nodeName, so its replacement comes straight back to {node}."
            ),
        )
    } else if spec.node_selector.contains("kubernetes.io/hostname") {
        (
            Severity::Error,
            format!(
                "It tolerates the cordon and selects only {node}, so its replacement comes straight back."
            ),
        )
    } else {
        (
            Severity::Warning,
            format!(
                "It tolerates the cordon, so its replacement can land on {node} again. The drain then fails."
            ),
        )
    };
    // A ReplicaSet keeps its template when its Deployment is corrected.
    if let Some(Workload { template, detail: KindFields::Deployment(rollout), .. }) =
        workload_plan.workload
        && template.node_name.is_empty()
        && !template.tolerates(&Taint::CORDON)
    {
        let (severity, hint) = match rollout {
            Rollout::Paused => (severity, "It is paused. Resume it with kubectl rollout resume."),
            _ => (Severity::Warning, "Let its rollout finish first."),
        };
        let message = format!(
            "Its template is corrected, but its pods are of an older one that can come back to {node}."
        );
        return Some(Finding::new(ids::POD_RETURNS, severity, message).hint(hint));
    }
    let editable = workload_plan.workload.filter(|workload| workload.controller != Controller::Job);
    Some(
        Finding::new(ids::POD_RETURNS, severity, message)
            .on(workload_plan.workload_ref.object())
            .hint("--pod-selector can leave it out. To let a pod that returns stay:")
            .offer_allow()
            .fix(editable.and_then(|it| heed_cordon(cluster, it))),
    )
}

/// The template without what lets it ignore a cordon.
fn heed_cordon(cluster: &Snapshot, workload: &Workload) -> Option<Fix> {
    let (template, path) = (&workload.template, FieldPath::of("spec.template.spec"));
    let mut change = change(workload);
    if !template.node_name.is_empty() {
        // On another node, the pod would start without the files that it keeps on this one.
        if template.volumes.iter().any(|volume| volume.host_path.is_some()) {
            return None;
        }
        change = change.remove(path.key("nodeName"));
    }
    if template.tolerates(&Taint::CORDON)
        && !template.node_selector.contains("kubernetes.io/hostname")
    {
        let tolerations: Vec<Value> =
            template.tolerations.iter().flat_map(|it| narrowed(cluster, it)).collect();
        change = change.set(path.key("tolerations"), tolerations);
    }
    (!change.edits.is_empty()).then_some(Fix::Change(change))
}

/// What a toleration allows today, less the cordon. No syntax says "all but one", so a wildcard
/// becomes the taints that the cluster has.
fn narrowed(cluster: &Snapshot, toleration: &Toleration) -> Vec<Value> {
    let mut alone = PodSpec::default();
    alone.tolerations.push(toleration.clone());
    if !alone.tolerates(&Taint::CORDON) {
        let Toleration { key, operator, value, effect, toleration_seconds } = toleration;
        let texts = [("key", key), ("operator", operator), ("value", value), ("effect", effect)];
        let texts = texts
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(name, text)| (name, json!(text)));
        return vec![
            texts
                .chain(toleration_seconds.map(|seconds| ("tolerationSeconds", json!(seconds))))
                .collect(),
        ];
    }
    let taints = cluster.nodes.iter().flat_map(|node| &node.spec.taints);
    let keys: BTreeSet<_> = taints
        .filter(|taint| {
            taint.effect == "NoSchedule" && taint.key != Taint::CORDON.key && alone.tolerates(taint)
        })
        .map(|taint| &taint.key)
        .collect();
    let kept = keys
        .into_iter()
        .map(|key| json!({"key": key, "operator": "Exists", "effect": "NoSchedule"}));
    let everything = toleration.key.is_empty() && toleration.effect.is_empty();
    kept.chain(everything.then(|| json!({"operator": "Exists", "effect": "NoExecute"}))).collect()
}

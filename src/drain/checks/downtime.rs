//! Workloads that go down for a while although their replacements have room.

use serde_json::{Value, json};

use super::{CheckContext, change};
use crate::drain::options::Surging;
use crate::drain::plan::Surge;
use crate::drain::plan::WorkloadPlan;
use crate::drain::snapshot::{Controller, KindFields, OwnerKind, Rollout, Snapshot, Workload};
use crate::drain::{ids, operators};
use crate::k8s::{FieldPath, Kind, Operator, Selector};
use crate::report::{Finding, Fix, Severity};

pub(super) fn check(context: &mut CheckContext<'_, '_>) {
    for workload_plan in &context.plan.workloads {
        let mut gap = None;
        if !has_peers(context, workload_plan) {
            gap = single_replica(context, workload_plan);
        }
        let mut surge = None;
        if context.planner.is_surge_asked() {
            surge = not_surged(workload_plan);
        }
        let findings = [
            gap,
            lone_primary(context, workload_plan),
            surge,
            all_replicas(context, workload_plan),
        ];
        context.findings.extend(
            findings
                .into_iter()
                .flatten()
                .map(|finding| finding.on(workload_plan.workload_ref.object())),
        );
    }
}

/// An operator may run each of its replicas as a Deployment of its own.
fn has_peers<'a>(context: &CheckContext<'_, 'a>, workload_plan: &WorkloadPlan<'a>) -> bool {
    let mut peers = workload_plan.pods().filter_map(|pod| context.plan.peers.of(pod));
    peers.any(|it| it.operator.has_deployment_per_pod() && it.ready > it.leaving.len())
}

fn single_replica(
    context: &CheckContext<'_, '_>,
    workload_plan: &WorkloadPlan<'_>,
) -> Option<Finding> {
    if !workload_plan.has_gap()
        || workload_plan.surge == Surge::Planned
        || workload_plan.pods.iter().any(|pod_plan| pod_plan.lacks_room())
    {
        return None;
    }
    let hint = match &workload_plan.surge {
        Surge::Unfit(reason) | Surge::Blocked(reason, _) => {
            format!("--surge cannot help: {reason}.")
        }
        _ if stops_first(context, workload_plan) => {
            "Its own rollouts may stop the old pod first. If the new one can be ready beside it, \
             --surge starts the replacement first."
                .into()
        }
        _ => "--surge starts the replacement first.".into(),
    };
    let message = "It is down until the replacement is ready, as it has one ready replica.";
    Some(Finding::new(ids::SINGLE_REPLICA, Severity::Warning, message).hint(hint))
}

/// Whether the Deployment's `maxUnavailable` is why a drain with no flag does not surge it.
fn stops_first(context: &CheckContext<'_, '_>, workload_plan: &WorkloadPlan<'_>) -> bool {
    let detail = workload_plan.workload.map(|workload| &workload.detail);
    context.planner.guards.surging == Surging::ByDefault
        && matches!(detail, Some(KindFields::Deployment(Rollout::StopsFirst)))
}

/// [`single_replica`] for a database whose operator is itself the controller of its pods.
fn lone_primary<'a>(
    context: &CheckContext<'_, 'a>,
    workload_plan: &WorkloadPlan<'a>,
) -> Option<Finding> {
    if !matches!(workload_plan.workload_ref.owner_kind, OwnerKind::Custom(_)) {
        return None;
    }
    let primary = workload_plan.pods().find(|pod| pod.is_ready() && operators::is_primary(pod))?;
    let peers = context.plan.peers.of(primary)?;
    let message = "It is down until its primary is ready again, as it has no ready standby.";
    (peers.ready == 1).then(|| Finding::new(ids::SINGLE_REPLICA, Severity::Warning, message))
}

fn not_surged(workload_plan: &WorkloadPlan<'_>) -> Option<Finding> {
    match &workload_plan.surge {
        Surge::Unfit(reason) => Some(Finding::new(
            ids::NOT_SURGED,
            Severity::Warning,
            format!("It is not surged: {reason}. Its pods are evicted before they are replaced."),
        )),
        Surge::Blocked(reason, fix) => {
            let finding = Finding::new(
                ids::SURGE_BLOCKED,
                Severity::Error,
                format!("It cannot be surged: {reason}."),
            );
            Some(
                finding
                    .on(workload_plan.workload_ref.object())
                    .hint("To evict it before it is replaced:")
                    .offer_allow()
                    .fix(fix.clone()),
            )
        }
        Surge::Needless | Surge::Possible | Surge::Planned => None,
    }
}

fn all_replicas(
    context: &CheckContext<'_, '_>,
    workload_plan: &WorkloadPlan<'_>,
) -> Option<Finding> {
    let node = &workload_plan.pods().find(|pod| pod.is_ready())?.node;
    let together = workload_plan
        .pods()
        .filter(|pod| pod.is_ready() && pod.node == *node && pod.detached().is_none())
        .count();
    if together < 2
        || together < workload_plan.ready
        || workload_plan.workload_ref.is(Controller::Job)
        || workload_plan.pods().all(operators::runs_once)
    {
        return None;
    }
    let guarded = workload_plan.pods().any(|pod| !context.planner.pdbs.covering(pod).is_empty());
    let start = format!("All {together} ready replicas are on {node}.");
    let finding = |severity, rest: &str| {
        Finding::new(ids::ALL_REPLICAS_ON_NODE, severity, format!("{start} {rest}"))
    };
    Some(match workload_plan.workload_ref.owner_kind {
        _ if guarded => finding(Severity::Info, "Its PodDisruptionBudget paces the drain, but a failure of the node would take them all."),
        OwnerKind::Custom(_) => finding(Severity::Warning, "They leave together.").hint("A PodDisruptionBudget would pace them."),
        _ if workload_plan.replicas(&context.planner.guards).min_ready == 0 => finding(Severity::Warning, "They leave together."),
        _ => finding(Severity::Warning, "This drain holds the last until a replacement is ready; a failure of the node, or another tool, would take them all.")
            .hint("A PodDisruptionBudget and a topology spread constraint prevent that. Changing the template rolls the workload.")
            .fix(workload_plan.workload.into_iter().flat_map(|workload| safeguards(context.cluster, workload))),
    })
}

fn safeguards(cluster: &Snapshot, workload: &Workload) -> Vec<Fix> {
    let Workload { namespace, name, .. } = workload;
    let selector = match &workload.selector {
        own if own.is_empty() => Selector::from(&*workload.template_labels),
        own => own.clone(),
    };
    let mut fixes = Vec::new();
    // A second budget on any pod would block its eviction, so the new one must overlap with none.
    let mut selected =
        cluster.pods.within(namespace).iter().filter(|pod| selector.matches(&pod.labels));
    let is_free = cluster.pdbs.get(namespace, name).is_ok_and(|taken| taken.is_none())
        && !selected.any(|pod| {
            cluster.pdbs.within(namespace).is_ok_and(|mut all| all.any(|it| it.covers(pod)))
        });
    let selector = selector_json(&selector);
    if is_free {
        fixes.push(Fix::Create(json!({
            "apiVersion": Kind::PDB.api_version(),
            "kind": Kind::PDB.name,
            "metadata": {"name": name, "namespace": namespace},
            "spec": {"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": selector},
        })));
    }
    if workload.template.topology_spread_constraints.is_empty() {
        let spread = json!([{
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": selector,
        }]);
        fixes.push(Fix::Change(
            change(workload)
                .set(FieldPath::of("spec.template.spec.topologySpreadConstraints"), spread),
        ));
    }
    fixes
}

fn selector_json(selector: &Selector) -> Value {
    let (mut json, mut expressions) = (json!({}), Vec::new());
    for requirement in &selector.0 {
        match (requirement.operator, requirement.values.as_slice()) {
            (Operator::In, [value]) => json["matchLabels"][requirement.key.as_str()] = json!(value),
            (operator, values) => expressions.push(json!({"key": requirement.key, "operator": format!("{operator:?}"), "values": values})),
        }
    }
    if !expressions.is_empty() {
        json["matchExpressions"] = expressions.into();
    }
    json
}

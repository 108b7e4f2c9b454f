//! Pods that need a flag, carry a marker, or lose something for good.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::{CheckContext, on_pods};
use crate::drain::ids;
use crate::drain::options::FlagConsent;
use crate::drain::policy::filters::{Blocker, FilterResult, SAFE_TO_EVICT};
use crate::drain::snapshot::{Controller, Lookup, OwnerKind, Pod, PodVolume, WorkloadRef};
use crate::report::{Finding, Severity};
use crate::words;

const DISPOSABLE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

pub(super) fn check(context: &mut CheckContext<'_, '_>) {
    blockers(context);
    losses(context);
    local_data(context);
    endless(context);
    let marked: Vec<&Pod> = (context.plan.leaving().map(|pod_plan| pod_plan.pod))
        .filter(|pod| pod.is_active() && pod.annotations.get(SAFE_TO_EVICT) == Some("false"))
        .collect();
    if !marked.is_empty() {
        let cause =
            "Marked safe-to-evict: \"false\" for the cluster autoscaler, and evicted all the same";
        context.warn_of_pods(ids::NOT_SAFE_TO_EVICT, &marked, cause, None);
    }
}

fn blockers(context: &mut CheckContext<'_, '_>) {
    let (mut standing, mut overruled) =
        (BTreeMap::<_, Vec<&Pod>>::new(), BTreeMap::<_, Vec<&Pod>>::new());
    for (pod, filter) in &context.plan.pods {
        let (pods, blockers) = match filter {
            FilterResult::Blocked(blockers) => (&mut standing, blockers),
            FilterResult::Evict(blockers) => (&mut overruled, blockers),
            FilterResult::Wait | FilterResult::Skip(_) => continue,
        };
        blockers.iter().for_each(|blocker| pods.entry(*blocker).or_default().push(pod));
    }
    context.findings.extend(standing.iter().map(|(blocker, pods)| blocker.finding(pods)));
    // Pods that go without a controller are reported as losses, whichever flag let them.
    overruled.retain(|blocker, _| !matches!(blocker, Blocker::Orphan | Blocker::Unmanaged));
    for (blocker, pods) in overruled {
        warn(context, blocker, pods, |pods| Finding {
            severity: Severity::Warning,
            hint: None,
            ..blocker.finding(pods)
        });
    }
}

/// Pods that `--allow` names get a warning on the object that it names, so that `--strict` spares it.
fn warn(
    context: &mut CheckContext<'_, '_>,
    blocker: Blocker,
    pods: Vec<&Pod>,
    warning: impl Fn(&[&Pod]) -> Finding,
) {
    let mut by_exception: BTreeMap<_, Vec<&Pod>> = BTreeMap::new();
    for pod in pods {
        let exception =
            context.planner.guards.filters.exception(blocker, pod, &context.cluster.workloads);
        by_exception.entry(exception).or_default().push(pod);
    }
    context.findings.extend(by_exception.into_iter().map(|(object, pods)| {
        let finding = warning(&pods);
        Finding { object: object.or(finding.object), ..finding }
    }));
}

fn losses(context: &mut CheckContext<'_, '_>) {
    let (mut unmanaged, mut orphaned) = (Vec::new(), Vec::new());
    for (pod, filter) in
        context.plan.pods.iter().filter(|(pod, _)| pod.is_active() && pod.detached().is_none())
    {
        let owner = pod.controller.as_deref();
        match (filter, owner.map(|owner| context.cluster.workloads.get(&pod.namespace, owner))) {
            (FilterResult::Evict(_), None) => unmanaged.push(*pod),
            (FilterResult::Evict(_), Some(Lookup::Gone)) => orphaned.push(*pod),
            (FilterResult::Evict(_) | FilterResult::Blocked(_), Some(Lookup::Unknown(gap)))
                if owner.and_then(Controller::of) != Some(Controller::DaemonSet) =>
            {
                context.unchecked.gap("the templates that replacements come from", gap);
            }
            _ => {}
        }
    }
    let options = context.planner.options;
    let is_accepted = options.force && options.consent == FlagConsent::Given;
    let severity = if is_accepted { Severity::Info } else { Severity::Warning };
    for (blocker, pods, cause) in [
        (Blocker::Unmanaged, unmanaged, "Evicted for good, as no controller replaces them"),
        (Blocker::Orphan, orphaned, "Evicted for good, as their controller is gone"),
    ] {
        warn(context, blocker, pods, |pods| on_pods(blocker.id(), severity, pods, cause));
    }
    for workload_plan in context
        .plan
        .workloads
        .iter()
        .filter(|workload_plan| workload_plan.replacements().next().is_some())
    {
        if let OwnerKind::Custom(kind) = &workload_plan.workload_ref.owner_kind {
            let reason = format!("a {kind} is not a built-in controller");
            context.unchecked.because(
                "that every pod comes back",
                reason,
                Some(workload_plan.workload_ref.namespace.clone()),
            );
        }
    }
}

/// The pods of these controllers are restarted whenever they end.
fn endless(context: &mut CheckContext<'_, '_>) {
    let waited_for = context
        .plan
        .pods
        .iter()
        .filter(|(_, filter)| *filter == FilterResult::Wait)
        .map(|(pod, _)| *pod);
    let pods: Vec<&Pod> = waited_for
        .filter(|pod| {
            WorkloadRef::of(pod, &context.cluster.workloads).replica_controller().is_some()
        })
        .collect();
    if !pods.is_empty() {
        let cause =
            "The drain would await these pods, but they never finish unless something deletes them";
        let hint = "Remove their marker, narrow --wait-for-completion, or leave them out with --pod-selector.";
        context.warn_of_pods(ids::POD_STUCK, &pods, cause, Some(hint));
    }
}

fn local_data(context: &mut CheckContext<'_, '_>) {
    let consent = context.planner.options.consent;
    let mut losses = Vec::new();
    let evicted = context.plan.pods.iter().filter(|(_, it)| matches!(it, FilterResult::Evict(_)));
    let evicted: FxHashSet<_> = evicted.map(|(pod, _)| &pod.uid).collect();
    for workload_plan in &context.plan.workloads {
        let mut pods = workload_plan.pods().filter(|pod| pod.is_active());
        if let Some((pod, volumes)) =
            pods.find_map(|pod| Some((pod, valued_volumes(pod, consent)?)))
            && evicted.contains(&pod.uid)
        {
            losses.push((workload_plan.workload_ref.object(), volumes));
        }
    }
    for group in context.groups(ids::LOCAL_DATA, losses, |(workload, _)| workload.clone()) {
        let lost =
            group.iter().map(|(workload, volumes)| format!("{} ({volumes})", workload.key()));
        let cause = "Data on the node's disk does not move with its pods";
        let message = format!("{cause}: {}.", words::list(lost));
        let finding = Finding::new(ids::LOCAL_DATA, Severity::Warning, message);
        context.findings.push(match group.as_slice() {
            [(workload, _)] => finding.on(workload.clone()),
            _ => Finding { cause: Some(cause.into()), ..finding }
                .related(group.into_iter().map(|(workload, _)| workload)),
        });
    }
}

/// The volumes on the node's disk that the pod writes to and has not declared disposable. A pod with
/// an `emptyDir` leaves only once the user has accepted that loss.
fn valued_volumes(pod: &Pod, consent: FlagConsent) -> Option<String> {
    if pod.annotations.get(SAFE_TO_EVICT) == Some("true") {
        return None;
    }
    let disposable = pod.annotations.get(DISPOSABLE_VOLUMES).unwrap_or_default();
    let written = |volume: &PodVolume| {
        pod.spec
            .all_containers()
            .flat_map(|it| &it.volume_mounts)
            .any(|mount| mount.name == volume.name)
    };
    let describe = |volume: &PodVolume| match (&volume.empty_dir, &volume.host_path) {
        (Some(empty_dir), _) if empty_dir.medium.is_empty() && consent == FlagConsent::Assumed => {
            Some(format!("emptyDir {}", volume.name))
        }
        (_, Some(host))
            if written(volume) && !["Socket", "CharDevice"].contains(&host.r#type.as_str()) =>
        {
            let is_state = !["/dev", "/proc", "/run", "/sys", "/var/run"]
                .iter()
                .any(|root| std::path::Path::new(&host.path).starts_with(root));
            is_state.then(|| format!("hostPath {}", host.path))
        }
        _ => None,
    };
    let volumes: Vec<String> = (pod.spec.volumes.iter())
        .filter(|volume| !disposable.split(',').any(|name| name.trim() == volume.name))
        .filter_map(describe)
        .collect();
    (!volumes.is_empty()).then(|| volumes.join(", "))
}

//! Which workloads get their replacement before they lose a pod.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Plan, Position, Surge, WorkloadPlan};
use crate::cluster::Gap;
use crate::drain::options::Surging;
use crate::drain::policy::{Guards, WaitReason};
use crate::drain::quota;
use crate::drain::scheduler::Placement;
use crate::drain::snapshot::record::{Detached, HASH, Identity};
use crate::drain::snapshot::{
    Controller, DryRuns, KindFields, Lookup, Pod, PodSpec, Rollout, Snapshot, Workload,
    WorkloadRef, Workloads,
};
use crate::k8s::{Selector, Str};

/// Which Deployments may run an extra pod.
pub struct SurgeRules<'a> {
    cluster: &'a Snapshot,
    /// By namespace, the kind, name and selector of whatever selects pods by the hash.
    by_hash: FxHashMap<&'a str, Vec<(&'static str, &'a Str, Selector)>>,
}

/// `place` says where replacements go while the old pods of each possible surge still run.
pub(super) fn decide<'a>(
    plan: &mut Plan<'a>,
    rules: &SurgeRules<'a>,
    guards: &Guards,
    dry_runs: &DryRuns,
    place: impl Fn(&Plan<'a>) -> Vec<(Position, Placement)>,
) {
    let wanted = guards.surging == Surging::Asked;
    let verdicts = verdicts(plan, rules, wanted, dry_runs);
    plan.workloads.iter_mut().zip(verdicts).for_each(|(workload, surge)| workload.surge = surge);

    // The old pod is on a cordoned node, so only rules about other pods can notice it.
    let notices = |workload: &WorkloadPlan<'_>| {
        spreads(workload) || workload.replacements().any(|(_, it)| it.spec.affinity.is_some())
    };
    if plan.workloads.iter().any(|it| it.surge == Surge::Possible && notices(it)) {
        let placements = place(plan);
        heed_placements(plan, placements, wanted);
    }
    let stuck = plan.simulation.stuck.iter().filter(|(_, reason)| *reason == WaitReason::Pdb);
    let held_by_pdb: FxHashSet<&Str> = stuck.map(|(pod, _)| &pod.uid).collect();
    for workload in &mut plan.workloads {
        let reference = &workload.workload_ref;
        // A PDB that allows no eviction may mean that its owner wants to be asked.
        let is_default = guards.may_surge(reference)
            && workload.has_gap()
            && rules.suits_unasked_surge(reference)
            && !workload.pods().any(|pod| held_by_pdb.contains(&pod.uid));
        match &workload.surge {
            Surge::Possible if !wanted && is_default && !has_time(workload, guards) => {
                let reason =
                    "starting the new pod before the old one stops would outlast --timeout";
                workload.surge = Surge::Blocked(reason.into(), None);
            }
            Surge::Possible if wanted || is_default => workload.surge = Surge::Planned,
            Surge::Blocked(reason, _) if wanted && !guards.requires_surge(reference) => {
                workload.surge = Surge::Unfit(reason.clone());
            }
            _ => {}
        }
    }
}

fn has_time(workload: &WorkloadPlan<'_>, guards: &Guards) -> bool {
    workload.replacements().all(|(pod, replacement)| {
        let startup = Duration::from_secs(replacement.spec.startup_seconds());
        guards.has_time_to_surge(startup, Duration::from_secs(pod.spec.pre_stop_seconds()))
    })
}

fn verdicts<'a>(
    plan: &Plan<'a>,
    rules: &SurgeRules<'a>,
    wanted: bool,
    dry_runs: &DryRuns,
) -> Vec<Surge> {
    let pdbs = plan.simulation.pdbs.iter().filter(|it| it.needs_one_more_pod());
    let held: FxHashSet<&Str> = pdbs.flat_map(|it| &it.pods).map(|pod| &pod.uid).collect();
    let mut turnover: Option<quota::QuotaChange<'_>> = None;
    let mut verdicts = Vec::new();
    for workload in &plan.workloads {
        let is_held =
            workload.replacements().any(|(pod, _)| pod.is_ready() && held.contains(&pod.uid));
        let Some((extra, _)) =
            workload.replacements().next().filter(|_| is_held || workload.has_gap())
        else {
            verdicts.push(Surge::Needless);
            continue;
        };
        let pods = workload.replacements().map(|(pod, replacement)| (pod, &*replacement.spec));
        verdicts.push(if let Some(reason) = rules.obstacle(&workload.workload_ref, pods) {
            Surge::Unfit(reason)
        } else if lacks_room(workload) && !(wanted && spreads(workload)) {
            // That is a finding of its own. Only a spread constraint can find room by the old pod.
            Surge::Needless
        } else {
            turnover.take_if(|it| it.namespace != extra.namespace);
            let turnover = turnover.get_or_insert_with(|| plan.turnover(&extra.namespace));
            let over_quota = quota::against_surge(rules.cluster, turnover, &extra.spec, dry_runs);
            match (over_quota, dry_runs.detach_refusals.get(&workload.workload_ref)) {
                (Some((reason, fix)), _) => Surge::Blocked(reason, Some(fix)),
                (_, Some(refusal)) => {
                    Surge::Blocked(format!("the server refuses to detach its pod: {refusal}"), None)
                }
                (None, None) => Surge::Possible,
            }
        });
    }
    verdicts
}

fn heed_placements(plan: &mut Plan<'_>, placements: Vec<(Position, Placement)>, wanted: bool) {
    let mut gained = Vec::new();
    for ((position, pod), placement) in placements {
        let workload = &mut plan.workloads[position];
        let is_sure_after_eviction =
            matches!(workload.pods[pod].placement, Some(Placement::Fits(_)));
        match placement {
            _ if workload.surge != Surge::Possible => {}
            Placement::NoRoom(_) if lacks_room(workload) => workload.surge = Surge::Needless,
            Placement::NoRoom(why) => {
                let reason = format!("its replacement has no room while the old pod runs: {why}");
                workload.surge = Surge::Blocked(reason, None);
            }
            room if !wanted && is_sure_after_eviction && room.is_uncertain() => {
                let reason = "its replacement may have no room while the old pod runs";
                workload.surge = Surge::Blocked(reason.into(), None);
            }
            room => gained.push((position, pod, room)),
        }
    }
    for (position, pod, room) in gained {
        let workload = &mut plan.workloads[position];
        if workload.surge == Surge::Possible && workload.pods[pod].lacks_room() {
            workload.pods[pod].placement = Some(room);
        }
    }
}

fn lacks_room(workload: &WorkloadPlan<'_>) -> bool {
    workload.pods.iter().any(|it| it.lacks_room())
}

fn spreads(workload: &WorkloadPlan<'_>) -> bool {
    workload.replacements().any(|(_, it)| !it.spec.topology_spread_constraints.is_empty())
}

impl<'a> SurgeRules<'a> {
    pub fn new(cluster: &'a Snapshot) -> Self {
        let services = cluster.services.seen().filter(|it| it.spec.selector.contains(HASH));
        let services =
            services.map(|it| ("Service", &it.metadata, Selector::from(&it.spec.selector)));
        let pdbs = cluster.pdbs.seen().filter_map(|it| {
            Some(("PodDisruptionBudget", &it.metadata, it.spec.selector.as_ref()?))
        });
        let policies = (cluster.network_policies.seen()).flat_map(|it| {
            it.pod_selectors().map(|selector| ("NetworkPolicy", &it.metadata, selector))
        });
        let others = pdbs.chain(policies).filter(|(.., selector)| selector.mentions(HASH));
        let mut by_hash: FxHashMap<&str, Vec<_>> = FxHashMap::default();
        for (kind, metadata, selector) in
            services.chain(others.map(|(kind, metadata, it)| (kind, metadata, it.clone())))
        {
            by_hash.entry(&metadata.namespace).or_default().push((kind, &metadata.name, selector));
        }
        Self { cluster, by_hash }
    }

    /// Why the workload is not to be surged. Each pod comes with the spec of its replacement.
    pub fn obstacle<'p>(
        &self,
        workload: &WorkloadRef,
        pods: impl Iterator<Item = (&'p Pod, &'p PodSpec)>,
    ) -> Option<String> {
        self.known_obstacle(workload, pods)
            .unwrap_or_else(|gap| Some(format!("it is not known to be safe, as {gap}")))
    }

    /// Whether it is for lack of a right that the workload is not known to be safe to surge.
    pub fn lacks_right_to_judge(&self, workload: &WorkloadPlan<'_>) -> bool {
        let pods = workload.replacements().map(|(pod, replacement)| (pod, &*replacement.spec));
        match self.known_obstacle(&workload.workload_ref, pods) {
            Ok(Some(_)) => false,
            Ok(None) => self.may_hide_quota(&workload.workload_ref),
            Err(gap) => matches!(gap, Gap::Forbidden { .. }),
        }
    }

    /// Whether a surge that nobody asked for would finish. Where a Deployment's own rollouts may stop
    /// its pod first, the new pod may become ready only once the old one has given up a lock.
    pub fn suits_unasked_surge(&self, workload: &WorkloadRef) -> bool {
        let detail = workload.workload(&self.cluster.workloads).found().map(|found| &found.detail);
        matches!(detail, Some(KindFields::Deployment(Rollout::Settled)))
            && !self.may_hide_quota(workload)
    }

    /// Whether the workload's namespace is known to have no ResourceQuota that an extra pod could meet.
    pub fn has_no_quota(&self, workload: &WorkloadRef) -> bool {
        let quotas = self.cluster.quotas.within(&workload.namespace);
        quotas.is_ok_and(|mut quotas| quotas.next().is_none())
    }

    fn may_hide_quota(&self, workload: &WorkloadRef) -> bool {
        matches!(self.cluster.quotas.within(&workload.namespace), Err(Gap::Forbidden { .. }))
    }

    /// Why two copies must not run, or why removing the hash label would change more than the owner.
    fn known_obstacle<'p>(
        &self,
        workload: &WorkloadRef,
        pods: impl Iterator<Item = (&'p Pod, &'p PodSpec)>,
    ) -> Result<Option<String>, &'a Gap> {
        let cluster = self.cluster;
        let rollout = match workload.workload(&cluster.workloads) {
            Lookup::Found(Workload { detail: KindFields::Deployment(rollout), .. }) => *rollout,
            Lookup::Unknown(gap) if workload.is(Controller::Deployment) => return Err(gap),
            _ => {
                let kind = workload.kind();
                return Ok(Some(format!("only a Deployment can be surged, and it is a {kind}")));
            }
        };
        let reason = match rollout {
            Rollout::Settled | Rollout::StopsFirst => None,
            Rollout::Recreate => Some("its strategy is Recreate, so it must never run two copies"),
            Rollout::NoSurge => Some("its maxSurge is 0, so it must never run an extra pod"),
            Rollout::Paused => Some("it is paused"),
            Rollout::InProgress => Some("it is in the middle of a rollout"),
        };
        if let Some(reason) = reason {
            return Ok(Some(reason.into()));
        }
        for (pod, spec) in pods {
            if let Some(reason) = self.obstacle_in_pod(pod, spec)? {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    fn obstacle_in_pod(&self, pod: &Pod, spec: &PodSpec) -> Result<Option<String>, &'a Gap> {
        let (cluster, namespace) = (self.cluster, &pod.namespace);
        let owner = pod.controller.as_deref().map(|owner| cluster.workloads.get(namespace, owner));
        if let Some(Lookup::Unknown(gap)) = owner {
            return Err(gap);
        }
        if record_for(pod, &cluster.workloads, 0).is_none() {
            return Ok(Some(format!("its ReplicaSet does not hold its pods by {HASH}")));
        }
        for name in spec.claims() {
            if cluster.claims.get(namespace, name)?.is_none_or(|claim| !claim.is_shared()) {
                return Ok(Some(format!("only one node at a time can use its claim {name}")));
            }
        }
        if let Some(name) = spec.exclusive_device() {
            return Ok(Some(format!("only one node at a time can use {name}")));
        }
        // Each of these could select the pod.
        let _ = cluster.services.within(namespace)?;
        let _ = cluster.pdbs.within(namespace)?;
        let _ = cluster.network_policies.within(namespace)?;
        let Some(selectors) = self.by_hash.get(namespace.as_str()) else { return Ok(None) };
        let mut detached = (*pod.labels).clone();
        detached.remove(HASH);
        let changed =
            selectors.iter().find(|(.., it)| it.matches(&pod.labels) != it.matches(&detached));
        Ok(changed.map(|(kind, name, _)| {
            format!("{kind} {name} selects its pods by {HASH}, which a surge removes")
        }))
    }
}

/// The record for detaching a pod, if it is one that a Deployment holds by the hash. Its ReplicaSet
/// may be newer than `workloads`.
pub fn record_for(pod: &Pod, workloads: &Workloads, ready: usize) -> Option<Detached> {
    let owner = pod.controller.as_deref()?;
    if workloads.get(&pod.namespace, owner).found().is_some_and(|set| !set.selector.mentions(HASH))
    {
        return None;
    }
    let deployment = WorkloadRef::of(pod, workloads).workload(workloads).found()?;
    (deployment.controller == Controller::Deployment).then_some(Detached {
        hash: pod.labels.get(HASH)?.into(),
        deployment: Identity { name: deployment.name.clone(), uid: deployment.uid.clone() },
        replica_set: Identity { name: owner.name.clone(), uid: owner.uid.clone() },
        ready,
    })
}

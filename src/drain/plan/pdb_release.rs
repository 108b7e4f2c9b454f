//! What becomes of a PodDisruptionBudget (PDB) that, as it stands, never lets a pod go: an operator
//! may change it, or its pods may finish.
//!
//! A detached pod has been taken from its ReplicaSet, which then starts another. A PDB's attainable
//! pods are those that are ready once all have started.

use rustc_hash::FxHashSet;

use super::peers::{PeerGroup, PeerGroups};
use super::replacement::pods_of;
use crate::drain::operators::{self, Operator, ReleaseRule, has_label};
use crate::drain::options::Cordoning;
use crate::drain::pdb::Pdbs;
use crate::drain::snapshot::{Backends, Longhorn, Pdb, Pod, Snapshot, WorkloadRef};
use crate::k8s::Str;
use crate::words;

/// Whether, and how, a PDB that refuses an eviction comes to allow it during the drain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PdbRelease {
    /// The operator releases the pod in the course of the drain, in this way.
    Clears(String),
    /// The operator releases the pod on this condition, which the snapshot does not show.
    Until(String),
    /// The objects that decide whether the operator releases the pod cannot be read, for this reason.
    Unknown(String),
    /// The PDB selects only pods that run once, and a finished pod passes any PDB.
    UntilFinished,
    /// The operator would release the pod, but this prevents it.
    Stays(String),
}

/// Foretells the [`PdbRelease`] of each PDB of one plan, by the rules of the known operators.
pub(crate) struct ReleaseForecast<'p, 'a> {
    pub cluster: &'a Snapshot,
    pub pdbs: &'p Pdbs<'a>,
    pub backends: &'p Backends<'a>,
    pub peers: &'p PeerGroups<'a>,
    pub cordoning: Cordoning,
    /// The names of the nodes to drain.
    pub drained: FxHashSet<&'a Str>,
}

impl<'a> ReleaseForecast<'_, 'a> {
    /// How the PDB comes to let the `leaving` pods go. `None` means that nothing changes it.
    pub(crate) fn release(&self, pdb: &'a Pdb, leaving: &[&'a Pod]) -> Option<PdbRelease> {
        if leaving.iter().all(|pod| operators::will_finish(pod, &self.cluster.workloads)) {
            let status = self.pdbs.status(pdb);
            let all_run_once =
                status.pods.iter().all(|pod| !pod.is_active() || operators::runs_once(pod));
            return all_run_once.then_some(PdbRelease::UntilFinished);
        }
        if pdb.is_temporary() && !self.allows_one_disruption(pdb) {
            let how = "a run of `protect` has made it, and starts a replacement first";
            return Some(PdbRelease::Clears(how.into()));
        }
        let pod = *leaving.first()?;
        let operator = operators::of_pdb(pdb, pod)?;
        let peers = self.peers.group_of(pod);
        match operator.release {
            ReleaseRule::Never => None,
            ReleaseRule::ByReplicas => Some(self.after_volumes_detach(operator.name, pod)),
            ReleaseRule::OnEviction { how, webhook } => {
                self.on_eviction_request(operator.name, how, webhook, peers)
            }
            ReleaseRule::Switchover { deletes_pods, .. } => {
                let primary = leaving.iter().find(|pod| operator.is_primary(pod))?;
                Some(self.after_switchover(operator, deletes_pods, primary, peers?))
            }
            ReleaseRule::WhenHealthy { .. } if self.allows_one_disruption(pdb) => None,
            ReleaseRule::WhenHealthy { healthy, needs_two_of } => {
                let peers = peers?;
                let count =
                    |label| peers.members.iter().filter(|pod| has_label(pod, label)).count();
                Some(match needs_two_of.iter().find(|label| count(label) == 1) {
                    Some((role, _)) => {
                        PdbRelease::Stays(format!("only one pod is labelled {role}"))
                    }
                    None => self.once_healthy(operator.name, healthy, peers),
                })
            }
            ReleaseRule::ByFailureDomain { domains, .. } if self.allows_one_disruption(pdb) => {
                Some(within_failure_domain(operator.name, domains, leaving))
            }
            ReleaseRule::ByFailureDomain { healthy, .. } => {
                Some(self.once_healthy(operator.name, healthy, peers?))
            }
        }
    }

    /// Whether the PDB allows an eviction while all of its pods are ready.
    fn allows_one_disruption(&self, pdb: &'a Pdb) -> bool {
        let status = self.pdbs.status(pdb);
        status.terms.as_ref().is_ok_and(|terms| terms.desired_healthy < status.attainable)
    }

    /// Longhorn releases an instance manager unless its node has a volume's last replica. It counts
    /// the other replicas only on nodes that are up and not cordoned.
    fn after_volumes_detach(&self, operator: &str, manager: &Pod) -> PdbRelease {
        let clears = PdbRelease::Clears(format!(
            "{operator} removes the PDB once the node's volumes have detached"
        ));
        if !Longhorn::runs_replicas(manager) {
            return clears;
        }
        let longhorn = match self.cluster.longhorn.get(&manager.namespace) {
            Some(Ok(longhorn)) => longhorn,
            Some(Err(gap)) => {
                return PdbRelease::Unknown(format!(
                    "{operator} keeps a node that has a volume's last replica, and {gap}"
                ));
            }
            None => return clears,
        };
        let last_replicas = longhorn.holding(&manager.node, |node| self.stays_in_service(node));
        let volumes = words::list(last_replicas.iter().map(|replica| replica.volume()));
        if last_replicas.is_empty() {
            clears
        } else if longhorn.rebuilds_replicas() {
            PdbRelease::Until(format!(
                "{operator} has rebuilt the replicas of {volumes} on other nodes"
            ))
        } else {
            PdbRelease::Stays(format!(
                "no node that stays in service has a healthy {operator} replica of {volumes}"
            ))
        }
    }

    /// A node that could not be read is taken to stay in service.
    fn stays_in_service(&self, name: &Str) -> bool {
        match self.cluster.node(name) {
            Some(node) => {
                !self.drained.contains(name) && !node.spec.unschedulable && node.is_ready()
            }
            None => self.cluster.other_nodes.is_err(),
        }
    }

    /// Foretells the PDB's release by an operator that moves a pod when its eviction is requested.
    /// If the operator hears of the request through a `webhook`, that must be installed and have a
    /// ready pod.
    fn on_eviction_request(
        &self,
        operator: &str,
        how: &str,
        webhook: Option<&str>,
        peers: Option<&PeerGroup<'_>>,
    ) -> Option<PdbRelease> {
        if let Some(webhook) = webhook {
            if !self.is_webhook_installed(webhook) {
                return None;
            }
            if self.is_webhook_down(webhook) {
                return Some(PdbRelease::Stays(format!("{webhook} has no ready pod")));
            }
        }
        if peers.is_some_and(|peers| peers.lost() > 1) {
            return Some(PdbRelease::Stays(format!(
                "{operator} moves one pod at a time, and the first has no room"
            )));
        }
        Some(PdbRelease::Clears(format!("{operator} {how} when its eviction is requested")))
    }

    fn is_webhook_installed(&self, name: &str) -> bool {
        let mut configurations = self.cluster.webhooks.iter().flatten();
        configurations.any(|configuration| configuration.metadata.name.contains(name))
    }

    fn is_webhook_down(&self, name: &str) -> bool {
        self.backends.iter().any(|backend| {
            let serves_webhook = backend
                .webhooks
                .iter()
                .any(|(configuration, _)| configuration.metadata.name.contains(name));
            serves_webhook && backend.service.is_ok() && backend.serving().next().is_none()
        })
    }

    /// Foretells the PDB's release by an operator that promotes a standby when the primary's node
    /// is cordoned. One that `deletes_pods` first moves the standbys off cordoned nodes itself.
    fn after_switchover(
        &self,
        operator: &Operator,
        deletes_pods: bool,
        primary: &'a Pod,
        peers: &PeerGroup<'a>,
    ) -> PdbRelease {
        let standbys: Vec<&Pod> =
            peers.members.iter().copied().filter(|pod| pod.uid != primary.uid).collect();
        if deletes_pods && standbys.is_empty() {
            return self.without_labelled_standby(operator.name, primary);
        }
        for standby in &standbys {
            if let Some(pdb) = self.pdb_that_keeps_former_primary(standby, primary, peers) {
                return PdbRelease::Stays(format!(
                    "after a switchover, PDB {} would hold it as a standby",
                    pdb.metadata.name
                ));
            }
        }
        let mut candidates = standbys;
        candidates.retain(|standby| self.can_be_promoted(standby, primary, deletes_pods, peers));
        if candidates.iter().any(|standby| standby.is_ready()) {
            PdbRelease::Clears(format!(
                "{} switches to another primary after the cordon",
                operator.name
            ))
        } else if let Some(standby) = candidates.iter().find(|standby| self.may_be_ready(standby)) {
            until_switchover(operator.name, standby)
        } else {
            PdbRelease::Stays("no ready standby can take over on a schedulable node".into())
        }
    }

    /// Whether the standby is on a schedulable node, or can get to one, when the primary's turn comes.
    fn can_be_promoted(
        &self,
        standby: &Pod,
        primary: &Pod,
        deletes_pods: bool,
        peers: &PeerGroup<'a>,
    ) -> bool {
        let primary_turn = peers.leaving_peer(primary).map_or(0, |peer| peer.turn);
        let is_schedulable =
            self.cluster.node(&standby.node).is_none_or(|node| !node.spec.unschedulable);
        match peers.leaving_peer(standby) {
            Some(peer) if peer.turn <= primary_turn || deletes_pods => peer.is_replaced,
            Some(_) => self.cordoning == Cordoning::EachInTurn && is_schedulable,
            None => deletes_pods || is_schedulable,
        }
    }

    /// A standby gets the label of its role only once it runs. So a primary with no labelled standby
    /// is alone only if its StatefulSet wants no other pod.
    fn without_labelled_standby(&self, operator: &str, primary: &Pod) -> PdbRelease {
        let workloads = &self.cluster.workloads;
        let set = WorkloadRef::of(primary, workloads).workload(workloads).found();
        let Some(set) = set.filter(|set| set.replicas > 1) else {
            return PdbRelease::Clears(format!(
                "{operator} deletes a lone primary itself after the cordon"
            ));
        };
        let mut standbys = pods_of(self.cluster, set).filter(|pod| pod.uid != primary.uid);
        match standbys.find(|standby| self.may_be_ready(standby)) {
            Some(standby) => until_switchover(operator, standby),
            None => {
                PdbRelease::Stays("none of its standbys is running, so none can take over".into())
            }
        }
    }

    /// Whether the pod is ready, or may soon be.
    fn may_be_ready(&self, pod: &Pod) -> bool {
        pod.failure().is_none() && !self.cluster.is_long_unready(pod)
    }

    /// The standby's PDB, if that cannot spare the primary once the primary has become a standby.
    fn pdb_that_keeps_former_primary(
        &self,
        standby: &Pod,
        primary: &Pod,
        peers: &PeerGroup<'a>,
    ) -> Option<&'a Pdb> {
        let pdb = self.pdbs.most_specific(standby).filter(|pdb| !pdb.covers(primary))?;
        let desired_healthy = self.pdbs.status(pdb).terms.as_ref().ok()?.desired_healthy;
        let will_run = |pod: &Pod| {
            self.may_be_ready(pod) && peers.leaving_peer(pod).is_none_or(|peer| peer.is_replaced)
        };
        // A switchover swaps one standby for the primary, so the number of standbys stays the same.
        let standbys = peers.members.iter().filter(|pod| pod.uid != primary.uid && will_run(pod));
        (1..=desired_healthy).contains(&(standbys.count() as i64)).then_some(pdb)
    }

    /// Foretells the PDB's release by an operator that spares a pod only while its data is
    /// `healthy`. A member that is down prevents that.
    fn once_healthy(&self, operator: &str, healthy: &str, peers: &PeerGroup<'_>) -> PdbRelease {
        for pod in peers.members.iter() {
            let state = match pod.failure() {
                Some(failure) => Some(format!("is down ({failure})")),
                None => self.cluster.lasting_failure(pod),
            };
            if let Some(state) = state {
                return PdbRelease::Stays(format!(
                    "{operator} spares no pod until {healthy}, and {} {state}",
                    pod.name
                ));
            }
        }
        PdbRelease::Until(format!("{healthy}, when {operator} spares a pod again"))
    }
}

fn until_switchover(operator: &str, standby: &Pod) -> PdbRelease {
    PdbRelease::Until(format!("{} is ready and {operator} has switched over to it", standby.name))
}

/// Foretells the PDB's release by an operator that lets further pods go only from the failure
/// domain of the first. `domains` are the pod labels that may name a failure domain.
fn within_failure_domain(operator: &str, domains: &[&str], leaving: &[&Pod]) -> PdbRelease {
    let share_node = leaving.windows(2).all(|pair| pair[0].node == pair[1].node);
    let share_label = |key: &str| {
        leaving.windows(2).all(|pair| {
            pair[0].labels.contains(key) && pair[0].labels.get(key) == pair[1].labels.get(key)
        })
    };
    if share_node {
        PdbRelease::Clears(format!(
            "once the first is down, {operator} lets the rest of the node follow"
        ))
    } else if domains.iter().any(|key| share_label(key)) {
        PdbRelease::Until(format!(
            "{operator} lets them follow the first, as it does within one failure domain"
        ))
    } else {
        PdbRelease::Stays(format!("{operator} lets only one failure domain be down at a time"))
    }
}

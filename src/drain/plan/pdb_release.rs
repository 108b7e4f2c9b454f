//! What becomes of a PDB that, as it stands, never lets a pod go: an operator may change it, or the
//! pods may finish.

use rustc_hash::FxHashSet;

use super::peers::{PeerGroup, PeerGroups};
use super::replacement::pods_of;
use crate::drain::operators::{self, Operator, ReleaseRule, has_label};
use crate::drain::options::Cordoning;
use crate::drain::pdb::Pdbs;
use crate::drain::snapshot::{Backends, Longhorn, Pdb, Pod, Snapshot, WorkloadRef};
use crate::k8s::Str;
use crate::words;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PdbRelease {
    /// The operator ends it in the course of the drain, in this way.
    Clears(String),
    /// The operator ends it on this condition, which cannot be seen from here.
    Until(String),
    /// What decides whether the operator ends it cannot be read, for this reason.
    Unknown(String),
    /// It has only pods that run once, and a finished pod passes any PDB.
    UntilFinished,
    /// The operator would end it, but for this.
    Stays(String),
}

pub struct Holds<'p, 'a> {
    pub cluster: &'a Snapshot,
    pub pdbs: &'p Pdbs<'a>,
    pub backends: &'p Backends<'a>,
    pub peers: &'p PeerGroups<'a>,
    pub cordoning: Cordoning,
    /// The names of the nodes to drain.
    pub drained: FxHashSet<&'a Str>,
}

impl<'a> Holds<'_, 'a> {
    /// For a PDB and the leaving pods that it holds.
    pub fn of(&self, pdb: &'a Pdb, held: &[&'a Pod]) -> Option<PdbRelease> {
        if held.iter().all(|pod| operators::will_finish(pod, &self.cluster.workloads)) {
            let status = self.pdbs.status(pdb);
            let mut active = status.pods.iter().filter(|pod| pod.is_active());
            return active
                .all(|pod| operators::runs_once(pod))
                .then_some(PdbRelease::UntilFinished);
        }
        let pod = *held.first()?;
        let operator = operators::of_pdb(pdb, pod)?;
        let (name, peers) = (operator.name, self.peers.of(pod));
        match operator.release {
            ReleaseRule::Never => None,
            ReleaseRule::ByReplicas => Some(self.by_replicas(name, pod)),
            ReleaseRule::OnEviction { how, webhook } => self.on_eviction(name, how, webhook, peers),
            ReleaseRule::Switchover { deletes_pods, .. } => {
                let primary = held.iter().find(|pod| operator.is_primary(pod))?;
                Some(self.switchover(operator, deletes_pods, primary, peers?))
            }
            ReleaseRule::WhenHealthy { healthy, needs_two_of } => {
                let members = &peers?.members;
                let count = |label| members.iter().filter(|pod| has_label(pod, label)).count();
                match needs_two_of.iter().find(|label| count(label) == 1) {
                    _ if self.spares_one(pdb) => None,
                    Some((role, _)) => {
                        Some(PdbRelease::Stays(format!("only one pod is labelled {role}")))
                    }
                    None => Some(until_healthy(self.cluster, name, healthy, peers?)),
                }
            }
            ReleaseRule::ByFailureDomain { healthy, .. } if !self.spares_one(pdb) => {
                Some(until_healthy(self.cluster, name, healthy, peers?))
            }
            ReleaseRule::ByFailureDomain { domains, .. } => {
                Some(by_failure_domain(name, domains, held))
            }
        }
    }

    /// Longhorn counts a volume's other replicas only on nodes that are up and not cordoned.
    fn by_replicas(&self, name: &str, manager: &Pod) -> PdbRelease {
        let clears = PdbRelease::Clears(format!(
            "{name} removes the PDB once the node's volumes have detached"
        ));
        let longhorn = match self.cluster.longhorn.get(&manager.namespace) {
            Some(Ok(longhorn)) if Longhorn::runs_replicas(manager) => longhorn,
            Some(Err(gap)) if Longhorn::runs_replicas(manager) => {
                return PdbRelease::Unknown(format!(
                    "{name} keeps a node that has a volume's last replica, and {gap}"
                ));
            }
            _ => return clears,
        };
        let stays = |name: &Str| match self.cluster.node(name) {
            Some(node) => {
                !self.drained.contains(name) && !node.spec.unschedulable && node.is_ready()
            }
            None => self.cluster.other_nodes.is_err(),
        };
        let holding = longhorn.holding(&manager.node, stays);
        let volumes = words::list(holding.iter().map(|replica| replica.volume()));
        if holding.is_empty() {
            clears
        } else if longhorn.rebuilds_replicas() {
            PdbRelease::Until(format!(
                "{name} has rebuilt the replicas of {volumes} on other nodes"
            ))
        } else {
            PdbRelease::Stays(format!(
                "no node that stays in service has a healthy {name} replica of {volumes}"
            ))
        }
    }

    fn spares_one(&self, pdb: &'a Pdb) -> bool {
        let status = self.pdbs.status(pdb);
        status.terms.as_ref().is_ok_and(|terms| terms.desired_healthy < status.attainable)
    }

    fn on_eviction(
        &self,
        name: &str,
        how: &str,
        webhook: Option<&str>,
        peers: Option<&PeerGroup<'_>>,
    ) -> Option<PdbRelease> {
        if let Some(webhook) = webhook {
            let mut configurations = self.cluster.webhooks.iter().flatten();
            configurations.find(|it| it.metadata.name.contains(webhook))?;
            let is_down = self.backends.iter().any(|backend| {
                backend.webhooks.iter().any(|(it, _)| it.metadata.name.contains(webhook))
                    && backend.service.is_ok()
                    && backend.serving().next().is_none()
            });
            if is_down {
                return Some(PdbRelease::Stays(format!("{webhook} has no ready pod")));
            }
        }
        Some(match peers.is_some_and(|it| it.lost() > 1) {
            true => PdbRelease::Stays(format!(
                "{name} moves one pod at a time, and the first has no room"
            )),
            false => PdbRelease::Clears(format!("{name} {how} when its eviction is requested")),
        })
    }

    fn switchover(
        &self,
        operator: &Operator,
        deletes_pods: bool,
        primary: &'a Pod,
        peers: &PeerGroup<'a>,
    ) -> PdbRelease {
        let (name, own_turn) = (operator.name, peers.leaving(primary).map_or(0, |it| it.turn));
        let standbys = || peers.members.iter().copied().filter(|pod| pod.uid != primary.uid);
        if deletes_pods && standbys().next().is_none() {
            return self.without_standby(name, primary);
        }
        let is_schedulable =
            |pod: &Pod| self.cluster.node(&pod.node).is_none_or(|it| !it.spec.unschedulable);
        let can_take_over = |pod: &&Pod| match peers.leaving(pod) {
            Some(it) if it.turn <= own_turn || deletes_pods => it.is_replaced,
            Some(_) => self.cordoning == Cordoning::EachInTurn && is_schedulable(pod),
            None => deletes_pods || is_schedulable(pod),
        };
        let mut candidates = standbys().filter(can_take_over);
        if let Some(pdb) = standbys().find_map(|pod| self.holds_former_primary(pod, primary, peers))
        {
            let pdb = &pdb.metadata.name;
            PdbRelease::Stays(format!("after a switchover, PDB {pdb} would hold it as a standby"))
        } else if candidates.clone().any(Pod::is_ready) {
            PdbRelease::Clears(format!("{name} switches to another primary after the cordon"))
        } else if let Some(standby) = candidates.find(|pod| self.is_viable(pod)) {
            until_switchover(name, standby)
        } else {
            PdbRelease::Stays("no ready standby can take over on a schedulable node".into())
        }
    }

    /// A standby gets the label of its role only once it runs. So a primary is alone only if its
    /// StatefulSet wants no other pod.
    fn without_standby(&self, name: &str, primary: &Pod) -> PdbRelease {
        let workloads = &self.cluster.workloads;
        let set = WorkloadRef::of(primary, workloads).workload(workloads).found();
        let Some(set) = set.filter(|it| it.replicas > 1) else {
            return PdbRelease::Clears(format!(
                "{name} deletes a lone primary itself after the cordon"
            ));
        };
        match pods_of(self.cluster, set).find(|pod| pod.uid != primary.uid && self.is_viable(pod)) {
            Some(standby) => until_switchover(name, standby),
            None => {
                PdbRelease::Stays("none of its standbys is running, so none can take over".into())
            }
        }
    }

    /// Whether it is ready, or may soon be.
    fn is_viable(&self, pod: &Pod) -> bool {
        pod.failure().is_none() && !self.cluster.is_long_unready(pod)
    }

    /// The standbys' PDB, if it cannot spare the primary once that is one of them.
    fn holds_former_primary(
        &self,
        standby: &Pod,
        primary: &Pod,
        peers: &PeerGroup<'a>,
    ) -> Option<&'a Pdb> {
        let pdb = self.pdbs.most_specific(standby).filter(|pdb| !pdb.covers(primary))?;
        let desired = self.pdbs.status(pdb).terms.as_ref().ok()?.desired_healthy;
        let is_lost = |pod: &Pod| {
            !self.is_viable(pod) || peers.leaving(pod).is_some_and(|it| !it.is_replaced)
        };
        let standbys = peers.members.iter().filter(|pod| pod.uid != primary.uid && !is_lost(pod));
        // One of them has become the primary.
        (1..=desired).contains(&(standbys.count() as i64)).then_some(pdb)
    }
}

fn until_switchover(name: &str, standby: &Pod) -> PdbRelease {
    PdbRelease::Until(format!("{} is ready and {name} has switched over to it", standby.name))
}

fn until_healthy(
    cluster: &Snapshot,
    name: &str,
    healthy: &str,
    peers: &PeerGroup<'_>,
) -> PdbRelease {
    let state = |pod: &Pod| {
        pod.failure().map(|it| format!("is down ({it})")).or_else(|| cluster.lasting_failure(pod))
    };
    match peers.members.iter().find_map(|pod| Some((&pod.name, state(pod)?))) {
        Some((pod, state)) => {
            PdbRelease::Stays(format!("{name} spares no pod until {healthy}, and {pod} {state}"))
        }
        None => PdbRelease::Until(format!("{healthy}, when {name} spares a pod again")),
    }
}

fn by_failure_domain(name: &str, domains: &[&str], held: &[&Pod]) -> PdbRelease {
    let is_shared = |of: &dyn Fn(&Pod) -> Option<&str>| {
        held.windows(2).all(|pair| of(pair[0]).is_some() && of(pair[0]) == of(pair[1]))
    };
    if is_shared(&|pod| Some(&pod.node)) {
        PdbRelease::Clears(format!(
            "once the first is down, {name} lets the rest of the node follow"
        ))
    } else if domains.iter().any(|key| is_shared(&|pod| pod.labels.get(key))) {
        PdbRelease::Until(format!(
            "{name} lets them follow the first, as it does within one failure domain"
        ))
    } else {
        PdbRelease::Stays(format!("{name} lets only one failure domain be down at a time"))
    }
}

//! What a row of the table of operators says.

use crate::drain::snapshot::{Pdb, Pod};

/// One kind of pod of one operator.
pub struct Operator {
    pub name: &'static str,
    /// Its pods have all of these labels.
    pub labels: &'static [Label],
    /// How to tell a PDB of its making that has no owner reference.
    pub pdb_marks: &'static [PdbMark],
    pub role: Role,
    pub peers: Option<Peers>,
    pub release: ReleaseRule,
    /// The words in which its webhook denies the eviction of a pod that it cannot move.
    pub final_denial: Option<&'static str>,
    /// What to change in place of the PDB.
    pub setting: &'static str,
}

/// A key, and its possible values. `*` at the start of one stands for any text. With no value, the
/// key must be absent.
pub type Label = (&'static str, &'static [&'static str]);

pub enum PdbMark {
    Named(&'static str),
    /// Its selector has all of these keys.
    Selects(&'static [&'static str]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is replaced on another node.
    Replica,
    /// It belongs to its node. It is evicted, and nothing replaces it elsewhere.
    OfNode,
    /// It belongs to its node, and its operator puts it straight back in spite of a cordon.
    PutBack,
    /// It serves the other pods of its node, as the holder of their mounts does. It goes after them,
    /// and nothing replaces it elsewhere.
    NodeHelper,
    /// It belongs to another pod and goes with that one. Evicting it first does harm.
    OfPod,
}

/// Pods that stand in for each other.
#[derive(Clone, Copy)]
pub enum Peers {
    /// Those with the same value of this label.
    By(&'static str),
    /// Those with the same controller.
    ByController,
    /// Each has a Deployment of its own, so only together do they have replicas.
    Deployments { by: &'static str, has_quorum: bool },
}

/// When the operator lets a pod go that its PDB holds.
#[derive(Clone, Copy)]
pub enum ReleaseRule {
    Never,
    /// After the cordon, once Longhorn's drain policy lets the node's replicas stop.
    ByReplicas,
    /// It does this when the eviction is requested, if it has a webhook of this name.
    OnEviction {
        how: &'static str,
        webhook: Option<&'static str>,
    },
    /// After the cordon, once a standby has taken over from the pod with one of these labels.
    Switchover {
        primary: &'static [Label],
        /// It deletes a lone primary, and a standby on a cordoned node, by itself.
        deletes_pods: bool,
    },
    /// While its data is healthy, unless one pod alone has one of these labels.
    WhenHealthy {
        healthy: &'static str,
        needs_two_of: &'static [Label],
    },
    /// The same, and after one pod also the rest of its failure domain, which these labels may name.
    ByFailureDomain {
        healthy: &'static str,
        domains: &'static [&'static str],
    },
}

pub fn has_label(pod: &Pod, (key, patterns): &Label) -> bool {
    let Some(value) = pod.labels.get(key) else { return patterns.is_empty() };
    (patterns.iter())
        .any(|it| it.strip_prefix('*').map_or(value == *it, |end| value.ends_with(end)))
}

impl Operator {
    pub fn runs(&self, pod: &Pod) -> bool {
        self.labels.iter().all(|label| has_label(pod, label))
    }

    pub fn marks(&self, pdb: &Pdb) -> bool {
        let selects = |key: &&str| pdb.spec.selector.as_ref().is_some_and(|it| it.mentions(key));
        self.pdb_marks.iter().any(|mark| match mark {
            PdbMark::Named(name) => pdb.metadata.name == *name,
            PdbMark::Selects(keys) => keys.iter().all(selects),
        })
    }

    pub fn is_primary(&self, pod: &Pod) -> bool {
        let ReleaseRule::Switchover { primary, .. } = self.release else { return false };
        primary.iter().any(|label| has_label(pod, label))
    }

    pub fn has_deployment_per_pod(&self) -> bool {
        matches!(self.peers, Some(Peers::Deployments { .. }))
    }

    /// What the pod's peers have in common.
    pub fn peers_name<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        match self.peers? {
            Peers::By(key) | Peers::Deployments { by: key, .. } => pod.labels.get(key),
            Peers::ByController => Some(&pod.controller.as_deref()?.name),
        }
    }
}

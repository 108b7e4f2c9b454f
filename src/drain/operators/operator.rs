//! What a row of the table of operators says.

use crate::drain::snapshot::{Pdb, Pod};

/// One kind of pod of one operator.
pub struct Operator {
    pub name: &'static str,
    /// The pods have all of these labels.
    pub labels: &'static [Label],
    /// How to tell a PDB of the operator's making that has no owner reference.
    pub pdb_marks: &'static [PdbMark],
    pub role: Role,
    pub peers: Option<Peers>,
    pub release: ReleaseRule,
    /// The words in which the operator's webhook denies the eviction of a pod that it cannot move.
    pub final_denial: Option<&'static str>,
    /// What to change in place of the PDB.
    pub setting: &'static str,
}

/// A label's key, and its possible values. `*` at the start of a value stands for any text. With no
/// value, the key must be absent.
pub(crate) type Label = (&'static str, &'static [&'static str]);

/// A sign that an operator made a PDB.
pub enum PdbMark {
    Named(&'static str),
    /// The PDB's selector has all of these keys.
    Selects(&'static [&'static str]),
}

/// What becomes of a pod when its node is drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The pod is replaced on another node.
    Replica,
    /// The pod belongs to its node. It is evicted, and nothing replaces it elsewhere.
    OfNode,
    /// The pod belongs to its node, and its operator puts it straight back in spite of a cordon.
    PutBack,
    /// The pod serves the other pods of its node, as the holder of their mounts does. It goes after
    /// them, and nothing replaces it elsewhere.
    NodeHelper,
    /// The pod belongs to another pod and goes with that one. Evicting it first does harm.
    OfPod,
}

/// Which of an operator's pods stand in for each other.
#[derive(Clone, Copy)]
pub enum Peers {
    /// The pods with the same value of this label.
    By(&'static str),
    /// The pods with the same controller.
    ByController,
    /// Each pod has a Deployment of its own, so only together do they have replicas.
    Deployments { by: &'static str, has_quorum: bool },
}

/// When the operator lets a pod go that its PDB holds.
#[derive(Clone, Copy)]
pub enum ReleaseRule {
    Never,
    /// After the cordon, once Longhorn's drain policy lets the node's replicas stop.
    ByReplicas,
    /// When the eviction is requested, if the webhook of this name is installed. `how` says what
    /// the operator then does.
    OnEviction {
        how: &'static str,
        webhook: Option<&'static str>,
    },
    /// After the cordon, once a standby has taken over from the pod with one of these labels.
    Switchover {
        primary: &'static [Label],
        /// Whether the operator deletes a lone primary, and a standby on a cordoned node, by
        /// itself.
        deletes_pods: bool,
    },
    /// While the data is healthy, unless one pod alone has one of these labels.
    WhenHealthy {
        healthy: &'static str,
        needs_two_of: &'static [Label],
    },
    /// While the data is healthy. Once one pod has gone, the rest of its failure domain may go too.
    /// The labels in `domains` may name that domain.
    ByFailureDomain {
        healthy: &'static str,
        domains: &'static [&'static str],
    },
}

/// Whether the pod has one of the label's values, or lacks a label that must be absent.
pub(crate) fn has_label(pod: &Pod, (key, patterns): &Label) -> bool {
    let Some(value) = pod.labels.get(key) else { return patterns.is_empty() };
    patterns.iter().any(|pattern| match pattern.strip_prefix('*') {
        Some(suffix) => value.ends_with(suffix),
        None => value == *pattern,
    })
}

impl Operator {
    /// Whether this row describes the pod.
    pub fn runs(&self, pod: &Pod) -> bool {
        self.labels.iter().all(|label| has_label(pod, label))
    }

    /// Whether the PDB has a sign of this operator's making.
    pub fn marks(&self, pdb: &Pdb) -> bool {
        let selects =
            |key: &&str| pdb.spec.selector.as_ref().is_some_and(|selector| selector.mentions(key));
        self.pdb_marks.iter().any(|mark| match mark {
            PdbMark::Named(name) => pdb.metadata.name == *name,
            PdbMark::Selects(keys) => keys.iter().all(selects),
        })
    }

    /// Whether the pod is one that the operator switches over before it lets the pod go.
    pub fn is_primary(&self, pod: &Pod) -> bool {
        let ReleaseRule::Switchover { primary, .. } = self.release else { return false };
        primary.iter().any(|label| has_label(pod, label))
    }

    pub fn has_deployment_per_pod(&self) -> bool {
        matches!(self.peers, Some(Peers::Deployments { .. }))
    }

    /// The name that the pod and its peers have in common.
    pub fn peers_name<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        match self.peers? {
            Peers::By(key) | Peers::Deployments { by: key, .. } => pod.labels.get(key),
            Peers::ByController => Some(&pod.controller.as_deref()?.name),
        }
    }
}

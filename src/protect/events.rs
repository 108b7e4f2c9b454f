//! What `protect` tells whoever is watching it.

use crate::drain;
use crate::k8s::{ObjectRef, Str};
use crate::report::Finding;

/// One thing that has happened.
#[derive(Clone, Debug)]
pub(crate) enum Event {
    /// The temporary PDBs are in place.
    Protecting {
        workloads: usize,
        temporary_pdbs: usize,
    },
    NodeJoined(Str),
    /// Another tool has cordoned the node, or has tainted it for removal.
    NodeDraining(Str),
    NodeBackInService(Str),
    NodeDeleted(Str),
    /// A workload has arrived on the watched nodes, or what keeps it up has changed.
    CoverageChanged {
        workload: ObjectRef,
        coverage: Coverage,
    },
    /// A step of a surge, or of its rollback.
    Surge(drain::Event),
    /// Something has gone wrong, and the run goes on.
    Problem(Box<Finding>),
    /// A signal has come, and the workloads stay protected until the command has ended.
    AwaitingCommand,
    /// The command has succeeded, and the workloads stay protected until the time of `--until`.
    CommandEnded,
    /// This many temporary PDBs have been removed.
    Removed {
        temporary_pdbs: usize,
    },
}

/// What stands between a workload and another tool's evictions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Coverage {
    TemporaryPdb,
    OwnPdb(Str),
    /// Its own PDB, of this name, allows no eviction, and nothing gets its pods past that.
    BlockingPdb(Str),
    /// Nothing does, for this reason.
    Unprotected(String),
}

/// How the run stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    /// The nodes that are being drained, and still have a workload's pod.
    pub nodes: Vec<NodeProgress>,
    pub watched_nodes: usize,
    pub protected_workloads: usize,
    /// What the run as a whole waits for. It reads after "waiting for".
    pub awaited: Option<String>,
}

/// A node that is being drained.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NodeProgress {
    pub name: Str,
    pub holds: Vec<Hold>,
}

/// A workload whose pod a PDB keeps on a node for now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hold {
    /// As `NS/NAME`.
    pub workload: String,
    /// What would let the pod go. It reads after "waiting for".
    pub awaited: String,
}

/// Whoever shows a run as it goes.
pub(crate) trait Observer {
    fn event(&self, event: &Event);
    /// Replaces what was told before. `None` means that the run is over.
    fn progress(&self, progress: Option<&Progress>);
}

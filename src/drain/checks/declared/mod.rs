//! The checks that need no node. They judge workloads as their templates declare them, at the fewest
//! replicas that each runs, and take their rules from the checks on a drain.
//!
//! Manifests are seldom the whole cluster. So a rule here reports only what the input proves, and is
//! silent where an object that is kept elsewhere could make it wrong.

mod admission;
mod invalid_pdbs;
mod pdbs;
mod references;
mod replicas;
mod rollouts;
mod webhooks;

use rustc_hash::FxHashSet;

use crate::drain::operators;
use crate::drain::pdb::Pdbs;
use crate::drain::snapshot::gather::manifests::ManifestObjects;
use crate::drain::snapshot::{
    Listing, Pod, PodIndex, Pods, Scale, Service, Snapshot, Template, Templates,
};
use crate::k8s::ObjectRef;
use crate::report::Finding;

/// All that the checks of declared workloads read.
#[derive(Clone, Copy)]
pub(crate) struct DeclaredInput<'r> {
    pub templates: &'r Templates,
    /// The pods that run now. Manifests alone have none.
    pub running: &'r Pods,
    pub services: &'r Listing<Service>,
    /// The cluster, where the input has nodes.
    pub cluster: Option<&'r Snapshot>,
    /// The objects in the files, where those are all that is known.
    pub manifests: Option<&'r ManifestObjects<'r>>,
}

impl DeclaredInput<'_> {
    /// Whether the input is only manifests: no server was asked, and the files are no dump of one.
    fn are_files_alone(&self) -> bool {
        self.manifests.is_some() && self.cluster.is_none()
    }
}

/// What the checks of declared workloads conclude.
#[derive(Default)]
pub(crate) struct DeclaredOutcome {
    pub findings: Vec<Finding>,
    /// The workloads of one replica. Each has its finding here, and so none in the drain of its node.
    pub single_replicas: FxHashSet<ObjectRef>,
    /// The PDBs to which a manifest gives another number of pods. What they allow today is moot.
    pub rescaled_pdbs: FxHashSet<ObjectRef>,
    /// The PDBs that an operator manages, or that select pods whose number no template tells.
    pub uncounted_pdbs: Vec<ObjectRef>,
}

/// The declared workloads as a cluster without nodes, in which one pod stands in for all replicas of
/// a workload. The disruption controller's arithmetic works on it as on a real cluster.
struct StandIns<'r> {
    input: DeclaredInput<'r>,
    cluster: &'r Snapshot,
    pdbs: Pdbs<'r>,
    /// The stand-ins and bare pods that a drain would evict. A DaemonSet's is not among them.
    evicted: Vec<&'r Pod>,
    /// An index of the pods that really run.
    running: PodIndex<'r>,
}

pub(crate) fn check(input: DeclaredInput<'_>) -> DeclaredOutcome {
    // A bare pod that runs once, as a chart's test does, finishes and then counts for nothing.
    let bare_pods =
        input.running.all().iter().filter(|pod| {
            pod.controller.is_none() && pod.is_active() && !operators::runs_once(pod)
        });
    let cluster = input.templates.snapshot(bare_pods);
    let is_evicted = |pod: &&Pod| {
        !matches!(input.templates.behind(pod), Some(Template { scale: Scale::EachNode, .. }))
    };
    let stand_ins = StandIns {
        input,
        cluster: &cluster,
        pdbs: Pdbs::new(&cluster),
        evicted: cluster.pods.all().iter().filter(is_evicted).collect(),
        running: PodIndex::new(input.running),
    };

    let mut declared = pdbs::check(&stand_ins);
    let single_replicas = replicas::single_replicas(&stand_ins);
    declared.single_replicas =
        single_replicas.iter().filter_map(|finding| finding.object.clone()).collect();
    declared.findings.extend(single_replicas);
    declared.findings.extend(replicas::without_pdb(&stand_ins));
    if let Some(manifests) = input.manifests {
        declared.findings.extend(admission::check(manifests, input.templates));
        declared.findings.extend(references::check(manifests));
        declared.findings.extend(rollouts::check(manifests, input.templates));
        declared.findings.extend(webhooks::check(manifests, input.templates, input.services));
        declared.findings.extend(invalid_pdbs::of_removed_version(manifests));
    }
    declared
}

//! What the disruption controller would make of each PodDisruptionBudget.

mod status;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::operators;
use super::snapshot::{Hpa, Pdb, Pod, PodIndex, SelectorIndex, Snapshot, WorkloadRef};
pub use status::Terms;
pub(crate) use status::{PdbStatus, StatusError};

/// The PDBs of a snapshot, indexed by the pods that they select.
pub struct Pdbs<'a> {
    cluster: &'a Snapshot,
    by_namespace: FxHashMap<&'a str, SelectorIndex<'a, &'a Pdb>>,
    pods: PodIndex<'a>,
    statuses: RefCell<FxHashMap<*const Pdb, Rc<PdbStatus<'a>>>>,
    selecting_nothing: RefCell<FxHashMap<&'a str, Rc<[&'a Pdb]>>>,
    /// The HorizontalPodAutoscalers, by the namespace and name of their target.
    hpas: FxHashMap<(&'a str, &'a str), Vec<&'a Hpa>>,
}

impl<'a> Pdbs<'a> {
    pub fn new(cluster: &'a Snapshot) -> Self {
        let mut by_namespace: FxHashMap<&str, SelectorIndex<'_, _>> = FxHashMap::default();
        for pdb in cluster.pdbs.seen() {
            if let Some(selector) = &pdb.spec.selector {
                by_namespace.entry(&pdb.metadata.namespace).or_default().insert(selector, pdb);
            }
        }
        let pods = PodIndex::new(&cluster.pods);
        let mut hpas: FxHashMap<_, Vec<&Hpa>> = FxHashMap::default();
        for hpa in cluster.hpas.seen() {
            hpas.entry((&*hpa.metadata.namespace, &*hpa.spec.scale_target_ref.name))
                .or_default()
                .push(hpa);
        }
        Self {
            cluster,
            by_namespace,
            pods,
            statuses: RefCell::default(),
            selecting_nothing: RefCell::default(),
            hpas,
        }
    }

    /// The PDBs that select the pod, in order of name.
    pub fn covering(&self, pod: &Pod) -> Vec<&'a Pdb> {
        let index = self.by_namespace.get(pod.namespace.as_str());
        let mut pdbs = index.map(|index| index.candidates(&pod.labels)).unwrap_or_default();
        pdbs.retain(|pdb| pdb.covers(pod));
        pdbs.sort_by_key(|pdb| &pdb.metadata.name);
        pdbs
    }

    /// The PDB that a pod is judged by. Of several, this is the one to keep, so that one fix is
    /// enough: one that an operator would restore, then the one that selects the fewest pods, then
    /// the one that requires the most.
    pub fn most_specific(&self, pod: &Pod) -> Option<&'a Pdb> {
        let pdbs = self.covering(pod);
        if let [only] = pdbs[..] {
            return Some(only);
        }
        pdbs.into_iter().min_by_key(|pdb| {
            let status = self.status(pdb);
            let desired_healthy = status.terms.as_ref().ok().map(|terms| terms.desired_healthy);
            (
                !operators::manages(pdb),
                status.pods.len(),
                Reverse(desired_healthy),
                &pdb.metadata.name,
            )
        })
    }

    /// The namespace's PDBs that select no pod. Operators' PDBs are left out, since some of them
    /// select pods only at times.
    pub fn selecting_nothing(&self, namespace: &'a str) -> Rc<[&'a Pdb]> {
        let find = || {
            let all = self.cluster.pdbs.within(namespace).into_iter().flatten();
            all.filter(|pdb| !operators::manages(pdb) && self.status(pdb).pods.is_empty()).collect()
        };
        self.selecting_nothing.borrow_mut().entry(namespace).or_insert_with(find).clone()
    }

    /// The HorizontalPodAutoscaler that decides how many pods a PDB has of this workload.
    pub fn hpa(&self, workload: &WorkloadRef) -> Option<&'a Hpa> {
        let target = workload.object();
        let named = self.hpas.get(&(&*workload.namespace, &*target.name))?;
        named.iter().copied().find(|hpa| hpa.spec.scale_target_ref.kind == target.kind)
    }

    /// The status that the PDB would have if it selected only these pods.
    pub fn status_over(&self, pdb: &Pdb, pods: Vec<&'a Pod>) -> PdbStatus<'a> {
        PdbStatus::new(self.cluster, pdb, pods)
    }

    /// The status that the disruption controller would compute for the PDB.
    pub fn status(&self, pdb: &'a Pdb) -> Rc<PdbStatus<'a>> {
        let mut statuses = self.statuses.borrow_mut();
        let status = statuses.entry(pdb).or_insert_with(|| {
            let matching = |selector| self.pods.matching(Some(&pdb.metadata.namespace), selector);
            let pods = pdb.spec.selector.as_ref().map(matching).unwrap_or_default();
            Rc::new(PdbStatus::new(self.cluster, pdb, pods))
        });
        status.clone()
    }
}

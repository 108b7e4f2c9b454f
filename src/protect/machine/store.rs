//! The pods, PDBs and scales that the watches show. Each change names the workloads that it touches.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::cluster::WatchEvent;
use crate::k8s::{ObjectRef, Str};
use crate::protect::objects::{Pdb, Pod, Scale};
use crate::protect::writes::pdb_name;

/// The objects of the whole cluster that bear on a workload's protection.
#[derive(Default)]
pub(crate) struct Store {
    /// By workload, and then by UID.
    pods: FxHashMap<ObjectRef, FxHashMap<Str, Pod>>,
    /// By UID, the key under which each pod is in `pods`.
    workload_of_pod: FxHashMap<Str, ObjectRef>,
    /// By namespace, and then by name.
    pdbs: BTreeMap<Str, BTreeMap<Str, Pdb>>,
    /// How many pods each workload wants. One that has been deleted wants none.
    replicas: FxHashMap<ObjectRef, usize>,
}

/// The workloads that a change may have made a difference to.
pub(crate) type Touched = BTreeSet<ObjectRef>;

impl Store {
    pub(crate) fn pods_of(&self, workload: &ObjectRef) -> impl Iterator<Item = &Pod> + use<'_> {
        self.pods.get(workload).into_iter().flat_map(|pods| pods.values())
    }

    pub(crate) fn desired_replicas(&self, workload: &ObjectRef) -> Option<usize> {
        self.replicas.get(workload).copied()
    }

    pub(crate) fn pdb(&self, namespace: &str, name: &str) -> Option<&Pdb> {
        self.pdbs.get(namespace)?.get(name)
    }

    pub(crate) fn pdbs_in(&self, namespace: &str) -> impl Iterator<Item = &Pdb> + use<'_> {
        self.pdbs.get(namespace).into_iter().flat_map(|pdbs| pdbs.values())
    }

    /// Those of every run.
    pub(crate) fn temporary_pdbs(&self) -> impl Iterator<Item = &Pdb> {
        self.pdbs.values().flat_map(|pdbs| pdbs.values()).filter(|pdb| pdb.record.is_some())
    }

    /// The workloads with a pod for which `test` holds.
    pub(crate) fn workloads_with(&self, test: &dyn Fn(&Pod) -> bool) -> Touched {
        let mut workloads = Touched::new();
        for (workload, pods) in &self.pods {
            if pods.values().any(test) {
                workloads.insert(workload.clone());
            }
        }
        workloads
    }

    pub(crate) fn apply_pods(&mut self, event: WatchEvent<Pod>) -> Touched {
        let mut touched = Touched::new();
        match event {
            WatchEvent::Applied(pod) => self.put_pod(pod, &mut touched),
            WatchEvent::Deleted(pod) => {
                touched.extend(self.remove_pod(&pod.uid).map(|removed| removed.workload));
            }
            WatchEvent::Replaced(pods) => {
                let mut gone: BTreeSet<Str> = self.workload_of_pod.keys().cloned().collect();
                for pod in pods {
                    gone.remove(&pod.uid);
                    self.put_pod(pod, &mut touched);
                }
                for uid in gone {
                    touched.extend(self.remove_pod(&uid).map(|removed| removed.workload));
                }
            }
            WatchEvent::Stale(_) => {}
        }
        touched
    }

    fn put_pod(&mut self, pod: Pod, touched: &mut Touched) {
        let before = self.remove_pod(&pod.uid);
        if before.as_ref() != Some(&pod) {
            touched.insert(pod.workload.clone());
            touched.extend(before.as_ref().map(|before| before.workload.clone()));
        }
        if before.is_none_or(|before| before.labels != pod.labels) {
            touched.extend(self.workloads_whose_temporary_pdb_selects(&pod));
        }
        self.workload_of_pod.insert(pod.uid.clone(), pod.workload.clone());
        self.pods.entry(pod.workload.clone()).or_default().insert(pod.uid.clone(), pod);
    }

    /// The selector of such a PDB must be narrowed, so that it leaves this pod of another workload out.
    fn workloads_whose_temporary_pdb_selects(&self, pod: &Pod) -> Touched {
        let mut workloads = Touched::new();
        for pdb in self.pdbs_in(pod.namespace()) {
            if pdb.record.is_some() && pdb.selects(pod) && pdb.name != pdb_name(&pod.workload) {
                workloads.extend(self.workloads_under(pdb));
            }
        }
        workloads
    }

    fn remove_pod(&mut self, uid: &Str) -> Option<Pod> {
        let workload = self.workload_of_pod.remove(uid)?;
        let pods = self.pods.get_mut(&workload)?;
        let removed = pods.remove(uid);
        if pods.is_empty() {
            self.pods.remove(&workload);
        }
        removed
    }

    fn workloads_under(&self, pdb: &Pdb) -> Touched {
        self.workloads_with(&|pod| pod.namespace() == pdb.namespace && pdb.selects(pod))
    }

    pub(crate) fn apply_pdbs(&mut self, event: WatchEvent<Pdb>) -> Touched {
        match event {
            WatchEvent::Applied(pdb) => {
                let pdbs = self.pdbs.entry(pdb.namespace.clone()).or_default();
                match pdbs.insert(pdb.name.clone(), pdb.clone()) {
                    Some(before)
                        if before.uid == pdb.uid && before.generation == pdb.generation =>
                    {
                        Touched::new()
                    }
                    before => self.workloads_under_own_pdbs(before.iter().chain([&pdb])),
                }
            }
            WatchEvent::Deleted(pdb) => {
                if let Some(pdbs) = self.pdbs.get_mut(&pdb.namespace) {
                    pdbs.remove(&pdb.name);
                }
                self.workloads_under_own_pdbs([&pdb].into_iter())
            }
            WatchEvent::Replaced(pdbs) => {
                self.pdbs.clear();
                for pdb in pdbs {
                    self.pdbs
                        .entry(pdb.namespace.clone())
                        .or_default()
                        .insert(pdb.name.clone(), pdb);
                }
                self.pods.keys().cloned().collect()
            }
            WatchEvent::Stale(_) => Touched::new(),
        }
    }

    /// A temporary PDB changes nothing about how its workload is assessed.
    fn workloads_under_own_pdbs<'p>(&self, pdbs: impl Iterator<Item = &'p Pdb>) -> Touched {
        pdbs.filter(|pdb| pdb.record.is_none()).flat_map(|pdb| self.workloads_under(pdb)).collect()
    }

    /// Any change to a workload counts, as its strategy and its rollout decide whether it is surged.
    pub(crate) fn apply_scales(&mut self, kind: &str, event: WatchEvent<Scale>) -> Touched {
        let mut touched = Touched::new();
        let scales = match event {
            WatchEvent::Applied(scale) => vec![scale],
            WatchEvent::Deleted(scale) => vec![Scale { replicas: 0, ..scale }],
            WatchEvent::Replaced(scales) => {
                for (workload, replicas) in &mut self.replicas {
                    if workload.kind == kind {
                        *replicas = 0;
                        touched.insert(workload.clone());
                    }
                }
                scales
            }
            WatchEvent::Stale(_) => Vec::new(),
        };
        for Scale { workload, replicas } in scales {
            touched.insert(workload.clone());
            self.replicas.insert(workload, replicas);
        }
        touched
    }
}

//! Whether a pod that a log wants removed belongs to a DaemonSet.

use crate::authz::Permission;
use crate::k8s::Str;

/// The characters of the suffixes that Kubernetes generates.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DaemonSetOwner {
    Of(Str),
    /// Only its name suggests it.
    Perhaps,
}

impl DaemonSetOwner {
    /// For a pod that cannot be read. `sets` are its namespace's DaemonSets, if those can.
    pub fn by_name(pod: &str, sets: Option<&[Str]>) -> Option<Self> {
        let is_generated = |word: &str| word.chars().all(|c| GENERATED.contains(c));
        let (stem, _) =
            pod.rsplit_once('-').filter(|(_, end)| end.len() == 5 && is_generated(end))?;
        if let Some(sets) = sets {
            return sets.iter().find(|set| *set == stem).cloned().map(Self::Of);
        }
        // A Deployment's pods have a hash there, and a CronJob's a time.
        let last = stem.rsplit('-').next().unwrap_or(stem);
        let is_serial = last.len() >= 6 && (is_generated(last) || last.parse::<u64>().is_ok());
        (!is_serial).then_some(Self::Perhaps)
    }
}

/// The namespace and name of the pod that the request deletes or evicts.
pub fn removed_pod(permission: &Permission) -> Option<(&str, &str)> {
    let removes = (permission.verb == "delete" && permission.is_on("", "pods"))
        || permission.is_on("", "pods/eviction");
    permission.namespace().zip(permission.name()).filter(|_| removes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_that_cannot_be_read_is_judged_by_its_name() {
        let sets = [Str::from("calico-node")];
        for (pod, sets, expected) in [
            ("calico-node-pbzsr", Some(&sets[..]), Some(DaemonSetOwner::Of("calico-node".into()))),
            ("migrate-pbzsr", Some(&sets), None),
            ("calico-node-pbzsr", None, Some(DaemonSetOwner::Perhaps)),
            ("web-5d9f7c6b8-x2x4p", None, None),
            ("report-29011230-x2x4p", None, None),
            ("db-0", None, None),
            ("my-agent", None, None),
        ] {
            assert_eq!(DaemonSetOwner::by_name(pod, sets), expected, "{pod}");
        }
    }
}

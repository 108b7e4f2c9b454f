//! Whether a pod that a log wants removed belongs to a DaemonSet.

use crate::authz::Permission;
use crate::k8s::Str;

/// The characters of the suffixes that Kubernetes generates.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";

/// The DaemonSet that a pod belongs to, as far as that is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum DaemonSetOwner {
    Of(Str),
    /// The pod could not be read, and is named as a DaemonSet's pods are.
    Perhaps,
}

impl DaemonSetOwner {
    /// Guesses the owner of a pod that cannot be read. `sets` are the DaemonSets of its namespace,
    /// if those could be listed.
    pub(crate) fn by_name(pod: &str, sets: Option<&[Str]>) -> Option<Self> {
        let is_generated = |word: &str| word.chars().all(|letter| GENERATED.contains(letter));
        let (stem, _) =
            pod.rsplit_once('-').filter(|(_, end)| end.len() == 5 && is_generated(end))?;
        if let Some(sets) = sets {
            return sets.iter().find(|set| *set == stem).cloned().map(Self::Of);
        }
        // Before the suffix, a Deployment's pod has a hash in its name, and a CronJob's has a time.
        let last = stem.rsplit('-').next().unwrap_or(stem);
        let is_serial = last.len() >= 6 && (is_generated(last) || last.parse::<u64>().is_ok());
        (!is_serial).then_some(Self::Perhaps)
    }
}

/// The namespace and name of the pod that the request deletes or evicts.
pub(crate) fn removed_pod(permission: &Permission) -> Option<(&str, &str)> {
    let removes = (permission.verb == "delete" && permission.is_on("", "pods"))
        || permission.is_on("", "pods/eviction");
    if removes { permission.namespace().zip(permission.name()) } else { None }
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

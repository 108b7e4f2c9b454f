//! The findings on PodDisruptionBudgets.

crate::report::findings! {
    NEVER_ALLOWS = "budget-never-allows" {
        meaning: "A PodDisruptionBudget requires so many ready pods that it refuses the eviction \
            even when every pod is ready. The drain would hang.",
        fix: "Apply the corrected PDB, add a replica, or drain with --surge, which starts the \
            replacement first.",
    }
    RUNS_OUT = "budget-runs-out" {
        meaning: "Some evicted pods will have no ready replacement, and their PodDisruptionBudget \
            cannot spare that many. The drain would hang partway.",
        fix: "Remove what keeps the replacements from running, or apply the corrected PDB.",
    }
    SPENT = "budget-spent" {
        meaning: "A PodDisruptionBudget allows no eviction now, because some of its pods are not \
            ready. The drain waits until they are. It is an error if they have long not been ready, \
            or belong to a rollout that is past its deadline.",
        fix: "Find out why those pods are not ready. --timeout bounds the wait.",
    }
    OVERLAP = "budgets-overlap" {
        meaning: "More than one PodDisruptionBudget selects a pod. The Eviction API refuses such a \
            pod, whatever the PDBs allow.",
        fix: "Apply the corrected selectors, which leave each pod to its most specific PDB, or \
            delete the PDB that you do not need.",
    }
    PINS_UNREADY = "budget-pins-unready-pod" {
        meaning: "A running pod is not ready, and its PodDisruptionBudget refuses to evict it until \
            enough pods are. If the pod never recovers, the drain never ends.",
        fix: "Apply the corrected PDB. With unhealthyPodEvictionPolicy: AlwaysAllow, unready \
            pods may go and ready ones are protected as before.",
    }
    FAILING = "budget-failing" {
        meaning: "The disruption controller cannot work out how many pods a PodDisruptionBudget \
            expects, so it allows no eviction. maxUnavailable and percentages need every pod's \
            owner to have a scale, which DaemonSets, Jobs and bare pods lack.",
        fix: "Apply the corrected PDB, which states minAvailable as a number.",
    }
    WEAKENED = "budget-weakened" {
        meaning: "A fix would leave pods under a PodDisruptionBudget that protects none of them, \
            lets a quorum go, or lets more go at once than their other PDB did. This id names a fix that is withheld, and no finding has it.",
        fix: "Run more replicas. --allow budget-weakened prints the weaker PDB.",
    }
    STALE = "budget-stale" {
        meaning: "The status of a PodDisruptionBudget is older than its spec. Evictions are refused \
            until the disruption controller catches up, which normally takes a moment.",
        fix: "If it lasts, check that kube-controller-manager is running.",
    }
    HANDOVER = "budget-handover" {
        meaning: "An operator holds a pod with a PodDisruptionBudget, and releases it once it has \
            moved the pod's work off the cordoned node. The drain waits for that. It is a \
            warning where the operator also waits for its data to be healthy, and unknown where \
            what decides the release cannot be read.",
        fix: "Nothing. If the wait does not end, read the operator's log.",
    }
    SHIELDS_WORK = "budget-shields-work" {
        meaning: "A PodDisruptionBudget holds pods that run once, such as a Job's. A finished pod \
            passes any PDB, so the drain waits until they have finished.",
        fix: "Nothing, if you can wait. --timeout bounds the wait.",
    }
    SELECTS_NOTHING = "budget-selects-nothing" {
        meaning: "A PodDisruptionBudget matches no pod in its namespace, so it protects nothing. \
            Its selector may be misspelt.",
        fix: "Correct its selector, or delete it if its workload is gone.",
    }
    INVALID = "budget-invalid" {
        meaning: "The server refuses a PodDisruptionBudget, so it protects nothing. It sets both \
            minAvailable and maxUnavailable, has a percentage above 100, or is written for \
            policy/v1beta1.",
        fix: "Correct the field that the finding names.",
    }
    MISSING = "budget-missing" {
        meaning: "A workload has several replicas and no PodDisruptionBudget. A node upgrade, an \
            autoscaler or kubectl drain awaits no replacement, and so can evict them all.",
        fix: "Apply the PDB, which lets one replica go at a time.",
    }
    ADDED = "budget-added" {
        meaning: "A fix would add a PodDisruptionBudget on the word of manifests alone. If the \
            cluster has one for the same pods, none of them could be evicted. This id names a fix \
            that is withheld, and no finding has it.",
        fix: "Make sure that the cluster has none, as with --live. --allow budget-added prints the PDB.",
    }
    UNKNOWN = "budget-unknown" {
        meaning: "PodDisruptionBudgets, or the scale of the workloads under one, could not be \
            read. The server still enforces them, but the drain may hang on one.",
        fix: "Grant the right that the finding names, or add the kind to the dump.",
    }
}

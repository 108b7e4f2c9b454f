//! The findings of `protect`. Those on a node's drain are the drain's.

crate::report::findings! {
    NOT_PROTECTED = "not-protected" {
        meaning: "Neither a surge nor a PodDisruptionBudget can keep a workload up while another tool drains its node. It gets no temporary PDB, so the drain still finishes.",
        fix: "Remove the reason that the finding gives, or accept that the workload is down until its replacement is ready.",
    }
    NODE_LEFT_ALONE = "node-left-alone" {
        meaning: "A node was cordoned, or tainted for removal, before protect started. Its pods are not protected for as long as it stays so.",
        fix: "Uncordon the node, or move its pods with kubectl safeops drain.",
    }
    AUTOSCALER_HELD = "autoscaler-held" {
        meaning: "Karpenter and the cluster autoscaler do not choose a node on which a PodDisruptionBudget allows no eviction. So while protect runs, they do not consolidate the node of a single replica. It is a warning where protect cannot read NodeClaims, since Karpenter then does not replace such a node for drift either.",
        fix: "To have Karpenter replace such a node, delete it with kubectl delete node. Karpenter then taints and drains it.",
    }
    PROTECT_FORBIDDEN = "protect-forbidden" {
        meaning: "You lack a permission that protect needs, so it could not keep the workloads up.",
        fix: "Have an administrator apply the role and binding.",
    }
    PROTECTION_REFUSED = "protection-refused" {
        meaning: "A temporary PodDisruptionBudget, or the Job that makes it expire, could not be created. At the start that is an error, and the command is not run.",
        fix: "Lift the policy or quota that the finding quotes. When allowed, the run goes on without those PDBs.",
    }
    PROTECTION_LEFT = "protection-left" {
        meaning: "A temporary PodDisruptionBudget or its Job could not be removed, or a surge could not be rolled back. The PDB and the Job expire within five minutes.",
        fix: "Run the same line with --undo.",
    }
    UPGRADE_FAILED = "upgrade-failed" {
        meaning: "The command that protect ran could not be started, or did not exit with status 0.",
        fix: "Read the command's output. If the upgrade goes on elsewhere, run protect again with --until.",
    }
    WORKLOAD_DOWN = "workload-down" {
        meaning: "A protected workload had no ready pod for a time, or fewer than its quorum. A PodDisruptionBudget holds off only evictions, and not a pod that fails or is deleted, or a node that is.",
        fix: "Look at the workload's Events, and at whether the upgrade deletes pods once a time limit has passed.",
    }
    WORKLOAD_UNOBSERVED = "workload-unobserved" {
        meaning: "For a time protect could not watch the pods, as the machine slept, the server was out of reach or the credentials had expired. A protected workload may have been down meanwhile. After about three minutes of that, the temporary PodDisruptionBudgets expire too.",
        fix: "Look at the workload's Events. For a long upgrade, run protect as a Job in the cluster.",
    }
    WORKLOAD_NOT_WHOLE = "workload-not-whole" {
        meaning: "When protect ended, a workload had fewer ready pods than before the drain.",
        fix: "Find out why its replacements are not ready.",
    }
}

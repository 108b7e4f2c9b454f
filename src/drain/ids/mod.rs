//! The ids of the drain's findings, apart from those on PodDisruptionBudgets and on traffic.

pub mod pdb;
pub mod traffic;

crate::report::findings! {
    DAEMONSET_PODS = "daemonset-pods" {
        meaning: "The node runs DaemonSet pods. They cannot be moved: their controller would put them straight back.",
        fix: "Pass --ignore-daemonsets to leave them in place.",
    }
    ORPHANED_PODS = "orphaned-pods" {
        meaning: "A pod's controller no longer exists, so nothing replaces the pod.",
        fix: "Restore the controller if the pod is still needed. A pod of a deleted DaemonSet needs --force.",
    }
    EMPTYDIR_DATA = "emptydir-data" {
        meaning: "A pod has an emptyDir volume, whose contents are deleted with it.",
        fix: "Pass --delete-emptydir-data if the contents can go.",
    }
    UNMANAGED_PODS = "unmanaged-pods" {
        meaning: "A pod has no controller, so nothing replaces it.",
        fix: "Save its manifest if it is still needed, then pass --force. If it will end by itself, pass --wait-for-completion.",
    }
    DO_NOT_DISRUPT = "do-not-disrupt" {
        meaning: "A pod's owner has protected it with the annotation karpenter.sh/do-not-disrupt.",
        fix: "Wait until the pod finishes or its protection ends, or ask its owner.",
    }
    NOT_SAFE_TO_EVICT = "not-safe-to-evict" {
        meaning: "A pod is annotated safe-to-evict: \"false\". That addresses the cluster autoscaler, so the drain goes on, but its owner expects it to be left running.",
        fix: "Check with its owner, or leave it out with --pod-selector.",
    }
    LOCAL_DATA = "local-data" {
        meaning: "A pod writes to the node's own disk, through hostPath or emptyDir. Its replacement starts without that data. A drain leaves out emptyDir, whose loss --delete-emptydir-data accepts.",
        fix: "Copy out what matters. Name disposable volumes in the pod annotation cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes.",
    }
    EVICTS_ITSELF = "evicts-itself" {
        meaning: "A roll runs in a pod on one of the nodes that it is to roll, so it would stop itself halfway.",
        fix: "Give the Job a node affinity that keeps it out of the pool. Or pass --on-blocked skip, and roll that node afterwards.",
    }
    TIED_TO_NODE = "tied-to-node" {
        meaning: "A roll with --wait replacement would delete a node that a pod cannot do without, such as the one that holds its local volume.",
        fix: "Move the pod and its data first. Allow the finding if the roll's command or an operator does that.",
    }
    UNFINISHED_ROLL = "unfinished-roll" {
        meaning: "Nodes hold the record of a roll that is running, or that has stopped halfway.",
        fix: "Run that roll's line again to finish it, or roll --undo to abandon it.",
    }
    NO_ROOM = "no-room" {
        meaning: "No remaining node can take a replacement. It is a warning where the workload keeps a ready replica and its PodDisruptionBudget lets the evictions through; that replacement is then not awaited.",
        fix: "Add or uncordon a node, free capacity, or loosen the constraint that the finding names. If an autoscaler will add a node, pass --node-autoscaler yes.",
    }
    PLACEMENT_UNKNOWN = "placement-unknown" {
        meaning: "Whether a replacement finds a node depends on something that cannot be foreseen, such as an autoscaler or a custom scheduler. The workload moves one replica at a time.",
        fix: "Nothing, if you expect room to appear. Otherwise add capacity first.",
    }
    POD_RETURNS = "pod-returns" {
        meaning: "A replacement ignores the cordon, through a toleration or nodeName, and can land on the node again. A drain that sees this happen fails.",
        fix: "Apply the corrected template, which rolls the workload, or leave it out with --pod-selector. When allowed, a pod that returns stays.",
    }
    ADMISSION_REFUSED = "admission-refused" {
        meaning: "Pod Security, a LimitRange, a quota, an admission policy or a webhook refuses the pod that the controller would create. A pod that is running was admitted under earlier rules.",
        fix: "Change the workload or the policy first. Unless you may impersonate the controller, the dry run is made as you: then allow this finding if the policy treats controllers differently.",
    }
    QUOTA_EXCEEDED = "quota-exceeded" {
        meaning: "A ResourceQuota refuses a replacement even after the old pods have freed their share, or allows less than the declared replicas need.",
        fix: "Apply the raised quota, or free some of it.",
    }
    MISSING_REFERENCE = "missing-reference" {
        meaning: "A ConfigMap or a Secret, one of its keys, or a claim, service account or class that a replacement requires is gone. The running pod needed it only when it started. It is a warning for an image pull secret, and for a manifest whose reference misses an object of the input by a prefix. It is unknown where a Secret in a file does not show whether a key exists.",
        fix: "Restore the object, or remove the reference from the workload.",
    }
    SINGLE_REPLICA = "single-replica" {
        meaning: "A workload has one ready replica, so it is down from the eviction until its replacement is ready.",
        fix: "Run a second replica. The hint says whether --surge can start the replacement first.",
    }
    ALL_REPLICAS_ON_NODE = "all-replicas-on-node" {
        meaning: "Every ready replica of a workload is on the nodes to drain. This drain holds the last one until a replacement is ready, but a node failure or another tool would take them all.",
        fix: "Apply the PodDisruptionBudget and the spread constraint. The constraint rolls the workload.",
    }
    WEBHOOK_BACKEND = "webhook-backend" {
        meaning: "Every backend of an admission webhook is on the nodes to drain. It is an error where the webhook, once down, would refuse its own replacement, or that of a webhook that it needs.",
        fix: "Run a second backend on another node, or pass --surge.",
    }
    WEBHOOK_DOWN = "webhook-down" {
        meaning: "A fail-closed admission webhook has no ready backend now, so the server refuses the evictions or the replacements that it checks.",
        fix: "Repair the webhook's pods or Service, or delete a configuration that is left over.",
    }
    REPLACEMENT_FAILS = "replacement-fails" {
        meaning: "A replacement would be created and get a node, but not start. Its StatefulSet's new revision is broken, its image cannot be pulled, its volume is held on another node, or the scheduler may pick a node with the wrong operating system or without its CSI driver.",
        fix: "Remove the cause that the finding names before you drain.",
    }
    REPLACEMENT_PREEMPTS = "replacement-preempts" {
        meaning: "A replacement fits only if the scheduler deletes pods of lower priority. It is an error where that is certain to leave another workload with no ready replica.",
        fix: "Add or uncordon a node, or free capacity.",
    }
    STATEFULSET_STALLED = "statefulset-stalled" {
        meaning: "A StatefulSet creates pods in order, and an earlier pod is not ready or will have no room, so an evicted later one would not come back.",
        fix: "Repair the earlier pod first.",
    }
    ROLLOUT_WAITS_FOR_CLAIM = "rollout-waits-for-claim" {
        meaning: "A Deployment's rolling update keeps the old pod until the new one is ready, but the new pod cannot mount a ReadWriteOnce claim on another node while the old pod holds it.",
        fix: "Apply the strategy Recreate, which stops the old pod first, or use a ReadWriteMany claim.",
    }
    JOB_FAILS = "job-fails" {
        meaning: "A Job would fail for good. An eviction counts as a failed attempt, and its backoffLimit, backoffLimitPerIndex or podFailurePolicy leaves no retry.",
        fix: "Pass --wait-for-completion. Next time give the Job a podFailurePolicy that ignores DisruptionTarget.",
    }
    WORK_LOST = "work-lost" {
        meaning: "A pod runs once, as a Job's, a workflow's step or a CI job does, so an eviction loses the work that it has done. It is a warning once the pod has run for 15 minutes.",
        fix: "Pass --wait-for-completion, or label the pod cluster.x-k8s.io/drain=wait-completed.",
    }
    TIMEOUT_TOO_SHORT = "timeout-too-short" {
        meaning: "The waits for pods that move in turn are sure to add up to more than --timeout, or a replacement cannot be ready within --ready-timeout. It is an error where pods would be left on the node.",
        fix: "Raise the limit that the finding names.",
    }
    QUORUM_LOST = "quorum-lost" {
        meaning: "The drain would leave half or fewer of a quorum's members ready, and moving them in turn does not help. In an audit, a PodDisruptionBudget lets a drain do that.",
        fix: "Repair the members that are down, run at least three, and drain one member's node at a time.",
    }
    NO_READY_REPLICA = "no-ready-replica" {
        meaning: "Every ready replica of a workload is on the nodes that audit --lose takes away, so it would be down until a replacement is ready.",
        fix: "Run at least two replicas, and spread them over that label with topologySpreadConstraints.",
    }
    CONTROL_PLANE_MAJORITY = "control-plane-majority" {
        meaning: "Half or more of the control-plane nodes, or of the etcd members on them, would be out of service together. Restarting the nodes would cost etcd its quorum.",
        fix: "Repair any etcd member that is not ready. Drain one control-plane node at a time, and uncordon it before the next.",
    }
    NODE_NOT_READY = "node-not-ready" {
        meaning: "The node's kubelet is not reporting, so evicted pods stay Terminating. It is an error where that keeps a replacement from starting: a StatefulSet's pod, or a volume that one node at a time can use.",
        fix: "If the machine is off, pass --out-of-service. For other pods, --skip-wait-for-delete-timeout is enough.",
    }
    OUT_OF_SERVICE = "out-of-service" {
        meaning: "--out-of-service deletes the node's pods and detaches their volumes by force, which corrupts a volume if the machine is still running. It is refused while the kubelet reports, and is not undone until the node is Ready again.",
        fix: "Power the machine off first. Once it is back and Ready, run the drain with --undo.",
    }
    NOT_SURGED = "not-surged" {
        meaning: "--surge was given, but this workload must not run an extra pod. Its pods are evicted before they are replaced.",
        fix: "Remove the reason that the finding gives, or accept the gap.",
    }
    SURGE_BLOCKED = "surge-blocked" {
        meaning: "A workload needs a surge, but a quota, a scheduling rule or the server prevents the extra pod.",
        fix: "Remove the obstacle. When allowed, the workload's pods are evicted before they are replaced.",
    }
    DRAIN_FORBIDDEN = "drain-forbidden" {
        meaning: "You lack a permission that this drain needs, so it would stop halfway.",
        fix: "Have an administrator apply the role and binding.",
    }
    DRAIN_UNCHECKED = "drain-unchecked" {
        meaning: "A check needs objects or a dry run that you may not have, or that the input lacks. The drain goes on without it.",
        fix: "Add the kind to the dump, or get the right: kubectl safeops can-i-profile safeops-drain --include-optional prints the grant.",
    }
    LAST_REPLICA = "last-replica" {
        meaning: "The drain holds a workload's last ready replica, and no replacement can start meanwhile, or none became ready within --ready-timeout.",
        fix: "Repair the replacement and run the drain again. When allowed, the replica is evicted and the workload goes down.",
    }
    REPLACEMENT_NOT_READY = "replacement-not-ready" {
        meaning: "A workload did not get its ready replicas back in time. A surge is rolled back, and the old pod keeps serving.",
        fix: "Repair the replacement, or raise --ready-timeout, and run the drain again. When allowed, the workload is not awaited.",
    }
    EVICTION_REFUSED = "eviction-refused" {
        meaning: "A PodDisruptionBudget, admission or the server refuses an eviction: in a dry run, or for as long as the drain tried. A denial is a wait where an operator moves the pod itself.",
        fix: "Resolve what the finding quotes, and run the drain again.",
    }
    POD_STUCK = "pod-stuck" {
        meaning: "A pod is still on the node, or would be when the time is up: a finalizer or a dead kubelet holds it, it is in its grace period, or it was marked to finish first and has not.",
        fix: "Resolve what the finding names, or raise the timeout, and run the drain again.",
    }
    VOLUME_ATTACHED = "volume-attached" {
        meaning: "An evicted pod's volume is still attached to the node. Shutting the node down now can keep it from its next pod for minutes.",
        fix: "Look at the VolumeAttachment and the CSI driver. When allowed, volumes are not awaited.",
    }
    DRAIN_STOPPED = "drain-stopped" {
        meaning: "The drain could not go on or could not tidy up: it was interrupted, the server failed, or someone uncordoned the node.",
        fix: "Run the same command again to finish, or with --undo to restore the cluster.",
    }
}

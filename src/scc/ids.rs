//! The findings of `scc-fit`.

crate::report::findings! {
    REFUSED = "scc-refused" {
        meaning: "No SecurityContextConstraints (SCC) that the workload may use admits its pods. The workload applies cleanly, and no pod appears.",
        fix: "Drop the fields that are named, or grant its service account the narrowest SCC that allows them.",
    }
    REQUIRED_SCC_UNUSABLE = "required-scc-unusable" {
        meaning: "The pods require an SCC that does not exist, or that their service account may not use.",
        fix: "Correct or remove the openshift.io/required-scc annotation, or grant that SCC.",
    }
    BROKEN_SCC = "scc-broken" {
        meaning: "An SCC has an incomplete strategy. Admission then fails every pod that requires no other SCC, even if no one may use this one.",
        fix: "Complete the field that is named, or delete the SCC.",
    }
    BROKEN_NAMESPACE = "scc-namespace-broken" {
        meaning: "A namespace's SCC annotations are malformed or incomplete, so admission fails every pod in it.",
        fix: "Correct the annotation, or remove all openshift.io/sa.scc annotations so that OpenShift allots new ones.",
    }
    CAPTURED = "scc-captured" {
        meaning: "An SCC takes pods from another that is narrower, or that would assign them a UID. They lose what that one would fill in, such as a UID other than root.",
        fix: "Require the narrower SCC with the openshift.io/required-scc annotation, or take the broader grant away.",
    }
    UID_CHANGED = "scc-uid-changed" {
        meaning: "A fix would restart running pods under another UID, with which they may not start. This id names a fix that is withheld, and no finding has it.",
        fix: "Check that the image runs under any UID. --allow scc-uid-changed then prints the narrower SCC's annotation.",
    }
    GRANTED_TO_ALL = "scc-granted-to-all" {
        meaning: "An SCC of the input is granted to every service account, by its groups or by a ClusterRoleBinding.",
        fix: "Grant it to the service accounts that need it, and not to system:authenticated or system:serviceaccounts.",
    }
    HOOK_TOO_EARLY = "scc-after-hook" {
        meaning: "A workload needs an SCC, role or binding that Helm has not yet created, or has deleted. For a pre-install hook, the first install times out.",
        fix: "Make those objects pre-install hooks with a lower helm.sh/hook-weight.",
    }
    UNMAPPED_ID = "scc-id-not-mapped" {
        meaning: "Pods with hostUsers: false are admitted with an ID above 65535. Their user namespace does not map it, so no container starts.",
        fix: "Require restricted-v3 with the openshift.io/required-scc annotation, or set runAsUser and fsGroup between 1000 and 65534.",
    }
    PINNED_IDS = "scc-pinned-ids" {
        meaning: "The workload names IDs from its namespace's own range. In another namespace or cluster, or once the namespace is made again, it is refused.",
        fix: "Drop the IDs; OpenShift fills them in.",
    }
    EXEMPT = "scc-exempt-namespace" {
        meaning: "The workload runs only because SCC admission skips the default namespace. Anywhere else it is refused. It is an error for what Helm has rendered, unless -n names the namespace.",
        fix: "Give its manifest the namespace that it will run in, and check again.",
    }
    SHARED_ACCOUNT = "scc-account-shared" {
        meaning: "A grant goes to a service account that other workloads use too, so they gain the SCC as well. Such a grant is printed only where --allow names this id.",
        fix: "Give the workload a service account of its own, and check again.",
    }
    POD_SECURITY = "pod-security-refused" {
        meaning: "The namespace enforces a Pod Security level that the pods do not meet, even with what their SCC fills in.",
        fix: "Harden the pods, or lower the namespace's pod-security.kubernetes.io/enforce label.",
    }
    POD_SECURITY_LOWERED = "pod-security-lowered" {
        meaning: "A fix would lower the Pod Security level of a whole namespace. This id names a fix that is withheld, and no finding has it.",
        fix: "Run the workload in a namespace of its own. --allow pod-security-lowered prints the lower label.",
    }
    REPORTED = "scc-refusal-reported" {
        meaning: "An Event or an object's status says that no SCC admitted its pods, and no template explains that. An operator may create the pods itself, or a webhook may change them.",
        fix: "Remove the fields that the server names, or grant the pods' account an SCC that allows them.",
    }
    RANGE_UNKNOWN = "scc-range-unknown" {
        meaning: "The workload names IDs or an SELinux level that only some namespace allows, and those of its own are not known.",
        fix: "Drop them, add the Namespace to the input, or give --uid-range.",
    }
    UNCHECKED = "scc-unchecked" {
        meaning: "SCCs, grants, a namespace or workloads could not be read, or a custom resource may make pods and has no template. A verdict of scc-fit then rests on an assumption or is missing.",
        fix: "Run the check with the right that the message names. For a custom resource, judge the workloads that its operator makes.",
    }
    NO_SCCS = "no-sccs" {
        meaning: "The cluster serves no SCCs, so only Pod Security was judged.",
        fix: "Add --openshift-version to learn whether the workloads would move to OpenShift.",
    }
}

//! The findings of `can-i-profile`.

crate::report::findings! {
    MISSING = "permission-missing" {
        meaning: "The subject lacks a permission that the profile or the log says it needs.",
        fix: "Apply the printed role and binding, or add the rule to the role that the finding names.",
    }
    UNKNOWN = "permission-unknown" {
        meaning: "Neither an access review nor the readable roles tell whether the subject holds a permission.",
        fix: "Run the check as someone who may create subjectaccessreviews, or with the subject's own credentials.",
    }
    FROM_ROLES = "answered-from-roles" {
        meaning: "The answers come from roles and bindings, not from the server's authorizers. Offline, those in the input count as all there are.",
        fix: "Where a cloud's IAM or a webhook also authorizes, check against the cluster.",
    }
    EXPLICIT_DENY = "refused-by-authorizer" {
        meaning: "An authorizer other than RBAC refuses the request outright, so no role allows it.",
        fix: "Change that authorizer's policy, or stop making the request.",
    }
    NO_GRANTEE = "subject-not-grantable" {
        meaning: "The request is anonymous, the subject stands for everyone, or it is a kubelet. A grant would open the cluster to all, or undo a node's isolation.",
        fix: "Give the client credentials, and check the identity that it then has. For a kubelet, find out why no pod on its node uses the object.",
    }
    WILDCARD = "wildcard-needed" {
        meaning: "Only a rule with a wildcard would meet the need, and no fix holds one.",
        fix: "Name the resources that the component uses in a profile, or write the wildcard rule yourself.",
    }
    DANGEROUS = "dangerous-grant" {
        meaning: "A log, or the name of an image, asks for a permission that leads to control of the cluster or a namespace. Anyone who can write to the log, or name an image, could have caused that.",
        fix: "Confirm that the component needs it. As an error, the grant is withheld until you pass --allow dangerous-grant.",
    }
    CAPI_LIST = "autoscaler-lists-cluster-wide" {
        meaning: "A Cluster API autoscaler was refused a cluster-wide list. It lists cluster-wide because its discovery flag names no namespace.",
        fix: "Run capi-scope, which corrects the flag. --allow autoscaler-lists-cluster-wide prints the grant instead.",
    }
    DAEMON_POD = "delete-of-daemonset-pod" {
        meaning: "The refused request deletes or evicts a DaemonSet's pod, which comes straight back. A drain should skip it.",
        fix: "Make the client skip DaemonSet pods. --allow delete-of-daemonset-pod prints the grant instead.",
    }
    OWN_IDENTITY = "control-plane-misconfigured" {
        meaning: "One of Kubernetes' own identities was refused. Its default role has all that it needs, so the fault is in its flags, its version or that role, and a grant would only hide it.",
        fix: "Correct what the finding names.",
    }
    NO_ACCOUNT = "subject-not-found" {
        meaning: "The service account does not exist. Access reviews pass all the same, but no pod can run as it.",
        fix: "Correct its name or namespace, or create it.",
    }
    NO_NAMESPACE = "grant-namespace-not-found" {
        meaning: "A permission is missing in a namespace that does not exist, so the fix cannot be applied there.",
        fix: "Correct the namespace, or check that this is the right cluster.",
    }
    NOT_SERVED = "resource-not-served" {
        meaning: "The server has no such resource. Access reviews pass all the same, but every request fails.",
        fix: "Install its CustomResourceDefinition, or correct the resource's name and API group.",
    }
    NOT_CHECKED = "rbac-detail-unknown" {
        meaning: "A side check could not be made: whether the account or a resource exists, or what else the subject holds.",
        fix: "Grant yourself the permission that the finding names, or add those objects with -f.",
    }
    LEFT_OUT = "needs-left-out" {
        meaning: "Part of a profile or log was not checked, for the reason given.",
        fix: "The finding names the flag that brings it in, if there is one.",
    }
    NOT_RBAC = "refusal-not-rbac" {
        meaning: "The log holds refusals by admission, such as a quota or Pod Security. No role changes them.",
        fix: "Meet the rule that refused the request.",
    }
    NO_DENIAL = "no-denial-in-log" {
        meaning: "The log holds no whole RBAC denial, so nothing was checked.",
        fix: "Pass the log of the container that failed (kubectl logs --previous), or check a profile.",
    }
    MAY_NEED = "need-unknown" {
        meaning: "A component lacks permissions that it may not need. That depends on what could not be seen: a flag's value, its version or its configuration file.",
        fix: "If it does use them, check it by its profile's name, which prints the grant.",
    }
    NO_COMPONENT = "no-component-found" {
        meaning: "No workload runs an image that a profile names, so nothing was checked.",
        fix: "Name a profile and a service account, or add `images` to a profile of your own and pass it with --discover.",
    }
    COMPONENT_UNKNOWN = "component-not-checked" {
        meaning: "Some workloads could not be listed, or a component was found whose needs cannot be told: it has a kubeconfig or a server of its own, is older than its profile, takes flags from a file, has a value that its profile does not know, or has no flag that turns a need on.",
        fix: "Pass -n for a namespace that you may read, or check the component's real identity by its profile's name.",
    }
    NO_VERSION = "component-version-unknown" {
        meaning: "The image's tag does not tell the component's version, on which some needs depend. It was judged as the newest.",
        fix: "Check it by its profile's name, with --component-version.",
    }
    OTHER_IDENTITIES = "needs-of-other-identities" {
        meaning: "The log or the manifest speaks only of other identities than the subject. Their needs were checked, but a grant of them may only widen the subject.",
        fix: "Correct the subject. If it does take their place, --allow needs-of-other-identities prints the grant.",
    }
    SOME_WITHOUT_NAMESPACE = "objects-without-namespace" {
        meaning: "Some objects in the input name their namespace and some do not. Helm puts the latter in the release's namespace, and kubectl apply in that of its context.",
        fix: "Set metadata.namespace on each, or say where they go with --component-namespace.",
    }
    FINALIZERS = "owner-finalizers-refused" {
        meaning: "The log shows blockOwnerDeletion refused. Setting it takes update on the finalizers subresource of the owner, and the message names only the owned object.",
        fix: "Grant update on OWNERS/finalizers, where OWNERS is the resource that the controller reconciles. A grant on the refused object does not help.",
    }
    LEAST = "least-roles" {
        meaning: "These roles cover what the audit log shows the subject doing, and its profile's needs where one is known. As a warning, the subject holds more.",
        fix: "Apply them, then remove the subject from the bindings that the excess-permission findings name.",
    }
    EXCESS = "excess-permission" {
        meaning: "A binding gives the subject more than the profile needs, or with --least than it used.",
        fix: "Remove those rules, unless the component uses them for something that the profile leaves out.",
    }
}

//! When the grant that a log asks for is dangerous, or the wrong fix.

use crate::authz::{Permission, Subject};
use crate::rbac::ids;
use crate::rbac::snapshot::Snapshot;
use crate::rbac::snapshot::daemon_set::{DaemonSetOwner, removed_pod};
use crate::report::{Advice, Command, FailurePolicy, FindingId, Severity};

/// A reason to think before granting. As an error, it withholds the grant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct GrantRisk {
    pub id: &'static FindingId,
    pub severity: Severity,
    pub why: String,
    /// What to do in place of granting.
    pub instead: Advice,
}

impl GrantRisk {
    pub(crate) fn withholds(&self, subject: &Subject, policy: &FailurePolicy) -> bool {
        self.severity == Severity::Error && !policy.allows(self.id, Some(&subject.object()))
    }
}

/// The reason to think before granting a request that a log shows refused, if there is one.
pub(crate) fn of_logged_request(
    subject: &Subject,
    permission: &Permission,
    snapshot: &Snapshot,
) -> Option<GrantRisk> {
    dangerous(permission)
        .or_else(|| autoscaler_lists_cluster_wide(subject, permission))
        .or_else(|| removes_daemon_set_pod(permission, snapshot))
}

/// Whether the request itself is the fault, so that nothing more is to be granted for its sake.
pub(crate) fn is_wrong_fix(
    subject: &Subject,
    permission: &Permission,
    snapshot: &Snapshot,
) -> bool {
    autoscaler_lists_cluster_wide(subject, permission).is_some()
        || removes_daemon_set_pod(permission, snapshot).is_some()
}

fn dangerous(permission: &Permission) -> Option<GrantRisk> {
    let (severity, risk) = risk_of(permission)?;
    Some(GrantRisk {
        id: ids::DANGEROUS,
        severity,
        why: format!("Granting that is dangerous: {risk}."),
        instead: Advice::new("A log can be forged, so confirm that the component needs it."),
    })
}

/// Why a permission is dangerous. With an error, a log alone does not get it granted.
pub(crate) fn risk_of(permission: &Permission) -> Option<(Severity, &'static str)> {
    if permission.has_wildcard() {
        return Some((Severity::Error, "a wildcard also covers whatever is added later"));
    }
    let target = permission.resource()?;
    let verb = permission.verb.as_str();
    let writes = ["create", "update", "patch"].contains(&verb);
    let everywhere = target.namespace.is_none();
    let (withheld, risk) = match (target.group.as_str(), target.resource.as_str()) {
        _ if verb == "escalate" => (true, "it lets the holder write a role with any permission"),
        _ if verb == "bind" => (true, "it lets the holder take a role that it does not have"),
        _ if verb.starts_with("impersonate") => (true, "it lets the holder act as someone else"),
        ("", "secrets") if everywhere => (true, "it reaches the Secrets of every namespace"),
        ("", "secrets") if target.name.is_none() => {
            (false, "it reaches every Secret of the namespace")
        }
        ("", "serviceaccounts/token") => (everywhere, "it issues a service account's credentials"),
        ("", "nodes/proxy") => (false, "it reaches the kubelet, which runs commands in any pod"),
        ("", "pods/exec" | "pods/attach" | "pods/ephemeralcontainers") => {
            (everywhere, "it runs commands in pods, with their credentials")
        }
        ("certificates.k8s.io", "certificatesigningrequests/approval" | "signers") => {
            (true, "it helps to issue a certificate for any user")
        }
        ("cert-manager.io", "signers") => (false, "it approves any certificate of those issuers"),
        ("admissionregistration.k8s.io", _) if writes => {
            (true, "it controls the admission of every object")
        }
        ("rbac.authorization.k8s.io", _) if writes => (false, "it changes who may do what"),
        ("security.openshift.io", "securitycontextconstraints") if writes || verb == "use" => {
            (false, "it can admit pods that take over their node")
        }
        ("", "pods")
        | ("apps", "daemonsets" | "deployments" | "statefulsets" | "replicasets")
        | ("batch", "jobs" | "cronjobs")
            if writes && target.namespace.as_deref().is_none_or(|name| name == "kube-system") =>
        {
            (false, "it runs pods under the cluster's most powerful service accounts")
        }
        ("", "persistentvolumes") if verb == "create" => (false, "it can mount any path of a node"),
        ("", "namespaces") if verb.starts_with("delete") && target.name.is_none() => {
            (false, "it deletes any namespace, with all in it")
        }
        _ => return None,
    };
    Some((if withheld { Severity::Error } else { Severity::Warning }, risk))
}

fn autoscaler_lists_cluster_wide(subject: &Subject, permission: &Permission) -> Option<GrantRisk> {
    let target = permission.resource()?;
    let lists = target.namespace.is_none() && ["list", "watch"].contains(&permission.verb.as_str());
    let is_machine_resource = target.group == "cluster.x-k8s.io"
        && target.resource.starts_with("machine")
        || target.group == "infrastructure.cluster.x-k8s.io"
            && target.resource.ends_with("templates");
    let (namespace, _) = subject.as_service_account().unwrap_or_default();
    // Cluster API's own controllers list these too, and rightly so.
    let is_autoscaler = subject.user.contains("autoscaler");
    if !lists || !is_machine_resource {
        return None;
    }
    Some(GrantRisk {
        id: ids::CAPI_LIST,
        severity: if is_autoscaler { Severity::Error } else { Severity::Warning },
        why: "A Cluster API autoscaler lists cluster-wide unless its discovery flag names a \
              namespace. With that grant it could see, and scale, other clusters' machines."
            .into(),
        instead: Advice::new("For an autoscaler, correct the flag instead:")
            .command(Command::safeops(["capi-scope"]).namespace(namespace)),
    })
}

fn removes_daemon_set_pod(permission: &Permission, snapshot: &Snapshot) -> Option<GrantRisk> {
    let (namespace, pod) = removed_pod(permission)?;
    let (severity, whose) = match snapshot.daemon_set_pods.get(&(namespace.into(), pod.into()))? {
        DaemonSetOwner::Of(set) => (Severity::Error, format!("The pod belongs to DaemonSet {set}")),
        DaemonSetOwner::Perhaps => {
            (Severity::Warning, "The pod could not be read, but is named like a DaemonSet's".into())
        }
    };
    Some(GrantRisk {
        id: ids::DAEMON_POD,
        severity,
        why: format!("{whose}. Such a pod comes straight back, and the node lacks it meanwhile."),
        instead: Advice::new(
            "Make the client skip DaemonSet pods, as kubectl drain --ignore-daemonsets does.",
        ),
    })
}

//! Why one of Kubernetes' own identities is refused. Its default role has all that it needs.

use std::sync::LazyLock;

use crate::authz::{Evaluator, Permission, Subject};

const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const COMPONENTS: [&str; 3] = [CONTROLLER_MANAGER, "system:kube-scheduler", "system:kube-proxy"];

static DEFAULTS: LazyLock<Evaluator> = LazyLock::new(Evaluator::offline);

/// What is wrong in the configuration of a component of Kubernetes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Its default role gives the permission, so that role or its binding is not as shipped.
    DefaultRoleChanged,
    /// The controller manager runs its controllers under its own name.
    NoControllerAccounts,
    /// A controller's account asks for what its default role never had.
    BeyondControllerRole,
    /// The controller manager, the scheduler or kube-proxy asks for what its role never had.
    NotAsShipped,
}

/// What is wrong where one of Kubernetes' own identities lacks a permission. None for any other
/// identity.
pub(crate) fn fault(subject: &Subject, permission: &Permission) -> Option<Fault> {
    let is_component = COMPONENTS.contains(&subject.user.as_str());
    if !is_component && !matches!(subject.as_service_account(), Some(("kube-system", _))) {
        return None;
    }
    if DEFAULTS.granted_by(subject, permission).is_some_and(|binding| binding.names(subject)) {
        return Some(Fault::DefaultRoleChanged);
    }
    if is_controller_account(subject) {
        return Some(Fault::BeyondControllerRole);
    }
    // The controller manager elects its leader under its own name, whatever its controllers use.
    let is_on_lease = permission.is_on("coordination.k8s.io", "leases");
    if subject.user == CONTROLLER_MANAGER && !is_on_lease && is_work_of_a_controller(permission) {
        return Some(Fault::NoControllerAccounts);
    }
    is_component.then_some(Fault::NotAsShipped)
}

/// Whether the subject is the service account of a controller in kube-controller-manager.
fn is_controller_account(subject: &Subject) -> bool {
    let mut bindings = DEFAULTS.bindings_naming(subject);
    bindings.any(|binding| binding.role.name.starts_with("system:controller:"))
}

/// Whether the default roles give the permission to some built-in service account.
fn is_work_of_a_controller(permission: &Permission) -> bool {
    let mut users = DEFAULTS.users().map(Subject::user);
    users.any(|user| user.as_service_account().is_some() && DEFAULTS.allows(&user, permission))
}

impl Fault {
    /// The fault, as a sentence for the finding.
    pub(crate) fn cause(self) -> &'static str {
        match self {
            Self::DefaultRoleChanged => {
                "Kubernetes' default role gives that, so the role or its binding is changed, gone \
                 or older than the component."
            }
            Self::NoControllerAccounts => {
                "That is the work of one of its controllers, which have accounts of their own. It \
                 runs without --use-service-account-credentials."
            }
            Self::BeyondControllerRole => {
                "This account belongs to one of Kubernetes' own controllers, whose default role \
                 does not give that. The controller's set-up is at fault, or another program \
                 uses its account."
            }
            Self::NotAsShipped => {
                "As Kubernetes ships it, it asks for no such thing, so its set-up is at fault."
            }
        }
    }

    /// What to do about the fault, as a sentence for the hint.
    pub(crate) fn cure(self) -> &'static str {
        match self {
            Self::DefaultRoleChanged => {
                "Restart the API server, which restores its default roles and bindings unless \
                 they have rbac.authorization.kubernetes.io/autoupdate: \"false\"."
            }
            Self::NoControllerAccounts => {
                "Start kube-controller-manager with --use-service-account-credentials=true."
            }
            Self::BeyondControllerRole => {
                "Check that kube-controller-manager is no newer than the API server, and that \
                 both have the same feature gates. Give any other program that runs as this \
                 account one of its own."
            }
            Self::NotAsShipped => {
                "Check that it is no newer than the API server, that both have the same feature \
                 gates, that its Lease has the default name, and that no other program uses its \
                 kubeconfig."
            }
        }
    }
}

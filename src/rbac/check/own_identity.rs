//! Why one of Kubernetes' own identities is refused. Its default role has all that it needs.

use std::sync::LazyLock;

use crate::authz::{Evaluator, Permission, Subject};

const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const COMPONENTS: [&str; 3] = [CONTROLLER_MANAGER, "system:kube-scheduler", "system:kube-proxy"];

static DEFAULTS: LazyLock<Evaluator> = LazyLock::new(Evaluator::offline);

/// What is wrong in the configuration of a component of Kubernetes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    DefaultRoleChanged,
    NoControllerAccounts,
    NotAsShipped,
}

/// None for any other identity, and for what an add-on may rightly grant to a controller's account.
pub fn fault(subject: &Subject, permission: &Permission) -> Option<Fault> {
    let is_component = COMPONENTS.contains(&subject.user.as_str());
    if !is_component && !matches!(subject.as_service_account(), Some(("kube-system", _))) {
        return None;
    }
    if DEFAULTS.granted_by(subject, permission).is_some_and(|binding| binding.names(subject)) {
        return Some(Fault::DefaultRoleChanged);
    }
    let is_a_controllers = || {
        let mut users = DEFAULTS.users().map(Subject::user);
        users.any(|user| user.as_service_account().is_some() && DEFAULTS.allows(&user, permission))
    };
    // The controller manager elects its leader under its own name, whatever its controllers use.
    let is_on_lease = permission.is_on("coordination.k8s.io", "leases");
    if subject.user == CONTROLLER_MANAGER && !is_on_lease && is_a_controllers() {
        return Some(Fault::NoControllerAccounts);
    }
    is_component.then_some(Fault::NotAsShipped)
}

impl Fault {
    pub fn cause(self) -> &'static str {
        match self {
            Self::DefaultRoleChanged => {
                "Kubernetes' default role gives that, so the role or its binding is changed, gone \
                 or older than the component."
            }
            Self::NoControllerAccounts => {
                "That is the work of one of its controllers, which have accounts of their own. It \
                 runs without --use-service-account-credentials."
            }
            Self::NotAsShipped => {
                "As Kubernetes ships it, it asks for no such thing, so its set-up is at fault."
            }
        }
    }

    pub fn cure(self) -> &'static str {
        match self {
            Self::DefaultRoleChanged => {
                "Restart the API server, which restores its default roles and bindings unless \
                 they have rbac.authorization.kubernetes.io/autoupdate: \"false\"."
            }
            Self::NoControllerAccounts => {
                "Start kube-controller-manager with --use-service-account-credentials=true."
            }
            Self::NotAsShipped => {
                "Check that it is no newer than the API server, that both have the same feature \
                 gates, that its Lease has the default name, and that no other program uses its \
                 kubeconfig."
            }
        }
    }
}

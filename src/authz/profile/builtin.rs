//! The profiles that come with the plugin.

use std::sync::LazyLock;

use super::needs::Profile;

macro_rules! builtin {
    ($($name:literal),* $(,)?) => {
        /// Each built-in profile's name and text.
        pub const BUILTIN_PROFILES: &[(&str, &str)] = &[$(($name, include_str!(concat!("builtin/", $name, ".yaml")))),*];
    };
}

builtin![
    "argocd-application-controller",
    "aws-load-balancer-controller",
    "cert-manager",
    "cert-manager-cainjector",
    "cluster-autoscaler",
    "cluster-autoscaler-clusterapi",
    "coredns",
    "csi-provisioner",
    "dependency-watchdog-prober",
    "dependency-watchdog-weeder",
    "descheduler",
    "external-dns",
    "external-secrets",
    "fluent-bit",
    "flux-helm-controller",
    "flux-kustomize-controller",
    "flux-notification-controller",
    "flux-source-controller",
    "ingress-nginx",
    "karpenter",
    "keda-operator",
    "kube-state-metrics",
    "kubectl-drain",
    "kured",
    "kyverno-admission-controller",
    "kyverno-background-controller",
    "kyverno-cleanup-controller",
    "kyverno-reports-controller",
    "metallb-controller",
    "metallb-speaker",
    "metrics-server",
    "prometheus",
    "prometheus-operator",
    "reloader",
    "safeops-drain",
    "safeops-protect",
    "sealed-secrets",
    "snapshot-controller",
    "traefik",
    "vpa-admission-controller",
    "vpa-recommender",
    "vpa-updater",
];

impl Profile {
    pub fn builtin(name: &str) -> Option<Self> {
        // A test parses every built-in, so an error cannot reach a release.
        Self::parse(Self::builtin_text(name)?).ok()
    }

    pub fn builtin_text(name: &str) -> Option<&'static str> {
        BUILTIN_PROFILES.iter().find(|(builtin, _)| *builtin == name).map(|(_, text)| *text)
    }

    pub fn builtins() -> &'static [Self] {
        static ALL: LazyLock<Vec<Profile>> = LazyLock::new(|| {
            BUILTIN_PROFILES.iter().filter_map(|(_, text)| Profile::parse(text).ok()).collect()
        });
        &ALL
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_parses_and_bears_its_own_name() {
        for (name, text) in BUILTIN_PROFILES {
            assert_eq!(
                Profile::parse(text)
                    .map(|profile| profile.name)
                    .map_err(|error| error.to_string())
                    .as_deref(),
                Ok(*name)
            );
        }
    }
}

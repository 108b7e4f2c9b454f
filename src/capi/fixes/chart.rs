//! Which of an autoscaler's flags the upstream `cluster-autoscaler` chart wrote from its own values.
//!
//! The chart renders the provider, the namespace and `--nodes`, then `autoDiscovery`, then the flags
//! of `clusterAPIMode`. Last come `extraArgs` in the order of their keys, and `customArgs`.

use crate::authz::Version;
use crate::capi::snapshot::{Autoscaler, Flag};

/// The volume that the chart makes of the value `clusterAPIKubeconfigSecret`.
const SECRET_VOLUME: &str = "cluster-api-kubeconfig";

/// The upstream Helm chart, as it rendered one autoscaler.
pub(crate) struct Chart<'a> {
    pub version: Version,
    pub autoscaler: &'a Autoscaler,
    /// How many words at the start of the command line cannot be from `extraArgs` or `customArgs`.
    built_in_words: usize,
}

impl<'a> Chart<'a> {
    /// `None` unless the autoscaler's labels show that the chart made it.
    pub(crate) fn detect(autoscaler: &'a Autoscaler) -> Option<Self> {
        let label = autoscaler.workload.meta.labels.get("helm.sh/chart")?;
        let version = label.strip_prefix("cluster-autoscaler-")?.split('_').next()?.parse().ok()?;
        let names: Vec<&str> = autoscaler.container().words().map(|word| flag_name(word)).collect();
        let built_in_words =
            if autoscaler.flags.are_in_script { 0 } else { count_built_in_words(&names) };
        Some(Self { version, autoscaler, built_in_words })
    }

    /// Whether the chart's own values decide every use of the flag.
    pub(crate) fn controls(&self, flag: Flag) -> bool {
        self.autoscaler.flags.positions(flag).all(|position| position < self.built_in_words)
    }

    /// Whether the kubeconfig that a flag names is in the chart's own Secret volume.
    pub(crate) fn mounts_kubeconfig_of(&self, flag: Flag) -> bool {
        self.autoscaler.kubeconfigs().any(|(given, client)| {
            given == flag && client.secret().is_some_and(|secret| secret.volume == SECRET_VOLUME)
        })
    }
}

/// The `name` of `--name=value`. Empty for a word that is no flag.
fn flag_name(word: &str) -> &str {
    let Some(flag) = word.strip_prefix("--") else { return "" };
    flag.split_once('=').map_or(flag, |(name, _)| name)
}

/// How many words come before `extraArgs` and `customArgs`. `names` has the flag name of each word.
fn count_built_in_words(names: &[&str]) -> usize {
    let leading_names = ["", "cloud-provider", "namespace", "nodes"];
    let mut count = names.iter().take_while(|name| leading_names.contains(name)).count();

    let discovery = Flag::Discovery.name();
    if names.get(count) == Some(&discovery) {
        // The chart renders nothing unless `autoDiscovery` or `autoscalingGroups` is set. So without
        // `--nodes`, this flag is from `autoDiscovery`. With `--nodes` it may be the first of the
        // sorted `extraArgs`, unless a later flag would have been sorted before it.
        let has_autoscaling_groups = names[..count].contains(&"nodes");
        let is_out_of_order =
            names[count..].iter().any(|name| !name.is_empty() && *name < discovery);
        if has_autoscaling_groups && !is_out_of_order {
            return count;
        }
        count += 1;
    }
    count + count_client_flags(&names[count..])
}

/// How many flags at the start of `names` are those that `clusterAPIMode` renders.
fn count_client_flags(names: &[&str]) -> usize {
    let is_at = |index: usize, flag: Flag| names.get(index) == Some(&flag.name());
    if is_at(0, Flag::Kubeconfig) && (is_at(1, Flag::CloudConfig) || is_at(1, Flag::Authoritative))
    {
        2
    } else if is_at(0, Flag::Kubeconfig) || is_at(0, Flag::CloudConfig) {
        1
    } else {
        0
    }
}

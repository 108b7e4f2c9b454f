//! Which of an autoscaler's flags the upstream `cluster-autoscaler` chart wrote from values of its own.
//!
//! The chart renders the provider, the namespace and `--nodes`, then `autoDiscovery`, then the flags
//! of `clusterAPIMode`. Last come `extraArgs` in the order of their keys, and `customArgs`.

use crate::authz::Version;
use crate::capi::snapshot::installation::{Autoscaler, Flag};

/// The volume of `clusterAPIKubeconfigSecret`.
pub const SECRET_VOLUME: &str = "cluster-api-kubeconfig";

pub struct Chart<'a> {
    pub version: Version,
    autoscaler: &'a Autoscaler,
    /// How many words, from the start, cannot have come from `extraArgs` or `customArgs`.
    own_words: usize,
}

impl<'a> Chart<'a> {
    /// None unless the chart made the autoscaler.
    pub fn of(autoscaler: &'a Autoscaler) -> Option<Self> {
        let label = autoscaler.workload.meta.labels.get("helm.sh/chart")?;
        let version = label.strip_prefix("cluster-autoscaler-")?.split('_').next()?.parse().ok()?;
        let words: Vec<&str> = autoscaler.container().words().map(String::as_str).collect();
        let own_words = if autoscaler.flags.scripted { 0 } else { own_words(&words) };
        Some(Self { version, autoscaler, own_words })
    }

    /// Whether the chart's own values decide every use of the flag.
    pub fn controls(&self, flag: Flag) -> bool {
        self.autoscaler.flags.positions(flag).all(|position| position < self.own_words)
    }
}

fn own_words(words: &[&str]) -> usize {
    let names: Vec<&str> = (words.iter())
        .map(|it| it.strip_prefix("--").and_then(|it| it.split('=').next()).unwrap_or(""))
        .collect();
    let leads = |name: &&&str| ["", "cloud-provider", "namespace", "nodes"].contains(name);
    let mut own = names.iter().take_while(leads).count();

    // Without `autoscalingGroups` the chart renders nothing unless `autoDiscovery` is set. With
    // them, a flag is not from `extraArgs` only if a later one would have been sorted before it.
    let discovery = Flag::Discovery.name();
    if names.get(own) == Some(&discovery) {
        let precedes_extra_args =
            names[own..].iter().any(|name| !name.is_empty() && *name < discovery);
        if names[..own].contains(&"nodes") && !precedes_extra_args {
            return own;
        }
        own += 1;
    }
    let [kubeconfig, cloud_config, authoritative] =
        [Flag::Kubeconfig, Flag::CloudConfig, Flag::Authoritative].map(Flag::name);
    own + match names[own..] {
        [first, second, ..]
            if first == kubeconfig && [cloud_config, authoritative].contains(&second) =>
        {
            2
        }
        [first, ..] if [kubeconfig, cloud_config].contains(&first) => 1,
        _ => 0,
    }
}

//! Turns a correction into values of the upstream `cluster-autoscaler` chart.
//!
//! Values are given whole or not at all: a part of a correction may start an autoscaler that the
//! rest would have confined.

use serde_json::{Map, Value, json};

use super::chart::Chart;
use super::correction::Correction;
use super::workload_edits::can_swap_secret;
use crate::authz::{PolicyRule, Version};
use crate::capi::autoscaler::image_tag;
use crate::capi::snapshot::{Credentials, Flag};
use crate::manifest::print;

/// The first chart with `autoDiscovery.namespace`.
const FIRST_WITH_NAMESPACE: Version = Version::new(9, 37, 0);
/// The first chart that renders `autoDiscovery.namespace` without a `clusterName`.
const FIRST_WITH_NAMESPACE_ALONE: Version = Version::new(9, 43, 3);
/// The first chart with `rbac.additionalRules`.
const FIRST_WITH_ADDITIONAL_RULES: Version = Version::new(9, 48, 0);

const WORKLOAD_KUBECONFIG_PATH: &str = "clusterAPIWorkloadKubeconfigPath";
const CANNOT_SET_CLIENTS: &str = "The chart's own values cannot set its kubeconfigs this way. In Helm's values, make the whole fix with extraArgs, extraVolumes and extraVolumeMounts.";

/// A correction as Helm values.
pub(crate) struct HelmValues {
    /// Empty if the chart's values cannot make the correction.
    pub values: Map<String, Value>,
    /// What the user has to do besides setting the values, or in place of that.
    note: Option<String>,
}

/// Advice on what to do, where the chart's values cannot make a correction.
type Alternative = String;

impl HelmValues {
    /// `None` if there is neither a value to set nor a note.
    pub(crate) fn new(
        chart: &Chart<'_>,
        correction: &Correction,
        includes_grant: bool,
    ) -> Option<Self> {
        let mut values = json!({});
        if let Err(alternative) = set_settings(&mut values, chart, correction) {
            return Some(Self { values: Map::new(), note: Some(alternative) });
        }
        let mut note = None;
        if includes_grant {
            note = Some(set_additional_rules(&mut values, chart, correction).into());
        }
        let Value::Object(values) = values else { return None };
        if values.is_empty() && note.is_none() { None } else { Some(Self { values, note }) }
    }

    /// The values and the note, as lines of a finding's hint.
    pub(crate) fn hint_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.values.is_empty() {
            lines.push("The same fix as Helm values:".into());
            let yaml = print::yaml(&self.values.clone().into());
            lines.extend(yaml.lines().map(|line| format!("  {line}")));
        }
        lines.extend(self.note.clone());
        lines
    }
}

/// Sets the values for everything but the grant.
fn set_settings(
    values: &mut Value,
    chart: &Chart<'_>,
    correction: &Correction,
) -> Result<(), Alternative> {
    set_discovery(values, chart, correction)?;
    set_kubeconfig(values, chart, correction)?;
    set_mode(values, chart, correction)?;
    if let Some(lease) = &correction.lease {
        values["extraArgs"][Flag::LeaseName.name()] = lease.as_str().into();
        values["extraArgs"][Flag::StatusName.name()] = correction.status_config_map().into();
    }
    if let Some(version) = correction.older_version {
        values["image"]["tag"] = image_tag(version).into();
    }
    Ok(())
}

/// Sets `autoDiscovery`, which can render only one flag.
fn set_discovery(
    values: &mut Value,
    chart: &Chart<'_>,
    correction: &Correction,
) -> Result<(), Alternative> {
    let Some(discovery) = &correction.discovery else { return Ok(()) };
    let spec = match &discovery.specs[..] {
        [spec] if chart.controls(Flag::Discovery) => spec,
        specs => {
            let lines: String = specs.iter().map(|spec| format!("\n  {spec}")).collect();
            return Err(format!(
                "In Helm's values, change {} where extraArgs or customArgs has it; its key may have a suffix, such as _1. Setting autoDiscovery would only add a flag, and any one flag may match. Every such flag, autoDiscovery's too, must be one of:{lines}",
                Flag::Discovery.name(),
            ));
        }
    };
    let needed = match spec.cluster_name {
        Some(_) => FIRST_WITH_NAMESPACE,
        None => FIRST_WITH_NAMESPACE_ALONE,
    };
    if chart.version < needed {
        return Err(format!(
            "Upgrade the chart to {needed} or later and check again: {} ignores autoDiscovery.namespace.",
            chart.version
        ));
    }
    // The labels are set even when empty. The user's list could hold a `namespace`, which would be
    // rendered last, and so win.
    let labels: Value =
        spec.labels.iter().map(|(key, value)| json!({key.as_str(): value})).collect();
    values["autoDiscovery"] =
        json!({"namespace": spec.namespace, "clusterName": spec.cluster_name, "labels": labels});
    Ok(())
}

/// Sets the Secret and the path of the workload cluster's kubeconfig.
fn set_kubeconfig(
    values: &mut Value,
    chart: &Chart<'_>,
    correction: &Correction,
) -> Result<(), Alternative> {
    // The chart mounts its Secret at the kubeconfig's path less a final `/value`, so no other key
    // of the Secret can be named.
    let is_mountable = |path: &str| path.ends_with(&format!("/{}", Credentials::KEY));

    for (flag, path) in &correction.kubeconfig_paths {
        let can_set = *flag == Flag::Kubeconfig
            && chart.controls(*flag)
            && chart.mounts_kubeconfig_of(*flag)
            && is_mountable(path);
        if !can_set {
            return Err(CANNOT_SET_CLIENTS.into());
        }
        values[WORKLOAD_KUBECONFIG_PATH] = path.as_str().into();
    }

    let Some(cluster) = &correction.new_workload_cluster else { return Ok(()) };
    let keeps_path = chart.mounts_kubeconfig_of(Flag::Kubeconfig)
        && can_swap_secret(chart.autoscaler, correction.kubeconfig_key);
    if !keeps_path {
        let path = format!("/etc/kubernetes/workload/{}", correction.kubeconfig_key);
        let can_add = !chart.autoscaler.flags.has(Flag::Kubeconfig)
            && !chart.mounts_kubeconfig_of(Flag::CloudConfig)
            && is_mountable(&path);
        if !can_add {
            return Err(CANNOT_SET_CLIENTS.into());
        }
        values[WORKLOAD_KUBECONFIG_PATH] = path.into();
    }
    values["clusterAPIKubeconfigSecret"] = cluster.kubeconfig_secret().into();
    Ok(())
}

/// Sets `clusterAPIMode`, which names the workload client and then the management client.
fn set_mode(
    values: &mut Value,
    chart: &Chart<'_>,
    correction: &Correction,
) -> Result<(), Alternative> {
    let gets_kubeconfig = correction.new_workload_cluster.is_some();
    let mode = if correction.manages_in_cluster {
        if gets_kubeconfig || chart.autoscaler.flags.has(Flag::Kubeconfig) {
            "kubeconfig-incluster"
        } else {
            "incluster-incluster"
        }
    } else if gets_kubeconfig {
        "kubeconfig-kubeconfig"
    } else {
        return Ok(());
    };
    if !chart.controls(Flag::CloudConfig) || !chart.controls(Flag::Authoritative) {
        return Err(CANNOT_SET_CLIENTS.into());
    }
    values["clusterAPIMode"] = mode.into();
    Ok(())
}

/// Sets `rbac.additionalRules` to the missing permissions if that works, and returns a note.
fn set_additional_rules(
    values: &mut Value,
    chart: &Chart<'_>,
    correction: &Correction,
) -> &'static str {
    let permissions = || correction.missing_permissions.iter().map(|need| &need.permission);
    // The chart may put the rules in a Role, which holds only in the autoscaler's namespace.
    let namespace = chart.autoscaler.namespace().as_str();
    let fits_in_role = permissions().all(|permission| permission.namespace() == Some(namespace));
    if chart.version < FIRST_WITH_ADDITIONAL_RULES || !fits_in_role {
        return "No value of this chart grants what is missing: apply the role and binding beside it.";
    }
    values["rbac"]["additionalRules"] = json!(PolicyRule::merge(permissions()));
    "Keep the additionalRules that you have: Helm replaces the list."
}

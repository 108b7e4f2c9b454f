//! A correction as values of the upstream `cluster-autoscaler` chart.
//!
//! Values are given whole or not at all: a part of a correction may start an autoscaler that the
//! rest would have confined.

use serde_json::{Map, Value, json};

use crate::authz::{PolicyRule, Version};
use crate::capi::autoscaler::Assessments;
use crate::capi::autoscaler::assessment::Assessment;
use crate::capi::autoscaler::compatibility::tag;
use crate::capi::fixes::chart::{Chart, SECRET_VOLUME};
use crate::capi::fixes::workload_edits::{can_swap_secret, secret_of};
use crate::capi::snapshot::cluster::Credentials;
use crate::capi::snapshot::installation::Flag;
use crate::manifest::print;

const WITH_NAMESPACE: Version = Version::new(9, 37, 0);
const WITH_NAMESPACE_ALONE: Version = Version::new(9, 43, 3);
const WITH_ADDITIONAL_RULES: Version = Version::new(9, 48, 0);
const WORKLOAD_PATH: &str = "clusterAPIWorkloadKubeconfigPath";

pub struct Values {
    pub values: Map<String, Value>,
    /// What values cannot do in this version of the chart.
    pub notes: Vec<String>,
}

/// Why the chart's values cannot make a correction, and what to do instead.
type Alternative = String;

impl Values {
    /// `None` unless the chart made the autoscaler, and there is something to say.
    pub fn of<'a>(assessments: &Assessments<'a>, assessment: &Assessment<'a>) -> Option<Self> {
        let chart = Chart::of(assessment.autoscaler)?;
        let mut values = json!({});
        let settings = set_discovery(&mut values, &chart, assessment)
            .and_then(|()| set_clients(&mut values, &chart, assessment));
        if let Err(instead) = settings {
            return Some(Self { values: Map::new(), notes: vec![instead] });
        }
        let correction = &assessment.correction;
        if let Some(lease) = &correction.lease {
            values["extraArgs"][Flag::LeaseName.name()] = lease.as_str().into();
            values["extraArgs"][Flag::StatusName.name()] = format!("{lease}-status").into();
        }
        if let Some(release) = correction.release {
            values["image"]["tag"] = tag(release).into();
        }
        let is_safe = |other: &Assessment<'a>| {
            other.is_harmless()
                || (other.autoscaler.object() == assessment.autoscaler.object()
                    && correction.makes_harmless)
        };
        let grants =
            !correction.grant.is_empty() && assessments.sharing_account(assessment).all(is_safe);
        let notes =
            Vec::from_iter(grants.then(|| set_rules(&mut values, &chart, assessment).into()));
        let Value::Object(values) = values else { return None };
        (!values.is_empty() || !notes.is_empty()).then_some(Self { values, notes })
    }

    /// Lines for a hint.
    pub fn advice(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if !self.values.is_empty() {
            lines.push("The same fix as Helm values:".into());
            lines.extend(
                print::yaml(&self.values.clone().into()).lines().map(|line| format!("  {line}")),
            );
        }
        lines.extend(self.notes.iter().cloned());
        lines
    }
}

fn set_discovery(
    values: &mut Value,
    chart: &Chart<'_>,
    assessment: &Assessment<'_>,
) -> Result<(), Alternative> {
    let Some(discovery) = &assessment.correction.discovery else { return Ok(()) };
    let ([spec], true) = (&discovery.0[..], chart.controls(Flag::Discovery)) else {
        let specs: Vec<_> = discovery.0.iter().map(|spec| format!("\n  {spec}")).collect();
        return Err(format!(
            "In Helm's values, change {} where extraArgs or customArgs has it; its key may have a suffix, such as _1. Setting autoDiscovery would only add a flag, and any one flag may match. Every such flag, autoDiscovery's too, must be one of:{}",
            Flag::Discovery.name(),
            specs.concat()
        ));
    };
    let needed = if spec.cluster.is_some() { WITH_NAMESPACE } else { WITH_NAMESPACE_ALONE };
    if chart.version < needed {
        return Err(format!(
            "Upgrade the chart to {needed} or later and check again: {} ignores autoDiscovery.namespace.",
            chart.version
        ));
    }
    // Even an empty list is given: one that stayed could hold a namespace, and the last one wins.
    let labels: Value =
        spec.labels.iter().map(|(key, value)| json!({key.as_str(): value})).collect();
    values["autoDiscovery"] =
        json!({"namespace": spec.namespace, "clusterName": spec.cluster, "labels": labels});
    Ok(())
}

fn set_clients(
    values: &mut Value,
    chart: &Chart<'_>,
    assessment: &Assessment<'_>,
) -> Result<(), Alternative> {
    let (correction, autoscaler) = (&assessment.correction, assessment.autoscaler);
    let has_kubeconfig = autoscaler.flags.get(Flag::Kubeconfig).is_some();
    let in_chart_volume = |flag| {
        let mut secrets =
            autoscaler.kubeconfigs().filter(|it| it.0 == flag).filter_map(|it| it.1.secret());
        secrets.any(|secret| secret.volume == SECRET_VOLUME)
    };
    let require = |is_possible: bool| match is_possible {
        true => Ok(()),
        false => Err(Alternative::from(
            "The chart's own values cannot set its kubeconfigs this way. In Helm's values, make the whole fix with extraArgs, extraVolumes and extraVolumeMounts.",
        )),
    };
    // The chart mounts its Secret at this path, less a final `/value`.
    let is_mountable = |path: &str| path.ends_with(&format!("/{}", Credentials::KEY));

    for (flag, path) in &correction.paths {
        require(
            *flag == Flag::Kubeconfig
                && chart.controls(*flag)
                && in_chart_volume(*flag)
                && is_mountable(path),
        )?;
        values[WORKLOAD_PATH] = path.as_str().into();
    }
    if let Some(cluster) = &correction.new_kubeconfig {
        let key = correction.kubeconfig_key;
        if !(in_chart_volume(Flag::Kubeconfig) && can_swap_secret(autoscaler, key)) {
            let path = format!("/etc/kubernetes/workload/{key}");
            require(!has_kubeconfig && !in_chart_volume(Flag::CloudConfig) && is_mountable(&path))?;
            values[WORKLOAD_PATH] = path.into();
        }
        values["clusterAPIKubeconfigSecret"] = secret_of(cluster).into();
    }
    let by_kubeconfig = has_kubeconfig || correction.new_kubeconfig.is_some();
    let mode = match (correction.in_pod_management, by_kubeconfig) {
        (true, true) => "kubeconfig-incluster",
        (true, false) => "incluster-incluster",
        (false, _) if correction.new_kubeconfig.is_some() => "kubeconfig-kubeconfig",
        (false, _) => return Ok(()),
    };
    require(chart.controls(Flag::CloudConfig) && chart.controls(Flag::Authoritative))?;
    values["clusterAPIMode"] = mode.into();
    Ok(())
}

/// Returns the note that goes with them.
fn set_rules(values: &mut Value, chart: &Chart<'_>, assessment: &Assessment<'_>) -> &'static str {
    // The chart's own Role may be all that there is, and it holds in one namespace.
    let namespace = Some(assessment.autoscaler.namespace().as_str());
    let permissions = || assessment.correction.missing.iter().map(|need| &need.permission);
    if chart.version < WITH_ADDITIONAL_RULES
        || permissions().any(|own| own.namespace() != namespace)
    {
        return "No value of this chart grants what is missing: apply the role and binding beside it.";
    }
    values["rbac"]["additionalRules"] = json!(PolicyRule::merge(permissions()));
    "Keep the additionalRules that you have: Helm replaces the list."
}

//! Reads how seldom kube-proxy may rewrite its rules, from its flags and its ConfigMap.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use crate::cluster::{self, Source};
use crate::concurrent::try_join_all;
use crate::drain::snapshot::Pod;
use crate::k8s::{Kind, Str, duration};
use crate::manifest;

const NAME: &str = "kube-proxy";
/// The ConfigMaps in kube-system that configure kube-proxy under kubeadm and on EKS.
const CONFIG_MAPS: [&str; 2] = ["kube-proxy", "kube-proxy-config"];
/// The most pods whose flags are read. Pods with the same labels are taken to have the same flags.
const MOST_PODS: usize = 4;

/// Matches the flag that sets the period, even inside a shell script, as in the static pods of GKE.
static FLAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"--(?:iptables|ipvs)-min-sync-period[= ]+["']?([0-9a-zµ.]+)"#)
        .expect("the pattern is valid")
});

/// The longest `minSyncPeriod` that any of these pods or a usual ConfigMap shows, or zero.
pub(crate) async fn sync_period(source: &Source, pods: &[Pod]) -> Result<Duration, cluster::Error> {
    let mut by_labels = BTreeMap::new();
    for pod in pods.iter().filter(|pod| is_kube_proxy(pod)) {
        by_labels.entry(&pod.labels).or_insert(pod);
    }
    let mut config_maps: BTreeSet<(&str, &str)> =
        CONFIG_MAPS.into_iter().map(|name| ("kube-system", name)).collect();
    let mut objects = Vec::new();
    for pod in by_labels.into_values().take(MOST_PODS) {
        objects.push((Kind::POD, pod.namespace.as_str(), pod.name.as_str()));
        for mounted in pod.spec.volumes.iter().filter_map(|volume| volume.config_map.as_ref()) {
            config_maps.insert((&pod.namespace, &mounted.name));
        }
    }
    for (namespace, name) in config_maps {
        objects.push((Kind::CONFIG_MAP, namespace, name));
    }
    let reads =
        objects.iter().map(|(kind, namespace, name)| source.get::<Value>(kind, namespace, name));
    let found = try_join_all(reads).await?.into_iter().flatten().flatten();
    Ok(found.flat_map(|object| periods(&object)).max().unwrap_or_default())
}

fn is_kube_proxy(pod: &Pod) -> bool {
    let is_named = |name: &Str| name == NAME;
    pod.is_active()
        && (pod.spec.containers.iter().any(|container| is_named(&container.name))
            || ["k8s-app", "component"].iter().any(|key| pod.labels.get(key) == Some(NAME)))
}

/// The periods in a Pod's command lines, or in a ConfigMap's configuration files.
fn periods(object: &Value) -> Vec<Duration> {
    let mut texts = Vec::new();
    for container in object["spec"]["containers"].as_array().into_iter().flatten() {
        let lists = ["command", "args"].into_iter().filter_map(|key| container[key].as_array());
        let words: Vec<&str> = lists.flatten().filter_map(Value::as_str).collect();
        let line = words.join(" ");
        texts.extend(FLAG.captures_iter(&line).map(|found| found[1].to_owned()));
    }
    let files = object["data"].as_object().into_iter().flat_map(|data| data.values());
    for config in files.filter_map(|file| manifest::first_document(file.as_str()?).ok()) {
        let mode = config["mode"].as_str().filter(|mode| !mode.is_empty()).unwrap_or("iptables");
        texts.extend(config[mode]["minSyncPeriod"].as_str().map(String::from));
    }
    texts.iter().filter_map(|text| duration::parse(text).ok()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_period_is_found_in_flags_scripts_and_the_section_of_the_mode_in_use() {
        let pod = |command: Value| json!({"spec": {"containers": [{"command": command}]}});
        let config = |text: &str| json!({"data": {"config.conf": text, "kubeconfig": "[odd"}});
        for (object, expected) in [
            (pod(json!(["kube-proxy", "--iptables-min-sync-period=10s"])), vec![10]),
            (pod(json!(["kube-proxy", "--ipvs-min-sync-period", "1m5s"])), vec![65]),
            (
                pod(json!(["sh", "-c", "exec kube-proxy --iptables-min-sync-period='5s' -v"])),
                vec![5],
            ),
            (pod(json!(["kube-proxy", "--iptables-sync-period=1m"])), vec![]),
            (config("mode: ''\niptables: {minSyncPeriod: 7s, syncPeriod: 30s}"), vec![7]),
            (config("mode: nftables\niptables: {minSyncPeriod: 7s}"), vec![]),
            (config(r#"{"mode": "ipvs", "ipvs": {"minSyncPeriod": "4s"}}"#), vec![4]),
            (config("iptables: {minSyncPeriod: soon}"), vec![]),
            (config("just text"), vec![]),
        ] {
            let seconds: Vec<u64> = periods(&object).iter().map(Duration::as_secs).collect();
            assert_eq!(seconds, expected, "{object}");
        }
    }
}

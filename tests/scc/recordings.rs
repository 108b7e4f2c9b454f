//! Verdicts recorded from OpenShift's admission code. Its paths are those of the pod as it is
//! created, so each is translated into the place in the manifest that it stands for.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use crate::support::*;

type Refusals = BTreeMap<String, BTreeSet<String>>;

/// The prefix of paths in a workload's pod template, and the template.
fn template(workload: &Value) -> (&'static str, &Value) {
    match text(&workload["kind"]) {
        "Pod" => ("", workload),
        "CronJob" => (
            "spec.jobTemplate.spec.template.",
            &workload["spec"]["jobTemplate"]["spec"]["template"],
        ),
        _ => ("spec.template.", &workload["spec"]["template"]),
    }
}

/// The place in the manifest behind the created pod's volume at this index.
fn volume(workload: &Value, index: usize) -> String {
    let (root, pod) = template(workload);
    let claims = elements(&workload["spec"]["volumeClaimTemplates"]);
    let written = elements(&pod["spec"]["volumes"]).iter().enumerate();
    let kept = written.filter(|(_, volume)| {
        !claims.iter().any(|claim| claim["metadata"]["name"] == volume["name"])
    });
    let mut all = (0..claims.len())
        .map(|index| format!("spec.volumeClaimTemplates[{index}]"))
        .chain(kept.map(|(index, _)| format!("{root}spec.volumes[{index}]")));
    all.nth(index).unwrap_or(format!("{root}spec.automountServiceAccountToken"))
}

/// The place in the template behind a seccomp annotation that the recording names.
fn seccomp(pod: &Value, key: &str) -> String {
    const OF_POD: &str = "seccomp.security.alpha.kubernetes.io/pod";
    let annotation = |key: &str| format!("metadata.annotations[{key:?}]");
    let has_profile = |owner: &Value| !owner["securityContext"]["seccompProfile"].is_null();
    if key != OF_POD && !pod["metadata"]["annotations"][key].is_null() {
        return annotation(key);
    }
    let is_named_container = |container: &Value| {
        key != OF_POD
            && key.ends_with(&format!("/{}", text(&container["name"])))
            && has_profile(container)
    };
    for list in ["initContainers", "containers"] {
        if let Some(index) = elements(&pod["spec"][list]).iter().position(is_named_container) {
            return format!("spec.{list}[{index}].securityContext.seccompProfile");
        }
    }
    if has_profile(&pod["spec"]) {
        "spec.securityContext.seccompProfile".into()
    } else {
        annotation(OF_POD)
    }
}

/// The place in the manifest that a recorded path stands for.
fn translate(workload: &Value, recorded: &str) -> String {
    static PATH: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
        Regex::new(r"^(?:pod)?\.?(?:spec\.(?:securityContext\.)?)?(\w+)\[(\d+)\]\.?(.*)$").unwrap()
    });
    let (root, pod) = template(workload);
    let last = recorded.rsplit('.').next().unwrap();
    let below = if let Some(key) = recorded.strip_prefix("pod.metadata.annotations[") {
        seccomp(pod, key.trim_end_matches(']'))
    } else if ["hostNetwork", "hostPID", "hostIPC", "hostUsers"].contains(&last) {
        format!("spec.{last}")
    } else if let Some(parts) = PATH.captures(recorded) {
        let list = &parts[1];
        let index: usize = parts[2].parse().unwrap();
        let rest = &parts[3];
        let key = rest.split('.').next().unwrap();
        match list {
            "volumes" if rest.is_empty() => return volume(workload, index),
            "volumes" => return format!("{}.flexVolume.driver", volume(workload, index)),
            "sysctls" => format!("spec.securityContext.sysctls[{index}]"),
            _ if last == "hostPort" => format!("spec.{rest}"),
            _ if pod["spec"][list][index]["securityContext"][key].is_null() => {
                format!("spec.securityContext.{rest}")
            }
            _ => format!("spec.{list}[{index}].securityContext.{rest}"),
        }
    } else {
        recorded.trim_start_matches('.').into()
    };
    format!("{root}{below}")
}

fn by_scc(refusals: &Value, path: impl Fn(&Value) -> String) -> Refusals {
    let each = refusals.as_object().unwrap().iter();
    each.map(|(scc, fields)| (scc.clone(), elements(fields).iter().map(&path).collect())).collect()
}

/// How an entry of the report differs from a recording, if it does.
pub(crate) fn difference(workload: &Value, entry: &Value, expected: &Value) -> Option<String> {
    // The recordings do not say which port.
    let without_port = |field: &str| match field.split_once(".ports[") {
        Some((container, _)) => format!("{container}.hostPort"),
        None => field.into(),
    };
    let ours = by_scc(&entry["refusals"], |refusal| without_port(text(&refusal["field"])));
    let theirs = by_scc(&expected["refusals"], |path| translate(workload, text(path)));
    let ours = (&entry["admittedBy"], entry["exempt"] == true, ours);
    let theirs = (&expected["admittedBy"], expected["exempt"].is_string(), theirs);
    (ours != theirs).then(|| format!("ours: {ours:?}\nrecorded: {theirs:?}"))
}

pub(crate) fn joined(names: &Value) -> String {
    elements(names).iter().map(text).collect::<Vec<_>>().join(",")
}

#[test]
fn every_recorded_verdict_matches() {
    let cases: Vec<Value> =
        include_str!("cases.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(cases.len(), 282);
    let differ = |case: &Value| {
        let objects =
            [&[case["namespace"].clone(), case["workload"].clone()], elements(&case["extraSccs"])]
                .concat();
        let flags = format!(
            "--openshift-version {} --scc {}",
            text(&case["sccSet"]),
            joined(&case["usable"])
        );
        let report = judge(&objects, &flags);
        let lets_in =
            case["expect"]["admittedBy"].is_string() || case["expect"]["exempt"].is_string();
        assert_eq!(report["ok"], lets_in, "{}", case["id"]);
        difference(&case["workload"], &report["workloads"][0], &case["expect"])
            .map(|how| format!("{}\n{how}", case["id"]))
    };
    let differences: Vec<String> = cases.iter().filter_map(differ).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

//! What holds for every fix, on random workloads.

use crate::random;
use crate::support::*;

/// A random Deployment for each seed. Some are granted an SCC, and some are pinned to one.
fn workloads(seeds: std::ops::Range<u64>) -> Vec<Value> {
    let objects = seeds.flat_map(|seed| {
        let name = format!("w{seed}");
        let workload = deployment(&name, json!({}), random::pod_spec(seed));
        let sccs = ["anyuid", "nonroot", "hostnetwork", "restricted"];
        let granted = sccs.get(seed as usize % 9).map(|scc| binding(&name, scc));
        let pin = sccs.get(seed as usize % 23);
        [pin.map_or(workload.clone(), |scc| pinned(workload, scc))].into_iter().chain(granted)
    });
    objects.collect()
}

#[test]
fn every_refusal_gets_a_fix_that_is_admitted() {
    let versions = ["4.9", "4.12", "4.18", "4.22", "4.10,4.14,4.20"];
    for (round, version) in (0..).zip(versions) {
        for (preference, enforce) in
            [("", None), ("--fix grant", None), ("", Some("restricted")), ("", Some("baseline"))]
        {
            let objects =
                [workloads(round * 150..round * 150 + 150), vec![namespace(enforce)]].concat();
            let flags =
                format!("--openshift-version {version} {preference} --allow pod-security-lowered");
            let fixed = fix(&objects, &flags);
            for kind in ["Deployment", "RoleBinding", "SecurityContextConstraints"] {
                assert!(
                    kinds(&fixed).contains(&kind)
                        || (kind == "Deployment" && !preference.is_empty()),
                    "{flags}: {kind}"
                );
            }
            let grants_privileged = fixed
                .iter()
                .filter(|object| object["roleRef"]["name"] == "system:openshift:scc:privileged");
            for binding in grants_privileged {
                let workload = objects
                    .iter()
                    .find(|object| object["metadata"]["name"] == binding["subjects"][0]["name"]);
                assert!(
                    workload.unwrap().to_string().contains(r#""privileged":true"#),
                    "{binding}"
                );
            }
        }
    }
}

#[test]
fn a_workload_fix_keeps_all_hardening_that_the_scc_accepts() {
    let mut compared = 0;
    for version in ["4.9", "4.22"] {
        let objects = [workloads(0..400), vec![namespace(None)]].concat();
        let flags = format!("--openshift-version {version} --fix workload");
        let fixed = documents(&run(&objects, &format!("{flags} -o yaml")).stdout);
        let again = judge(&[&objects[..], &fixed].concat(), &flags);
        for after in &fixed {
            assert_eq!(after["kind"], "Deployment");
            let before =
                objects.iter().find(|object| object["metadata"]["name"] == name_of(after)).unwrap();
            let entry = elements(&again["workloads"])
                .iter()
                .find(|entry| entry["name"] == name_of(after))
                .unwrap();
            // Of the default SCCs, only those of the second generation accept a seccomp profile.
            let accepts_seccomp = entry["admittedBy"].as_str().expect("admitted").contains("-v");
            for owner in ["", "/containers/0", "/initContainers/0"] {
                let context = |workload: &Value| {
                    workload
                        .pointer(&format!("/spec/template/spec{owner}/securityContext"))
                        .cloned()
                        .unwrap_or_default()
                };
                let before = context(before);
                let after = context(after);
                for key in
                    ["runAsNonRoot", "readOnlyRootFilesystem", "capabilities", "appArmorProfile"]
                {
                    assert_eq!(before[key], after[key], "{key} of {entry}");
                }
                assert!(
                    before["allowPrivilegeEscalation"] != false
                        || after["allowPrivilegeEscalation"] == false
                );
                assert!(
                    !accepts_seccomp || before["seccompProfile"] == after["seccompProfile"],
                    "{entry}"
                );
            }
            compared += 1;
        }
    }
    assert!(compared > 100, "{compared}");
}

//! With OpenShift's own SCCs and definition, and real manifests. They are other projects' files, and
//! are kept in `../shared/scc`.

use kubectl_safeops::k8s::decode;
use kubectl_safeops::scc::{OpenShiftVersion, Scc, SccObject, default_sccs};

use crate::recordings::difference;
use crate::support::*;

fn shared(path: &str) -> String {
    std::fs::read_to_string(format!("{}/../shared/scc/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn the_built_in_table_equals_the_stock_sccs_of_every_release() {
    let tidy = |mut sccs: Vec<Scc>| {
        sccs.sort_by(|left, right| left.name.cmp(&right.name));
        for scc in &mut sccs {
            scc.users.sort();
            scc.groups.sort();
            scc.dropped_capabilities.sort();
            scc.allowed_capabilities.sort();
        }
        sccs
    };
    for openshift in OpenShiftVersion::all() {
        let set = [20, 17, 13, 12, 11]
            .into_iter()
            .find(|&minor| openshift.is_at_least(minor))
            .unwrap_or(9);
        let read = |object: &Value| {
            Scc::try_from(decode::<SccObject>(object.to_string().as_bytes()).unwrap()).unwrap()
        };
        let theirs =
            tidy(documents(&shared(&format!("defaults/4.{set}.yaml"))).iter().map(read).collect());
        let ours = tidy(default_sccs(openshift));
        assert_eq!(ours.len(), theirs.len(), "{openshift}");
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert_eq!(ours, theirs, "{openshift}");
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn real_manifests_get_the_recorded_verdicts_and_a_fix() {
    let expected: Value = shared("manifests/expected.json").parse().unwrap();
    for recorded in elements(&expected["workloads"]) {
        let mut objects = documents(&shared(&format!("manifests/{}", text(&recorded["file"]))));
        let is_recorded = |object: &Value| {
            object["kind"] == recorded["kind"] && object["metadata"]["name"] == recorded["name"]
        };
        let workload = objects.iter_mut().find(|object| is_recorded(object)).unwrap();
        workload["metadata"]["namespace"] = recorded["namespace"].clone();
        let workload = workload.clone();
        let metadata =
            json!({"name": recorded["namespace"], "annotations": expected["namespaceAnnotations"]});
        objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));

        for (set, verdict) in recorded["bySet"].as_object().unwrap() {
            let flags = format!(
                "{}/{} --openshift-version {set}",
                text(&recorded["kind"]),
                text(&recorded["name"])
            );
            let entry = &judge(&objects, &flags)["workloads"][0];
            assert_eq!(difference(&workload, entry, verdict), None, "{flags}");
            if recorded["podSecurityLevel"].is_string() {
                assert_eq!(entry["podSecurityLevel"], recorded["podSecurityLevel"], "{flags}");
            }
            let sccs = if entry["exempt"] == false {
                default_sccs(set.parse().unwrap())
            } else {
                Vec::new()
            };
            for scc in sccs {
                let admits = admitted_by(&objects, &format!("{flags} --scc {}", scc.name))
                    == scc.name.as_str();
                assert_eq!(
                    admits,
                    elements(&verdict["wouldAdmit"]).contains(&json!(scc.name)),
                    "{flags}: {}",
                    scc.name
                );
            }
            fix(&objects, &flags);
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn keda_fails_where_it_did_and_its_fix_grants_nothing() {
    let keda = |version: &str| shared(&format!("manifests/keda-{version}.yaml"));
    let keys = |version: &str, flags: &str| {
        let report = run_text(&keda(version), &format!("{flags} -o json")).json();
        let lines = elements(&report["findings"])
            .iter()
            .flat_map(|finding| text(&finding["message"]).lines());
        let paths =
            lines.filter_map(|line| line.strip_prefix("- ")?.split(' ').next()?.rsplit('.').next());
        paths
            .map(String::from)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
    };
    for openshift in OpenShiftVersion::all() {
        let flags = format!("--openshift-version {openshift}");
        for version in ["2.6.1", "2.7.1"] {
            run_text(&keda(version), &format!("{flags} --strict")).expect_code(0);
        }
        assert_eq!(keys("2.7.0", &flags), ["fsGroup", "runAsUser"]);
        for version in ["2.9.1", "2.11.2"] {
            let refused = if openshift.is_at_least(11) { vec![] } else { vec!["seccompProfile"] };
            assert_eq!(keys(version, &flags), refused);
        }
    }
    let fixed = fix(&documents(&keda("2.7.0")), "");
    assert_eq!(kinds(&fixed), ["Deployment", "Deployment"]);
    assert!(fixed.iter().all(|object| object.to_string().contains(r#""runAsNonRoot":true"#)));
}

#[test]
#[ignore = "needs ../shared"]
fn live_fixes_are_accepted_by_the_real_definition() {
    let lab = crate::live::openshift(
        documents(&shared("crd.yaml")).remove(0),
        documents(&shared("defaults/4.20.yaml")),
    );
    crate::live::check_fixes(&lab);
}

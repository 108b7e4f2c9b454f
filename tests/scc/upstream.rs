//! With OpenShift's own SCCs and definition, and real manifests. They are other projects' files, and
//! are kept in `../shared/scc`.

use kubectl_safeops::k8s::decode;
use kubectl_safeops::scc::OpenShiftVersion;
use kubectl_safeops::scc::default_sccs;
use kubectl_safeops::scc::{Scc, SccObject};

use crate::recordings::difference;
use crate::support::*;

fn shared(path: &str) -> String {
    std::fs::read_to_string(format!("{}/../shared/scc/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
#[ignore = "needs ../shared"]
fn the_built_in_table_equals_the_stock_sccs_of_every_release() {
    let tidy = |mut sccs: Vec<Scc>| {
        sccs.sort_by(|a, b| a.name.cmp(&b.name));
        for scc in &mut sccs {
            [
                &mut scc.users,
                &mut scc.groups,
                &mut scc.dropped_capabilities,
                &mut scc.allowed_capabilities,
            ]
            .into_iter()
            .for_each(|list| list.sort());
        }
        sccs
    };
    for release in OpenShiftVersion::all() {
        let set =
            [20, 17, 13, 12, 11].into_iter().find(|&minor| release.is_at_least(minor)).unwrap_or(9);
        let read = |object: &Value| {
            Scc::try_from(decode::<SccObject>(object.to_string().as_bytes()).unwrap()).unwrap()
        };
        let theirs =
            tidy(documents(&shared(&format!("defaults/4.{set}.yaml"))).iter().map(read).collect());
        let ours = tidy(default_sccs(release));
        assert_eq!(ours.len(), theirs.len(), "{release}");
        ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{release}"));
    }
}

#[test]
#[ignore = "needs ../shared"]
fn real_manifests_get_the_recorded_verdicts_and_a_fix() {
    let expected: Value = shared("manifests/expected.json").parse().unwrap();
    for recorded in elements(&expected["workloads"]) {
        let mut objects = documents(&shared(&format!("manifests/{}", text(&recorded["file"]))));
        let is_it = |it: &Value| {
            it["kind"] == recorded["kind"] && it["metadata"]["name"] == recorded["name"]
        };
        let workload = objects.iter_mut().find(|it| is_it(it)).unwrap();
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
            for scc in
                default_sccs(set.parse().unwrap()).iter().filter(|_| entry["exempt"] == false)
            {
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
        let lines =
            elements(&report["findings"]).iter().flat_map(|it| text(&it["message"]).lines());
        let paths =
            lines.filter_map(|line| line.strip_prefix("- ")?.split(' ').next()?.rsplit('.').next());
        paths
            .map(String::from)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
    };
    for release in OpenShiftVersion::all() {
        let flags = format!("--openshift-version {release}");
        for version in ["2.6.1", "2.7.1"] {
            run_text(&keda(version), &format!("{flags} --strict")).expect_code(0);
        }
        assert_eq!(keys("2.7.0", &flags), ["fsGroup", "runAsUser"]);
        for version in ["2.9.1", "2.11.2"] {
            assert_eq!(
                keys(version, &flags),
                Vec::from_iter((!release.is_at_least(11)).then_some("seccompProfile"))
            );
        }
    }
    let fixed = fix(&documents(&keda("2.7.0")), "");
    assert_eq!(kinds(&fixed), ["Deployment", "Deployment"]);
    assert!(fixed.iter().all(|it| it.to_string().contains(r#""runAsNonRoot":true"#)));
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

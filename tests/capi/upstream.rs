//! With the real definitions of Cluster API and real output of the chart, which are other projects'
//! files and are kept in `../shared/capi`.

use std::path::Path;

use safeops_lab::{Value, json};

use crate::live::{check_both_reports, check_scenarios, management_cluster};
use crate::support::*;

fn shared(path: &str) -> Vec<Value> {
    read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/capi").join(path))
}

#[test]
#[ignore = "needs ../shared"]
fn v1beta1_scenarios_hold_and_both_reports_are_fixed() {
    let lab = management_cluster(shared("crds/v1beta1.yaml"));
    check_scenarios(&lab, "v1beta1");
    check_both_reports(&lab);
}

#[test]
#[ignore = "needs ../shared"]
fn the_v1beta2_scenario_holds() {
    check_scenarios(&management_cluster(shared("crds/v1beta2.yaml")), "v1beta2");
}

#[test]
#[ignore = "needs ../shared"]
fn the_namespaced_chart_is_narrowed_and_not_given_a_cluster_role() {
    let chart = shared("helm-namespaced.yaml");
    let mut cluster = scenario("03").objects;
    cluster.retain(|object| {
        !["Deployment", "Role", "RoleBinding"].contains(&object["kind"].as_str().unwrap())
    });
    let both = [&cluster[..], &chart].concat();
    let values = json!({"autoDiscovery": {
        "namespace": "management",
        "clusterName": "management",
        "labels": [{"cluster-autoscaler": "enabled"}],
    }});
    for (objects, printed) in
        [(&chart, &["Deployment"][..]), (&both, &["Deployment", "Role", "RoleBinding"])]
    {
        let report = judge(objects);
        assert_eq!(faults(&report)[0], "list-wider-than-grant");
        assert_eq!(
            report["helmValues"]["management/cluster-autoscaler-clusterapi-cluster-autoscaler"],
            values
        );
        assert_eq!(kinds(&fix(objects)), printed);
        assert_eq!(faults(&judge_fixed(objects)), [""; 0]);
    }
}

//! Pods that serve other pods go after them, and are not taken for pods that run once.

use crate::support::*;

const SHARE_MANAGER: &str = "Pod/share-manager-uploads-volume";

/// `NS/NAME` of the pod that a drain of `node-a` with these flags evicts last.
fn last_evicted(dump: &Dump, flags: &str) -> String {
    let output = dump.text(&format!("node-a --dry-run {flags}"));
    let mut evicted = output.lines().filter_map(|line| line.strip_prefix("evicting pod "));
    evicted.next_back().unwrap_or_else(|| panic!("{output}")).replace(" (dry run)", "")
}

#[test]
fn a_mount_helper_goes_after_every_other_pod_of_its_node() {
    let critical =
        dump("mount-pod-outlives-its-users").pod_spec("reader", json!({"priority": 2_000_000_000}));
    for unmarked in ["labels", "annotations"] {
        let helper = critical.clone().patch("Pod/mp-x7k2p", json!({"metadata": {unmarked: null}}));
        assert_eq!(last_evicted(&helper, "--force"), "mount-s3/mp-x7k2p");
        helper.drain("node-a --force --wait-for-completion").acts("mp-x7k2p", "evict");
    }
    let plain = json!({"metadata": {"labels": null, "annotations": null}});
    assert!(last_evicted(&critical.patch("Pod/mp-x7k2p", plain), "--force").starts_with("shop/"));
}

#[test]
fn an_nfs_server_goes_after_ordinary_pods() {
    let container = json!({"name": "main", "image": "files:1", "ports": [{"containerPort": 2049}]});
    let server = dump("mount-pod-outlives-its-users")
        .patch("Pod/mp-x7k2p", json!({"metadata": {"labels": null, "annotations": null}}))
        .pod_spec("mp-", json!({"containers": [container], "restartPolicy": "Always"}));
    assert_eq!(last_evicted(&server, "--force"), "mount-s3/mp-x7k2p");
}

#[test]
fn a_pod_with_a_readiness_probe_behind_a_service_is_a_server() {
    let longhorn = dump("storage-server-is-no-job");
    let unknown = longhorn
        .clone()
        .patch(SHARE_MANAGER, json!({"metadata": {"labels": {"longhorn.io/component": null}}}));
    for server in [&longhorn, &unknown] {
        let verdict = server.drain("node-a --wait-for-completion");
        assert_eq!(verdict.warnings(), ["single-replica"]);
        verdict.acts("share-manager-uploads-volume", "evict").says("Service uploads-volume");
        let with_user = server.clone().patch("Pod/wiki-kqzd-a", on_node("node-a"));
        assert_eq!(last_evicted(&with_user, "--yes"), "longhorn/share-manager-uploads-volume");
    }

    let runs_once = ["warning work-lost share-manager-uploads-volume"];
    unknown.clone().remove("Service/uploads-volume").finds(&runs_once);
    let headless = json!({"spec": {"clusterIP": "None"}});
    unknown.clone().patch("Service/uploads-volume", headless).finds(&runs_once);
    unknown.pod_spec("share-manager", resources(json!({}))).finds(&runs_once);
}

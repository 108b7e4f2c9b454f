//! The autoscaler's release against its cluster's version.

use safeops_lab::{Value, json};

use crate::support::*;

/// Each way in which blue's control plane may tell its version. Its workers are at 1.32.
fn control_planes(version: &str) -> [Vec<Value>; 3] {
    let mut objects = blue(&[]);
    container(&mut objects[0])["image"] = json!("example.com/cluster-autoscaler:v1.35.0");
    let [mut topology, mut reference, mut machine] = [(); 3].map(|()| objects.clone());
    first(&mut topology, "Cluster")["spec"]["topology"] = json!({"version": version});

    let api = "controlplane.cluster.x-k8s.io/v1beta1";
    let kind = "KubeadmControlPlane";
    first(&mut reference, "Cluster")["spec"]["controlPlaneRef"] =
        json!({"apiVersion": api, "kind": kind, "name": "cp"});
    let metadata = json!({"name": "cp", "namespace": "fleet", "labels": {"cluster.x-k8s.io/control-plane": ""}});
    let spec = json!({"clusterName": "blue", "version": version});
    reference.push(json!({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec}));
    machine.push(json!({"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Machine", "metadata": metadata, "spec": spec}));
    [topology, reference, machine]
}

#[test]
fn one_that_is_too_new_gets_its_clusters_release_together_with_its_scope() {
    for objects in control_planes("v1.33.4") {
        assert_found_and_fixed(&objects, "autoscaler-too-new");
        assert_eq!(
            container(&mut fix(&objects)[0])["image"],
            "example.com/cluster-autoscaler:v1.33.5"
        );
    }
    for objects in control_planes("v1.34.0") {
        assert_eq!(judge_fixed(&objects)["findings"], json!([]));
        assert!(!faults(&judge(&objects)).contains(&"autoscaler-too-new"));
    }
}

#[test]
fn old_workers_alone_leave_it_unknown() {
    let mut objects = blue(&[BLUE]);
    container(&mut objects[0])["image"] = json!("cluster-autoscaler:v1.35.0");
    assert_eq!(ids(&judge(&objects), &["error", "warning", "unknown"]), ["autoscaler-unchecked"]);
}

#[test]
fn generate_picks_the_latest_patch_for_the_control_plane_or_asks() {
    let generate = |objects: &[Value]| run(objects, &["--generate", "blue", "-n", "fleet"]);
    for (version, tag) in [("v1.33.0", ":v1.33.5"), ("4.21.3", ":v1.34.4")] {
        for objects in control_planes(version) {
            assert!(generate(&objects).expect_code(0).stdout.contains(tag), "{version}");
        }
    }
    assert!(
        generate(&control_planes("v1.99.0")[0])
            .expect_code(2)
            .stderr
            .contains("--autoscaler-version")
    );
    let unknown = generate(&[crate::build::cluster("fleet", "blue")]).expect_code(0);
    assert!(unknown.stdout.contains(":v1.34.4") && unknown.stderr.contains("--autoscaler-version"));
}

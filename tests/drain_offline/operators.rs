//! The routine drain of each operator's pods, and the one that would hang.

use crate::support::*;

const NEVER: &str = "error budget-never-allows pg-primary";

#[test]
fn cloudnativepg_switches_over_to_a_standby_on_a_schedulable_node() {
    let local = || dump("cnpg-primary-on-local-disk");
    local().finds(&["warning no-room pg"]).acts("pg-1", "wait").prints_no_fix();
    let fenced = local().patch("Node/node-b", cordoned()).patch("Node/node-c", cordoned());
    assert_eq!(fenced.drain("node-a").acts("pg-1", "blocked").prints_no_fix().0["ok"], false);
    // The standbys' PDB then holds the former primary.
    local().drain("node-a node-b").acts("pg-1", "blocked").says("as a standby").prints_no_fix();

    let pair = || dump("cnpg-standby-on-same-node");
    pair().finds(&[]).acts("pg-1", "wait").acts("pg-2", "evict");
    pair().remove("Pod/pg-2").finds(&[NEVER]).says("spec.instances").prints_no_fix();
    pair()
        .patch("Pod/pg-2", on_node("node-b"))
        .patch("Pod/pg-2", waiting("CrashLoopBackOff"))
        .finds(&[NEVER]);

    let pool = || dump("cnpg-standby-in-drained-pool");
    pool().drain("-l pool=old").acts("pg-1", "blocked").prints_no_fix();
    let movable = pool().patch("Pod/pg-2", json!({"spec": {"volumes": null}}));
    let verdict = movable.drain("-l pool=old").finds(&[]);
    assert_eq!(verdict.0["pods"][0]["name"], "pg-2", "the standby's node goes first");
}

#[test]
fn zalando_deletes_a_lone_primary() {
    dump("zalando-single-instance").finds(&[]).says("one ready replica").acts("acid-0", "wait");
}

#[test]
fn strimzis_drain_cleaner_moves_only_brokers() {
    let brokers = || dump("strimzi-broker-on-local-disk");
    brokers().finds(&["warning no-room bus-kafka"]).acts("bus-kafka-0", "wait").prints_no_fix();
    for stuck in [
        brokers().remove("ValidatingWebhookConfiguration/strimzi-drain-cleaner").drain("node-a"),
        brokers()
            .patch("Pod/strimzi-drain-cleaner-pxmt-a", waiting("CrashLoopBackOff"))
            .drain("node-a"),
        brokers().drain("node-a node-c"),
    ] {
        stuck.acts("bus-kafka-0", "blocked").prints_no_fix();
    }
    dump("strimzi-connect-is-not-moved")
        .finds(&["error budget-never-allows pipes-connect"])
        .says("template.podDisruptionBudget")
        .prints_no_fix();
}

#[test]
fn rooks_mons_and_osds_are_judged_together() {
    let mons = || dump("rook-mon-is-one-of-three");
    mons().finds(&["warning no-room rook-ceph-mon-a"]);
    let unguarded = mons().remove("PodDisruptionBudget/rook-ceph-mon-pdb");
    assert_eq!(unguarded.drain("node-a node-b").says("their quorum needs 2").0["ok"], false);
    assert_eq!(mons().drain("node-a node-b").prints_no_fix().0["ok"], false);

    let osds = || dump("rook-budget-guards-data");
    osds()
        .drain("node-a")
        .acts("rook-ceph-osd-0-qshc-a", "blocked")
        .says("managePodBudgets")
        .prints_no_fix();
    let one_down = json!({"spec": {"maxUnavailable": 1, "selector": {"matchLabels":
        {"topology-location-host": null, "app": "rook-ceph-osd"}}}});
    let healthy = osds()
        .remove("PodDisruptionBudget/rook-ceph-osd-host-node-b")
        .patch("PodDisruptionBudget/rook-ceph-osd-host-node-a", one_down)
        .pod_spec("rook-ceph-osd-2", json!({"nodeSelector": {"kubernetes.io/hostname": "node-a"}}))
        .patch("Pod/rook-ceph-osd-2-zhtm-a", on_node("node-a"))
        .patch("Pod/rook-ceph-osd-2-zhtm-a", ready());
    healthy.finds(&["warning no-room rook-ceph-osd-0", "warning no-room rook-ceph-osd-2"]);
    assert_eq!(healthy.drain("node-a node-b").prints_no_fix().0["ok"], false);
}

#[test]
fn eck_spares_a_pod_while_the_cluster_is_green() {
    let yellow = || dump("eck-budget-guards-data");
    yellow().finds(&["warning budget-handover logs-es-default"]).says("green").prints_no_fix();
    yellow()
        .patch("PodDisruptionBudget/logs-es-default", json!({"spec": {"minAvailable": 2}}))
        .finds(&[]);
    let master =
        json!({"metadata": {"labels": {"elasticsearch.k8s.elastic.co/node-master": "true"}}});
    yellow()
        .patch("Pod/logs-es-data-1", master)
        .finds(&["error budget-never-allows logs-es-default"]);
}

#[test]
fn a_pod_that_belongs_to_its_node_or_to_another_pod_needs_no_room() {
    let longhorn = dump("longhorn-last-replica").and("longhorn-replica-elsewhere");
    let labels = json!({"longhorn.io/component": "backing-image-manager"});
    longhorn
        .copy("Pod/instance-manager-node-a", "images", json!({"metadata": {"labels": labels}}))
        .finds(&[])
        .acts("instance-manager-node-a", "wait")
        .acts("images", "skip");
    dump("kubevirt-hotplug-pod")
        .finds(&[])
        .acts("hp-volume-nqgh", "skip")
        .acts("virt-launcher-win-k2", "evict");
    dump("kruise-daemonset-pod").finds(&[]).acts("edge-proxy-a", "skip");
    let respects_cordon =
        dump("kruise-daemonset-pod").pod_spec("edge-proxy", json!({"tolerations": null}));
    respects_cordon.finds(&[]).acts("edge-proxy-a", "evict");
}

#[test]
fn no_fix_is_printed_for_a_pdb_of_any_other_operator() {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Shop", "name": "main"});
    let owned = dump("hpa-floor-equals-budget")
        .patch("PodDisruptionBudget/cart", json!({"metadata": {"ownerReferences": [owner]}}));
    owned.finds(&["error budget-never-allows cart"]).says("Shop main").prints_no_fix();

    // Of two over one pod, the user's is the one to change.
    let own = pdb("mine", json!({"app": "cart"}), json!({"minAvailable": 2}));
    let loose = json!({"spec": {"minAvailable": 1}});
    let verdict = owned.patch("PodDisruptionBudget/cart", loose).add(own).drain("node-a");
    assert!(
        !verdict.0["findings"][0]["remediation"].to_string().contains("Shop"),
        "{:#}",
        verdict.0
    );
    verdict.says("mine");
}

#[test]
fn a_drain_cleaner_with_no_pod_or_no_service_moves_nothing() {
    for gone in ["Pod/strimzi-drain-cleaner-pxmt-a", "Service/strimzi-drain-cleaner"] {
        let verdict = dump("strimzi-broker-on-local-disk").remove(gone).drain("node-a");
        verdict.acts("bus-kafka-0", "blocked").prints_no_fix();
    }
}

#[test]
fn a_zalando_primary_whose_standby_has_no_role_yet_is_not_alone() {
    let no_role =
        json!({"metadata": {"labels": {"spilo-role": null}}, "spec": {"nodeName": "node-b"}});
    let pair = dump("zalando-single-instance")
        .patch("StatefulSet/acid", json!({"spec": {"replicas": 2}}))
        .copy("Pod/acid-0", "acid-1", no_role);
    let with_standby = |reason: &str| pair.clone().patch("Pod/acid-1", waiting(reason));
    with_standby("CrashLoopBackOff")
        .finds(&["error budget-never-allows postgres-acid-pdb"])
        .prints_no_fix();
    with_standby("ContainerCreating").finds(&["warning budget-handover postgres-acid-pdb"]);
}

#[test]
fn a_lone_cloudnativepg_primary_with_no_pdb_is_downtime() {
    let lone = dump("cnpg-standby-on-same-node").remove("Pod/pg-2");
    lone.remove("PodDisruptionBudget/pg-primary").finds(&[]).says("no ready standby");
}

#[test]
fn a_virtual_machine_migrates_or_is_shut_down_or_holds_the_drain() {
    let machine = |strategy: Option<&str>, migratable: &str| {
        let condition = json!({"type": "LiveMigratable", "status": migratable, "reason": "DisksNotLiveMigratable"});
        dump("kubevirt-hotplug-pod").add(json!({
            "apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance",
            "metadata": {"namespace": "vms", "name": "win"},
            "spec": {"evictionStrategy": strategy}, "status": {"conditions": [condition]},
        }))
    };
    dump("kubevirt-hotplug-pod").finds(&[]).says("that virtual machines can migrate");
    let migrates = machine(Some("LiveMigrate"), "True");
    assert!(!migrates.finds(&[]).0.to_string().contains("virtual machine"));
    migrates.drain("node-a --disable-eviction").says("shut down");
    machine(Some("LiveMigrate"), "False")
        .finds(&["error eviction-refused win"])
        .says("DisksNotLiveMigratable");
    machine(Some("LiveMigrateIfPossible"), "False").finds(&[]).says("shut down");
    machine(None, "True").finds(&[]).says("shut down");
}

const LAST_REPLICA: &[&str] = &["error budget-never-allows instance-manager-node-a"];

#[test]
fn longhorn_keeps_a_node_that_has_the_last_replica_of_a_volume() {
    dump("longhorn-last-replica").finds(LAST_REPLICA).says("cart-volume").prints_no_fix();
    let unused = json!({"spec": {"healthyAt": ""}});
    dump("longhorn-last-replica").patch("Replica/cart-volume-r-1", unused).finds(&[]);

    let pair = || {
        dump("longhorn-last-replica").and("longhorn-replica-elsewhere").node("node-c", json!({}))
    };
    pair().finds(&[]);
    pair()
        .patch("Replica/cart-volume-r-2", json!({"spec": {"failedAt": LONG_AGO}}))
        .finds(LAST_REPLICA);
    pair().patch("Node/node-b", cordoned()).finds(LAST_REPLICA);
    pair().drain("node-a node-b").acts("instance-manager-node-a", "blocked");

    dump("longhorn-instance-manager")
        .finds(&["unknown budget-handover instance-manager-pjbf"])
        .acts("instance-manager-pjbf", "wait")
        .says("the input holds no Replica");
}

#[test]
fn longhorns_drain_policy_says_which_replicas_hold_a_node() {
    let rebuilds = &["warning budget-handover instance-manager-node-a"][..];
    let stopped =
        json!({"spec": {"desireState": "stopped"}, "status": {"currentState": "stopped"}});
    for (policy, if_last, if_last_and_stopped, if_not_last) in [
        ("block-if-contains-last-replica", LAST_REPLICA, LAST_REPLICA, &[][..]),
        ("allow-if-replica-is-stopped", LAST_REPLICA, &[], &[]),
        ("block-for-eviction-if-contains-last-replica", rebuilds, rebuilds, &[]),
        ("block-for-eviction", rebuilds, rebuilds, rebuilds),
        ("always-allow", &[], &[], &[]),
    ] {
        let last = dump("longhorn-last-replica")
            .patch("Setting/node-drain-policy", json!({"value": policy}));
        last.finds(if_last);
        last.clone().patch("Replica/cart-volume-r-1", stopped.clone()).finds(if_last_and_stopped);
        last.and("longhorn-replica-elsewhere").finds(if_not_last);
    }
}

#[test]
fn rooks_managers_and_metadata_servers_stand_in_for_each_other() {
    for app in ["rook-ceph-mgr", "rook-ceph-mds"] {
        let labelled = json!({"metadata": {"labels": {"app": app, "rook_file_system": "files"}}});
        let alone = dump("replacement-preempts-a-service")
            .pod_spec("", resources(json!({})))
            .patch("Pod/billing-gmnd-a", labelled.clone());
        assert_eq!(alone.drain("node-b --surge=false").warnings(), ["single-replica"]);
        let cart = alone.drain("node-a").0["pods"][0]["name"].clone();
        let pair = alone.patch(&format!("Pod/{}", text(&cart)), labelled);
        assert_eq!(pair.drain("node-b --surge=false").warnings(), [""; 0], "{app}");
    }
}

#[test]
fn a_zalando_cluster_may_have_its_own_cluster_label() {
    let own = json!({"cluster-name": null, "version": "acid"});
    let selects = json!({"spec": {"selector": {"matchLabels": own}}});
    let lone = dump("zalando-single-instance")
        .patch("Pod/acid-0", json!({"metadata": {"labels": own}}))
        .patch("PodDisruptionBudget/postgres-acid-pdb", selects.clone())
        .patch("PodDisruptionBudget/postgres-acid-critical-op-pdb", selects);
    lone.finds(&[]).acts("acid-0", "wait");
    let standby =
        json!({"metadata": {"labels": {"spilo-role": "replica"}}, "spec": {"nodeName": "node-b"}});
    lone.patch("StatefulSet/acid", json!({"spec": {"replicas": 2}}))
        .copy("Pod/acid-0", "acid-1", standby)
        .finds(&[])
        .says("switches to another primary");
}

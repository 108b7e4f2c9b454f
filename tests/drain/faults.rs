//! One fault at a time, through the lab's proxy.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::support::*;

/// A node with one of each thing that a drain must protect, and the history that shows it did.
pub(crate) struct Shop<'lab> {
    pub scope: Scope<'lab>,
    pub node: String,
    pub user: User<'lab>,
    /// The names of the pods that the drain may evict.
    movable: BTreeSet<String>,
    pods: Recorder,
    /// The pods that another client has evicted.
    taken_by_rival: Mutex<BTreeSet<String>>,
}

impl<'lab> Shop<'lab> {
    pub(crate) fn open(lab: &'lab Lab) -> Self {
        let scope = lab.scope("faults");
        let [node, node_b] = scope.nodes(["a", "b"]);
        scope.run_all_on(vec![scope.deployment("cart", 1), scope.stateful_set("db", 2)], &node);
        scope.run_across(scope.deployment("web", 3), &[&node, &node, &node_b]);
        for app in ["cart", "web", "db"] {
            scope.run(scope.service(app));
        }
        add_pdb(&scope, "web", json!({"maxUnavailable": 1}));
        let movable = names(&scope.pods_on(&node));
        scope.run(scope.daemon_set("logs"));
        scope.run(scope.mirror_pod("etcd", &node));
        set_pod_delays(&scope, 200);
        Self {
            pods: scope.record("Pod"),
            user: lab.admin(),
            scope,
            node,
            movable,
            taken_by_rival: Mutex::default(),
        }
    }

    /// The arguments of the drain.
    pub(crate) fn line(&self) -> String {
        format!("{} --ignore-daemonsets {SURGE}", self.node)
    }

    /// Runs the command while another client takes each place that `web`'s PDB gives it, up to three.
    pub(crate) fn run_beside_rival(&self, command: Cmd) -> Output {
        let is_over = AtomicBool::new(false);
        let rival = || {
            let mut taken = self.taken_by_rival.lock().unwrap();
            while !is_over.load(SeqCst) && taken.len() < 3 {
                std::thread::sleep(Duration::from_millis(20));
                let pods = self.scope.pods("web");
                if !is_cordoned(&self.scope, &self.node) {
                    continue;
                }
                let is_elsewhere =
                    |pod: &&Value| is_ready(pod) && pod["spec"]["nodeName"] != self.node;
                let Some(pod) = pods.iter().find(is_elsewhere) else { continue };
                let name = name_of(pod);
                let path =
                    format!("/api/v1/namespaces/{}/pods/{name}/eviction", self.scope.namespace());
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
                if self.scope.lab().request("POST", &path, Some(&eviction)).is_success() {
                    taken.insert(name.to_owned());
                }
            }
        };
        std::thread::scope(|threads| {
            threads.spawn(rival);
            let output = command.run();
            is_over.store(true, SeqCst);
            output
        })
    }

    pub(crate) fn least_ready(&self, app: &str) -> usize {
        self.pods.least_ready(app)
    }

    /// Asserts what must hold however a run ended: no workload fell too low, and no other pod was evicted.
    #[track_caller]
    pub(crate) fn assert_unharmed(&self, output: &Output) {
        let taken_by_rival = self.taken_by_rival.lock().unwrap();
        if !taken_by_rival.is_empty() {
            wait_until("the rival's evictions are made good", || ready(&self.scope, "web") >= 3);
        }
        let least = ["cart", "web", "db"].map(|app| self.least_ready(app));
        assert!(least[0] >= 1 && least[1] >= 2 && least[2] >= 1, "{least:?}\n{output}");
        assert!(removals(&self.user).is_subset(&self.movable), "{output}");
        for event in self.pods.events() {
            if !event.object["metadata"]["deletionTimestamp"].is_string() {
                continue;
            }
            let evicted =
                event.object["status"]["conditions"].to_string().contains("EvictionByEvictionAPI");
            assert!(
                !evicted
                    || event.object["spec"]["nodeName"] == self.node
                    || taken_by_rival.contains(name_of(&event.object)),
                "{} was evicted\n{output}",
                name_of(&event.object)
            );
        }
        if output.code == 0 {
            assert_eq!(self.scope.pods_on(&self.node).len(), 2, "{output}");
            assert_eq!(
                ["cart", "web", "db"].map(|app| ready(&self.scope, app)),
                [1, 3, 2],
                "{output}"
            );
        }
    }

    #[track_caller]
    pub(crate) fn assert_finishes(&self, command: Cmd) {
        self.assert_unharmed(&command.run().expect_code(0));
        assert_only_replicas(&self.scope, "cart", 1);
        assert_only_replicas(&self.scope, "web", 3);
    }
}

/// Asserts that a drain finishes unharmed through a proxy that injects these faults.
fn finishes_despite(fault: impl Fn(&Request) -> Action + Send + Sync + 'static) {
    let shop = Shop::open(Lab::shared());
    let faults = Arc::new(AtomicUsize::new(0));
    let counted = faults.clone();
    let proxy = shop.user.proxy(move |call| {
        let action = fault(call);
        counted.fetch_add(usize::from(!matches!(action, Action::Pass)), SeqCst);
        action
    });
    shop.assert_finishes(drain_through(&proxy, &shop.line()));
    assert!(faults.load(SeqCst) > 1);
}

#[test]
fn dropped_connections() {
    finishes_despite(|call| match call.number % 6 {
        _ if call.is_watch() => Action::CutAfter(Duration::from_millis(300)),
        0 => Action::Drop,
        _ => Action::Pass,
    });
}

#[test]
fn replies_lost_after_the_server_acted() {
    finishes_despite(|call| if call.is_write() { Action::LoseReply } else { Action::Pass });
}

#[test]
fn expired_watches() {
    finishes_despite(|call| {
        if call.is_watch() { Action::ExpireAfter(Duration::from_millis(100)) } else { Action::Pass }
    });
}

#[test]
fn bursts_of_429_and_5xx() {
    finishes_despite(|call| match call.number % 16 {
        0 => Action::Throttle(1),
        1 => Action::Fail(503),
        2 => Action::Fail(500),
        _ => Action::Pass,
    });
}

#[test]
fn an_api_server_restart() {
    let lab = Lab::start(Options::default());
    let shop = Shop::open(&lab);
    let mut running = drain_as(&shop.user, &shop.line()).spawn();
    running.wait_for_output("evicting");

    lab.restart_api_server();

    shop.assert_unharmed(&running.wait().expect_code(0));
    assert_only_replicas(&shop.scope, "cart", 1);
}

#[test]
fn credentials_that_expire_midway() {
    let shop = Shop::open(Lab::shared());
    let expired = AtomicBool::new(false);
    let proxy = shop.user.proxy(move |call| {
        if expired.fetch_or(call.write_number == Some(3), SeqCst) {
            Action::Fail(401)
        } else {
            Action::Pass
        }
    });

    let output = drain_through(&proxy, &shop.line()).run().expect_code(1);

    assert!(
        output.stdout.contains("credentials") && !output.to_string().contains(&shop.user.token),
        "{output}"
    );
    shop.assert_unharmed(&output);
    shop.assert_finishes(drain_as(&shop.user, &shop.line()));
}

/// A surge of `cart` whose replacement is not ready until `meanwhile` has run.
fn during_a_surge(
    flags: &str,
    meanwhile: impl FnOnce(&Scope, &str),
) -> (Scope<'static>, String, Output) {
    let (scope, node_a, _) = two_nodes("meanwhile");
    scope.run_on(scope.deployment("cart", 1), &node_a);
    scope.behave(Behaviour::delays(Duration::from_secs(600), Duration::ZERO));
    let running = drain(&scope, &format!("{node_a} --surge {flags}")).spawn();
    wait_until("the replacement exists", || scope.pods("cart").len() == 2);
    meanwhile(&scope, &node_a);
    scope.behave(Behaviour::default());
    (scope, node_a, running.wait())
}

#[test]
fn a_deployment_that_is_scaled_or_rolled_during_its_surge() {
    let roll = json!({"template": {"metadata": {"annotations": {"restarted": "now"}}}});
    for (change, replicas) in [(json!({"replicas": 3}), 3), (json!({"replicas": 0}), 0), (roll, 1)]
    {
        let mut pods = None;
        let (scope, node_a, output) = during_a_surge("", |scope, _| {
            pods = Some(scope.record("Pod"));
            scope.patch("Deployment", "cart", json!({"spec": change}));
        });
        output.expect_code(0);
        assert!(scope.pods_on(&node_a).is_empty());
        assert_only_replicas(&scope, "cart", replicas);
        assert_eq!(pods.unwrap().least_ready("cart"), replicas.min(1), "{change}");
    }
}

#[test]
fn a_deployment_that_is_deleted_during_its_surge() {
    let (scope, _, output) = during_a_surge("", |scope, _| scope.delete("Deployment", "cart"));
    output.expect_code(0);
    assert_only_replicas(&scope, "cart", 0);
}

#[test]
fn a_node_that_is_deleted_counts_as_drained() {
    let (scope, _, output) = during_a_surge("", |scope, node_a| scope.delete("Node", node_a));
    output.expect_code(0);
    assert!(
        scope
            .pods("cart")
            .iter()
            .any(|pod| is_ready(pod) && pod["spec"]["nodeName"] == scope.node_name("b"))
    );
}

#[test]
fn a_node_that_goes_not_ready_is_not_reported_drained() {
    let (scope, node_a, output) =
        during_a_surge("--timeout 8s", |scope, node_a| scope.lab().kill_kubelet(node_a));
    assert!(output.expect_code(1).stdout.contains("kubelet"));
    scope.lab().revive_kubelet(&node_a);
    assert_drains(&scope, &node_a, "--surge");
    assert_only_replicas(&scope, "cart", 1);
}

//! The stand-in for the kubelets: it reports pods as started and stopped, and runs nothing.
//!
//! It also keeps a node's taints in step, where the node lifecycle controller does not run.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::api::{JSON, MERGE, STRATEGIC};
use crate::builders::{condition, now};
use crate::plane::Taints;
use crate::wait::lock;
use crate::watch::{Watch, WatchEvent, by_uid, uid_of, version_of, watch};
use crate::{Api, name_of};

/// Node annotation: the stand-in runs only the nodes that have it. [`crate::Scope::node`] sets it.
pub const KUBELET: &str = "lab.safeops/kubelet";
/// Pod annotation: how long the pod stays Pending once bound, such as `1s` or `250ms`, or `never`.
pub const START_DELAY: &str = "lab.safeops/start-delay";
/// Pod annotation: how long the pod takes to stop, at most its grace period; or `never`.
pub const STOP_DELAY: &str = "lab.safeops/stop-delay";
/// Pod annotation: with `true`, the pod runs but does not become ready.
pub const NEVER_READY: &str = "lab.safeops/never-ready";

/// Marks a pod that is unready only until its [`Behaviour`] changes.
const HELD: &str = "ContainersNotReady";
const WORKERS: usize = 4;
const STATUS_PERIOD: Duration = Duration::from_secs(10);
/// When the first status pass was.
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// How pods behave. A pod's annotations come first, then its node's setting, then its namespace's.
///
/// A change also applies to the pods that are waiting, so going back to the default releases them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Behaviour {
    pub start_delay: Duration,
    pub stop_delay: Duration,
    /// Pods that start from now on run, but do not become ready.
    pub never_ready: bool,
    /// Deleted pods stay Terminating.
    pub never_stop: bool,
    /// How often a `Ready` condition that a drain made false is set back. A real kubelet's 10 s is
    /// the default.
    pub status_period: Option<Duration>,
}

impl Behaviour {
    pub fn delays(start_delay: Duration, stop_delay: Duration) -> Self {
        Self { start_delay, stop_delay, ..Self::default() }
    }

    pub fn never_ready() -> Self {
        Self { never_ready: true, ..Self::default() }
    }

    pub fn never_stop() -> Self {
        Self { never_stop: true, ..Self::default() }
    }
}

/// The pods that a stand-in kubelet's setting applies to.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Target {
    Namespace(String),
    Node(String),
}

/// Stops and starts the kubelets of single nodes.
#[derive(Clone)]
pub(crate) struct Switch(Arc<Shared>);

/// The stand-in for every kubelet of a lab.
pub(crate) struct Kubelet {
    shared: Arc<Shared>,
    _watches: [Watch; 2],
}

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// By name.
    nodes: HashMap<String, Value>,
    /// The bound pods that are starting, held, overruled or stopping, by UID.
    pods: HashMap<String, Pod>,
    /// The version of each object that a write was sent for. Its outcome arrives by the watch.
    written: HashMap<String, u64>,
    behaviours: HashMap<Target, Behaviour>,
    /// The nodes whose kubelet does nothing, though their Node may still say Ready.
    stopped_nodes: HashSet<String>,
    taints: Taints,
    addresses: u32,
    stopped: bool,
}

struct Pod {
    object: Value,
    /// When it was bound, overruled or deleted.
    since: Instant,
}

#[derive(Clone, Copy)]
enum Step {
    Start { ready: bool },
    BecomeReady,
    Stop,
}

struct Write {
    uid: String,
    method: &'static str,
    path: String,
    content_type: &'static str,
    body: Value,
}

impl Kubelet {
    pub(crate) fn start(api: &Api, taints: Taints) -> Self {
        let state = Mutex::new(State { taints, ..State::default() });
        let shared = Arc::new(Shared { state, changed: Condvar::new() });
        for _ in 0..WORKERS {
            let api = api.clone();
            let shared = shared.clone();
            thread::spawn(move || shared.work(&api));
        }
        let watch_into = |collection: &str, apply: fn(&mut State, WatchEvent)| {
            let shared = shared.clone();
            watch(api, collection.into(), move |update| shared.change(|state| apply(state, update)))
        };
        let watches = [
            watch_into("/api/v1/nodes", State::update_nodes),
            watch_into("/api/v1/pods", State::update_pods),
        ];
        Self { shared, _watches: watches }
    }

    pub(crate) fn switch(&self) -> Switch {
        Switch(self.shared.clone())
    }

    pub(crate) fn behave(&self, target: Target, behaviour: Behaviour) {
        self.shared.change(|state| {
            state.behaviours.insert(target, behaviour);
        });
    }
}

impl Switch {
    pub(crate) fn stop(&self, node: &str) {
        lock(&self.0.state).stopped_nodes.insert(node.into());
    }

    pub(crate) fn start(&self, node: &str) {
        self.0.change(|state| state.stopped_nodes.retain(|stopped| stopped != node));
    }

    /// The nodes whose kubelets are running. `None` once the lab has stopped.
    pub(crate) fn running(&self, pick: impl Fn(&Value) -> bool) -> Option<Vec<Value>> {
        let state = lock(&self.0.state);
        let nodes = state.nodes.values().filter(|node| pick(node) && state.is_running(node));
        (!state.stopped).then(|| nodes.cloned().collect())
    }
}

impl Drop for Kubelet {
    fn drop(&mut self) {
        lock(&self.shared.state).stopped = true;
        self.shared.changed.notify_all();
    }
}

impl Shared {
    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_one();
    }

    fn work(&self, api: &Api) {
        while let Some(write) = self.next_write() {
            let reply =
                api.send(write.method, &write.path, Some((write.content_type, &write.body)));
            // After a conflict or a deletion, the watch brings the news.
            if !reply.is_ok_and(|reply| reply.is_success() || matches!(reply.status, 404 | 409)) {
                thread::sleep(Duration::from_millis(200));
                lock(&self.state).written.remove(&write.uid);
            }
        }
    }

    fn next_write(&self) -> Option<Write> {
        let mut state = lock(&self.state);
        while !state.stopped {
            match state.take_due() {
                Ok(write) => {
                    // More may be due.
                    self.changed.notify_one();
                    return Some(write);
                }
                Err(idle) => {
                    let woken = self.changed.wait_timeout(state, idle);
                    state = woken.unwrap_or_else(PoisonError::into_inner).0;
                }
            }
        }
        None
    }
}

impl State {
    fn is_running(&self, node: &Value) -> bool {
        condition(node, "Ready")["status"] == "True" && !self.stopped_nodes.contains(name_of(node))
    }

    fn update_nodes(&mut self, update: WatchEvent) {
        let nodes = match update {
            WatchEvent::Replaced(nodes) => {
                self.nodes.clear();
                nodes
            }
            WatchEvent::Changed(event) => {
                self.nodes.remove(name_of(&event.object));
                if event.deleted { Vec::new() } else { vec![event.object] }
            }
        };
        let ours = nodes.into_iter().filter(|n| n["metadata"]["annotations"][KUBELET].is_string());
        self.nodes.extend(ours.map(|node| (name_of(&node).to_owned(), node)));
    }

    fn update_pods(&mut self, update: WatchEvent) {
        match update {
            WatchEvent::Replaced(pods) => {
                let pods = by_uid(pods);
                self.pods.retain(|uid, _| pods.contains_key(uid));
                for pod in pods.into_values() {
                    self.track(pod);
                }
            }
            WatchEvent::Changed(event) if event.deleted => {
                self.pods.remove(&uid_of(&event.object));
                self.written.remove(&uid_of(&event.object));
            }
            WatchEvent::Changed(event) => self.track(event.object),
        }
    }

    fn track(&mut self, object: Value) {
        let uid = uid_of(&object);
        let earlier = self.pods.remove(&uid);
        let has_work = if is_terminating(&object) {
            object["metadata"]["deletionGracePeriodSeconds"] != 0
        } else {
            object["status"]["phase"] == "Pending"
                || condition(&object, "Ready")["reason"] == HELD
                || is_overruled(&object)
        };
        if has_work && object["spec"]["nodeName"].is_string() {
            let since = earlier
                .filter(|pod| is_terminating(&pod.object) == is_terminating(&object))
                .map_or_else(Instant::now, |pod| pod.since);
            self.pods.insert(uid, Pod { object, since });
        }
    }

    /// The write that is due, or else how long until one is.
    fn take_due(&mut self) -> Result<Write, Duration> {
        let fresh = |object: &Value| self.written.get(&uid_of(object)) != Some(&version_of(object));
        let retaint = |node| Some((version_of(node), retaint(node)?));
        let mut nodes =
            self.nodes.values().filter(|n| self.taints == Taints::ByStandIn && fresh(n));
        let (version, write) = match nodes.find_map(retaint) {
            Some(due) => due,
            None => {
                let pods = self.pods.values().filter(|pod| fresh(&pod.object));
                let (due, step, pod) = pods
                    .filter_map(|pod| {
                        let (delay, step) = self.next_step(pod)?;
                        Some((pod.since.checked_add(delay)?, step, &pod.object))
                    })
                    .min_by_key(|(due, ..)| *due)
                    .ok_or(Duration::from_secs(3600))?;
                if let Some(idle) = due.checked_duration_since(Instant::now()) {
                    return Err(idle);
                }
                self.addresses += 1;
                let address = Ipv4Addr::from_bits(0x0a80_0000 + self.addresses);
                (version_of(pod), step.write(pod, address))
            }
        };
        self.written.insert(write.uid.clone(), version);
        Ok(write)
    }

    fn next_step(&self, Pod { object: pod, since }: &Pod) -> Option<(Duration, Step)> {
        let node = pod["spec"]["nodeName"].as_str()?;
        if !self.is_running(self.nodes.get(node)?) {
            return None;
        }
        let namespace = pod["metadata"]["namespace"].as_str()?;
        let behaviour = [Target::Node(node.into()), Target::Namespace(namespace.into())]
            .iter()
            .find_map(|target| self.behaviours.get(target).copied())
            .unwrap_or_default();
        let annotations = &pod["metadata"]["annotations"];
        let delay = |key: &str, default: Option<Duration>| match annotations[key].as_str() {
            None => default,
            Some(text) => text.parse::<jiff::SignedDuration>().ok().map(|d| d.unsigned_abs()),
        };
        let ready =
            annotations[NEVER_READY].as_str().map_or(!behaviour.never_ready, |v| v != "true");

        if is_terminating(pod) {
            let grace =
                Duration::from_secs(pod["metadata"]["deletionGracePeriodSeconds"].as_u64()?);
            let default = (!behaviour.never_stop).then_some(behaviour.stop_delay);
            Some((delay(STOP_DELAY, default)?.min(grace), Step::Stop))
        } else if pod["status"]["phase"] == "Pending" {
            Some((delay(START_DELAY, Some(behaviour.start_delay))?, Step::Start { ready }))
        } else if is_overruled(pod) {
            let period = behaviour.status_period.unwrap_or(STATUS_PERIOD);
            let phase = since.duration_since(*EPOCH).as_secs_f64() % period.as_secs_f64();
            Some((period.saturating_sub(Duration::from_secs_f64(phase)), Step::BecomeReady))
        } else {
            ready.then_some((Duration::ZERO, Step::BecomeReady))
        }
    }
}

impl Step {
    fn write(self, pod: &Value, address: Ipv4Addr) -> Write {
        let uid = uid_of(pod);
        let metadata = &pod["metadata"];
        let namespace = metadata["namespace"].as_str().unwrap_or_default();
        let path = format!("/api/v1/namespaces/{namespace}/pods/{}", name_of(pod));
        let ended = matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let status = match self {
            Self::Start { ready } => {
                let mut status = running(pod, ready, HELD);
                status["startTime"] = json!(now());
                status["podIP"] = json!(address);
                status["podIPs"] = json!([{"ip": address}]);
                status
            }
            // Its containers have been running all along.
            Self::BecomeReady if is_overruled(pod) => {
                json!({"conditions": running(pod, true, HELD)["conditions"]})
            }
            Self::BecomeReady => running(pod, true, HELD),
            // Whoever holds the finalizer, such as the Job controller, waits for a final phase.
            Self::Stop if metadata["finalizers"].is_array() && !ended => finished(pod, "Failed"),
            Self::Stop => {
                let body = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                return Write { uid, method: "DELETE", path, content_type: JSON, body };
            }
        };
        let body =
            json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status});
        Write {
            uid,
            method: "PATCH",
            path: format!("{path}/status"),
            content_type: STRATEGIC,
            body,
        }
    }
}

/// Its containers are ready, but a drain has written that the pod is not.
fn is_overruled(pod: &Value) -> bool {
    condition(pod, "ContainersReady")["status"] == "True"
        && condition(pod, "Ready")["reason"] == "SafeopsDrain"
}

fn is_terminating(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

/// The status of a running pod; `reason` says why it is unready, if it is.
pub(crate) fn running(pod: &Value, ready: bool, reason: &str) -> Value {
    status(pod, "Running", (!ready).then_some(reason), json!({"running": {"startedAt": now()}}))
}

pub(crate) fn finished(pod: &Value, phase: &str) -> Value {
    let state = json!({"terminated": {"exitCode": i32::from(phase != "Succeeded")}});
    status(pod, phase, Some("PodCompleted"), state)
}

fn status(pod: &Value, phase: &str, unready: Option<&str>, state: Value) -> Value {
    let readiness = |kind: &str| {
        json!({"type": kind, "status": if unready.is_some() { "False" } else { "True" },
            "reason": unready, "lastTransitionTime": now()})
    };
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    let containers: Vec<Value> = containers
        .map(|container| {
            json!({"name": container["name"], "image": container["image"], "imageID": "",
                "ready": unready.is_none(), "restartCount": 0, "state": state})
        })
        .collect();
    json!({"phase": phase, "containerStatuses": containers, "conditions": [
        {"type": "Initialized", "status": "True"}, readiness("ContainersReady"), readiness("Ready"),
    ]})
}

/// The taints that match a node's cordon and readiness, if they differ from those that it has.
pub(crate) fn retainted(node: &Value) -> Option<Vec<Value>> {
    let ready = &condition(node, "Ready")["status"];
    let wanted = [
        ("node.kubernetes.io/unschedulable", node["spec"]["unschedulable"] == true),
        ("node.kubernetes.io/not-ready", ready == "False"),
        ("node.kubernetes.io/unreachable", ready == "Unknown"),
    ];
    let before = node["spec"]["taints"].as_array().map_or(&[][..], Vec::as_slice);
    let mut taints = before.to_vec();
    for (key, wanted) in wanted {
        let is_ours = |taint: &Value| taint["key"] == key && taint["effect"] == "NoSchedule";
        if !wanted {
            taints.retain(|taint| !is_ours(taint));
        } else if !taints.iter().any(is_ours) {
            taints.push(json!({"key": key, "effect": "NoSchedule"}));
        }
    }
    (taints != before).then_some(taints)
}

fn retaint(node: &Value) -> Option<Write> {
    let taints = retainted(node)?;
    Some(Write {
        uid: uid_of(node),
        method: "PATCH",
        path: format!("/api/v1/nodes/{}", name_of(node)),
        content_type: MERGE,
        body: json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]},
            "spec": {"taints": taints}}),
    })
}

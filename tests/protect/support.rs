//! A pool to protect, and the other tool that drains it.

use std::time::Duration;

pub(crate) use safeops_lab::*;

pub(crate) const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-safeops");
pub(crate) const RECORD: &str = "kubectl-safeops/protect";

/// Two nodes, of which `a` has the workloads at first.
pub(crate) struct Pool<'lab> {
    pub scope: Scope<'lab>,
    pub a: String,
    pub b: String,
}

impl<'lab> Pool<'lab> {
    /// Each workload is a Deployment with this many replicas.
    pub(crate) fn new(lab: &'lab Lab, workloads: &[(&str, u32)]) -> Self {
        let scope = lab.scope("protect");
        let [a, b] = scope.nodes(["a", "b"]);
        let deployments = workloads.iter().map(|(name, count)| scope.deployment(name, *count));
        scope.run_all_on(deployments.collect(), &a);
        let delay = Duration::from_millis(100);
        scope.behave(Behaviour::delays(delay, delay));
        Self { scope, a, b }
    }

    /// The arguments of a run on the pool.
    pub(crate) fn args(&self, flags: &str) -> Vec<String> {
        let line = format!("protect -l {} {flags}", self.scope.selector());
        line.split_whitespace().map(String::from).collect()
    }

    pub(crate) fn protect(&self, flags: &str) -> Cmd {
        self.scope.lab().cmd(PLUGIN).args(self.args(flags))
    }

    /// A run with no command, whose protection is in place.
    pub(crate) fn start(&self, flags: &str) -> Running {
        let mut running = self.protect(flags).spawn();
        running.wait_for_output(" protecting ");
        running
    }

    /// The words that have a run start this shell code, in which `k` is kubectl.
    pub(crate) fn script(&self, code: &str) -> [String; 4] {
        let kubectl = Binaries::get().path("kubectl");
        let script = format!("set -e; k() {{ '{}' \"$@\"; }}; {code}", kubectl.display());
        ["--".into(), "sh".into(), "-c".into(), script]
    }

    /// Asks once for the eviction of each pod on the node. Returns whether there is none.
    pub(crate) fn evict_all(&self, node: &str) -> bool {
        let pods = self.scope.pods_on(node);
        for pod in &pods {
            let path = self.scope.lab().path("Pod", self.scope.namespace(), name_of(pod));
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction",
                "metadata": {"name": name_of(pod), "namespace": self.scope.namespace()}});
            self.scope.lab().request("POST", &format!("{path}/eviction"), Some(&eviction));
        }
        pods.is_empty()
    }

    /// Evicts as a cloud's drainer does, until the node is empty.
    pub(crate) fn empty(&self, node: &str) {
        wait_until("the node is empty", || self.evict_all(node));
    }

    pub(crate) fn temporary_pdbs(&self) -> Vec<Value> {
        let mut pdbs = self.scope.list("PodDisruptionBudget");
        pdbs.retain(|pdb| pdb["metadata"]["labels"][RECORD].is_string());
        pdbs
    }

    pub(crate) fn detached_pods(&self) -> Vec<Value> {
        let mut pods = self.scope.list("Pod");
        pods.retain(|pod| {
            let metadata = &pod["metadata"];
            metadata["annotations"]["kubectl-safeops/detached"].is_string()
                && metadata["deletionTimestamp"].is_null()
        });
        pods
    }

    #[track_caller]
    pub(crate) fn assert_nothing_is_left(&self) {
        let left = [self.temporary_pdbs(), self.scope.list("Job"), self.detached_pods()].concat();
        assert_eq!(left.iter().map(name_of).collect::<Vec<_>>(), [""; 0]);
    }

    /// The output with the names and times that differ from run to run made plain.
    pub(crate) fn stable(&self, output: &str) -> String {
        let mut text = output.replace(&self.scope.node_name(""), "");
        text = text.replace(self.scope.namespace(), "shop");
        for (pattern, plain) in [
            (r"(?m)^\d\d:\d\d:\d\dZ", "TIME"),
            (r"(?m)^TIME .*waiting for .*\n", ""),
            (r"-[a-z0-9]{6,10}-[a-z0-9]{5}\b", "-POD"),
            (r"(\S) {2,}", "$1  "),
        ] {
            text = regex::Regex::new(pattern).unwrap().replace_all(&text, plain).into_owned();
        }
        text
    }
}

/// Ends a run that has no command, as Ctrl-C does.
pub(crate) fn interrupt(mut running: Running) -> Output {
    running.signal(Signal::SIGINT);
    running.wait()
}

pub(crate) fn finding_ids<'r>(report: &'r Value, severity: &str) -> Vec<&'r str> {
    let findings = report["findings"].as_array().unwrap().iter();
    let matching = findings.filter(|finding| finding["severity"] == severity);
    matching.map(|finding| finding["id"].as_str().unwrap()).collect()
}

/// Each workload's name, with this key of its entry in the report.
pub(crate) fn by_workload(report: &Value, key: &str) -> Value {
    let workloads = report["workloads"].as_array().unwrap().iter();
    workloads.map(|workload| (workload["name"].as_str().unwrap(), workload[key].clone())).collect()
}

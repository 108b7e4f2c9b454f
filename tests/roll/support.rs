//! A pool of lab nodes to roll, and helpers that read a roll's report.

use std::path::PathBuf;
use std::time::Duration;

pub(crate) use safeops_lab::*;

pub(crate) const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-safeops");
pub(crate) const RECORD: &str = "kubectl-safeops/roll";

/// A pool, the history of its nodes and pods, and a command that logs what it finds.
pub(crate) struct Pool<'lab> {
    pub scope: Scope<'lab>,
    pub names: Vec<String>,
    pub nodes: Recorder,
    pub pods: Recorder,
    log: PathBuf,
    /// Shell code that the command runs last. A test may change it between two runs of one line.
    ending: PathBuf,
}

impl<'lab> Pool<'lab> {
    /// `set_up` starts the workloads. Every node also runs a pod of the DaemonSet `logs`.
    pub(crate) fn new(lab: &'lab Lab, size: usize, set_up: impl FnOnce(&Scope, &[&str])) -> Self {
        let scope = lab.scope("roll");
        let create = |number| {
            let mut node = scope.node(&format!("n{number}"));
            node["metadata"]["annotations"][LEASE] = json!("1");
            name_of(&scope.create(node)).to_owned()
        };
        let names: Vec<String> = (0..size).map(create).collect();
        scope.run(scope.daemon_set("logs"));
        let borrowed_names: Vec<&str> = names.iter().map(String::as_str).collect();
        set_up(&scope, &borrowed_names);
        let pace = Duration::from_millis(100);
        scope.behave(Behaviour::delays(pace, pace));
        let nodes = lab.record("Node", "");
        let pods = scope.record("Pod");
        Self { scope, names, nodes, pods, log: lab.file("log", ""), ending: lab.file("ending", "") }
    }

    /// A pool with a replica of `web` on each node, and a PDB that lets one of them be away.
    pub(crate) fn serving(lab: &'lab Lab, size: usize) -> Self {
        Self::new(lab, size, |scope, nodes| {
            scope.run_across(scope.deployment("web", 0), nodes);
            scope.run(scope.pdb("web", json!({"maxUnavailable": 1})));
        })
    }

    /// The command ends with this shell code, in which `k` is kubectl and `$1` the node.
    pub(crate) fn end_with(&self, code: &str) {
        std::fs::write(&self.ending, code).unwrap();
    }

    /// Has the command give its node's machine this order, such as `reboot`.
    pub(crate) fn power(&self, order: &str) {
        self.end_with(&format!("k annotate --overwrite node $1 {POWER}={order}"));
    }

    /// From now on the command waits, at its end, until the file that this returns is removed.
    pub(crate) fn gate(&self) -> PathBuf {
        let gate = self.scope.lab().file("gate", "");
        self.end_with(&format!(
            "echo started; while [ -e {} ]; do sleep 0.1; done",
            gate.display()
        ));
        gate
    }

    /// Runs the plugin as an administrator, with another line than the pool's own.
    pub(crate) fn run(&self, line: &str) -> Output {
        self.scope.lab().cmd(PLUGIN).args(line.split(' ')).run()
    }

    /// The pool's own line, with these flags. Its command logs the node and the pods found there.
    pub(crate) fn args(&self, flags: &str) -> Vec<String> {
        let script = format!(
            r#"k() {{ '{}' --kubeconfig '{}' --cache-dir '{log}.cache' "$@"; }}
            echo $1 $(k get pods -n {} -l 'app!=logs' --field-selector spec.nodeName=$1 -o name) >> '{log}'
            . '{}'"#,
            Binaries::get().path("kubectl").display(),
            self.scope.lab().kubeconfig().display(),
            self.scope.namespace(),
            self.ending.display(),
            log = self.log.display(),
        );
        let line =
            format!("roll -l {} --ignore-daemonsets {flags} -- sh -c", self.scope.selector());
        let words = line.split_whitespace().map(String::from);
        words.chain([script, "sh".into(), "{node}".into()]).collect()
    }

    pub(crate) fn roll(&self, flags: &str) -> Cmd {
        self.scope.lab().cmd(PLUGIN).args(self.args(flags))
    }

    /// The nodes that have had the command, in order. None had a pod at the time.
    #[track_caller]
    pub(crate) fn commands(&self) -> Vec<String> {
        let log = std::fs::read_to_string(&self.log).unwrap();
        assert!(!log.contains("pod/"), "the command found pods:\n{log}");
        log.lines().map(String::from).collect()
    }

    #[track_caller]
    pub(crate) fn assert_each_had_the_command_once(&self) {
        let mut commands = self.commands();
        commands.sort();
        assert_eq!(commands, self.names);
    }

    /// The most nodes that were cordoned, down or missing at once.
    pub(crate) fn widest(&self) -> usize {
        let serves = |node: &&&Value| {
            node["metadata"]["labels"][SCOPE_LABEL] == self.scope.namespace()
                && is_ready(node)
                && node["spec"]["unschedulable"] != true
        };
        let series = self.nodes.series(|nodes| nodes.iter().filter(serves).count());
        self.names.len() - series.into_iter().map(|(_, serving)| serving).min().unwrap()
    }

    pub(crate) fn is_cordoned(&self, node: usize) -> bool {
        self.scope.get("Node", &self.names[node])["spec"]["unschedulable"] == true
    }

    /// The phase in the node's record, which is empty if there is none.
    pub(crate) fn phase(&self, node: &str) -> String {
        let node = self.scope.try_get("Node", node).unwrap_or_default();
        let record = node["metadata"]["annotations"][RECORD].as_str().unwrap_or("{}");
        serde_json::from_str::<Value>(record).unwrap()["phase"].as_str().unwrap_or_default().into()
    }

    #[track_caller]
    pub(crate) fn assert_nothing_is_left(&self) {
        for node in self.scope.list("Node") {
            let left =
                json!([node["metadata"]["annotations"], node["metadata"]["labels"], node["spec"]])
                    .to_string();
            assert!(
                !["kubectl-safeops", "karpenter", "autoscaler", "load-balancers"]
                    .iter()
                    .any(|mark| left.contains(mark))
                    && node["spec"]["unschedulable"] != true,
                "{left}"
            );
        }
    }
}

/// The state of each node in a JSON report.
pub(crate) fn states(report: &Value) -> Vec<&str> {
    report["nodes"].as_array().unwrap().iter().map(|node| node["state"].as_str().unwrap()).collect()
}

/// The id of each error in a JSON report.
pub(crate) fn errors(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap();
    let errors = findings.iter().filter(|finding| finding["severity"] == "error");
    errors.map(|finding| finding["id"].as_str().unwrap()).collect()
}

/// The output with the names and times that differ from run to run made plain.
pub(crate) fn stable(scope: &Scope, output: &str) -> String {
    let output = output.replace(&scope.node_name(""), "").replace(scope.namespace(), "shop");
    let rules = [
        (r"(?m)^\d\d:\d\d:\d\dZ", "TIME"),
        (r"(?m)^TIME \S+ waiting for .*\n", ""),
        (r"(Longest wait:) .*", "$1 ..."),
        (r"\bin (\d+m?s|\dm\d*s?)\.", "in TIME."),
        (r"(drained of|Pods moved:) \d+( pods?)?", "$1 N"),
    ];
    rules.iter().fold(output, |text, (pattern, new)| {
        regex::Regex::new(pattern).unwrap().replace_all(&text, *new).into_owned()
    })
}

//! Random nodes and pods that use every hard rule of the scheduler.

use fastrand::Rng;
use safeops_lab::{Scope, Value, json};

/// A seeded source of objects for one scope of the lab.
pub(crate) struct Random<'a> {
    pub rng: Rng,
    scope: &'a Scope<'a>,
    /// Topology keys that only this scope's nodes have.
    zone: String,
    host: String,
}

pub(crate) const APPS: [&str; 4] = ["w", "x", "y", "z"];
const ZONES: [&str; 3] = ["north", "south", "west"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const DRIVER: &str = "ebs.csi.aws.com";

impl<'a> Random<'a> {
    pub(crate) fn new(seed: u64, scope: &'a Scope<'a>) -> Self {
        let key = |name| format!("{}/{name}", scope.namespace());
        Self { rng: Rng::with_seed(seed), scope, zone: key("zone"), host: key("host") }
    }

    pub(crate) fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    pub(crate) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    pub(crate) fn node(&mut self, name: &str) -> Value {
        let mut node = self.scope.node(name);
        node["metadata"]["labels"][&self.host] = json!(name);
        if !self.one_in(10) {
            let zone = self.pick(&ZONES);
            node["metadata"]["labels"][&self.zone] = json!(zone);
        }
        if self.one_in(6) {
            let effect = self.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]);
            node["spec"]["taints"] =
                json!([{"key": "team", "value": self.pick(&["a", "b"]), "effect": effect}]);
        }
        let room = json!({
            "cpu": self.pick(&["2", "3", "4", "8"]),
            "memory": self.pick(&["4Gi", "8Gi", "16Gi"]),
            "pods": self.pick(&["3", "110", "110", "110"]),
            "example.com/gpu": self.pick(&["0", "1", "4"]),
        });
        node["status"]["allocatable"] = room.clone();
        node["status"]["capacity"] = room;
        node
    }

    /// A CSINode that lets the node attach one or two volumes.
    pub(crate) fn attach_limit(&mut self, node: &str) -> Value {
        let driver =
            json!({"name": DRIVER, "nodeID": node, "allocatable": {"count": self.rng.u32(1..3)}});
        let mut csi_node =
            self.scope.object("storage.k8s.io/v1", "CSINode", node, json!({"drivers": [driver]}));
        csi_node["metadata"]["annotations"] =
            json!({"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"});
        csi_node
    }

    pub(crate) fn limit_range(&mut self) -> Value {
        let defaults =
            json!({"cpu": self.pick(&["500m", "2"]), "memory": self.pick(&["1Gi", "4Gi"])});
        let item = json!({"type": "Container", "defaultRequest": defaults});
        self.scope.object("v1", "LimitRange", "defaults", json!({"limits": [item]}))
    }

    /// A class that never preempts, so that the scheduler leaves a nomination as it is.
    pub(crate) fn priority_class(&mut self) -> Value {
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
            "metadata": {"name": self.scope.namespace()},
            "value": self.pick(&[-1, 0, 1]), "preemptionPolicy": "Never"})
    }

    /// A pod of the class from [`Self::priority_class`] that no node takes.
    pub(crate) fn pending_pod(&mut self) -> Value {
        let mut pod = self.scope.pod("nominated", "");
        pod["spec"]["priorityClassName"] = json!(self.scope.namespace());
        pod["spec"]["nodeSelector"][&self.host] = json!("none");
        pod["spec"]["containers"][0]["resources"] =
            json!({"requests": {"cpu": self.pick(&["2", "7"])}});
        pod
    }

    /// A volume, and the claim `name` on it.
    pub(crate) fn storage(&mut self, name: &str) -> [Value; 2] {
        let namespace = self.scope.namespace();
        let volume = format!("{namespace}-{name}");
        let size = json!({"storage": "1Gi"});
        let mut spec = json!({
            "accessModes": ["ReadWriteOnce"], "capacity": size,
            "claimRef": {"namespace": namespace, "name": name},
            "csi": {"driver": DRIVER, "volumeHandle": volume},
        });
        if self.one_in(3) {
            spec["csi"] = Value::Null;
            spec["awsElasticBlockStore"] =
                json!({"volumeID": format!("vol-{:x}", self.rng.u64(..))});
        }
        if self.one_in(2) {
            spec["nodeAffinity"]["required"] = self.zones("In");
        }
        let claim = json!({"accessModes": ["ReadWriteOnce"], "volumeName": volume, "resources": {"requests": size}});
        [
            self.scope.object("v1", "PersistentVolume", &volume, spec),
            self.scope.object("v1", "PersistentVolumeClaim", name, claim),
        ]
    }

    /// A pod template with a random choice of the scheduler's hard rules.
    pub(crate) fn template(&mut self, app: &str) -> Value {
        let mut template = self.scope.template(app);
        template["metadata"]["labels"]["tier"] = json!(self.pick(&["front", "back"]));
        let spec = &mut template["spec"];
        spec["containers"][0]["resources"] = self.resources();
        if self.one_in(5) {
            let init = (0..2).map(|number| {
                json!({"name": format!("init-{number}"), "image": "app:1", "resources": self.resources(),
                    "restartPolicy": self.one_in(2).then_some("Always")})
            });
            spec["initContainers"] = init.collect();
        }
        if self.one_in(6) {
            spec["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80,
                "protocol": self.pick(&["TCP", "TCP", "UDP"]),
                "hostIP": self.pick(&["", "127.0.0.1", "127.0.0.2"])}]);
        }
        if self.one_in(3) {
            spec["tolerations"] = json!([self.pick(&[
                json!({"key": "team", "operator": "Exists"}),
                json!({"key": "team", "value": "a"}),
                json!({"key": "team", "operator": "Exists", "effect": "NoSchedule"}),
            ])]);
        }
        if self.one_in(6) {
            let operator = self.pick(&["In", "NotIn"]);
            spec["affinity"]["nodeAffinity"][REQUIRED] = self.zones(operator);
        }
        for (kind, odds) in [("podAntiAffinity", 4), ("podAffinity", 7)] {
            if self.one_in(odds) {
                let terms = if self.one_in(4) { 2 } else { 1 };
                spec["affinity"][kind][REQUIRED] = (0..terms).map(|_| self.term(app)).collect();
            }
        }
        if self.one_in(3) {
            let mut keys = vec![self.zone.clone(), self.host.clone()];
            self.rng.shuffle(&mut keys);
            keys.truncate(self.pick(&[1, 1, 2]));
            spec["topologySpreadConstraints"] =
                keys.iter().map(|key| self.spread(app, key)).collect();
        }
        template
    }

    fn resources(&mut self) -> Value {
        let mut resources = json!({"requests": {
            "cpu": self.pick(&["0", "100m", "500m", "1", "1500m"]),
            "memory": self.pick(&["0", "256Mi", "1Gi", "3Gi"]),
        }});
        if self.one_in(3) {
            resources["requests"] = json!({});
        }
        if self.one_in(10) {
            resources["limits"]["example.com/gpu"] = json!(1);
        }
        resources
    }

    fn zones(&mut self, operator: &str) -> Value {
        let values = [self.pick(&ZONES), self.pick(&ZONES)];
        json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": self.zone, "operator": operator, "values": values}]}]})
    }

    fn selector(&mut self, app: &str) -> Value {
        match self.rng.u32(..6) {
            0 => json!({"matchLabels": {"app": self.pick(&APPS)}}),
            1 => json!({"matchLabels": {"tier": "front"}}),
            2 => {
                json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [self.pick(&APPS)]}]})
            }
            _ => json!({"matchLabels": {"app": app}}),
        }
    }

    fn term(&mut self, app: &str) -> Value {
        let key = self.pick(&[self.zone.clone(), self.host.clone(), self.host.clone()]);
        let mut term = json!({"labelSelector": self.selector(app), "topologyKey": key});
        if self.one_in(8) {
            term["namespaces"] = json!(["elsewhere"]);
        }
        term
    }

    fn spread(&mut self, app: &str, key: &str) -> Value {
        json!({
            "topologyKey": key, "labelSelector": self.selector(app),
            "whenUnsatisfiable": "DoNotSchedule",
            "maxSkew": self.pick(&[1, 1, 2, 3]),
            "minDomains": self.pick(&[1, 1, 1, 3]),
            "nodeTaintsPolicy": self.pick(&["Honor", "Ignore"]),
            "nodeAffinityPolicy": self.pick(&["Honor", "Honor", "Ignore"]),
        })
    }
}

//! Starts and stops the control plane's processes.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Mutex;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::pki::{Authority, new_key};
use crate::supervisor::Supervisor;
use crate::wait::lock;
use crate::{Api, Binaries, audit, wait_until};

/// The user that the servers, the kubelet and [`Api`] act as. The audit log leaves it out.
pub(crate) const LAB_USER: &str = "lab";

/// The API server reads its token file once, so every user that a test may ask for is in it.
pub(crate) const USERS: usize = 2000;

const API_SERVER: &str = "kube-apiserver";

/// Without the node lifecycle controller, which would mark every node as dead for want of
/// heartbeats, and without those that no test needs.
const CONTROLLERS: &str = "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,\
    cronjob,disruption,endpointslice,garbagecollector,podgc,namespace,serviceaccount,resourcequota,\
    horizontalpodautoscaling,clusterrole-aggregation,persistentvolume-binder,pv-protection,\
    pvc-protection,ttl-after-finished";

/// What a dedicated control plane runs.
#[derive(Clone, Debug)]
pub struct Options {
    /// Without controllers, workloads make no pods and `admin`, `edit` and `view` have no rules.
    pub controller_manager: bool,
    /// Whether a NoExecute taint deletes the pods that do not tolerate it.
    pub taint_eviction: bool,
    pub scheduler: bool,
    /// Whether changing a pod's owner references takes the right to delete it, as on OpenShift.
    pub guard_owner_references: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            controller_manager: true,
            taint_eviction: true,
            scheduler: true,
            guard_owner_references: false,
        }
    }
}

impl Options {
    /// Only etcd and the API server.
    pub fn api_server_only() -> Self {
        Self { controller_manager: false, scheduler: false, ..Self::default() }
    }
}

/// What keeps a node's taints in step with its cordon and readiness. Were both to write, the slower
/// would put back a taint that the other had taken off.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Taints {
    #[default]
    ByStandIn,
    ByNodeLifecycleController,
}

/// The processes of one control plane.
pub(crate) struct Plane {
    pub api: Api,
    pub authority: Authority,
    pub taints: Taints,
    secret: String,
    api_server_flags: Vec<String>,
    servers: Mutex<BTreeMap<&'static str, Child>>,
    supervisor: Supervisor,
}

impl Plane {
    pub(crate) fn start(options: &Options) -> Self {
        Binaries::get();
        let [port, etcd_port, peer_port] = free_ports();
        let etcd = format!("http://127.0.0.1:{etcd_port}");
        let authority = Authority::new();
        let mut random = [0; 18];
        let source = crate::pki::provider().secure_random;
        source.fill(&mut random).expect("random bytes");
        let secret = BASE64_URL_SAFE.encode(random);
        let url = format!("https://127.0.0.1:{port}");
        let mut plane = Self {
            api: Api::new(url, &authority.pem(), &format!("{LAB_USER}-{secret}")),
            authority,
            taints: Taints::default(),
            secret,
            api_server_flags: api_server_flags(port, &etcd, options),
            servers: Mutex::default(),
            supervisor: Supervisor::new().expect("a shell and a temporary folder for the lab"),
        };
        plane.write_files();

        let peer = format!("http://127.0.0.1:{peer_port}");
        plane.spawn(
            "etcd",
            &words(&format!(
                "--data-dir=etcd --unsafe-no-fsync --heartbeat-interval=50 --election-timeout=250 \
                 --listen-client-urls={etcd} --advertise-client-urls={etcd} \
                 --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} \
                 --initial-cluster=default={peer}"
            )),
        );
        // The API server backs off for a second if its first connection is refused.
        plane.wait_until("etcd listens", || {
            std::net::TcpStream::connect(("127.0.0.1", etcd_port)).is_ok()
        });
        plane.start_api_server();

        let client = "--kubeconfig=lab.kubeconfig --secure-port=0 --leader-elect=false \
                      --kube-api-qps=500 --kube-api-burst=1000";
        if options.scheduler {
            plane.spawn("kube-scheduler", &words(client));
        }
        if options.controller_manager {
            let taints = match (options.taint_eviction, plane.api.minor_version()) {
                (false, _) => "",
                (true, 30..) => ",taint-eviction-controller",
                // It finds a node's pods by an index that only the node lifecycle controller adds.
                (true, _) => {
                    plane.taints = Taints::ByNodeLifecycleController;
                    ",taint-eviction-controller,nodelifecycle --node-monitor-period=100h \
                     --node-monitor-grace-period=1000h --node-startup-grace-period=1000h"
                }
            };
            let flags = format!("{client} --controllers={CONTROLLERS}{taints}");
            plane.spawn("kube-controller-manager", &words(&flags));
            plane.wait_until("the controllers run", || {
                let admin = plane.api.get("ClusterRole", "", "admin");
                // `admin` gets this rule from `view` by way of `edit`, so it comes last.
                admin["rules"].to_string().contains("pods/log")
                    && plane.api.try_get("ServiceAccount", "default", "default").is_some()
            });
        }
        plane
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.supervisor.folder().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, content).unwrap_or_else(|error| panic!("cannot write {name}: {error}"));
        path
    }

    pub(crate) fn token(&self, user: &str) -> String {
        format!("{user}-{}", self.secret)
    }

    pub(crate) fn kubeconfig(&self, server: &str, token: &str) -> Value {
        let authority = BASE64_STANDARD.encode(self.authority.pem());
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab",
                "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        })
    }

    pub(crate) fn stop_api_server(&self) {
        if let Some(server) = lock(&self.servers).remove(API_SERVER) {
            kill(server);
        }
    }

    pub(crate) fn start_api_server(&self) {
        self.spawn(API_SERVER, &self.api_server_flags);
        self.wait_until("the API server is ready", || {
            self.api.send("GET", "/readyz", None).is_ok_and(|reply| reply.status == 200)
        });
    }

    fn write_files(&self) {
        let serving = self.authority.server();
        self.write("ca.crt", &self.authority.pem());
        self.write("serving.crt", &serving.certificate);
        self.write("serving.key", &serving.key);
        let signing = new_key();
        self.write("accounts.key", &signing.serialize_pem());
        self.write("accounts.pub", &signing.public_key_pem());
        self.write("audit-policy.json", &audit::policy().to_string());
        let kubeconfig = self.kubeconfig(self.api.url(), &self.token(LAB_USER));
        self.write("lab.kubeconfig", &kubeconfig.to_string());

        let mut tokens = String::new();
        let mut add = |user: &str, group: &str| {
            let _ = writeln!(tokens, "{},{user},{user},{group}", self.token(user));
        };
        add(LAB_USER, "system:masters");
        for number in 0..USERS {
            add(&format!("admin-{number}"), "system:masters");
            add(&format!("user-{number}"), &format!("group-{number}"));
        }
        self.write("tokens.csv", &tokens);
    }

    fn spawn(&self, program: &'static str, flags: &[String]) {
        let mut command = Command::new(Binaries::get().path(program));
        // Fewer garbage collections: the servers compete with the tests for the processor.
        command.args(flags).env_clear().env("GOGC", "300");
        let child = self
            .supervisor
            .spawn(&mut command, &self.path(&format!("{program}.log")))
            .unwrap_or_else(|error| panic!("cannot start {program}: {error}"));
        lock(&self.servers).insert(program, child);
    }

    /// Waits, but fails at once with the log of a server that has exited.
    fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, || {
            for (program, child) in lock(&self.servers).iter_mut() {
                if let Ok(Some(status)) = child.try_wait() {
                    let log = fs::read_to_string(self.path(&format!("{program}.log")));
                    let log = log.unwrap_or_default();
                    let lines: Vec<_> = log.lines().collect();
                    let tail = lines[lines.len().saturating_sub(20)..].join("\n");
                    panic!("{program} ended ({status}):\n{tail}");
                }
            }
            condition()
        });
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        for server in std::mem::take(&mut *lock(&self.servers)).into_values() {
            kill(server);
        }
    }
}

fn kill(mut child: Child) {
    let _ = child.kill();
    let _ = child.wait();
}

fn api_server_flags(port: u16, etcd: &str, options: &Options) -> Vec<String> {
    let mut flags = words(&format!(
        "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
         --endpoint-reconciler-type=none --etcd-servers={etcd} --cert-dir=. \
         --tls-cert-file=serving.crt --tls-private-key-file=serving.key --client-ca-file=ca.crt \
         --token-auth-file=tokens.csv --authorization-mode=RBAC --allow-privileged \
         --service-account-issuer=https://kubernetes.default.svc \
         --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key \
         --service-cluster-ip-range=10.96.0.0/16 --profiling=false \
         --disable-admission-plugins=TaintNodesByCondition \
         --audit-policy-file=audit-policy.json --audit-log-path=audit.log --audit-log-maxsize=10000"
    ));
    if options.guard_owner_references {
        flags.push("--enable-admission-plugins=OwnerReferencesPermissionEnforcement".into());
    }
    flags
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

/// Ports below the ephemeral range, so that no outgoing connection takes one before its server does.
fn free_ports<const N: usize>() -> [u16; N] {
    let held = [(); N].map(|()| {
        (0..1000)
            .find_map(|_| TcpListener::bind(("127.0.0.1", fastrand::u16(12000..32000))).ok())
            .expect("a free port on loopback")
    });
    held.map(|listener| listener.local_addr().expect("a bound address").port())
}

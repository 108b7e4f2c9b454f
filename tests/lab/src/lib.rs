//! A real Kubernetes control plane on loopback, for tests, benchmarks and the demo.
//!
//! etcd, the API server, the controller manager and the scheduler are the real programs. Only the
//! kubelet is a stand-in. Every call blocks, objects are [`serde_json::Value`]s, and whatever goes
//! wrong panics with the cause. No process or file outlives the program, however it ends.
//!
//! ```no_run
//! use safeops_lab::{Cmd, Lab, json};
//! # const PLUGIN: &str = ""; /*
//! const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-safeops");
//! # */
//!
//! let lab = Lab::shared();
//! let scope = lab.scope("budget"); // a namespace and nodes that no other test sees
//! let [a, _b] = scope.nodes(["a", "b"]);
//!
//! let mut web = scope.deployment("web", 2); // builders only return JSON
//! web["spec"]["minReadySeconds"] = json!(0);
//! scope.run_on(web, &a); // create, and wait until it is ready there
//! scope.run(scope.pdb("web", json!({"maxUnavailable": 1})));
//!
//! let pods = scope.record("Pod");
//! let user = lab.admin(); // or `lab.user()`, who has no rights
//! let output = user.cmd(PLUGIN).args(["drain", &a, "-o", "json"]).run().expect_code(0);
//!
//! assert_eq!(output.json()["ok"], true);
//! assert!(pods.least_ready("web") >= 1);
//! assert!(user.writes().iter().any(|write| write.subresource == "eviction"));
//!
//! // No lab is needed to run the plugin offline.
//! Cmd::new(PLUGIN).args(["scc-fit", "-f", "-"]).stdin("kind: Pod").run().expect_code(2);
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Get a cluster | [`Lab::shared`], or [`Lab::start`] with [`Options`] for one of your own; [`Lab::restart_api_server`] |
//! | Keep tests apart | [`Lab::scope`], and the builders on [`Scope`]: `node`, `deployment`, `stateful_set`, `daemon_set`, `job`, `pod`, `mirror_pod`, `pdb`, `service` |
//! | Start a workload | [`Scope::run`], [`Scope::run_on`], [`Scope::run_across`]; [`Scope::pods`] lists its pods |
//! | Read and write objects | `create`, `apply`, `get`, `try_get`, `list`, `patch`, `patch_status` and `delete` on [`Scope`], or on [`Api`], to which a `Lab` derefs; [`Api::request`] for the rest; [`wait_until`], [`wait_for`] |
//! | Steer the kubelet | Pod annotations [`START_DELAY`], [`STOP_DELAY`] and [`NEVER_READY`] (see [`annotate_pods`]); [`Scope::behave`] and [`Lab::behave_on_node`] with a [`Behaviour`]; [`Lab::kill_kubelet`], [`Scope::set_ready`], [`Scope::finish`] |
//! | Reboot or replace a machine | The node annotation [`POWER`], which a command can set; [`LEASE`] and [`BOOT_TIME`]; [`Lab::boot`] |
//! | Act as someone | [`Lab::admin`], [`Lab::user`], [`Lab::service_account`] give a [`User`]: `grant`, `cmd`, `kubectl`, `kubeconfig`; [`Lab::client_certificate`] |
//! | Run a program | [`Cmd`] (`run` gives an [`Output`], `spawn` a [`Running`] to signal), [`Lab::cmd`], [`Lab::kubectl`], [`Lab::kubectl_apply`] |
//! | Prove what happened | [`User::requests`] and [`User::writes`] from the audit log; [`Scope::record`] for the history of pods or EndpointSlices |
//! | Break the connection | [`User::proxy`] with a closure from [`Request`] to [`Action`]; its doc has an example |
//! | Rotate or expire credentials | [`Lab::token`], [`Token::expire`] |
//! | Press keys and read the screen | [`Terminal`], which needs tmux |
//! | Refuse admission | [`Scope::webhook`] with a closure that gives a [`Verdict`] |
//!
//! The programs come from conda-forge on first use, pinned and checksummed, into the user's cache.
//! `SAFEOPS_LAB_BIN` names a folder that already holds them, and `SAFEOPS_LAB_VERSION=oldest` picks
//! the oldest supported Kubernetes.

mod api;
mod audit;
mod binaries;
mod builders;
mod cmd;
mod kubelet;
mod lab;
mod machine;
mod meter;
mod pki;
mod plane;
mod proxy;
mod recorder;
mod scope;
mod serve;
mod soak;
mod supervisor;
mod terminal;
mod token;
mod user;
mod wait;
mod watch;
mod webhook;

pub use api::{Api, Reply};
pub use audit::AuditEvent;
pub use binaries::Binaries;
pub use builders::{annotate_pods, is_ready, name_of, pod_spec};
pub use cmd::{Cmd, Output, Running};
pub use kubelet::{Behaviour, KUBELET, NEVER_READY, START_DELAY, STOP_DELAY};
pub use lab::Lab;
pub use machine::{BOOT_TIME, LEASE, POWER};
pub use meter::{Measurement, meter_if_asked};
pub use nix::sys::signal::Signal;
pub use pki::Identity;
pub use plane::Options;
pub use proxy::{Action, Proxy, Request};
pub use recorder::Recorder;
pub use scope::{SCOPE_LABEL, Scope};
pub use serde_json::{Value, json};
pub use soak::{random_fault, soak};
pub use terminal::Terminal;
pub use token::Token;
pub use user::User;
pub use wait::{TIMEOUT, wait_for, wait_until};
pub use watch::Event;
pub use webhook::{Admits, Verdict, Webhook};

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use serde_json::Value;

use crate::kubelet::{Kubelet, Target};
use crate::plane::{Plane, USERS};
use crate::watch::Watch;
use crate::{Api, Behaviour, Cmd, Identity, Options, Output, Recorder, Scope, User, machine};

/// A running control plane. It derefs to an [`Api`] with every right.
pub struct Lab {
    pub(crate) kubelet: Kubelet,
    _machines: Watch,
    pub(crate) plane: Plane,
    kubeconfig: PathBuf,
    serial: AtomicUsize,
    users: AtomicUsize,
}

impl Lab {
    /// Applies CustomResourceDefinitions, and waits until discovery lists each.
    pub fn install(&self, definitions: impl IntoIterator<Item = Value>) {
        let applied: Vec<Value> =
            definitions.into_iter().map(|definition| self.apply(definition)).collect();
        let lists = |path: &str, name: &str| {
            self.request("GET", path, None).body.to_string().contains(&format!("\"{name}\""))
        };
        for spec in applied.iter().map(|definition| &definition["spec"]) {
            let [group, version, plural] =
                [&spec["group"], &spec["versions"][0]["name"], &spec["names"]["plural"]]
                    .map(|part| part.as_str().expect("a whole definition"));
            crate::wait_until(plural, || {
                lists(&format!("/apis/{group}/{version}"), plural) && lists("/apis", group)
            });
        }
    }

    /// The control plane that all tests of this program share. Use a [`Scope`] on it.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Lab> = OnceLock::new();
        SHARED.get_or_init(|| Self::start(Options::default()))
    }

    /// A control plane of the caller's own, stopped when dropped.
    pub fn start(options: Options) -> Self {
        let plane = Plane::start(&options);
        let kubeconfig = plane.kubeconfig(plane.api.url(), &plane.token("admin-0"));
        let kubelet = Kubelet::start(&plane.api, plane.taints);
        Self {
            _machines: machine::start(&plane.api, kubelet.switch()),
            kubelet,
            kubeconfig: plane.write("kubeconfig", &kubeconfig.to_string()),
            plane,
            serial: AtomicUsize::new(1),
            users: AtomicUsize::new(1),
        }
    }

    /// A new namespace, `NAME-N`, whose nodes are named `NAME-N-…`.
    pub fn scope(&self, name: &str) -> Scope<'_> {
        let namespace = self.unique(name);
        Scope::new(self, namespace.clone(), format!("{namespace}-"))
    }

    /// A scope whose namespace and nodes have exactly the names given, for a dedicated lab.
    /// Its objects stay when it is dropped.
    pub fn exact_scope(&self, namespace: &str) -> Scope<'_> {
        Scope::new(self, namespace.into(), String::new())
    }

    /// `NAME-N`, different on every call.
    pub fn unique(&self, name: &str) -> String {
        format!("{name}-{}", self.serial.fetch_add(1, Ordering::Relaxed))
    }

    /// A new user who may do anything, and has an audit trail of their own.
    pub fn admin(&self) -> User<'_> {
        let name = format!("admin-{}", self.next_user());
        User::new(self, self.plane.token(&name), name, "system:masters".into())
    }

    /// A new user, `user-N` in the group `group-N`, with no rights until they are granted.
    pub fn user(&self) -> User<'_> {
        let number = self.next_user();
        let name = format!("user-{number}");
        User::new(self, self.plane.token(&name), name, format!("group-{number}"))
    }

    /// A service account with a real token. It is created if need be.
    pub fn service_account(&self, namespace: &str, name: &str) -> User<'_> {
        let token = self.token(namespace, name).value;
        let user = format!("system:serviceaccount:{namespace}:{name}");
        User::new(self, token, user, format!("system:serviceaccounts:{namespace}"))
    }

    /// A client certificate that the API server accepts.
    pub fn client_certificate(&self, user: &str, group: &str) -> Identity {
        self.plane.authority.client(user, group)
    }

    /// The file with the authority of the server's certificate, which is valid for `127.0.0.1`,
    /// `localhost` and `kubernetes`.
    pub fn certificate_authority(&self) -> PathBuf {
        self.plane.path("ca.crt")
    }

    /// The API server's audit log, which is still being written.
    pub fn audit_log(&self) -> PathBuf {
        self.plane.path("audit.log")
    }

    /// An administrator's kubeconfig. Its cluster, user and context are all named `lab`.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Writes a file that lasts as long as the lab. Its name ends in `name`.
    pub fn file(&self, name: &str, content: &str) -> PathBuf {
        self.plane.write(&format!("{}-{name}", self.unique("file")), content)
    }

    /// A program, with an administrator's kubeconfig.
    pub fn cmd(&self, program: impl AsRef<Path>) -> Cmd {
        Cmd::at_home(program.as_ref(), self.plane.path(&self.unique("home")))
            .kubeconfig(&self.kubeconfig)
    }

    /// The real kubectl, as an administrator.
    pub fn kubectl(&self) -> Cmd {
        self.cmd(crate::Binaries::get().path("kubectl"))
            .env("KUBECACHEDIR", self.plane.path("cache"))
    }

    /// Runs `kubectl apply -f -`, which must succeed.
    #[track_caller]
    pub fn kubectl_apply(&self, manifests: &str) -> Output {
        self.kubectl().args(["apply", "-f", "-"]).stdin(manifests).run().expect_code(0)
    }

    /// Starts recording the objects of a kind in a namespace, or with `""` in all.
    pub fn record(&self, kind: &str, namespace: &str) -> Recorder {
        Recorder::start(self, self.collection(kind, namespace))
    }

    /// Sets how a node's pods start and stop from now on, in place of their namespace's setting.
    pub fn behave_on_node(&self, node: &str, behaviour: Behaviour) {
        self.kubelet.behave(Target::Node(node.into()), behaviour);
    }

    /// The node turns unreachable and its pods unready. None of them starts or stops any more.
    pub fn kill_kubelet(&self, node: &str) {
        machine::kill_kubelet(self, node);
    }

    /// Reverses [`Lab::kill_kubelet`].
    pub fn revive_kubelet(&self, node: &str) {
        machine::revive_kubelet(self, node);
    }

    /// The same, with a new `bootID`.
    pub fn boot(&self, node: &str) {
        machine::boot(self, node);
    }

    /// Kills the API server and starts it again. Not for the shared lab.
    pub fn restart_api_server(&self) {
        self.without_api_server(|| {});
    }

    /// Kills the API server, runs `meanwhile`, and starts it again. Not for the shared lab.
    pub fn without_api_server(&self, meanwhile: impl FnOnce()) {
        self.plane.stop_api_server();
        meanwhile();
        self.plane.start_api_server();
    }

    pub(crate) fn ensure_service_account(&self, namespace: &str, name: &str) {
        let reply = self.try_create(&json!({"apiVersion": "v1", "kind": "ServiceAccount",
            "metadata": {"namespace": namespace, "name": name}}));
        assert!(reply.is_success() || reply.status == 409, "no service account: {}", reply.body);
    }

    fn next_user(&self) -> usize {
        let number = self.users.fetch_add(1, Ordering::Relaxed);
        assert!(number < USERS, "a lab has only {USERS} users");
        number
    }
}

impl Deref for Lab {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.plane.api
    }
}

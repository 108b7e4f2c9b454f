//! `--apply`, `--live` and `--allow`, on a real server.

use std::sync::Once;

use safeops_lab::{Action, Cmd, Lab, Scope, User, Value, json};

use crate::PLUGIN;

/// A node whose drain a budget blocks. The budget was made by `kubectl apply`.
struct Blocked {
    scope: Scope<'static>,
    admin: User<'static>,
    node: String,
    budget: Value,
}

impl Blocked {
    fn new() -> Self {
        let lab = Lab::shared();
        let scope = lab.scope("apply");
        let [node, other] = scope.nodes(["a", "b"]);
        scope.run_across(scope.deployment("web", 2), &[&node, &other]);
        let mut budget = scope.pdb("web", json!({"minAvailable": 2}));
        budget["metadata"]["namespace"] = json!(scope.namespace());
        lab.kubectl_apply(&budget.to_string());
        scope.settle(&budget);
        Self { scope, admin: lab.admin(), node, budget }
    }

    fn check(&self, cmd: Cmd, flags: &str) -> Cmd {
        let only_check = (!flags.contains("--apply")).then_some("--dry-run");
        cmd.args(["drain", &self.node]).args(only_check).args(flags.split_whitespace())
    }

    fn run(&self, flags: &str) -> safeops_lab::Output {
        self.check(self.admin.cmd(PLUGIN), flags).run()
    }

    fn spec(&self) -> Value {
        self.scope.get("PodDisruptionBudget", "web")["spec"].clone()
    }

    /// Runs `--apply`, and edits the budget just before the plugin's first write arrives.
    fn apply_racing(&self, edit: fn(&Lab, &str)) -> safeops_lab::Output {
        let namespace = self.scope.namespace().to_owned();
        let once = Once::new();
        let proxy = self.admin.proxy(move |call| {
            if call.is_write() {
                once.call_once(|| edit(Lab::shared(), &namespace));
            }
            Action::Pass
        });
        self.check(proxy.cmd(PLUGIN), "--apply --yes").run()
    }
}

#[test]
fn it_shows_patches_and_checks_again_and_the_next_apply_works() {
    let blocked = Blocked::new();
    let output = blocked.run("--apply --yes -o json").expect_code(0);
    assert_eq!(output.json()["ok"], true);
    assert!(output.stderr.contains("\n-  minAvailable: 2\n"), "{}", output.stderr);

    let [write] = blocked.admin.writes().try_into().unwrap();
    assert_eq!((write.verb.as_str(), write.name.as_str()), ("patch", "web"));
    assert!(write.body["spec"]["selector"].is_null(), "only the change: {}", write.body);
    assert!(blocked.run("--apply --yes").expect_code(0).stderr.contains("Nothing to apply."));

    Lab::shared().kubectl_apply(&blocked.budget.to_string());
    assert_eq!(blocked.spec(), blocked.budget["spec"]);
}

#[test]
fn it_writes_nothing_without_consent_or_after_a_refused_dry_run() {
    let blocked = Blocked::new();
    assert!(blocked.run("--apply").expect_code(2).stderr.contains("--yes"));
    assert!(blocked.run("--apply --yes -f -").expect_code(2).stderr.contains("--live"));
    let proxy = blocked.admin.proxy(|call| {
        let is_patch_of_pdb = call.method == "PATCH" && call.path.contains("poddisruptionbudgets/");
        if is_patch_of_pdb { Action::Fail(403) } else { Action::Pass }
    });
    let refused = blocked.check(proxy.cmd(PLUGIN), "--apply --yes").run().expect_code(2);
    assert!(refused.stderr.contains("Nothing was changed."), "{}", refused.stderr);
    assert!(proxy.requests().iter().all(|call| !call.is_write()));
    assert!(blocked.admin.writes().is_empty());
}

#[test]
fn a_concurrent_edit_is_not_overwritten() {
    let blocked = Blocked::new();
    let output = blocked.apply_racing(|lab, namespace| {
        lab.patch("PodDisruptionBudget", namespace, "web", json!({"spec": {"minAvailable": 5}}));
    });
    assert!(output.expect_code(2).stderr.contains("changed by someone else"));
    assert_eq!(blocked.spec()["minAvailable"], 5);
}

#[test]
fn a_change_of_status_is_no_conflict() {
    let blocked = Blocked::new();
    let output = blocked.apply_racing(|lab, namespace| {
        lab.patch_status("PodDisruptionBudget", namespace, "web", json!({"expectedPods": 9}));
    });
    output.expect_code(0);
    assert_ne!(blocked.spec(), blocked.budget["spec"]);
}

#[test]
fn files_are_laid_over_the_cluster_and_their_fix_can_be_applied() {
    let blocked = Blocked::new();
    let live = |text: String, flags| {
        blocked.check(blocked.admin.cmd(PLUGIN), flags).args(["--live", "-f=-"]).stdin(text).run()
    };
    live(blocked.run("-o yaml").expect_code(1).stdout, "").expect_code(0);
    assert!(blocked.admin.writes().is_empty());

    live(blocked.budget.to_string(), "--apply --yes").expect_code(0);
    blocked.run("").expect_code(0);
}

#[test]
fn allow_lowers_one_finding_and_strict_raises_the_rest() {
    let blocked = Blocked::new();
    let report = blocked.run("-o json").expect_code(1).json();
    let id = report["findings"][0]["id"].as_str().unwrap();
    let namespace = blocked.scope.namespace();

    let allowed = blocked.run(&format!("-o json --allow {id}={namespace}/web")).expect_code(0);
    assert_eq!(allowed.json()["findings"][0]["severity"], "warning");
    blocked.run(&format!("--allow {id}={namespace}/other")).expect_code(1);
    let slip = blocked.run(&format!("--allow {id}x")).expect_code(2).stderr;
    assert!(slip.contains(&format!("did you mean {id}?")), "{slip}");

    blocked.scope.run_on(blocked.scope.stateful_set("single", 1), &blocked.node);
    blocked.run(&format!("--allow {id}")).expect_code(0);
    blocked.run(&format!("--allow {id} --strict")).expect_code(1);
}

#[test]
fn a_field_stays_with_the_manager_that_applies_it_server_side() {
    let blocked = Blocked::new();
    let apply = |least: u32| {
        let mut budget = blocked.budget.clone();
        budget["spec"]["minAvailable"] = json!(least);
        let flags = ["apply", "--server-side", "--field-manager=gitops", "-f=-"];
        Lab::shared().kubectl().args(flags).stdin(budget.to_string()).run().expect_code(0);
        budget["spec"].take()
    };
    blocked.scope.delete("PodDisruptionBudget", "web");
    apply(2);
    blocked.scope.settle(&blocked.budget);
    blocked.run("--apply --yes").expect_code(0);
    assert_ne!(blocked.spec(), blocked.budget["spec"]);
    assert_eq!(apply(0), blocked.spec());
}

#[test]
fn the_allow_annotation_holds_for_a_check_and_never_for_a_drain() {
    let blocked = Blocked::new();
    let id = blocked.run("-o json").expect_code(1).json()["findings"][0]["id"].take();
    let patch = json!({"metadata": {"annotations": {"kubectl-safeops/allow": id}}});
    blocked.scope.patch("PodDisruptionBudget", "web", patch);
    assert!(blocked.run("").expect_code(0).stdout.contains("A real drain still needs --allow."));

    let drain = blocked.admin.cmd(PLUGIN).args(["drain", &blocked.node, "--yes", "-o=json"]);
    assert_eq!(drain.run().expect_code(1).json()["findings"][0]["severity"], "error");
    assert!(blocked.admin.writes().is_empty());
}

//! The watchdog whose role lacked `patch` on deployments.

use safeops_lab::{Lab, json, wait_until};

use crate::support::*;

const PROBER: &str = "dependency-watchdog-prober";
const SHOOT: &str = "shoot--foo--bar";
const CHECK: &str = "dependency-watchdog-prober \
    --serviceaccount garden:dependency-watchdog-prober -n shoot--foo--bar";
const OLD_ROLE: &str = include_str!("watchdog.yaml");

#[test]
fn the_profile_and_the_log_each_lead_to_a_patch_that_works() {
    let lab = Lab::shared();
    let _garden = lab.exact_scope("garden");
    let shoot = lab.exact_scope(SHOOT);
    let admin = lab.admin();
    lab.kubectl_apply(OLD_ROLE);
    shoot.create(shoot.deployment("machine-controller-manager", 0));
    let prober = lab.service_account("garden", PROBER);
    let can_patch = || {
        let patch = [
            "-n",
            SHOOT,
            "annotate",
            "--overwrite",
            "deploy/machine-controller-manager",
            "replicas=1",
        ];
        prober.kubectl().args(patch).run().code == 0
    };
    let check = |more: &str| live(&admin, &format!("{CHECK} {more}"));
    let denied = || answered(&check("-o json").run().expect_code(1).json(), Some(false));
    wait_until("the old role holds", || denied().len() == 1);
    assert_eq!(denied(), ["patch deployments shoot--foo--bar"]);
    insta::assert_snapshot!(check("").run().expect_code(1).stdout);

    let log = log_path("report-watchdog-double-json.log");
    let from_log = |more: &str| live(&admin, more).arg("--from-log").arg(&log);
    for check in [&check as &dyn Fn(&str) -> _, &from_log] {
        wait_until("the patch is refused", || !can_patch());
        let fix = check("-o yaml").run().expect_code(1).stdout;
        lab.kubectl_apply(&fix);
        eventually(0, || check(""));
        assert!(can_patch());
        lab.kubectl().args(["delete", "-f", "-"]).stdin(&fix).run().expect_code(0);
    }
    assert!(admin.writes().is_empty());

    // The namespace has a fixed name, so discovery cannot be a test of its own on this lab.
    lab.kubectl_apply(include_str!("watchdog-deployment.yaml"));
    wait_until("the patch is refused", || !can_patch());
    readers_are_told_what_they_could_not_see(lab);
    let report = live(&admin, "-A -o json").run().expect_code(1).json();
    assert_eq!(granted(&report), ["patch deployments.apps"]);
    live(&admin, "-A --apply --yes").run().expect_code(0);
    wait_until("the patch is allowed", can_patch);
}

fn readers_are_told_what_they_could_not_see(lab: &Lab) {
    let everywhere = lab.user();
    let local = lab.user();
    let rules = json!([rule("get list", "", "pods"), rule("get list", "*", "*")]);
    everywhere.grant("", rules.clone());
    local.grant("garden", rules);
    let report = live(&everywhere, "-A -o json").run().expect_code(1).json();
    assert_eq!(granted(&report), ["patch deployments.apps"]);

    let report = live(&local, "-A -o json").run().expect_code(0).json();
    assert_eq!(findings(&report), ["unknown component-not-checked"]);
    let report = live(&local, "-n garden -o json").run().expect_code(0).json();
    assert!(answered(&report, Some(true)).contains(&"create leases garden".into()));
    assert!(answered(&report, None).contains(&"patch deployments".into()));
    finding(&report, "permission-unknown");
    assert!(everywhere.writes().is_empty() && local.writes().is_empty());
}

#[test]
fn offline_the_fix_as_a_further_file_makes_the_check_pass() {
    let line = format!("{CHECK} -f old.yaml");
    let fix = offline(&format!("{line} -o yaml"), &[("old.yaml", OLD_ROLE)]).expect_code(1).stdout;
    let files = [("old.yaml", OLD_ROLE), ("fix.yaml", &fix)];
    let report = offline(&format!("{line} -f fix.yaml -o json"), &files).expect_code(0).json();
    assert_eq!(findings(&report), ["info answered-from-roles"]);
}

#[test]
fn excess_lists_what_the_role_gives_beyond_the_profile() {
    let output =
        offline(&format!("{CHECK} -f old.yaml --excess -o json"), &[("old.yaml", OLD_ROLE)]);
    let report = output.expect_code(1).json();
    insta::assert_snapshot!(finding(&report, "excess-permission")["message"].as_str().unwrap());
    let excess = report["excess"].as_array().unwrap();
    assert!(excess.iter().all(|held| held["binding"]["name"] == PROBER), "{excess:#?}");
}

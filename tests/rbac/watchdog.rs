//! The watchdog whose role lacked `patch` on deployments.

use safeops_lab::{Lab, wait_until};

use crate::support::*;

const PROBER: &str = "dependency-watchdog-prober";
const SHOOT: &str = "shoot--foo--bar";
const CHECK: &str = "dependency-watchdog-prober \
    --serviceaccount garden:dependency-watchdog-prober -n shoot--foo--bar";
const OLD_ROLE: &str = include_str!("watchdog.yaml");

#[test]
fn the_profile_and_the_log_each_lead_to_a_patch_that_works() {
    let lab = Lab::shared();
    let (_garden, shoot, admin) = (lab.exact_scope("garden"), lab.exact_scope(SHOOT), lab.admin());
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

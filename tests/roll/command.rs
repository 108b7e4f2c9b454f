//! The command's guards, and what it inherits.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::*;

fn write_script(path: &Path, code: &str) {
    std::fs::write(path, format!("#!/bin/sh\n{code}\n")).unwrap();
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// The programs here are scripts of the test's own, which only have those names.
#[test]
fn a_command_for_this_machine_is_refused_and_a_script_that_reads_its_node_is_not() {
    let pool = Pool::new(Lab::shared(), 1, |_, _| {});
    let folder = tempfile::tempdir().unwrap();
    let stand_in = folder.path().join("reboot");
    let log = folder.path().join("reboot.log");
    let line = format!("roll {} --ignore-daemonsets -- {}", pool.names[0], stand_in.display());

    write_script(&stand_in, "echo ran > $0.log");
    let refusal = pool.run(&line).expect_code(2);
    assert!(refusal.stderr.contains("on this machine") && !log.exists(), "{refusal}");

    write_script(&stand_in, "echo $SAFEOPS_NODE > $0.log");
    pool.run(&line).expect_code(0);
    assert_eq!(std::fs::read_to_string(log).unwrap().trim(), pool.names[0]);
}

#[test]
fn a_kubectl_in_the_command_is_the_rolls_user_in_the_rolls_context() {
    let pool = Pool::new(Lab::shared(), 1, |_, _| {});
    let lab = pool.scope.lab();
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(lab.kubeconfig()).unwrap()).unwrap();
    // The current context is the same lab, with no credentials.
    let other = json!({"name": "other", "context": {"cluster": "lab", "user": "nobody"}});
    config["contexts"].as_array_mut().unwrap().push(other);
    config["users"].as_array_mut().unwrap().push(json!({"name": "nobody", "user": {"token": "x"}}));
    config["current-context"] = json!("other");
    let file = lab.file("kubeconfig", &config.to_string());
    let script = format!(
        r#"'{}' auth whoami -o 'jsonpath=I am {{.status.userInfo.username}}.'; echo
        echo "Tokens copied: $(grep -c token "${{KUBECONFIG%%:*}}").""#,
        Binaries::get().path("kubectl").display()
    );
    for (flags, user, copied) in [
        ("", "admin-0", 0),
        ("--as=dana --as-group=system:masters --tls-server-name=localhost", "dana", 1),
    ] {
        let temporary = tempfile::tempdir().unwrap();
        let line =
            format!("roll {} --ignore-daemonsets --context=lab {flags} -- sh -c", pool.names[0]);
        let roll = lab.cmd(PLUGIN).kubeconfig(&file).env("TMPDIR", temporary.path());
        let output = roll.args(line.split_whitespace()).arg(&script).run().expect_code(0);
        assert!(output.stderr.contains(&format!("I am {user}.")), "{output}");
        assert!(output.stderr.contains(&format!("Tokens copied: {copied}.")), "{output}");
        assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_hint_never_repeats_the_command() {
    let pool = Pool::new(Lab::shared(), 1, |scope, _| drop(scope.run(scope.deployment("cart", 1))));
    let line = ["roll", &pool.names[0], "--check", "echo hunter2", "--", "echo", "hunter2"];
    let report = pool.scope.lab().cmd(PLUGIN).args(line).run().expect_code(1).stdout;
    assert!(report.contains("--allow") && !report.contains("hunter2"), "{report}");
}

#[test]
fn a_timeout_ends_a_child_that_ignores_sigterm() {
    let pool = Pool::new(Lab::shared(), 1, |_, _| {});
    let mark = pool.scope.lab().file("pid", "");
    pool.end_with(&format!(
        "sh -c 'trap \"\" TERM; echo $$ > {}; exec sleep 60'; :",
        mark.display()
    ));
    assert_eq!(errors(&pool.roll("--wait-timeout 4s -o json").run().json()), ["command-failed"]);
    let pid = std::fs::read_to_string(mark).unwrap();
    wait_until("the child has ended", || {
        let state = Cmd::new("ps").args(["-o", "stat=", "-p", pid.trim()]).run().stdout;
        state.trim().is_empty() || state.starts_with('Z')
    });
}

#[test]
fn a_login_that_fails_as_the_command_ends_does_not_repeat_the_command() {
    let pool = Pool::new(Lab::shared(), 1, |_, _| {});
    let lab = pool.scope.lab();
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(lab.kubeconfig()).unwrap()).unwrap();
    let version = "client.authentication.k8s.io/v1";
    let token = &config["users"][0]["user"]["token"];
    let status = json!({"token": token, "expirationTimestamp": "2000-01-01T00:00:00Z"});
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    let login = lab.file("login", "");
    write_script(&login, &format!("[ ! -e $0.down ] && echo '{credential}'"));
    let exec = json!({"apiVersion": version, "command": login, "interactiveMode": "Never"});
    config["users"][0]["user"] = json!({"exec": exec});
    let down = format!("{}.down", login.display());
    pool.end_with(&format!("touch {down}; (sleep 3; rm {down}) >/dev/null 2>&1 &"));
    pool.roll("").kubeconfig(lab.file("kubeconfig", &config.to_string())).run().expect_code(0);
    pool.assert_each_had_the_command_once();
}

/// The plugin starts each command through a copy of itself, and the first command replaces its file.
#[cfg(target_os = "linux")]
#[test]
fn a_roll_goes_on_when_the_plugin_is_upgraded_under_it() {
    let pool = Pool::new(Lab::shared(), 2, |_, _| {});
    let folder = tempfile::tempdir_in(Path::new(PLUGIN).parent().unwrap()).unwrap();
    let plugin = folder.path().join("kubectl-safeops");
    std::fs::hard_link(PLUGIN, &plugin).unwrap();
    pool.end_with(&format!("rm '{0}' && echo upgraded > '{0}'", plugin.display()));
    pool.scope.lab().cmd(&plugin).args(pool.args("")).run().expect_code(0);
    pool.assert_each_had_the_command_once();
}

#[test]
fn a_node_whose_command_announces_a_reboot_stays_cordoned_until_that_reboot() {
    let pool = Pool::new(Lab::shared(), 1, |_, _| {});
    pool.end_with("echo 'Reboot scheduled for Tue 2030-01-01 02:00:00 UTC' >&2");
    let mut run = pool.roll("").spawn();
    run.wait_for_output("waiting for the reboot that its command has scheduled");
    assert!(pool.is_cordoned(0));
    let reboot = json!({"metadata": {"annotations": {POWER: "reboot"}}});
    pool.scope.patch("Node", &pool.names[0], reboot);
    run.wait().expect_code(0);
    pool.assert_nothing_is_left();
}

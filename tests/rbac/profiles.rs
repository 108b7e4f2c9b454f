//! Built-in profiles, profile files and manifests as the source of needs.

use kubectl_safeops::authz::{BUILTIN_PROFILES, Profile};
use safeops_lab::json;

use crate::support::*;

fn needs(line: &str, files: &[(&str, &str)]) -> Vec<String> {
    answered(
        &offline(&format!("{line} --serviceaccount ops:app -o json"), files).json(),
        Some(false),
    )
}

#[test]
fn each_built_in_is_met_by_its_own_fix_and_can_be_shown_as_a_file() {
    let listed = offline("--list", &[]).expect_code(0).stdout;
    for (name, _) in BUILTIN_PROFILES {
        assert!(listed.contains(name));
        let shown = offline(&format!("--show {name}"), &[]).expect_code(0).stdout;
        let line = "--serviceaccount ops:app -n shop";
        let fix = offline(&format!("{name} {line} -o yaml"), &[]).expect_code(1).stdout;
        assert!(!fix.replace(".io/*", "").contains('*'), "{name}");
        let again = offline(
            &format!("own {line} -f fix --excess -o json"),
            &[("own", &shown), ("fix", &fix)],
        );
        let report = again.json();
        assert_eq!((&report["ok"], &report["excess"]), (&json!(true), &json!([])), "{name}");
    }
}

#[test]
fn list_and_show_print_the_format_that_is_asked_for() {
    let shown = offline("--show kured -o json", &[]).expect_code(0);
    assert_eq!(shown.json()["name"], "kured");
    assert_eq!(needs("own", &[("own", &shown.stdout)]), needs("kured", &[]));
    let listed: safeops_lab::Value =
        serde_yaml::from_str(&offline("--list -o yaml", &[]).stdout).unwrap();
    assert_eq!(listed, offline("--list -o json", &[]).json());
}

#[test]
fn a_file_of_version_1_reads_as_it_always_did() {
    let old = [("old", include_str!("profile-v1.yaml"))];
    assert_eq!(needs("old", &old), needs("dependency-watchdog-prober", &[]));
}

#[test]
fn a_later_fix_leaves_an_earlier_one_in_force() {
    let first = profile(&[("get", "", "pods")]);
    let second = profile(&[("list", "", "services")]);
    let line = "--serviceaccount ops:app -n shop";
    let fix = |text: &str| offline(&format!("own {line} -o yaml"), &[("own", text)]).stdout;
    let early = fix(&first);
    let late = fix(&second);
    assert_eq!(early, fix(&first));
    let files = [("a", &*first), ("b", &second), ("early", &early), ("late", &late)];
    offline(&format!("a b {line} -f early -f late"), &files).expect_code(0);
}

#[test]
fn flags_pick_the_needs_and_their_namespaces() {
    for (line, need, expected) in [
        ("dependency-watchdog-weeder", "list endpointslices", true),
        ("dependency-watchdog-weeder --component-version 1.5", "list endpointslices", false),
        ("dependency-watchdog-weeder --component-version v1.5.2", "list endpoints", true),
        ("kubectl-drain -n shop", "delete pods shop", false),
        ("kubectl-drain -n shop --include-optional", "delete pods shop", true),
        ("kubectl-drain -n shop -A", "create pods/eviction", true),
        ("kubectl-drain --step delete", "patch nodes", false),
        ("dependency-watchdog-prober", "list nodes", false),
        ("dependency-watchdog-prober --step shoot", "list nodes", true),
        ("dependency-watchdog-prober", "create leases ops", true),
        ("dependency-watchdog-prober --component-namespace garden", "create leases garden", true),
        ("cluster-autoscaler-clusterapi -n shop", "list machines", true),
        ("cluster-autoscaler-clusterapi --watch-namespace shop", "list machines shop", true),
    ] {
        assert_eq!(needs(line, &[]).contains(&need.into()), expected, "{line}: {need}");
    }
}

#[test]
fn a_cluster_scoped_resource_is_never_asked_about_in_a_namespace() {
    let own = profile(&[
        ("list", "", "nodes"),
        ("get list", "", "namespaces"),
        ("list", "a.io", "fleets"),
    ]);
    let definition = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "fleets.a.io"}, "spec": {"group": "a.io", "scope": "Cluster", "names": {"plural": "fleets"}}});
    let found = needs("own -n shop -f crd", &[("own", &own), ("crd", &manifest(&[&definition]))]);
    assert_eq!(found, ["list namespaces", "get namespaces shop", "list nodes", "list fleets"]);
}

#[test]
fn a_manifest_needs_its_roles_but_for_those_of_other_accounts() {
    let own = role("", "own", &[rule("list", "", "pods")]);
    let local = role("ops", "local", &[rule("*", "", "configmaps"), rule("get", "", "nodes")]);
    let other = role("", "other", &[rule("list", "", "secrets")]);
    let release = manifest(&[
        &own,
        &local,
        &other,
        &binding("", &own, "ops:app"),
        &binding("ops", &local, "ops:app"),
        &binding("", &other, "ops:hook"),
    ]);
    let found = needs("release -n shop", &[("release", &release)]);
    assert_eq!(found.len(), 9, "{found:?}");
    assert!(
        found.contains(&"list pods".into())
            && found.contains(&"deletecollection configmaps ops".into())
    );
    assert_eq!(needs("release --step other", &[("release", &release)]), ["list secrets"]);
}

#[test]
fn near_misses_name_the_slip() {
    let mut named = rule("get", "", "secrets");
    named["resourceNames"] = json!(["one"]);
    let slips = [rule("GET", "", "pods"), rule("get", "extensions", "deployments"), named];
    let slips = role("shop", "slips", &slips);
    let own = profile(&[("get", "", "pods secrets"), ("get", "apps", "deployments")]);
    let cluster = manifest(&[&slips, &binding("shop", &slips, "ops:app")]);
    let output = offline(
        "own --serviceaccount ops:app -n shop -f cluster",
        &[("own", &own), ("cluster", &cluster)],
    );
    insta::assert_snapshot!(output.expect_code(1).stdout);
}

#[test]
fn bad_input_is_explained() {
    let valid = "schemaVersion: 1\nname: own\nneeds:\n  - resources: [pods]\n    verbs: [get]\n    scope: target\n    consequence: stops\n";
    let files = [
        ("valid", valid),
        ("key", &valid.replace("verbs", "verb")),
        ("verb", &valid.replace("[get]", "[GET]")),
        ("newer", &valid.replace(": 1", ": 3")),
        ("empty", ""),
        ("no-roles", &manifest(&[&account("a", "b")])),
        ("archive", "PK\x03\x04"),
    ];
    let lines = [
        "keda-opertor",
        "watchdog",
        "nothing-like-it",
        "--show cured",
        "key",
        "verb",
        "newer",
        "empty",
        "no-roles",
        "valid",
        "kured --step lok",
        "kured --serviceaccount kured",
        "--from-log absent",
        "--from-log archive",
        "--from-log - -f -",
        "kured --subject a --namespace-selector a=b",
        "kured --subject a -n red,blue",
    ];
    let transcript =
        lines.map(|line| format!("$ {line}\n{}", offline(line, &files).expect_code(2).stderr));
    insta::assert_snapshot!(transcript.join("\n"));
}

#[test]
fn a_damaged_profile_is_refused_or_has_needs() {
    let mut rng = fastrand::Rng::with_seed(3);
    let mut refused = 0;
    for (_, text) in BUILTIN_PROFILES.iter().cycle().take(300) {
        let mut text = text.to_string();
        let at = rng.usize(..text.len() - 3);
        text.replace_range(
            at..at + rng.usize(..3),
            rng.choice(["[", ": ", "\n", "*", "&a ", "- ", "\""]).unwrap(),
        );
        match Profile::parse(&text) {
            Ok(profile) => {
                assert!(profile.entries.iter().all(|entry| !entry.rule.permissions().is_empty()))
            }
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 100, "{refused}");
}

#[test]
fn a_profile_with_no_need_that_applies_is_no_pass() {
    let profile = "schemaVersion: 1\nname: idle\nneeds:\n- {resources: [pods], verbs: [get], optional: true, step: a, scope: target, consequence: b}\n";
    let output = offline("idle.yaml --serviceaccount ops:app --strict", &[("idle.yaml", profile)]);
    assert!(output.expect_code(1).stdout.contains("--include-optional"));
}

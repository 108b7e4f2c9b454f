//! The scenarios, from their files.

use safeops_lab::{Cmd, Value, json};

use crate::support::*;

fn on_file(name: &str) -> Cmd {
    Cmd::new(PLUGIN).args(["capi-scope", "-f"]).arg(name).current_dir(data("scenarios"))
}

#[test]
fn every_scenario_gives_its_expected_result() {
    let mut found = String::new();
    for scenario in scenarios() {
        let report = on_file(&scenario.name).args(["-o", "json"]).run().json();
        scenario.assert_reported(&report);
        found += &format!("{} {:?}\n", scenario.name, faults(&report));
    }
    insta::assert_snapshot!(found);
}

#[test]
fn the_fix_removes_foreign_groups_and_missing_rights_and_keeps_every_own_group() {
    for scenario in scenarios() {
        let after = judge_fixed(&scenario.objects);
        assert_eq!(ids(&after, &["error", "unknown"]), [""; 0], "{}", scenario.name);
        for (name, before) in scenario.expected["autoscalers"].as_object().unwrap() {
            let now = &after["autoscalers"][name];
            assert_eq!(
                (&now["foreign"], &now["rbacSufficient"]),
                (&json!([]), &json!(true)),
                "{name}"
            );
            let groups = |entry: &Value, key: &str| entry[key].as_array().unwrap().clone();
            for group in groups(before, "nodeGroups") {
                let kept = groups(now, "nodeGroups").contains(&group);
                assert_eq!(
                    kept,
                    !groups(before, "foreign").contains(&group),
                    "{}: {group}",
                    scenario.name
                );
            }
        }
    }
}

#[test]
fn a_healthy_scenario_has_nothing_to_fix() {
    for scenario in scenarios().iter().filter(|scenario| scenario.expected["healthy"] == true) {
        let output = on_file(&scenario.name).args(["-o", "yaml", "--strict"]).run().expect_code(0);
        assert_eq!(output.stdout, "", "{}", scenario.name);
    }
}

#[test]
fn the_text_shows_the_node_groups_the_deletions_and_the_fix() {
    for number in ["01", "02", "03", "07", "09", "10", "11", "12"] {
        let name = scenario(number).name;
        insta::assert_snapshot!(name.trim_end_matches(".yaml"), on_file(&name).run().stdout);
    }
}

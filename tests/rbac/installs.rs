//! Each component's default install, against its profile.

use std::collections::BTreeSet;

use safeops_lab::{Value, json};

use crate::support::*;

/// A block of installs.txt as a manifest, with no rule that has the verb `without`.
fn install(header: &str, rows: &[&str], without: &str) -> String {
    let [_, kind, image, args @ ..] = &header.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{header}")
    };
    let mut workload = deployment("own", &format!("mirror.example.com/{image}"), &args.join(" "));
    workload["kind"] = json!(kind);
    let mut objects = vec![workload, account("own", "app")];
    for (index, row) in rows.iter().enumerate() {
        let columns: Vec<_> = row.split('|').map(str::trim).collect();
        let mut rule = rule(columns[1], columns[2], columns[3]);
        rule["verbs"].as_array_mut().unwrap().retain(|verb| verb != without);
        rule["resourceNames"] = json!(columns.get(4).map(|name| [name]));
        let role = role(columns[0], &format!("rule-{index}"), &[rule]);
        objects.extend([binding(columns[0], &role, "own:app"), role]);
    }
    manifest(&objects.iter().collect::<Vec<_>>())
}

#[test]
fn a_default_install_passes_and_fails_without_any_verb_that_it_needs() {
    let table = include_str!("installs.txt").lines();
    let lines: Vec<_> = table.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    for block in lines.chunk_by(|_, next| next.starts_with(' ')) {
        let (header, rows) = block.split_first().unwrap();
        let profile = header.split(' ').next().unwrap();
        let report = offline("-f in -o json", &[("in", &install(header, rows, ""))]).json();
        assert_eq!(findings(&report), ["info answered-from-roles"], "{profile}: {report:#}");
        let found: Vec<_> = report["components"]
            .as_array()
            .unwrap()
            .iter()
            .map(|component| &component["profile"])
            .collect();
        assert_eq!(found, [profile]);

        let needs = report["permissions"].as_array().unwrap().iter();
        for verb in
            needs.map(|need: &Value| need["verb"].as_str().unwrap()).collect::<BTreeSet<_>>()
        {
            let line = format!("{profile} --serviceaccount own:app -f in -o json");
            let report =
                offline(&line, &[("in", &install(header, rows, verb))]).expect_code(1).json();
            assert!(
                granted(&report).iter().all(|grant| grant.starts_with(verb)),
                "{profile} {verb}"
            );
        }
    }
}

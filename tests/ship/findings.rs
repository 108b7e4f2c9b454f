use std::collections::BTreeSet;
use std::fs;

use kubectl_safeops::cli::catalog::{self, CATALOG};
use regex::Regex;
use safeops_lab::Cmd;

use crate::{PLUGIN, repository};

#[test]
fn every_id_is_unique_and_explained() {
    let kebab = Regex::new("^[a-z][a-z0-9]*(-[a-z0-9]+)*$").unwrap();
    let mut seen = BTreeSet::new();
    for id in catalog::ids() {
        assert!(kebab.is_match(id.name) && seen.insert(id.name), "{}", id.name);
        for text in [id.meaning, id.fix] {
            assert!(
                text.contains(' ') && text.ends_with('.'),
                "{} needs a sentence: {text:?}",
                id.name
            );
        }
        let page = Cmd::new(PLUGIN).args(["explain", id.name]).run().expect_code(0).stdout;
        assert!(page.contains(id.meaning) && page.contains(id.fix), "{page}");
    }
}

#[test]
fn every_id_that_the_source_declares_is_in_the_catalog() {
    let declaration = Regex::new(r#"= "([^"]+)" \{\s*meaning:"#).unwrap();
    let mut declared = BTreeSet::new();
    for entry in ignore::Walk::new(repository("src")) {
        let text = fs::read_to_string(entry.unwrap().path()).unwrap_or_default();
        declared.extend(declaration.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    assert_eq!(declared, catalog::ids().map(|id| id.name.to_owned()).collect());
}

#[test]
fn explain_lists_every_id_and_corrects_a_slip() {
    let listed = Cmd::new(PLUGIN).args(["explain", "-o", "json"]).run().expect_code(0).json();
    assert_eq!(listed["explanations"].as_array().unwrap().len(), catalog::ids().count());
    let slip = Cmd::new(PLUGIN).args(["explain", "no-rom"]).run().expect_code(2).stderr;
    assert!(slip.contains("did you mean no-room?"), "{slip}");
}

#[test]
fn the_manual_lists_the_catalog() {
    let mut page = String::from(
        "# Findings\n\n\
         <!-- Generated from the source: INSTA_UPDATE=always cargo test --test ship findings -->\n\n\
         `kubectl safeops explain ID` prints the same text. `--allow ID` accepts a finding; see\n\
         [severities](output.md#findings). An id never changes its meaning.\n",
    );
    let cell = |text: &str| text.replace('|', "\\|").replace('<', "&lt;").replace('\n', " ");
    for parts in CATALOG.chunk_by(|a, b| a.0 == b.0) {
        let command = parts[0].0;
        page += &format!("\n## {command}\n\n| Id | Meaning | Fix |\n|---|---|---|\n");
        for id in parts.iter().flat_map(|(_, ids)| *ids) {
            page += &format!("| `{}` | {} | {} |\n", id.name, cell(id.meaning), cell(id.fix));
        }
    }
    let path = repository("docs/findings.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
        fs::write(&path, &page).unwrap();
    }
    let current = fs::read_to_string(path).unwrap() == page;
    assert!(
        current,
        "docs/findings.md is stale: INSTA_UPDATE=always cargo test --test ship findings"
    );
}

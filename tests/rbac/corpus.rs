//! Denials as real tools print them.

use std::collections::BTreeSet;
use std::fs;

use safeops_lab::{Cmd, Value};

use crate::support::*;

fn set(list: &Value) -> BTreeSet<String> {
    let sorted = |entry: &Value| {
        let mut entry = entry.clone();
        entry.sort_all_objects();
        entry.to_string()
    };
    list.as_array().unwrap().iter().map(sorted).collect()
}

fn denials(log: &[u8]) -> Value {
    let args = ["can-i-profile", "--offline", "--from-log", "-", "-o", "json"];
    Cmd::new(PLUGIN).args(args).stdin(log).run().json()["denials"].take()
}

fn expected() -> Value {
    serde_json::from_slice(&fs::read(log_path("expected.json")).unwrap()).unwrap()
}

#[test]
fn every_log_gives_its_expected_denials() {
    let expected = expected();
    let mut names: BTreeSet<String> = fs::read_dir(log_path(""))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect();
    names.remove("expected.json");
    assert_eq!(names, expected.as_object().unwrap().keys().cloned().collect());
    for name in names {
        let found = denials(&fs::read(log_path(&name)).unwrap());
        assert_eq!(set(&found), set(&expected[&name]), "{name}");
        assert_eq!(set(&found).len(), found.as_array().unwrap().len(), "{name} repeats one");
    }
}

#[test]
fn a_log_that_powershell_saved_as_utf_16_reads_the_same() {
    let text = fs::read_to_string(log_path("chat-quotes.txt")).unwrap();
    let wide: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(set(&denials(&wide)), set(&expected()["chat-quotes.txt"]));
}

#[test]
fn whatever_a_log_s_fix_grants_is_no_longer_missing_after_it() {
    for name in expected().as_object().unwrap().keys() {
        let log = String::from_utf8_lossy(&fs::read(log_path(name)).unwrap()).into_owned();
        let fix = offline("--from-log log -o yaml", &[("log", &log)]).stdout;
        let again = if fix.is_empty() { "" } else { "-f fix" };
        let report =
            offline(&format!("--from-log log -o json {again}"), &[("log", &log), ("fix", &fix)]);
        assert!(!findings(&report.json()).contains(&"error permission-missing".into()), "{name}");
        assert!(!fix.contains("system:anonymous") && !fix.contains('*'), "{name}: {fix}");
    }
}

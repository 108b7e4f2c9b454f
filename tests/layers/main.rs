//! The source keeps to its layers, and has no import cycle.

mod imports;
mod rules;

use std::collections::BTreeSet;
use std::path::Path;

use imports::Crate;

fn assert_none(check: fn(&Crate) -> BTreeSet<String>) {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let faults = check(&Crate::read(&|file| std::fs::read_to_string(src.join(file)).ok()));
    assert!(faults.is_empty(), "{faults:#?}");
}

fn sorted(lines: std::collections::BTreeSet<String>) -> Vec<String> {
    lines.into_iter().collect()
}

#[test]
fn each_module_uses_only_what_its_layer_may() {
    assert_none(rules::violations);
}

#[test]
fn no_modules_use_each_other_in_a_cycle() {
    assert_none(rules::cycles);
}

/// A file that is not listed is empty.
fn made_up(files: &[(&str, &str)]) -> Crate {
    Crate::read(&|file| {
        Some(files.iter().find(|(name, _)| *name == file).map_or("", |(_, text)| text).into())
    })
}

#[test]
fn a_use_against_the_layers_is_found_however_it_is_written() {
    for (text, expected) in [
        ("use crate::cli::Error;", Some("k8s uses cli")),
        ("use crate::{words, cli::{self as c}};", Some("k8s uses cli")),
        ("use super::cli::*;", Some("k8s uses cli")),
        ("fn f() { println!(\"{}\", crate::cli::name::<u8>()); }", Some("k8s uses cli")),
        ("#[derive(clap::Args)] struct A;", Some("k8s uses clap")),
        ("#[cfg(test)] mod tests; use crate::cli;", Some("k8s uses cli")),
        ("use crate::words::list;", None),
        ("/// crate::cli::Error\nconst A: &str = \"crate::cli::Error\";", None),
        ("#[cfg(test)] mod tests { use crate::cli::Error; }", None),
    ] {
        let source = made_up(&[("lib.rs", "mod cli; mod k8s; mod words;"), ("k8s.rs", text)]);
        assert_eq!(sorted(rules::violations(&source)), expected.as_slice(), "{text}");
    }
}

#[test]
fn inside_drain_a_row_uses_only_the_rows_above_it() {
    let source = made_up(&[
        ("lib.rs", "mod drain;"),
        ("drain.rs", "mod checks; mod execute; mod plan; mod unlisted;"),
        ("drain/checks.rs", "use super::{execute, plan};"),
        ("drain/plan.rs", "use super::checks::run;"),
        ("drain/unlisted.rs", "use super::plan;"),
    ]);
    assert_eq!(
        sorted(rules::violations(&source)),
        [
            "drain::checks uses drain::execute",
            "drain::plan uses drain::checks",
            "drain::unlisted uses drain::plan"
        ]
    );
}

#[test]
fn a_cycle_is_found_through_re_exports_and_children() {
    let cycles = |deep: &str| {
        sorted(rules::cycles(&made_up(&[
            ("lib.rs", "mod m;"),
            ("m.rs", "mod a; mod b; mod c; pub use a::A; pub struct Own;"),
            ("m/a.rs", "use super::{Own, b};"),
            ("m/b.rs", "fn f() { super::c::g() }"),
            ("m/c.rs", "mod deep; use deep::D;"),
            ("m/c/deep.rs", deep),
        ])))
    };
    assert_eq!(cycles("use crate::m::A;"), ["m::a -> m::b -> m::c -> m::a"]);
    assert!(cycles("use crate::m::Own; use super::g;").is_empty());
}

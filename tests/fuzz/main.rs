//! Our own parsers on mutated input. None may panic, and what one accepts must survive being written
//! and read again. For a long run:
//!
//! `SAFEOPS_FUZZ_ROUNDS=200000 cargo test --test fuzz`

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use kubectl_safeops::capi::DiscoverySpec;
use kubectl_safeops::drain::{DRAIN_ANNOTATION, NodeRecord, write_record};
use kubectl_safeops::k8s::{Meta, Quantity, Selector, duration};
use kubectl_safeops::manifest::{Manifests, print};
use kubectl_safeops::rbac::Log;
use kubectl_safeops::scc::IdRange;

/// Texts that a mutation inserts.
const INSERTIONS: [&str; 30] = [
    "",
    " ",
    "\n",
    "\0",
    "é",
    "𝒳",
    "\u{1b}[",
    "-",
    "+",
    ".",
    ",",
    "=",
    "!",
    "/",
    ":",
    "(",
    ")",
    "\"",
    "\\",
    "\\u00",
    "{",
    "}",
    "0",
    "e",
    "e-99",
    "E99",
    "4294967296",
    "9223372036854775807",
    "99999999999999999999999999999999999999999",
    "null",
];

/// One of the samples, with up to three short parts replaced.
fn mutate(rng: &mut Rng, samples: &[&str]) -> String {
    let mut text: Vec<char> = rng.choice(samples).unwrap().chars().collect();
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=text.len());
        let end = text.len().min(start + rng.usize(..3) * rng.usize(..4));
        let insertion: Vec<char> = if rng.bool() {
            rng.choice(INSERTIONS).unwrap().chars().collect()
        } else {
            let other = rng.choice(samples).unwrap();
            other.chars().skip(rng.usize(..=other.len())).take(rng.usize(..20)).collect()
        };
        text.splice(start..end, insertion);
    }
    text.into_iter().collect()
}

/// `check` says whether the text was accepted. Both answers must occur.
fn fuzz(samples: &[&str], check: impl Fn(&str) -> bool) {
    let rounds = std::env::var("SAFEOPS_FUZZ_ROUNDS").map_or(5000, |text| text.parse().unwrap());
    let rng = &mut Rng::with_seed(1);
    let mut accepted = 0;
    for text in (0..rounds).map(|_| mutate(rng, samples)) {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&text)));
        accepted += usize::from(outcome.unwrap_or_else(|_| panic!("on {text:?}")));
    }
    assert!((1..rounds).contains(&accepted), "{accepted} of {rounds} were accepted");
}

/// Asserts that each mutated text that `read` accepts reads the same once it is written.
fn round_trip<T: Debug + PartialEq>(
    samples: &[&str],
    read: impl Fn(&str) -> Option<T>,
    write: impl Fn(&T) -> String,
) {
    fuzz(samples, |text| {
        read(text).inspect(|value| assert_eq!(read(&write(value)).as_ref(), Some(value))).is_some()
    });
}

#[test]
fn quantities() {
    let samples = ["100m", "1.5Gi", "12e6", "-0.5", "129M", "8Ei", "5n", "1E-3"];
    round_trip(&samples, |text| text.parse::<Quantity>().ok(), Quantity::to_string);
}

#[test]
fn durations() {
    // Messages round a duration, so only their form is checked.
    fuzz(&["1h30m", "0", "2.5s", "300ms", "10µs", "2562047h"], |text| {
        duration::parse(text)
            .inspect(|&parsed| assert!(duration::parse(&duration::format(parsed)).is_ok()))
            .is_ok()
    });
}

#[test]
fn selectors() {
    let samples = [
        "app=web,tier!=db",
        "zone in (a, b),!spot",
        "example.com/pool notin (old),gpu",
        "size>3,a==b",
    ];
    round_trip(&samples, |text| text.parse::<Selector>().ok(), Selector::to_string);
}

#[test]
fn discovery_specs() {
    let samples = [
        "clusterapi:namespace=fleet,clusterName=blue",
        "clusterapi:",
        "clusterapi:example.com/team=a,tier=b",
    ];
    let read = |text: &str| {
        DiscoverySpec::parse_lossy(text);
        DiscoverySpec::parse(text).ok()
    };
    round_trip(&samples, read, DiscoverySpec::to_string);
}

#[test]
fn id_ranges() {
    let read =
        |text: &str| text.parse::<IdRange>().ok().inspect(|range| drop(range.customary_level()));
    round_trip(&["1000680000/10000", "0-65534", "4294967295/1"], read, |range| {
        format!("{}-{}", range.min, range.max)
    });
}

#[test]
fn stored_records() {
    let samples = [
        r#"{"version":1,"cordon":"ours","run":"abcdefgh"}"#,
        r#"{"version":1,"cordon":"found","run":"a","awaited":[{"kind":"Deployment","namespace":"shop","name":"web","ready":3,"goal":2}],"volumes":["pv"]}"#,
    ];
    let read = |text: &str| {
        let node = Meta {
            annotations: [(DRAIN_ANNOTATION, text)].into_iter().collect(),
            ..Meta::default()
        };
        NodeRecord::on(&node).ok().flatten()
    };
    round_trip(&samples, read, write_record);
}

#[test]
fn denials() {
    let samples = [
        include_str!("../rbac/logs/report-watchdog-double-json.log"),
        include_str!("../rbac/logs/report-autoscaler-wrapped.log"),
        include_str!("../rbac/logs/escalation.txt"),
        r#"User "a" cannot get path "/metrics""#,
        r#"pods "web" is forbidden: User "a" cannot get resource "pods/log" in API group "" in the namespace "shop""#,
    ];
    fuzz(&samples, |text| {
        let mut log = Log::default();
        log.read(&mut text.as_bytes()).unwrap();
        !log.denials.is_empty()
    });
}

#[test]
fn manifests() {
    let samples = [
        "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nargs: [-f, -, !!str 1, 'b']\nc: |\n  d\n",
        "apiVersion: v1\nkind: Pod\nmetadata: &a\n  name: a\nb: {<<: *a, c: \"d\\n\"} # e\n",
    ];
    let read = |text: &str| {
        let documents = Manifests::from_text("in", text, "default").ok()?.documents();
        documents.into_iter().find_map(|document| document.objects.into_iter().next())
    };
    round_trip(&samples, read, print::yaml);
}

//! Generated denials, put through what logs and terminals do to text.

use std::fs;

use fastrand::Rng;
use kubectl_safeops::authz::Permission;
use kubectl_safeops::rbac::{Denial, Log};

use crate::support::log_path;

/// A terminal's wraps, then YAML's and a chat's. Inside an escaped line feed, the last three read
/// just as YAML's own escapes do, so no text is wrapped twice with them.
const SEAMS: [&str; 6] = ["\n", "\r\n", " │\n│ ", " ", "\n    ", "\\\n  "];

fn read(text: &[u8]) -> Vec<Denial> {
    let mut log = Log::default();
    log.read(&mut &*text).unwrap();
    log.denials.into_iter().map(|(denial, _)| denial).collect()
}

fn pick<'a>(rng: &mut Rng, words: &[&'a str]) -> &'a str {
    words[rng.usize(..words.len())]
}

fn label(rng: &mut Rng) -> String {
    let word = |rng: &mut Rng| (0..rng.usize(1..9)).map(|_| rng.lowercase()).collect::<String>();
    format!("{}-{}{}", word(rng), word(rng), rng.u8(..))
}

fn generate(rng: &mut Rng) -> (Denial, String) {
    let user = match rng.u8(..4) {
        0 => format!("{}@example.com", label(rng)),
        1 => format!("arn:aws:sts::111122223333:assumed-role/{}", label(rng)),
        _ => format!("system:serviceaccount:{}:{}", label(rng), label(rng)),
    };
    let verb =
        pick(rng, &["get", "list", "watch", "create", "patch", "delete", "deletecollection"]);
    if rng.u8(..8) == 0 {
        let path = format!("/{}", label(rng));
        let text = format!("forbidden: User \"{user}\" cannot {verb} path \"{path}\"");
        return (Denial { user, permission: Permission::on_path(verb, &path) }, text);
    }
    let group = pick(rng, &["", "apps", "networking.k8s.io", "cluster.x-k8s.io"]);
    let parent = pick(rng, &["pods", "nodes", "replicasets", "machines", "resourcequotas"]);
    let resource = format!("{parent}{}", pick(rng, &["", "", "/status", "/scale"]));
    let namespace = rng.bool().then(|| label(rng));
    let name = rng.bool().then(|| label(rng));
    let object = name.as_ref().map(|name| format!(" \"{name}\"")).unwrap_or_default();
    let scope = match &namespace {
        Some(namespace) => format!("in the namespace \"{namespace}\""),
        None => "at the cluster scope".into(),
    };
    let text = format!(
        "{parent}{object} is forbidden: User \"{user}\" cannot {verb} resource \"{resource}\" \
         in API group \"{group}\" {scope}"
    );
    let permission = Permission::new(verb, group, &resource);
    let permission = permission.with_namespace(namespace.as_deref()).with_name(name.as_deref());
    (Denial { user, permission }, text)
}

fn escape(rng: &mut Rng, text: &str) -> String {
    match rng.u8(..6) {
        0 => text.replace('\\', "\\\\").replace('"', "\\u0022"),
        1 => text.replace('&', "&amp;").replace('"', pick(rng, &["&quot;", "&#34;", "&#x22;"])),
        2 => text.replace('"', pick(rng, &["”", "'"])),
        _ => format!("{{\"msg\":{}}}", serde_json::to_string(text).unwrap()),
    }
}

fn colour(rng: &mut Rng, text: &str) -> String {
    let mut coloured = String::new();
    for character in text.chars() {
        if rng.u8(..12) == 0 {
            coloured += pick(rng, &["\x1b[0m", "\x1b[1;31m", "\x1b[38;5;208m", "\x1b[K"]);
        }
        coloured.push(character);
    }
    coloured
}

fn wrap(rng: &mut Rng, text: &str, seams: &[&str]) -> String {
    let seam = pick(rng, seams);
    let characters: Vec<char> = text.chars().collect();
    characters.chunks(rng.usize(20..120)).map(String::from_iter).collect::<Vec<_>>().join(seam)
}

#[test]
fn a_denial_survives_colour_escaping_and_wrapping() {
    let mut failures = Vec::new();
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let (denial, message) = generate(rng);
        let mut text = format!("E0912 sync failed: {message}, retrying");
        if rng.bool() {
            text = colour(rng, &text);
        }
        let wrapped = rng.u8(..4) == 0;
        if wrapped {
            text = wrap(rng, &text, &SEAMS[..3]);
        }
        for _ in 0..rng.u8(..4) {
            text = escape(rng, &text);
        }
        if rng.bool() {
            text = wrap(rng, &text, if wrapped { &SEAMS[..3] } else { &SEAMS });
        }
        let found = read(text.as_bytes());
        if found != std::slice::from_ref(&denial) {
            failures.push(format!("seed {seed}: {text}\nwanted {denial:?}\nfound {found:?}\n"));
        }
    }
    assert!(
        failures.is_empty(),
        "{} failed:\n{}",
        failures.len(),
        failures[..failures.len().min(5)].join("\n")
    );
}

#[test]
fn a_message_that_is_cut_off_gives_no_wrong_denial() {
    for seed in 0..40 {
        let (denial, text) = generate(&mut Rng::with_seed(seed));
        for end in 0..text.len() {
            let found = read(&text.as_bytes()[..end]);
            assert!(found.is_empty(), "{}: {found:?}", &text[..end]);
        }
        assert_eq!(read(text.as_bytes()), [denial]);
    }
}

#[test]
fn no_denial_is_lost_between_two_reads_of_a_long_line() {
    let rng = &mut Rng::with_seed(1);
    let mut text = String::new();
    let mut denials = Vec::new();
    // Without a gap between them, some lie across each boundary.
    for filler in [(4 << 20) - 300_000, 3_700_000] {
        text += &".".repeat(filler);
        for _ in 0..2200 {
            let (denial, message) = generate(rng);
            text += &format!("{message}; ");
            denials.push(denial);
        }
    }
    assert_eq!(read(text.as_bytes()), denials);
}

#[test]
fn damaged_logs_give_only_well_formed_denials() {
    let mut paths: Vec<_> =
        fs::read_dir(log_path("")).unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    let rng = &mut Rng::with_seed(7);
    let mut found = 0;
    for original in paths.iter().map(|path| fs::read(path).unwrap()) {
        for _ in 0..60 {
            let mut text = original.clone();
            for _ in 0..rng.usize(1..12) {
                let at = rng.usize(..text.len());
                let end = text.len().min(at + rng.usize(..4));
                let junk =
                    pick(rng, &["\\", "\"", "{", "}", "[", "&#", "\x1b", "\\u", "<b", "é", "\n"]);
                text.splice(at..end, junk.bytes().chain(rng.bool().then(|| rng.u8(..))));
            }
            for Denial { user, permission } in read(&text) {
                assert!(
                    !format!("{user}{permission}").contains(char::is_control),
                    "{user:?} {permission:?}"
                );
                found += 1;
            }
        }
    }
    assert!(found > 1000, "only {found} denials were left to judge");
}

//! Tests of edits, most of them on random documents.

use fastrand::Rng;
use serde_json::json;

use super::*;
use crate::manifest::Manifests;

const KEYS: [&str; 7] = ["a", "b", "runAsUser", "app.io/name", "y", "args", "8080"];
const TEXTS: [&str; 12] =
    ["web", "y", "0644", "", "--x=1,2", "a: b", "# no", "é ✓", "one\ntwo\n", "*", " pad", "it's"];

fn random_value(random: &mut Rng, depth: usize) -> Value {
    match random.u8(..if depth == 0 { 4 } else { 8 }) {
        0 => json!(random.u16(..)),
        1 => json!(random.bool()),
        2 | 3 => json!(random.choice(TEXTS)),
        4 => (0..random.u8(..4)).map(|_| random_value(random, depth - 1)).collect(),
        _ => random_map(random, depth - 1),
    }
}

fn random_map(random: &mut Rng, depth: usize) -> Value {
    let count = random.usize(..5);
    let keys = random.choose_multiple(KEYS, count);
    keys.into_iter().map(|key| (key, random_value(random, depth))).collect()
}

/// Sets, adds or removes one thing.
fn mutate(value: &mut Value, random: &mut Rng) {
    match value {
        Value::Object(fields) => {
            let field = fields.entry(random.choice(KEYS).unwrap()).or_insert(Value::Null);
            if random.u8(..4) == 0 { *field = Value::Null } else { mutate(field, random) }
        }
        Value::Array(list) if list.is_empty() || random.u8(..3) == 0 => {
            list.insert(random.usize(..=list.len()), random_value(random, 1));
        }
        Value::Array(list) => {
            let position = random.usize(..list.len());
            if random.bool() {
                list.remove(position);
            } else {
                mutate(&mut list[position], random);
            }
        }
        other => *other = random_value(random, 2),
    }
}

/// What follows a key or a dash, in one of the ways that people write it.
fn written(value: &Value, indent: &str, random: &mut Rng) -> String {
    let deeper = format!("{indent}{}", random.choice(["  ", "    "]).unwrap());
    let comment = if random.u8(..4) == 0 { " # why" } else { "" };
    let entries: Vec<(String, &Value)> = match value {
        _ if random.u8(..5) == 0 => Vec::new(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (format!("{key:?}:"), field)).collect()
        }
        Value::Array(list) => list.iter().map(|element| ("-".into(), element)).collect(),
        Value::String(text) if text == "web" => return format!(" web{comment}\n"),
        Value::String(text) if text.contains('\n') => {
            return format!(" |\n{deeper}one\n{deeper}two\n");
        }
        _ => Vec::new(),
    };
    if entries.is_empty() {
        return format!(" {}{comment}\n", value.to_string().replace("\":", "\": "));
    }
    let mut text = format!("{comment}\n");
    for (start, value) in entries {
        if random.u8(..6) == 0 {
            text += &format!("{deeper}# note {}\n", random.u32(..));
        }
        let start = start.replace("\"a\"", "a").replace("\"args\"", "args");
        text += &format!("{deeper}{start}{}", written(value, &deeper, random));
    }
    text
}

fn object(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "x.io/v1", "kind": "X", "metadata": {"name": name}, "spec": spec})
}

fn read(text: &str) -> Vec<Value> {
    let files =
        Manifests::from_text("in", text.trim_start_matches('\u{feff}'), "default").expect(text);
    files.documents().into_iter().flat_map(|document| document.objects).map(served).collect()
}

fn edit_to(file: &mut File, original: &Value, after: &Value) -> Result<(), Refusal> {
    let change = Box::new(|object: &mut Value| *object = after.clone());
    file.edit(&[ObjectEdit { original, names_namespace: false, change }]).remove(0)
}

#[test]
fn an_edit_gives_the_wanted_object_and_keeps_all_else_or_changes_nothing() {
    let runs = 1000;
    let mut refusals = Vec::new();
    for seed in 0..runs {
        let random = &mut Rng::with_seed(seed);
        let before = object("b", random_map(random, 3));
        let neighbour = object("a", json!({"p": [1], "q": [1]}));
        let (start, body, end) = match seed % 5 {
            0 => (format!("{neighbour:#}\n"), format!("{before:#}"), "\n"),
            1 => (
                format!("{{\"kind\": \"List\", \"items\": [\n{neighbour},\n"),
                format!("{before:#}"),
                "\n]}",
            ),
            _ => (
                "# top\n---\nkind: 'X'\napiVersion: x.io/v1\nmetadata: {name: a}\n\
                 spec: {p: &p [1],   q: *p}\n--- # next\n\n\
                 apiVersion: x.io/v1\nkind: &kind X\nmetadata:\n   name: 'b'  # mine\n"
                    .into(),
                format!("spec:{}", written(&before["spec"], "", random)),
                "---\n# the end",
            ),
        };
        let (mark, line_end) = if random.u8(..3) == 0 { ("\u{feff}", "\r\n") } else { ("", "\n") };
        let [start, body, end] =
            [&format!("{mark}{start}"), &body, end].map(|part| part.replace('\n', line_end));
        let text = format!("{start}{body}{end}");
        let mut after = before.clone();
        for _ in 0..random.u8(1..4) {
            mutate(&mut after["spec"], random);
        }

        let mut file = File::new(&text);
        if let Err(refusal) = edit_to(&mut file, &before, &after) {
            assert_eq!(file.text(), text, "seed {seed}");
            if refusal != Refusal::Comment {
                refusals.push((seed, refusal));
            }
            continue;
        }
        let edited = file.text();
        let context = format!("seed {seed}:\n{text}\n{edited}");
        assert!(edited.starts_with(&start) && edited.ends_with(&end), "{context}");
        assert_eq!(is_crlf(&edited), line_end == "\r\n", "{context}");
        assert_eq!(edited.matches("# note").count(), text.matches("# note").count(), "{context}");

        let added = object("c", random_map(random, 2));
        file.append(&[&added]).expect(&context);
        assert_eq!(read(&file.text()), [neighbour, served(after), added], "{context}");
    }
    assert!(refusals.len() * 50 < runs as usize, "{} refusals: {refusals:?}", refusals.len());
}

#[test]
fn a_field_that_replaces_another_takes_its_line() {
    let text = "spec:\n  minAvailable: 1 # agreed\n  selector: {}\n";
    let edited = edit_document(text, &json!({"spec": {"selector": {}, "maxUnavailable": 1}}));
    assert_eq!(edited.unwrap(), text.replace("minAvailable", "maxUnavailable"));
}

#[test]
fn what_an_anchor_shares_is_left() {
    let text = "a: &shared {uid: 1, more: {gid: 1}}\nb: *shared\nc:\n  <<: *shared\n";
    for (pointer, value, refusal) in [
        ("/a/uid", json!(2), Refusal::ReadBack),
        ("/b/uid", json!(2), Refusal::SharedAnchor),
        ("/c/uid", Value::Null, Refusal::SharedAnchor),
        ("/c/more/gid", json!(2), Refusal::SharedAnchor),
    ] {
        let mut after = parse(text).unwrap();
        *after.pointer_mut(pointer).unwrap() = value;
        assert_eq!(edit_document(text, &after), Err(refusal), "{pointer}");
    }
}

#[test]
fn an_object_that_is_no_longer_as_it_was_checked_is_left() {
    let mut file = File::new(&object("a", json!({"replicas": 3})).to_string());
    let [checked, fixed] = [1, 2].map(|replicas| object("a", json!({"replicas": replicas})));
    assert_eq!(edit_to(&mut file, &checked, &fixed), Err(Refusal::Changed));
}

//! The reader of `-f`, compared with the real kubectl.

use std::fs;

use kubectl_safeops::manifest::{Manifests, print};
use safeops_lab::{Cmd, Lab, Value, json};

use crate::PLUGIN;

const HEAD: &str = "apiVersion: example.test/v1\nkind: Sample\nmetadata:\n  name: a\n";
const NODE: &str = "apiVersion: v1\nkind: Node\nmetadata:\n  name: a # é\n";

#[rustfmt::skip]
const SCALARS: &[&str] = &[
    "y", "Y", "yes", "YES", "yEs", "n", "No", "on", "OFF", "true", "True", "tRUE", "~", "null", "NULL",
    "nULL", "", "0", "-0", "+1", "0644", "-0644", "08", "0o17", "0O17", "0x1F", "0X1f", "-0x1f", "0x",
    "0b101", "-0b11", "0x+1", "1_000", "_1", "1_", "1__0.5", "1.0", "1.", ".5", "-.5", "1e3", "1E+3",
    "1e", "1e-2", "1.5e300", "1e999", "+", ".", "-inf", "+nan", "Infinity", "12:30", "1.2.3",
    "100m", "1Gi", "2001-01-01", "2001-01-01T00:00:00Z", "9223372036854775807", "=", "a#b", "a #b",
    "'yes'", "\"0644\"", "'it''s'", "\"\\u00e9\\t\\x41\"", "!!str 1", "!!int '7'", "!!float 1",
    "!!bool yes", "!!binary aGk=", "!custom 1", "é", "a\n    b", "|\n    a\n     b\n", ">-\n    a\n    b\n",
    "|+\n    a\n\n", "[1, a, {b: c}, ]", "{a, b: }", "<<",
];

const BODIES: &[&str] = &[
    "a: &a {x: 1, z: 1}\nb: {<<: *a, x: 2}\nc: {x: 2, <<: *a}\n",
    "a: &a {x: 1}\nb: &b {x: 2, w: 2}\nc:\n  <<: [*a, *b]\n",
    "a: &a {x: 1}\nb: &b {<<: *a, w: 1}\nc:\n  <<: *b\nd: {<<: {}}\ne: {'<<': *a}\n",
    "a:\n  <<: &inline\n    x: 1\nb: *inline\n",
    "a: &a 1\nb: *a\nc: &a 2\nd: *a\n",
    "a: {x: 1}\na: {w: 2}\n",
    "keys: {1: a, true: b, no: c, 0x10: d, 1.5: e}\n",
    "a: |\n  ---\n  x\n",
    "a: [\n1,\n2\n]\n",
    "a:\tb\n",
    "args: [-f, -]\nexpr: up{job!=\"a\",env=\"b\"}\n",
    "a: 1\n...\n",
    "a: 1\r\nb: |\r\n  x\r\n  z\r\n",
];

/// Every number as a float, as kubectl prints `1.0` as `1`.
fn comparable(value: Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64().unwrap() + 0.0),
        Value::Array(all) => all.into_iter().map(comparable).collect(),
        Value::Object(all) => all.into_iter().map(|(key, one)| (key, comparable(one))).collect(),
        other => other,
    }
}

fn by_kubectl(text: &str) -> Option<Vec<Value>> {
    let echo = ["patch", "--local", "--type=merge", "-p={}", "-o=json", "-f=-"];
    let output = Lab::shared().kubectl().args(echo).stdin(text).run();
    let objects = serde_json::Deserializer::from_str(&output.stdout).into_iter();
    (output.code == 0).then(|| objects.map(|object| comparable(object.unwrap())).collect())
}

fn by_us(text: &str) -> Option<Vec<Value>> {
    let files = Manifests::read(&[Lab::shared().file("input", text)], "default").ok()?;
    Some(
        files
            .documents()
            .into_iter()
            .flat_map(|document| document.objects)
            .map(comparable)
            .collect(),
    )
}

#[test]
fn yaml_means_what_it_means_to_kubectl() {
    let scalars = SCALARS.iter().map(|scalar| format!("spec:\n  a: {scalar}\n"));
    let bodies: Vec<String> = scalars.chain(BODIES.iter().map(|&body| body.into())).collect();
    let text: String = bodies.iter().map(|body| format!("\n---\n{HEAD}{body}")).collect();
    let text = format!("{text}---\n{HEAD}a: |\n  no final line feed");
    let theirs = by_kubectl(&text).unwrap();
    let ours = by_us(&text).unwrap();
    assert_eq!((theirs.len(), ours.len()), (bodies.len() + 1, bodies.len() + 1));
    for (position, (theirs, ours)) in theirs.iter().zip(&ours).enumerate() {
        assert_eq!(ours, theirs, "{:?}", bodies.get(position));
    }
}

#[test]
fn streams_are_split_and_refused_as_by_kubectl() {
    let one = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}});
    for (text, objects) in [
        (format!("\u{feff}{HEAD}"), Some(1)),
        (format!("# a\n---\n---\n{HEAD}--- # b\nnull\n---#c\n{HEAD}---"), Some(2)),
        (format!("{one}{one:#}\n{one}"), Some(3)),
        (format!("{one}\n---\n{one}\n---\n{HEAD}"), Some(3)),
        ("{apiVersion: v1, kind: ConfigMap, metadata: {name: a},}".into(), Some(1)),
        (json!({"apiVersion": "v1", "items": [one, one], "kind": "List"}).to_string(), Some(2)),
        (
            r#"{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"a"}}]}"#.into(),
            Some(1),
        ),
        (format!("[{one}]"), None),
        (format!("{HEAD}a: .inf\n"), None),
        (format!("{HEAD}a: \u{1b}\n"), None),
        (format!("{HEAD}a: *nowhere\n"), None),
        (format!("{HEAD}a: {{<<: 1}}\n"), None),
        (format!("{HEAD}a: {{~: 1}}\n"), None),
        (format!("{HEAD}a:\n\tb: 1\n"), None),
        ("metadata: {name: a}\n".into(), None),
    ] {
        let theirs = by_kubectl(&text);
        // Older releases of kubectl read what starts with a brace only as JSON.
        if theirs.is_none()
            && text.starts_with('{')
            && safeops_lab::Lab::shared().minor_version() < 34
        {
            continue;
        }
        assert_eq!(theirs.as_ref().map(Vec::len), objects, "{text}");
        assert_eq!(by_us(&text), theirs, "{text}");
    }
}

#[test]
fn kubectl_reads_back_the_yaml_that_we_print() {
    let mut texts: Vec<&str> = [SCALARS, BODIES].concat();
    texts.extend([
        " a",
        "a ",
        "\n",
        " a\nb",
        "a\u{85}b",
        "a\u{2028}b",
        "\u{1b}[2J",
        "\u{feff}",
        "---",
        "a: b",
        "\ta\nb\n",
        "\n\ta\nb",
    ]);
    let keyed: Value = texts.iter().map(|&text| (text, json!(text))).collect();
    let object = json!({"apiVersion": "a.test/v1", "kind": "A", "metadata": {"name": "a"}, "a": texts, "b": keyed});
    let printed = print::yaml(&object);
    assert_eq!(by_kubectl(&printed), Some(vec![object.clone()]), "{printed}");
    assert_eq!(by_us(&printed), Some(vec![object]));
}

fn plan() -> Cmd {
    Cmd::new(PLUGIN).args(["drain", "a"])
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same_report() {
    let text = format!(
        "{NODE}---\napiVersion: v1\nkind: Pod\nmetadata: {{name: bare}}\nspec: {{nodeName: a}}\n"
    );
    let report = |bytes: &[u8]| plan().args(["-f", "-"]).stdin(bytes).run().expect_code(1).stdout;
    let clean = report(text.as_bytes());
    assert!(clean.contains("bare"), "{clean}");

    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(order).collect();
    let latin1 = text.chars().map(|character| character as u8).collect();
    for saved in
        [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1]
    {
        assert_eq!(report(&saved), clean);
    }
}

#[test]
fn folders_are_read_and_bad_paths_are_named() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("top/deep")).unwrap();
    let pod = "{apiVersion: v1, kind: PodList, items: []}";
    for (name, text) in [
        ("top/README.md", "Not a manifest."),
        ("top/deep/node.yml", NODE),
        ("top/deep/pods.yaml", pod),
        ("empty.yaml", "# nothing\n"),
        ("values.yaml", "replicas: 3\n"),
        ("cut.json", "{\"kind\": \"List\", \"items\": [\n{\"kind\""),
        ("labels.yaml", &format!("{NODE}  labels:\n    spot: yes\n")),
    ] {
        fs::write(root.path().join(name), text).unwrap();
    }
    let run = |args: &str| plan().current_dir(root.path()).args(args.split(' ')).run();
    run("-f top -R -f empty.yaml").expect_code(0);

    let refused =
        ["top", "absent.yaml", "empty.yaml", "values.yaml", "cut.json", "labels.yaml", "- -f -"];
    let errors = refused.map(|path| run(&format!("-f {path}")).expect_code(2).stderr);
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_yaml_document_without_an_end_is_not_held_in_memory() {
    use std::io::Write;
    use std::process::{Command, Stdio};

    const SENT_MIB: usize = 192;
    // Random text does not compress.
    let mut random = fastrand::Rng::with_seed(1);
    let mut line: Vec<u8> = (1..1 << 20).map(|_| random.alphabetic() as u8).collect();
    line.push(b'\n');
    let mut plugin =
        Command::new(PLUGIN).args(["audit", "-f", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    for _ in 0..SENT_MIB {
        plugin.stdin.as_mut().unwrap().write_all(&line).unwrap();
    }
    let status = fs::read_to_string(format!("/proc/{}/status", plugin.id())).unwrap();
    plugin.kill().unwrap();
    plugin.wait().unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let peak_kib: usize = peak.trim().trim_end_matches(" kB").parse().unwrap();
    assert!(peak_kib >> 10 < SENT_MIB * 3 / 4, "{peak}");
}

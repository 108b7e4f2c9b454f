//! Tests of the reader on texts in memory.

use serde_json::json;

use super::*;
use crate::k8s::{FieldPath, ListOptions, ObjectRef, PartialObjectMeta, decode};

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n";

fn read_in_steps(text: &[u8], step: usize) -> Result<Manifests, String> {
    let mut files = Manifests::from_objects([]);
    files.load(InputFile::in_memory("in"), text, step).map_err(|error| error.to_string())?;
    Ok(files)
}

fn read(text: &str) -> Manifests {
    read_in_steps(text.as_bytes(), READ_SIZE).unwrap()
}

fn objects_of(files: &Manifests, kind: &Kind) -> Vec<Value> {
    let mut objects = Vec::new();
    files
        .each(kind, &ListOptions::all(), &mut |json| {
            decode(json).map(|object| objects.push(object))
        })
        .unwrap();
    objects
}

fn pod(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "a"},
        "spec": {"text": "é \"\\ }]", "priority": -1.5e30, "hostPID": true, "none": null}, "n": 12345})
}

/// The pods `a` and `b`, in each form of JSON and YAML that kubectl reads.
fn shapes() -> Vec<String> {
    let first = pod("a");
    let second = pod("b");
    let bare = |mut pod: Value| {
        pod.as_object_mut().unwrap().retain(|key, _| key != "kind" && key != "apiVersion");
        pod
    };
    let list = json!({"apiVersion": "v1", "items": [first, second], "kind": "List"});
    let items = [bare(first.clone()), bare(second.clone())];
    vec![
        format!("{first}{second}"),
        format!("\n {first:#}\r\n{second:#}\n"),
        format!("{first}\n---\n{second}\n"),
        format!("{list:#}"),
        json!({"kind": "List", "items": [list]}).to_string(),
        json!({"kind": "PodList", "apiVersion": "v1", "items": items}).to_string(),
        json!({"apiVersion": "v1", "items": items, "kind": "PodList"}).to_string(),
        print::yaml(&list),
        format!("---\n{}--- # b\n{}---\n", print::yaml(&first), print::yaml(&second)),
    ]
}

#[test]
fn every_shape_of_input_gives_the_same_objects_wherever_the_window_ends() {
    for text in shapes() {
        for step in 1..=text.len() + 1 {
            let files = read_in_steps(text.as_bytes(), step).expect(&text);
            assert_eq!(
                objects_of(&files, &Kind::POD),
                [pod("a"), pod("b")],
                "step {step} of {text}"
            );
        }
    }
}

#[test]
fn damaged_input_never_panics_and_json_that_is_cut_short_never_passes() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut shapes = shapes();
    for cut in 1..shapes[3].len() {
        assert!(read_in_steps(&shapes[3].as_bytes()[..cut], 64).is_err(), "cut at {cut}");
    }
    shapes.push(format!("{POD}a: &a {{b: [1, 0x2]}}\nc:\n  <<: [*a]\n  d: !!str |\n    e\n"));
    shapes.push(format!("{POD}a: [-, !!str b, \"c\\n\"]\nd: >\n  e"));
    for _ in 0..8000 {
        let mut text = random.choice(&shapes).unwrap().clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..text.len());
            text[at] = *random.choice(b"{}[]:,\"'\\\n -&*<!|>#0e%\t\xff").unwrap();
        }
        if let Ok(files) = read_in_steps(&text, random.usize(1..200)) {
            let _ = files.each(&Kind::POD, &ListOptions::all(), &mut |json| {
                decode::<PartialObjectMeta>(json).map(drop)
            });
            files.documents();
        }
    }
}

#[test]
fn forms_that_kubectl_takes_and_yaml_1_2_refuses_are_read() {
    for (written, expected) in [
        ("[apply, -f, -]", json!(["apply", "-f", "-"])),
        ("[\n\t'no',\n\tno\n]", json!(["no", false])),
        ("\n- &a \"serve\"# why\n- *a\n- |\n  b", json!(["serve", "serve", "b\n"])),
    ] {
        assert_eq!(
            objects_of(&read(&format!("{POD}args: {written}")), &Kind::POD)[0]["args"],
            expected
        );
    }
    let error =
        read_in_steps(format!("{POD}a: [-]\nb: c: d\n").as_bytes(), READ_SIZE).err().unwrap();
    assert!(error.starts_with("in:6:"), "{error}");
}

#[test]
fn a_dash_in_brackets_and_a_query_with_an_exclamation_mark_are_read_together() {
    let query = r#"up{job!="a",env="b"}"#;
    let pods = objects_of(&read(&format!("{POD}args: [-f, -]\nexpr: {query}\n")), &Kind::POD);
    assert_eq!(pods[0]["args"], json!(["-f", "-"]));
    assert_eq!(pods[0]["expr"], query);
}

#[test]
fn a_panic_of_the_parser_and_a_control_character_are_errors_of_their_document() {
    for (field, expected) in [
        ("args: [!, a]", "document 2: invalid YAML: found a tag"),
        ("args: \u{1b}", "in:10: document 2: invalid YAML: control characters"),
    ] {
        let text = format!("{POD}---\n{POD}{field}\n");
        let error = read_in_steps(text.as_bytes(), READ_SIZE).err().unwrap();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_later_object_replaces_an_earlier_one_and_null_is_absent() {
    let files = read(&format!("{POD}  uid: old\n---\n{POD}  namespace: default\n  uid: null\n"));
    let mut uids = Vec::new();
    let mut take =
        |json: &[u8]| decode(json).map(|pod: PartialObjectMeta| uids.push(pod.metadata.uid));
    files.each(&Kind::POD, &ListOptions::all(), &mut take).unwrap();
    assert_eq!(uids, [""]);
    assert_eq!(files.documents().len(), 2);
}

#[test]
fn namespaces_are_those_that_a_server_would_store() {
    let role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: r, namespace: x}";
    let class = Kind::new("storage.k8s.io", "v1", "StorageClass", "storageclasses", Scope::Cluster);
    let files = read(&format!(
        "{POD}  namespace: ''\n---\n{role}\n---\napiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {{name: s}}"
    ));
    assert_eq!(objects_of(&files, &Kind::POD)[0]["metadata"]["namespace"], "default");
    assert_eq!(objects_of(&files, &Kind::CLUSTER_ROLE)[0]["metadata"], json!({"name": "r"}));
    assert_eq!(objects_of(&files, &class)[0]["metadata"], json!({"name": "s"}));
    assert!(files.contains(&class, "", "s") && files.contains(&Kind::CLUSTER_ROLE, "", "r"));
}

#[test]
fn two_objects_of_one_generated_name_are_both_kept() {
    let job = "apiVersion: batch/v1\nkind: Job\nmetadata: {generateName: hook-}\n";
    assert_eq!(objects_of(&read(&format!("{job}---\n{job}")), &Kind::JOB).len(), 2);
}

#[test]
fn an_empty_list_of_one_kind_tells_that_there_are_none() {
    assert!(read(r#"{"kind": "PodList", "apiVersion": "v1", "items": null}"#).holds(&Kind::POD));
    assert!(!read(r#"{"kind": "List", "apiVersion": "v1", "items": []}"#).holds(&Kind::POD));
}

#[test]
fn objects_are_read_back_in_any_order() {
    let files = Manifests::from_objects((0..5000).map(|number| pod(&number.to_string())));
    for number in ["4999", "0", "2500", "1"] {
        let mut found = Value::Null;
        files
            .get(&Kind::POD, "a", number, &mut |json| decode(json).map(|pod| found = pod))
            .unwrap();
        assert_eq!(found, pod(number));
    }
}

#[test]
fn a_field_is_found_on_its_line() {
    let spec = "spec:\n  # why\n  containers:\n  - name: a\n    args: |\n      b\n\n  - name: c\n    <<: {x: 1}\n    image: d\n";
    let files = read(&format!("# top\n---\n{POD}{spec}"));
    let container = FieldPath::of("spec.containers").named(1, "c");
    let line = |path: &FieldPath| {
        files.locate(&ObjectRef::new("Pod", "default", "web"), path).unwrap().line
    };
    assert_eq!(line(&FieldPath::default()), 3);
    assert_eq!(line(&FieldPath::of("spec.containers")), 9);
    assert_eq!(line(&container.key("image")), 16);
    assert_eq!(line(&container.key("absent").key("too")), 14);

    let text = &shapes()[3];
    let found = read(text)
        .locate(&ObjectRef::new("Pod", "a", "b"), &FieldPath::of("metadata.name"))
        .unwrap();
    assert_eq!(text.lines().nth(found.line - 1).unwrap().trim(), r#""name": "b","#);
}

#[test]
fn documents_keep_their_text_and_order() {
    let documents =
        read(&format!("# only a comment\n---\n{POD}# tail\n---\n{}", shapes()[7])).documents();
    let counts: Vec<_> = documents.iter().map(|document| document.objects.len()).collect();
    assert_eq!(counts, [0, 1, 2]);
    assert_eq!(documents[1].text, format!("{POD}# tail\n"));
    assert_eq!(documents[1].objects[0]["metadata"], json!({"name": "web"}));
}

#[test]
fn errors_name_the_file_line_document_and_field() {
    let bomb: String = (1..30)
        .map(|level| format!("k{level}: &k{level} [*k{0}, *k{0}, *k{0}]\n", level - 1))
        .collect();
    let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
    let errors = [
        format!("{POD}---\nreplicas: 3\n"),
        format!("{POD}\tspec: 1\n"),
        format!("{POD}  uid: {{{{ .Values.uid }}}}\n"),
        format!("{POD}...\n{POD}"),
        format!("{POD}k0: &k0 x\n{bomb}"),
        format!("{POD}spec: {deep}"),
        format!(r#"{{"kind": "Pod", "spec": {deep}}}"#),
        r#"{"items": ["#.repeat(10_000),
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: 7\n".into(),
        "apiVersion: v1\nkind: Pod\n".into(),
        POD.replace("v1", "apps/v1"),
        "NAME READY\nweb 1/1\n".into(),
        format!("[{}]", pod("a")),
        format!("{{\"items\": [\n{}\n{}]}}", pod("a"), pod("b")),
        "\u{1f}\u{8b}\0\0".into(),
    ];
    let mut shown: Vec<_> = errors
        .iter()
        .map(|text| read_in_steps(text.as_bytes(), READ_SIZE).err().expect(text))
        .collect();
    let files = read(&format!("{POD}---\n{POD}  labels:\n    app: a\n    app.io/version: 1.5\n"));
    let decoded = files.each(&Kind::POD, &ListOptions::all(), &mut |json| {
        decode::<PartialObjectMeta>(json).map(drop)
    });
    shown.push(decoded.unwrap_err().to_string());
    insta::assert_snapshot!("errors", shown.join("\n"));
}

#[test]
fn a_yaml_document_of_many_pieces_keeps_its_content_and_its_lines() {
    let padding = format!("# {}\n", "x".repeat(1000)).repeat(2500);
    let node =
        |name: &str| format!("apiVersion: v1\n{padding}kind: Node\nmetadata: {{name: {name}}}\n");
    let files =
        Manifests::from_text("long.yaml", &format!("{}---\n{}", node("a"), node("b")), "default")
            .unwrap();
    assert_eq!(files.documents()[0].text, node("a"));
    let second = ObjectRef::new("Node", "", "b");
    assert_eq!(files.locate(&second, &Default::default()).unwrap().line, 2505);
}

#[test]
fn a_line_without_an_end_is_refused_at_its_limit() {
    let error = Manifests::default()
        .load(InputFile::in_memory("endless"), std::io::repeat(b'y'), READ_SIZE)
        .unwrap_err();
    assert!(error.to_string().contains("64 MiB for a line of YAML"), "{error}");
}

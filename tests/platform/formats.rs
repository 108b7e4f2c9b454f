//! SARIF, JUnit, Markdown, HTML and patches.

use std::fs;

use safeops_lab::{Cmd, Lab, Output, Value, json};

use crate::PLUGIN;

/// The SCCs refuse `web`, in its second init container, and admit `fine`.
pub(crate) const WORKLOADS: &str = "\
# The shop
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      initContainers:
        - {name: first, image: 'app:1'}
        - name: second   # must run after the first
          image: app:1
          securityContext:
            runAsUser: 1000
            readOnlyRootFilesystem: yes
      containers:
        - {name: app, image: 'app:1'}
---
apiVersion: v1
kind: Pod
metadata: {name: fine}
spec: {containers: [{name: app, image: 'app:1'}]}
";

pub(crate) fn scc_fit(text: &str, flags: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("my shop.yaml"), text).unwrap();
    let command =
        Cmd::new(PLUGIN).current_dir(folder.path()).args(["scc-fit", "-f", "my shop.yaml"]);
    command.args(flags.split(' ')).run()
}

#[test]
fn each_format_gives_the_finding_at_its_line_with_its_fix() {
    for format in ["sarif", "junit", "markdown", "patch"] {
        let output = scc_fit(WORKLOADS, &format!("--openshift-version=4.20 -o={format}"));
        let text = output.expect_code(1).stdout.replace(env!("CARGO_PKG_VERSION"), "VERSION");
        insta::assert_snapshot!(format, text);
    }
    let location = scc_fit(WORKLOADS, "-o=json").json()["findings"][0]["location"].take();
    assert_eq!(location, json!({"file": "my shop.yaml", "line": 16}));
}

#[test]
fn a_fingerprint_outlives_a_moved_line_and_tells_objects_apart() {
    let fingerprint = |text: &str| {
        let result = scc_fit(text, "-o=sarif").json()["runs"][0]["results"][0].take();
        result["partialFingerprints"]["safeops/v1"].as_str().unwrap().to_owned()
    };
    assert_eq!(
        fingerprint(WORKLOADS),
        fingerprint(&format!("\n\n{}", WORKLOADS.replace("1000", "7")))
    );
    assert_ne!(fingerprint(WORKLOADS), fingerprint(&WORKLOADS.replace("name: web", "name: cart")));
}

const NAME: &str = "<img src=x>]]>&\"[a](//b)\n```\n# c|\u{1b}[2J\u{202e}\u{ffff}";

/// [`WORKLOADS`], with a name and a namespace that are markup in every format.
pub(crate) fn hostile() -> String {
    let quoted = json!(NAME).to_string().replace('\u{ffff}', "\\uffff");
    WORKLOADS.replace("name: web", &format!("name: {quoted}\n  namespace: {quoted}"))
}

#[test]
fn a_hostile_name_stays_text() {
    let outputs = ["sarif", "junit", "markdown", "html", "text", "json", "yaml", "patch"]
        .map(|format| scc_fit(&hostile(), &format!("-o={format}")).expect_code(1).stdout);
    for output in &outputs {
        assert!(output.contains("img src=x") && !output.contains('\u{1b}'), "{output}");
    }
    let [sarif, junit, markdown, html, text, json, yaml, patch] = outputs;
    for output in [&sarif, &junit, &markdown, &html, &text, &json] {
        assert!(!output.contains('\u{202e}'), "{output}");
    }
    assert!(
        !html.contains("<img")
            && html.contains("data-namespace=\"&lt;img src=x&gt;]]&gt;&amp;&quot;[")
    );
    let object = serde_json::from_str::<Value>(&json).unwrap()["findings"][0]["object"].take();
    assert_eq!(object["name"], NAME);
    assert_eq!(serde_saphyr::from_str::<Value>(&yaml).unwrap()["metadata"]["name"], NAME);

    let result = serde_json::from_str::<Value>(&sarif).unwrap()["runs"][0]["results"][0].take();
    assert!(!result["message"]["text"].as_str().unwrap().contains("]("), "{result}");
    assert!(junit.contains("&lt;img") && !junit.contains("<img") && !junit.contains('\u{ffff}'));
    assert!(!junit.contains("]]>"), "{junit}");
    assert_eq!(serde_saphyr::from_str::<Value>(&patch).unwrap()["metadata"]["name"], NAME);

    let mut fence: Option<&str> = None;
    for line in markdown.lines() {
        match fence {
            Some(open) => fence = Some(open).filter(|open| !line.trim().starts_with(open)),
            None if line.starts_with("```") => {
                fence = Some(line.trim_end_matches(char::is_alphabetic))
            }
            None => assert!(
                !["<", "[a]", "``"].iter().any(|markup| line.contains(markup))
                    && !line.starts_with("# "),
                "{line}"
            ),
        }
    }
    assert_eq!(fence, None, "{markdown}");
}

#[test]
fn kustomize_builds_a_patch_into_the_corrected_object() {
    let folder = tempfile::tempdir().unwrap();
    let kustomization = "namespace: shop\nresources: [base.yaml]\npatches: [{path: fix.yaml}]\n";
    let patch = scc_fit(WORKLOADS, "-n=shop -o=patch").stdout;
    for (name, text) in [("kustomization", kustomization), ("base", WORKLOADS), ("fix", &patch)] {
        fs::write(folder.path().join(format!("{name}.yaml")), text.replace(": yes", ": true"))
            .unwrap();
    }
    let built =
        Lab::shared().kubectl().arg("kustomize").arg(folder.path()).run().expect_code(0).stdout;
    let mut corrected =
        scc_fit(WORKLOADS, "-n=shop -o=json").json()["findings"][0]["remediation"][0].take();
    kubectl_safeops::k8s::drop_nulls(&mut corrected);
    assert_eq!(serde_saphyr::from_multiple::<Value>(&built).unwrap()[0], corrected);
    scc_fit(&built, "-o=patch").expect_code(0);
}

#[test]
fn a_new_object_is_named_and_not_printed_as_a_patch() {
    let output = scc_fit(WORKLOADS, "--fix=grant -o=patch").expect_code(1);
    assert!(!output.stdout.contains("RoleBinding"), "{}", output.stdout);
    assert!(output.stderr.contains("a patch cannot create"), "{}", output.stderr);
}

#[test]
fn the_annotation_accepts_only_its_ids_on_its_object() {
    let annotated = |name: &str, ids: &str| {
        let annotation = format!("annotations: {{kubectl-safeops/allow: '{ids}'}}");
        WORKLOADS
            .replace(&format!("  name: {name}\n"), &format!("  name: {name}\n  {annotation}\n"))
            .replace(&format!("{{name: {name}}}"), &format!("{{name: {name}, {annotation}}}"))
    };
    let report =
        scc_fit(&annotated("web", "no-room, scc-refused"), "--strict -o=json").expect_code(0);
    assert_eq!(report.json()["findings"][0]["severity"], "warning");
    scc_fit(&annotated("web", "no-room,scc"), "-o=json").expect_code(1);
    scc_fit(&annotated("fine", "scc-refused"), "-o=json").expect_code(1);
}

/// Prose may be reworded, and keys may be added.
fn assert_keeps(old: &Value, new: &Value, path: &str) {
    let is_prose = ["/message", "/hint", "/assumptions"].iter().any(|key| path.ends_with(key));
    match old {
        _ if is_prose => assert_eq!(old.is_string(), new.is_string(), "{path}"),
        Value::Object(fields) => {
            for (key, field) in fields {
                let path = format!("{path}/{key}");
                assert_keeps(field, new.get(key).expect(&path), &path);
            }
        }
        Value::Array(list) => {
            for (index, element) in list.iter().enumerate() {
                assert_keeps(element, &new[index], &format!("{path}/{index}"));
            }
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn the_json_report_keeps_all_of_version_1() {
    let first = serde_json::from_str(include_str!("report-v1.json")).unwrap();
    assert_keeps(&first, &scc_fit(WORKLOADS, "--openshift-version=4.20 -o=json").json(), "");
}

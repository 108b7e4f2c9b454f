//! `--rewrite` as a filter.

use crate::support::*;

const UNTOUCHED: &str = "\
# Source: chart/templates/secret.yaml
apiVersion: v1
kind: Secret
metadata: {name: keys}   # as written
stringData:
  mode: '0755'
";

fn chart(context: &str) -> String {
    format!(
        "---\n{UNTOUCHED}---\n# Source: chart/templates/web.yaml\napiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\n\
         spec:\n  template:\n    spec:\n      serviceAccountName: web\n      securityContext: {context}\n      containers:\n      \
         - name: app\n        image: app:1\n        env: [{{name: DEBUG, value: 'no'}}]\n"
    )
}

#[test]
fn the_output_passes_and_other_documents_keep_their_text() {
    for (name, context) in
        [("edit", "{runAsUser: 1000, runAsNonRoot: true}"), ("grant", "{runAsUser: 0}")]
    {
        let output = run_text(&chart(context), "--rewrite").expect_code(0).stdout;
        assert!(output.starts_with(UNTOUCHED), "{output}");
        insta::assert_snapshot!(name, output);
        run_text(&output, "-n shop --strict").expect_code(0);
        assert_eq!(run_text(&output, "--rewrite").expect_code(0).stdout, output);
    }
}

#[test]
fn what_cannot_be_corrected_passes_through_and_fails() {
    let input = chart("{runAsUser: 0}");
    let output = run_text(&input, "--rewrite --fix workload").expect_code(1);
    assert_eq!(format!("---\n{}", output.stdout), input);
}

#[test]
fn input_without_a_workload_passes_through() {
    let output = run_text(UNTOUCHED, "--rewrite").expect_code(0);
    assert!(output.stdout == UNTOUCHED && output.stderr.contains("no workload"), "{output}");
}

#[test]
fn a_list_comes_out_whole() {
    let objects = [
        namespace(Some("baseline")),
        deployment("agent", json!({}), json!({"hostPID": true})),
        with_fixed_ids("web"),
    ];
    let output =
        documents(&run(&objects, "--rewrite --allow pod-security-lowered").expect_code(0).stdout);
    assert_eq!(kinds(&output), ["Namespace", "Deployment", "Deployment", "RoleBinding"]);
    run(&output, "--strict").expect_code(0);
}

//! Bad arguments and unreadable records get a clear error, and change nothing.

use crate::support::*;

#[test]
fn bad_input_names_its_cause_and_changes_nothing() {
    let (scope, node_a, _) = two_nodes("bad");
    let user = scope.lab().admin();
    let cases = [
        (format!("{node_a} {node_a}x"), format!("Did you mean {node_a}?")),
        ("-l pool=nowhere".into(), "no node matches".into()),
        ("--selector=".into(), "every node".into()),
        (format!("{node_a} -l a=b"), "cannot be used with".into()),
        (String::new(), "required".into()),
        ("pod/web".into(), "only a node".into()),
        (format!("{node_a} --delete-local-data"), "unexpected argument".into()),
        (format!("{node_a} --timeout 5"), "--timeout".into()),
        (format!("{node_a} --max-unavailable 0"), "--max-unavailable".into()),
        (format!("{node_a} --pod-selector a=(b"), "--pod-selector".into()),
        (format!("{node_a} --wait-for-completion="), "every pod".into()),
        (format!("{node_a} --wait-for-completion --best-effort"), "cannot be used with".into()),
        (format!("{node_a} --allow no-rom"), "did you mean no-room".into()),
        (format!("{node_a} --dry-run=maybe"), "client".into()),
        (format!("{node_a} --undo -o yaml"), "--undo".into()),
        (format!("{node_a} --apply --dry-run --yes"), "--dry-run".into()),
        (format!("{node_a} --offline"), "holds no Node".into()),
        ("--all".into(), "Add --dry-run".into()),
    ];
    for (line, expected) in cases {
        let output = drain_as(&user, &line).run().expect_code(2);
        assert!(output.stderr.contains(&expected) && output.stdout.is_empty(), "{line}\n{output}");
    }
    assert_eq!(user.writes().len(), 0);
}

#[test]
fn a_record_of_a_newer_version_is_refused() {
    let (scope, node_a, node_b) = two_nodes("newer");
    let newer = |key: &str| json!({"metadata": {"annotations": {key: r#"{"version":3}"#}}});
    scope.patch("Node", &node_a, newer(ON_NODE));
    scope.run(scope.pod("bare", &node_b));
    scope.patch("Pod", "bare", newer(ON_POD));
    let user = scope.lab().admin();
    for line in [
        node_a.clone(),
        format!("{node_a} --undo"),
        format!("{node_a} --best-effort"),
        format!("{node_b} --force"),
        format!("{node_b} --undo"),
    ] {
        let output = drain_as(&user, &line).run().expect_code(2);
        assert!(output.stderr.contains("version 3, from a newer release"), "{line}\n{output}");
    }
    assert_eq!(user.writes().len(), 0);
}

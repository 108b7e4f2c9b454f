use crate::support::*;

#[test]
fn bad_input_names_its_cause_and_changes_nothing() {
    let (scope, a, _) = two_nodes("bad");
    let user = scope.lab().admin();
    let cases = [
        (format!("{a} {a}x"), format!("Did you mean {a}?")),
        ("-l pool=nowhere".into(), "no node matches".into()),
        ("--selector=".into(), "every node".into()),
        (format!("{a} -l a=b"), "cannot be used with".into()),
        (String::new(), "required".into()),
        ("pod/web".into(), "only a node".into()),
        (format!("{a} --timeout 5"), "--timeout".into()),
        (format!("{a} --max-unavailable 0"), "--max-unavailable".into()),
        (format!("{a} --pod-selector a=(b"), "--pod-selector".into()),
        (format!("{a} --wait-for-completion="), "every pod".into()),
        (format!("{a} --wait-for-completion --best-effort"), "cannot be used with".into()),
        (format!("{a} --allow no-rom"), "did you mean no-room".into()),
        (format!("{a} --dry-run=maybe"), "client".into()),
        (format!("{a} --undo -o yaml"), "--undo".into()),
        (format!("{a} --apply --dry-run --yes"), "--dry-run".into()),
        (format!("{a} --offline"), "holds no Node".into()),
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
    let (scope, a, b) = two_nodes("newer");
    let newer = |key: &str| json!({"metadata": {"annotations": {key: r#"{"version":3}"#}}});
    scope.patch("Node", &a, newer(ON_NODE));
    scope.run(scope.pod("bare", &b));
    scope.patch("Pod", "bare", newer(ON_POD));
    let user = scope.lab().admin();
    for line in [
        a.clone(),
        format!("{a} --undo"),
        format!("{a} --best-effort"),
        format!("{b} --force"),
        format!("{b} --undo"),
    ] {
        let output = drain_as(&user, &line).run().expect_code(2);
        assert!(output.stderr.contains("version 3, from a newer release"), "{line}\n{output}");
    }
    assert_eq!(user.writes().len(), 0);
}

//! Charts, rendered by the real Helm.

use crate::checkout::*;
use crate::support::*;

/// The chart `deploy/web`, whose defaults make a PDB that never allows an eviction.
fn chart() -> Checkout {
    let guard = "{{- if .Capabilities.APIVersions.Has \"policy/v1/PodDisruptionBudget\" }}\n";
    let pdb = web_pdb(0).replace(": 0", ": {{ .Values.pdb.minAvailable }}");
    Checkout::new(&[
        ("deploy/web/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n"),
        ("deploy/web/values.yaml", "pdb: {minAvailable: 2}\n"),
        ("deploy/web/templates/web.yaml", &web(2)),
        ("deploy/web/templates/pdb.yaml", &format!("{guard}{pdb}{{{{- end }}}}\n")),
        ("prod.yaml", "pdb: {minAvailable: 1}\n"),
    ])
}

#[test]
#[ignore = "needs Helm"]
fn a_finding_is_at_its_template_and_write_names_the_value() {
    let checkout = chart();
    assert_eq!(
        checkout.faults(""),
        ["error budget-never-allows web deploy/web/templates/pdb.yaml:6"]
    );
    checkout.audit("--strict --values prod.yaml").expect_code(0);
    checkout.audit("--values absent.yaml").expect_code(2);

    let output = checkout.audit("--write").expect_code(1);
    assert!(output.stderr.contains("Change the value pdb.minAvailable"), "{output}");
    assert!(output.stderr.contains("No file was changed."), "{output}");
}

#[test]
#[ignore = "needs Helm"]
fn a_dependency_is_judged_with_its_chart_and_a_library_not_at_all() {
    let checkout = chart();
    let dependent = "apiVersion: v2\nname: shop\nversion: 1.0.0\ndependencies: [{name: cart, version: 1.0.0}]\n";
    checkout.write("deploy/web/Chart.yaml", dependent);
    checkout
        .write("deploy/web/charts/cart/Chart.yaml", "apiVersion: v2\nname: cart\nversion: 1.0.0\n");
    checkout.write("deploy/web/charts/cart/templates/pdb.yaml", &web_pdb(1).replace("web", "cart"));
    checkout.write(
        "common/Chart.yaml",
        "apiVersion: v2\nname: common\nversion: 1.0.0\ntype: library\n",
    );
    let report = checkout.audit("--values prod.yaml -o json").json();
    assert_eq!(
        located_faults(&report),
        ["warning budget-selects-nothing cart deploy/web/charts/cart/templates/pdb.yaml:6"]
    );
    assert_eq!(report["input"]["charts"], 1);
}

#[test]
#[ignore = "needs Helm"]
fn a_dependency_from_another_folder_is_rendered_with_its_parents_values() {
    let checkout = chart();
    checkout.write("deploy/web/values.yaml", "pdb: {minAvailable: 1}\n");
    let umbrella = |path: &str| {
        format!(
            "apiVersion: v2\nname: mall\nversion: 1.0.0\ndependencies:\n\
             - {{name: shop, alias: store, version: 1.0.0, repository: 'file://{path}'}}\n"
        )
    };
    checkout.write("mall/Chart.yaml", &umbrella("../deploy/web"));
    checkout.write("mall/values.yaml", "store: {pdb: {minAvailable: 2}}\n");
    checkout.write("circle/Chart.yaml", &umbrella("."));
    assert_eq!(
        checkout.faults(""),
        [
            "error budget-never-allows web deploy/web/templates/pdb.yaml:6 in mall",
            "unknown not-judged circle circle/Chart.yaml:1"
        ]
    );
    assert!(!checkout.path("mall/charts").exists());
}

#[test]
#[ignore = "needs Helm"]
fn a_chart_that_fails_is_an_error_unless_it_asks_for_a_value() {
    for (template, expected, quoted) in [
        ("{{ if }}", "error render-failed deploy/web", "missing value for if"),
        (
            "{{ required \"set a host\" .Values.host }}",
            "unknown render-failed deploy/web",
            "set a host",
        ),
    ] {
        let checkout = chart();
        checkout.write("deploy/web/templates/more.yaml", template);
        let report = checkout.audit("-o json").json();
        assert_eq!(faults(&report), [expected]);
        assert!(text(&report["findings"][0]["message"]).contains(quoted), "{report:#}");
    }
}

#[test]
#[ignore = "needs Helm"]
fn a_chart_is_not_judged_in_the_namespace_that_openshift_exempts() {
    let checkout = chart();
    let pinned = web(2)
        .replace("{name: web}", "{name: web, namespace: {{ .Release.Namespace }} }")
        .replace("spec: {containers", "spec: {securityContext: {runAsUser: 7}, containers");
    checkout.write("deploy/web/templates/web.yaml", &pinned);
    let report = checkout.cmd("scc-fit -f . -R -o json").run().expect_code(1).json();
    assert_eq!(faults(&report), ["error scc-refused web"]);
}

//! Kustomizations, built by the real kubectl. A stand-in takes its place only where it must not be
//! called, or must hang.

use crate::checkout::*;
use crate::support::*;

const PDB_PATCH: &str = "apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: web}\nspec:\n  minAvailable: 3 # ours\n";

/// A sound base of three replicas, and overlays with these further fields.
fn shop(prod: &str, test: &str) -> Checkout {
    Checkout::new(&[
        ("base/kustomization.yaml", "resources: [web.yaml, pdb.yaml]\n"),
        ("base/web.yaml", &web(3)),
        ("base/pdb.yaml", &web_pdb(2)),
        ("prod/kustomization.yaml", &format!("resources: [../base]\nnamePrefix: prod-\n{prod}")),
        ("test/kustomization.yaml", &format!("resources: [../base]\nnamespace: test\n{test}")),
    ])
}

#[test]
fn a_finding_is_at_the_patch_that_sets_its_field_and_is_written_there() {
    let checkout = shop("patches: [{path: pdb.yaml}]\n", "");
    checkout.write("prod/pdb.yaml", PDB_PATCH);
    let report = checkout.audit("-o json").expect_code(1).json();
    assert_eq!(
        located_faults(&report),
        ["error budget-never-allows prod-web prod/pdb.yaml:5 in prod"]
    );
    assert_eq!([&report["input"]["kustomizations"], &report["input"]["files"]], [2, 0]);

    let absolute =
        format!("audit -R -o sarif -f {}", checkout.path("").canonicalize().unwrap().display());
    let sarif = checkout.cmd(&absolute).run().json();
    let location = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(location["artifactLocation"]["uri"], "prod/pdb.yaml");

    checkout.audit("--write").expect_code(0);
    assert_eq!(checkout.read("prod/pdb.yaml"), PDB_PATCH.replace('3', "2"));
    assert_eq!(checkout.read("base/pdb.yaml"), web_pdb(2));
}

#[test]
fn a_base_is_written_only_if_every_overlay_that_it_changes_needs_that() {
    let two = "replicas: [{name: web, count: 2}]\n";
    let checkout = shop("", two);
    assert_eq!(checkout.faults(""), ["error budget-never-allows web base/pdb.yaml:5 in test"]);
    let refused = checkout.audit("--write").expect_code(1).stderr;
    assert!(refused.contains("would change prod too"), "{refused}");
    assert!(refused.contains("test/kustomization.yaml"), "{refused}");
    let alone = checkout.cmd("audit -f test --write").run().expect_code(1).stderr;
    assert!(alone.contains("base/pdb.yaml is outside -f"), "{alone}");
    assert_eq!(checkout.read("base/pdb.yaml"), web_pdb(2));

    let checkout = shop(two, two);
    checkout.audit("--write").expect_code(0);
    assert_eq!(checkout.read("base/pdb.yaml"), web_pdb(1));
}

#[test]
fn the_printed_patch_cures_an_overlay_that_renames_and_moves_its_objects() {
    for base_namespace in ["", ", namespace: shop"] {
        let checkout = shop("namespace: prod\n", "");
        let placed =
            |text: String| text.replace("{name: web}", &format!("{{name: web{base_namespace}}}"));
        checkout.write("base/web.yaml", &placed(web(2)));
        checkout.write("base/pdb.yaml", &placed(web_pdb(2)));

        let patch = checkout.cmd("audit -f prod -o patch").run().expect_code(1).stdout;
        checkout.write("prod/fix.yaml", &patch);
        let settings = checkout.read("prod/kustomization.yaml") + "patches: [{path: fix.yaml}]\n";
        checkout.write("prod/kustomization.yaml", &settings);

        checkout.cmd("audit -f prod --strict").run().expect_code(0);
    }
}

#[test]
fn a_count_in_a_kustomization_is_written_there() {
    let checkout = shop("", "replicas:\n- name: web\n  count: 1\n");
    checkout.write("base/pdb.yaml", &web_pdb(1));
    checkout.audit("--write").expect_code(0);
    assert!(checkout.read("test/kustomization.yaml").ends_with("  count: 2\n"));
    assert_eq!(checkout.read("base/web.yaml"), web(3));
}

#[test]
fn a_new_object_goes_into_the_base_without_what_each_overlay_adds() {
    let checkout = shop("labels: [{pairs: {tier: prod}, includeSelectors: true}]\n", "");
    checkout.write("base/kustomization.yaml", "resources: [web.yaml]\n");
    std::fs::remove_file(checkout.path("base/pdb.yaml")).unwrap();
    let line = "audit -f base -f prod -f test --write --allow budget-added -o json";
    let report = checkout.cmd(line).run().json();
    assert_eq!(findings(&report), [""; 0]);
    let written = checkout.read("base/web.yaml");
    assert_eq!(written.matches("PodDisruptionBudget").count(), 1, "{written}");
    assert!(!written.contains("prod") && !written.contains("namespace"), "{written}");
}

#[test]
fn no_edit_is_written_that_would_break_another_overlay() {
    let removal = "patches:\n- target: {kind: Deployment}\n  patch: \
                   '- {op: remove, path: /spec/template/spec/securityContext/runAsUser}'\n";
    let checkout = shop(removal, "");
    let pinned =
        web(3).replace("spec: {containers", "spec: {securityContext: {runAsUser: 7}, containers");
    checkout.write("base/web.yaml", &pinned);
    let output = checkout.cmd("scc-fit -f . -R --write").run().expect_code(1);
    assert!(output.stderr.contains("prod might not build"), "{output}");
    assert_eq!(checkout.read("base/web.yaml"), pinned);
}

#[test]
fn a_failed_build_quotes_kustomize_and_the_rest_is_judged() {
    let checkout = shop("patches: [{path: absent.yaml}]\n", "replicas: [{name: web, count: 2}]\n");
    checkout.write("a/kustomization.yaml", "resources: [../b]\n");
    checkout.write("b/kustomization.yaml", "resources: [../a]\n");
    let report = checkout.audit("-o json").expect_code(1).json();
    assert_eq!(
        faults(&report),
        ["error budget-never-allows web", "error render-failed a", "error render-failed prod"]
    );
    let mut messages =
        elements(&report["findings"]).iter().map(|finding| text(&finding["message"]));
    assert!(messages.any(|message| message.contains("absent.yaml: no such file")), "{report:#}");
}

#[test]
fn a_file_outside_an_overlays_folder_is_read_only_from_within_the_repository() {
    let listing = "resources: [../web.yaml]\nnamespace: shop\n";
    let checkout = Checkout::new(&[("web.yaml", &web(1)), ("prod/kustomization.yaml", listing)]);
    assert_eq!(findings(&checkout.audit("-o json").json()), ["info single-replica web"]);
    let from_outside = checkout.cmd("audit -f prod -o json").run().json();
    assert_eq!(findings(&from_outside), ["error render-failed prod"]);
}

#[test]
fn no_program_is_called_for_what_would_fetch_or_run_a_plugin() {
    let checkout = Checkout::new(&[
        ("base/kustomization.yaml", "resources: ['https://git.invalid/web?ref=1']\n"),
        ("remote/kustomization.yaml", "resources: [../base]\n"),
        ("helm/kustomization.yaml", "helmCharts: [{name: web}]\n"),
        ("plugin/kustomization.yaml", "generators: [secrets.yaml]\n"),
        ("plugin/secrets.yaml", "apiVersion: a.invalid/v1\nkind: ksops\nmetadata: {name: a}\n"),
        ("chart/Chart.yaml", "apiVersion: v2\nname: web\ndependencies: [{name: redis}]\n"),
        ("chart/templates/web.yaml", "kind: Pod\nmetadata: {{ .Values.a }}\n"),
    ]);
    let elsewhere = tempfile::NamedTempFile::new().unwrap();
    checkout.write("linked/Chart.yaml", "apiVersion: v2\nname: web\n");
    std::os::unix::fs::symlink(&elsewhere, checkout.path("linked/token")).unwrap();
    for program in ["kubectl", "helm"] {
        checkout.stand_in(program, "touch called");
    }
    insta::assert_snapshot!(checkout.audit("").expect_code(0).stdout);
    checkout.audit("--strict").expect_code(1);
    assert!(!checkout.path("called").exists());
}

#[test]
fn a_path_is_followed_as_kustomize_follows_it() {
    let checkout = Checkout::new(&[
        ("prod/kustomization.yaml", "resources: [absent/../../base]\n"),
        ("base/kustomization.yaml", "resources: ['https://git.invalid/web.yaml']\n"),
    ]);
    checkout.stand_in("kubectl", "touch called");
    assert_eq!(checkout.faults(""), ["unknown not-judged prod prod/kustomization.yaml:1"]);
    assert!(!checkout.path("called").exists());
}

#[test]
fn a_failed_build_quotes_its_innermost_cause_and_no_secret() {
    for (kustomization, cause) in [
        ("resources: [a.yaml]", "accumulating resources from 'a.yaml': evalsymlink failure on"),
        (
            "secretGenerator: [{name: a, literals: [password=hunter2, user]}]",
            "literal sources …, expected key=value",
        ),
        ("patches: [{patch: 'stringData: {password: hunter2}'}]", "unable to parse SM or JSON"),
    ] {
        let checkout = Checkout::new(&[
            ("base/kustomization.yaml", kustomization),
            ("prod/kustomization.yaml", "resources: [../base]\n"),
        ]);
        let report = checkout.audit("-o json").expect_code(1).json();
        let message = text(&report["findings"][0]["message"]);
        assert!(message.contains(cause), "{message}");
        assert!(!message.contains("hunter2") && !message.contains("must "), "{message}");
    }
}

#[test]
fn a_build_that_hangs_is_stopped_and_an_absent_program_is_named() {
    let checkout = shop("", "");
    checkout.write("listed/kustomization.yaml", "resources: [web.yaml, pdb.yaml]\n");
    checkout.write("listed/web.yaml", &web(2));
    checkout.write("listed/pdb.yaml", &web_pdb(2));
    checkout.stand_in("kubectl", "exec sleep 600");
    let hung = checkout.audit("--render-timeout 200ms -o json");
    let absent = checkout.cmd("audit -f . -R -o json").env("PATH", "").run();
    for (output, cause) in [(hung, "was stopped after"), (absent, "kubectl is not on the PATH")] {
        let report = output.expect_code(1).json();
        assert_eq!(
            faults(&report),
            ["error budget-never-allows web", "unknown not-judged prod", "unknown not-judged test"]
        );
        assert!(text(&finding(&report, "not-judged")["message"]).contains(cause), "{report:#}");
    }
}

#[test]
fn scc_fit_reports_on_the_workloads_of_every_overlay() {
    let checkout = shop("", "");
    let report = checkout.cmd("scc-fit -f . -R -o json").run().expect_code(0).json();
    let folders: Vec<_> =
        elements(&report["workloads"]).iter().map(|entry| &entry["folder"]).collect();
    assert_eq!(folders, ["prod", "test"]);
    let one =
        checkout.cmd("scc-fit deployment/prod-web -f . -R -o json").run().expect_code(0).json();
    assert_eq!(elements(&one["workloads"]).len(), 1);
}

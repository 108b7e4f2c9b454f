//! Plain files in a repository: other files, broken ones, ignore files, environments and releases.

use crate::checkout::*;
use crate::support::*;

#[test]
fn other_files_are_passed_over_and_each_broken_manifest_is_named_at_its_line() {
    let checkout = Checkout::new(&[
        (".github/workflows/ci.yml", "on: push\njobs: {}\n"),
        ("package.json", "{\"name\": \"shop\"}"),
        ("kind.yaml", "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\n"),
        ("patch.yaml", "- {op: remove, path: /spec}\n"),
        ("apps/web.yaml", &web(2)),
        ("policies/web.yaml", &web_pdb(2)),
        ("broken/indent.yaml", &web(1).replace("  template", " template")),
        ("broken/type.yaml", &web(1).replace("web", "cart").replace(": 1", ": many")),
        ("flux/api.yaml", &web(1).replace("web", "api").replace(": 1", ": ${COUNT}")),
        ("jinja/web.yaml", &format!("{{% if web %}}\n{}", web(1))),
        (".gitignore", "build/\n"),
        ("build/web.yaml", "kind: Pod\nmetadata: ["),
        ("tests/.safeopsignore", "*.yaml\n"),
        ("tests/web.yaml", "kind: Pod\nmetadata: ["),
    ]);
    assert_eq!(
        checkout.faults(""),
        [
            "error budget-never-allows web policies/web.yaml:5",
            "error manifest-invalid broken/indent.yaml broken/indent.yaml:7",
            "error manifest-invalid cart broken/type.yaml:5",
            "unknown not-judged api flux/api.yaml:5",
            "unknown not-judged jinja/web.yaml jinja/web.yaml:1",
        ]
    );
    insta::assert_snapshot!(checkout.audit("").expect_code(1).stdout);
    for named in ["package.json", "broken/type.yaml"] {
        checkout.audit(&format!("-f {named}")).expect_code(2);
    }
    let no_manifest = checkout.cmd("audit -f .github -R").run().expect_code(2);
    assert!(no_manifest.stderr.contains("holds no manifest"), "{no_manifest}");
}

#[test]
fn an_ignore_file_in_utf16_is_named_and_latin1_comments_are_harmless() {
    let checkout = Checkout::new(&[("apps/web.yaml", &web(2)), ("apps/old.yaml", "kind: [")]);
    let latin1 = b"# caf\xe9\n# th\xe9\nold.yaml\n";
    std::fs::write(checkout.path(".safeopsignore"), latin1).unwrap();
    for folder in [".", "apps"] {
        let output = checkout.cmd(&format!("audit -f {folder} -R")).run().expect_code(0);
        assert!(!output.stdout.contains("UTF-8"), "{output}");
    }

    let utf16: Vec<u8> = "\u{feff}old.yaml\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(checkout.path(".safeopsignore"), utf16).unwrap();
    for folder in [".", "apps"] {
        let output = checkout.cmd(&format!("audit -f {folder} -R")).run().expect_code(2);
        let words = output.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains(".safeopsignore: it must be saved as UTF-8"), "{output}");
    }

    // Without -R, a subfolder's ignore file bears on nothing.
    std::fs::rename(checkout.path(".safeopsignore"), checkout.path("apps/.safeopsignore")).unwrap();
    std::fs::write(checkout.path("web.yaml"), web(2)).unwrap();
    checkout.cmd("audit -f .").run().expect_code(0);
    checkout.cmd("audit -f . -R").run().expect_code(2);
}

#[test]
fn each_file_in_utf16_from_which_kustomize_would_drop_a_document_is_named() {
    let checkout = Checkout::new(&[("app/kustomization.yaml", "resources: [a.yaml, b.yaml]\n")]);
    for name in ["a", "b"] {
        let text = format!("\u{feff}{}---\n{}", web(2), web_pdb(1)).replace("web", name);
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        std::fs::write(checkout.path(&format!("app/{name}.yaml")), utf16).unwrap();
    }
    assert_eq!(
        checkout.faults(""),
        [
            "error manifest-invalid app/a.yaml app/a.yaml:1",
            "error manifest-invalid app/b.yaml app/b.yaml:1",
        ]
    );
}

fn two_environments(prod_replicas: u32, test_replicas: u32) -> Checkout {
    Checkout::new(&[
        ("prod/web.yaml", &web(prod_replicas)),
        ("prod/pdb.yaml", &web_pdb(3)),
        ("test/web.yaml", &web(test_replicas)),
        ("test/pdb.yaml", &web_pdb(2)),
    ])
}

#[test]
fn each_environment_is_judged_with_its_own_neighbours_and_written_in_its_own_files() {
    assert_eq!(two_environments(4, 3).faults("--strict"), [""; 0]);
    let checkout = two_environments(3, 3);
    assert_eq!(
        checkout.faults(""),
        ["error budget-never-allows web prod/pdb.yaml:5 in prod/pdb.yaml"]
    );
    checkout.audit("--write").expect_code(0);
    assert_eq!(checkout.read("prod/pdb.yaml"), web_pdb(2));
    assert_eq!(checkout.read("test/pdb.yaml"), web_pdb(2));
}

#[test]
fn a_baseline_on_one_environment_hides_nothing_of_another() {
    let checkout = two_environments(4, 2);
    checkout.write("baseline", &checkout.audit("-o json").expect_code(1).stdout);
    checkout.audit("--baseline baseline").expect_code(0);
    checkout.write("prod/web.yaml", &web(3));
    assert_eq!(
        checkout.faults("--baseline baseline"),
        ["error budget-never-allows web prod/pdb.yaml:5 in prod/pdb.yaml"]
    );
}

#[test]
fn the_fixes_of_several_environments_are_not_printed_for_one_cluster() {
    let checkout = two_environments(3, 2);
    let refused = checkout.audit("-o yaml").expect_code(2);
    assert!(refused.stdout.is_empty() && refused.stderr.contains("one environment's folder"));
    let fix = checkout.cmd("audit -f prod -o yaml").run().expect_code(1).stdout;
    checkout.cmd("audit -f prod -f -").stdin(fix).run().expect_code(0);
}

#[test]
fn a_file_that_environments_share_is_written_only_if_all_need_the_same_edit() {
    let checkout = Checkout::new(&[
        ("all/pdb.yaml", &web_pdb(3)),
        ("prod/web.yaml", &web(5)),
        ("test/web.yaml", &web(3)),
    ]);
    let output = checkout.audit("--write").expect_code(1);
    assert!(output.stderr.contains("would change another environment too"), "{output}");
    assert_eq!(checkout.read("all/pdb.yaml"), web_pdb(3));

    checkout.write("prod/web.yaml", &web(3));
    checkout.audit("--write").expect_code(0);
    assert_eq!(checkout.read("all/pdb.yaml"), web_pdb(2));
}

#[test]
fn a_new_object_names_no_namespace_where_its_workload_names_none() {
    let checkout = Checkout::new(&[("web.yaml", &web(3))]);
    checkout.audit("--write --allow budget-added").expect_code(0);
    assert_eq!(checkout.read("web.yaml"), web(3), "with -R, a note adds no object");
    checkout.cmd("audit -f . --write --allow budget-added").run().expect_code(0);
    let written = checkout.read("web.yaml");
    assert!(written.contains("PodDisruptionBudget") && !written.contains("namespace"), "{written}");
}

#[test]
fn a_release_is_named_as_not_judged_unless_its_folder_is_judged_here() {
    let application = |name: &str, repository: &str| {
        let source =
            json!({"repoURL": format!("https://git.invalid/{repository}.git"), "path": "web"});
        object("argoproj.io/v1alpha1", "Application", name, json!({"source": source}))
    };
    let release = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "cart", json!({}));
    let releases =
        stream(&[release.clone(), application("own", "shop"), application("other", "mall")]);
    let checkout =
        Checkout::new(&[("shop/releases.json", &releases), ("shop/web/web.yaml", &web(1))]);
    for command in ["audit", "scc-fit", "can-i-profile"] {
        let report =
            checkout.cmd(&format!("{command} -f shop -R -o json")).run().expect_code(0).json();
        assert_eq!(faults(&report), ["unknown not-judged cart", "unknown not-judged other"]);
    }
    let alone = offline(&[release], "").expect_code(0).stdout;
    assert!(alone.starts_with("No workload could be judged."), "{alone}");
}

#[test]
fn a_flux_kustomization_is_judged_only_through_a_folder_that_it_takes_unchanged() {
    let flux = |name: &str, spec: Value| {
        object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec)
    };
    let kustomizations = stream(&[
        flux("own", json!({"path": "./web"})),
        flux("patched", json!({"path": "./web", "patches": [{"patch": "[]"}]})),
        flux("other", json!({"path": "./cart"})),
    ]);
    let checkout = Checkout::new(&[("flux.json", &kustomizations), ("web/web.yaml", &web(1))]);
    let report = checkout.audit("-o json").expect_code(0).json();
    assert_eq!(faults(&report), ["unknown not-judged other", "unknown not-judged patched"]);
}

#[test]
fn a_link_is_not_written_outside_the_folder_nor_read_outside_the_repository() {
    let checkout = Checkout::new(&[("pdb.yaml", &web_pdb(2)), ("shop/web.yaml", &web(2))]);
    std::os::unix::fs::symlink("../pdb.yaml", checkout.path("shop/pdb.yaml")).unwrap();
    let output = checkout.cmd("audit -f shop --write").run().expect_code(1);
    assert!(output.stderr.contains("shop/pdb.yaml is outside -f"), "{output}");
    assert_eq!(checkout.read("pdb.yaml"), web_pdb(2));

    checkout.write("shop/.git/HEAD", "");
    let report = checkout.cmd("audit -f shop -o json").run().json();
    assert_eq!(located_faults(&report), ["unknown not-judged shop/pdb.yaml shop/pdb.yaml:1"]);
}

#[test]
fn objects_in_many_files_get_a_line_each_and_notes_only_the_first_ten() {
    let checkout = Checkout::new(&[]);
    for number in 10..22 {
        let name = format!("app{number}");
        checkout.write(&format!("{name}.yaml"), &web(1).replace("web", &name));
    }
    let last_lines =
        "- app19.yaml:5: Deployment default/app19\n  - 2 more, which -o json and -o html list\n";
    let output = checkout.audit("");
    assert!(output.stdout.contains(last_lines), "{output}");
    let output = checkout.audit("-o markdown");
    assert!(output.stdout.contains(&last_lines.replace("\n  ", "\n")), "{output}");
}

#[test]
fn a_workload_with_no_namespace_beside_a_component_is_no_warning() {
    let dns = web(1).replace("name: web}", "name: dns, namespace: dns}");
    let dns = dns.replace("image: web", "image: external-dns:v0.19.0, args: [--source=ingress]");
    let checkout = Checkout::new(&[("dns.yaml", &dns), ("web.yaml", &web(1))]);
    let report = checkout.audit("--only rbac -o json").json();
    assert_eq!(faults(&report), ["unknown permission-unknown default"]);
}

#[test]
fn the_workloads_of_a_template_and_of_a_bundle_are_judged() {
    let without_namespace = |object| with(object, json!({"metadata": {"namespace": null}}));
    let budget = without_namespace(pdb("web", json!({"minAvailable": 2})));
    let template = |replicas: &str| {
        let objects = [without_namespace(deployment("web", "${{COUNT}}")), budget.clone()];
        let fields =
            json!({"objects": objects, "parameters": [{"name": "COUNT", "value": replicas}]});
        with(object("template.openshift.io/v1", "Template", "shop", Value::Null), fields)
    };
    let bundle = |replicas: u32| {
        let deployments = json!([{"name": "web", "spec": deployment("web", replicas)["spec"]}]);
        let spec = json!({"install": {"spec": {"deployments": deployments}}});
        object("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "shop.v1", spec)
    };
    let beside = pdb("web", json!({"minAvailable": 2}));
    for (objects, expected) in [
        (vec![template("2")], "error budget-never-allows shop"),
        (vec![template("3")], ""),
        (vec![bundle(2), beside.clone()], "error budget-never-allows web"),
        (vec![bundle(3), beside], ""),
    ] {
        let report = offline(&objects, "-o json").json();
        assert_eq!(faults(&report).join(", "), expected);
        assert_eq!(ran(&report), ["drain"]);
    }
}

#[test]
fn the_page_says_what_was_judged_and_has_a_warning_before_any_unknown() {
    let checkout = Checkout::new(&[
        ("broken.yaml", "kind: Pod\nmetadata: ["),
        ("prod/kustomization.yaml", "helmCharts: [{name: web}]\n"),
        ("pdb.yaml", &web_pdb(1)),
        ("cart.yaml", &web(1).replace("web", "cart")),
    ]);
    let page = checkout.audit("-o html").stdout;
    let cards = ["error", "warning", "unknown", "info"]
        .map(|severity| page.find(&format!("class=\"finding {severity}\"")).expect(severity));
    assert!(cards.is_sorted(), "{cards:?}");
    assert!(page.contains("<p>Judged: 2 files.</p>"), "{page}");
}

//! No fix gives a protection up unless `--allow` names it, and `--write` leaves every file valid.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::support::*;

const PASSWORD: &str = "hunter2";
const ETCD: &str = "quay.io/coreos/etcd:v3.5.17";
const CERT_MANAGER: &str = "quay.io/jetstack/cert-manager-controller:v1.16.0";
/// An image whose profile needs only the right to read.
const DNS: &str = "registry.k8s.io/external-dns/external-dns:v0.19.0";
const OPENSHIFT: &str = "--openshift-version 4.20";

fn running(kind: &str, name: &str, replicas: u32, image: &str) -> Value {
    let env = json!([{"name": "PASSWORD", "value": PASSWORD}]);
    let containers =
        json!([{"name": "app", "image": image, "args": ["--source=service"], "env": env}]);
    with_pod(workload(kind, name, replicas), json!({"containers": containers}))
}

fn with_pod(workload: Value, pod: Value) -> Value {
    with(workload, json!({"spec": {"template": {"spec": pod}}}))
}

/// The objects of a file, as a parser other than the plugin's reads them.
fn read(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    let documents: Vec<Value> = if path.extension().is_some_and(|extension| extension == "json") {
        vec![serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))]
    } else {
        serde_saphyr::from_str_multiple(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
    };
    let objects = |document: Value| document["items"].as_array().cloned().unwrap_or(vec![document]);
    documents.into_iter().flat_map(objects).collect()
}

/// What each fix changes, as the object's kind and then the patch on its spec.
fn fixed(objects: &[Value], flags: &str) -> Vec<String> {
    let patches = offline(objects, &format!("-o patch {flags}")).stdout;
    let patches: Vec<Value> = serde_saphyr::from_str_multiple(&patches).unwrap();
    patches.iter().map(|patch| format!("{} {}", text(&patch["kind"]), patch["spec"])).collect()
}

#[test]
fn a_budget_that_cannot_be_relaxed_gets_a_replica_where_that_is_safe() {
    let least = |count: Value| pdb("app", json!({"minAvailable": count}));
    let web = || running("Deployment", "app", 1, "web:1");
    let store = |replicas, image| running("StatefulSet", "app", replicas, image);
    let claim =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    let hpa = |most: u32| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"});
        let spec = json!({"maxReplicas": most, "scaleTargetRef": target});
        object("autoscaling/v2", "HorizontalPodAutoscaler", "app", spec)
    };
    // Each member of one etcd has a workload of its own, and the PDB requires them all.
    let members = |kind: &str, count: u32| {
        let member = |number| {
            let name = json!({"metadata": {"name": format!("member{number}")}});
            with(running(kind, "app", 1, ETCD), name)
        };
        (0..count).map(member).chain([least(json!(count))]).collect::<Vec<Value>>()
    };
    let pair = |image| running("Deployment", "app", 2, image);
    let headless =
        object("v1", "Service", "app", json!({"clusterIP": "None", "selector": {"app": "app"}}));
    let second = r#"Deployment {"replicas":2}"#;
    let third = r#"StatefulSet {"replicas":3}"#;
    let table: [(Vec<Value>, &[&str]); 23] = [
        (vec![running("Deployment", "app", 1, "redis:7"), least(json!(1))], &[]),
        (vec![store(2, "hashicorp/vault-enterprise:1.18"), least(json!(2))], &[third]),
        (members("Deployment", 2), &[]),
        (members("Deployment", 3), &[r#"PodDisruptionBudget {"minAvailable":2}"#]),
        (members("StatefulSet", 3), &[r#"PodDisruptionBudget {"minAvailable":2}"#]),
        (
            vec![running("Deployment", "app", 3, "web:1"), least(json!(1)), hpa(5)],
            &[r#"HorizontalPodAutoscaler {"minReplicas":2}"#],
        ),
        (vec![web(), least(json!(1))], &[second]),
        (
            vec![web(), least(json!("80%"))],
            &[second, r#"PodDisruptionBudget {"minAvailable":"50%"}"#],
        ),
        (vec![web(), least(json!(1)), hpa(5)], &[r#"HorizontalPodAutoscaler {"minReplicas":2}"#]),
        (vec![web(), least(json!(1)), hpa(1)], &[]),
        (vec![with_pod(web(), claim.clone()), least(json!(1))], &[]),
        (
            vec![with(web(), json!({"spec": {"strategy": {"type": "Recreate"}}})), least(json!(1))],
            &[],
        ),
        (vec![store(1, "postgres:17"), least(json!(1))], &[]),
        (vec![store(1, ETCD), least(json!(1))], &[]),
        (vec![store(2, ETCD), least(json!(2))], &[third]),
        (
            vec![store(2, "hashicorp/vault:1.18"), pdb("app", json!({"maxUnavailable": 0}))],
            &[third, r#"PodDisruptionBudget {"maxUnavailable":1}"#],
        ),
        (vec![store(3, ETCD), least(json!(3))], &[r#"PodDisruptionBudget {"minAvailable":2}"#]),
        // Any pair with lasting names, a known image, data or a headless Service may be a quorum.
        (vec![store(2, "cache:1"), least(json!(2))], &[third]),
        (
            vec![store(3, "cache:1"), least(json!(3))],
            &[r#"PodDisruptionBudget {"minAvailable":2}"#],
        ),
        (vec![pair(ETCD), least(json!(2))], &[]),
        (vec![with_pod(pair("web:1"), claim), least(json!(2))], &[]),
        (vec![pair("web:1"), headless, least(json!(2))], &[r#"Deployment {"replicas":3}"#]),
        (vec![pair("web:1"), least(json!(2))], &[r#"PodDisruptionBudget {"minAvailable":1}"#]),
    ];
    for (objects, expected) in table {
        assert_eq!(fixed(&objects, ""), expected, "{}", stream(&objects));
    }
    let objects = [web(), least(json!(1))];
    let switched_off = [r#"PodDisruptionBudget {"minAvailable":0}"#];
    assert_eq!(fixed(&objects, "--allow budget-weakened=shop/app"), switched_off);
    assert_eq!(fixed(&objects, "--allow budget-weakened=shop/other"), [second]);
    let unknown_pair = [store(2, "cache:1"), least(json!(2))];
    let opened = [r#"PodDisruptionBudget {"minAvailable":1}"#];
    assert_eq!(fixed(&unknown_pair, "--allow budget-weakened"), opened);
}

#[test]
fn parting_two_budgets_neither_hangs_a_drain_nor_weakens_a_pod_unasked() {
    let in_tier = |workload: Value| {
        with(workload, json!({"spec": {"template": {"metadata": {"labels": {"tier": "shop"}}}}}))
    };
    let wide = |spec: Value| {
        let mut wide = pdb("wide", spec);
        wide["spec"]["selector"] = json!({"matchLabels": {"tier": "shop"}});
        wide
    };
    // `wide` selects both workloads, and `web` has a PDB of its own too.
    let overlapping = |store_replicas, of_wide: Value, web_replicas, of_web: Value| {
        vec![
            in_tier(running("StatefulSet", "store", store_replicas, ETCD)),
            in_tier(running("Deployment", "web", web_replicas, "web:1")),
            wide(of_wide),
            pdb("web", of_web),
        ]
    };
    let least = |count: u32| json!({"minAvailable": count});
    let one_down = || json!({"maxUnavailable": 1});

    let lowered = fixed(&overlapping(3, least(5), 3, least(2)), "").join(" ");
    assert!(lowered.contains("NotIn") && lowered.contains(r#""minAvailable":2"#), "{lowered}");
    let narrowed = fixed(&overlapping(3, one_down(), 10, least(9)), "").join(" ");
    assert!(narrowed.contains("NotIn") && !narrowed.contains("vailable"), "{narrowed}");

    let third = [in_tier(running("Deployment", "cart", 10, "web:1")), pdb("cart", least(1))];
    for weakened in [
        // `wide` would have to let one of two members go.
        overlapping(2, least(4), 3, least(2)),
        overlapping(3, one_down(), 10, least(1)),
        // The one new selector of `wide` also cedes the pods of `cart`.
        [overlapping(3, one_down(), 3, least(2)), third.to_vec()].concat(),
    ] {
        assert_eq!(fixed(&weakened, ""), [""; 0], "{}", stream(&weakened));
        assert_eq!(fixed(&weakened, "--allow budget-weakened").len(), 1, "{}", stream(&weakened));
    }
}

#[test]
fn a_narrowed_budget_excludes_every_pod_that_the_other_may_select() {
    let among = json!({"key": "app", "operator": "In", "values": ["web", "web-canary"]});
    let selecting = |name: &str, selector: Value| {
        let mut pdb = pdb(name, json!({"maxUnavailable": 1}));
        pdb["spec"]["selector"] = selector;
        pdb
    };
    let objects = [
        deployment("web", 2),
        deployment("cart", 2),
        selecting("web", json!({"matchExpressions": [among]})),
        selecting("all", json!({})),
    ];
    let narrowed = fixed(&objects, "").join(" ");
    assert!(narrowed.contains("NotIn") && narrowed.contains("web-canary"), "{narrowed}");
}

#[test]
fn a_json_file_that_can_take_no_grant_keeps_its_workload_as_it_is() {
    let root = json!({"serviceAccountName": "legacy", "securityContext": {"runAsUser": 0}});
    let template = json!({
        "apiVersion": "template.openshift.io/v1", "kind": "Template", "metadata": {"name": "legacy"},
        "objects": [with_pod(deployment("legacy", 2), root)],
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("legacy.json");
    fs::write(&path, format!("{template:#}")).unwrap();
    let output = audit(Cmd::new(PLUGIN), &format!("-f {} --write {OPENSHIFT}", path.display()));
    assert!(output.stderr.contains("one JSON value"), "{output}");
    assert_eq!(read(&path), [template]);
}

/// One namespace's objects: workloads of a few accounts, and their PDBs.
fn random_tenant(random: &mut fastrand::Rng, namespace: &str) -> Vec<Value> {
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "other"}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"key": PASSWORD}});
    let mut objects = vec![role, secret];
    for number in 0..random.usize(1..4) {
        let name = format!("app{number}");
        let kinds = [
            ("Deployment", "web:1"),
            ("Deployment", "web:1"),
            ("Deployment", CERT_MANAGER),
            ("Deployment", DNS),
            ("StatefulSet", ETCD),
            ("StatefulSet", "db:1"),
        ];
        let (kind, image) = random.choice(kinds).unwrap();
        let account = random.choice([Value::Null, json!("team"), json!(name)]).unwrap();
        let uid = random.choice([Value::Null, Value::Null, json!(0), json!(1000)]).unwrap();
        let pod = json!({"serviceAccountName": account, "securityContext": {"runAsUser": uid}});
        objects.push(with_pod(running(kind, &name, random.u32(1..5), image), pod));
        let share = [json!(random.u32(0..5)), json!(format!("{}%", random.u32(0..=10) * 10))];
        let field = random.choice(["minAvailable", "maxUnavailable"]).unwrap();
        objects.push(pdb(&name, json!({field: random.choice(share)})));
    }
    random.shuffle(&mut objects);
    let place = |object| with(object, json!({"metadata": {"namespace": namespace}}));
    objects.into_iter().map(place).collect()
}

/// Writes the objects in one of four ways: as YAML, as a JSON list, as JSON on one line in YAML, or with each object in a JSON file.
fn write_tenant(random: &mut fastrand::Rng, folder: &Path, name: &str, objects: &[Value]) {
    let write = |file: String, text: String| fs::write(folder.join(file), text).unwrap();
    let documents = |print: fn(&Value) -> String| {
        objects.iter().map(|object| format!("---\n{}\n", print(object))).collect::<String>()
    };
    match random.u8(..4) {
        0 => write(
            format!("{name}.yaml"),
            documents(|object| serde_yaml::to_string(object).unwrap()),
        ),
        1 => write(format!("{name}.yaml"), documents(Value::to_string)),
        2 => write(
            format!("{name}.json"),
            format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
        ),
        _ => {
            for (number, object) in objects.iter().enumerate() {
                write(format!("{name}-{number}.json"), format!("{object:#}\n"));
            }
        }
    }
}

/// The object of this kind that has the namespace and the name of `like`.
fn find<'a>(objects: &'a [Value], kind: &str, like: &Value) -> &'a Value {
    let key = |object: &Value| ["namespace", "name"].map(|key| object["metadata"][key].clone());
    objects.iter().find(|object| object["kind"] == kind && key(object) == key(like)).unwrap()
}

/// How many of its replicas a workload's PDB requires, and how many it has.
fn required(objects: &[Value], workload: &Value) -> (u64, u64) {
    let replicas =
        find(objects, text(&workload["kind"]), workload)["spec"]["replicas"].as_u64().unwrap();
    let spec = &find(objects, "PodDisruptionBudget", workload)["spec"];
    let count = |share: &Value| match text(share).strip_suffix('%') {
        Some(percent) => (percent.parse::<u64>().unwrap() * replicas).div_ceil(100),
        None => share.as_u64().unwrap(),
    };
    match &spec["maxUnavailable"] {
        Value::Null => (count(&spec["minAvailable"]), replicas),
        most => (replicas.saturating_sub(count(most)), replicas),
    }
}

#[test]
fn default_fixes_on_random_manifests_give_no_protection_up() {
    let mut seen = BTreeSet::new();
    for seed in 0..4 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let mut before = Vec::new();
        for tenant in 0..40 {
            let name = format!("tenant{tenant}");
            let objects = random_tenant(random, &name);
            write_tenant(random, folder.path(), &name, &objects);
            before.extend(objects);
        }
        // In an input without any role, the components' permissions would be unknown.
        let role = "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: other}\n";
        fs::write(folder.path().join("role.yaml"), role).unwrap();
        let run = |flags: &str| {
            audit(Cmd::new(PLUGIN).current_dir(folder.path()), &format!("-f . {OPENSHIFT} {flags}"))
        };
        for output in [run("-o json"), run("--write")] {
            assert!(
                !format!("{}{}", output.stdout, output.stderr).contains(PASSWORD),
                "seed {seed}"
            );
            assert!(
                output.code < 2 && !output.stderr.contains("not written"),
                "seed {seed}: {}",
                output.stderr
            );
        }
        let files = fs::read_dir(folder.path()).unwrap();
        let after: Vec<Value> = files.flat_map(|file| read(&file.unwrap().path())).collect();

        let is_workload = |object: &&Value| object["spec"]["template"].is_object();
        for workload in before.iter().filter(is_workload) {
            let context = format!("seed {seed}: {}", workload["metadata"]);
            let (was_required, had) = required(&before, workload);
            let (is_required, has) = required(&after, workload);
            assert!(was_required == 0 || is_required > 0, "{context}");
            // Any StatefulSet may be a quorum, whatever its image.
            if workload["kind"] == "StatefulSet" && was_required > had / 2 {
                assert!(is_required > has / 2, "{context}");
            }
            if has > had {
                seen.insert(if had == 1 { "second replica" } else { "third member" });
            }
            if is_required < was_required {
                seen.insert("relaxed budget");
            }
        }
        for binding in after.iter().filter(|object| object["subjects"].is_array()) {
            let account = &binding["subjects"][0];
            let users = after.iter().filter(is_workload).filter(|workload| {
                let name = workload["spec"]["template"]["spec"]["serviceAccountName"].as_str();
                workload["metadata"]["namespace"] == account["namespace"]
                    && account["name"] == name.unwrap_or("default")
            });
            let is_scc = text(&binding["roleRef"]["name"]).starts_with("system:openshift:scc:");
            for user in users {
                let pod = &user["spec"]["template"]["spec"];
                let needs_it = if is_scc {
                    pod["securityContext"]["runAsUser"] == 0
                } else {
                    pod["containers"][0]["image"] == DNS
                };
                assert!(needs_it, "seed {seed}: {user} gains {binding}");
            }
            seen.insert(if is_scc { "SCC grant" } else { "RBAC grant" });
        }
        if after.iter().any(|object| object["kind"] == "ServiceAccount") {
            seen.insert("own account");
        }
    }
    assert_eq!(seen.len(), 6, "{seen:?}");
}

//! The offline evaluator beside the real API server, on random roles and bindings.

use std::collections::BTreeSet;

use fastrand::Rng;
use kubectl_safeops::authz::{Evaluator, Permission, PolicyRule, RoleId, Subject, Target};
use safeops_lab::{Lab, Value, json, name_of, wait_until};

use crate::support::*;

const DEFAULTS: &str = "kubernetes.io/bootstrapping=rbac-defaults";
const VERBS: [&str; 4] = ["get", "list", "create", "use"];
const GROUPS: [&str; 2] = ["", "apps"];
const RESOURCES: [&str; 5] = ["pods", "pods/log", "nodes", "deployments", "deployments/scale"];
const PATHS: [&str; 4] = ["/probe", "/probe/a", "/probes", "/version"];

fn pick<'home>(rng: &mut Rng, words: &[&'home str]) -> &'home str {
    words[rng.usize(..words.len())]
}

/// Mostly `usual` words, and sometimes a wildcard or one that only looks right.
fn pick_several(rng: &mut Rng, usual: &[&str], odd: &[&str]) -> Value {
    let word =
        |rng: &mut Rng| if rng.u8(..3) == 0 { pick(rng, odd) } else { pick(rng, usual) }.to_owned();
    (0..rng.usize(1..4)).map(|_| word(rng)).collect()
}

fn rules(rng: &mut Rng, with_paths: bool) -> Vec<Value> {
    let rule = |rng: &mut Rng| {
        let verbs = pick_several(rng, &VERBS, &["*", "GET"]);
        if with_paths && rng.u8(..4) == 0 {
            return json!({"verbs": verbs, "nonResourceURLs": pick_several(rng, &PATHS, &["/probe/*", "/pro*"])});
        }
        json!({
            "verbs": verbs,
            "apiGroups": pick_several(rng, &GROUPS, &["*", "core"]),
            "resources": pick_several(rng, &RESOURCES, &["*", "*/scale", "pods/*", "Pods"]),
            "resourceNames": (rng.u8(..4) == 0).then(|| pick_several(rng, &["a", "b"], &["*"])),
        })
    };
    (0..rng.usize(1..4)).map(|_| rule(rng)).collect()
}

fn objects(rng: &mut Rng, [home, away]: [&str; 2], defaults: &[String]) -> Vec<Value> {
    let name = |index: usize| format!("{home}-{index}");
    let mut objects = Vec::new();
    for index in 0..5 {
        let mut cluster_role = role("", &name(index), &rules(rng, true));
        if index == 4 {
            cluster_role["aggregationRule"] =
                json!({"clusterRoleSelectors": [{"matchLabels": {"part-of": home}}]});
        } else if index == 0 || rng.bool() {
            cluster_role["metadata"]["labels"] = json!({"part-of": home});
        }
        objects.extend([
            cluster_role,
            role(pick(rng, &[home, away]), &name(index), &rules(rng, false)),
        ]);
    }
    for index in 0..20 {
        let namespace = pick(rng, &["", home, home, away]);
        let target = if rng.u8(..3) == 0 {
            defaults[rng.usize(..defaults.len())].clone()
        } else {
            name(rng.usize(..6))
        };
        let target = role(if rng.bool() { namespace } else { "" }, &target, &[]);
        let mut binding = binding(namespace, &target, &format!("{}:app", pick(rng, &[home, away])));
        binding["metadata"]["name"] = json!(name(index));
        match rng.u8(..6) {
            0 => binding["subjects"][0] = json!({"kind": "User", "name": home}),
            1 => binding["subjects"][0] = json!({"kind": "Group", "name": home}),
            2 => {
                binding["subjects"][0] =
                    json!({"kind": "Group", "name": format!("system:serviceaccounts:{away}")})
            }
            3 if !namespace.is_empty() => binding["subjects"][0]["namespace"] = Value::Null,
            _ => {}
        }
        objects.push(binding);
    }
    objects
}

fn server_allows(subject: &Subject, permission: &Permission) -> bool {
    let mut spec = json!({"user": subject.user, "groups": subject.groups});
    match &permission.target {
        Target::Path(path) => {
            spec["nonResourceAttributes"] = json!({"verb": permission.verb, "path": path})
        }
        Target::Resource(target) => {
            let (resource, subresource) =
                target.resource.split_once('/').unwrap_or((&target.resource, ""));
            spec["resourceAttributes"] = json!({"verb": permission.verb, "group": target.group, "resource": resource,
                "subresource": subresource, "namespace": target.namespace, "name": target.name});
        }
    }
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    Lab::shared().create(review)["status"]["allowed"] == true
}

#[test]
fn the_evaluator_agrees_with_the_server_on_every_verdict() {
    let lab = Lab::shared();
    let mut allowed = 0;
    // Another release's default roles differ in details.
    let is_same_release = lab.minor_version() == 34;
    let mut defaults = vec!["view".to_owned(), "edit".into()];
    let system =
        lab.list("ClusterRole", "", DEFAULTS).into_iter().map(|role| name_of(&role).to_string());
    defaults.extend(system.filter(|name| is_same_release && name.starts_with("system:")));
    for seed in 0..8 {
        let rng = &mut Rng::with_seed(seed);
        let scopes = [lab.scope("random"), lab.scope("random")];
        let [home, away] = scopes.each_ref().map(|scope| scope.namespace());
        let objects = objects(rng, [home, away], &defaults);
        for object in &objects {
            lab.create(object.clone());
        }
        wait_until("the roles are aggregated", || {
            let members = lab.list("ClusterRole", "", &format!("part-of={home}"));
            let all = lab.get("ClusterRole", "", &format!("{home}-4"))["rules"]
                .as_array()
                .cloned()
                .unwrap_or_default();
            members
                .iter()
                .flat_map(|role| role["rules"].as_array().unwrap())
                .all(|rule| all.contains(rule))
        });
        // The authorizer sees each kind in order, so it now knows of all that came before.
        for namespace in ["", home] {
            lab.user().grant(namespace, json!([rule("get", "", "pods")]));
        }

        let mut evaluator = Evaluator::offline();
        evaluator.extend(&objects);
        let subjects = [
            Subject::service_account(home, "app"),
            Subject::service_account(away, "app"),
            Subject::user(home),
            Subject::service_account(
                "kube-system",
                if is_same_release {
                    pick(rng, &["node-controller", "deployment-controller"])
                } else {
                    home
                },
            ),
            Subject::user(away).with_groups([home.to_owned()]),
        ];
        for subject in &subjects[..2] {
            let line = format!("in --subject {} --subject-group {home} -f in", subject.user);
            let files = [("in", &*manifest(&objects.iter().collect::<Vec<_>>()))];
            assert_eq!(offline(&line, &files).code, 0, "seed {seed}: a manifest meets itself");
        }
        for subject in subjects.iter().cycle().take(250) {
            let verb = pick(rng, &VERBS);
            let permission = match rng.u8(..6) {
                0 => Permission::on_path(verb, pick(rng, &PATHS)),
                _ => Permission::new(verb, pick(rng, &GROUPS), pick(rng, &RESOURCES))
                    .with_namespace(rng.choice([None, Some(home), Some(home), Some(away)]).unwrap())
                    .with_name(rng.choice([None, Some("a"), Some("c")]).unwrap()),
            };
            let truth = server_allows(subject, &permission);
            let verdict = evaluator.verdict(subject, &permission).known();
            assert_eq!(verdict, Some(truth), "seed {seed}: {subject} {permission}");
            allowed += usize::from(truth);
        }
    }
    assert!((200..1800).contains(&allowed), "{allowed} of 2000 allowed is too one-sided");
}

#[test]
fn the_default_roles_and_bindings_are_the_server_s() {
    let lab = Lab::shared();
    let evaluator = Evaluator::offline();
    if lab.minor_version() != 34 {
        return;
    }
    let spelled = |rules: &[PolicyRule]| {
        rules.iter().flat_map(PolicyRule::permissions).collect::<BTreeSet<_>>()
    };
    let list = |kinds: [&str; 2]| kinds.map(|kind| lab.list(kind, "", DEFAULTS)).concat();
    let roles = list(["ClusterRole", "Role"]);
    assert!(roles.len() > 70, "{}", roles.len());
    for role in roles.iter().filter(|role| role["aggregationRule"].is_null()) {
        let id = RoleId {
            namespace: role["metadata"]["namespace"].as_str().map(Into::into),
            name: name_of(role).into(),
        };
        let rules: Vec<PolicyRule> = serde_json::from_value(role["rules"].clone()).unwrap();
        assert_eq!(evaluator.rules(&id).map(spelled), Some(spelled(&rules)), "{id}");
    }
    for binding in list(["ClusterRoleBinding", "RoleBinding"]) {
        for bound in binding["subjects"].as_array().into_iter().flatten() {
            let name = bound["name"].as_str().unwrap();
            let subject = match bound["namespace"].as_str() {
                Some(namespace) => Subject::service_account(namespace, name),
                None => Subject::user(name).with_groups([name.to_owned()]),
            };
            let mut held =
                evaluator.bindings_in(&subject, binding["metadata"]["namespace"].as_str());
            assert!(
                held.any(|candidate| binding["roleRef"]["name"] == *candidate.role.name),
                "{binding}"
            );
        }
    }
}

//! Seeded pods, mostly harmless, so that each field gets to decide a verdict.

use fastrand::Rng;

use crate::support::*;

/// Sets each field with a chance of one in `rarity`, to one of its values.
fn scatter(rng: &mut Rng, target: &mut Value, rarity: u8, fields: Value) {
    for (key, values) in fields.as_object().unwrap() {
        if rng.u8(..rarity) == 0 {
            target[key] = rng.choice(elements(values)).unwrap().clone();
        }
    }
}

/// A security context: `hardened`, with random shared fields and some of `specific_fields` set.
fn context(rng: &mut Rng, hardened: Value, specific_fields: Value) -> Value {
    let mut context = hardened;
    scatter(rng, &mut context, 5, json!({"runAsUser": [0, 1000, 65532, 1000680005]}));
    scatter(
        rng,
        &mut context,
        12,
        json!({
            "runAsNonRoot": [true, false, null],
            "seccompProfile": [{"type": "RuntimeDefault"}, {"type": "Unconfined"}, {"type": "Localhost", "localhostProfile": "a.json"}, null],
            "seLinuxOptions": [{"level": "s0:c1,c2"}, {"type": "spc_t"}, {"type": "container_t"}, {"user": "system_u"}],
        }),
    );
    scatter(
        rng,
        &mut context,
        30,
        json!({"appArmorProfile": [{"type": "Unconfined"}, {"type": "RuntimeDefault"}]}),
    );
    scatter(rng, &mut context, 12, specific_fields);
    context
}

fn container(rng: &mut Rng, name: &str, hardened: bool) -> Value {
    let start = json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    let mut context = context(
        rng,
        if hardened { start } else { json!({}) },
        json!({
            "allowPrivilegeEscalation": [true, false, null],
            "capabilities": [
                {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]}, {"add": ["CHOWN"]},
                {"drop": ["ALL"], "add": ["NET_ADMIN"]}, {"drop": ["NET_RAW"]},
            ],
        }),
    );
    if rng.u8(..30) == 0 {
        context["privileged"] = json!(true);
        context["allowPrivilegeEscalation"] = json!(true);
    }
    let mut container = json!({"name": name, "image": "app:1", "securityContext": context});
    if name == "app" {
        scatter(
            rng,
            &mut container,
            12,
            json!({
                "ports": [[{"containerPort": 80}], [{"containerPort": 80, "hostPort": 80}]],
                "livenessProbe": [{"tcpSocket": {"port": 80}}, {"httpGet": {"port": 80, "host": "example.com"}}],
            }),
        );
    }
    container
}

pub(crate) fn pod_spec(seed: u64) -> Value {
    let rng = &mut Rng::with_seed(seed);
    let hardened = rng.u8(..3) > 0;
    let start = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let context = context(
        rng,
        if hardened { start } else { json!({}) },
        json!({
            "fsGroup": [0, 2000, 1000680000],
            "supplementalGroups": [[5], [1000680001, 44]],
            "sysctls": [
                [{"name": "net.ipv4.tcp_syncookies", "value": "1"}], [{"name": "net.core.somaxconn", "value": "1"}],
                [{"name": "net.ipv4.tcp_keepalive_time", "value": "1"}], [{"name": "net.ipv4.tcp_rmem", "value": "1"}],
            ],
        }),
    );
    let mut spec =
        json!({"securityContext": context, "containers": [container(rng, "app", hardened)]});
    if rng.u8(..4) == 0 {
        spec["initContainers"] = json!([container(rng, "init", hardened)]);
    }
    scatter(
        rng,
        &mut spec,
        20,
        json!({"hostNetwork": [true], "hostPID": [true], "hostIPC": [true]}),
    );
    scatter(
        rng,
        &mut spec,
        4,
        json!({"volumes": [
            [{"name": "v", "emptyDir": {}}], [{"name": "v"}], [{"name": "v", "hostPath": {"path": "/var/log"}}],
            [{"name": "v", "nfs": {"server": "nas", "path": "/"}}], [{"name": "v", "csi": {"driver": "a.example.com"}}],
        ]}),
    );
    kubectl_safeops::k8s::drop_nulls(&mut spec);
    spec
}

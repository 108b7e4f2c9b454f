//! Which webhooks an eviction and a replacement need.

use crate::support::*;

/// Changes the one webhook of a validating configuration.
fn with_webhook(dump: Dump, name: &str, patch: Value) -> Dump {
    let mut configuration = dump.get(&format!("ValidatingWebhookConfiguration/{name}"));
    json_patch::merge(&mut configuration["webhooks"][0], &patch);
    dump.add(configuration)
}

/// A drain that evicts a webhook's only backend, which by default is surged.
fn evicting(dump: Dump) -> Verdict {
    dump.drain("node-a --surge=false")
}

fn rule(operation: &str, resource: &str) -> Value {
    json!({"rules": [{"apiGroups": [""], "operations": [operation], "resources": [resource]}]})
}

#[test]
fn a_webhook_that_is_down_refuses_what_its_rules_match() {
    let down = || dump("eviction-webhook-is-down");
    let refuses = ["error webhook-down evict-gate"];
    let changed = |patch| with_webhook(down(), "evict-gate", patch);
    down().finds(&refuses).says("refuses the evictions of Deployment shop/cart");
    down().remove("Service/evict-gate").finds(&refuses).says("does not exist");
    down().and("eviction-webhook-is-down-but-open").finds(&[]);
    down().patch("Pod/evict-gate-zddb-a", ready()).finds(&[]);
    down().patch("Service/evict-gate", json!({"spec": {"selector": null}})).finds(&[]);
    down()
        .patch("Pod/evict-gate-zddb-a", waiting("ContainerCreating"))
        .finds(&["warning webhook-down evict-gate"]);
    down().drain("node-a --disable-eviction").finds(&[]);
    changed(rule("DELETE", "pods")).finds(&[]);
    changed(rule("DELETE", "pods")).drain("node-a --disable-eviction").finds(&refuses);
    changed(rule("*", "*/eviction")).finds(&refuses);
    changed(rule("CREATE", "pods/exec")).finds(&[]);
    changed(json!({"objectSelector": {"matchLabels": {"app": "cart"}}})).finds(&[]);

    dump("pod-webhook-is-down").finds(&["error webhook-down image-check"]).says("replacements");
    let opt_in = json!({"objectSelector": {"matchLabels": {"check": "yes"}}});
    with_webhook(dump("pod-webhook-is-down"), "image-check", opt_in).finds(&[]);
}

#[test]
fn a_webhook_that_checks_its_own_replacement_never_comes_back() {
    let error = ["error webhook-backend guard"];
    let warning = ["warning webhook-backend guard"];
    let own = || dump("webhook-condition-spares-others");
    evicting(dump("webhook-rule-with-subresources")).finds(&error);
    evicting(own()).finds(&error);
    evicting(own().and("webhook-condition-spares-itself")).finds(&warning);
    let by_user = json!({"matchConditions": [{"expression": "request.userInfo.username != 'x'"}]});
    evicting(with_webhook(own(), "guard", by_user))
        .finds(&["unknown webhook-backend guard"])
        .says("matchConditions");
    own().finds(&[]);
}

#[test]
fn webhooks_that_need_each_other_are_one_finding() {
    let both = || dump("webhooks-need-each-other");
    evicting(both()).finds(&["error webhook-backend injector"]).says("guard.example.com");
    let apart = both().patch("Pod/guard-whxv-a", json!({"spec": {"nodeName": "node-b"}}));
    evicting(apart).finds(&["warning webhook-backend injector"]);
    assert_eq!(evicting(both().and("webhooks-need-one-way")).0["ok"], true);
}

#[test]
fn allowing_a_webhook_that_is_down_hides_no_lack_of_room() {
    let full = dump("pod-webhook-is-down").patch("Node/node-b", cordoned());
    full.finds(&["error webhook-down image-check"]);
    full.drain("node-a --allow=webhook-down")
        .finds(&["error no-room cart", "warning webhook-down image-check"]);
}

#[test]
fn a_refusal_that_is_certain_outranks_one_that_is_possible() {
    let down = dump("pod-webhook-is-down");
    let mut configuration = down.get("ValidatingWebhookConfiguration/image-check");
    let on_creation = configuration["webhooks"][0].clone();
    let mut on_eviction = on_creation.clone();
    json_patch::merge(&mut on_eviction, &rule("CREATE", "pods/eviction"));
    on_eviction["matchConditions"] = json!([{"expression": "request.name.startsWith('db')"}]);
    configuration["webhooks"] = json!([on_creation, on_eviction]);
    down.add(configuration).finds(&["error webhook-down image-check"]).says("replacements");
}

#[test]
fn a_webhook_on_a_bare_pod_never_comes_back() {
    let spared = dump("webhook-condition-spares-others").and("webhook-condition-spares-itself");
    let bare = spared.patch("Pod/guard-whxv-a", json!({"metadata": {"ownerReferences": null}}));
    bare.drain("node-a --force").says("nothing replaces its pods");
}

//! What `--allow` and the annotation accept, and what they leave.

use crate::support::*;

fn accepting(id: &str) -> Value {
    json!({"metadata": {"annotations": {"kubectl-safeops/allow": id}}})
}

#[test]
fn an_annotation_hides_no_finding_that_its_own_stood_for() {
    let full = dump("pod-webhook-is-down").patch("Node/node-b", cordoned());
    let verdict = full
        .patch("ValidatingWebhookConfiguration/image-check", accepting("webhook-down"))
        .finds(&["error no-room cart", "warning webhook-down image-check"]);
    assert_eq!(verdict.0["ok"], false);

    let stranded = dump("budget-spent-for-now")
        .patch("Pod/cart-cdvh-c", ready())
        .patch("Pod/cart-cdvh-c", on_node("node-a"))
        .patch("Node/node-b", cordoned());
    stranded.finds(&["error no-room cart"]).says("--allow no-room=shop/cart");
    stranded
        .patch("Deployment/cart", accepting("no-room"))
        .finds(&["error budget-runs-out cart", "warning no-room cart"]);
}

#[test]
fn local_data_is_allowed_workload_by_workload() {
    let cache = json!({
        "volumes": [{"name": "cache", "hostPath": {"path": "/srv/cache"}}],
        "containers": [{"name": "main", "image": "app:1", "volumeMounts": [{"name": "cache"}]}],
    });
    let both = dump("replacement-preempts-a-service")
        .pod_spec("", cache)
        .patch("Pod/billing-gmnd-a", on_node("node-a"));
    let line = "node-a --strict --allow=drain-unchecked,single-replica";
    both.drain(line).finds(&["warning local-data"]);
    let one = format!("{line},local-data=shop/cart");
    let verdict =
        both.drain(&one).finds(&["warning local-data cart", "warning local-data billing"]);
    assert_eq!(verdict.0["ok"], false);
    assert_eq!(both.drain(&format!("{one},local-data=shop/billing")).0["ok"], true);
}

#[test]
fn nothing_allows_out_of_service_on_a_node_that_is_running() {
    let running =
        dump("statefulset-pair-has-no-quorum").patch("Node/node-a", accepting("out-of-service"));
    let verdict = running.drain("node-a --out-of-service --allow=out-of-service");
    assert_eq!(verdict.finds(&["error out-of-service node-a"]).0["ok"], false);
}

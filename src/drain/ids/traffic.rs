//! The findings on requests that are lost although pods settle.

crate::report::findings! {
    SETTLE_FORBIDDEN = "settle-forbidden" {
        meaning: "You lack a right that the drain needs to start a replacement first, or to take a pod out of its Services before its eviction. So pods are evicted as kubectl evicts them, and requests are lost.",
        fix: "Have an administrator apply the role and binding, or give the pods a preStop sleep.",
    }
    LAST_ENDPOINT = "last-endpoint" {
        meaning: "A pod is the last ready endpoint of a Service when it is evicted, so requests fail until another pod is ready.",
        fix: "Run a second replica that the Service selects.",
    }
    NOT_READY_ADDRESSES = "not-ready-addresses" {
        meaning: "A Service has publishNotReadyAddresses, so it sends requests to a pod that is starting or stopping.",
        fix: "Keep that Service for peer discovery, and send clients through one without the field.",
    }
    NO_READINESS_PROBE = "no-readiness-probe" {
        meaning: "A replacement has no readiness or startup probe, so its Services send it requests as soon as its containers start.",
        fix: "Give the container that serves a readinessProbe.",
    }
    NO_PRE_STOP_HOOK = "no-prestop-hook" {
        meaning: "A pod has no preStop hook, and its load balancer drops it only after its eviction: the balancer sends straight to pods, or the pod is its node's last of a Service with externalTrafficPolicy: Local.",
        fix: "Give the container a preStop sleep that outlasts the load balancer's health checks, within the pod's grace period.",
    }
    LOCAL_CLIENTS = "local-clients" {
        meaning: "A Service has internalTrafficPolicy: Local, and its last pod on the node leaves. Clients that stay on the node can no longer reach it.",
        fix: "Run the server as a DaemonSet, or use the policy Cluster.",
    }
    NO_TIME_TO_SETTLE = "no-time-to-settle" {
        meaning: "Taking each pod out of its Services first would use more than half of --timeout, so some are evicted while they get requests.",
        fix: "Raise --timeout, or pass --settle. With that flag, every pod gets the time, however much of --timeout that takes.",
    }
}

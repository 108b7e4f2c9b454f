"""Workloads on the nodes of ./real-cluster."""
import json
import os
import ssl
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Object = dict[str, Any]

NODE, OTHER_NODES = "n1", ("n2", "n3")
CORE, APPS, POLICY = (f"/{api}/namespaces/default" for api in ("api/v1", "apis/apps/v1", "apis/policy/v1"))
# It listens after two seconds, and exits at once on SIGTERM.
SERVER = "trap 'exit 0' TERM; echo ok >/index.html; busybox sleep 2; busybox httpd -f -p 8080 -h / & wait"


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    on_node: int = 1
    elsewhere: int = 0
    kind: str = "Deployment"
    pre_stop_seconds: int = 0
    max_unavailable: int | None = None
    labels: dict[str, str] = field(default_factory=dict)
    selectors: tuple[dict[str, str], ...] = ()  # one for each Service; by default one Service, by app=NAME

    @property
    def replicas(self) -> int:
        return self.on_node + self.elsewhere

    @property
    def collection(self) -> str:
        return f"{APPS}/{self.kind.lower()}s"

    def manifest(self) -> Object:
        container: Object = {
            "name": "server", "image": "localhost/box:1", "command": ["/bin/busybox", "sh", "-c", SERVER],
            "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 10}}
        if self.pre_stop_seconds:
            container["lifecycle"] = {"preStop": {"sleep": {"seconds": self.pre_stop_seconds}}}
        template = {"metadata": {"labels": {"app": self.name, **self.labels}}, "spec": {"containers": [container]}}
        spec: Object = {"selector": {"matchLabels": {"app": self.name}}, "template": template}
        if self.kind != "DaemonSet":
            spec["replicas"] = self.on_node
        return {"metadata": {"name": self.name}, "spec": spec}


def wait_until(what: str, holds: Callable[[], bool], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s until {what}")
        time.sleep(0.25)


def is_ready(pod: Object) -> bool:
    conditions = pod["status"].get("conditions", [])
    return "deletionTimestamp" not in pod["metadata"] and any(
        condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)


class Cluster:
    def __init__(self) -> None:
        folder = Path(os.environ["REAL_CLUSTER"])
        self.token = (folder / "token").read_text().strip()
        tls = ssl.create_default_context(cafile=folder / "certs/apiserver.crt")
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))

    def call(self, method: str, path: str, body: Object | None = None) -> Any:
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        request = urllib.request.Request(
            f"https://127.0.0.1:6443{path}", json.dumps(body).encode() if body else None,
            {"Authorization": f"Bearer {self.token}", "Content-Type": media}, method=method)
        with self.opener.open(request, timeout=60) as reply:
            return json.load(reply)

    def pods(self) -> list[Object]:
        return list(self.call("GET", f"{CORE}/pods")["items"])

    def pods_on_node(self) -> list[Object]:
        return [pod for pod in self.pods() if pod["spec"].get("nodeName") == NODE]

    def is_whole(self, workloads: list[Workload]) -> bool:
        """Each workload has just its replicas, all ready and held by their controller."""
        pods = self.pods()
        apps = sorted(pod["metadata"]["labels"]["app"] for pod in pods)
        return apps == sorted(workload.name for workload in workloads for _ in range(workload.replicas)) and all(
            is_ready(pod) and any(owner.get("controller") for owner in pod["metadata"].get("ownerReferences", [])) for pod in pods)

    def cordoned(self) -> set[str]:
        nodes = self.call("GET", "/api/v1/nodes")["items"]
        return {node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")}

    def cordon_only(self, *nodes: str) -> None:
        for node in (NODE, *OTHER_NODES):
            self.call("PATCH", f"/api/v1/nodes/{node}", {"spec": {"unschedulable": node in nodes}})

    def deploy(self, workloads: list[Workload]) -> list[tuple[str, str]]:
        """Returns the workload's name and the ClusterIP for each Service."""
        services = []
        self.cordon_only(*OTHER_NODES)
        for workload in workloads:
            self.call("POST", workload.collection, workload.manifest())
            for number, selector in enumerate(workload.selectors or [{"app": workload.name}]):
                spec: Object = {"selector": selector, "ports": [{"port": 80, "targetPort": 8080}]}
                service = self.call("POST", f"{CORE}/services", {"metadata": {"name": f"{workload.name}-{number}"}, "spec": spec})
                services.append((workload.name, service["spec"]["clusterIP"]))
            if workload.max_unavailable is not None:
                spec = {"selector": {"matchLabels": {"app": workload.name}}, "maxUnavailable": workload.max_unavailable}
                self.call("POST", f"{POLICY}/poddisruptionbudgets", {"metadata": {"name": workload.name}, "spec": spec})
        wait_until("the pods are placed", lambda: len(self.pods_on_node()) == sum(workload.on_node for workload in workloads))
        self.cordon_only(NODE)
        for workload in workloads:
            if workload.kind != "DaemonSet":
                self.call("PATCH", f"{workload.collection}/{workload.name}", {"spec": {"replicas": workload.replicas}})
        wait_until("the pods are ready", lambda: self.is_whole(workloads))
        self.cordon_only()
        return services

    def clear(self) -> None:
        for collection in (f"{APPS}/deployments", f"{APPS}/statefulsets", f"{APPS}/daemonsets", f"{POLICY}/poddisruptionbudgets",
                           f"{CORE}/services?fieldSelector=metadata.name!=kubernetes"):
            self.call("DELETE", collection)
        wait_until("the pods are gone", lambda: not self.pods())

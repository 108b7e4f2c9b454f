apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: safeops
spec:
  version: "@VERSION@"
  homepage: "@REPOSITORY@"
  shortDescription: Drain, roll and upgrade nodes without an outage
  description: |
    Finds an outage before it happens, and prints the YAML that prevents it.

    It drains a node only if the drain will finish and every workload will
    come back. It starts a single replica's replacement first, and takes each
    pod out of its Services before the eviction, so that requests are not lost.
    It rolls a node pool through a reboot or an upgrade, and keeps workloads up
    while a cloud's upgrade or an autoscaler drains their nodes.

    It audits a cluster, a fleet, or a repository's manifests, kustomizations
    and charts for blocking PodDisruptionBudgets, missing RBAC permissions,
    Cluster API autoscalers that reach too far, and pods that OpenShift would
    refuse.

    Nothing is installed in the cluster.
  caveats: |
    For tab completion after `kubectl safeops`, run this once:
      kubectl safeops completion --install
  platforms:
    - uri: "@DOWNLOADS@/kubectl-safeops-@VERSION@-linux-amd64.tar.gz"
      sha256: "@SHA256 linux-amd64@"
      selector: {matchLabels: {os: linux, arch: amd64}}
      bin: kubectl-safeops
    - uri: "@DOWNLOADS@/kubectl-safeops-@VERSION@-linux-arm64.tar.gz"
      sha256: "@SHA256 linux-arm64@"
      selector: {matchLabels: {os: linux, arch: arm64}}
      bin: kubectl-safeops
    - uri: "@DOWNLOADS@/kubectl-safeops-@VERSION@-darwin-amd64.tar.gz"
      sha256: "@SHA256 darwin-amd64@"
      selector: {matchLabels: {os: darwin, arch: amd64}}
      bin: kubectl-safeops
    - uri: "@DOWNLOADS@/kubectl-safeops-@VERSION@-darwin-arm64.tar.gz"
      sha256: "@SHA256 darwin-arm64@"
      selector: {matchLabels: {os: darwin, arch: arm64}}
      bin: kubectl-safeops
    - uri: "@DOWNLOADS@/kubectl-safeops-@VERSION@-windows-amd64.tar.gz"
      sha256: "@SHA256 windows-amd64@"
      selector: {matchLabels: {os: windows, arch: amd64}}
      bin: kubectl-safeops.exe

apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: safeops
spec:
  version: "@VERSION@"
  homepage: "@REPOSITORY@"
  shortDescription: Drain nodes and check access without an outage
  description: |
    Finds an outage before it happens, and prints the YAML that prevents it.

      drain          Drain nodes, keeping every workload available
      can-i-profile  Check that a component has every permission it needs
      capi-scope     Check which Cluster API objects an autoscaler will scale
      scc-fit        Check which OpenShift SCC admits a workload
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

# A post-renderer for Helm 4 that corrects a chart for OpenShift. See docs/scc-fit.md.
apiVersion: v1
type: postrenderer/v1
name: scc-fit
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: kubectl-safeops
      args: [scc-fit, -f, "-", --rewrite]

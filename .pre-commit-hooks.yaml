# A PodDisruptionBudget and its workload may be in different files, so each hook reads every
# manifest that `args` names, and not only the files of the commit.
- id: safeops-audit
  name: kubectl safeops audit
  description: Finds an outage in Kubernetes manifests. pre-commit builds the plugin.
  language: rust
  entry: kubectl-safeops audit
  args: [--filename=., --recursive]
  files: \.(ya?ml|json|tpl)$
  pass_filenames: false
- id: safeops-audit-installed
  name: kubectl safeops audit
  description: Finds an outage in Kubernetes manifests, with the plugin that is on PATH.
  language: system
  entry: kubectl-safeops audit
  args: [--filename=., --recursive]
  files: \.(ya?ml|json|tpl)$
  pass_filenames: false

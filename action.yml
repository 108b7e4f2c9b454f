name: kubectl safeops audit
description: Finds an outage in the Kubernetes manifests, kustomizations and charts of a repository.
branding:
  icon: shield
  color: green

inputs:
  path:
    description: The folder to audit, with all folders below it.
    default: .
  args:
    description: More arguments for the audit, separated by spaces, such as --strict.
    default: ""
  sarif:
    description: The file to write a SARIF report to. Without it, none is written.
    default: ""
  sha256:
    description: The checksum that the archive must have. Without it, the release's own is used.
    default: ""

runs:
  using: composite
  steps:
    - name: Fetch the plugin
      shell: bash
      env:
        SAFEOPS_REPOSITORY: ${{ github.server_url }}/${{ github.action_repository }}
        SAFEOPS_SHA256: ${{ inputs.sha256 }}
      run: '"$GITHUB_ACTION_PATH/krew/download" "$RUNNER_TEMP/kubectl-safeops"'
    - name: Audit
      shell: bash
      env:
        AUDIT_PATH: ${{ inputs.path }}
        AUDIT_ARGS: ${{ inputs.args }}
        AUDIT_SARIF: ${{ inputs.sarif }}
      run: |
        read -r -d '' -a args <<<"$AUDIT_ARGS" || true
        audit=("$RUNNER_TEMP/kubectl-safeops/kubectl-safeops" audit -R --filename "$AUDIT_PATH" "${args[@]}")
        if [[ -n $AUDIT_SARIF ]]; then
          "${audit[@]}" -o sarif >"$AUDIT_SARIF" || test $? = 1
        fi
        "${audit[@]}" -o markdown | tee -a "$GITHUB_STEP_SUMMARY"

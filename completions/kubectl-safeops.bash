# shellcheck shell=bash
# Completes `kubectl-safeops` in bash. In ~/.bashrc: eval "$(kubectl-safeops completion bash)"

_kubectl_safeops() {
  local line=${COMP_LINE:0:COMP_POINT} words word reply
  # COMP_WORDS is also split at `=` and `:`. Without -r, a backslash keeps a space in its word.
  # shellcheck disable=SC2162
  read -a words <<<"$line"
  [[ -z $2 && $line == *[[:space:]] ]] && words+=("")
  words=("${words[@]/#\~\//$HOME/}")

  # Bash replaces only $2, the end of the value that is being typed.
  word=${words[${#words[@]} - 1]}
  [[ $word == -*=* ]] && word=${word#*=}
  # shellcheck disable=SC2162
  read reply <<<"${2/#\~\//$HOME/}"
  local kept=${word%"$reply"}

  COMPREPLY=()
  while IFS=$'\t' read -r reply _; do
    case $reply in
      :6) compopt -o nospace 2>/dev/null ;;
      :4) ;;
      *)
        printf -v reply %q "${reply#"$kept"}"
        COMPREPLY+=("${reply//\\,/,}")
        ;;
    esac
  done < <(kubectl-safeops __complete "${words[@]:1}" </dev/null 2>/dev/null)
}

complete -F _kubectl_safeops kubectl-safeops

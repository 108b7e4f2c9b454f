# Completes `kubectl-safeops` in fish. In config.fish: kubectl-safeops completion fish | source

function __kubectl_safeops
    set -l typed (commandline --current-process --tokenize --cut-at-cursor)
    set -l word (commandline --current-token --cut-at-cursor | string unescape)
    set -l replies (kubectl-safeops __complete $typed[2..] "$word" </dev/null 2>/dev/null)
    # After `--flag=`, the replies are bare values. The last line is for kubectl.
    set -l flag (string match --regex -- '^-[^=]*=' "$word")
    printf '%s\n' "$flag"$replies[..-2]
end

complete --command kubectl-safeops --no-files --arguments '(__kubectl_safeops)'

# Completes `kubectl-safeops` in PowerShell 7.3 or later. In $PROFILE:
# kubectl-safeops completion powershell | Out-String | Invoke-Expression

Register-ArgumentCompleter -Native -CommandName kubectl-safeops -ScriptBlock {
    param([string] $Word, [System.Management.Automation.Language.CommandAst] $Command, [int] $Cursor)

    [string[]] $typed = @($Command.CommandElements |
        Select-Object -Skip 1 |
        Where-Object { $_.Extent.EndOffset -lt $Cursor } |
        ForEach-Object { $_.Extent.Text.Trim("'", '"') })
    # After `--flag=`, the replies are bare values. The last line is for kubectl.
    [string] $flag = if ($Word -match '^-[^=]*=') { $Matches[0] } else { '' }
    $null | kubectl-safeops __complete @typed $Word 2>$null | Select-Object -SkipLast 1 | ForEach-Object {
        [string] $value, [string] $help = $_.Split("`t", 2)
        [string] $text = $flag + $value
        if ($text -notmatch '^[\w./:=,\\-]+$') {
            $text = "'" + [System.Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($text) + "'"
        }
        [System.Management.Automation.CompletionResult]::new($text, $value, 'ParameterValue', $help ? $help : $value)
    }
}

@rem kubectl runs this from PATH to complete the words after `kubectl safeops`.
@kubectl-safeops __complete %* <NUL 2>NUL

//! Tells a Helm chart or a kustomization that was not rendered from a manifest with a slip in it.

use std::path::Path;

use super::error::{Fault, Problem};

/// Words that only a chart's templates have in an action. Rendered manifests hold other actions,
/// as in alerting rules.
const HELM_WORDS: [&str; 6] =
    [".Values", ".Release.", ".Chart.", ".Capabilities.", "include \"", "define \""];

/// Replaces the fault of a document with a more helpful one, if the document was not rendered. Its
/// `text` starts on `first_line` of `file`.
pub(super) fn explain(fault: Fault, file: &str, text: &str, first_line: usize) -> Fault {
    if matches!(fault.problem, Problem::Missing(_)) {
        let path = Path::new(file);
        if path.ends_with("Chart.yaml") {
            return Problem::Chart.on(fault.line);
        }
        if path.file_stem().is_some_and(|stem| stem == "kustomization") {
            return Problem::Kustomization.on(fault.line);
        }
    }
    for (line, number) in text.lines().zip(first_line..) {
        let is_action_at_fault = number == fault.line && line.trim_start().starts_with("{{");
        if has_helm_action(line) || line.starts_with("{{") || is_action_at_fault {
            return Problem::Template.on(number);
        }
    }
    fault
}

fn has_helm_action(line: &str) -> bool {
    if line.trim_start().starts_with('#') {
        return false;
    }
    let Some((_, action)) = line.split_once("{{") else { return false };
    HELM_WORDS.iter().any(|word| action.contains(word))
}

#[cfg(test)]
mod tests {
    use crate::manifest::Manifests;

    #[test]
    fn a_template_is_named_at_its_first_action() {
        let head = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n";
        let alert = "  name: a\ndata:\n  rule: |\n    {{ $labels.pod }} is down\n";
        let template = |line| format!("{line}: document 1: it is a Helm template");
        let error = |file, text: &str| Manifests::from_text(file, text, "a").err();
        for (text, expected) in [
            (format!("{{{{- if .Values.on }}}}\n{head}  name: a\n{{{{- end }}}}\n"), template(1)),
            (format!("{{{{- range $a := list 1 }}}}\n{head}  name: a\n"), template(1)),
            (format!("{head}  name: {{{{ include \"a.name\" . }}}}\n"), template(4)),
            (format!("{head}  name: \"{{{{ .Release.Name }}}}-web\"\n"), template(4)),
            (format!("{head}  name: a\n  {{{{- toYaml .Values.b | nindent 2 }}}}\n"), template(5)),
            (format!("{head}{alert}  b: c: d\n"), "8: document 1: invalid YAML".into()),
        ] {
            let error = error("in", &text).expect(&text).to_string();
            assert!(error.starts_with(&format!("in:{expected}")), "{text}\n{error}");
        }
        assert!(error("in", &format!("{head}{alert}    {{{{ .Values.kept }}}}\n")).is_none());
        let chart = error("web/Chart.yaml", "apiVersion: v2\nname: web\n").unwrap().to_string();
        assert!(chart.ends_with("a Helm chart that was not rendered"), "{chart}");
    }
}

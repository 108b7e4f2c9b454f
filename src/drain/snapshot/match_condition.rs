//! A webhook's match conditions. Of their language, CEL, only tests of the request's namespace are
//! understood, since those are how a webhook exempts its own pods.

use std::sync::LazyLock;

use regex::Regex;

objects! {
    /// A CEL expression that must hold for a webhook to be called.
    pub struct MatchCondition {
        expression: String,
    }
}

impl MatchCondition {
    /// Whether the condition holds in a namespace. `None` if that depends on more than the
    /// namespace.
    pub fn holds_in(&self, namespace: &str) -> Option<bool> {
        evaluate(&self.expression, namespace, 0)
    }
}

/// An expression that is nested deeper than this is not evaluated.
const MAX_DEPTH: usize = 16;

/// The value of an expression, or `None` if the namespace does not decide the value.
fn evaluate(expression: &str, namespace: &str, depth: usize) -> Option<bool> {
    let expression = expression.trim();
    let is_ternary = operands(expression, "?").len() > 1;
    if depth >= MAX_DEPTH || is_ternary {
        return None;
    }
    // One operand decides `||` by being true, and `&&` by being false, whatever the others are.
    for (operator, decisive) in [("||", true), ("&&", false)] {
        let operands = operands(expression, operator);
        if operands.len() > 1 {
            let values: Vec<Option<bool>> =
                operands.iter().map(|operand| evaluate(operand, namespace, depth + 1)).collect();
            if values.contains(&Some(decisive)) {
                return Some(decisive);
            }
            return if values.contains(&None) { None } else { Some(!decisive) };
        }
    }
    if let Some(negated) = expression.strip_prefix('!') {
        return evaluate(negated, namespace, depth + 1).map(|holds| !holds);
    }
    match expression.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        Some(inner) => evaluate(inner, namespace, depth + 1),
        None => test_namespace(expression, namespace),
    }
}

/// Splits at an operator, outside brackets and strings.
fn operands<'a>(expression: &'a str, operator: &str) -> Vec<&'a str> {
    let mut operands = Vec::new();
    let mut start = 0;
    let mut depth = 0;
    let mut quote = None;
    for (at, character) in expression.char_indices() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(character),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            _ if depth == 0 && at >= start && expression[at..].starts_with(operator) => {
                operands.push(&expression[start..at]);
                start = at + operator.len();
            }
            _ => {}
        }
    }
    operands.push(&expression[start..]);
    operands
}

/// Evaluates one comparison of the namespace with literal names. `None` for any other expression.
fn test_namespace(expression: &str, namespace: &str) -> Option<bool> {
    static TEST: LazyLock<Regex> = LazyLock::new(|| {
        let subject =
            r"(?:request\.namespace|object\.metadata\.namespace|namespaceObject\.metadata\.name)";
        let operator = r"(?<operator>==|!=|in|\.startsWith|\.endsWith)";
        let names = r#"[(\[]?(?<names>(?:\s*['"][-a-z0-9]*['"]\s*,?)+)\s*[)\]]?"#;
        Regex::new(&format!(r"^{subject}\s*{operator}\s*{names}$")).expect("the pattern is fixed")
    });
    let parts = TEST.captures(expression)?;
    let mut names = parts["names"].split(['\'', '"']).skip(1).step_by(2);
    Some(match &parts["operator"] {
        "!=" => names.all(|name| name != namespace),
        ".startsWith" => names.any(|name| namespace.starts_with(name)),
        ".endsWith" => names.any(|name| namespace.ends_with(name)),
        _ => names.any(|name| name == namespace),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_is_decided_where_the_namespace_decides_it() {
        for (expression, expected) in [
            ("request.namespace != 'shop'", Some(false)),
            ("object.metadata.namespace == \"shop\"", Some(true)),
            ("!(request.namespace in ['kube-system', 'shop'])", Some(false)),
            ("!request.namespace.startsWith('kube-')", Some(true)),
            ("(request.namespace != 'a') && (request.namespace != 'b')", Some(true)),
            ("request.namespace != 'shop' && has(object.spec.os)", Some(false)),
            ("request.namespace == 'shop' && has(object.spec.os)", None),
            ("request.namespace == 'shop' || has(object.spec.os)", Some(true)),
            ("request.name == 'a || b'", None),
            ("request.dryRun ? true : false && request.namespace != 'shop'", None),
            ("((((", None),
            ("a |||| é", None),
            ("", None),
        ] {
            assert_eq!(evaluate(expression, "shop", 0), expected, "{expression}");
        }
    }
}

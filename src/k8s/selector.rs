//! The one label-selector matcher, for selectors in objects and on the command line.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::{Str, StringMap};

/// Requirements that must all hold. An empty selector matches everything; where the API gives a
/// null selector another meaning, the field is an `Option`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Wire")]
pub struct Selector(pub Vec<Requirement>);

/// One condition on a label. An entry of a node selector's `matchExpressions` has the same shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Requirement {
    pub key: Str,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<Str>,
}

/// How a [`Requirement`] compares a label with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

/// A part of a selector that cannot be read.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("{0:?} is not a label requirement; write key=value, key!=value, key in (a,b), key or !key")]
pub struct SelectorError(String);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Wire {
    match_labels: StringMap,
    match_expressions: Vec<Requirement>,
}

impl From<Wire> for Selector {
    fn from(wire: Wire) -> Self {
        let mut selector = Self::from(&wire.match_labels);
        selector.0.extend(wire.match_expressions);
        selector
    }
}

impl From<&StringMap> for Selector {
    fn from(labels: &StringMap) -> Self {
        Self(labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect())
    }
}

impl Selector {
    pub fn matches(&self, labels: &StringMap) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn mentions(&self, key: &str) -> bool {
        self.0.iter().any(|requirement| requirement.key == key)
    }
}

impl Requirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.into(), operator: Operator::In, values: vec![value.into()] }
    }

    pub fn matches(&self, labels: &StringMap) -> bool {
        self.accepts(labels.get(&self.key))
    }

    /// Whether this value of the key, or its absence, meets the requirement.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|other| other == value));
        let numbers = || -> Option<(i64, i64)> {
            Some((value?.parse().ok()?, self.values.first()?.parse().ok()?))
        };
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let separates = |character: char| {
            match character {
                '(' => in_set = true,
                ')' => in_set = false,
                _ => {}
            }
            character == ',' && !in_set
        };
        let parse = |part: &str| requirement(part.trim()).ok_or_else(|| SelectorError(part.into()));
        text.split(separates).map(parse).collect::<Result<_, _>>().map(Self)
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    static GRAMMAR: LazyLock<Regex> = LazyLock::new(|| {
        let word = "[A-Za-z0-9](?:[-_.A-Za-z0-9]*[A-Za-z0-9])?";
        let value = format!(" *(?:{word})? *");
        let pattern = format!(
            r"^(?<not>!)? *(?<key>(?:{word}/)?{word})(?: *(?<sign>==|=|!=|<|>)(?<one>{value})| +(?<set>in|notin) *\((?<many>{value}(?:,{value})*)\))?$"
        );
        Regex::new(&pattern).expect("the pattern is fixed")
    });
    let parts = GRAMMAR.captures(text)?;
    let either = |first: &str, second: &str| {
        parts.name(first).or(parts.name(second)).map(|part| part.as_str())
    };
    let values: Vec<Str> = either("one", "many")
        .map(|values| values.split(',').map(|value| value.trim().into()).collect())
        .unwrap_or_default();
    let numeric = || values.iter().all(|value| value.parse::<i64>().is_ok());
    let operator = match (parts.name("not"), either("sign", "set")) {
        (None, None) => Operator::Exists,
        (Some(_), None) => Operator::DoesNotExist,
        (None, Some("=" | "==" | "in")) => Operator::In,
        (None, Some("!=" | "notin")) => Operator::NotIn,
        (None, Some(">")) if numeric() => Operator::Gt,
        (None, Some("<")) if numeric() => Operator::Lt,
        _ => return None,
    };
    Some(Requirement { key: parts["key"].into(), operator, values })
}

/// The form that the server's `labelSelector` parameter takes.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<String> = self.0.iter().map(ToString::to_string).collect();
        f.write_str(&parts.join(","))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let values = self.values.join(",");
        match (self.operator, self.values.len()) {
            (Operator::In, 1) => write!(f, "{key}={values}"),
            (Operator::NotIn, 1) => write!(f, "{key}!={values}"),
            (Operator::In, _) => write!(f, "{key} in ({values})"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({values})"),
            (Operator::Exists, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{values}"),
            (Operator::Lt, _) => write!(f, "{key}<{values}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_matches_as_the_server_does() {
        let labels: StringMap =
            [("app", "web"), ("a.io/n", "7"), ("blank", "")].into_iter().collect();
        for (text, expected) in [
            ("", true),
            ("app=web", true),
            ("app == web , a.io/n", true),
            ("app!=web", false),
            ("absent!=web", true),
            ("app in (db, web),!absent", true),
            ("app notin (db,web)", false),
            ("absent notin (db)", true),
            ("blank=", true),
            ("absent=", false),
            ("a.io/n>6,a.io/n<8", true),
            ("app>1", false),
        ] {
            assert_eq!(text.parse::<Selector>().unwrap().matches(&labels), expected, "{text}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for text in ["=a", "a=b,", "a in b", "a in (b", "!a=b", "a=b c", "a>b", "a=b=c", "é"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }

    #[test]
    fn whatever_parses_is_printed_with_the_same_meaning() {
        let pieces = ["a", "b/c", "1", "=", "!", ",", " in ", " notin ", "(", ")", " ", "<", "é"];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut parsed = 0;
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(1..8)).map(|_| rng.choice(pieces).unwrap()).collect();
            if let Ok(selector) = text.parse::<Selector>() {
                parsed += 1;
                assert_eq!(selector.to_string().parse(), Ok(selector), "{text}");
            }
        }
        assert!(parsed > 500);
    }
}

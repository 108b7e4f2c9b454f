//! What a YAML scalar without quotes means to kubectl, which reads YAML 1.1 with Go's number syntax.

/// The value of a YAML scalar.
#[derive(Debug, PartialEq)]
pub(super) enum Scalar {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
}

impl Scalar {
    /// The value of a scalar that has neither quotes nor a tag.
    pub(super) fn from_plain(text: String) -> Self {
        match text.as_str() {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Self::Bool(true),
            "true" | "True" | "TRUE" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Self::Bool(false),
            "false" | "False" | "FALSE" => Self::Bool(false),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            signed if matches!(without_sign(signed), ".inf" | ".Inf" | ".INF") => {
                Self::Float(f64::INFINITY)
            }
            other => parse_number(other).unwrap_or(Self::Text(text)),
        }
    }
}

fn without_sign(text: &str) -> &str {
    text.strip_prefix(['-', '+']).unwrap_or(text)
}

fn parse_number(text: &str) -> Option<Scalar> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let text = text.replace('_', "");
    if let Some(integer) = parse_integer(&text) {
        return Some(Scalar::Integer(integer));
    }
    // Rust also parses `-inf` and `+nan`, which are text to kubectl.
    let float: f64 = text.parse().ok()?;
    if float.is_finite() { Some(Scalar::Float(float)) } else { None }
}

/// An integer that fits Go's `int64` or `uint64`. A leading zero makes it octal.
fn parse_integer(text: &str) -> Option<i128> {
    let unsigned = without_sign(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    // Rust would take a second sign here, as in `0x+1`.
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let value = if text.starts_with('-') { -magnitude } else { magnitude };
    if value >= i64::MIN.into() { Some(value) } else { None }
}

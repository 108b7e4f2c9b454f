//! Whether JSON would decode as a `Value`, without building one.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

/// Any JSON that would decode as a `Value`. Unlike `IgnoredAny`, this type refuses too deep a
/// nesting, half a surrogate pair and too large a number.
pub struct WellFormed;

impl<'de> Deserialize<'de> for WellFormed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($scalar:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $scalar)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for WellFormed {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    accept! {
        visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64),
        visit_str(&str)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self, A::Error> {
        while elements.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        while fields.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_str};

    use super::*;

    #[test]
    fn it_accepts_just_what_decodes_as_a_value() {
        let deep = "[".repeat(200) + &"]".repeat(200);
        for (json, is_accepted) in [
            (r#"{"a": [null, true, -1, 2, 0.5, "\u00e9"], "b": {}}"#, true),
            (r#"{"a": {"b": "\ud800"}}"#, false),
            (r#"{"a": [1e999]}"#, false),
            (&deep, false),
        ] {
            assert_eq!(from_str::<Value>(json).is_ok(), is_accepted, "{json}");
            assert_eq!(from_str::<WellFormed>(json).is_ok(), is_accepted, "{json}");
        }
    }
}

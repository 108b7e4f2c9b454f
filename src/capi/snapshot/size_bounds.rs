//! Reads the min-size and max-size annotations as the autoscaler does.

/// The least and the most replicas that the autoscaler gives a node group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub min: u64,
    pub max: u64,
}

/// Why the autoscaler rejects a node group's size annotations.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BoundsError {
    #[error("its {bound}-size annotation is {value:?}, not a whole number from 0 up")]
    NotACount { bound: &'static str, value: String },
    #[error("it has a min-size of {0} and no max-size, which counts as 0")]
    NoMax(u64),
    #[error("its max-size, {max}, is below its min-size, {min}")]
    Inverted { min: u64, max: u64 },
}

impl Bounds {
    /// Reads the values of the two annotations. A missing one counts as 0.
    pub fn parse(min_text: Option<&str>, max_text: Option<&str>) -> Result<Self, BoundsError> {
        let min = parse_bound("min", min_text)?;
        let max = parse_bound("max", max_text)?;
        if min <= max {
            Ok(Self { min, max })
        } else if max_text.is_none() {
            Err(BoundsError::NoMax(min))
        } else {
            Err(BoundsError::Inverted { min, max })
        }
    }
}

fn parse_bound(bound: &'static str, text: Option<&str>) -> Result<u64, BoundsError> {
    let Some(text) = text else { return Ok(0) };
    parse_size(text).ok_or_else(|| BoundsError::NotACount { bound, value: text.into() })
}

/// A size annotation's value, if the autoscaler accepts it.
pub(crate) fn parse_size(text: &str) -> Option<u64> {
    text.parse::<i64>().ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_are_whole_numbers_in_order_and_a_missing_one_is_zero() {
        let bad = |bound, value: &str| Err(BoundsError::NotACount { bound, value: value.into() });
        for (min, max, bounds) in [
            (None, None, Ok(Bounds { min: 0, max: 0 })),
            (None, Some("+05"), Ok(Bounds { min: 0, max: 5 })),
            (Some("2"), Some("2"), Ok(Bounds { min: 2, max: 2 })),
            (Some("2"), None, Err(BoundsError::NoMax(2))),
            (Some("2"), Some("1"), Err(BoundsError::Inverted { min: 2, max: 1 })),
            (Some("-1"), Some("1"), bad("min", "-1")),
            (Some("1"), Some("5 "), bad("max", "5 ")),
            (Some(""), Some("5"), bad("min", "")),
        ] {
            assert_eq!(Bounds::parse(min, max), bounds, "{min:?} {max:?}");
        }
    }
}

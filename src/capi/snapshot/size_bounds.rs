//! The min-size and max-size annotations.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub min: u64,
    pub max: u64,
}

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
    pub fn parse(min: Option<&str>, max: Option<&str>) -> Result<Self, BoundsError> {
        let read = |bound, text: Option<&str>| match text {
            None => Ok(0),
            Some(text) => {
                count(text).ok_or_else(|| BoundsError::NotACount { bound, value: text.into() })
            }
        };
        match (read("min", min)?, read("max", max)?) {
            (min, max) if min <= max => Ok(Self { min, max }),
            (min, _) if max.is_none() => Err(BoundsError::NoMax(min)),
            (min, max) => Err(BoundsError::Inverted { min, max }),
        }
    }
}

/// A size annotation's value, if the autoscaler accepts it.
pub fn count(text: &str) -> Option<u64> {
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

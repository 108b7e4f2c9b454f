//! The one parser of resource quantities, such as `500m` and `1.5Gi`.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};

/// An amount in thousandths, rounded up, which is as fine as the scheduler counts. Arithmetic
/// saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Quantity(i128);

/// Text that is not a quantity.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("{0:?} is not a quantity, such as 2, 500m or 1.5Gi")]
pub struct QuantityError(String);

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1000);

    pub fn from_milli(milli: i128) -> Self {
        Self(milli)
    }

    pub fn milli(self) -> i128 {
        self.0
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        parse_milli(text.trim()).map(Self).ok_or_else(|| QuantityError(text.into()))
    }
}

/// What a suffix multiplies a number by: a power of two, times a power of ten.
struct Multiplier {
    power_of_two: usize,
    power_of_ten: i64,
}

impl Multiplier {
    /// Reads a unit such as `Gi` or `m`, or an exponent such as `e3`.
    fn parse(suffix: &str) -> Option<Self> {
        if let Some(index) = BINARY.iter().position(|unit| *unit == suffix) {
            return Some(Self { power_of_two: 10 * (index + 1), power_of_ten: 0 });
        }
        if let Some(index) = DECIMAL.iter().position(|unit| *unit == suffix) {
            return Some(Self { power_of_two: 0, power_of_ten: 3 * index as i64 - 9 });
        }
        let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        Some(Self { power_of_two: 0, power_of_ten: exponent.into() })
    }
}

/// The quantity in thousandths, rounded away from zero.
fn parse_milli(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = unsigned
        .trim_start_matches(|character: char| character.is_ascii_digit() || character == '.');
    let number = &unsigned[..unsigned.len() - suffix.len()];
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut digits = 0u128;
    for digit in whole.chars().chain(fraction.chars()) {
        digits = digits.checked_mul(10)?.checked_add(digit.to_digit(10)?.into())?;
    }
    let multiplier = Multiplier::parse(suffix)?;
    let digits = digits.saturating_mul(1 << multiplier.power_of_two);
    let exponent = multiplier.power_of_ten + 3 - fraction.len() as i64;
    let scale = 10u128.saturating_pow(exponent.unsigned_abs().min(99) as u32);
    let size = if exponent < 0 { digits.div_ceil(scale) } else { digits.saturating_mul(scale) };
    // The API caps every quantity at the largest 64-bit integer.
    let size = size.min(i64::MAX as u128 * 1000) as i128;
    Some(if text.starts_with('-') { -size } else { size })
}

/// Exact, in a form that the API reads back.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 % 1000 != 0 {
            return write!(f, "{}m", self.0);
        }
        let whole = self.0 / 1000;
        let mut units =
            BINARY.iter().enumerate().map(|(index, unit)| (1i128 << (10 * (index + 1)), unit));
        match units.rfind(|(size, _)| whole != 0 && whole % size == 0) {
            Some((size, unit)) => write!(f, "{}{unit}", whole / size),
            None => write!(f, "{whole}"),
        }
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrNumber;
        impl Visitor<'_> for TextOrNumber {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
                self.visit_str(&format!("{number:e}"))
            }
        }
        deserializer.deserialize_any(TextOrNumber)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_quantity_parses() {
        for (text, milli) in [
            ("2", 2000),
            ("+.5", 500),
            ("500m", 500),
            ("100u", 1),
            ("1.5Ki", 1_536_000),
            ("2k", 2_000_000),
            ("12e2", 1_200_000),
            ("1E-2", 10),
            ("1E", 10i128.pow(21)),
            ("-1", -1000),
            ("9e99", i128::from(i64::MAX) * 1000),
        ] {
            assert_eq!(text.parse(), Ok(Quantity(milli)), "{text}");
        }
        for text in ["", ".", "m", "1K", "1 Gi", "1.2.3", "1gb", "1e", "--1"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    #[test]
    fn whatever_parses_is_printed_exactly() {
        let pieces =
            ["1", "1024", "0", ".", "99999999999", "e", "E", "-", "Gi", "Ei", "m", "n", "é"];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut parsed = 0;
        for _ in 0..50_000 {
            let text: String = (0..rng.usize(1..7)).map(|_| rng.choice(pieces).unwrap()).collect();
            if let Ok(quantity) = text.parse::<Quantity>() {
                parsed += 1;
                assert_eq!(quantity.to_string().parse(), Ok(quantity), "{text}");
            }
        }
        assert!(parsed > 500);
    }
}

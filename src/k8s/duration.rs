//! Durations as Go writes them, which is what kubectl's flags and annotations use.

use std::time::Duration;

/// Text that is not a duration.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("{0:?} is not a duration; write a number and a unit, such as 90s, 5m or 1h30m")]
pub struct DurationError(String);

/// Go's grammar and range, without negative values.
pub fn parse(text: &str) -> Result<Duration, DurationError> {
    // kube's parser takes a bare sign for zero, a last number with no unit, and any length.
    let has_unit = text.ends_with(char::is_alphabetic) || matches!(text, "0" | "+0");
    let parsed = match text.parse::<kube::core::Duration>() {
        Ok(parsed) if has_unit && !parsed.is_negative() => Duration::from(parsed),
        _ => return Err(DurationError(text.into())),
    };
    if i64::try_from(parsed.as_nanos()).is_err() {
        return Err(DurationError(text.into()));
    }
    Ok(parsed)
}

/// Such as `1h30m`, `10m` or `250ms`. From one second up, fractions are dropped.
pub fn format(duration: Duration) -> String {
    let seconds = duration.as_secs();
    if seconds == 0 {
        return format!("{}ms", duration.as_millis());
    }
    [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')]
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn go_durations_parse() {
        for (text, millis) in [
            ("0", 0),
            ("0s", 0),
            ("90s", 90_000),
            ("1h30m", 5_400_000),
            ("+.5s", 500),
            ("1m1ms", 60_001),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in
            ["", "5", "s", "-1s", "1d", "1 s", "1.2.3s", "1s5", "9999999999h", "1e3s", "1s0"]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn whatever_parses_is_printed_to_the_second() {
        let pieces = ["1", "90", "0", ".", "h", "m", "s", "µ", "-", "+", "9999999", " "];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut parsed = 0;
        for _ in 0..50_000 {
            let text: String = (0..rng.usize(1..7)).map(|_| rng.choice(pieces).unwrap()).collect();
            if let Ok(duration) = parse(&text) {
                parsed += 1;
                let again = parse(&format(duration)).unwrap();
                assert!(duration.abs_diff(again) <= Duration::from_secs(1), "{text}");
            }
        }
        assert!(parsed > 500);
    }
}

//! Ranges of user and group IDs, and SELinux levels.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::k8s::Str;

/// Both ends are included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct IdRange {
    pub min: i64,
    pub max: i64,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a range of IDs: write START/SIZE or START-END, such as 1000680000/10000")]
pub struct MalformedRange(String);

/// OpenShift hands each namespace a block of this size, from this ID up.
pub const FIRST_ALLOCATED_ID: i64 = 1_000_000_000;
/// A pod's user namespace maps the IDs from 0 to this one.
pub const LAST_MAPPED_ID: i64 = 65_535;
const BLOCK_SIZE: i64 = 10_000;

impl IdRange {
    pub const fn new(min: i64, max: i64) -> Self {
        Self { min, max }
    }

    pub fn contains(self, id: i64) -> bool {
        (self.min..=self.max).contains(&id)
    }

    /// The level that OpenShift's default allocator pairs with this block: every fifth pair of
    /// categories, counted from `c1,c0`.
    pub fn customary_level(self) -> Str {
        let block = self.min.saturating_sub(FIRST_ALLOCATED_ID).max(0) / BLOCK_SIZE;
        let (mut high, mut low) = (1, block.min(100_000) * 5);
        while low >= high {
            low -= high;
            high += 1;
        }
        format!("s0:c{high},c{low}").into()
    }
}

impl FromStr for IdRange {
    type Err = MalformedRange;

    fn from_str(text: &str) -> Result<Self, MalformedRange> {
        let number = |text: &str| text.trim().parse::<u32>().ok();
        let ends = || {
            if let Some((start, size)) = text.split_once('/') {
                let start = number(start)?;
                return Some((start, start.checked_add(number(size)?.checked_sub(1)?)?));
            }
            let (start, end) = text.split_once('-')?;
            Some((number(start)?, number(end)?))
        };
        ends()
            .filter(|(min, max)| min <= max)
            .map(|(min, max)| Self::new(min.into(), max.into()))
            .ok_or_else(|| MalformedRange(text.into()))
    }
}

impl fmt::Display for IdRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.min == self.max {
            write!(f, "{}", self.min)
        } else {
            write!(f, "{}-{}", self.min, self.max)
        }
    }
}

/// Whether two levels, such as `s0:c27,c4`, differ at most in the order of their categories.
pub fn same_level(one: &str, other: &str) -> bool {
    fn parts(level: &str) -> Option<(&str, Vec<&str>)> {
        let (sensitivity, categories) = level.split_once(':')?;
        let mut categories: Vec<&str> = categories.split(',').collect();
        categories.sort_unstable();
        Some((sensitivity, categories))
    }
    one == other || parts(one).is_some_and(|one| Some(one) == parts(other))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::psa::standards::Version;
    use crate::scc::openshift_version::OpenShiftVersion;

    #[test]
    fn a_range_is_a_start_with_a_size_or_an_end() {
        let read = |text: &str| text.parse::<IdRange>().ok().map(|it| (it.min, it.max));
        assert_eq!(read("1000/10"), Some((1000, 1009)));
        assert_eq!(read("1000-1000"), Some((1000, 1000)));
        for bad in ["", "1000", "1000/0", "9-8", "-5-9", "4294967295/2", "1/2/3", "a/b"] {
            assert_eq!(read(bad), None, "{bad:?}");
        }
    }

    #[test]
    fn the_order_of_categories_is_free_but_their_number_is_not() {
        assert!(same_level("s0:c27,c4", "s0:c4,c27"));
        for other in ["s1:c27,c4", "s0:c27", "s0:c27,c4,c4", "s0", ""] {
            assert!(!same_level("s0:c27,c4", other), "{other:?}");
        }
    }

    #[test]
    fn a_block_has_the_level_that_a_default_cluster_gives_it() {
        for (block, level) in [("1000000000/10000", "s0:c1,c0"), ("1000710000/10000", "s0:c27,c4")]
        {
            assert_eq!(block.parse::<IdRange>().unwrap().customary_level(), level);
        }
    }

    #[test]
    fn mutated_ranges_levels_and_versions_are_read_soundly_or_refused() {
        let seeds =
            ["1000710000/10000", "0-4294967295", "s0:c27,c4", "v4.16.3", "4.9", "v1.34.3+k3s1"];
        let alphabet: Vec<char> = "0149/-+.,: vsc\0é𝟜".chars().collect();
        let mut random = fastrand::Rng::with_seed(7);
        let (mut ranges, mut releases) = (0, 0);
        for seed in seeds.iter().cycle().take(30_000) {
            let mut text: Vec<char> = seed.chars().collect();
            for _ in 0..random.usize(1..4) {
                let (at, new) =
                    (random.usize(..=text.len()), alphabet[random.usize(..alphabet.len())]);
                match random.u8(..4) {
                    0 => text.truncate(at),
                    1 if at < text.len() => text[at] = new,
                    2 => text.extend_from_within(at..),
                    _ => text.insert(at, new),
                }
            }
            let text: String = text.into_iter().collect();
            if let Ok(range) = text.parse::<IdRange>() {
                ranges += 1;
                assert!(0 <= range.min && range.min <= range.max, "{text:?}");
                assert!(range.customary_level().starts_with("s0:c"), "{text:?}");
            }
            if let Ok(release) = text.parse::<OpenShiftVersion>() {
                releases += 1;
                assert!(text.contains(&release.to_string()), "{text:?}");
            }
            if let Some(version) = Version::parse(&text) {
                assert!(
                    OpenShiftVersion::all().any(|it| it == OpenShiftVersion::built_on(version)),
                    "{text:?}"
                );
            }
            assert_eq!(same_level(&text, seed), same_level(seed, &text), "{text:?}");
        }
        assert!(ranges > 100 && releases > 100);
    }
}

//! Ranges of user and group IDs, and the SELinux levels that go with them.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::k8s::Str;

/// A range of user or group IDs that includes both of its ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct IdRange {
    pub min: i64,
    pub max: i64,
}

/// A text that is no range of IDs.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a range of IDs: write START/SIZE or START-END, such as 1000680000/10000")]
pub struct MalformedRange(String);

/// OpenShift hands each namespace a block of IDs, from this ID up.
pub(crate) const FIRST_ALLOCATED_ID: i64 = 1_000_000_000;
const BLOCK_SIZE: i64 = 10_000;
/// A pod's user namespace maps the IDs from 0 to this one.
pub(crate) const LAST_MAPPED_ID: i64 = 65_535;

impl IdRange {
    pub const fn new(min: i64, max: i64) -> Self {
        Self { min, max }
    }

    pub fn contains(self, id: i64) -> bool {
        (self.min..=self.max).contains(&id)
    }

    /// The SELinux level that OpenShift's default allocator gives to a namespace with this block.
    pub fn customary_level(self) -> Str {
        let block = self.min.saturating_sub(FIRST_ALLOCATED_ID).max(0) / BLOCK_SIZE;
        // The pairs of categories run `c1,c0`, `c2,c0`, `c2,c1`, `c3,c0` and so on, and each block
        // takes every fifth pair.
        let mut high = 1;
        let mut low = block.min(100_000) * 5;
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
        match parse_ends(text) {
            Some((min, max)) if min <= max => Ok(Self::new(min.into(), max.into())),
            _ => Err(MalformedRange(text.into())),
        }
    }
}

/// The first and the last ID of `START/SIZE` or `START-END`.
fn parse_ends(text: &str) -> Option<(u32, u32)> {
    let number = |text: &str| text.trim().parse::<u32>().ok();
    if let Some((start, size)) = text.split_once('/') {
        let first = number(start)?;
        let last = first.checked_add(number(size)?.checked_sub(1)?)?;
        return Some((first, last));
    }
    let (start, end) = text.split_once('-')?;
    Some((number(start)?, number(end)?))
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
pub(crate) fn same_level(one: &str, other: &str) -> bool {
    one == other || split_level(one).is_some_and(|parts| Some(parts) == split_level(other))
}

/// A level's sensitivity, and its categories in sorted order.
fn split_level(level: &str) -> Option<(&str, Vec<&str>)> {
    let (sensitivity, categories) = level.split_once(':')?;
    let mut categories: Vec<&str> = categories.split(',').collect();
    categories.sort_unstable();
    Some((sensitivity, categories))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::psa::standards::Version;
    use crate::scc::openshift_version::OpenShiftVersion;

    #[test]
    fn a_range_is_a_start_with_a_size_or_an_end() {
        let read = |text: &str| text.parse::<IdRange>().ok().map(|range| (range.min, range.max));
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
        let mut ranges = 0;
        let mut versions = 0;
        for seed in seeds.iter().cycle().take(30_000) {
            let mut text: Vec<char> = seed.chars().collect();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..=text.len());
                let new = alphabet[random.usize(..alphabet.len())];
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
            if let Ok(version) = text.parse::<OpenShiftVersion>() {
                versions += 1;
                assert!(text.contains(&version.to_string()), "{text:?}");
            }
            if let Some(version) = Version::parse(&text) {
                assert!(
                    OpenShiftVersion::all()
                        .any(|known| known == OpenShiftVersion::built_on(version)),
                    "{text:?}"
                );
            }
            assert_eq!(same_level(&text, seed), same_level(seed, &text), "{text:?}");
        }
        assert!(ranges > 100 && versions > 100);
    }
}

//! Names of roles that are so alike that one may have been meant for the other.

/// Whether two names of roles are the same, but for a release's prefix or one letter.
pub(super) fn may_be_slip_for(written: &str, name: &str) -> bool {
    let is_near_in_length = written.len().abs_diff(name.len()) <= 1;
    differ_by_release_prefix(written, name)
        || (is_near_in_length && strsim::osa_distance(written, name) <= 1)
}

/// Whether one name is the other with a prefix, as `shop-manager-role` is `manager-role`. A name of
/// one word, such as `view`, ends too many others to count.
pub fn differ_by_release_prefix(one: &str, other: &str) -> bool {
    let has_prefix = |long: &str, short: &str| {
        short.contains('-') && long.strip_suffix(short).is_some_and(|prefix| prefix.ends_with('-'))
    };
    has_prefix(one, other) || has_prefix(other, one)
}

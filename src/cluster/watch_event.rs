//! What a watch reports.

use std::time::Duration;

use super::ApiError;
use crate::k8s::DecodeError;

/// While a list takes longer than this, the collection is reported as stale.
pub(super) const RENEWAL: Duration = Duration::from_secs(1);

/// A change to a watched collection, or to what is known of it.
pub enum WatchEvent<T> {
    /// The whole collection, in place of all that came before.
    Replaced(Vec<T>),
    Applied(T),
    Deleted(T),
    /// What came before may be out of date, until the next `Replaced`.
    Stale(ApiError),
}

impl<T> WatchEvent<T> {
    pub(super) fn try_map<U, E>(
        self,
        change: impl Fn(T) -> Result<U, E>,
    ) -> Result<WatchEvent<U>, E> {
        Ok(match self {
            Self::Replaced(all) => {
                WatchEvent::Replaced(all.into_iter().map(change).collect::<Result<_, _>>()?)
            }
            Self::Applied(object) => WatchEvent::Applied(change(object)?),
            Self::Deleted(object) => WatchEvent::Deleted(change(object)?),
            Self::Stale(error) => WatchEvent::Stale(error),
        })
    }
}

/// A function that decodes an object's JSON into the caller's own type.
pub(super) type Narrow<'a, T> = &'a dyn Fn(&[u8]) -> Result<T, DecodeError>;

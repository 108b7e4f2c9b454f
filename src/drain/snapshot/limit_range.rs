//! LimitRanges, which give a namespace's pods default resources and limit them.

use super::Amounts;
use crate::k8s::{Meta, Str};

objects! {
    /// A LimitRange.
    pub struct LimitRange {
        pub metadata: Meta,
        pub spec: LimitRangeSpec,
    }

    /// The rules of a LimitRange.
    pub struct LimitRangeSpec {
        pub limits: Vec<LimitRangeItem>,
    }

    /// The defaults and bounds that a LimitRange sets for one type of object.
    pub struct LimitRangeItem {
        /// `Container`, `Pod` or `PersistentVolumeClaim`.
        pub r#type: Str,
        pub min: Amounts,
        pub max: Amounts,
        pub default: Amounts,
        pub default_request: Amounts,
        pub max_limit_request_ratio: Amounts,
    }
}

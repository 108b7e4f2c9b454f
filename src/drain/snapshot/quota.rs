//! ResourceQuotas as the API has them. `drain::quota` does their arithmetic.

use super::Amounts;
use crate::k8s::{Meta, Operator, Str};

objects! {
    /// A ResourceQuota.
    pub struct Quota {
        pub metadata: Meta,
        pub spec: QuotaSpec,
        pub status: QuotaStatus,
    }

    /// A quota's limits, and the scopes of the pods that count against them.
    pub struct QuotaSpec {
        pub hard: Amounts,
        pub scopes: Vec<Str>,
        pub scope_selector: ScopeSelector,
    }

    /// Requirements that a pod must all meet in order to count against a quota.
    pub struct ScopeSelector {
        pub match_expressions: Vec<ScopeRequirement>,
    }

    /// A requirement on one scope of a pod, such as its PriorityClass.
    pub struct ScopeRequirement {
        pub scope_name: Str,
        pub operator: Option<Operator>,
        pub values: Vec<Str>,
    }

    /// What the quota controller last counted.
    pub struct QuotaStatus {
        pub used: Option<Amounts>,
    }
}

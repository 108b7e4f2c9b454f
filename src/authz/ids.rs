//! The findings on bindings and accounts, which `can-i-profile` and `capi-scope` share.

crate::report::findings! {
    ROLE_MISSING = "bound-role-missing" {
        meaning: "A binding of the subject refers to a role that does not exist, so it grants nothing.",
        fix: "Install the role, or delete the binding and create it with the right roleRef.",
    }
    WRONG_ACCOUNT = "wrong-service-account" {
        meaning: "A binding gives the missing permissions to a service account that is easily confused with the subject.",
        fix: "Correct the binding's subject, or the pod's serviceAccountName.",
    }
    ACCOUNT_SHARED = "account-shared" {
        meaning: "A grant would go to a service account that other workloads use too, so they would gain it as well. This id names a fix that is withheld, and no finding has it.",
        fix: "Give the workload a service account of its own. --allow account-shared prints the grant to the shared one.",
    }
}

//! Permissions: what a component needs, whether a subject holds it, and the least grant if not.
//!
//! ```no_run
//! # use kubectl_safeops::{cluster::{self, Client, Source}, authz::*};
//! # async fn example(source: &Source, server: &Client) -> Result<(), cluster::Error> {
//! // What is needed: from a profile's step, or built by hand.
//! let profile = Profile::builtin("safeops-drain").expect("built in");
//! let install = Install { targets: vec!["shop".into()], ..Install::default() };
//! let needs: Vec<Need> = profile.step("evict", &install);
//! let patch = Permission::new("patch", "apps", "deployments").within("shop");
//!
//! // Live, the server's authorizers answer. `Reviewer::for_subject` asks about someone else.
//! let me: Option<Subject> = caller(server).await?;
//! let answers = Reviewer::for_caller(server).ask(needs.iter().map(|need| &need.permission)).await?;
//! let missing = answers.iter().filter(|(_, verdict)| verdict.is_denied()).map(|(permission, _)| permission);
//!
//! // From roles and bindings, in files or on a server. A verdict is unknown where they are unreadable.
//! let account = Subject::service_account("ops", "janitor");
//! let mut evaluator = Evaluator::gather(source, &["shop"]).await?;
//! if evaluator.verdict(&account, &patch) == AccessDecision::Denied {
//!     let why: Vec<NearMiss> = evaluator.near_misses(&account, [&patch]);
//! }
//!
//! // The fix, or the reason that there is none.
//! if let Ok(grant) = Grant::new(&account, missing, "drain") {
//!     evaluator.extend(grant.objects());
//!     let fixes = grant.fixes();
//! }
//! # Ok(())
//! # }
//! ```

mod accounts;
mod bootstrap;
mod broken_binding;
mod evaluator;
mod grant;
mod identity;
pub mod ids;
mod near_miss;
mod objects;
mod permission;
mod profile;
mod review;
mod role_name;
mod rule;
mod subject;

pub use accounts::{AccountUser, Accounts, OwnAccount};
pub use bootstrap::scc_role;
pub use broken_binding::role_missing;
pub use evaluator::Evaluator;
pub use grant::{Grant, GrantError, binding_to, generated_name};
pub use identity::{caller, impersonating};
pub use near_miss::NearMiss;
pub use objects::{Binding, BindingSubject, RoleId};
pub use permission::{AccessDecision, Permission, Resource, STANDARD_VERBS, Target, verb_order};
pub use profile::{
    BUILTIN_PROFILES, FormatError, Image, Install, InvalidVersion, Manifest, ManifestNeeds, Need,
    Profile, Purpose, Settings, Version, flag_values,
};
pub use review::{Answers, Reviewer};
pub use role_name::differ_by_release_prefix;
pub use rule::PolicyRule;
pub use subject::{Subject, is_catch_all};

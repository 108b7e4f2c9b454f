//! Who gets a grant. No other workload may gain by it, and an image's name earns nothing dangerous.

use std::collections::BTreeSet;

use crate::authz::{self, AccountUser, Accounts, OwnAccount, Permission, STANDARD_VERBS};
use crate::k8s::ObjectRef;
use crate::rbac::authorizer::risk::risk_of;
use crate::rbac::ids;
use crate::rbac::snapshot::{AccessResult, Snapshot};
use crate::report::{Advice, Command, FailurePolicy, Fix};
use crate::words;

/// Who is given what a subject lacks.
pub(crate) enum Grantee {
    Subject,
    /// A new account, and the edit that makes the component run as it.
    OwnAccount {
        account: OwnAccount,
        edit: Fix,
        why: String,
    },
    /// No grant is needed: this edit makes the component run as the account that was meant for it.
    MeantAccount {
        edit: Fix,
        why: String,
    },
    /// The grant is withheld, for this reason.
    Nobody(Advice),
}

/// Decides who gets the grant. `granted` is all that the fix would give.
pub(crate) fn choose(
    result: &AccessResult,
    granted: &BTreeSet<Permission>,
    snapshot: &Snapshot,
    policy: &FailurePolicy,
) -> Grantee {
    let subject = &result.subject;
    let object = subject.object();
    let withheld = |id, why: String| {
        let text = format!("No grant is printed. {why}");
        Grantee::Nobody(Advice::new(text).command(Command::allow(&[id], Some(&object))))
    };
    let users = snapshot.accounts.users(subject);
    let needing = components_needing_all(result, granted);
    // A named account may be known by its name outside the cluster, so a workload is moved only
    // off `default`.
    let mut movable = None;
    if subject.is_default_account() && needing.len() == 1 {
        movable = users.iter().find(|user| needing.contains(&user.object));
    }
    if let Some(meant) = movable.and_then(|user| meant_account(result, user, snapshot)) {
        return meant;
    }
    if let Some(why) = dangerous_by_image_alone(result, granted, snapshot)
        && !policy.allows(ids::DANGEROUS, Some(&object))
    {
        return withheld(ids::DANGEROUS, why);
    }
    let Some(reach) = others_reached(result, granted, &snapshot.accounts, &needing) else {
        return Grantee::Subject;
    };
    if policy.allows(authz::ids::ACCOUNT_SHARED, Some(&object)) {
        return Grantee::Subject;
    }
    let own_account = movable.and_then(|user| {
        let account = snapshot.accounts.own_account(subject, &user.object, &snapshot.evaluator)?;
        let edit = user.run_as(&account.name)?;
        let why = format!(
            "A grant to {subject} would also reach {reach}. So the fix gives {} an account of its \
             own, with all that it has now.",
            user.object
        );
        Some(Grantee::OwnAccount { account, edit, why })
    });
    own_account.unwrap_or_else(|| {
        let why = format!(
            "It would reach {reach}. Give the workload that needs it an account of its own, and \
             check again. To grant it to them all:"
        );
        withheld(authz::ids::ACCOUNT_SHARED, why)
    })
}

/// The components that each need all of the grant, and so gain nothing for the sake of another.
fn components_needing_all<'a>(
    result: &'a AccessResult,
    granted: &BTreeSet<Permission>,
) -> BTreeSet<&'a ObjectRef> {
    let needs = result.needs.iter().filter(|need| granted.contains(&need.permission));
    let pairs = needs.filter_map(|need| Some((&need.component()?.workload, &need.permission)));
    let pairs: BTreeSet<_> = pairs.collect();
    let mut workloads: BTreeSet<_> = pairs.iter().map(|(workload, _)| *workload).collect();
    workloads.retain(|workload| {
        pairs.iter().all(|(_, permission)| pairs.contains(&(*workload, *permission)))
    });
    workloads
}

/// Who would gain the grant without needing it, if anyone would.
fn others_reached(
    result: &AccessResult,
    granted: &BTreeSet<Permission>,
    accounts: &Accounts,
    needing: &BTreeSet<&ObjectRef>,
) -> Option<String> {
    if granted.is_empty() {
        return None;
    }
    let users = accounts.users(&result.subject);
    let others = users.iter().map(|user| &user.object).filter(|user| !needing.contains(user));
    let others: Vec<_> = others.collect();
    // Where no component is known, one of the account's workloads is the one in need.
    if others.len() > usize::from(needing.is_empty()) {
        return Some(words::list(others));
    }
    let is_dangerous = granted.iter().any(|permission| risk_of(permission).is_some());
    if is_dangerous && result.subject.is_default_account() {
        return Some("every pod of the namespace that names no account".into());
    }
    if is_dangerous && accounts.may_have_unseen_users(&result.subject) {
        return Some("any other workload of this account, and you may not list them all".into());
    }
    None
}

/// The edit that moves a component to the account that was made for it: one that has its name, has
/// all that it needs, and is used by nothing.
fn meant_account(
    result: &AccessResult,
    user: &AccountUser,
    snapshot: &Snapshot,
) -> Option<Grantee> {
    let needed: Vec<_> = result.verdicts.keys().collect();
    let (other, _) = snapshot.evaluator.confused_account(&result.subject, &needed)?;
    if !snapshot.accounts.exists(&other) || !snapshot.accounts.is_unused(&other) {
        return None;
    }
    let (_, name) = other.as_service_account()?;
    let profile = &result.needs.iter().find_map(|need| need.component())?.profile;
    // An account that merely has enough, such as a pipeline's, was not made for this component.
    if !name.contains(user.object.name.as_str()) && !name.contains(profile) {
        return None;
    }
    let why = format!("The fix makes {} run as {other}, which has all that it needs.", user.object);
    Some(Grantee::MeantAccount { edit: user.run_as(name)?, why })
}

/// Says why, if nothing but an image's name speaks for a dangerous permission.
fn dangerous_by_image_alone(
    result: &AccessResult,
    granted: &BTreeSet<Permission>,
    snapshot: &Snapshot,
) -> Option<String> {
    if !snapshot.is_by_image {
        return None;
    }
    let (home, _) = result.subject.as_service_account()?;
    let mut bindings = snapshot.evaluator.bindings_naming(&result.subject);
    let is_confined = bindings.all(|binding| binding.namespace.as_deref() == Some(home));
    result.needs.iter().find_map(|need| {
        let permission = &need.permission;
        let component = need.component()?;
        let risk = match risk_of(permission) {
            Some((_, risk)) => risk,
            None if is_confined && writes_outside(permission, home) => {
                "its account has no role outside its namespace yet"
            }
            None => return None,
        };
        if !granted.contains(permission) || holds_similar_verb(result, permission, snapshot) {
            return None;
        }
        Some(format!(
            "Only its image's name says that this is {}, and to {permission} is dangerous: {risk}. \
             If you trust the image:",
            component.profile
        ))
    })
}

/// Whether the permission changes anything but Events outside the namespace `home`.
fn writes_outside(permission: &Permission, home: &str) -> bool {
    let is_read = STANDARD_VERBS[..3].contains(&permission.verb.as_str());
    let is_event = permission.resource().is_some_and(|resource| resource.resource == "events");
    !is_read && !is_event && permission.namespace() != Some(home)
}

/// Whether the subject may already read, or else write, the same objects in another way.
fn holds_similar_verb(result: &AccessResult, permission: &Permission, snapshot: &Snapshot) -> bool {
    let (reads, writes) = STANDARD_VERBS[..6].split_at(3);
    let alike = [reads, writes].into_iter().find(|verbs| verbs.contains(&permission.verb.as_str()));
    alike.unwrap_or_default().iter().any(|verb| {
        let other = Permission { verb: (*verb).into(), target: permission.target.clone() };
        snapshot.evaluator.allows(&result.subject, &other)
    })
}

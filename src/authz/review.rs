//! Asking the server's authorizers, by the best method that the caller may use.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::authorization::v1::{
    LocalSubjectAccessReview, NonResourceAttributes, ResourceAttributes, SelfSubjectAccessReview,
    SelfSubjectAccessReviewSpec, SubjectAccessReview, SubjectAccessReviewSpec,
    SubjectAccessReviewStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::identity::{identify, impersonating};
use super::permission::{AccessDecision, Permission, Target};
use super::subject::Subject;
use crate::cluster::{ApiError, Client, Request};
use crate::concurrent::try_join_all;
use crate::k8s::{Kind, Scope};

const GROUP: &str = "authorization.k8s.io";
const SELF_REVIEW: Kind =
    Kind::new(GROUP, "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", Scope::Cluster);
const SUBJECT_REVIEW: Kind =
    Kind::new(GROUP, "v1", "SubjectAccessReview", "subjectaccessreviews", Scope::Cluster);
const LOCAL_REVIEW: Kind = Kind::new(
    GROUP,
    "v1",
    "LocalSubjectAccessReview",
    "localsubjectaccessreviews",
    Scope::Namespaced,
);

/// From this many namespaces on, one cluster-wide question is tried in place of them all.
const MANY_NAMESPACES: usize = 3;

/// A verdict for each permission that was asked.
pub type Answers = BTreeMap<Permission, AccessDecision>;

/// Asks the server's authorizers about one subject, through access reviews.
pub struct Reviewer<'a> {
    server: &'a Client,
    method: Method<'a>,
}

/// The kind of access review that is sent.
#[derive(Clone, Copy)]
enum Method<'a> {
    /// SelfSubjectAccessReview.
    Caller,
    /// SubjectAccessReview.
    Subject(&'a Subject),
    /// SelfSubjectAccessReview, impersonated.
    Impersonated(&'a Subject),
    /// LocalSubjectAccessReview, which answers only in namespaces that the caller administers.
    Local(&'a Subject),
}

/// The reply to any of the three kinds.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Review {
    status: SubjectAccessReviewStatus,
}

impl<'a> Reviewer<'a> {
    /// Asks about the caller, as impersonated.
    pub fn for_caller(server: &'a Client) -> Self {
        Self { server, method: Method::Caller }
    }

    /// Finds out how the caller may ask about `subject`.
    pub async fn for_subject(server: &'a Client, subject: &'a Subject) -> Result<Self, ApiError> {
        let as_caller = Self::for_caller(server);
        let method = if as_caller
            .review(&Permission::new("create", GROUP, &SUBJECT_REVIEW.plural))
            .await?
            .is_allowed()
        {
            Method::Subject(subject)
        } else if identify(server, None).await?.is_some_and(|caller| answers_for(&caller, subject))
        {
            Method::Caller
        } else if as_caller.can_impersonate(subject).await? {
            Method::Impersonated(subject)
        } else {
            Method::Local(subject)
        };
        Ok(Self { server, method })
    }

    /// Whether the caller may impersonate the subject, and the server then sees exactly that
    /// subject. Some proxies ignore impersonation, and would answer for the caller.
    async fn can_impersonate(&self, subject: &Subject) -> Result<bool, ApiError> {
        let fits_a_header = |text: &String| !text.contains(char::is_control);
        Ok(subject.groups.iter().chain([&subject.user]).all(fits_a_header)
            && self.review(&subject.impersonation()).await?.is_allowed()
            && identify(self.server, Some(subject)).await?.is_some_and(|seen| seen == *subject))
    }

    /// The method, in words.
    pub fn method(&self) -> &'static str {
        match self.method {
            Method::Caller => "SelfSubjectAccessReview",
            Method::Subject(_) => "SubjectAccessReview",
            Method::Impersonated(_) => "SelfSubjectAccessReview, impersonated",
            Method::Local(_) => "LocalSubjectAccessReview",
        }
    }

    /// Asks concurrently. What the caller may not ask is unknown; only a fault is an error.
    pub async fn ask<'p>(
        &self,
        permissions: impl IntoIterator<Item = &'p Permission>,
    ) -> Result<Answers, ApiError> {
        let mut by_cluster_wide: BTreeMap<Permission, BTreeSet<&Permission>> = BTreeMap::new();
        for permission in permissions {
            by_cluster_wide
                .entry(permission.clone().with_namespace(None))
                .or_default()
                .insert(permission);
        }
        self.ask_grouped(by_cluster_wide).await
    }

    /// Each key is a cluster-wide permission, and its value has those that only add a namespace.
    async fn ask_grouped(
        &self,
        by_cluster_wide: BTreeMap<Permission, BTreeSet<&Permission>>,
    ) -> Result<Answers, ApiError> {
        let questions = by_cluster_wide
            .iter()
            .map(|(cluster_wide, alike)| self.ask_across_namespaces(cluster_wide, alike));
        Ok(try_join_all(questions).await?.into_iter().flatten().collect())
    }

    /// Answers permissions that differ only in their namespace.
    async fn ask_across_namespaces(
        &self,
        cluster_wide: &Permission,
        alike: &BTreeSet<&Permission>,
    ) -> Result<Answers, ApiError> {
        let mut everywhere = None;
        if alike.len() >= MANY_NAMESPACES || alike.contains(cluster_wide) {
            everywhere = Some(self.review(cluster_wide).await?);
        }
        let answer = async |permission: &Permission| {
            let verdict = match &everywhere {
                Some(verdict) if verdict.is_allowed() || permission == cluster_wide => {
                    verdict.clone()
                }
                _ => self.review(permission).await?,
            };
            Ok::<_, ApiError>((permission.clone(), verdict))
        };
        Ok(try_join_all(alike.iter().map(|permission| answer(permission)))
            .await?
            .into_iter()
            .collect())
    }

    /// Sends one access review.
    async fn review(&self, permission: &Permission) -> Result<AccessDecision, ApiError> {
        let namespace = permission.namespace();
        let (kind, body, impersonated) = match self.method {
            Method::Caller => (SELF_REVIEW, self_review(permission), None),
            Method::Impersonated(subject) => (SELF_REVIEW, self_review(permission), Some(subject)),
            Method::Subject(subject) => {
                let spec = spec(permission, Some(subject));
                (SUBJECT_REVIEW, json!(SubjectAccessReview { spec, ..Default::default() }), None)
            }
            Method::Local(_) if namespace.is_none() => return Ok(self.may_not_ask(&SUBJECT_REVIEW)),
            Method::Local(subject) => {
                let metadata =
                    ObjectMeta { namespace: namespace.map(Into::into), ..Default::default() };
                let spec = spec(permission, Some(subject));
                (
                    LOCAL_REVIEW,
                    json!(LocalSubjectAccessReview { metadata, spec, status: None }),
                    None,
                )
            }
        };
        let request =
            impersonating(Request::post(&kind.collection_path(namespace), &body), impersonated);
        match self.server.read_as::<Review>(&request).await {
            Ok(review) => Ok(review.status.into()),
            Err(error) if error.code() == Some(403) => Ok(self.may_not_ask(&kind)),
            Err(error) if matches!(error.code(), Some(400 | 404 | 405 | 422)) => Ok(
                AccessDecision::Unknown(format!("the server refused the {}: {error}", kind.name)),
            ),
            Err(error) => Err(error),
        }
    }

    /// The unknown verdict for a caller that may not create this kind of review.
    fn may_not_ask(&self, kind: &Kind) -> AccessDecision {
        AccessDecision::Unknown(match self.method {
            Method::Local(subject) if *kind == LOCAL_REVIEW => {
                format!(
                    "you may not create {} or {} there, nor impersonate {subject}",
                    SUBJECT_REVIEW.plural, LOCAL_REVIEW.plural
                )
            }
            Method::Local(subject) => {
                format!("you may not create {}, nor impersonate {subject}", SUBJECT_REVIEW.plural)
            }
            _ => format!("you may not create {}", kind.plural),
        })
    }
}

/// Whether asking about the caller answers for the subject.
fn answers_for(caller: &Subject, subject: &Subject) -> bool {
    caller.user == subject.user && subject.groups.is_subset(&caller.groups)
}

fn self_review(permission: &Permission) -> Value {
    let SubjectAccessReviewSpec { resource_attributes, non_resource_attributes, .. } =
        spec(permission, None);
    let spec = SelfSubjectAccessReviewSpec { resource_attributes, non_resource_attributes };
    json!(SelfSubjectAccessReview { spec, ..Default::default() })
}

/// The spec of an access review about a subject or, given none, about the caller.
fn spec(permission: &Permission, about: Option<&Subject>) -> SubjectAccessReviewSpec {
    let verb = Some(permission.verb.clone());
    let mut spec = SubjectAccessReviewSpec {
        user: about.map(|subject| subject.user.clone()),
        // The server adds no group of its own, not even system:authenticated.
        groups: about.map(|subject| subject.groups.iter().cloned().collect()),
        ..Default::default()
    };
    match &permission.target {
        Target::Path(path) => {
            let path = Some(path.clone());
            spec.non_resource_attributes = Some(NonResourceAttributes { verb, path });
        }
        Target::Resource(resource) => {
            // `*/scale` matches only a subresource that travels in its own field.
            let (parent, subresource) = resource.split();
            spec.resource_attributes = Some(ResourceAttributes {
                verb,
                group: Some(resource.group.clone()),
                resource: Some(parent.into()),
                subresource: subresource.map(Into::into),
                namespace: resource.namespace.clone(),
                name: resource.name.clone(),
                ..Default::default()
            });
        }
    }
    spec
}

impl From<SubjectAccessReviewStatus> for AccessDecision {
    fn from(status: SubjectAccessReviewStatus) -> Self {
        if status.allowed {
            return Self::Allowed;
        }
        if status.denied == Some(true) {
            return Self::ExplicitDeny(status.reason.unwrap_or_default());
        }
        match status.evaluation_error.filter(|error| !error.is_empty()) {
            None => Self::Denied,
            Some(error) => Self::Unknown(format!("an authorizer failed: {error}")),
        }
    }
}
